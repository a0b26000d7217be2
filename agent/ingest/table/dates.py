"""A CSV's time column: epoch numbers, ISO 8601, spreadsheet serials, and dates as each country writes them."""

import functools
import math
import re
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from dateutil import parser

from agent.errors import InputError
from agent.ingest.times import EARLIEST, LATEST, epoch_of, parse_time
from agent.ingest.values import quoted

_DATE = r"\d{1,4}[-./]\d{1,2}[-./]\d{1,4}|\d{1,2}[-. ]*[a-z]{3,9}[-., ]*\d{2,4}|[a-z]{3,9}\.? \d{1,2},? \d{4}"
_CLOCK = r"(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)?"
_STAMP = re.compile(rf"(?:[a-z]+day,? )?({_DATE})(?:[t, ]+{_CLOCK} ?(z|utc|gmt|[-+]\d\d:?\d\d|[-+]\d\d)?)?", re.I)
_TIME_OF_DAY = re.compile(_CLOCK, re.I)
_YEAR_LAST = re.compile(r"(\d{1,2})([-./])(\d{1,2})\2\d{2,4}(?!\d)")
_ISO_SHAPE = re.compile(r"(?:\d{4}-\d\d-\d\d[T :.\d]{0,16}\0)*+")
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?")
_SERIAL_ZERO = datetime(1899, 12, 30)
_SERIAL_RANGE = (25569, 73051)  # 1970 to 2100 in days; as epoch seconds it would be one day in 1970


def is_date(cell: str) -> bool:
    return _STAMP.fullmatch(cell) is not None


def is_time_of_day(cell: str) -> bool:
    return _TIME_OF_DAY.fullmatch(cell) is not None


def _day_comes_first(cells: Iterable[str]) -> bool:
    """Settled by the first date in the file that only one order can explain."""
    doubtful = None
    for cell in cells:
        if match := _YEAR_LAST.match(cell):
            first, second = int(match[1]), int(match[3])
            if match[2] == "." or first > 12 or second > 12:
                return second <= 12
            doubtful = doubtful or (cell if first != second else None)
    if doubtful:
        raise InputError(
            f"the date {quoted(doubtful)} could have the day or the month first: "
            'write dates as 2026-01-31, or set the stream\'s `date_order` to "dmy" or "mdy"'
        )
    return True


class Dates:
    """`whole_column` is read only if the first cell leaves the order of day and month open."""

    def __init__(self, first: str, whole_column: Callable[[], Iterable[str]], zone: str, order: str | None) -> None:
        self._zone = ZoneInfo(zone)
        self._utc = zone == "UTC"
        self._day_first = bool(_YEAR_LAST.match(first)) and (
            order == "dmy" if order else _day_comes_first(whole_column())
        )
        self._compact = _COMPACT.fullmatch(first) is not None
        number = first.replace(",", ".")
        self._serial = number.replace(".", "", 1).isdecimal() and _SERIAL_RANGE[0] <= float(number) < _SERIAL_RANGE[1]
        self._day = functools.lru_cache(maxsize=64)(self._parse_day)
        self._latest = -math.inf

    def from_numbers(self, numbers: np.ndarray) -> np.ndarray | None:
        """All at once, if they are epoch seconds or milliseconds."""
        if self._serial or self._compact or not (numbers.min() > EARLIEST and numbers.max() < LATEST * 1000):
            return None
        return np.where(numbers < LATEST, numbers, numbers / 1000)

    def from_iso(self, cells: str) -> np.ndarray | None:
        """All at once, if they are ISO 8601 in UTC. Each cell ends in a zero byte."""
        bare = cells.replace("Z\0", "\0").replace("+00:00\0", "\0")
        if not ((self._utc or cells.count("Z\0") == cells.count("\0")) and _ISO_SHAPE.fullmatch(bare)):
            return None
        try:
            times = np.array(bare.split("\0")[:-1], "datetime64[us]").astype(np.int64) / 1e6
        except ValueError:
            return None
        return times if times.min() > EARLIEST and times.max() < LATEST else None

    def read(self, cell: str) -> float:
        try:
            self._latest = self._read(cell)
        except (ValueError, OverflowError, InputError):
            what = quoted(cell) if cell else "empty"
            raise InputError(f"the time is {what}: write it like 2026-01-31 14:05:00, or as epoch seconds") from None
        return self._latest

    def _read(self, cell: str) -> float:
        if self._serial:
            moment = _SERIAL_ZERO + timedelta(seconds=round(float(cell.replace(",", ".")) * 86400))
        elif self._compact:
            moment = datetime.fromisoformat(f"{cell[:8]}T{cell[8:] or '00'}")
        elif _YEAR_LAST.match(cell):  # failing as ISO first would double its cost
            moment = self._written(cell)
        else:
            try:
                return parse_time(cell.replace(",", "."), self._zone, self._latest)
            except InputError:
                moment = self._written(cell)
        return epoch_of(moment, self._zone, self._latest)

    def _written(self, cell: str) -> datetime:
        match = _STAMP.fullmatch(cell)
        if not match:
            raise ValueError(cell)
        day, hours, minutes, seconds, half, offset = match.groups("")
        hour = int(hours or 0) % 12 + 12 * (half.lower() == "pm") if half else int(hours or 0)
        if hour > 24 or int(minutes or 0) > 59:
            raise ValueError(cell)
        since_midnight = 3600 * hour + 60 * int(minutes or 0) + float(seconds.replace(",", ".") or 0)
        moment = self._day(day) + timedelta(0, since_midnight)
        return datetime.fromisoformat(moment.isoformat() + ("Z" if offset.isalpha() else offset)) if offset else moment

    def _parse_day(self, day: str) -> datetime:
        if not (match := _YEAR_LAST.fullmatch(day)):
            return parser.parse(day, default=datetime(2000, 1, 1))
        parsed = parser.parse(day, dayfirst=self._day_first)
        if parsed.day != int(match[1] if self._day_first else match[3]):  # dateutil would swap them to fit
            raise ValueError(day)
        return parsed
