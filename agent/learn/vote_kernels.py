"""How the clusters' own fit and the nearest neighbours settle on a class."""

import math

from agent.compiled import helper
from agent.learn.search_kernels import find_neighbours
from agent.learn.state import SHARE, SIZE, TAILS, Memory

_SPARE_VOTE = 0.5
_SPARE_SHARE = 0.02  # so that a class that has been absent can come back
_UNSEEN_DOUBT = 1e-4  # the last published decimal of certainty


@helper
def _weigh_clusters(memory: Memory) -> int:
    """Fill `work.belief` with each cluster's t-density, weighted by its share. Return the likeliest cluster."""
    stats, belief, offsets = memory.clusters.stats, memory.work.belief, memory.work.offsets_on_axes
    precision, least = memory.metric.axis_precision, math.inf
    for c in range(len(belief)):
        distance = 0.0
        for axis in range(len(precision)):
            distance += offsets[c, axis] ** 2 * precision[axis]
        belief[c] = TAILS + (distance if distance < 1e100 else 1e100) / memory.variances[c]
        least = min(least, belief[c])
    best = 0
    for c in range(len(belief)):
        # Relative to the closest cluster, so that a far sample's densities do not all round to zero.
        fit = max(least / belief[c], 1e-4) ** (TAILS + len(precision))
        volume = stats[c, SIZE] * stats[c, SIZE] if len(precision) > 1 else stats[c, SIZE]
        belief[c] = math.sqrt(fit * (stats[c, SHARE] + _SPARE_SHARE) / volume)
        best = c if belief[c] > belief[best] else best
    return best


@helper
def belief_in_class(memory: Memory, label: int) -> float:
    """The class's share of `work.belief`."""
    own = others = 0.0
    for c, belief in enumerate(memory.work.belief):
        own += belief if memory.clusters.label[c] == label else 0.0
        others += 0.0 if memory.clusters.label[c] == label else belief
    return own / (own + others)


@helper
def best_cluster_of(memory: Memory, label: int) -> int:
    """-1 if the class has no cluster."""
    belief, best = memory.work.belief, -1
    for c in range(len(belief)):
        if memory.clusters.label[c] == label and (best < 0 or belief[c] > belief[best]):
            best = c
    return best


@helper
def best_cluster(memory: Memory) -> int:
    """Fill `work.belief`, and return the likeliest cluster of the likeliest class."""
    labels, belief, neighbours = memory.clusters.label, memory.work.belief, memory.work.neighbours
    best = _weigh_clusters(memory)
    if memory.tuning.neighbours_vote:
        # The search is most of the work, so it is left out where no vote could show in the result.
        sway = math.sqrt(1 + len(neighbours) / _SPARE_VOTE)
        if (1 - belief_in_class(memory, labels[best])) * sway < _UNSEEN_DOUBT:
            return best
        find_neighbours(memory, best)
        for c in range(len(labels)):
            votes = _SPARE_VOTE
            for place in range(len(neighbours)):
                votes += neighbours[place, 1] == labels[c]
            belief[c] *= math.sqrt(votes)
    label = labels[best]
    most = belief_in_class(memory, label)
    if most < 0.5:
        for other in labels:
            share = belief_in_class(memory, other)
            if share > most:
                label, most = other, share
    return best_cluster_of(memory, label)
