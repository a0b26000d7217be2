"""Adds, cleans, splits and merges clusters."""

from typing import NamedTuple

import numpy as np

from agent.learn.small_stats import mean, median
from agent.learn.state import COUNT, NEW_LABELLED, SHARE, SIZE, Clusters, Tuning, empty_clusters, kept

_LEAST_TO_SPLIT = 12
_LEAST_PART = 4
_LEAST_TO_COMPARE = 6
_WIDER = 2.5  # times the other clusters' variance in the same direction
# mean(|x|)^2 / mean(x^2) is 0.64 for a bell, 0.75 for a flat spread and 1 for two points.
_FLAT, _TWO_PEAKS = 0.72, 0.87
_MERGE_WIDTHS = 1.5
_HARDLY_WIDER = 1.6
_SPIKE_RANGES = 25


class Cloud(NamedTuple):
    """A cluster's window on the metric's axes, in noise widths."""

    points: np.ndarray  # oldest first, relative to the cluster's centre
    mean: np.ndarray
    scatter: np.ndarray  # the sum of the points' outer products, about their mean

    @classmethod
    def of(cls, points: np.ndarray) -> "Cloud":
        centred = points - (middle := mean(points))
        return cls(points, middle, centred.T @ centred)


def with_cluster(clusters: Clusters, label: int, samples: np.ndarray, share: float) -> Clusters:
    """The clusters and one more, around `samples`, which are relative to the origin."""
    added = empty_clusters(1, *clusters.window.shape[1:])
    added.label[0], added.stats[0, SHARE], added.stats[0, SIZE] = label, share, 1
    _refill(added, 0, samples)
    return Clusters(*(np.concatenate(pair) for pair in zip(clusters, added, strict=True)))


def with_slots(clusters: Clusters, slots: int) -> Clusters:
    """The clusters with windows of another length, which keep the newest samples."""
    resized = clusters._replace(window=empty_clusters(len(clusters.label), slots, clusters.centre.shape[1]).window)
    for c in range(len(clusters.label)):
        _refill(resized, c, _samples(clusters, c))
    return resized


def _refill(clusters: Clusters, c: int, samples: np.ndarray) -> None:
    samples = samples[-clusters.window.shape[1] :]
    seen = (~np.isnan(samples)).sum(0)
    clusters.centre[c] = np.where(seen > 0, np.nansum(samples, 0) / np.maximum(seen, 1), clusters.centre[c])
    clusters.window[c] = 0
    clusters.window[c, : len(samples)] = samples - clusters.centre[c]
    clusters.stats[c, COUNT] = clusters.stats[c, NEW_LABELLED] = len(samples)  # so that its size is measured anew


def _samples(clusters: Clusters, c: int) -> np.ndarray:
    return np.asarray(kept(clusters, c) + clusters.centre[c])


def _spikes(window: np.ndarray) -> np.ndarray:
    """Samples with a value absurdly far from the rest, such as a logger's error code among the first labels."""
    if len(window) < 5:
        return np.zeros(len(window), bool)
    ordered = np.sort(window, axis=0)
    low, high = ordered[len(window) // 5], ordered[-1 - len(window) // 5]
    ranges = _SPIKE_RANGES * max(40 / len(window), 1) ** 2  # a few samples can lie close by chance
    reach = np.where(high > low, ranges * (high - low).astype(np.float64), np.inf)
    spikes = ((window < low - reach) | (window > high + reach)).any(1)
    return np.asarray(spikes & (np.count_nonzero(spikes) <= 0.2 * len(spikes)))


def _strays(clusters: Clusters, c: int, points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The few samples that lie well inside another class and far from their own: wrong labels, most likely."""
    others = clusters.label != clusters.label[c]
    gaps = centres[others] - centres[c]
    lengths = np.maximum(np.vecdot(gaps, gaps), 1e-12)
    along = points @ gaps.T / lengths  # 0 at this centre, 1 at the other
    nearer = along > 0.5
    if len(points) < _LEAST_TO_SPLIT or not nearer.any():
        return np.zeros(len(points), bool)
    to_others = np.vecdot(points, points)[:, None] + lengths * (1 - 2 * along)
    room = clusters.stats[others, SIZE] * (np.sqrt(points.shape[1]) + 2) ** 2
    along -= median(along)
    strays = (nearer & (to_others < room) & (along > 4 * 1.48 * median(np.abs(along)))).any(1)
    return np.asarray(strays & (np.count_nonzero(strays) <= 0.25 * len(strays)))


def _usual_variance(clouds: list[Cloud], direction: np.ndarray, *leaving_out: int) -> float:
    """The other clusters' typical variance along a direction. NaN if there are none to compare with."""
    variances = [
        direction @ cloud.scatter @ direction / (len(cloud.points) - 1)
        for c, cloud in enumerate(clouds)
        if c not in leaving_out and len(cloud.points) >= _LEAST_TO_COMPARE
    ]
    return float(median(np.array(variances))) if variances else np.nan


def _halves(clouds: list[Cloud], c: int) -> np.ndarray | None:
    """Which of cluster c's points form one of two groups, or None if they are one group."""
    points = clouds[c].points - clouds[c].mean
    scatters, directions = np.linalg.eigh(clouds[c].scatter)
    along = points @ directions[:, -1]
    flatness = np.abs(along).sum() ** 2 / len(points) / max(scatters[-1], 1e-30)
    if flatness < _FLAT:
        return None
    usual = _usual_variance(clouds, directions[:, -1], c)
    wide = scatters[-1] / (len(points) - 1) > _WIDER * usual * (1 + np.sqrt(points.shape[1] / len(points)))
    if not wide and flatness < _TWO_PEAKS:
        return None
    side = along > 0
    for _ in range(5):
        if min(side.sum(), (~side).sum()) < _LEAST_PART:
            return None
        side = ((points - mean(points[side])) ** 2).sum(1) < ((points - mean(points[~side])) ** 2).sum(1)
    return side if min(side.sum(), (~side).sum()) >= _LEAST_PART else None


def _one_group(clouds: list[Cloud], c: int, other: int, gap: np.ndarray, size: float) -> bool:
    """Whether two clusters `gap` apart have met, or together are hardly wider than the others."""
    if gap @ gap < _MERGE_WIDTHS**2 * size:
        return True
    first, second = clouds[c], clouds[other]
    m, n = len(first.points), len(second.points)
    if min(m, n) < _LEAST_TO_SPLIT:
        return False
    within, between = gap @ (first.scatter + second.scatter) @ gap, ((second.mean + gap - first.mean) @ gap) ** 2
    together = (within + between * m * n / (m + n)) / (m + n)
    return bool(together < _HARDLY_WIDER * _usual_variance(clouds, gap, c, other))


def regroup(clusters: Clusters, clouds: list[Cloud], centres: np.ndarray, tuning: Tuning) -> Clusters | None:
    """Make the changes that are due, or return None. Centres come on the axes, in noise widths."""
    stats, labels = clusters.stats, clusters.label.tolist()
    strays = [_strays(clusters, c, each.points, centres) | _spikes(kept(clusters, c)) for c, each in enumerate(clouds)]
    if any(stray.any() for stray in strays):
        for c, stray in enumerate(strays):
            if stray.any():
                _refill(clusters, c, _samples(clusters, c)[~stray])
        return clusters
    for c, label in enumerate(labels):
        for other in range(c + 1, len(labels)):
            if labels[other] == label and _one_group(clouds, c, other, centres[other] - centres[c], stats[c, SIZE]):
                both = np.vstack([_samples(clusters, c), _samples(clusters, other)])
                _refill(clusters, c, both[np.random.default_rng(0).permutation(len(both))])
                stats[c, SHARE] += stats[other, SHARE]
                return Clusters(*(np.delete(array, other, 0) for array in clusters))
        may_split = labels.count(label) < tuning.clusters_per_class and len(clouds[c].points) >= _LEAST_TO_SPLIT
        if may_split and (side := _halves(clouds, c)) is not None:
            samples, share = _samples(clusters, c), stats[c, SHARE]
            _refill(clusters, c, samples[side])
            stats[c, SHARE] = share * side.mean()
            clusters = with_cluster(clusters, label, samples[~side], share * (~side).mean())
            clusters.velocity[-1] = clusters.velocity[c]
            return clusters
    return None
