"""How far a signal comes and goes by itself. Labels from a quiet hour cannot show that, but later hours can."""

import numpy as np

from agent.detect.statistics import median

_FEWEST_HOURS = 4
_SUDDEN = 4.0  # times the usual move from one hour to the next


def swings(hours: np.ndarray) -> np.ndarray:
    """For each column of hourly means, the lesser of its longest gradual rise and its longest gradual fall.

    A slide has only one of the two, and a step, repaired or not, has neither.
    """
    found = np.zeros(hours.shape[1])
    for column, means in enumerate(hours.T):
        moves = np.diff(means[means == means])
        if len(moves) >= _FEWEST_HOURS:
            most = _SUDDEN * median(np.abs(moves))
            path = np.append(0, moves.clip(-most, most).cumsum())
            found[column] = min((path - np.minimum.accumulate(path)).max(), (np.maximum.accumulate(path) - path).max())
    return found
