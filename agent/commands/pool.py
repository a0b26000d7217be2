"""`driftgate pool`."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agent.commands._config import config_option
from agent.commands._operating import Target, courier_for
from agent.text import printable

if TYPE_CHECKING:
    from agent.messages.commands import EntryInfo

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group()
def command() -> None:
    """Manage stored models."""


@command.command("list")
@click.argument("stream", required=False)
@json_option
@config_option
def list_entries(stream: str | None, as_json: bool, config_path: Path) -> None:
    """List the stored models of one stream, or of all. A star marks the one in use."""
    configured = courier_for(config_path).config.streams
    streams = [stream] if stream else [name for name, one in configured.items() if not one.per_device]
    pools = {name: Target(config_path, name).ask("pool_list").entries for name in streams}
    if as_json:
        _print_json(pools)
    elif rows := [{"stream": name, **_facts(entry)} for name, entries in pools.items() for entry in entries]:
        _print_table([list(rows[0]), *(list(row.values()) for row in rows)])
    else:
        click.echo("no stored models" if streams else "name a device's stream, as NAME.device")


@command.command()
@click.argument("stream")
@click.argument("model")
@json_option
@config_option
def show(stream: str, model: str, as_json: bool, config_path: Path) -> None:
    """Describe one stored model, with its meta-features."""
    [entry] = Target(config_path, stream).ask("pool_show", model=model).entries
    if as_json:
        _print_json(entry)
        return
    _print_table([list(fact) for fact in _facts(entry).items()])
    click.echo()
    sensors = zip(entry.features, *entry.meta_features.values(), strict=True)
    rows = ([name, *("-" if value is None else f"{value:.5g}" for value in values)] for name, *values in sensors)
    _print_table([["sensor", *entry.meta_features], *rows])


@command.command()
@click.argument("stream")
@click.argument("model")
@config_option
def remove(stream: str, model: str, config_path: Path) -> None:
    """Delete a stored model that is not in use."""
    Target(config_path, stream).order("pool_remove", model=model)


@command.command()
@click.argument("stream")
@click.argument("model")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Overwrite the file.")
@config_option
def export(stream: str, model: str, file: Path, force: bool, config_path: Path) -> None:
    """Write a stored model to a file."""
    from agent.store.exports import write_model_file

    response = Target(config_path, stream).ask("pool_export", model=model)
    write_model_file(file, response.file or b"", overwrite=force)
    click.echo(printable(f"{response.message} to {file}"))


@command.command("import")
@click.argument("stream")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--use", is_flag=True, help="Swap it in at once. A stream with no model always does.")
@config_option
def import_file(stream: str, file: Path, use: bool, config_path: Path) -> None:
    """Add a model file to the pool."""
    from agent.store.exports import read_model_file

    Target(config_path, stream).order("pool_import", file=read_model_file(file), use=use)


def _facts(entry: "EntryInfo") -> dict[str, str]:
    def day(moment: datetime | None) -> str:
        return f"{moment:%Y-%m-%d}" if moment else "-"

    scores = ("accuracy", "precision", "recall")
    return {
        "model": entry.name + " *" * entry.in_use,
        "kind": entry.kind,
        "created": day(entry.created),
        "last used": "now" if entry.in_use else day(entry.last_used),
        **{score: f"{getattr(entry.metrics, score):.2f}" if entry.metrics else "-" for score in scores},
        "size": f"{entry.size / 1000:.0f} kB",
        "labels": ", ".join(f"{name} {count}" for name, count in entry.labels.items()),
    }


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def _print_json(value: object) -> None:
    import json

    import msgspec

    click.echo(json.dumps(msgspec.to_builtins(value), indent=2))
