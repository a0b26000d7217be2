"""Hands a kernel many arrays at the price of one.

numba unpacks a tuple of arrays at every call from Python, and copies it word by word at every call between helpers.
For a model's memory that takes longer than the work does.
"""

import functools
import struct
from typing import Any, Generic, Self, TypeVar, get_args

import numpy as np

T = TypeVar("T")


class Pinned(int, Generic[T]):
    """A NamedTuple of arrays, numbers and other such tuples, which kernels read through one table of 64-bit words.

    In the order of the fields, an array takes a word for its address and one for each dimension, and a number one.
    As an integer this is the table's address, which is the cheapest thing to hand over.
    """

    value: T
    _table: np.ndarray

    def __new__(cls, value: T) -> Self:
        table = np.array(_words(value, type(value)), np.int64)
        self = super().__new__(cls, table.ctypes.data)
        self.value, self._table = value, table
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy's arrays lie elsewhere, and may have been mapped read-only."""
        return _pin_copy, (self.value,)


def _pin_copy(value: T) -> Pinned[T]:
    def writable(part: Any) -> Any:
        if isinstance(part, tuple):
            return type(part)(*map(writable, part))
        return np.require(part, requirements="W") if isinstance(part, np.ndarray) else part

    return Pinned(writable(value))


def array_kind(annotation: Any) -> tuple[str, int] | None:
    """The dtype and dimensions that an annotation such as `Floats` stands for."""
    return get_args(annotation)[1:] or None


def word_count(annotation: Any) -> int:
    if kind := array_kind(annotation):
        return 1 + kind[1]
    return sum(map(word_count, annotation.__annotations__.values())) if hasattr(annotation, "_fields") else 1


@functools.cache
def _layout(fields: type) -> list[tuple[Any, tuple[np.dtype, int] | None]]:
    kinds = ((annotation, array_kind(annotation)) for annotation in fields.__annotations__.values())
    return [(annotation, kind and (np.dtype(kind[0]), kind[1])) for annotation, kind in kinds]


def _words(value: Any, fields: type) -> list[int]:
    words: list[int] = []
    for part, (annotation, kind) in zip(value, _layout(fields), strict=True):
        if kind:
            if (part.dtype, part.ndim) != kind or not part.flags.carray:
                raise TypeError(f"expected a contiguous, writable array of {kind}, not {(part.dtype, part.ndim)}")
            words += part.ctypes.data, *part.shape
        elif annotation is float:
            words += struct.unpack("q", struct.pack("d", part))
        else:
            words += [int(part)] if annotation in (int, bool) else _words(part, annotation)
    return words
