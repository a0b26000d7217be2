"""Changes that are over although no step has undone them: the level is back, or wander covers them."""

from typing import NamedTuple

import numpy as np

from agent import tuning
from agent.detect.changes import noise
from agent.detect.changes.book import Book, Change, Ended
from agent.detect.changes.causes import Causes
from agent.detect.changes.hourly import LENGTHS
from agent.detect.changes.level import Level
from agent.detect.changes.series import HOURS, WEEK
from agent.detect.statistics import chi_squared

_CLEAR = 25.0  # the distance from which a change can be seen to be absent
_RECENT = 2 * WEEK * HOURS
_DAY_LENGTHS = np.array([2, 4, WEEK])


class Returned(NamedTuple):
    changes: list[Change]
    rows: int  # that show it


def recent(book: Book, now: int) -> list[Change]:
    """Those that hours can still vouch for. The older a change is, the more else has moved."""
    return [each for each in book.open if each.position > now - (_RECENT if each.is_quick else _RECENT // 2)]


def returned_in_hours(changes: list[Change], book: Book, level: Level, levels: np.ndarray) -> Returned | None:
    assert level.hourly is not None
    return _returned(changes, book, level, LENGTHS[1:], 1, levels, level.hourly.plain)


def returned_in_days(book: Book, level: Level) -> Returned | None:
    if not book.open:
        return None
    days = level.rows(is_quick=False).values
    levels = np.array([days[-count:].mean(axis=0) for count in _DAY_LENGTHS])
    whiteners = noise.whitener(np.array([level.covariance(False, count) for count in _DAY_LENGTHS]))
    return _returned(book.open, book, level, _DAY_LENGTHS, HOURS, levels, whiteners)


def _returned(
    changes: list[Change],
    book: Book,
    level: Level,
    lengths: np.ndarray,
    hours: int,
    levels: np.ndarray,
    whiteners: np.ndarray,
) -> Returned | None:
    """However it came about, the level over one of the lengths is where it would be without a change.

    That may be with the later ones, or without those too.
    """
    width, now, latest_step = level.width, level.series.now, max((step.position for step in level.steps), default=0)
    groups = [[each] for each in changes]
    groups += [[each, *later] for each in changes if (later := book.open[book.open.index(each) + 1 :])]
    expected = book.booked() + np.array([each[0].ground - sum(one.shift for one in each) for each in groups])
    shifts = np.array([each[0].shift for each in groups]) @ whiteners
    gaps = (levels[:, None] - expected) @ whiteners
    sizes, along, whole = ((one * two).sum(axis=2) for one, two in ((shifts, shifts), (shifts, gaps), (gaps, gaps)))
    left = tuning.GONE * np.minimum(hours * lengths[:, None] / 16, 1) ** 0.5  # a change may be small for part of a day
    is_back = (along < left * (sizes - width + 1)) & (sizes > _CLEAR + 2 * (width - 1))
    # Another change may hide it, so with any such the level must be back in every direction.
    is_alone = len(changes) == 1 and changes[0].position >= max(latest_step, now - _RECENT)
    is_back &= is_alone | (
        whole - np.maximum(along, 0) ** 2 / (sizes + 1e-300) < tuning.GONE**2 * sizes / 2 + 1.5 * chi_squared(width, 2)
    )
    is_back &= hours * lengths[:, None] < [now - each[-1].position for each in groups]
    if not is_back.any():
        return None
    scale = int(is_back.any(axis=1).argmax())
    return Returned(groups[np.where(is_back[scale], whole[scale], np.inf).argmin()], int(lengths[scale]))


def wandered(changes: list[Change], book: Book, level: Level, latest: np.ndarray, causes: Causes | None) -> list[Ended]:
    """Along a direction that has always wandered, the old level says less as time passes.

    Either the change itself or the way to the `latest` level may be within that.
    """
    assert level.daily is not None
    now, found = level.series.now, []
    for change in (each for each in changes if each.found <= now - HOURS):
        measured = level.covariance(change.is_quick, change.rows)
        whitener, walks = noise.axes(measured, level.daily.seen_wander * (now - change.position) / HOURS)
        whitener /= np.sqrt(1 + walks)
        gap = np.where(latest == latest, latest - book.booked(without=change) - change.ground, change.shift) @ whitener
        shift = change.shift @ whitener
        if not (_is_within(shift, walks > 1) or _is_within(gap, walks > 1)):
            continue
        # Wander goes anywhere, and so is seldom far along the one direction of a known cause.
        if causes and (part := causes.part(change.shift, measured)) is not None:
            part = part @ whitener
            if max(gap @ part, shift @ part) > tuning.STILL_SEEN * np.linalg.norm(part):
                continue
        found.append(Ended(change, "gone" if shift @ gap < tuning.GONE * (shift @ shift) else "wander"))
    return found


def _is_within(whitened: np.ndarray, wanders: np.ndarray) -> bool:
    """Also in the wandering directions alone, which must not borrow the allowance of the many steady ones."""
    parts = (each for each in (whitened, whitened[wanders]) if len(each))
    return all(each @ each < chi_squared(len(each), tuning.WANDERED) for each in parts)
