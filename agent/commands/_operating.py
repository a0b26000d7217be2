"""What the commands that act on one stream share."""

import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import click

from agent.errors import InputError
from agent.text import printable

if TYPE_CHECKING:
    from agent.commands._requests import Courier
    from agent.config.stream import StreamConfig
    from agent.messages.commands import Response

F = TypeVar("F", bound=Callable[..., Any])

TIME_HELP = "ISO 8601 or epoch seconds; with no zone, the stream's `timezone`."


def courier_for(config_path: Path) -> "Courier":
    """The one that serves all of the running command's requests."""
    from agent.commands._requests import Courier
    from agent.config.load import load_config

    context = click.get_current_context()
    if __name__ not in context.meta:
        context.meta[__name__] = context.with_resource(closing(Courier(load_config(config_path))))
    return cast(Courier, context.meta[__name__])


def moment_of(text: str, timezone: str, *, end: bool = False) -> datetime:
    """A date alone means its first moment, or as the `end` of a range its last."""
    from zoneinfo import ZoneInfo

    from agent.ingest.times import parse_time

    zone = ZoneInfo(timezone)
    moment = datetime.fromtimestamp(parse_time(text, zone), UTC)
    if end and not text.strip().isdecimal():  # some epoch times, such as 1701011200, would pass for dates
        with suppress(ValueError):
            return datetime.combine(date.fromisoformat(text.strip()), time.max, zone)
    return moment


def span_options(command: F) -> F:
    """`--from` and `--to`, for `Target.span`."""
    start = click.option("--from", "start", required=True, metavar="TIME", help=f"The first sample. {TIME_HELP}")
    end = click.option(
        "--to", "end", metavar="TIME", help="The last sample; a date includes its whole day. Default: the latest."
    )
    return start(end(command))


def accepted(response: "Response") -> "Response":
    if not response.ok:
        raise InputError(printable(response.message))
    return response


class Target:
    """One stream of the gateway that a config describes."""

    def __init__(self, config_path: Path, stream: str) -> None:
        from agent.ingest.routing import Router
        from agent.messages.topics import is_stream_name

        self._courier, self.stream = courier_for(config_path), stream
        self.config = self._courier.config
        streams = self.config.streams
        key = Router(streams).parent(stream)
        if key is None or not is_stream_name(stream):
            raise InputError(f"there is no stream {stream!r}; the config has {', '.join(streams)}")
        self.settings: StreamConfig = streams[key]

    def span(self, start: str, end: str | None) -> dict[str, datetime | None]:
        zone = self.settings.timezone
        return {"from": moment_of(start, zone), "to": None if end is None else moment_of(end, zone, end=True)}

    def ask(self, kind: str, **fields: Any) -> "Response":
        """Raises InputError if the stream refuses."""
        import msgspec

        from agent.messages.commands import Command

        try:
            command = msgspec.convert({"type": kind, "id": uuid.uuid4().hex, **fields}, Command)
        except msgspec.ValidationError as error:
            raise InputError(f"not a valid request: {error}") from None
        return accepted(self._courier.request(self.stream, command))

    def order(self, kind: str, **fields: Any) -> None:
        click.echo(printable(self.ask(kind, **fields).message))
