"""Splitting CSV text into cells, and finding those that are alike."""

import math

import numpy as np

from agent.compiled import Bytes, Floats2, Ints, Ints2, helper, kernel
from agent.ingest.number_kernels import TEXT, byte_at, read_decimal, read_number

_NEWLINE, _SPACE, _QUOTE = b'\n "'


@helper
def _any_cell(text: Bytes, at: int, delimiter: int, mark: int) -> tuple[float, int, int, int, int]:
    """A cell's value, its bounds within spaces and quotes, where its delimiter is, and the line ends in it."""
    end, lines = len(text) - 1, 0
    while byte_at(text, at) == _SPACE:
        at += 1
    in_quotes = byte_at(text, at) == _QUOTE
    start = at + in_quotes
    value, number_end = read_number(text, start, mark if in_quotes or mark != delimiter else -1)
    at = stop = number_end
    if in_quotes:
        while at < end and (text[at] != _QUOTE or text[at + 1] == _QUOTE):
            lines += text[at] == _NEWLINE
            at += 2 if text[at] == _QUOTE else 1
        stop, at = at, min(at + 1, end)
    while byte_at(text, at) != delimiter and byte_at(text, at) != _NEWLINE:
        at += 1
        if byte_at(text, at - 1) != _SPACE:
            stop = at
    return math.nan if stop == start else value if stop == number_end else TEXT, start, stop, at, lines


@kernel
def split(text: Bytes, delimiter: int, mark: int, values: Floats2, starts: Ints2, stops: Ints2, shape: Ints2) -> int:
    """Fill a row for each record that is not blank, and return how many. `text` ends in a newline.

    An empty cell is NaN. A row of `shape` is the record's line, its cells, and its cells up to the last filled one.
    """
    at, row, line, bare_mark = 0, 0, 0, mark if mark != delimiter else -1
    while at < len(text) and row < len(values):
        shape[row, 0], column, filled = line, 0, 0
        row_values, row_starts, row_stops = values[row], starts[row], stops[row]
        while True:
            start = at
            value, at = read_decimal(text, start, bare_mark, 0)
            stop = at
            if at == start or (byte_at(text, at) != delimiter and byte_at(text, at) != _NEWLINE):
                value, start, stop, at, lines = _any_cell(text, start, delimiter, mark)
                line += lines
            if column < len(row_values):
                place = np.uint64(column)
                row_values[place], row_starts[place], row_stops[place] = value, start, stop
            column += 1
            if stop > start:
                filled = column
            at += 1
            if byte_at(text, at - 1) == _NEWLINE:
                break
        line += 1
        for missing in range(column, len(row_values)):
            row_values[missing], row_starts[missing], row_stops[missing] = math.nan, 0, 0
        shape[row, 1], shape[row, 2] = column, filled
        row += filled > 0
    return row


@kernel
def gather(text: Bytes, starts: Ints, stops: Ints, out: Bytes) -> None:
    """Copy cells into `out`, which is zeroed, with a gap of one byte after each."""
    size = 0
    for cell in range(len(starts)):
        for at in range(starts[cell], stops[cell]):
            out[np.uint64(size)] = byte_at(text, at)
            size += 1
        size += 1


@helper
def _are_alike(text: Bytes, first: int, second: int, length: int) -> bool:
    step = 0
    while step < length and byte_at(text, first + step) == byte_at(text, second + step):
        step += 1
    return step == length


@kernel
def find_firsts(text: Bytes, starts: Ints, stops: Ints, table: Ints, firsts: Ints) -> None:
    """For each cell, the first one with the same text. `table` is all -1, and a power of two longer than `starts`."""
    for cell in range(len(starts)):
        start, length, slot = starts[cell], stops[cell] - starts[cell], 0
        for at in range(start, start + length):
            slot = slot * 31 + byte_at(text, at)
        slot = (slot * 0x2545F4914F6CDD1D >> 32) & (len(table) - 1)
        while table[slot] >= 0:
            seen = table[slot]
            if stops[seen] - starts[seen] == length and _are_alike(text, starts[seen], start, length):
                break
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = cell
        firsts[cell] = table[slot]
