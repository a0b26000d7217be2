"""What a journal row holds: one input to a stream, and the messages that came of it."""

from collections.abc import Sequence

import msgspec

from agent.errors import StateError
from agent.ingest.message import Message
from agent.messages.commands import Response
from agent.messages.predictions import State
from agent.messages.topics import Leaf
from agent.pipeline import Pipeline
from agent.store.rows import pack_row, unpack_row
from agent.store.store import Blob
from agent.stream.outputs import Output, Predictions

_to_json = msgspec.json.Encoder().encode
_PREDICTIONS_PER_ARRAY = 1000  # keeps a message within what small brokers take


class Readings(msgspec.Struct, frozen=True, array_like=True, tag=0):
    messages: list[Message]


class Tick(msgspec.Struct, frozen=True, array_like=True, tag=1):
    now: float


class Request(msgspec.Struct, frozen=True, array_like=True, tag=2):
    payload: bytes


Input = Readings | Tick | Request


def feed(pipeline: Pipeline, item: Input) -> Sequence[Output]:
    if isinstance(item, Readings):
        return pipeline.receive(item.messages)
    return pipeline.tick(item.now) if isinstance(item, Tick) else pipeline.command(item.payload)


class _Stored(msgspec.Struct, frozen=True, array_like=True):
    input: Input


def pack_input(item: Input) -> bytes:
    return pack_row(_Stored(item))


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

    @property
    def state(self) -> bytes | None:
        return next((payload for leaf, payload in reversed(self.messages) if leaf == "state"), None)


def wrap(outputs: Sequence[Output], batch: bool) -> Parcel:
    parcel = Parcel([])
    for output in outputs:
        if not isinstance(output, Predictions):
            leaf: Leaf = (
                "state" if isinstance(output, State) else "response" if isinstance(output, Response) else "event"
            )
            parcel.messages.append((leaf, _to_json(output)))
            continue
        predictions = output.messages()
        if batch:
            for start in range(0, len(predictions), _PREDICTIONS_PER_ARRAY):
                parcel.messages.append(("predictions", _to_json(predictions[start : start + _PREDICTIONS_PER_ARRAY])))
        else:
            parcel.messages.extend([("prediction", _to_json(prediction)) for prediction in predictions])
        if parcel.first_seq is None:
            parcel.first_seq = output.seq
        parcel.last_seq = output.seq + len(output) - 1
    return parcel
