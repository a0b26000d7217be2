"""Numbers that do not mean what they say: sentinels for "no value", and running totals."""

import re

import msgspec
import numpy as np

from agent.config.readings import ReadingsConfig
from agent.ingest import kernels
from agent.ingest.reading import widened
from agent.samples import Samples

_NINES = (999.9, 6999, 7999, 9999, 9999.9, 9999.99, 99999, 999999)
_INTEGER_LIMITS = (-127, 32767, -32767, -32768, 65535, 2**31 - 1, -(2**31), 2**32 - 1)
_SCALED_LIMITS = (3276.7, -3276.7, -3276.8, 6553.5, 327.67, -327.67, -327.68, 655.35)  # registers of tenths, hundredths
SENTINELS = np.array([-999, -999.99, *_NINES, *(-nines for nines in _NINES), *_INTEGER_LIMITS, *_SCALED_LIMITS], float)

_TOTAL = re.compile(r"total|cumul|counter|uptime|odometer|energy|kwh|z(ä|ae)hler|compteur", re.IGNORECASE)
_LEAST_ARRIVAL_GAP = 0.05  # seconds; untimed readings that come closer were queued on their way


def sounds_like_total(name: str) -> bool:
    return _TOTAL.search(name) is not None


class Seen(msgspec.Struct):
    features: tuple[str, ...] = ()
    lows: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0))
    highs: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0))
    counters: dict[str, np.ndarray] = {}


class Corrections:
    def __init__(self, config: ReadingsConfig, state: Seen) -> None:
        self._named = np.array(config.missing_values, np.float64)
        self._features: tuple[str, ...] = ()
        self._counter_at: dict[int, np.ndarray] = {}
        self.state = state
        blank = np.full(kernels.COUNTER_CELLS, np.nan)
        state.counters = {name: state.counters.get(name, blank).copy() for name in config.counters}

    def apply(self, rows: Samples, new: np.ndarray, timed: bool) -> None:
        """Changes the rows. Those that are not `new` are repeats."""
        if rows.features is not self._features:
            self._arrange(rows.features)
        kernels.blank_sentinels(rows.values, SENTINELS, self._named, self.state.lows, self.state.highs)
        for column, counter in self._counter_at.items():
            kernels.to_rates(rows.values, rows.times, new, column, 0.0 if timed else _LEAST_ARRIVAL_GAP, counter)

    def _arrange(self, features: tuple[str, ...]) -> None:
        state = self.state
        kept = len(state.features) if features[: len(state.features)] == state.features else 0
        state.lows = widened(state.lows[:kept], len(features), np.inf)
        state.highs = widened(state.highs[:kept], len(features), -np.inf)
        self._features = state.features = features
        self._counter_at = {at: state.counters[name] for at, name in enumerate(features) if name in state.counters}
