"""One sample after another: predict, judge, learn."""

import math

from agent.compiled import Floats, helper, kernel
from agent.compiled.pinned import Pinned
from agent.learn.metric_kernels import fill_gaps, find_gaps, project, squared_distance, subtract
from agent.learn.model import KNOWN, NO_LABEL, NO_MODEL, NOVEL, TOO_FEW_SENSORS, Rows, Verdicts
from agent.learn.novelty_kernels import adapt_steady_rate, mind_the_gap, name_deviating, watch_lasting
from agent.learn.sample_kernels import has_values, is_surprise
from agent.learn.state import (
    COUNT,
    LABELS,
    LARGEST_OFFSET,
    LIMIT,
    LOGGED,
    SLACK,
    SPELL,
    STEADY,
    STEADY_LIMIT,
    UNTIL_REFIT,
    USUAL,
    Memory,
)
from agent.learn.tracking_kernels import move_all, move_cluster, repeats_last
from agent.learn.trust_kernels import (
    count_run,
    count_share,
    episode_thinning,
    note_label,
    trusts_itself,
    worth_tracking,
)
from agent.learn.vote_kernels import belief_in_class, best_cluster, best_cluster_of

# What a call may learn from.
NOTHING, LABELLED_ROWS, ALL_ROWS = range(3)

_LEAST_LABELS = 5  # before anything is predicted
_LEAST_SENSORS = 1 / 3
_FAR = 3.0
_SETTLED = 8  # samples, before a cluster's offsets say anything about drift
_NEW_CLUSTER_MISFIT = 1.5


@helper
def _look_from(memory: Memory, c: int, values: Floats, missing: int) -> None:
    """Put the sample's offset from cluster c in `work.offset`."""
    work = memory.work
    subtract(values, memory.tracker.origin, memory.clusters.centre[c], work.offset)
    if missing:
        fill_gaps(memory.metric, work.gaps, missing, work.offset, work.along)


@helper
def _place(memory: Memory, values: Floats) -> int:
    """Fill `work.offsets_on_axes`, and return how many of the features in use are missing."""
    centres, metric, work = memory.on_axes.centre, memory.metric, memory.work
    offsets = work.offsets_on_axes
    ordinary = subtract(values, memory.tracker.origin, memory.clusters.centre[0], work.offset)
    missing = 0 if ordinary else find_gaps(values, metric, work.gaps)
    if missing:
        for c in range(len(offsets)):  # each cluster fills the gaps in its own way
            _look_from(memory, c, values, missing)
            project(metric.axes, work.offset, offsets[c])
    else:
        project(metric.axes, work.offset, offsets[0])
        for c in range(1, len(offsets)):
            for axis in range(offsets.shape[1]):
                offsets[c, axis] = offsets[0, axis] + centres[0, axis] - centres[c, axis]
    return missing


@helper
def _share_present(memory: Memory, missing: int) -> float:
    return 1 - missing / memory.features_in_use if missing else 1.0


@helper
def _measure(memory: Memory, c: int, values: Floats, missing: int) -> float:
    """The sample's squared distance from cluster c. Leaves its offset from there in `work`."""
    _look_from(memory, c, values, missing)
    distance = squared_distance(memory.work.offset, memory.metric, memory.work.along)
    # A young centre is itself uncertain. Fewer sensors give a smaller distance, though a less even one.
    sensors = max(_share_present(memory, missing), _LEAST_SENSORS) ** 0.75 if missing else 1.0
    return float(distance / (1 + 1 / memory.clusters.stats[c, COUNT]) / sensors)


@helper
def _misfit(memory: Memory, c: int, distance: float, column: int) -> float:
    limit = memory.clusters.stats[c, column] * (1 + memory.tracker.tally[SLACK])
    return math.sqrt(distance / limit) if limit > 0 else 0.0


@helper
def _predict(memory: Memory, values: Floats, missing: int) -> tuple[int, float]:
    """The sample's cluster, and its squared distance from it."""
    chosen = best_cluster(memory)
    distance = _measure(memory, chosen, values, missing)
    # A model that does not follow drift meets samples far off its axes, which then say little.
    adrift = distance > _FAR * (memory.clusters.stats[chosen, USUAL] + _FAR) and not trusts_itself(memory)
    if not adrift and _misfit(memory, chosen, distance, LIMIT) <= 1:
        return chosen, distance
    least = math.inf if adrift else 1.0  # otherwise, it is new only if no cluster has room for it
    for c in range(len(memory.clusters.label)):
        other = _measure(memory, c, values, missing)
        other = other * (1 + 1 / memory.clusters.stats[c, COUNT]) if adrift else _misfit(memory, c, other, LIMIT)
        if other <= least:
            chosen, least = c, other
    return chosen, _measure(memory, chosen, values, missing)


@helper
def _has_room(memory: Memory, label: int) -> bool:
    count = 0
    for other in memory.clusters.label:
        count += other == label
    return count < memory.tuning.clusters_per_class


@helper
def _learn(memory: Memory, c: int, values: Floats, distance: float, labelled: bool, repeats: bool) -> None:
    stats, origin, tally = memory.clusters.stats[c], memory.tracker.origin, memory.tracker.tally
    for j in memory.unseen:
        origin[j] = origin[j] if origin[j] == origin[j] or abs(values[j]) > LARGEST_OFFSET else values[j]
    count_share(memory, c, labelled)
    pace = 0.0
    if worth_tracking(memory, labelled):
        usual = memory.tuning.outlier_distance * stats[USUAL]
        pace = math.sqrt(usual / distance) if 0 < usual < distance else 1.0
    if not repeats:
        if distance > 0 and stats[COUNT] >= 2 and (labelled or episode_thinning(memory) > 0.2):
            ring = memory.clusters.distances[c]
            ring[int(stats[LOGGED]) % len(ring)] = distance / (1 + tally[SLACK])
            stats[LOGGED] += 1
        move_cluster(memory, c, values, pace, labelled)
    if pace > 0 and stats[COUNT] > _SETTLED:
        move_all(memory, c, pace)
    tally[UNTIL_REFIT] -= 1


@helper
def _step(memory: Memory, rows: Rows, out: Verdicts, i: int, learns: int) -> bool:
    """Do row i. Return False if it is labelled and needs a cluster of its own, which only Python can add."""
    clusters, work, tally = memory.clusters, memory.work, memory.tracker.tally
    values, label = rows.values[i], rows.labels[i]
    if learns != NOTHING:
        mind_the_gap(memory, rows.clock[i])
    missing = _place(memory, values)
    present = _share_present(memory, missing)
    c, distance = _predict(memory, values, missing)
    nearest, ready, usable = clusters.label[c], tally[LABELS] >= _LEAST_LABELS, present >= _LEAST_SENSORS
    steady, excess, lasting = False, 0.0, 0.0
    if learns != NOTHING and usable:
        steady = count_run(memory, nearest if label == NO_LABEL else label) == STEADY
    if steady:
        excess, lasting = watch_lasting(memory, c, distance)
    misfit = _misfit(memory, c, distance, STEADY_LIMIT if steady else LIMIT)
    worst = max(misfit, lasting)
    status = NO_MODEL if not ready else TOO_FEW_SENSORS if not usable else NOVEL if worst > 1 else KNOWN
    out.status[i], out.misfit[i], out.learned[i] = status, worst, False
    out.nearest[i] = nearest if ready else NO_LABEL
    discount = (1.0 if usable else present) / max(worst, 1.0) ** 2
    out.certainty[i] = discount * belief_in_class(memory, nearest) if ready else 0.0
    out.deviating[i] = -1
    if status == NOVEL:
        offset = work.offset if misfit > lasting else memory.tracker.lasting
        name_deviating(values, offset, memory.metric, work, out.deviating[i])
    if learns == NOTHING or not usable:
        return True

    repeats = False
    if label == NO_LABEL:
        if learns != ALL_ROWS or status != KNOWN or tally[SPELL] or not trusts_itself(memory):
            return True
        repeats = repeats_last(memory, c)
        if repeats and not steady:
            return True
    else:
        tally[LABELS] += 1
        far = _misfit(memory, c, distance, LIMIT) > _NEW_CLUSTER_MISFIT
        c = best_cluster_of(memory, label)
        if c < 0 or (far and _has_room(memory, label)):
            return False
        distance = _measure(memory, c, values, missing)
        note_label(memory, c, label != nearest)
    if steady:
        adapt_steady_rate(memory, excess, label != NO_LABEL)
    _learn(memory, c, values, distance, label != NO_LABEL, repeats)
    out.learned[i] = True
    return True


@kernel
def advance(model: Pinned[Memory], rows: Rows, out: Verdicts, start: int, stop: int, patience: int, learns: int) -> int:
    """Return the index of the first row not done, or -1 - i if row i leaves a refit or a new cluster to be made."""
    memory = model.value
    for i in range(start, stop):
        label, placed = rows.labels[i], True
        if len(memory.clusters.label):
            placed = _step(memory, rows, out, i, learns)
        elif learns != NOTHING and label != NO_LABEL and has_values(rows.values[i]):  # the very first label
            memory.tracker.tally[LABELS] += 1
            placed = False
        if learns == NOTHING:
            continue
        patience -= is_surprise(out.status[i], out.nearest[i], label)
        if not placed or memory.tracker.tally[UNTIL_REFIT] <= 0:
            memory.work.patience[0] = patience
            return -1 - i
        if patience <= 0:
            return i + 1
    return stop
