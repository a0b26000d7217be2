"""A random forest's predictions from plain arrays, equal to scikit-learn's to the bit."""

import math
from typing import NamedTuple

import numpy as np

from agent.compiled import Flags, Floats, Floats2, Ints, Longs, helper, kernel
from agent.learn.model import KNOWN, NAMED_SENSORS, NO_LABEL, NO_MODEL, NOVEL, TOO_FEW_SENSORS, Rows, Verdicts
from agent.learn.sample_kernels import has_values, is_surprise
from agent.learn.schedule_kernels import SURPRISES, falls_due, note_row

LEAF = -1
FEWEST_LABELS = 10

_LARGEST_SINGLE = float(np.finfo(np.float32).max)


class Trees(NamedTuple):
    """All trees' nodes end to end. A child comes after its parent, within the same tree."""

    roots: Ints  # empty before the first fit
    feature: Ints  # LEAF for a leaf
    threshold: Floats  # values up to this go left
    missing_left: Flags
    left: Ints  # for a leaf, its row in `shares`
    right: Ints
    shares: Floats2  # what a leaf gives to each class


class Region(NamedTuple):
    """Where the training block lay. A forest answers with confidence anywhere, so this is what says `unknown`."""

    centres: Floats2  # a row per class; NaN where the block says nothing
    reach: Floats  # per feature: a root mean square offset of one reach is a misfit of 1


class Grown(NamedTuple):
    trees: Trees
    region: Region
    votes: Floats  # scratch, one per class


@kernel
def run_forest(
    forest: Grown, schedule: Longs, block: int, rows: Rows, out: Verdicts, start: int, stop: int, patience: int
) -> int:
    for row in range(start, stop):
        labelled = rows.labels[row] != NO_LABEL
        # A block ends when it is full, or early when the labels stop.
        if not labelled and schedule[SURPRISES] > 0 and falls_due(schedule, min(FEWEST_LABELS, block)):
            return row
        _judge(forest, rows.values[row], out, row)
        status = out.status[row]
        surprising = is_surprise(status, out.nearest[row], rows.labels[row])
        out.learned[row] = labelled and has_values(rows.values[row])
        note_row(schedule, out.learned[row], surprising or status != KNOWN)
        patience -= surprising
        if (schedule[SURPRISES] > 0 and falls_due(schedule, block)) or (surprising and patience <= 0):
            return row + 1
    return stop


@kernel
def judge_forest(forest: Grown, values: Floats2, out: Verdicts) -> None:
    for row in range(len(values)):
        _judge(forest, values[row], out, row)


@helper
def _judge(forest: Grown, sample: Floats, out: Verdicts, row: int) -> None:
    out.deviating[row] = -1
    if len(forest.trees.roots) == 0:
        out.nearest[row], out.status[row], out.certainty[row], out.misfit[row] = NO_LABEL, NO_MODEL, 0.0, 0.0
        return
    _vote(forest.trees, sample, forest.votes)
    out.nearest[row] = np.argmax(forest.votes)
    out.certainty[row] = forest.votes[out.nearest[row]]
    closest, misfit = _closest_centre(forest.region, sample)
    out.misfit[row] = misfit
    out.status[row] = TOO_FEW_SENSORS if closest < 0 else NOVEL if misfit > 1 else KNOWN
    if out.status[row] == NOVEL:
        _name_deviating(forest.region, closest, sample, out.deviating[row])


@helper
def _vote(trees: Trees, sample: Floats, votes: Floats) -> None:
    """The steps of `predict_proba` in its own order and precision, so that even ties fall the same way."""
    votes[:] = 0.0
    for node in trees.roots:
        while trees.feature[node] != LEAF:
            value = sample[trees.feature[node]]
            if math.isnan(value):
                goes_left = trees.missing_left[node]
            else:
                goes_left = np.float32(min(max(value, -_LARGEST_SINGLE), _LARGEST_SINGLE)) <= trees.threshold[node]
            node = trees.left[node] if goes_left else trees.right[node]
        for label in range(len(votes)):
            votes[label] += trees.shares[trees.left[node], label]
    for label in range(len(votes)):
        votes[label] /= len(trees.roots)


@helper
def _closest_centre(region: Region, sample: Floats) -> tuple[int, float]:
    """The class and its misfit, or -1 if the sample shares no feature with any class."""
    closest, least = -1, 0.0
    for label in range(len(region.centres)):
        total, shared = 0.0, 0
        for column in range(len(sample)):
            offset = (sample[column] - region.centres[label, column]) / region.reach[column]
            if not math.isnan(offset):
                total += min(offset * offset, 1e100)
                shared += 1
        if shared and (closest < 0 or total / shared < least):
            closest, least = label, total / shared
    return closest, math.sqrt(least)


@helper
def _name_deviating(region: Region, label: int, sample: Floats, worst: Ints) -> None:
    for place in range(NAMED_SENSORS):
        largest = 1.0
        for column in range(len(sample)):
            offset = abs(sample[column] - region.centres[label, column]) / region.reach[column]
            for earlier in range(place):
                if worst[earlier] == column:
                    offset = 0.0
            if offset > largest:
                worst[place], largest = column, offset
