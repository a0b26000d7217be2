"""Where a sample or a moment lies along the charts: at its time, or at its number if the times cannot serve."""

import math
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from agent.config.durations import DAY, HOUR, MINUTE, MONTH, spoken
from agent.stream.story import Story

_MOST_TICKS = 7
_MOST_DISORDER = 0.02  # the share of rows that may be older than an earlier one
_YEARS = -6e10, 2.5e11  # epoch seconds that a datetime holds
# Each divides the next unit, so that a spacing's means hold whole cycles or equal parts of one.
_SPACINGS = (
    1,
    2,
    5,
    10,
    30,
    *(MINUTE * n for n in (1, 2, 5, 10, 30)),
    *(HOUR * n for n in (1, 2, 3, 6, 12)),
    DAY,
    2 * DAY,
)
_FORMS = (MINUTE, "%H:%M:%S"), (6 * HOUR, "%H:%M"), (DAY, "%a %H:%M"), (math.inf, "%d %b")


def round_spacing(least: float) -> float:
    """1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def multiples(spacing: float, low: float, high: float) -> list[float]:
    return [spacing * n for n in range(math.ceil(low / spacing), math.floor(high / spacing) + 1)]


class Axis:
    def __init__(self, story: Story, timezone: str, is_camera: bool) -> None:
        trace, self.timezone, self._zone = story.samples, timezone, ZoneInfo(timezone)
        self._seqs, self._times = trace.seqs, np.maximum.accumulate(trace.times)
        self.is_timed = bool(
            not is_camera and self._times[-1] > self._times[0] and (trace.times < self._times).mean() < _MOST_DISORDER
        )
        self.places = self._times if self.is_timed else self._seqs  # of the trace's rows
        self.unit = "pixel" if is_camera else "sample"

    def of_seq(self, seq: float) -> float:
        return float(self.of_seqs(np.array(seq)))

    def of_seqs(self, seqs: np.ndarray) -> np.ndarray:
        return np.asarray(np.interp(seqs, self._seqs, self.places))

    def of_moment(self, moment: datetime) -> float:
        return moment.timestamp() if self.is_timed else float(np.interp(moment.timestamp(), self._times, self._seqs))

    def _local(self, time: float) -> datetime:
        return datetime.fromtimestamp(min(max(time, _YEARS[0]), _YEARS[1]), self._zone)

    def on_the_clock(self, places: np.ndarray) -> np.ndarray:
        """Seconds since 1970 by the local clock, which rhythms follow."""
        if not self.is_timed:
            return places
        hours, rows = np.unique(places // HOUR, return_inverse=True)
        offsets = [(self._local(hour * HOUR).utcoffset() or timedelta()).total_seconds() for hour in hours.tolist()]
        return np.asarray(places + np.array(offsets)[rows])

    def spacing(self, least: float) -> float:
        if not self.is_timed or least < 1:
            return round_spacing(max(least, 1e-3 if self.is_timed else 1))
        return next((spacing for spacing in _SPACINGS if spacing >= least), math.ceil(least / (7 * DAY)) * 7 * DAY)

    def when(self, moment: datetime | None) -> str:
        return f"{self._local(moment.timestamp()):%Y-%m-%d %H:%M}" if moment else ""

    def name(self, place: float) -> str:
        if not self.is_timed:
            return f"{self.unit} {place:,.0f}"
        return f"{self._local(place):%Y-%m-%d %H:%M:%S}".removesuffix(":00")

    def length(self, length: float) -> str:
        return spoken(length) if self.is_timed else f"{length:,.0f} {self.unit}s"

    def ticks(self, start: float, stop: float) -> list[tuple[float, str]]:
        least = (stop - start) / _MOST_TICKS
        if not self.is_timed:
            return [(place, f"{place:,.0f}") for place in multiples(self.spacing(least), start, stop)]
        first, last = (self._local(place).replace(tzinfo=None) for place in (start, stop))
        if least > 14 * DAY:
            years = round_spacing(max(least / MONTH / 12, 1))
            spacing = next((n for n in (1, 2, 3, 6) if n * MONTH >= least), 12 * years)
            months = multiples(spacing, 12 * first.year + first.month - 1, 12 * last.year + last.month - 1)
            moments = [datetime(int(n) // 12, int(n) % 12 + 1, 1) for n in months]
            form = "%b %Y" if spacing < 12 else "%Y"
        else:
            spacing, midnight = self.spacing(max(least, 1)), datetime.combine(first.date(), datetime.min.time())
            seconds = multiples(spacing, (first - midnight).total_seconds(), (last - midnight).total_seconds())
            moments = [midnight + timedelta(seconds=each) for each in seconds]
            form = next(form for under, form in _FORMS if spacing < under)
        ticks = [(moment.replace(tzinfo=self._zone).timestamp(), f"{moment:{form}}") for moment in moments]
        return [tick for tick in ticks if start <= tick[0] <= stop]
