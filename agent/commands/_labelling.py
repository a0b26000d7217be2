"""`--labels`, `--label`, `--from` and `--to`, for the commands that read a file."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agent.commands._operating import TIME_HELP, F, moment_of
from agent.errors import InputError

if TYPE_CHECKING:
    from agent.ingest.cubes import Cubes
    from agent.ingest.table import Table
    from agent.samples import Samples


def labelling_options(command: F) -> F:
    for option in (
        click.option("--to", "end", metavar="TIME", help="A date includes its whole day. Default: the file's end."),
        click.option("--from", "start", metavar="TIME", help=f"Default: the file's start. {TIME_HELP}"),
        click.option("--label", help="The class of the samples from --from to --to that have no label in the file."),
        click.option(
            "--labels",
            "label_images",
            multiple=True,
            type=Path,
            metavar="IMAGE",
            help="A cube's label image, ENVI or PNG. Once for each cube.",
        ),
    ):
        command = option(command)
    return command


def labeller(
    table: "Table | Cubes", timezone: str, label: str | None, start: str | None, end: str | None
) -> Callable[["Samples"], "Samples"] | None:
    """What gives the table's samples that label, or None if there is no label to give."""
    import msgspec

    from agent.ingest.values import clean_label

    label = clean_label(label)
    if (start or end) and label is None:
        raise InputError("--from and --to say which samples get --label: add it")
    if (start or end) and not table.timed:
        raise InputError(f"{table.name} has no time column, so --from and --to cannot apply")
    first = moment_of(start, timezone).timestamp() if start else -math.inf
    last = moment_of(end, timezone, end=True).timestamp() if end else math.inf

    def with_label(samples: "Samples") -> "Samples":
        outside = ((samples.times < first) | (samples.times > last)).tolist()
        own = samples.labels or [None] * len(samples)
        labels = [name or (None if skip else label) for name, skip in zip(own, outside, strict=True)]
        return msgspec.structs.replace(samples, labels=labels)

    return None if label is None else with_label
