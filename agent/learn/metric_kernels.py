"""Offsets and distances in the learned metric, with gaps where sensors are missing."""

import numpy as np

from agent.compiled import Floats, Singles, Singles2, helper
from agent.learn.state import LARGEST_OFFSET, Metric, Scratch

_FILL_SWEEPS = 12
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
def subtract(values: Floats, origin: Floats, centre: Floats, weight: Singles, out: Singles) -> int:
    """Write a sample's offset from a centre, 0 where there is none. Return how many weighted features are missing."""
    plain = True
    for j in range(len(values)):
        out[j] = offset = np.float32(values[j] - origin[j] - centre[j])
        plain &= bool(abs(offset) <= np.float32(LARGEST_OFFSET))
    missing = 0
    for j in range(0 if plain else len(values)):
        absent = out[j] != out[j]
        out[j] = 0.0 if absent else min(max(out[j], -LARGEST_OFFSET), LARGEST_OFFSET)
        missing += absent & (weight[j] > 0)
    return missing


@helper
def fill_gaps(values: Floats, metric: Metric, work: Scratch) -> None:
    """Give missing features the offsets that the others make most likely, so that they add no distance."""
    directions, along = metric.directions, work.along
    project(directions, work.offset, along)
    for _ in range(_FILL_SWEEPS):
        for j in range(len(values)):
            if values[j] == values[j] or metric.weight[j] == 0:
                continue
            stiffness = np.float64(metric.weight[j]) ** 2
            pull = -stiffness * work.offset[j]
            for t in range(len(directions)):
                pull += metric.discount[t] * directions[t, j] * along[t]
                stiffness -= metric.discount[t] * np.float64(directions[t, j]) ** 2
            step = pull / stiffness if stiffness > 0 else 0.0
            work.offset[j] += step
            for t in range(len(directions)):
                along[t] += directions[t, j] * step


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
