"""What users stored with a release opens whole, and goes on."""

import json
import tarfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from agent.commands import main
from agent.commands._requests import Courier
from agent.config.load import load_config
from agent.daemon.entries import Parcel
from agent.daemon.offline import run_command
from agent.evaluation.report.page import stream_section
from agent.messages.commands import Freeze, HistoryShow, Label, PoolImport, PoolList
from agent.records import unpack
from agent.store.rows import unpack_row
from agent.stream.story import Story
from tests.harness import plant
from tests.released.record import SAMPLES, STREAMS, WAITING, feed, open_gateway, with_step

RELEASE = Path(__file__).with_name("0.1.0")
KINDS = ["adaptive", "forest", "paper"]


@pytest.fixture(params=["stopped", "killed"])
def folder(request, tmp_path):
    with tarfile.open(RELEASE / f"{request.param}.tar.xz") as archive:
        for member in archive:
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    return tmp_path


def queued(gateway, name):
    messages, after = [], gateway.outbox.sent
    while blobs := gateway.store.outputs(after):
        parcels = [unpack_row(blob.data, Parcel) for blob in blobs if blob.stream == name]
        messages += [(leaf, json.loads(data)) for parcel in parcels for leaf, data in parcel.messages]
        after = blobs[-1].id
    return messages


def predictions(messages):
    return [message for leaf, message in messages if leaf == "prediction"]


def accuracy(made, first):
    return np.mean([prediction["label"] == plant.truth(first + row) for row, prediction in enumerate(made)])


def moment(seq):
    return datetime.fromtimestamp(plant.START + 60 * seq, UTC)


@pytest.mark.parametrize("kind", KINDS)
def test_a_state_folder_keeps_its_seq_classes_pool_history_and_queued_output(folder, kind):
    before = json.loads((folder / "published.json").read_text())[kind]
    for first in SAMPLES, SAMPLES + 30:  # the second time, it is stored in today's format
        with closing(open_gateway(folder)) as gateway:
            assert not any(gateway.runners[name].notices for name in STREAMS)
            assert predictions(queued(gateway, kind))[:SAMPLES] == predictions(before["messages"])
            made = predictions(feed(gateway, kind, plant.readings(30, first=first, labelled=0, mode=1)))
            assert [prediction["seq"] for prediction in made] == list(range(first, first + 30))
            assert accuracy(made, first) >= 0.95
            entries = run_command(gateway, kind, PoolList(id=first)).entries
            assert {entry.name: entry.labels for entry in entries} == before["pool"]
    with closing(open_gateway(folder)) as gateway:
        answer = run_command(gateway, kind, Label(id="early", label="normal", start=moment(60), end=moment(67)))
        assert answer.message.startswith("labelled 8 samples") and "out of reach" not in answer.message


@pytest.mark.parametrize("kind", ["adaptive", "forest"])
def test_a_stored_mode_is_still_recalled(folder, kind):
    with closing(open_gateway(folder)) as gateway:
        made = predictions(feed(gateway, kind, plant.readings(60, first=SAMPLES, labelled=0)))[30:]
        assert {prediction["model"] for prediction in made} == {"mode-1"} and accuracy(made, SAMPLES + 30) >= 0.95


@pytest.mark.parametrize("kind", KINDS)
def test_its_history_is_reported_and_its_labels_are_not_said_to_lack_a_day(folder, kind):
    with closing(open_gateway(folder)) as gateway:
        feed(gateway, kind, plant.readings(10, first=SAMPLES, labelled=SAMPLES + 10, mode=1))
        story = unpack(run_command(gateway, kind, HistoryShow(id=1)).file, Story)
        assert story.end == SAMPLES + 10 and story.labels.hours_of_day is None
        assert "The sensors that matter" in stream_section(kind, story, gateway.config.streams[kind])


def test_samples_that_waited_for_the_worker_get_their_predictions(folder):
    with closing(open_gateway(folder)) as gateway:
        feed(gateway, "waiting", plant.readings(10, first=SAMPLES + WAITING, labelled=0))
        made = predictions(queued(gateway, "waiting"))
        assert [prediction["seq"] for prediction in made] == list(range(SAMPLES + WAITING + 10))
        assert made[-1]["model"] == "mode-1"


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_file_is_imported(tmp_path, kind):
    with closing(open_gateway(tmp_path)) as gateway:
        assert run_command(gateway, kind, PoolImport(id=1, file=(RELEASE / f"{kind}.model").read_bytes())).ok
        assert accuracy(predictions(feed(gateway, kind, plant.readings(60, first=100, labelled=0))), 100) >= 0.95


def config_for(folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "config.toml"
    path.write_text(f'gateway = "gw"\nstate_dir = "{folder}"\n[streams.adaptive]\ntopic = "adaptive"\n')
    return path


def test_commands_that_only_read_leave_it_for_the_release(folder, tmp_path_factory, monkeypatch):
    config = config_for(folder, tmp_path_factory)
    monkeypatch.chdir(config.parent)
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    for command, answer in {
        "pool list": "mode-2 *",
        "pool show adaptive mode-1": "s5",
        "pool export adaptive mode-1 model": "to model",
        "changes": "no change is open",
        "report adaptive": "wrote",
    }.items():
        assert answer in CliRunner().invoke(main, [*command.split(), "-c", config], catch_exceptions=False).output
        assert {path.name: path.read_bytes() for path in folder.iterdir()} == before, command


def test_a_write_that_follows_a_read_reaches_the_folder_itself(folder, tmp_path_factory):
    with closing(Courier(load_config(config_for(folder, tmp_path_factory)))) as courier:
        assert all(courier.request("adaptive", command).ok for command in (PoolList(id=1), Freeze(id=2)))
    with closing(open_gateway(folder)) as gateway:
        assert gateway.runners["adaptive"].summary().frozen


def events(messages, *prefixes):
    return [(it["type"], it["seq"]) for leaf, it in messages if leaf == "event" and it["type"].startswith(prefixes)]


@pytest.mark.parametrize("folder", ["troubled"], indirect=True)
def test_a_spell_goes_on_until_the_plant_is_back(folder):
    with closing(open_gateway(folder)) as gateway:
        assert not events(feed(gateway, "waiting", plant.readings(20, first=240, labelled=0, mode=1)), "unknown")
        assert gateway.runners["waiting"].summary().unknown
        back = feed(gateway, "waiting", plant.readings(20, first=260, labelled=0))
        assert events(back, "unknown") == [("unknown_ended", 262)]


@pytest.mark.parametrize("folder", ["troubled"], indirect=True)
def test_a_sensor_that_was_left_out_is_not_said_to_recover_while_it_is_off(folder):
    with closing(open_gateway(folder)) as gateway:
        told = feed(gateway, "adaptive", with_step(plant.readings(20, first=240, labelled=0)))
        assert [kind for kind, _ in events(told, "sensor")] == ["sensor_suspect"]
        assert gateway.runners["adaptive"].summary().suspects == ("s1",)
