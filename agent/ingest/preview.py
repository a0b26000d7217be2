"""How messages map to a stream's features, for `driftgate check`."""

from collections.abc import Iterator, Sequence

import msgspec

from agent.config.durations import HOUR, MINUTE
from agent.config.readings import ReadingsConfig
from agent.errors import InputError
from agent.ingest.columns import Columns
from agent.ingest.decoder import Decoder
from agent.ingest.held_label import decode_label
from agent.ingest.interleave import hint, seems_misread
from agent.ingest.message import Message
from agent.ingest.reading import ABSENT, BadReading, Line, Reading
from agent.ingest.senders import labelled_device
from agent.ingest.values import quoted
from agent.samples import ReadingId

_ZONE_STEP, _FARTHEST_ZONE = HOUR / 2, 14 * HOUR
_CLOCK_SLACK = 3 * MINUTE


class Preview(msgspec.Struct, frozen=True):
    """One reading, the first pixel of a camera line, or a label message."""

    topic: str
    values: dict[str, float] = {}
    time: float | None = None
    label: str | None = None
    id: ReadingId | None = None
    problem: str | None = None


class _Previewer:
    def __init__(self, config: ReadingsConfig) -> None:
        self._config, self._decoder, self.columns = config, Decoder(config), Columns(config)
        self.lines = self.misread_lines = 0

    def of(self, message: Message) -> Iterator[Preview]:
        try:
            if labelled_device(self._config, message.topic) is not None:
                yield Preview(message.topic, label=decode_label(message.payload))
            else:
                readings = self._decoder.decode(message, self.columns.layout.names)
                yield from (self._of_reading(reading, message.topic) for reading in readings)
        except InputError as error:
            yield Preview(message.topic, problem=str(error))

    def _of_reading(self, reading: Reading | BadReading | Line, topic: str) -> Preview:
        if isinstance(reading, BadReading):
            return Preview(topic, problem=str(reading))
        if isinstance(reading, Line):
            self.lines += 1
            self.misread_lines += seems_misread(reading.pixels, self._config.interleave)
            reading = Reading(None, reading.pixels[0].tolist(), reading.time, id=reading.id)
        try:
            row = self.columns.row(reading)
        except InputError as error:
            return Preview(topic, problem=str(error))
        values = {name: value for name, value in zip(self.columns.layout.names, row, strict=True) if value != ABSENT}
        return Preview(topic, values, reading.time, reading.label, reading.id)


def preview(config: ReadingsConfig, messages: Sequence[Message]) -> list[Preview]:
    previewer = _Previewer(config)
    return [each for message in messages for each in previewer.of(message)]


def advice(config: ReadingsConfig, messages: Sequence[Message]) -> list[str]:
    """What is probably wrong with messages that are not rejected."""
    previewer, leads = _Previewer(config), dict[str, list[float]]()
    for message in messages:
        times = [each.time for each in previewer.of(message) if each.time is not None]
        if times and not message.retained:
            leads.setdefault(message.topic, []).append(max(times) - message.arrived)
    said = [
        f"the times on {topic} are {abs(lead) / HOUR:g} h {'ahead of' if lead > 0 else 'behind'} this machine's clock: "
        f"set the stream's `timezone`, now {config.timezone!r}, to the device's, or correct the device's zone"
        for topic, each in leads.items()
        if (lead := _zone_offset(each))
    ][:1]
    if totals := [name for name, key in previewer.columns.layout.unused.items() if key.is_total]:
        said.append(f"{quoted(totals)} are left out while they only rise; to use a rate, name it in `counters`")
    if previewer.misread_lines > previewer.lines / 2:
        said.append(hint(config.interleave))
    return said


def _zone_offset(leads: list[float]) -> float:
    """The difference between two zones that explains how far each time is from its arrival, or 0."""
    offset = round(leads[-1] / _ZONE_STEP) * _ZONE_STEP
    explains = all(abs(lead - offset) <= _CLOCK_SLACK for lead in leads)
    return offset if explains and HOUR <= abs(offset) <= _FARTHEST_ZONE else 0.0
