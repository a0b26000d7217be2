"""Runs commands on the stored state while no daemon does."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path

import msgspec

from agent.config.gateway import Config
from agent.daemon.entries import Request, open_parcel
from agent.daemon.gateway import Gateway
from agent.daemon.runner import Runner
from agent.errors import InputError, StateError
from agent.messages.commands import Command, PoolImport, Remove, Response
from agent.messages.topics import Leaf
from agent.store.database import DATABASE, FORMAT
from agent.store.folder import StateFolder
from agent.worker.inline import run_job

_USER_VERSION = slice(60, 64)  # of an SQLite file's header
_ON_DISK = "/var/tmp"  # /tmp is often in RAM


def is_current(folder: Path) -> bool:
    """Whether opening it surely converts nothing. SQLite is not asked, since even its readers make files."""
    try:
        with (folder / DATABASE).open("rb") as file:
            return int.from_bytes(file.read(_USER_VERSION.stop)[_USER_VERSION]) >= FORMAT
    except OSError:
        return False


def open_state(config: Config) -> AbstractContextManager[Gateway]:
    return closing(Gateway(config))


@contextmanager
def open_copy(config: Config) -> Iterator[Gateway]:
    """For reading an earlier release's state, which that release could not open again once it is converted."""
    place = None if "TMPDIR" in os.environ or not os.access(_ON_DISK, os.W_OK) else _ON_DISK
    with ExitStack() as stack:
        with closing(StateFolder(Path(config.state_dir))) as folder:
            try:
                copy = stack.enter_context(tempfile.TemporaryDirectory(prefix="driftgate-", dir=place))
                for path in filter(Path.is_file, folder.path.iterdir()):
                    shutil.copy(path, copy)
            except OSError as error:
                raise StateError(f"cannot copy {folder.path} to read it: {error.strerror}; set TMPDIR") from None
        gateway = Gateway(msgspec.structs.replace(config, state_dir=copy))
        stack.callback(gateway.store.close)
        yield gateway


def run_command(gateway: Gateway, stream: str, command: Command | Remove) -> Response:
    """Events that it causes wait in the outbox for the daemon's next start."""
    is_new = stream not in gateway.runners
    try:
        if isinstance(command, Remove):
            return Response(id=command.id, ok=True, message=gateway.remove(stream))
        # Only a model makes a device's stream ahead of its first reading.
        if is_new and not (isinstance(command, PoolImport) and stream not in gateway.config.streams):
            known = ", ".join(list(gateway.runners)[:20]) or "none yet"
            raise InputError(gateway.dormant.get(stream) or f"there is no stream {stream!r}; the gateway has {known}")
        runner = gateway.runner(stream)
    except InputError as error:
        return Response(id=command.id, ok=False, message=str(error))
    finish(gateway, runner)
    runner.responses = []
    gateway.submit(runner, Request(msgspec.json.encode(command)))
    finish(gateway, runner)
    responses, runner.responses = runner.responses, None
    if is_new and not (responses and responses[-1].ok):
        gateway.discard(stream)
    if responses:
        return responses[-1]
    raise StateError(runner.notices[-1] if runner.notices else "the command got no answer")


def finish(gateway: Gateway, runner: Runner) -> list[tuple[Leaf, bytes]]:
    """Do and commit all that the stream has to do, with no worker, and return the messages that came of it."""
    messages = []
    while True:
        parcels = gateway.journal.parcels  # which the commit may add to
        gateway.commit(online=False)
        for blob, parcel in parcels:
            messages += (parcel or open_parcel(blob.data)).messages
        if (job := runner.pipeline.job) is not None:
            runner.answer(run_job(job))
        elif runner.has_backlog:
            runner.catch_up()
        else:
            return messages
        gateway.touch(runner)
