"""Carries out an operator's commands. Each acts once, and one that is refused changes nothing."""

from agent.errors import DriftgateError
from agent.messages import commands
from agent.messages.commands import Command, Response
from agent.stream import pool_operations, relabelling, sensor_operations
from agent.stream.core import Core
from agent.stream.ledger import Revision

_READ_ONLY = (commands.PoolList, commands.PoolExport)
_CHANGING_VERDICTS = (commands.Label, commands.Unlabel, commands.Rollback, commands.SensorRetire, commands.SensorRezero)


def carry_out(core: Core, command: Command) -> None:
    ledger = core.ledger
    if earlier := [response for response in ledger.answered if response.id == command.id]:
        core.out += earlier
        return
    unannounced = core.model_name if ledger.course.unannounced else None
    until, model = core.history.end, None if unannounced else core.model_name
    entries = tuple(entry.name for entry in core.pool if entry.name != unannounced)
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
        ledger.revision = Revision(response, until, model, entries, isinstance(command, _CHANGING_VERDICTS))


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
