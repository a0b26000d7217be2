"""What labelled samples that surprised a model show: more of the same mode, or another one."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agent import tuning
from agent.learn.model import KNOWN, NOVEL
from agent.reuse.block import Block, majority
from agent.reuse.mode import Mode

_RELIABLE = 0.1  # the error rate up to which a run of errors means something
_FEW_LABELS = 40
_MOVED_SHARE = 0.75  # of a class's samples


class Evidence(NamedTuple):
    drifted: bool  # most of the latest samples are a surprise
    new_mode: bool  # and the labels show that no single fault explains that
    mostly_novel: bool
    change: int | None  # the row from which on surprises are the rule


def is_telling(mode: Mode, status: np.ndarray | int, misfit: np.ndarray | float, classes: int) -> np.ndarray:
    """Whether labelled samples of so many classes, which were new or else got the wrong one, speak of another mode.

    Several classes do not pass their limits together by chance. One class, a smooth signal or a model of few labels
    may only be showing more of its range. A smooth stream's errors always come in runs.
    """
    least = tuning.CLEARLY_NEW if classes < 2 or mode.is_smooth or mode.label_count < _FEW_LABELS else 0.0
    return np.where(status == NOVEL, misfit > least, mode.scores.error_rate <= _RELIABLE and not mode.is_smooth)


def weigh(mode: Mode, block: Block, earlier: np.ndarray, latest: int, alarms: Sequence[str]) -> Evidence:
    """A leak at a new place moves the class `leak` alone. A new mode moves the resting class, or several.

    The mode has not learned the block. `earlier` has the labels of its samples before that.
    """
    verdicts, codes = mode.judge(block.values), mode.encode(block.labels)
    telling = is_telling(mode, verdicts.status, verdicts.misfit, len(set(block.labels) - {None}))
    novel = telling & (verdicts.status == NOVEL)
    wrong = telling & (verdicts.status == KNOWN) & (codes >= 0) & (codes != verdicts.nearest)
    surprising = (novel | wrong) & np.array([label in mode.codes for label in block.labels])
    seen = Counter(block.labels)
    surprises = Counter(label for label, surprise in zip(block.labels, surprising, strict=True) if surprise)
    well_known = (name for name in mode.classes if mode.labels_of(name) >= majority(latest))
    moved = [name for name in well_known if surprises[name] >= max(2, _MOVED_SHARE * seen[name])]
    drifted, resting = bool(surprising[-latest:].sum() >= majority(latest)), mode.resting_class(alarms)
    if resting is None and _come_class_by_class(earlier, latest):
        drifted = False  # a class's next run just shows more of it
    new_mode = drifted and (resting in moved or len([name for name in moved if name not in alarms]) > 1)
    brings_errors = wrong[novel.argmax() :].any()  # or else those before the first new sample are strays
    change = _onset_of(surprising * (1.0 if brings_errors else verdicts.misfit * novel))
    return Evidence(drifted, new_mode, bool(novel.sum() >= wrong.sum()), change)


def _onset_of(sizes: np.ndarray) -> int | None:
    """The row from which on surprises of the usual size are the rule. One old sample would make a new mode wide."""
    if not sizes.any():
        return None
    usual = np.median(sizes[sizes > 0])
    lead = np.cumsum(np.minimum(sizes, usual)[::-1] - usual / 3)[::-1]  # from each row to the end
    return int(lead.argmax()) if lead.max() > 0 else None


def _come_class_by_class(labels: np.ndarray, block: int) -> bool:
    """Whether every sample has a label, in runs of more than a block."""
    return all(labels) and 0 < int((labels[1:] != labels[:-1]).sum()) * block < len(labels)
