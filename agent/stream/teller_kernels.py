"""Runs of labels and of repeated values, followed sample by sample."""

from typing import Annotated, NamedTuple

import numpy as np

from agent.compiled import Bytes, Flags, Floats, Floats2, Ints, helper, kernel, record_type
from agent.learn.model import KNOWN, NO_MODEL

NO_CODE = -99  # a code is a class's, or minus the status of a sample with no label

RUNS = record_type(
    code=int,  # of the latest sample
    code_seq=int,  # where its run began
    code_time=float,
    code_length=int,
    lead=int,  # of `unknown` samples over labelled ones
    lead_time=float,
    in_spell=bool,
    alarm=int,  # its code
    calm=int,  # samples in a row of a class that raises none
    spell_changed=bool,  # at the sample that `follow` stopped at
    alarm_changed=bool,
    stuck_changed=bool,
)
REPEATS = record_type(last=float, run=int, longest=int, changes=int, repeats=int, stuck=bool)

_LEAST_REPEATS = 8
_LEAST_CHANGES = 30  # before a sensor's own habits are known
_TIMES_LONGEST = 4


class Followed(NamedTuple):
    runs: Annotated[np.ndarray, RUNS, 1]  # one record
    sensors: Annotated[np.ndarray, REPEATS, 1]
    is_alarm: Flags  # per class
    confirm_unknown: int
    confirm_alarm: int


@helper
def _follow_spell(followed: Followed, status: int, time: float) -> bool:
    """`unknown` samples raise the lead and labelled ones lower it, so that a stray sample neither starts nor ends."""
    runs = followed.runs[0]
    if status == NO_MODEL:
        return False
    if status != KNOWN and runs.lead == 0:
        runs.lead_time = time
    runs.lead = max(runs.lead - 1, 0) if status == KNOWN else min(runs.lead + 1, followed.confirm_unknown)
    if runs.lead != (0 if runs.in_spell else followed.confirm_unknown):
        return False
    runs.in_spell = not runs.in_spell
    return True


@helper
def _follow_alarm(followed: Followed, code: int) -> bool:
    runs = followed.runs[0]
    runs.calm = 0 if followed.is_alarm[code] else runs.calm + 1
    alarm, length = (code, runs.code_length) if followed.is_alarm[code] else (NO_CODE, runs.calm)
    if alarm == runs.alarm or length < followed.confirm_alarm:
        return False
    runs.alarm = alarm
    return True


@helper
def _follow_repeats(sensors: np.ndarray, values: Floats) -> bool:
    """A sensor is stuck if it repeats itself far longer than ever before while most others move.

    0 is just "off", and a setpoint or a weekday, which repeats more often than it changes, is never stuck.
    """
    moving, changed = 0, False
    for j in range(len(values)):
        moving += abs(values[j] - sensors[j].last) > 0
    for j in range(len(values)):
        sensor = sensors[j]
        if abs(values[j] - sensor.last) > 0:
            if sensor.run > 0 and not sensor.stuck:
                sensor.longest, sensor.repeats = max(sensor.longest, sensor.run), sensor.repeats + sensor.run
            changed |= sensor.stuck
            sensor.last, sensor.run, sensor.stuck, sensor.changes = values[j], 0, False, sensor.changes + 1
        elif values[j] == sensor.last and 2 * moving >= len(values):
            sensor.run += 1
            too_long = sensor.run >= max(_LEAST_REPEATS, _TIMES_LONGEST * sensor.longest)
            if too_long and sensor.changes >= max(_LEAST_CHANGES, sensor.repeats) and sensor.last and not sensor.stuck:
                sensor.stuck = changed = True
    return changed


@kernel
def follow(
    followed: Followed, values: Floats2, times: Floats, nearest: Ints, status: Bytes, seq: int, start: int
) -> int:
    """Return the first row from `start` on at which something happened, or the number of rows."""
    runs = followed.runs[0]
    for i in range(start, len(times)):
        code = np.int64(nearest[i]) if status[i] == KNOWN else -np.int64(status[i])
        if code != runs.code:
            runs.code, runs.code_seq, runs.code_time, runs.code_length = code, seq + i, times[i], 0
        runs.code_length += 1
        runs.spell_changed = _follow_spell(followed, status[i], times[i])
        runs.stuck_changed = _follow_repeats(followed.sensors, values[i])
        runs.alarm_changed = status[i] == KNOWN and _follow_alarm(followed, nearest[i])
        if runs.spell_changed or runs.stuck_changed or runs.alarm_changed:
            return i
    return len(times)
