"""Faults that must not pass for `normal`, and healthy streams that must not be called `unknown`."""

import numpy as np
import pytest

from agent.evaluation.run import default_config, evaluate_arrays
from agent.messages import events
from agent.samples import Samples
from tests.learn.scenes import smooth
from tests.stream.plant import FEATURES, Plant, commissioned, step


def watch(values, labelled, **keys):
    times = 1.7e9 + 60.0 * np.arange(len(values))
    return evaluate_arrays(values, ["normal"] * len(values), labelled, times, config=default_config(**keys))


def of_kind(result, kind):
    return [event for event in result.events if isinstance(event, kind)]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize("size", [12, 800])
@pytest.mark.parametrize("healthy", [noise(6000, 6), smooth(6000, 6, 0.8)], ids=["white", "smooth"])
def test_a_sensor_that_steps_is_unknown_for_as_long_as_it_lasts(healthy, size):
    values = healthy.copy()
    values[400:5500, 2] += size
    result = watch(values, 200)
    assert (result.label[400:5500] == "unknown").all() and (result.label[5550:] == "normal").mean() > 0.97
    [suspect], [recovered] = of_kind(result, events.SensorSuspect), of_kind(result, events.SensorRecovered)
    assert (suspect.sensor, suspect.fault) == (recovered.sensor, "stepped") and recovered.seq > 5500


def test_a_suspect_is_left_out_once_it_is_retired():
    plant = commissioned()
    plant.run(30, offset=step(3, 40))
    plant.order("sensor_retire", sensor="s3")
    assert (plant.state.label, plant.stream.summary().suspects) == ("normal", ())
    assert plant.labels(10, offset=step(3, 40)) == ["normal"] * 10


@pytest.mark.parametrize("others", [0, 1, 5])
def test_a_meter_that_has_always_read_zero_starts_to_flow(others):
    flow = np.where(np.arange(4000) >= 300, 0.02 + 0.002 * noise(4000), 0)
    result = watch(np.c_[flow, 20 + noise(4000, others, seed=1)], 60)
    assert (result.label[60:300] == "normal").mean() > 0.97 and (result.label[300:] == "unknown").all()


@pytest.mark.parametrize("seed", range(3))
def test_a_smooth_signal_slides_far_out_of_its_range(seed):
    values = 90 + 2 * smooth(8000, 1, 0.95, seed) - 60 * np.clip((np.arange(8000) - 2000) / 1000, 0, 1)[:, None]
    assert (watch(values, 1000).label[2500:] == "unknown").all()


HOURS = np.arange(5 * 1440) / 60
FAULTS_OF_THE_FIRST_DAYS = {
    "a step": HOURS > 5,
    "a step that keeps coming back": (HOURS > 5) & (HOURS % 12 > 5),
    "a slide": ((HOURS - 5) / 10).clip(0, 1),
    "a slide that is repaired and comes again": (HOURS % 30 - 15).clip(0, 5) / 5,
}


@pytest.mark.parametrize("fault", FAULTS_OF_THE_FIRST_DAYS)
@pytest.mark.parametrize("healthy", [noise(len(HOURS), 2), smooth(len(HOURS), 2, 0.9)], ids=["white", "smooth"])
def test_a_fault_soon_after_brief_labels_is_not_taken_for_the_daily_cycle(healthy, fault):
    size = FAULTS_OF_THE_FIRST_DAYS[fault] * 1.0
    assert (watch(healthy + np.outer(size, [40, 0]), 200).label[size > 0.9] == "unknown").all()


@pytest.mark.parametrize("hour", [3, 40])
def test_the_swings_of_some_sensors_hide_no_step_in_a_steady_one(hour):
    warmth = np.sin((HOURS[:, None] - [7, 8]) * np.pi / 12).clip(0) ** 2
    values = noise(len(HOURS), 3) + np.c_[warmth * [100, 250], 15 * (hour <= HOURS)]
    assert (watch(values, 100).label[hour <= HOURS] == "unknown").all()


def test_a_labelled_warm_up_and_a_later_fall_are_no_swing():
    warm_up, fall = 5 * (HOURS / 2).clip(0, 1), 14 * ((HOURS - 23) / 4).clip(0, 1)
    values = smooth(len(HOURS), 1, 0.9) + (warm_up - fall)[:, None]
    assert (watch(values, 1300).label[HOURS > 28] == "unknown").mean() > 0.99


def test_a_gentle_fault_is_not_taken_for_the_daily_cycle_once_labels_cover_a_day():
    size = np.sin((HOURS - 26).clip(0) * np.pi / 12) ** 2
    assert (watch(smooth(len(HOURS), 2, 0.9) + np.outer(size, [40, 0]), 1500).label[size > 0.9] == "unknown").all()


def test_a_gentle_flow_through_a_meter_that_read_zero_is_not_taken_for_the_daily_cycle():
    flow = np.sin((HOURS - 5).clip(0) * np.pi / 12) ** 2
    assert (watch(np.c_[flow, noise(len(HOURS))], 200).label[flow > 1e-9] == "unknown").all()


@pytest.mark.parametrize("wild", [-127, -9999, 4294967295])
@pytest.mark.parametrize("row", [0, 3, 30, 49])
@pytest.mark.parametrize("features", [1, 4])
def test_a_wild_value_among_the_labels_hides_no_fault(wild, row, features):
    values = 20 + 0.1 * noise(900, features)
    values[row, 0] = wild
    values[200:, 0] += 2
    result = watch(values, 50)
    assert (result.label[50:200] == "normal").mean() > 0.95 and (result.label[200:] == "unknown").all()


@pytest.mark.parametrize("features", [400, 1000])
def test_healthy_noise_on_many_features_stays_known(features):
    assert (watch(noise(500, features), 60).label[60:] == "normal").mean() > 0.98


def test_what_was_labelled_stays_known_after_long_at_one_end_of_its_range():
    values = 0.3 * smooth(9000, 2, 0.9) + 5 * np.sin(np.arange(9000) / 30)[:, None]
    values[1000:8000] = 0.3 * smooth(7000, 2, 0.9, 1) + 4
    assert (watch(values, 1000).label[1000:] == "normal").mean() > 0.99


def test_a_stream_that_has_seen_little_says_so_until_it_has_seen_its_range():
    plant = Plant()
    values = np.sin(np.arange(6000)[:, None] / 80 + np.arange(10)) + 0.01 * noise(6000, 10)
    plant.feed(Samples(FEATURES, values[:50], 60 * np.arange(50.0), ["normal"] * 50))
    made = plant.feed(Samples(FEATURES, values[50:60], 60 * np.arange(50.0, 60)))
    assert plant.stream.summary().learning_range
    made += plant.feed(Samples(FEATURES, values[60:], 60 * np.arange(60.0, 6000)))
    assert not plant.stream.summary().learning_range
    assert np.mean([prediction.label == "normal" for prediction in made]) > 0.97


def test_a_quiet_hour_is_not_taken_for_the_whole_range():
    plant = Plant()
    plant.feed(Samples(FEATURES, noise(300, 10), 60 * np.arange(300.0), ["normal"] * 300))
    assert plant.stream.summary().learning_range


def test_a_weekday_and_a_setpoint_are_not_stuck_sensors():
    hours = np.arange(24 * 120)
    setpoint = np.where(hours < 2000, 18 + 3 * (hours % 24 > 6), 18)
    result = watch(np.c_[noise(len(hours), 4), hours // 24 % 7, setpoint], 24 * 14)
    assert not of_kind(result, events.SensorSuspect)
    assert (result.label[24 * 14 :] == "normal").mean() > 0.95


@pytest.mark.parametrize("length", range(4, 16))
def test_labels_are_asked_for_only_within_a_spell(length):
    plant = commissioned()
    for _ in range(3):
        plant.run(length, mode=2)
        plant.run(12)
    in_spell = False
    for event in plant.events():
        assert in_spell or not isinstance(event, events.NeedsLabels)
        in_spell = isinstance(event, events.UnknownStarted) or (in_spell and not isinstance(event, events.UnknownEnded))
    assert not plant.stream.summary().needs_labels


def test_a_labelled_week_of_ordinary_variation_is_one_mode():
    minutes = np.arange(14 * 288)
    occupied = (minutes % 288 > 96) & (minutes % 288 < 216) & (minutes // 288 % 7 < 5)
    values = smooth(len(minutes), 4, 0.995) + np.outer(occupied, [8, 1, 0, 0.5])
    result = evaluate_arrays(values, np.where(occupied, "occupied", "empty"), 7 * 288)
    assert set(result.model[10:]) == {"mode-1"} and result.accuracy > 0.95


def test_sensitivity_moves_the_limit():
    values = noise(900, 4)
    values[300::20, 0] = np.linspace(12, 3, 30)
    low, normal, high = (
        (watch(values, 250, sensitivity=each).label[300::20] == "unknown").sum() for each in ("low", "normal", "high")
    )
    assert 0 < low < normal < high
