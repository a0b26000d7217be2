"""The default model with one mechanism off at a time: python -m benchmarks.ablation DATA_FOLDER"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import click
import numpy as np

from agent.detect.changes.level import Level
from agent.evaluation.run import evaluate_arrays
from benchmarks import cases, recall, recordings, streams
from benchmarks.mechanisms import OFF, switched_off
from benchmarks.recordings import Recording
from benchmarks.running import in_parallel, markdown_table


def f1(group: list[Recording]) -> float:
    alarm = np.concatenate([(evaluate_arrays(*each).label == "unknown")[each.labelled :] for each in group])
    fault = np.concatenate([each.labels[each.labelled :] != "normal" for each in group])
    return 2 * (alarm & fault).sum() / (alarm.sum() + fault.sum())


def by_label(group: list[Recording]) -> float:
    return np.mean([evaluate_arrays(*each).accuracy for each in group])


def by_nearest(group: list[cases.Case]) -> float:
    return np.mean([evaluate_arrays(*each).nearest_accuracy for each in group])


def across_switches(group: list[recall.Case]) -> float:
    return np.mean([recall.run(each).accuracy for each in group])


def leak(seed: int, growing: bool) -> Recording:
    series, _ = streams.growing_leak_stream(seed) if growing else streams.abrupt_leak_stream(seed, 120, 183)
    return Recording(series.values, series.labels, 50, series.times)


def columns(folder: Path) -> dict[str, Callable[[], float]]:
    seeds = streams.DEVELOPMENT_SEEDS
    healthy = [recordings.named(folder, name, recordings.HEALTHY[name])[0] for name in ("house", "office_temp_hum")]
    rooms = [*recordings.named(folder, "occupancy", 1440), *recordings.named(folder, "room_count", 1500)]
    public = [cases.public(folder, name) for name in ("1CSurr", "2CHT", "keystroke")]
    return {
        "`skab`": partial(f1, recordings.faults(folder, "skab")[::3]),
        "`tep`": partial(f1, recordings.faults(folder, "tep")[1::5]),
        "Healthy": partial(by_label, healthy),
        "Brief": partial(by_label, recordings.pieces(folder, "office_temp_hum", 50, 4000, 6)),
        "Rooms": partial(by_label, rooms),
        "Leaks": partial(f1, [*(leak(seed, False) for seed in seeds[:4]), leak(0, True), leak(2, True)]),
        "Noisy": partial(by_nearest, [cases.ltown(seed, noise=0.25) for seed in seeds[:6]]),
        "Spectra": partial(by_nearest, [cases.spectra(seed) for seed in seeds[:2]]),
        "Souza": partial(by_nearest, public),
        "Valves": partial(across_switches, [recall.walking_valves(seed, 0) for seed in seeds[:2]]),
    }


def measure(name: str | None, scores: dict[str, Callable[[], float]]) -> dict[str, str]:
    with switched_off(name), mock.patch.object(Level, "refit"):  # no change is found, as it would stand in for some
        return {"Switched off": name or "Nothing"} | {title: f"{100 * score():.1f}" for title, score in scores.items()}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--jobs", default=-1, help="Processes; all cores by default.")
def main(folder: Path, jobs: int) -> None:
    scores = columns(folder)
    print(markdown_table(in_parallel("Ablation", measure, [(name, scores) for name in (None, *OFF)], jobs)))


if __name__ == "__main__":
    main()
