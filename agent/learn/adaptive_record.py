"""The adaptive k-NN's memory as a stored record, and back."""

from typing import Any

import numpy as np

from agent.learn.model import ModelRecord
from agent.learn.state import (
    COUNT,
    LARGEST_OFFSET,
    MAX_RANK,
    SIZE,
    Memory,
    Tuning,
    assemble,
    blind_metric,
    empty_clusters,
    empty_on_axes,
    empty_tracker,
)
from agent.learn.stored import MOST_CLASSES, require, stored_array

_PREFIXES = ("", "on_axes.", "", "")  # of the arrays of clusters, on_axes, metric and tracker
_MAY_HAVE_GAPS = {"window", "mark", "origin"}
_NEVER_NEGATIVE = {"label", "stats", "distances", "weight", "axis_precision"}


def to_record(memory: Memory) -> ModelRecord:
    parts: tuple[Any, ...] = memory[:4]
    arrays = {
        prefix + name: array.copy()
        for prefix, part in zip(_PREFIXES, parts, strict=True)
        for name, array in part._asdict().items()
    }
    return ModelRecord("adaptive", arrays)


def _checked(record: ModelRecord, key: str, like: np.ndarray) -> np.ndarray:
    array = stored_array(record, key, like.dtype.type, *like.shape)
    sound = np.abs(array.astype(np.float64)) <= LARGEST_OFFSET**3
    if key in _MAY_HAVE_GAPS:
        sound |= np.isnan(array)
    require(sound.all() and not (key in _NEVER_NEGATIVE and (array < 0).any()), f"`{key}` holds impossible numbers")
    return array


def from_record(record: ModelRecord, k: int) -> Memory:
    count, slots, features = stored_array(record, "window", np.float32, None, None, None).shape
    rank, seasons, axes = (
        len(stored_array(record, name, np.float32, None, features)) for name in ("directions", "seasons", "axes")
    )
    require(0 < features <= 1 << 16 and 0 < slots <= 1 << 20, "it has no features or no window, or too many")
    require(count <= MOST_CLASSES and seasons <= rank <= MAX_RANK and 0 < axes <= features, "its sizes do not fit")
    blanks: tuple[Any, ...] = (
        empty_clusters(count, slots, features),
        empty_on_axes(count, slots, axes),
        blind_metric(features, rank, seasons, axes),
        empty_tracker(features),
    )
    clusters, on_axes, metric, tracker = (
        type(blank)(*(_checked(record, prefix + name, like) for name, like in blank._asdict().items()))
        for prefix, blank in zip(_PREFIXES, blanks, strict=True)
    )
    counts, sizes = clusters.stats[:, COUNT], clusters.stats[:, SIZE]
    require((clusters.label < MOST_CLASSES).all(), "a cluster has no valid class")
    require(((counts >= 1) & (counts < 2**53) & (sizes > 0)).all(), "a cluster is empty")
    return assemble(clusters, on_axes, metric, tracker, Tuning(), k)
