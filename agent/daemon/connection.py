"""One connection to the broker, driven from the main loop, so that paho's callbacks only take notes."""

import socket
import ssl
import time
from collections import deque
from contextlib import suppress
from typing import Any, cast

from paho.mqtt.client import Client, ConnectFlags, DisconnectFlags
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from agent.daemon.lean_client import LeanClient, Packet

_WINDOW = 200  # unconfirmed messages, unless the broker allows fewer
_GROUP_MESSAGES, _GROUP_BYTES = 1000, 1 << 20
_FAILURE = 0x80  # reason codes from here on
_HEADER_BYTES = 10  # of a PUBLISH packet, at most


class Connection:
    def __init__(self, client: LeanClient) -> None:
        self.client = client
        self._socket = cast(socket.socket, client.socket())
        self.descriptor: int = self._socket.fileno()
        self.opened = time.monotonic()

        self.verdict: ReasonCode | None = None  # the broker's answer to CONNECT
        self.resumed = False  # the broker still had our session
        self.granted: list[ReasonCode] | None = None  # its answer to SUBSCRIBE
        self.ended: str | None = None  # why, in the broker's words if it gave any
        self.refusals: list[tuple[str, str]] = []  # topic and reason, for messages that the broker would not take
        self.inbox: list[Packet] = []
        self.inbox_bytes = 0

        self._window, self._max_packet = _WINDOW, float("inf")
        self._unconfirmed: dict[int, str] = {}
        self._counted: deque[int] = deque()
        self._packets = 0

        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_packet, client.on_puback = self._on_packet, self._on_puback
        client.on_disconnect = self._on_disconnect
        client.on_socket_register_write = lambda *_: None  # makes paho queue its writes until `flush`

    @property
    def room(self) -> int:
        return self._window - len(self._unconfirmed)

    @property
    def is_settled(self) -> bool:
        return not self._unconfirmed

    @property
    def has_buffered_input(self) -> bool:
        """TLS can hold decrypted bytes that polling the socket does not show."""
        return not self.ended and isinstance(self._socket, ssl.SSLSocket) and self._socket.pending() > 0

    @property
    def inbox_is_full(self) -> bool:
        return len(self.inbox) >= _GROUP_MESSAGES or self.inbox_bytes >= _GROUP_BYTES

    def read(self) -> None:
        """Take in what has arrived, up to a group's worth."""
        before = -1
        while before != self._packets and not self.inbox_is_full and not self.ended:
            before = self._packets
            self.client.loop_read()
        # A broker that leaves Nagle's algorithm on holds the next reading until TCP has acknowledged this one.
        self._set(socket.TCP_QUICKACK, 1)

    def take_confirmed(self) -> int:
        """How many more of the messages published with `counted` are settled, in their order."""
        before = len(self._counted)
        while self._counted and self._counted[0] not in self._unconfirmed:
            self._counted.popleft()
        return before - len(self._counted)

    def take_inbox(self) -> list[Packet]:
        inbox, self.inbox, self.inbox_bytes = self.inbox, [], 0
        return inbox

    def publish(self, topic: str, payload: bytes, retain: bool, counted: bool) -> None:
        if len(payload) + len(topic.encode()) + _HEADER_BYTES > self._max_packet:  # it would end the connection
            self.refusals.append((topic, f"over its limit of {self._max_packet} bytes"))
            packet_id = 0
        else:
            packet_id = self.client.send(topic, payload, retain)
            self._unconfirmed[packet_id] = topic
        if counted:
            self._counted.append(packet_id)

    def flush(self) -> None:
        if self.client.want_write() and not self.ended:
            self._set(socket.TCP_CORK, 1)  # many packets, one segment, and one wake-up for the broker
            self.client.loop_write()
            self._set(socket.TCP_CORK, 0)

    def close(self) -> None:
        """Without a DISCONNECT, so the broker publishes the last will."""
        self._socket.close()

    def _set(self, option: int, value: int) -> None:
        with suppress(OSError):  # closed meanwhile, which `ended` reports
            self._socket.setsockopt(socket.IPPROTO_TCP, option, value)

    def _on_connect(self, _client: Client, _data: Any, flags: ConnectFlags, reason: ReasonCode, limits: Any) -> None:
        self.verdict, self.resumed = reason, flags.session_present
        self._window = min(_WINDOW, getattr(limits, "ReceiveMaximum", _WINDOW))
        self._max_packet = getattr(limits, "MaximumPacketSize", self._max_packet)

    def _on_subscribe(self, _client: Client, _data: Any, _mid: int, reasons: list[ReasonCode], _more: Any) -> None:
        self.granted = reasons

    def _on_packet(self, packet: Packet) -> None:
        self._packets += 1
        self.inbox_bytes += len(packet.payload)
        self.inbox.append(packet)

    def _on_puback(self, packet_id: int, reason: int) -> None:
        self._packets += 1
        topic = self._unconfirmed.pop(packet_id, None)
        if topic and reason >= _FAILURE:
            try:
                self.refusals.append((topic, str(ReasonCode(PacketTypes.PUBACK, identifier=reason))))
            except (KeyError, ValueError):
                self.refusals.append((topic, f"reason code {reason}"))

    def _on_disconnect(
        self, _client: Client, _data: Any, flags: DisconnectFlags, reason: ReasonCode, _more: Any
    ) -> None:
        named = flags.is_disconnect_packet_from_server or reason.getName() == "Keep alive timeout"
        self.ended = self.ended or (str(reason) if named else "it was closed")
