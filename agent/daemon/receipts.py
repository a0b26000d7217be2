"""Recognises a message that the broker sends again because our acknowledgement never reached it."""

import zlib
from array import array
from collections.abc import Mapping

from agent.daemon.lean_client import Packet
from agent.ingest.message import line_checksum
from agent.records import pack, unpack

_IDS = 1 << 16
_IDS_PER_PART = 1 << 10
# The broker may have this many unacknowledged. Below half the ids, one is forgotten only once it cannot come again.
IN_FLIGHT = 30_000


class Receipts:
    """A checksum of the journalled message that last had each packet id."""

    def __init__(self) -> None:
        self._checksums = array("I", bytes(4 * _IDS))
        self._new: list[tuple[int, int]] = []

    def admit(self, packet: Packet, is_line: bool) -> bool:
        """Note a QoS 1 message. False if it is in the journal already."""
        checksum = (line_checksum if is_line else zlib.crc32)(packet.payload, zlib.crc32(packet.topic.encode())) or 1
        if packet.duplicate and self._checksums[packet.id] == checksum:
            return False
        self._note(packet.id, checksum)
        self._new.append((packet.id, checksum))
        return True

    def take_new(self) -> bytes | None:
        """The receipts since the last call, for the journal."""
        new, self._new = self._new, []
        return pack(new) if new else None

    def replay(self, record: bytes) -> None:
        for packet_id, checksum in unpack(record, list[tuple[int, int]]):
            self._note(packet_id, checksum)

    def parts(self) -> dict[str, bytes]:
        """In slices, of which a checkpoint writes only the few that changed."""
        slices = {start: self._checksums[start : start + _IDS_PER_PART] for start in range(0, _IDS, _IDS_PER_PART)}
        return {f"receipts/{start}": part.tobytes() for start, part in slices.items() if any(part)}

    def restore(self, parts: Mapping[str, bytes]) -> None:
        for start in range(0, _IDS, _IDS_PER_PART):
            if len(part := parts.get(f"receipts/{start}", b"")) == 4 * _IDS_PER_PART:
                self._checksums[start : start + _IDS_PER_PART] = array("I", part)

    def _note(self, packet_id: int, checksum: int) -> None:
        self._checksums[packet_id] = checksum
        # Ids wrap around. A steady sensor repeats its payload, and must not match its message of one lap ago.
        self._checksums[packet_id ^ (_IDS // 2)] = 0
