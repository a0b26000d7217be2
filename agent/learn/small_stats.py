"""Statistics of small arrays. NumPy's own spend most of their time on their options, and a refit calls dozens."""

import numpy as np


def median(values: np.ndarray) -> np.ndarray:
    """Along the first axis."""
    ordered = np.sort(values, axis=0)
    return np.asarray((ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2)


def mean(values: np.ndarray) -> np.ndarray:
    """Along the first axis."""
    return np.asarray(np.ones(len(values)) @ values / len(values))


def column_squares(rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->j", rows, rows))
