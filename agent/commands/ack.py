"""`driftgate ack`."""

from pathlib import Path

import click

from agent.commands._config import config_option
from agent.commands._operating import Target


@click.command()
@click.argument("stream")
@click.argument("change", type=click.IntRange(0))
@config_option
def command(stream: str, change: int, config_path: Path) -> None:
    """Say that a change is known, so that samples are no longer `unknown` for it.

    It is taken off the readings before they are classified, and stays listed until it ends.
    """
    Target(config_path, stream).order("ack", change=change)
