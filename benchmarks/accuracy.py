"""Accuracy of the default config through `evaluate`'s pipeline: python -m benchmarks.accuracy [DATA_FOLDER]"""

from pathlib import Path

import click
import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from agent.evaluation.run import default_config, evaluate_arrays
from benchmarks import cases, streams
from benchmarks.running import in_parallel, markdown_table

LTOWN = {
    "L-Town as in the paper": {},
    "Each sensor's bias walks 2 mm a day": {"bias_walk": 0.002},
    "0.25 m of noise per hourly reading": {"noise": 0.25},
}
SPECTRA_SEEDS = streams.UNTOUCHED_SEEDS[:24]
SKIPS = (0, 300, 600)


def frozen(case: cases.Case) -> float:
    """A 5-NN on standardised features, fitted to the labelled rows."""
    model = make_pipeline(StandardScaler(), KNeighborsClassifier(5))
    model.fit(case.values[: case.labelled], case.labels[: case.labelled])
    return model.score(case.values[case.labelled :], case.labels[case.labelled :])


def simulated(case: cases.Case) -> tuple[float, float, float, np.ndarray]:
    ours = evaluate_arrays(*case)
    every_label = evaluate_arrays(
        *case[:2], config=default_config(learner={"method": "naive", "window": case.labelled})
    )
    supervised = (every_label.label == every_label.truth)[case.labelled :].mean()
    return ours.accuracy, frozen(case), supervised, np.c_[ours.certainty, ours.nearest == ours.truth][case.labelled :]


def public(folder: Path, name: str) -> dict[str, str]:
    runs = [cases.public(folder, name, skip) for skip in (SKIPS if name in cases.SCARGC else SKIPS[:1])]
    ours = [100 * evaluate_arrays(*case).nearest_accuracy for case in runs]
    return {
        "Stream": name,
        "driftgate": f"{ours[0]:.1f}",
        "Later starts": ", ".join(f"{each:.1f}" for each in ours[1:]),
        "Frozen 5-NN": f"{100 * frozen(runs[0]):.1f}",
        "SCARGC": f"{cases.SCARGC[name]:.1f}" if name in cases.SCARGC else "",
    }


@click.command(help=__doc__)
@click.argument("folder", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--jobs", default=-1, help="Processes; all cores by default.")
def main(folder: Path | None, jobs: int) -> None:
    groups = {title: [cases.ltown(seed, **keys) for seed in streams.UNTOUCHED_SEEDS] for title, keys in LTOWN.items()}
    groups["Spectra, 3-4 classes"] = [cases.spectra(seed) for seed in SPECTRA_SEEDS]
    rows, judged = [], []
    for title, group in groups.items():
        ours, still, supervised, pairs = zip(*in_parallel(title, simulated, [(c,) for c in group], jobs), strict=True)
        judged += pairs
        figures = {"Mean": np.mean(ours), "Worst": min(ours), "Frozen 5-NN": np.mean(still)}
        figures["The paper's k-NN, every label"] = np.mean(supervised)
        rows.append({"Case": title, "Streams": len(group)} | {key: f"{value:.3f}" for key, value in figures.items()})
    print(markdown_table(rows), end="\n\n")

    certainty, right = np.vstack(judged).T
    bands = {"under 0.6": 0, "0.6-0.8": 0.6, "0.8-0.95": 0.8, "0.95-0.99": 0.95, "over 0.99": 0.99}
    band = np.digitize(certainty, list(bands.values())) - 1
    shares = {name: f"{right[band == index].mean():.3f}" for index, name in enumerate(bands)}
    print(markdown_table([{"Certainty": "`nearest` is right"} | shares]), end="\n\n")

    if folder:
        names = [*cases.SCARGC, *cases.SENSOR_SETS]
        rows = in_parallel("Public streams", public, [(folder, name) for name in names], jobs)
        print(markdown_table(rows))
        mean = np.mean([float(row["driftgate"]) for row in rows[: len(cases.SCARGC)]])
        print(f"Mean of the first ten: {mean:.1f}; SCARGC {np.mean(list(cases.SCARGC.values())):.1f}")


if __name__ == "__main__":
    main()
