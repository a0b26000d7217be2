"""One worker process, seen from the daemon: ask it, watch it while it works, end it."""

import contextlib
import mmap
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from threading import Event

from agent.errors import StateError
from agent.jobs import Answer, Job
from agent.records import pack, unpack
from agent.worker import frames

_WATCH_SECONDS = 0.05
# Thread pools cost memory, and would take the cores that the daemon needs.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def resident_bytes(pid: int) -> int:
    """0 for a process that is gone."""
    try:
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * mmap.PAGESIZE
    except OSError:
        return 0


class WorkerFailed(Exception):
    """Says why, in words for the log. The process cannot be asked again."""


class WorkerProcess:
    def __init__(self) -> None:
        self._link, theirs = socket.socketpair()
        self._link.settimeout(_WATCH_SECONDS)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "agent.worker"],  # -P: import nothing from the current folder
                stdin=theirs.fileno(),
                env=os.environ | _ONE_THREAD,
                process_group=0,  # Ctrl-C is for the daemon, which then ends this process
            )
        self.pid = self._process.pid

    def ask(self, job: Job, timeout: float, memory_mb: int, cancelled: Event) -> Answer:
        deadline = time.monotonic() + timeout

        def watch() -> None:
            if cancelled.is_set():
                raise WorkerFailed("the daemon is stopping")
            if time.monotonic() > deadline:
                raise WorkerFailed(f"the worker gave no answer within {timeout:g} s")
            # An address-space limit would not do: BLAS reserves far more than it touches.
            if resident_bytes(self.pid) > memory_mb << 20:
                raise WorkerFailed(f"the worker needed more than {memory_mb} MB of memory")

        try:
            frames.send(self._link, pack(job), watch)
            answer = unpack(frames.receive(self._link, watch), Answer)
        except (ConnectionError, StateError) as error:
            raise WorkerFailed(self._cause_of_death()) from error
        if answer.error is not None:
            raise WorkerFailed(f"the worker failed with {answer.error}")
        return answer

    def end(self) -> None:
        """The process keeps no state, so there is nothing to wait for."""
        self._process.kill()
        self._process.wait()
        self._link.close()

    def _cause_of_death(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        match self._process.returncode:
            case None:
                return "the worker sent a damaged answer"
            case -9:
                return "the worker was killed, perhaps for lack of memory"
            case status if status < 0:
                return f"the worker was killed by signal {-status}"
            case status:
                return f"the worker exited with status {status}"
