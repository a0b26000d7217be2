"""Accuracy and its parts, counted as predictions go by."""

import math
from collections import Counter

import msgspec
import numpy as np

from agent.evaluation.trial import NONE, Judged
from agent.messages.events import Event, ModelReused, ModelTrained


def share(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


class Score(msgspec.Struct):
    samples: int = 0
    unlabelled: int = 0  # samples with no true label
    unknown: int = 0  # among those
    nearest_right: int = 0
    confusion: Counter[tuple[int, int]] = msgspec.field(default_factory=Counter)  # (truth, label), scored samples
    events: Counter[str] = msgspec.field(default_factory=Counter)
    swaps: int = 0
    untaught: set[int] = set()  # the classes for which `unknown` is the right answer

    def add(self, item: Judged | Event) -> None:
        if isinstance(item, Event):
            self.events[str(item.__struct_config__.tag)] += 1
            self.swaps += is_swap(item)
            return
        self.samples += len(item.label)
        self.unlabelled += int(np.count_nonzero(item.truth == NONE))
        self.unknown += int(np.count_nonzero((item.label == NONE) & (item.truth == NONE)))
        truth = item.truth[item.scored]
        self.untaught.update(np.unique(item.truth[item.scored & item.untaught]).tolist())
        self.nearest_right += int(np.count_nonzero(truth == item.nearest[item.scored]))
        codes = int(item.label.max()) - NONE + 1
        counts = np.bincount(truth * codes + item.label[item.scored] - NONE)
        for pair in np.flatnonzero(counts).tolist():
            self.confusion[pair // codes, pair % codes + NONE] += int(counts[pair])

    @property
    def scored(self) -> int:
        return self.confusion.total()

    @property
    def accuracy(self) -> float:
        return share(sum(self.confusion[code, self.right_label(code)] for code in self.class_sizes()), self.scored)

    def right_label(self, truth: int) -> int:
        return NONE if truth in self.untaught else truth

    @property
    def nearest_accuracy(self) -> float:
        return share(self.nearest_right, self.scored)

    @property
    def unknown_share(self) -> float:
        """Among the scored samples, or among those with no true label if none is scored."""
        if not self.scored:
            return share(self.unknown, self.unlabelled)
        return share(sum(count for (_, label), count in self.confusion.items() if label == NONE), self.scored)

    def class_sizes(self) -> Counter[int]:
        sizes: Counter[int] = Counter()
        for (truth, _), count in self.confusion.items():
            sizes[truth] += count
        return sizes

    def recall(self, classes: list[str]) -> dict[str, float]:
        recalls = {
            classes[code]: self.confusion[code, self.right_label(code)] / size
            for code, size in self.class_sizes().items()
        }
        return dict(sorted(recalls.items()))


def is_swap(event: Event) -> bool:
    """Whether another model took over; the first one replaces nothing."""
    return isinstance(event, ModelReused | ModelTrained) and event.previous is not None
