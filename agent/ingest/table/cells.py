"""A stretch of a CSV as cells, from which whole columns are read at once."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

import msgspec
import numpy as np

from agent.errors import InputError
from agent.ingest import table_kernels as kernels
from agent.ingest.kernels import blank_out
from agent.ingest.message import LARGEST_VALUE
from agent.ingest.number_kernels import LONG_NUMBER
from agent.ingest.table.header import Header

T = TypeVar("T")

_ALL = slice(None)
_TO_JSON = bytes.maketrans(b",\0", b".,")
_decode_numbers = msgspec.json.Decoder(list[float]).decode


class Cells:
    def __init__(self, text: str, first_line: int, header: Header) -> None:
        self._header, self._first_line = header, first_line
        self._text = np.frombuffer(bytearray(text, "utf-8"), np.uint8)
        self.lines = int(np.count_nonzero(self._text == ord("\n")))
        # A record with too few cells is an error, so more rows than this are never needed.
        needed = max(header.features + header.time + [header.tag or 0]) + 1
        size = (min(self.lines, len(self._text) // needed + 1), len(header.names))
        values, starts, stops = np.empty(size), np.empty(size, np.int32), np.empty(size, np.int32)
        shape = np.empty((size[0], 3), np.int32)
        count = kernels.split(self._text, ord(header.delimiter), ord(header.numbers.mark), values, starts, stops, shape)
        self.values, self._starts, self._stops, self._shape = (part[:count] for part in (values, starts, stops, shape))
        for row in np.flatnonzero((self._shape[:, 1] < needed) | (self._shape[:, 2] > size[1]))[:1]:
            raise self._fault(row, f"the header has {size[1]} cells, but this row has {self._shape[row, 1]}")

    def __len__(self) -> int:
        return len(self.values)

    def _fault(self, row: int | np.integer, cause: object) -> InputError:
        return InputError(f"line {self._first_line + self._shape[row, 0]}: {cause}")

    def _gathered(self, rows: np.ndarray | slice, columns: np.ndarray | int) -> bytes:
        starts, stops = self._starts[rows, columns].copy(), self._stops[rows, columns].copy()
        out = np.zeros(int((stops - starts).sum()) + len(starts), np.uint8)
        kernels.gather(self._text, starts, stops, out)
        return out.tobytes()

    def joined(self, column: int) -> str:
        """A column's cells, each ended by a zero byte."""
        return self._gathered(_ALL, column).decode()

    def texts(self, column: int, rows: np.ndarray | slice = _ALL) -> list[str]:
        return self._gathered(rows, column).decode().replace('""', '"').split("\0")[:-1]

    def each(self, read: Callable[[str], T], texts: list[str]) -> list[T]:
        """`read` on a text per row, in order. A fault names its line."""
        results: list[T] = []
        try:
            results.extend(map(read, texts))
        except InputError as error:
            raise self._fault(len(results), error) from None
        return results

    def categories(self, read: Callable[[str], T], column: int) -> list[T]:
        """The same for a column with few distinct texts, each of which is read once."""
        firsts, table = np.empty(len(self), np.int32), np.full(2 << len(self).bit_length(), -1, np.int32)
        kernels.find_firsts(self._text, self._starts[:, column].copy(), self._stops[:, column].copy(), table, firsts)
        rows, meanings = np.flatnonzero(firsts == np.arange(len(self))), np.empty(len(self), object)
        for row, text in zip(rows.tolist(), self.texts(column, rows), strict=True):
            try:
                meanings[row] = read(text)
            except InputError as error:
                raise self._fault(row, error) from None
        results: list[T] = meanings.take(firsts).tolist()
        return results

    def numbers(self, columns: list[int]) -> np.ndarray:
        values, source = self.values.take(columns, axis=1), np.array(columns)
        if np.isinf(values).any():
            rows, places = np.nonzero(values == LONG_NUMBER)
            with contextlib.suppress(msgspec.MsgspecError):  # spellings that JSON lacks join the other odd cells
                values[rows, places] = _decode_numbers(
                    b"[%b]" % self._gathered(rows, source[places])[:-1].translate(_TO_JSON)
                )
            rows, places = np.nonzero(np.isinf(values))
            values[rows, places] = self._odd_numbers(rows, source[places])
        blank_out(values.reshape(-1), LARGEST_VALUE, False)
        return values

    def _odd_numbers(self, rows: np.ndarray, columns: np.ndarray) -> list[float]:
        texts, meanings = self._gathered(rows, columns).decode().split("\0")[:-1], {}
        for cell, text in enumerate(texts):
            if text not in meanings:
                try:
                    meanings[text] = self._header.numbers.read(text, self._header.names[columns[cell]])
                except InputError as error:
                    raise self._fault(rows[cell], error) from None
        return [meanings[text] for text in texts]
