"""Samples that a model is taught from or tried on, with their labels as text."""

from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np


class Block(msgspec.Struct, frozen=True):
    values: np.ndarray  # rows x features
    times: np.ndarray
    labels: list[str | None]
    held: np.ndarray  # True where a row must not be self-labelled

    def __len__(self) -> int:
        return len(self.labels)

    def pick(self, rows: Sequence[int] | np.ndarray) -> Self:
        return type(self)(self.values[rows], self.times[rows], [self.labels[row] for row in rows], self.held[rows])

    def latest_of(self, classes: Sequence[str], per_class: int) -> Self:
        """The latest rows of each of these classes, in time order."""
        labels = np.array(self.labels, object)
        return self.pick(sorted(row for name in classes for row in np.flatnonzero(labels == name)[-per_class:]))

    def followed_by(self, later: Self) -> Self:
        return type(self)(
            np.concatenate([self.values, later.values]),
            np.concatenate([self.times, later.times]),
            self.labels + later.labels,
            np.concatenate([self.held, later.held]),
        )

    def with_values(self, values: np.ndarray) -> Self:
        return msgspec.structs.replace(self, values=values)


def majority(block: int) -> int:
    return block // 2 + 1


def several(block: int) -> int:
    """Enough new samples for a quiet look at the pool. Where modes overlap, most of a block never is new."""
    return max(majority(block) // 2, 2)


def columns_of(wanted: Sequence[str], present: Sequence[str]) -> list[int]:
    """Where each wanted feature is among those present, or -1."""
    column = {name: index for index, name in enumerate(present)}
    return [column.get(name, -1) for name in wanted]


def by_name(values: np.ndarray, present: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
    """The columns of the wanted features, with NaN for any that is not present."""
    if present == wanted:
        return values
    padded = np.concatenate([values, np.full((*values.shape[:-1], 1), np.nan)], axis=-1)
    return np.ascontiguousarray(padded[..., columns_of(wanted, present)])
