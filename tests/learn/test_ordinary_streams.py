"""What real streams do to a learner. `unknown` counts as wrong throughout."""

import numpy as np
import pytest

from agent.learn.model import KNOWN, NOVEL, TOO_FEW_SENSORS
from tests.learn.driving import drifting, mixed, right, run
from tests.learn.scenes import smooth

pytestmark = pytest.mark.parametrize("seed", range(3))


def test_follows_drift_that_carries_one_class_through_the_place_of_another(seed):
    labels = mixed(3000, 3, seed)
    out, _ = run(drifting(labels, seed=seed), labels)
    assert right(out, labels)[50:].mean() > 0.98


def test_a_class_that_is_absent_for_long_returns(seed):
    labels = mixed(2500, 2, seed)
    labels[200:2000] = 0
    out, _ = run(drifting(labels, seed=seed), labels)
    assert right(out, labels)[200:2000].mean() > 0.97
    assert right(out, labels)[2000:].mean() > 0.97


def test_a_rare_class_is_not_swallowed(seed):
    labels = mixed(4000, 2, seed, [0.95, 0.05])
    out, _ = run(drifting(labels, seed=seed), labels, 150)
    assert min(right(out, labels)[150:][labels[150:] == label].mean() for label in (0, 1)) > 0.95


def test_labels_sorted_by_class(seed):
    labels = mixed(1500, 3, seed)
    labels[:90] = np.repeat([2, 0, 1], 30)
    out, _ = run(drifting(labels, seed=seed), labels, 90)
    assert right(out, labels)[90:].mean() > 0.97


def test_a_few_wrong_labels(seed):
    labels = mixed(1500, 2, seed)
    given = labels.copy()
    given[[3, 17, 31, 44]] ^= 1
    out, _ = run(drifting(labels, seed=seed), given)
    assert right(out, labels)[50:].mean() > 0.97


def test_a_new_class_is_unknown_until_it_is_labelled(seed):
    labels = np.r_[mixed(600, 2, seed), mixed(900, 3, seed)]
    rows = np.arange(len(labels))
    out, _ = run(drifting(labels, gap=14, seed=seed), labels, (rows < 50) | ((rows >= 800) & (rows < 830)))
    assert (out.status[600:800][labels[600:800] == 2] == NOVEL).mean() > 0.95
    assert right(out, labels)[830:].mean() > 0.97


def test_constant_features_and_units_change_next_to_nothing(seed):
    labels = mixed(1000, 2, seed)
    values = drifting(labels, gap=5, seed=seed)
    plain, _ = run(values, labels)
    rescaled, _ = run(values * np.logspace(-6, 9, 12) + 1000 * np.logspace(-6, 9, 12), labels)
    padded, _ = run(np.c_[values, np.full(1000, 0.1)], labels)
    assert (rescaled.nearest == plain.nearest).mean() > 0.995
    assert (padded.nearest == plain.nearest).mean() > 0.98


def test_more_features_than_labels(seed):
    labels = mixed(1000, 3, seed)
    out, _ = run(drifting(labels, features=200, gap=14, seed=seed), labels, 40)
    assert right(out, labels)[40:].mean() > 0.97


def test_exact_duplicates(seed):
    labels = mixed(600, 2, seed)
    values, labels = np.repeat(drifting(labels, seed=seed), 4, axis=0), np.repeat(labels, 4)
    out, model = run(values, labels, 200)
    assert model.is_smooth and right(out, labels)[200:].mean() > 0.92  # so the classes follow drift only slowly


def test_a_smooth_sensor_that_leaves_its_range_drowns_no_other(seed):
    labels = np.arange(3000) // 50 % 2
    values = 0.5 * smooth(3000, 5, 0.9, seed) + 3 * labels[:, None]
    values[1000:, 0] += 15
    assert (run(values, labels, 1000)[0].nearest == labels)[1000:].mean() > 0.97


def test_classes_with_no_noise_at_all(seed):
    labels = mixed(300, 3, seed)
    out, _ = run(np.array([[0.0, 1, 5], [1, 1, 5], [0, 2, 5]])[labels], labels)
    assert right(out, labels)[50:].all()


@pytest.mark.parametrize("row", [0, 2, 30, 400])
def test_a_spike_leaves_no_mark(seed, row):
    labels = mixed(1000, 2, seed)
    values = drifting(labels, seed=seed)
    values[row, 3] = 99999
    values[900:, 3] += 40  # the sensor must still count afterwards
    out, _ = run(values, labels)
    assert right(out, labels)[50:900].mean() > 0.97
    assert (out.status[900:] == NOVEL).all()


@pytest.mark.parametrize("classes", [1, 2])
def test_a_six_week_gap_in_a_drifting_stream(seed, classes):
    labels = mixed(400, classes, seed)
    values = drifting(labels, drift=0, seed=seed) + np.random.default_rng(seed).normal(0, 0.15, (400, 12)).cumsum(0)
    days = np.r_[0:150, 192:400]
    out, _ = run(values[days], labels[days], clock=1.7e9 + 86400 * days)
    assert right(out, labels[days])[150:].mean() > 0.95


def test_one_object_on_a_conveyor_does_not_flush_its_class(seed):
    rng = np.random.default_rng(seed)
    materials, variations = rng.normal(0, 6, (3, 40)), rng.normal(0, 1.5, (3, 40))

    def piece(label, count):
        own = rng.normal(size=3) @ variations if label else 0
        return materials[label] + own + rng.normal(size=(count, 40))

    values = [piece(label, 1) for label in mixed(150, 3, seed)]
    labels = list(mixed(150, 3, seed))
    for label, length in zip(rng.choice([1, 2], 12), [2000, *rng.integers(50, 300, 11)], strict=True):
        belt, item = piece(0, 2000), piece(label, length)
        share = rng.random((10, 1))
        values += [belt, share * belt[:10] + (1 - share) * item[:10], item]
        labels += [0] * 2000 + [-1] * 10 + [label] * length
    labels = np.array(labels)
    out, _ = run(np.vstack(values), labels, 150)
    assert min(right(out, labels)[150:][labels[150:] == label].mean() for label in range(3)) > 0.95


def test_sensors_that_drop_out_cost_only_their_own_information(seed):
    labels = mixed(2000, 2, seed)
    values = drifting(labels, gap=10, drift=0.003, seed=seed)
    values[20:30, 5] = values[300:1500, :3] = values[1900, 2:] = np.nan
    out, _ = run(values, labels)
    assert right(out, labels)[300:1500].mean() > 0.97
    assert right(out, labels)[1500:1900].mean() > 0.97
    assert out.status[1900] == TOO_FEW_SENSORS and out.certainty[1900] < 0.2


def test_many_classes(seed):
    labels = mixed(4000, 16, seed)
    out, _ = run(drifting(labels, features=30, gap=10, drift=0.003, seed=seed), labels, 400)
    assert right(out, labels)[400:].mean() > 0.98


def test_classes_that_no_straight_line_parts(seed):
    rng = np.random.default_rng(seed)
    labels, angle = mixed(2000, 2, seed), rng.uniform(0, 2 * np.pi, 2000)
    rings = np.c_[np.cos(angle), np.sin(angle)] * (1 + 2 * labels[:, None]) + rng.normal(0, 0.2, (2000, 2))
    corners = rng.choice([-1, 1], (2000, 2))
    chequers = 3 * corners + rng.normal(size=(2000, 2))
    for values, truth in (rings, labels), (chequers, (corners.prod(1) > 0).astype(int)):
        assert right(run(values, truth, 150)[0], truth)[150:].mean() > 0.95


@pytest.mark.parametrize("size", [7, 30])
def test_a_lasting_fault_stays_unknown_names_its_sensors_and_ends(seed, size):
    labels = np.zeros(500, int)
    values = drifting(labels, features=29, seed=seed)
    values[120:300, [4, 9]] -= size / np.sqrt(2)
    out, _ = run(values, labels)
    assert (out.status[135:300] == NOVEL).mean() > 0.9
    assert not out.learned[135:300].any()
    assert np.isin(out.deviating[135:300, 0], [4, 9, -1]).mean() > 0.9
    assert (out.status[np.r_[50:120, 310:500]] == KNOWN).mean() > 0.97


def test_a_fault_far_along_a_shared_factor_does_not_become_a_season(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(3000, 10)) + 4 * (rng.normal(size=3000) + 10 * (np.arange(3000) >= 200))[:, None]
    assert (run(values, np.zeros(3000, int), 100)[0].status[200:] == NOVEL).all()


def test_higher_certainty_is_more_often_right(seed):
    labels = mixed(6000, 2, seed)
    out, _ = run(drifting(labels, gap=3, drift=0.001, seed=seed), labels, 200)
    certainty, hits = out.certainty[200:], (out.nearest == labels)[200:]
    assert ((certainty >= 0) & (certainty <= 1)).all()
    by_third = [third.mean() for third in np.array_split(hits[np.argsort(certainty)], 3)]
    assert by_third[0] + 0.03 < by_third[1] <= by_third[2]
