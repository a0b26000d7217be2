"""How long a pool decision takes with a warm worker and a full pool, and how much memory the worker needs."""

import select
import time
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from agent.config.pool import PoolConfig
from agent.config.stream import StreamConfig
from agent.messages.events import ModelReused
from agent.samples import Samples
from agent.stream.outputs import Output
from agent.stream.stream import Stream
from agent.worker.client import Worker
from benchmarks.running import markdown_table

SPELL = 60  # samples in each stay in a mode
RETURNS = 30


class Plant:
    """Two classes, and modes that each lie somewhere else."""

    def __init__(self, features: int, modes: int) -> None:
        self._rng, self._seq = np.random.default_rng(0), 0
        self._features = tuple(f"x{column}" for column in range(features))
        self._modes = 20 * self._rng.normal(size=(modes, features))
        self._classes = 2 * self._rng.normal(size=(2, features))

    def samples(self, mode: int, count: int, labelled: bool) -> Samples:
        codes = self._rng.integers(2, size=count)
        values = self._modes[mode] + self._classes[codes] + self._rng.normal(size=(count, len(self._features)))
        times, self._seq = self._seq + np.arange(count, dtype=float), self._seq + count
        return Samples(self._features, values, times, ["ab"[code] for code in codes] if labelled else None)


class Recalls(NamedTuple):
    seconds: list[float]  # from the sample that set each off to the swap
    right: int
    entries: int
    worker_mb: float


def recall(model: str, features: int, entries: int) -> Recalls:
    plant, worker, pool = Plant(features, entries), Worker(), PoolConfig(max_entries=entries, max_bytes=2**30)
    stream = Stream("plant", StreamConfig(topic="plant", model=model, pool=pool))

    def feed(samples: Samples) -> list[Output]:
        out = stream.feed(samples)
        while stream.job:
            worker.submit("plant", stream.job)
            while not (answers := worker.poll()):
                select.select([worker], [], [])
            out += stream.answer(answers[0][1])
        return out

    names, seconds, right = [], [], 0
    for mode in range(entries):
        feed(plant.samples(mode, 2 * SPELL, labelled=True))
        feed(plant.samples(mode, SPELL, labelled=False))
        names.append(stream.summary().model)
    feed(plant.samples(0, SPELL, labelled=False))  # a small pool has not needed the worker yet
    for mode in 1 + np.random.default_rng(1).permutation(entries - 1)[:RETURNS]:
        for _ in range(SPELL):
            samples, start = plant.samples(mode, 1, labelled=False), time.perf_counter()
            if any(isinstance(output, ModelReused) for output in feed(samples)):
                seconds.append(time.perf_counter() - start)
        right += stream.summary().model == names[mode]
    peak_kib = int(Path(f"/proc/{worker.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    worker.close()
    return Recalls(seconds, right, stream.summary().pool_size, peak_kib * 1024 / 1e6)


def measure(model: str, features: int, entries: int) -> dict[str, object]:
    made = recall(model, features, entries)
    return {
        "Model": model,
        "Features": features,
        "Entries": made.entries,
        "Recalled": f"{made.right} of {min(RETURNS, entries - 1)}",
        "Median, ms": f"{1000 * np.median(made.seconds):.0f}",
        "Slowest, ms": f"{1000 * max(made.seconds):.0f}",
        "Worker's peak, MB": f"{made.worker_mb:.0f}",
    }


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--entries", type=click.IntRange(2, 1000), default=100)
def main(entries: int) -> None:
    click.echo(markdown_table([measure(*case, entries) for case in (("knn", 29), ("knn", 288), ("forest", 29))]))


if __name__ == "__main__":
    main()
