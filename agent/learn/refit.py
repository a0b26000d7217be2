"""The occasional, slower work on the adaptive k-NN: a new metric, clusters that fit their windows, new limits."""

import numpy as np

from agent.learn.limits import set_limits
from agent.learn.metric import fit_metric
from agent.learn.regroup import Cloud, regroup
from agent.learn.small_stats import column_squares, mean, median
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
_NEW_PER_FEATURE = 0.2  # self-labelled samples that call for a new metric; more costs accuracy where biases wander


def _filled(window: np.ndarray, metric: Metric) -> np.ndarray:
    """The window with each gap given what the sample's other features suggest."""
    rows, gaps = window.astype(np.float64), np.isnan(window)
    if gaps.any():
        rows[gaps] = 0
        back = metric.directions / np.where(metric.weight > 0, metric.weight.astype(np.float64) ** 2, np.inf)
        for _ in range(6):
            rows[gaps] = ((rows @ metric.directions.T * metric.discount) @ back)[gaps]
    return rows


def _metric_for(clusters: Clusters, old: Metric, origin: np.ndarray, tuning: Tuning) -> Metric:
    windows = [kept(clusters, c)[-max(_MOST_ROWS // len(clusters.label), 20) :] for c in range(len(clusters.label))]
    rows = np.concatenate([(filled := _filled(window, old)) - mean(filled) for window in windows])
    weight = old.weight.astype(np.float64)
    distances = rows**2 @ weight**2 - (rows @ old.directions.T) ** 2 @ old.discount
    if (far := tuning.outlier_distance * median(distances)) > 0:
        rows *= np.sqrt(far / np.maximum(distances, far))[:, None]
    gaps = np.isnan(np.concatenate(windows))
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


def _place(clusters: Clusters, metric: Metric) -> tuple[OnAxes, list[Cloud]]:
    """The clusters on a new metric's axes."""
    axes, squared_weight = metric.axes.astype(np.float64), metric.weight.astype(np.float64) ** 2
    on_axes = empty_on_axes(len(clusters.label), clusters.window.shape[1], len(axes))
    on_axes.centre[:], on_axes.velocity[:] = clusters.centre @ axes.T, clusters.velocity @ axes.T
    clouds = []
    for c, count in enumerate(clusters.stats[:, COUNT]):
        rows = _filled(clusters.window[c, : int(count)], metric)
        points = (rows @ axes.T).clip(-1e15, 1e15)
        on_axes.window[c, :, : len(rows)] = points.T
        clusters.stats[c, REACH] = np.maximum(column_squares(rows) / len(rows) - mean(rows) ** 2, 0) @ squared_weight
        clouds.append(Cloud.of(oldest_first(points, count) * np.sqrt(metric.axis_precision)))
    return on_axes, clouds


def _resize(stats: np.ndarray, clouds: list[Cloud]) -> None:
    freedom = np.array([len(cloud.points) - 1 for cloud in clouds])
    scatter = np.array([cloud.scatter.trace() / len(cloud.mean) for cloud in clouds])
    usual = max(scatter.sum() / max(freedom.sum(), 1), 0.05)
    measured = (scatter + _SIZE_PRIOR * usual) / (freedom + _SIZE_PRIOR)
    old = stats[:, SIZE] / stats[:, SIZE].sum() * measured.sum()
    rate = np.where(stats[:, NEW_LABELLED] > 0, 1, 1 - np.exp(-_SIZE_RATE * stats[:, NEW_UNLABELLED]))
    stats[:, SIZE] = old + rate * (measured - old)
    stats[:, NEW_LABELLED] = stats[:, NEW_UNLABELLED] = 0


def _measure_drift(clusters: Clusters, metric: Metric, tracker: Tracker) -> None:
    tally = tracker.tally
    if (span := tally[LEARNED] - tally[MARKED_AT]) >= _DRIFT_SPAN or not tally[MARKED_AT]:
        position = tracker.origin + clusters.centre
        moved = position - clusters.mark
        moved = np.where(np.isnan(moved), 0, moved) @ metric.axes.T
        tally[DRIFT] = np.sqrt(np.vecdot(moved, moved).max()) * _DRIFT_SPAN / max(span, 1)
        if tally[LEARNED] >= _DRIFT_SPAN / 2:  # before that, centres move mostly because they are young
            clusters.mark[:], tally[MARKED_AT] = position, tally[LEARNED]


def _take_stock(memory: Memory) -> None:
    tracker, tally = memory.tracker, memory.tracker.tally
    set_limits(memory.clusters, memory.features_in_use, tally)
    _measure_drift(memory.clusters, memory.metric, tracker)
    # Often while a cluster is young, then rarely; more rarely for wide samples, whose windows are renewed slowly.
    age = tally[LEARNED] - tally[YOUNG_SINCE]
    tally[UNTIL_REFIT] = min(max(age // 6, age - 300, 3), 250 * max(len(tracker.origin), 16))


def refit(clusters: Clusters, metric: Metric, tracker: Tracker, tuning: Tuning, k: int) -> Memory:
    for may_regroup in (True, False):
        metric = _metric_for(clusters, metric, tracker.origin, tuning)
        on_axes, clouds = _place(clusters, metric)
        _resize(clusters.stats, clouds)
        centres = on_axes.centre * np.sqrt(metric.axis_precision)
        if not may_regroup or (regrouped := regroup(clusters, clouds, centres, tuning)) is None:
            break
        clusters = regrouped
    memory = assemble(clusters, on_axes, metric, tracker, tuning, k)
    _take_stock(memory)
    return memory


def postpone_refit(memory: Memory) -> bool:
    """Set new limits alone, and return True, if too few samples have been kept since the last refit to change much."""
    stats = memory.clusters.stats
    if stats[:, NEW_LABELLED].any() or stats[:, NEW_UNLABELLED].sum() >= _NEW_PER_FEATURE * len(memory.tracker.origin):
        return False
    _take_stock(memory)
    return True
