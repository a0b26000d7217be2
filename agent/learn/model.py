"""The interface between a stream and whichever model serves it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import msgspec
import numpy as np

from agent.compiled import Bytes, Flags, Floats, Floats2, Ints, Ints2
from agent.jobs import Answer, Job
from agent.stored import MOST_CLASSES, require, stored_array

NO_LABEL = -1
NAMED_SENSORS = 3

# Why a sample has, or lacks, a label.
KNOWN, NO_MODEL, NOVEL, TOO_FEW_SENSORS = range(4)


def _full(shape: int | tuple[int, int], value: float, dtype: type) -> np.ndarray:
    """A third of the time of `np.full`, which counts for a lone sample."""
    array: np.ndarray = np.empty(shape, dtype)
    array.fill(value)
    return array


class Rows(NamedTuple):
    """Samples in the model's own column order."""

    values: Floats2  # NaN is missing
    labels: Ints  # the model's class codes, counted from 0, or NO_LABEL
    times: Floats  # epoch seconds, or NaN

    @classmethod
    def unlabelled(cls, values: Floats2) -> Self:
        return cls(values, _full(len(values), NO_LABEL, np.int32), _full(len(values), np.nan, np.float64))


class Verdicts(NamedTuple):
    """What a model made of each row, before it learned from that row."""

    nearest: Ints  # NO_LABEL with no model
    status: Bytes
    certainty: Floats  # 0..1
    misfit: Floats  # distance from what the model knows; above 1 is too far
    learned: Flags
    deviating: Ints2  # for NOVEL rows the columns that deviate most, worst first, padded with -1

    @classmethod
    def blank(cls, count: int) -> Self:
        return cls(
            _full(count, NO_LABEL, np.int32),
            _full(count, NO_MODEL, np.uint8),
            np.zeros(count),
            np.zeros(count),
            np.zeros(count, np.bool_),
            _full((count, NAMED_SENSORS), -1, np.int32),
        )


class ModelRecord(msgspec.Struct, frozen=True):
    """A model as plain data, exact to the bit. It shares no memory with the model."""

    kind: str
    arrays: dict[str, np.ndarray]
    numbers: dict[str, float] = {}


def stored_samples(record: ModelRecord) -> tuple[np.ndarray, np.ndarray]:
    """The `values` and `labels` of the samples that a model remembers."""
    values = stored_array(record.arrays, "values", np.float64, None, None)
    labels = stored_array(record.arrays, "labels", np.int32, len(values))
    require(0 < values.shape[1] <= 1 << 16, "it has no features, or too many")
    require(not np.isinf(values).any(), "a sample is infinite")
    require(((labels >= 0) & (labels < MOST_CLASSES)).all(), "a sample has no valid class")
    return values, labels


class Model(Protocol):
    """Each kind also has `from_record(record, config)`, which raises StateError for arrays that do not fit together."""

    self_labelling: bool  # False freezes it: only labelled rows are learned

    def run(self, rows: Rows, out: Verdicts, start: int, stop: int, patience: int) -> int:
        """Predict, then learn, rows from `start` on, and return the index of the first row not done.

        It returns early after the `patience`-th surprise (a NOVEL row, or a labelled one that it got wrong),
        and when `job` is set. Results do not depend on how the rows are split between calls.
        """

    def judge(self, rows: Rows) -> Verdicts:
        """Predict each row by itself, and change nothing."""

    @property
    def job(self) -> Job | None:
        """Work that must be answered before the next `run`."""

    def answer(self, answer: Answer) -> None: ...

    def shift(self, offset: Floats) -> None:
        """Expect every class `offset` further along each feature."""

    def select_features(self, columns: Sequence[int]) -> None:
        """Keep these columns in this order. -1 adds a feature that has no history yet."""

    def record(self) -> ModelRecord: ...
