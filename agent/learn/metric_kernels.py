"""Offsets and distances in the learned metric, with gaps where sensors are missing."""

import numpy as np

from agent.compiled import Floats, Singles, Singles2, helper
from agent.learn.state import LARGEST_OFFSET, Gaps, Metric

_FILL_SWEEPS = 12
_FILLED = 1e-6  # squared noise widths that a sweep must gain
_FARTHEST = 1e30


@helper
def project(matrix: Singles2, vector: Singles, out: Floats) -> None:
    """Four rows at a time, so that the sums need not wait for each other. Past the last row, that row repeats."""
    last = len(matrix) - 1
    for i in range(0, len(matrix), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        first = second = third = fourth = np.float32(0)
        for column in range(len(vector)):
            first += matrix[i, column] * vector[column]
            second += matrix[j, column] * vector[column]
            third += matrix[k, column] * vector[column]
            fourth += matrix[m, column] * vector[column]
        out[i], out[j], out[k], out[m] = first, second, third, fourth


@helper
def subtract(values: Floats, origin: Floats, centre: Floats, out: Singles) -> bool:
    """Write a sample's offset from a centre, 0 where there is none. Return whether all were ordinary numbers."""
    largest, ordinary = np.float32(LARGEST_OFFSET), True
    for j in range(len(values)):
        out[j] = offset = np.float32(values[j] - origin[j] - centre[j])
        ordinary &= bool(abs(offset) <= largest)
    for j in range(0 if ordinary else len(values)):
        out[j] = min(max(out[j], -largest), largest) if out[j] == out[j] else np.float32(0)
    return ordinary


@helper
def find_gaps(values: Floats, metric: Metric, gaps: Gaps) -> int:
    """Gather what `fill_gaps` needs of the weighted features that are missing, and return how many there are."""
    count = 0
    for j in range(len(values)):
        if values[j] == values[j] or metric.weight[j] == 0:
            continue
        stiffness = np.float64(metric.weight[j]) ** 2
        for t in range(len(metric.directions)):
            gaps.directions[count, t] = metric.directions[t, j]
            gaps.pulls[count, t] = metric.discount[t] * metric.directions[t, j]
            stiffness -= gaps.pulls[count, t] * gaps.directions[count, t]
        gaps.feature[count], gaps.give[count] = j, 1 / stiffness if stiffness > 0 else 0.0
        count += 1
    return count


@helper
def fill_gaps(metric: Metric, gaps: Gaps, count: int, offset: Singles, along: Floats) -> None:
    """Give missing features the offsets that the others make most likely, so that they add no distance."""
    along[:] = 0  # an absurd sample may have left NaN in the padding
    project(metric.directions, offset, along)
    for _ in range(_FILL_SWEEPS):
        gain = 0.0
        for gap in range(count):
            j = gaps.feature[gap]
            pull = -(np.float64(metric.weight[j]) ** 2) * offset[j]
            for t in range(len(along)):
                pull += gaps.pulls[gap, t] * along[t]
            step = pull * gaps.give[gap]
            offset[j] += step
            for t in range(len(along)):
                along[t] += gaps.directions[gap, t] * step
            gain += pull * step
        if gain < _FILLED:
            break


@helper
def squared_distance(offset: Singles, metric: Metric, along: Floats) -> float:
    """Also leaves the offset along the metric's directions in `along`."""
    total = np.float32(0)
    for j in range(len(offset)):
        scaled = offset[j] * metric.weight[j]
        total += scaled * scaled
    project(metric.directions, offset, along)
    distance = float(total)
    for t in range(len(metric.directions)):
        distance -= metric.discount[t] * along[t] ** 2
    return max(distance, 0.0) if abs(distance) < _FARTHEST else _FARTHEST


@helper
def unexplained(offset: Singles, metric: Metric, along: Floats, out: Singles) -> None:
    """Write each feature's offset in noise widths, less what the usual joint variation of the features accounts for."""
    for j in range(len(out)):
        out[j] = 0
    for t in range(len(metric.directions)):
        usual = np.float32(metric.discount[t] * along[t])
        for j in range(len(out)):
            out[j] += usual * metric.directions[t, j]
    for j in range(len(out)):
        weight = metric.weight[j]
        out[j] = offset[j] * weight - out[j] / weight if weight > 0 else np.float32(0)
