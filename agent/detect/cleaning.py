"""Samples made fit to learn from: without wild values such as -9999, and with their gaps filled."""

import numpy as np

from agent import tuning
from agent.detect.statistics import principal

FEWEST_VALUES = 12  # of a feature that is mostly missing, before it counts


def tamed(values: np.ndarray) -> np.ndarray:
    """One class's samples, with NaN for each value that lies far beyond all but a few of the others."""
    seen = np.count_nonzero(values == values, axis=0)
    ordered, columns = np.sort(values, axis=0), np.arange(values.shape[1])
    few = np.minimum(2, (seen - 1) // 4).clip(0)
    # A feature that mostly rests at one value has no range of its own, so there only the very rarest are wild.
    share = np.maximum(few, seen // 50)
    rank = np.where(ordered[seen - 1 - share, columns] > ordered[share, columns], share, few)
    low, high = ordered[rank, columns], ordered[seen - 1 - rank, columns]
    reach = tuning.WILD_SPANS * (high - low) * np.maximum(20 / np.maximum(seen, 1), 1) ** 2  # few lie close by chance
    return np.where((values < low - reach) | (values > high + reach), np.nan, values)


def mean_of_seen(values: np.ndarray) -> np.ndarray:
    """Of each column, and NaN for one with no values. Exact for a constant one."""
    seen, least = values == values, np.fmin.reduce(values, axis=0)
    return np.asarray(least + np.where(seen, values - least, 0).sum(axis=0) / np.maximum(seen.sum(axis=0), 1))


def completed(offsets: np.ndarray) -> np.ndarray:
    """Each gap gets what the row's other features suggest, and noise, or the sensor would seem ever more exact."""
    gaps = offsets != offsets
    if gaps.mean() < 1e-3:
        return np.where(gaps, 0, offsets)
    seen = np.count_nonzero(~gaps, axis=0)
    rows = np.where(gaps, 0, offsets).astype(np.float64) * (seen >= min(FEWEST_VALUES, len(gaps) / 2))
    width = np.sqrt((rows**2).sum(axis=0) / np.maximum(seen, 1))
    rows, factors = rows / (width + 1e-150), min(rows.shape[1] // 3, len(rows) // 8, 8)
    suggested = np.zeros_like(rows)
    for _ in range(5 if factors else 0):
        directions = principal(rows, factors)[1]
        suggested = rows @ directions.T @ directions
        rows[gaps] = suggested[gaps]
    noise = np.sqrt(((rows - suggested) ** 2).sum(axis=0) / np.maximum(seen, 1) / (1 - factors / rows.shape[1]))
    return np.asarray((rows + gaps * noise * np.random.default_rng(0).standard_normal(rows.shape)) * width)
