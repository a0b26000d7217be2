"""Takes a command to a stream: over MQTT if a daemon runs, and otherwise on the stored state itself."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

from agent.commands._exchange import ask_daemon
from agent.config.gateway import Config
from agent.errors import DriftgateError, StateError
from agent.messages import commands
from agent.messages.commands import Command, Remove, Response
from agent.mqtt import connected
from agent.store.folder import FolderBusy, inspect_folder

if TYPE_CHECKING:
    from agent.daemon.gateway import Gateway

_CLEARING_SECONDS = 2.0
_HELD = "a process holds the state folder; try again shortly"
_READ_ONLY = (
    commands.ChangeList,
    commands.HistoryShow,
    commands.PoolExport,
    commands.PoolList,
    commands.PoolShow,
    commands.ReferenceShow,
)


class Courier:
    """Opening the state loads every stream, so once open it stays so until `close`."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._opened = contextlib.ExitStack()
        self._gateway: Gateway | None = None
        self._may_write = False

    def streams(self) -> list[str]:
        """Those that exist, devices' included."""
        from agent.commands._fleet import Scope
        from agent.commands._survey import survey

        if not isinstance(gateway := self._stored_state(to_write=False), str):
            return sorted(gateway.runners)
        [report] = survey(Scope(self.config.broker, self.config.gateway, remote=False))
        if report.fault or report.health is None:
            raise DriftgateError(f"gateway {report.gateway}: {report.fault}")
        return sorted(report.health.streams)

    def request(self, stream: str, command: Command | Remove) -> Response:
        if isinstance(gateway := self._stored_state(to_write=not isinstance(command, _READ_ONLY)), str):
            return ask_daemon(self.config, stream, command, otherwise=gateway)
        from agent.daemon.offline import run_command

        response = run_command(gateway, stream, command)
        if isinstance(command, Remove) and response.ok:
            _clear_retained(self.config, stream)
        return response

    def close(self) -> None:
        self._gateway = None
        self._opened.close()

    def _stored_state(self, to_write: bool) -> "Gateway | str":
        """Or why a daemon must be asked."""
        if self._gateway is not None and (self._may_write or not to_write):
            return self._gateway
        self.close()
        try:
            if inspect_folder(Path(self.config.state_dir)):
                return _HELD
        except StateError as error:  # as for an operator who may not enter the service's folder
            return str(error)
        from agent.daemon.offline import is_current, open_copy, open_state

        self._may_write = to_write or is_current(Path(self.config.state_dir))
        try:
            self._gateway = self._opened.enter_context((open_state if self._may_write else open_copy)(self.config))
        except FolderBusy:  # a daemon has just started
            return _HELD
        return self._gateway


def _clear_retained(config: Config, stream: str) -> None:
    """The daemon does it again at its next start, so a broker that is away does no harm."""
    from agent.daemon.announcer import retained_topics

    with contextlib.suppress(DriftgateError, RuntimeError), connected(config.broker) as client:
        for topic in retained_topics(config, stream):
            client.publish(topic, b"", qos=1, retain=True).wait_for_publish(_CLEARING_SECONDS)
