"""One stream from messages to predictions: the core that the daemon, its crash recovery and `evaluate` all run."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from agent.config.stream import StreamConfig
from agent.errors import StateError
from agent.ingest import intake, repeats
from agent.ingest.intake import Intake, Taken
from agent.ingest.message import Message
from agent.jobs import Answer, Job
from agent.messages.commands import MAX_COMMAND_BYTES, Command, Name, Response
from agent.messages.faults import Counts, Rejected, Retimed, Stale
from agent.messages.predictions import StreamSummary
from agent.records import pack, unpack
from agent.samples import Samples
from agent.stream.outputs import Output
from agent.stream.stream import Stream

_QUEUE = "queue"


class _Queued(msgspec.Struct, omit_defaults=True):
    samples: Samples | None = None
    event: Rejected | Retimed | Stale | None = None


class _Identified(msgspec.Struct):
    id: Name | int


def refusal(request: bytes, message: str) -> Response:
    """It carries the request's id, if that much of it can be read."""
    try:
        request_id = msgspec.json.decode(request, type=_Identified).id
    except (ValueError, RecursionError):
        request_id = None
    return Response(id=request_id, ok=False, message=message)


def _is_intake(part: str) -> bool:
    return part in (intake.PART, _QUEUE) or part.startswith(repeats.PART_PREFIX)


class Pipeline:
    """While `job` is set, call nothing but `answer`, `checkpoint` and `summary`."""

    def __init__(
        self, name: str, config: StreamConfig, parts: Mapping[str, bytes] | None = None, *, same_mode: bool = False
    ) -> None:
        """With `same_mode`, labels start no new mode."""
        parts, self._same_mode = parts or {}, same_mode
        self.stream = Stream(name, config, {key: part for key, part in parts.items() if not _is_intake(key)} or None)
        self._intake = Intake(config, parts)
        self.notices = [*self.stream.notices, *self._intake.notices]
        self.damaged = [*self.stream.damaged, *self._intake.damaged]
        self._queue: deque[Taken] = deque()  # behind a job
        if _QUEUE in parts:
            try:
                queued = unpack(parts[_QUEUE], list[_Queued])
            except StateError as error:
                self.damaged.append(_QUEUE)
                self.notices.append(f"the samples that waited for the worker are lost: {error}")
            else:
                self._queue.extend(item for entry in queued for item in (entry.samples, entry.event) if item)
        if parts and (intake.PART not in parts or intake.PART in self.damaged):
            self._intake.adopt(self.stream.features)

    @property
    def job(self) -> Job | None:
        return self.stream.job

    @property
    def deadline(self) -> float | None:
        """The time on the arrival clock at which `tick` has something to do."""
        return self._intake.deadline

    @property
    def counts(self) -> Counts:
        return self._intake.counts

    @property
    def stale(self) -> list[str]:
        """The silent sensors, or `*` if the stream has waited in vain for its first reading."""
        return self._intake.stale

    def summary(self) -> StreamSummary:
        return self.stream.summary()

    def receive(self, messages: Sequence[Message]) -> list[Output]:
        return self._run(self._intake.receive(messages), [])

    def tick(self, now: float) -> list[Output]:
        return self._run(self._intake.tick(now), [])

    def read(self, rows: Samples) -> list[Output]:
        """Take rows of a file."""
        return self._run(self._intake.read(rows), [])

    def finish(self) -> list[Output]:
        """End a file."""
        return self._run(self._intake.finish(), [])

    def answer(self, answer: Answer) -> list[Output]:
        return self._run((), self._after_commands(self.stream.answer(answer)))

    def command(self, payload: bytes) -> list[Output]:
        if len(payload) > MAX_COMMAND_BYTES:
            return [Response(id=None, ok=False, message=f"the request is over {MAX_COMMAND_BYTES >> 20} MiB")]
        try:
            command = msgspec.json.decode(payload, type=Command)
        except (ValueError, RecursionError) as error:
            return [refusal(payload, f"not a valid request: {str(error)[:300]}")]
        return self._after_commands(self.stream.command(command))

    def _after_commands(self, outputs: list[Output]) -> list[Output]:
        """Training, an import or a sensor command may have given the model features that no reading has had yet."""
        if any(isinstance(output, Response) and output.ok for output in outputs) and self.stream.summary().classes:
            self._intake.adopt(self.stream.features)
        return outputs

    def _run(self, taken: Iterable[Taken], outputs: list[Output]) -> list[Output]:
        self._queue.extend(taken)
        if self.stream.job is None and self.stream.has_waiting_samples:
            outputs += self.stream.resume()
        while self._queue and self.stream.job is None:
            item = self._queue.popleft()
            outputs += self.stream.feed(item, same_mode=self._same_mode) if isinstance(item, Samples) else [item]
        return outputs

    def checkpoint(self) -> dict[str, bytes]:
        parts = self.stream.checkpoint() | self._intake.checkpoint()
        if self._queue:
            queued = [_Queued(item) if isinstance(item, Samples) else _Queued(event=item) for item in self._queue]
            parts[_QUEUE] = pack(queued)
        return parts
