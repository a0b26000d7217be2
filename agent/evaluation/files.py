"""One table through a trial, with whatever is to be written about it."""

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agent.config.stream import StreamConfig
from agent.errors import InputError
from agent.evaluation.class_map import ClassMap, colour
from agent.evaluation.detection import Detection
from agent.evaluation.output import replacing
from agent.evaluation.score import Score
from agent.evaluation.sheet import Sheet
from agent.evaluation.timeline import Timeline
from agent.evaluation.trial import NONE, Judged, Trial, first_rows
from agent.evaluation.witness import Witness
from agent.ingest.cubes import Cubes
from agent.ingest.table import Table
from agent.messages.events import Event
from agent.messages.predictions import UNKNOWN
from agent.samples import Samples
from agent.text import printable


def events_path(predictions: Path) -> Path:
    return predictions.with_name(f"{predictions.stem}.events.jsonl")


class Run:
    """A trial and what is kept of it."""

    def __init__(self, trial: Trial, charted: bool, sheet: Sheet | None = None, width: int = 0) -> None:
        """With the `width` of a cube, it maps the predictions, and for charts the labels too."""
        self.class_map = ClassMap(width) if width else None
        self.true_map = ClassMap(width) if width and charted else None
        self.trial, self.score, self.detection, self.timeline = trial, Score(), Detection(), Timeline()
        self._charted, self._sheet = charted, sheet
        self.witness: Witness | None = None

    def read(self, rows: Samples | None) -> None:
        """None ends the file."""
        item: Judged | Event
        for item in self.trial.finish() if rows is None else self.trial.read(rows):
            self.score.add(item)
            self.detection.add(item)
            if self._charted:
                self.timeline.add(item)
            if self.witness:
                self.witness.add(item)
            if self.class_map and isinstance(item, Judged):
                self.class_map.add(item.label)
                if self.true_map:
                    self.true_map.add(item.truth)
            if self._sheet:
                self._sheet.add(item, self.trial.classes)


class Evaluation:
    """With `charted`, a frozen model runs beside the real one, and both keep a timeline. `mapped` is for cubes."""

    def __init__(
        self,
        table: Table | Cubes,
        config: StreamConfig,
        labelled: int | None,
        with_label: Callable[[Samples], Samples] | None,
        predictions: Path | None,
        advance: Callable[[float], None],
        *,
        charted: bool,
        mapped: bool,
    ) -> None:
        config = table.suited(config)
        self.table, self.labelled, self.config = table, labelled, config
        # A label from the command line says what to learn, and is no truth to score against by itself.
        shown = first_rows(labelled) if labelled is not None else first_rows(sys.maxsize) if with_label else None
        with contextlib.ExitStack() as files:
            paths = (predictions, events_path(predictions)) if predictions else ()
            sheet = Sheet(*(files.enter_context(replacing(path)) for path in paths)) if paths else None
            width = table.pixels if isinstance(table, Cubes) and (mapped or charted) else 0
            same_mode = bool(with_label) or isinstance(table, Cubes)  # a scene is taken under one lamp
            self.run = Run(Trial(config, shown, same_mode=same_mode), charted, sheet, width)
            self.run.witness = Witness(self.run.trial, config) if charted else None
            self.frozen = Run(Trial(config, shown, frozen=True, same_mode=same_mode), charted) if charted else None
            for rows in table:
                self._read(with_label(rows) if with_label else rows)
                advance(table.progress)
            self._read(None)
        self.summary = self.run.trial.pipeline.summary()

    def _read(self, rows: Samples | None) -> None:
        try:
            self.run.read(rows)
            if self.frozen:
                self.frozen.read(rows)
        except InputError as error:
            raise InputError(f"{self.table.name}: {error}") from None

    def figures(self) -> dict[str, Any]:
        score, counts = self.run.score, self.run.trial.pipeline.counts
        return {
            "file": printable(self.table.name),
            "samples": score.samples,
            "features": len(self.table.features),
            "scored": score.scored,
            "accuracy": score.accuracy,
            "nearest_accuracy": score.nearest_accuracy,
            "unknown_share": score.unknown_share,
            "recall": score.recall(self.run.trial.classes),
            "detection": self.run.detection.figures(),
            "self_labelling": self._self_labels,
            "smooth": self.summary.smooth,
            "swaps": score.swaps,
            "events": dict(score.events),
            "duplicate_rows": counts.duplicate,
            "late_rows": counts.late,
            "retimed_rows": counts.retimed,
            "ignored_columns": list(self.table.left_out),
        }

    def colours(self) -> dict[str, str]:
        """Those of the maps, by class."""
        codes = {code for each in (self.run.class_map, self.run.true_map) if each for code in each.codes} - {NONE}
        named = sorted((self.run.trial.classes[code], code) for code in codes)
        return {name: f"#{colour(code).hex()}" for name, code in (*named, (UNKNOWN, NONE))}

    @property
    def _self_labels(self) -> bool:
        return self.config.model != "forest" and self.config.learner.method != "none"

    def remarks(self) -> list[str]:
        """What a reader of the figures should know about the file."""
        counts, summary = self.run.trial.pipeline.counts, self.summary
        how = (
            "give a label image with --labels"
            if isinstance(self.table, Cubes)
            else "give the first rows a class in a `label` column"
        )
        remarks = {
            f"{counts.duplicate:,} rows repeat an earlier row, and count once": counts.duplicate,
            f"{counts.late:,} rows came after their period had closed: sort the file by time": counts.late,
            f"{counts.retimed:,} rows are dated 1970, and were given the time of the row before": counts.retimed,
            f"{summary.labels_ignored:,} labels were over the limit on classes": summary.labels_ignored,
            "self-labelling was off: the configured model learns from labels only": not self._self_labels,
            "the stream is smooth, so it was classified by its labelled samples, and self-labels widened the range": (
                summary.smooth
            ),
            "the stream had yet to see its whole range, so its limits were still wide": summary.learning_range,
            f"nothing was learned: {how}, or add --label": not summary.classes,
            "nothing was scored: no row after the labelled ones has a label": summary.classes
            and not self.run.score.scored,
        }
        return [remark for remark, applies in remarks.items() if applies]
