"""The adaptive k-NN's memory: the arrays that its kernels read and write.

A class is one or a few clusters. A cluster's centre is stored relative to `origin`, and its window of samples
relative to its centre, so that moving a cluster, or all of them, touches one vector and no sample.
"""

from typing import NamedTuple

import numpy as np

from agent.compiled import Floats, Floats2, Ints, Longs, Singles, Singles2, Singles3

MAX_RANK = 16
LOGGED_DISTANCES = 128
TAILS = 30  # degrees of freedom of a cluster's t-distribution
LARGEST_OFFSET = 1e30  # windows are float32


class Tuning(NamedTuple):
    """The same for every stream. `benchmarks.ablation` switches mechanisms off through these."""

    rank: float = 16.0  # directions of the metric that are weighted one by one
    own_noise: bool = True  # scale each feature by its noise alone, not by all its variation
    outlier_distance: float = 2.0  # times the usual squared distance; farther samples count as if they were there
    clusters_per_class: float = 4.0
    neighbours_vote: bool = True  # beside the clusters' own fit
    common_rate: float = 0.03  # at first: the share of a sample's offset by which the whole model follows it
    rate_step: float = 0.02  # how fast that rate adapts
    common_momentum: float = 0.2
    season_rate: float = 0.15  # extra following along the strongest directions
    own_rate: float = 0.025  # the same for the sample's cluster alone
    own_momentum: float = 0.3
    few_features: float = 10.0  # with more, only that share of self-labelled samples is kept, and followed slower
    repeat_share: float = 0.2  # of the usual squared gap between two samples, below which one repeats the other
    safe_dependence: float = 0.12  # correlation of consecutive offsets, above which mistakes come in runs
    steady_run: float = 12.0  # samples of the usual class in a row, after which small lasting changes are watched for


# What a stream is doing: changing class, resting in its usual class, or in a long run of another.
MIXED, STEADY, EPISODE = range(3)

# Columns of Clusters.stats.
(
    COUNT,  # samples ever put in the window
    SHARE,  # of the stream, lately
    SIZE,  # variance on the search axes
    REACH,  # variance in all, in noise widths and before any discount
    REPEATS,  # share of its latest samples that repeated the one before
    NEW_LABELLED,  # samples since the last refit
    NEW_UNLABELLED,
    LOGGED,  # distances ever logged
    USUAL,  # squared distance of a typical sample
    LIMIT,  # squared distance beyond which a sample is new; 0 until there is evidence
    STEADY_LIMIT,  # the same while the stream is steady
) = range(STATS := 11)

# Entries of Tracker.tally.
(
    LEARNED,
    LABELS,
    ERROR,  # on labelled samples, lately
    DEPENDENCE,  # correlation of consecutive labelled samples' offsets
    UNTIL_REFIT,
    YOUNG_SINCE,  # LEARNED when a cluster or feature was last added
    COMMON_RATE,
    RATE_NORM,
    CREDIT,  # towards keeping the next self-labelled sample
    RUN,
    RUN_CLASS,
    STRETCH,
    STRETCH_LENGTH,  # samples learned in this episode
    STEADY_RATE,
    STEADY_COUNT,
    USUAL_EXCESS,  # of the running mean of offsets over pure noise
    SPREAD,  # relative spread of distances, on the fourth-root scale
    SPELL,  # samples for which the running mean has been too far
    CONTRADICTED,  # samples in a row that did not show the spell's change
    SLACK,  # variance of the model's position, in noise variances, after time without tracking
    LAST_CLOCK,
    INTERVAL,  # the longest recent time between samples
    MARKED_AT,  # LEARNED when Clusters.mark was set
    DRIFT,  # noise widths per 100 samples
) = range(TALLIES := 24)


class Clusters(NamedTuple):
    """A row per cluster."""

    label: Ints
    stats: Floats2
    centre: Floats2  # x features
    velocity: Floats2
    window: Singles3  # x slots x features; NaN where a sensor was missing
    distances: Singles2  # a ring of squared distances, each measured before its sample was learned
    mark: Floats2  # where the centre stood a while ago, or NaN


class OnAxes(NamedTuple):
    """The clusters on the metric's search axes."""

    centre: Floats2
    velocity: Floats2
    window: Singles3  # clusters x axes x slots, so that the search reads memory in order
    news: Floats2  # for each cluster, the recent offsets of the others' samples
    previous: Floats  # the last labelled sample's offset


class Metric(NamedTuple):
    """A scale per feature plus a low-rank part."""

    weight: Singles  # 1 / noise width; 0 for a feature that says nothing yet
    directions: Singles2  # rank x features, weights included: where classes vary most
    discount: Floats  # per direction, the share of a squared offset that does not count
    seasons: Singles2  # the strongest directions, as steps in the features' own units
    axes: Singles2  # search axes x features
    axis_precision: Floats


class Tracker(NamedTuple):
    origin: Floats  # NaN for a feature that has never had a value
    speed: Floats
    lasting: Singles  # running mean of the latest offsets
    tally: Floats


class Gaps(NamedTuple):
    """A row for each feature that the sample lacks."""

    feature: Ints
    directions: Floats2  # its column of Metric.directions, padded with zeros to MAX_RANK
    pulls: Floats2  # the same, times Metric.discount
    give: Floats  # its variance, given all other features


class Scratch(NamedTuple):
    """Working space for one sample. Nothing in it outlives the sample."""

    gaps: Gaps
    offset: Singles  # from the cluster last looked at, gaps filled
    along: Floats  # that offset along Metric.directions
    lasting_along: Floats  # the same for Tracker.lasting
    unexplained: Singles  # per feature, in noise widths
    offsets_on_axes: Floats2  # from each cluster
    distances: Singles  # to each slot of one window
    neighbours: Floats2  # k x (squared distance, class)
    belief: Floats  # per cluster, in proportion to how likely the sample is to be its own
    patience: Longs  # what was left of it when the kernel handed a row to Python


class Memory(NamedTuple):
    clusters: Clusters
    on_axes: OnAxes
    metric: Metric
    tracker: Tracker
    tuning: Tuning
    variances: Floats  # of each cluster in the vote
    features_in_use: int
    unseen: Longs  # the features that had never had a value when this was assembled
    work: Scratch


def empty_clusters(count: int, slots: int, features: int) -> Clusters:
    return Clusters(
        label=np.zeros(count, np.int32),
        stats=np.zeros((count, STATS)),
        centre=np.zeros((count, features)),
        velocity=np.zeros((count, features)),
        window=np.zeros((count, slots, features), np.float32),
        distances=np.zeros((count, LOGGED_DISTANCES), np.float32),
        mark=np.full((count, features), np.nan),
    )


def empty_on_axes(count: int, slots: int, axes: int) -> OnAxes:
    centre, velocity, news = (np.zeros((count, axes)) for _ in range(3))
    return OnAxes(centre, velocity, np.zeros((count, axes, slots), np.float32), news, np.zeros(axes))


def blind_metric(features: int, rank: int = 0, seasons: int = 0, axes: int = 1) -> Metric:
    return Metric(
        weight=np.zeros(features, np.float32),
        directions=np.zeros((rank, features), np.float32),
        discount=np.zeros(rank),
        seasons=np.zeros((seasons, features), np.float32),
        axes=np.zeros((axes, features), np.float32),
        axis_precision=np.ones(axes),
    )


def empty_tracker(features: int) -> Tracker:
    return Tracker(np.full(features, np.nan), np.zeros(features), np.zeros(features, np.float32), np.zeros(TALLIES))


def assemble(clusters: Clusters, on_axes: OnAxes, metric: Metric, tracker: Tracker, tuning: Tuning, k: int) -> Memory:
    """Add the parts that are not stored."""
    count, slots, features = clusters.window.shape
    # Sizes count as they would on two axes. On many, the widest cluster would win every odd sample.
    variances = clusters.stats[:, SIZE] ** min(2 / len(metric.axes), 1.0)
    columns = features, MAX_RANK
    work = Scratch(
        gaps=Gaps(np.zeros(features, np.int32), np.zeros(columns), np.zeros(columns), np.zeros(features)),
        offset=np.zeros(features, np.float32),
        along=np.zeros(MAX_RANK),
        lasting_along=np.zeros(MAX_RANK),
        unexplained=np.zeros(features, np.float32),
        offsets_on_axes=np.zeros_like(on_axes.centre),
        distances=np.zeros(slots, np.float32),
        neighbours=np.zeros((k, 2)),
        belief=np.zeros(count),
        patience=np.zeros(1, np.int64),
    )
    in_use = int(np.count_nonzero(metric.weight))
    unseen = np.flatnonzero(np.isnan(tracker.origin))
    return Memory(clusters, on_axes, metric, tracker, tuning, variances, in_use, unseen, work)


def oldest_first(ring: np.ndarray, count: float) -> np.ndarray:
    """The filled part of a ring into which `count` items have gone."""
    if count <= len(ring):
        return ring[: int(count)]
    oldest = int(count) % len(ring)
    return np.concatenate((ring[oldest:], ring[:oldest]))


def kept(clusters: Clusters, c: int) -> np.ndarray:
    return oldest_first(clusters.window[c], clusters.stats[c, COUNT])
