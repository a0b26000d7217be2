"""The field case: only "normal" is labelled, for 50 days, and a leak starts at an unseen place."""

import click
import numpy as np

from agent.evaluation.run import evaluate_arrays
from agent.messages.events import UnknownStarted
from benchmarks import streams
from benchmarks.running import in_parallel, markdown_table
from firmware_sim.series import Series

LABELLED_DAYS = 50
LEAK_DAYS = 63
FEW_SEEDS = streams.UNTOUCHED_SEEDS[::5][:12]  # for the cases that need hydraulic runs of their own
GROWTH = (100, 190)


def watch(series: Series, seed: int, loggers: int) -> tuple[np.ndarray, np.ndarray]:
    """The share of each day that is `unknown`, and the times of `unknown_started`, in days at a sample's end."""
    per_day = len(series.values) // streams.DAYS
    columns = np.sort(np.random.default_rng(seed).permutation(len(series.features))[:loggers])
    labels = np.full(len(series.values), "normal")
    result = evaluate_arrays(series.values[:, columns], labels, LABELLED_DAYS * per_day, series.times)
    started = np.array([event.seq + 1 for event in result.events if isinstance(event, UnknownStarted)]) / per_day
    return (result.label == "unknown").reshape(-1, per_day).mean(1), started[started > 1]


def quiet_year(seed: int, loggers: int, hourly: bool, bias_walk: float) -> tuple[int, float]:
    unknown, started = watch(streams.quiet_stream(seed, hourly=hourly, bias_walk=bias_walk), seed, loggers)
    return int((started > LABELLED_DAYS).sum()), unknown[LABELLED_DAYS:].mean()


def burst(seed: int, loggers: int, hourly: bool, diameter: float | None = None) -> tuple[float, ...]:
    start = int(np.random.default_rng([seed, 1]).integers(LABELLED_DAYS + 1, 270))
    end = start + LEAK_DAYS
    series, flow = streams.abrupt_leak_stream(seed, start, end, diameter=diameter, hourly=hourly)
    unknown, started = watch(series, seed, loggers)
    delay = min(started[(started > start) & (started <= end)] - start, default=np.inf)
    soon = unknown[start : start + 3].max() > 0.5
    return soon, delay, unknown[start + 3 : end].mean(), unknown[end + 3 :].mean() < 0.1, flow[flow > 0].mean()


def growing(seed: int, hourly: bool) -> tuple[float, float]:
    """Days until the spell that lasts to the end of the growth or beyond, and the leak's flow by then."""
    series, flow = streams.growing_leak_stream(seed, *GROWTH, hourly=hourly)
    unknown, started = watch(series, seed, 29)
    if unknown[GROWTH[1] + 10 : GROWTH[1] + 70].mean() < 0.9:
        return np.inf, np.inf
    day = min(started[started > GROWTH[0]], default=GROWTH[0])
    return day - GROWTH[0], flow.reshape(streams.DAYS, -1).mean(1)[int(day)]


def summary(loggers: int, hourly: bool, jobs: int) -> dict[str, object]:
    seeds = streams.UNTOUCHED_SEEDS[:: 2 if hourly else 1]
    title = f"{loggers}, {'hourly' if hourly else 'daily'}"
    soon, delay, stays, back, _ = np.transpose(in_parallel(title, burst, [(s, loggers, hourly) for s in seeds], jobs))
    row = {
        "Loggers, samples": title,
        "`unknown` in 3 days": f"{soon.mean():.0%}",
        "Median delay of the event": f"{np.median(delay) * 24:.0f} h",
        "Next 60 days `unknown`": f"{stays.mean():.1%}",
        "Normal after the repair": f"{back.mean():.0%}",
    }
    for name, walk in ("Leak-free", 0.0), ("With 2 mm/day bias walk", 0.002):
        alarms, share = np.transpose(in_parallel(name, quiet_year, [(s, loggers, hourly, walk) for s in seeds], jobs))
        row[name] = f"{alarms.mean():.2f} (most {alarms.max():.0f}); {share.mean():.1%} (most {share.max():.1%})"
    return row


def by_size(diameter: float, jobs: int) -> dict[str, object]:
    row = {}
    for loggers in 10, 20, 29:
        calls = [(seed, loggers, False, diameter) for seed in FEW_SEEDS]
        _, delay, stays, _, flow = np.transpose(in_parallel(f"{diameter} mm", burst, calls, jobs))
        row["Hole"], row["Flow"] = f"{diameter} mm", f"{flow.mean():.1f} L/s"
        row[f"{loggers} loggers"] = f"{((delay <= 14) & (stays > 0.7)).sum()} of {len(FEW_SEEDS)}"
    return row


@click.command(help=__doc__)
@click.option("--jobs", default=-1, help="Processes; all cores by default.")
def main(jobs: int) -> None:
    setups = (10, False), (20, False), (29, False), (29, True)
    print(markdown_table([summary(*setup, jobs) for setup in setups]), end="\n\n", flush=True)
    for hourly in False, True:
        days, flow = np.transpose(in_parallel("Growing", growing, [(seed, hourly) for seed in FEW_SEEDS], jobs))
        found = np.isfinite(days)
        print(
            f"Growing leaks, {'hourly' if hourly else 'daily'}: {found.sum()} of {len(found)} found and held,",
            f"after a median {np.median(days[found]):.0f} days, at {np.median(flow[found]):.1f} L/s",
            flush=True,
        )
    print(markdown_table([by_size(diameter, jobs) for diameter in (6, 8, 11)]))


if __name__ == "__main__":
    main()
