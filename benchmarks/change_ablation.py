"""The change detector with one mechanism off at a time: python -m benchmarks.change_ablation DATA_FOLDER"""

from pathlib import Path

import click
import numpy as np

from agent.evaluation.run import evaluate_arrays
from benchmarks import changes, recordings
from benchmarks.ablation import f1
from benchmarks.mechanisms import CHANGES_OFF, switched_off
from benchmarks.running import in_parallel, markdown_table

_LEAK_COLUMNS = "Bursts within 6 h", "Growing leaks hit", "Misses", "Score"


def measure(name: str | None, folder: Path) -> dict[str, str]:
    with switched_off(name):
        leaks = changes.row_of("", [changes.rebuilt(folder, 1)])
        delays, alarms, _ = zip(*(changes.one_meter(flow, False) for flow in changes.meters(folder)[::3]), strict=True)
        healthy = [recordings.named(folder, each, recordings.HEALTHY[each])[0] for each in ("house", "airquality")]
        unknown = np.mean([1 - evaluate_arrays(*each).accuracy for each in healthy])
        return {
            "Switched off": name or "Nothing",
            **{title: str(leaks[title]).split(",")[0] for title in _LEAK_COLUMNS},
            "Meters: bursts": f"{sum(delay <= 96 for own in delays for delay in own)} of {sum(map(len, delays))}",
            "Meters: reports": str(sum(alarms)),
            "`batadal`": f"{f1(recordings.faults(folder, 'batadal')):.2f}",
            "Healthy, `unknown`": f"{unknown:.1%}",
        }


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--jobs", default=-1, help="Processes; all cores by default.")
def main(folder: Path, jobs: int) -> None:
    print(markdown_table(in_parallel("Ablation", measure, [(name, folder) for name in (None, *CHANGES_OFF)], jobs)))


if __name__ == "__main__":
    main()
