"""The exact search for a sample's nearest neighbours, on the metric's axes."""

import numpy as np

from agent.compiled import Floats2, Singles, helper
from agent.learn.state import COUNT, Memory

_BLOCK = 64  # slots that are ruled out together


@helper
def _add_axes(memory: Memory, c: int, first: int, distances: Singles, worst: np.float32) -> bool:
    """Add four axes' part to the distances to cluster c's samples. Return whether any is still under `worst`."""
    window, offset = memory.on_axes.window[c], memory.work.offsets_on_axes[c]
    last = len(offset) - 1
    # Past the last axis, that axis is read again with no weight. A condition would stop ARM from vectorising.
    i, j, k, m = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
    at_i, at_j, at_k, at_m = np.float32(offset[i]), np.float32(offset[j]), np.float32(offset[k]), np.float32(offset[m])
    use_j, use_k, use_m = np.float32(j > i), np.float32(k > j), np.float32(m > k)
    close = False
    for slot in range(len(distances)):
        so_far = distances[slot]
        total = (so_far if first else np.float32(0)) + (window[i, slot] - at_i) ** 2
        total += use_j * (window[j, slot] - at_j) ** 2
        total += use_k * (window[k, slot] - at_k) ** 2
        total += use_m * (window[m, slot] - at_m) ** 2
        distances[slot] = total
        close |= total < worst
    return close


@helper
def _any_under(distances: Singles, worst: np.float32) -> bool:
    close = False
    for slot in range(len(distances)):
        close |= distances[slot] < worst
    return close


@helper
def _admit(nearest: Floats2, distances: Singles, label: int) -> None:
    last = len(nearest) - 1
    worst = np.float32(nearest[last, 0])
    for first in range(0, len(distances), _BLOCK):
        block = distances[first : first + _BLOCK]
        if not _any_under(block, worst):
            continue
        for distance in block:
            if distance < worst:
                place = last
                while place > 0 and nearest[place - 1, 0] > distance:
                    nearest[place, 0], nearest[place, 1] = nearest[place - 1, 0], nearest[place - 1, 1]
                    place -= 1
                nearest[place, 0], nearest[place, 1] = distance, label
                worst = np.float32(nearest[last, 0])


@helper
def find_neighbours(memory: Memory, likeliest: int) -> None:
    """Fill `work.neighbours`, nearest first. Places that stay empty get class -1.

    The likeliest cluster goes first, after which the first few axes rule most of the others out.
    """
    clusters, nearest = memory.clusters, memory.work.neighbours
    for place in range(len(nearest)):
        nearest[place, 0], nearest[place, 1] = np.inf, -1
    for turn in range(len(clusters.label)):
        c = likeliest if turn == 0 else turn - (turn <= likeliest)
        distances = memory.work.distances[: int(clusters.stats[c, COUNT])]
        for first in range(0, memory.on_axes.window.shape[1], 4):
            if not _add_axes(memory, c, first, distances, np.float32(nearest[-1, 0])):
                break
        else:
            _admit(nearest, distances, clusters.label[c])
