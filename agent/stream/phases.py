"""Where a stream stands with its pool, and the one table that moves it on. Every number is a sample's `seq`."""

import sys

import msgspec

from agent.reuse.block import majority, several

NEVER = sys.maxsize


class Tracking(msgspec.Struct, frozen=True, tag=True):
    """The model in use fits."""

    surprises: tuple[tuple[int, float], ...] = ()  # those of the latest block, each with its weight


class Searching(msgspec.Struct, frozen=True, tag=True):
    """Unlabelled samples are new to it, so the pool is looked at again and again."""

    since: int
    look_at: int
    drifted: bool = False  # most of a block was new, and `drift` was sent


class Trial(msgspec.Struct, frozen=True, tag=True):
    """Labelled samples surprised it. It learns those at once, so a block later it is tried as it was before them."""

    since: int
    look_at: int
    lost: int | None = None  # when the search began that the labels broke into


class Matching(msgspec.Struct, frozen=True, tag=True):
    """The worker describes the latest block, for a shortlist."""

    during: Searching | Trial


Phase = Tracking | Searching | Trial | Matching


class Surprised(msgspec.Struct, frozen=True):
    seq: int
    labelled: bool
    weight: float = 1.0


class Drifted(msgspec.Struct, frozen=True):
    since: int


class Undecided(msgspec.Struct, frozen=True):
    """Look again later, at what began at `since`."""

    since: int
    look_at: int


class LabelsStopped(msgspec.Struct, frozen=True):
    """And the samples from `since` to `seq` are still new."""

    since: int
    seq: int


class Promising(msgspec.Struct, frozen=True):
    """An entry may fit."""


class Answered(msgspec.Struct, frozen=True):
    """By the worker."""


class Settled(msgspec.Struct, frozen=True):
    """The model fits after all, or another has taken over."""


Happening = Surprised | Drifted | Undecided | LabelsStopped | Promising | Answered | Settled


def after(phase: Phase, happening: Happening, block: int) -> Phase:
    match phase, happening:
        case Tracking(earlier), Surprised(seq, labelled, weight):
            recent = (*(each for each in earlier if each[0] > seq - block), (seq, weight))
            since = recent[0][0]
            if sum(weight for _, weight in recent) < several(block):
                return Tracking(recent)
            if labelled:
                return Trial(since, since + block)
            return Searching(since, max(seq + 1, since + majority(block)))  # only a wide model fits two modes' samples
        case Searching(since), Surprised(seq, labelled=True):
            return Trial(seq, seq + block, lost=since)
        case Searching(_, look_at), Drifted(since):
            return Searching(since, look_at, drifted=True)
        case Searching(_, _, drifted), Undecided(since, look_at):
            return Searching(since, look_at, drifted)
        case Trial(_, _, lost), Undecided(since, look_at):
            return Trial(since, look_at, lost)
        case Trial(_, _, lost), LabelsStopped(since, seq):
            return Searching(since if lost is None else lost, seq)
        case (Searching() | Trial()) as during, Promising():
            return Matching(during)
        case Matching(during), Answered():
            return during
        case _, Settled():
            return Tracking()
    return phase


def due(phase: Phase) -> int:
    """The sample before which the policy must act."""
    return phase.look_at if isinstance(phase, Searching | Trial) else NEVER


def heeds(phase: Phase, labelled: bool) -> bool:
    """Whether a surprise could change the phase. If not, the model need not stop at one."""
    return isinstance(phase, Tracking) or (labelled and isinstance(phase, Searching))
