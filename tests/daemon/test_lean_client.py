"""The daemon's paho client against Mosquitto."""

import signal
from contextlib import closing

import pytest

from agent.daemon.connection import Connection
from agent.daemon.dialer import Dialer
from agent.daemon.packet_limit import PacketLimit
from tests.harness.waiting import wait_for


def until(connection, condition):
    def holds():
        connection.flush()
        connection.read()
        assert not connection.ended
        return condition()

    wait_for(holds, "the broker's answer")


@pytest.fixture
def connection(start_mosquitto, cleanup):
    broker = start_mosquitto("allow_anonymous true\nmax_inflight_messages 0")
    client = wait_for(Dialer(broker.config, "lean", ("will", b"")).poll, "a connection")
    connection = cleanup.enter_context(closing(Connection(client, PacketLimit(broker.config))))
    until(connection, lambda: connection.verdict is not None)
    connection.subscribe(["loop"], as_published="")
    until(connection, lambda: connection.granted)
    connection.broker = broker
    return connection


def test_what_the_socket_cannot_take_at_once_follows_whole_and_in_order(connection, monkeypatch):
    monkeypatch.setattr("paho.mqtt.client.ssl", None)  # as in a daemon without TLS
    payloads = [bytes([number]) * (700_000 if number % 2 else number) for number in range(1, 60)]
    connection.broker.process.send_signal(signal.SIGSTOP)
    try:
        for payload in payloads:
            connection.publish("loop", payload, counted=False)
            connection.flush()
        assert connection.client.want_write()
    finally:
        connection.broker.process.send_signal(signal.SIGCONT)

    received = []
    until(connection, lambda: received.extend(connection.take_inbox()) or len(received) == len(payloads))
    assert [packet.payload for packet in received] == payloads


def test_messages_that_a_full_group_leaves_in_the_buffer_are_not_forgotten(connection, new_probe):
    probe = new_probe(connection.broker.config, topics=["done"])
    probe.publish("loop", *[b"1"] * 1001)
    probe.publish("done", b"1")
    wait_for(lambda: probe.messages, "the broker to pass them on")
    connection.read()
    assert len(connection.take_inbox()) == 1000 and connection.client.has_unread
    connection.read()
    assert len(connection.take_inbox()) == 1 and not connection.client.has_unread


def test_a_write_that_fails_ends_the_connection(connection, monkeypatch):
    monkeypatch.setattr("paho.mqtt.client.ssl", None)
    connection.broker.stop()

    def has_ended():
        connection.publish("loop", b"1", counted=False)
        connection.flush()
        return connection.ended

    wait_for(has_ended, "the connection to end")
