"""Signs that a sample is new: a small change that lasts, and which sensors show it."""

import math

import numpy as np

from agent.compiled import Floats, Ints, Singles, helper
from agent.learn.metric_kernels import project, squared_distance, unexplained
from agent.learn.state import (
    CONTRADICTED,
    COUNT,
    INTERVAL,
    LAST_CLOCK,
    LIMIT,
    SLACK,
    SPELL,
    SPREAD,
    STEADY_COUNT,
    STEADY_RATE,
    USUAL,
    USUAL_EXCESS,
    Memory,
    Metric,
    Scratch,
)

_LEAST_EVIDENCE = 8  # steady samples, before a lasting change can be told
_SETTLING = 40  # steady samples that count as if they were labelled
_TRACKED_EXCESS = 1.55  # the tracking rate settles where lag lifts the running mean so far above pure noise
_SLOWEST_RATE, _FASTEST_RATE = 0.0006, 0.2
_LEAST_EXCESS = 1.75
_SIGMAS = 4.0
_SPELL_HYSTERESIS = 1.25
_GAP = 5  # times the longest recent interval
_SHORTEST_GAP = 86400.0  # seconds, so that a restart or a bursty sender changes no prediction
_MOST_SLACK = 2.0


@helper
def _add_slack(memory: Memory, samples: float) -> None:
    """Allow for the drift that so many untracked samples may have hidden. A fast tracking rate implies fast drift."""
    tally = memory.tracker.tally
    rate = tally[STEADY_RATE]
    tally[SLACK] = min(tally[SLACK] + samples * max(2 * rate * rate, 0.2 * rate), _MOST_SLACK)


@helper
def mind_the_gap(memory: Memory, clock: float) -> None:
    tally = memory.tracker.tally
    if clock != clock:
        return
    elapsed = clock - tally[LAST_CLOCK] if tally[LAST_CLOCK] else 0.0
    if tally[INTERVAL] > 0 and elapsed > max(_GAP * tally[INTERVAL], _SHORTEST_GAP):
        _add_slack(memory, elapsed / tally[INTERVAL])
    if elapsed > 0:
        tally[INTERVAL] = max(0.98 * tally[INTERVAL], min(elapsed, _GAP * tally[INTERVAL]) or elapsed)
    tally[LAST_CLOCK] = clock


@helper
def _lasting_rate(tally: Floats) -> float:
    return float(min(max(10 * tally[STEADY_RATE], 0.04), 0.25))


@helper
def _contradicts(memory: Memory, distance: float, noise: float) -> bool:
    """Whether the sample clearly lacks the change that the running mean, just measured, shows."""
    metric, lasting, work = memory.metric, memory.tracker.lasting, memory.work
    unexplained(lasting, metric, work.lasting_along, work.unexplained)
    shared = 0.0
    for j in range(len(lasting)):
        shared += work.unexplained[j] * work.offset[j] * metric.weight[j]
    return shared < 0.5 * distance and distance - shared > 3 * math.sqrt(distance * noise)


@helper
def _lasting_level(memory: Memory, c: int) -> tuple[float, float]:
    """How many times the running mean exceeds what noise alone gives, and its misfit."""
    metric, tally, stats = memory.metric, memory.tracker.tally, memory.clusters.stats[c]
    along = memory.work.lasting_along
    distance = squared_distance(memory.tracker.lasting, metric, along)
    season = along[0] ** 2 * (1 - metric.discount[0]) if len(metric.seasons) else 0.0
    distance = max(distance - season, 0.0) / max(stats[USUAL], 1.0)
    rate = _lasting_rate(tally)
    expected = rate / (2 - rate) + tally[SLACK]
    # The season's direction is known only roughly, so a long way along it shows a little in all the others.
    leakage = season / min(stats[COUNT], memory.clusters.window.shape[1])
    limit = max(tally[USUAL_EXCESS], _LEAST_EXCESS) * expected + leakage
    limit *= (1 + _SIGMAS * tally[SPREAD]) ** 4
    return distance / expected, math.sqrt(distance / limit) if tally[STEADY_COUNT] >= _LEAST_EVIDENCE else 0.0


@helper
def watch_lasting(memory: Memory, c: int, distance: float) -> tuple[float, float]:
    """Add the sample to the running mean of offsets, in which noise cancels and a small lasting change does not.

    Return what `_lasting_level` does, but no misfit once samples no longer show the change.
    """
    lasting, tally, stats = memory.tracker.lasting, memory.tracker.tally, memory.clusters.stats[c]
    rate, room = _lasting_rate(tally), stats[LIMIT]
    if tally[SPELL]:
        plateau = squared_distance(lasting, memory.metric, memory.work.lasting_along)
        if _contradicts(memory, plateau, stats[USUAL] / len(lasting)):
            tally[CONTRADICTED] += 1
            if tally[CONTRADICTED] * rate < 0.06:
                return _lasting_level(memory, c)
            if tally[CONTRADICTED] >= max(3, 0.4 / rate):  # it is over, and the season has moved on meanwhile
                _add_slack(memory, tally[SPELL])
                lasting[:] = 0
                tally[SPELL] = tally[CONTRADICTED] = 0
            return 1.0, 0.0
        room = max(room, 4 * plateau)
    tally[CONTRADICTED] = max(tally[CONTRADICTED] - 1, 0)
    scale = np.float32(math.sqrt(room / distance) if 0 < room < distance else 1.0)  # a spike counts little
    for j in range(len(lasting)):
        lasting[j] += np.float32(rate) * (scale * memory.work.offset[j] - lasting[j])
    excess, level = _lasting_level(memory, c)
    if tally[SPELL]:
        level *= _SPELL_HYSTERESIS
    tally[SPELL] = tally[SPELL] + 1 if level > 1 else 0
    return excess, level


@helper
def adapt_steady_rate(memory: Memory, excess: float, labelled: bool) -> None:
    """Track a steady stream no faster than its usual drift needs, since tracking also swallows a growing fault."""
    tally = memory.tracker.tally
    tally[STEADY_COUNT] += 1
    tracking = tally[STEADY_RATE]  # lag builds up over 1 / tracking samples, so all else moves at a like pace
    if labelled or tally[STEADY_COUNT] < _SETTLING:
        step, seen = min(0.05, 3 * tracking), excess
        rate = max(2 / (tally[STEADY_COUNT] + 1), 0.2 * tracking)
    else:  # nobody vouches for this sample, so it shifts expectations slowly
        step, seen = 0.4 * tracking, min(excess, 1.5 * max(tally[USUAL_EXCESS], 1.0))
        rate = 0.3 * tracking
    tally[USUAL_EXCESS] += rate * (seen - tally[USUAL_EXCESS])
    lag = min(max(math.log(excess / _TRACKED_EXCESS + 1e-9), -1.0), 1.0)
    tally[STEADY_RATE] = min(max(tracking * math.exp(step * lag), _SLOWEST_RATE), _FASTEST_RATE)


@helper
def name_deviating(values: Floats, offset: Singles, metric: Metric, work: Scratch, out: Ints) -> None:
    """Write the columns that deviate most, leaving out any that deviate under a third as much as the worst."""
    project(metric.directions, offset, work.along)
    unexplained(offset, metric, work.along, work.unexplained)
    least, ceiling = 0.0, np.inf
    for place in range(len(out)):
        out[place], most = -1, least
        for j in range(len(offset)):
            deviation = abs(work.unexplained[j])
            if most < deviation < ceiling and values[j] == values[j]:
                out[place], most = j, deviation
        least, ceiling = max(least, most / 3), most
