"""One sensor against the rest: whether it alone makes samples new, and by how much it is off."""

import numpy as np

from agent.learn.model import KNOWN, NOVEL
from agent.reuse.mode import Mode
from agent.stream.state import StreamState

_FEWEST_SENSORS = 3  # with fewer, the rest cannot vouch for the plant
_PLAIN_RATIO = 2.0  # the misfit with the sensor, over the misfit without it
_GRID = 17


def lone_suspect(state: StreamState, novel: np.ndarray) -> str | None:
    """The sensor without which these new samples would fit. It is only named: a real fault can look the same."""
    mode, told, features = state.mode, state.ledger.told, state.ledger.features
    if mode is None or len(features) < _FEWEST_SENSORS or not told.deviating or told.stepped:
        return None
    column = features.index(told.deviating[0])
    if (habit := told.sensors[column])["repeats"] + habit["run"] > habit["changes"]:
        return None  # a setpoint or an idle meter does move in steps
    values = state.history.values[state.history.rows(0)[novel - state.history.first]]
    whole, rest = mode.judge(values), mode.judge(_with_column(values, column, np.nan))
    plain = (whole.status == NOVEL).all() and whole.misfit.mean() > _PLAIN_RATIO * rest.misfit.mean()
    return told.deviating[0] if (rest.status == KNOWN).all() and (plain or len(told.deviating) == 1) else None


def estimate_step(mode: Mode, values: np.ndarray, column: int) -> float | None:
    """The offset to take off a sensor for the samples to fit best, or None if no offset makes them fit."""
    readings, expected = values[:, column], mode.centres()[:, column]
    if np.isnan(readings).all() or np.isnan(expected).all():
        return None

    def misfit(offset: float) -> float:
        return float((mode.judge(_with_column(values, column, readings - offset)).misfit ** 2).mean())

    guesses = np.nanmean(readings) - expected[~np.isnan(expected)]
    best, width = float(min(guesses, key=misfit)), float(np.abs(guesses).max() + np.nanstd(readings))
    for _ in range(6):
        grid = best + np.linspace(-width, width, _GRID)
        misfits = np.array([misfit(offset) for offset in grid])
        best, width = float(np.median(grid[misfits == misfits.min()])), width / (_GRID // 4)
    return best if misfit(best) <= 1 and misfit(best) < misfit(best + 1e3 * (abs(best) + 1)) else None


def _with_column(values: np.ndarray, column: int, readings: np.ndarray | float) -> np.ndarray:
    values = values.copy()
    values[:, column] = readings
    return values
