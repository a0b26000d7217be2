"""A run in a bounded number of bins, for the report's charts."""

import numpy as np

from agent.evaluation.score import is_swap
from agent.evaluation.trial import NONE, Judged
from agent.messages.events import Event, ModelReused, ModelTrained

SAMPLES, FAULT, CERTAINTY, SCORED, RIGHT, NEAREST_RIGHT, _SUMS = range(7)
_BINS = 1024
_MOST_SWAPS = 200


class Timeline:
    def __init__(self) -> None:
        self.width = 1  # samples in a bin; it doubles whenever the bins run out
        self.samples = 0
        self.swaps: list[ModelReused | ModelTrained] = []
        self._sums = np.zeros((_SUMS, _BINS))

    @property
    def sums(self) -> np.ndarray:
        return self._sums[:, : -(-self.samples // self.width)]

    @property
    def seqs(self) -> np.ndarray:
        """The middle of each bin."""
        return np.asarray(self.width * np.arange(self.sums.shape[1]) + (self.sums[SAMPLES] - 1) / 2)

    def add(self, item: Judged | Event) -> None:
        if isinstance(item, ModelReused | ModelTrained) and is_swap(item) and len(self.swaps) < _MOST_SWAPS:
            self.swaps.append(item)
        if isinstance(item, Event):
            return
        seqs = np.arange(self.samples, self.samples + len(item.label))
        self.samples += len(seqs)
        while self.samples > self.width * _BINS:
            self.width *= 2
            self._sums = np.pad(self._sums[:, ::2] + self._sums[:, 1::2], ((0, 0), (0, _BINS // 2)))
        bins = seqs // self.width
        for row, weights in (
            (SAMPLES, None),
            (FAULT, item.scored & item.untaught),
            (CERTAINTY, item.predictions.certainty),
            (SCORED, item.scored),
            (RIGHT, item.scored & (item.label == np.where(item.untaught, NONE, item.truth))),
            (NEAREST_RIGHT, item.scored & (item.nearest == item.truth)),
        ):
            self._sums[row] += np.bincount(bins, weights, _BINS)

    def window(self) -> int:
        """The bins that a curve is averaged over: enough samples to be steady, and few enough to show a trend."""
        return max(round(max(self.samples / 50, min(20, self.samples / 10)) / self.width), 1)

    def curve(self, part: int, whole: int) -> np.ndarray:
        """A running share, NaN where a bin has nothing to count."""
        sums, box = self.sums, np.ones(self.window())
        parts, wholes = (np.convolve(sums[row], box, "same") for row in (part, whole))
        curve: np.ndarray = np.divide(parts, wholes, out=np.full(len(parts), np.nan), where=sums[whole] > 0)
        return curve
