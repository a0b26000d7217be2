import copy

import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from agent.config.learner import LearnerConfig
from agent.errors import StateError
from agent.learn.adaptive import AdaptiveKnn
from agent.learn.classifier import DriftClassifier
from agent.learn.model import NOVEL, ModelRecord, Verdicts
from agent.records import pack, unpack
from tests.learn.driving import drifting, mixed, right, rows_of, run

LABELS = np.r_[mixed(120, 3), np.zeros(130, int)]
VALUES = drifting(LABELS, features=6)
VALUES[np.random.default_rng(0).random(VALUES.shape) < 0.03] = np.nan
VALUES[200:220, 1] += 12


@given(cuts=st.lists(st.integers(0, 250), max_size=5), patience=st.integers(1, 5))
def test_results_depend_on_neither_batches_nor_restarts(cuts, patience):
    whole, _ = run(VALUES, LABELS)
    model, rows, out = AdaptiveKnn(6, LearnerConfig()), rows_of(VALUES, LABELS, 50), Verdicts.blank(250)
    done = 0
    for stop in [*sorted(cuts), 250]:
        while done < stop:
            done = model.run(rows, out, done, stop, patience)
        model = AdaptiveKnn.from_record(unpack(pack(model.record()), ModelRecord), LearnerConfig())
    for ours, theirs in zip(out, whole, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_run_stops_when_its_patience_is_spent():
    whole, model = run(VALUES[:200], LABELS[:200])
    out = Verdicts.blank(250)
    done = model.run(rows_of(VALUES, LABELS, 50), out, 200, 250, 3)
    assert (out.status[200:done] == NOVEL).sum() == 3 and out.status[done - 1] == NOVEL
    assert whole.learned.any()


@pytest.mark.filterwarnings("error")
@given(
    values=arrays(float, (40, 3), elements=st.floats(allow_infinity=False) | st.sampled_from([0.0, 1.0, np.nan])),
    labels=arrays(int, 40, elements=st.integers(-1, 3)),
)
def test_any_numbers_give_a_sound_verdict_and_a_model_that_loads(values, labels):
    out, model = run(values, labels, 40, window=8)
    assert ((out.certainty >= 0) & (out.certainty <= 1)).all() and np.isfinite(out.misfit).all()
    AdaptiveKnn.from_record(model.record(), LearnerConfig(window=8))


def test_judging_and_freezing_change_no_class():
    _, model = run(VALUES[:100], LABELS[:100])
    before, centres = pack(model.record()), model.centres()
    model.judge(rows_of(VALUES, LABELS, 250))
    assert pack(model.record()) == before
    model.self_labelling = False
    model.run(rows_of(VALUES, LABELS, 0), Verdicts.blank(250), 100, 250, 10**9)
    np.testing.assert_array_equal(model.centres(), centres)


def test_features_can_be_reordered_retired_added_and_shifted():
    labels = mixed(900, 2)
    values = np.c_[drifting(labels, gap=10, drift=0), np.random.default_rng(1).normal(500, 2, 900)]
    _, model = run(values[:200, :12], labels[:200])
    columns = [*range(11, 0, -1), -1]
    model.select_features(columns)
    model.shift(np.eye(12)[0] * 70)
    values = values[:, columns] + np.eye(12)[0] * 70
    values[800:, -1] += 60
    out = Verdicts.blank(900)
    model.run(rows_of(values, labels, 0), out, 200, 900, 10**9)
    assert right(out, labels)[200:800].mean() > 0.97
    assert (out.deviating[800:, 0] == 11).all()


def test_a_stored_model_takes_another_window_length():
    _, model = run(VALUES[:120], LABELS[:120], 120)
    smaller = AdaptiveKnn.from_record(model.record(), LearnerConfig(window=15))
    assert smaller.record().arrays["windows.window"].shape[1] == 15
    assert right(smaller.judge(rows_of(VALUES[:120], LABELS[:120], 0)), LABELS[:120]).mean() > 0.9


def test_every_array_of_a_stored_model_is_checked():
    record = run(VALUES, LABELS)[1].record()
    for name, array in record.arrays.items():
        spoiled = [np.zeros(array.shape, np.uint8), array[None]]
        if array.size and array.dtype != bool:
            spoiled.append(np.full_like(array, np.inf if array.dtype.kind == "f" else -1))
        for wrong in spoiled:
            with pytest.raises(StateError):
                AdaptiveKnn.from_record(ModelRecord("adaptive", record.arrays | {name: wrong}), LearnerConfig())


def test_margin_and_drift_are_in_noise_widths():
    labels = mixed(3000, 2)
    values = np.random.default_rng(0).normal(size=(3000, 4))
    values[:, 0] += 8 * labels + 0.02 * np.arange(3000)
    assert run(values, labels)[1].margin() == pytest.approx((8, 2), rel=0.3)


def test_the_classifier_works_inside_scikit_learn():
    labels = np.array(["a", "b", "c"])[LABELS[:120]]
    scores = cross_val_score(make_pipeline(StandardScaler(), DriftClassifier(k=3)), VALUES[:120], labels, cv=3)
    assert scores.min() > 0.9


def test_the_classifier_steps_one_sample_as_it_steps_many():
    labels = [int(label) if row < 50 else None for row, label in enumerate(LABELS)]
    one_by_one = DriftClassifier()
    stepped = [one_by_one.step(x, label) for x, label in zip(VALUES, labels, strict=True)]
    assert stepped == DriftClassifier().step_many(VALUES, labels).tolist()
    assert stepped[205] is None and one_by_one.classes_.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="5 features"):
        one_by_one.step(VALUES[0, :5])


@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_a_saved_classifier_goes_on_as_the_original_does_and_apart_from_it(tmp_path, mmap_mode):
    model = DriftClassifier().fit(VALUES[:50], LABELS[:50])
    joblib.dump(model, tmp_path / "model")
    copies = joblib.load(tmp_path / "model", mmap_mode), copy.deepcopy(model)
    expected = model.step_many(VALUES[50:]).tolist()
    del model
    for each in copies:
        assert [each.step(x) for x in VALUES[50:]] == expected


def test_pauses_in_the_arrival_of_samples_change_nothing():
    pauses = np.where(np.arange(250) % 40 == 39, 3600, 0.01)
    with_pauses, _ = run(VALUES, LABELS, clock=1.7e9 + pauses.cumsum())
    np.testing.assert_array_equal(with_pauses.misfit, run(VALUES, LABELS)[0].misfit)


def test_an_absurd_reading_with_a_gap_leaves_no_trace():
    labels = mixed(200)
    values = drifting(labels) * 1e-9
    _, model = run(values[:100], labels[:100], 100)
    values[:, 2] = np.nan
    rows = rows_of(values[100:], 0, 0)
    before = model.judge(rows)
    model.judge(rows_of(np.r_[1e30, values[0, 1:]][None], 0, 0))
    np.testing.assert_array_equal(model.judge(rows).misfit, before.misfit)
