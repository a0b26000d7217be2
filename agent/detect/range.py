"""The range detector: whether samples lie where their classes have been seen, or can be expected to go."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from agent import tuning
from agent.config.durations import DAY
from agent.detect.cleaning import FEWEST_VALUES, completed, mean_of_seen, tamed
from agent.detect.feature_ranges import fit_ranges
from agent.detect.limits import Past, Survey, fit_charts
from agent.detect.metric_kernels import LARGEST_OFFSET
from agent.detect.state import (
    CHARTS,
    INVERSE_RANGE,
    LEVERAGE,
    MOST_SLACK,
    OWN,
    SAMPLE,
    SHORT,
    SWING,
    UNVOUCHED,
    Charts,
    Reference,
    blank_charts,
    blank_reference,
)
from agent.detect.statistics import median
from agent.stored import MOST_CLASSES, Arrays, filled, named, require, selected_columns, stored_array

_PREFIX = "range"
_NEWS = 1.1  # times the widest swing so far


def capacity(features: int, picked: bool = False) -> int:
    return max(min(max(32768 // features, 128), 448), picked * min(tuning.LINE_REFERENCE, 4 * 32768 // features))


class RangeDetector:
    def __init__(self, features: int, picked: bool = False) -> None:
        self.charts, self.reference = blank_charts(0, features), blank_reference(capacity(features, picked), features)
        self.charts.gauges["tolerance"] = 1

    def add_class(self, label: int, values: np.ndarray) -> None:
        """Until the next fit, this sample stands for its class."""
        centres = self.charts.centres
        added = np.repeat([np.append(values, 1.0)], max(label + 1 - len(centres), 0), axis=0)
        self.charts = self.charts._replace(centres=np.vstack([centres, added]))
        self.charts.centres[label, :-1] = values

    def thin(self) -> tuple[int, float]:
        """Drop a quarter of the full reference. Return how many rows are left, and the bar that they drew under.

        Self-labels never push the labelled rows under a quarter.
        """
        rows, quarter = self.reference.rows, len(self.reference.rows) // 4
        order = np.argsort(rows["draw"], kind="stable")
        spared = rows["labelled"][order] & (rows["labelled"][order].cumsum() <= quarter)
        order, left = np.append(order[spared], order[~spared]), 3 * quarter
        bar = float(rows["draw"][order[left]])
        for array in self.reference:
            array[:left] = array[np.sort(order[:left])]
        return left, min(max(bar, 1e-12), 1.0)

    def fit(self, past: Past) -> Survey:
        old, due = self.charts, self._due_rows(past)
        rows, values, lags, unvouched = (array[:due] for array in self.reference)
        classes, centres, offsets = np.unique(rows["label"]), old.centres.copy(), np.empty_like(values)
        for label in classes:
            own = tamed(values[rows["label"] == label].clip(-LARGEST_OFFSET, LARGEST_OFFSET))
            np.copyto(centres[label, :-1], centre := mean_of_seen(own), where=centre == centre)
            offsets[rows["label"] == label] = np.where(np.abs(own - centre) <= 1e-12 * np.abs(centre), 0, own - centre)
        self.charts = old._replace(centres=centres)
        if len(rows) < FEWEST_VALUES:
            return Survey()

        # Vouched for are the labelled rows and the older half; of a new sensor, its own older half.
        seen, present = offsets == offsets, centres[classes, :-1]
        vouched = rows["labelled"] | (np.arange(len(rows)) < max(len(rows) / 2, FEWEST_VALUES))
        counted = seen & (vouched[:, None] | (seen.cumsum(axis=0) <= np.maximum(seen.sum(axis=0) / 2, FEWEST_VALUES)))
        varies = np.where(counted, np.abs(offsets), 0).max(axis=0) > 1e-15
        used = np.flatnonzero(varies & (seen.sum(axis=0) >= min(2 * FEWEST_VALUES, 0.75 * len(rows))))
        ranges = fit_ranges(offsets + unvouched, lags, present, counted, past)
        swing = self._swing_room(past)
        ranges = np.maximum(ranges, swing * (ranges > 0))  # a meter that has always read 0 keeps its range of none
        if not len(used):
            self._renew_charts(ranges, 0)
            return Survey(unfinished=0.0)
        complete = completed(offsets[:, used])
        weight = 1 / np.sqrt((np.diff(complete, axis=0) ** 2).mean(axis=0) / 2 + 1e-30)
        scaled = np.stack([complete, np.where(seen[:, used], complete + lags[:, used], complete / 3)]) * weight
        between = np.nan_to_num(present - mean_of_seen(present))[:, used] * weight
        fit = fit_charts(scaled, between, swing[used] * weight / tuning.SIGMAS, rows, vouched, past)

        charts = self._renew_charts(ranges, len(fit.directions))
        moved = np.nan_to_num((old.centres - centres)[past.latest_class, :-1])
        means = (old.vectors[SHORT:CHARTS] + moved).clip(-LARGEST_OFFSET, LARGEST_OFFSET) * (old.weight > 0)
        charts.vectors[SHORT:CHARTS, used] = means[:, used]
        charts.weight[used], charts.directions[:, used] = weight, fit.directions * weight
        charts.precision[:], charts.centres[: len(fit.spreads), -1] = fit.precision, fit.spreads
        charts.charts["share"], charts.charts["usual"], charts.charts["limit"] = fit.shares, fit.usual, fit.limits
        gauges = charts.gauges[0]
        gauges["in_use"], gauges["energy_limit"] = len(used), fit.energy_limit
        gauges["energy_rate"], gauges["return_sigmas"] = 1 / tuning.ENERGY_SAMPLES, tuning.RETURN_SIGMAS
        gauges["return_slack"] = tuning.RETURN_SLACK * past.travels
        # Following a random walk leaves a lag whose variance is that of a step, over twice the rate.
        gauges["drift_variance"] = tuning.GAP_SLACK * 2 * past.rate * fit.carried
        return fit.survey

    @property
    def interval(self) -> float:
        """Seconds between samples, or 0 if they have no times."""
        return float(self.charts.gauges["interval"].item())

    def note_swings(self, swings: np.ndarray) -> bool:
        """Return whether they are wider than the last fit allowed for."""
        noted = self.charts.vectors[SWING]
        if is_wider := bool((swings > _NEWS * noted).any()):
            np.maximum(noted, swings.clip(0, LARGEST_OFFSET), out=noted)
        return is_wider

    def _swing_room(self, past: Past) -> np.ndarray:
        """Labels of a whole day show the range themselves, and in time so does the rest of the reference."""
        days = past.learned * self.interval / DAY
        room = tuning.SWING_ROOM * (past.labels * self.interval < DAY) / max(days / tuning.FIRST_DAYS, 1)
        return np.asarray(room * self.charts.vectors[SWING].astype(np.float64))

    def _due_rows(self, past: Past) -> int:
        """The latest self-labels wait, in case they are the start of a fault.

        A smooth stream's own wander is the likelier cause, so there they stop waiting as the spell goes on.
        """
        waiting = tuning.DELAY - (0 if past.travels else past.unlearned / past.learned)
        labelled = np.flatnonzero(self.reference.rows["labelled"][: past.rows]).max(initial=0) + 1
        return min(max(round(past.rows * (1 - waiting)), int(labelled), 2 * FEWEST_VALUES), past.rows)

    def _renew_charts(self, ranges: np.ndarray, rank: int) -> Charts:
        """Charts that keep the centres and the gauges, and watch nothing but these ranges."""
        old = self.charts
        self.charts = charts = blank_charts(len(old.centres), len(ranges), rank)
        charts.gauges[:], charts.centres[:], charts.vectors[UNVOUCHED:] = (
            old.gauges,
            old.centres,
            old.vectors[UNVOUCHED:],
        )
        charts.vectors[INVERSE_RANGE], charts.gauges["in_use"] = 1 / np.maximum(ranges, 1e-30), 0
        charts.charts["rate"], charts.charts["share"], charts.charts["limit"] = 1 / np.r_[1, tuning.MEAN_SAMPLES], 1, 1
        return charts

    def shift(self, offset: np.ndarray) -> None:
        self.charts.centres[:, :-1] += offset
        self.reference.values[:] += offset
        self.start_afresh()

    def doubt_level(self, step: np.ndarray, unfollowed: int, more: float = 0.0) -> None:
        """Widen the limits until the level has caught up, after it was moved by a guess or not followed at all.

        The guess's size is taken in the typical direction, so that neither a season nor a leak makes it seem large.
        """
        charts, gauges = self.charts, self.charts.gauges[0]
        squares, precision = (charts.directions @ step) ** 2, charts.precision[:, :-1]
        typical = median(squares * precision[SAMPLE]) - squares @ precision[LEVERAGE] if len(squares) >= 4 else 0.0
        guessed = tuning.GUESS_SLACK * max(float(typical), 0.0)
        slack = tuning.LEAST_SLACK + guessed + more + gauges["drift_variance"] * unfollowed
        gauges["slack"] = min(slack, MOST_SLACK) if gauges["return_slack"] else 0.0
        charts.vectors[[*range(SHORT, CHARTS), OWN]] = 0

    def start_afresh(self) -> None:
        """Forget the latest samples, which the next ones have nothing to do with."""
        self.charts.vectors[[*range(CHARTS), UNVOUCHED, OWN]] = 0
        self.charts.gauges["energy"] = self.charts.gauges["last_time"] = 0

    def select_features(self, columns: Sequence[int]) -> None:
        charts, (rows, values, lags, unvouched) = self.charts, self.reference
        self.charts = charts._replace(
            centres=selected_columns(charts.centres, [*columns, len(charts.weight)]),
            **{
                name: selected_columns(getattr(charts, name), columns, 0)
                for name in ("weight", "directions", "vectors")
            },
        )
        lags, unvouched = (selected_columns(array, columns, 0) for array in (lags, unvouched))
        self.reference = Reference(rows, selected_columns(values, columns), lags, unvouched)

    def arrays(self, count: int) -> dict[str, np.ndarray]:
        charts = self.charts._replace(along=np.zeros_like(self.charts.along))
        arrays = named(_PREFIX, charts) | named(_PREFIX, Reference(*(array[:count] for array in self.reference)))
        # What a sample leaves behind for its own use only.
        arrays[f"{_PREFIX}.vectors"][[0, -1]] = arrays[f"{_PREFIX}.charts.distance"][:] = 0
        arrays[f"{_PREFIX}.gauges.beyond"][:] = 0
        return arrays | {f"{_PREFIX}.capacity": np.array([len(self.reference.rows)])}

    @classmethod
    def from_arrays(cls, arrays: Arrays, features: int, count: int) -> Self:
        classes = len(stored_array(arrays, f"{_PREFIX}.centres", np.float64, None, features + 1))
        rank = len(stored_array(arrays, f"{_PREFIX}.directions", np.float32, None, features))
        rows = stored_array(arrays, f"{_PREFIX}.capacity", np.int64, 1).item()
        require(classes <= MOST_CLASSES and rank <= 64, "it has too many classes or directions")
        require(count < rows <= capacity(1) and rows * features <= 1 << 23, "its sizes do not fit")
        detector = cls(1)
        detector.charts = charts = filled(_PREFIX, blank_charts(classes, features, rank), arrays, ("centres",))
        detector.reference = blank_reference(rows, features)
        kept = filled(_PREFIX, blank_reference(count, features), arrays, ("values",))
        require((kept.rows["label"] < classes).all() and (charts.centres[:, -1] > 0).all(), "a class is not valid")
        for whole, part in zip(detector.reference, kept, strict=True):
            whole[:count] = part
        return detector
