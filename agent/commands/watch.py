"""`driftgate watch`: predictions and events as they are published."""

import contextlib
import sys
from typing import TYPE_CHECKING

import click

from agent.commands._fleet import EVERY, Scope, scope_options, topic_level

if TYPE_CHECKING:
    from agent.commands._feed import Feed


@click.command("watch")
@click.argument("streams", nargs=-1, metavar="[STREAM]...")
@scope_options
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON per prediction, event and new state.")
def command(scope: Scope, streams: tuple[str, ...], as_json: bool) -> None:
    """Show predictions and events live, until Ctrl-C.

    A terminal gets a table that updates. A pipe or a file gets a line for each.
    """
    from agent.commands._feed import Feed

    names = sorted({topic_level(stream, "stream") for stream in streams}) or [EVERY]
    with contextlib.suppress(KeyboardInterrupt), contextlib.closing(Feed(scope, names)) as feed:
        if sys.stdout.isatty() and not as_json:
            from agent.commands._watch_view import show_live

            show_live(feed)
        else:
            _print_lines(feed, as_json)


def _print_lines(feed: "Feed", as_json: bool) -> None:
    import json

    told = ""
    while True:
        if lines := [json.dumps(item.flat()) if as_json else item.line() for item in feed.take()]:
            click.echo("\n".join(lines))
        if feed.condition != told:
            click.echo(told := feed.condition, err=True)
