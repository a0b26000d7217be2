"""The life of the mode in use: starting it, storing its labels, and leaving it."""

import numpy as np

from agent.messages import events
from agent.reuse.block import Block
from agent.reuse.drift import RELIABLE, majority, offset_of
from agent.reuse.kinds import configured_kind
from agent.reuse.mode import Mode
from agent.stream.core import Core

_LONGEST_UNSTORED = 8  # strides of the history


def start(core: Core, onset: int, labelled: Block) -> None:
    """Start a mode at that sample. The old classes are carried over, moved as far as the labelled ones moved."""
    mode = leave(core, onset)
    previous, travel = mode.name, mode.travel_by(core.past(onset - core.block, onset))[-1]
    if carried := mode.record().model.kind == configured_kind(core.config):
        mode.shift(offset_of(mode, labelled, core.config.alarm))
        mode.name, mode.scores = core.next_name(), np.zeros_like(mode.scores)
    else:
        mode = Mode.blank(core.next_name(), core.ledger.features, core.config)
    mode.teach(core.past(onset))
    mode.take_over(travel)
    core.use(mode, onset)
    core.ledger.course.carried = carried
    note_labels(core, core.history.end)
    core.take_snapshot()
    seq, ts = core.stamp
    core.tell(events.ModelTrained(seq=seq, ts=ts, model=mode.name, previous=previous, classes=mode.classes))


def leave(core: Core, onset: int) -> Mode:
    """Store the mode in use as it was before the change, and return a copy of that."""
    lost = core.ledger.course.watch.lost
    stored_until = core.ledger.course.labels_stored
    # Labels that were taught during the spell belong to it, so it cannot be cut off before them.
    if lost is not None and lost >= stored_until and not any(core.past(lost, max(onset, lost)).labels):
        onset = min(onset, lost)
    before = core.mode_before(onset)
    core.store(before, max(onset, core.history.first))
    return before


def note_labels(core: Core, seq: int) -> None:
    """Labels are stored soon while they are few, and ever more rarely while they keep coming."""
    if core.mode is not None and core.ledger.course.watch.store_at is None:
        wait = min(max(core.block, core.mode.label_count), _LONGEST_UNSTORED * core.history.stride)
        core.ledger.course.watch.store_at = seq + wait


def store_due(core: Core) -> None:
    """Store the labels that `note_labels` put off, and announce a first model."""
    course = core.ledger.course
    assert core.mode is not None
    seq = core.history.end
    if course.watch.trial is not None:
        course.watch.store_at = seq + core.block
        return
    course.watch.store_at = None
    _drop_carried_classes(core, core.mode)
    if course.unannounced and core.mode.is_ready:
        course.unannounced = False
        name, classes = core.mode.name, core.mode.classes
        core.tell(events.ModelTrained(seq=seq - 1, ts=core.stamp[1], model=name, previous=None, classes=classes))
    core.store_labels()


def _drop_carried_classes(core: Core, mode: Mode) -> None:
    """Where a mode reshapes the classes, what was carried over misleads. Start afresh once each has labels."""
    course = core.ledger.course
    if not course.carried or min(map(mode.labels_of, mode.classes)) < majority(core.block):
        return
    course.carried = False
    even = mode.usual_class(core.config.alarm) is None  # no class is rare, so the mode's own labels will do
    if (even or mode.error_rate > RELIABLE) and course.watch.since >= core.history.first:
        fresh = Mode.blank(mode.name, mode.features, core.config)
        for name in mode.classes:
            fresh.add_class(name)
        fresh.teach(core.past(course.watch.since))
        if even or fresh.error_rate < mode.error_rate:
            fresh.take_over(mode.travel())
            fresh.fit_now()
            core.mode = fresh
            core.take_snapshot()
