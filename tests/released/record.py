"""How the fixtures here were made: `python -m tests.released.record FOLDER`, in a checkout of the release.

Each archive is a state folder with a stream for every kind of model, two modes in each pool, and output that no
broker has confirmed. Its `published.json` has that output. In `troubled`, one stream is in an `unknown` spell, and
another does without a sensor that has stepped.
"""

import json
import multiprocessing
import os
import signal
import sys
import tarfile
import tempfile
from pathlib import Path

import msgspec

from agent.config.gateway import Config
from agent.daemon.entries import Readings
from agent.daemon.gateway import Gateway
from agent.daemon.offline import finish, run_command
from agent.ingest.message import Message
from agent.messages.commands import PoolExport, PoolList, SensorRezero
from tests.harness import plant

STREAMS = {
    "adaptive": {},
    "forest": {"model": "forest", "pool": {"block": 20}},
    "paper": {"learner": {"method": "c1"}},
    "waiting": {},  # its last readings wait for the worker
}
SAMPLES = 260  # 60 labelled and 40 unlabelled in each of two modes, then 60 more in the second
WAITING = 20


def open_gateway(folder):
    streams = {name: {"topic": name, "alarm": ["leak"], **keys} for name, keys in STREAMS.items()}
    return Gateway(msgspec.convert({"gateway": "gw", "state_dir": str(folder), "streams": streams}, Config))


def submit(gateway, name, readings):
    messages = [Message(name, json.dumps(reading).encode(), plant.START + 1e6) for reading in readings]
    gateway.submit(gateway.runners[name], Readings(messages))


def feed(gateway, name, readings):
    submit(gateway, name, readings)
    return [(leaf, json.loads(data)) for leaf, data in finish(gateway, gateway.runners[name])]


def _live(folder, models, killed):
    gateway, published = open_gateway(folder), {}
    for name in STREAMS:
        messages = feed(gateway, name, plant.mode_changes(200))
        run_command(gateway, name, SensorRezero(id="zero", sensor="s1", offset=0.01))
        entries = run_command(gateway, name, PoolList(id="list")).entries
        if name != "waiting":
            (models / f"{name}.model").write_bytes(run_command(gateway, name, PoolExport(id=1, model="mode-1")).file)
        published[name] = {"messages": messages, "pool": {entry.name: entry.labels for entry in entries}}
    gateway.commit(online=False, checkpoint=True)
    for name in STREAMS:
        published[name]["messages"] += feed(gateway, name, plant.readings(60, first=200, labelled=0, mode=1))
    submit(gateway, "waiting", plant.readings(WAITING, first=SAMPLES, labelled=0))
    gateway.commit(online=False)
    assert gateway.runners["waiting"].pipeline.job is not None
    (folder / "published.json").write_text(json.dumps(published))
    if killed:
        os.kill(os.getpid(), signal.SIGKILL)
    gateway.close()


def with_step(readings):
    for reading in readings:
        reading["values"]["s1"] += 8
    return readings


def _live_troubled(folder):
    gateway = open_gateway(folder)
    feed(gateway, "waiting", plant.readings(200) + plant.readings(40, first=200, labelled=0, mode=1))
    feed(gateway, "adaptive", plant.readings(200) + with_step(plant.readings(40, first=200, labelled=0)))
    gateway.close()


def _archive(folder, path):
    with tarfile.open(path, "w:xz") as archive:
        for file in sorted(Path(folder).iterdir()):
            archive.add(file, file.name)


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(exist_ok=True)
    for ending in "stopped", "killed":
        with tempfile.TemporaryDirectory() as scratch:
            process = multiprocessing.Process(target=_live, args=(Path(scratch), target, ending == "killed"))
            process.start()
            process.join()
            assert process.exitcode == (-signal.SIGKILL if ending == "killed" else 0)
            _archive(scratch, target / f"{ending}.tar.xz")
    with tempfile.TemporaryDirectory() as scratch:
        _live_troubled(Path(scratch))
        _archive(scratch, target / "troubled.tar.xz")
