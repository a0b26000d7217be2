"""The stream's level: its series, the two tests on it, and the steps that have been taken out of it."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from agent import tuning
from agent.detect.changes.daily import Daily
from agent.detect.changes.hourly import KEPT, LENGTHS, Hourly, Tested
from agent.detect.changes.noise import Doubt
from agent.detect.changes.series import DAYS, HOURS, WEEK, Series
from agent.detect.cleaning import mean_of_seen
from agent.detect.statistics import chi_squared
from agent.stored import selected_columns

_FEWEST_HOURS = 4  # in a usual day, for the quick test
_UNSETTLED = WEEK * HOURS  # for which a step's own rhythm is not in the forecast and the covariances
_REFIT_DAYS = {True: 5, False: 10}  # by whether there are hours
_FIRST_MOVE = 30  # noise widths
_BRIEF_A_YEAR = 2
_WARIEST = {True: 3.5, False: 0.6}


class Step(msgspec.Struct):
    position: int
    shift: np.ndarray
    is_ordinary: bool = False  # wander has turned out to explain it


class Rows(NamedTuple):
    """Hours or days, with no rhythm and no gaps."""

    positions: np.ndarray
    values: np.ndarray
    weights: np.ndarray


class Finding(NamedTuple):
    is_quick: bool
    shift: np.ndarray
    covariance: np.ndarray
    earliest: int  # position of its onset
    is_sure: bool = True  # otherwise a whole day must bear it out, unless it is a repair
    may_be_step: bool = True
    is_named: bool = False  # as a known cause, apart from the others


class Level(msgspec.Struct):
    series: Series
    least_noise: np.ndarray  # of each feature that once rested at one value
    hourly: Hourly | None = None
    daily: Daily | None = None
    steps: list[Step] = []
    other_way: float = 0.0  # today's evidence for the forecast of another weekday
    tolerance: float = 1.0  # times the limits, from `sensitivity`
    is_borrowed: bool = False  # from a model file, and no sample has followed yet
    # For each hour of the day, the logarithm of a further factor, after changes that did not last.
    wariness: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(HOURS))

    @classmethod
    def of(cls, series: Series) -> Self:
        return cls(series, np.zeros(series.days.shape[1]))

    @property
    def width(self) -> int:
        return int(self.series.days.shape[1])

    def close_day(self, ramps: Sequence[np.ndarray]) -> None:
        series, latest = self.series, max((step.position for step in self.steps), default=-_UNSETTLED)
        series.close_day(self._day_mean(0))
        self.other_way = 0.0
        self.wariness = (self.wariness - tuning.WOLF * _BRIEF_A_YEAR / 365).clip(0)
        self.steps = [step for step in self.steps if step.position > series.now - DAYS * HOURS]
        is_new = len(series.days) < 3 * WEEK or (self.hourly is not None and latest > series.now - 5 * HOURS)
        if is_new or series.closed % _REFIT_DAYS[self.hourly is not None] == 0:
            self.refit([*(step.shift for step in self.steps), *ramps])
        else:
            self.forecast()

    def forecast(self) -> None:
        if self.hourly is not None:
            self.hourly.forecast(self.series, self._eras())

    def _eras(self) -> np.ndarray:
        """For each whole day of hours, the number of steps before its noon."""
        noons = HOURS * (self.series.closed + np.arange(1 - len(self.series.hours), 0)) + HOURS // 2
        return np.searchsorted(np.sort([step.position for step in self.steps]), noons)

    def refit(self, known: Sequence[np.ndarray]) -> None:
        series, earlier = self.series, self.hourly
        hours = series.seen[-KEPT - 1 : -1].sum(axis=1)
        if len(series.days) < WEEK or (len(series.days) == WEEK and hours[0] < 0.8 * hours[1]):
            return  # every hour of the week must have had its turn
        calm = series.without_growth()
        is_dense = np.median(hours) >= _FEWEST_HOURS
        self.hourly = hourly = Hourly.fit(calm, self._eras(), self.least_noise) if is_dense else None
        if hourly is not None and earlier is None:  # a first day is seldom whole
            series.days[1 - KEPT :] = [self._day_mean(back) for back in range(KEPT - 1, 0, -1)]
        elif hourly is not None and calm is not series:
            self.forecast()
        days = calm.days if self.daily is None else self.daily.without_spikes(calm.days)
        days = days[: max(len(days) - 2, WEEK)]  # the latest are about to be tested
        if hourly is not None and earlier is not None and (earlier.used == hourly.used).all():
            hourly = earlier  # for the same reason
        self.daily = Daily.fit(days, known, None if hourly is None else (hourly.covariance(2), hourly.swing()))

    def wake(self, values: np.ndarray) -> bool:
        """A feature that has never moved has no scale, until it does move. Return whether one has."""
        assert self.hourly is not None
        if not len(self.hourly.resting):
            return False
        moves = np.abs(values - self.hourly.resting)
        if not (has_moved := moves > 1e-7 * np.abs(values)).any():
            return False
        self.least_noise = np.where(has_moved, moves / _FIRST_MOVE, self.least_noise)
        self.refit(())
        return True

    @property
    def is_discrete(self) -> np.ndarray:
        """The features that mostly rest at one value, so that a mean of theirs is no value that they take."""
        return np.asarray((self.least_noise > 0) | (self.hourly is not None and ~self.hourly.used))

    def _day_mean(self, back: int) -> np.ndarray:
        """A sensor that was mostly missing that day has none."""
        hours = self.series.hours[-1 - back]
        counts, mean = (hours == hours).sum(axis=0), mean_of_seen(hours)
        if self.hourly is not None:
            rows = slice((KEPT - 1 - back) * HOURS, (KEPT - back) * HOURS)
            expected, usual = self.hourly.expected[rows], self.hourly.usual[rows]
            mean = np.where(
                self.hourly.used, mean_of_seen(self.hourly.filled(hours - expected) + expected - usual), mean
            )
        return np.where(2 * counts >= counts.max(), mean, np.nan)

    def select_features(self, columns: Sequence[int]) -> None:
        self.series, self.least_noise = self.series.selected(columns), selected_columns(self.least_noise, columns, 0)
        for step in self.steps:
            step.shift = selected_columns(step.shift, columns, 0)
        self.hourly = self.daily = None
        self.refit(())

    # Steps

    def step_days(self, spans: Sequence[tuple[int, int]]) -> np.ndarray:
        """Marks the days that have a step, or lie between such positions."""
        marks, first = np.zeros(len(self.series.days), np.bool_), self.series.closed - len(self.series.days)
        for start, stop in (*spans, *((step.position, step.position) for step in self.steps)):
            marks[max(start // HOURS - first, 0) : max(stop // HOURS - first + 1, 0)] = True
        return marks

    def add_step(self, position: int, shift: np.ndarray) -> None:
        self.steps.append(Step(position, shift))
        self._move_before(position, shift)

    def drop_step(self, position: int) -> None:
        for step in [each for each in self.steps if each.position == position][-1:]:
            self.steps = [each for each in self.steps if each is not step]
            self._move_before(position, -step.shift)

    def _move_before(self, position: int, shift: np.ndarray) -> None:
        self.series.move_before(position, shift)
        if self.hourly is not None:
            self.hourly.expected += shift

    def unsettled(self, before: float = math.inf) -> list[Doubt]:
        """How the latest steps may still vary from hour to hour."""
        steps = [step for step in self.steps if step.position < before]
        fading = [(step.shift, min(1 - (self.series.now - step.position) / _UNSETTLED, 1)) for step in steps]
        return [Doubt(v, tuning.MODULATION * age**4, tuning.MISALIGNMENT * age**3) for v, age in fading if age > 0]

    def widen(self, growth: Sequence[Doubt]) -> None:
        """Call after a refit, and whenever a step or a ramp has changed."""
        if self.hourly is None or self.daily is None:
            return
        unseen = int(np.abs(np.diff(self.series.dates[-4:]) - 1).sum())  # days, since those of the forecast
        self.hourly.widen([*self.unsettled(), *growth], self.daily.wander * unseen)

    # Measuring

    def rows(self, is_quick: bool, filled: bool = True) -> Rows:
        series, hourly = self.series, self.hourly
        if is_quick and hourly is not None:
            errors, table = hourly.latest(series, KEPT * HOURS)
            seen = np.flatnonzero((errors == errors).any(axis=1))
            values = (hourly.filled(errors) + hourly.expected[table] - hourly.usual[table])[seen]
            positions = series.now + 1 - len(errors) + seen
            return Rows(positions, values, hourly.weights()[positions % HOURS])
        assert self.daily is not None
        days = self.daily.without_spikes(series.days)
        if filled:
            days = np.where(days == days, days, np.nan_to_num(mean_of_seen(days[-2 * WEEK :])))
        return Rows(HOURS * np.arange(series.closed - len(days), series.closed), days, np.ones(len(days)))

    def mean(self, is_quick: bool, rows: Rows, chosen: slice) -> np.ndarray:
        if is_quick and self.hourly is not None:
            return self.hourly.mean(rows.positions[chosen], rows.values[chosen])
        return np.asarray(rows.values[chosen].mean(axis=0))

    def covariance(self, is_quick: bool, count: int) -> np.ndarray:
        """Of the mean of so many rows, less that of those before."""
        assert self.daily is not None
        if is_quick and self.hourly is not None:
            # The longer lengths' own covariances are wide along any ramp, as the forecast lags it.
            return np.asarray(self.hourly.covariance(2) * 2 / count + self.daily.noise)
        return np.asarray(self.daily.noise * (1 / count + 1 / WEEK) + self.daily.wander * (count + WEEK) / 3)

    # Testing

    def cried_wolf(self, hour: int, is_alone: bool) -> None:
        """The limits rise until only about two changes a year are brief.

        Under an open change the plant is in a new state, and some time of day is often odd. Only that one is meant.
        """
        is_near = (np.arange(HOURS) - hour + 3) % HOURS <= 6
        raised = self.wariness + tuning.WOLF * np.where(is_near, 1.5, is_alone)
        self.wariness = np.maximum(self.wariness, np.minimum(raised, _WARIEST[is_alone]))

    def quick_limits(self) -> np.ndarray:
        """At each length."""
        factor = self.tolerance * math.exp(self.wariness.item(self.series.hour)) * (1 + 5 / len(self.series.days))
        return np.asarray(factor * _least_limits(self.width, tuning.QUICK_SIGMAS))

    def test_hours(self, open_shifts: Sequence[np.ndarray]) -> tuple[Finding | None, Tested]:
        hourly, limits = self.hourly, self.quick_limits()
        assert hourly is not None
        tested = hourly.test(self.series, limits)
        self.other_way += tested.evidence
        if self.other_way > tuning.HOLIDAY:
            hourly.take_other_way(self.series)
            self.other_way, tested = -self.other_way, hourly.test(self.series, limits)
        best = tested.excess.index(excess := max(tested.excess))
        if not excess > 1:
            if not open_shifts or (limits * tested.excess).max() < tuning.REPAIR_SIGMAS**2 / 2:
                return None, tested
            # Less evidence is needed of a repair, as it is known what that would look like.
            known, found = (
                np.array(open_shifts) @ hourly.plain[:3],
                hourly.departures(tested)[:3, None] @ hourly.plain[:3],
            )
            sizes, along = (known**2).sum(axis=2), -(known * found).sum(axis=2)
            if not (is_like := ((along > sizes / 3) & (along**2 > tuning.REPAIR_SIGMAS**2 * sizes)).any(axis=1)).any():
                return None, tested
            best = int(is_like.argmax())
        # After a step the forecast has the old rhythm, and the plant is in states that the covariances have yet to see.
        is_unsettled = any(step.position > self.series.now - 3 * HOURS for step in self.steps[-1:])
        is_sure = excess > (tuning.UNSETTLED_MARGIN if is_unsettled else 1)
        covariance = hourly.covariance(LENGTHS[best + 1], widened=True)
        return Finding(True, hourly.departures(tested)[best], covariance, 0, is_sure), tested


@functools.cache
def _least_limits(width: int, sigmas: float) -> np.ndarray:
    return np.multiply(tuning.ODD_HOURS, width - 1) + tuning.BRIEF_MARGINS + chi_squared(width, sigmas)
