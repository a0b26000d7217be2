"""`driftgate evaluate`: the daemon's pipeline over files."""

import contextlib
import gc
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from agent.commands._labelling import labeller, labelling_options
from agent.commands._score_view import score_lines
from agent.errors import ConfigError, InputError
from agent.text import printable

if TYPE_CHECKING:
    from agent.config.stream import StreamConfig

_PATH = click.Path(path_type=Path, readable=False)
_STEPS = 1000


@click.command()
@click.argument("files", nargs=-1, required=True, type=_PATH, metavar="FILE...")
@click.option(
    "--labelled",
    type=click.IntRange(min=0),
    metavar="N",
    help="Hide the labels after the first N rows from the learner, and use them only for the score.",
)
@labelling_options
@click.option("--join", is_flag=True, help="Join the files by time, and evaluate them as one.")
@click.option("--sensitivity", type=click.Choice(["low", "normal", "high"]), help="In place of the config's.")
@click.option("--predictions", type=_PATH, metavar="DIR", help="Write each file's predictions and events to DIR.")
@click.option("--class-map", type=_PATH, metavar="FILE.png", help="Write a cube's predictions as a picture.")
@click.option("--report", type=_PATH, metavar="FILE.html", help="Write a page of the sensors, changes and scores.")
@click.option("-c", "--config", "config_path", type=_PATH, metavar="FILE", help="Use a stream's settings.")
@click.option("--stream", metavar="NAME", help="Which stream of the config, if it has several.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each file.")
def command(
    files: tuple[Path, ...],
    labelled: int | None,
    label_images: tuple[Path, ...],
    label: str | None,
    start: str | None,
    end: str | None,
    join: bool,
    sensitivity: str | None,
    predictions: Path | None,
    class_map: Path | None,
    report: Path | None,
    config_path: Path | None,
    stream: str | None,
    as_json: bool,
) -> None:
    """Run the daemon's pipeline over CSV, .xlsx or ENVI files, each from a fresh state, and score it."""
    with _long_lived():
        from agent.evaluation.files import Evaluation, events_path
        from agent.evaluation.output import replacing
        from agent.ingest.cubes import Cubes, are_cubes
        from agent.ingest.table import Table, summary

    config = _stream_config(config_path, stream)
    if sensitivity:
        config = msgspec.structs.replace(config, sensitivity=sensitivity)
    groups = [files] if join else [(file,) for file in files]
    if not (cubes := are_cubes(files, label_images)) and class_map:
        raise InputError(f"--class-map is for ENVI cubes, and {files[0]} has no .hdr file beside it")
    sheets = [predictions / _sheet_name(group[0], cubes) if predictions else None for group in groups]
    maps = [class_map or (sheet.with_suffix(".classes.png") if cubes and sheet else None) for sheet in sheets]
    outputs = (*sheets, *(sheet and events_path(sheet) for sheet in sheets), *maps, report)
    _check_outputs((*files, *label_images), [path for path in outputs if path])
    accuracies, sections = [], []
    for index, (group, sheet, map_path) in enumerate(zip(groups, sheets, maps, strict=True)):
        table = Cubes(group, label_images[index : index + len(group)], config) if cubes else Table(group, config)
        read = list(map(printable, table.summary() if isinstance(table, Cubes) else summary(table, config)))
        if not as_json:
            click.echo("\n".join(read))
        with_label = labeller(table, config.timezone, label, start, end)
        with _progress(group[0]) as advance:
            evaluation = Evaluation(
                table, config, labelled, with_label, sheet, advance, charted=bool(report), mapped=bool(map_path)
            )
        figures = evaluation.figures()
        if map_path and evaluation.run.class_map:
            with replacing(map_path, binary=True) as picture:
                picture.write(evaluation.run.class_map.png())
            figures |= {"class_map": printable(str(map_path)), "colours": evaluation.colours()}
        if as_json:
            click.echo(msgspec.json.encode(figures | {"read": read}))
        else:
            click.echo("\n".join(map(printable, score_lines(figures))))
        for remark in evaluation.remarks():
            click.echo(printable(f"  note: {remark}"), err=as_json)
        if fault := evaluation.summary.signatures_fault:
            click.echo(printable(fault), err=True)
        accuracies += [figures["accuracy"]] * bool(figures["scored"])
        if report:  # drawn at once, so that only one file's readings are ever held
            from agent.evaluation.report.scores import file_section

            sections.append(file_section(evaluation))
    if len(accuracies) > 1 and not as_json:
        mean = sum(accuracies) / len(accuracies)
        click.echo(f"mean accuracy {mean:.4f} over {len(accuracies)} files, lowest {min(accuracies):.4f}")
    if report:
        from agent.evaluation.report.page import page

        with replacing(report) as html:
            html.write(page("driftgate evaluation", sections))


@contextlib.contextmanager
def _long_lived() -> Iterator[None]:
    """Modules never become garbage, and searching them for it again and again is much of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _sheet_name(file: Path, is_cube: bool) -> str:
    return f"{file.stem}.csv" if is_cube or file.suffix.lower() in (".xlsx", ".xlsm") else file.name


def _stream_config(path: Path | None, name: str | None) -> "StreamConfig":
    if path is None:
        from agent.evaluation.run import default_config

        if name is not None:
            raise click.UsageError("--stream names a stream of a config: add -c FILE")
        return default_config()
    from agent.config.load import load_config

    streams = load_config(path).streams
    if name is None and len(streams) == 1:
        return next(iter(streams.values()))
    if name is None or name not in streams:
        raise ConfigError(f"{path}: choose one of its streams with --stream: {', '.join(streams)}")
    return streams[name]


def _check_outputs(inputs: tuple[Path, ...], outputs: list[Path]) -> None:
    written = Counter(path.resolve() for path in outputs)
    for path in inputs:
        if path.resolve() in written:
            raise InputError(f"{path} would be overwritten: write the output somewhere else")
    for path, count in written.items():
        if count > 1:
            raise InputError(f"{path} would be written {count} times: give the files different names")


@contextlib.contextmanager
def _progress(file: Path) -> Iterator[Callable[[float], None]]:
    label = printable(file.name)
    with click.progressbar(length=_STEPS, label=label, file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
        yield lambda share: bar.update(round(share * _STEPS) - bar.pos)
