"""An operating mode: a model, the names of its features and classes, and how it has done."""

import itertools
import sys
from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np

from agent import tuning
from agent.compiled import as_floats
from agent.config.durations import HOUR
from agent.config.stream import StreamConfig
from agent.detect.cleaning import mean_of_seen
from agent.jobs import Answer
from agent.learn.adaptive import AdaptiveKnn
from agent.learn.forest import Forest
from agent.learn.model import KNOWN, NO_LABEL, NO_MODEL, ModelRecord, Rows, Verdicts
from agent.messages.commands import MAX_CLASSES, Metrics
from agent.messages.predictions import UNKNOWN
from agent.reuse.block import Block, columns_of
from agent.reuse.kinds import AnyModel, class_centres, load_model, new_model
from agent.stored import require

ENDLESS = sys.maxsize  # as a model's patience
WEEK_HOURS = 168


class Scores(msgspec.Struct, frozen=True):
    """How labelled samples were predicted, each before it was learned. Every array has a count for each class."""

    labelled: np.ndarray
    asked: np.ndarray  # leaves out each class's first label, and those that came before there was a model
    predicted: np.ndarray
    right: np.ndarray

    @classmethod
    def blank(cls) -> Self:
        return cls(*(np.zeros(MAX_CLASSES, np.int64) for _ in range(4)))

    def copy(self) -> Self:
        return type(self)(*(counts.copy() for counts in msgspec.structs.astuple(self)))

    def add(self, labels: np.ndarray, nearest: np.ndarray) -> None:
        asked = (labels >= 0) & (nearest >= 0)
        if not self.labelled[labels[labels >= 0]].all():
            codes, first = np.unique(labels, return_index=True)
            asked[first[self.labelled[codes] == 0]] = False
        found = labels[labels >= 0], labels[asked], nearest[asked], labels[asked & (labels == nearest)]
        for counts, codes in zip(msgspec.structs.astuple(self), found, strict=True):
            counts += np.bincount(codes, minlength=MAX_CLASSES)

    @property
    def error_rate(self) -> float:
        return float(1 - self.right.sum() / max(self.asked.sum(), 1))

    @property
    def metrics(self) -> Metrics | None:
        asked, predicted, right = (counts[self.asked > 0] for counts in (self.asked, self.predicted, self.right))
        if not len(asked):
            return None
        shares = right.sum() / asked.sum(), (right / np.maximum(predicted, 1)).mean(), (right / asked).mean()
        return Metrics(*(round(float(share), 4) for share in shares))


class ModeRecord(msgspec.Struct, frozen=True):
    name: str
    features: tuple[str, ...]
    classes: tuple[str, ...]
    model: ModelRecord
    scores: Scores
    labelled_hours: bytes = b""  # 1 for each hour of the week that has had a label; empty if that was not kept

    @property
    def label_counts(self) -> dict[str, int]:
        return dict(zip(self.classes, self.scores.labelled.tolist(), strict=False))


class Mode:
    def __init__(self, name: str, features: tuple[str, ...], model: AnyModel) -> None:
        self.name, self.features, self.model = name, features, model
        self.classes: tuple[str, ...] = ()
        self.codes: dict[str | None, int] = {None: NO_LABEL}
        self.forget_scores()

    def forget_scores(self) -> None:
        self.scores, self.labelled_hours = Scores.blank(), bytearray(WEEK_HOURS)

    @classmethod
    def blank(cls, name: str, features: tuple[str, ...], config: StreamConfig) -> Self:
        return cls(name, features, new_model(len(features), config))

    @classmethod
    def from_record(cls, record: ModeRecord, features: tuple[str, ...], config: StreamConfig) -> Self:
        """A copy that reads these features. Raises StateError if the record's parts do not fit together."""
        mode, classes = cls(record.name, record.features, load_model(record.model, config)), record.classes
        width = len(record.features)
        require(mode.model.n_features == width == len(set(record.features)), "its features do not match its arrays")
        require(mode.model.n_classes <= len(classes) == len(set(classes)), "its classes do not match its arrays")
        require(len(classes) <= MAX_CLASSES and UNKNOWN not in classes, "its classes are not valid")
        for counts in msgspec.structs.astuple(record.scores):
            sound = counts.shape == (MAX_CLASSES,) and counts.dtype == np.int64
            require(sound and ((counts >= 0) & (counts < 2**53)).all(), "its counts do not match its classes")
        require(len(record.labelled_hours) in (0, WEEK_HOURS), "its labelled hours are not those of a week")
        mode.classes, mode.scores, mode.labelled_hours = classes, record.scores.copy(), bytearray(record.labelled_hours)
        mode.codes |= {name: code for code, name in enumerate(classes)}
        mode.select_features(features)
        return mode

    def record(self) -> ModeRecord:
        hours = bytes(self.labelled_hours)
        return ModeRecord(self.name, self.features, self.classes, self.model.record(), self.scores.copy(), hours)

    def select_features(self, features: tuple[str, ...]) -> None:
        if features != self.features:
            self.model.select_features(columns_of(features, self.features))
            self.features = features

    # Classes

    def add_class(self, name: str) -> None:
        if len(self.classes) < MAX_CLASSES:
            self.codes[name] = len(self.classes)
            self.classes += (name,)

    def encode(self, labels: Sequence[str | None]) -> np.ndarray:
        """A label that is not one of the classes counts as none."""
        return np.fromiter(map(self.codes.get, labels, itertools.repeat(NO_LABEL)), np.int32, len(labels))

    @property
    def label_count(self) -> int:
        return int(self.scores.labelled.sum())

    def labels_of(self, name: str) -> int:
        return int(self.scores.labelled[self.codes[name]]) if name in self.codes else 0

    def resting_class(self, alarms: Sequence[str]) -> str | None:
        """The class that the plant rests in: `normal`, or else one with most of the labels that raise no alarm."""
        calm = {name: self.labels_of(name) for name in self.classes if name not in alarms}
        named = (name for name in calm if name.casefold() == "normal")
        return next(named, next((name for name in calm if 2 * calm[name] >= sum(calm.values())), None))

    def centres(self) -> np.ndarray:
        return class_centres(self.model, len(self.classes))

    @property
    def is_ready(self) -> bool:
        """Whether it has had enough labels to give any."""
        if self.scores.asked.any():  # it has given one; this spares a command such as `pool list` the kernels
            return True
        return bool(self.judge(np.full((1, len(self.features)), np.nan)).status[0] != NO_MODEL)

    @property
    def is_smooth(self) -> bool:
        return isinstance(self.model, AdaptiveKnn) and self.model.is_smooth

    # Samples

    def judge(self, values: np.ndarray) -> Verdicts:
        return self.model.judge(Rows.unlabelled(np.ascontiguousarray(values)))

    def judge_line(self, pixels: np.ndarray) -> Verdicts:
        """Of any float type. It need not name the deviating features."""
        if isinstance(self.model, AdaptiveKnn):
            return self.model.judge_many(pixels, tuning.WIDEST_EDGE)
        return self.judge(as_floats(pixels))

    def hides_a_change(self, values: np.ndarray, nearest: np.ndarray, alarms: Sequence[str]) -> bool:
        """Whether samples that it would all give the all-clear share an offset, as a small leak gives them."""
        code = self.codes[self.resting_class(alarms)]
        if not isinstance(self.model, AdaptiveKnn) or (nearest != code).any():
            return False
        return self.model.misfit_of_mean(values, code) > 1

    def knows_move(self, levels: np.ndarray, pull: np.ndarray) -> bool:
        """Whether the second level is another class, or another state that labels have shown, with a gap between.

        `pull` measures the move in a sample.
        """
        verdicts = self.judge(levels)
        if verdicts.status[1] != KNOWN or not isinstance(self.model, AdaptiveKnn):
            return False
        way = (
            np.nan_to_num(self.model.labelled_samples() - levels[0])
            @ pull
            / (np.nan_to_num(levels[1] - levels[0]) @ pull + 1e-300)
        )
        between, there = np.histogram(way, [0.25, 0.75, 1.25])[0]
        return bool(verdicts.nearest[0] != verdicts.nearest[1] or there > 4 * between + 5)

    def run(self, rows: Rows, out: Verdicts, start: int, stop: int, patience: int, labelled: bool) -> int:
        """`Model.run`, with the score kept. Live and past samples alike go through here."""
        done = self.model.run(rows, out, start, stop, patience)
        if labelled:
            self.scores.add(rows.labels[start:done], out.nearest[start:done])
            if 0 in self.labelled_hours:
                self._note_hours(rows.times[start:done][rows.labels[start:done] >= 0])
        return done

    def _note_hours(self, times: np.ndarray) -> None:
        np.frombuffer(self.labelled_hours, np.uint8)[(times[times == times] / HOUR).astype(np.int64) % WEEK_HOURS] = 1

    def teach(self, block: Block) -> Verdicts:
        """Run over past samples. A forest is fitted once afterwards, so that the worker is not needed meanwhile."""
        for name in dict.fromkeys(block.labels):
            if name is not None and name not in self.codes:
                self.add_class(name)
        rows, out, done = Rows(block.values, self.encode(block.labels), block.times), Verdicts.blank(len(block)), 0
        for stop in (*(np.flatnonzero(np.diff(block.held)) + 1).tolist(), len(block)):
            while done < stop:
                if self.model.job is not None:
                    self.model.answer(Answer(error="put off"))
                self.model.self_labelling = not block.held[done]
                done = self.run(rows, out, done, stop, ENDLESS, labelled=True)
        return out

    def fit_now(self) -> None:
        """Do not wait for a full block of labels."""
        if isinstance(self.model, Forest):
            self.model.request_fit()

    # Drift, which one mode after another follows and hands on

    def drift(self) -> np.ndarray:
        return self.model.drift() if isinstance(self.model, AdaptiveKnn) else np.zeros(len(self.features))

    def offset_of(self, block: Block, alarms: Sequence[str]) -> np.ndarray:
        """How far samples lie from their classes: the resting class's, if there are any, as faults vary more."""
        codes, resting = self.encode(block.labels), self.codes[self.resting_class(alarms)]
        if not any(block.labels):
            codes = self.judge(block.values).nearest
        rows = codes == resting if resting >= 0 and (codes == resting).any() else codes >= 0
        if not rows.any():
            return np.zeros(len(self.features))
        return np.asarray(np.nan_to_num(mean_of_seen(block.values[rows] - self.centres()[codes[rows]])))

    def drift_at(self, block: Block, alarms: Sequence[str]) -> np.ndarray:
        """The drift when these samples came. Unlike `drift`, it has none of the tracker's lag and jitter."""
        if self.is_smooth or not isinstance(self.model, AdaptiveKnn):
            return self.drift()
        return np.asarray(self.drift() + self.offset_of(block, alarms))

    def follow(self, drift: np.ndarray) -> None:
        """Move every class to where that much drift has taken it."""
        if isinstance(self.model, AdaptiveKnn):
            self.model.follow(drift - self.model.drift())

    def doubt_level(self, step: np.ndarray, unfollowed: int) -> None:
        if isinstance(self.model, AdaptiveKnn):
            self.model.doubt_level(step, unfollowed)

    def resume(self, drift: np.ndarray) -> None:
        """A change is no longer taken off its samples, and so much of it was drift. It was never known exactly."""
        if isinstance(self.model, AdaptiveKnn) and not self.is_smooth:
            self.model.follow(drift)
            self.model.doubt_level(np.zeros_like(drift), 0, tuning.CHANGE_SLACK)

    def take_over(self, drift: np.ndarray) -> None:
        """Count on from that much drift, with the classes staying where they are."""
        before = self.drift()
        self.follow(drift)
        self.model.shift(before - self.drift())
