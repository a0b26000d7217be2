"""Taking the open changes off samples, so that the model sees the plant as it would be without them."""

from collections.abc import Sequence

import numpy as np

from agent import tuning
from agent.detect.changes import noise
from agent.detect.changes.book import Change
from agent.detect.changes.level import Level
from agent.detect.cleaning import mean_of_seen
from agent.detect.hour_kernels import take_off
from agent.detect.statistics import chi_squared

_MOST_LEFT_OVER = 5.0  # so that a huge jump of one sensor hides little in the others
_RAMP_DOUBT = 3  # times as much may be left of a ramp, whose size is known less well
_MODULATION = 0.3  # the share by which a change's size is expected to vary from sample to sample
_HIDDEN = 10  # times what shows of a shift in each direction, what may lie along those that noise hides


class Removal:
    """Each sample loses as much of a change as it shows, since a leak's effect varies with demand."""

    def __init__(self, changes: Sequence[Change], level: Level) -> None:
        self.changes, width = list(changes), level.width
        self.shifts = np.array([each.shift for each in changes]).reshape(-1, width)
        self.clarity = np.abs(self.shifts)  # how well each sensor shows each
        self._expected, self._pulls = np.zeros(width), np.zeros((len(changes), width + 1))
        self._sizes = np.zeros(len(changes))  # distances, as shares of a sample's limit
        if level.daily is None or not changes:
            return
        for row, change in enumerate(changes):
            self.shifts[row], self.clarity[row] = _denoised(
                change.shift, level.covariance(change.is_quick, change.rows)
            )
        expected, hourly = mean_of_seen(level.series.days[-2:]), level.hourly
        covariance = level.daily.noise if hourly is None else hourly.covariance(1) + hourly.swing()
        self._pulls[:, :-1] = noise.shares(self.shifts, covariance, _MODULATION**-2) * (expected == expected)
        self._expected = np.nan_to_num(expected)
        self._sizes = (self.shifts * noise.pull(self.shifts, covariance)).sum(axis=1) / chi_squared(width, 3)

    @property
    def allowance(self) -> float:
        """The misfit that may be left of the acknowledged changes, which vary in more than their size."""
        size = abs(self._sizes @ [each.acknowledged * (1 if each.is_step else _RAMP_DOUBT**2) for each in self.changes])
        return 1 + min(tuning.LEFT_OVER * float(size) ** 0.5, _MOST_LEFT_OVER)

    def without(self, values: np.ndarray, changes: Sequence[Change]) -> np.ndarray:
        rows = [row for row, each in enumerate(self.changes) if each in changes]
        if rows:
            take_off(values := values.copy(), self._expected, self._pulls[rows], self.shifts[rows])
        return values

    def clearest(self, change: Change, most: int) -> list[int]:
        """The sensors that show it best, down to a quarter as well as the first."""
        clarity = self.clarity[self.changes.index(change)]
        return [column for column in np.argsort(-clarity, kind="stable")[:most] if clarity[column] > clarity.max() / 4]


def _denoised(shift: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shift less what noise explains, such as a pump that happened to run. Also how well each sensor shows it."""
    whitener = noise.whitener(covariance)
    units = 1 / (whitener**2).sum(axis=1)
    prior = np.diag(units * _HIDDEN * (((shift @ whitener) ** 2).mean() + 1e-300))
    likely = prior @ noise.pull(shift, covariance + prior)
    return likely, np.abs(likely) / np.sqrt(np.sqrt(units * covariance.diagonal()))
