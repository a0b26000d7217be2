"""What labelled samples that surprised a model show: more of the same mode, or another one."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agent import tuning
from agent.detect.cleaning import mean_of_seen
from agent.learn.model import KNOWN, NOVEL
from agent.reuse.block import Block, majority
from agent.reuse.mode import Mode

RELIABLE = 0.1  # the error rate up to which a run of errors means something
_MOVED_SHARE = 0.75  # of a class's samples


class Evidence(NamedTuple):
    drifted: bool  # most of the latest samples are a surprise
    new_mode: bool  # and the labels show that no single fault explains that
    mostly_novel: bool
    change: int | None  # the row from which on surprises are the rule


def weigh(mode: Mode, block: Block, earlier: np.ndarray, latest: int, alarms: Sequence[str]) -> Evidence:
    """A leak at a new place moves the class `leak` alone. A new mode moves the resting class, or several.

    The mode has not learned the block. `earlier` has the labels of its samples before that.
    """
    verdicts, codes = mode.judge(block.values), mode.encode(block.labels)
    novel = (verdicts.status == NOVEL) & (verdicts.misfit > tuning.CLEARLY_NEW)
    wrong = (verdicts.status == KNOWN) & (codes >= 0) & (codes != verdicts.nearest)
    wrong &= mode.scores.error_rate <= RELIABLE and not mode.is_smooth  # a smooth stream's errors always come in runs
    surprising = (novel | wrong) & np.array([label in mode.codes for label in block.labels])
    seen = Counter(block.labels)
    surprises = Counter(label for label, surprise in zip(block.labels, surprising, strict=True) if surprise)
    well_known = (name for name in mode.classes if mode.labels_of(name) >= majority(latest))
    moved = [name for name in well_known if surprises[name] >= max(2, _MOVED_SHARE * seen[name])]
    drifted, resting = bool(surprising[-latest:].sum() >= majority(latest)), mode.resting_class(alarms)
    if resting is None and _come_class_by_class(earlier, latest):
        drifted = False  # a class's next run just shows more of it
    new_mode = drifted and (resting in moved or len([name for name in moved if name not in alarms]) > 1)
    lead = np.cumsum(np.where(surprising, 2, -1)[::-1])[::-1]  # of surprises, from each row to the end
    return Evidence(drifted, new_mode, bool(novel.sum() >= wrong.sum()), int(lead.argmax()) if lead.max() > 0 else None)


def _come_class_by_class(labels: np.ndarray, block: int) -> bool:
    """Whether every sample has a label, in runs of more than a block."""
    return all(labels) and 0 < int((labels[1:] != labels[:-1]).sum()) * block < len(labels)


def offset_of(mode: Mode, block: Block, alarms: Sequence[str]) -> np.ndarray:
    """How far labelled samples lie from their classes: the resting class's, if there are any, as faults vary more."""
    codes, resting = mode.encode(block.labels), mode.codes[mode.resting_class(alarms)]
    rows = codes == resting if resting >= 0 and (codes == resting).any() else codes >= 0
    if not rows.any():
        return np.zeros(block.values.shape[1])
    return np.asarray(np.nan_to_num(mean_of_seen(block.values[rows] - mode.centres()[codes[rows]])))
