"""When a model should ask the worker for a new fit. The counts live in one array, which kernels update in place."""

import numpy as np

from agent.compiled import Longs, helper
from agent.learn.model import ModelRecord
from agent.stored import require, stored_array

FRESH = 0  # labels since the last fit
SURPRISES = 1  # those of them that the model had not expected
PAUSE = 2  # rows to let pass before asking again
FAILURES = 3  # failed fits in a row
DUE = 4  # 1 while a fit is awaited
_COUNTS = 5

_FIRST_PAUSE = 10
_MOST_DOUBLINGS = 12


def new_schedule() -> Longs:
    return np.zeros(_COUNTS, np.int64)


def stored_schedule(record: ModelRecord) -> Longs:
    schedule = stored_array(record.arrays, "schedule", np.int64, _COUNTS)
    require((schedule >= 0).all(), "a count is negative")
    return schedule


def note_answer(schedule: Longs, failed: bool) -> None:
    """A stream waits for each fit, so after a failure it goes on for a while, and for longer each time."""
    if failed:
        schedule[PAUSE] = _FIRST_PAUSE << min(schedule[FAILURES], _MOST_DOUBLINGS)
        schedule[FAILURES] += 1
        schedule[DUE] = 0
    else:
        schedule[:] = 0


@helper
def note_row(schedule: Longs, labelled: bool, surprising: bool) -> None:
    schedule[PAUSE] = max(schedule[PAUSE] - 1, 0)
    if labelled:
        schedule[FRESH] += 1
        schedule[SURPRISES] += surprising


@helper
def falls_due(schedule: Longs, labels_needed: int) -> bool:
    if schedule[FRESH] >= labels_needed and schedule[PAUSE] == 0:
        schedule[DUE] = 1
    return bool(schedule[DUE] != 0)
