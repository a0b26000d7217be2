"""The slow test's parts: each direction's noise and wander from day to day, and the shapes that are looked for."""

import functools
from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from agent import tuning
from agent.detect.changes import noise
from agent.detect.changes.series import WEEK
from agent.detect.cleaning import completed, mean_of_seen
from agent.detect.statistics import chi_squared

# How many days ago each began, and whether it grows.
SHAPES = (2, False), (5, False), (7, True), (12, True), (20, True), (32, True), (50, True)
LONGEST = 75  # days that one of them spans, with those before it

# Second differences, which a steady ramp leaves as they are. Those over weeks pass no weekly rhythm.
_ONE_DAY = np.array([1, -2, 1]) / 6**0.5
_IN_WEEK = (np.eye(WEEK)[3] - 1 / WEEK) / (6 / 7) ** 0.5
_WEEK_APART = np.kron(_ONE_DAY, np.eye(WEEK)[0])[: 2 * WEEK + 1]
_WEEKS = np.repeat(_ONE_DAY, WEEK) / WEEK

_FACTOR = 10  # times the typical variance: a direction in which sensors move together
_FACTOR_SWING = 50  # times its noise: the rhythm that it is taken to have, where days are all there is to see
_MIMICKED = 0.045  # the walk that those amount to
_CALM, _CALM_SIGMAS = 0.3, -0.524  # a quantile


class Daily(msgspec.Struct):
    """A day's mean is a level that walks at random, plus noise. These are covariances in the features' own units."""

    noise: np.ndarray
    wander: np.ndarray  # of one day's walk, as far as it may go
    seen_wander: np.ndarray  # as far as it has been measured
    whitener: np.ndarray  # of the noise, along the directions in which it wanders
    walks: np.ndarray  # the wander along those

    @classmethod
    def of(cls, white: np.ndarray, wander: np.ndarray, seen_wander: np.ndarray) -> Self:
        return cls(white, wander, seen_wander, *noise.axes(white, wander))

    @classmethod
    def fit(cls, days: np.ndarray, known: Sequence[np.ndarray], hours: tuple[np.ndarray, np.ndarray] | None) -> Self:
        """`known` shifts are no wander. `hours` has the covariances of their noise and of their rhythm."""
        quick = _filtered(days, _ONE_DAY if len(days) < 2 * WEEK else _IN_WEEK)
        least = np.where(quick.any(axis=0) | (days[-1] == days[-1]), (1e-7 * mean_of_seen(days)) ** 2 + 1e-40, 1e40)
        prior = np.diag((quick**2).mean(axis=0) + least) if hours is None else hours[0]
        for _ in range(2):  # a step that nobody took out bends a few days
            root, variances = noise.spectrum(quick, prior, len(quick) * 0.75)
            root = root * np.sqrt(np.maximum(1e-3 / variances, 1))
            whitener = np.linalg.inv(root).T
            quick = quick * noise.damping(quick @ whitener, 2.5)
        factors = root[:, variances > _FACTOR * np.median(variances)]
        daily, season = root @ root.T, tuning.SEASON * (hours[1] if hours else _FACTOR_SWING * factors @ factors.T)
        if len(days) < 4 * WEEK:
            return cls.of(daily, season + daily * (0.3 if hours else 1), season)
        calm, lively = _common_walks(days, known, whitener)
        own, unseen = np.diag(_own_walks(days, whitener)) + season, tuning.UNSEEN_WALK[hours is not None]
        # Among many sensors, what most weeks do not show is likelier to be changes that were missed.
        many = noise.redundancy(len(daily))
        seen = (1 - many) * lively + many * max(calm - _MIMICKED, 0)
        wander, seen_wander = own + daily * (calm + unseen), own + daily * (seen + unseen / 10)
        return cls.of(daily * max(1 - calm / 2, 0.3), wander, seen_wander)

    def distances(self, shifts: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """Of weighted sums of days, each with its `gains` for noise and for wander."""
        return np.asarray(((shifts @ self.whitener) ** 2 / (gains[:, :1] + gains[:, 1:] * self.walks)).sum(axis=1))

    def without_spikes(self, days: np.ndarray) -> np.ndarray:
        """Up to two odd days in a row are pulled in. The latest two are left, as they may be the start of a change."""
        padded = np.vstack([days[2:0:-1], days])
        a, b, c, d, e = (padded[lag : lag + len(days) - 2] for lag in range(5))
        low, high = np.fmax(np.fmin(a, b), np.fmin(d, e)), np.fmin(np.fmax(a, b), np.fmax(d, e))
        odd = c - np.minimum(np.maximum(c, np.fmin(low, high)), np.fmax(low, high))  # from the median of the five
        odd[odd != odd] = 0
        damping = noise.damping(odd @ self.whitener, 4)
        return np.vstack([days[:-2] - odd * (1 - damping), days[-2:]])


def contrast(age: int, grows: bool, steps: np.ndarray) -> np.ndarray | None:
    """The least-squares weights of the latest days that give a shape's size today, whatever the size of known steps.

    `steps` marks the days that have one. With too few days around them there is no answer.
    """
    steps = steps[-age - max(age // 2, WEEK) :]
    return None if len(steps) < age + 4 else _contrast(age, grows, steps.tobytes())


def contrasts(steps: np.ndarray, dates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For all SHAPES: the weights of the latest days, all 0 with no answer, and their gains for noise and wander."""
    weights = _contrasts(steps[-LONGEST:].tobytes())
    elapsed = np.abs(np.diff(dates[-weights.shape[1] :]))
    return weights, np.column_stack([(weights**2).sum(axis=1) + 1e-300, weights.cumsum(axis=1)[:, :-1] ** 2 @ elapsed])


@functools.lru_cache(16)
def _contrasts(marks: bytes) -> np.ndarray:
    weights = np.zeros((len(SHAPES), len(marks)))
    for row, shape in zip(weights, SHAPES, strict=True):
        if (own := contrast(*shape, np.frombuffer(marks, np.bool_))) is not None:
            row[-len(own) :] = own
    return weights


@functools.lru_cache(256)
def _contrast(age: int, grows: bool, marks: bytes) -> np.ndarray | None:
    steps = np.frombuffer(marks, np.uint8).astype(int)
    shape = (np.arange(len(steps)) - len(steps) + age + 1.0).clip(0, None if grows else 1)
    segments = (steps.cumsum() * 2 - steps)[:, None] == np.arange(2 * steps.sum() + 1)  # a step's own day is one too
    shape = shape / shape[-1] - segments @ (shape / shape[-1] @ segments / np.maximum(segments.sum(axis=0), 1))
    return shape / (shape @ shape) if shape @ shape > 0.3 else None


def _common_walks(days: np.ndarray, known: Sequence[np.ndarray], whitener: np.ndarray) -> list[float]:
    """Of all directions alike, as loggers' zeros have it. A few are bent by ramps, so the calmer weeks count."""
    long, width = _filtered(days, _WEEKS) @ whitener, len(whitener)
    if known and width >= 4:
        basis = np.linalg.qr((np.array(known[-width // 2 :]) @ whitener).T)[0]
        long, width = long - long @ basis @ basis.T, width - basis.shape[1]
    sizes = (long**2).sum(axis=1)
    calm = np.quantile(sizes, _CALM) / chi_squared(width, _CALM_SIGMAS)
    return [max(float(_walk(ratio, _WEEKS)), 0.0) for ratio in (calm, max(calm, sizes.mean() / width))]


def _own_walks(days: np.ndarray, whitener: np.ndarray) -> np.ndarray:
    """Of single sensors that clearly go their own way."""
    pulls = whitener @ whitener.T
    ratios = (np.median(np.abs(_filtered(days, _WEEK_APART) @ pulls), axis=0) / 0.674) ** 2 / pulls.diagonal()
    return np.asarray(np.where(ratios > 4, _walk(ratios, _WEEK_APART), 0) / pulls.diagonal())


def _walk(ratio: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A day's wander, from the variance that a filter passes. Both are shares of the variance within a week."""
    white, walk, own = weights @ weights, (weights.cumsum() ** 2).sum(), (_IN_WEEK.cumsum() ** 2).sum()
    return np.asarray((ratio - white) / (walk - own * white))


def _filtered(days: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return completed(sliding_window_view(days - mean_of_seen(days), len(weights), axis=0) @ weights)
