"""Control charts on a sample's offset from its class: Hotelling's T², two MEWMAs, their energy, and each range."""

import math

import numpy as np

from agent.compiled import Floats, Ints, helper, kernel
from agent.detect.metric_kernels import fill_gaps, inner, project, pull, subtract
from agent.detect.state import (
    CHARTS,
    INVERSE_RANGE,
    LEVERAGE,
    LONG,
    SAMPLE,
    SHORT,
    SPARE,
    UNVOUCHED,
    Charts,
    Reference,
)


@helper
def product(charts: Charts, chart: int, one: int, two: int) -> float:
    """Of two rows of `vectors`. One that is no chart's has its projection in the last row of `along`."""
    vectors, first, second = charts.vectors, charts.along[min(one, LEVERAGE)], charts.along[min(two, LEVERAGE)]
    return inner(charts.weight, charts.precision[chart], vectors[one], first, vectors[two], second)


@helper
def _doubted(distance: float, doubt: float, share: float) -> float:
    """A factor's direction is known only roughly, so a long way along it is expected to show in all the others."""
    distance = max(distance, 0.0)
    return distance / (1 + min(doubt, 100.0) / share) if doubt == doubt else distance


@helper
def _distance(charts: Charts, chart: int, vector: int) -> float:
    offset, along, doubt = charts.vectors[vector], charts.along[min(vector, LEVERAGE)], charts.gauges[0].slack
    project(charts.directions, offset, along)
    for k in range(len(along)):
        doubt += charts.precision[LEVERAGE, k] * along[k] ** 2
    return _doubted(product(charts, chart, vector, vector), doubt, charts.charts[chart].share)


@helper
def _misfit(distance: float, usual: float, limit: float) -> float:
    """Next to 0 up to a typical distance, and 1 at the limit."""
    if not limit > usual:
        return 0.0
    return max(math.sqrt(max(distance - usual, 0.0) / (limit - usual)), 0.1 * math.sqrt(max(distance, 0.0) / limit))


@helper
def _chart_misfit(charts: Charts, chart: int) -> float:
    own = charts.charts[chart]
    return _misfit(own.distance / charts.gauges[0].tolerance, own.usual, own.limit)


@helper
def measure(charts: Charts, values: Floats, label: int) -> float:
    """The misfit of a sample by itself. Its offset stays in the charts, for what follows."""
    gauges, vectors, offset = charts.gauges[0], charts.vectors, charts.vectors[SAMPLE]
    complete = subtract(values, charts.centres[label], offset)
    if charts.charts[SAMPLE].limit == 0:
        return 0.0
    beyond = np.float32(0)
    for j in range(len(values)):
        reach = abs(offset[j] + vectors[UNVOUCHED, j]) * vectors[INVERSE_RANGE, j]
        beyond = reach if reach > beyond else beyond
    gauges.beyond = min(float(beyond), 1e15) / math.sqrt(gauges.tolerance)
    if not complete:
        fill_gaps(charts, values, offset, charts.along[SAMPLE])
    charts.charts[SAMPLE].distance = _distance(charts, SAMPLE, SAMPLE) / charts.centres[label, -1]
    return max(_chart_misfit(charts, SAMPLE), _misfit(gauges.beyond**2, 0.25, 1.0))


@helper
def misfit_alone(
    charts: np.ndarray, gauges: np.ndarray, distance: float, doubt: float, spread: float, beyond: float
) -> float:
    """What `measure` gives, from sums that were made for many samples at once."""
    own, tolerance = charts[SAMPLE], gauges[0].tolerance
    if own.limit == 0:
        return 0.0
    doubt += gauges[0].slack
    distance = _doubted(distance if abs(distance) < 1e30 else 1e30, doubt, own.share) / (spread * tolerance)
    misfit = _misfit(distance, own.usual, own.limit)
    return max(misfit, _misfit(min(beyond, 1e15) ** 2 / tolerance, 0.25, 1.0)) if beyond else misfit


@helper
def damping_of(charts: Charts) -> float:
    """What shortens the sample's offset to the limit, so that a spike counts little."""
    own = charts.charts[SAMPLE]
    limit = own.limit * charts.gauges[0].tolerance
    return math.sqrt(limit / own.distance) if own.distance > limit else 1.0


@helper
def _lacks(charts: Charts, chart: int, mean: int) -> bool:
    """Whether that chart's latest offset clearly lacks what a longer mean shows."""
    whole, shared = product(charts, chart, mean, mean), product(charts, chart, mean, chart)
    return shared < whole / 2 and whole - shared > charts.gauges[0].return_sigmas * math.sqrt(max(whole, 0.0))


@helper
def accumulate(charts: Charts, judged: bool) -> float:
    """Add the measured sample to the running means, in which noise cancels. If `judged`, return their misfit."""
    gauges, vectors, sample = charts.gauges[0], charts.vectors, charts.charts[SAMPLE]
    if sample.limit == 0:
        return 0.0
    gauges.energy += gauges.energy_rate * (min(sample.distance / gauges.tolerance, 2 * sample.limit) - gauges.energy)
    worst, damping = _misfit(gauges.energy, sample.usual, gauges.energy_limit), np.float32(damping_of(charts))
    for chart in range(SHORT, CHARTS):
        own, mean = charts.charts[chart], vectors[chart]
        rate = np.float32(own.rate)
        for j in range(len(mean)):
            mean[j] += rate * (damping * vectors[SAMPLE, j] - mean[j]) * np.float32(charts.weight[j] > 0)
        own.distance = _distance(charts, chart, chart) if judged else 0.0
        worst = max(worst, _chart_misfit(charts, chart))
    # A mean would outlast its cause.
    if worst > 1 and _chart_misfit(charts, LONG) > 1 and _lacks(charts, SHORT, LONG):
        vectors[LONG], charts.charts[LONG].distance = 0, 0.0
        gauges.slack = max(gauges.slack, gauges.return_slack)  # the fault has hidden some drift
    has_returned = (
        worst > 1 and _chart_misfit(charts, worst_mean(charts)) > 1 and _lacks(charts, SAMPLE, worst_mean(charts))
    )
    return min(worst, 1.0) if has_returned else worst * judged


@kernel
def misfit_of_mean(charts: Charts, offset: Floats) -> float:
    """Of a block's mean offset, as the short chart would judge it."""
    for j in range(len(offset)):
        charts.vectors[SPARE, j] = offset[j]
    own = charts.charts[SHORT]
    return _misfit(_distance(charts, SHORT, SPARE) / charts.gauges[0].tolerance, own.usual, own.limit)


@helper
def worst_mean(charts: Charts) -> int:
    return LONG if _chart_misfit(charts, LONG) > _chart_misfit(charts, SHORT) else SHORT


@helper
def write_row(charts: Charts, reference: Reference, row: int, values: Floats) -> None:
    """Keep the measured sample."""
    vectors = charts.vectors
    for j in range(len(values)):
        reference.values[row, j] = values[j]
        reference.lags[row, j] = vectors[SHORT, j] - vectors[SAMPLE, j]
        reference.unvouched[row, j] = vectors[UNVOUCHED, j]


@helper
def name_deviating(charts: Charts, values: Floats, alone: bool, out: Ints) -> None:
    """Write the columns that deviate most from what the others explain, down to a third as much as the worst.

    `alone` says that the sample shows it by itself; otherwise the running means do.
    """
    vectors, scores = charts.vectors, charts.vectors[SPARE]
    chart = SAMPLE if alone else worst_mean(charts)
    limit = math.sqrt(charts.charts[SAMPLE].limit)
    for j in range(len(values)):
        slope, stiffness = pull(charts, vectors[chart], charts.along[chart], j)
        score = abs(slope) / math.sqrt(stiffness) if stiffness > 0 else 0.0
        reach = abs(vectors[SAMPLE, j] + vectors[UNVOUCHED, j]) * vectors[INVERSE_RANGE, j]
        score = max(score, limit * reach) if reach > 1 else score
        scores[j] = min(score, 1e30) if values[j] == values[j] else 0.0
    least = 0.0
    for place in range(len(out)):
        worst = np.argmax(scores)
        out[place] = worst if scores[worst] > least else -1
        least, scores[worst] = max(least, scores[worst] / 3), 0.0
