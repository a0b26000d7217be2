"""Turns predictions into the retained state, and into events for alarms, unknown spells and suspect sensors."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

import msgspec
import numpy as np

from agent.config.stream import StreamConfig
from agent.learn.model import KNOWN, NO_MODEL
from agent.messages import events
from agent.messages.predictions import UNKNOWN, State
from agent.reuse.block import by_name
from agent.stream import spell_kernels as kernels
from agent.stream.outputs import REASONS, Output, Predictions, moment


class Told(msgspec.Struct):
    """What subscribers have been told, and the counts that lead to the next thing to tell."""

    tally: np.ndarray
    repeats: np.ndarray
    state: State | None = None
    certainty: float | None = None
    alarm: str | None = None
    alarm_since: datetime | None = None
    alarm_seq: int = 0
    unknown_since: datetime | None = None
    suspects: tuple[str, ...] = ()


def nothing_told(width: int) -> Told:
    tally = np.zeros(kernels.TALLIES)
    tally[[kernels.CODE, kernels.ALARM]] = kernels.NO_CODE
    return Told(tally, np.zeros((kernels.REPEAT_ROWS, width)))


class Spells:
    def __init__(self, config: StreamConfig, told: Told) -> None:
        self.told, self._config = told, config
        self._classes: tuple[str, ...] | None = None
        self._runs = self._runs_for(())

    @property
    def unknown(self) -> bool:
        return bool(self.told.tally[kernels.UNKNOWN])

    def follow(self, made: Predictions, raw: np.ndarray, masked: Collection[str], out: list[Output]) -> State | None:
        """Add the events that these predictions set off to `out`, and return the state if it has changed."""
        told = self.told
        if made.classes is not self._classes:
            self._runs = self._runs_for(made.classes)
        if told.state is not None and told.state.model not in (made.model, None):
            told.tally[kernels.CODE] = kernels.NO_CODE
        row, count = -1, len(raw)
        while (
            row := kernels.follow(self._runs, raw, made.times, made.nearest, made.status, made.seq, row + 1)
        ) < count:
            happened = int(told.tally[kernels.HAPPENED])
            if happened & kernels.UNKNOWN_CHANGED:
                out.append(self._unknown_event(made, row))
            if happened & kernels.ALARM_CHANGED:
                out += self._alarm_events(made, row)
            if happened & kernels.STUCK_CHANGED:
                out += self.suspect_events(made.features, dict.fromkeys(masked, False), made.seq + row, made.times[row])
        told.certainty = made.certainty.item(-1)
        if (row := int(told.tally.item(kernels.CODE_SEQ)) - made.seq) < 0:
            return None
        status = made.status.item(row)
        since, model = moment(made.times.item(row)), None if status == NO_MODEL else made.model
        if status == KNOWN:
            told.state = State(made.classes[made.nearest.item(row)], since, made.seq + row, model)
        else:
            told.state = State(UNKNOWN, since, made.seq + row, model, REASONS[status], made.deviating_at(row))
        return told.state

    def follow_again(self, made: Predictions) -> list[Output]:
        """The events and the state for samples that were followed before. The events happen now, at the last one."""
        found: list[Any] = []
        self.told.tally[kernels.CODE] = kernels.NO_CODE
        state = self.follow(made, np.full_like(made.values, np.nan), (), found)  # their readings are no new repeats
        assert state is not None
        seq, ts = made.seq + len(made) - 1, moment(made.times[-1])
        return [*(msgspec.structs.replace(event, seq=seq, ts=ts) for event in found), state]

    def end_alarm(self, seq: int, ts: datetime | None) -> events.AlarmEnded:
        told = self.told
        assert told.alarm is not None
        ended = events.AlarmEnded(seq=seq, ts=ts, label=told.alarm, since=told.alarm_since)
        told.alarm, told.tally[kernels.ALARM] = None, kernels.NO_CODE
        return ended

    def suspect_events(self, features: tuple[str, ...], masked: dict[str, bool], seq: int, time: float) -> list[Output]:
        """`masked` has the sensors that the model does without, and whether each is stuck."""
        stuck = masked | {features[column]: True for column in np.flatnonzero(self.told.repeats[kernels.STUCK])}
        before, self.told.suspects = self.told.suspects, tuple(stuck)
        ts = moment(time)
        return [
            *(events.SensorRecovered(seq=seq, ts=ts, sensor=name) for name in before if name not in stuck),
            *(
                events.SensorSuspect(seq=seq, ts=ts, sensor=name, fault="stuck" if stuck[name] else "stepped")
                for name in stuck
                if name not in before
            ),
        ]

    def select_features(self, present: tuple[str, ...], wanted: tuple[str, ...]) -> None:
        self.told.repeats = np.nan_to_num(by_name(self.told.repeats, present, wanted))
        self.told.suspects = tuple(name for name in self.told.suspects if name in wanted)
        self._classes = None

    def _runs_for(self, classes: tuple[str, ...]) -> kernels.Runs:
        told, config = self.told, self._config
        self._classes = classes if classes else None
        if told.alarm is not None:  # another model may have another code for it, or none
            told.tally[kernels.ALARM] = classes.index(told.alarm) if told.alarm in classes else -1
        is_alarm = np.array([name in config.alarm for name in classes], np.bool_)
        return kernels.Runs(told.tally, told.repeats, is_alarm, config.confirm_unknown, config.confirm_alarm)

    def _unknown_event(self, made: Predictions, row: int) -> events.Event:
        seq, ts = made.seq + row, moment(made.times[row])
        if not self.unknown:
            return events.UnknownEnded(
                seq=seq, ts=ts, since=self.told.unknown_since, label=made.classes[made.nearest[row]]
            )
        self.told.unknown_since = moment(self.told.tally[kernels.LEAD_TIME])
        return events.UnknownStarted(
            seq=seq,
            ts=ts,
            since=self.told.unknown_since,
            reason=REASONS[int(made.status[row])],
            deviating=made.deviating_at(row),
            missing=made.missing_at(row),
        )

    def _alarm_events(self, made: Predictions, row: int) -> list[Output]:
        told, seq, ts = self.told, made.seq + row, moment(made.times[row])
        code = told.tally[kernels.ALARM]
        found: list[Output] = [] if told.alarm is None else [self.end_alarm(seq, ts)]
        if code != kernels.NO_CODE:
            told.tally[kernels.ALARM] = code
            told.alarm, told.alarm_since, told.alarm_seq = made.classes[made.nearest[row]], ts, seq
            found.append(events.AlarmStarted(seq=seq, ts=ts, label=told.alarm))
        return found
