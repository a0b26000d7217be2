"""Takes a command to a stream: over MQTT if a daemon runs, and otherwise on the stored state itself."""

import queue
import time
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from paho.mqtt.client import MQTTMessage

from agent.config.gateway import Config
from agent.errors import StateError
from agent.messages.commands import Command, Response
from agent.messages.topics import ONLINE, Topics
from agent.mqtt import BrokerError, connected
from agent.store.folder import FolderBusy, inspect_folder

if TYPE_CHECKING:
    from agent.daemon.gateway import Gateway

_STATUS_SECONDS, _RESPONSE_SECONDS = 10.0, 180.0


class Courier:
    """Opening the state loads every stream, so once open it stays so until `close`."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._gateway: Gateway | None = None

    def request(self, stream: str, command: Command) -> Response:
        if self._gateway is None:
            try:
                is_held = inspect_folder(Path(self.config.state_dir))
            except StateError as error:  # as for an operator who may not enter the service's folder
                return _ask_daemon(self.config, stream, command, otherwise=str(error))
            self._gateway = None if is_held else _open_state(self.config)
        if self._gateway is None:
            return _ask_daemon(self.config, stream, command, "a process holds the state folder; try again shortly")
        from agent.daemon.offline import run_command

        return run_command(self._gateway, stream, command)

    def close(self) -> None:
        if self._gateway is not None:
            self._gateway.close()


def _open_state(config: Config) -> "Gateway | None":
    from agent.daemon.gateway import Gateway

    try:
        return Gateway(config)
    except FolderBusy:  # a daemon has just started
        return None


def _ask_daemon(config: Config, stream: str, command: Command, otherwise: str) -> Response:
    topics = Topics(config.gateway)
    responses = topics.of(stream, "response")
    inbox: queue.SimpleQueue[MQTTMessage] = queue.SimpleQueue()
    with connected(config.broker, [topics.status, responses], inbox.put) as client:
        # Sent only to a daemon that is online. The broker would queue it for one that is not, to act who knows when.
        deadline = time.monotonic() + _STATUS_SECONDS
        while (message := _next(inbox, deadline)) and (message.topic, message.payload) != (topics.status, ONLINE):
            pass
        if message is None:
            raise BrokerError(f"gateway {config.gateway} is not online at {config.broker.url}, and {otherwise}")
        client.publish(topics.of(stream, "command"), msgspec.json.encode(command), qos=1)
        deadline = time.monotonic() + _RESPONSE_SECONDS
        while message := _next(inbox, deadline):
            try:
                response = msgspec.json.decode(message.payload, type=Response)
            except (ValueError, RecursionError):
                continue
            if message.topic == responses and response.id == command.id:
                return response
    raise BrokerError(
        f"no response on {responses}; the command may still act, so look at `driftgate status` before repeating it, "
        "and check that the broker's ACL lets this user send commands"
    )


def _next(inbox: queue.SimpleQueue[MQTTMessage], deadline: float) -> MQTTMessage | None:
    try:
        return inbox.get(timeout=max(deadline - time.monotonic(), 0))
    except queue.Empty:
        return None
