"""One stretch of samples through the model and the change detector."""

from collections.abc import Iterator

import numpy as np

from agent.learn.model import KNOWN, NO_LABEL, NOVEL, Rows, Verdicts
from agent.learn.sample_kernels import is_surprise as compiled_is_surprise
from agent.messages.commands import MAX_CLASSES
from agent.reuse.mode import ENDLESS, Mode
from agent.stream import phases, watching
from agent.stream.history import HELD, SAME_MODE
from agent.stream.policy import Policy
from agent.stream.state import StreamState
from agent.stream.watch import Watch

is_surprise = getattr(compiled_is_surprise, "py_func", compiled_is_surprise)  # only kernels can call the other

Labels = list[str | None] | None

_BLANKS = 128


class Judge:
    def __init__(self, state: StreamState, policy: Policy) -> None:
        self._state, self._policy = state, policy
        self._no_labels = np.full(state.history.stride, NO_LABEL, np.int32)
        self._blanks: Iterator[Verdicts] = iter(())

    def run(
        self, values: np.ndarray, times: np.ndarray, labels: Labels, flags: int, watch: Watch | None
    ) -> tuple[Verdicts, np.ndarray, bool]:
        """Do the first rows, until something falls due.

        Returns their verdicts, their values less the acknowledged changes, and whether there may be news of changes.
        """
        state, mode, kept, seen = self._state, self._state.mode, values, values
        if watch is not None and watch.book.open:  # what is taken off the samples changes by the hour
            is_careful = watch.unacknowledged and (labels or phases.heeds(state.phase, labelled=False))
            count = 1 if is_careful else watch.clock.rows_ahead(times)
            values, times, labels = values[:count], times[:count], labels and labels[:count]
            kept, seen = watch.for_model(values, labels)
        count, course, seq = len(times), state.ledger.course, state.history.end
        codes = self._no_labels[:count] if labels is None or mode is None else mode.encode(labels)
        rows, verdicts, done, has_news = Rows(seen, codes, times), self._blank_verdicts(count), 0, False
        while not has_news and done < (stop := min(count, course.due - seq)) and not (mode and mode.model.job):
            begun = done
            if watch is not None and stop > done + 1:
                stop = done + watch.clock.rows_ahead(times[done:stop])
            done = (
                stop if mode is None else self._run_model(mode, rows, verdicts, done, stop, labels is not None, flags)
            )
            if watch is not None and done > begun:
                if mode is not None and watch.book.open and any(each.acknowledged for each in watch.book.open):
                    watching.judge_alone(mode, seen, verdicts, slice(begun, done))
                has_news = self._watch(watch, values, times, labels, verdicts, slice(begun, done))
        if mode and labels is not None and len(mode.classes) == MAX_CLASSES and state.ledger.revision is None:
            state.ledger.labels_ignored += sum(label not in mode.codes for label in labels[:done])
        if done < count:
            verdicts, kept = Verdicts(*(array[:done] for array in verdicts)), kept[:done]
        return verdicts, kept, has_news

    def _blank_verdicts(self, count: int) -> Verdicts:
        """For one sample they are cut from a stock, because making six arrays takes as long as judging it."""
        if count != 1:
            return Verdicts.blank(count)
        if (blank := next(self._blanks, None)) is None:
            self._blanks = map(Verdicts, *(array[:, None] for array in Verdicts.blank(_BLANKS)))
            return next(self._blanks)
        return blank

    def _run_model(
        self, mode: Mode, rows: Rows, verdicts: Verdicts, start: int, stop: int, labelled: bool, flags: int
    ) -> int:
        """Up to the first surprise that the policy heeds. Return the first row not done."""
        mode.model.self_labelling, heeds = not flags & HELD, phases.heeds(self._state.phase, labelled)
        done = mode.run(rows, verdicts, start, stop, 1 if heeds else ENDLESS, labelled)
        if heeds and done > start:
            row = done - 1
            status, label = verdicts.status.item(row), rows.labels.item(row)
            if is_surprise(status, verdicts.nearest.item(row), label) and (label < 0 or not flags & SAME_MODE):
                self._policy.surprised(self._state.history.end + row, label, status, verdicts.misfit.item(row))
        return done

    def _watch(
        self, watch: Watch, values: np.ndarray, times: np.ndarray, labels: Labels, verdicts: Verdicts, rows: slice
    ) -> bool:
        """Return whether there may be something to tell. Only the last row can start or end a change."""
        state, last, was_open = self._state, rows.stop - 1, bool(watch.book.open)
        is_labelled, day = labels is not None and labels[last] is not None, watch.watched.closed
        if was_open:
            watching.excuse(watch, verdicts, rows)
            if earlier := watch.unacknowledged:
                watching.withhold(watch, earlier, verdicts, slice(rows.start, last), is_labelled)
        has_closed = watch.take(values[rows], times[rows], labels is not None and any(labels[rows]))
        if has_closed and not is_labelled:
            watching.show_swings(state, watch)
        if not (was_open or watch.book.open):
            return day != watch.watched.closed
        if was_open and (has_closed or is_labelled):
            watching.heed_labels(state, watch)
        if was_open and day != watch.watched.closed:
            watching.heed_model(state, watch)
        if changes := watch.unacknowledged:
            was_known = verdicts.status[last] == KNOWN
            watching.withhold(watch, changes, verdicts, slice(last, rows.stop), is_labelled)
            if was_known and not is_labelled:
                self._policy.surprised(state.history.end + last, NO_LABEL, NOVEL, 1.0)
        return has_closed or bool(watch.book.ended)
