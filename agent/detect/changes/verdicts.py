"""What a measured shift is: a repair, noise, something that is known, or a new change."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from agent import tuning
from agent.detect.changes import growth, noise
from agent.detect.changes.book import Book, Change
from agent.detect.changes.causes import Causes
from agent.detect.changes.level import Level
from agent.detect.changes.noise import Doubt
from agent.detect.changes.series import HOURS, WEEK
from agent.detect.statistics import chi_squared

_NEAR_REPAIR = 0.65
_CLEAR_REPAIR = 4  # times the limit on a new shift
_SETTLED = 0.3  # the share of an hour's doubts that is left in a measured step


class Knowledge(NamedTuple):
    """What the stream knows beside its level."""

    # Whether the model explains a move from one level to another. The third vector measures that move in a sample.
    explains: Callable[[np.ndarray, np.ndarray, np.ndarray], bool]
    causes: Callable[[], Causes | None]


def verdict_on(
    young: Change, before: np.ndarray, book: Book, level: Level, knowledge: Knowledge
) -> Change | Literal["open", "noise", "ordinary", "explained", "new"]:
    """A change is the one that it repairs. What is in doubt stays open until a whole day has measured it."""
    covariance, others = level.covariance(young.is_quick, young.rows), [e for e in book.open if e is not young]
    left = _left_of(others, young, book, level, covariance)
    best, second = sorted([*left, math.inf, math.inf])[:2]
    may_wait = young.is_quick and level.series.now - young.position < HOURS
    excess = noise.distance(young.shift, covariance) / level.quick_limits().min()
    is_plain = len(others) == 1 or (second > _NEAR_REPAIR and excess > _CLEAR_REPAIR)
    if young.is_step and best < tuning.GONE and (is_plain or not may_wait):
        return others[left.index(best)]
    if young.number:
        return "open"
    is_doubtful = excess < tuning.UNSETTLED_MARGIN**2
    if is_doubtful and young.is_quick and (causes := knowledge.causes()):  # a known cause vouches for a faint shift
        is_doubtful = causes.best(young.shift, covariance)[0].fit < tuning.LIKE_CAUSE
    else:
        is_doubtful &= book.standing == "doubtful"
    if may_wait and (best < _NEAR_REPAIR or is_doubtful):
        return "open"
    if is_doubtful and excess < 1:
        return "noise"
    if young.is_step and _is_return(young, before, level, covariance):
        return "ordinary"
    is_known = knowledge.explains(before, before + young.shift, noise.pull(young.shift, covariance))
    return "explained" if is_known else "new"


def _left_of(changes: list[Change], step: Change, book: Book, level: Level, covariance: np.ndarray) -> list[float]:
    """The share of each change that a step leaves. A settled one is not repaired by what the others may still do."""
    if not changes:
        return []
    now, restless = level.series.now, covariance
    if step.is_quick:
        recent = [Doubt(_SETTLED * each.vector, *each[1:]) for each in level.unsettled(before=step.position)]
        restless = noise.widened(covariance, [*growth.lags(book, now, without=step), *recent])
    return [_left_after(step.shift, e, book, covariance if growth.is_lagged(e, now) else restless) for e in changes]


def _left_after(step: np.ndarray, change: Change, book: Book, covariance: np.ndarray) -> float:
    twins = [each for each in book.open if each.number in change.beside or change.number in each.beside]
    pull, step_pull = noise.pull(
        np.array([change.shift, step]), noise.widened(covariance, [Doubt(each.shift, 0.5) for each in twins])
    )
    size = abs(float(pull @ change.shift)) + 1e-300
    if size < 2 * (len(step) - 1):  # noise could pass for its repair
        return math.inf
    undone = -float(pull @ step) / size
    expected, across = 1.0, max(step @ step_pull / size - undone**2, 0)
    if not change.is_step or change.gains:  # it grew before it was found, and may have been given a twin's growth
        expected, across = min(max(undone, 0.6 if twins else 0.9), 2.0), across / 3
    along = max((expected - undone) ** 2 - chi_squared(1, 1.5) / size, 0)
    return math.sqrt(along + max(across - chi_squared(len(step), 1.5) / size, 0)) / expected


def _is_return(step: Change, before: np.ndarray, level: Level, covariance: np.ndarray) -> bool:
    """Whether a step only ends an excursion that is no open change, as most days before it were where it leads."""
    assert level.daily is not None
    rows, pull = level.rows(is_quick=False), noise.pull(step.shift, covariance)
    days = rows.values - step.shift - before  # as they were
    for other in (each for each in level.steps if each.is_ordinary):
        days -= np.outer(rows.positions < other.position, other.shift)
    days, size = days[rows.positions <= step.position - HOURS][::-1], pull @ step.shift
    for start in range(0, len(days), 2 * WEEK):
        # Earlier months count too, as far back as the level holds still in that direction.
        if pull @ level.daily.wander @ pull * start >= (tuning.GONE * size / 2) ** 2:
            break
        month = days[start : start + 4 * WEEK]
        along = month @ pull / size
        if np.median(along) > 1 - tuning.GONE:
            # A ramp in another direction may have passed by there, so the rest must be back too.
            across = np.median(month - np.outer(along, step.shift), axis=0)
            spread = covariance + level.daily.wander * (start + 2 * WEEK)
            allowed = tuning.GONE**2 * noise.distance(step.shift, spread) + 1.5 * chi_squared(level.width, 2)
            if noise.distance(across, spread) < allowed:
                return True
    return False
