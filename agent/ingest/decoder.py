"""JSON payloads to readings: driftgate's own format, any document by paths, SenML packs and bare values."""

import json
import math
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from agent.config.readings import ReadingsConfig
from agent.errors import InputError
from agent.ingest import senml
from agent.ingest.message import MAX_MESSAGE_BYTES, MAX_NESTING, MAX_READINGS, MAX_VALUES, Message
from agent.ingest.plain import Plain, PlainDecoder
from agent.ingest.reading import BadReading, Reading, Unwanted
from agent.ingest.routing import sender
from agent.ingest.times import EARLIEST, LATEST, parse_time
from agent.ingest.values import clean_id, clean_label, quoted, to_number

_BARE = "value"  # the path of a payload that is just a number
_LONGEST_BARE_VALUE = 64
_MOST_BRACKETS = 3 * MAX_READINGS


def check_size(payload: bytes) -> None:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise InputError(f"the message is larger than the limit of {MAX_MESSAGE_BYTES >> 20} MiB")


def _check_counts(payload: bytes) -> None:
    """Counted before parsing, since parsed values take many times the memory of their text."""
    check_size(payload)
    text = np.frombuffer(payload, np.uint8)
    commas, *brackets = (np.count_nonzero(text == sign) for sign in b",{[")
    if commas > MAX_VALUES or sum(brackets) > _MOST_BRACKETS:
        raise InputError(f"the message is over the limit of {MAX_READINGS:,} readings or {MAX_VALUES:,} values")


def _only_nan(word: str) -> None:
    if word != "NaN":
        raise ValueError(f"{word} is not allowed")


def parse_json(payload: bytes) -> Any:
    """JSON, and the `NaN` that Python's json.dumps writes."""
    try:
        return json.loads(payload.decode("utf-8-sig"), parse_constant=_only_nan)
    except RecursionError:
        raise InputError(f"the message is nested deeper than the limit of {MAX_NESTING} levels") from None
    except ValueError as error:
        raise InputError(f"not valid JSON: {str(error)[:120]}" if payload else "the message is empty") from None


def _leaves(node: dict[str, Any] | list[Any], prefix: str, depth: int, found: dict[str, Any]) -> dict[str, Any]:
    """Every number, text and null in a document, by its dotted path."""
    if depth > MAX_NESTING:
        raise InputError(f"the message is nested deeper than the limit of {MAX_NESTING} levels")
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        path = f"{prefix}{key}"[:1000]
        if isinstance(child, dict | list):
            _leaves(child, f"{path}.", depth + 1, found)
        else:
            found[path] = child
    return found


class Decoder:
    def __init__(self, config: ReadingsConfig) -> None:
        self._config = config
        self._zone = ZoneInfo(config.timezone)
        self._feature_at = {path: name for name, path in config.paths.items()}
        self._paths = tuple(self._feature_at)
        self._features = tuple(config.paths)
        usual_paths = (config.time_path, config.id_path or "id", config.label_path) == ("ts", "id", "label")
        self._may_be_plain = usual_paths and not config.join
        self._plain = PlainDecoder()
        self.latest = -math.inf  # the previous reading's time

    def decode(self, message: Message) -> list[Reading | BadReading]:
        """Raises InputError if the whole message is unusable."""
        if len(message.payload) > _MOST_BRACKETS:
            _check_counts(message.payload)
        decoded = self._plain.decode(message.payload) if self._may_be_plain else None
        if isinstance(decoded, Plain):
            return [self._from_plain(decoded)]
        if decoded is not None:
            return [self._from_plain(plain) for plain in _within_limit(decoded)]
        return self._decode_any(message)

    def _from_plain(self, plain: Plain) -> Reading | BadReading:
        values, reading_id = plain.values, None
        try:
            reading_id = None if plain.id is None else clean_id(plain.id)
            reading = Reading(*self._plain.unpack(values))
            if self._paths and reading.names is not None:
                if reading.names == self._paths:
                    reading.names = self._features
                else:
                    reading = self._named(dict(zip(reading.names, reading.values, strict=True)), "")
            return self._stamp(reading, plain.ts, plain.label, reading_id)
        except InputError as error:
            return BadReading(error, reading_id)

    def _decode_any(self, message: Message) -> list[Reading | BadReading]:
        payload = message.payload
        device = (sender(self._config, message.topic) or "") if self._config.join else ""
        takes_bare = self._config.join or _BARE in self._feature_at
        if takes_bare and len(payload) <= _LONGEST_BARE_VALUE and payload.lstrip()[:1] not in b"{[":
            return [self._from_document({_BARE: payload.decode(errors="replace").strip().strip('"')}, device)]
        document = parse_json(payload)
        if senml.is_pack(document):
            groups = _within_limit(senml.resolve(document, self._feature_at, message.arrived))
            return [
                self._from_document({"values": values, self._config.time_path: at}, device) for at, values in groups
            ]
        if isinstance(document, dict) and list(document) == ["metrics"]:  # Telegraf's batch format
            document = document["metrics"]
        documents = _within_limit(document) if isinstance(document, list) else [document]
        if not any(isinstance(item, dict) for item in documents):
            raise InputError(f'a reading is an object such as {{"values": [1.5, 2]}}, not {quoted(document)}')
        return [self._from_document(item, device) for item in documents]

    def _from_document(self, document: object, device: str) -> Reading | BadReading:
        config, reading_id = self._config, None
        try:
            if not isinstance(document, dict):
                raise InputError(f"a reading is an object, not {quoted(document)}")
            values = document.get("values")
            leaves = _leaves({key: child for key, child in document.items() if key != "values"}, "", 1, {})
            # In other makers' messages `id` is often the device's, and would make repeats of equal readings.
            if id_path := config.id_path or ("id" if "values" in document else None):
                reading_id = clean_id(leaves.get(id_path, document.get(id_path)))
            time, label = (leaves.get(path, document.get(path)) for path in (config.time_path, config.label_path))
            if isinstance(values, list) and not device:
                reading = Reading(None, [to_number(value, f"values[{index}]") for index, value in enumerate(values)])
            elif isinstance(values, dict | list):
                inner = _leaves(values, "", 2, {})
                by_path = leaves | {f"values.{path}": value for path, value in inner.items()} if self._paths else {}
                reading = self._named(
                    by_path | (values if isinstance(values, dict) and not self._paths else inner), device
                )
            elif self._paths:
                reading = self._named(leaves, device)
            elif config.join and _BARE in leaves:
                reading = self._named({_BARE: leaves[_BARE]}, device)
            elif "values" in document:
                raise InputError(f"`values` is {quoted(values)}, not an object or an array of numbers")
            else:
                found = [_qualified(device, path) for path, value in leaves.items() if isinstance(value, int | float)]
                hint = f"; to use other keys, list them in the stream's `features`: {quoted(found)}" if found else ""
                raise InputError(f"the reading has no `values`{hint}")
            return self._stamp(reading, time, label, reading_id)
        except InputError as error:
            return (Unwanted if isinstance(error, Unwanted) else BadReading)(error, reading_id)

    def _named(self, found: dict[str, Any], device: str) -> Reading:
        if device:
            found = {_qualified(device, path): value for path, value in found.items()}
        if self._paths:
            wanted = {name: found[path] for path, name in self._feature_at.items() if path in found}
            if not wanted:
                raise Unwanted(f"the reading has none of {quoted(list(self._paths))}; it has {quoted(list(found))}")
            found = wanted
        return Reading(tuple(found), [to_number(value, name) for name, value in found.items()])

    def _stamp(self, reading: Reading, time: Any, label: object, reading_id: int | str | None) -> Reading:
        reading.id = reading_id
        if label is not None:
            reading.label = clean_label(label)
        if time is not None:
            in_seconds = type(time) in (int, float) and EARLIEST < time < LATEST
            reading.time = self.latest = float(time) if in_seconds else parse_time(time, self._zone, self.latest)
        return reading


def _qualified(device: str, path: str) -> str:
    """A joined sensor's name: its device's, with the path added where that says more."""
    if not device:
        return path
    return device if path in (_BARE, device) else f"{device}.{path}"


def _within_limit(readings: list[Any]) -> list[Any]:
    if not 0 < len(readings) <= MAX_READINGS:
        raise InputError(f"the message has {len(readings):,} readings; it needs 1 to {MAX_READINGS:,}")
    return readings


def decode_label(payload: bytes) -> str | None:
    """A message on the label topic: plain text, JSON text or `{"label": ...}`. An empty one ends labelling."""
    if len(payload) > MAX_READINGS:
        raise InputError("the message is too long for a label")
    if payload.lstrip()[:1] not in (b"{", b'"') and payload.strip() != b"null":
        try:
            return clean_label(payload.decode())
        except UnicodeDecodeError:
            raise InputError("the label is not UTF-8 text") from None
    document = parse_json(payload)
    if isinstance(document, dict) and list(document) != ["label"]:
        raise InputError('a label message is text or {"label": ...}; to label a span of time, send a `label` command')
    return clean_label(document["label"] if isinstance(document, dict) else document)
