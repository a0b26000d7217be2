"""Each numeric kernel beside a slow twin in NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent import compiled
from agent.detect import metric_kernels
from agent.detect.state import SAMPLE
from agent.detect.statistics import principal
from agent.learn import search_kernels
from agent.learn.anchor import Anchor
from agent.learn.model import Rows
from agent.learn.state import ORIGIN
from tests.learn.driving import drifting, mixed, run

SEEDS = st.integers(0, 1000)


def callable_from_python(helper):
    if compiled.NATIVE:
        return helper
    import numba

    return numba.njit(helper.py_func, error_model="numpy")


INNER, FILL = map(callable_from_python, (metric_kernels.inner, metric_kernels.fill_gaps))
NEIGHBOURS, BY_ANCHOR = map(callable_from_python, (search_kernels.find_neighbours, search_kernels.nearest_by_anchor))


@pytest.fixture(scope="module", params=[7, 90])
def model(request):
    labels = mixed(400, 3)
    return run(drifting(labels, features=request.param, gap=4), labels, 100)[1]


def precision_matrix(charts):
    *own, rest = charts.precision[SAMPLE]
    directions = charts.directions.astype(float)
    return directions.T * (np.array(own) - rest) @ directions + rest * np.diag(charts.weight.astype(float) ** 2)


@given(seed=SEEDS)
def test_the_inner_product_is_the_precision_matrix_s(model, seed):
    charts = model._parts.detector.charts
    one, two = np.random.default_rng(seed).normal(size=(2, model.n_features)).astype(np.float32)
    along = [(charts.directions @ each).astype(float) for each in (one, two)]
    found = INNER(charts.weight, charts.precision[SAMPLE], one, along[0], two, along[1])
    assert found == pytest.approx(one @ precision_matrix(charts) @ two, abs=1e-3)


@given(seed=SEEDS)
def test_a_gap_gets_the_value_that_the_other_features_make_most_likely(model, seed):
    charts, rng = model._parts.detector.charts, np.random.default_rng(seed)
    values, gaps = rng.normal(size=model.n_features), rng.permutation(model.n_features) < 2
    values[gaps], matrix = np.nan, precision_matrix(charts)
    offset = np.nan_to_num(values).astype(np.float32)
    FILL(charts, values, offset, np.zeros(len(charts.directions)))
    expected = np.linalg.solve(matrix[gaps][:, gaps], -matrix[gaps][:, ~gaps] @ values[~gaps])
    np.testing.assert_allclose(offset[gaps], expected, atol=0.02)


@pytest.mark.skipif(bool(compiled.NATIVE), reason="only the JIT lets Python call this helper")
@given(seed=SEEDS)
def test_the_search_finds_the_nearest_samples_of_all_windows(model, seed):
    windows, work, rng = model._parts.windows, model._parts.work, np.random.default_rng(seed)
    windows.offsets_on_axes[:] = rng.normal(size=windows.offsets_on_axes.shape)
    NEIGHBOURS(windows, work, seed % len(windows.clusters))
    found = sorted(
        (distance, label)
        for points, offset, (label, count) in zip(
            windows.window_on_axes, windows.offsets_on_axes, windows.clusters[["label", "count"]].tolist(), strict=True
        )
        for distance in ((points.T[:count] - offset) ** 2).sum(axis=1)
    )
    np.testing.assert_allclose(work.neighbours[:5], found[:5], rtol=1e-4)


@given(seed=SEEDS)
def test_the_anchor_picks_the_class_whose_nearest_samples_are_nearest(model, seed):
    landmarks = model._parts.anchor.landmarks()
    work = model._parts.work._replace(distances=np.zeros(landmarks.points.shape[1], np.float32))
    values, (columns, centre, weight) = (
        2 * np.random.default_rng(seed).normal(size=model.n_features),
        landmarks.features.T,
    )
    squares = np.abs(landmarks.points.T - (values[columns.astype(int)] - centre) * weight).sum(axis=1) ** 2
    beliefs = [np.sort(own)[:10].mean() ** -2.0 for own in np.split(squares, landmarks.classes[:-1, 1].astype(int))]
    assert BY_ANCHOR(landmarks, work, values) == pytest.approx((np.argmax(beliefs), max(beliefs) / sum(beliefs)), 1e-3)


def test_a_sample_at_a_cluster_s_centre_is_of_its_class(model):
    windows = model._parts.windows
    verdicts = model.judge(Rows.unlabelled(windows.centre + windows.level[ORIGIN]))
    assert verdicts.nearest.tolist() == windows.clusters["label"].tolist()


@given(cuts=st.lists(st.integers(1, 2999), max_size=6, unique=True))
def test_the_anchor_covers_every_class_evenly_however_its_labels_come(cuts):
    values, labels, anchor = np.arange(3000.0)[:, None], (np.arange(3000) % 100 == 0).astype(np.int32), Anchor(1)
    for rows in np.split(np.arange(3000), sorted({*cuts, *range(250, 3000, 250)})):
        anchor.add(values[rows], labels[rows], np.zeros(1), drifted=False)
    common, rare = anchor.of_class(0)[:, 0], anchor.of_class(1)
    assert len(rare) == 30 and 250 <= len(common) <= 260 and np.diff(common).max() < 25
    assert len(set(common % 24)) == 24  # it is not in step with a day of hourly samples


@pytest.mark.parametrize("features", [40, 300])
def test_the_strongest_directions_are_those_of_an_exact_solution(features):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, features)) + (rng.normal(size=(200, 3)) * [9, 5, 3]) @ rng.normal(size=(3, features))
    squares, directions = principal(rows, 3)
    _, singular, exact = np.linalg.svd(rows, full_matrices=False)
    np.testing.assert_allclose(squares, singular[:3] ** 2, rtol=1e-3)
    np.testing.assert_allclose(np.abs(directions @ exact[:3].T), np.eye(3), atol=1e-2)
