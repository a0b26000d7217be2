"""A stretch of a story's readings as few enough points to draw, each beside what was expected."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agent.config.durations import DAY, HOUR
from agent.detect.cleaning import mean_of_seen
from agent.evaluation.report.axis import Axis
from agent.evaluation.report.expected import FEWEST_CALM, expected, like
from agent.evaluation.report.plot import Frame, Plot
from agent.stream.story import Trace, mean_of

MEMORY = 21 * DAY  # of calm time, that an expectation rests on
BAND = 2  # standard deviations
Span = tuple[float, float]

_MOST_POINTS = 600
_FEWEST_REMEMBERED = 30  # points
_NEARLY_ALL = 0.9


class Points(NamedTuple):
    places: np.ndarray
    values: np.ndarray
    unknown: np.ndarray
    resting: np.ndarray
    period: float  # that each is the mean of; 0 for the trace's own rows


def places_of(trace: Trace, axis: Axis) -> np.ndarray:
    return np.maximum.accumulate(trace.times) if axis.is_timed else trace.seqs


def interval_of(places: np.ndarray) -> float:
    gaps = np.diff(places)
    return float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 1.0


def points_of(trace: Trace, axis: Axis, span: Span, least_period: float) -> Points:
    """Means of part of a day would only blur its rhythm, so beyond a few hours they are of whole days."""
    places, period = places_of(trace, axis), axis.spacing(least_period)
    period = DAY if axis.is_timed and 2 * HOUR < period < DAY else period
    rows = np.flatnonzero((places >= span[0]) & (places <= span[1]))
    table = np.column_stack([places[rows], trace.unknown[rows], trace.resting[rows], trace.values[rows]])
    if period < 1.5 * interval_of(places) and len(rows) < 4 * _MOST_POINTS:
        period = 0
    elif len(rows):
        firsts = np.flatnonzero(np.diff(axis.on_the_clock(places[rows]) // period, prepend=np.nan))
        counts = np.add.reduceat(table == table, firsts, dtype=int)
        table = mean_of(np.add.reduceat(np.nan_to_num(table), firsts), counts)
        if (
            period >= DAY and axis.is_timed and len(table) > 2
        ):  # the mean of an unfinished day is far from a whole one's
            shares = counts[:, 0] / np.median(counts[:, 0])
            table = table[shares > np.r_[0.7, np.full(len(shares) - 2, 0.1), 0.7]]
    return Points(table[:, 0], table[:, 3:], table[:, 1], table[:, 2], period)


class Readings:
    def __init__(
        self,
        trace: Trace,
        axis: Axis,
        shown: Span,
        troubled: Sequence[Span],
        breaks: Sequence[float],
        labelled: np.ndarray | None,
        least_period: float = 0,
    ) -> None:
        """Nothing is expected from the `troubled` spans, or from before a break. `labelled` is the last resort."""
        reach = (shown[0] - (MEMORY if axis.is_timed and shown[1] - shown[0] > DAY else 0), shown[1])
        points = points_of(trace, axis, reach, max((shown[1] - shown[0]) / _MOST_POINTS, least_period))
        places, is_calm = points.places, points.unknown < 1 - _NEARLY_ALL
        for start, stop in troubled:
            is_calm &= (places < start - points.period / 2) | (places > stop + points.period / 2)
        self.is_of_resting = np.count_nonzero(resting := is_calm & (points.resting > _NEARLY_ALL)) >= FEWEST_CALM
        is_calm = resting if self.is_of_resting else is_calm
        hours = (axis.on_the_clock(places) // HOUR).astype(np.int64) if axis.is_timed else None
        memory = max(round(MEMORY / interval_of(places)) if axis.is_timed else len(places) // 4, _FEWEST_REMEMBERED)
        found = expected(points.values, hours, is_calm, memory, np.searchsorted(places, breaks).tolist())
        self.is_of_labels = False
        if labelled is not None and np.isnan(found.centre).all():
            found, self.is_of_labels = like(labelled, len(places)), True
        rows = places >= shown[0]
        self.places, self.values, self.period = places[rows], points.values[rows], points.period
        self.centre, self.spread, self.is_calm = found.centre[rows], found.spread[rows], is_calm[rows]

    def _within(self, span: Span) -> np.ndarray:
        return np.asarray((self.places >= span[0] - self.period / 2) & (self.places <= span[1] + self.period / 2))

    def offsets(self, span: Span) -> np.ndarray:
        """Of each sensor from what was expected, on average."""
        return mean_of_seen((self.values - self.centre)[self._within(span)])

    def departures(self, span: Span | None = None) -> np.ndarray:
        """Of each sensor, in spreads: in that span, or else wherever it was not calm, or else from its own mean."""
        rows, centre = ~self.is_calm if span is None else self._within(span), self.centre
        if span is None and not rows.any():
            rows, centre = self.is_calm, mean_of_seen(self.values)
        squares = mean_of_seen((self.values - centre)[rows] ** 2)
        usual = mean_of_seen(self.spread[rows] ** 2)
        return np.asarray(np.sqrt(np.nan_to_num(squares / (usual + 1e-4 * squares + 1e-300))))

    def plot(self, title: str, column: int, frame: Frame, remark: str = "") -> Plot:
        values, centre, reach = self.values[:, column], self.centre[:, column], BAND * self.spread[:, column]
        plot = Plot.around(title, frame, np.concatenate([values, centre - reach, centre + reach]), remark)
        plot.band(self.places, centre, reach, "usual")
        plot.line(self.places, centre, "expected")
        plot.line(self.places, values, "reading")
        return plot
