"""Charts as paths in a box that stretches, with their text placed by percent so that it stays legible on a phone."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from agent.evaluation.report.axis import multiples, round_spacing

_WIDTH, _HEIGHT = 1000, 100  # of the box, as in the template
_GAP = 4  # usual distances between points, beyond which a line is broken
_WILD = 30  # times the range of nearly all values
_BAR_ROOM = 4.0  # percent of the width that a bar's number needs


class Tick(NamedTuple):
    percent: float
    text: str


class Shape(NamedTuple):
    style: str
    path: str
    colour: str = ""


class Bar(NamedTuple):
    left: float
    width: float
    text: str
    title: str
    style: str


class Frame(NamedTuple):
    """The stretch that some charts share."""

    start: float
    stop: float
    ticks: list[Tick]

    @classmethod
    def of(cls, start: float, stop: float, ticks: Sequence[tuple[float, str]]) -> Self:
        bare = cls(start, stop if stop > start else start + 1, [])
        return bare._replace(ticks=[Tick(bare.percent(place), text) for place, text in ticks])

    def percent(self, place: float) -> float:
        return round(100 * min(max((place - self.start) / (self.stop - self.start), 0), 1), 2)

    def bar(self, start: float, stop: float, text: str, title: str, style: str) -> Bar:
        return Bar(self.percent(start), round(self.percent(stop) - self.percent(start), 2), text, title, style)


def in_lanes(bars: Sequence[Bar]) -> list[list[Bar]]:
    """So that none covers another."""
    lanes: list[list[Bar]] = []
    for bar in sorted(bars):
        free = next((lane for lane in lanes if lane[-1].left + max(lane[-1].width, _BAR_ROOM) < bar.left), None)
        if free is None:
            lanes.append(free := [])
        free.append(bar)
    return lanes


class Plot:
    def __init__(self, title: str, frame: Frame, low: float, high: float, remark: str = "") -> None:
        self.title, self.remark, self._frame, self._low, self._high = title, remark, frame, low, high
        self.shapes: list[Shape] = []
        self.ticks: list[Tick] = []

    @classmethod
    def of_shares(cls, title: str, frame: Frame) -> Self:
        plot = cls(title, frame, -0.03, 1.03)
        plot.ticks = [Tick(plot._y(share), f"{share:.0%}") for share in (0, 0.5, 1)]
        return plot

    @classmethod
    def around(cls, title: str, frame: Frame, values: np.ndarray, remark: str = "") -> Self:
        """A wild value leaves the chart, so that it does not flatten all the others."""
        values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        least, low, high, most = np.quantile(values, [0, 0.005, 0.995, 1]).tolist()
        reach = _WILD * (high - low) or math.inf
        low, high = max(least, low - reach), min(most, high + reach)
        margin = 0.06 * (high - low) if high - low > 1e-9 * max(abs(high), 1e-20) else 0.01 * abs(high) + 0.5
        plot = cls(title, frame, low - margin, high + margin, remark)
        spacing = round_spacing((plot._high - plot._low) / 5)
        digits = max(math.floor(math.log10(max(abs(low), abs(high), spacing))) - math.floor(math.log10(spacing)) + 1, 6)
        plot.ticks = [Tick(plot._y(tick), f"{tick:.{digits}g}") for tick in multiples(spacing, plot._low, plot._high)]
        return plot

    def _x(self, place: float) -> float:
        return round(self._frame.percent(place) * _WIDTH / 100, 1)

    def _y(self, value: float) -> float:
        return round(_HEIGHT * min(max((self._high - value) / (self._high - self._low), -1), 2), 1)

    def _runs(self, places: np.ndarray, values: np.ndarray) -> list[list[str]]:
        """The points of each unbroken stretch."""
        rows = np.flatnonzero(np.isfinite(values))
        gaps = np.diff(places[rows])
        breaks = np.flatnonzero(gaps > _GAP * (np.median(gaps) if len(gaps) else 0)) + 1
        points = [f"{self._x(x):g} {self._y(y):g}" for x, y in zip(places.tolist(), values.tolist(), strict=True)]
        return [[points[row] for row in run] for run in np.split(rows, breaks) if len(run)]

    def line(self, places: np.ndarray, values: np.ndarray, style: str, colour: str = "") -> None:
        path = "".join(f"M{run[0]}L{' '.join(run)}" for run in self._runs(places, values))
        self.shapes.append(Shape(f"line {style}", path, colour))

    def band(self, places: np.ndarray, centre: np.ndarray, reach: np.ndarray, style: str) -> None:
        edges = zip(self._runs(places, centre - reach), self._runs(places, centre + reach), strict=True)
        self.shapes.append(Shape(f"area {style}", "".join(f"M{' '.join(a + b[::-1])}z" for a, b in edges)))

    def columns(self, places: np.ndarray, heights: np.ndarray, style: str) -> None:
        """Each reaches halfway to its neighbours. One that is not 0 is always high enough to be seen."""
        edges = [self._frame.start if len(places) < 2 else places[0], *(places[1:] + places[:-1]) / 2, self._frame.stop]
        tops = [self._y(max(height, 0.15) if height > 0 else 0) for height in heights.tolist()]
        strokes = (
            f"H{self._x(x):g}V{top:g}" for x, top, old in zip(edges, tops, [None, *tops], strict=False) if top != old
        )
        self.shapes.append(Shape(f"area {style}", f"M0 {self._y(0)}{''.join(strokes)}H{_WIDTH}V{self._y(0)}z"))

    def shade(self, spans: Sequence[tuple[float, float]], style: str) -> None:
        path = "".join(f"M{self._x(start)} 0H{self._x(stop)}V{_HEIGHT}H{self._x(start)}z" for start, stop in spans)
        self.shapes.append(Shape(f"area {style}", path))

    def rules(self, places: Sequence[float], style: str) -> None:
        inside = (place for place in places if self._frame.start <= place <= self._frame.stop)
        self.shapes.append(Shape(f"rule {style}", "".join(f"M{self._x(place)} 0V{_HEIGHT}" for place in inside)))
