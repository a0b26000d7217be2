"""The slow test: steps and ramps in the days' means, in any direction and along known causes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from agent import tuning
from agent.detect.changes import noise
from agent.detect.changes.book import Book
from agent.detect.changes.causes import Causes
from agent.detect.changes.daily import LONGEST, SHAPES, contrasts
from agent.detect.changes.level import Finding, Level
from agent.detect.changes.noise import Doubt
from agent.detect.changes.series import HOURS, WEEK
from agent.detect.statistics import chi_squared

_UNNAMED = 1.3  # times the limit, for a shift that is like no known cause
_FAINT = 0.7  # of the limit: a part that is no news yet, but would bend the others
_KNOWN_AFTER = 4 * WEEK * HOURS  # since it was found, from which a change's cause is no longer in doubt
_SAME = 0.7  # the cosine from which a second part is only the model's error about a change


class _Shown(NamedTuple):
    """How much of one shape the latest days show."""

    shape: int
    shift: np.ndarray
    covariance: np.ndarray
    earliest: int  # position of its onset


def find(book: Book, level: Level, causes: Causes | None) -> Finding | None:
    caution = level.tolerance * math.exp(level.wariness.min()) * (1 + 7 / len(level.series.days)) ** 2
    limits = np.multiply(caution * chi_squared(level.width, tuning.SLOW_SIGMAS), tuning.SLOW_MARGINS)
    if causes is None:
        return _in_any_direction(list(_shown(level, book.past_ramps, limits)), limits, book, level)
    sigmas = tuning.CAUSE_SIGMAS * caution**0.25
    shapes = list(_shown(level, book.past_ramps, np.minimum(limits, sigmas**2)))
    named = [_along_causes(each, book, causes, sigmas) for each in shapes if SHAPES[each.shape][1]]
    excess, finding = max(named, key=lambda each: each[0], default=(0, None))
    return finding if excess > 1 else _in_any_direction(shapes, limits * _UNNAMED, book, level)


def _in_any_direction(shapes: list[_Shown], limits: np.ndarray, book: Book, level: Level) -> Finding | None:
    growing = [each.shift for each in book.grown_since(level.series.now - LONGEST * HOURS)]
    best, found = 1.0, None
    for each in shapes:
        covariance = _beside(each, growing)
        if (excess := noise.distance(each.shift, covariance) / limits[each.shape]) > best:
            best, found = excess, Finding(False, each.shift, covariance, each.earliest, True, not SHAPES[each.shape][1])
    if found and not found.may_be_step and (twins := [each.shift for each in book.grown_since(found.earliest)]):
        # What it shares with other growing changes cannot be told from theirs, and is left to them.
        theirs = noise.shares(np.array(twins), level.covariance(False, WEEK)) @ found.shift
        found = found._replace(shift=found.shift - theirs.clip(0) @ np.array(twins))
    return found


def _shown(level: Level, past_ramps: list[tuple[int, int]], least: np.ndarray) -> Iterator[_Shown]:
    """The shapes that are further than `least` from noise and wander alone."""
    assert level.daily is not None
    daily, series = level.daily, level.series
    days = level.rows(is_quick=False, filled=False).values[-LONGEST:]
    all_weights, gains = contrasts(level.step_days(past_ramps), series.dates[:-1])
    all_gaps = (all_weights != 0) @ (days != days)
    shifts = np.where(all_gaps, 0, all_weights @ np.where(days == days, days, 0))
    for shape in np.flatnonzero(daily.distances(shifts, gains) > least).tolist():
        length = len(np.trim_zeros(all_weights[shape], "f"))
        covariance = gains[shape, 0] * daily.noise + gains[shape, 1] * daily.wander
        covariance += np.diag(1e6 * all_gaps[shape] * covariance.diagonal())  # a sensor with a gap says nothing
        yield _Shown(shape, shifts[shape], covariance, (series.closed - length) * HOURS)


def _beside(shown: _Shown, growing: list[np.ndarray]) -> np.ndarray:
    """Its covariance with what has been growing left out, so that this hides nothing else."""
    if not growing:
        return shown.covariance
    sizes = noise.shares(np.array(growing), shown.covariance) @ shown.shift
    # Their directions are known only as well as this shift is.
    covariance = shown.covariance * (1 + np.minimum(sizes**2, 1).sum())
    return noise.widened(covariance, [Doubt(each, 3.0) for each in growing])


def _along_causes(shown: _Shown, book: Book, causes: Causes, sigmas: float) -> tuple[float, Finding | None]:
    """Each change that has been growing accounts for one part, the one that is most like it. Any other is news."""
    parts = causes.parts(shown.shift, shown.covariance, _FAINT * sigmas)
    shifts, free = [each.shift for each in parts], list(range(len(parts)))
    if parts and (growing := book.grown_since(shown.earliest)):
        likeness = np.array([causes.cosines(each, [e.shift for e in growing], shown.covariance) for each in shifts])
        free = [index for index in free if likeness[index].max() < _SAME]
        likeness *= (likeness >= _SAME) | [each.found > shown.earliest - _KNOWN_AFTER for each in growing]
        while likeness.max() > tuning.SAME_CAUSE:
            part, change = np.unravel_index(likeness.argmax(), likeness.shape)
            likeness[part] = likeness[:, change] = 0
            free = [index for index in free if index != part]
    if not (free := [index for index in free if parts[index].fit > tuning.CAUSE_FIT]):
        return 0.0, None
    best = max(free, key=lambda index: parts[index].sigmas)
    others = shifts[:best] + shifts[best + 1 :]
    covariance = noise.widened(shown.covariance, [Doubt(each, 3.0) for each in others])
    shift = shifts[best] + shown.shift - sum(shifts)
    return parts[best].sigmas / sigmas, Finding(
        False, shift, covariance, shown.earliest, may_be_step=False, is_named=True
    )
