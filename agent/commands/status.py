"""`driftgate status`: is it working, and does it need me?"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from agent.commands._fleet import Scope, scope_options
from agent.errors import DriftgateError


@contextmanager
def _faults_mean_not_working() -> Iterator[None]:
    """The usual exit code of a fault, 1, would pass for a mere warning."""
    from agent.commands._survey import Verdict

    try:
        yield
    except DriftgateError as error:
        error.exit_code = int(Verdict.NOT_WORKING)
        raise


@click.command("status")
@_faults_mean_not_working()
@scope_options
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON per gateway.")
def command(scope: Scope, as_json: bool) -> None:
    """Say whether the daemon is working, and whether it needs you.

    Exits with 0 if all is well, 1 if something needs attention, and 2 if a gateway is not working or cannot be seen.
    """
    import msgspec

    from agent.commands._status_view import show
    from agent.commands._survey import survey

    reports = survey(scope)
    if not reports:
        raise DriftgateError(f"no gateway has reported to {scope.broker.url}, or its ACL hides driftgate/#")
    if as_json:
        for report in reports:
            judged = {"verdict": report.verdict.name.lower(), "attention": report.attention}
            click.echo(msgspec.json.encode({**msgspec.structs.asdict(report), **judged}))
    else:
        show(reports)
    sys.exit(int(max(report.verdict for report in reports)))
