"""The `driftgate` command. Each module here defines `command`, and imports what is heavy inside it."""

import importlib
import os
import pkgutil

import click

from agent.commands._group import PlainFaults


class _Commands(PlainFaults):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command


@click.group("driftgate", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="driftgate")
def main() -> None:
    """Classify drifting sensor streams, with no labels after commissioning."""
    # The matrices are small: threads would cost memory, spin while idle, and round differently from run to run.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
