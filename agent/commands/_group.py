"""What `driftgate` and `driftgate-sim` share."""

import sys
from typing import Any

import click

from agent.errors import DriftgateError


class PlainFaults(click.Group):
    """Shows a fault that the user can fix as one line, not as a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DriftgateError as error:
            click.echo(f"{self.name}: {error}", err=True)
            sys.exit(error.exit_code)
