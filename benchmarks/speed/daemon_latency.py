"""From a reading to its prediction through Mosquitto, beside a bare echo plus one fsync."""

import itertools
import os
import struct
import time

import numpy as np

from benchmarks.speed.daemon_rig import as_json, readings, rig, row, show
from tests.harness.daemon import PLANT
from tests.harness.probe import Probe

RATE = 10
PIXELS, BANDS = 640, 288
CAMERA = PLANT + f'format = "float32"\nbands = {BANDS}\nlabel_topic = "labels/plant"'


def fsync_latency(file):
    """Milliseconds for the cheapest durable write: one page of an existing file."""
    page, start = os.urandom(4096), time.perf_counter()
    os.pwrite(file.fileno(), page, 0)
    os.fdatasync(file.fileno())
    return 1000 * (time.perf_counter() - start)


def slow_readings(count=600):
    """The three take turns within each tenth of a second, so that a slow spell of the disk falls on both sides."""
    with rig() as ours, rig("echo") as echo, (echo.folder / "probe").open("wb", buffering=0) as file:
        for bench in ours, echo:
            bench.load.run(as_json(readings(200)), 1)
        fsync_latency(file)
        steps = (
            lambda payload: ours.load.latencies([payload])[0],
            lambda payload: echo.load.latencies([payload])[0],
            lambda _: fsync_latency(file),
        )
        taken, start = [], time.perf_counter()
        for payload, step in itertools.product(as_json(readings(count, first=200)), steps):
            time.sleep(max(start + (len(taken) + 1) / (RATE * len(steps)) - time.perf_counter(), 0))
            taken.append(step(payload))
    daemon, echoed, synced = np.reshape(taken, (count, len(steps))).T
    return [
        row(
            f"Reading to prediction at {RATE} a second, p{share}",
            np.percentile(daemon, share),
            "ms",
            "paho echo + one fsync",
            np.percentile(echoed + synced, share),
            "within 2 ms" if share == 99 else None,
        )
        for share in (50, 99)
    ]


def camera_lines(count=300):
    """Two lamps are commissioned. The measured lines then run across a return to the first lamp."""
    chance = np.random.default_rng(0)
    materials, lamps = chance.uniform(0.2, 0.8, (2, BANDS)), [1, np.linspace(0.5, 1.5, BANDS)]
    ids = iter(range(10**9))

    def line(lamp, material=None):
        kinds = np.arange(PIXELS) // 40 % 2 if material is None else np.full(PIXELS // 8, material)
        pixels = materials[kinds] * lamps[lamp] + chance.normal(0, 0.01, (len(kinds), BANDS))
        return struct.pack("<Qd", next(ids), 0) + pixels.astype("<f4").tobytes()

    with rig(tables=CAMERA) as bench, Probe(bench.broker.config, ["driftgate/gw/plant/event"]) as probe:
        for lamp in (0, 1):
            for material in (0, 1):
                probe.publish("labels/plant", f"material-{material}".encode())
                bench.load.run([line(lamp, material)], 1)
            probe.publish("labels/plant", b"")
            bench.load.run([line(lamp) for _ in range(5)], 1)
        steady = count / bench.load.run([line(1) for _ in range(count)], 4)
        swaps = len([event for event in probe.received("plant/event") if event["type"] == "model_reused"])
        latencies = bench.load.latencies([line(number < count // 2) for number in range(count)])
        probe.wait("plant/event", swaps + 1, where=lambda event: event["type"] == "model_reused")
    what = f"Raw lines of {PIXELS} pixels x {BANDS} bands"
    return [
        row(what, steady, "lines/s"),
        row(f"{what}, p99 across a swap", np.percentile(latencies, 99), "ms"),
        row(f"{what}, the slowest across a swap", latencies.max(), "ms"),
    ]


def measure():
    return slow_readings() + camera_lines()


if __name__ == "__main__":
    show(measure())
