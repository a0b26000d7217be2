"""`driftgate remove`."""

import uuid
from pathlib import Path

import click

from agent.commands._config import config_option
from agent.commands._operating import accepted, courier_for
from agent.errors import InputError
from agent.text import printable


@click.command()
@click.argument("stream")
@config_option
def command(stream: str, config_path: Path) -> None:
    """Delete a device's stream, or one that has left the config.

    Its models and history go for good, and its retained messages are cleared. A device that sends again gets a new
    stream.
    """
    from agent.messages.commands import Remove
    from agent.messages.topics import is_stream_name

    if not is_stream_name(stream):
        raise InputError(f"there is no stream {stream[:80]!r}")
    response = accepted(courier_for(config_path).request(stream, Remove(id=uuid.uuid4().hex)))
    click.echo(printable(response.message))
