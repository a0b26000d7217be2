"""What a stream remembers beside its models and its history."""

import sys

import msgspec

from agent.messages.commands import PoolShow, Response
from agent.reuse.drift import Watch
from agent.stream.history import Batch
from agent.stream.outputs import Predictions
from agent.stream.spells import Told, nothing_told

FORMAT = 1
NEVER = sys.maxsize  # as a sample's number


class Masked(msgspec.Struct):
    """A sensor that the model does without."""

    since: int
    stuck: bool


class Course(msgspec.Struct):
    """What follows from the samples, beside the model. Going back over them starts from an earlier one."""

    watch: Watch
    modes_made: int = 0
    unannounced: bool = False  # the mode is a first one, and `model_trained` has not been sent
    carried: bool = False  # the mode's classes came from the previous one, and have not been checked yet
    labels_stored: int = 0  # the sample up to which the mode's entry has the labelled ones
    masked: dict[str, Masked] = {}
    sensors_at: int | None = None  # when to look for a lone sensor at fault, or for its recovery

    @property
    def due(self) -> int:
        """The sample before which the policy must act."""
        return min(self.watch.look_at or NEVER, self.watch.store_at or NEVER, self.sensors_at or NEVER)


class Revision(msgspec.Struct, frozen=True):
    """A command that is answered once past samples have been gone through again."""

    response: Response
    until: int
    model: str | None  # in use before
    entries: tuple[str, ...]
    changes_verdicts: bool = False  # the latest samples may now get another label
    fitted: bool = False


class Ledger(msgspec.Struct, kw_only=True):
    """The small part of a checkpoint that changes with every sample."""

    format: int = FORMAT
    seq: int = 0
    period: float | None
    kind: str = ""  # of model, as last configured
    features: tuple[str, ...] = ()
    retired: list[str] = []
    added: list[str] = []  # since there was a model
    zero: dict[str, float] = {}  # taken off a re-zeroed sensor's readings
    frozen: bool = False
    without_model: bool = False  # so that a missing model is not taken for damage
    labels_ignored: int = 0
    course: Course = msgspec.field(default_factory=lambda: Course(Watch(0)))
    told: Told = msgspec.field(default_factory=lambda: nothing_told(0))
    answered: list[Response] = []
    # While the stream waits for the worker:
    to_describe: list[str] = []  # entries
    searching: bool = False
    showing: PoolShow | None = None
    batch: Batch | None = None
    line: list[Predictions] = []
    revision: Revision | None = None
