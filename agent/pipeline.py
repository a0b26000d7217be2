"""One stream from messages to predictions: the core that the daemon, its crash recovery and `evaluate` all run."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import msgspec
import numpy as np

from agent.config.stream import StreamConfig
from agent.errors import InputError, StateError
from agent.ingest import intake
from agent.ingest.formats.lines import HEADER
from agent.ingest.intake import Intake, Taken
from agent.ingest.message import Message
from agent.jobs import Answer, Job
from agent.messages.commands import (
    MAX_COMMAND_BYTES,
    QUESTIONS,
    Command,
    Name,
    ReferenceCommand,
    Response,
)
from agent.messages.events import SampleEvent
from agent.messages.faults import Counts, IntakeEvent, ReferenceTaken
from agent.messages.health import Notice
from agent.messages.predictions import State, StreamSummary
from agent.records import pack, unpack
from agent.samples import Samples
from agent.stream.outputs import Output, Predictions
from agent.stream.room import Claim, Refused, Room
from agent.stream.size import Size
from agent.stream.stream import Stream

_QUEUE, _STANDING = "queue", "standing"
_PIXELS_AT_ONCE = 1 << 16  # a longer camera line is judged and published as several

Rows = TypeVar("Rows", Samples, Predictions)


class _Standing(msgspec.Struct):
    skipped: int = 0  # added to each `seq`, so that none comes twice after a loss
    refused: Refused = msgspec.field(default_factory=Refused)  # for want of memory


class _Queued(msgspec.Struct, omit_defaults=True):
    samples: Samples | None = None
    event: IntakeEvent | None = None


class _Identified(msgspec.Struct):
    id: Name | int


def refusal(request: bytes, message: str) -> Response:
    """It carries the request's id, if that much of it can be read."""
    try:
        request_id = msgspec.json.decode(request, type=_Identified).id
    except (ValueError, RecursionError):
        request_id = None
    return Response(id=request_id, ok=False, message=message)


def some_rows(whole: Rows, rows: slice) -> Rows:
    by_row = {name: each for name, each in msgspec.structs.asdict(whole).items() if isinstance(each, np.ndarray | list)}
    return msgspec.structs.replace(whole, **{name: each[rows] for name, each in by_row.items()})


def _in_pieces(item: Taken) -> Iterable[Taken]:
    if not isinstance(item, Samples) or len(item) <= _PIXELS_AT_ONCE:
        return (item,)
    return (some_rows(item, slice(at, at + _PIXELS_AT_ONCE)) for at in range(0, len(item), _PIXELS_AT_ONCE))


def _always(_size: Size) -> None:
    pass


class Pipeline:
    """While `job` is set, call nothing but `answer`, `skip_to`, `parts`, `checkpoint` and `summary`."""

    def __init__(
        self,
        name: str,
        config: StreamConfig,
        parts: Mapping[str, bytes] | None = None,
        *,
        same_mode: bool = False,
        claim: Claim = _always,
    ) -> None:
        """With `same_mode`, labels start no new mode."""
        parts = parts or {}
        self._same_mode = same_mode
        self.stream = Stream(name, config, parts)
        self.intake = Intake(config, parts)
        self.notices = [*self.stream.notices, *self.intake.notices]
        self.damaged = [*self.stream.damaged, *self.intake.damaged]
        self.was_labelled = self.was_changed = False  # by samples and by a command, since somebody reset these
        self.traced: list[Message] | None = None  # after `take`: a camera's messages, with no more than a replay needs
        self._is_camera, self._reads_file = bool(config.bands), False
        self._standing = _Standing()
        if _STANDING in parts:
            try:
                self._standing = unpack(parts[_STANDING], _Standing)
            except StateError:
                self.damaged.append(_STANDING)
        self.room = Room(self.stream, config, claim, self._standing.refused)
        self._queue: deque[Taken] = deque()  # behind a job
        if _QUEUE in parts:
            try:
                queued = unpack(parts[_QUEUE], list[_Queued])
            except StateError as error:
                self.damaged.append(_QUEUE)
                self.notices.append(f"the samples that waited for the worker are lost: {error}")
            else:
                self._queue.extend(
                    item for entry in queued for item in (entry.samples, entry.event) if item is not None
                )
        if parts and (intake.PART not in parts or intake.PART in self.damaged):
            self.intake.adopt(self.stream.features)

    @property
    def job(self) -> Job | None:
        return self.stream.job

    @property
    def counts(self) -> Counts:
        return self.intake.counts

    def summary(self) -> StreamSummary:
        summary = self.stream.summary()
        return msgspec.structs.replace(summary, samples=summary.samples + self._standing.skipped)

    def skip_to(self, seq: int) -> int:
        """Make that the next `seq`, unless it is further already. Returns by how much. Changes skip alike."""
        if skip := max(seq - self.summary().samples, 0):
            self._standing.skipped += skip
            self.stream.skip_changes_to(seq)
        return skip

    def take(self, messages: Sequence[Message]) -> Iterator[Output]:
        """The work is done as the output is taken, in little memory. Run it to its end."""
        self.traced = None
        if self._is_camera:
            self.traced = []
            for message in messages:
                yield from self._take_line(message, self.traced)
        else:
            for item in self.intake.take(messages):
                yield from self._run((item,))
        if self.stream.has_waiting_samples or self._queue:
            yield from self._run(())

    def _take_line(self, message: Message, traced: list[Message]) -> Iterator[Output]:
        excerpts, pieces = [], 0
        for item in self.intake.take((message,)):
            for piece in _in_pieces(item):
                pieces += isinstance(piece, Samples)
                for output in self._run((piece,)):
                    if isinstance(output, Predictions) and output.excerpt:
                        excerpts.append(output.excerpt)
                    yield output
        if message.trace is None and (trace := self.intake.trace) and len(excerpts) == pieces:  # none waits for a job
            trace.excerpts = excerpts
            message = msgspec.structs.replace(message, payload=message.payload[: HEADER.size], trace=trace)
        traced.append(message)

    def tick(self, now: float) -> list[Output]:
        return self._run(self.intake.tick(now))

    def note_loss(self) -> list[Output]:
        """The end of a held label may be among the lost messages, and no later fault must be learned under it."""
        if (label := self.intake.end_label()) is None:
            return []
        return [Notice(message=f"the label {label!r} is no longer held, since messages were lost; send it again")]

    def read(self, rows: Samples) -> list[Output]:
        """Take rows of a file."""
        self._reads_file = True
        return self._run(self.intake.read(rows))

    def finish(self) -> list[Output]:
        """End a file."""
        return self._run(self.intake.finish())

    def answer(self, answer: Answer) -> list[Output]:
        return self._renumbered(self._after_commands(self.stream.answer(answer))) + self._run(())

    def command(self, payload: bytes) -> list[Output]:
        if len(payload) > MAX_COMMAND_BYTES:
            return [Response(id=None, ok=False, message=f"the request is over {MAX_COMMAND_BYTES >> 20} MiB")]
        try:
            command = msgspec.json.decode(payload, type=Command)
        except (ValueError, RecursionError) as error:
            return [refusal(payload, f"not a valid request: {str(error)[:300]}")]
        try:
            self.room.require(command)
        except (InputError, StateError) as error:
            return [Response(id=command.id, ok=False, message=str(error))]
        self.was_changed |= not isinstance(command, QUESTIONS)
        if isinstance(command, ReferenceCommand):
            return [self.intake.references.command(command, has_model=bool(self.stream.summary().classes))]
        return self._renumbered(self._after_commands(self.stream.command(command)))

    def _after_commands(self, outputs: list[Output]) -> list[Output]:
        """Training, an import or a sensor command may have given the model features that no reading has had yet."""
        if any(isinstance(output, Response) and output.ok for output in outputs) and self.stream.summary().classes:
            self.intake.adopt(self.stream.features)
        return outputs

    def _run(self, taken: Iterable[Taken]) -> list[Output]:
        outputs: list[Output] = []
        self._queue.extend(taken)
        if self.stream.job is None and self.stream.has_waiting_samples:
            outputs += self.stream.resume()
        while self._queue and self.stream.job is None:
            item = self._queue.popleft()
            if not isinstance(item, Samples):
                self.was_changed |= isinstance(item, ReferenceTaken)
                outputs.append(item)
            elif (samples := self.room.admit(item, outputs)) is None:
                self.counts.rejected += len(item)
            elif samples or samples.line:  # an excerpt may have no pixels
                self.was_labelled |= samples.labels is not None
                outputs += self.stream.feed(samples, same_mode=self._same_mode, explained=self._reads_file)
        self.room.follow_pool(outputs)
        return self._renumbered(outputs)

    def _renumbered(self, outputs: list[Output]) -> list[Output]:
        if not (skipped := self._standing.skipped):
            return outputs
        numbered = (Predictions, State, SampleEvent)
        return [msgspec.structs.replace(o, seq=o.seq + skipped) if isinstance(o, numbered) else o for o in outputs]

    def parts(self) -> Iterator[tuple[str, bytes]]:
        """The checkpoint, a part at a time."""
        yield from self.stream.parts()
        yield from self.intake.checkpoint().items()
        if self._standing != _Standing():
            yield _STANDING, pack(self._standing)
        if self._queue:
            queued = [_Queued(item) if isinstance(item, Samples) else _Queued(event=item) for item in self._queue]
            yield _QUEUE, pack(queued)

    def checkpoint(self) -> dict[str, bytes]:
        return dict(self.parts())
