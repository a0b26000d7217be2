"""An operating mode: a model, the names of its features and classes, and how it has done."""

import itertools
import sys
from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np

from agent.config.stream import StreamConfig
from agent.jobs import Answer
from agent.learn.forest import Forest
from agent.learn.model import KNOWN, NO_LABEL, NO_MODEL, ModelRecord, Rows, Verdicts
from agent.learn.stored import require
from agent.messages.commands import MAX_CLASSES, Metrics
from agent.messages.predictions import UNKNOWN
from agent.reuse.block import Block, by_name, columns_of
from agent.reuse.kinds import AnyModel, class_centres, load_model, new_model
from agent.reuse.score_kernels import ASKED, COLUMNS, LABELLED, PREDICTED, RIGHT, add_scores

ENDLESS = sys.maxsize  # as a model's patience


class ModeRecord(msgspec.Struct, frozen=True):
    name: str
    features: tuple[str, ...]
    classes: tuple[str, ...]
    model: ModelRecord
    scores: np.ndarray  # a row per class
    anchor: np.ndarray  # the class centres when `travelled` was noted
    travelled: np.ndarray  # per feature, the stream's drift up to then

    @property
    def label_counts(self) -> dict[str, int]:
        return dict(zip(self.classes, self.scores[:, LABELLED].astype(int).tolist(), strict=True))

    @property
    def metrics(self) -> Metrics | None:
        asked, predicted, right = self.scores[self.scores[:, ASKED] > 0][:, [ASKED, PREDICTED, RIGHT]].T
        if not len(asked):
            return None
        shares = right.sum() / asked.sum(), (right / np.maximum(predicted, 1)).mean(), (right / asked).mean()
        return Metrics(*(round(float(share), 4) for share in shares))


class Mode:
    def __init__(self, name: str, features: tuple[str, ...], model: AnyModel) -> None:
        self.name, self.features, self.model = name, features, model
        self.classes: tuple[str, ...] = ()
        self.codes: dict[str | None, int] = {None: NO_LABEL}
        self.scores = np.zeros((0, COLUMNS))
        self._anchor = np.empty((0, len(features)))
        self._travelled = np.zeros(len(features))

    @classmethod
    def blank(cls, name: str, features: tuple[str, ...], config: StreamConfig) -> Self:
        return cls(name, features, new_model(len(features), config))

    @classmethod
    def from_record(cls, record: ModeRecord, features: tuple[str, ...], config: StreamConfig) -> Self:
        """A copy that reads these features. Raises StateError if the record's parts do not fit together."""
        mode = cls(record.name, record.features, load_model(record.model, config))
        width, classes = len(record.features), record.classes
        require(mode.model.n_features == width == len(set(record.features)), "its features do not match its arrays")
        require(mode.model.n_classes <= len(classes) == len(set(classes)), "its classes do not match its arrays")
        require(len(classes) <= MAX_CLASSES and UNKNOWN not in classes, "its classes are not valid")
        require(
            record.scores.shape == (len(classes), COLUMNS)
            and ((record.scores >= 0) & (record.scores < 2**53)).all()
            and record.anchor.shape[1:] == record.travelled.shape == (width,)
            and len(record.anchor) <= len(classes)
            and record.scores.dtype == record.anchor.dtype == record.travelled.dtype == np.float64
            and np.isfinite(record.travelled).all(),
            "its counts do not match its classes and features",
        )
        mode.classes, mode.scores = classes, record.scores.copy()
        mode.codes |= {name: code for code, name in enumerate(classes)}
        mode._anchor, mode._travelled = record.anchor, record.travelled
        mode.select_features(features)
        return mode

    def record(self) -> ModeRecord:
        model = self.model.record()
        return ModeRecord(
            self.name, self.features, self.classes, model, self.scores.copy(), self._anchor, self._travelled
        )

    def select_features(self, features: tuple[str, ...]) -> None:
        if features != self.features:
            self.model.select_features(columns_of(features, self.features))
            self._anchor = by_name(self._anchor, self.features, features)
            self._travelled = np.nan_to_num(by_name(self._travelled, self.features, features))
            self.features = features

    def add_class(self, name: str) -> None:
        if len(self.classes) < MAX_CLASSES:
            self.codes[name] = len(self.classes)
            self.classes += (name,)
            self.scores = np.vstack([self.scores, np.zeros(COLUMNS)])

    def encode(self, labels: Sequence[str | None]) -> np.ndarray:
        """A label that is not one of the classes counts as none."""
        return np.fromiter(map(self.codes.get, labels, itertools.repeat(NO_LABEL)), np.int32, len(labels))

    @property
    def label_count(self) -> int:
        return int(self.scores[:, LABELLED].sum())

    def labels_of(self, name: str) -> int:
        return int(self.scores[self.codes[name], LABELLED]) if name in self.codes else 0

    @property
    def error_rate(self) -> float:
        return float(1 - self.scores[:, RIGHT].sum() / max(self.scores[:, ASKED].sum(), 1))

    @property
    def is_ready(self) -> bool:
        """Whether it has had enough labels to give any."""
        if self.scores[:, ASKED].any():  # it has given one; this spares a command such as `pool list` the kernels
            return True
        probe = Block(np.full((1, len(self.features)), np.nan), np.full(1, np.nan), [None], np.ones(1, np.bool_))
        return bool(self.judge(probe).status[0] != NO_MODEL)

    def usual_class(self, alarms: Sequence[str]) -> str | None:
        """The class that the plant rests in: `normal`, or else one with most of the labels that raise no alarm."""
        calm = {name: self.labels_of(name) for name in self.classes if name not in alarms}
        named = (name for name in calm if name.casefold() == "normal")
        return next(named, next((name for name in calm if 2 * calm[name] >= sum(calm.values())), None))

    def judge(self, block: Block) -> Verdicts:
        return self.model.judge(Rows(block.values, self.encode(block.labels), block.clock))

    def teach(self, block: Block) -> Verdicts:
        """Run over past samples. A forest is fitted once afterwards, so that the worker is not needed meanwhile."""
        for name in dict.fromkeys(block.labels):
            if name is not None and name not in self.codes:
                self.add_class(name)
        rows, out = Rows(block.values, self.encode(block.labels), block.clock), Verdicts.blank(len(block))
        done = 0
        for stop in (*(np.flatnonzero(np.diff(block.held)) + 1).tolist(), len(block)):
            while done < stop:
                if self.model.job is not None:
                    self.model.answer(Answer(error="put off"))
                self.model.self_labelling = not block.held[done]
                done = self.model.run(rows, out, done, stop, ENDLESS)
        add_scores(rows.labels, out.nearest, 0, len(block), self.scores)
        return out

    def fit_now(self) -> None:
        """Do not wait for a full block of labels."""
        if isinstance(self.model, Forest):
            self.model.request_fit()

    def centres(self) -> np.ndarray:
        return class_centres(self.model, len(self.classes))

    def travel(self) -> np.ndarray:
        """How far each sensor has drifted since commissioning, as followed by one mode after another."""
        if not len(self._anchor):
            return self._travelled
        codes = np.arange(len(self._anchor))
        return self._travel_of(self.centres()[codes], codes, self.scores[codes, LABELLED])

    def travel_by(self, recent: Block) -> list[np.ndarray]:
        """The same by the classes seen lately, as an absent one may lag: by their centres, and by the samples."""
        verdicts = self.judge(recent)
        rows = (verdicts.status == KNOWN) & (verdicts.nearest < len(self._anchor))
        codes, weights = verdicts.nearest[rows], np.ones(rows.sum())
        if not len(codes):
            return [self.travel()]
        return [self._travel_of(places, codes, weights) for places in (self.centres()[codes], recent.values[rows])]

    def _travel_of(self, places: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        moves = places - self._anchor[codes]
        total = weights @ np.isfinite(moves)
        return np.asarray(self._travelled + _finite(weights @ _finite(moves) / np.maximum(total, 1)))

    def take_over(self, travel: np.ndarray) -> None:
        """Count drift on from `travel`, and from where the classes are now."""
        self._travelled, self._anchor = travel, self.centres()

    def anchor_at(self, first: Block) -> None:
        """Count drift from the mode's first samples instead: a young model's classes move as they settle."""
        self._anchor = self.centres()
        self._anchor = self._anchor + self.travel_by(first)[-1] - self._travelled

    def shift(self, offset: np.ndarray, *, drift: bool = False) -> None:
        """Move every class."""
        offset = _finite(offset)
        self.model.shift(offset)
        if not drift:
            self._anchor = self._anchor + offset


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0.0)
