"""Following the changes that grow or shrink."""

import numpy as np

from agent import tuning
from agent.detect.changes import noise
from agent.detect.changes.book import Book, Change
from agent.detect.changes.causes import Causes
from agent.detect.changes.level import Level
from agent.detect.changes.noise import Doubt
from agent.detect.changes.series import HOURS, WEEK

_DAYS = 21  # with no growth, after which a ramp has stopped
_LEAST_GROWTH = 0.05
_QUICK = 0.15  # the growth in three days from which the hours show it


def follow_growth(book: Book, level: Level, causes: Causes | None) -> None:
    """Share out the latest day's movement. What no ramp's direction explains corrects the quickest ones'."""
    now = level.series.now
    if not (growing := book.grown_since(now - 2 * HOURS - 1)):
        return
    days, covariance = level.rows(is_quick=False).values, level.covariance(False, WEEK)
    rise = (days[-2:].mean(axis=0) - days[-4:-2].mean(axis=0)) / 2
    # A faint ramp's own direction is much noise, which does not grow. Its cause's is cleaner.
    parts = [causes.part(each.shift, covariance) if causes else None for each in growing]
    vectors = np.array([each.shift if part is None else part for each, part in zip(growing, parts, strict=True)])
    gains = noise.shares(vectors, covariance / 4, ridge=1.0) @ rise  # no ramp is expected to more than double in a day
    paces = np.array([np.mean([*each.gains[-WEEK:], gain]) ** 2 for each, gain in zip(growing, gains, strict=True)])
    rest, shares = rise - gains @ vectors, paces / (paces.sum() + tuning.PACE**2)
    measures = noise.shares(vectors, covariance)
    errors = np.sqrt((measures @ covariance * measures).sum(axis=1))
    for row, change in enumerate(growing):
        if change is book.young:
            continue
        if parts[row] is not None:
            level.series.grow(gains[row] * vectors[row], 3)  # the days that `rise` is of
        # The slow test's first measure has all that it could not explain in it, which would stay for good.
        is_first = not (change.gains or change.is_quick or change.is_step) and change.found > now - 2 * HOURS
        change.shift = (vectors[row] if is_first else change.shift) + gains[row] * vectors[row] + shares[row] * rest
        change.gains = [*change.gains[1 - _DAYS :], gains.item(row)]
        change.absorbed += (shares.item(row) - change.absorbed) / 5
        if len(change.gains) < _DAYS or abs(sum(change.gains)) > max(_LEAST_GROWTH, 2 * errors[row]):
            change.grew = now
        else:
            change.gains = []


def note_growth(ramp: Change, level: Level, causes: Causes | None) -> None:
    """Up to now. Only along a known cause can growth be told from wander that the plant has yet to show."""
    if causes and (part := causes.part(ramp.shift, level.covariance(ramp.is_quick, ramp.rows))) is not None:
        level.series.grow(part, max(level.series.closed - ramp.position // HOURS, 1))


def outruns(change: Change, now: int, in_hours: bool) -> bool:
    """Whether its growth could pass for a step."""
    return change.grew >= now - HOURS and (not in_hours or abs(sum(change.gains[-3:])) > _QUICK)


def is_lagged(change: Change, now: int) -> bool:
    """Whether it has grown within the days that the hourly forecast rests on."""
    return change.grew > now - 4 * HOURS


def lags(book: Book, now: int, without: Change | None = None) -> list[Doubt]:
    """By how much each ramp may be ahead of that forecast."""
    doubts = []
    for change in (each for each in book.open if is_lagged(each, now) and each is not without):
        unknown = 1.0 if change.found > now - 4 * HOURS else 0.1
        gain = abs(sum(change.gains[-3:])) if len(change.gains) > 2 else unknown
        doubts.append(Doubt(change.shift * max(gain, _LEAST_GROWTH), 1.0, tuning.MISALIGNMENT))
    return doubts
