"""Each command as a user runs it, start-up included, at the usual size of its job and at ten times that."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import reuse_decision
from benchmarks.speed.daemon_rig import row, show
from benchmarks.speed.files import DRIFTGATE, timed, write_ltown
from tests.harness.brokers import Mosquitto
from tests.harness.daemon import PLANT, Daemon
from tests.harness.probe import Probe

SIMULATOR = (sys.executable, "-m", "firmware_sim")
ROWS, HISTORY, ENTRIES = 10_000, 2400, 10
TARGET = "within 10x the row above"


def run(gateway: Daemon, *arguments: object) -> float:
    return timed(*DRIFTGATE, *arguments, "-c", gateway.config_path)[0]


def replay(gateway: Daemon, file: Path, *options: object) -> float:
    return timed(*SIMULATOR, "replay", file, "--rate", 0, *options, "-c", gateway.config_path)[0]


def time_files(folder: Path, broker: Mosquitto, scale: int) -> dict[str, float]:
    count, gateway = scale * ROWS, Daemon(folder, broker.url)
    file = write_ltown(folder / "export.csv", count)
    return {
        f"`train`, {count:,} rows of 29": run(gateway, "train", "plant", file),
        f"`driftgate-sim replay`, {count:,} rows of 29": replay(gateway, file),
    }


def time_label(folder: Path, broker: Mosquitto, scale: int) -> dict[str, float]:
    """Early samples get the label, so that the whole history is gone through again."""
    count = scale * HISTORY
    file = write_ltown(folder / "export.csv", count)
    first, last = pd.read_csv(file, nrows=70)["time"][[60, 69]]
    label = ("label", "plant", "burst", "--from", first, "--to", last)
    gateway = Daemon(folder, broker.url, f"{PLANT}history = {count}\n")
    with gateway, Probe(broker.config, ["driftgate/gw/plant/prediction"]) as probe:
        replay(gateway, file, "--labelled", 50)
        probe.wait("plant/prediction", count)
        running = run(gateway, *label)
        gateway.stop()
    what = f"`label`, back over {count:,} samples"
    return {f"{what}, through the daemon": running, f"{what}, with no daemon": run(gateway, *label)}


def time_pool(folder: Path, broker: Mosquitto, scale: int) -> dict[str, float]:
    """The export has a labelled stay in each mode, and one more mode is trained elsewhere to be imported."""
    entries = scale * ENTRIES
    plant = reuse_decision.Plant(features=29, modes=entries + 1)

    def trained(name: str, modes: range) -> tuple[Daemon, float]:
        room = f"pool.max_entries = {entries + 1}\npool.max_bytes = {(entries + 1) << 20}\n"
        gateway = Daemon(folder / name, broker.url, PLANT + room)
        stays = [plant.samples(mode, 2 * reuse_decision.SPELL, labelled=True) for mode in modes]
        tables = [pd.DataFrame(stay.values.round(3), columns=stay.features).assign(label=stay.labels) for stay in stays]
        pd.concat(tables).to_csv(folder / "export.csv", index=False)
        return gateway, run(gateway, "train", "plant", folder / "export.csv")

    other, _ = trained("other", range(entries, entries + 1))
    run(other, "pool", "export", "plant", "mode-1", folder / "other.model")
    gateway, training = trained("gateway", range(entries))
    commands = {
        "list": (),
        "show": ("mode-1",),
        "export": ("mode-1", folder / "first.model"),
        "import": (folder / "other.model",),
    }
    return {
        f"`train`, an export with {entries} modes": training,
        **{
            f"`pool {name}`, {entries} entries": run(gateway, "pool", name, "plant", *rest)
            for name, rest in commands.items()
        },
        f"A recall from {entries} entries, worker running": float(
            np.median(reuse_decision.recall("knn", 29, entries).seconds)
        ),
    }


def time_generate(folder: Path, _broker: Mosquitto, scale: int) -> dict[str, float]:
    command = (*SIMULATOR, "generate", "ltown-burst", "--count", scale, "--out", folder)
    return {f"`driftgate-sim generate`, {365 * scale:,} days by the hour": timed(*command)[0]}


def measure() -> list[dict[str, object]]:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        timed(*DRIFTGATE, "evaluate", write_ltown(Path(scratch, "warm.csv"), 1000))  # warms the caches
        for job in time_files, time_label, time_pool, time_generate:
            times = []
            for scale in 1, 10:
                folder = Path(scratch, f"{job.__name__}-{scale}")
                with Mosquitto(folder) as broker:
                    times.append(job(folder, broker, scale).items())
            for usual, tenfold in zip(*times, strict=True):
                rows += [row(*usual, "s"), row(*tenfold, "s", target=TARGET)]
    return rows


if __name__ == "__main__":
    show(measure())
