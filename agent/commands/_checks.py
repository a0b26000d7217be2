"""The tests behind `driftgate check`. Each yields findings as it makes them."""

import contextlib
import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec
from paho.mqtt.client import MQTTMessage

from agent.commands._broker_check import try_broker
from agent.config.gateway import Config
from agent.config.readings import ReadingsConfig
from agent.config.signatures import read_signatures
from agent.daemon.listening import output_test
from agent.daemon.memory import Memory, stream_bytes
from agent.errors import DriftgateError, InputError
from agent.ingest.message import Message
from agent.ingest.preview import Preview, advice, preview
from agent.ingest.references import Calibration, read_references
from agent.ingest.routing import Router
from agent.messages.health import Health
from agent.messages.topics import Topics
from agent.mqtt import connected
from agent.store.folder import inspect_folder
from agent.stream.size import Size

Finding = tuple[Literal["ok", "warning", "FAILED", ""], str]

_MOST_MESSAGES, _MOST_BYTES = 200, 20 * 2**20  # kept for each stream
_SHOWN_VALUES, _SHOWN_LINES = 8, 3
_AT_QOS0 = "readings arrive at QoS 0, so an outage or a restart can lose them; set the sensor to QoS 1 if it can"


def run_checks(config: Config, listen: int) -> Iterator[Finding]:
    try:
        held = inspect_folder(Path(config.state_dir))
        yield "ok", f"state folder {config.state_dir}: {'a daemon is using it' if held else 'no daemon is using it'}"
    except DriftgateError as error:
        yield "FAILED", str(error)
    for name, settings in config.streams.items():
        try:
            if settings.signatures:
                yield "ok", f"stream {name}: {len(read_signatures(settings.signatures).names)} signatures"
            if frames := read_references(settings):
                Calibration(frames)
                widths = (f"{shade} reference of {len(frame)} pixels" for shade, frame in frames.items())
                yield "ok", f"stream {name}: {', '.join(widths)}"
        except DriftgateError as error:
            yield "FAILED", f"stream {name}: {error}"
    sizes: dict[str, Size] = {}
    try:
        drawbacks = try_broker(config)
        yield "ok", f"broker {config.broker.url}: connected as the daemon does, and a test message came back"
        yield from (("warning", drawback) for drawback in drawbacks)
        if listen:
            yield from _try_readings(config, listen, sizes)
        yield from _try_memory(config, sizes)
    except DriftgateError as error:
        yield "FAILED", str(error)


def _try_memory(config: Config, sizes: Mapping[str, Size]) -> Iterator[Finding]:
    """`sizes` are those of the streams that have been heard or reported."""
    memory, router = Memory(config), Router(config.streams)
    for name in sorted(sizes, key=lambda name: name not in config.streams):
        try:
            if parent := router.parent(name):
                memory.claim(name, config.streams[parent], sizes[name])
        except InputError as error:
            yield "FAILED", f"memory: {error}"
            return
    wide = {name for name, size in sizes.items() if size.features}
    known = (one.per_device or one.paths or one.bands or name in wide for name, one in config.streams.items())
    doubt = "" if all(known) else "; more once each stream's features are known"
    yield "ok", f"memory: needs about {memory.needed / 1e6:,.0f} MB, and may use {memory.limit / 1e6:,.0f} MB{doubt}"
    for name, settings in config.streams.items():
        devices = [size.features for stream, size in sizes.items() if router.parent(stream) == name]
        each = stream_bytes(settings, Size(max(devices, default=0)))
        room = len(devices) + int((memory.limit - memory.needed) // each)
        if settings.per_device and room < settings.max_devices:
            yield "warning", f"stream {name}: there is memory for about {room} devices, and others would be turned away"


def _known_sizes(messages: Iterable[MQTTMessage]) -> dict[str, Size]:
    """From the daemon's health messages, since a slow sensor may not have been heard."""
    sizes: dict[str, Size] = {}
    for message in messages:
        with contextlib.suppress(ValueError, RecursionError):
            streams = msgspec.json.decode(message.payload, type=Health).streams
            sizes |= {name: Size(one.features, len(one.classes), one.pool_size) for name, one in streams.items()}
    return sizes


def _try_readings(config: Config, listen: int, sizes: dict[str, Size]) -> Iterator[Finding]:
    """Adds each stream's size to `sizes`."""
    router, is_output, topics = Router(config.streams), output_test(config), Topics(config.gateway)
    health: deque[MQTTMessage] = deque(maxlen=1)
    heard: dict[str, list[Message]] = defaultdict(list)
    at_qos0: set[str] = set()
    kept: Counter[str] = Counter()

    def keep(message: MQTTMessage) -> None:
        if message.topic == topics.health:
            health.append(message)
        elif not is_output(message.topic):
            for stream, share in router.share(message.topic, bytes(message.payload)):
                if len(heard[stream]) < _MOST_MESSAGES and kept[stream] < _MOST_BYTES:
                    heard[stream].append(Message(message.topic, share, time.time(), message.retain))
                    kept[stream] += len(share)
                if message.qos == 0:
                    at_qos0.add(stream)

    with connected(config.broker, [*router.filters, topics.health], keep):
        yield "", f"listening for {listen} s..."
        time.sleep(listen)

    sizes |= _known_sizes(health)
    for name, settings in config.streams.items():
        streams = sorted(stream for stream in heard if router.parent(stream) == name)
        for stream in streams:
            yield from _describe(stream, settings, heard[stream], sizes)
            if stream in at_qos0:
                yield "warning", f"stream {stream}: {_AT_QOS0}"
        if not streams:
            yield (
                "warning",
                (
                    f"stream {name}: nothing arrived on {', '.join(settings.topics)}; if the sensor sends less often, "
                    "raise --listen, and otherwise check the topic and that the broker's ACL lets this user read it"
                ),
            )
        if router.turned_away.get(name):
            yield "warning", f"stream {name}: there are more than {settings.max_devices} devices; raise `max_devices`"


def _describe(
    stream: str, settings: ReadingsConfig, messages: list[Message], sizes: dict[str, Size]
) -> Iterator[Finding]:
    previews = preview(settings, messages)
    usable = [each for each in previews if not each.problem]
    problems = Counter(f"{each.topic}: {each.problem}" for each in previews if each.problem)
    features = {name for each in usable for name, value in each.values.items() if not math.isnan(value)}
    size = sizes.get(stream, Size())
    sizes[stream] = msgspec.structs.replace(size, features=max(len(features), size.features))

    level: Literal["ok", "warning", "FAILED"] = "ok" if not problems else "warning" if features else "FAILED"
    counts = f"messages examined: {len(messages)}, readings: {len(usable)}, rejected: {problems.total()}"
    yield level, f"stream {stream}: {counts}, features: {len(features)}"
    for example in list({each.topic: each for each in usable}.values())[:_SHOWN_LINES]:
        yield "", f"  {_example(example)}"
    for problem, count in problems.most_common(_SHOWN_LINES):
        yield "", f"  {problem}" + (f" ({count} times)" if count > 1 else "")

    if usable and (absent := [name for name in settings.paths if name not in features]):
        yield "warning", f"stream {stream}: no value came for {', '.join(absent)}; check `features`"
    yield from (("warning", f"stream {stream}: {sentence}") for sentence in advice(settings, messages))


def _example(reading: Preview) -> str:
    values = [f"{name}=" + ("missing" if math.isnan(value) else f"{value:g}") for name, value in reading.values.items()]
    more = f" and {len(values) - _SHOWN_VALUES} more" if len(values) > _SHOWN_VALUES else ""
    when = "on arrival" if reading.time is None else f"{datetime.fromtimestamp(reading.time, UTC):%Y-%m-%dT%H:%M:%SZ}"
    label = f"; label {reading.label}" if reading.label else ""
    return f"{reading.topic}: {' '.join(values[:_SHOWN_VALUES])}{more}; timed {when}{label}"
