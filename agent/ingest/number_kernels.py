"""Reading plain numbers from text, for a CSV's cells and for arrays in JSON."""

import math

import numpy as np

from agent.compiled import Bytes, Floats, helper, kernel

# What stands for a number that is left to the caller.
TEXT = math.inf
LONG_NUMBER = -math.inf

_SPACE, _PLUS, _MINUS, _ZERO, _NINE, _SMALL_E, _POINT, _COMMA, _OPEN, _CLOSE = b" +-09e.,[]"
_TO_SMALL = 32
_EXACT_MANTISSA, _EXACT_POWER, _DIGITS_THAT_FIT = 2**53, 22, 18
_POWERS = np.array([float(10**power) for power in range(_EXACT_POWER + 1)])


@helper
def byte_at(text: Bytes, at: int) -> int:
    return int(text[np.uint64(at)])  # unsigned, so that no code is spent on indexes from the end


@helper
def read_decimal(text: Bytes, at: int, mark: int, exponent: int) -> tuple[float, int]:
    """The digits that start at `at` times a power of ten, and where they end. Small enough to be inlined.

    It is correctly rounded: where both the digits and the power of ten are exact, one operation rounds once.
    """
    negative = byte_at(text, at) == _MINUS
    at += negative
    mantissa, first = 0, at
    while _ZERO <= byte_at(text, at) <= _NINE:
        mantissa, at = mantissa * 10 + byte_at(text, at) - _ZERO, at + 1
    if byte_at(text, at) == mark:
        first, at, point = first + 1, at + 1, at + 1
        while _ZERO <= byte_at(text, at) <= _NINE:
            mantissa, at = mantissa * 10 + byte_at(text, at) - _ZERO, at + 1
        exponent -= at - point
    if at == first:
        return TEXT, at
    if at - first > _DIGITS_THAT_FIT or mantissa > _EXACT_MANTISSA or abs(exponent) > _EXACT_POWER:
        return LONG_NUMBER, at
    power: float = _POWERS[np.uint64(abs(exponent))]
    value = mantissa / power if exponent <= 0 else mantissa * power
    return -value if negative else value, at


@helper
def read_number(text: Bytes, start: int, mark: int) -> tuple[float, int]:
    """The same with its exponent, if it has one."""
    value, end = read_decimal(text, start, mark, 0)
    if value == TEXT or byte_at(text, end) | _TO_SMALL != _SMALL_E:
        return value, end
    sign, power = -1 if byte_at(text, end + 1) == _MINUS else 1, 0
    at = end + 1 + (byte_at(text, end + 1) in (_MINUS, _PLUS))
    while _ZERO <= byte_at(text, at) <= _NINE and power < 1000:
        power, at = power * 10 + byte_at(text, at) - _ZERO, at + 1
        end = at
    return read_decimal(text, start, mark, sign * power)[0], end


@kernel
def read_arrays(text: Bytes, values: Floats) -> bool:
    """Fill `values` from valid JSON values set end to end. False unless all are arrays of equally many plain numbers.

    The caller has made room for as many numbers in each as the first has.
    """
    at, count, width = 0, 0, 0
    while at < len(text):
        first = count
        if byte_at(text, at) != _OPEN:
            return False
        while count == first or byte_at(text, at) == _COMMA:
            start = at + 1 + (byte_at(text, at + 1) == _SPACE)
            value, at = read_decimal(text, start, _POINT, 0)
            if byte_at(text, at) | _TO_SMALL == _SMALL_E:
                value, at = read_number(text, start, _POINT)
            if math.isinf(value) or count == len(values) or (value == 0 and at - start == 2):  # `-0` has no sign
                return False
            values[np.uint64(count)], count = value, count + 1
        width = width or count
        if byte_at(text, at) != _CLOSE or count - first != width:
            return False
        at += 1
    return count == len(values)
