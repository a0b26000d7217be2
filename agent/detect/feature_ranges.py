"""How far each feature by itself may go. The charts learn as they go, and a slow fault could lead them anywhere."""

import numpy as np

from agent import tuning
from agent.detect.cleaning import FEWEST_VALUES
from agent.detect.limits import SLOW, Past, slow_power, unfinished_share

_NOISY = 0.4  # the variance of a feature's lags over its own, which is 0.76 for pure noise
_CONSTANT_ROOM = 32  # over the samples seen, the share of its value by which a constant may yet move


def fit_ranges(
    offsets: np.ndarray, lags: np.ndarray, centres: np.ndarray, counted: np.ndarray, past: Past
) -> np.ndarray:
    """From the `counted` values alone. Infinite for a feature with no range.

    A constant has shown no range, so it gets one in proportion to its value. A meter at 0 gets none.
    """
    rows = counted.any(axis=1)
    if not rows.any():
        return np.full(offsets.shape[1], np.inf)
    offsets, lags = (np.where(counted, each, 0)[rows].astype(np.float64) for each in (offsets, lags))
    squares, centred = (offsets**2).sum(axis=0), offsets - offsets.mean(axis=0)
    variance = squares / np.maximum(counted.sum(axis=0), 1) + np.nan_to_num(centres.var(axis=0))
    ranges = np.maximum(tuning.RANGE_SIGMAS * np.sqrt(variance), 1.5 * np.abs(offsets).max(axis=0))
    ranges /= 1 - unfinished_share(slow_power(centred, SLOW), (centred**2).mean(axis=0) + 1e-300)
    level = np.nan_to_num(np.fmax.reduce(np.abs(centres), axis=0))
    room = max(_CONSTANT_ROOM / (past.learned * rows.mean()), 1e-3)
    ranges = np.where(variance > (1e-12 * level) ** 2, ranges, level * room)
    # Noise around a level that is followed may travel anywhere. The charts watch that.
    travels = past.travels & (squares > 0) & ((lags**2).sum(axis=0) > _NOISY * squares)
    return np.where((counted.sum(axis=0) < FEWEST_VALUES) | travels, np.inf, ranges)
