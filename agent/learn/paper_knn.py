"""The self-labelling k-NN of Vaquet et al. (ESANN 2024) as published: one window, plain distances, no `unknown`."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from agent.compiled import Floats
from agent.config.learner import LearnerConfig
from agent.jobs import Answer, FitThreshold, Job
from agent.learn.model import ModelRecord, Rows, Verdicts, stored_samples
from agent.learn.paper_kernels import C1, C2, C3, SCORED, STORED, VOTE, Rule, Window, judge_window, run_window
from agent.learn.schedule_kernels import DUE, FRESH, new_schedule, note_answer, stored_schedule
from agent.stored import require, selected_columns, stored_array

KIND = "paper"
DEFAULT_WINDOW = 50

_SCORES = {"none": VOTE, "naive": VOTE, "c1": C1, "c2": C2, "c3": C3}
_SCORES_KEPT = 1000  # the tree sees this many of the latest labelled samples
_GROWTH_PER_FIT = 4  # and is refitted once one in this many is new


class PaperKnn:
    def __init__(self, n_features: int, config: LearnerConfig) -> None:
        size = config.window or DEFAULT_WINDOW
        self.self_labelling = True
        self._score = _SCORES[config.method]
        self._fits_tree = self._score != VOTE and config.threshold == "tree"
        if self._score == VOTE:
            self._threshold = -math.inf if config.method == "naive" else math.inf
        else:
            self._threshold = math.inf if config.threshold == "tree" else float(config.threshold)
        self._window = Window(
            values=np.zeros((size, n_features)),
            labels=np.zeros(size, np.int32),
            scores=np.zeros(_SCORES_KEPT),
            was_right=np.zeros(_SCORES_KEPT, np.bool_),
            counts=np.zeros(2, np.int64),
            schedule=new_schedule(),
            distances=np.zeros(size),
            neighbours=np.zeros(config.k, np.int32),
        )
        self._labels_per_fit = 1

    @property
    def n_features(self) -> int:
        return int(self._window.values.shape[1])

    @property
    def n_classes(self) -> int:
        return int(self._oldest_first(self._window.labels, STORED).max(initial=-1)) + 1

    def run(self, rows: Rows, out: Verdicts, start: int, stop: int, patience: int) -> int:
        assert rows.values.shape[1] == self.n_features
        if self.self_labelling:
            rule = Rule(self._score, self._threshold, self._labels_per_fit if self._fits_tree else 0)
        else:
            rule = Rule(self._score, math.inf, 0)
        return run_window(self._window, rule, rows, out, start, stop, patience)

    def judge(self, rows: Rows) -> Verdicts:
        assert rows.values.shape[1] == self.n_features
        out = Verdicts.blank(len(rows.values))
        judge_window(self._window, self._score, rows.values, out)
        return out

    @property
    def job(self) -> Job | None:
        window = self._window
        if not window.schedule[DUE]:
            return None
        return FitThreshold(self._oldest_first(window.scores, SCORED), self._oldest_first(window.was_right, SCORED))

    def answer(self, answer: Answer) -> None:
        note_answer(self._window.schedule, failed=answer.error is not None)
        if answer.error is None:
            self._threshold = float(answer.arrays["threshold"][0])
            self._labels_per_fit = max(min(int(self._window.counts[SCORED]), _SCORES_KEPT) // _GROWTH_PER_FIT, 1)

    def shift(self, offset: Floats) -> None:
        self._window.values[:] += np.nan_to_num(offset)

    def select_features(self, columns: Sequence[int]) -> None:
        self._window = self._window._replace(values=selected_columns(self._window.values, np.asarray(columns)))

    def record(self) -> ModelRecord:
        window = self._window
        arrays = {
            "values": self._oldest_first(window.values, STORED),
            "labels": self._oldest_first(window.labels, STORED),
            "scores": self._oldest_first(window.scores, SCORED),
            "was_right": self._oldest_first(window.was_right, SCORED),
            "schedule": window.schedule.copy(),
        }
        numbers = {"score": float(self._score), "k": float(len(window.neighbours))}
        if self._fits_tree:
            numbers |= {"threshold": self._threshold, "labels_per_fit": float(self._labels_per_fit)}
        return ModelRecord(KIND, arrays, numbers)

    @classmethod
    def from_record(cls, record: ModelRecord, config: LearnerConfig) -> Self:
        values, labels = stored_samples(record)
        model = cls(values.shape[1], config)
        window = model._window
        values, labels = values[-len(window.labels) :], labels[-len(window.labels) :]
        if (record.numbers.get("score"), record.numbers.get("k")) == (model._score, config.k):
            window.values[: len(labels)], window.labels[: len(labels)] = values, labels
            window.counts[STORED] = len(labels)
            model._restore_tree(record)
        else:
            # The stored scores are on another scale. Learning the window again gives the tree new ones.
            count = len(labels)
            model.run(Rows(values, labels, np.full(count, np.nan)), Verdicts.blank(count), 0, count, count + 1)
        return model

    def _restore_tree(self, record: ModelRecord) -> None:
        window = self._window
        scores = stored_array(record.arrays, "scores", np.float64, None)
        require(len(scores) <= _SCORES_KEPT and (np.abs(scores) <= 1).all(), "its certainty scores are out of range")
        window.scores[: len(scores)] = scores
        window.was_right[: len(scores)] = stored_array(record.arrays, "was_right", np.bool_, len(scores))
        window.counts[SCORED] = len(scores)
        if self._fits_tree and "threshold" in record.numbers:
            labels_per_fit = record.numbers.get("labels_per_fit", 0)
            require(1 <= labels_per_fit <= _SCORES_KEPT, "its count of labels is out of range")
            self._threshold, self._labels_per_fit = record.numbers["threshold"], int(labels_per_fit)
            window.schedule[:] = stored_schedule(record)
        else:
            window.schedule[FRESH] = len(scores)

    def _oldest_first(self, ring: np.ndarray, counter: int) -> np.ndarray:
        count = int(self._window.counts[counter])
        return np.roll(ring, -count, axis=0) if count > len(ring) else ring[:count].copy()
