"""What happened to a stream, in bounded size: all that a report is drawn from, be it of a file or of a daemon."""

import math
from datetime import datetime

import msgspec
import numpy as np

from agent.messages.changes import ChangeEnded, ChangeEvent, Ending, OpenChange
from agent.messages.labels import LabelCheck
from agent.messages.predictions import State

_FEWEST_ROWS, _MOST_ROWS = 64, 1 << 15
_SAMPLES, _TIMED, _TIME, _UNKNOWN, _RESTING, _TALLIES = range(6)


class Trace(msgspec.Struct, frozen=True):
    """Each row is the mean of some consecutive samples."""

    seqs: np.ndarray
    times: np.ndarray  # epoch seconds, or NaN
    values: np.ndarray  # rows x features; NaN is missing
    unknown: np.ndarray  # the share that a model called `unknown`
    resting: np.ndarray  # the share in the class that the plant rests in, or in any if there is no such class


class ChangeRecord(msgspec.Struct, frozen=True):
    told: OpenChange  # as last told
    found: datetime | None = None
    ended: datetime | None = None
    cause: Ending | None = None  # None while it is open


def recorded(event: ChangeEvent) -> ChangeRecord:
    fields = {name: getattr(event, name) for name in ("change", "since", "onset", "offsets", "matches")}
    told = OpenChange(**fields, acknowledged=False)
    return ChangeRecord(told, None, event.ts, event.cause) if isinstance(event, ChangeEnded) else ChangeRecord(told)


class Spell(msgspec.Struct, frozen=True):
    """Of `unknown`, between two samples."""

    first: int
    last: int | None  # None while it lasts
    deviating: tuple[str, ...] = ()


class Spectrum(msgspec.Struct):
    """Of the pixels that are nearest to one class, and were either predicted as it or `unknown`."""

    nearest: str
    is_unknown: bool
    pixels: int
    sums: np.ndarray
    counts: np.ndarray  # for each band, of the pixels that had it


class Story(msgspec.Struct, frozen=True, kw_only=True):
    features: tuple[str, ...]
    samples: Trace  # with no columns for a camera
    first: int  # sample
    end: int
    span: tuple[float, float]  # the earliest and the latest time, or NaN
    changes: list[ChangeRecord]
    spells: list[Spell]
    swaps: list[int]  # the samples at which another model took over
    spectra: list[Spectrum]
    resting: str | None
    # Only of a daemon's stream, whose history is short:
    means: list[Trace] = []  # of hours and of days, which reach further back and still hold acknowledged changes
    labelled: np.ndarray | None = None  # samples that the model learned from
    centres: dict[str, np.ndarray] = {}  # of a camera's classes
    state: State | None = None
    labels: LabelCheck | None = None


class Tracer:
    """Makes a trace of at most so many `cells`, by joining neighbouring rows whenever they run out."""

    def __init__(self, features: int, cells: int) -> None:
        self._rows = min(max(cells // max(features, 1), _FEWEST_ROWS), _MOST_ROWS) // 2 * 2
        self._sums = np.zeros((self._rows, _TALLIES + 2 * features))
        self._width, self._count = 1, 0
        self.span = math.nan, math.nan

    def add(self, times: np.ndarray, values: np.ndarray, unknown: np.ndarray, resting: np.ndarray) -> None:
        start, self._count = self._count, self._count + len(times)
        self.span = (
            float(np.fmin.reduce(times, initial=self.span[0])),
            float(np.fmax.reduce(times, initial=self.span[1])),
        )
        while self._count > self._width * self._rows:
            self._sums[: self._rows // 2] = self._sums[::2] + self._sums[1::2]
            self._sums[self._rows // 2 :], self._width = 0, 2 * self._width
        rows, firsts = np.unique(np.arange(start, self._count) // self._width, return_index=True)
        tallies = np.ones(len(times)), times == times, np.nan_to_num(times), unknown, resting
        self._sums[rows] += np.add.reduceat(
            np.column_stack([*tallies, np.nan_to_num(values), values == values]), firsts
        )

    def trace(self, first: int = 0) -> Trace:
        used = self._sums[: -(-self._count // self._width)]
        samples, (sums, counts) = used[:, _SAMPLES], np.hsplit(used[:, _TALLIES:], 2)
        return Trace(
            seqs=first + self._width * np.arange(len(used)) + (samples - 1) / 2,
            times=mean_of(used[:, _TIME], used[:, _TIMED]),
            values=mean_of(sums, counts),
            unknown=used[:, _UNKNOWN] / samples,
            resting=used[:, _RESTING] / samples,
        )


def mean_of(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """NaN where nothing was counted."""
    return np.asarray(sums / np.where(counts > 0, counts, np.nan))
