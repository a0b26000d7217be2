"""Changes to the past. The samples are marked in the history, and then gone through again as if they had come so."""

from datetime import datetime

import numpy as np

from agent.errors import InputError
from agent.learn.model import NOVEL
from agent.messages import commands
from agent.messages.commands import MAX_CLASSES
from agent.messages.predictions import UNKNOWN
from agent.reuse.entry import IMPORTED
from agent.stream.history import HELD, NEW_MODE, SAME_MODE
from agent.stream.outputs import moment
from agent.stream.state import StreamState


def label(state: StreamState, command: commands.Label) -> str:
    name, history, mode = command.label.strip(), state.history, state.mode
    if name == UNKNOWN or not name or not name.isprintable():
        raise InputError(f"{command.label!r} cannot be a class: choose another name")
    if mode is not None and name not in mode.classes and len(mode.classes) == MAX_CLASSES:
        raise InputError(f"the model already has {MAX_CLASSES} classes, which is the limit")
    seqs, rows, shortfall = _find(state, command.start, command.end)
    novel = history.status[rows] == NOVEL
    resting = mode is not None and name == mode.resting_class(state.config.alarm)
    history.labels[rows] = name
    if command.new_mode is not None:
        history.flags[rows] &= HELD
    if command.new_mode is False or not resting:
        history.flags[rows] |= SAME_MODE
    if command.new_mode:
        history.flags[rows[0]] |= NEW_MODE
    elif command.new_mode is None and resting and novel.sum() >= 2 and novel.mean() > 0.5:
        history.flags[rows[novel.argmax()]] |= NEW_MODE
    _go_back(state, int(seqs[0]))
    return f"labelled {_samples(len(rows))} as {name}{shortfall}"


def unlabel(state: StreamState, command: commands.Unlabel) -> str:
    history = state.history
    seqs, rows, shortfall = _find(state, command.start, command.end)
    labelled = np.array([name is not None for name in history.labels[rows]])
    if not labelled.any():
        raise InputError(f"no sample in that range has a label{shortfall}")
    history.labels[rows] = None
    history.flags[rows] &= HELD
    _go_back(state, int(seqs[labelled][0]))
    return f"took back the labels of {_samples(int(labelled.sum()))}{shortfall}"


def roll_back(state: StreamState, command: commands.Rollback) -> str:
    seqs, rows, shortfall = _find(state, command.to, None)
    state.history.flags[rows] |= HELD
    _go_back(state, int(seqs[0]))
    return f"forgot what was self-labelled from {_samples(len(rows))}{shortfall}"


def _find(state: StreamState, start: datetime, end: datetime | None) -> tuple[np.ndarray, np.ndarray, str]:
    """The samples in that time, their rows in the history, and a note if earlier ones are out of reach."""
    if end is not None and end < start:
        raise InputError("`to` is before `from`")
    first = state.snapshots.first
    rows = state.history.rows(first)
    times = state.history.times[rows]
    trained = any(entry.born == IMPORTED for entry in state.pool)
    advice = "; the rows of a file given to `train` are not kept, so label them there and train again" * trained
    if np.isnan(times).all():
        raise InputError(f"the stream has no samples within reach yet{advice}")
    found = np.flatnonzero((times >= start.timestamp()) & (times <= (end.timestamp() if end else np.inf)))
    oldest, newest = (f"{moment(time):%Y-%m-%dT%H:%M:%SZ}" for time in (np.nanmin(times), np.nanmax(times)))
    too_early = start.timestamp() < np.nanmin(times)
    if not len(found):
        reach = f"those within reach run from {oldest} to {newest}"
        raise InputError(f"no sample lies in that time: {reach}{advice if too_early else ''}")
    cut_short = too_early and (first > 0 or trained)
    return first + found, rows[found], f"; samples before {oldest} are out of reach" if cut_short else ""


def _go_back(state: StreamState, seq: int) -> None:
    # A snapshot at that very sample may already hold the mode that its label started.
    snapshot = state.snapshots.latest_by(seq - 1) or state.snapshots.latest_by(seq)
    assert snapshot is not None
    # A mode's first samples come before the snapshot that starts it, so only later modes can be made again.
    current = snapshot.mode and snapshot.mode.name
    for entry in state.pool:
        if entry.born >= snapshot.seq and entry.name != current:
            state.pool.remove(entry.name)
    state.mode = state.load(snapshot.mode) if snapshot.mode else None
    state.ledger.course = snapshot.course
    state.snapshots.forget(after=snapshot.seq)
    state.ledger.batch = state.history.take_back(snapshot.seq)


def _samples(count: int) -> str:
    return "1 sample" if count == 1 else f"{count} samples"
