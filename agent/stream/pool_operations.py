"""Listing, removing, exporting and importing stored models."""

import math
import re

import msgspec
import numpy as np

from agent.errors import InputError
from agent.messages import commands
from agent.messages.commands import MAX_MODEL_BYTES, EntryInfo, Response
from agent.reuse.entry import IMPORTED, Entry, as_file, from_file
from agent.reuse.mode import Mode
from agent.stream.core import Core
from agent.stream.descriptions import Descriptions
from agent.stream.outputs import moment
from agent.stream.reconfiguring import describe_period


def list_entries(core: Core, command: commands.PoolList) -> Response:
    core.store_labels()
    entries = tuple(_info(core, entry) for entry in core.pool)
    limit = core.config.pool.max_entries
    return Response(id=command.id, ok=True, message=f"{len(entries)} of at most {limit} entries", entries=entries)


def start_showing(core: Core, command: commands.PoolShow) -> None:
    """The response may have to wait for the entry's meta-features."""
    Descriptions(core).request([_find(core, command.model)])
    core.ledger.showing = command


def finish_showing(core: Core, command: commands.PoolShow) -> None:
    core.ledger.showing, entry = None, core.pool[command.model]
    measures = {
        name: [value if math.isfinite(value) else None for value in entry.meta_features[row].tolist()]
        for row, name in enumerate(entry.meta_names)
    }
    info = msgspec.structs.replace(_info(core, entry), features=entry.features, meta_features=measures)
    core.out.append(Response(id=command.id, ok=True, message=entry.name, entries=(info,)))


def export(core: Core, command: commands.PoolExport) -> Response:
    entry = _find(core, command.model)
    if core.mode is not None and core.mode.name == entry.name:
        entry = msgspec.structs.replace(entry, latest=core.mode.record())
    file = as_file(entry.rezeroed(core.ledger.zero, core.config))
    if len(file) > MAX_MODEL_BYTES:
        raise InputError(f"{entry.name} takes {len(file) >> 20} MiB, and a model file at most {MAX_MODEL_BYTES >> 20}")
    return Response(id=command.id, ok=True, message=f"exported {entry.name}", file=file)


def remove(core: Core, command: commands.PoolRemove) -> str:
    name = _find(core, command.model).name
    if core.mode is not None and core.mode.name == name:
        raise InputError(f"{name} is in use: train or import another model first")
    born = core.pool[name].born
    core.pool.remove(name)
    # Going back over its samples would bring it back.
    last = max((one.seq for one in core.snapshots if one.mode and one.mode.name == name), default=born)
    core.take_snapshot()
    core.snapshots.forget(before=min(last + 1, core.history.end))
    return f"removed {name}"


def take_in(core: Core, command: commands.PoolImport) -> str:
    ledger, pool = core.ledger, core.pool
    entry = from_file(command.file, core.config)
    _require_same_features(core, entry.features)
    core.store_labels()
    current, use = core.mode, command.use or core.mode is None or not core.mode.is_ready
    entry = _as_our_own(core, entry)
    if not use and (twin := pool.replacement_of(entry)):
        return f"the pool already has that mode, as {twin.name}"
    merged = [old for old in pool.replaced_by(entry) if use or not _in_use(core, old)]
    for old in merged:
        pool.remove(old.name)
    pool.put(entry)
    if pool.overfull:
        pool.remove(entry.name)
        for old in merged:
            pool.put(old)
        raise InputError("the pool has no room for it: remove an entry, or raise `max_entries` or `max_bytes`")
    if use:
        if current is not None and pool.get(current.name) and ledger.course.watch.trial is None:
            core.store(current, core.history.end)
        core.mode = None
        new = tuple(name for name in entry.features if name not in (*ledger.features, *ledger.retired))
        core.select_features(ledger.features + new)
        core.snapshots.clear()  # earlier samples were another model's
        core.use(core.load(entry.records[0]), core.history.end)
    message = f"stored as {entry.name}"
    if merged:
        message += f", in place of its near-duplicate {', '.join(old.name for old in merged)}"
    if entry.period != ledger.period:
        message += f"; mind that it learned from {describe_period(entry.period)}, not {describe_period(ledger.period)}"
    return message


def _as_our_own(core: Core, entry: Entry) -> Entry:
    """With a name that is free here, this gateway's zeros, and no drift counted yet."""
    entry = entry.rezeroed({name: -offset for name, offset in core.ledger.zero.items()}, core.config)
    stem = re.sub(r"[^\w.-]", "_", entry.name[:40], flags=re.ASCII)
    names = (stem, *(f"mode-{number}" for number in range(1, len(core.pool) + 3)))
    name = next(name for name in names if not core.pool.get(name) and not (core.mode and core.mode.name == name))
    travel = dict(zip(core.mode.features, core.mode.travel(), strict=True)) if core.mode else {}
    records = []
    for record in entry.records:
        mode = Mode.from_record(record, record.features, core.config)
        mode.name = name
        mode.take_over(np.array([travel.get(feature, 0.0) for feature in record.features]))
        records.append(mode.record())
    return msgspec.structs.replace(entry.with_records(records), born=IMPORTED, used=core.history.end)


def _require_same_features(core: Core, theirs: tuple[str, ...]) -> None:
    ledger = core.ledger
    ours = ledger.features or tuple(core.config.paths)
    lacking = [name for name in ours if name not in theirs and name not in ledger.added]
    foreign = [name for name in theirs if ours and name not in ours and name not in ledger.retired]
    faults = [
        f"{what} {', '.join(map(repr, names[:5]))}{' and more' if len(names) > 5 else ''}"
        for what, names in (("it lacks", lacking), ("the stream has no", foreign))
        if names
    ]
    if faults or set(theirs) <= set(ledger.retired):
        raise InputError(f"the model is for other features: {'; '.join(faults) or 'all of them are retired'}")


def _find(core: Core, name: str) -> Entry:
    core.store_labels()
    if (entry := core.pool.get(name)) is None:
        stored = ", ".join(entry.name for entry in core.pool)
        raise InputError(f"there is no entry {name!r}: the pool has {stored or 'none yet'}")
    return entry


def _in_use(core: Core, entry: Entry) -> bool:
    return core.mode is not None and core.mode.name == entry.name


def _info(core: Core, entry: Entry) -> EntryInfo:
    return EntryInfo(
        name=entry.name,
        kind=entry.taught.model.kind,
        in_use=_in_use(core, entry),
        created=moment(entry.created),
        last_used=moment(entry.last_used),
        labels=entry.taught.label_counts,
        metrics=entry.taught.metrics,
        size=len(core.pool.packed[entry.name]),
    )
