"""One connection to the broker, driven from the main loop, so that paho's callbacks only take notes."""

import socket
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

from paho.mqtt.client import Client, ConnectFlags, DisconnectFlags
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from agent import mqtt
from agent.daemon.lean_client import LeanClient, Packet
from agent.daemon.packet_limit import PacketLimit

_WINDOW, _WINDOW_BYTES = 200, 4 << 20  # unconfirmed messages, unless the broker allows fewer
_GROUP_MESSAGES, _GROUP_BYTES = 1000, 1 << 20
_FAILURE = 0x80  # reason codes from here on
_TOO_LARGE = 0x95
CLOSED, TOO_LARGE = "it was closed", "Packet too large"


class Connection:
    def __init__(self, client: LeanClient, limit: PacketLimit) -> None:
        self.client, self._limit = client, limit
        self._socket = cast(socket.socket, client.socket())
        self.descriptor: int = self._socket.fileno()
        self.opened = time.monotonic()

        self.verdict: ReasonCode | None = None  # the broker's answer to CONNECT
        self.resumed = False  # the broker still had our session
        self.terms: Any = None  # the properties of that answer
        self.granted: dict[str, ReasonCode] | None = None  # its answer to `subscribe`
        self.ended: str | None = None  # why, in the broker's words if it gave any
        self.refusals: list[tuple[str, str]] = []  # topic and reason, for messages that the broker would not take
        self.inbox: list[Packet] = []
        self.inbox_bytes, self.inbox_is_full = 0, False

        self._window = _WINDOW
        self._asked: dict[int | None, Sequence[str]] = {}  # filters, by the packet id of their SUBSCRIBE
        self._grants: dict[str, ReasonCode] = {}
        self._unconfirmed: dict[int, tuple[str, int]] = {}  # topic and size
        self._unconfirmed_bytes = 0
        self._counted: deque[int] = deque()

        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_packet, client.on_puback = self._on_packet, self._on_puback
        client.on_disconnect = self._on_disconnect

    @property
    def has_room(self) -> bool:
        return len(self._unconfirmed) < self._window and self._unconfirmed_bytes < _WINDOW_BYTES

    @property
    def largest_unconfirmed(self) -> int:
        return max((size for _, size in self._unconfirmed.values()), default=0)

    @property
    def is_settled(self) -> bool:
        return not self._unconfirmed

    def read(self) -> None:
        """Take in what has arrived, up to a group's worth."""
        while not self.inbox_is_full and not self.ended and self.client.read_packet():
            pass
        # A broker that leaves Nagle's algorithm on holds the next reading until TCP has acknowledged this one.
        with suppress(OSError):  # closed meanwhile, which `ended` reports
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def take_confirmed(self) -> int:
        """How many more of the messages published with `counted` are settled, in their order."""
        before = len(self._counted)
        while self._counted and self._counted[0] not in self._unconfirmed:
            self._counted.popleft()
        return before - len(self._counted)

    def take_inbox(self) -> list[Packet]:
        inbox, self.inbox, self.inbox_bytes, self.inbox_is_full = self.inbox, [], 0, False
        return inbox

    def subscribe(self, filters: Sequence[str], as_published: str) -> None:
        """Messages on the filter `as_published` keep their retain flag even when they arrive live."""
        self._grants = {}
        for group in mqtt.in_groups(filters):
            if self.client.protocol == mqtt.V311:
                _, packet_id = self.client.subscribe([(topic, 1) for topic in group])
            else:
                options = [(topic, SubscribeOptions(1, retainAsPublished=topic == as_published)) for topic in group]
                _, packet_id = self.client.subscribe(options)
            self._asked[packet_id] = group

    def room_on(self, topic: str) -> int:
        """The bytes of payload to split a message to."""
        return self._limit.split_to - mqtt.overhead(topic)

    def publish(self, topic: str, payload: bytes, counted: bool, retain: bool = False) -> None:
        size = len(payload) + mqtt.overhead(topic)
        if self._limit.is_hopeless(size):
            self.refusals.append((topic, f"its {size} bytes are over the packet limit, and it cannot be split"))
            packet_id = 0
        else:
            packet_id = self.client.send(topic, payload, retain)
            self._unconfirmed[packet_id] = (topic, size)
            self._unconfirmed_bytes += size
        if counted:
            self._counted.append(packet_id)

    def flush(self) -> None:
        if not self.ended:
            self.client.flush()

    def close(self) -> None:
        """Without a DISCONNECT, so the broker publishes the last will."""
        self._socket.close()

    def _on_connect(self, _client: Client, _data: Any, flags: ConnectFlags, reason: ReasonCode, limits: Any) -> None:
        self.verdict, self.resumed, self.terms = reason, flags.session_present, limits
        self._window = min(_WINDOW, getattr(limits, "ReceiveMaximum", _WINDOW))
        self._limit.announced = getattr(limits, "MaximumPacketSize", mqtt.LARGEST_PACKET)

    def _on_subscribe(self, _client: Client, _data: Any, mid: int, reasons: list[ReasonCode], _more: Any) -> None:
        self._grants |= zip(self._asked.pop(mid, ()), reasons, strict=False)
        if not self._asked:
            self.granted = self._grants

    def _on_packet(self, packet: Packet) -> None:
        self.inbox_bytes += len(packet.payload)
        self.inbox.append(packet)
        self.inbox_is_full = len(self.inbox) >= _GROUP_MESSAGES or self.inbox_bytes >= _GROUP_BYTES

    def _on_puback(self, packet_id: int, reason: int) -> None:
        if reason == _TOO_LARGE and self.largest_unconfirmed > max(self._limit.proven, mqtt.LEAST_PACKET):
            self.ended = TOO_LARGE  # a limit that it did not announce; the next connection splits the message
            return
        topic, size = self._unconfirmed.pop(packet_id, ("", 0))
        self._unconfirmed_bytes -= size
        if reason < _FAILURE:
            self._limit.confirm(size)
        elif topic:
            try:
                self.refusals.append((topic, str(ReasonCode(PacketTypes.PUBACK, identifier=reason))))
            except (KeyError, ValueError):
                self.refusals.append((topic, f"reason code {reason}"))

    def _on_disconnect(
        self, _client: Client, _data: Any, flags: DisconnectFlags, reason: ReasonCode, _more: Any
    ) -> None:
        named = flags.is_disconnect_packet_from_server or reason.getName() == "Keep alive timeout"
        self.ended = self.ended or (str(reason) if named else CLOSED)
