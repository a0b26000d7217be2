"""The default model: a self-labelling k-NN that follows drift, and a detector that says when a sample is new.

Where consecutive samples are independent, the moving windows classify, and learn from their own labels. Where they are
alike, mistakes would come in runs and pass for drift, so the anchor of labelled samples classifies instead.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from agent import tuning
from agent.compiled import Floats, as_floats
from agent.config.durations import DAY
from agent.config.learner import LearnerConfig
from agent.detect.chart_kernels import misfit_of_mean
from agent.detect.cleaning import mean_of_seen
from agent.detect.state import SAMPLE
from agent.jobs import Answer
from agent.learn import batch, upkeep
from agent.learn.adaptive_kernels import ALL_ROWS, LABELLED_ROWS, LEAST_LABELS, NOTHING, advance
from agent.learn.batch_kernels import UNFINISHED
from agent.learn.model import NO_LABEL, ModelRecord, Rows, Verdicts
from agent.learn.parts import Parts
from agent.learn.state import ORIGIN

KIND = "adaptive"
DEFAULT_WINDOW = 200

_SETTLED_SHARE = 0.5


class AdaptiveKnn:
    """Implements `agent.learn.model.Model`."""

    job = None

    def __init__(
        self, n_features: int, config: LearnerConfig, sensitivity: str = "normal", picked: bool = False
    ) -> None:
        """`picked` says that its samples are drawn from camera lines."""
        self.self_labelling = True
        self._use(Parts.blank(n_features, config.window or DEFAULT_WINDOW, config.k, picked), sensitivity)

    @classmethod
    def from_record(
        cls, record: ModelRecord, config: LearnerConfig, sensitivity: str = "normal", picked: bool = False
    ) -> Self:
        parts, slots = Parts.from_arrays(record.arrays, config.k, picked), config.window or DEFAULT_WINDOW
        if slots != parts.windows.window.shape[1]:
            upkeep.resize_windows(parts, slots)
        model = cls(1, config)
        model._use(parts, sensitivity)
        return model

    def _use(self, parts: Parts, sensitivity: str) -> None:
        parts.detector.charts.gauges["tolerance"] = tuning.SENSITIVITY[sensitivity]
        self._parts, self._arguments = parts, parts.for_kernel()

    def record(self) -> ModelRecord:
        return ModelRecord(KIND, self._parts.arrays())

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy's arrays must be writable, which those of a mapped pickle are not."""
        config = LearnerConfig(k=len(self._parts.work.neighbours) // 2, window=self._parts.windows.window.shape[1])
        return self.from_record, (self.record(), config)

    @property
    def n_features(self) -> int:
        return self._parts.n_features

    @property
    def n_classes(self) -> int:
        return self._parts.n_classes

    # Samples

    def run(self, rows: Rows, out: Verdicts, start: int, stop: int, patience: int) -> int:
        learns = ALL_ROWS if self.self_labelling else LABELLED_ROWS
        while start < stop and patience > 0:
            start = advance(*self._arguments, rows, out, start, stop, patience, learns)
            if start >= 0:
                break
            start, patience = -1 - start, int(self._parts.progress["patience"])
            self._catch_up()
        return start

    def _catch_up(self) -> None:
        upkeep.catch_up(self._parts)
        self._arguments = self._parts.for_kernel()

    def settle(self, labels: int) -> None:
        """Fit now, as a model that has had so many labels."""
        if len(self._parts.windows.clusters):
            self._parts.work.progress[["labels", "fit_in", "refit_at"]] = labels, 0, 0
            self._catch_up()

    def answer(self, answer: Answer) -> None:
        raise AssertionError("the adaptive k-NN asks for no jobs")

    def judge(self, rows: Rows) -> Verdicts:
        out = Verdicts.blank(len(rows.values))
        advance(*self._arguments, rows, out, 0, len(rows.values), 0, NOTHING)
        return out

    def judge_many(self, values: np.ndarray, widest_edge: int = 0) -> Verdicts:
        """`judge` in one vectorised pass, for rows of any float type. It need not name the deviating features.

        For a line's pixels, `widest_edge` in a row may be known as mixtures of two classes.
        """
        if not self._suits_batches:
            return self._judge_singly(values)
        out, (windows, _, charts, _, work) = Verdicts.blank(len(values)), self._arguments
        for rows in batch.pieces(values):
            piece = Verdicts(*(array[rows] for array in out))
            if batch.judge_together(windows, charts, work, values[rows], piece, widest_edge):
                left = piece.nearest == NO_LABEL
                for array, found in zip(piece, self._judge_singly(values[rows][left]), strict=True):
                    array[left] = found
        return out

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """The classes that `judge_many` gives, without the detector's work."""
        if not self._suits_batches:
            return self._judge_singly(values).nearest
        if len(pieces := batch.pieces(values)) > 1:
            return np.concatenate([self.nearest(values[rows]) for rows in pieces])
        windows, _, charts, _, work = self._arguments
        found, has_gaps = batch.nearest_classes(windows, charts, work, values)
        if has_gaps:
            found[found == UNFINISHED] = self._judge_singly(values[found == UNFINISHED]).nearest
        return found

    @property
    def _suits_batches(self) -> bool:
        progress = self._parts.work.progress
        has_model = len(self._parts.windows.clusters) > 0 and progress["labels"].item() >= LEAST_LABELS
        return has_model and not progress["smooth"].item()

    def _judge_singly(self, values: np.ndarray) -> Verdicts:
        return self.judge(Rows.unlabelled(as_floats(values)))

    def misfit_of_mean(self, values: np.ndarray, label: int) -> float:
        """Whether these samples of one class, which may each be known, are together too far from it."""
        windows, charts = self._parts.windows, self._parts.detector.charts
        c = np.where(windows.clusters["label"] == label, windows.clusters["share"], -1).argmax()
        offset = mean_of_seen(values) - windows.level[ORIGIN] - windows.travel[c] * (not self.is_smooth)
        return misfit_of_mean(charts, np.nan_to_num(offset - charts.centres[label, :-1]).clip(-1e30, 1e30))

    # Moving it

    def drift(self) -> np.ndarray:
        """How far the classes have followed the sensors, along each feature."""
        return self._parts.drift()

    def follow(self, step: Floats) -> None:
        """Take it that the sensors have drifted so far meanwhile."""
        parts = self._parts
        parts.windows.level[ORIGIN] += step
        parts.work.pending[:, :-1] += step
        parts.anchor.values += step
        parts.anchor.origin += step
        parts.mark = parts.mark + step
        parts.detector.start_afresh()

    def doubt_level(self, step: Floats, unfollowed: int, more: float = 0.0) -> None:
        """Widen the limits for a guessed `step` of drift, and for what so many samples may have hidden, and `more`."""
        self._parts.detector.doubt_level(step, unfollowed, more)

    def allow_swings(self, swings: np.ndarray) -> None:
        """Widen the limits for features that come and go this far by themselves."""
        if len(self._parts.windows.clusters) and self._parts.detector.note_swings(swings):
            self._parts.progress["fit_in"] = 0

    def shift(self, offset: Floats) -> None:
        offset, parts = np.nan_to_num(offset), self._parts
        parts.windows.centre[:] += offset
        parts.windows.centre_on_axes[:] += parts.windows.axes @ offset
        parts.work.pending[:, :-1] += offset
        parts.anchor.values += offset
        parts.landmarks.features[:, 1] += offset[parts.landmarks.features[:, 0].astype(int)]
        parts.detector.shift(offset)

    def select_features(self, columns: Sequence[int]) -> None:
        parts, is_reordering = self._parts, sorted(columns) == list(range(self.n_features))
        parts.select_features(columns)
        if is_reordering:  # the same features need no new fit
            parts.landmarks.features[:, 0] = np.argsort(columns)[parts.landmarks.features[:, 0].astype(int)]
        elif len(parts.windows.clusters):
            parts.detector.start_afresh()
            parts.work.progress[["fit_in", "refit_at", "young_since"]] = 0, 0, parts.progress["kept"]
            upkeep.catch_up(parts)
        self._arguments = parts.for_kernel()

    # How it stands

    def centres(self) -> np.ndarray:
        """For each class, the values now expected of its busiest cluster; NaN for a class with none."""
        windows, centres = self._parts.windows, np.full((self.n_classes, self.n_features), np.nan)
        for c in np.argsort(windows.clusters["share"], kind="stable"):
            label = windows.clusters["label"][c]
            centres[label] = self._parts.detector.charts.centres[label, :-1] if self.is_smooth else windows.centre[c]
        return np.asarray(centres + windows.level[ORIGIN])

    def labelled_samples(self) -> np.ndarray:
        """Some from all over its labels."""
        return self._parts.anchor.values

    def margin(self) -> tuple[float, float]:
        """The gap between the closest classes, and the drift per 100 samples, in noise widths. NaN if unknown."""
        clusters, centres = self._parts.windows.clusters, self._parts.windows.centre_on_axes
        gaps = np.linalg.norm(centres[:, None] - centres, axis=2) / np.sqrt(
            (clusters["size"][:, None] + clusters["size"]) / 2
        )
        between = gaps[clusters["label"][:, None] != clusters["label"]]
        pace = 0.0 if self.is_smooth else float(self._parts.pace[1])
        return float(between.min()) if len(between) else np.nan, pace or np.nan

    @property
    def is_smooth(self) -> bool:
        """Whether consecutive samples are alike, so that the classes keep to their labelled samples."""
        return bool(self._parts.progress["smooth"])

    @property
    def is_learning_its_day(self) -> bool:
        """Whether its labels cover less than a day, and it has not learned much more since."""
        progress, interval = self._parts.progress, self._parts.detector.interval
        return bool(
            0 < progress["labels"] * interval < DAY and progress["learned"] * interval < tuning.FIRST_DAYS * DAY
        )

    @property
    def knows_its_range(self) -> bool:
        has_limits = self._parts.detector.charts.charts[SAMPLE]["limit"] > 0
        return bool(has_limits and self._parts.progress["unfinished"] < _SETTLED_SHARE and not self.is_learning_its_day)
