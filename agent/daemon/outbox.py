"""Committed output on its way to the broker: in order, with only its head in memory, and bounded on disk."""

import sys
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from agent.daemon.connection import Connection
from agent.daemon.entries import Parcel, open_parcel, seal
from agent.daemon.log import log
from agent.daemon.splitting import ARRAY_BYTES, split
from agent.errors import StateError
from agent.messages.health import Lost
from agent.messages.topics import Leaf, Topics, is_stream_name
from agent.store.rows import pack_row
from agent.store.store import Blob, Store

_HEAD_BYTES, _HEAD_MESSAGES = 256 << 10, 2000  # the bytes are as stored, which may be a hundredth
_OPENED_BYTES = 2 << 20  # at one time
_KEPT_SHARE = 0.9  # an overflow makes room for a while


class _Loaded(NamedTuple):
    id: int
    size: int
    messages: int


class Overflow(NamedTuple):
    lost: int
    size: int  # of the outbox afterwards


class Outbox:
    def __init__(self, store: Store, topics: Topics, limit: int) -> None:
        self._store, self._topics, self._limit = store, topics, limit
        self.sent = store.sent()  # the last row that is wholly confirmed
        self.size = store.output_bytes(self.sent)
        self.lost = 0
        self._trimmed_to = 0  # above the limit only if that is too small for the reports themselves
        self.confirmed_bytes = 0  # since the store was last told, as a restart would send them again

        self._rows: deque[_Loaded] = deque()  # the head
        self._head_bytes = 0
        self._unsent: deque[tuple[str, Leaf, bytes]] = deque()
        self._pieces: deque[tuple[str, bytes, bool]] = deque()  # of the message before those; the last one counts
        self._confirmed = 0  # messages of the first row

    @property
    def is_handed_over(self) -> bool:
        return not self._unsent and not self._pieces and self._head_bytes == self.size

    @property
    def is_overfull(self) -> bool:
        return self.size - self._head_bytes > max(self._limit, self._trimmed_to)

    def extend(self, parcels: Sequence[tuple[Blob, Parcel | None]], online: bool) -> None:
        """Note rows that have just been committed. As a rule they go out without being read back."""
        for blob, parcel in parcels:
            is_next = self._head_bytes == self.size < _HEAD_BYTES and len(self._unsent) < _HEAD_MESSAGES
            if online and parcel and is_next:
                self._load(blob, parcel)
            self.size += len(blob.data)

    def send(self, connection: Connection) -> None:
        self._confirmed += connection.take_confirmed()
        while self._rows and self._confirmed >= self._rows[0].messages:
            self.sent, size, count = self._rows.popleft()
            self._confirmed -= count
            self._head_bytes -= size
            self.size -= size
            self.confirmed_bytes += size
        if not self._unsent and self._head_bytes < min(self.size, _HEAD_BYTES):
            self._read_on()
        kind = None
        while (self._unsent or self._pieces) and connection.has_room:
            if self._pieces:
                connection.publish(*self._pieces.popleft())
                continue
            stream, leaf, payload = self._unsent.popleft()
            if kind != (stream, leaf):
                kind, topic = (stream, leaf), self._topics.of(stream, leaf)
                room = min(connection.room_on(topic), ARRAY_BYTES if leaf == "predictions" else sys.maxsize)
            if len(payload) <= room or leaf == "state":
                connection.publish(topic, payload, counted=True, retain=leaf == "state")
            else:
                pieces = split(leaf, payload, room)
                self._pieces.extend((topic, piece, number == len(pieces)) for number, piece in enumerate(pieces, 1))

    def rewind(self) -> None:
        """The connection is gone, so whatever it did not confirm goes out again."""
        self._rows.clear()
        self._unsent.clear()
        self._pieces.clear()
        self._head_bytes = 0

    def drop_oldest(self) -> Overflow:
        """In a transaction, after `compact`. Each stream's dropped rows give way to one that reports them."""
        start = after = self._loaded_to
        size, lost = self.size, 0
        losses: dict[str, tuple[int, Parcel]] = {}
        target = self._head_bytes + _KEPT_SHARE * self._limit
        while size > target and (blobs := self._store.outputs(after)):
            for blob in blobs:
                parcel = _open(blob)
                loss = losses[blob.stream][1] if blob.stream in losses else Parcel([])
                loss.first_seq = parcel.first_seq if loss.first_seq is None else loss.first_seq
                loss.last_seq = loss.last_seq if parcel.last_seq is None else parcel.last_seq
                loss.stands_for += parcel.stands_for or len(parcel.messages)
                lost += 0 if parcel.stands_for else len(parcel.messages)
                losses[blob.stream] = (blob.id, loss)
                after, size = blob.id, size - len(blob.data)
                if size <= target:
                    break
        reports = []
        for stream, (row_id, loss) in losses.items():
            event = Lost(first_seq=loss.first_seq, last_seq=loss.last_seq, messages=loss.stands_for)
            loss.messages = seal([event], batch=False)[0].parcel.messages
            reports.append(Blob(row_id, stream, pack_row(loss)))
        self._store.replace_outputs(start, after, reports)
        return Overflow(lost, size + sum(len(report.data) for report in reports))

    def note_overflow(self, overflow: Overflow) -> None:
        """Once `drop_oldest` is committed."""
        self.lost += overflow.lost
        self.size, self._trimmed_to = overflow.size, overflow.size - self._head_bytes
        if not self._rows:
            self._confirmed = 0  # they were of a row that is gone
        log.warning("the outbox is full: dropped the oldest %d messages; `lost` events will name them", overflow.lost)

    @property
    def _loaded_to(self) -> int:
        return self._rows[-1].id if self._rows else self.sent

    def _read_on(self) -> None:
        opened = 0
        for blob in self._store.outputs(self._loaded_to):
            self._load(blob, parcel := _open(blob))
            opened += sum(len(payload) for _, payload in parcel.messages)
            if len(self._unsent) >= _HEAD_MESSAGES or opened >= _OPENED_BYTES:
                break

    def _load(self, blob: Blob, parcel: Parcel) -> None:
        already_confirmed = 0 if self._rows else self._confirmed
        self._rows.append(_Loaded(blob.id, len(blob.data), len(parcel.messages)))
        self._head_bytes += len(blob.data)
        self._unsent.extend([(blob.stream, leaf, payload) for leaf, payload in parcel.messages[already_confirmed:]])


def _open(blob: Blob) -> Parcel:
    if not is_stream_name(blob.stream):
        log.error("unsent messages are lost, since no topic can be made of the name %.80r", blob.stream)
        return Parcel([])
    try:
        return open_parcel(blob.data)
    except StateError as error:
        log.error("%s: unsent messages are lost, since %s", blob.stream, error)
        return seal([Lost(first_seq=None, last_seq=None, messages=1)], batch=False)[0].parcel
