"""`driftgate unlabel`."""

from pathlib import Path

import click

from agent.commands._config import config_option
from agent.commands._operating import Target, span_options


@click.command()
@click.argument("stream")
@span_options
@config_option
def command(stream: str, start: str, end: str | None, config_path: Path) -> None:
    """Take back wrong labels, and all that was learned from them."""
    target = Target(config_path, stream)
    target.order("unlabel", **target.span(start, end))
