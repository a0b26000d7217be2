"""The rule that joins classifier and detector, one sample after another: classify, judge, learn."""

import math

from agent.compiled import Floats, helper, kernel
from agent.detect import chart_kernels as detector
from agent.detect.level_kernels import mind_the_gap, step_of_level
from agent.detect.metric_kernels import inner, project
from agent.detect.state import GOLDEN, LEVERAGE, OWN, SAMPLE, SHORT, SPARE, UNVOUCHED, Charts, Reference
from agent.learn.model import KNOWN, NO_LABEL, NO_MODEL, NOVEL, TOO_FEW_SENSORS, Rows, Verdicts
from agent.learn.sample_kernels import has_values, is_surprise
from agent.learn.search_kernels import nearest_by_anchor
from agent.learn.state import LEVELLED, OFFSET, ORIGIN, RESIDUAL, Landmarks, Windows, Workspace
from agent.learn.tracking_kernels import add_scaled, count_share, keep, move_all
from agent.learn.vote_kernels import best_cluster_of, look_from, nearest_by_windows

# What a call may learn from.
NOTHING, LABELLED_ROWS, ALL_ROWS = range(3)

LEAST_LABELS = 5  # before anything is predicted
YOUNG_CLASS = 16  # samples

_LEAST_SENSORS = 1 / 3
_FAR = 2.25  # times the detector's limit, from every cluster of the sample's class
_CONFIDENT = 0.9
_CLEAR = 0.98  # a smooth stream follows only such samples, as its mistakes come in runs
_SURPRISES_PER_FIT = 6


@helper
def _share_present(charts: Charts, values: Floats) -> float:
    missing = 0
    for j in range(len(values)):
        missing += (values[j] != values[j]) & (charts.weight[j] > 0)
    return 1 - missing / max(charts.gauges[0].in_use, missing) if missing else 1.0 * has_values(values)


@helper
def _measure(windows: Windows, charts: Charts, c: int, smooth: bool) -> float:
    """The sample's misfit by itself, as one of cluster c, after allowing for the drift that has been followed."""
    level = windows.level
    for j in range(level.shape[1]):
        level[RESIDUAL, j] = level[LEVELLED, j] - (0.0 if smooth else windows.travel[c, j])
    return detector.measure(charts, level[RESIDUAL], windows.clusters[c].label)


@helper
def _in_episode(work: Workspace) -> bool:
    """A long run of an unusual class is one object or one leak, with an offset of its own. It is little evidence."""
    progress = work.progress[0]
    return bool(
        progress.run >= progress.steady_run
        and progress.run_class != progress.usual_class
        and not progress.smooth
        and progress.episode_share < 1
    )


@helper
def _count_run(charts: Charts, work: Workspace, label: int) -> None:
    """Drift that a second class shows too is the sensors' own, so it no longer counts against a feature's range."""
    progress = work.progress[0]
    if label != progress.run_class:
        progress.run_class, progress.run = label, 0
        charts.vectors[UNVOUCHED] = charts.vectors[OWN] = 0
    progress.run += 1
    if progress.run == progress.steady_run and _in_episode(work):
        for j in range(charts.vectors.shape[1]):
            charts.vectors[OWN, j] = charts.vectors[SHORT, j]


@helper
def _follow_slowly(windows: Windows, charts: Charts, rate: float, unlearned: int) -> None:
    if rate > 0 and step_of_level(charts, rate, unlearned):
        add_scaled(windows.level[ORIGIN], 1.0, charts.vectors[SPARE])
        for j in range(charts.vectors.shape[1]):
            charts.vectors[UNVOUCHED, j] += charts.vectors[SPARE, j]


@helper
def _remember(charts: Charts, reference: Reference, work: Workspace, values: Floats, label: int, news: int) -> None:
    """Offer the sample to the detector. `news` is 0 for a self-label, 1 for a label, 2 for one that it must keep."""
    progress = work.progress[0]
    draw = (progress.learned * GOLDEN) % 1 * (progress.bar if news == 2 else 1.0)
    if draw < progress.bar * (progress.episode_share if news == 0 and _in_episode(work) else 1.0):
        row = reference.rows[progress.rows]
        row.label, row.labelled, row.draw = label, news > 0, draw
        detector.write_row(charts, reference, progress.rows, values)
        progress.rows += 1
    progress.learned, progress.unlearned = progress.learned + 1, 0
    progress.fresh_labels += news > 0
    progress.surprises = progress.surprises + 1 if news == 2 else max(progress.surprises - 0.25 * news, 0.0)
    progress.fit_in *= progress.surprises < _SURPRISES_PER_FIT


@helper
def _is_far(windows: Windows, charts: Charts, work: Workspace, c: int) -> bool:
    """Whether a labelled sample is far from its class's best cluster, which may then get a neighbour."""
    offset, along, siblings = windows.vectors[OFFSET], charts.along[LEVERAGE], 0
    project(charts.directions, offset, along)
    distance = inner(charts.weight, charts.precision[SAMPLE], offset, along, offset, along)
    for other in range(len(windows.clusters)):
        siblings += windows.clusters[other].label == windows.clusters[c].label
    return bool(distance > _FAR * charts.charts[SAMPLE].limit > 0 and siblings < work.progress[0].most_clusters)


@helper
def _hold_for_anchor(work: Workspace, values: Floats, label: int) -> None:
    progress = work.progress[0]
    for j in range(len(values)):
        work.pending[progress.pending, j] = values[j]
    work.pending[progress.pending, -1] = label
    progress.pending += 1
    progress.labels += 1


@helper
def _learn(windows: Windows, charts: Charts, work: Workspace, c: int, labelled: bool, sure: bool) -> None:
    progress, cluster, sample = work.progress[0], windows.clusters[c], charts.charts[SAMPLE]
    takes_turns = progress.run < progress.steady_run and not progress.smooth and progress.steady_rate > 0
    if (not takes_turns or charts.gauges[0].slack > 0) and (sure or not progress.smooth):
        _follow_slowly(windows, charts, progress.steady_rate, 0)
    if not labelled and (progress.smooth or _in_episode(work)):
        return
    look_from(windows, charts, c)
    if labelled:
        far = _is_far(windows, charts, work, c)
        cluster.missed = cluster.missed + 1 if far else max(cluster.missed - 0.25, 0.0)
        if far:  # one such sample may be a logger's error
            progress.unplaced = cluster.missed > 1
            return
    outlier = sample.distance / (2 * sample.usual) if sample.usual > 0 else 0.0
    pace = 1 / math.sqrt(max(outlier, 1.0)) if takes_turns else 0.0
    count_share(windows, c, progress.learned)
    keep(windows, work, c, pace, labelled)
    if takes_turns:
        move_all(windows, work, charts.weight, c, pace)


@helper
def certainty_of(belief: float, errors: float, misfit: float) -> float:
    return belief * (1 - errors) / (1 + min(misfit, 1e9) ** 4)


@helper
def _step(
    windows: Windows, landmarks: Landmarks, charts: Charts, reference: Reference, work: Workspace,
    rows: Rows, out: Verdicts, i: int, learns: int,
) -> None:  # fmt: skip
    progress, clusters, values, label = work.progress[0], windows.clusters, windows.level[LEVELLED], rows.labels[i]
    for j in range(len(values)):
        values[j] = rows.values[i, j] - windows.level[ORIGIN, j]
    present = _share_present(charts, values)
    labelled = label != NO_LABEL and learns != NOTHING and present >= _LEAST_SENSORS
    if len(clusters) == 0:
        if labelled:
            _hold_for_anchor(work, rows.values[i], label)
            progress.unplaced = out.learned[i] = True
        return

    nearest, belief = nearest_by_windows(windows, charts, work)
    if len(landmarks.classes):
        nearest, belief = nearest_by_anchor(landmarks, work, values)
    c, own = best_cluster_of(clusters, nearest), best_cluster_of(clusters, label if labelled else nearest)
    watching = learns != NOTHING and present >= _LEAST_SENSORS
    if watching:
        mind_the_gap(charts, rows.times[i])
        _count_run(charts, work, label if labelled else nearest)
    misfit = alone = _measure(windows, charts, c, progress.smooth)
    is_steady = progress.smooth or (progress.run >= progress.steady_run and not _in_episode(work))
    if watching and own == c:
        misfit = max(misfit, detector.accumulate(charts, is_steady))

    ready, usable = progress.labels >= LEAST_LABELS, present >= _LEAST_SENSORS
    status = NO_MODEL if not ready else TOO_FEW_SENSORS if not usable else NOVEL if misfit > 1 else KNOWN
    certainty = certainty_of(belief, progress.errors, misfit) * (1.0 if usable else present)
    out.nearest[i], out.certainty[i] = nearest if ready else NO_LABEL, certainty if ready and certainty > 0 else 0.0
    out.status[i], out.misfit[i], out.learned[i] = status, misfit, False
    out.deviating[i] = -1
    if status == NOVEL:
        detector.name_deviating(charts, values, alone >= misfit, out.deviating[i])
    if not watching or not (labelled or learns == ALL_ROWS):
        return

    progress.fit_in -= 1
    if labelled:
        _hold_for_anchor(work, rows.values[i], label)
        if status == KNOWN and belief > _CONFIDENT:
            progress.confident += 1
            progress.errors += max(1 / (progress.confident + 10), 0.002) * ((label != nearest) - progress.errors)
        if own < 0:
            progress.unplaced = out.learned[i] = True
            return
        if own != c:
            misfit = max(_measure(windows, charts, own, progress.smooth), detector.accumulate(charts, is_steady))
        news = 2 if misfit > progress.clearly_new or clusters[own].count < YOUNG_CLASS else 1
    elif status == KNOWN:
        news, progress.self_labelled = 0, True
    else:
        progress.unlearned += 1
        if status == NOVEL and not progress.smooth:
            _follow_slowly(windows, charts, progress.spell_rate, progress.unlearned)
        return
    _remember(charts, reference, work, windows.level[RESIDUAL], clusters[own].label, news)
    _learn(windows, charts, work, own, labelled, belief > _CLEAR)
    out.learned[i] = True


@kernel
def advance(
    windows: Windows, landmarks: Landmarks, charts: Charts, reference: Reference, work: Workspace,
    rows: Rows, out: Verdicts, start: int, stop: int, patience: int, learns: int,
) -> int:  # fmt: skip
    """Return the index of the first row not done, or -1 less that index if Python has work to do first."""
    progress = work.progress[0]
    for i in range(start, stop):
        if learns == NOTHING:
            _step(windows, landmarks, charts, reference, work, rows, out, i, learns)
            continue
        # Once the labels stop, all of them should count.
        if rows.labels[i] == NO_LABEL and (
            progress.surprises >= 1 or 4 * progress.fresh_labels >= progress.fit_interval
        ):
            progress.fit_in, progress.patience = 0, patience
            return -1 - i
        _step(windows, landmarks, charts, reference, work, rows, out, i, learns)
        patience -= is_surprise(out.status[i], out.nearest[i], rows.labels[i])
        is_full = progress.pending == len(work.pending) or progress.rows == len(reference.rows)
        if is_full or progress.unplaced or progress.fit_in <= 0 or progress.kept >= progress.refit_at:
            progress.patience = max(patience, 0)
            return -2 - i
        if patience <= 0:
            return i + 1
    return stop
