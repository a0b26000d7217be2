"""Hands a kernel many arrays at the price of one.

numba unpacks a tuple of arrays at every call from Python, and copies it word by word at every call between helpers.
For a model's memory that takes longer than the work does.
"""

import functools
import struct
from collections.abc import Iterator
from typing import Any, Generic, TypeVar, get_args

import numpy as np

T = TypeVar("T")


class Pinned(Generic[T]):
    """A NamedTuple of arrays, numbers and other such tuples, which kernels read through one table of 64-bit words.

    In the order of the fields, an array takes a word for its address and one for each dimension, and a number one.
    """

    __slots__ = ("_table", "address", "value")

    def __init__(self, value: T) -> None:
        self.value = value
        self._table = np.fromiter(_words(value, type(value)), np.int64)
        self.address = self._table.ctypes.data

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy's arrays lie elsewhere, and may have been mapped read-only."""
        return _pin_copy, (self.value,)


def _pin_copy(value: T) -> Pinned[T]:
    def writable(part: Any) -> Any:
        if isinstance(part, tuple):
            return type(part)(*map(writable, part))
        return np.require(part, requirements="W") if isinstance(part, np.ndarray) else part

    return Pinned(writable(value))


@functools.cache
def array_kind(annotation: Any) -> tuple[str, int] | None:
    """The dtype and dimensions that an annotation such as `Floats` stands for."""
    return get_args(annotation)[1:] or None


def word_count(annotation: Any) -> int:
    if kind := array_kind(annotation):
        return 1 + kind[1]
    return sum(map(word_count, annotation.__annotations__.values())) if hasattr(annotation, "_fields") else 1


def _words(value: Any, annotation: Any) -> Iterator[int]:
    if kind := array_kind(annotation):
        if (value.dtype, value.ndim) != kind or not value.flags.carray:
            raise TypeError(f"expected a contiguous, writable array of {kind}, not {(value.dtype, value.ndim)}")
        yield value.ctypes.data
        yield from value.shape
    elif hasattr(annotation, "_fields"):
        for part, its_annotation in zip(value, annotation.__annotations__.values(), strict=True):
            yield from _words(part, its_annotation)
    else:
        yield struct.unpack("q", struct.pack("d", value))[0] if annotation is float else int(value)
