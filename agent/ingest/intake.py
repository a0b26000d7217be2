"""Messages or a file's rows in; samples and events out. Deterministic: it has no clock but the times it is given."""

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from agent.config.durations import DAY, MINUTE
from agent.config.readings import ReadingsConfig
from agent.errors import InputError, StateError
from agent.ingest import kernels
from agent.ingest.admission import Admission
from agent.ingest.blocks import Gatherer, number_twins
from agent.ingest.columns import Columns, Layout
from agent.ingest.decoder import Decoder, decode_label
from agent.ingest.lines import decode_line
from agent.ingest.message import MAX_VALUES, Message
from agent.ingest.periods import Late
from agent.ingest.reading import ABSENT, BadReading, Block, Reading, Unwanted
from agent.ingest.rejections import Allowance
from agent.ingest.repeats import tag_of
from agent.ingest.routing import device_of
from agent.ingest.sampler import Sampler, Sampling
from agent.ingest.silence import Hearing, Silence
from agent.ingest.times import iso
from agent.messages.faults import Counts, Rejected, Retimed, Stale
from agent.records import pack, unpack
from agent.samples import ReadingId, Samples

if TYPE_CHECKING:  # the daemon has no use for the CSV reader
    from agent.ingest.table import Table

Taken = Samples | Rejected | Retimed | Stale

PART = "intake"
_GRACE = MINUTE  # after downtime, for what the broker has queued to come in
_UNSET_BEFORE = 365 * DAY
_LINE_BYTES_CHECKED = 2**16


class _Saved(msgspec.Struct):
    shape: bytes  # the settings under which periods were filled
    counts: Counts = msgspec.field(default_factory=Counts)
    allowance: Allowance = msgspec.field(default_factory=Allowance)
    layout: Layout | None = None
    hearing: Hearing | None = None
    sampling: Sampling | None = None
    clock: np.ndarray | None = None
    latest: float = -math.inf
    label: str | None = None
    not_before: float = 0.0
    warned: float = -math.inf


def _shape(config: ReadingsConfig) -> bytes:
    return pack((config.duration("aggregate"), config.timezone, config.join, list(config.paths.items()), config.bands))


class Intake:
    def __init__(self, config: ReadingsConfig, parts: Mapping[str, bytes] | None = None) -> None:
        self._config = config
        self.notices: list[str] = []
        self.damaged: list[str] = []
        saved = self._restore(parts or {})
        self.counts, self._allowance = saved.counts, saved.allowance
        self._label, self._not_before = saved.label if config.label_topic else None, saved.not_before
        self._decoder = Decoder(config)
        self._decoder.latest = saved.latest
        self._columns = Columns(config, saved.layout)
        self._gatherer = Gatherer()
        self._admission = Admission(self.counts, config.join, saved.clock, saved.warned)
        self.damaged += self._admission.repeats.restore(parts or {})
        self._silence = Silence(config, saved.hearing)
        self._sampler = Sampler(config, saved.sampling) if config.join or config.aggregate else None
        self._max_age = None if config.join else config.duration("max_age")
        self._previous_row = self._newest_row = math.nan  # times in a file
        self._out: list[Taken] = []

    def _restore(self, parts: Mapping[str, bytes]) -> _Saved:
        shape = _shape(self._config)
        if PART not in parts:
            return _Saved(shape)
        try:
            saved = unpack(parts[PART], _Saved)
            if saved.clock is None or saved.clock.shape != (kernels.CLOCK_CELLS,):
                raise StateError("the record has no clock")
        except StateError as error:
            self.damaged.append(PART)
            self.notices.append(f"the open periods and the counts of readings are lost: {error}")
            return _Saved(shape)
        if saved.shape != shape:
            held = sum(period.readings for period in saved.sampling.calendar.open) if saved.sampling else 0
            if held:
                self.notices.append(
                    f"the config now forms samples differently: {held} readings in open periods are dropped"
                )
            saved.counts.late += held
            saved.sampling = saved.hearing = None
        return saved

    def checkpoint(self) -> dict[str, bytes]:
        saved = _Saved(
            _shape(self._config),
            self.counts,
            self._allowance,
            self._columns.layout,
            self._silence.state,
            self._sampler.state if self._sampler else None,
            self._admission.clock,
            self._decoder.latest,
            self._label,
            self._not_before,
            self._admission.warned,
        )
        return {PART: pack(saved), **self._admission.repeats.checkpoint()}

    def adopt(self, features: Sequence[str]) -> None:
        """Expect the features that the stream's model has."""
        self._columns.adopt(features)

    @property
    def stale(self) -> list[str]:
        return self._silence.silent(self._columns.layout.names)

    def receive(self, messages: Sequence[Message]) -> list[Taken]:
        config = self._config
        for message in messages:
            try:
                if config.label_topic and device_of(config.label_topic, message.topic) is not None:
                    self._label = decode_label(message.payload)
                elif config.bands:
                    self._receive_line(message, config.bands)
                else:
                    self._receive_readings(message)
            except InputError as error:
                self._reject(message, error, None)
        self._admit(self._gatherer.take())
        return self._hand_over()

    def _hand_over(self) -> list[Taken]:
        out, self._out = self._out, []
        return out

    def _receive_readings(self, message: Message) -> None:
        readings = self._decoder.decode(message)
        if len(readings) > 2:
            if len(readings) * len(self._columns.layout.names) > 4 * MAX_VALUES:
                raise InputError(
                    f"the message would fill more than {4 * MAX_VALUES:,} cells: send fewer readings in each"
                )
            number_twins(readings)
        for reading in readings:
            if isinstance(reading, BadReading):
                # A joined stream's topics may well carry sensors that it was told not to use.
                if not (self._config.join and isinstance(reading, Unwanted)):
                    self._reject(message, reading, reading.id)
            elif not (self._max_age and self._is_obsolete(reading.time, message)):
                self._gather(reading, message)

    def _gather(self, reading: Reading, message: Message) -> None:
        reading.label = reading.label or self._label
        try:
            row = self._columns.row(reading)
        except InputError as error:
            self._reject(message, error, reading.id)
            return
        if full := self._gatherer.add(self._columns.layout.names, row, reading, message):
            self._admit(full)

    def _is_obsolete(self, time: float | None, message: Message) -> bool:
        taken = message.arrived if time is None or time < _UNSET_BEFORE else min(time, message.arrived)
        obsolete = message.arrived + message.waited - taken > (self._max_age or math.inf)
        self.counts.obsolete += obsolete
        return obsolete

    def _receive_line(self, message: Message, bands: int) -> None:
        line_id, time, pixels = decode_line(message.payload, self._config.format, bands)
        features, arrived = self._columns.layout.names, np.array([message.arrived], np.float64)
        self._silence.hear(np.zeros((1, bands)), arrived)
        if self._is_obsolete(time, message):
            return
        # One row stands for the line, so that it counts, or is a repeat, as a whole.
        checksum = np.array([[zlib.crc32(message.payload[:_LINE_BYTES_CHECKED])]], np.float64)
        stand_in = Samples(features, checksum, np.array([math.nan if time is None else time]))
        repeatable = np.array([bool(line_id) or time is not None or message.retained])
        block = Block(stand_in, arrived, time is not None, np.array([tag_of(line_id)]), repeatable)
        for item in self._admission.admit(block):
            if isinstance(item, Retimed):
                self._out.append(item)
                continue
            labels: list[str | None] | None = [self._label] * len(pixels) if self._label else None
            ids: list[ReadingId | None] = [line_id] * len(pixels)
            self._out.append(Samples(features, pixels, item[0].times.repeat(len(pixels)), labels, ids, line=True))

    def _reject(self, message: Message, cause: InputError, reading_id: ReadingId | None) -> None:
        self.counts.rejected += 1
        if events := self._allowance.report(message.arrived, str(cause), message.topic, reading_id):
            self._admit(self._gatherer.take())  # so that the event follows the predictions before it
            self._out += events

    def _admit(self, block: Block | None) -> None:
        if block is None:
            return
        admitted = self._admission.admit(block)
        if not math.isnan(block.arrived[0]):
            self._silence.hear(block.rows.values, block.arrived)
        for item in admitted:
            if isinstance(item, Retimed):
                self._out.append(item)
            else:
                self._sample(*item, block.timed)

    def _sample(self, rows: Samples, arrived: np.ndarray, timed: bool) -> None:
        if self._sampler is None:
            self._out.append(rows)
            return
        if rows.features[: len(self._sampler.state.features)] != self._sampler.state.features:
            self._sampler = Sampler(self._config)  # its periods hold only the stray message that was overruled
        self._release(self._sampler.add(rows, arrived, timed))

    def _release(self, items: list[Samples | Late]) -> None:
        for item in items:
            if isinstance(item, Samples):
                self._out.append(item)
            else:
                self.counts.late += item.count
                cause = f"late: the period of {iso(item.time)} has already closed"
                self._out += self._allowance.report(float(item.arrived), cause, None, item.id, item.count)

    @property
    def deadline(self) -> float | None:
        due = min(
            self._silence.deadline, self._allowance.deadline, self._sampler.deadline if self._sampler else math.inf
        )
        return None if due == math.inf else max(due, self._not_before)

    def tick(self, now: float) -> list[Taken]:
        due = self.deadline
        if due is None or now < due:
            return []
        if now > due + _GRACE:
            # The gateway was off or its clock was set, which says nothing about the sensors.
            self._not_before = now + _GRACE if due else 0.0
            self._silence.listen_from(now)
            return []
        self._not_before = 0.0
        if self._sampler:
            self._release(self._sampler.tick(now))
        self._out += self._allowance.tick(now)
        self._out += self._silence.tick(now, self._columns.layout.names)
        return self._hand_over()

    def read(self, rows: Samples) -> list[Taken]:
        """Take rows of a file, in the way of messages that hold them."""
        count, timed = len(rows), not np.isnan(rows.times[:1]).any()
        if self._sampler and not timed:
            if self._config.aggregate:
                raise InputError("the stream has `aggregate`, but the file has no time column")
            self._sampler = None
        if self._sampler:
            self._sampler.know_sensors()
        if count:
            copy = Samples(rows.features, rows.values.copy(), rows.times.copy(), rows.labels)
            if self._config.join and timed:
                copy.values[np.isnan(copy.values)] = ABSENT
            repeatable = self._may_repeat(rows.times)
            self._admit(Block(copy, np.full(count, np.nan), timed, np.zeros(count, np.int64), repeatable))
        return self._hand_over()

    def _may_repeat(self, times: np.ndarray) -> np.ndarray:
        """Not a row later than all before it, nor one with its neighbour's time, which is a fast sensor's."""
        newest = np.fmax.accumulate(np.append(self._newest_row, times))
        repeatable: np.ndarray = (times <= newest[:-1]) & (times != np.append(self._previous_row, times[:-1]))
        self._previous_row, self._newest_row = times[-1], newest[-1]
        return repeatable

    def finish(self) -> list[Taken]:
        """The end of a file closes every period."""
        if self._sampler:
            self._release(self._sampler.finish())
        return self._hand_over()


def samples_of(table: "Table", config: ReadingsConfig) -> Iterator[Samples]:
    """A file's samples as the stream would make them from the same readings."""
    intake = Intake(table.suited(config))
    for rows in table:
        yield from (item for item in intake.read(rows) if isinstance(item, Samples))
    yield from (item for item in intake.finish() if isinstance(item, Samples))
