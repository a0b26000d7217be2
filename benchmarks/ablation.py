"""The default learner with one mechanism off at a time: python -m benchmarks.ablation DATA_FOLDER"""

from pathlib import Path

import click
import numpy as np

from agent.config.learner import LearnerConfig
from agent.learn.adaptive import AdaptiveKnn
from agent.learn.model import KNOWN, NO_LABEL, Rows, Verdicts
from agent.learn.state import Tuning
from benchmarks import cases, streams
from benchmarks.running import in_parallel, markdown_table

WITHOUT = {
    "Nothing": {},
    "Discounted directions": {"rank": 0.0},
    "Noise scaling": {"own_noise": False},
    "Outlier damping": {"outlier_distance": 1e30},
    "Clusters": {"clusters_per_class": 1.0},
    "The neighbours' vote": {"neighbours_vote": False},
    "Common tracking": {"common_rate": 0.0},
    "Its adaptive rate": {"rate_step": 0.0},
    "Momentum": {"common_momentum": 0.0, "own_momentum": 0.0},
    "Season tracking": {"season_rate": 0.0},
    "Tracking per cluster": {"own_rate": 0.0},
    "Caution with many features": {"few_features": 1e9},
    "The trust test": {"safe_dependence": 1e9},
    "The steady watch": {"steady_run": 1e9},
}


def _run(case: cases.Case, tuning: Tuning) -> tuple[Verdicts, np.ndarray]:
    codes = np.unique(case.labels, return_inverse=True)[1].astype(np.int32)
    count = len(codes)
    shown = np.where(np.arange(count) < case.labelled, codes, NO_LABEL).astype(np.int32)
    out, rows = Verdicts.blank(count), Rows(case.values, shown, np.full(count, np.nan))
    AdaptiveKnn(case.values.shape[1], LearnerConfig(), tuning).run(rows, out, 0, count, count + 1)
    return Verdicts(*(array[case.labelled :] for array in out)), codes[case.labelled :]


def measure(name: str, groups: dict[str, list[cases.Case]], leaks: list[cases.Case]) -> dict[str, str]:
    tuning, row = Tuning(**WITHOUT[name]), {"Switched off": name}
    for title, group in groups.items():
        runs = [_run(case, tuning) for case in group]
        row[title] = f"{100 * np.mean([(out.nearest == truth).mean() for out, truth in runs]):.1f}"
    row["Leak days `unknown`"] = (
        f"{100 * np.mean([_run(case, tuning)[0].status[73:133] != KNOWN for case in leaks]):.1f}"
    )
    return row


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--jobs", default=-1, help="Processes; all cores by default.")
def main(folder: Path, jobs: int) -> None:
    seeds = streams.DEVELOPMENT_SEEDS
    groups = {
        "L-Town, bias walk": [cases.ltown(seed, bias_walk=0.002) for seed in seeds],
        "L-Town, noisy": [cases.ltown(seed, noise=0.25) for seed in seeds],
        "Spectra": [cases.spectra(seed) for seed in seeds[:8]],
        "Fast drift": [cases.fast_drift(seed) for seed in seeds[:12]],
        "Nine 2-D": [cases.public(folder, name) for name in cases.SCARGC if name != "keystroke"],
    } | {name: [cases.public(folder, name)] for name in ("keystroke", *cases.SENSOR_SETS)}
    years = [streams.abrupt_leak_stream(seed, 120)[0].values for seed in seeds]
    leaks = [cases.Case(values, np.zeros(len(values)), 50) for values in years]
    print(markdown_table(in_parallel("Ablation", measure, [(name, groups, leaks) for name in WITHOUT], jobs)))


if __name__ == "__main__":
    main()
