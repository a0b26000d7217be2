"""`driftgate train`: the file runs through a stream of its own here, and the models go to the real one as imports."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agent.commands._config import config_option
from agent.commands._label_view import label_lines
from agent.commands._labelling import labeller, labelling_options
from agent.commands._operating import Target, accepted
from agent.errors import InputError
from agent.text import printable

if TYPE_CHECKING:
    from agent.ingest.references import Frames
    from agent.messages.commands import Command, Response
    from agent.stream.outputs import Output
    from agent.stream.stream import Stream


@click.command()
@click.argument("stream")
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(dir_okay=False, path_type=Path))
@labelling_options
@config_option
def command(
    stream: str,
    files: tuple[Path, ...],
    label_images: tuple[Path, ...],
    label: str | None,
    start: str | None,
    end: str | None,
    config_path: Path,
) -> None:
    """Commission a stream from an export, as CSV or .xlsx, or from ENVI cubes. Tables are joined by time.

    The file is aggregated as the stream's readings are. Samples after the labelled ones are self-labelled, which
    brings the model up to the file's end. With --label, the whole file is one operating mode. Models that the stream
    had stay in its pool. Of cubes, up to 1,000 labelled pixels of each class are drawn, as one mode.
    """
    from agent.ingest.cubes import Cubes, are_cubes
    from agent.ingest.draw import shuffled_draw
    from agent.ingest.table import Table, samples_of, summary
    from agent.learn.adaptive_kernels import LEAST_LABELS
    from agent.messages.commands import PoolExport, PoolList
    from agent.stream.stream import Stream

    target = Target(config_path, stream)
    table: Table | Cubes
    if cubes := are_cubes(files, label_images):
        if not (label or label_images):
            raise InputError("a cube holds no labels: add --labels IMAGE, or --label NAME if it shows one material")
        table = Cubes(files, label_images, target.settings, _references_taken(target))
        read, chunks = table.summary(), iter(table)
    else:
        table = Table(files, target.settings)
        read, chunks = summary(table, target.settings), samples_of(table, target.settings)
    click.echo("\n".join(map(printable, read)))
    with_label = labeller(table, target.settings.timezone, label, start, end)
    trainee, labels = Stream(stream, target.settings), Counter[str | None]()
    chunks = map(with_label, chunks) if with_label else chunks
    for samples in shuffled_draw(chunks) if cubes else chunks:
        labels.update(samples.labels or [None] * len(samples))
        _finish(trainee, trainee.feed(samples, same_mode=cubes or with_label is not None))
    total, labelled = labels.total(), labels.total() - labels.pop(None, 0)
    if labelled < LEAST_LABELS:
        fix = "widen --from and --to" if start or end else "use a longer export" if label else "add --label normal"
        fix = "label more pixels" if cubes else fix
        raise InputError(
            f"{labelled} of the {total} samples in {table.name} have a label, and {LEAST_LABELS} must: {fix}"
        )

    counts = ", ".join(f"{name} {count}" for name, count in labels.items())
    click.echo(printable(f"trained on {total} samples of {len(trainee.features)} sensors, labelled {counts}"))
    # The latest mode goes first, and is the only one that must find room in the pool.
    for entry in sorted(_ask(trainee, PoolList(id=0)).entries, key=lambda entry: not entry.in_use):
        try:
            target.order("pool_import", file=_ask(trainee, PoolExport(id=0, model=entry.name)).file, use=entry.in_use)
        except InputError as error:
            if entry.in_use:
                raise
            click.echo(f"left out an earlier mode of the file: {error}", err=True)
    standing = trainee.summary()
    if standing.labels:
        click.echo("\n".join(map(printable, label_lines(standing.labels))))
    if standing.signatures_fault:
        click.echo(printable(standing.signatures_fault), err=True)
    if standing.unknown:
        click.echo("the file's last samples are unknown to the model: label them too, or expect `unknown`")


def _references_taken(target: Target) -> "Frames":
    """The model has to learn in the units that the stream's lines will have."""
    from agent.ingest.references import Frames
    from agent.records import unpack

    try:
        return unpack(target.ask("reference_show", file=True).file or b"", Frames)
    except InputError:  # the stream takes no raw lines, or is a device's that has yet to be heard
        return {}


def _finish(trainee: "Stream", outputs: Iterable["Output"]) -> list["Output"]:
    from agent.worker.inline import run_job

    outputs = list(outputs)
    while trainee.job is not None:
        outputs += trainee.answer(run_job(trainee.job))
    return outputs


def _ask(trainee: "Stream", request: "Command") -> "Response":
    from agent.messages.commands import Response

    [response] = (out for out in _finish(trainee, trainee.command(request)) if isinstance(out, Response))
    return accepted(response)
