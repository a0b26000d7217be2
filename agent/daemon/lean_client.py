"""paho, with short cuts for the two packets that every reading needs.

For each PUBLISH and PUBACK paho builds message, property and lock objects that cost more than the reading's
prediction, and that the daemon has no use for: the outbox already tracks what is unconfirmed. It also makes up to four
system calls for each. This is the only code that relies on paho's internals.
"""

import io
from collections.abc import Callable
from typing import Any

import msgspec
from paho.mqtt.client import PUBACK, PUBLISH, Client
from paho.mqtt.enums import MQTTErrorCode

from agent.messages.commands import MAX_COMMAND_BYTES
from agent.mqtt import V5

# Of one packet. A payload that is cut off here is still over every limit, so it is rejected like any other that is.
_KEPT_BYTES = MAX_COMMAND_BYTES + (256 << 10)
# The least is more than a TLS record, so no decrypted bytes stay behind where polling the socket would miss them.
_LEAST_READ, _MOST_READ = 32 << 10, 256 << 10
_SUCCESS = MQTTErrorCode.MQTT_ERR_SUCCESS


class Packet(msgspec.Struct, frozen=True, gc=False):
    topic: str
    payload: bytes
    id: int  # 0 at QoS 0, where there is nothing to acknowledge
    duplicate: bool
    retained: bool


class LeanClient(Client):
    on_packet: Callable[[Packet], None]
    on_puback: Callable[[int, int], None]  # packet id and reason code

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._received, self._received_bytes = io.BytesIO(), 0
        self._unflushed = bytearray()

    @property
    def has_unread(self) -> bool:
        """Whether bytes wait that have left the socket already, so that polling it does not show them."""
        return self._received.tell() < self._received_bytes

    def read_packet(self) -> bool:
        """False once no whole packet is left, or the connection has ended."""
        if (outcome := self._packet_read()) > 0:
            self._loop_rc_handle(outcome)
        return not outcome

    def send(self, topic: str, payload: bytes, retain: bool) -> int:
        """Queue a QoS 1 message, and return its packet id."""
        packet_id = self._mid_generate()
        self._send_publish(packet_id, topic.encode(), payload, 1, retain)
        return packet_id

    def acknowledge(self, packet_id: int) -> None:
        self._send_command_with_mid(PUBACK, packet_id, False)

    def flush(self) -> None:
        """Write the messages and acknowledgements in one piece, which wakes the broker once."""
        if self._unflushed:
            packets, self._unflushed = self._unflushed, bytearray()
            super()._packet_queue(PUBLISH, memoryview(packets), 0, 1)  # type: ignore[arg-type]
        if self.want_write():
            self.loop_write()

    def _packet_queue(self, command: int, packet: Any, mid: int, qos: int, info: Any = None) -> MQTTErrorCode:
        if command not in (PUBLISH, PUBACK):
            return super()._packet_queue(command, packet, mid, qos, info)
        self._unflushed += packet
        return _SUCCESS

    # Without `ssl`, paho's own two methods turn every error of the socket into an AttributeError.

    def _sock_send(self, buf: bytes | bytearray) -> int:
        return self._sock.send(buf) if self._sock and not self._ssl else super()._sock_send(buf)

    def _sock_recv(self, bufsize: int) -> bytes:
        if data := self._received.read(bufsize):
            return data
        del self._in_packet["packet"][_KEPT_BYTES:]
        receive = self._sock.recv if self._sock and not self._ssl else super()._sock_recv
        data = receive(min(max(bufsize, _LEAST_READ), _MOST_READ))
        self._received, self._received_bytes = io.BytesIO(data), len(data)
        return self._received.read(bufsize)

    def _packet_handle(self) -> MQTTErrorCode:
        header, body = self._in_packet["command"], self._in_packet["packet"]
        try:
            if header == PUBACK:
                self.on_puback(body[0] << 8 | body[1], body[2] if len(body) > 2 else 0)
            elif header & 0xF0 == PUBLISH:
                self.on_packet(_read_publish(header, body, self._protocol == V5))
            else:
                return super()._packet_handle()
        except IndexError:
            return MQTTErrorCode.MQTT_ERR_PROTOCOL
        return _SUCCESS


def _read_publish(header: int, body: bytearray, has_properties: bool) -> Packet:
    at = 2 + (body[0] << 8 | body[1])
    topic, packet_id = body[2:at].decode(errors="replace"), 0
    if header & 0b0110:
        packet_id, at = body[at] << 8 | body[at + 1], at + 2
    if has_properties:  # skipped; their length comes first, seven bits to a byte
        length = shift = 0
        while body[at] > 127:
            length, shift, at = length | (body[at] & 127) << shift, shift + 7, at + 1
        at += 1 + (length | body[at] << shift)
    return Packet(topic, bytes(memoryview(body)[at:]), packet_id, header & 0b1000 > 0, header & 1 > 0)
