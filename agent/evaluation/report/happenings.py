"""The part of a report that says what the sensors did: an overview, the changes close up, and the spells."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from agent.config.durations import DAY
from agent.config.signatures import read_signatures
from agent.config.stream import StreamConfig
from agent.errors import ConfigError
from agent.evaluation.report.axis import Axis
from agent.evaluation.report.cause_map import CauseMap, Drawn
from agent.evaluation.report.plot import Bar, Frame, Plot, in_lanes
from agent.evaluation.report.readings import BAND, Readings, Span, interval_of, places_of, points_of
from agent.stream.story import ChangeRecord, Spell, Story, Trace

_FEWEST_SENSORS, _MOST_SENSORS, _CLOSE_SENSORS = 3, 6, 3
_MOST_CLOSE_UPS, _MOST_SPELLS = 24, 30
_BEFORE = 4 * DAY  # shown ahead of a change, and as long after its start
_FEWEST_BEFORE = 14  # samples
_FEW = 6  # changes, beyond which their lines would drown the readings
_STRIP_POINTS = 500


class Chart(NamedTuple):
    """Plots under one another."""

    frame: Frame
    plots: list[Plot]
    readings: Readings
    lanes: list[list[Bar]]
    strips: list[Plot]


class CloseUp(NamedTuple):
    change: ChangeRecord
    chart: Chart | None  # None if its start is out of reach
    map: Drawn | None


class SpellRow(NamedTuple):
    span: Span
    is_open: bool
    offsets: dict[str, float]  # NaN if nothing was expected


class Happenings:
    def __init__(self, story: Story, config: StreamConfig, axis: Axis) -> None:
        self._story, self._axis, self.notes = story, axis, list[str]()
        self._start, self._end = float(axis.places[0]), float(axis.places[-1])
        self._columns = {name: column for column, name in enumerate(story.features)}
        self._changes = [(each, self._span_of(each)) for each in story.changes if each.told.since]
        spells = [(each, self._span_of_spell(each)) for each in story.spells]
        self._spells = [(each, span) for each, span in spells if not self._is_under_change(span)]
        self._swaps = [axis.of_seq(seq) for seq in story.swaps]
        # The means hold what the samples have lost: earlier weeks, and the acknowledged changes.
        self._traces = [*(each for each in story.means if axis.is_timed and len(each.times) > 1), story.samples]

        self._of_samples = self._whole(story.samples)
        trace = self._reaching(min((span[0] for _, span in self._changes), default=self._start) - _BEFORE)
        self.overview = self._overview(self._of_samples if trace is story.samples else self._whole(trace))
        self.latest = self._overview(self._of_samples) if trace is not story.samples and self._spells else None
        self.spell_count, self.spells = len(self._spells), self._spell_rows()
        causes = self._causes(config)
        shown = sorted(self._changes, key=lambda each: (each[0].cause is not None, -each[0].told.change))
        self.close_ups = [
            CloseUp(change, self._close_up(change, span), causes.draw(change.told.matches) if causes else None)
            for change, span in shown[:_MOST_CLOSE_UPS]
        ]

    def _span_of(self, change: ChangeRecord) -> Span:
        assert change.told.since is not None
        return self._axis.of_moment(change.told.since), self._axis.of_moment(change.ended) if change.ended else math.inf

    def _span_of_spell(self, spell: Spell) -> Span:
        return self._axis.of_seq(spell.first), self._end if spell.last is None else self._axis.of_seq(spell.last)

    def _is_under_change(self, spell: Span) -> bool:
        """A change makes a spell of its own until it is acknowledged, and that says nothing more."""
        middle, lag = sum(spell) / 2, DAY if self._axis.is_timed else 0
        return any(
            (start <= middle <= stop and not each.told.acknowledged) or spell[0] - lag <= start <= middle <= stop
            for each, (start, stop) in self._changes
        )

    def _reaching(self, start: float) -> Trace:
        """The first trace that goes back so far, or else about the longest."""
        firsts = [float(places_of(trace, self._axis)[0]) for trace in self._traces]
        start = max(start, min(firsts) + DAY)
        return next(trace for trace, first in zip(self._traces, firsts, strict=True) if first <= start)

    def _frame(self, start: float, stop: float) -> Frame:
        return Frame.of(start, stop, self._axis.ticks(start, stop))

    def _ranked(self, names: Iterable[str], departures: np.ndarray) -> list[int]:
        """The sensors that were named, and then the others by how far they departed."""
        named = [self._columns[name] for name in names if name in self._columns]
        return list(dict.fromkeys([*named, *np.argsort(-departures, kind="stable").tolist()]))

    def _whole(self, trace: Trace) -> Readings:
        troubled = [span for _, span in (*self._changes, *self._spells)]
        explained = [span[1] for each, span in self._changes if each.cause not in (None, "gone")]
        shown = float(places_of(trace, self._axis)[0]), self._end
        return Readings(trace, self._axis, shown, troubled, [*self._swaps, *explained], self._story.labelled)

    def _named(self) -> list[str]:
        """A sensor counts by how early it was named, and how long that lasted."""
        weights = defaultdict[str, float](float)
        named = [(tuple(each.told.offsets), span) for each, span in self._changes]
        for names, (start, stop) in (*named, *((each.deviating, span) for each, span in self._spells)):
            for rank, name in enumerate(names):
                weights[name] += math.sqrt(max(min(stop, self._end) - start, 1)) / (1 + rank) ** 2
        return sorted(weights, key=lambda name: -weights[name])

    def _overview(self, readings: Readings) -> Chart:
        frame, plots = self._frame(float(readings.places[0]), self._end), []
        ranked = self._ranked(self._named(), departures := readings.departures())
        chosen = list(dict.fromkeys([*_standing_out(ranked, departures)[:_MOST_SENSORS], *ranked[:_FEWEST_SENSORS]]))
        for column in sorted(chosen, key=ranked.index)[:_MOST_SENSORS]:
            plots.append(plot := readings.plot(self._story.features[column], column, frame))
            plot.shade([span for _, span in self._spells], "spell")
            plot.rules(
                [span[0] for _, span in self._changes], "change faint" if len(self._changes) > _FEW else "change"
            )
            plot.rules(self._swaps, "swap")
        return Chart(frame, plots, readings, self._lanes(frame), label_strips(self._story, self._axis, frame))

    def _lanes(self, frame: Frame) -> list[list[Bar]]:
        bars = [
            frame.bar(
                start, stop, str(each.told.change), self._axis.when(each.told.since), "ended" if each.cause else "open"
            )
            for each, (start, stop) in self._changes
            if start <= frame.stop and stop >= frame.start
        ]
        return in_lanes(bars)

    def _spell_rows(self) -> list[SpellRow]:
        longest = sorted(self._spells, key=lambda each: (each[0].last is not None, each[1][0] - each[1][1]))
        rows = []
        for spell, span in sorted(longest[:_MOST_SPELLS], key=lambda each: -each[0].first):
            readings = self._around_spell(span)
            offsets, departures = readings.offsets(span), readings.departures(span)
            columns = _standing_out(self._ranked(spell.deviating, departures), departures)[:_CLOSE_SENSORS]
            rows.append(SpellRow(span, spell.last is None, {self._story.features[c]: offsets[c] for c in columns}))
        return rows

    def _around_spell(self, span: Span) -> Readings:
        """The overview's means would water down a spell that is not much longer than they are."""
        if span[1] - span[0] >= 4 * self._of_samples.period:
            return self._of_samples
        shown = span[0] - 100 * max(span[1] - span[0], interval_of(self._axis.places)), span[1]
        troubled = [each for _, each in (*self._changes, *self._spells)]
        return Readings(self._story.samples, self._axis, shown, troubled, self._swaps, self._story.labelled)

    def _close_up(self, change: ChangeRecord, span: Span) -> Chart | None:
        """Against the time just before it, so that older changes, which were already there, drop out."""
        axis, since = self._axis, span[0]
        known = axis.of_moment(change.found) if change.found else since
        grown = min(span[1], self._end, since + 90 * DAY) if change.told.onset == "ramp" else since
        reach = max(_BEFORE, _FEWEST_BEFORE * interval_of(axis.places), 1.2 * (known - since), grown - since)
        trace = self._reaching(since - max(reach / 2, _BEFORE))
        reach = max(reach, _FEWEST_BEFORE * interval_of(places := places_of(trace, axis)))
        if not axis.is_timed or not places[0] < since <= places[-1]:
            return None
        shown = max(since - max(reach / 2, _BEFORE), float(places[0])), min(since + reach, self._end)
        moves = [place for each, own in self._changes if each.told.onset == "step" for place in own]
        breaks = [place for place in (*moves, *self._swaps) if place < since - DAY]
        # Under an older change every sample is unknown, and that is the normal which this one departs from.
        everything = msgspec.structs.replace(trace, unknown=0 * trace.unknown, resting=trace.resting + trace.unknown)
        least_period = DAY if reach > 3 * _BEFORE else DAY / 24
        readings = Readings(everything, axis, shown, [(since, math.inf)], breaks, None, least_period)
        frame, plots = self._frame(*shown), []
        for name in [name for name in change.told.offsets if name in self._columns][:_CLOSE_SENSORS]:
            plots.append(plot := readings.plot(name, self._columns[name], frame, f"{change.told.offsets[name]:+g}"))
            plot.rules([since], "change")
            plot.rules([span[1]], "change end")
        return Chart(frame, plots, readings, self._lanes(frame), [])

    def _causes(self, config: StreamConfig) -> CauseMap | None:
        if not config.signatures or not any(each.told.matches for each in self._story.changes):
            return None
        try:
            signatures = read_signatures(config.signatures)
        except ConfigError as error:
            self.notes.append(f"there is no map: {error}")
            return None
        values = self._traces[0].values
        return CauseMap(signatures, self._story.features, values) if len(values) > 1 else None


def _standing_out(ranked: list[int], departures: np.ndarray) -> list[int]:
    """The first, and those of the rest that left their band. With no band, nothing speaks against any."""
    return ranked[:1] + [column for column in ranked[1:] if departures[column] > BAND or not departures.any()]


def label_strips(story: Story, axis: Axis, frame: Frame) -> list[Plot]:
    """The shares of `unknown`, and of classes other than the resting one, if there were any."""
    points = points_of(story.samples, axis, (frame.start, frame.stop), (frame.stop - frame.start) / _STRIP_POINTS)
    has_model = np.cumsum(judged := points.unknown + points.resting) > judged
    others = (1 - judged).round(6) * has_model * (story.resting is not None)
    strips = []
    for title, shares, style in ("unknown", points.unknown, "unknown"), ("other class", others, "nearest"):
        if shares.any():
            strips.append(Plot(title, frame, 0, 1))
            strips[-1].columns(points.places, shares, style)
    return strips
