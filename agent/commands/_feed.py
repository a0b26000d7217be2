"""What gateways publish, as items for `watch`. Payloads stay plain JSON, since a fleet may run several versions."""

import contextlib
import queue
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from paho.mqtt.client import MQTTMessage

from agent.commands._fleet import EVERY, Scope
from agent.messages.topics import Leaf, Topics, split
from agent.mqtt import connected
from agent.text import printable

_LEAVES: tuple[Leaf, ...] = ("prediction", "predictions", "state", "event")
_MOST_WAITING = 20_000
_WAIT = 0.25


class Item(NamedTuple):
    gateway: str
    stream: str | None
    kind: str  # prediction, state, event, status or uplink
    fields: dict[str, Any]

    @property
    def source(self) -> str:
        return f"{self.gateway}/{self.stream}" if self.stream else self.gateway

    def flat(self) -> dict[str, Any]:
        return {**self.fields, "gateway": self.gateway, "stream": self.stream, "kind": self.kind}

    def line(self, without: Sequence[str] = ()) -> str:
        shown = {key: value for key, value in self.fields.items() if key not in ("type", *without) and value != []}
        details = [f"{key}={_brief(value)}" for key, value in shown.items()]
        return printable(" ".join([self.source, str(self.fields.get("type", self.kind)), *details]))


class Feed:
    """Subscribes at once. A reader that falls behind loses messages, and is told so, rather than filling memory."""

    def __init__(self, scope: Scope, streams: Sequence[str]) -> None:
        self._scope = scope
        self._inbox: queue.Queue[MQTTMessage] = queue.Queue(_MOST_WAITING)
        self._skipped = 0
        topics = Topics(scope.gateway)
        filters = [topics.status, topics.uplink, *(topics.of(stream, leaf) for stream in streams for leaf in _LEAVES)]
        self._stack = contextlib.ExitStack()
        self._client = self._stack.enter_context(connected(scope.broker, filters, self._keep))

    @property
    def condition(self) -> str:
        if not self._client.is_connected():
            return f"Lost the broker at {self._scope.broker.url}; trying again"
        whom = "every gateway" if self._scope.gateway == EVERY else self._scope.gateway
        skipped = f"; skipped {self._skipped} messages that came too fast" if self._skipped else ""
        return f"Watching {whom} at {self._scope.broker.url}{skipped}"

    def take(self) -> list[Item]:
        """What has arrived, after a short wait if nothing has."""
        try:
            messages = [self._inbox.get(timeout=_WAIT)]
        except queue.Empty:
            return []
        messages += [self._inbox.get() for _ in range(min(self._inbox.qsize(), 1000))]
        return [item for message in messages for item in _items(message)]

    def close(self) -> None:
        self._stack.close()

    def _keep(self, message: MQTTMessage) -> None:
        try:
            self._inbox.put_nowait(message)
        except queue.Full:
            self._skipped += 1


def _items(message: MQTTMessage) -> list[Item]:
    gateway, stream, leaf = split(message.topic)
    if not message.payload:  # a retained message being cleared
        return []
    if stream is None:
        text = message.payload.decode(errors="replace")
        return [Item(gateway, None, leaf, {leaf: {"0": "down", "1": "up"}.get(text, text)})]
    try:
        if leaf == "predictions":
            batch = msgspec.json.decode(message.payload, type=list[dict[str, Any]])
            return [Item(gateway, stream, "prediction", fields) for fields in batch]
        return [Item(gateway, stream, leaf, msgspec.json.decode(message.payload, type=dict[str, Any]))]
    except (ValueError, RecursionError) as error:
        return [Item(gateway, stream, "event", {"type": "unreadable", "topic": message.topic, "cause": str(error)})]


def _brief(value: Any) -> str:
    if isinstance(value, list):  # a camera line has hundreds of labels
        return ",".join(map(_brief, value[:5])) + (f",...({len(value)})" if len(value) > 5 else "")
    if isinstance(value, dict):  # a change's offsets, or a match
        return "(" + " ".join(f"{key}:{_brief(each)}" for key, each in value.items()) + ")"
    return "-" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)
