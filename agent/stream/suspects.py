"""Tells one faulty sensor from a new state of the plant, which moves several."""

import numpy as np

from agent.learn.model import KNOWN, NOVEL
from agent.reuse.block import Block
from agent.reuse.drift import pause
from agent.reuse.mode import Mode
from agent.stream.core import Core
from agent.stream.ledger import Masked

FEWEST_SENSORS = 4  # with fewer, the rest cannot vouch for the plant

_PLAIN_STEP = 1.5  # as a misfit
_PLAIN_RATIO, _AVERAGE_RATIO = 2.0, 2.5  # the misfit with the sensor, over the misfit without it
_MAGNIFIED = 3.0
_RECOVERED_RATIO = 1.3
_USUAL_MISFIT = 0.9
_LATEST = 3  # samples
_GRID = 17


def review_sensors(core: Core) -> None:
    """Take recovered sensors back, and leave out one that alone makes the latest samples new."""
    assert core.mode is not None
    course, seq, features = core.ledger.course, core.history.end, core.ledger.features
    before = set(course.masked)
    for name, why in list(course.masked.items()):
        if _has_recovered(core, features.index(name), why):
            del course.masked[name]
    if len(features) >= FEWEST_SENSORS and len(course.masked) < max(len(features) // 5, 1):
        _find_lone_fault(core, core.mode)
    ages = [seq - why.since for why in course.masked.values()]
    course.sensors_at = seq + pause(min(ages), core.block) if ages else None
    if set(course.masked) != before:
        if set(course.masked) - before:
            course.watch.end_spell(seq, core.block)
            core.mode.shift(np.zeros(len(features)))  # makes it forget the lasting offset that the sensor built up
        core.take_snapshot()
        core.tell_suspects()


def _find_lone_fault(core: Core, mode: Mode) -> None:
    seq, features = core.history.end, core.ledger.features
    novel = core.history.status[core.history.rows(seq - core.block)] == NOVEL
    count = len(novel) if novel.all() else int(novel[::-1].argmin())
    if count < 2:
        return
    block = core.past(seq - count)
    average = _average_of(mode, block)
    stuck = [column for column in _repeating(core) if features[column] in core.ledger.told.suspects]
    column = stuck[0] if stuck else _worst_column(mode, average)
    if column < 0:
        return
    rest = mode.judge(_with_column(block, column, np.nan))
    if (rest.status != KNOWN).any() or rest.misfit.mean() > _USUAL_MISFIT:
        return
    is_stuck = column in _repeating(core)
    plain = (mode.judge(block).misfit >= np.maximum(_PLAIN_STEP, _PLAIN_RATIO * rest.misfit)).all()
    # A smaller step shows in the average of several samples, where the other sensors' noise cancels.
    with_it, without = (mode.judge(one).misfit[0] for one in (average, _with_column(average, column, np.nan)))
    if is_stuck or plain or with_it > _AVERAGE_RATIO * without:
        core.ledger.course.masked[features[column]] = Masked(seq - count, is_stuck)


def _average_of(mode: Mode, block: Block) -> Block:
    """Of the samples nearest the same class as the latest."""
    nearest = mode.judge(block).nearest
    return block.pick([len(block) - 1]).with_values(block.values[nearest == nearest[-1]].mean(axis=0, keepdims=True))


def _worst_column(mode: Mode, sample: Block) -> int:
    """A model names sensors only for a sample that is new to it, so this one's offset is magnified."""
    centre = mode.centres()[mode.judge(sample).nearest]
    return int(mode.judge(sample.with_values(centre + _MAGNIFIED * (sample.values - centre))).deviating[0, 0])


def _repeating(core: Core) -> list[int]:
    """The columns whose latest values are all the same, as is not their habit."""
    repeats = np.diff(core.past(core.history.end - 6 * core.block).values, axis=0) == 0
    flagged = [name in core.ledger.told.suspects for name in core.ledger.features]
    out_of_habit = ~repeats[: core.block].any(axis=0) | flagged
    return [int(column) for column in np.flatnonzero(repeats[1 - _LATEST :].all(axis=0) & out_of_habit)]


def _has_recovered(core: Core, column: int, why: Masked) -> bool:
    assert core.mode is not None
    start = core.history.end - _LATEST
    block, readings = core.past(start), core.past(start, raw=True).values[:, column]
    if np.isnan(readings).any() or (why.stuck and np.ptp(readings) == 0):
        return False
    restored = core.mode.judge(_with_column(block, column, readings))
    without = core.mode.judge(block)
    return bool((restored.status == KNOWN).all() and restored.misfit.mean() <= _RECOVERED_RATIO * without.misfit.mean())


def estimate_step(mode: Mode, block: Block, column: int) -> float | None:
    """The offset to take off a sensor for the block to fit best, or None if no offset makes it fit."""
    readings, expected = block.values[:, column], mode.centres()[:, column]
    if np.isnan(readings).all() or np.isnan(expected).all():
        return None

    def misfit(offset: float) -> float:
        return float(mode.judge(_with_column(block, column, readings - offset)).misfit.mean())

    guesses = np.nanmean(readings) - expected[~np.isnan(expected)]
    best = float(min(guesses, key=misfit))
    width = float(np.abs(guesses).max() + np.nanstd(readings))
    for _ in range(6):
        best = float(min(best + np.linspace(-width, width, _GRID), key=misfit))
        width /= _GRID // 4
    return best if 0 < misfit(best) <= 1 else None


def _with_column(block: Block, column: int, readings: np.ndarray | float) -> Block:
    values = block.values.copy()
    values[:, column] = readings
    return block.with_values(values)
