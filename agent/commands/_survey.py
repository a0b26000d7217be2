"""Reads what gateways have left on a broker, and judges whether each is working and whether it needs a person."""

import enum
import queue
import time
from datetime import UTC, datetime

import msgspec
from paho.mqtt.client import MQTTMessage

from agent.commands._fleet import EVERY, Scope
from agent.config.durations import spoken
from agent.messages.health import Health
from agent.messages.topics import OFFLINE, ONLINE, Topics, split
from agent.mqtt import connected, in_groups

# MQTT does not mark the last retained message, so the survey ends when they have stopped coming.
_PATIENCE = 3.0
_QUIET = 0.5
_MISSED_REPORTS = 3
_MOST_PARTS = 10_000


class Verdict(enum.IntEnum):
    """The values are the exit codes, which are those of a Nagios plugin."""

    OK = 0
    NEEDS_ATTENTION = 1
    NOT_WORKING = 2


class Report(msgspec.Struct, frozen=True):
    gateway: str
    fault: str | None  # why it counts as not working
    health: Health | None

    @property
    def attention(self) -> list[str]:
        if self.health is None:
            return []
        streams = self.health.streams.items()
        return [*self.health.attention, *(f"{name}: {line}" for name, stream in streams for line in stream.attention)]

    @property
    def verdict(self) -> Verdict:
        return Verdict.NOT_WORKING if self.fault else Verdict.NEEDS_ATTENTION if self.attention else Verdict.OK


def survey(scope: Scope) -> list[Report]:
    """A report per gateway, the worst first."""
    heard = _retained(scope)
    if scope.gateway != EVERY:
        heard.setdefault(scope.gateway, {})
    now = datetime.now(UTC)
    reports = [judge(gateway, payloads, now) for gateway, payloads in heard.items()]
    return sorted(reports, key=lambda report: (-report.verdict, report.gateway))


def judge(gateway: str, payloads: dict[str, bytes], now: datetime) -> Report:
    """`payloads` are the gateway's retained `status`, `health` and `uplink`."""
    health = _whole_health(payloads)
    # A retained `online` outlives a dead uplink, so it proves nothing by itself.
    if payloads.get("uplink") == b"0":
        fault = "its uplink is down; the gateway may well be working, and queues its messages"
    elif payloads.get("status") == OFFLINE:
        fault = "the daemon is stopped or cut off from its broker; on the gateway, see `journalctl -u driftgate`"
    elif payloads.get("status") != ONLINE:
        fault = "it has never reported to this broker, or the ACL hides it; on the gateway, run `driftgate check`"
    elif health is None:
        fault = "it is online, but has left no health message that this version can read"
    elif (silence := now.timestamp() - health.ts.timestamp()) > _MISSED_REPORTS * health.interval:
        fault = f"its last report is {spoken(silence)} old; it is cut off or hung, or one of the two clocks is wrong"
    else:
        fault = None
    return Report(gateway, fault, health)


def _health_in(payload: bytes) -> Health | None:
    try:
        return msgspec.json.decode(payload, type=Health)
    except (ValueError, RecursionError):
        return None


def _further_parts(first: Health | None) -> list[str]:
    """The last levels of their topics."""
    count = min(first.parts, _MOST_PARTS) if first else 1
    return [split(Topics(EVERY).health_part(number))[2] for number in range(2, count + 1)]


def _whole_health(payloads: dict[str, bytes]) -> Health | None:
    if (health := _health_in(payloads.get("health", b""))) is None:
        return None
    for leaf in _further_parts(health):
        if part := _health_in(payloads.get(leaf, b"")):
            health = msgspec.structs.replace(health, streams=part.streams | health.streams)
        else:
            lack = f"the streams in `{leaf}` cannot be seen from here; check the bridge's topics and the ACL"
            health = msgspec.structs.replace(health, attention=(*health.attention, lack))
    return health


def _retained(scope: Scope) -> dict[str, dict[str, bytes]]:
    topics = Topics(scope.gateway)
    filters = [topics.status, topics.health]
    if scope.remote:  # on the gateway's own broker the rest is current, whatever the uplink does
        filters.append(topics.uplink)
    inbox: queue.SimpleQueue[MQTTMessage] = queue.SimpleQueue()
    heard: dict[str, dict[str, bytes]] = {}
    awaited: dict[str, set[str]] = {}
    with connected(scope.broker, filters, inbox.put) as client:
        deadline = time.monotonic() + _PATIENCE
        while (left := deadline - time.monotonic()) > 0:
            try:
                message = inbox.get(timeout=left)
            except queue.Empty:
                break
            gateway, _, leaf = split(message.topic)
            payloads = heard.setdefault(gateway, {})
            is_new = leaf not in payloads
            payloads[leaf] = bytes(message.payload)
            if is_new:
                awaited.setdefault(gateway, {"status", "health"})
                for group in in_groups(_further_parts(_health_in(payloads[leaf])) if leaf == "health" else []):
                    client.subscribe([(Topics(gateway).prefix + part, 1) for part in group])
                    awaited[gateway].update(group)
                complete = all(heard[name].keys() >= leaves for name, leaves in awaited.items())
                if complete and not scope.remote:
                    break
                deadline = time.monotonic() + (_QUIET if complete else _PATIENCE)
    return heard
