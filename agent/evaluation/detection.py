"""How well `unknown` marks the classes that the learner was never told of."""

import math
from typing import Any

import numpy as np

from agent.config.durations import MONTH
from agent.evaluation.score import share
from agent.evaluation.trial import NONE, Judged
from agent.messages.events import Event, UnknownEnded, UnknownStarted


class Detection:
    """A fault is a run of samples of such a class. It is found once an `unknown` spell overlaps it."""

    def __init__(self) -> None:
        self._hits = self._misses = self._false = self._healthy = self._faults = self._false_events = 0
        self._healthy_seconds, self._last_time = 0.0, math.nan
        self._delays: list[tuple[int, float]] = []  # in samples, and in seconds
        self._onset: tuple[int, float] | None = None  # of the fault under way, until it is found
        self._in_fault = self._in_spell = False
        self._held: Judged | None = None  # a sample's events come after it, and a pixel's before its line
        self._edges: list[UnknownStarted | UnknownEnded] = []

    def add(self, item: Judged | Event) -> None:
        if isinstance(item, Judged):
            self._count_held()
            self._held = item
        elif isinstance(item, UnknownStarted | UnknownEnded):
            self._edges.append(item)

    def _count_held(self) -> None:
        item, self._held = self._held, None
        if item is None:
            return
        first, times, unknown = item.predictions.seq, item.predictions.times, item.label == NONE
        edges = [edge for edge in self._edges if edge.seq < first + len(times)]
        del self._edges[: len(edges)]
        fault, healthy = item.scored & item.untaught, item.scored & ~item.untaught
        self._hits += int(np.count_nonzero(fault & unknown))
        self._misses += int(np.count_nonzero(fault & ~unknown))
        self._false += int(np.count_nonzero(healthy & unknown))
        self._healthy += int(np.count_nonzero(healthy))
        self._healthy_seconds += np.nansum(np.diff(times, prepend=self._last_time)[healthy].clip(0))
        in_spell, self._last_time = np.full(len(times), self._in_spell), times[-1]
        for edge in edges:
            in_spell[edge.seq - first :] = self._in_spell = isinstance(edge, UnknownStarted)
            self._false_events += self._in_spell and healthy[edge.seq - first]
        bounds = [0, *(np.flatnonzero(np.diff(fault)) + 1).tolist(), len(times)]
        for run in map(slice, bounds, bounds[1:]):
            if fault[run.start] and not self._in_fault:
                self._faults, self._onset = self._faults + 1, (first + run.start, times[run.start])
            self._in_fault = fault[run.start]
            if self._in_fault and self._onset and (found := (in_spell & unknown)[run]).any():
                row = run.start + int(found.argmax())
                self._delays.append((first + row - self._onset[0], times[row] - self._onset[1]))
                self._onset = None

    def figures(self) -> dict[str, Any]:
        """NaN for what cannot be told."""
        self._count_held()
        samples, seconds = np.median(self._delays, axis=0).tolist() if self._delays else (math.nan, math.nan)
        hits, wrong, months = self._hits, self._misses + self._false, float(self._healthy_seconds) / MONTH
        return {
            "faults": self._faults,
            "found": len(self._delays),
            "median_delay_samples": samples,
            "median_delay_seconds": seconds,
            "f1": 2 * hits / (2 * hits + wrong) if self._faults else math.nan,
            "false_share": share(self._false, self._healthy),
            "false_events": int(self._false_events),
            "false_events_a_month": share(int(self._false_events), months),
        }
