"""The default config on recorded data, beside its peers: python -m benchmarks.recorded DATA_FOLDER"""

from pathlib import Path

import click
import numpy as np

from agent.evaluation.run import default_config, evaluate_arrays
from agent.messages.events import UnknownStarted
from benchmarks import recordings
from benchmarks.recorded_peers import CLASSIFIERS, DETECTORS
from benchmarks.recordings import Recording
from benchmarks.running import in_parallel, markdown_table

LATER_STARTS = (1 / 7, 1 / 3, 1 / 2)  # of a healthy file
BRIEF_LABELS, BRIEF_ROWS, BRIEF_STARTS = (50, 300, 1500), 7000, 24  # of the office, which has a row a minute
_MONTH = 30.44 * 86400


def alarms(recording: Recording, sensitivity: str, peers: bool) -> tuple[dict[str, np.ndarray], float]:
    """Each contender's alarms after the labelled rows, and driftgate's `unknown_started` events a month."""
    result = evaluate_arrays(*recording, config=default_config(sensitivity=sensitivity))
    found = {"driftgate": result.label[recording.labelled :] == "unknown"}
    events = sum(isinstance(event, UnknownStarted) and event.seq >= recording.labelled for event in result.events)
    months = np.ptp(recording.times[recording.labelled :]) / _MONTH
    return found | {name: detect(recording) for name, detect in DETECTORS.items() if peers}, events / months


def fault_row(folder: Path, name: str, sensitivity: str, peers: bool, jobs: int) -> dict[str, str]:
    files, row = recordings.faults(folder, name), {"Set": f"`{name}`"}
    runs = [found for found, _ in in_parallel(name, alarms, [(each, sensitivity, peers) for each in files], jobs)]
    fault = np.concatenate([each.labels[each.labelled :] != "normal" for each in files])
    windows = np.cumsum(np.diff(fault, prepend=False) & fault)
    for contender in runs[0]:
        alarm = np.concatenate([found[contender] for found in runs])
        score = f"{2 * (alarm & fault).sum() / (alarm.sum() + fault.sum()):.2f}"
        if name.startswith("nab"):  # its windows are wider than its faults
            score = f"{len(set(windows[alarm & fault]))} of {windows.max()}"
        row[contender] = f"{score}, {alarm[~fault].mean():.1%}"
    return row


def healthy_row(folder: Path, name: str, sensitivity: str, peers: bool, jobs: int) -> dict[str, str]:
    def run(skip: float, peers: bool) -> list[tuple[dict[str, np.ndarray], float]]:
        files = recordings.named(folder, name, recordings.HEALTHY[name], skip)
        return in_parallel(name, alarms, [(each, sensitivity, peers) for each in files], jobs)

    def worst(runs: list[tuple[dict[str, np.ndarray], float]], contender: str) -> str:
        return f"{max(found[contender].mean() for found, _ in runs):.1%}"

    runs = run(0, peers)
    return {
        "File": f"`{name}`",
        "driftgate": worst(runs, "driftgate"),
        "Its events a month": f"{np.mean([monthly for _, monthly in runs]):,.1f}",
        "From later starts": ", ".join(worst(run(skip, False), "driftgate") for skip in LATER_STARTS),
    } | {contender: worst(runs, contender) for contender in DETECTORS if peers}


def brief_row(folder: Path, labelled: int, sensitivity: str, jobs: int) -> dict[str, str]:
    pieces = recordings.pieces(folder, "office_temp_hum", labelled, BRIEF_ROWS, BRIEF_STARTS)
    runs = in_parallel("Starts", alarms, [(each, sensitivity, False) for each in pieces], jobs)
    shares = np.array([found["driftgate"].mean() for found, _ in runs])
    row = {"Labels": f"{labelled:,}", "Mean": f"{shares.mean():.1%}", "Worst": f"{shares.max():.0%}"}
    return row | {"Starts over 5%": f"{(shares > 0.05).sum()} of {len(shares)}"}


def class_row(folder: Path, name: str, labelled: int, sensitivity: str) -> dict[str, str]:
    [recording] = recordings.named(folder, name, labelled)
    result, truth = (
        evaluate_arrays(*recording, config=default_config(sensitivity=sensitivity)),
        recording.labels[labelled:],
    )
    right, sure = result.nearest[labelled:] == truth, result.certainty[labelled:] > 0.9
    shares = {"`label`": (result.label[labelled:] == truth).mean(), "`nearest`": right.mean()}
    shares |= {contender: (classify(recording) == truth).mean() for contender, classify in CLASSIFIERS.items()}
    row = {"Set, labels": f"`{name}`, {labelled:,}"} | {key: f"{share:.1%}" for key, share in shares.items()}
    return row | {
        "`certainty` over 0.9": f"{sure.mean():.0%}" + (f", {right[sure].mean():.0%} right" if sure.any() else "")
    }


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--sensitivity", type=click.Choice(["low", "normal", "high"]), default="normal")
@click.option("--peers/--no-peers", default=True, help="The detectors take most of the time.")
@click.option("--jobs", default=-1, help="Processes; all cores by default.")
def main(folder: Path, sensitivity: str, peers: bool, jobs: int) -> None:
    print("F1 or windows found, and the share of normal samples flagged:")
    print(markdown_table([fault_row(folder, name, sensitivity, peers, jobs) for name in recordings.FAULTS]), flush=True)
    print("\nThe share of samples flagged; of several streams, the worst:")
    print(
        markdown_table([healthy_row(folder, name, sensitivity, peers, jobs) for name in recordings.HEALTHY]), flush=True
    )
    print("\nThe same for the office, from starts all over the file:")
    print(markdown_table([brief_row(folder, labelled, sensitivity, jobs) for labelled in BRIEF_LABELS]), flush=True)
    print("\nThe share of right classes:")
    print(
        markdown_table(
            in_parallel("Classes", class_row, [(folder, *each, sensitivity) for each in recordings.CLASSES], jobs)
        )
    )


if __name__ == "__main__":
    main()
