"""Changes: lasting shifts of the readings that no class or stored model explains. Several can be open at once."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from agent.messages.events import SampleEvent

Number = Annotated[int, Meta(description="The change's number in the stream, never used twice.")]
Began = Annotated[datetime | None, Meta(description="Its estimated start.")]
Onset = Annotated[Literal["step", "ramp"], Meta(description="Whether it came at once, or grew.")]
Offsets = Annotated[dict[str, float], Meta(description="The sensors that show it most, with sign, in their own units.")]
Ending = Literal["gone", "model", "labels", "wander"]


class Match(msgspec.Struct, frozen=True):
    """A row of the stream's `signatures` that could have caused a change."""

    name: Annotated[str, Meta(description="The row's name.")]
    size: Annotated[float, Meta(description="In the signature's unit. Negative for the opposite shift.")]
    fit: Annotated[float, Meta(description="The cosine between the change and the signature, up to 1.")]


Matches = Annotated[tuple[Match, ...], Meta(description="Only with `signatures`: the best few, best first.")]


class OpenChange(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A change that has not ended, as last told."""

    change: Number
    since: Began
    onset: Onset
    offsets: Offsets
    matches: Matches = ()
    acknowledged: Annotated[
        bool, Meta(description="Whether it is taken off the readings, so that it causes no `unknown`.")
    ]


OpenChanges = Annotated[tuple[OpenChange, ...], Meta(description="The open changes, oldest first.")]


class ChangeEvent(SampleEvent, frozen=True, kw_only=True, omit_defaults=True):
    """An event about one change."""

    change: Number
    since: Began
    onset: Onset
    offsets: Offsets
    matches: Matches = ()


class ChangeStarted(ChangeEvent, frozen=True, kw_only=True):
    """The readings have shifted for good. `label` is `unknown` until the change ends or is acknowledged."""


class ChangeUpdated(ChangeEvent, frozen=True, kw_only=True):
    """A change's size or best match has moved enough to matter."""


class ChangeEnded(ChangeEvent, frozen=True, kw_only=True):
    """A change is over. The other fields are as last told."""

    cause: Annotated[
        Ending,
        Meta(description="It has `gone`, or a recalled `model`, `labels` or the signal's usual `wander` explain it."),
    ]


class FarDriftStarted(SampleEvent, frozen=True, kw_only=True):
    """Drift that opened no change has carried the stream far from its labelled state. It causes no `unknown`."""

    offsets: Annotated[dict[str, float], Meta(description="The sensors that have gone furthest, and by how much.")]


class FarDriftEnded(SampleEvent, frozen=True, kw_only=True):
    """The stream is near its labelled state again, or has had new labels."""
