"""Runs commands on the stored state while no daemon does."""

import msgspec

from agent.daemon.entries import Request
from agent.daemon.gateway import Gateway
from agent.daemon.runner import Runner
from agent.errors import StateError
from agent.messages.commands import Command, Response
from agent.messages.topics import Leaf
from agent.worker.inline import run_job


def run_command(gateway: Gateway, stream: str, command: Command) -> Response:
    """Events that it causes wait in the outbox for the daemon's next start."""
    runner = gateway.runner(stream)
    if runner is None:
        raise StateError(f"there is no room for stream {stream}; raise limits.streams")
    finish(gateway, runner)
    runner.responses = []
    gateway.submit(runner, Request(msgspec.json.encode(command)))
    finish(gateway, runner)
    if runner.responses:
        return msgspec.json.decode(runner.responses[-1], type=Response)
    raise StateError(runner.notices[-1] if runner.notices else "the command got no answer")


def finish(gateway: Gateway, runner: Runner) -> list[tuple[Leaf, bytes]]:
    """Do and commit all that the stream has to do, with no worker, and return the messages that came of it."""
    messages = []
    while True:
        messages += [message for _, parcel in gateway.journal.parcels for message in parcel.messages]
        gateway.commit(online=False)
        if (job := runner.pipeline.job) is not None:
            if not runner.answer(run_job(job)):
                return messages
        elif runner.has_backlog:
            runner.catch_up()
        else:
            return messages
        gateway.touch(runner)
