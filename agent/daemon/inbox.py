"""Sorts a group of MQTT messages into each stream's inputs."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agent.daemon.entries import Input, Readings, Skipped
from agent.daemon.gaps import OVERFLOW, Gaps
from agent.daemon.gateway import Gateway
from agent.daemon.lean_client import Packet
from agent.daemon.line_queue import LineQueue, Waiting
from agent.daemon.listening import output_test
from agent.daemon.log import log
from agent.daemon.requests import Requests
from agent.errors import InputError
from agent.ingest.message import Message
from agent.ingest.senders import labelled_device
from agent.messages.topics import is_stream_name, split

_LINES_AT_ONCE = 4
_GAP_NOTICE_SECONDS = 60.0


@dataclass(slots=True)
class Tally:
    """The fields of `Health` with the same names."""

    messages: int = 0
    at_qos0: int = 0
    redelivered: int = 0
    ignored: int = 0
    dropped: int = 0
    dropped_by_broker: int = 0


class Inbox:
    def __init__(self, gateway: Gateway, hear_status: Callable[[Packet], None]) -> None:
        self._gateway, self._hear_status, self._status_topic = gateway, hear_status, gateway.topics.status
        self._is_output, self._requests = output_test(gateway.config), Requests(gateway)
        self.tally, self.gaps = Tally(), Gaps()
        self._gap_told = 0.0
        self.lines = LineQueue(is_alone=[each.per_device for each in gateway.config.streams.values()] == [False])
        self._cameras = {name: config for name, config in gateway.config.streams.items() if config.bands}

    def deliver(self, packets: Sequence[Packet], defer: bool) -> None:
        """With `defer`, readings are only journalled, and join their streams' backlogs. Cameras' join `lines`."""
        tally, router, now = self.tally, self._gateway.router, time.time()
        groups: dict[str, list[Message]] = {}
        for packet in packets:
            topic = packet.topic
            if packet.id and (missing := self.gaps.before(packet.id)):
                self._submit(groups, defer)
                self.serve_cameras(math.inf)
                self._note_gap(missing, now)
            if topic == self._status_topic:
                self._hear_status(packet)
                continue
            tally.messages += 1
            try:
                shares = [] if (is_output := self._is_output(topic)) else router.share(topic, packet.payload)
            except Exception:  # it must cost that message only, or the broker would send it for ever
                log.exception("internal error, over a message on %.200s; please report it", topic)
                tally.dropped += 1
                shares, is_output = [], False
            if self._cameras and self._holds_back(packet, shares, now):
                continue
            if not self._is_new(packet):
                continue
            if is_output:
                self._command(packet, groups, defer)
            elif not shares:
                tally.ignored += 1
            for name, share in shares:
                groups.setdefault(name, []).append(Message(topic, share, now, packet.retained))
        self._submit(groups, defer)

    def serve_cameras(self, seconds: float) -> None:
        """Take what waits in `lines` for about so long, and at least until there is room. Overload skips the oldest."""
        lines, end, skipped = self.lines, time.monotonic() + seconds, Counter[str]()
        for _ in range(lines.to_skip(time.monotonic())):
            if not (item := lines.take()).may_skip:
                self._serve([item])
            elif self._is_new(item.packet, is_line=True):
                skipped.update(name for name, _ in item.streams)
        for name, count in skipped.items():
            self._submit_to(name, Skipped(count), count, defer=False)
        while lines and (lines.is_full or time.monotonic() < end):
            self._serve([lines.take() for _ in range(min(len(lines), _LINES_AT_ONCE))])

    def _serve(self, items: list[Waiting]) -> None:
        groups: dict[str, list[Message]] = {}
        now = time.time()
        for packet, shares, is_line, arrived, _ in items:
            if not self._is_new(packet, is_line):
                continue
            if not shares:
                self._command(packet, groups, defer=False)
            for name, share in shares:
                message = Message(packet.topic, share, arrived, packet.retained, max(now - arrived, 0.0))
                groups.setdefault(name, []).append(message)
        self._submit(groups, defer=False)

    def _holds_back(self, packet: Packet, shares: list[tuple[str, bytes]], now: float) -> bool:
        """A camera's lines, and with them its labels and commands, which act in order."""
        names = [name for name, _ in shares] or [split(packet.topic)[1] or ""] * self._is_output(packet.topic)
        cameras = [self._cameras.get(self._gateway.router.parent(name) or "") for name in names]
        if not any(cameras):
            return False
        is_line = bool(shares) and all(each and labelled_device(each, packet.topic) is None for each in cameras)
        self.lines.add(Waiting(packet, shares, is_line, now))
        return True

    def _is_new(self, packet: Packet, is_line: bool = False) -> bool:
        """Call only when it is about to be journalled."""
        if not packet.id:
            self.tally.at_qos0 += 1
        elif not self._gateway.session.receipts.admit(packet, is_line):
            self.tally.redelivered += 1
            return False
        return True

    def pass_over(self, packets: Sequence[Packet]) -> None:
        """For messages that cannot be journalled. Unacknowledged, they stay with the broker, unless at QoS 0."""
        self.tally.dropped += sum(not packet.id for packet in packets)

    def _note_gap(self, missing: int, now: float) -> None:
        self.tally.dropped_by_broker += missing
        log.error("%s (at least %d)", OVERFLOW, missing)
        is_news = abs(now - self._gap_told) > _GAP_NOTICE_SECONDS
        self._gap_told = now if is_news else self._gap_told
        self._gateway.note_loss(OVERFLOW if is_news else None)

    def _submit(self, groups: dict[str, list[Message]], defer: bool) -> None:
        for name, messages in groups.items():
            self._submit_to(name, Readings(messages), len(messages), defer)
        groups.clear()

    def _submit_to(self, name: str, item: Input, messages: int, defer: bool) -> None:
        try:
            runner = self._gateway.runner(name)
        except InputError as error:
            self.tally.dropped += messages
            log.warning("a device's messages are dropped, since %s", error)
        else:
            # A new stream shows its width at once, or a flood of new ones would leave none of them room to grow.
            self._gateway.submit(runner, item, defer and runner.heard is not None)

    def _command(self, packet: Packet, groups: dict[str, list[Message]], defer: bool) -> None:
        """Or whatever else a filter such as `#` brings of what gateways publish."""
        name = split(packet.topic)[1] or ""
        is_command = is_stream_name(name) and packet.topic == self._gateway.topics.of(name, "command")
        if not is_command or not packet.payload:  # an empty message clears a retained one
            self.tally.ignored += 1
        elif packet.retained:
            self.tally.ignored += 1
            log.warning("ignored a retained command on %s, since it would act again at every start", packet.topic)
        else:
            self._submit(groups, defer)
            self._requests.take(name, packet.payload)
