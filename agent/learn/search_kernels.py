"""The exact search for a sample's nearest neighbours, among the moving windows or the anchor's samples."""

import numpy as np

from agent.compiled import Floats, Floats2, Singles, Singles2, helper
from agent.learn.state import Landmarks, Windows, Workspace

_BLOCK = 64  # slots that are ruled out together


@helper
def _add_axes(window: Singles2, offset: Floats, first: int, distances: Singles, worst: np.float32) -> bool:
    """Add four axes' part to the distances to a window's samples. Return whether any is still under `worst`."""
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
def _clear(nearest: Floats2) -> None:
    for place in range(len(nearest)):
        nearest[place, 0], nearest[place, 1] = np.inf, -1


@helper
def find_neighbours(windows: Windows, work: Workspace, likeliest: int) -> None:
    """Fill the first k of `work.neighbours`, nearest first. Places that stay empty get class -1.

    The likeliest cluster goes first, after which the first few axes rule most of the others out.
    """
    nearest = work.neighbours[: len(work.neighbours) // 2]
    _clear(nearest)
    for turn in range(len(windows.clusters)):
        c = likeliest if turn == 0 else turn - (turn <= likeliest)
        distances = work.distances[: min(windows.clusters[c].count, windows.window.shape[1])]
        for first in range(0, len(windows.axes), 4):
            worst = np.float32(nearest[-1, 0])
            if not _add_axes(windows.window_on_axes[c], windows.offsets_on_axes[c], first, distances, worst):
                break
        else:
            _admit(nearest, distances, windows.clusters[c].label)


@helper
def nearest_by_anchor(landmarks: Landmarks, work: Workspace, values: Floats) -> tuple[int, float]:
    """The class whose 2k nearest labelled samples are nearest on average, and how clearly so, up to 1.

    Distances are city-block ones, so a sensor that has left its range adds the same to each and drowns no other.
    Far from all samples, the classes' distances are alike, and so it is unsure.
    """
    distances = work.distances[: landmarks.points.shape[1]]
    distances[:] = 0
    for row in range(len(landmarks.features)):
        column, centre, weight = landmarks.features[row, 0], landmarks.features[row, 1], landmarks.features[row, 2]
        at, points = np.float32(min(max((values[int(column)] - centre) * weight, -1e15), 1e15)), landmarks.points[row]
        for slot in range(len(distances) if values[int(column)] == values[int(column)] else 0):
            distances[slot] += abs(points[slot] - at)
    best, most, total, start = 0, 0.0, 0.0, 0
    for row in range(len(landmarks.classes)):
        stop = int(landmarks.classes[row, 1])
        _clear(work.neighbours)
        _admit(work.neighbours, distances[start:stop], 0)
        found, squares = min(len(work.neighbours), stop - start), 1e-6
        for place in range(found):
            squares += work.neighbours[place, 0] ** 2 / found
        belief = (landmarks.classes[row, 2] / squares) ** 2
        best, most, total, start = row if belief > most else best, max(belief, most), total + belief, stop
    return int(landmarks.classes[best, 0]), most / total
