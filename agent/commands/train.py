"""`driftgate train`: the file runs through a stream of its own here, and the models go to the real one as imports."""

import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agent.commands._config import config_option
from agent.commands._operating import TIME_HELP, Target
from agent.errors import InputError
from agent.text import printable

if TYPE_CHECKING:
    from agent.messages.commands import Command, Response
    from agent.samples import Samples
    from agent.stream.outputs import Output
    from agent.stream.stream import Stream

_FEWEST_LABELS = 5


@click.command()
@click.argument("stream")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--label", help="The class of the samples from --from to --to that have no label in the file.")
@click.option("--from", "start", metavar="TIME", help=f"Default: the file's start. {TIME_HELP}")
@click.option("--to", "end", metavar="TIME", help="A date includes its whole day. Default: the file's end.")
@config_option
def command(stream: str, file: Path, label: str | None, start: str | None, end: str | None, config_path: Path) -> None:
    """Commission a stream from a CSV export.

    The file is aggregated as the stream's readings are. Samples after the labelled ones are self-labelled, which
    brings the model up to the file's end. With --label, the whole file is one operating mode. Models that the stream
    had stay in its pool.
    """
    from agent.ingest.intake import samples_of
    from agent.ingest.table import Table
    from agent.ingest.values import clean_label
    from agent.messages.commands import PoolExport, PoolList
    from agent.stream.stream import Stream

    target, label = Target(config_path, stream), clean_label(label)
    table = Table(file, target.settings)
    if table.ignored:
        click.echo(
            printable(f"left out these columns, which hold text or row numbers: {', '.join(table.ignored)}"), err=True
        )
    if (start or end) and label is None:
        raise InputError("--from and --to say which samples get --label: add it")
    if (start or end) and not table.timed:
        raise InputError(f"{file} has no time column, so --from and --to cannot apply")
    first = target.moment(start).timestamp() if start else -math.inf
    last = target.moment(end, end=True).timestamp() if end else math.inf

    trainee, labels = Stream(stream, target.settings), Counter[str | None]()
    for samples in samples_of(table, target.settings):
        samples = _with_label(samples, label, first, last)
        labels.update(samples.labels or [None] * len(samples))
        _finish(trainee, trainee.feed(samples, same_mode=label is not None))
    total, labelled = labels.total(), labels.total() - labels.pop(None, 0)
    if labelled < _FEWEST_LABELS:
        fix = "widen --from and --to" if start or end else "use a longer export" if label else "add --label normal"
        raise InputError(f"{labelled} of the {total} samples in {file} have a label, and {_FEWEST_LABELS} must: {fix}")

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
    if trainee.summary().unknown:
        click.echo("the file's last samples are unknown to the model: label them too, or expect `unknown`")


def _with_label(samples: "Samples", label: str | None, first: float, last: float) -> "Samples":
    import msgspec

    if label is None:
        return samples
    outside = ((samples.times < first) | (samples.times > last)).tolist()
    own = samples.labels or [None] * len(samples)
    labels = [name or (None if skip else label) for name, skip in zip(own, outside, strict=True)]
    return msgspec.structs.replace(samples, labels=labels)


def _finish(trainee: "Stream", outputs: Iterable["Output"]) -> list["Output"]:
    from agent.worker.inline import run_job

    outputs = list(outputs)
    while trainee.job is not None:
        outputs += trainee.answer(run_job(trainee.job))
    return outputs


def _ask(trainee: "Stream", request: "Command") -> "Response":
    from agent.messages.commands import Response

    [response] = (out for out in _finish(trainee, trainee.command(request)) if isinstance(out, Response))
    if not response.ok:
        raise InputError(response.message)
    return response
