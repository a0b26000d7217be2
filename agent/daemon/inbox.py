"""Sorts a group of MQTT messages into each stream's inputs."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from agent.daemon.entries import Readings, Request, wrap
from agent.daemon.gateway import Gateway
from agent.daemon.lean_client import Packet
from agent.daemon.log import log
from agent.ingest.message import Message
from agent.messages.topics import split
from agent.pipeline import refusal


@dataclass(slots=True)
class Tally:
    """The fields of `Health` with the same names."""

    messages: int = 0
    at_qos0: int = 0
    redelivered: int = 0
    ignored: int = 0
    dropped: int = 0


class Inbox:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._own_prefix = gateway.topics.prefix
        self.tally = Tally()

    def deliver(self, packets: Sequence[Packet], defer: bool) -> None:
        """With `defer`, readings are only journalled, and join their streams' backlogs."""
        tally, route, receipts = self.tally, self._gateway.router.route, self._gateway.session.receipts
        now = time.time()
        groups: dict[str, list[Message]] = {}
        tally.messages += len(packets)
        for topic, payload, packet_id, duplicate, retained in packets:
            if not packet_id:
                tally.at_qos0 += 1
            elif not receipts.admit(packet_id, duplicate, topic, payload):
                tally.redelivered += 1
                continue
            if topic.startswith(self._own_prefix):  # a command, or our own output under a filter such as `#`
                self._submit(groups, defer)
                self._command(topic, payload, retained)
            elif names := route(topic):
                message = Message(topic, payload, now, retained)
                for name in names:
                    groups.setdefault(name, []).append(message)
            else:
                tally.ignored += 1
        self._submit(groups, defer)

    def pass_over(self, packets: Sequence[Packet]) -> None:
        """For messages that cannot be journalled. Unacknowledged, they stay with the broker, unless at QoS 0."""
        self.tally.dropped += sum(not packet.id for packet in packets)

    def _submit(self, groups: dict[str, list[Message]], defer: bool) -> None:
        for name, messages in groups.items():
            if runner := self._gateway.runner(name):
                self._gateway.submit(runner, Readings(messages), defer)
            else:
                self.tally.dropped += len(messages)
                log.warning("no room for stream %s, whose messages are dropped; raise limits.streams", name)
        groups.clear()

    def _command(self, topic: str, payload: bytes, retained: bool) -> None:
        _, name, leaf = split(topic)
        if leaf != "command" or not name or not payload:  # an empty message clears a retained one
            self.tally.ignored += 1
        elif retained:
            self.tally.ignored += 1
            log.warning("ignored a retained command on %s, since it would act again at every start", topic)
        elif runner := self._gateway.runners.get(name):
            self._gateway.submit(runner, Request(payload))
        else:
            response = refusal(payload, f"the running daemon has no stream {name!r}")
            self._gateway.journal.add(name, 0, None, wrap([response], batch=False))
