"""Fits the metric to the windows.

Drift runs mostly along the directions in which a class already varies, so those count little. What is left is
measured in each feature's own noise width, which makes the features' units irrelevant.
"""

from typing import NamedTuple

import numpy as np

from agent.learn.small_stats import column_squares, mean, median
from agent.learn.state import Metric, Tuning, blind_metric

_LEAST_AXES, _MOST_AXES = 8, 32
_SIDE_WEIGHT = 0.3
_SEASON_ALLOWANCE = 3.0
_FACTOR_VARIANCE = 4.0  # times the floor: a direction that is more than noise
_LARGEST_EXACT = 96  # dimensions
_POWER_ROUNDS, _SPARE_DIRECTIONS = 3, 7


class _Principal(NamedTuple):
    """The directions of greatest variance, which are treated one by one."""

    directions: np.ndarray
    variances: np.ndarray  # largest first
    floor: float  # the variance given to all other directions


def _largest_eigenpairs(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Of a symmetric matrix, largest first. A large one is solved within a subspace that power steps have found."""
    if len(matrix) <= _LARGEST_EXACT:
        values, vectors = np.linalg.eigh(matrix)
    else:
        basis = np.random.default_rng(0).standard_normal((len(matrix), count + _SPARE_DIRECTIONS))
        for _ in range(_POWER_ROUNDS):
            basis = np.linalg.qr(matrix @ (matrix @ basis))[0]
        values, within = np.linalg.eigh(basis.T @ matrix @ basis)
        vectors = basis @ within
    return values[::-1][:count], vectors[:, ::-1][:, :count].T


def _principal(rows: np.ndarray, freedom: int, tuning: Tuning) -> _Principal:
    wide = len(rows) < rows.shape[1]
    scatter = (rows @ rows.T if wide else rows.T @ rows) / freedom
    dimensions = min(freedom, len(scatter))
    rank = int(min(tuning.rank, dimensions // 2))
    variances, directions = _largest_eigenpairs(scatter, rank + 1)
    variances, directions = np.maximum(variances, 1e-12), directions[:rank]
    if wide:
        directions = directions @ rows / np.sqrt(variances[:rank, None] * freedom)
    return _Principal(directions, variances[:rank], max(variances[rank], 0.01 * scatter.trace() / dimensions))


def _noise_widths(rows: np.ndarray, freedom: int, spread: np.ndarray, weight: np.ndarray, tuning: Tuning) -> np.ndarray:
    """Each feature's spread without the part that it shares with others.

    This is one round of factor analysis from the last metric's weights, so it converges over the refits.
    """
    relative = weight * spread  # 0 for a feature that had no weight
    usual = median(relative[relative > 0]) if relative.any() else 1.0
    start = spread / np.where(relative > 0, (relative / usual).clip(0.1, 10), 1)
    scaled = rows / start
    directions, variances, floor = _principal(scaled, freedom, tuning)
    factors = directions[variances > _FACTOR_VARIANCE * floor][: min(freedom, *rows.shape) // 4]
    rest = scaled - scaled @ factors.T @ factors
    own = column_squares(rest) / freedom / np.maximum(1 - column_squares(factors), 0.2) * (start / spread) ** 2
    return np.asarray(spread * np.sqrt(own + 0.2 * median(own) + 1e-8))


def fit_metric(rows: np.ndarray, centres: np.ndarray, level: np.ndarray, old: Metric, tuning: Tuning) -> Metric:
    """`rows` are samples less their cluster's mean, gaps filled. `level` is each feature's typical value."""
    features = rows.shape[1]
    freedom = max(len(rows) - len(centres), 1)
    spread = np.sqrt(column_squares(rows) / freedom)
    rounding = 1e-10 * np.abs(level)
    centres = centres - mean(centres)
    between = np.sqrt(column_squares(centres) / len(centres))
    # A feature that is constant within each class, yet differs between them, is the best one there is.
    spread = np.where(spread > np.fmax(rounding, 1e-6 * between), spread, 0.1 * between)
    used = np.flatnonzero(spread > np.fmax(rounding, 1e-30))
    if not len(used):
        return blind_metric(features)
    if len(used) < features:
        rows, centres, spread = rows[:, used], centres[:, used], spread[used]
    noise = spread
    if tuning.own_noise and len(used) >= 4:
        noise = _noise_widths(rows, freedom, spread, old.weight[used].astype(np.float64), tuning)
    directions, variances, floor = _principal(rows / noise, freedom, tuning)
    rank, floor = len(directions), max(floor, 1e-4)
    # Few samples make pure noise look stronger in some directions, by about this much.
    chance = (1 + np.sqrt(min(freedom, len(used)) / max(freedom, len(used)))) ** 2 - 1
    variances = np.maximum(variances / floor - chance, 1)
    weight = 1 / (noise * np.sqrt(floor))

    def whiten(vectors: np.ndarray) -> np.ndarray:
        return np.asarray(vectors - (vectors @ directions.T * (1 - variances**-0.5)) @ directions)

    # Search along the axes that part the clusters, and with less weight along those in which they vary most.
    axes = min(len(used), max(len(centres) - 1, _LEAST_AXES), _MOST_AXES)
    parting = np.linalg.svd(whiten(centres * weight), full_matrices=False)[2]
    parting = parting[: min(len(centres) - 1, axes)]
    basis = np.linalg.qr(np.vstack([parting, directions, np.eye(axes, len(used))])[:axes].T)[0].T
    emphasis = np.where(np.arange(axes) < len(parting), 1.0, _SIDE_WEIGHT)

    # A season carries the classes further along their strong directions than the window has seen.
    allowed = variances + _SEASON_ALLOWANCE * np.maximum(variances - _FACTOR_VARIANCE, 0)
    seasons = int(rank > 0 and variances[0] > _FACTOR_VARIANCE)
    metric = blind_metric(features, rank, seasons, axes)
    metric.discount[:] = 1 - 1 / allowed
    metric.seasons[:, used] = directions[:seasons] / weight * (1 - _FACTOR_VARIANCE / variances[:seasons, None])
    metric.weight[used] = weight
    metric.directions[:, used] = directions * weight
    metric.axes[:, used] = whiten(basis) * weight * emphasis[:, None]
    metric.axis_precision[:] = emphasis**-2
    return metric
