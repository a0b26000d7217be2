"""Recall with no labels, under the default config: `python -m benchmarks.recall [--development]`."""

import argparse
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from agent.config.stream import StreamConfig
from agent.evaluation.run import Result, default_config, evaluate_arrays
from agent.messages.events import ModelReused, ModelTrained, NeedsLabels
from benchmarks import streams
from benchmarks.running import in_parallel, markdown_table

LAMP_SEEDS = range(720, 784)  # for the published figure of `--lamps`, and for nothing else
WITHIN = 10  # samples after a switch
NEVER_LABELLED = 3
DISTINCT = ("corn-notill", "hay-windrowed", "woods")  # most other materials overlap


class Case(NamedTuple):
    values: np.ndarray
    labels: np.ndarray
    times: np.ndarray
    modes: np.ndarray
    labelled: np.ndarray


def schedule(rng: np.random.Generator, taught: int, stay: int, total: int, fourth: bool) -> list[tuple[int, int]]:
    """Three labelled modes in a row, then stays of about that length. The fourth mode, if any, comes once."""
    stays = [(mode, taught) for mode in range(3)]
    while (left := total - sum(length for _, length in stays)) > 0:
        mode = int(rng.choice([mode for mode in range(3) if mode != stays[-1][0]]))
        length = int(stay * rng.uniform(0.7, 1.3))
        stays.append((mode, left if left < length + stay // 2 else length))
    if fourth:
        at = int(rng.integers(4, len(stays) - 1))
        stays[at] = (NEVER_LABELLED, stays[at][1])
    return stays


def valves(seed: int, draw: int, fourth: bool = False, bias_walk: float = 0.0) -> Case:
    """Two years of daily L-Town samples. Each unlabelled stay has its own share of leaky days."""
    rng = np.random.default_rng([seed, draw])
    stays = schedule(rng, 40, 45, 728, fourth)
    shares = [0.5] * 3 + rng.choice([0.0, 0.1, 0.5, 0.9, 1.0], len(stays) - 3).tolist()
    leaky = rng.random(728) < np.repeat(shares, [days for _, days in stays])
    series, modes = streams.mode_stream(seed, stays, leaky, bias_walk=bias_walk)
    return Case(series.values, np.asarray(series.labels), series.times, modes, np.arange(728) < 120)


def walking_valves(seed: int, draw: int) -> Case:
    return valves(seed, draw, bias_walk=0.002)


def fourth_valve(seed: int, draw: int) -> Case:
    return valves(seed, draw, fourth=True)


def lamps(seed: int, draw: int, fourth: bool = False, materials: Sequence[str] | None = None) -> Case:
    """5,000 drifting spectra under three lamps, each labelled for its first 100."""
    stays = schedule(np.random.default_rng([seed, draw]), 100, 400, 5000, fourth)
    series = streams.spectra_stream(100 * seed + draw, stays, materials=materials)
    modes = np.repeat(*zip(*stays, strict=True))
    return Case(series.values, np.asarray(series.labels), series.times, modes, np.arange(5000) < 300)


def fourth_lamp(seed: int, draw: int) -> Case:
    return lamps(seed, draw, fourth=True)


def distinct_lamps(seed: int, draw: int) -> Case:
    return lamps(seed, draw, materials=DISTINCT)


def cost_of_misses(seed: int, draw: int) -> np.ndarray:
    """Switches, those recalled, and for all samples and those after a miss: how many, right, right with one lamp.

    One lamp is the most that recall could give: the same spectra and labels, with no switch.
    """
    case, steady = lamps(seed, draw), streams.spectra_stream(100 * seed + draw)
    result, ceiling = run(case), evaluate_arrays(steady.values, steady.labels, 300, steady.times)
    stays, counted = recalled_stays(case, result)
    missed = np.zeros_like(counted)
    for stay, is_recalled in stays:
        missed[stay] = not is_recalled
    rights = np.array([np.ones_like(counted), result.label == case.labels, ceiling.label == case.labels])
    sums = (rights[:, rows].sum(axis=1) for rows in (counted, counted & missed))
    return np.r_[len(stays), sum(is_recalled for _, is_recalled in stays), *sums]


def many_lamps(seeds: Sequence[int], jobs: int) -> dict[str, object]:
    switches, recalled, *sums = np.sum(
        in_parallel("Lamps", cost_of_misses, [(seed, 0) for seed in seeds], jobs), axis=0
    )
    (count, right, ceiling), (missed, missed_right, missed_ceiling) = sums[:3], sums[3:]
    return {
        "Streams": len(seeds),
        "Switches": switches,
        f"Right model within {WITHIN}": f"{recalled / switches:.1%}",
        "Accuracy": f"{right / count:.3f}",
        "With one lamp": f"{ceiling / count:.3f}",
        "Accuracy after a miss": f"{missed_right / max(missed, 1):.3f}",
        "There with one lamp": f"{missed_ceiling / max(missed, 1):.3f}",
    }


def conflicting(seed: int, draw: int) -> Case:
    """Four classes a step apart along a line. Each mode adds two steps, so a class lands where another was.

    The same reading thus has different labels in different modes, which no single model can give.
    """
    rng = np.random.default_rng([seed, draw])
    modes = np.repeat(*zip(*schedule(rng, 60, 200, 3000, False), strict=True))
    classes, step = rng.integers(4, size=3000), 3 * rng.normal(size=12)
    values = np.outer(classes + 2 * np.array([0, 1, -1])[modes], step) + rng.normal(size=(3000, 12))
    return Case(values, classes.astype(str), np.arange(3000.0), modes, np.arange(3000) < 180)


def run(case: Case, config: StreamConfig | None = None) -> Result:
    return evaluate_arrays(case.values, case.labels, case.labelled, case.times, config=config)


def one_model_accuracy(case: Case, counted: np.ndarray) -> float:
    """The pool's rival: the same learner, taught all modes at once."""
    config = default_config(pool={"block": 10_000})  # a block that never completes
    return float((run(case, config).label == case.labels)[counted].mean())


def recalled_stays(case: Case, result: Result) -> tuple[list[tuple[slice, bool]], np.ndarray]:
    """Each unlabelled stay in a taught mode, with whether its own model came in time. And the samples that count."""
    names = [result.model[np.flatnonzero(case.labelled & (case.modes == mode))[-1]] for mode in range(3)]
    starts = np.flatnonzero(np.diff(case.modes)) + 1
    starts, stays = starts[starts >= case.labelled.sum()], []
    counted = ~case.labelled & (case.modes != NEVER_LABELLED)
    for start, stop in zip(starts, [*starts[1:], None], strict=True):
        counted[start : start + WITHIN] = False
        if (mode := case.modes[start]) != NEVER_LABELLED:
            stays.append(
                (slice(start, stop), result.model[start + WITHIN] == names[mode] and names.count(names[mode]) == 1)
            )
    return stays, counted


def measure(build: Callable[[int, int], Case], seed: int, draw: int) -> dict[str, float]:
    case = build(seed, draw)
    stays, counted = recalled_stays(case, result := run(case))
    fourth = case.modes == NEVER_LABELLED
    return {
        "switches": len(stays),
        "recalled": sum(is_recalled for _, is_recalled in stays),
        "accuracy": float((result.label == case.labels)[counted].mean()),
        "one model": np.nan if fourth.any() else one_model_accuracy(case, counted),
        "unknown": float((result.label[fourth] == "unknown").mean()) if fourth.any() else np.nan,
        "needs labels": sum(isinstance(event, NeedsLabels) for event in result.events),
    }


def lasting_leak(seed: int, draw: int) -> tuple[int, float]:
    """Only `normal` is labelled in three modes. Return the swaps during a leak, and its share called normal."""
    rng = np.random.default_rng([seed, draw])
    start, mode = int(rng.integers(160, 600)), int(rng.integers(3))
    days = np.arange(728)
    series, modes = streams.mode_stream(seed, [(0, 40), (1, 40), (2, 40), (mode, 608)], days >= start)
    result = run(Case(series.values, np.asarray(series.labels), series.times, modes, days < 120))
    swaps = sum(isinstance(event, ModelReused) and event.seq >= start for event in result.events)
    return swaps, float((result.label[start : start + 60] == "normal").mean())


def leak_across_a_switch(seed: int, draw: int, days_before: int) -> float:
    """The same, but the valves change during the leak. Return its share called normal after that."""
    rng = np.random.default_rng([seed, draw])
    switch, (first, second) = int(rng.integers(180, 600)), rng.permutation(3)[:2].tolist()
    days, stays = np.arange(728), [(0, 40), (1, 40), (2, 40), (first, switch - 120), (second, 728 - switch)]
    series, modes = streams.mode_stream(seed, stays, days >= switch - days_before)
    result = run(Case(series.values, np.asarray(series.labels), series.times, modes, days < 120))
    return float((result.label[switch : switch + 60] == "normal").mean())


def gradual_drift(seed: int, draw: int) -> int:
    """The swaps and new modes in 600 days of one mode, with two others in the pool."""
    order = np.random.default_rng([seed, draw]).permutation(3).tolist()
    series, modes = streams.mode_stream(seed, [(order[0], 40), (order[1], 40), (order[2], 648)], bias_walk=0.002)
    result = run(Case(series.values, np.asarray(series.labels), series.times, modes, np.arange(728) < 120))
    return sum(isinstance(event, ModelReused | ModelTrained) and event.seq >= 120 for event in result.events)


CASES = {
    "L-Town valves": valves,
    "The same, biases walking 2 mm a day": walking_valves,
    "The same, with a fourth setting": fourth_valve,
    "Camera lamps": lamps,
    "The same, with a fourth lamp": fourth_lamp,
    "Camera lamps, distinct materials": distinct_lamps,
    "Conflicting modes": conflicting,
}


def summarise(title: str, runs: list[dict[str, float]]) -> dict[str, object]:
    column = {key: np.array([one[key] for one in runs]) for key in runs[0]}
    fourth = not np.isnan(column["unknown"]).all()
    return {
        "Streams": title,
        "Switches": int(column["switches"].sum()),
        f"Right model within {WITHIN}": f"{column['recalled'].sum() / column['switches'].sum():.1%}",
        "Accuracy from then on": f"{column['accuracy'].mean():.3f}",
        "One model for all modes": "" if fourth else f"{column['one model'].mean():.3f}",
        "Fourth mode unknown": f"{column['unknown'].mean():.1%}" if fourth else "",
        "needs_labels per stream": f"{column['needs labels'].mean():.2f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true", help="use the seeds that the policy was developed on")
    parser.add_argument("--schedules", type=int, default=8, help="per seed")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--lamps", type=int, metavar="STREAMS", help="only the camera, on so many streams")
    options = parser.parse_args()
    published = LAMP_SEEDS if options.lamps else streams.REPORT_SEEDS
    seeds = (streams.DEVELOPMENT_SEEDS if options.development else published)[: options.lamps or 3]
    if options.lamps:
        print(markdown_table([many_lamps(seeds, options.jobs)]))
        return
    draws = [(seed, draw) for seed in seeds for draw in range(options.schedules)]

    few, rows = draws[::4], []  # spectra take far longer
    for title, build in CASES.items():
        some = few if build in (lamps, fourth_lamp, distinct_lamps) else draws
        rows.append(summarise(title, in_parallel(title, measure, [(build, *draw) for draw in some], options.jobs)))
    swaps, called_normal = zip(*in_parallel("Lasting leaks", lasting_leak, draws, options.jobs), strict=True)
    calls = [(*draw, days) for draw in draws for days in (0, 20)]
    hidden = in_parallel("Leaks across a switch", leak_across_a_switch, calls, options.jobs)
    changes = in_parallel("Gradual drift", gradual_drift, draws, options.jobs)
    print(markdown_table(rows))
    print(f"\n{len(draws)} lasting leaks: {sum(swaps)} swaps; {np.mean(called_normal):.1%} of 60 days called normal")
    for when, shares in ("on the day of", hidden[::2]), ("20 days before", hidden[1::2]):
        print(f"{len(shares)} leaks that start {when} a switch: {np.mean(shares):.1%} of 60 days called normal")
    print(f"{len(draws)} streams with only gradual drift: {sum(changes)} swaps or new modes")


if __name__ == "__main__":
    main()
