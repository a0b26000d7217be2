"""Adds, cleans, splits and merges clusters."""

from typing import NamedTuple

import numpy as np

from agent import tuning
from agent.detect.cleaning import mean_of_seen, tamed
from agent.detect.metric_kernels import LARGEST_OFFSET
from agent.detect.statistics import median
from agent.learn.state import Windows, blank_windows

_LEAST_TO_SPLIT = 12
_LEAST_PART = 4
_LEAST_TO_COMPARE = 6
_WIDER = 2.5  # times the other clusters' variance in the same direction
# mean(|x|)^2 / mean(x^2) is 0.64 for a bell, 0.75 for a flat spread and 1 for two points.
_FLAT, _TWO_PEAKS = 0.72, 0.87
_MERGE_WIDTHS = 1.5
_HARDLY_WIDER = 1.6
_OWN = ("clusters", "centre", "travel", "window")  # a cluster's arrays that do not follow from the metric


class Cloud(NamedTuple):
    """A cluster's window on the metric's axes, in noise widths."""

    points: np.ndarray  # oldest first, relative to the cluster's centre
    mean: np.ndarray
    scatter: np.ndarray  # the sum of the points' outer products, about their mean

    @classmethod
    def of(cls, points: np.ndarray) -> "Cloud":
        centred = points - (middle := points.mean(axis=0))
        return cls(points, middle, centred.T @ centred)


def with_cluster(windows: Windows, label: int, samples: np.ndarray, share: float) -> Windows:
    """With one more cluster, around `samples`, which are relative to the origin."""
    added = blank_windows(1, *windows.window.shape[1:])
    added.clusters[["label", "share", "size"]], added.centre[:] = (label, share, 1), np.nan
    refill(added, 0, samples)
    return windows._replace(**{name: np.concatenate([getattr(windows, name), getattr(added, name)]) for name in _OWN})


def without_clusters(windows: Windows, gone: np.ndarray | int) -> Windows:
    return windows._replace(**{name: np.delete(getattr(windows, name), gone, 0) for name in _OWN})


def refill(windows: Windows, c: int, samples: np.ndarray) -> None:
    """Centre cluster c on the newest of these samples, and make them its window."""
    samples = tamed(samples[-windows.window.shape[1] :].clip(-LARGEST_OFFSET, LARGEST_OFFSET))
    np.copyto(windows.centre[c], centre := mean_of_seen(samples), where=centre == centre)
    windows.window[c] = 0
    windows.window[c, : len(samples)] = samples - windows.centre[c]
    windows.clusters[["count", "new_labelled"]][c] = len(samples), len(samples)  # so that its size is measured anew


def oldest_first(ring: np.ndarray, count: int) -> np.ndarray:
    """The filled part of a ring into which `count` items have gone."""
    return ring[:count] if count <= len(ring) else np.roll(ring, -count, axis=0)


def samples_of(windows: Windows, c: int) -> np.ndarray:
    return np.asarray(oldest_first(windows.window[c], windows.clusters["count"][c]) + windows.centre[c])


def _strays(clusters: np.ndarray, c: int, points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The few samples that lie well inside another class and far from their own: wrong labels, most likely."""
    others = clusters["label"] != clusters["label"][c]
    gaps = centres[others] - centres[c]
    lengths = np.maximum(np.vecdot(gaps, gaps), 1e-12)
    along = points @ gaps.T / lengths  # 0 at this centre, 1 at the other
    nearer = along > 0.5
    if len(points) < _LEAST_TO_SPLIT or not nearer.any():
        return np.zeros(len(points), bool)
    to_others = np.vecdot(points, points)[:, None] + lengths * (1 - 2 * along)
    room = clusters["size"][others] * (np.sqrt(points.shape[1]) + 2) ** 2
    along -= median(along.T)
    strays = (nearer & (to_others < room) & (along > 4 * 1.48 * median(np.abs(along.T)))).any(1)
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
        side = ((points - points[side].mean(axis=0)) ** 2).sum(1) < ((points - points[~side].mean(axis=0)) ** 2).sum(1)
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


def regroup(windows: Windows, clouds: list[Cloud], centres: np.ndarray) -> Windows | None:
    """Make a change that is due, or return None. Centres come on the axes, in noise widths."""
    clusters, labels = windows.clusters, windows.clusters["label"].tolist()
    strays = {c: stray for c, each in enumerate(clouds) if (stray := _strays(clusters, c, each.points, centres)).any()}
    for c, stray in strays.items():
        refill(windows, c, samples_of(windows, c)[~stray])
    if strays:
        return windows
    for c, label in enumerate(labels):
        for other in range(c + 1, len(labels)):
            if labels[other] == label and _one_group(
                clouds, c, other, centres[other] - centres[c], clusters["size"][c]
            ):
                both = np.vstack([samples_of(windows, c), samples_of(windows, other)])
                refill(windows, c, both[np.random.default_rng(0).permutation(len(both))])
                clusters["share"][c] += clusters["share"][other]
                return without_clusters(windows, other)
        may_split = labels.count(label) < tuning.CLUSTERS_PER_CLASS and len(clouds[c].points) >= _LEAST_TO_SPLIT
        if may_split and (side := _halves(clouds, c)) is not None:
            samples, share = samples_of(windows, c), clusters["share"][c]
            refill(windows, c, samples[side])
            clusters["share"][c] = share * side.mean()
            windows = with_cluster(windows, label, samples[~side], share * (~side).mean())
            windows.travel[-1] = windows.travel[c]
            return windows
    return None
