"""Distances in the charts' metric, with gaps where sensors are missing."""

import numpy as np

from agent.compiled import Floats, Singles, Singles2, helper
from agent.detect.state import SAMPLE, Charts

LARGEST_OFFSET = 1e30  # offsets are float32

_FILL_SWEEPS = 20
_FILLED = 1e-4  # squared noise widths that a sweep must gain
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
def subtract(values: Floats, centre: Floats, out: Singles) -> bool:
    """Write a sample's offset from a centre, 0 where there is none. Return whether all were ordinary numbers."""
    largest, ordinary = np.float32(LARGEST_OFFSET), True
    for j in range(len(values)):
        out[j] = offset = np.float32(values[j] - centre[j])
        ordinary &= bool(abs(offset) <= largest)
    for j in range(0 if ordinary else len(values)):
        out[j] = min(max(out[j], -largest), largest) if out[j] == out[j] else np.float32(0)
    return ordinary


@helper
def inner(
    weight: Singles, precision: Floats, one: Singles, one_along: Floats, two: Singles, two_along: Floats
) -> float:
    """The inner product of two offsets, given their projections. Of an offset with itself, its squared distance."""
    rest, plain = precision[-1], np.float32(0)
    for j in range(len(weight) if rest > 0 else 0):
        plain += (one[j] * weight[j]) * (two[j] * weight[j])
    total = rest * plain
    for k in range(len(one_along)):
        total += (precision[k] - rest) * one_along[k] * two_along[k]
    return float(total) if abs(total) < _FARTHEST else _FARTHEST


@helper
def pull(charts: Charts, offset: Singles, along: Floats, j: int) -> tuple[float, float]:
    """Half the slope of a sample's squared distance along feature j, and half its curvature."""
    precision, directions = charts.precision[SAMPLE], charts.directions
    stiffness = precision[-1] * np.float64(charts.weight[j]) ** 2
    slope = stiffness * offset[j]
    for k in range(len(along)):
        slope += (precision[k] - precision[-1]) * directions[k, j] * along[k]
        stiffness += (precision[k] - precision[-1]) * np.float64(directions[k, j]) ** 2
    return slope, stiffness


@helper
def fill_gaps(charts: Charts, values: Floats, offset: Singles, along: Floats) -> None:
    """Give missing features the offsets that the others make most likely, so that they add no distance."""
    project(charts.directions, offset, along)
    for _ in range(_FILL_SWEEPS):
        gain = 0.0
        for j in range(len(values)):
            if values[j] == values[j] or charts.weight[j] == 0:
                continue
            slope, stiffness = pull(charts, offset, along, j)
            if stiffness > 0 and abs(slope / stiffness) < LARGEST_OFFSET:
                offset[j] -= slope / stiffness
                for k in range(len(along)):
                    along[k] -= charts.directions[k, j] * slope / stiffness
                gain += slope * slope / stiffness
        if gain < _FILLED:
            break
