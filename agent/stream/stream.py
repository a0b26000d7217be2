"""One stream: samples in, predictions and events out."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from agent.compiled import as_floats
from agent.config.readings import MAX_FEATURES
from agent.config.stream import StreamConfig
from agent.jobs import Answer, Job
from agent.learn.adaptive import AdaptiveKnn
from agent.learn.model import KNOWN, NO_LABEL, NOVEL, Rows, Verdicts
from agent.messages import events
from agent.messages.commands import MAX_CLASSES, Command
from agent.messages.predictions import UNKNOWN, State, StreamSummary
from agent.reuse.block import Block, by_name
from agent.reuse.mode import ENDLESS, Mode
from agent.reuse.score_kernels import add_scores
from agent.samples import Samples
from agent.stream import checkpoints, modes, operations, pool_operations, revisions
from agent.stream.history import HELD, NEW_MODE, SAME_MODE, Batch
from agent.stream.outputs import THIN_COVERAGE, Output, Predictions, moment
from agent.stream.policy import Policy
from agent.stream.suspects import FEWEST_SENSORS

_BLANKS = 128
_CLOSING = 2.0  # the margin is closing once the drift of this many hundred samples would cross it


class Stream:
    """A function of its checkpoint and the calls made since, however the samples are split between calls.

    While `job` is set it holds the samples not yet done, and takes only `answer`, `checkpoint` and `summary`.
    """

    def __init__(self, name: str, config: StreamConfig, parts: Mapping[str, bytes] | None = None) -> None:
        self.name = name
        self._core, self.notices, self.damaged = checkpoints.restore(config, parts or {})
        self._policy = Policy(self._core)
        self._state: State | None = None
        self._no_labels = np.full(self._core.history.stride, NO_LABEL, np.int32)
        self._blanks: Iterator[Verdicts] = iter(())
        self.job: Job | None = self._find_job()

    @property
    def features(self) -> tuple[str, ...]:
        return self._core.ledger.features

    def feed(self, samples: Samples, *, same_mode: bool = False) -> list[Output]:
        """With `same_mode`, their labels start no new mode."""
        assert self.job is None, "the stream is waiting for an answer"
        ledger, values, labels = self._core.ledger, samples.values, samples.labels
        if samples.features != ledger.features:
            values = self._in_own_order(samples)
        if ledger.zero:
            values = values - [ledger.zero.get(name, 0.0) for name in ledger.features]
        if labels is not None and UNKNOWN in labels:
            labels = [None if label == UNKNOWN else label for label in labels]
        flags, common = None, HELD * ledger.frozen | SAME_MODE * same_mode
        if common or samples.coverage is not None:
            flags = np.full(len(values), common, np.uint8)
            if samples.coverage is not None:
                flags[samples.coverage < THIN_COVERAGE] |= HELD
        if len(values):
            values, times = as_floats(values), as_floats(samples.times)
            ledger.batch = Batch(values, times, labels, flags, samples.ids, samples.coverage, samples.line)
        return self._advance()

    def answer(self, answer: Answer) -> list[Output]:
        mode = self._core.mode
        if mode is not None and mode.model.job is not None:
            mode.model.answer(answer)
            self._core.take_snapshot()  # going back cannot ask the worker for this again
        else:
            self._policy.answer(answer)
        return self._advance()

    def command(self, command: Command) -> list[Output]:
        assert self.job is None, "the stream is waiting for an answer"
        operations.carry_out(self._core, command)
        return self._advance()

    def checkpoint(self) -> dict[str, bytes]:
        return checkpoints.parts_of(self._core)

    def summary(self) -> StreamSummary:
        core = self._core
        ledger, mode, told = core.ledger, core.mode if core.mode and core.mode.is_ready else None, core.ledger.told
        margin, drift = mode.model.margin() if mode and isinstance(mode.model, AdaptiveKnn) else (math.nan, math.nan)
        return StreamSummary(
            samples=ledger.revision.until if ledger.revision else core.history.end,
            model=mode.name if mode else None,
            classes=mode.classes if mode else (),
            features=len(ledger.features),
            label=told.state.label if told.state else None,
            since=told.state.since if told.state else None,
            certainty=None if told.certainty is None else round(told.certainty, 4),
            alarm=told.alarm,
            unknown=core.spells.unknown,
            needs_labels=ledger.course.watch.asked,
            frozen=ledger.frozen,
            suspects=told.suspects,
            pool_size=len(core.pool),
            margin=round(margin, 2) if math.isfinite(margin) else None,
            drift=round(drift, 2) if math.isfinite(drift) else None,
            margin_closing=bool(margin < _CLOSING * drift),
            labels_ignored=ledger.labels_ignored,
        )

    def _in_own_order(self, samples: Samples) -> np.ndarray:
        ledger = self._core.ledger
        known = {*ledger.features, *ledger.retired}
        if new := tuple(name for name in samples.features if name not in known)[: MAX_FEATURES - len(ledger.features)]:
            self._core.select_features(ledger.features + new)
        return by_name(samples.values, samples.features, ledger.features)

    def _find_job(self) -> Job | None:
        mode = self._core.mode
        return (mode and mode.model.job) or self._policy.job()

    def _advance(self) -> list[Output]:
        core, ledger, history = self._core, self._core.ledger, self._core.history
        while (job := self._find_job()) is None:
            if (due := ledger.course.due) <= history.end:
                self._policy.act()
            elif history.end % history.stride == 0 and history.end not in core.snapshots:
                core.take_snapshot()
            elif ledger.batch is not None:
                self._run_stretch(ledger.batch, due)
            elif ledger.revision is not None:
                revisions.finish(core, ledger.revision)
            elif ledger.showing is not None:
                pool_operations.finish_showing(core, ledger.showing)
            else:
                break
        self.job = job
        out, core.out = core.out, []
        if self._state is not None:  # it is retained, so only the latest matters
            out.append(self._state)
            self._state = None
        return out

    def _run_stretch(self, batch: Batch, due: int) -> None:
        """Do the samples up to the next point at which something other than the model has to act."""
        core, start = self._core, batch.done
        ledger, history, seq = core.ledger, core.history, core.history.end
        raw, times, total = batch.values, batch.times, len(batch.times)
        stop = start + min(total - start, due - seq, history.stride - seq % history.stride)
        flags = 0
        if batch.flags is not None:
            flags = batch.flags.item(start)
            if flags & NEW_MODE and core.mode is not None and ledger.course.watch.since != seq:
                modes.start(core, seq, self._labelled_ahead(batch))
                return
            stop = start + _length_of_first_run(batch.flags[start:stop])
        labels = None
        if batch.labels is not None:
            stop = self._prepare_labels(batch.labels, start, stop)
            labels = batch.labels[start:stop]
        if (count := stop - start) < total:
            raw, times = raw[start:stop], times[start:stop]
        mode, values, verdicts = core.mode, core.without_masked(raw), self._blank_verdicts(count)
        if mode is not None:
            codes = self._no_labels[:count] if labels is None else mode.encode(labels)
            mode.model.self_labelling = not flags & HELD
            done = self._run_model(mode, Rows(values, codes, core.clock(times)), verdicts, labels is not None, flags)
            if labels is not None and len(mode.classes) == MAX_CLASSES and ledger.revision is None:
                ledger.labels_ignored += sum(label not in mode.codes for label in labels[:done])
            if done < count:
                stop, raw, times, values = start + done, raw[:done], times[:done], values[:done]
                labels, verdicts = labels and labels[:done], Verdicts(*(array[:done] for array in verdicts))
        nearest, status, certainty, _, learned, deviating = verdicts
        history.append(raw, times, labels, flags, status)
        batch.done = stop
        if stop == total:
            ledger.batch = None
        if stop > start and ledger.revision is None:
            name, classes = (mode.name, mode.classes) if mode else (None, ())
            ids = batch.ids and batch.ids[start:stop]
            coverage = None if batch.coverage is None else batch.coverage[start:stop]
            judged = (nearest, status, certainty, learned, deviating)
            made = Predictions(seq, name, classes, ledger.features, times, values, *judged, ids, coverage)
            self._publish(made, raw, batch.line)

    def _blank_verdicts(self, count: int) -> Verdicts:
        """For one sample they are cut from a stock, because making six arrays takes as long as judging it."""
        if count != 1:
            return Verdicts.blank(count)
        if (blank := next(self._blanks, None)) is None:
            self._blanks = map(Verdicts, *(array[:, None] for array in Verdicts.blank(_BLANKS)))
            return next(self._blanks)
        return blank

    def _prepare_labels(self, labels: list[str | None], start: int, stop: int) -> int:
        """Make ready for the first sample's label, and return where another label needs the same."""
        core, label, seq = self._core, labels[start], self._core.history.end
        if label is not None:
            if core.mode is None:
                core.use(Mode.blank(core.next_name(), core.ledger.features, core.config), seq, first=True)
            assert core.mode is not None
            if label not in core.mode.codes and len(core.mode.classes) < MAX_CLASSES:
                core.mode.add_class(label)
                core.ledger.course.watch.grown = seq
            modes.note_labels(core, seq)
        store_at = core.ledger.course.watch.store_at
        if core.mode is None or store_at is None:
            return next((row for row in range(start, stop) if labels[row] is not None), stop)
        stop = min(stop, start + store_at - seq)
        if len(core.mode.classes) == MAX_CLASSES:
            return stop
        return min(
            (labels.index(name, start) for name in set(labels[start:stop]) - core.mode.codes.keys()), default=stop
        )

    def _labelled_ahead(self, batch: Batch) -> Block:
        assert batch.labels is not None
        rows = slice(batch.done, batch.done + self._core.block)
        values, times = self._core.without_masked(batch.values[rows]), batch.times[rows]
        return Block(values, self._core.clock(times), batch.labels[rows], np.zeros(len(times), np.bool_))

    def _run_model(self, mode: Mode, rows: Rows, verdicts: Verdicts, labelled: bool, flags: int) -> int:
        """Run the model from surprise to surprise. Return how many rows were done before something fell due."""
        core = self._core
        course, seq, done, stop = core.ledger.course, core.history.end, 0, len(rows.labels)
        watch = course.watch
        while done < stop:
            watching = watch.trial is None and (labelled or watch.lost is None)
            begun, done = done, mode.model.run(rows, verdicts, done, stop, 1 if watching else ENDLESS)
            if labelled:
                add_scores(rows.labels, verdicts.nearest, begun, done, mode.scores)
            if watching and done > begun:
                row = done - 1
                status, label = verdicts.status.item(row), rows.labels.item(row)
                if label != NO_LABEL:
                    surprise = status == NOVEL or (status == KNOWN and label != verdicts.nearest.item(row))
                    if surprise and not flags & SAME_MODE:
                        watch.note_labelled(seq + row, core.block, mode, label, status, verdicts.misfit.item(row))
                        stop = min(stop, course.due - seq)
                elif status == NOVEL and watch.lost is None:
                    # Look for a lone sensor at the second new sample in a row, before a spell is confirmed.
                    if watch.novel[-1:] == [seq + row - 1] and len(mode.features) >= FEWEST_SENSORS:
                        course.sensors_at = seq + done
                    watch.note_novel(seq + row, core.block)
                    stop = min(stop, course.due - seq)
            if mode.model.job is not None:
                break
        return done

    def _publish(self, made: Predictions, raw: np.ndarray, line: bool) -> None:
        core, ledger = self._core, self._core.ledger
        if not line:
            core.out.append(made)
        else:
            ledger.line.append(made)
            if ledger.batch is None:
                core.out.append(Predictions.as_line(ledger.line))
                ledger.line = []
        if core.mode is None and not ledger.course.watch.asked:
            ledger.course.watch.asked, ts = True, moment(made.times[0])
            core.out.append(events.NeedsLabels(seq=made.seq, ts=ts, since=ts, reason="no_model"))
        self._state = core.spells.follow(made, raw, ledger.course.masked, core.out) or self._state


def _length_of_first_run(flags: np.ndarray) -> int:
    return int((flags != flags[0]).argmax()) or len(flags)
