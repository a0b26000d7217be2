"""Listing, removing, exporting and importing stored models."""

import math
import re

import msgspec
import numpy as np

from agent.errors import InputError
from agent.messages import commands
from agent.messages.commands import MAX_MODEL_BYTES, EntryInfo, Response
from agent.reuse.block import columns_of
from agent.reuse.entry import IMPORTED, Entry
from agent.reuse.mode import Mode
from agent.stream import modes
from agent.stream.descriptions import Descriptions
from agent.stream.model_files import as_file, from_file
from agent.stream.outputs import moment
from agent.stream.phases import Trial
from agent.stream.reconfiguring import describe_period
from agent.stream.state import StreamState
from agent.text import first_few


def list_entries(state: StreamState, command: commands.PoolList) -> Response:
    modes.store_labels(state)
    entries = tuple(_info(state, entry) for entry in state.pool)
    limit = state.config.pool.max_entries
    return Response(id=command.id, ok=True, message=f"{len(entries)} of at most {limit} entries", entries=entries)


def start_showing(state: StreamState, command: commands.PoolShow) -> None:
    """The response may have to wait for the entry's meta-features."""
    Descriptions(state).request([_find(state, command.model)])
    state.ledger.showing = command


def finish_showing(state: StreamState, command: commands.PoolShow) -> None:
    state.ledger.showing, entry = None, state.pool[command.model]
    measures = {
        name: [value if math.isfinite(value) else None for value in entry.meta_features[row].tolist()]
        for row, name in enumerate(entry.meta_names)
    }
    info = msgspec.structs.replace(_info(state, entry), features=entry.features, meta_features=measures)
    state.out.append(Response(id=command.id, ok=True, message=entry.name, entries=(info,)))


def export(state: StreamState, command: commands.PoolExport) -> Response:
    entry = _find(state, command.model)
    if state.mode is not None and state.mode.name == entry.name:
        entry = msgspec.structs.replace(entry, latest=state.mode.record())
        if state.watch is not None:
            series = state.watch.level.series.selected(columns_of(entry.features, state.ledger.features))
            entry = msgspec.structs.replace(entry, series=series)
    entry = entry.rezeroed(state.ledger.zero, state.config)
    if len(file := as_file(entry)) > MAX_MODEL_BYTES:  # the model as it is now has all the labels too
        file = as_file(entry.with_records(entry.records[:1]))
    if len(file) > MAX_MODEL_BYTES:
        raise InputError(f"{entry.name} takes {len(file) >> 20} MiB, and a model file at most {MAX_MODEL_BYTES >> 20}")
    return Response(id=command.id, ok=True, message=f"exported {entry.name}", file=file)


def remove(state: StreamState, command: commands.PoolRemove) -> str:
    name = _find(state, command.model).name
    if name == state.model_name:
        raise InputError(f"{name} is in use: train or import another model first")
    born = state.pool[name].born
    state.pool.remove(name)
    # Going back over its samples would bring it back.
    last = max((one.seq for one in state.snapshots if one.mode and one.mode.name == name), default=born)
    state.take_snapshot()
    state.snapshots.forget(before=min(last + 1, state.history.end))
    return f"removed {name}"


def take_in(state: StreamState, command: commands.PoolImport) -> str:
    ledger, pool = state.ledger, state.pool
    entry = from_file(command.file, state.config)
    _require_same_features(state, entry.features)
    modes.store_labels(state)
    current, use = state.mode, command.use or state.mode is None or not state.mode.is_ready
    entry = _as_our_own(state, entry)
    series, entry = entry.series, msgspec.structs.replace(entry, series=None)
    if not use and (twin := pool.replacement_of(entry)):
        return f"the pool already has that mode, as {twin.name}"
    merged = [old for old in pool.replaced_by(entry) if use or old.name != state.model_name]
    for old in merged:
        pool.remove(old.name)
    pool.put(entry)
    if pool.overfull:
        pool.remove(entry.name)
        for old in merged:
            pool.put(old)
        raise InputError("the pool has no room for it: remove an entry, or raise `max_entries` or `max_bytes`")
    if use:
        if current is not None and pool.get(current.name) and not isinstance(state.phase, Trial):
            modes.store(state, current, state.history.end)
        state.mode = None
        new = tuple(name for name in entry.features if name not in (*ledger.features, *ledger.retired))
        state.select_features(ledger.features + new)
        state.snapshots.clear()  # earlier samples were another model's
        modes.use(state, state.load(entry.records[0]), state.history.end)
        if state.watch is not None and series is not None and entry.period == ledger.period:
            state.watch.adopt(series.selected(columns_of(ledger.features, entry.features)))
    message = f"stored as {entry.name}"
    if merged:
        message += f", in place of its near-duplicate {', '.join(old.name for old in merged)}"
    if entry.period != ledger.period:
        message += f"; mind that it learned from {describe_period(entry.period)}, not {describe_period(ledger.period)}"
    return message


def _as_our_own(state: StreamState, entry: Entry) -> Entry:
    """With a name that is free here, this gateway's zeros, and no drift counted yet."""
    entry = entry.rezeroed({name: -offset for name, offset in state.ledger.zero.items()}, state.config)
    stem = re.sub(r"[^\w.-]", "_", entry.name[:40], flags=re.ASCII)
    names = (stem, *(f"mode-{number}" for number in range(1, len(state.pool) + 3)))
    name = next(name for name in names if not state.pool.get(name) and name != state.model_name)
    drift = dict(zip(state.mode.features, state.mode.drift(), strict=True)) if state.mode else {}

    def adopt(mode: Mode) -> None:
        mode.name = name
        mode.take_over(np.array([drift.get(feature, 0.0) for feature in mode.features]))

    return msgspec.structs.replace(entry.altered(adopt, state.config), born=IMPORTED, used=state.history.end)


def _require_same_features(state: StreamState, theirs: tuple[str, ...]) -> None:
    ledger = state.ledger
    ours = ledger.features or tuple(state.config.paths)
    lacking = [name for name in ours if name not in theirs and name not in ledger.added]
    foreign = [name for name in theirs if ours and name not in ours and name not in ledger.retired]
    faults = [
        f"{what} {first_few([repr(name) for name in names], 5)}"
        for what, names in (("it lacks", lacking), ("the stream has no", foreign))
        if names
    ]
    if faults or set(theirs) <= set(ledger.retired):
        raise InputError(f"the model is for other features: {'; '.join(faults) or 'all of them are retired'}")


def _find(state: StreamState, name: str) -> Entry:
    modes.store_labels(state)
    if (entry := state.pool.get(name)) is None:
        stored = ", ".join(entry.name for entry in state.pool)
        raise InputError(f"there is no entry {name!r}: the pool has {stored or 'none yet'}")
    return entry


def _info(state: StreamState, entry: Entry) -> EntryInfo:
    return EntryInfo(
        name=entry.name,
        kind=entry.taught.model.kind,
        in_use=entry.name == state.model_name,
        created=moment(entry.created),
        last_used=moment(entry.last_used),
        labels=entry.taught.label_counts,
        metrics=entry.taught.scores.metrics,
        size=len(state.pool.packed[entry.name]),
    )
