"""What a stream does about block drift: recall a stored model, start a new one, or ask for labels."""

import math

import numpy as np

from agent.jobs import Answer, DescribeBlock
from agent.learn.model import NOVEL
from agent.messages import events
from agent.reuse.block import Block
from agent.reuse.drift import majority, pause, several, weigh
from agent.reuse.entry import IMPORTED, Entry
from agent.reuse.recall import SHORTLIST, Candidate, Fitter, Match
from agent.stream import modes
from agent.stream.core import Core
from agent.stream.descriptions import Descriptions
from agent.stream.ledger import NEVER
from agent.stream.outputs import moment
from agent.stream.suspects import review_sensors

_LONGEST_TRIAL = 10  # blocks


class Policy:
    def __init__(self, core: Core) -> None:
        self._core, self._fitter = core, Fitter(core.config)
        self._descriptions = Descriptions(core)

    def act(self) -> None:
        """Do one thing that the course says is due."""
        core = self._core
        seq, course = core.history.end, core.ledger.course
        if (course.sensors_at or NEVER) <= seq:
            review_sensors(core)
        elif (course.watch.look_at or NEVER) > seq:
            modes.store_due(core)
        elif course.watch.trial is not None:
            self._end_trial(course.watch.trial)
        else:
            self._look()

    # The worker

    def job(self) -> DescribeBlock | None:
        ledger = self._core.ledger
        if ledger.to_describe:
            return self._descriptions.entries_job()
        return self._descriptions.search_job(self._latest_block().values, self._onset()) if ledger.searching else None

    def answer(self, answer: Answer) -> None:
        ledger = self._core.ledger
        if answer.error is not None:
            ledger.to_describe = []
            if ledger.searching:
                ledger.searching = False
                self._conclude(None, failed=True)
        elif ledger.to_describe:
            self._descriptions.store(answer)
        else:
            ledger.searching = False
            self._conclude(self._match(self._descriptions.nearest(self._others(), answer)))

    # Looking

    def _look(self) -> None:
        core, watch = self._core, self._core.ledger.course.watch
        assert core.mode is not None and watch.lost is not None
        seq, novel = core.history.end, len(self._novel_rows())
        if novel < several(core.block):
            watch.end_spell(seq, core.block)
            self._fitter.forget()
            return
        review_sensors(core)
        if watch.lost is not None:
            if novel >= majority(core.block):
                self._tell_drift()
            self._search()

    def _tell_drift(self) -> None:
        core, watch = self._core, self._core.ledger.course.watch
        assert core.mode is not None
        if not watch.drifting:
            watch.drifting, watch.lost = True, int(self._novel_rows()[0])
            core.tell(events.Drift(seq=core.stamp[0], ts=core.stamp[1], model=core.mode.name, cause="unknown"))

    def _end_trial(self, onset: int) -> None:
        core, watch = self._core, self._core.ledger.course.watch
        seq, before = core.history.end, core.mode_before(onset)
        earlier = core.history.labels[core.history.rows(watch.since, onset)]
        evidence = weigh(before, core.past(onset), earlier, core.block, core.config.alarm)
        if not any(core.past(seq - several(core.block)).labels) and not evidence.new_mode:
            # The labels have stopped, so whatever is new now is a matter for recall.
            watch.close_trial(seq, core.block)
            if len(novel := self._novel_rows()) >= several(core.block):
                watch.lost, watch.look_at = int(novel[0]) if watch.lost is None else watch.lost, seq
        elif evidence.change and onset >= core.history.first:  # a stray sample opened it, and the change came later
            watch.trial = onset + evidence.change
            watch.look_at = watch.trial + core.block
        elif evidence.new_mode:
            cause: events.Cause = "unknown" if evidence.mostly_novel else "errors"
            core.tell(events.Drift(seq=core.stamp[0], ts=core.stamp[1], model=before.name, cause=cause))
            self._search()
        elif evidence.drifted and seq - onset < _LONGEST_TRIAL * core.block and onset >= core.history.first:
            watch.look_at = seq + core.block  # one class has moved, and the usual one has yet to be seen
        else:
            watch.close_trial(seq, core.block)

    def _search(self) -> None:
        """The worker is spared where the shortlist would hold every entry, and none of them fits."""
        others = self._others()
        if len(others) > SHORTLIST or self._match([Candidate(entry) for entry in others]):
            self._descriptions.request(others)
            self._core.ledger.searching = True
        else:
            self._conclude(None)

    def _onset(self) -> int:
        watch = self._core.ledger.course.watch
        onset = watch.lost if watch.trial is None else watch.trial
        assert onset is not None
        return onset

    def _novel_rows(self) -> np.ndarray:
        history = self._core.history
        start = max(history.end - self._core.block, history.first)
        return start + np.flatnonzero(history.status[history.rows(start)] == NOVEL)

    def _latest_block(self) -> Block:
        """In a trial, the whole block. Otherwise as little as has several new samples: the rest may be the old mode."""
        core = self._core
        end = core.history.end
        if core.ledger.course.watch.trial is not None:
            return core.past(end - core.block)
        return core.past(min([end - majority(core.block), *self._novel_rows()[-several(core.block) :].tolist()]))

    def _others(self) -> list[Entry]:
        """The mode in use is a candidate only once it is lost, and only if that cannot turn a fault into `normal`."""
        core, watch = self._core, self._core.ledger.course.watch
        assert core.mode is not None
        lost = watch.asked and watch.trial is None and core.mode.usual_class(core.config.alarm) is None
        name, features = None if lost else core.mode.name, set(core.ledger.features)
        return [e for e in core.pool if e.name != name and 2 * len(features.intersection(e.features)) > len(features)]

    def _match(self, candidates: list[Candidate]) -> Match | None:
        core, trial = self._core, self._core.ledger.course.watch.trial
        assert core.mode is not None
        if not candidates:
            return None
        current, onset = core.mode if trial is None else core.mode_before(trial), self._onset()
        earlier = core.history.status[core.history.rows(onset - core.block, onset)]
        sudden = core.history.end - onset <= core.block and (earlier == NOVEL).sum() < several(core.block)
        travels = current.travel_by(core.past(onset - core.block, onset))
        if not sudden:  # nothing has followed the drift since the onset: it has stood still, or kept its pace
            born = min((entry.born for entry in core.pool if entry.born != IMPORTED), default=0)
            travels = [travels[0], travels[0] * (1 + (core.history.end - onset) / max(onset - born, 1))]
        return self._fitter.best(candidates, self._latest_block(), current, travels, sudden=bool(sudden))

    # Acting

    def _conclude(self, match: Match | None, *, failed: bool = False) -> None:
        core, watch = self._core, self._core.ledger.course.watch
        seq, onset = core.history.end, self._onset()
        if match is not None:
            self._recall(match, onset)
        elif watch.trial is not None:
            self._fitter.forget()
            modes.start(core, onset, core.past(onset))
        else:
            watch.look_at = seq + max(pause(seq - onset, core.block), seq - onset if failed else 0)
            if watch.drifting and seq - onset >= core.block and not watch.asked and not failed:
                watch.asked = True
                if seq >= watch.quiet_until:
                    self._ask_for_labels(onset)

    def _ask_for_labels(self, onset: int) -> None:
        core = self._core
        assert core.mode is not None
        named = core.mode.judge(self._latest_block()).deviating[-1]
        deviating = tuple(core.ledger.features[column] for column in named if column >= 0)
        if not deviating and (state := core.ledger.told.state):  # a small lasting offset shows in no sample by itself
            deviating = state.deviating
        (seq, ts), since = core.stamp, moment(core.history.time_of(onset))
        core.tell(events.NeedsLabels(seq=seq, ts=ts, since=since, reason="novel", deviating=deviating))

    def _recall(self, match: Match, onset: int) -> None:
        core = self._core
        unlabelled = core.ledger.course.watch.trial is None
        start = max(onset, core.history.end - len(self._latest_block())) if unlabelled else onset
        if unlabelled:
            self._tell_drift()
        self._fitter.forget()
        before = modes.leave(core, start)
        match.mode.teach(core.past(start))
        core.use(match.mode, start)
        if not unlabelled:
            modes.note_labels(core, core.history.end)
        (seq, ts), distance = core.stamp, round(match.distance, 4) if math.isfinite(match.distance) else None
        core.tell(events.ModelReused(seq=seq, ts=ts, model=match.mode.name, previous=before.name, distance=distance))
