"""The section for a file: its story, and how its predictions compare with its labels."""

from base64 import b64encode
from typing import NamedTuple

from markupsafe import Markup

from agent.evaluation import timeline as sums
from agent.evaluation.files import Evaluation, Run
from agent.evaluation.report.axis import Axis
from agent.evaluation.report.page import change_tiles, render, story_parts
from agent.evaluation.report.plot import Frame, Plot
from agent.evaluation.trial import FROZEN_LABELS, NONE
from agent.messages.predictions import UNKNOWN
from agent.stream.story import mean_of

_MOST_CLASSES = 30  # in the confusion matrix


class Cell(NamedTuple):
    samples: int
    share: float
    is_right: bool


class Confusion(NamedTuple):
    columns: list[str]
    rows: dict[str, list[Cell]]
    left_out: int  # classes


def _confusion(run: Run) -> Confusion:
    names, score, sizes = [*run.trial.classes, UNKNOWN], run.score, run.score.class_sizes()
    given = {label for _, label in score.confusion} - {NONE}
    shown = sorted({*sizes, *given}, key=lambda code: -sizes[code])[:_MOST_CLASSES]
    truths = sorted(shown, key=names.__getitem__)
    labels = [*(code for code in truths if code in given or code not in score.untaught), NONE]
    rows = {
        names[truth]: [
            Cell(count := score.confusion[truth, label], count / sizes[truth], label == score.right_label(truth))
            for label in labels
        ]
        for truth in truths
        if sizes[truth]
    }
    return Confusion([names[code] for code in labels], rows, len(sizes) - len(rows))


def _has_choice(run: Run) -> bool:
    """With one class, the nearest is always that one, and its accuracy only says how common the class is."""
    return bool(run.score.scored) and len({label for _, label in run.score.confusion} - {NONE}) > 1


def _tiles(run: Run, frozen: Run) -> dict[str, str]:
    score, found = run.score, run.detection.figures()
    tiles = (
        ("Accuracy", score.scored, f"{score.accuracy:.1%}"),
        ("By nearest class", _has_choice(run) and score.unknown_share, f"{score.nearest_accuracy:.1%}"),
        ("Frozen model", _has_choice(run), f"{frozen.score.nearest_accuracy:.1%}"),
        ("Unknown", score.unknown_share > 0, f"{score.unknown_share:.1%}"),
        ("Swaps", score.swaps, f"{score.swaps:,}"),
        ("Faults found", found["faults"], "{found:,} of {faults:,}".format_map(found)),
        ("F1", found["faults"], f"{found['f1']:.2f}"),
    )
    return {name: text for name, has_something_to_say, text in tiles if has_something_to_say}


def _plots(run: Run, frozen: Run, axis: Axis, frame: Frame) -> list[Plot]:
    ours, places = run.timeline, axis.of_seqs(run.timeline.seqs)
    accuracy, certainty = Plot.of_shares("Accuracy", frame), Plot.of_shares("Certainty", frame)
    accuracy.columns(places, (ours.sums[sums.SCORED] == 0).astype(float), "unscored")
    if _has_choice(run):
        accuracy.line(places, frozen.timeline.curve(sums.NEAREST_RIGHT, sums.SCORED), "frozen")
        accuracy.line(places, ours.curve(sums.NEAREST_RIGHT, sums.SCORED), "nearest")
    accuracy.line(places, ours.curve(sums.RIGHT, sums.SCORED), "ours")
    certainty.line(places, ours.curve(sums.CERTAINTY, sums.SAMPLES), "ours")
    for plot in accuracy, certainty:
        plot.rules([axis.of_seq(swap.seq) for swap in ours.swaps], "swap")
    return [accuracy, certainty] if run.score.scored else [certainty]


def _fault_strip(run: Run, axis: Axis, frame: Frame) -> Plot:
    strip, timeline = Plot("true fault", frame, 0, 1), run.timeline
    shares = mean_of(timeline.sums[sums.FAULT], timeline.sums[sums.SAMPLES])
    strip.columns(axis.of_seqs(timeline.seqs), shares, "wrong")
    return strip


def _class_maps(run: Run) -> dict[str, str]:
    maps = {"Predicted": run.class_map, "Label image, with black for no label": run.true_map}
    return {
        title: b64encode(each.png()).decode()
        for title, each in maps.items()
        if each and (each is run.class_map or each.codes != {NONE})
    }


def file_section(evaluation: Evaluation) -> Markup:
    run, frozen = evaluation.run, evaluation.frozen
    assert frozen is not None and run.witness is not None
    if not run.score.samples:
        return render("empty_file.html", evaluation=evaluation)
    story = run.witness.story([swap.seq for swap in run.timeline.swaps])
    parts = story_parts(story, evaluation.config, evaluation.colours())
    axis, frame = parts["axis"], parts["frame"]
    if parts["happenings"] and run.score.untaught:
        overview = parts["happenings"].overview
        overview.strips.append(_fault_strip(run, axis, overview.frame))
    return render(
        "file.html",
        name=evaluation.table.path.name,
        evaluation=evaluation,
        tiles=_tiles(run, frozen) | change_tiles(story),
        class_maps=_class_maps(run),
        plots=_plots(run, frozen, axis, frame),
        has_choice=_has_choice(run),
        frozen_labels=FROZEN_LABELS,
        confusion=_confusion(run),
        **parts,
    )
