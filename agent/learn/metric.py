"""Fits the moving windows' search axes.

Drift runs mostly along the directions in which a class already varies, so those count little. What is left is
measured in each feature's own noise width, which makes the features' units irrelevant.
"""

from typing import NamedTuple

import numpy as np

from agent import tuning
from agent.detect.statistics import median, principal

_LEAST_AXES, _MOST_AXES = 8, 32
_SIDE_WEIGHT = 0.3
_FACTOR_VARIANCE = 4.0  # times the floor: a direction that is more than noise


class Metric(NamedTuple):
    weight: np.ndarray  # 1 / noise width; 0 for a feature that says nothing yet
    axes: np.ndarray
    axis_precision: np.ndarray
    season: np.ndarray  # the strongest direction: a row to measure along it, and one to step along it


def _strongest(rows: np.ndarray, freedom: int) -> tuple[np.ndarray, np.ndarray, float]:
    """The directions that are treated one by one, their variances, and the variance given to all others."""
    dimensions = min(freedom, *rows.shape)
    rank = min(tuning.METRIC_RANK, dimensions // 2)
    squares, directions = principal(rows, rank + 1)
    variances = np.maximum(squares / freedom, 1e-12)
    return (
        directions[:rank],
        variances[:rank],
        max(variances[rank], 0.01 * (rows**2).sum() / freedom / dimensions, 1e-4),
    )


def _noise_shares(rows: np.ndarray, freedom: int) -> np.ndarray:
    """Of each standardised feature's spread, the part that it does not share with others."""
    directions, variances, floor = _strongest(rows, freedom)
    factors = directions[variances > _FACTOR_VARIANCE * floor][: min(freedom, *rows.shape) // 4]
    own = (
        ((rows - rows @ factors.T @ factors) ** 2).sum(axis=0) / freedom / np.maximum(1 - (factors**2).sum(axis=0), 0.2)
    )
    return np.asarray(np.sqrt(own + 0.2 * median(own) + 1e-8))


def fit_metric(rows: np.ndarray, centres: np.ndarray) -> Metric:
    """`rows` are samples less their cluster's mean."""
    features, freedom = rows.shape[1], max(len(rows) - len(centres), 1)
    spread, rounding = np.sqrt((rows**2).sum(axis=0) / freedom), 1e-10 * np.abs(centres).max(axis=0)
    centres = centres - centres.mean(axis=0)
    between = np.sqrt((centres**2).mean(axis=0))
    # A feature that is constant within each class, yet differs between them, is the best one there is.
    spread = np.where(spread > np.maximum(rounding, 1e-6 * between), spread, 0.1 * between)
    used = np.flatnonzero(spread > np.maximum(rounding, 1e-20))
    axes = max(min(len(used), max(len(centres) - 1, _LEAST_AXES), _MOST_AXES), 1)
    metric = Metric(np.zeros(features), np.zeros((axes, features)), np.ones(axes), np.zeros((2, features)))
    if not len(used):
        return metric
    rows, centres, noise = rows[:, used], centres[:, used], spread[used]
    if len(used) >= 4:
        noise = noise * _noise_shares(rows / noise, freedom)
    # A few odd samples would otherwise decide the directions.
    lengths = ((rows := rows / noise) ** 2).sum(axis=1)
    if (far := _FACTOR_VARIANCE * median(lengths)) > 0:
        rows = rows * np.sqrt(far / np.maximum(lengths, far))[:, None]
    directions, variances, floor = _strongest(rows, freedom)
    # Few samples make pure noise look stronger in some directions, by about this much.
    chance = (1 + np.sqrt(min(freedom, len(used)) / max(freedom, len(used)))) ** 2 - 1
    variances, weight = np.maximum(variances / floor - chance, 1), 1 / (noise * np.sqrt(floor))

    def whiten(vectors: np.ndarray) -> np.ndarray:
        return np.asarray(vectors - (vectors @ directions.T * (1 - variances**-0.5)) @ directions)

    # Search along the axes that part the clusters, and with less weight along those in which they vary most.
    parting = np.linalg.svd(whiten(centres * weight), full_matrices=False)[2][: min(len(centres) - 1, axes)]
    basis = np.linalg.qr(np.vstack([parting, directions, np.eye(axes, len(used))])[:axes].T)[0].T
    emphasis = np.where(np.arange(axes) < len(parting), 1.0, _SIDE_WEIGHT)
    metric.weight[used], metric.axis_precision[:] = weight, emphasis**-2
    metric.axes[:, used] = whiten(basis) * weight * emphasis[:, None]
    if len(variances) and variances[0] > _FACTOR_VARIANCE:
        metric.season[:, used] = directions[0] * weight, directions[0] / weight * (1 - _FACTOR_VARIANCE / variances[0])
    return metric
