"""The daemon's everyday work, on whichever broker is installed."""

import json
import socket
from importlib.util import find_spec
from pathlib import Path

import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from agent.commands._requests import Courier
from agent.config.broker import BrokerConfig
from agent.config.load import load_config
from agent.messages.commands import Freeze, PoolList
from tests.harness import plant
from tests.harness.daemon import PLANT
from tests.harness.waiting import wait_for

STREAMS = """
[streams.plant]
topic = "sensors/plant"
alarm = ["leak"]
[streams.hourly]
topic = "sensors/plant"
aggregate = "1h"
batch = true
[streams.pumps]
topic = "pumps/+"
"""


@pytest.mark.parametrize("kind", ["broker", "amqtt"])
def test_readings_in_predictions_out_and_a_restart_carries_on(kind, request, new_daemon, new_probe):
    broker = request.getfixturevalue(kind)
    probe = new_probe(broker.config)
    daemon = new_daemon(broker.url, STREAMS, top="home_assistant = true").start()
    discovery = new_probe(broker.config, topics=["homeassistant/#"])
    probe.wait("status", where=lambda status: status == "online")
    probe.publish("sensors/plant", *plant.readings(90), b"{not json")
    probe.publish("pumps/p1", plant.readings(3))
    probe.wait("plant/prediction", 90)
    assert "JSON" in json.dumps(probe.event("rejected"))
    assert probe.event("alarm_started")["label"] == "leak"
    assert [p["seq"] for p in probe.wait("pumps.p1/prediction", 3)] == [0, 1, 2]
    wait_for(lambda: any(b"gw pumps.p1" in message.payload for message in discovery.messages))

    assert daemon.stop() == 0
    wait_for(lambda: probe.received("status")[-1] == "offline")
    daemon.start()
    probe.publish("sensors/plant", plant.readings(40, first=90))
    predictions = probe.wait("plant/prediction", 130)
    assert [p["seq"] for p in predictions] == list(range(130))
    assert [p["nearest"] for p in predictions[60:]] == [plant.truth(number) for number in range(60, 130)]
    assert [p["seq"] for array in probe.wait("hourly/predictions", 2) for p in array] == [0, 1]
    health = probe.wait("health", where=lambda health: health["streams"]["plant"]["samples"] == 130)[-1]
    assert health["streams"]["plant"]["rejected"] == 1
    assert set(health["streams"]) == {"plant", "hourly", "pumps.p1"}
    assert probe.received("plant/state")[-1]["label"] == predictions[-1]["label"]

    daemon.kill()
    wait_for(lambda: probe.received("status")[-1] == "offline")


def test_it_starts_before_the_broker_and_tells_systemd(broker, new_daemon, new_probe, monkeypatch):
    broker.stop()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.settimeout(180)
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + systemd.getsockname()[1:].decode())
        monkeypatch.setenv("WATCHDOG_USEC", "2000000")
        monkeypatch.setenv("JOURNAL_STREAM", "1:1")
        daemon = new_daemon(broker.url).start(wait=False)
        for expected in (b"READY=1", b"STATUS=cannot reach", b"WATCHDOG=1", b"WATCHDOG=1"):
            while not systemd.recv(1000).startswith(expected):
                pass
    assert daemon.log.startswith("<3>cannot reach the broker")
    broker.start()
    new_probe(broker.config).wait("status", where=lambda status: status == "online")


def test_mqtt_5_properties_on_a_reading_are_skipped(mosquitto, new_daemon, new_probe):
    probe = new_probe(BrokerConfig(url=mosquitto.url, protocol="5"))
    new_daemon(mosquitto.url).start()
    for number, length in enumerate((1, 200, 20_000)):
        properties = Properties(PacketTypes.PUBLISH)
        properties.UserProperty = ("note", "x" * length)
        probe.client.publish("sensors/plant", json.dumps({"id": length, "values": [1]}), number, properties=properties)
    assert [prediction["id"] for prediction in probe.wait("plant/prediction", 3)] == [1, 200, 20_000]


def test_commands_reach_a_running_daemon_and_a_stopped_one(broker, new_daemon, new_probe):
    probe = new_probe(broker.config)
    probe.publish("driftgate/gw/plant/command", {"type": "freeze", "id": "retained"}, retain=True)
    daemon = new_daemon(broker.url).start()
    courier = Courier(load_config(daemon.config_path))
    probe.publish("sensors/plant", plant.readings(80))
    probe.wait("plant/prediction", 80)

    running = courier.request("plant", PoolList(id="one"))
    assert len(running.entries) == 1
    assert [response["id"] for response in probe.wait("plant/response")] == ["one"]
    assert "ignored a retained command" in daemon.log
    probe.publish("driftgate/gw/other/command", {"type": "freeze", "id": 7})
    assert probe.wait("other/response") == [
        {"id": 7, "ok": False, "message": "the running daemon has no stream 'other'"}
    ]
    assert "the config has plant" in daemon.cli("pool", "list", "other").stderr

    daemon.kill()
    assert courier.request("plant", PoolList(id="three")).entries == running.entries
    assert courier.request("plant", Freeze(id="four")).ok
    courier.close()
    daemon.start()
    probe.wait("health", where=lambda health: health["streams"]["plant"]["frozen"])


def test_the_process_stays_light_private_and_listens_nowhere(broker, new_daemon, new_probe):
    probe = new_probe(broker.config)
    daemon = new_daemon(broker.url).start()
    probe.publish("sensors/plant", plant.readings(80))
    probe.wait("plant/prediction", 80)

    process = Path(f"/proc/{daemon.process.pid}")
    maps = (process / "maps").read_text()
    assert [name for name in ("numpy", "scipy", "sklearn", "pandas", "matplotlib") if f"/{name}/" in maps] == ["numpy"]
    assert "libcrypto" not in maps or not find_spec("_md5")
    sockets = {link.readlink().name for link in (process / "fd").iterdir()}
    rows = [line.split() for table in process.glob("net/[tu][cd]p*") for line in table.read_text().splitlines()[1:]]
    assert [row[3] for row in rows if f"socket:[{row[9]}]" in sockets] == ["01"]  # one, and it is a connection
    assert {path.stat().st_mode & 0o077 for path in (daemon.state_dir, *daemon.state_dir.iterdir())} == {0}

    second = daemon.cli("run")
    assert second.returncode == 1
    assert second.stderr.count("\n") == 1
    assert "another driftgate is using" in second.stderr


def test_status_says_while_a_label_is_held_and_names_unused_keys(broker, new_daemon, new_probe):
    probe = new_probe(broker.config)
    daemon = new_daemon(broker.url, PLANT + 'label_topic = "label"').start()
    probe.publish("label", b"normal")
    probe.publish("sensors/plant", plant.readings(40, labelled=0))
    probe.wait("health", where=lambda health: health["streams"]["plant"]["held_since"])
    assert "the label 'normal' has been held since 20" in " ".join(daemon.cli("status").stdout.split())
    probe.publish("label", b"")
    probe.publish("sensors/plant", plant.readings(40, first=40, labelled=0, sensors=7))
    stream = probe.wait("health", where=lambda health: health["streams"]["plant"]["unused_keys"])[0]["streams"]["plant"]
    assert stream["held_label"] is None and "no features: s6" in " ".join(stream["attention"])
