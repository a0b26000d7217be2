"""What does not fit is refused before it is stored, and what fits is worked on in pieces."""

import json
import os
import platform
import tracemalloc
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np
import pytest

from agent.config.gateway import Config
from agent.config.stream import StreamConfig
from agent.daemon.entries import Readings
from agent.daemon.memory import give_back_freed, stream_bytes, usable_bytes
from agent.daemon.offline import run_command
from agent.errors import ConfigError, InputError
from agent.ingest.message import Message
from agent.messages.commands import Label, PoolExport, PoolImport
from agent.pipeline import Pipeline
from agent.samples import Samples
from agent.worker.inline import run_job
from agent.worker.process import resident_bytes
from tests.daemon.helpers import health_about
from tests.daemon.offline import as_message, crash, feed, notices, open_gateway, predictions
from tests.harness import plant
from tests.harness.daemon import PLANT


@contextmanager
def traced():
    tracemalloc.start()
    try:
        yield tracemalloc.get_traced_memory
    finally:
        tracemalloc.stop()


def samples(first, count, width):
    values = np.random.default_rng(first).normal(size=(count, width))
    times = plant.START + 600.0 * np.arange(first, first + count)
    return Samples(tuple(f"s{i}" for i in range(width)), values, times, ["normal"] * count if first == 0 else None)


@pytest.fixture
def spare_mb(tmp_path):
    """Limits that leave so much room beside the program."""
    with closing(open_gateway(tmp_path / "empty", topic="t/+")) as gateway:
        return lambda room: {"memory_mb": gateway.memory.needed / 1e6 + room}


def in_classes(first, count, width, classes, mode=0):
    """Labelled readings of classes that lie far apart."""
    centres = 5 * np.random.default_rng(0).normal(size=(classes, width))
    shift = 50 * np.random.default_rng(mode + 1).normal(size=width)
    codes = np.arange(first, first + count) % classes
    values = centres[codes] + shift + np.random.default_rng(first).normal(size=(count, width))
    return [{"values": row, "label": f"c{code}"} for row, code in zip(values.tolist(), codes, strict=True)]


@pytest.mark.parametrize(("width", "classes", "modes"), [(2, 1, 1), (29, 2, 1), (288, 2, 1), (29, 16, 1), (29, 2, 6)])
def test_the_estimate_covers_a_full_grown_stream_and_not_much_more(width, classes, modes):
    config = msgspec.convert({"topic": "t"}, StreamConfig)

    def grown():
        pipeline, count = Pipeline("plant", config), 4800 // modes
        for mode in range(modes):
            readings = in_classes(mode * count, count, width, classes, mode)
            labels = [each["label"] if number < 250 * classes else None for number, each in enumerate(readings)]
            values = np.array([each["values"] for each in readings])
            pipeline.read(msgspec.structs.replace(samples(mode * count, count, width), values=values, labels=labels))
            while pipeline.job:
                pipeline.answer(run_job(pipeline.job))
        pipeline.checkpoint()
        return pipeline

    grown()  # loads the libraries
    with traced() as memory:
        pipeline = grown()
        size = pipeline.stream.size
        assert 0.3 < memory()[0] / stream_bytes(config, size) < 1
    assert size.classes == classes and size.entries > modes // 2


def test_classes_that_do_not_fit_are_not_learned_until_there_is_room(tmp_path, spare_mb):
    gateway = open_gateway(tmp_path, limits=spare_mb(25))
    assert "later new labels are not learned" in notices(feed(gateway, in_classes(0, 160, 29, 16)))
    learned = gateway.runners["plant"].summary().classes
    assert 2 <= len(learned) < 16 and gateway.memory.needed <= gateway.memory.limit
    refused = run_command(gateway, "plant", Label(id=1, label="more", start=datetime.fromtimestamp(0, UTC)))
    assert not refused.ok and "MB of memory" in refused.message
    crash(gateway)
    with closing(open_gateway(tmp_path)) as gateway:
        assert gateway.runners["plant"].summary().classes == learned
        feed(gateway, in_classes(160, 160, 29, 16))
        assert len(gateway.runners["plant"].summary().classes) == 16


def test_a_pool_stops_growing_when_the_memory_is_taken(tmp_path, spare_mb):
    with closing(open_gateway(tmp_path, limits=spare_mb(20))) as gateway:
        published = [each for mode in range(6) for each in feed(gateway, in_classes(100 * mode, 100, 29, 2, mode))]
        summary = gateway.runners["plant"].summary()
    assert (summary.model, summary.pool_size) == ("mode-6", 3)
    assert notices(published).count("with 29 features, 2 classes, 3 stored models") == 1
    assert [event["model"] for leaf, event in published if leaf == "event" and event["type"] == "model_evicted"]
    with closing(open_gateway(tmp_path, limits=spare_mb(20))) as gateway:
        assert gateway.memory.needed > gateway.memory.limit and not gateway.dormant


def test_a_refused_import_is_not_taken_by_the_replay_after_a_crash(tmp_path, spare_mb):
    with closing(open_gateway(tmp_path / "large")) as gateway:
        feed(gateway, plant.readings(60, sensors=200))
        file = run_command(gateway, "plant", PoolExport(id=1, model="mode-1")).file
    open_gateway(tmp_path).close()  # with no spare yet, the next commit would be a checkpoint anyway
    gateway = open_gateway(tmp_path, limits=spare_mb(10))
    assert "MB of memory" in run_command(gateway, "plant", PoolImport(id=1, file=file)).message
    crash(gateway)
    with closing(open_gateway(tmp_path, limits=spare_mb(10))) as gateway:
        assert gateway.runners["plant"].summary().model is None


def test_a_long_history_is_stored_and_loaded_without_a_second_copy(tmp_path):
    keys, size = {"history": 100_000, "learner": {"method": "none"}}, 150_000 * 8 * 20
    gateway = open_gateway(tmp_path, **keys)
    gateway.runners["plant"].pipeline.read(samples(1, 100_000, 20))
    with traced() as memory:
        gateway.close()
        assert memory()[1] < 0.2 * size
    with traced() as memory, closing(open_gateway(tmp_path, **keys)) as gateway:
        assert gateway.runners["plant"].next_seq == 100_000
        assert memory()[1] < 2.6 * size  # which counts a blank ring that is never touched


def test_predictions_that_name_many_missing_sensors_are_made_in_pieces(tmp_path):
    with closing(open_gateway(tmp_path, features=[f"pressure-{number}" for number in range(400)])) as gateway:
        feed(gateway, [{"pressure-1": 1}])
        message = as_message([{"pressure-1": number} for number in range(5000)])
        with traced() as memory:
            gateway.submit(gateway.runners["plant"], Readings([message]))
            assert memory()[1] < 15e6  # their JSON takes 30 MB
        assert [each["seq"] for each in predictions(feed(gateway))] == list(range(1, 5001))


def test_a_config_that_cannot_fit_is_refused_before_anything_is_stored(amqtt, new_daemon):
    features = json.dumps([f"s{number}" for number in range(29)])
    daemon = new_daemon(amqtt.url, f"{PLANT}history = 1000000\nfeatures = {features}\n[limits]\nmemory_mb = 400")
    for result in (daemon.cli("run"), daemon.cli("check", "--config-only")):
        assert (result.returncode, result.stderr.count("\n")) == (78, 1)
        assert "may use 400 MB; lower `history`" in result.stderr
    assert not daemon.state_dir.exists()


def test_a_longer_history_than_the_learned_features_allow_is_refused(tmp_path, spare_mb):
    with closing(open_gateway(tmp_path, limits=spare_mb(100))) as gateway:
        feed(gateway, plant.readings(80, sensors=29))
    with pytest.raises(ConfigError, match="with 29 features"):
        open_gateway(tmp_path, limits=spare_mb(100), history=1_000_000)
    with closing(open_gateway(tmp_path, limits=spare_mb(100))) as gateway:
        assert predictions(feed(gateway, plant.readings(1, first=80, sensors=29)))[0]["seq"] == 80


def test_features_that_do_not_fit_are_refused_until_there_is_room(tmp_path, spare_mb):
    gateway = open_gateway(tmp_path, limits=spare_mb(10))
    published = feed(gateway, plant.readings(2, sensors=200)) + feed(gateway, plant.readings(2, first=2, sensors=200))
    assert not predictions(published) and notices(published).count("with 200 features") == 1
    assert gateway.runners["plant"].pipeline.counts.rejected == 4
    crash(gateway)
    with closing(open_gateway(tmp_path)) as gateway:
        assert predictions(feed(gateway, plant.readings(1, first=4, sensors=200)))[0]["seq"] == 0


def test_devices_get_streams_while_there_is_room_and_rest_on_a_smaller_machine(tmp_path, spare_mb):
    with closing(open_gateway(tmp_path, topic="t/+", limits=spare_mb(10))) as gateway, pytest.raises(InputError):
        for number in range(100):
            feed(gateway, plant.readings(1, sensors=1), gateway.runner(f"plant.{number}").name)
    with closing(open_gateway(tmp_path, topic="t/+", limits=spare_mb(5))) as gateway:
        assert gateway.runners and gateway.dormant
    with closing(open_gateway(tmp_path, topic="t/+", limits=spare_mb(10))) as gateway:
        assert [runner.next_seq for runner in gateway.runners.values()] == [1] * number


def test_a_message_of_any_size_is_rejected_in_bounded_memory(mosquitto, new_daemon, new_probe):
    def peak():
        status = Path(f"/proc/{daemon.process.pid}/status").read_text()
        return 1000 * int(status.partition("VmHWM:")[2].split()[0])

    probe = new_probe(mosquitto.config)
    daemon = new_daemon(mosquitto.url, PLANT + '[streams.pumps]\ntopic = "pumps/+"\n[limits]\nstreams = 2').start()
    before = peak()
    probe.publish("sensors/plant", bytes(100_000_000))
    assert "MiB" in probe.event("rejected")["cause"]
    assert peak() - before < 130e6
    probe.publish("pumps/1", {"values": [1]})
    probe.publish("pumps/2", {"values": [1]})
    assert health_about(probe, "dropped at a limit")["dropped"] == 1


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators need no asking")
def test_freed_memory_goes_back_to_the_system():
    blocks = [b"x" * (50_000 + number) for number in range(1000)]
    del blocks[:-1]
    before = resident_bytes(os.getpid())
    give_back_freed()
    assert before - resident_bytes(os.getpid()) > 25e6


def test_the_longest_camera_lines_are_judged_in_pieces(tmp_path):
    with closing(open_gateway(tmp_path, format="uint16", bands=1)) as gateway:
        gateway.submit(gateway.runners["plant"], Readings([Message("t", bytes(16 + 2 * 100_000), plant.START)]))
        lines = predictions(feed(gateway))
    assert [(line["seq"], len(line["labels"])) for line in lines] == [(0, 65_536), (65_536, 34_464)]


def test_the_limit_is_the_units_share_of_the_machine_or_a_cgroups_if_lower(tmp_path, monkeypatch):
    monkeypatch.setattr("agent.daemon.memory._CGROUPS", tmp_path)
    config = msgspec.convert({"gateway": "gw", "streams": {"plant": {"topic": "t"}}}, Config)
    unit = (Path(__file__).parents[2] / "systemd/driftgate.service").read_text()
    percent = int(unit.partition("MemoryMax=")[2].partition("%")[0])
    machine_kb = int(Path("/proc/meminfo").read_text().split()[1])
    (tmp_path / "memory.max").write_text("max\n")
    assert usable_bytes(config) == pytest.approx(percent / 100 * 1024 * machine_kb, rel=0.01)
    (tmp_path / "memory.max").write_text("300000000\n")
    assert usable_bytes(config) == 300e6
