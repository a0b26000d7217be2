"""What the daemon costs a small board: start-up time, memory, idle CPU, and writes to the SD card."""

import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.speed.daemon_rig import as_json, proc_number, readings, rig, row, show
from tests.harness import plant
from tests.harness.daemon import PLANT
from tests.harness.waiting import wait_for

_BARE_NUMBA = """
import numba, numpy
numba.njit(lambda values: values.sum())(numpy.ones(3))
print(open("/proc/self/status").read().split("VmRSS:")[1].split()[0])
"""


def life_cycle(while_the_worker_idles, while_all_idles, idle_seconds=65):
    """A pool swap, the worker's exit, a quiet minute, and restarts. Two other measurements fill the waits."""
    bare = int(subprocess.check_output([sys.executable, "-c", _BARE_NUMBA])) * 1024 / 1e6
    with rig(tables=PLANT + 'stale_after = "5s"') as bench:
        pid = bench.process.pid
        bench.load.run(as_json(plant.mode_changes(400, sensors=29)), 50)
        bench.daemon.wait_for_log("model_reused")
        peak = sum(proc_number(process, "status", "VmHWM") for process in (pid, *bench.daemon.workers())) * 1024 / 1e6
        others = while_the_worker_idles()
        wait_for(lambda: not bench.daemon.workers(), "the worker to exit")
        bench.daemon.wait_for_log("stale")
        cpu, written, start = bench.cpu_seconds(), bench.bytes_written(), time.monotonic()
        others += while_all_idles()
        time.sleep(max(start + idle_seconds - time.monotonic(), 0))
        jit = "llvmlite" in Path(f"/proc/{pid}/maps").read_text()
        build, most = ("with the JIT", "+15 MB") if jit else ("compiled ahead of time", "60 MB")
        rows = [
            row(f"Resident after a swap, {build}", bench.memory_mb(), "MB", "bare numba", bare, most),
            row(f"Peak of daemon plus worker, {build}", peak, "MB", target="400 MB"),
            row("Idle CPU", 100 * (bench.cpu_seconds() - cpu) / (time.monotonic() - start), "%", target="0.2%"),
            row("Idle disk writes", bench.bytes_written() - written, "bytes", target="none"),
        ]
        starts = []
        for _ in range(5):
            bench.daemon.stop()
            starts.append(bench.start_again())
    started = row(f"Start to online, {build}", statistics.median(starts), "s", target="2 s" if jit else "0.7 s")
    return [*rows, started, *others]


def growth(count=1_000_000, step=50_000):
    """Counted from when the windows, the history and the memory of repeats are full."""
    with rig() as bench:
        bench.load.run(as_json(readings(step)), 500)
        before = bench.memory_mb()
        for first in range(step, step + count, step):
            bench.load.run(as_json(readings(step, first)), 500)
        return [row(f"Growth over {count:,} readings", bench.memory_mb() - before, "MB", target="2 MB")]


def wear(count=25_000):
    """Over several checkpoints. One reading at a time has a commit to itself."""
    with rig() as bench:
        bench.load.run(as_json(readings(1000)), 500)
        before = bench.bytes_written()
        bench.load.latencies(as_json(readings(count, 1000)))
        between = bench.bytes_written()
        bench.load.pace(as_json(readings(count, 1000 + count)), rate=1000)
        return [
            row("Written per 29-value reading, one at a time", (between - before) / count, "bytes"),
            row("Written per 29-value reading, at 1,000 a second", (bench.bytes_written() - between) / count, "bytes"),
        ]


def sparse_wear(count=4):
    """Within a minute the kernel writes out `marks` and the files' metadata, so each reading dirties those again."""
    with rig() as bench:
        bench.load.run(as_json(readings(40_000)), 500)  # the log has reached its full size
        written = 0
        for payload in as_json(readings(count, 40_000)):
            time.sleep(60)
            written -= bench.bytes_written()
            bench.load.latencies([payload])
            written += bench.bytes_written()
        return [row("Written per 29-value reading, at one a minute, without checkpoints", written / count, "bytes")]


def measure():
    with ThreadPoolExecutor() as meanwhile:
        sparse = meanwhile.submit(sparse_wear)
        return life_cycle(wear, growth) + sparse.result()


if __name__ == "__main__":
    show(measure())
