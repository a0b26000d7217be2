"""The default model's parts together, and their stored form."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from agent.detect.range import RangeDetector
from agent.detect.state import Charts, Reference
from agent.learn.anchor import Anchor, no_landmarks
from agent.learn.state import (
    LEVELLED,
    OFFSET,
    ORIGIN,
    PENDING_ROWS,
    PROGRESS,
    Landmarks,
    Windows,
    Workspace,
    blank_windows,
)
from agent.stored import MOST_CLASSES, Arrays, filled, named, require, selected_columns, stored_array

_PER_FEATURE = ("travel", "axes", "level", "vectors")  # of the windows' arrays, those in which a new feature is 0


@dataclass(slots=True)
class Parts:
    windows: Windows
    anchor: Anchor
    landmarks: Landmarks
    detector: RangeDetector
    work: Workspace
    mark: np.ndarray  # the drift when its pace was last measured
    pace: np.ndarray  # (when that was, the pace)
    picked: bool  # its samples are drawn from camera lines, so their order means nothing

    @classmethod
    def blank(cls, features: int, slots: int, k: int, picked: bool) -> Self:
        windows, work = blank_windows(0, slots, features), _blank_work(features, k)
        detector = RangeDetector(features, picked)
        return cls(windows, Anchor(features), no_landmarks(), detector, work, np.zeros(features), np.zeros(2), picked)

    @property
    def progress(self) -> np.void:
        progress: np.void = self.work.progress[0]
        return progress

    @property
    def n_features(self) -> int:
        return int(self.windows.level.shape[1])

    @property
    def n_classes(self) -> int:
        return len(self.detector.charts.centres)

    def for_kernel(self) -> tuple[Windows, Landmarks, Charts, Reference, Workspace]:
        """Good until one of the arrays is replaced."""
        longest = max(self.windows.window.shape[1], self.landmarks.points.shape[1])
        self.work = self.work._replace(distances=np.zeros(longest, np.float32))
        return self.windows, self.landmarks, self.detector.charts, self.detector.reference, self.work

    def drift(self) -> np.ndarray:
        """How far the classes have followed the sensors, along each feature."""
        share = self.windows.clusters["share"]
        return np.asarray(self.windows.level[ORIGIN] + share @ self.windows.travel / max(share.sum(), 1e-300))

    def select_features(self, columns: Sequence[int]) -> None:
        windows = self.windows
        self.work = self.work._replace(pending=selected_columns(self.work.pending, [*columns, self.n_features]))
        self.windows = windows._replace(
            **{name: selected_columns(getattr(windows, name), columns, 0) for name in _PER_FEATURE},
            **{name: selected_columns(getattr(windows, name), columns) for name in ("centre", "window")},
        )
        self.mark = selected_columns(self.mark, columns, 0)
        self.anchor.select_features(columns)
        self.detector.select_features(columns)

    def arrays(self) -> dict[str, np.ndarray]:
        work = self.work._replace(pending=self.work.pending[: self.progress["pending"]])
        arrays = named("windows", self.windows) | named("landmarks", self.landmarks) | named("work", work)
        del arrays["work.distances"], arrays["work.neighbours"], arrays["work.progress.patience"]
        # What a sample leaves behind for its own use only.
        arrays["windows.level"][LEVELLED:] = arrays["windows.vectors"][OFFSET] = 0
        arrays["windows.offsets_on_axes"][:] = arrays["windows.clusters.belief"][:] = 0
        arrays |= self.anchor.arrays() | self.detector.arrays(self.progress["rows"])
        return arrays | {"mark": self.mark.copy(), "pace": self.pace.copy()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, k: int, picked: bool) -> Self:
        """Raises StateError for arrays that do not fit together."""
        windows = _stored_windows(arrays)
        features, work = windows.level.shape[1], _stored_work(arrays, windows.level.shape[1], k)
        parts = cls(
            windows,
            Anchor.from_arrays(arrays, features),
            _stored_landmarks(arrays, windows),
            RangeDetector.from_arrays(arrays, features, work.progress["rows"].item()),
            work,
            stored_array(arrays, "mark", np.float64, features),
            stored_array(arrays, "pace", np.float64, 2),
            picked,
        )
        require(np.isfinite([*parts.mark, *parts.pace]).all(), "its drift is not a number")
        labels, progress = windows.clusters["label"], parts.progress
        codes = np.r_[labels, work.pending[: progress["pending"], -1], parts.anchor.labels]
        sound = np.isin(codes, labels).all() and (codes < parts.n_classes).all()
        require(sound and progress["run_class"] <= max(parts.n_classes - 1, 0), "a class is not valid")
        return parts


def _blank_work(features: int, k: int) -> Workspace:
    pending = np.zeros((PENDING_ROWS, features + 1))
    work = Workspace(np.zeros(1, PROGRESS), pending, np.zeros(0, np.float32), np.zeros((2 * k, 2)))
    work.progress[["bar", "fit_in", "fit_interval", "refit_at"]] = 1, 4, 4, 1
    return work


def _stored_windows(arrays: Arrays) -> Windows:
    count, slots, features = stored_array(arrays, "windows.window", np.float32, None, None, None).shape
    axes = len(stored_array(arrays, "windows.axes", np.float32, None, features))
    require(0 < features <= 1 << 16 and 0 < slots <= 1 << 20, "it has no features or no window, or too many")
    require(count <= MOST_CLASSES and 0 < axes <= 64, "its sizes do not fit")
    windows = filled("windows", blank_windows(count, slots, features, axes), arrays, ("centre", "window"))
    require(all((windows.clusters[name] > 0).all() for name in ("count", "size", "variance")), "a cluster is empty")
    return windows


def _stored_work(arrays: Arrays, features: int, k: int) -> Workspace:
    work = _blank_work(features, k)
    pending = stored_array(arrays, "work.pending", np.float64, None, features + 1)
    scratch = {"work.distances": work.distances, "work.neighbours": work.neighbours}
    progress = filled("work", work._replace(pending=pending), {**arrays, **scratch}, ("pending",)).progress[0]
    require(len(pending) == progress["pending"] < PENDING_ROWS, "its counts do not fit")
    require(0 < progress["bar"] <= 1 and progress["fit_interval"] > 0 and not progress["unplaced"], "a count is 0")
    work.pending[: len(pending)] = pending
    return work


def _stored_landmarks(arrays: Arrays, windows: Windows) -> Landmarks:
    rows, count = stored_array(arrays, "landmarks.points", np.float32, None, None).shape
    classes = len(stored_array(arrays, "landmarks.classes", np.float64, None, 3))
    blank = Landmarks(np.zeros((rows, 3)), np.zeros((rows, count), np.float32), np.zeros((classes, 3)))
    landmarks = filled("landmarks", blank, arrays)
    (codes, ends, priors), columns = landmarks.classes.T, landmarks.features[:, 0]
    sound = (np.diff(ends, prepend=0) >= 1).all() and (ends <= count).all() and (priors >= 1).all()
    sound &= np.isin(codes, windows.clusters["label"]).all() and np.isin(columns, range(windows.level.shape[1])).all()
    require(sound, "its landmarks do not fit the rest")
    return landmarks
