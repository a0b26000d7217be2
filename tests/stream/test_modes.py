"""When labels start a mode, what it starts with, and which stored model passes the test of fit."""

import msgspec
import numpy as np
import pytest

from agent.reuse.block import Block
from agent.reuse.evidence import weigh
from agent.reuse.recall import Candidate, Fitter, shortlist
from agent.stream import modes, policy
from tests.stream.plant import CLASSES, FEATURES, MIXED, Plant, commissioned

ASIDE = np.resize([1.0, -1.0], 10)


def taught(labels=60):
    plant = Plant()
    plant.run(labels, MIXED, labelled=True)
    return plant.stream._state


def block_at(mode, misfits, classes=MIXED, labelled=True):
    """Samples with no noise, each moved aside from its class until it has that misfit."""
    names, rows = [classes[row % len(classes)] for row in range(len(misfits))], []
    for name, misfit in zip(names, misfits, strict=True):
        way = mode.centres()[mode.codes[name]] + np.outer(np.linspace(0, 12, 600), ASIDE)
        rows.append(way[np.abs(mode.judge(way).misfit - misfit).argmin()])
    count = len(rows)
    return Block(np.array(rows), np.full(count, np.nan), names if labelled else [None] * count, np.zeros(count, bool))


def evidence(mode, *arguments):
    return weigh(mode, block_at(mode, *arguments), np.array(MIXED * 30), 10, ["leak"])


@pytest.mark.parametrize(
    ("labels", "classes", "misfit", "is_new"),
    [(60, MIXED, 1.2, True), (60, ["normal"], 1.2, False), (60, ["normal"], 2, True), (30, MIXED, 1.2, False)],
)
def test_just_past_the_limit_only_several_well_known_classes_show_a_new_mode(labels, classes, misfit, is_new):
    assert evidence(taught(labels).mode, [misfit] * 10, classes).new_mode == is_new


def test_a_stray_sample_just_before_a_switch_is_not_the_new_mode_s():
    assert evidence(taught().mode, [1.1] + [5] * 9).change == 1


def test_samples_that_only_widen_the_range_are_no_part_of_a_switch():
    assert evidence(taught().mode, [2, 1.2, 1.2, 1.2] + [2] * 6, ["normal"]).change == 4


def test_a_switch_that_brings_errors_starts_at_the_first_of_them():
    mode = taught().mode
    block = block_at(mode, [0, 5, 5, 0, 5, 5, 0, 5, 5, 5])
    for row in 0, 3, 6:
        block.labels[row] = MIXED[(row + 1) % 2]
    assert weigh(mode, block, np.array(MIXED * 30), 10, ["leak"]).change == 0


def test_a_new_mode_has_its_own_gap_between_classes_and_counts_none_of_it_as_drift():
    plant = commissioned()
    samples = plant.make(60, MIXED, mode=1, labelled=True)
    samples.values[1::2] += 0.6 * CLASSES["leak"]
    plant.feed(samples)
    mode = plant.stream._state.mode
    gap = np.diff(mode.centres(), axis=0)[0]
    assert gap @ CLASSES["leak"] / (CLASSES["leak"] @ CLASSES["leak"]) == pytest.approx(1.6, abs=0.1)
    assert abs(mode.drift() @ np.sign(CLASSES["leak"])) < 3


def test_a_fresh_model_counts_on_from_the_drift_before_its_mode():
    plant, drift = commissioned(), np.outer(np.linspace(0, 8, 800), np.ones(10))
    plant.run(800, MIXED, offset=drift)
    plant.run(60, MIXED, mode=1, labelled=True, offset=8)
    assert plant.stream._state.mode.drift().mean() == pytest.approx(8, abs=0.5)


def test_the_drift_before_a_spell_is_the_same_however_far_the_model_has_gone_on():
    state = taught()
    before = modes.drift_before(state, state.mode, 60)
    state.mode.follow(state.mode.drift() + 4 * ASIDE * np.sign(CLASSES["leak"]))
    assert modes.drift_before(state, state.mode, 60) == pytest.approx(before, abs=0.5)


def test_the_usual_errors_of_a_model_cost_few_trials(monkeypatch):
    trials, plant = [], commissioned()
    plant.run(400, MIXED, labelled=True)
    monkeypatch.setattr(policy, "weigh", lambda *arguments: trials.append(1) or weigh(*arguments))
    samples = plant.make(1500, MIXED, labelled=True)
    for row in np.flatnonzero(np.random.default_rng(0).random(1500) < 0.08):
        samples.labels[row] = MIXED[(row + 1) % 2]
    plant.feed(samples)
    assert len(trials) <= 3


def stored():
    state = taught()
    modes.store_labels(state)
    return state.mode, state.pool["mode-1"], Fitter(state.config)


def test_an_entry_is_recalled_where_it_was_left_if_the_drift_was_another_mode_s_own():
    mode, entry, fitter = stored()
    assert fitter.best([Candidate(entry)], block_at(mode, [0] * 6, labelled=False), FEATURES, [20 * ASIDE], 6)


@pytest.mark.parametrize("strayed", ["taught", "latest"])
def test_an_entry_is_tried_both_as_taught_and_as_last_left(strayed):
    mode, entry, fitter = stored()
    block, sound = block_at(mode, [0] * 6, labelled=False), mode.record()
    mode.model.shift(20 * ASIDE)
    entry = msgspec.structs.replace(entry, **{"taught": sound, "latest": sound, strayed: mode.record()})
    assert fitter.best([Candidate(entry)], block, FEATURES, [mode.drift()], 6)


@pytest.mark.parametrize(("distance", "fits"), [(0.1, True), (0.3, False)])
def test_an_entry_beyond_the_derived_distance_must_fit_every_sample(distance, fits):
    mode, entry, fitter = stored()
    candidates = shortlist([entry], np.array([distance]), 0.2, None)
    block = block_at(mode, [0] * 5 + [3], labelled=False)
    assert bool(fitter.best(candidates, block, FEATURES, [mode.drift()], 6)) == fits


def test_one_surprise_is_enough_for_a_young_model_which_learns_a_switch_at_once():
    plant = Plant()
    plant.run(28, MIXED, labelled=True)
    plant.run(15, MIXED, mode=1, labelled=True)
    assert plant.pool == ["mode-1", "mode-2"]
