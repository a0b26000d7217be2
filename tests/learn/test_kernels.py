"""The adaptive kernel against a slow, obvious twin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_t

from agent.config.learner import LearnerConfig
from agent.learn.metric import _principal
from agent.learn.model import KNOWN, NOVEL, Verdicts
from agent.learn.state import COMMON_RATE, COUNT, LIMIT, REACH, SHARE, SIZE, SLACK, USUAL, Tuning, kept
from tests.learn.driving import drifting, mixed, rows_of, run


@pytest.fixture(scope="module", params=[4, 7])  # the wider gap lets most samples skip the search
def trained(request):
    labels = mixed(400, 3)
    values = drifting(labels, gap=request.param, drift=0.002)
    return run(values[:300], labels[:300], 200, window=60)[1], values[300:]


def twin(memory, sample, k=5):
    """Nearest class, certainty, misfit and the offset from the chosen cluster, by dense algebra."""
    clusters, metric, gaps = memory.clusters, memory.metric, np.isnan(sample)
    directions, axes = metric.directions.astype(float), metric.axes.astype(float)
    precision = np.diag(metric.weight.astype(float) ** 2) - directions.T * metric.discount @ directions
    offsets = sample - memory.tracker.origin - clusters.centre
    for offset in offsets:
        offset[gaps] = -np.linalg.solve(precision[gaps][:, gaps], precision[gaps][:, ~gaps] @ offset[~gaps])
    neighbours = sorted(
        (np.sum((axes @ (row - offsets[c])) ** 2), label)
        for c, label in enumerate(clusters.label)
        for row in kept(clusters, c)
    )[:k]
    belief = []
    for offset, label, stats in zip(offsets, clusters.label, clusters.stats, strict=True):
        shape = np.diag(stats[SIZE] ** (2 / len(axes)) / metric.axis_precision)
        votes = 0.5 + sum(other == label for _, other in neighbours)
        belief.append(multivariate_t(shape=shape, df=30).pdf(axes @ offset) * np.sqrt(votes * (stats[SHARE] + 0.02)))
    by_class = np.bincount(clusters.label, belief) / sum(belief)
    c = np.argmax(np.where(clusters.label == by_class.argmax(), belief, -1))
    distances = np.einsum("ci,ij,cj->c", offsets, precision, offsets) / (1 + 1 / clusters.stats[:, COUNT])
    misfits = np.sqrt(distances / (1 - gaps.mean()) ** 0.75 / clusters.stats[:, LIMIT])
    if misfits[c] > 1 >= misfits.min():
        c = misfits.argmin()
    certainty = by_class[clusters.label[c]] / max(misfits[c], 1) ** 2
    return clusters.label[c], certainty, misfits[c], c, offsets[c], precision @ offsets[c] / metric.weight


@given(row=st.integers(0, 99), gaps=st.sets(st.integers(0, 11), max_size=3), push=st.sampled_from([0, 3, 40]))
def test_prediction_certainty_and_novelty_match_the_twin(trained, row, gaps, push):
    model, values = trained
    sample = values[row].copy()
    sample[row % 12] += push
    sample[list(gaps)] = np.nan
    out = model.judge(rows_of(sample[None], 0, 0))
    nearest, certainty, misfit, _, _, unexplained = twin(model._memory, sample)
    assert out.nearest[0] == nearest
    assert out.certainty[0] == pytest.approx(certainty, abs=2e-3 if gaps else 2e-4)
    assert out.misfit[0] == pytest.approx(misfit, rel=2e-3)
    assert out.status[0] == (NOVEL if misfit > 1 else KNOWN)
    assert out.deviating[0, 0] == (np.abs(unexplained).argmax() if misfit > 1 else -1)


def test_updates_match_the_twin():
    labels = np.arange(400) % 2
    values = drifting(labels, features=3, gap=12, drift=0.002)
    _, model = run(values[:300], labels[:300], 200, window=60)
    rows, out, checked = rows_of(values, labels, 200), Verdicts.blank(400), 0
    for i in range(300, 400):
        old = type(model).from_record(model.record(), LearnerConfig(window=60))._memory
        _, _, misfit, c, offset, _ = twin(old, values[i])
        before = model._memory
        model.run(rows, out, i, i + 1, 1)
        new = model._memory
        if new is not before or not out.learned[i]:
            continue
        checked += 1
        assert old.tracker.tally[SLACK] == 0
        stats, tuning = old.clusters.stats[c], old.tuning
        pace = min(1, np.sqrt(tuning.outlier_distance * stats[USUAL] / (misfit**2 * stats[LIMIT])))
        say = min(1, new.clusters.stats[:, SHARE] @ new.clusters.stats[:, REACH] / stats[REACH])
        common, own = pace * new.tracker.tally[COMMON_RATE] * say, pace * tuning.own_rate
        speed = old.tracker.speed + tuning.common_momentum * common**2 * offset
        velocity = old.clusters.velocity[c] + tuning.own_momentum * own**2 * offset
        along = (old.metric.directions @ offset)[: len(old.metric.seasons)]
        season = tuning.season_rate * min(common / 0.03, 1) * along @ old.metric.seasons
        np.testing.assert_allclose(new.tracker.origin, old.tracker.origin + common * offset + speed + season, atol=1e-5)
        np.testing.assert_allclose(new.clusters.centre[c], old.clusters.centre[c] + own * offset + velocity, atol=1e-5)
        np.testing.assert_allclose(kept(new.clusters, c), [*kept(old.clusters, c)[1:], offset], atol=1e-5)
        np.testing.assert_allclose(new.on_axes.centre, new.clusters.centre @ new.metric.axes.T, atol=1e-3)
    assert checked > 80


@given(
    features=st.sampled_from([1, 2, 3, 5, 7, 14]),
    classes=st.sampled_from([2, 3, 11]),
    k=st.sampled_from([1, 5, 40]),
    window=st.sampled_from([10, 150]),
)
def test_the_search_finds_what_sorting_every_distance_does(features, classes, k, window):
    rng, labels = np.random.default_rng(features), mixed(330, classes)
    values = rng.normal(size=(330, features)) + rng.normal(0, 0.5, (classes, features))[labels]
    _, model = run(values[:320], labels[:320], 320, k=k, window=window)
    clusters, on_axes, *_, work = model._memory
    searched = 0
    for sample in values[320:]:
        work.neighbours[:] = np.nan
        model.judge(rows_of(sample[None], 0, 0))
        if np.isnan(work.neighbours).all():
            continue
        searched += 1
        expected = sorted(
            (((point - offset) ** 2).sum(), label)
            for label, count, points, offset in zip(
                clusters.label, clusters.stats[:, COUNT], on_axes.window, work.offsets_on_axes, strict=True
            )
            for point in points.T[: int(count)]
        )
        np.testing.assert_allclose(work.neighbours, [*expected, *[(np.inf, -1)] * k][:k], rtol=1e-4, atol=1e-6)
    assert searched


@pytest.mark.parametrize("count, features", [(120, 288), (600, 288), (600, 128)])
@pytest.mark.parametrize("strongest", [10, 1000])
def test_the_strong_directions_of_wide_samples_are_those_of_the_exact_solution(count, features, strongest):
    rng = np.random.default_rng(count)
    factors = rng.normal(size=(count, 5)) * [strongest, 8, 4, 2, 1] @ rng.normal(size=(5, features))
    rows = factors + rng.normal(size=(count, features))
    found = _principal(rows, count, Tuning())
    _, lengths, directions = np.linalg.svd(rows)
    np.testing.assert_allclose(found.variances[:5], lengths[:5] ** 2 / count, rtol=1e-3)
    np.testing.assert_allclose(np.abs(np.vecdot(found.directions[:5], directions[:5])), 1, atol=1e-3)
    assert found.floor == pytest.approx(max(lengths[16] ** 2, 0.01 * np.mean(lengths**2)) / count, rel=0.15)
