"""What a format is given and gives back."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TextIO
from zoneinfo import ZoneInfo

import msgspec

from agent.config.readings import ReadingsConfig
from agent.ingest.documents import parse_json
from agent.ingest.message import Message
from agent.ingest.reading import BadReading, Line, Reading, Unwanted
from agent.ingest.senders import Owners, device_in, sender
from agent.ingest.times import EARLIEST, LATEST, parse_time
from agent.ingest.values import clean_label, quoted, to_number
from agent.samples import ReadingId

BARE = "value"  # the path of a payload that is just a number

Decoded = Sequence[Reading | BadReading | Line]
# Gives each table of a file as delimited text, by its name in the file; None for a file of another format.
FileFormat = Callable[[Path], dict[str, TextIO] | None]


class Memory(msgspec.Struct):
    """What a stream's earlier messages have settled."""

    latest: float = -math.inf  # the previous reading's time
    owners: Owners = msgspec.field(default_factory=Owners)  # of a joined stream's device names
    units: dict[str, str | None] = {}  # the unit that a SenML name stands for by itself


class Payload:
    """A message, parsed at most once however many formats look at it."""

    def __init__(self, message: Message, features: tuple[str, ...]) -> None:
        self.message = message
        self.features = features  # the stream's so far, which the message is likely to hold

    @functools.cached_property
    def document(self) -> Any:
        return parse_json(self.message.payload)


class MessageFormat:
    def __init__(self, config: ReadingsConfig, memory: Memory) -> None:
        self.config, self.memory = config, memory
        self.feature_at = {path: name for name, path in config.paths.items()}
        self._zone = ZoneInfo(config.timezone)

    @staticmethod
    def suits(config: ReadingsConfig) -> bool:
        """Whether a stream with these settings can get the format at all."""
        return True

    def read(self, payload: Payload) -> Decoded | None:
        """None for a payload of another format. Raises InputError if the whole message is unusable."""
        raise NotImplementedError

    def device(self, message: Message, document: object = None) -> str:
        """What a joined stream puts in front of the names of a reading's values."""
        if not self.config.join:
            return ""
        parts = sender(self.config, message.topic), device_in(document, self.config.device_paths)
        return self.memory.owners.name("/".join(filter(None, parts)))

    def named(self, found: dict[str, Any], device: str) -> Reading:
        """A reading from values by path: those that the config names, or else all."""
        if device:
            found = {qualified(device, path): value for path, value in found.items()}
        if self.feature_at:
            wanted = {name: found[path] for path, name in self.feature_at.items() if path in found}
            if not wanted:
                raise Unwanted(f"the reading has none of {quoted(list(self.feature_at))}; it has {quoted(list(found))}")
            found = wanted
        return Reading(tuple(found), [self.number(value, name) for name, value in found.items()])

    def number(self, value: object, name: str) -> float:
        return math.nan if value in self.config.missing_words else to_number(value, name)

    def stamped(self, reading: Reading, time: Any, label: object = None, known_as: ReadingId | None = None) -> Reading:
        reading.id = known_as
        if label is not None:
            reading.label = clean_label(label)
        if time is not None:
            in_seconds = type(time) in (int, float) and EARLIEST < time < LATEST
            reading.time = float(time) if in_seconds else parse_time(time, self._zone, self.memory.latest)
            self.memory.latest = reading.time
        return reading


def qualified(device: str, path: str) -> str:
    """A joined sensor's name: its device's, with the path added where that says more."""
    if not device:
        return path
    return device if path in (BARE, device) else f"{device}.{path}"
