"""Reading plain numbers from text in bulk: the cells of a CSV, and arrays in JSON."""

import math

import numpy as np

from agent.compiled import Bytes, Floats, Floats2, Ints, Ints2, helper, kernel

# What stands for a number that is left to the caller.
TEXT = math.inf
LONG_NUMBER = -math.inf

_NEWLINE, _SPACE, _QUOTE, _PLUS, _MINUS, _ZERO, _NINE, _SMALL_E, _POINT, _COMMA, _OPEN, _CLOSE = b'\n "+-09e.,[]'
_TO_SMALL = 32
_EXACT_MANTISSA, _EXACT_POWER, _DIGITS_THAT_FIT = 2**53, 22, 18
_POWERS = np.array([float(10**power) for power in range(_EXACT_POWER + 1)])


@helper
def _byte(text: Bytes, at: int) -> int:
    return int(text[np.uint64(at)])  # unsigned, so that no code is spent on indexes from the end


@helper
def _decimal(text: Bytes, at: int, mark: int, exponent: int) -> tuple[float, int]:
    """The digits that start at `at` times a power of ten, and where they end. Small enough to be inlined.

    It is correctly rounded: where both the digits and the power of ten are exact, one operation rounds once.
    """
    negative = _byte(text, at) == _MINUS
    at += negative
    mantissa, first = 0, at
    while _ZERO <= _byte(text, at) <= _NINE:
        mantissa, at = mantissa * 10 + _byte(text, at) - _ZERO, at + 1
    if _byte(text, at) == mark:
        first, at, point = first + 1, at + 1, at + 1
        while _ZERO <= _byte(text, at) <= _NINE:
            mantissa, at = mantissa * 10 + _byte(text, at) - _ZERO, at + 1
        exponent -= at - point
    if at == first:
        return TEXT, at
    if at - first > _DIGITS_THAT_FIT or mantissa > _EXACT_MANTISSA or abs(exponent) > _EXACT_POWER:
        return LONG_NUMBER, at
    power: float = _POWERS[np.uint64(abs(exponent))]
    value = mantissa / power if exponent <= 0 else mantissa * power
    return -value if negative else value, at


@helper
def _number(text: Bytes, start: int, mark: int) -> tuple[float, int]:
    """The same with its exponent, if it has one."""
    value, end = _decimal(text, start, mark, 0)
    if value == TEXT or _byte(text, end) | _TO_SMALL != _SMALL_E:
        return value, end
    sign, power = -1 if _byte(text, end + 1) == _MINUS else 1, 0
    at = end + 1 + (_byte(text, end + 1) in (_MINUS, _PLUS))
    while _ZERO <= _byte(text, at) <= _NINE and power < 1000:
        power, at = power * 10 + _byte(text, at) - _ZERO, at + 1
        end = at
    return _decimal(text, start, mark, sign * power)[0], end


@helper
def _any_cell(text: Bytes, at: int, delimiter: int, mark: int) -> tuple[float, int, int, int, int]:
    """A cell's value, its bounds within spaces and quotes, where its delimiter is, and the line ends in it."""
    end, lines = len(text) - 1, 0
    while _byte(text, at) == _SPACE:
        at += 1
    in_quotes = _byte(text, at) == _QUOTE
    start = at + in_quotes
    value, number_end = _number(text, start, mark if in_quotes or mark != delimiter else -1)
    at = stop = number_end
    if in_quotes:
        while at < end and (text[at] != _QUOTE or text[at + 1] == _QUOTE):
            lines += text[at] == _NEWLINE
            at += 2 if text[at] == _QUOTE else 1
        stop, at = at, min(at + 1, end)
    while _byte(text, at) != delimiter and _byte(text, at) != _NEWLINE:
        at += 1
        if _byte(text, at - 1) != _SPACE:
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
            value, at = _decimal(text, start, bare_mark, 0)
            stop = at
            if at == start or (_byte(text, at) != delimiter and _byte(text, at) != _NEWLINE):
                value, start, stop, at, lines = _any_cell(text, start, delimiter, mark)
                line += lines
            if column < len(row_values):
                place = np.uint64(column)
                row_values[place], row_starts[place], row_stops[place] = value, start, stop
            column += 1
            if stop > start:
                filled = column
            at += 1
            if _byte(text, at - 1) == _NEWLINE:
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
            out[np.uint64(size)] = _byte(text, at)
            size += 1
        size += 1


@helper
def _are_alike(text: Bytes, first: int, second: int, length: int) -> bool:
    step = 0
    while step < length and _byte(text, first + step) == _byte(text, second + step):
        step += 1
    return step == length


@kernel
def find_firsts(text: Bytes, starts: Ints, stops: Ints, table: Ints, firsts: Ints) -> None:
    """For each cell, the first one with the same text. `table` is all -1, and a power of two longer than `starts`."""
    for cell in range(len(starts)):
        start, length, slot = starts[cell], stops[cell] - starts[cell], 0
        for at in range(start, start + length):
            slot = slot * 31 + _byte(text, at)
        slot = (slot * 0x2545F4914F6CDD1D >> 32) & (len(table) - 1)
        while table[slot] >= 0:
            seen = table[slot]
            if stops[seen] - starts[seen] == length and _are_alike(text, starts[seen], start, length):
                break
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = cell
        firsts[cell] = table[slot]


@kernel
def read_arrays(text: Bytes, values: Floats) -> bool:
    """Fill `values` from valid JSON values set end to end. False unless all are arrays of equally many plain numbers.

    The caller has made room for as many numbers in each as the first has.
    """
    at, count, width = 0, 0, 0
    while at < len(text):
        first = count
        if _byte(text, at) != _OPEN:
            return False
        while count == first or _byte(text, at) == _COMMA:
            start = at + 1 + (_byte(text, at + 1) == _SPACE)
            value, at = _decimal(text, start, _POINT, 0)
            if _byte(text, at) | _TO_SMALL == _SMALL_E:
                value, at = _number(text, start, _POINT)
            if math.isinf(value) or count == len(values) or (value == 0 and at - start == 2):  # `-0` has no sign
                return False
            values[np.uint64(count)], count = value, count + 1
        width = width or count
        if _byte(text, at) != _CLOSE or count - first != width:
            return False
        at += 1
    return count == len(values)
