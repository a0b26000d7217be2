"""A made-up town with a daily and a weekly rhythm, in which shifts overlap."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np

from agent.messages.changes import ChangeEnded, ChangeStarted
from agent.samples import Samples
from tests.stream.plant import FEATURES, Plant

MONDAY = 1_772_409_600.0  # 2026-03-02
_shapes = np.random.default_rng(3)
RESPONSE = _shapes.uniform(0.5, 1.5, 10)
NORTH, SOUTH, EAST = _shapes.normal(size=(3, 10))
VALVE = 4 * _shapes.normal(size=10)


def demand(hour, weekday):
    """With a morning peak that comes later on Sundays."""
    peak = np.where(weekday == 6, 10, 7)
    return 3 * np.exp(-(((hour - peak) / 2) ** 2)) + 2 * np.exp(-(((hour - 19) / 3) ** 2))


class Town(Plant):
    """Its noise is 0.1, and a sample comes every `step` seconds."""

    def __init__(self, seed=0, sensors=10, step=3600, zone="UTC", days=7, holidays=(), **keys):
        super().__init__(seed, **keys)
        self.sensors, self.step, self._zone, self._holidays = sensors, step, ZoneInfo(zone), holidays
        self.live(days, label="normal")

    @property
    def now(self):
        return datetime.fromtimestamp(MONDAY + self.seq * self.step, UTC)

    def samples(self, days, shift=0.0, label=None):
        """`shift` may be a function of the days since this call's first sample."""
        count = round(days * 86400 / self.step)
        times = MONDAY + self.step * np.arange(self.seq, self.seq + count)
        local = [datetime.fromtimestamp(time, self._zone) for time in times]
        hour = np.array([each.hour + each.minute / 60 for each in local])
        weekday = np.array([6 if each.date() in self._holidays else each.weekday() for each in local])
        shift = shift((times[:, None] - times[0]) / 86400) if callable(shift) else shift
        values = 50 + np.outer(demand(hour, weekday), RESPONSE) + 0.1 * self._rng.normal(size=(count, 10)) + shift
        self.seq += count
        return Samples(FEATURES[: self.sensors], values[:, : self.sensors].copy(), times, label and [label] * count)

    def live(self, *arguments, **options):
        """Feed new samples, and return their labels."""
        return [prediction.label for prediction in self.feed(self.samples(*arguments, **options))]

    @property
    def started(self):
        return self.events(ChangeStarted)

    @property
    def ended(self):
        return [(event.change, event.cause) for event in self.events(ChangeEnded)]

    @property
    def open(self):
        return [each.change for each in self.stream.summary().changes]
