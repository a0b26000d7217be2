import json
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from click.testing import CliRunner

from agent.commands import main
from agent.messages.health import Health, StreamHealth
from tests.harness.brokers import free_port
from tests.ops.helpers import ALARMED, COMMISSIONING, LEAK


def health(age=0, streams=None, attention=()):
    sent = datetime.now(UTC) - timedelta(seconds=age)
    return msgspec.json.encode(
        Health(ts=sent, interval=600, version="1", uptime=5, streams=streams or {}, attention=attention)
    )


def status(*arguments):
    return CliRunner().invoke(main, ["status", *arguments], catch_exceptions=False)


def test_the_exit_code_follows_a_real_daemon(mosquitto, new_daemon, new_probe):
    probe = new_probe(mosquitto.config)
    daemon = new_daemon(mosquitto.url, ALARMED).start()

    probe.publish("sensors/plant", *COMMISSIONING)
    probe.wait(
        "health", where=lambda it: (plant := it["streams"].get("plant")) and plant["model"] and not plant["attention"]
    )
    result = daemon.cli("status")
    assert (result.returncode, result.stdout.splitlines()[0]) == (0, "gw: OK")

    probe.publish("sensors/plant", LEAK)
    probe.wait("health", where=lambda it: it["streams"].get("plant", {}).get("alarm"))
    result = daemon.cli("status")
    assert result.returncode == 1
    assert "leak" in result.stdout.splitlines()[1]

    daemon.kill()
    probe.wait("status", where=lambda it: it == "offline")
    result = daemon.cli("status")
    assert (result.returncode, result.stdout.splitlines()[0]) == (2, "gw: NOT WORKING")


def test_a_fleet_is_listed_worst_first_with_each_cause(mosquitto, new_probe):
    probe = new_probe(mosquitto.config)
    fleet = {
        "fine": {"status": b"online", "health": health(), "uplink": b"1"},
        "full": {"status": b"online", "health": health(attention=("the disk is full",))},
        "cut": {"status": b"online", "health": health(), "uplink": b"0"},
        "hung": {"status": b"online", "health": health(age=7200)},
        "odd": {"status": b"online", "health": b'{"ts": \xff'},
    }
    for gateway, retained in fleet.items():
        for leaf, payload in retained.items():
            probe.publish(f"driftgate/{gateway}/{leaf}", payload, retain=True)

    result = status("--broker", mosquitto.url, "--json")
    reports = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.exit_code == 2
    assert [report["gateway"] for report in reports] == ["cut", "hung", "odd", "full", "fine"]
    for report, cause in zip(reports, ["uplink is down", "2 h old", "no health message"], strict=False):
        assert cause in report["fault"]
    assert "5 gateways: 3 not working, 1 needs attention, 1 ok" in status("--broker", mosquitto.url).stdout
    assert status("--broker", mosquitto.url, "--gateway", "fine").exit_code == 0


def test_many_streams_fit_one_screen_and_their_text_stays_text(mosquitto, new_probe):
    streams = {f"s{number}": StreamHealth(label="normal") for number in range(200)}
    streams["zz"] = StreamHealth(label="[/b]\x1b[2J", attention=("alarm: [red]\x07",))
    probe = new_probe(mosquitto.config)
    probe.publish("driftgate/gw/status", b"online", retain=True)
    probe.publish("driftgate/gw/health", health(streams=streams), retain=True)

    screen = status("--broker", mosquitto.url).stdout
    assert len(screen.splitlines()) <= 24
    assert r"[/b]\x1b[2J" in screen
    assert r"zz: alarm: [red]\x07" in screen


@pytest.mark.parametrize("arguments", [["--broker", "{url}"], ["-c", "/no/such/config.toml"], ["--broker", "nonsense"]])
def test_not_being_able_to_look_is_not_mistaken_for_a_warning(arguments):
    result = status(*(argument.format(url=f"mqtt://127.0.0.1:{free_port()}") for argument in arguments))
    assert result.exit_code == 2
    assert len(result.stderr.splitlines()) == 1


def test_online_is_never_retained_beside_the_previous_process_s_health(mosquitto, new_daemon, new_probe):
    probe = new_probe(mosquitto.config)
    new_daemon(mosquitto.url).start()
    probe.wait("status"), probe.wait("health")
    leaves = [message.topic.rpartition("/")[2] for message in probe.messages]
    assert leaves.index("health") < leaves.index("status")


def test_a_stopped_daemon_s_figures_are_shown_as_past(mosquitto, new_probe):
    probe = new_probe(mosquitto.config)
    probe.publish("driftgate/gw/status", b"offline", retain=True)
    probe.publish("driftgate/gw/health", health(streams={"plant": StreamHealth(label="normal")}), retain=True)
    screen = status("--broker", mosquitto.url).stdout
    assert screen.index("Its last report") < screen.index("normal") and "in memory" not in screen
