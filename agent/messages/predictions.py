"""What a stream says about its samples and about itself."""

from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta

from agent.messages.changes import OpenChanges
from agent.messages.events import Deviating, Missing, Reason
from agent.messages.labels import LabelCheck

UNKNOWN = "unknown"

Time = Annotated[datetime | None, Meta(description="The sample's time, in UTC.")]
Label = Annotated[str, Meta(description="A class, or `unknown`.")]
ModelName = Annotated[str | None, Meta(description="The pool entry that the model came from. Null with no model.")]
EchoedId = Annotated[str | int | None, Meta(description="The reading's `id`, if it had one.")]
WhyUnknown = Annotated[Reason | None, Meta(description="Why the label is `unknown`.")]


class Prediction(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One sample, as judged before anything was learned from it."""

    seq: Annotated[int, Meta(description="Counts the stream's samples from 0, with no gaps.")]
    ts: Time
    label: Label
    nearest: Annotated[str | None, Meta(description="The best class, even for `unknown`. Null with no model.")]
    certainty: Annotated[float, Meta(ge=0, le=1, description="Higher means more often right.")]
    learned: Annotated[bool, Meta(description="Whether the model learned from the sample.")]
    model: ModelName
    id: EchoedId = None
    reason: WhyUnknown = None
    deviating: Deviating = ()
    missing: Missing = ()
    coverage: Annotated[float | None, Meta(description="Only for a thin period: its share of the usual readings.")] = (
        None
    )


class LinePrediction(msgspec.Struct, frozen=True, omit_defaults=True):
    """One camera line, with an item per pixel in each array."""

    seq: Annotated[int, Meta(description="The first pixel's number. Each pixel counts as a sample.")]
    ts: Time
    labels: Annotated[list[str], Meta(description="A class, or `unknown`.")]
    nearest: Annotated[list[str | None], Meta(description="The best class, even for `unknown`.")]
    certainty: Annotated[list[float], Meta(description="In 0..1. Higher means more often right.")]
    model: ModelName
    id: EchoedId = None


class State(msgspec.Struct, frozen=True, omit_defaults=True):
    """The latest sample's label, or a camera line's main one. Sent when it changes."""

    label: Label
    since: Annotated[datetime | None, Meta(description="The time of the first sample in a row with this label.")]
    seq: Annotated[int, Meta(description="That sample's number.")]
    model: ModelName
    reason: WhyUnknown = None
    deviating: Deviating = ()
    changes: OpenChanges = ()


class StreamSummary(msgspec.Struct, frozen=True, kw_only=True):
    """How a stream stands."""

    samples: Annotated[int, Meta(description="Samples so far, which is the next `seq`.")] = 0
    model: ModelName = None
    classes: Annotated[tuple[str, ...], Meta(description="The classes that the model knows.")] = ()
    features: Annotated[int, Meta(description="How many sensors are in use.")] = 0
    label: Annotated[str | None, Meta(description="The latest sample's label.")] = None
    since: Annotated[datetime | None, Meta(description="Since when it has had that label.")] = None
    certainty: Annotated[float | None, Meta(description="The latest sample's certainty.")] = None
    alarm: Annotated[str | None, Meta(description="The alarm class that the stream is in.")] = None
    unknown: Annotated[bool, Meta(description="Whether a spell of `unknown` is under way.")] = False
    changes: OpenChanges = ()
    far_drifted: Annotated[
        tuple[str, ...], Meta(description="Sensors that drift has carried far from their labelled state.")
    ] = ()
    signatures_fault: Annotated[str | None, Meta(description="What is wrong with the `signatures` file.")] = None
    needs_labels: Annotated[bool, Meta(description="Whether no model fits.")] = False
    learning_range: Annotated[
        bool, Meta(description="Whether it has seen too little to know its range, and so keeps wide limits.")
    ] = False
    smooth: Annotated[
        bool, Meta(description="Whether consecutive samples are alike, so that the labelled ones classify.")
    ] = False
    frozen: Annotated[bool, Meta(description="Whether self-labelling is switched off.")] = False
    suspects: Annotated[tuple[str, ...], Meta(description="Sensors that seem to have stepped or stuck.")] = ()
    pool_size: Annotated[int, Meta(description="Entries in the pool.")] = 0
    margin: Annotated[float | None, Meta(description="The gap between the closest classes, in noise widths.")] = None
    drift: Annotated[float | None, Meta(description="Drift per 100 samples, in noise widths.")] = None
    margin_closing: Annotated[bool, Meta(description="Whether drift is too fast for the margin.")] = False
    labels_ignored: Annotated[int, Meta(description="Labels not learned, because of the limit on classes.")] = 0
    labels: Annotated[LabelCheck | None, Meta(description="Whether the labels are enough. Null with no model.")] = None
