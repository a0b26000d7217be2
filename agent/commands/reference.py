"""`driftgate reference`."""

import contextlib
import queue
import time
from pathlib import Path

import click

from agent.commands._config import config_option
from agent.commands._operating import Target
from agent.errors import InputError
from agent.messages.commands import MOST_REFERENCE_LINES, REFERENCE_LINES
from agent.text import printable


@click.command()
@click.argument("stream")
@click.argument("shade", type=click.Choice(["white", "dark"]), required=False)
@click.option(
    "--lines",
    type=click.IntRange(1, MOST_REFERENCE_LINES),
    default=REFERENCE_LINES,
    show_default=True,
    help="How many lines to average.",
)
@click.option(
    "--wait",
    type=click.IntRange(1, 3600),
    default=30,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for them.",
)
@click.option("--forget", is_flag=True, help="Go back to the config's file, or to no reference.")
@config_option
def command(stream: str, shade: str | None, lines: int, wait: int, forget: bool, config_path: Path) -> None:
    """Take a camera's white or dark reference from its next lines, or show which are in use.

    First put the white tile under the camera, or close its shutter. Keep it so until the command ends.
    """
    target = Target(config_path, stream)
    if forget and shade is None:
        raise click.UsageError("--forget needs `white` or `dark`")
    if shade is None:
        target.order("reference_show")
    elif forget:
        target.order("reference_forget", of=shade)
    else:
        click.echo(printable(_take(target, shade, lines, wait)))


def _take(target: Target, shade: str, lines: int, wait: int) -> str:
    import msgspec
    from paho.mqtt.client import MQTTMessage

    from agent.messages.faults import ReferenceTaken
    from agent.messages.topics import Topics
    from agent.mqtt import connected

    config, events = target.config, queue.SimpleQueue[MQTTMessage]()
    with connected(config.broker, [Topics(config.gateway).of(target.stream, "event")], events.put):
        response, deadline = target.ask("reference_take", of=shade, lines=lines), time.monotonic() + wait
        try:
            click.echo(printable(response.message))
            while True:
                payload = events.get(timeout=max(deadline - time.monotonic(), 0)).payload
                with contextlib.suppress(ValueError):  # another kind of event
                    if (event := msgspec.json.decode(payload, type=ReferenceTaken)).id == response.id:
                        break
        except (queue.Empty, KeyboardInterrupt):
            target.ask("reference_take", of=shade, lines=0)  # or later lines, of the belt, would make the reference
            raise InputError(
                f"called off before {lines} lines came: see that the daemon runs and the camera sends, or raise --wait"
            ) from None
    if not event.ok:
        raise InputError(printable(event.message))
    return event.message
