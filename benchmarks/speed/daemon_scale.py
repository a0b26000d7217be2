"""The daemon at a usual size and at ten times that: streams, features, and output left over from an outage."""

import time
from contextlib import closing

from agent.config.load import load_config
from agent.daemon.entries import Readings
from agent.daemon.gateway import Gateway
from agent.daemon.offline import finish
from agent.ingest.message import Message
from agent.ingest.repeats import REMEMBERED
from benchmarks.speed.daemon_rig import LABELLED, as_json, readings, rig, row, show
from benchmarks.speed.daemon_throughput import WINDOW, rate

STREAMS, FEATURES, BACKLOG = 20, 29, 20_000
_PER_ROW = 20  # readings in a row of the journal


def _devices(count):
    tables = f'[streams.plant]\ntopic = "sensors/+"\nmax_devices = {count}\n'
    return tables, [f"sensors/d{number}" for number in range(count)]


def full_streams(count=STREAMS):
    """A stream's memory grows until its history and its memory of repeats are full."""
    tables, topics = _devices(count)
    payloads = as_json(readings(100, first) for first in range(0, REMEMBERED, 100))
    with rig(tables=tables + "batch = true") as bench:
        before = bench.memory_mb()
        bench.load.run([payload for payload in payloads for _ in topics], count, topics)
        return [row(f"Resident memory for each of {count} full streams", (bench.memory_mb() - before) / count, "MB")]


def streams(count, steps=60):
    """A stream takes its share of a group in one call, which costs about as much for one reading as for ten."""
    tables, topics = _devices(count)

    def rounds(first, length):
        return [payload for payload in as_json(readings(length, first)) for _ in topics]

    with rig(tables=tables) as bench:
        first, rows = LABELLED + 40, []
        bench.load.run(rounds(0, first), WINDOW, topics)
        for window, what in (count, "one reading each"), (WINDOW, f"{WINDOW} readings"):
            seconds = bench.load.run(rounds(first, steps), window, topics)
            rows.append(row(f"{count} streams, {what} on the way at once", steps * count / seconds, "/s"))
            first += steps
        rows.append(row(f"{count} streams, resident memory after {first} readings each", bench.memory_mb(), "MB"))
        bench.daemon.kill()
        return [*rows, row(f"{count} streams, start to online after a crash", bench.start_again(), "s")]


def features(count):
    warm_up, payloads = (as_json(readings(*span, sensors=count)) for span in ((1000, 0), (15_000, 1000)))
    return [row(f"One {count}-value reading per message", rate("driftgate", warm_up, payloads, WINDOW), "/s")]


def backlog(count):
    """The predictions are made and committed while there is no daemon, and so nothing sends them."""
    with rig() as bench:
        bench.daemon.stop()
        with closing(Gateway(load_config(bench.daemon.config_path))) as gateway:
            runner, payloads = gateway.runners["plant"], as_json(readings(count))
            for first in range(0, count, _PER_ROW):
                messages = [Message("", payload, time.time()) for payload in payloads[first : first + _PER_ROW]]
                gateway.submit(runner, Readings(messages))
                if first % 1000 == 0:
                    finish(gateway, runner)
            finish(gateway, runner)
        started, start = bench.start_again(), time.perf_counter()
        bench.load.expect(count)
        what = f"{count:,} predictions in the outbox"
        return [row(f"{what}, start to online", started, "s"), row(f"{what}, sent", time.perf_counter() - start, "s")]


def measure():
    sizes = (streams, STREAMS), (features, FEATURES), (backlog, BACKLOG)
    return [item for part, usual in sizes for scale in (1, 10) for item in part(scale * usual)] + full_streams()


if __name__ == "__main__":
    show(measure())
