"""The occasional, slower work on the adaptive k-NN: a new metric, clusters that fit their windows, new limits."""

import numpy as np

from agent.learn.limits import set_limits
from agent.learn.metric import fit_metric
from agent.learn.regroup import regroup
from agent.learn.state import (
    COUNT,
    DRIFT,
    LEARNED,
    MARKED_AT,
    NEW_LABELLED,
    NEW_UNLABELLED,
    REACH,
    SIZE,
    UNTIL_REFIT,
    YOUNG_SINCE,
    Clusters,
    Memory,
    Metric,
    OnAxes,
    Tracker,
    Tuning,
    assemble,
    empty_on_axes,
    kept,
    oldest_first,
)

_MOST_ROWS = 600  # behind one metric
_LEAST_VALUES = 10  # of a feature that is often missing, before it counts
_SIZE_PRIOR = 20  # samples
_SIZE_RATE = 0.002  # per self-labelled sample: slow, since a cluster that widens wins more and widens again
_DRIFT_SPAN = 100  # samples


def _filled(window: np.ndarray, metric: Metric) -> np.ndarray:
    """The window with each gap given what the sample's other features suggest."""
    rows = window.astype(np.float64)
    gaps = np.isnan(rows)
    if gaps.any():
        rows[gaps] = 0
        back = metric.directions / np.where(metric.weight > 0, metric.weight.astype(np.float64) ** 2, np.inf)
        for _ in range(6):
            rows[gaps] = ((rows @ metric.directions.T * metric.discount) @ back)[gaps]
    return rows


def _metric_for(clusters: Clusters, old: Metric, origin: np.ndarray, tuning: Tuning) -> Metric:
    windows = [kept(clusters, c)[-max(_MOST_ROWS // len(clusters.label), 20) :] for c in range(len(clusters.label))]
    rows = np.vstack([(filled := _filled(window, old)) - filled.mean(0) for window in windows])
    weight = old.weight.astype(np.float64)
    distances = rows**2 @ weight**2 - (rows @ old.directions.T) ** 2 @ old.discount
    if (far := tuning.outlier_distance * np.median(distances)) > 0:
        rows *= np.sqrt(far / np.maximum(distances, far))[:, None]
    gaps = np.isnan(np.vstack(windows))
    centres = clusters.centre
    if gaps.any():
        # Filled values lack noise. Left so, a sensor would seem ever more exact while it is away.
        seen = (~gaps).sum(0)
        width = np.sqrt(np.where(gaps, 0, rows**2).sum(0) / np.maximum(seen, 1))
        width = np.minimum(width, 1 / np.maximum(weight, 1e-300))
        rows += gaps * width * np.random.default_rng(0).standard_normal(rows.shape)
        known = seen >= min(_LEAST_VALUES, len(rows) / 2)
        rows, centres = rows * known, centres * known
    return fit_metric(rows, centres, origin, old, tuning)


def _place(clusters: Clusters, metric: Metric) -> tuple[OnAxes, list[np.ndarray]]:
    """The clusters on a new metric's axes, and each window there in noise widths, oldest first."""
    axes = metric.axes.astype(np.float64)
    on_axes = empty_on_axes(len(clusters.label), clusters.window.shape[1], len(axes))
    on_axes.centre[:], on_axes.velocity[:] = clusters.centre @ axes.T, clusters.velocity @ axes.T
    placed = []
    for c, count in enumerate(clusters.stats[:, COUNT]):
        rows = _filled(clusters.window[c, : int(count)], metric)
        points = np.clip(rows @ axes.T, -1e15, 1e15)
        on_axes.window[c, :, : len(rows)] = points.T
        clusters.stats[c, REACH] = rows.var(0) @ metric.weight.astype(np.float64) ** 2
        placed.append(oldest_first(points, count) * np.sqrt(metric.axis_precision))
    return on_axes, placed


def _resize(stats: np.ndarray, placed: list[np.ndarray]) -> None:
    freedom = np.array([len(points) - 1 for points in placed])
    scatter = np.array([points.var(0).mean() * len(points) for points in placed])
    usual = max(scatter.sum() / max(freedom.sum(), 1), 0.05)
    measured = (scatter + _SIZE_PRIOR * usual) / (freedom + _SIZE_PRIOR)
    old = stats[:, SIZE] / stats[:, SIZE].mean() * measured.mean()
    rate = np.where(stats[:, NEW_LABELLED] > 0, 1, 1 - np.exp(-_SIZE_RATE * stats[:, NEW_UNLABELLED]))
    stats[:, SIZE] = old + rate * (measured - old)
    stats[:, NEW_LABELLED] = stats[:, NEW_UNLABELLED] = 0


def _measure_drift(clusters: Clusters, metric: Metric, tracker: Tracker) -> None:
    tally = tracker.tally
    if (span := tally[LEARNED] - tally[MARKED_AT]) >= _DRIFT_SPAN or not tally[MARKED_AT]:
        position = tracker.origin + clusters.centre
        moved = np.nan_to_num(position - clusters.mark) @ metric.axes.T
        tally[DRIFT] = np.linalg.norm(moved, axis=1).max() * _DRIFT_SPAN / max(span, 1)
        if tally[LEARNED] >= _DRIFT_SPAN / 2:  # before that, centres move mostly because they are young
            clusters.mark[:], tally[MARKED_AT] = position, tally[LEARNED]


def refit(clusters: Clusters, metric: Metric, tracker: Tracker, tuning: Tuning, k: int) -> Memory:
    for may_regroup in (True, False):
        metric = _metric_for(clusters, metric, tracker.origin, tuning)
        on_axes, placed = _place(clusters, metric)
        _resize(clusters.stats, placed)
        centres = on_axes.centre * np.sqrt(metric.axis_precision)
        if not may_regroup or (regrouped := regroup(clusters, placed, centres, tuning)) is None:
            break
        clusters = regrouped
    tally = tracker.tally
    set_limits(clusters, int(np.count_nonzero(metric.weight)), tally)
    _measure_drift(clusters, metric, tracker)
    # Often while a cluster is young, then rarely; more rarely for wide samples, whose windows are renewed slowly.
    age = tally[LEARNED] - tally[YOUNG_SINCE]
    tally[UNTIL_REFIT] = min(max(age // 6, age - 300, 3), 250 * max(len(tracker.origin), 4))
    return assemble(clusters, on_axes, metric, tracker, tuning, k)
