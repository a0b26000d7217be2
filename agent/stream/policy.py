"""What a stream does about block drift: recall a stored model, start a new one, or ask for labels."""

import math
from collections.abc import Iterator

import numpy as np

from agent.detect.changes.book import Change
from agent.jobs import Answer, DescribeBlock
from agent.learn.model import NO_LABEL, NOVEL
from agent.messages import events
from agent.reuse.block import Block, majority, several
from agent.reuse.entry import IMPORTED, Entry
from agent.reuse.evidence import is_telling, weigh
from agent.reuse.mode import Mode
from agent.reuse.recall import SHORTLIST, Candidate, Fitter, Match, share_right
from agent.stream import modes, phases, watching
from agent.stream.descriptions import Descriptions
from agent.stream.phases import Matching, Searching, Trial
from agent.stream.state import StreamState
from agent.stream.suspects import lone_suspect
from agent.stream.watch import Watch

_LONGEST_TRIAL = 10  # blocks
_NEWEST = 2  # changes, each of which may be a switch of modes
_YOUNG = 30  # blocks, in which a model refits so often that it may be surprised only once


class Policy:
    def __init__(self, state: StreamState) -> None:
        self._state, self._fitter = state, Fitter(state.config)
        self._descriptions = Descriptions(state)

    def surprised(self, seq: int, label: int, status: int, misfit: float) -> None:
        """The model found that sample new, or got its label wrong."""
        state, course, mode = self._state, self._state.ledger.course, self._state.mode
        assert mode is not None
        if label == NO_LABEL:
            state.note(phases.Surprised(seq, labelled=False))
            return
        age = seq - (max(course.since, course.grown) if label == len(mode.classes) - 1 else course.since)
        if age < 2 * state.block or mode.label_count < state.block:
            return  # a new model, or a new class, is surprised by everything
        if is_telling(mode, status, misfit, len(mode.classes)):
            weight = 1 if status == NOVEL else 1 / (1 + 5 * mode.scores.error_rate)
            state.note(phases.Surprised(seq, True, several(state.block) if age < _YOUNG * state.block else weight))

    def act(self) -> None:
        """Do one thing that the course says is due."""
        state = self._state
        match state.phase:
            case Searching(_, look_at) if look_at <= state.history.end:
                self._look()
            case Trial(since, look_at) if look_at <= state.history.end:
                self._end_trial(since)
            case _:
                modes.store_due(state)

    # The worker

    def job(self) -> DescribeBlock | None:
        if self._state.ledger.to_describe:
            return self._descriptions.entries_job()
        if isinstance(self._state.phase, Matching):
            return self._descriptions.search_job(self._latest_block().values, self._open.since)
        return None

    def answer(self, answer: Answer) -> None:
        state = self._state
        if answer.error is None and state.ledger.to_describe:
            self._descriptions.store(answer)
            return
        state.ledger.to_describe = []
        if isinstance(state.phase, Matching):
            state.note(phases.Answered())
            failed = answer.error is not None
            self._conclude(None if failed else self._match(self._descriptions.nearest(self._others(), answer)), failed)

    # Looking

    @property
    def _open(self) -> Searching | Trial:
        phase = self._state.phase
        phase = phase.during if isinstance(phase, Matching) else phase
        assert isinstance(phase, Searching | Trial)
        return phase

    @property
    def _watch(self) -> Watch | None:
        """None while past samples are gone through again, since its changes are those of the present."""
        return self._state.watch if self._state.ledger.revision is None else None

    def _look(self) -> None:
        state, novel = self._state, self._novel_rows()
        if len(novel) >= several(state.block):
            if len(novel) >= majority(state.block):
                self._tell_drift()
            if state.ledger.revision is None and (name := lone_suspect(state, novel)):
                state.out += state.teller.suspect(name, *state.stamp)
            self._search()
        elif len(novel) and state.config.bands:  # an object's share of the picks varies
            self._conclude(None)
        else:
            state.note(phases.Settled())
            self._fitter.forget()

    def _tell_drift(self) -> None:
        state, (seq, ts) = self._state, self._state.stamp
        if state.mode and isinstance(phase := state.phase, Searching) and not phase.drifted:
            state.note(phases.Drifted(int(self._novel_rows()[0])))
            state.tell(events.Drift(seq=seq, ts=ts, model=state.mode.name, cause="unknown"))

    def _end_trial(self, onset: int) -> None:
        state = self._state
        end, before, in_reach = state.history.end, state.mode_before(onset), onset >= state.history.first
        earlier = state.history.labels[state.history.rows(state.ledger.course.since, onset)]
        evidence = weigh(before, state.past(onset), earlier, state.block, state.config.alarm)
        watch = self._watch
        new_mode = evidence.new_mode and not (watch and watch.tells_modes and not watch.unacknowledged)
        may_wait = in_reach and end - onset < _LONGEST_TRIAL * state.block
        if not new_mode and not any(state.past(end - several(state.block)).labels):
            novel = self._novel_rows()
            state.note(phases.LabelsStopped(int(novel[0]), end) if len(novel) else phases.Settled())
        elif evidence.change and in_reach:  # a stray sample opened it, and the change came later
            state.note(phases.Undecided(onset + evidence.change, onset + evidence.change + state.block))
        elif new_mode and not (before.is_smooth and may_wait and any(state.past(end - 1).labels)):
            cause: events.Cause = "unknown" if evidence.mostly_novel else "errors"
            state.tell(events.Drift(seq=state.stamp[0], ts=state.stamp[1], model=before.name, cause=cause))
            self._search()
        elif evidence.drifted and may_wait:
            # The resting class has yet to be seen. Or the stream is smooth, and a block is too short to tell a mode by.
            state.note(phases.Undecided(onset, end + state.block))
        else:
            state.note(phases.Settled())

    def _search(self) -> None:
        """The worker is spared where the shortlist would hold every entry, and none of them fits."""
        others, config = self._others(), self._state.config
        candidates = [Candidate(entry) for entry in others]
        if config.bands and config.pool.max_distance is None:  # a camera cannot wait for it, so all are tried
            self._conclude(self._match(candidates))
        elif len(others) > SHORTLIST or self._match(candidates):
            self._descriptions.request(others)
            self._state.note(phases.Promising())
        else:
            self._conclude(None)

    def _novel_rows(self) -> np.ndarray:
        history = self._state.history
        start = max(history.end - self._state.block, history.first)
        return start + np.flatnonzero(history.status[history.rows(start)] == NOVEL)

    def _latest_block(self) -> Block:
        """In a trial, the whole block. Otherwise as little as has several new samples: the rest may be the old mode."""
        state, end = self._state, self._state.history.end
        if isinstance(self._open, Trial):
            return state.past(end - state.block)
        return state.past(min([end - majority(state.block), *self._novel_rows()[-several(state.block) :].tolist()]))

    def _others(self) -> list[Entry]:
        """The mode in use is a candidate only once it is lost, and only if that cannot turn a fault into `normal`."""
        state, phase = self._state, self._open
        assert state.mode is not None
        lost = isinstance(phase, Searching) and phase.drifted and state.history.end - phase.since > state.block
        name = None if lost and state.mode.resting_class(state.config.alarm) is None else state.mode.name
        features = set(state.ledger.features)
        return [e for e in state.pool if e.name != name and 2 * len(features.intersection(e.features)) > len(features)]

    def _match(self, candidates: list[Candidate]) -> Match | None:
        state, onset = self._state, self._open.since
        assert state.mode is not None
        if not candidates:
            return None
        current = state.mode_before(onset) if isinstance(self._open, Trial) else state.mode
        block, unfollowed = self._latest_block(), state.history.end - onset
        born = min((entry.born for entry in state.pool if entry.born != IMPORTED), default=0)
        # The drift at the onset, as far as the model has followed it since, and where its average pace would take it.
        drift = modes.drift_before(state, current, onset)
        drifts = [drift, current.drift(), drift * (1 + unfollowed / max(onset - born, 1))]
        for explained, rest in self._readings_of(block, current):
            match = self._fitter.best(candidates, rest, state.ledger.features, drifts, unfollowed)
            if match and (not state.watch or state.watch.leads_to(match.mode.name, explained, match.mode.centres())):
                return match._replace(explained=explained)
        return None

    def _readings_of(self, block: Block, current: Mode) -> Iterator[tuple[list[Change], Block]]:
        """Changes that another model may explain, and the block without the others, which would stay open."""
        watch = self._watch
        changes = watch.unacknowledged if watch else []
        yield changes, block
        if watch is None or not changes:
            return
        for newest in changes[::-1][:_NEWEST] if len(changes) > 1 else ():
            others = [each for each in changes if each is not newest]
            yield [newest], block.with_values(watch.removal.without(block.values, others))
        rest = block.with_values(watch.removal.without(block.values, changes))
        if share_right(current, rest) < 0.5:  # a switch that has opened no change of its own
            yield [], rest

    # Acting

    def _conclude(self, match: Match | None, failed: bool = False) -> None:
        state, phase = self._state, self._open
        end, age = state.history.end, state.history.end - phase.since
        if match is not None:
            self._recall(match, phase)
        elif isinstance(phase, Trial):
            self._fitter.forget()
            modes.start(state, phase.since, state.past(phase.since))
        else:  # a fast stream must not look all the time
            looks = 100 if not state.config.bands else 4 if phase.drifted else 1  # while the spell doubles in length
            pause = max(min(max(state.block // 3, age // looks), 50 * state.block), age * failed)
            state.note(phases.Undecided(phase.since, end + pause))
            if phase.drifted and age >= state.block and not failed and state.ledger.revision is None:
                state.out += state.teller.ask_for_labels(*state.stamp)

    def _recall(self, match: Match, phase: Searching | Trial) -> None:
        state = self._state
        start = phase.since
        if isinstance(phase, Searching):
            start = max(start, state.history.end - len(self._latest_block()))
        self._tell_drift()
        self._fitter.forget()
        before = modes.leave(state, start)
        match.mode.teach(state.past(start))
        modes.use(state, match.mode, start)
        if isinstance(phase, Trial):
            modes.note_labels(state, state.history.end)
        (seq, ts), distance = state.stamp, round(match.distance, 4) if math.isfinite(match.distance) else None
        state.tell(events.ModelReused(seq=seq, ts=ts, model=match.mode.name, previous=before.name, distance=distance))
        watching.follow_model(state, list(match.explained), "model")
