"""What the default model's kernels read and write.

A class is one or a few clusters. A cluster's centre is stored relative to the origin, and its window of samples
relative to its centre, so that moving a cluster, or all of them, touches one vector and no sample.
"""

from typing import Annotated, NamedTuple

import numpy as np

from agent.compiled import Floats, Floats2, Singles, Singles2, Singles3, record_type

CLUSTER = record_type(
    label=int,
    count=int,  # samples ever put in the window
    share=float,  # of the stream, lately
    size=float,  # variance on the search axes
    variance=float,  # the same as it counts in the vote
    reach=float,  # variance in all, in noise widths and before any discount
    new_labelled=int,  # samples since the last refit
    new_unlabelled=int,
    missed=float,  # recent labelled samples of its class that were far from every cluster
    belief=float,  # scratch: in proportion to how likely the sample is to be its own
)

PROGRESS = record_type(
    labels=int,
    learned=int,
    smooth=bool,  # consecutive samples are alike, so the anchor classifies and no self-label is kept
    unfinished=float,  # see `Survey`
    usual_class=float,  # the class of most samples, or -1
    run_class=int,
    run=int,  # samples in a row of that class
    credit=float,  # towards keeping the next self-labelled sample
    errors=float,  # share of the latest confident predictions of labelled samples that were wrong
    confident=int,  # how many of those there have been
    # The moving windows' refits:
    kept=int,
    young_since=int,  # `kept` when a cluster or feature was last added
    refit_at=int,
    # The detector's reference and its fits:
    rows=int,
    bar=float,  # the share of samples that it takes
    unlearned=int,  # samples in a row
    fit_in=int,  # samples
    fit_interval=int,
    fresh_labels=int,  # since the last fit
    surprises=float,  # the recent ones of those that it did not expect
    # Labelled samples that wait for the anchor, and what else the kernel leaves to Python:
    pending=int,
    self_labelled=bool,  # since the anchor last took some
    unplaced=bool,  # the latest of them needs a cluster of its own
    patience=int,
    # From `agent.tuning`:
    steady_run=int,
    episode_share=float,
    steady_rate=float,
    spell_rate=float,
    common_rate=float,
    season_rate=float,
    own_rate=float,
    momentum=float,
    caution=float,
    vote_weight=float,
    most_clusters=int,
    clearly_new=float,
)

# Rows of `Windows.level`. The last two are scratch: the sample less the origin, and less its cluster's travel too.
ORIGIN, SPEED, LEVELLED, RESIDUAL = range(4)
# Rows of `Windows.vectors`: the strongest direction to measure along and to step along, and the sample's offset.
SEASON, SEASON_STEP, OFFSET = range(3)
PENDING_ROWS = 32


class Windows(NamedTuple):
    """The moving windows. The arrays have a row per cluster, down to `axes`."""

    clusters: Annotated[np.ndarray, CLUSTER, 1]
    centre: Floats2  # x features; NaN for one that has had no value
    travel: Floats2  # how far it has moved by itself
    window: Singles3  # x slots x features; NaN where a sensor was missing
    centre_on_axes: Floats2
    window_on_axes: Singles3  # x axes x slots, so that the search reads memory in order
    offsets_on_axes: Floats2  # scratch: the sample's
    axes: Singles2  # search axes x features
    axis_precision: Floats
    level: Floats2
    vectors: Singles2


def blank_windows(count: int, slots: int, features: int, axes: int = 1) -> Windows:
    return Windows(
        clusters=np.zeros(count, CLUSTER),
        centre=np.zeros((count, features)),
        travel=np.zeros((count, features)),
        window=np.zeros((count, slots, features), np.float32),
        centre_on_axes=np.zeros((count, axes)),
        window_on_axes=np.zeros((count, axes, slots), np.float32),
        offsets_on_axes=np.zeros((count, axes)),
        axes=np.zeros((axes, features), np.float32),
        axis_precision=np.ones(axes),
        level=np.zeros((4, features)),
        vectors=np.zeros((3, features), np.float32),
    )


class Landmarks(NamedTuple):
    """The anchor's samples as they are searched: class by class, on the features that tell classes apart."""

    features: Floats2  # a row each: its column, centre and weight
    points: Singles2  # those features x samples
    classes: Floats2  # a row each: its code, the end of its samples, and what its squared distances are divided by


class Workspace(NamedTuple):
    progress: Annotated[np.ndarray, PROGRESS, 1]  # one record
    pending: Floats2  # labelled samples, each with its class in a last column
    distances: Singles  # scratch: to the samples of one window or class
    neighbours: Floats2  # scratch: 2k x (squared distance, class); the windows use the first k
