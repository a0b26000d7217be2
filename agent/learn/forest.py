"""The learner of Peixoto et al. (2025): a random forest per block of labelled samples, fitted by the worker."""

import warnings
from collections.abc import Sequence
from typing import Self

import numpy as np

from agent.compiled import Floats
from agent.jobs import Answer, FitForest, Job
from agent.learn.forest_kernels import LEAF, Grown, Region, Trees, judge_forest, run_forest
from agent.learn.model import ModelRecord, Rows, Verdicts, stored_samples
from agent.learn.schedule_kernels import DUE, FRESH, SURPRISES, new_schedule, note_answer, stored_schedule
from agent.stored import MOST_CLASSES, require, selected_columns, stored_array

KIND = "forest"

_MOST_TREES = 1000
_EDGE_QUANTILE = 0.95
_REACH = 2.0  # a sample is new when it lies this many times further out than the edge of the block


class Forest:
    """It remembers the latest `block` labelled samples of each class, so that a class outlives its absence.

    It asks for a new fit when a block of labels has held a surprise. It never labels samples itself.
    """

    def __init__(self, n_features: int, block: int) -> None:
        self.self_labelling = False
        self._block = block
        self._values, self._labels = np.empty((0, n_features)), np.empty(0, np.int32)
        self._schedule = new_schedule()
        none = np.empty(0, np.int32)
        self._install(
            Trees(none, none, np.empty(0), np.empty(0, np.bool_), none, none, np.empty((0, 0))),
            Region(np.empty((0, n_features)), np.full(n_features, np.nan)),
        )

    @property
    def n_features(self) -> int:
        return int(self._values.shape[1])

    @property
    def n_classes(self) -> int:
        return max(len(self._grown.votes), int(self._labels.max(initial=-1)) + 1)

    def run(self, rows: Rows, out: Verdicts, start: int, stop: int, patience: int) -> int:
        assert rows.values.shape[1] == self.n_features
        done = run_forest(self._grown, self._schedule, self._block, rows, out, start, stop, patience)
        if (learned := out.learned[start:done]).any():
            self._remember(rows.values[start:done][learned], rows.labels[start:done][learned])
        return done

    def judge(self, rows: Rows) -> Verdicts:
        assert rows.values.shape[1] == self.n_features
        out = Verdicts.blank(len(rows.values))
        judge_forest(self._grown, rows.values, out)
        return out

    def request_fit(self) -> None:
        """Set `job` now, if any label since the last fit was a surprise."""
        if self._schedule[SURPRISES]:
            self._schedule[DUE] = 1

    @property
    def job(self) -> Job | None:
        return FitForest(self._values, self._labels) if self._schedule[DUE] else None

    def answer(self, answer: Answer) -> None:
        note_answer(self._schedule, failed=answer.error is not None)
        if answer.error is None:
            trees = _checked_trees(ModelRecord(KIND, answer.arrays), self.n_features)
            self._install(trees, _region_of(self._values, self._labels, trees.shares.shape[1]))

    def shift(self, offset: Floats) -> None:
        offset = np.nan_to_num(offset)
        trees, region, _ = self._grown
        self._values = self._values + offset
        self._install(
            trees._replace(threshold=trees.threshold + offset[trees.feature]),
            region._replace(centres=region.centres + offset),
        )

    def select_features(self, columns: Sequence[int]) -> None:
        trees, region, _ = self._grown
        kept = np.asarray(columns)
        new_column = np.full(self.n_features, -1, np.int32)
        new_column[kept[kept >= 0]] = np.flatnonzero(kept >= 0)
        feature = np.where(trees.feature == LEAF, LEAF, new_column[trees.feature])
        # A split on a feature that has gone always takes the branch for a missing value, until the next fit.
        gone = (feature < 0) & (trees.feature != LEAF)
        branch = np.where(trees.missing_left, trees.left, trees.right)
        self._values = selected_columns(self._values, kept)
        self._install(
            trees._replace(
                feature=np.where(gone, 0, feature),
                left=np.where(gone, branch, trees.left),
                right=np.where(gone, branch, trees.right),
            ),
            Region(selected_columns(region.centres, kept), selected_columns(region.reach, kept)),
        )
        if gone.any():
            self._schedule[[FRESH, SURPRISES]] = self._block

    def record(self) -> ModelRecord:
        trees, region, _ = self._grown
        arrays = {"values": self._values, "labels": self._labels, "schedule": self._schedule}
        arrays |= trees._asdict() | region._asdict()
        return ModelRecord(KIND, {name: np.array(array) for name, array in arrays.items()})

    @classmethod
    def from_record(cls, record: ModelRecord, block: int) -> Self:
        values, labels = stored_samples(record)
        model = cls(values.shape[1], block)
        model._remember(values, labels)
        model._schedule = stored_schedule(record)
        trees = _checked_trees(record, model.n_features)
        centres = stored_array(record.arrays, "centres", np.float64, trees.shares.shape[1], model.n_features)
        model._install(trees, Region(centres, stored_array(record.arrays, "reach", np.float64, model.n_features)))
        return model

    def _install(self, trees: Trees, region: Region) -> None:
        self._grown = Grown(trees, region, np.zeros(trees.shares.shape[1]))

    def _remember(self, values: np.ndarray, labels: np.ndarray) -> None:
        values, labels = np.concatenate([self._values, values]), np.concatenate([self._labels, labels])
        keep = np.ones(len(labels), np.bool_)
        for label in np.flatnonzero(np.bincount(labels) > self._block):
            keep[np.flatnonzero(labels == label)[: -self._block]] = False
        self._values, self._labels = values[keep], labels[keep]


def _region_of(values: np.ndarray, labels: np.ndarray, n_classes: int) -> Region:
    with warnings.catch_warnings(action="ignore"):  # an absent class or feature is rightly NaN
        centres = np.array([np.nanmean(values[labels == label], axis=0) for label in range(n_classes)])
        squares = (values - centres[labels]) ** 2
        spread = np.sqrt(np.nanmean(squares, axis=0))
        # A feature that never varied gives no scale to judge it by, so it is left out.
        spread[spread <= 1e-12 * np.nanmax(np.abs(values), axis=0)] = np.nan
        edge = np.nanquantile(np.sqrt(np.nanmean(squares / spread**2, axis=1)), _EDGE_QUANTILE)
    if np.isnan(spread).all():
        return Region(centres, np.full(len(spread), np.inf))
    return Region(centres, _REACH * max(edge, 1.0) * spread)


def _checked_trees(record: ModelRecord, n_features: int) -> Trees:
    """Refuses arrays with which a walk could leave them, or fail to reach a leaf."""
    feature = stored_array(record.arrays, "feature", np.int32, None)
    nodes = len(feature)
    trees = Trees(
        roots=stored_array(record.arrays, "roots", np.int32, None),
        feature=feature,
        threshold=stored_array(record.arrays, "threshold", np.float64, nodes),
        missing_left=stored_array(record.arrays, "missing_left", np.bool_, nodes),
        left=stored_array(record.arrays, "left", np.int32, nodes),
        right=stored_array(record.arrays, "right", np.int32, nodes),
        shares=stored_array(record.arrays, "shares", np.float64, None, None),
    )
    n_leaves, n_classes = trees.shares.shape
    require(len(trees.roots) <= _MOST_TREES and n_classes <= MOST_CLASSES, "it has too many trees or classes")
    require(bool(len(trees.roots)) == bool(n_classes), "it has trees but no classes, or classes but no trees")
    bounds = np.append(trees.roots.astype(np.int64), nodes)
    require(bounds[0] == 0 and (np.diff(bounds) > 0).all(), "its trees overlap or are empty")
    require(((feature >= LEAF) & (feature < n_features)).all(), "a tree splits on a feature that does not exist")
    is_leaf, node, tree_end = feature == LEAF, np.arange(nodes), np.repeat(bounds[1:], np.diff(bounds))
    for child in trees.left, trees.right:
        require((is_leaf | ((child > node) & (child < tree_end))).all(), "a branch leads back, or out of its tree")
    require(((trees.left >= 0) & (trees.left < n_leaves))[is_leaf].all(), "a leaf has no class shares")
    require(((trees.shares >= 0) & (trees.shares <= 1)).all(), "a class share is not between 0 and 1")
    return trees
