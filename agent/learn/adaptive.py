"""The default model: a self-labelling k-NN that follows drift and says when a sample is new to it."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from agent.compiled import Floats
from agent.compiled.pinned import Pinned
from agent.config.learner import LearnerConfig
from agent.jobs import Answer
from agent.learn import adaptive_record
from agent.learn.adaptive_kernels import ALL_ROWS, LABELLED_ROWS, NOTHING, advance
from agent.learn.model import ModelRecord, Rows, Verdicts
from agent.learn.refit import postpone_refit, refit
from agent.learn.regroup import with_cluster, with_slots
from agent.learn.state import (
    COMMON_RATE,
    DRIFT,
    LARGEST_OFFSET,
    LEARNED,
    SHARE,
    SIZE,
    SPELL,
    STEADY_RATE,
    UNTIL_REFIT,
    YOUNG_SINCE,
    Clusters,
    Memory,
    Tuning,
    assemble,
    blind_metric,
    empty_clusters,
    empty_on_axes,
    empty_tracker,
)

DEFAULT_WINDOW = 200


class AdaptiveKnn:
    """Implements `agent.learn.model.Model`."""

    job = None

    def __init__(self, n_features: int, config: LearnerConfig, tuning: Tuning | None = None) -> None:
        self.self_labelling = True
        self._k = config.k
        tuning = tuning or Tuning()
        tracker = empty_tracker(n_features)
        tracker.tally[COMMON_RATE], tracker.tally[STEADY_RATE] = tuning.common_rate, 2 * tuning.common_rate
        tracker.tally[UNTIL_REFIT] = 1
        slots = config.window or DEFAULT_WINDOW
        clusters, on_axes = empty_clusters(0, slots, n_features), empty_on_axes(0, slots, 1)
        self._pinned = Pinned(assemble(clusters, on_axes, blind_metric(n_features), tracker, tuning, config.k))

    @property
    def _memory(self) -> Memory:
        return self._pinned.value

    @property
    def n_features(self) -> int:
        return len(self._memory.tracker.origin)

    @property
    def n_classes(self) -> int:
        return int(self._memory.clusters.label.max(initial=-1)) + 1

    def run(self, rows: Rows, out: Verdicts, start: int, stop: int, patience: int) -> int:
        learns = ALL_ROWS if self.self_labelling else LABELLED_ROWS
        while start < stop and patience > 0:
            start = advance(self._pinned, rows, out, start, stop, patience, learns)
            if start >= 0:
                break
            start, patience = -start, self._memory.work.patience.item()
            if self._memory.tracker.tally[UNTIL_REFIT] > 0:
                self._add_cluster(rows.values[start - 1], rows.labels[start - 1])
                out.learned[start - 1] = True
            elif not postpone_refit(self._memory):
                self._refit(self._memory.clusters)
        return start

    def judge(self, rows: Rows) -> Verdicts:
        out = Verdicts.blank(len(rows.values))
        advance(self._pinned, rows, out, 0, len(rows.values), 0, NOTHING)
        return out

    def answer(self, answer: Answer) -> None:
        raise AssertionError("the adaptive k-NN asks for no jobs")

    def _add_cluster(self, values: Floats, label: int) -> None:
        origin, tally = self._memory.tracker.origin, self._memory.tracker.tally
        values = np.clip(values, -LARGEST_OFFSET, LARGEST_OFFSET)
        np.copyto(origin, values, where=np.isnan(origin))
        tally[YOUNG_SINCE] = tally[LEARNED]
        self._refit(with_cluster(self._memory.clusters, label, (values - origin)[None], 1 / (tally[LEARNED] + 1)))

    def _refit(self, clusters: Clusters) -> None:
        memory = self._memory
        self._pinned = Pinned(refit(clusters, memory.metric, memory.tracker, memory.tuning, self._k))

    def shift(self, offset: Floats) -> None:
        tracker, offset = self._memory.tracker, np.nan_to_num(offset)
        tracker.origin[:] += offset
        self._memory.clusters.mark[:] += offset
        tracker.lasting[:] = tracker.tally[SPELL] = 0

    def select_features(self, columns: Sequence[int]) -> None:
        old, on_axes, metric, tracker, tuning, *_ = self._memory
        added = np.array(columns) < 0

        def pick(array: np.ndarray, fill: float = 0) -> np.ndarray:
            return np.ascontiguousarray(np.where(added, fill, array[..., columns]), array.dtype)

        clusters = old._replace(
            centre=pick(old.centre),
            velocity=pick(old.velocity),
            window=pick(old.window, np.nan),
            mark=pick(old.mark, np.nan),
        )
        metric = metric._replace(
            **{name: pick(getattr(metric, name)) for name in ("weight", "directions", "seasons", "axes")}
        )
        tracker = tracker._replace(
            origin=pick(tracker.origin, np.nan), speed=pick(tracker.speed), lasting=pick(tracker.lasting)
        )
        self._pinned = Pinned(assemble(clusters, on_axes, metric, tracker, tuning, self._k))
        # In another order the same features need no new metric.
        if len(clusters.label) and sorted(columns) != list(range(old.centre.shape[1])):
            tracker.tally[YOUNG_SINCE] = tracker.tally[LEARNED]
            self._refit(clusters)

    def centres(self) -> np.ndarray:
        """For each class, the values now expected of its busiest cluster; NaN for a class with none."""
        clusters = self._memory.clusters
        centres = np.full((self.n_classes, self.n_features), np.nan)
        for c in np.argsort(clusters.stats[:, SHARE], kind="stable"):
            centres[clusters.label[c]] = self._memory.tracker.origin + clusters.centre[c]
        return centres

    def margin(self) -> tuple[float, float]:
        """The gap between the closest classes, and the drift per 100 samples, in noise widths. NaN if unknown."""
        clusters, on_axes, _, tracker, *_ = self._memory
        sizes = clusters.stats[:, SIZE]
        gaps = np.linalg.norm(on_axes.centre[:, None] - on_axes.centre, axis=2) / np.sqrt((sizes[:, None] + sizes) / 2)
        between = gaps[clusters.label[:, None] != clusters.label]
        return float(between.min()) if len(between) else np.nan, float(tracker.tally[DRIFT]) or np.nan

    def record(self) -> ModelRecord:
        return adaptive_record.to_record(self._memory)

    @classmethod
    def from_record(cls, record: ModelRecord, config: LearnerConfig) -> Self:
        memory = adaptive_record.from_record(record, config.k)
        model = cls(len(memory.tracker.origin), config)
        if len(memory.clusters.label):
            slots, model._pinned = model._memory.clusters.window.shape[1], Pinned(memory)
            if slots != memory.clusters.window.shape[1]:
                model._refit(with_slots(memory.clusters, slots))
        return model
