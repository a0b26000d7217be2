"""Following drift while classes take turns: a step of all classes, and a step of the sample's own cluster."""

import numpy as np

from agent.compiled import Floats, Singles, helper
from agent.learn.state import LEVELLED, OFFSET, ORIGIN, SEASON, SEASON_STEP, SPEED, Windows, Workspace

_SHARE_RATE = 0.003
_SETTLED = 8  # samples, before a cluster's offsets say anything about drift
_YOUNG = 40  # samples, up to which a refit centres a cluster instead


@helper
def add_scaled(position: Floats, rate: float, step: Singles) -> None:
    for j in range(len(position)):
        position[j] += rate * step[j]


@helper
def count_share(windows: Windows, c: int, learned: int) -> None:
    clusters = windows.clusters
    rate = max(_SHARE_RATE, 1 / (learned + len(clusters)))
    for other in range(len(clusters)):
        clusters[other].share += rate * ((other == c) - clusters[other].share)


@helper
def _say_in_common(windows: Windows, c: int) -> float:
    """0..1: a sample of a wider cluster than most says less about what all clusters share."""
    clusters, usual = windows.clusters, 0.0
    for other in range(len(clusters)):
        usual += clusters[other].share * clusters[other].reach
    return float(usual / clusters[c].reach) if 0 < usual < clusters[c].reach else 1.0


@helper
def move_all(windows: Windows, work: Workspace, weight: Singles, c: int, pace: float) -> None:
    """Move the origin, and with it every class, towards the sample. `pace`, 0..1, shortens the step."""
    if windows.clusters[c].count <= _SETTLED:
        return
    progress, vectors, origin, speed = work.progress[0], windows.vectors, windows.level[ORIGIN], windows.level[SPEED]
    pace *= _say_in_common(windows, c)
    rate, along = pace * progress.common_rate, np.float32(0)
    for j in range(len(origin)):
        along += vectors[SEASON, j] * vectors[OFFSET, j]
    season, push = pace * progress.season_rate * along, progress.momentum * rate * rate
    for j in range(len(origin) if abs(season) < 1e30 else 0):
        speed[j] += push * vectors[OFFSET, j] * (weight[j] > 0)
        origin[j] += (rate * vectors[OFFSET, j] + season * vectors[SEASON_STEP, j] + speed[j]) * (weight[j] > 0)


@helper
def keep(windows: Windows, work: Workspace, c: int, pace: float, labelled: bool) -> None:
    """Put the sample in cluster c's window, and move that cluster alone. A `pace` of 0 leaves it where it is."""
    progress, cluster, offset = work.progress[0], windows.clusters[c], windows.vectors[OFFSET]
    caution = 1.0 if labelled else progress.caution
    progress.credit += caution
    if progress.credit < 1:
        return
    progress.credit -= 1
    slot, on_axes = cluster.count % windows.window.shape[1], windows.offsets_on_axes[c]
    for j in range(len(offset)):
        is_gap = np.isnan(windows.level[LEVELLED, j] - windows.centre[c, j])
        windows.window[c, slot, j] = np.float32(np.nan) if is_gap else offset[j]
    rate = pace * caution * progress.own_rate if cluster.count > _YOUNG else 0.0
    for axis in range(len(on_axes)):
        reach = min(max(on_axes[axis], -1e15), 1e15) if on_axes[axis] == on_axes[axis] else 0.0
        windows.window_on_axes[c, axis, slot] = reach
        windows.centre_on_axes[c, axis] += rate * reach
    if rate > 0:
        add_scaled(windows.centre[c], rate, offset)
        add_scaled(windows.travel[c], rate, offset)
    cluster.count += 1
    cluster.new_labelled += labelled
    cluster.new_unlabelled += not labelled
    progress.kept += 1
