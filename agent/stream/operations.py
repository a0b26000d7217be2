"""Carries out an operator's commands. Each acts once, and one that is refused changes nothing."""

import msgspec

from agent.errors import DriftgateError
from agent.messages import commands, events
from agent.messages.commands import Command, Response
from agent.stream import pool_operations, relabelling, sensor_operations
from agent.stream.core import Core
from agent.stream.ledger import Revision

_IDS_KEPT = 256
_READ_ONLY = (commands.PoolList, commands.PoolExport)


def carry_out(core: Core, command: Command) -> None:
    ledger = core.ledger
    if earlier := [response for response in ledger.answered if response.id == command.id]:
        core.out += earlier
        return
    until, model, entries = core.history.end, core.model_name, tuple(entry.name for entry in core.pool)
    try:
        if isinstance(command, commands.PoolShow):
            pool_operations.start_showing(core, command)
            return
        response = _dispatch(core, command)
    except DriftgateError as error:
        core.out.append(Response(id=command.id, ok=False, message=str(error)))
        return
    if isinstance(command, _READ_ONLY):
        core.out.append(response)
    else:
        ledger.revision = Revision(response, until, model, entries)


def _dispatch(core: Core, command: Command) -> Response:
    match command:
        case commands.PoolList():
            return pool_operations.list_entries(core, command)
        case commands.PoolExport():
            return pool_operations.export(core, command)
        case commands.PoolRemove():
            message = pool_operations.remove(core, command)
        case commands.PoolImport():
            message = pool_operations.take_in(core, command)
        case commands.Label():
            message = relabelling.label(core, command)
        case commands.Unlabel():
            message = relabelling.unlabel(core, command)
        case commands.Rollback():
            message = relabelling.roll_back(core, command)
        case commands.Freeze() | commands.Resume():
            core.ledger.frozen = isinstance(command, commands.Freeze)
            message = "self-labelling is frozen" if core.ledger.frozen else "self-labelling is on"
        case commands.SensorAdd():
            message = sensor_operations.add(core, command)
        case commands.SensorRetire():
            message = sensor_operations.retire(core, command)
        case commands.SensorRename():
            message = sensor_operations.rename(core, command)
        case commands.SensorRezero():
            message = sensor_operations.rezero(core, command)
    return Response(id=command.id, ok=True, message=message)


def finish_revision(core: Core) -> None:
    """Once any past samples have been gone through again, store the outcome and tell what has changed."""
    ledger, mode, revision = core.ledger, core.mode, core.ledger.revision
    assert revision is not None
    if mode is not None and not mode.classes:  # every label was taken back
        if core.pool.get(mode.name):
            core.pool.remove(mode.name)
        core.mode = mode = None
    if mode is not None:
        if not revision.fitted:
            ledger.revision = msgspec.structs.replace(revision, fitted=True)
            mode.fit_now()
            return
        core.store_labels()
    ledger.revision, response, (seq, ts) = None, revision.response, core.stamp
    if mode is not None and mode.name != revision.model:
        if mode.name in revision.entries:
            core.tell(events.ModelReused(seq=seq, ts=ts, model=mode.name, previous=revision.model))
        else:
            core.tell(
                events.ModelTrained(seq=seq, ts=ts, model=mode.name, previous=revision.model, classes=mode.classes)
            )
        kept = f", and {revision.model} stays in the pool" if revision.model and core.pool.get(revision.model) else ""
        response = msgspec.structs.replace(response, message=f"{response.message}; {mode.name} is now in use{kept}")
    if gone := [name for name in revision.entries if not core.pool.get(name) and name not in response.message]:
        response = msgspec.structs.replace(response, message=f"{response.message}; no longer stored: {', '.join(gone)}")
    core.tell_suspects()
    ledger.answered = [*ledger.answered[1 - _IDS_KEPT :], response]
    core.out.append(response)
