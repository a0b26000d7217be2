"""`driftgate report`."""

from pathlib import Path

import numpy as np
import pytest

from agent.samples import Samples
from tests.changes.test_daemon import readings
from tests.changes.town import NORTH, SOUTH, VALVE, Town
from tests.harness.daemon import PLANT
from tests.report.pages import Page, drawn, gap, of_stream, story_of, write_causes
from tests.stream.plant import CLASSES, FEATURES, MIXED, Plant, commissioned, step


def test_a_live_and_a_stopped_daemon_give_the_same_page(start_mosquitto, new_daemon, new_probe, tmp_path):
    broker, town = start_mosquitto("allow_anonymous true\nmax_packet_size 8000"), Town(days=0)
    daemon = new_daemon(broker.url, f'{PLANT}signatures = "{write_causes(tmp_path / "causes.csv")}"').start()
    refused = daemon.cli("report", "plant", cwd=tmp_path)
    assert refused.returncode == 1 and "no sample yet" in refused.stderr
    probe = new_probe(broker.config)
    for samples in town.samples(7, label="normal"), town.samples(3), town.samples(3, NORTH):
        probe.publish("sensors/plant", *readings(samples))
    probe.wait("plant/prediction", town.seq)

    assert daemon.cli("report", "plant", cwd=tmp_path).stdout == "wrote plant.html\n"
    live = Page((tmp_path / "plant.html").read_text())
    assert live.rows("change")[0]["best match"].startswith("north") and 'class="map"' in live.html
    for shown in live.text, daemon.cli("changes").stdout:
        assert "in the unit of the signatures" in " ".join(shown.split())
    assert len(probe.wait("plant/response", 3, where=lambda response: "portion" in response)) > 2
    mapped = Path(f"/proc/{daemon.process.pid}/maps").read_text()
    assert not [name for name in ("pandas", "matplotlib", "sklearn", "markupsafe") if name in mapped]

    daemon.stop()
    assert daemon.cli("report", "plant", "-o", tmp_path / "stopped.html").returncode == 0
    assert (tmp_path / "stopped.html").read_text() == live.html


@pytest.mark.parametrize("keys", [{}, {"step": 300, "history": 100}], ids=["acknowledged", "beyond the history"])
def test_a_change_that_the_history_has_lost_is_still_drawn(keys):
    town = Town(days=14, **keys)
    town.live(3, NORTH)
    town.order("ack", change=1)
    town.live(2, NORTH)
    page = of_stream(town)
    assert page.rows("change")[0]["outcome"] == "open, acknowledged" and not page.rows("lasted")
    for name, figure in page.plots(page.close_up(1)).items():
        assert gap(figure, 0.52, 1).mean() == pytest.approx(NORTH[FEATURES.index(name)], abs=0.1)
        assert gap(page.plots()[name], 0.76, 1).mean() == pytest.approx(NORTH[FEATURES.index(name)], abs=0.1)


def test_an_ended_change_is_remembered_across_a_restart_and_asking_changes_nothing():
    town = Town()
    town.live(4, SOUTH)
    town.live(3)
    town.restart()
    before = town.stream.checkpoint()
    assert of_stream(town).rows("change")[0]["outcome"].startswith("went away 2026-03-13")
    assert town.stream.checkpoint() == before


def test_after_a_new_normal_that_is_what_is_expected():
    town = Town(days=14)
    town.live(7, VALVE, label="normal")
    assert town.stream.summary().model == "mode-2"
    for figure in of_stream(town).plots().values():
        assert abs(gap(figure, 0.75, 0.95).mean()) < 0.15


def test_a_labelled_fault_is_not_what_is_expected():
    plant = commissioned()
    plant.run(30, labelled=True)
    page = of_stream(plant)
    assert "other class" in page.text and "other class" not in of_stream(Town()).text
    for figure in page.plots().values():
        assert drawn(figure, "expected")[1] == pytest.approx(50, abs=1)


@pytest.mark.parametrize("model", ["knn", "forest"])
def test_with_no_calm_sample_in_reach_the_labelled_ones_are_what_is_expected(model):
    plant = Plant(model=model, history=100)
    for count, offset in (100, 0), (900, step(4, 40)):
        made = plant.make(count, labelled=count == 100, offset=offset)
        plant.feed(Samples(made.features, made.values, made.times / 86400 + 1.7e9, made.labels))
    page = of_stream(plant)
    assert "that of the labelled samples" in page.text and "have been unknown since" in page.text
    assert gap(page.plots()["s4"], 0, 1).mean() == pytest.approx(40, abs=1)


def test_the_answer_does_not_grow_with_the_history():
    plant = Plant(history=100_000)
    plant.feed(Samples(FEATURES, np.random.default_rng(0).normal(size=(60_000, 10)), 1.7e9 + np.arange(60_000.0)))
    assert story_of(plant).end == 60_000 and len(plant.order("history_show").file) < 1_500_000


def test_old_samples_keep_the_class_that_they_had_before_the_drift():
    plant = commissioned()
    plant.run(1500, MIXED, offset=np.linspace(0, 2, 1500)[:, None] * CLASSES["leak"])
    assert story_of(plant).samples.resting[60:].tolist() == pytest.approx([1, 0] * 750, abs=0.01)


def test_a_cameras_page_has_its_spectra():
    plant = commissioned(bands=10, format="float32")
    plant.run(30, offset=step(6, 40))
    page = of_stream(plant)
    assert "Mean spectra" in page.plots() and "30 pixels, furthest off in band 6" in page.text
