"""Everything that one stream remembers, and the steps on it that the policy and the commands share."""

import functools
import math
from datetime import datetime
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from agent.config.stream import StreamConfig
from agent.messages import events
from agent.reuse.block import Block
from agent.reuse.drift import Watch
from agent.reuse.entry import Entry
from agent.reuse.mode import Mode, ModeRecord
from agent.reuse.pool import Pool
from agent.stream.history import HELD, History
from agent.stream.ledger import Ledger
from agent.stream.outputs import Output, moment
from agent.stream.snapshots import Snapshot, Snapshots
from agent.stream.spells import Spells

_SAMPLES_PER_CLASS = 50  # labelled ones that an entry keeps
_QUARTER_HOUR = 900  # clocks change only at its multiples


class Core:
    def __init__(self, config: StreamConfig, ledger: Ledger) -> None:
        self.config, self.ledger = config, ledger
        self.block = config.block
        self.mode: Mode | None = None
        self.pool = Pool(config)
        self.history = History(self.reach, len(ledger.features))
        self.snapshots = Snapshots()
        self.spells = Spells(config, ledger.told)
        self.out: list[Output] = []
        self._zone = None if config.timezone == "UTC" else ZoneInfo(config.timezone)

    @property
    def reach(self) -> int:
        return max(self.config.history, 4 * self.block)

    @property
    def model_name(self) -> str | None:
        return self.mode.name if self.mode else None

    @property
    def stamp(self) -> tuple[int, datetime | None]:
        """The latest sample's number and time, for an event."""
        seq = max(self.history.end - 1, 0)
        return seq, moment(self.history.time_of(seq))

    def tell(self, event: events.Event) -> None:
        """Publish an event, unless it is about samples that are being gone through again."""
        if self.ledger.revision is None:
            self.out.append(event)

    def tell_suspects(self) -> None:
        if self.ledger.revision is None:
            masked, seq = {name: why.stuck for name, why in self.ledger.course.masked.items()}, self.stamp[0]
            self.out += self.spells.suspect_events(self.ledger.features, masked, seq, self.history.time_of(seq))

    # Samples

    def clock(self, times: np.ndarray) -> np.ndarray:
        if self._zone is None:
            return times
        offsets = [_utc_offset(self._zone, quarter) for quarter in (times // _QUARTER_HOUR).tolist()]
        return np.asarray(times + offsets)

    def without_masked(self, values: np.ndarray) -> np.ndarray:
        masked = self.ledger.course.masked
        return np.where([name in masked for name in self.ledger.features], np.nan, values) if masked else values

    def past(self, start: int, stop: int | None = None, *, raw: bool = False) -> Block:
        history = self.history
        rows = history.rows(start, stop)
        values = history.values[rows] if raw else self.without_masked(history.values[rows])
        held = history.flags[rows] & HELD != 0
        return Block(values, self.clock(history.times[rows]), history.labels[rows].tolist(), held)

    def select_features(self, features: tuple[str, ...]) -> None:
        ledger = self.ledger
        self.history.select_features(ledger.features, features)
        self.spells.select_features(ledger.features, features)
        if self.mode is not None:
            self.mode.select_features(features)
            ledger.added += [name for name in features if name not in ledger.features and name not in ledger.added]
        ledger.course.masked = {name: why for name, why in ledger.course.masked.items() if name in features}
        ledger.features = features

    # Going back

    def take_snapshot(self) -> None:
        self.snapshots.put(Snapshot(self.history.end, self.mode.record() if self.mode else None, self.ledger.course))
        self.snapshots.thin_out(self.history)

    def load(self, record: ModeRecord) -> Mode:
        return Mode.from_record(record, self.ledger.features, self.config)

    def mode_before(self, seq: int) -> Mode:
        """A copy of the mode in use as it was before that sample, or as it is if that is out of reach."""
        assert self.mode is not None
        snapshot = self.snapshots.latest_by(seq)
        if snapshot is None or snapshot.mode is None or snapshot.mode.name != self.mode.name:
            return self.load(self.mode.record())
        mode = self.load(snapshot.mode)
        mode.teach(self.past(snapshot.seq, seq))
        return mode

    # Modes

    def next_name(self) -> str:
        course = self.ledger.course
        course.modes_made += 1
        name = f"mode-{course.modes_made}"
        return self.next_name() if self.pool.get(name) else name

    def use(self, mode: Mode, since: int, *, first: bool = False) -> None:
        course = self.ledger.course
        self.mode, course.watch, course.labels_stored = mode, Watch(since), since
        course.carried, course.unannounced = False, first
        mode.fit_now()
        self.snapshots.forget(after=since)
        self.take_snapshot()

    def store(self, mode: Mode, until: int) -> None:
        """Bring a mode's entry up to that sample. Only labels change the model that it was taught."""
        course, features = self.ledger.course, self.ledger.features
        entry, since = self.pool.get(mode.name), course.watch.since
        young = entry is None or (entry.born == since >= self.history.first and until - since <= 10 * self.block)
        if young:
            mode.anchor_at(self.past(since, min(since + self.block, until)))
        record, now = mode.record(), self.history.time_of(until - 1)
        if entry is not None and entry.taught.label_counts == record.label_counts:
            entry = msgspec.structs.replace(entry, latest=record, used=until, last_used=now)
        else:
            sample = self.past(course.labels_stored, until)
            if entry is not None:
                sample = entry.sample_of(features).followed_by(sample)
            entry = Entry(
                taught=record,
                sample=sample.latest_of(mode.classes, _SAMPLES_PER_CLASS),
                period=self.ledger.period,
                born=entry.born if entry else since,
                used=until,
                created=entry.created if entry else self.history.time_of(since),
                last_used=now,
            )
        course.labels_stored = until
        self.pool.put(entry)
        self.make_room()

    def store_labels(self) -> None:
        """Make sure that the pool has the mode in use, with all its labels so far."""
        if self.mode is None or self.ledger.course.watch.trial is not None:
            return
        entry = self.pool.get(self.mode.name)
        counts = {name: self.mode.labels_of(name) for name in self.mode.classes}
        if entry is None or entry.taught.label_counts != counts:
            self.store(self.mode, self.history.end)

    def make_room(self) -> None:
        seq, ts = self.stamp
        for name, twin in self.pool.make_room(keep=self.model_name):
            self.out.append(events.ModelEvicted(seq=seq, ts=ts, model=name, merged_into=twin))


@functools.lru_cache(maxsize=16)
def _utc_offset(zone: ZoneInfo, quarter: float) -> float:
    offset = None if math.isnan(quarter) else datetime.fromtimestamp(quarter * _QUARTER_HOUR, zone).utcoffset()
    return offset.total_seconds() if offset else 0.0
