"""The life of the mode in use: starting it, storing its labels, and leaving it."""

import msgspec
import numpy as np

from agent.learn.model import KNOWN
from agent.messages import events
from agent.reuse.block import Block, majority
from agent.reuse.entry import Entry
from agent.reuse.kinds import configured_kind, kind_of
from agent.reuse.mode import Mode
from agent.stream.label_check import try_later_labels
from agent.stream.phases import NEVER, Searching, Settled, Trial
from agent.stream.state import StreamState

_LONGEST_UNSTORED = 8  # strides of the history
_SAMPLES_PER_CLASS = 50  # labelled ones that an entry keeps


def next_name(state: StreamState) -> str:
    course = state.ledger.course
    course.modes_made += 1
    name = f"mode-{course.modes_made}"
    return next_name(state) if state.pool.get(name) else name


def use(state: StreamState, mode: Mode, since: int, *, first: bool = False) -> None:
    course = state.ledger.course
    state.mode, course.since, course.labels_stored, course.store_at = mode, since, since, NEVER
    course.carried, course.unannounced = False, first
    state.note(Settled())
    mode.fit_now()
    state.snapshots.forget(after=since)
    state.take_snapshot()


def start(state: StreamState, onset: int, labelled: Block) -> None:
    """Start a mode at that sample. The old classes are carried over, moved as far as the labelled ones moved."""
    mode = leave(state, onset)
    previous, drift = mode.name, drift_before(state, mode, onset)
    if carried := kind_of(mode.model) == configured_kind(state.config):
        mode.follow(drift)
        mode.model.shift(mode.offset_of(labelled, state.config.alarm))
        mode.name = next_name(state)
        mode.forget_scores()
    else:
        mode = Mode.blank(next_name(state), state.ledger.features, state.config)
        mode.take_over(drift)
    mode.teach(state.past(onset))
    use(state, mode, onset)
    state.ledger.course.carried = carried
    note_labels(state, state.history.end)
    state.take_snapshot()
    seq, ts = state.stamp
    state.tell(events.ModelTrained(seq=seq, ts=ts, model=mode.name, previous=previous, classes=mode.classes))


def drift_before(state: StreamState, mode: Mode, onset: int) -> np.ndarray:
    """By the last block before a change, less any of it that was new."""
    start = onset - state.block
    known = np.flatnonzero(state.history.status[state.history.rows(start, onset)] == KNOWN)
    return mode.drift_at(state.past(start, onset).pick(known), state.config.alarm)


def leave(state: StreamState, onset: int) -> Mode:
    """Store the mode in use as it was before the change, and return a copy of that."""
    phase, course = state.phase, state.ledger.course
    lost = phase.since if isinstance(phase, Searching) else phase.lost if isinstance(phase, Trial) else None
    # Labels that were taught during the search belong to it, so it cannot be cut off before them.
    if lost is not None and course.labels_stored <= lost < onset and not any(state.past(lost, onset).labels):
        onset = lost
    before = state.mode_before(onset)
    store(state, before, max(onset, state.history.first))
    return before


def _has_all_labels(entry: Entry | None, mode: Mode) -> bool:
    return entry is not None and entry.taught.label_counts == {name: mode.labels_of(name) for name in mode.classes}


def store(state: StreamState, mode: Mode, until: int) -> None:
    """Bring a mode's entry up to that sample. Only labels change the model that it was taught."""
    course, entry = state.ledger.course, state.pool.get(mode.name)
    record, now = mode.record(), state.history.time_of(until - 1)
    if entry is not None and _has_all_labels(entry, mode):
        entry = msgspec.structs.replace(entry, latest=record, used=until, last_used=now)
    else:
        sample = state.past(course.labels_stored, until)
        if entry is not None:
            sample = entry.sample_of(state.ledger.features).followed_by(sample)
        entry = Entry(
            taught=record,
            sample=sample.latest_of(mode.classes, _SAMPLES_PER_CLASS),
            period=state.ledger.period,
            born=entry.born if entry else course.since,
            used=until,
            created=entry.created if entry else state.history.time_of(course.since),
            last_used=now,
            later=try_later_labels(state, mode, until, entry.later if entry else None) if state.tries_labels else None,
        )
    course.labels_stored = until
    state.pool.put(entry)
    seq, ts = state.stamp
    for name, twin in state.pool.make_room(keep=state.model_name):
        state.out.append(events.ModelEvicted(seq=seq, ts=ts, model=name, merged_into=twin))


def store_labels(state: StreamState) -> None:
    """Make sure that the pool has the mode in use, with all its labels so far, unless they may be another mode's."""
    if state.mode is None or isinstance(state.phase, Trial):
        return
    if not _has_all_labels(state.pool.get(state.mode.name), state.mode):
        store(state, state.mode, state.history.end)


def note_labels(state: StreamState, seq: int) -> None:
    """Labels are stored soon while they are few, and ever more rarely while they keep coming."""
    if state.mode is not None and state.ledger.course.store_at == NEVER:
        wait = min(max(state.block, state.mode.label_count), _LONGEST_UNSTORED * state.history.stride)
        state.ledger.course.store_at = seq + wait


def store_due(state: StreamState) -> None:
    """Store the labels that `note_labels` put off, and announce a first model."""
    course, (seq, ts) = state.ledger.course, state.stamp
    assert state.mode is not None
    if isinstance(state.phase, Trial):
        course.store_at = state.history.end + state.block
        return
    course.store_at = NEVER
    _drop_carried_classes(state, state.mode)
    if course.unannounced and state.mode.is_ready:
        course.unannounced = False
        state.tell(
            events.ModelTrained(seq=seq, ts=ts, model=state.mode.name, previous=None, classes=state.mode.classes)
        )
    store_labels(state)


def _drop_carried_classes(state: StreamState, mode: Mode) -> None:
    """Start afresh once each class has labels: gaps between classes that are another mode's would pass for drift."""
    course, alarms = state.ledger.course, state.config.alarm
    if not course.carried or min(map(mode.labels_of, mode.classes)) < majority(state.block):
        return
    course.carried = False
    if len(mode.classes) > 1 and course.since >= state.history.first:
        fresh = Mode.blank(mode.name, mode.features, state.config)
        for name in mode.classes:
            fresh.add_class(name)
        fresh.teach(state.past(course.since))
        first = state.past(course.since, course.since + state.block)
        fresh.take_over(mode.drift_at(first, alarms) - fresh.offset_of(first, alarms))
        fresh.fit_now()
        state.mode = fresh
        state.take_snapshot()
