"""What the range detector's kernels read and write."""

from typing import Annotated, NamedTuple

import numpy as np

from agent.compiled import Floats2, Singles, Singles2, record_type

# The control charts: of the sample's own offset from its class, and of a short and a long running mean of those.
SAMPLE, SHORT, LONG = range(CHARTS := 3)
LEVERAGE = CHARTS  # the row of `precision` that is no chart's

MOST_SLACK = 2.0

CHART = record_type(
    rate=float,  # of its running mean
    share=float,  # of a sample's variance that the mean keeps
    usual=float,  # squared distance
    limit=float,  # 0 until the first fit
    distance=float,  # at the latest sample
)
GAUGES = record_type(
    in_use=int,  # features that the charts cover
    energy=float,  # running mean of the samples' squared distances, which shows swings that a mean cancels
    energy_rate=float,
    energy_limit=float,
    return_sigmas=float,
    return_slack=float,
    tolerance=float,  # times every limit, from `sensitivity`
    slack=float,  # variance of the level, in a sample's variances, after time in which nothing followed it
    drift_variance=float,  # what one such sample adds to that
    last_time=float,
    interval=float,  # the longest recent time between samples
    beyond=float,  # the latest sample's worst feature, in widths of its range
)

# Rows of `Charts.vectors`, after one for each chart. UNVOUCHED is the drift followed since the class last changed,
# OWN the offset with which a long run of an unusual class began, and CHANGE that with which a spell did. SWING is
# how far each feature has come and gone in the stream's first days.
INVERSE_RANGE, UNVOUCHED, OWN, CHANGE, SWING, SPARE = range(CHARTS, VECTORS := CHARTS + 6)


class Charts(NamedTuple):
    """A squared distance sums precision x projection² over `directions`. All the rest has the last precision."""

    gauges: Annotated[np.ndarray, GAUGES, 1]  # one record
    charts: Annotated[np.ndarray, CHART, 1]
    centres: Floats2  # classes x (features, and last the class's own variance over the pooled one)
    weight: Singles  # 1 / noise width; 0 for a feature that the charts leave out
    directions: Singles2  # rank x features, weights included
    precision: Floats2  # (charts + 1) x (rank + 1)
    vectors: Singles2  # x features
    along: Floats2  # scratch: (charts + 1) x rank, the vectors' projections


def blank_charts(classes: int, features: int, rank: int = 0) -> Charts:
    return Charts(
        gauges=np.zeros(1, GAUGES),
        charts=np.zeros(CHARTS, CHART),
        centres=np.zeros((classes, features + 1)),
        weight=np.zeros(features, np.float32),
        directions=np.zeros((rank, features), np.float32),
        precision=np.zeros((CHARTS + 1, rank + 1)),
        vectors=np.zeros((VECTORS, features), np.float32),
        along=np.zeros((CHARTS + 1, rank)),
    )


# Sample n draws the fraction of n x GOLDEN, and is kept while that is under a bar that falls as the rows run out.
# That thins evenly, and unlike every n-th sample never falls into step with a daily rhythm.
GOLDEN = (5**0.5 - 1) / 2
ROW = record_type(label=np.int32, labelled=bool, draw=float)


class Reference(NamedTuple):
    """Samples from all of the stream's known past, evenly thinned, oldest first. Only the first rows are filled."""

    rows: Annotated[np.ndarray, ROW, 1]
    values: Floats2  # less the drift that had been followed; NaN where a sensor was missing
    lags: Singles2  # the short running mean, less the sample
    unvouched: Singles2  # the drift that had been followed since the class last changed


def blank_reference(rows: int, features: int) -> Reference:
    lags, unvouched = (np.zeros((rows, features), np.float32) for _ in range(2))
    return Reference(np.zeros(rows, ROW), np.zeros((rows, features)), lags, unvouched)
