"""paho clients made from a `[broker]` table, for the daemon, the commands and the simulator."""

import queue
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, cast

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from agent.config.broker import BrokerConfig
from agent.errors import DriftgateError

V5, V311 = MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311
LARGEST_PACKET, LEAST_PACKET = 1 << 28, 1024  # that MQTT allows, and that any broker is taken to
GUESS_SECONDS = 2.0  # some 3.1.1 brokers meet an MQTT 5 CONNECT with silence
NEEDS = "retained messages and QoS 1"

_ALLOW = f"the daemon needs {NEEDS} (in Mosquitto, `retain_available true` and `max_qos 1` or more)"
_ANSWER_SECONDS = 10.0
_HEADER_BYTES = 10  # of a PUBLISH packet, at most
_FILTERS_AT_ONCE = 8  # AWS IoT Core takes no more in one packet


class BrokerError(DriftgateError):
    """The broker cannot be reached, or refuses something."""


class _NotUnderstood(BrokerError):
    """Another version of MQTT might be."""


class ConnectedClient(Client):
    packet_limit = LARGEST_PACKET  # as far as the broker says


def overhead(topic: str) -> int:
    """The bytes of a packet beside its payload."""
    return len(topic.encode()) + _HEADER_BYTES


def in_groups(filters: Sequence[str]) -> list[list[str]]:
    return [list(filters[start : start + _FILTERS_AT_ONCE]) for start in range(0, len(filters), _FILTERS_AT_ONCE)]


def new_client(
    broker: BrokerConfig,
    version: MQTTProtocolVersion,
    client_id: str | None = None,
    kind: type[Client] = Client,
    *,
    lasting: bool = True,
) -> Client:
    """A client that is not yet connected. With an id, its session outlives the connection if it is `lasting`."""
    client = kind(
        CallbackAPIVersion.VERSION2,
        client_id=client_id,
        clean_session=None if version == V5 else not (client_id and lasting),
        protocol=version,
    )
    client.on_socket_open = _send_at_once
    if broker.username:
        client.username_pw_set(broker.username, broker.read_password())
    if broker.tls:
        from agent.tls import new_context

        client.tls_set_context(new_context(broker))
    return client


@contextmanager
def connected(
    broker: BrokerConfig,
    topics: Sequence[str] = (),
    on_message: Callable[[MQTTMessage], None] | None = None,
    client_id: str | None = None,
) -> Iterator[ConnectedClient]:
    """A client that is connected and subscribed, or BrokerError. It reconnects by itself, in a thread of its own.

    That thread calls `on_message`, which must not raise: a queue's `put` suits it.
    """
    first = V311 if broker.protocol == "3.1.1" else V5
    with ExitStack() as stack:
        try:
            client = stack.enter_context(_connected(broker, first, topics, on_message, client_id))
        except _NotUnderstood:
            if broker.protocol != "auto":
                raise
            client = stack.enter_context(_connected(broker, V311, topics, on_message, client_id))
        yield client


@contextmanager
def _connected(
    broker: BrokerConfig,
    version: MQTTProtocolVersion,
    topics: Sequence[str],
    on_message: Callable[[MQTTMessage], None] | None,
    client_id: str | None,
) -> Iterator[ConnectedClient]:
    client = cast(ConnectedClient, new_client(broker, version, client_id, ConnectedClient, lasting=False))
    answers: queue.SimpleQueue[BrokerError | None] = queue.SimpleQueue()  # to CONNECT, and to each SUBSCRIBE
    asked: dict[int | None, list[str]] = {}
    silence = _NotUnderstood(explain_silence(broker))

    def on_connect(_client: Client, _data: Any, _flags: Any, reason: ReasonCode, terms: Any) -> None:
        if reason.is_failure:
            kind = _NotUnderstood if reason.getName() == "Unsupported protocol version" else BrokerError
            answers.put(kind(explain_refusal(broker, reason)))
            return
        client.packet_limit = getattr(terms, "MaximumPacketSize", LARGEST_PACKET)
        answers.put(None)
        for group in in_groups(topics):
            asked[client.subscribe([(topic, 1) for topic in group])[1]] = group

    def on_subscribe(_client: Client, _data: Any, mid: int, reasons: list[ReasonCode], _properties: Any) -> None:
        refused = [topic for topic, reason in zip(asked.pop(mid, ()), reasons, strict=False) if reason.is_failure]
        answers.put(BrokerError(explain_refused_subscription(refused)) if refused else None)

    client.on_connect, client.on_subscribe = on_connect, on_subscribe
    client.on_disconnect = lambda *_: answers.put(silence)
    if on_message:
        client.on_message = lambda _client, _data, message: on_message(message)
    try:
        client.connect(broker.host, broker.port, broker.keepalive)
    except OSError as error:
        raise BrokerError(explain_error(broker, error)) from None
    client.reconnect_delay_set(max_delay=5)
    client.loop_start()
    try:
        greeting = GUESS_SECONDS if broker.protocol == "auto" and version == V5 else _ANSWER_SECONDS
        for patience in (greeting, *(_ANSWER_SECONDS for _ in in_groups(topics))):
            try:
                fault = answers.get(timeout=patience)
            except queue.Empty:
                fault = silence
            if fault:
                raise fault
        yield client
    finally:
        client.disconnect()
        client.loop_stop()


def explain_error(broker: BrokerConfig, error: OSError) -> str:
    if broker.tls:
        from agent.tls import explain_distrust

        if distrust := explain_distrust(broker, error):
            return distrust
    cause = getattr(error, "reason", error.strerror)  # OpenSSL's errors have the first
    return f"cannot reach the broker at {broker.url}: {cause or error}; check broker.url and that the broker runs"


def explain_refusal(broker: BrokerConfig, reason: ReasonCode) -> str:
    about_credentials = reason.getName() in ("Not authorized", "Bad user name or password")
    advice = "; check broker.username and the password" if about_credentials else ""
    if reason.getName() in ("Retain not supported", "QoS not supported"):
        advice = f"; {_ALLOW}"
    return f"the broker at {broker.url} refused the connection: {reason}{advice}"


def explain_terms(broker: BrokerConfig, terms: Any) -> str | None:
    """Why the daemon cannot work with a broker that has accepted it with these properties."""
    lacks = {"RetainAvailable": "keeps no retained messages", "MaximumQoS": "takes only QoS 0"}
    found = [lack for name, lack in lacks.items() if getattr(terms, name, 1) == 0]
    return f"the broker at {broker.url} {' and '.join(found)}; {_ALLOW}" if found else None


def explain_silence(broker: BrokerConfig) -> str:
    need = "a client certificate (broker.cert_file)" if broker.tls else "TLS (mqtts://)"
    return f"the broker at {broker.url} did not answer in MQTT; check the port, and whether it needs {need}"


def explain_refused_subscription(topics: Sequence[str]) -> str:
    return f"the broker refused the subscription to {', '.join(topics)}; allow it in the broker's ACL"


def _send_at_once(_client: Client, _data: Any, sock: Any) -> None:
    # Without this, Nagle's algorithm adds tens of milliseconds to every QoS 1 exchange.
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
