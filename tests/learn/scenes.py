"""For each mechanism of the default model, a small made-up stream that needs it. Each returns a score up to 1."""

import numpy as np
from scipy.signal import lfilter

from agent.evaluation.run import evaluate_arrays
from agent.learn.model import NOVEL
from tests.learn.driving import drifting, mixed, right, run
from tests.stream.plant import MIXED, accuracy, commissioned, share, step


def rng():
    return np.random.default_rng(0)


def smooth(count, features=1, memory=0.95, seed=0):
    """Unit variance, with each sample keeping that share of the one before."""
    noise = np.random.default_rng(seed).normal(size=(count + 500, features))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)[500:]


def unknown(values, shown=50, **options):
    return run(values, np.zeros(len(values), int), shown, **options)[0].status == NOVEL


def nearest_right(values, labels, shown=50):
    return (run(values, labels, shown)[0].nearest == labels)[shown:].mean()


def a_factor_along_the_gap():
    labels = mixed(1500)
    values = rng().normal(size=(1500, 12)) + 30 * np.random.default_rng(1).normal(size=(1500, 1))
    values[:, :6] += 4 * labels[:, None]
    return nearest_right(values, labels)


def chequers():
    corners = rng().choice([-1, 1], (3000, 2))
    angle = np.linspace(0, 2, 3000) * (corners[:, 0] > 0)  # half of each class moves away
    values = 3 * corners + rng().normal(size=(3000, 2)) * 0.7 + np.c_[8 * angle, 0 * angle]
    return nearest_right(values, (corners.prod(1) > 0).astype(int), 150)


def stripes():
    values = rng().uniform(0, 4, (1500, 2))
    labels = (values.astype(int).sum(axis=1) % 2).astype(int)
    return (run(values, labels, 1500)[0].nearest == labels)[400:].mean()


def a_common_random_walk():
    labels = mixed(3000, 3)
    values = (
        np.eye(12)[labels] * 4.2
        + rng().normal(size=(3000, 12))
        + np.random.default_rng(1).normal(0, 0.15, (3000, 12)).cumsum(0)
    )
    return nearest_right(values, labels)


def steady_fast_drift():
    labels = mixed(3000)
    values = rng().normal(size=(3000, 30))
    values[:, 0] += 7 * labels + 2.5e-5 * np.arange(3000) ** 2
    return nearest_right(values, labels)


def a_season_that_leans_towards_the_gap():
    labels, season = mixed(800), 5 * (1 - np.cos(np.arange(800) / 30))
    values = rng().normal(size=(800, 20)) + (season + np.random.default_rng(1).normal(size=800) + 2 * labels)[:, None]
    return nearest_right(values, labels, 100)


def classes_that_circle():
    labels = mixed(4000, 4)
    angle = np.linspace(0, np.pi, 4000) + labels * np.pi / 2
    return nearest_right(6 * np.c_[np.cos(angle), np.sin(angle)] + rng().normal(size=(4000, 2)), labels)


def many_features_that_overlap():
    labels = mixed(4000, 3)
    return np.mean([nearest_right(drifting(labels, 150, gap=3, drift=0, seed=seed), labels, 300) for seed in range(3)])


def sensors_that_begin_to_drift():
    values = rng().normal(size=(2000, 12))
    values[300:, :3] += 0.007 * np.arange(1700)[:, None]
    return 1 - unknown(values)[50:].mean()


def one_long_object():
    labels = np.r_[mixed(300, 3, shares=[0.8, 0.1, 0.1]), np.ones(300, int)]
    values = 14 * np.eye(20)[labels] + rng().normal(size=(600, 20))
    values[300:, 5:11] += 1.3
    return right(run(values, labels, 300)[0], labels)[300:].mean()


def _room(count=6000):
    """One sensor tells the classes apart. The others wander, and while the labels last they happen to agree with it."""
    labels = np.arange(count) // 100 % 2
    values = smooth(count, 6, 0.98)
    values[:, 0] = 0.5 * values[:, 0] + 4 * labels
    values[:400, 1:] += 3 * labels[:400, None]
    values[400:, 1:] += 3 - 3 * labels[400:, None]
    return values, labels


def a_room_whose_other_sensors_mislead():
    return nearest_right(*_room(), 400)


def smooth_classes_that_drift():
    labels = np.arange(12000) // 40 % 2
    return nearest_right(smooth(12000, 2, 0.8) + (10 * labels + 0.0015 * np.arange(12000))[:, None], labels, 200)


def _small_step(count=700, start=300, stop=None, size=1.2):
    values = rng().normal(size=(count, 8))
    values[start:stop, :3] += size
    return values


def a_step_under_the_noise():
    return unknown(_small_step(), 200)[360:].mean()


def the_end_of_a_fault():
    return 1 - unknown(_small_step(stop=500, size=10), 200)[515:560].mean()


def swings_with_no_offset():
    values = rng().normal(size=(700, 8))
    values[400:] = 0.3 * values[400:] + 1.7 * np.resize([1, -1], 300)[:, None]
    return unknown(values, 300)[410:].mean()


def a_slow_slide():
    values = smooth(6000, 8, 0.98)
    values[:, 0] += 25 * np.clip((np.arange(6000) - 1500) / 1500, 0, 1)
    return unknown(values, 1000)[3000:].mean()


def a_room_seen_for_an_hour():
    minutes = np.arange(4000)[:, None]
    return (
        1 - unknown(np.sin(minutes * 2 * np.pi / 1440 + [1.4, 1.9]) + 0.002 * rng().normal(size=(4000, 2)))[50:].mean()
    )


def a_tie_that_loosens():
    values = smooth(3000, 3, 0.99)
    tie = (
        values[:, 0]
        + values[:, 1]
        + 0.02 * smooth(3000, 1, 0.7, 1)[:, 0]
        + np.clip(np.arange(3000) - 400, 0, 200) * 0.004
    )
    return 1 - unknown(np.c_[values, tie], 400)[400:].mean()


def states_between_two_classes():
    labels = np.arange(2000) // 100 % 2
    values = smooth(2000, 2, 0.8) * 0.1 + labels[:, None] * [4, 1]
    values[1000:1100] += [1.0, 0.25]
    return right(run(values, labels, 600)[0], labels)[1000:1100].mean()


def a_wandering_signal_that_settles_elsewhere():
    values = smooth(6000, 1, 0.97) * 1.0
    values[700:] = 0.3 * values[700:] + 6.5
    found = unknown(values, 600)
    return found[700:720].mean() * (1 - found[5000:].mean())


def a_step_in_plain_noise():
    step = 10 * (np.arange(20000) >= 100)[:, None]
    return min(unknown(np.random.default_rng(seed).normal(size=step.shape) + step)[100:].mean() for seed in range(12))


def a_fault_that_grows():
    values = rng().normal(size=(500, 20))
    values[:, 0] += np.clip((np.arange(500) - 100) / 100, 0, 1) ** 2 * 6
    return unknown(values)[250:].mean()


def a_room_labelled_at_night(days=6):
    minutes = np.arange(days * 1440)
    warmth = np.sin((minutes[:, None] - [400, 450]) * 2 * np.pi / 1440).clip(0) ** 2
    values = [20, 30] + warmth * [3, 8] + 0.03 * rng().normal(size=warmth.shape)
    return evaluate_arrays(values, ["normal"] * len(values), 50, 1.7e9 + 60.0 * minutes).accuracy


def a_rare_labelled_state():
    values = rng().normal(size=(1500, 4)) + smooth(1500, 4, 0.9)
    for start in 300, 1200:
        values[start : start + 10, 0] += 11
    return 1 - unknown(values, 700)[1200:1210].mean()


def a_long_way_along_a_factor():
    factor = np.random.default_rng(1).normal(size=60)
    factor[50:] = 5
    values = rng().normal(size=(60, 30)) + 10 * factor[:, None]
    return 1 - unknown(values)[50:].mean()


def a_wild_value_among_the_labels():
    values = _small_step(size=12)[:, :1]
    values[20] = -9999
    return unknown(values, 60)[300:].mean()


def drift_during_a_long_fault():
    values = rng().normal(size=(1500, 12))
    values[:, 6:] += 0.002 * np.arange(1500)[:, None]
    values[300:1200, 0] += 10
    found = unknown(values)
    return found[300:1200].mean() * (1 - found[1230:].mean())


def drift_along_a_fault():
    values = rng().normal(size=(900, 12))
    values[:, 0] += 2.5 * np.clip((np.arange(900) - 300) / 300, 0, 1)
    values[300:600, 0] += 15
    return 1 - unknown(values)[630:].mean()


def a_gap_of_months():
    values = rng().normal(size=(700, 12)) + np.random.default_rng(1).normal(0, 0.15, (700, 12)).cumsum(0)
    days = np.r_[0:300, 450:700]
    return 1 - unknown(values[days], clock=1.7e9 + 86400 * days)[300:].mean()


def drift_under_another_mode():
    plant, drift = commissioned(modes=2), np.outer(np.linspace(0, 12, 1500), np.ones(10))
    plant.run(1500, MIXED, mode=1, offset=drift)
    return accuracy(plant.labels(40, MIXED, offset=drift[-1])[10:])


def drift_that_differs_between_modes():
    plant, drift = commissioned(modes=2), rng().normal(0, 0.08, (1000, 10)).cumsum(0)
    plant.run(1000, MIXED, mode=1, offset=drift)
    return accuracy(plant.labels(40, MIXED, offset=0.3 * drift[-1] + 1.3 * np.resize([1, 1, -1], 10))[10:])


def an_untaught_mode_just_within_a_stored_one():
    plant = commissioned(modes=2)
    return share(plant.labels(30, MIXED, offset=2 * np.resize([1, -1], 10)), "unknown")


def a_small_leak_on_the_day_of_a_switch():
    plant = commissioned(modes=2, classes=["normal"])
    return share(plant.labels(60, offset=step(2, 2.6) + step(7, 2.6)), "unknown")


NEEDED_BY = {
    "Discounted directions": a_factor_along_the_gap,
    "Clusters": chequers,
    "The neighbours' vote": stripes,
    "Common tracking": a_common_random_walk,
    "Its momentum": steady_fast_drift,
    "Season tracking": a_season_that_leans_towards_the_gap,
    "Tracking per cluster": classes_that_circle,
    "Caution with many features": many_features_that_overlap,
    "Steady tracking": sensors_that_begin_to_drift,
    "Episodes": one_long_object,
    "The anchor": a_room_whose_other_sensors_mislead,
    "Fisher weights": a_room_whose_other_sensors_mislead,
    "Tracking of smooth classes": smooth_classes_that_drift,
    "Running means": a_step_under_the_noise,
    "Their quick return": the_end_of_a_fault,
    "Energy": swings_with_no_offset,
    "Each feature's range": a_slow_slide,
    "Wander": a_room_seen_for_an_hour,
    "Shared wander": a_tie_that_loosens,
    "Wander between classes": states_between_two_classes,
    "Ageing in a spell": a_wandering_signal_that_settles_elsewhere,
    "But not of chance wander": a_step_in_plain_noise,
    "The wait before self-labels count": a_fault_that_grows,
    "The first days' swings": a_room_labelled_at_night,
    "Labelled extremes": a_rare_labelled_state,
    "Leverage": a_long_way_along_a_factor,
    "Wild values": a_wild_value_among_the_labels,
    "Tracking across a change": drift_during_a_long_fault,
    "Slack after a fault": drift_along_a_fault,
    "Slack after a gap": a_gap_of_months,
    "Carried drift": drift_under_another_mode,
    "A fit with room to spare": an_untaught_mode_just_within_a_stored_one,
    "Slack at a recall": drift_that_differs_between_modes,
    "The test of an all-clear": a_small_leak_on_the_day_of_a_switch,
}
