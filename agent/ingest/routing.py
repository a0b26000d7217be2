"""Which topics a config listens to, and which streams a message belongs to."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from agent.config.readings import ReadingsConfig
from agent.errors import InputError
from agent.ingest.documents import items_of, parse_json
from agent.ingest.senders import checksum, device_in, labelled_device, sender

_LONGEST_DEVICE = 64


def _covering(first: str, second: str) -> str | None:
    """The narrowest filter that matches all that two overlapping filters match; None if they do not overlap."""
    ours, theirs = first.split("/"), second.split("/")
    merged: list[str] = []
    for index in range(max(len(ours), len(theirs))):
        pair = ours[index : index + 1] + theirs[index : index + 1]
        if "#" in pair:
            return "/".join([*merged, "#"])
        if len(pair) == 1 or (pair[0] != pair[1] and "+" not in pair):
            return None
        merged.append(pair[0] if pair[0] == pair[1] else "+")
    return "/".join(merged)


def _stream_name(parent: str, device: str) -> str:
    """One safe topic level. A checksum keeps devices apart whose names had to be changed."""
    dotted = device.replace("/", ".")
    safe = re.sub(r"[^\w.:-]", "_", dotted, flags=re.ASCII)[:_LONGEST_DEVICE]
    if safe != dotted:
        safe += f"-{checksum(dotted):08x}"
    return f"{parent}.{safe}" if safe else parent


def _by_device(payload: bytes, paths: list[str]) -> dict[str, bytes]:
    """Each device's readings as a payload of their own. What names no device is left for a stream to reject."""
    groups: dict[str, list[Any]] = defaultdict(list)
    try:
        for item in items_of(parse_json(payload)):
            groups[device_in(item, paths)].append(item)
        if len(groups) == 1:
            return dict.fromkeys(groups, payload)
        return {device: msgspec.json.encode(items) for device, items in groups.items()}
    except (InputError, RecursionError):
        return {"": payload}


class Router:
    """`known` names the streams that are already stored, so that their devices keep their places under the limit."""

    def __init__(self, streams: Mapping[str, ReadingsConfig], known: Iterable[str] = ()) -> None:
        self._streams = streams
        # For each stream of devices, its streams and whose they are. None is for the first device that wants the name.
        self._devices: dict[str, dict[str, str | None]] = {
            name: {} for name, config in streams.items() if config.per_device
        }
        self._candidates = functools.lru_cache(maxsize=4096)(self._match)
        self._names = functools.lru_cache(maxsize=4096)(self._names_for)
        self.turned_away = dict.fromkeys(self._devices, 0)  # messages from devices beyond `max_devices`
        for name in known:
            if (parent := self.parent(name)) in self._devices:
                self._devices[parent][name] = None

    @property
    def filters(self) -> list[str]:
        """What to subscribe to. None overlap, since a broker may deliver a message once for each match."""
        filters: list[str] = []
        pending = [
            topic for config in self._streams.values() for topic in (*config.topics, config.label_topic) if topic
        ]
        while pending:
            topic = pending.pop()
            for other in filters:
                if wider := _covering(topic, other):
                    filters.remove(other)
                    pending.append(wider)
                    break
            else:
                filters.append(topic)
        return sorted(filters)

    def parent(self, stream: str) -> str | None:
        """The name in the config whose settings a stream has."""
        if stream in self._streams:
            return stream
        return max((name for name in self._devices if stream.startswith(f"{name}.")), key=len, default=None)

    def claim(self, stream: str, device: str | None) -> None:
        """Say whose a stored stream is, as its intake remembers."""
        if (parent := self.parent(stream)) in self._devices and device and stream in self._names(parent, device):
            self._devices[parent][stream] = device

    def forget(self, stream: str) -> None:
        """Free the name and the place of a stream that was removed."""
        self._devices.get(self.parent(stream) or "", {}).pop(stream, None)

    def share(self, topic: str, payload: bytes) -> list[tuple[str, bytes]]:
        """The streams of a message, each with the part of the payload that is for it."""
        shares = []
        for parent, device, paths in self._candidates(topic):
            if parent not in self._devices:
                shares.append((parent, payload))
                continue
            for named, part in (_by_device(payload, paths) if paths else {"": payload}).items():
                if name := self._place(parent, f"{device}/{named}" if device and named else device or named):
                    shares.append((name, part))
        return shares

    def _place(self, parent: str, device: str) -> str | None:
        devices, names = self._devices[parent], self._names(parent, device)
        name = names[-1] if names[-1] in devices or devices.get(names[0]) not in (None, device) else names[0]
        if name not in devices and len(devices) >= self._streams[parent].max_devices:
            self.turned_away[parent] += 1
            return None
        devices[name] = device
        return name

    def _names_for(self, parent: str, device: str) -> tuple[str, ...]:
        """A device's name, and the one it gets if another has that: `a/b` and `a.b` both want `a.b`."""
        plain = _stream_name(parent, device)
        spare = f"{parent}.{plain[len(parent) + 1 :].replace('.', '_')}-{checksum(device):08x}"
        return (plain, spare) if self.parent(plain) == parent else (spare,)

    def _match(self, topic: str) -> list[tuple[str, str, list[str]]]:
        matches: list[tuple[str, str, list[str]]] = []
        for parent, config in self._streams.items():
            if (device := labelled_device(config, topic)) is not None:
                matches.append((parent, device, []))
            elif (device := sender(config, topic)) is not None:
                matches.append((parent, device, config.device_paths))
        return matches
