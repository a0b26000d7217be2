"""The occasional, slower work on the moving windows: new search axes, and clusters that fit their samples."""

import numpy as np

from agent.detect.cleaning import completed, mean_of_seen, tamed
from agent.learn.metric import fit_metric
from agent.learn.regroup import Cloud, oldest_first, regroup
from agent.learn.state import OFFSET, Windows, blank_windows

_MOST_ROWS = 600  # behind one metric
_YOUNG = 40  # samples, up to which a centre is their plain mean
_SIZE_PRIOR = 20  # samples
_SIZE_RATE = 0.002  # per self-labelled sample: slow, since a cluster that widens wins more and widens again


def refit(windows: Windows, tracked: bool) -> Windows:
    """Unless they are `tracked`, all centres go to the mean of their samples."""
    for c, (count, labelled) in enumerate(windows.clusters[["count", "new_labelled"]].tolist()):
        rows = windows.window[c, :count]
        if labelled:
            rows[:] = tamed(rows)
        if count <= _YOUNG or not tracked:
            windows.centre[c] += (middle := np.nan_to_num(mean_of_seen(rows)))
            rows -= middle
    windows, clouds = _on_new_axes(windows)
    if (regrouped := regroup(windows, clouds, windows.centre_on_axes * np.sqrt(windows.axis_precision))) is not None:
        windows, _ = _on_new_axes(regrouped)
    return windows


def _on_new_axes(old: Windows) -> tuple[Windows, list[Cloud]]:
    clusters, counts = old.clusters, old.clusters["count"].tolist()
    stored = np.concatenate([ring[:count] for ring, count in zip(old.window, counts, strict=True)]).astype(np.float64)
    rings = np.split(filled := completed(stored), np.minimum(counts, old.window.shape[1]).cumsum()[:-1])
    latest = max(_MOST_ROWS // len(counts), 20)
    recent = [oldest_first(ring, count)[-latest:] for ring, count in zip(rings, counts, strict=True)]
    # A feature with too few values has no spread, and must not pass for one that is constant within each class.
    centres, is_known = np.nan_to_num(old.centre), filled.any(axis=0) | ~np.isnan(stored).any(axis=0)
    metric = fit_metric(np.concatenate([rows - rows.mean(axis=0) for rows in recent]), centres * is_known)
    new = blank_windows(len(counts), old.window.shape[1], centres.shape[1], len(metric.axes))
    new = new._replace(clusters=clusters, centre=old.centre, travel=old.travel, window=old.window, level=old.level)
    new.axes[:], new.axis_precision[:], new.vectors[:OFFSET] = metric.axes, metric.axis_precision, metric.season
    new.centre_on_axes[:], clouds = centres @ new.axes.T, []
    for c, count in enumerate(counts):
        points = (rings[c] @ metric.axes.T).clip(-1e15, 1e15)
        new.window_on_axes[c, :, : len(points)] = points.T
        clusters["reach"][c] = recent[c].var(axis=0) @ metric.weight**2
        clouds.append(Cloud.of(oldest_first(points, count) * np.sqrt(metric.axis_precision)))
    _resize(clusters, clouds)
    # Sizes count as they would on two axes. On many, the widest cluster would win every odd sample.
    clusters["variance"] = clusters["size"] ** min(2 / len(metric.axes), 1.0)
    return new, clouds


def _resize(clusters: np.ndarray, clouds: list[Cloud]) -> None:
    freedom = np.array([len(cloud.points) - 1 for cloud in clouds])
    scatter = np.array([cloud.scatter.trace() / len(cloud.mean) for cloud in clouds])
    usual = max(scatter.sum() / max(freedom.sum(), 1), 0.05)
    measured = (scatter + _SIZE_PRIOR * usual) / (freedom + _SIZE_PRIOR)
    old = clusters["size"] / clusters["size"].sum() * measured.sum()
    rate = np.where(clusters["new_labelled"] > 0, 1, 1 - np.exp(-_SIZE_RATE * clusters["new_unlabelled"]))
    clusters["size"] = np.where(rate == 1, measured, old + rate * (measured - old))
    clusters["new_labelled"] = clusters["new_unlabelled"] = 0
