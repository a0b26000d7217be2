"""The usual reading, which msgspec reads and checks in one pass."""

import re
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from agent.ingest.number_kernels import read_arrays

_READINGS_TO_SPECIALISE = 32
_BULK_BYTES = 2048
_STARTS_AS_BULK = re.compile(rb'\[\{[^\[]{0,400}"values": ?\[(?:[-+.\deE]{1,16}, ?){7}')


class Plain(msgspec.Struct, gc=False):
    values: Any
    ts: int | float | str | None = None
    label: str | None = None
    id: int | str | None = None


class _Unread(Plain, gc=False):
    values: msgspec.Raw


def _decoder(values: Any) -> Callable[[bytes], Plain | list[Plain]]:
    reading: Any = msgspec.defstruct("Reading", [("values", values | list[float])], bases=(Plain,), gc=False)
    return msgspec.json.Decoder(reading | list[reading]).decode


_decode_any_keys = _decoder(dict[str, float])
_decode_unread = msgspec.json.Decoder(list[_Unread]).decode


def _decode_bulk(payload: bytes) -> list[Plain] | None:
    """Many long arrays of short numbers go straight into one array, with no Python float for each."""
    try:
        readings: list[Any] = _decode_unread(payload)
    except (ValueError, RecursionError):
        return None
    text, width = bytearray().join([reading.values for reading in readings]), bytes(readings[0].values).count(b",") + 1
    if 2 * width * len(readings) > len(text):  # the first is longer than the others
        return None
    values = np.empty(width * len(readings))
    if not read_arrays(np.frombuffer(text, np.uint8), values):
        return None
    numbers = values.data
    for row, reading in enumerate(readings):
        reading.values = numbers[row * width : (row + 1) * width]
    return readings


class PlainDecoder:
    """Once the keys have settled, it reads them into a struct, which takes a third of the time that a dict does."""

    def __init__(self) -> None:
        self._decode = _decode_any_keys
        self._keys: tuple[str, ...] = ()  # of `_decode`
        self._latest: tuple[str, ...] = ()
        self._streak = 0

    def decode(self, payload: bytes) -> Plain | list[Plain] | None:
        """None for anything else, good or bad."""
        if len(payload) > _BULK_BYTES and _STARTS_AS_BULK.match(payload) and (readings := _decode_bulk(payload)):
            return readings
        for decode in (self._decode, _decode_any_keys) if self._keys else (self._decode,):
            try:
                return decode(payload)
            except (ValueError, RecursionError):
                continue
        return None

    def unpack(self, values: Any) -> tuple[tuple[str, ...] | None, Any]:
        """The names, if it has any, and the numbers of a reading's `values`."""
        if isinstance(values, (list, memoryview)):
            return None, values
        if not isinstance(values, dict):
            return values.__struct_encode_fields__, msgspec.structs.astuple(values)
        keys = tuple(values)
        self._streak, self._latest = self._streak + 1 if keys == self._latest else 1, keys
        if self._streak == _READINGS_TO_SPECIALISE and keys and not self._keys and _can_name_fields(keys):
            fields = {f"value{place}": key for place, key in enumerate(keys)}
            typed = [(field, float) for field in fields]
            struct = msgspec.defstruct("Values", typed, rename=fields, forbid_unknown_fields=True, gc=False)
            self._decode, self._keys = _decoder(struct), keys
        return keys, list(values.values())


def _can_name_fields(keys: tuple[str, ...]) -> bool:
    return all(key.isprintable() and '"' not in key and "\\" not in key for key in keys)
