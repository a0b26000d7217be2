"""`driftgate run` as a process of its own."""

import subprocess
import sys
from pathlib import Path

from tests.harness.waiting import wait_for

PLANT = '[streams.plant]\ntopic = "sensors/plant"\n'


class Daemon:
    """Gateway `gw`. `tables` is the TOML after [broker]; `top` and `broker` are more keys for those two places."""

    def __init__(self, folder, url, tables=PLANT, *, top="", broker="", gateway="gw"):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config_path = self.folder / "config.toml"
        self.state_dir = self.folder / "state"
        self.config_path.write_text(f'gateway = "{gateway}"\n{top}\n[broker]\nurl = "{url}"\n{broker}\n{tables}')
        self.process = None
        self._log_path = self.folder / "daemon.log"
        self._log_start = 0

    @property
    def log(self):
        """What the latest process has written."""
        return self._log_path.read_bytes()[self._log_start :].decode()

    def start(self, wait=True, prefix=(), **popen):
        with self._log_path.open("ab") as log:
            self._log_start = log.tell()
            command = [*prefix, sys.executable, "-m", "agent", "run", "-c", self.config_path]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **popen)
        if wait:
            self.wait_for_log("online at")
        return self

    def wait_for_log(self, text, times=1):
        def found():
            ended = self.process.poll() is not None
            if self.log.count(text) >= times:
                return True
            assert not ended, f"the daemon exited with {self.process.returncode}:\n{self.log}"
            return False

        wait_for(found, lambda: f"{text!r} in the log:\n{self.log}", timeout=600)  # it may have to compile

    def workers(self):
        """The ids of its child processes."""
        try:
            lists = [path.read_text() for path in Path(f"/proc/{self.process.pid}/task").glob("*/children")]
        except OSError:  # a thread has just ended
            return self.workers() if self.process.poll() is None else []
        return [int(pid) for pid in " ".join(lists).split()]

    def stop(self):
        """Send SIGTERM, and return the exit code."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def cli(self, *arguments, **options):
        """Run another `driftgate` command with this config."""
        command = [sys.executable, "-m", "agent", *map(str, arguments), "-c", self.config_path]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
