"""Covariances from few rows, and the distances that they measure. Every distance is squared."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agent import tuning
from agent.detect.statistics import chi_squared


class Doubt(NamedTuple):
    """A vector, and the shares of it that may show along itself and in all other directions together."""

    vector: np.ndarray
    along: float
    across: float = 0.0


def whitener(covariance: np.ndarray) -> np.ndarray:
    """Rows times this have unit covariance."""
    return np.linalg.inv(_root(covariance)).swapaxes(-1, -2).copy()


def axes(noise: np.ndarray, wander: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A whitener of the noise whose directions wander independently, and the variance of each one's wander."""
    plain = whitener(noise)
    walks, directions = np.linalg.eigh(plain.T @ wander @ plain)
    return plain @ directions, walks.clip(0)


def _root(covariance: np.ndarray) -> np.ndarray:
    return np.linalg.cholesky(_regular(covariance))


def _regular(covariance: np.ndarray) -> np.ndarray:
    return np.asarray(covariance * _raised_diagonal(covariance.shape[-1]))  # two sensors may be exact twins


@functools.lru_cache(8)
def _raised_diagonal(width: int) -> np.ndarray:
    return 1 + 1e-11 * np.eye(width)


def pull(vectors: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """What a row is multiplied by to measure each vector in it."""
    return np.linalg.solve(_regular(covariance), vectors.T).T


def distance(vector: np.ndarray, covariance: np.ndarray) -> float:
    return max(float(vector @ pull(vector, covariance)), 1e-300)


def cosines(vector: np.ndarray, others: Sequence[np.ndarray], covariance: np.ndarray) -> np.ndarray:
    return cosines_to_first(np.array([vector, *others]) @ whitener(covariance))


def cosines_to_first(whitened: np.ndarray) -> np.ndarray:
    units = whitened / (np.linalg.norm(whitened, axis=1, keepdims=True) + 1e-300)
    return np.asarray(units[1:] @ units[0])


def shares(vectors: np.ndarray, covariance: np.ndarray, ridge: float | np.ndarray = 0.0) -> np.ndarray:
    """Rows that measure how much of each vector a row holds. Between near twins it is shared."""
    pulls = pull(vectors, covariance)
    products = vectors @ pulls.T
    return np.linalg.solve(products + np.diag(0.01 * np.abs(products.diagonal()) + ridge + 1e-12), pulls)


def redundancy(features: int) -> float:
    """How far one direction's movement can be told from wander by the others' calm: 0 for a sensor or two, up to 1."""
    return max(1 - 2 / features, 0)


def damping(whitened: np.ndarray, sigmas: float) -> np.ndarray:
    """For each row, what shortens it past that quantile to a logarithm, so that a spike counts little."""
    excess = np.maximum((whitened**2).sum(axis=-1, keepdims=True) / chi_squared(whitened.shape[-1], sigmas), 1)
    return np.asarray(np.sqrt((1 + tuning.SPIKE_GROWTH * np.log(np.minimum(excess, 1e3))) / excess))


def spectrum(rows: np.ndarray, prior: np.ndarray, independent: float) -> tuple[np.ndarray, np.ndarray]:
    """A root of the covariance of so many `independent` rows, and each of its columns' variance over the prior's.

    What stands out of the spread that chance gives to eigenvalues is kept, and the rest is levelled (Johnstone 2001).
    """
    root, width = _root(prior), len(prior)
    whitened = rows @ np.linalg.inv(root).T
    values, vectors = np.linalg.eigh(whitened.T @ whitened / len(rows))
    values = values.clip(1e-10 * values[-1] + 1e-6)
    below = values.cumsum() / np.arange(1, width + 1)
    stands_out = values[1:] > (1 + np.sqrt(np.arange(1, width) / independent)) ** 2 * below[:-1]
    spikes = min(int(np.append(stands_out[::-1], False).argmin()), int(independent / 2))
    bulk, level = slice(width - spikes), below[width - spikes - 1] * independent / (independent - spikes)
    values[bulk] = level + (values[bulk] - level) * independent / (independent + 2 * width)
    return root @ vectors * np.sqrt(values), values


def covariance_of(rows: np.ndarray, prior: np.ndarray, independent: float) -> np.ndarray:
    root = spectrum(rows, prior, independent)[0]
    return np.asarray(root @ root.T)


def widened(covariance: np.ndarray, doubts: Sequence[Doubt]) -> np.ndarray:
    if not doubts:
        return covariance
    vectors, along, across = map(np.array, zip(*doubts, strict=True))
    sizes = np.abs((vectors * pull(vectors, covariance)).sum(axis=1))
    scale = 1 + across**2 @ sizes * (len(covariance) - 1) / len(covariance) ** 2
    along = np.minimum(along**2, 1e8 * scale / (sizes + 1e-100))  # more would drown the rest in rounding
    return np.asarray(scale * covariance + vectors.T * along @ vectors)
