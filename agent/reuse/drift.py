"""Block drift: when a model's surprises are worth a look at the pool, or a new model."""

import warnings
from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np

from agent.learn.model import KNOWN, NOVEL
from agent.reuse.block import Block
from agent.reuse.mode import Mode

RELIABLE = 0.1  # the error rate up to which a run of errors means something
_CLEARLY_NEW = 1.4  # as a misfit; a model with few labels finds many ordinary samples just new
_MOVED_SHARE = 0.75  # of a class's samples
_WARY_BLOCKS = 50  # for which a trial that came to nothing raises the bar for the next
_WARY_MISFIT = 0.1


def majority(block: int) -> int:
    return block // 2 + 1


def several(block: int) -> int:
    """Enough new samples for a quiet look at the pool. Where modes overlap, most of a block never is new."""
    return max(majority(block) // 2, 2)


def pause(age: int, block: int) -> int:
    """Samples until the next look at something that has lasted this long. Fast streams must not look all the time."""
    return min(max(block // 3, age // 100), 50 * block)


class Watch(msgspec.Struct):
    """The surprises of the model in use. All numbers are samples' `seq`."""

    since: int  # when the model was taken into use
    grown: int = 0  # when it last got a new class
    novel: list[int] = []  # unlabelled samples of the latest block that were new to it
    errors: list[int] = []  # labelled ones that it got wrong
    lost: int | None = None  # since when many samples have been new to it
    drifting: bool = False  # whether `drift` was sent for that
    asked: bool = False  # and `needs_labels`
    quiet_until: int = 0  # so that a spell that flickers asks once
    # A model learns labelled samples at once, and so stops being surprised. One surprise therefore opens a trial:
    # a block later, the model as it was before is tried on that block.
    trial: int | None = None
    wary_until: int = 0  # trials cost time, so a noisy stream gets few
    look_at: int | None = None  # for whichever of `trial` and `lost` is set
    store_at: int | None = None

    def note_novel(self, seq: int, block: int) -> None:
        self.novel = [*(other for other in self.novel if other > seq - block), seq]
        if len(self.novel) >= several(block):
            self.lost, self.look_at, self.novel = self.novel[0], seq + 1, []

    def end_spell(self, seq: int, block: int) -> None:
        if self.lost is not None and (self.asked or seq < self.quiet_until):
            self.quiet_until = seq + max(3 * block, seq - self.lost)
        self.novel, self.lost, self.drifting, self.asked = [], None, False, False
        if self.trial is None:
            self.look_at = None

    def note_labelled(self, seq: int, block: int, mode: Mode, label: int, status: int, misfit: float) -> None:
        young_since = max(self.since, self.grown) if label == len(mode.classes) - 1 else self.since
        if seq - young_since < 2 * block or mode.label_count < block:
            return  # a young model, or a young class, is surprised by everything
        wariness = max(self.wary_until - seq, 0) / (_WARY_BLOCKS * block)
        self.errors = [other for other in self.errors if other > seq - block]
        if status == NOVEL:
            opens = misfit > 1 + _WARY_MISFIT * wariness
        else:
            self.errors.append(seq)
            opens = len(self.errors) >= min(wariness, majority(block)) and mode.error_rate <= 2 * RELIABLE
        if opens:
            self.trial, self.errors = min([seq, *self.errors]), []
            self.look_at = self.trial + block

    def close_trial(self, seq: int, block: int) -> None:
        self.trial, self.look_at = None, None if self.lost is None else seq + 1
        self.wary_until = max(self.wary_until, seq) + _WARY_BLOCKS * block


class Evidence(msgspec.Struct, frozen=True):
    """What a partly labelled block says about a model that has not learned it."""

    drifted: bool  # most of its latest samples are a surprise
    new_mode: bool  # and the labels show that no single fault explains that
    mostly_novel: bool
    change: int | None  # the row from which on surprises are the rule


def weigh(mode: Mode, block: Block, earlier: np.ndarray, latest: int, alarms: Sequence[str]) -> Evidence:
    """A leak at a new place moves the class `leak` alone. A new mode moves the usual class, or several.

    `earlier` has the labels of the mode's samples before the block.
    """
    verdicts, codes = mode.judge(block), mode.encode(block.labels)
    novel = (verdicts.status == NOVEL) & (verdicts.misfit > _CLEARLY_NEW)
    wrong = (verdicts.status == KNOWN) & (codes >= 0) & (codes != verdicts.nearest) & (mode.error_rate <= RELIABLE)
    new_class = np.array([label not in mode.codes for label in block.labels])
    surprising = (novel | wrong) & ~new_class
    seen = Counter(block.labels)
    surprises = Counter(label for label, surprise in zip(block.labels, surprising, strict=True) if surprise)
    well_known = (name for name in mode.classes if mode.labels_of(name) >= majority(latest))
    moved = [name for name in well_known if surprises[name] >= max(2, _MOVED_SHARE * seen[name])]
    drifted = bool(surprising[-latest:].sum() >= majority(latest))
    many = len([name for name in moved if name not in alarms]) > 1
    usual = mode.usual_class(alarms)
    new_mode = drifted and (many or usual in moved)
    if new_mode and usual is None and _come_class_by_class(earlier, latest):
        drifted = new_mode = False  # a class's next run just shows more of it
    lead = np.cumsum(np.where(surprising, 2, -1)[::-1])[::-1]  # of surprises, from each row to the end
    return Evidence(drifted, new_mode, bool(novel.sum() >= wrong.sum()), int(lead.argmax()) if lead.max() > 0 else None)


def _come_class_by_class(labels: np.ndarray, block: int) -> bool:
    """Whether every sample has a label, in runs of more than a block."""
    return all(labels) and 0 < int((labels[1:] != labels[:-1]).sum()) * block < len(labels)


def offset_of(mode: Mode, block: Block, alarms: Sequence[str]) -> np.ndarray:
    """How far labelled samples lie from their classes: the usual class's, if there are any, as faults vary more."""
    codes, usual = mode.encode(block.labels), mode.codes[mode.usual_class(alarms)]
    rows = codes == usual if usual >= 0 and (codes == usual).any() else codes >= 0
    with warnings.catch_warnings(action="ignore"):  # a feature with no values is rightly NaN
        return np.asarray(np.nanmean(block.values[rows] - mode.centres()[codes[rows]], axis=0))
