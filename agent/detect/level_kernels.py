"""How the level follows a steady stream, and how far it is in doubt after time in which it could not."""

from agent.compiled import helper
from agent.detect.chart_kernels import damping_of, product, worst_mean
from agent.detect.metric_kernels import project
from agent.detect.state import CHANGE, LEVERAGE, MOST_SLACK, OWN, SAMPLE, SPARE, Charts

_ONSET = 1.5  # times the tracker's memory: the first part of a spell, which gives its change a direction
_GAP = 5  # times the longest recent interval
_SHORTEST_GAP = 86400.0  # seconds, so that a restart or a bursty sender changes no prediction


@helper
def step_of_level(charts: Charts, rate: float, unlearned: int) -> bool:
    """Leave in `vectors[SPARE]` how far the level should follow the measured sample. Return False for not at all.

    After `unlearned` new samples it follows only across the change that they began with, so that the stream is found
    where it is expected once that is over.
    """
    gauges, vectors, step = charts.gauges[0], charts.vectors, charts.vectors[SPARE]
    kept, size, damping = OWN, 1.0, damping_of(charts)
    if unlearned:
        kept, damping, mean = CHANGE, 1.0, vectors[worst_mean(charts)]
        for j in range(len(step) if unlearned * rate < _ONSET else 0):
            vectors[CHANGE, j] += (mean[j] - vectors[CHANGE, j]) / unlearned
        project(charts.directions, vectors[CHANGE], charts.along[LEVERAGE])
        shared, whole = product(charts, SAMPLE, CHANGE, SAMPLE), product(charts, SAMPLE, CHANGE, CHANGE)
        size = shared / whole if whole > 0 else 0.0
        across = product(charts, SAMPLE, SAMPLE, SAMPLE) - size * shared
        if not (across < min(2 * charts.charts[SAMPLE].limit, 1e9) and size * shared < 1e6):  # or rounding hides it
            return False
    elif gauges.slack > 0:
        gain = gauges.slack / (1 + gauges.slack)  # of a Kalman filter
        gauges.slack, rate = gain if gain > rate else 0.0, max(gain, rate)
    for j in range(len(step)):
        step[j] = rate * damping * (vectors[SAMPLE, j] - size * vectors[kept, j]) if charts.weight[j] > 0 else 0.0
    return True


@helper
def mind_the_gap(charts: Charts, time: float) -> None:
    gauges = charts.gauges[0]
    if time != time:
        return
    elapsed = time - gauges.last_time if gauges.last_time else 0.0
    if gauges.interval > 0 and elapsed > max(_GAP * gauges.interval, _SHORTEST_GAP):
        gauges.slack = min(gauges.slack + gauges.drift_variance * elapsed / gauges.interval, MOST_SLACK)
    if elapsed > 0:
        gauges.interval = max(0.98 * gauges.interval, min(elapsed, _GAP * gauges.interval) or elapsed)
    gauges.last_time = time
