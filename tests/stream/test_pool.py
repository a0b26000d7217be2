import msgspec
import numpy as np
import pytest

from agent.jobs import Answer
from agent.messages import events
from agent.messages.commands import PoolShow
from agent.worker.inline import run_job
from tests.stream.plant import CLASSES, MIXED, MODES, Plant, accuracy, commissioned, share


def swaps(plant):
    return [event.model for event in plant.events(events.ModelReused)]


@pytest.mark.parametrize("distance", ["braycurtis", "cosine"])
def test_an_earlier_mode_is_recalled_with_no_labels(distance):
    plant = commissioned(modes=3, pool={"distance": distance, "weights": {"sd": 0.5}})
    assert [event.model for event in plant.events(events.ModelTrained)] == ["mode-1", "mode-2", "mode-3"]
    for mode, classes in (0, MIXED), (2, ["leak"]), (1, ["normal"]):
        predictions = plant.run(40, classes, mode)[10:]
        assert {p.model for p in predictions} == {f"mode-{mode + 1}"}
        assert accuracy([p.label for p in predictions], classes) >= 0.9
    assert all(0 <= event.distance <= 1 for event in plant.events(events.ModelReused))
    assert not plant.events(events.NeedsLabels)


def test_a_mode_is_recalled_after_the_sensors_drifted_under_another():
    plant = commissioned(modes=2)
    drift = np.outer(np.linspace(0, 12, 1500), np.ones(10))
    plant.run(1500, MIXED, mode=1, offset=drift)
    assert not swaps(plant)
    assert accuracy(plant.labels(40, MIXED, offset=drift[-1])[10:]) >= 0.9
    assert swaps(plant) == ["mode-1"]


@pytest.mark.parametrize("returning", [0, 1])
@pytest.mark.parametrize("is_steady", [True, False], ids=["along the change at its old pace", "across it, and new"])
def test_a_mode_is_recalled_after_drift_through_an_unknown_spell(returning, is_steady):
    kinds, renamed = tuple(CLASSES), ("wood", "paper", "glass")
    plant, along = Plant(), np.sign(MODES[3] - MODES[1])
    for mode in range(2):
        plant.feed(msgspec.structs.replace(plant.make(60, kinds, mode), labels=list(renamed) * 20))
    drift = np.outer(np.linspace(0, 60, 1500), along)
    if not is_steady:
        drift = np.outer(np.linspace(-18, 12, 1500).clip(0), along == 0)
    plant.run(900, kinds, mode=1, offset=drift[:900])
    assert share(plant.labels(540, kinds, mode=3, offset=drift[900:1440]), "unknown") == 1
    predictions = plant.run(60, kinds, returning, offset=drift[1440:])[21:]
    assert {p.model for p in predictions} == {f"mode-{returning + 1}"}
    assert accuracy([p.label for p in predictions], renamed) >= 0.9


def test_a_model_with_no_all_clear_to_give_is_recalled_after_it_strayed_in_a_spell():
    plant, kinds = Plant(), tuple(CLASSES)
    plant.feed(msgspec.structs.replace(plant.make(60, kinds), labels=["wood", "paper", "glass"] * 20))
    plant.run(30, kinds, mode=3)
    plant.stream._state.mode.follow(MODES[5])
    assert share(plant.labels(40, kinds)[20:], "unknown") == 0


def test_a_mode_never_labelled_stays_unknown_and_asks_once():
    plant = commissioned(modes=2)
    assert share(plant.labels(100, MIXED, mode=3), "unknown") == 1
    assert len(plant.events(events.NeedsLabels)) == 1 and plant.stream.summary().needs_labels
    assert plant.run(11, MIXED)[-1].model == "mode-1"
    assert not plant.stream.summary().needs_labels


def test_a_lasting_leak_is_not_cured_by_a_swap():
    plant = commissioned(modes=3, classes=["normal"])
    assert share(plant.labels(100, ["leak"], mode=2), "unknown") == 1
    assert not swaps(plant)


def test_a_new_class_or_a_leak_at_a_new_place_is_not_a_new_mode():
    plant = commissioned()
    plant.run(30, ["burst"], labelled=True)
    plant.run(30, ["leak"], labelled=True, offset=-2 * CLASSES["leak"])
    classes = ("normal", "leak", "burst")
    assert accuracy(plant.labels(30, classes), classes) >= 0.9
    assert plant.pool == ["mode-1"]


def test_a_labelled_mode_that_opens_with_a_leak_does_not_spoil_the_old_one():
    plant = commissioned()
    plant.run(25, ["leak"], mode=1, labelled=True)
    plant.run(40, MIXED, mode=1, labelled=True)
    assert [entry.labels for entry in plant.order("pool_list").entries] == [
        {"normal": 30, "leak": 30},
        {"normal": 20, "leak": 45},
    ]


@pytest.mark.parametrize("keys", [{}, {"learner": {"method": "naive"}}, {"model": "forest", "pool": {"block": 20}}])
def test_a_jump_in_errors_starts_a_mode_and_later_recalls_the_first(keys):
    plant = Plant(**keys)
    plant.run(200, MIXED, labelled=True)
    swapped = msgspec.structs.replace(plant.make(200, MIXED), labels=["leak", "normal"] * 100)
    assert accuracy([p.label for p in plant.feed(swapped)[-40:]], MIXED[::-1]) >= 0.9
    assert accuracy(plant.labels(80, MIXED, labelled=True)[40:]) >= 0.9
    assert swaps(plant) == ["mode-1"] and plant.pool == ["mode-1", "mode-2"]


def test_overlapping_classes_make_no_modes():
    plant = Plant()
    samples = plant.make(3000)
    plant.feed(msgspec.structs.replace(samples, labels=np.random.default_rng(0).choice(MIXED, 3000).tolist()))
    assert plant.pool == ["mode-1"]


def test_a_forest_is_recalled_with_no_labels():
    plant = Plant(model="forest", pool={"block": 20})
    for mode in range(2):
        plant.run(100, MIXED, mode, labelled=True)
    assert accuracy(plant.labels(60, MIXED)[20:]) >= 0.9
    assert swaps(plant) == ["mode-1"]


def test_a_configured_maximum_distance_is_final():
    plant = commissioned(modes=2, pool={"max_distance": 0.001})
    assert share(plant.labels(30, MIXED), "unknown") == 1


def test_a_failed_worker_leaves_the_model_and_is_tried_again():
    plant = commissioned(modes=2)
    plant.worker = lambda job: Answer(error="killed")
    assert {p.model for p in plant.run(20, MIXED)} == {"mode-2"}
    plant.worker = run_job
    assert plant.run(30, MIXED)[-1].model == "mode-1"


def test_undefined_meta_features_decide_nothing():
    plant = commissioned(modes=3)
    plant.worker = lambda job: Answer({"meta_features": np.full((len(job.names), job.values.shape[1]), np.nan)})
    assert share(plant.labels(30, MIXED, mode=5), "unknown") == 1
    assert plant.run(30, MIXED, mode=1)[-1].model == "mode-2"


def test_meta_features_find_a_mode_among_more_than_the_shortlist_holds():
    plant = commissioned(modes=12)
    assert [plant.run(12, MIXED, mode)[-1].model for mode in (0, 6)] == ["mode-1", "mode-7"]


def test_an_entry_holds_metrics_and_meta_features():
    plant = commissioned()
    plant.run(40, MIXED)
    [entry] = plant.order("pool_show", model="mode-1").entries
    assert min(entry.metrics.accuracy, entry.metrics.precision, entry.metrics.recall) > 0.9
    assert entry.meta_features["mean"] == pytest.approx(50 + CLASSES["leak"] / 2, abs=1)


def test_the_worker_is_not_needed_until_a_stored_mode_may_have_returned():
    plant, jobs = Plant(), []
    plant.worker = lambda job: jobs.append(job) or run_job(job)
    for mode in range(4):
        plant.run(60, MIXED, mode, labelled=True)
        plant.run(100, MIXED, mode)
    plant.order("pool_import", file=plant.order("pool_export", model="mode-4").file, use=True)
    assert not jobs
    assert plant.run(12, MIXED)[-1].model == "mode-1"
    assert len(jobs) == 2  # the entries, and then the block


def test_an_entry_is_shown_across_a_restart_and_without_the_worker():
    plant = commissioned()
    assert plant.stream.command(PoolShow(id="show", model="mode-1")) == []
    plant.restart()
    plant.worker = lambda job: Answer(error="killed")
    [response] = plant.finish([])
    assert (response.id, response.entries[0].meta_features) == ("show", {})


def test_a_full_pool_drops_the_mode_used_longest_ago_and_says_so():
    plant = commissioned(modes=3, pool={"max_entries": 3})
    plant.run(20, MIXED)
    plant.run(60, MIXED, mode=3, labelled=True)
    assert plant.pool == ["mode-1", "mode-3", "mode-4"]
    assert [(event.model, event.merged_into) for event in plant.events(events.ModelEvicted)] == [("mode-2", None)]


def test_the_pool_stays_within_its_bytes():
    size = commissioned().order("pool_list").entries[0].size
    plant = commissioned(modes=5, pool={"max_bytes": 3 * size})
    assert sum(entry.size for entry in plant.order("pool_list").entries) <= 3 * size
    assert plant.events(events.ModelEvicted)


def test_an_entry_can_be_removed_unless_it_is_in_use():
    plant = commissioned(modes=2)
    assert "in use" in plant.ask("pool_remove", model="mode-2").message
    assert "mode-1, mode-2" in plant.ask("pool_remove", model="other").message
    plant.order("pool_remove", model="mode-1")
    assert share(plant.labels(30, MIXED), "unknown") == 1


def test_a_stray_sample_among_the_last_labels_does_not_hold_up_a_recall():
    plant = commissioned(modes=2)
    plant.run(1, mode=1, labelled=True, offset=CLASSES["burst"])
    assert plant.run(11, MIXED)[-1].model == "mode-1"


def test_classes_that_come_again_while_labels_are_sorted_start_no_new_mode():
    plant = Plant()
    runs = [(kind, 0, 40) for kind in CLASSES] + [(kind, 1, 6) for kind in CLASSES]
    for (kind, variety, count), name in zip(runs, ("wood", "paper", "glass") * 2, strict=True):
        plant.feed(msgspec.structs.replace(plant.make(count, [kind], variety), labels=[name] * count))
    assert [event.model for event in plant.events(events.ModelTrained)] == ["mode-1"]
