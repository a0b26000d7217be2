"""`driftgate label`."""

from pathlib import Path

import click

from agent.commands._config import config_option
from agent.commands._operating import Target, span_options


@click.command()
@click.argument("stream")
@click.argument("label")
@span_options
@click.option(
    "--new-mode/--same-mode",
    default=None,
    help="Whether the samples start a new operating mode. Default: yes, if unknown samples get the resting class.",
)
@config_option
def command(stream: str, label: str, start: str, end: str | None, new_mode: bool | None, config_path: Path) -> None:
    """Label recent samples after the fact.

    \b
    That was a leak:         driftgate label ltown leak --from 2026-03-02 --to 2026-03-09
    This is the new normal:  driftgate label ltown normal --from 2026-04-01
    """
    target = Target(config_path, stream)
    target.order("label", label=label, new_mode=new_mode, **target.span(start, end))
