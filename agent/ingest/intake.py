"""Messages or a file's rows in; samples and events out. Deterministic: it has no clock but the times it is given."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from agent.config.durations import DAY
from agent.config.readings import ReadingsConfig
from agent.errors import InputError
from agent.ingest import references
from agent.ingest.admission import Admission
from agent.ingest.blocks import Gatherer, check_cells, number_twins
from agent.ingest.columns import Columns
from agent.ingest.corrections import Corrections
from agent.ingest.decoder import Decoder
from agent.ingest.habit_kernels import ON_CHANGE
from agent.ingest.interleave import OrderCheck, hint
from agent.ingest.message import Message, Trace, line_checksum
from agent.ingest.on_change import declared_kinds
from agent.ingest.periods import Late
from agent.ingest.reading import BadReading, Block, Line, Reading
from agent.ingest.repeats import tag_of
from agent.ingest.sampler import Sampler
from agent.ingest.saved import GRACE, restore
from agent.ingest.senders import first_sender, labelled_device
from agent.ingest.silence import Silence
from agent.ingest.times import iso
from agent.messages.faults import IntakeEvent, Retimed
from agent.records import pack
from agent.samples import ReadingId, Samples

Taken = Samples | IntakeEvent

PART = "intake"
_SET_BACK = 5.0  # seconds; through a smaller step of the gateway's clock, times of arrival stand still
_UNSET_BEFORE = 365 * DAY


class Intake:
    def __init__(self, config: ReadingsConfig, parts: Mapping[str, bytes] | None = None) -> None:
        self._config, parts = config, parts or {}
        saved, self.notices, is_damaged = restore(config, parts.get(PART))
        self._saved, self.counts, self._allowance, self._held = saved, saved.counts, saved.allowance, saved.held
        self._decoder = Decoder(config, saved.memory)
        self._columns = Columns(config, saved.layout)
        self._gatherer = Gatherer()
        self._admission = Admission(
            self.counts, config.join, Corrections(config, saved.seen), saved.clock, saved.warned
        )
        self.damaged = [PART] * is_damaged + self._admission.repeats.restore(parts)
        self.references = references.References(config, parts)
        self.notices += self.references.notices
        self.damaged += [references.PART] * self.references.is_damaged
        if saved.order is None or saved.order.interleave != config.interleave:
            saved.order = OrderCheck(config.interleave)
        self._order = saved.order
        self._silence = Silence(config, saved.hearing, self._quiet_sensors)
        self._sampler = Sampler(config, saved.sampling) if config.join or config.aggregate else None
        self._max_age = None if config.join else config.duration("max_age")
        self._previous_row = self._newest_row = math.nan  # times in a file
        self._out: list[Taken] = []
        self.trace: Trace | None = None  # of the latest message, if that is a line whose pixels are needed no more

    def checkpoint(self) -> dict[str, bytes]:
        saved = self._saved
        saved.layout, saved.hearing = self._columns.layout, self._silence.state
        saved.sampling = self._sampler.state if self._sampler else None
        saved.clock, saved.warned = self._admission.clock, self._admission.warned
        return {PART: pack(saved), **self._admission.repeats.checkpoint(), **self.references.checkpoint()}

    def adopt(self, features: Sequence[str]) -> None:
        """Expect the features that the stream's model has."""
        self._columns.adopt(features)
        self._held.untaught &= not features

    @property
    def stale(self) -> list[str]:
        """The silent sensors, or `*` if the stream has waited in vain for its first reading."""
        return self._silence.silent(self._columns.layout.names)

    @property
    def held_label(self) -> str | None:
        return self._held.label

    def end_label(self) -> str | None:
        """Returns the one that was held."""
        label, self._held.label, self._held.since = self._held.label, None, None
        return label

    @property
    def held_since(self) -> float | None:
        return self._held.since

    @property
    def unused_keys(self) -> tuple[str, ...]:
        return tuple(name for name, key in self._columns.layout.unused.items() if key.told)

    @property
    def camera_faults(self) -> list[str]:
        """What an operator should see to."""
        faults = (
            self._config.bands and self._order.is_doubtful and hint(self._config.interleave),
            self.references.fault,
            self.references.is_taking and "the next lines will make a reference, and get no prediction",
        )
        return [fault for fault in faults if isinstance(fault, str)]

    @property
    def sender(self) -> str | None:
        """The device whose stream this is."""
        return self._saved.sender

    @property
    def now(self) -> float:
        """The latest time of a message or a tick. If the clock shows an earlier one, a tick is due."""
        return self._saved.now

    def _quiet_sensors(self) -> np.ndarray | None:
        if self._sampler:
            return self._sampler.on_change.quiet_by_nature()
        return declared_kinds(self._config, self._columns.layout.names) == ON_CHANGE if self._config.on_change else None

    def take(self, messages: Sequence[Message]) -> Iterator[Taken]:
        """In small pieces, each made when it is asked for. Run it to its end before any other call."""
        for message in messages:
            if message.arrived != self._saved.now:
                self._set_clock(message.arrived)
            for reading in self._readings_of(message):
                if isinstance(reading, BadReading):
                    self._reject(message, reading, reading.id)
                elif isinstance(reading, Line):
                    self._receive_line(reading, message)
                elif not (self._max_age and self._is_obsolete(reading.time, message)):
                    self._gather(reading, message)
                if self._out:
                    yield from self._hand_over()
        self._admit(self._gatherer.take())
        yield from self._hand_over()

    def _hand_over(self) -> list[Taken]:
        out, self._out = self._out, []
        return out

    def _set_clock(self, now: float) -> None:
        """Timers that were set before the gateway's clock went back would not run out."""
        saved, step = self._saved, self._saved.now - now
        if step > _SET_BACK:
            self._admit(self._gatherer.take())
            saved.not_before, self._allowance.at = 0.0, min(self._allowance.at, now)
            self._admission.set_back()
            self._silence.set_back(now, step)
            if self._sampler:
                self._release(self._sampler.set_back(now))
        if not 0 < step <= _SET_BACK:
            saved.now = now

    def _readings_of(self, message: Message) -> Sequence[Reading | BadReading | Line]:
        config, self.trace = self._config, None
        if self._saved.sender is None:
            self._saved.sender = first_sender(config, message)
        try:
            if config.label_topic and labelled_device(config, message.topic) is not None:
                self._held.hear(message)
                return []
            self.trace = Trace(len(message.payload)) if config.bands else None
            readings = self._decoder.decode(message, self._columns.layout.names)
            if len(readings) > 2:
                check_cells(readings, self._columns.layout.names)
                number_twins(readings)
        except InputError as error:
            return [BadReading(error)]
        return readings

    def _gather(self, reading: Reading, message: Message) -> None:
        reading.label = reading.label or self._held.label
        if reading.label is not None:
            self._held.untaught = False
        try:
            row = self._columns.row(reading)
            if row and (full := self._gatherer.add(self._columns.layout.names, row, reading, message)):
                self._admit(full)
        except InputError as error:
            self._reject(message, error, reading.id)
        if self._columns.untold:
            self._admit(self._gatherer.take())
            self._out += self._columns.news()

    def _is_obsolete(self, time: float | None, message: Message) -> bool:
        taken = message.arrived if time is None or time < _UNSET_BEFORE else min(time, message.arrived)
        obsolete = message.arrived + message.waited - taken > (self._max_age or math.inf)
        self.counts.obsolete += obsolete
        return obsolete

    def _receive_line(self, line: Line, message: Message) -> None:
        line_id, time, kept = line.id, line.time, message.trace
        features, arrived = self._columns.layout.names, np.array([message.arrived], np.float64)
        trace = self.trace = kept or Trace(len(message.payload), line_checksum(message.payload))
        self._silence.hear(np.zeros((1, len(features))), arrived)
        if self._is_obsolete(time, message):
            return
        try:
            if not (kept and kept.excerpts):  # the references' files may have changed since
                self.references.check(line.width)
        except InputError as error:
            self._reject(message, error, line_id)
            return
        # One row stands for the line, so that it counts, or is a repeat, as a whole.
        stand_in = Samples(
            features, np.array([[trace.checksum]], float), np.array([math.nan if time is None else time])
        )
        repeatable = np.array([bool(line_id) or time is not None or message.retained])
        block = Block(stand_in, arrived, time is not None, np.array([tag_of(line_id)]), repeatable)
        for item in self._admission.admit(block, corrected=False):
            if isinstance(item, Retimed):
                self._out.append(item)
            elif kept:
                self._out += self._order.look(line.pixels, kept.seems_misread)
                times = item[0].times
                self._out += [
                    Samples(
                        features, each.values.astype(np.float32), times, each.labels, line=True, verdict=each.verdict
                    )
                    for each in kept.excerpts
                ]
            elif self.references.is_taking:
                self._out += self.references.take(line.pixels)
                self.trace = None
            else:
                self._out += self._order.look(line.pixels)
                trace.seems_misread = self._order.is_doubtful
                self.references.apply(line.pixels)
                labels: list[str | None] | None = [self._held.label] * line.width if self._held.label else None
                ids: list[ReadingId | None] = [line_id] * line.width
                self._out.append(
                    Samples(features, line.pixels, item[0].times.repeat(line.width), labels, ids, line=True)
                )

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
            elif self._sampler is None:
                self._out.append(item[0])
            else:
                (rows, arrived), sampled = item, self._sampler.state.features
                if rows.features[: len(sampled)] != sampled:
                    self._sampler = Sampler(self._config)  # its periods hold only the stray message that was overruled
                self._release(self._sampler.add(rows, arrived, block.timed))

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
        """The time on the arrival clock at which `tick` has something to do."""
        due = min(
            self._silence.deadline, self._allowance.deadline, self._sampler.deadline if self._sampler else math.inf
        )
        return None if due == math.inf else max(due, self._saved.not_before)

    def tick(self, now: float) -> list[Taken]:
        self._set_clock(now)
        due = self.deadline
        if due is not None and now > due + GRACE:
            # The gateway was off or its clock was set, which says nothing about the sensors.
            self._saved.not_before = now + GRACE if due else 0.0
            self._silence.listen_from(now)
        elif due is not None and now >= due:
            self._saved.not_before = 0.0
            if self._sampler:
                self._release(self._sampler.tick(now, alive=not self._silence.state.silent.all()))
            self._out += self._allowance.tick(now)
            self._out += self._silence.tick(now, self._columns.layout.names)
        return self._hand_over()

    def read(self, rows: Samples) -> list[Taken]:
        """Take rows of a file, in the way of messages that hold them. Those to be joined come in order of time."""
        if rows.line:  # a cube's, which has no time to check and no repeats
            return [rows]
        count, timed = len(rows), not np.isnan(rows.times[:1]).any()
        if self._sampler and not timed:
            if self._config.aggregate:
                raise InputError("the stream has `aggregate`, but the file has no time column")
            self._sampler = None
        if self._sampler:
            self._sampler.know_sensors()
        if count:
            copy = Samples(rows.features, rows.values.copy(), rows.times.copy(), rows.labels)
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
