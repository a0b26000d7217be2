"""The quick test: the latest hours against their forecast, at several lengths, with quiet hours counting most."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from agent import tuning
from agent.detect.changes import noise
from agent.detect.changes.noise import Doubt
from agent.detect.changes.rhythm import Forecasts, forecasts, without_gaps
from agent.detect.changes.series import HOURS, WEEK, Series
from agent.detect.cleaning import completed, mean_of_seen, tamed
from agent.detect.hour_kernels import Tables, sum_hours
from agent.detect.statistics import chi_squared

LENGTHS = np.array([1, 2, 4, 8, 16, 32])  # hours; the first only damps spikes
KEPT = WEEK  # days of forecasts, today's included

_FITTED_DAYS, _SPREAD_DAYS = 28, 18
_LEAST_DAYS = 4  # on which a sensor was heard, before it counts
_UNHEARD = 1e20  # the noise of one that was not
_LEAST_NOISE = 0.01  # of a score, for sensors that are tied exactly
_NONE = np.zeros(0)


class Tested(NamedTuple):
    """At each length but the first."""

    excess: list[float]  # the distance over its limit
    means: np.ndarray  # of the departures from the forecast, along `basis`
    evidence: float  # of the latest hour, for `other_way`


class Hourly(msgspec.Struct):
    """Scores are weighted sums over a length, along `basis`. Under pure noise each has a variance of 1."""

    used: np.ndarray  # the features
    resting: np.ndarray  # the value of each that is left out because it has never moved, or NaN
    basis: np.ndarray  # features x directions
    inverse: np.ndarray
    spread: np.ndarray = _NONE  # 24 x directions
    covariances: np.ndarray = _NONE  # of the scores, for each length
    unwidened: np.ndarray = _NONE  # their whiteners
    whiteners: np.ndarray = _NONE  # the same, widened for what is in doubt now
    plain: np.ndarray = _NONE  # whiteners of means over each length but the first, in the features' own units
    expected: np.ndarray = _NONE  # hours x features, for the KEPT days
    usual: np.ndarray = _NONE  # the same less the level: today's rhythm, and each weekday's own part
    other_weekday: int = 0  # the day of rest, or today's own if today has turned out to be a holiday
    other_way: np.ndarray = _NONE  # 24 x features: what that would add today

    @classmethod
    def fit(cls, series: Series, eras: np.ndarray, least: np.ndarray) -> Self:
        """`least` is the noise that each feature is taken to have anyway. One that has none is left out."""
        hours, seen = series.hours[:-1], series.seen[:-1]
        is_heard = (hours == hours).any(axis=1).sum(axis=0) >= _LEAST_DAYS
        rows = np.where(is_heard, tamed(hours[seen]), np.nan)
        centre = np.nan_to_num(mean_of_seen(rows))
        rows = completed(rows - centre)
        steps = np.sqrt((np.diff(rows, axis=0) ** 2).mean(axis=0))
        used = is_heard & (np.maximum(steps, least) > 1e-9 * np.abs(centre))
        unit = np.where(used, np.maximum(steps, least), _UNHEARD)
        if (flat := steps < unit).any():  # they would pass for directions with no noise at all
            rows[:, flat] += unit[flat] * np.random.default_rng(0).standard_normal((len(rows), flat.sum()))
        axes = np.linalg.eigh((rows / unit).T @ (rows / unit))[1]
        hourly = cls(
            used,
            np.where(is_heard & ~used, centre, np.nan) if not used.all() else _NONE,
            axes / unit[:, None],
            axes.T * unit,
        )
        days = without_gaps(rows @ hourly.basis, seen)
        hourly._keep(made := forecasts(days, series.weekdays, eras), centre)
        fitted = slice(max(len(days) - _FITTED_DAYS, 1), len(days))
        # How sensors are tied changes with a step, so the days since the latest one count as much as the rest.
        is_new = eras[fitted] == eras[-1]
        stress = np.where(is_new, np.clip((~is_new).sum() / is_new.sum(), 1, tuning.NEW_ERA), 1)
        hourly._fit_noise(days[fitted] - made.whole[fitted], seen[fitted], np.sqrt(stress / stress.mean()))
        return hourly

    def _fit_noise(self, errors: np.ndarray, seen: np.ndarray, stress: np.ndarray) -> None:
        width, present = len(self.used), seen.ravel()
        self.spread = _spread(errors[-_SPREAD_DAYS:], seen[-_SPREAD_DAYS:, :, None])
        weights = (seen[:, :, None] / self.spread).reshape(-1, width)
        scores = (errors * stress[:, None, None]).reshape(-1, width) * weights
        least = _LEAST_NOISE * np.eye(width)
        covariances = [noise.covariance_of(scores[present], np.eye(width), present.sum() / 2) + least]
        scores *= noise.damping(scores @ noise.whitener(covariances[0]), tuning.SPIKE_SIGMAS)
        sums, totals = (np.vstack([np.zeros(width), each.cumsum(axis=0)]) for each in (scores * weights, weights**2))
        for length in LENGTHS[1:].tolist():
            ends = np.flatnonzero(present)[:: max(length // 4, 1)] + 1
            starts = (ends - length).clip(0)
            long = (sums[ends] - sums[starts]) / np.sqrt(totals[ends] - totals[starts] + 1e-300)
            covariances.append(noise.covariance_of(long, covariances[-1], max(present.sum() / length, 3)) + least)
        # Where hours are alike, there have been few independent ones to show what is usual.
        short = noise.whitener(covariances[0])
        alike = np.median(np.linalg.eigvalsh(short.T @ covariances[2] @ short)) ** 2.3
        to_scores, unsure = self._to_scores(), 1 + tuning.FEW_HOURS * max(alike - 1.5, 0) / present.sum()
        self.covariances = (
            unsure * np.array(covariances) + tuning.TRIFLE**2 * to_scores.swapaxes(1, 2) @ self.swing() @ to_scores
        )
        self.whiteners = self.unwidened = noise.whitener(self.covariances)
        self.plain = (to_scores @ self.whiteners)[1:]

    def forecast(self, series: Series, eras: np.ndarray) -> None:
        """For a new day, with the rest as fitted."""
        seen, centre = series.seen[:-1], self.expected.mean(axis=0)
        rows = completed(np.where(self.used, tamed(series.hours[:-1][seen]) - centre, np.nan))
        self._keep(forecasts(without_gaps(rows @ self.basis, seen), series.weekdays, eras), centre)

    def _keep(self, made: Forecasts, centre: np.ndarray) -> None:
        kept = np.arange(-KEPT, 0).clip(-len(made.whole))
        usual = made.weekly[kept] + made.whole[-1] - made.weekly[-1]
        self.usual = (usual - usual.mean(axis=(0, 1))).reshape(-1, len(centre)) @ self.inverse * self.used
        self.expected = made.whole[kept].reshape(-1, len(centre)) @ self.inverse * self.used + centre
        self.other_weekday, self.other_way = made.rest_day, made.holiday @ self.inverse * self.used

    def swing(self) -> np.ndarray:
        """The covariance of the rhythm."""
        return np.asarray(self.usual.T @ self.usual / len(self.usual))

    def _to_scores(self) -> np.ndarray:
        """For each length, from a lasting shift."""
        return np.asarray(self.basis * np.sqrt(LENGTHS[:, None] * (self.spread**-2).mean(axis=0))[:, None])

    def widen(self, doubts: Sequence[Doubt], wander: np.ndarray) -> None:
        """`wander` is a covariance of the level, after days with no samples."""
        if not doubts and not wander.any():
            self.whiteners = self.unwidened
            return
        widened = []
        for covariance, to_scores in zip(self.covariances, self._to_scores(), strict=True):
            own = [each._replace(vector=each.vector @ to_scores) for each in doubts]
            widened.append(noise.widened(covariance + to_scores.T @ wander @ to_scores, own))
        self.whiteners = noise.whitener(np.array(widened))

    def covariance(self, hours: int, widened: bool = False) -> np.ndarray:
        """Of a weighted mean over one of the LENGTHS, in the features' own units."""
        index = LENGTHS.tolist().index(hours)
        back = self.inverse / np.sqrt(hours * (self.spread**-2).mean(axis=0))[:, None]
        if widened:
            back = np.linalg.solve(self.whiteners[index], back)
            return np.asarray(back.T @ back)
        return np.asarray(back.T @ self.covariances[index] @ back)

    def filled(self, errors: np.ndarray) -> np.ndarray:
        """Departures from the forecast, where each missing one is what the others in its row suggest."""
        unseen = errors != errors
        if not (gaps := unseen | ~self.used).any():
            return errors
        errors = np.where(gaps, 0, errors)
        whitener = self._to_scores()[0] @ self.whiteners[0]
        for pattern in {row.tobytes(): row for row in gaps[gaps.any(axis=1) & ~gaps.all(axis=1)]}.values():
            rows, own = np.flatnonzero((gaps == pattern).all(axis=1)), whitener[pattern]
            norms = np.linalg.norm(own, axis=1, keepdims=True)
            found = np.linalg.lstsq((own / norms).T, -(errors[rows] @ whitener).T)[0] / norms
            errors[np.ix_(rows, pattern)] = found.T * self.used[pattern]
        return np.where(unseen.all(axis=1, keepdims=True), np.nan, errors)

    def latest(self, series: Series, count: int) -> tuple[np.ndarray, slice]:
        """The departures from the forecast of so many hours up to now, and where those are in the tables."""
        hours, stop = series.between(series.now + 1 - count, series.now + 1), (KEPT - 1) * HOURS + series.hour + 1
        rows = slice(max(stop - len(hours), 0), stop)
        return hours[rows.start - rows.stop :] - self.expected[rows], rows

    def test(self, series: Series, limits: np.ndarray) -> Tested:
        errors, width = self.latest(series, int(LENGTHS[-1]))[0], len(self.used)
        spike, out = chi_squared(width, tuning.SPIKE_SIGMAS), np.empty((len(limits), width + 1))
        settings = limits, self.other_way, spike, tuning.SPIKE_GROWTH, np.empty((5, width))
        tables = Tables(self.basis, self.spread, self.whiteners, LENGTHS, *settings)
        if math.isnan(evidence := sum_hours(tables, errors, series.hour, out)):
            evidence = sum_hours(tables, self.filled(errors), series.hour, out)
        return Tested(out[:, -1].tolist(), out[:, :-1], evidence)

    def departures(self, tested: Tested) -> np.ndarray:
        """In the features' own units."""
        return np.asarray(tested.means @ self.inverse * self.used)

    def levels(self, series: Series, tested: Tested) -> np.ndarray:
        """Over each length that was tested, with no rhythm."""
        table = self.latest(series, LENGTHS[-1])[1]
        sums = (self.expected[table] - self.usual[table])[::-1].cumsum(axis=0)
        return np.asarray(self.departures(tested) + sums[LENGTHS[1:] - 1] / LENGTHS[1:, None])

    def take_other_way(self, series: Series) -> None:
        self.expected[-HOURS:] += self.other_way
        self.usual[-HOURS:] += self.other_way
        self.other_way = -self.other_way
        series.weekdays[-1], self.other_weekday = self.other_weekday, int(series.weekdays[-1])

    def mean(self, positions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Weighted by hour, with spikes damped."""
        middle, spread = np.median(rows, axis=0), self.spread[positions % HOURS]
        damping = noise.damping((rows - middle) @ self.basis / spread @ self.whiteners[0] / 2, tuning.SPIKE_SIGMAS)
        weights = self.weights()[positions % HOURS]
        return np.asarray(middle + weights @ ((rows - middle) * damping) / weights.sum())

    def weights(self) -> np.ndarray:
        """Of each hour of the day."""
        return np.asarray(1 / (self.spread**2 / (self.spread**2).mean(axis=0)).mean(axis=1))


def _spread(errors: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Of each hour, as far as it differs from the others' by more than chance."""
    sizes, counts = np.abs(errors) * seen, seen.sum(axis=0)
    overall = sizes.sum(axis=(0, 1)) / max(counts.sum(), 1) + 1e-3
    ratios = (np.minimum(sizes, 8 * overall).sum(axis=0) + overall) / (counts + 1) / overall
    by_chance = 0.57 / (counts.mean() + 1)  # the variance of such a mean, for normal noise
    own = tuning.HOUR_WEIGHT * (1 - by_chance / (ratios.var(axis=0) + 1e-9)).clip(0)
    return np.asarray(1.25 * overall * np.sqrt(own * ratios**2 + 1 - own))
