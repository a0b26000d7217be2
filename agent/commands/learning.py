"""`driftgate learning`."""

from pathlib import Path

import click

from agent.commands._config import config_option
from agent.commands._operating import TIME_HELP, Target, moment_of


@click.group()
def command() -> None:
    """Freeze, resume or roll back self-labelling."""


@command.command()
@click.argument("stream")
@config_option
def freeze(stream: str, config_path: Path) -> None:
    """Stop self-labelling. Labels are still learned."""
    Target(config_path, stream).order("freeze")


@command.command()
@click.argument("stream")
@config_option
def resume(stream: str, config_path: Path) -> None:
    """Start self-labelling again."""
    Target(config_path, stream).order("resume")


@command.command()
@click.argument("stream")
@click.option("--to", "moment", required=True, metavar="TIME", help=f"The time to go back to. {TIME_HELP}")
@config_option
def rollback(stream: str, moment: str, config_path: Path) -> None:
    """Forget what was self-labelled since a time. Labels are kept."""
    target = Target(config_path, stream)
    target.order("rollback", to=moment_of(moment, target.settings.timezone))
