"""What a stream hands back. Predictions stay in arrays until somebody needs them as messages."""

import functools
import math
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import count, repeat
from typing import Any, Self

import msgspec
import numpy as np

from agent.learn.model import KNOWN, NO_MODEL, NOVEL, TOO_FEW_SENSORS
from agent.messages.commands import Response
from agent.messages.events import Event, Reason
from agent.messages.predictions import UNKNOWN, LinePrediction, Prediction, State
from agent.samples import Excerpt, ReadingId

REASONS: dict[int, Reason] = {NO_MODEL: "no_model", NOVEL: "novel", TOO_FEW_SENSORS: "too_few_sensors"}
THIN_COVERAGE = 0.75  # a period with less than this share of its readings is marked, and not self-labelled

_CERTAINTY_STEPS = 10_000
_MOMENTS = msgspec.json.Decoder(list[datetime | None], strict=False)


def moment(time: float) -> datetime | None:
    return None if math.isnan(time) else datetime.fromtimestamp(time, UTC)


def _moments(times: np.ndarray) -> list[datetime | None]:
    """`moment` for many, in a third of the time: as JSON, NaN is null and a number is epoch seconds."""
    return _MOMENTS.decode(msgspec.json.encode(times.tolist()))


@functools.cache
def _certainties() -> np.ndarray:
    return (np.arange(_CERTAINTY_STEPS + 1) / _CERTAINTY_STEPS).astype(object)


class CodedLine(msgspec.Struct, frozen=True, array_like=True):
    """A line's prediction in four bytes a pixel, a sixth of its JSON."""

    seq: int
    time: float
    model: str | None
    id: ReadingId | None
    classes: tuple[str, ...]
    nearest: bytes
    status: bytes
    certainty: bytes

    def message(self) -> LinePrediction:
        names, codes = np.array([*self.classes, UNKNOWN, None], object), np.frombuffer(self.nearest, np.int8)
        labels = names.take(np.where(np.frombuffer(self.status, np.uint8), -2, codes))  # KNOWN is 0
        certainty = _certainties().take(np.frombuffer(self.certainty, "<u2")).tolist()
        nearest = names.take(codes).tolist()
        return LinePrediction(self.seq, moment(self.time), labels.tolist(), nearest, certainty, self.model, self.id)


class Predictions(msgspec.Struct, frozen=True):
    """Consecutive samples that one model judged, a row each."""

    seq: int  # of the first row
    model: str | None
    classes: tuple[str, ...]
    features: tuple[str, ...]
    times: np.ndarray
    values: np.ndarray  # NaN for a sensor that was missing
    nearest: np.ndarray  # indexes `classes`; -1 with no model
    status: np.ndarray  # KNOWN, or why the label is `unknown`
    certainty: np.ndarray
    learned: np.ndarray
    deviating: np.ndarray  # indexes `features`, padded with -1
    ids: list[ReadingId | None] | None = None
    coverage: np.ndarray | None = None
    line: bool = False
    excerpt: Excerpt | None = None  # of a line

    def __len__(self) -> int:
        return len(self.times)

    def labels(self) -> list[str]:
        names = (*self.classes, UNKNOWN)
        return [names[code] for code in np.where(self.status == KNOWN, self.nearest, -1).tolist()]

    def deviating_at(self, row: int) -> tuple[str, ...]:
        return tuple(self.features[column] for column in self.deviating[row].tolist() if column >= 0)

    def missing_at(self, row: int) -> tuple[str, ...]:
        return tuple(self.features[column] for column in np.isnan(self.values[row]).nonzero()[0].tolist())

    def coded(self) -> CodedLine:
        steps = (self.certainty * _CERTAINTY_STEPS + 0.5).astype("<u2")
        codes = self.nearest.astype(np.int8).tobytes(), self.status.tobytes(), steps.tobytes()
        return CodedLine(
            self.seq, self.times.item(0), self.model, self.ids[0] if self.ids else None, self.classes, *codes
        )

    def messages(self) -> list[Prediction] | list[LinePrediction]:
        if self.line:
            return [self.coded().message()]
        certainty = [int(value * _CERTAINTY_STEPS + 0.5) / _CERTAINTY_STEPS for value in self.certainty.tolist()]
        names = (*self.classes, None)
        nearest = [names[code] for code in self.nearest.tolist()]

        # Nearly all rows are plain, so they are made column by column, and the rest are made again.
        times, learned, ids = _moments(self.times), self.learned.tolist(), self.ids or repeat(None)
        labels: list[Any] = nearest
        messages = list(
            map(Prediction, count(self.seq), times, labels, nearest, certainty, learned, repeat(self.model), ids)
        )
        gaps = np.isnan(self.values)
        if self.coverage is not None or any(self.status.tolist()) or np.count_nonzero(gaps):  # KNOWN is 0
            thin = False if self.coverage is None else self.coverage < THIN_COVERAGE
            for row in np.flatnonzero((self.status != KNOWN) | gaps.any(axis=1) | thin).tolist():
                messages[row] = self._with_remarks(messages[row], row)
        return messages

    def _with_remarks(self, plain: Prediction, row: int) -> Prediction:
        status, coverage = self.status.item(row), 1.0 if self.coverage is None else self.coverage.item(row)
        return msgspec.structs.replace(
            plain,
            label=plain.label if status == KNOWN else UNKNOWN,
            model=None if status == NO_MODEL else self.model,
            reason=REASONS.get(status),
            deviating=() if status == KNOWN else self.deviating_at(row),
            missing=self.missing_at(row),
            coverage=round(coverage, 3) if coverage < THIN_COVERAGE else None,
        )

    @classmethod
    def as_line(cls, pieces: Sequence[Self]) -> Self:
        """Join the pieces of a camera line. If the model was swapped within it, the line names the later one."""
        if len(pieces) == 1:
            return msgspec.structs.replace(pieces[0], line=True)
        classes = tuple(dict.fromkeys(name for piece in pieces for name in piece.classes))
        nearest = [np.array([*map(classes.index, piece.classes), -1], np.int32)[piece.nearest] for piece in pieces]
        joined = {
            field: np.concatenate([getattr(piece, field) for piece in pieces])
            for field in ("times", "values", "status", "certainty", "learned", "deviating")
        }
        return msgspec.structs.replace(
            pieces[0], model=pieces[-1].model, classes=classes, nearest=np.concatenate(nearest), line=True, **joined
        )


Output = Predictions | Event | State | Response
