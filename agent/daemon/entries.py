"""What a journal row holds: one input to a stream, and the messages that came of it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from agent.errors import InputError, StateError
from agent.ingest.message import Message
from agent.messages.commands import Response
from agent.messages.predictions import State
from agent.messages.topics import Leaf
from agent.pipeline import Pipeline, some_rows
from agent.records import pack
from agent.store.rows import pack_row, unpack_row
from agent.store.store import Blob
from agent.stream.outputs import CodedLine, Output, Predictions

_to_json = msgspec.json.Encoder().encode

# A prediction names each sensor that it lacks, so the output can be far larger than the input.
_PREDICTIONS_AT_ONCE, _GAPS_AT_ONCE = 1000, 1 << 14
_PARCEL_BYTES, _MOST_SEALED_BYTES = 1 << 20, 32 << 20


class Readings(msgspec.Struct, frozen=True, array_like=True, tag=0):
    messages: list[Message]


class Tick(msgspec.Struct, frozen=True, array_like=True, tag=1):
    now: float


class Request(msgspec.Struct, frozen=True, array_like=True, tag=2):
    payload: bytes


class Reconfigure(msgspec.Struct, frozen=True, array_like=True, tag=3):
    config: bytes


class Loss(msgspec.Struct, frozen=True, array_like=True, tag=4):
    """Messages are missing here."""


class Skipped(msgspec.Struct, frozen=True, array_like=True, tag=5):
    lines: int


Input = Readings | Tick | Request | Reconfigure | Loss | Skipped


def feed(pipeline: Pipeline, item: Input) -> Iterable[Output]:
    """Some of the work is done only as the output is taken."""
    if isinstance(item, Readings):
        return pipeline.take(item.messages)
    if isinstance(item, Tick):
        return pipeline.tick(item.now)
    if isinstance(item, Skipped):
        pipeline.counts.skipped += item.lines
    if isinstance(item, Loss):
        return pipeline.note_loss()
    return pipeline.command(item.payload) if isinstance(item, Request) else ()


class _Stored(msgspec.Struct, frozen=True, array_like=True):
    input: Input


def pack_input(item: Input) -> bytes:
    has_pixels = isinstance(item, Readings) and item.messages[-1].trace  # noise, which no time spent would deflate
    return pack(_Stored(item)) if has_pixels else pack_row(_Stored(item))


def unpack_input(data: bytes) -> Input:
    return unpack_row(data, _Stored).input


class Stretch(msgspec.Struct):
    """Journal rows that a stream takes in one step."""

    item: Input | StateError  # the latter for one damaged row
    last: Blob
    size: int


def stretches(blobs: Sequence[Blob], done: int) -> list[Stretch]:
    """Neighbouring readings are joined, since most of a step's cost is fixed, but not across the row `done`."""
    found: list[Stretch] = []
    for blob in blobs:
        try:
            item: Input | StateError = unpack_input(blob.data)
        except StateError as error:
            item = error
        open_one = found[-1] if found and (found[-1].last.id > done) == (blob.id > done) else None
        if open_one and isinstance(open_one.item, Readings) and isinstance(item, Readings):
            open_one.item.messages.extend(item.messages)
            open_one.last, open_one.size = blob, open_one.size + len(blob.data)
        else:
            found.append(Stretch(item, blob, len(blob.data)))
    return found


class Parcel(msgspec.Struct, array_like=True):
    """One stream's messages, exactly as they are published, however often that is."""

    messages: list[tuple[Leaf, bytes]]
    first_seq: int | None = None
    last_seq: int | None = None
    stands_for: int = 0  # in a parcel that reports a loss, the messages lost
    lines: list[tuple[int, CodedLine]] = []  # by their places among the messages, which are empty on disk


def _line_payload(leaf: Leaf, line: CodedLine) -> bytes:
    return _to_json([line.message()] if leaf == "predictions" else line.message())


def _pack_parcel(parcel: Parcel, deflate: bool) -> bytes:
    if not parcel.lines:
        return pack_row(parcel, deflate)
    messages = parcel.messages.copy()
    for place, _ in parcel.lines:
        messages[place] = messages[place][0], b""
    return pack(msgspec.structs.replace(parcel, messages=messages))


def open_parcel(data: bytes) -> Parcel:
    parcel = unpack_row(data, Parcel)
    for place, line in parcel.lines:
        parcel.messages[place] = (leaf := parcel.messages[place][0]), _line_payload(leaf, line)
    return parcel


class Sealed(NamedTuple):
    """A parcel as it is stored."""

    data: bytes
    parcel: Parcel
    is_whole: bool  # otherwise only `data` has its predictions


def seal(outputs: Iterable[Output], batch: bool) -> list[Sealed]:
    """As a rule one parcel, or none. Any further ones are kept deflated."""
    sealed: list[Sealed] = []
    size = 0
    for parcel in _parcels(outputs, batch):
        data = _pack_parcel(parcel, deflate=bool(sealed))
        if sealed:
            parcel.messages = [message for message in parcel.messages if not message[0].startswith("prediction")]
        sealed.append(Sealed(data, parcel, not sealed))
        if (size := size + len(data)) > _MOST_SEALED_BYTES:
            raise InputError(f"one message's predictions take over {_MOST_SEALED_BYTES >> 20} MiB, even compressed")
    return sealed


def _parcels(outputs: Iterable[Output], batch: bool) -> Iterator[Parcel]:
    parcel, size = Parcel([]), 0
    for output in outputs:
        if not isinstance(output, Predictions):
            leaf: Leaf = (
                "state" if isinstance(output, State) else "response" if isinstance(output, Response) else "event"
            )
            parcel.messages.append((leaf, _to_json(output)))
            continue
        for piece in _pieces(output):
            if size > _PARCEL_BYTES:
                yield parcel
                parcel, size = Parcel([]), 0
            leaf = "predictions" if batch else "prediction"
            if piece.line:
                parcel.lines.append((len(parcel.messages), line := piece.coded()))
                payloads = [_line_payload(leaf, line)]
            else:
                payloads = [_to_json(piece.messages())] if batch else list(map(_to_json, piece.messages()))
            parcel.messages += [(leaf, payload) for payload in payloads]
            size += sum(map(len, payloads))
            if parcel.first_seq is None:
                parcel.first_seq = piece.seq
            parcel.last_seq = piece.seq + len(piece) - 1
    if parcel.messages:
        yield parcel


def _pieces(made: Predictions) -> Iterable[Predictions]:
    step = _PREDICTIONS_AT_ONCE
    if not made.line and made.values.size > _GAPS_AT_ONCE < np.count_nonzero(np.isnan(made.values)):
        step = min(step, _GAPS_AT_ONCE // len(made.features))
    if made.line or len(made) <= step:
        return (made,)
    starts = range(0, len(made), step)
    return (msgspec.structs.replace(some_rows(made, slice(at, at + step)), seq=made.seq + at) for at in starts)
