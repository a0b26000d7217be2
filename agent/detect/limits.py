"""How far is too far: the charts' metric and limits, fitted to the reference.

Variances are measured on spans of time that the directions were not fitted to. Consecutive readings are alike, so
what has varied only slowly is then expected to go further. Only the vouched rows can show that: the labelled ones and
the older half. A fault that is creeping in would otherwise widen its own limit.
"""

from typing import NamedTuple

import numpy as np

from agent import tuning
from agent.detect.state import CHARTS, LEVERAGE, LONG, SAMPLE, SHORT
from agent.detect.statistics import chi_squared, median, principal

_SPANS = 4
_QUANTILE = 0.98
_SLOWEST, SLOW = 2, 8  # cosines over the whole history
_MOST_UNFINISHED = 0.97
_FACTOR = 4.0  # times the typical variance: a direction that is more than noise
_SMOOTH_DIRECTIONS = 16
_CLASS_PRIOR = 10  # rows


class Past(NamedTuple):
    """What the reference stands for."""

    rows: int
    learned: int  # samples
    labels: int
    unlearned: int  # the latest samples in a row
    latest_class: int
    rate: float  # at which the level is followed
    travels: bool  # whether classes follow drift wherever it goes

    @property
    def age(self) -> float:
        """What wander has been multiplied by while nothing was learned."""
        return 1 + tuning.AGEING * self.unlearned / self.learned


class Survey(NamedTuple):
    """What a fit found out about the stream."""

    smoothness: float = 0.0  # 0 for independent samples, and up to 1
    unfinished: float = 1.0  # the largest share of a direction's variation that has not come back


class Fit(NamedTuple):
    directions: np.ndarray
    precision: np.ndarray
    shares: np.ndarray  # of a sample's variance, in each chart
    carried: float  # the part of those that is drift
    usual: float
    limits: np.ndarray
    energy_limit: float
    spreads: np.ndarray  # of each class
    survey: Survey


def _upper(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.sort(values)[..., round(_QUANTILE * (values.shape[-1] - 1))])


def slow_power(series: np.ndarray, count: int) -> np.ndarray:
    """The variance of each column in each of the slowest cosines."""
    waves = np.cos(np.pi * np.outer(np.arange(1, count + 1), np.arange(len(series)) + 0.5) / len(series))
    return np.asarray(2 * (waves @ series / len(series)) ** 2)


def unfinished_share(power: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """A signal that has come and gone often has no more power in the slowest cosines than in the next ones."""
    excess = power[:_SLOWEST].sum(axis=0) - power[_SLOWEST:].mean(axis=0)
    return np.asarray((excess / variance).clip(0, _MOST_UNFINISHED))


def _whites() -> np.ndarray:
    """What each chart keeps of pure noise's variance."""
    return np.asarray(1 / (2 * np.array([1, *tuning.MEAN_SAMPLES]) - 1))


def _smoothness(along: np.ndarray) -> float:
    """How much closer neighbouring rows are than those a little apart, less what chance gives. Drift adds little."""
    near, far = (((along[lag:] - along[:-lag]) ** 2).mean(axis=0) for lag in (1, min(len(along) // 4, 10)))
    return float(np.mean(1 - near / (far + 1e-300)) - 3 / np.sqrt(along.size))


def _directions(samples: np.ndarray, swings: np.ndarray, rank: int) -> np.ndarray:
    """Swings count as variation too, or one sensor's would widen directions that it shares with a steady one."""
    if swings.any():
        samples = np.vstack([samples, np.diag(swings)[swings > 0] * np.sqrt(len(samples))])
    return principal(samples, rank)[1]


def _held_out_squares(offsets: np.ndarray, swings: np.ndarray, rank: int) -> np.ndarray:
    """Charts x rows x (rank + 1): along each direction as the other spans have it, and last in all the rest."""
    squares = np.empty((*offsets.shape[:2], rank + 1))
    edges = np.linspace(0, offsets.shape[1], _SPANS + 1).astype(int)
    for span in map(slice, edges, edges[1:]):
        others = np.delete(offsets[SAMPLE], span, axis=0)
        along = (offsets[:, span] @ _directions(others - others.mean(axis=0), swings, rank).T) ** 2
        squares[:, span, :rank] = along
        squares[:, span, rank] = ((offsets[:, span] ** 2).sum(axis=2) - along.sum(axis=2)).clip(0)
    return squares


def _wander(along: np.ndarray, between: np.ndarray, features: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Each direction's variance still to come, whether chance cannot have shown it, and the worst unfinished share."""
    series, white = along[SAMPLE] - along[SAMPLE].mean(axis=0), _whites()[SHORT]
    variance, power = (series**2).mean(axis=0) + 1e-12, slow_power(series, SLOW)
    by_chance = (np.diff(series, axis=0) ** 2).mean(axis=0) / len(series)  # twice what noise puts in a cosine
    unfinished = (unfinished_share(power, variance) - by_chance / variance).clip(0)
    smooth = ((along[SHORT].var(axis=0) / variance - white) / (1 - white)).clip(0, 1)
    wander = variance * ((1 - unfinished) ** -tuning.UNFINISHED_POWER - 1)
    wander += tuning.WANDER * (power.sum(axis=0) - SLOW * by_chance).clip(0)
    wander += tuning.CLASS_WANDER * between * smooth**2
    if features > 1:  # where most directions wander, the close ties between smooth sensors do not last either
        wander += tuning.SHARED_WANDER * median(np.append(wander, np.zeros(features - len(wander)))) * smooth
    return wander, power.mean(axis=0) > tuning.CHANCE_WANDER * by_chance / 2, float(unfinished.max())


def _variances(
    along: np.ndarray, squares: np.ndarray, sizes: np.ndarray, vouched: np.ndarray, past: Past
) -> tuple[np.ndarray, np.ndarray, float]:
    """What each chart has shown along each direction, which of those are shared factors, and the carried share.

    What all directions carry over from one sample to the next is the sensors' own drift.
    """
    rank, whites = along.shape[2], _whites()
    sample, short = squares.mean(axis=1) / np.maximum(sizes, 1)
    sample[:rank], short[:rank] = np.maximum([sample[:rank], short[:rank]], (along**2).mean(axis=1))
    sample += 0.01 * min(float(median(sample[:rank])), 1) + 1e-9
    old, old_short = squares[:, vouched].mean(axis=1) / np.maximum(sizes, 1) + 1e-9
    is_factor = (old > _FACTOR * median(np.repeat(old, sizes))) & (sizes.sum() >= 4)
    lasting = (short / sample - whites[SHORT]).clip(0)
    carried = np.sort(lasting[:rank])[max((rank - 1) // 4, rank // 2 - 3)]  # of a few, half may well be smooth
    slow = np.where(is_factor, lasting, (old_short / old - whites[SHORT]).clip(0)) ** 1.5
    unseen = min(tuning.UNSEEN_DRIFT * past.labels, 0.02)
    short_share = whites[SHORT] + np.maximum(lasting, carried)
    long_share = whites[LONG] + np.maximum(slow, carried * past.age) + unseen
    return sample * np.array([np.ones_like(sample), short_share, long_share]), is_factor, carried


def fit_charts(
    offsets: np.ndarray, centres: np.ndarray, swings: np.ndarray, rows: np.ndarray, vouched: np.ndarray, past: Past
) -> Fit:
    """`offsets` has the reference's samples and their short means. All are in noise widths, `swings` as sigmas."""
    _, count, features = offsets.shape
    rank = min(features, max(4096 // features, 16), count // 2)
    directions = _directions(offsets[SAMPLE], swings, rank)
    along, squares = offsets @ directions.T, _held_out_squares(offsets, swings, rank)
    sizes = np.append(np.ones(rank, int), features - rank)  # the dimensions behind each column of `squares`
    variances, is_factor, carried = _variances(along, squares, sizes, vouched, past)
    sample = variances[SAMPLE]

    # What is expected beyond that: wander, the labelled extremes and the first days' swings.
    between = (centres @ directions.T).var(axis=0) * (not past.travels)
    wander, is_proven, unfinished = _wander(along[:, vouched], between, features)
    extremes = np.abs(along[SAMPLE, rows["labelled"]]).max(axis=0, initial=0) / tuning.TAIL_SIGMAS
    wander, tails = np.append(wander, 0), np.append((extremes**2 - 2 * sample[:rank]).clip(0), 0)
    swung = directions**2 @ swings**2
    tails += np.append(swung, max(swings @ swings - swung.sum(), 0)) / np.maximum(sizes, 1)
    precision = np.zeros((CHARTS + 1, rank + 1))
    precision[:CHARTS] = (sizes > 0) / (variances + wander * np.where(np.append(is_proven, False), past.age, 1) + tails)
    precision[LEVERAGE] = tuning.LEVERAGE * is_factor / sample / count

    distances = (squares[SAMPLE] / (sample + wander + tails))[:, sizes > 0].sum(axis=1)
    usual, labels = distances.mean() + 1e-12, rows["label"]
    spreads = (np.bincount(labels, distances) / usual + _CLASS_PRIOR) / (np.bincount(labels) + _CLASS_PRIOR)
    distances /= (spreads := np.maximum(spreads, 1))[labels]
    survey = Survey(_smoothness(along[SAMPLE, :, :_SMOOTH_DIRECTIONS]), unfinished)
    shares, (limits, energy_limit) = np.minimum(_whites() + carried, 1), _limits(distances, features)
    return Fit(directions, precision, shares, carried, min(usual, features), limits, energy_limit, spreads, survey)


def _limits(distances: np.ndarray, features: int) -> tuple[np.ndarray, float]:
    """Of each chart, and of the energy. None is under the chi-squared quantile."""
    least = chi_squared(features, tuning.SIGMAS) * len(distances) / (len(distances) - 3)
    single = max(tuning.MARGIN * float(_upper(distances)), least)
    energies = np.convolve(np.minimum(distances, 2 * single), np.full(8, 1 / 8), "valid")
    energy = tuning.ENERGY_MARGIN * max(float(_upper(energies)), (single + features) / 3)
    return np.array([1, tuning.MEAN_ROOM, tuning.MEAN_ROOM]) * single, float(energy)
