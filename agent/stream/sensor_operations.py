"""Adding, retiring, renaming and re-zeroing one sensor, with the classes and the pool kept."""

import msgspec

from agent.config.readings import MAX_FEATURES
from agent.errors import InputError
from agent.messages import commands
from agent.reuse.drift import majority
from agent.reuse.mode import ModeRecord
from agent.stream.core import Core
from agent.stream.suspects import estimate_step


def add(core: Core, command: commands.SensorAdd) -> str:
    ledger, name = core.ledger, command.sensor
    if name in ledger.features:
        return f"{name} is already in use"
    if len(ledger.features) >= MAX_FEATURES:
        raise InputError(f"the stream already has {MAX_FEATURES} sensors, which is the limit")
    _require_configured(core, name)
    ledger.retired = [other for other in ledger.retired if other != name]
    core.select_features((*ledger.features, name))
    return f"{name} comes into use as its readings arrive"


def retire(core: Core, command: commands.SensorRetire) -> str:
    ledger, name = core.ledger, _in_use(core, command.sensor)
    if len(ledger.features) == 1:
        raise InputError(f"{name} is the stream's only sensor")
    _drop(core, name)
    ledger.retired.append(name)
    return f"{name} is retired"


def rename(core: Core, command: commands.SensorRename) -> str:
    ledger, old, new = core.ledger, _in_use(core, command.sensor), command.to
    if new in ledger.features:
        if new not in ledger.added or new == old:
            raise InputError(f"there already is a sensor {new!r}")
        # It began to send under the new name before the command came.
        rows, columns = core.history.rows(0), [ledger.features.index(name) for name in (old, new)]
        before, after = core.history.values[rows][:, columns].T
        silent = before != before
        core.history.values[rows[silent], columns[0]] = after[silent] - ledger.zero.get(old, 0.0)
        _drop(core, new)

    def renamed(names: tuple[str, ...]) -> tuple[str, ...]:
        if old not in names:
            return names
        return tuple(new if name == old else f"{name} (unused)" if name == new else name for name in names)

    def in_record(record: ModeRecord) -> ModeRecord:
        return msgspec.structs.replace(record, features=renamed(record.features))

    for entry in core.pool:
        core.pool.put(entry.with_records([in_record(record) for record in entry.records]))
    for snapshot in core.snapshots:
        core.snapshots.put(msgspec.structs.replace(snapshot, mode=snapshot.mode and in_record(snapshot.mode)))
    ledger.features, ledger.told.suspects = renamed(ledger.features), renamed(ledger.told.suspects)
    if core.mode is not None:
        core.mode.features = ledger.features
    if old in ledger.zero:
        ledger.zero[new] = ledger.zero.pop(old)
    if old in ledger.course.masked:
        ledger.course.masked[new] = ledger.course.masked.pop(old)
    ledger.added = [name for name in ledger.added if name != new]
    ledger.retired = [*(name for name in ledger.retired if name != new), old]
    return f"{old} is now {new}"


def rezero(core: Core, command: commands.SensorRezero) -> str:
    """The offset is taken off the readings, so every stored model stays true."""
    ledger, name, offset = core.ledger, _in_use(core, command.sensor), command.offset
    column, end, course = ledger.features.index(name), core.history.end, ledger.course
    since = course.masked[name].since if name in course.masked else course.watch.lost
    if offset is None:
        if core.mode is None:
            raise InputError("with no model there is nothing to compare it with: give the offset")
        start = end - majority(core.block) if since is None else max(since, end - 3 * core.block)
        block = core.past(start)
        block.values[:, column] = core.past(start, raw=True).values[:, column]
        if not len(block) or (offset := estimate_step(core.mode, block, column)) is None:
            raise InputError(f"no offset of {name} makes the latest samples fit the model: give the offset")
    if since is not None:
        core.history.values[core.history.rows(since), column] -= offset
    ledger.zero[name] = ledger.zero.get(name, 0.0) + offset
    course.masked.pop(name, None)
    core.take_snapshot()
    return f"{name} is taken to read {abs(offset):.4g} {'lower' if offset < 0 else 'higher'} than before"


def _in_use(core: Core, name: str) -> str:
    features = core.ledger.features
    if name not in features:
        known = ", ".join(features[:8]) + (" and more" if len(features) > 8 else "")
        raise InputError(f"there is no sensor {name!r} in use: the stream has {known or 'none yet'}")
    return name


def _require_configured(core: Core, name: str) -> None:
    if core.config.paths and name not in core.config.paths:
        raise InputError(f"the config names the stream's `features`: add {name!r} there, and restart")


def _drop(core: Core, name: str) -> None:
    core.select_features(tuple(other for other in core.ledger.features if other != name))
    core.ledger.zero.pop(name, None)
