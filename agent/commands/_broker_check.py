"""Connects as the daemon does, through its own code, but under another client id and on a topic of its own."""

import contextlib
import logging
import secrets
import select
import time

from agent import mqtt
from agent.config.gateway import Config
from agent.daemon.connection import Connection
from agent.daemon.link import Link
from agent.daemon.log import log
from agent.messages.topics import Topics

_ECHO_SECONDS = 5.0


def try_broker(config: Config) -> list[str]:
    """Returns the broker's drawbacks. Raises BrokerError if the daemon could not work with it."""
    log.addHandler(logging.NullHandler())  # the findings say it all
    topics, token = Topics(config.gateway), secrets.token_hex(4)
    client_id = f"{config.broker.client_id or f'driftgate-{config.gateway}'}-{token}"
    topic = f"{topics.prefix}check-{token}"
    link = Link(config.broker, client_id, topics, will=(topic, b""), filters=[topic])
    try:
        _echo(link, topic, config)
        return link.attention
    finally:
        link.reconnect()  # hangs up, so that the will clears the test message
        if link.connects:
            with contextlib.suppress(mqtt.BrokerError), mqtt.connected(config.broker, client_id=client_id):
                pass  # a clean session in place of the lasting one


def _echo(link: Link, topic: str, config: Config) -> None:
    """A broker may accept a publish and a subscription that its ACL denies, so only a round trip proves them."""
    while not (connection := _turn(link)) or link.online_since is None:
        if link.failures:
            raise mqtt.BrokerError(link.trouble)
    connection.publish(topic, b"{}", retain=True, counted=False)
    deadline, url = time.monotonic() + _ECHO_SECONDS, config.broker.url
    while not connection.inbox:
        if _turn(link) is not connection:
            raise mqtt.BrokerError(f"broker {url}: it hung up on a test message; check that it allows {mqtt.NEEDS}")
        if link.refused or time.monotonic() > deadline:
            raise mqtt.BrokerError(
                f"broker {url}: connected, but a test message did not come back; "
                f"in the broker's ACL, let this user read and write {Topics(config.gateway).prefix}#"
            )
    connection.publish(topic, b"", retain=True, counted=False)
    while not connection.is_settled and time.monotonic() < deadline and _turn(link):
        pass


def _turn(link: Link) -> Connection | None:
    if connection := link.connection:
        connection.flush()
    select.select([connection.descriptor] if connection and not connection.ended else [], [], [], 0.01)
    if connection:
        connection.read()
    link.maintain(time.monotonic())
    return link.connection
