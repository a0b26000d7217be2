"""What `<stream>/event` carries about the plant and its model."""

import re
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

Reason = Literal["no_model", "novel", "too_few_sensors"]
Cause = Literal["unknown", "errors"]

Since = Annotated[datetime | None, Meta(description="The time of the first sample of the spell.")]
Deviating = Annotated[tuple[str, ...], Meta(description="The sensors that deviate most, worst first.")]
Missing = Annotated[tuple[str, ...], Meta(description="The sensors that gave no usable value.")]
EntryName = Annotated[str, Meta(description="The pool entry that the model in use came from.")]
Sensor = Annotated[str, Meta(description="The sensor's feature name.")]


def snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


class Event(msgspec.Struct, frozen=True, kw_only=True, tag_field="type", tag=snake_case):
    """Anything published on `<stream>/event`."""


class SampleEvent(Event, frozen=True, kw_only=True):
    """An event that one sample set off."""

    seq: Annotated[int, Meta(description="The sample that set it off.")]
    ts: Annotated[datetime | None, Meta(description="That sample's time.")]


class AlarmStarted(SampleEvent, frozen=True, kw_only=True):
    """The stream entered a class on its `alarm` list."""

    label: Annotated[str, Meta(description="The alarm class.")]


class AlarmEnded(SampleEvent, frozen=True, kw_only=True):
    """The stream left an alarm class for another, or the labels behind the alarm were taken back.

    `unknown` does not end an alarm.
    """

    label: Annotated[str, Meta(description="The alarm class.")]
    since: Since


class UnknownStarted(SampleEvent, frozen=True, kw_only=True):
    """Enough samples were `unknown` to rule out a stray one."""

    since: Since
    reason: Annotated[Reason, Meta(description="Why the samples are `unknown`.")]
    deviating: Deviating = ()
    missing: Missing = ()


class UnknownEnded(SampleEvent, frozen=True, kw_only=True):
    """The samples have labels again."""

    since: Since
    label: Annotated[str, Meta(description="The class that the stream is in now.")]


class Drift(SampleEvent, frozen=True, kw_only=True):
    """Most of the latest block surprised the model, so the pool is searched."""

    model: EntryName
    cause: Annotated[Cause, Meta(description="Unknown samples, or labels that it got wrong.")]


class ModelReused(SampleEvent, frozen=True, kw_only=True):
    """A stored model was swapped in."""

    model: EntryName
    previous: Annotated[str | None, Meta(description="The entry that was in use before.")]
    distance: Annotated[
        float | None, Meta(description="Between the block's meta-features and the entry's. Null after a command.")
    ] = None


class ModelTrained(SampleEvent, frozen=True, kw_only=True):
    """A new model was made from labels, and has an entry in the pool."""

    model: EntryName
    previous: Annotated[str | None, Meta(description="The entry that was in use before.")]
    classes: Annotated[tuple[str, ...], Meta(description="The classes that it knows so far.")]


class NeedsLabels(SampleEvent, frozen=True, kw_only=True):
    """No model fits, and there are no labels to make one from. Sent once per spell."""

    since: Since
    reason: Annotated[Reason, Meta(description="`no_model` before commissioning, and `novel` after it.")]
    deviating: Deviating = ()


class SensorSuspect(SampleEvent, frozen=True, kw_only=True):
    """One sensor stepped or stuck while the rest agree with the model. It counts for `label` until it is retired."""

    sensor: Sensor
    fault: Annotated[Literal["stepped", "stuck"], Meta(description="What the sensor did.")]


class SensorRecovered(SampleEvent, frozen=True, kw_only=True):
    """A suspect sensor agrees with the rest again."""

    sensor: Sensor


class ModelEvicted(SampleEvent, frozen=True, kw_only=True):
    """An entry left the pool without being asked to."""

    model: Annotated[str, Meta(description="The entry that left.")]
    merged_into: Annotated[
        str | None, Meta(description="The near-duplicate that now serves its mode. Null if the pool was full.")
    ] = None
