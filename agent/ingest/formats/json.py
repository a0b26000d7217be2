"""JSON: driftgate's own readings, and any other document by the paths in the config."""

import functools
from collections.abc import Callable
from typing import Any

import msgspec

from agent.config.readings import ReadingsConfig
from agent.errors import InputError
from agent.ingest.documents import check_counts, items_of, leaves_of, within_limit
from agent.ingest.formats.base import BARE, Decoded, Memory, MessageFormat, Payload, qualified
from agent.ingest.message import Message
from agent.ingest.reading import BadReading, Reading, Unwanted
from agent.ingest.senders import device_in
from agent.ingest.values import clean_id, quoted


class _Own(msgspec.Struct, gc=False):
    values: dict[str, float] | list[float]
    ts: int | float | str | None = None
    label: str | None = None
    id: int | str | None = None


_Decode = Callable[[bytes], _Own | list[_Own]]
_decode_own: _Decode = msgspec.json.Decoder(_Own | list[_Own]).decode
_MOST_KEYS = 512  # msgspec searches a struct's fields one by one for a key that is out of order


@functools.lru_cache(maxsize=64)
def _decoders(keys: tuple[str, ...]) -> tuple[_Decode, ...]:
    """The first takes only `values` with just these keys. It makes no string of any, and so takes half the time."""
    can_be_fields = all(key.isprintable() and set(key).isdisjoint('"\\') for key in keys)
    if not (can_be_fields and 0 < len(keys) == len(set(keys)) <= _MOST_KEYS):
        return (_decode_own,)
    fields = [(f"key{at}", float, msgspec.field(name=key)) for at, key in enumerate(keys)]
    values: Any = msgspec.defstruct("Values", fields, forbid_unknown_fields=True, gc=False)
    own: Any = msgspec.defstruct("Own", [("values", values | list[float])], bases=(_Own,))
    return msgspec.json.Decoder(own | list[own]).decode, _decode_own


class OwnJson(MessageFormat):
    """The usual reading, which msgspec reads and checks in one pass. `AnyJson` would give the same, more slowly."""

    def __init__(self, config: ReadingsConfig, memory: Memory) -> None:
        super().__init__(config, memory)
        self._features: tuple[str, ...] = ()
        self._decoders = _decoders(())

    @staticmethod
    def suits(config: ReadingsConfig) -> bool:
        usual_paths = (config.time_path, config.id_path or "id", config.label_path) == ("ts", "id", "label")
        return usual_paths and not config.join and not config.device_path

    def read(self, payload: Payload) -> Decoded | None:
        data, features = payload.message.payload, payload.features
        check_counts(data)
        if features is not self._features:
            paths = self.config.paths
            self._features, self._decoders = features, _decoders(tuple(paths.get(name, name) for name in features))
        for decode in self._decoders:
            try:
                decoded = decode(data)
            except (ValueError, RecursionError):
                continue
            if isinstance(decoded, list):
                return [self._reading(own) for own in within_limit(decoded)]
            return [self._reading(decoded)]
        return None

    def _reading(self, own: _Own) -> Reading | BadReading:
        values, reading_id = own.values, None
        try:
            reading_id = None if own.id is None else clean_id(own.id)
            if isinstance(values, list):
                reading = Reading(None, values)
            elif not isinstance(values, dict):
                reading = Reading(self._features, msgspec.structs.astuple(values))
            elif self.feature_at:
                reading = self.named(values, "")
            else:
                reading = Reading(tuple(values), list(values.values()))
            return self.stamped(reading, own.ts, own.label, reading_id)
        except InputError as error:
            return BadReading(error, reading_id)


class AnyJson(MessageFormat):
    def read(self, payload: Payload) -> Decoded:
        items = items_of(payload.document)
        if not any(isinstance(item, dict) for item in items):
            raise InputError(f'a reading is an object such as {{"values": [1.5, 2]}}, not {quoted(payload.document)}')
        return [self._reading(item, payload.message) for item in items]

    def _reading(self, document: object, message: Message) -> Reading | BadReading:
        config, reading_id = self.config, None
        try:
            if not isinstance(document, dict):
                raise InputError(f"a reading is an object, not {quoted(document)}")
            leaves = leaves_of({key: child for key, child in document.items() if key != "values"})
            # In other makers' messages `id` is often the device's, and would make repeats of equal readings.
            if id_path := config.id_path or ("id" if "values" in document and "id" not in config.device_paths else ""):
                reading_id = clean_id(leaves.get(id_path, document.get(id_path)))
            if config.device_path and not device_in(document, config.device_paths):
                raise Unwanted(f"the reading names no device at {quoted(config.device_path)}")
            time, label = (leaves.get(path, document.get(path)) for path in (config.time_path, config.label_path))
            return self.stamped(self._values(document, leaves, self.device(message, document)), time, label, reading_id)
        except InputError as error:
            return (Unwanted if isinstance(error, Unwanted) else BadReading)(error, reading_id)

    def _values(self, document: dict[str, Any], leaves: dict[str, Any], device: str) -> Reading:
        values = document.get("values")
        if isinstance(values, list) and not device:
            return Reading(None, [self.number(value, f"values[{index}]") for index, value in enumerate(values)])
        if isinstance(values, dict | list):
            inner = leaves_of(values, depth=2)
            if not self.feature_at:
                return self.named(values if isinstance(values, dict) else inner, device)
            return self.named(leaves | {f"values.{path}": value for path, value in inner.items()} | inner, device)
        if self.feature_at:
            return self.named(leaves, device)
        if self.config.join and BARE in leaves:
            return self.named({BARE: leaves[BARE]}, device)
        if "values" in document:
            raise InputError(f"`values` is {quoted(values)}, not an object or an array of numbers")
        found = [qualified(device, path) for path, value in leaves.items() if isinstance(value, int | float)]
        hint = f"; to use other keys, list them in the stream's `features`: {quoted(found)}" if found else ""
        raise InputError(f"the reading has no `values`{hint}")
