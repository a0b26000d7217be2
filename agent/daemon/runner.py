"""One stream in the daemon: its pipeline, and its place in the journal.

An input is committed together with its output, so nothing that was published is ever computed again. After a crash
the inputs since the checkpoint are fed once more with their output muted, which brings the pipeline back to where it
was. In a flood, or while the stream waits for the worker, inputs are committed alone and form its backlog. A new
config queues behind them, so that each is judged under the config that it arrived under. Of a camera line that has been
judged, only a trace is committed.
"""

import contextlib
import math
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec

from agent.config.stream import StreamConfig
from agent.daemon import entries
from agent.daemon.custody import Custody
from agent.daemon.entries import Input, Readings, Reconfigure, Request, Sealed, Tick, feed
from agent.daemon.journal import Journal
from agent.daemon.log import log
from agent.daemon.quarantine import prove_sound
from agent.errors import StateError
from agent.ingest.message import line_checksum
from agent.jobs import Answer
from agent.messages.commands import Response
from agent.messages.events import Event
from agent.messages.health import Notice
from agent.messages.predictions import StreamSummary
from agent.store.store import Blob, Checkpoint, Progress, Store
from agent.stream.outputs import Output
from agent.stream.room import Claim

_TICK_RETRY_SECONDS = 60.0
_RISKY_BYTES, _MOST_ATTEMPTS = 1 << 20, 3
_TRAINED = b'{"type":"model_trained"'


class Unstorable(Exception):
    """A bug keeps this runner's checkpoint from being made."""

    def __init__(self, runner: "Runner") -> None:
        self.runner = runner


class Runner(Custody):
    def __init__(self, name: str, config: StreamConfig, store: Store, journal: Journal, claim: Claim) -> None:
        super().__init__(name, config, store, claim)
        self._journal = journal
        self.state: bytes | None = None  # the latest retained `state` message
        self.heard: float | None = None  # when the latest message arrived
        self.notices: list[str] = []
        self.responses: list[Response] | None = None  # when set, they are gathered here in place of being published
        self.backlog_bytes = 0
        self.deadline = math.inf  # of the next tick
        self.changes = 0  # goes up whenever the pipeline may have changed
        self.must_checkpoint = True  # in the next commit, since a replay could not repeat what has happened

        self._is_held = False  # until that commit, since not even the inputs could be tried again without it
        self._is_outdated = False  # the pipeline has yet to be loaded under a new config
        self._saved = self._applied = self._done = self._last = 0  # journal rows, in rising order
        self._settle()

    @property
    def has_backlog(self) -> bool:
        return self._applied < self._last or self._is_outdated

    @property
    def is_ready(self) -> bool:
        return not self._is_held and self.pipeline.job is None

    @property
    def is_dirty(self) -> bool:
        return self.must_checkpoint or self._saved < self._applied

    def summary(self) -> StreamSummary:
        try:
            return self.pipeline.summary()
        except Exception as error:
            self.mend(error)
            return self.pipeline.summary()

    def begin_at(self, seq: int) -> None:
        """For a stream with no checkpoint."""
        self.next_seq = self.pipeline.skip_to(seq)

    def submit(self, item: Input, defer: bool) -> None:
        row_id = self._journal.next_id
        if defer or self.has_backlog or not self.is_ready:
            data = entries.pack_input(item)
            self.backlog_bytes += len(data)
            self._journal.add(self.name, self._done, data)
        else:
            sealed, done = self._step(item, row_id)
            self._record(data := entries.pack_input(done), sealed)
            self._journal.finished_bytes += len(data)
        self._last = row_id
        if isinstance(item, Readings):
            self.heard = item.messages[-1].arrived

    def catch_up(self) -> None:
        """Work off the first part of the backlog."""
        if self._is_outdated:
            self._is_outdated = False
            self._load()
            self._carry_on()
        elif blobs := self._journal.first_inputs(self.name, self._applied, self._last):
            self._take_all(blobs)
        else:
            self._applied, self.backlog_bytes = self._last, 0

    def answer(self, answer: Answer) -> None:
        self._hold()  # so answers need no place in the journal
        for attempt in (answer, Answer(error="its answer could not be used")):
            try:
                sealed = self._seal(self.pipeline.answer(attempt))
                prove_sound(self.pipeline)
                break
            except Exception as error:
                self._report(error, "the worker's answer is not used")
                self._rebuild(self._inputs_done(), ())
        else:
            self._salvage(StateError("it cannot get past a job for the worker"))
            self._skip_ahead()
            sealed = []
        self._record(None, sealed)
        self._settle()

    def announce(self, event: Event) -> None:
        self._record(None, self._seal([event]))

    def notify(self, message: str) -> None:
        self._untold.append(message)
        self._record(None, [])

    def save(self) -> int:
        """Write the checkpoint within a transaction, and return its size. Call `saved` after the commit."""
        config = msgspec.json.encode(self.config)
        self._store.save(Checkpoint(self.name, config, self._applied, self.state, self.heard))
        return self._store.save_parts(self.name, self._parts())

    def saved(self) -> None:
        self._saved, self._is_stored = self._applied, True
        self.must_checkpoint = self._is_held = False
        self._journal.forget(self.name, self._saved)

    def mend(self, error: BaseException) -> None:
        """For a fault that shows only after the step that caused it."""
        self._report(error, "the input that caused it is taken back")
        self._rebuild(self._inputs_done(), ())
        self._carry_on()

    def recover(self, checkpoint: Checkpoint, progress: Progress, seq: int, still_alive: Callable[[], None]) -> None:
        """Come back to the last commit under the config of that time. The next `seq` is at least the one given."""
        wanted = self.config
        self.state, self.heard, self.must_checkpoint = checkpoint.state, checkpoint.heard, False
        self._saved = self._applied = checkpoint.applied
        self._done, self._last = max(progress.done, self._applied), max(progress.last, self._applied)
        self.backlog_bytes = progress.size
        self._follow(checkpoint.config)
        self._load()
        while self.pipeline.job is None and (blobs := self._journal.first_inputs(self.name, self._applied, self._done)):
            self._take_all(blobs)
            still_alive()
        self.next_seq = max(self.next_seq, seq)
        if self.pipeline.room.is_full:  # there may be room now
            self.pipeline.room.reopen()
            self._hold()
        self._carry_on()
        if wanted != self.config or self.has_backlog:  # which may hold yet another config
            self.submit(Reconfigure(msgspec.json.encode(wanted)), defer=True)

    def _follow(self, config: bytes) -> None:
        try:
            self.config = msgspec.json.decode(config, type=StreamConfig)
        except (ValueError, TypeError):  # written by a version with other keys
            self.must_checkpoint = True

    def _carry_on(self) -> None:
        """With a pipeline that has just been loaded."""
        self.summary()  # which is how it knows its `seq`
        self._skip_ahead()
        if self._untold:
            self._hold()
            self._record(None, [])
        self._settle()

    def _hold(self) -> None:
        self.must_checkpoint = self._is_held = True

    def _parts(self) -> Iterator[tuple[str, bytes]]:
        try:
            yield from self.pipeline.parts()
        except Exception as error:
            raise Unstorable(self) from error

    def _inputs_done(self) -> Iterator[Input]:
        for blob in self._journal.inputs(self.name, self._saved, self._applied):
            with contextlib.suppress(StateError):  # reported when it was first read
                yield entries.unpack_input(blob.data)

    def _take_all(self, blobs: Sequence[Blob]) -> None:
        """As far as the next job."""
        for stretch in entries.stretches(blobs, self._done):
            if self.pipeline.job is not None or (self._is_held and stretch.last.id > self._done):
                break
            self.backlog_bytes -= stretch.size
            if isinstance(stretch.item, StateError):
                self._skip(stretch.last, stretch.item)
            else:
                self._take(stretch.item, stretch.last.id, stretch.size)

    def _skip(self, blob: Blob, damage: StateError) -> None:
        shelf = self._store.set_aside(self.name, [(f"journal-{blob.id}", blob.data)])
        if blob.id <= self._done:
            self._distrust_seq()
        self._applied, self._done, self.must_checkpoint = blob.id, max(self._done, blob.id), True
        self._record(None, self._seal(self.pipeline.note_loss()))
        self.notify(f"a journal entry is skipped and set aside in {shelf}, since {damage}")

    def _take(self, item: Input, row_id: int, size: int) -> None:
        is_new = row_id > self._done
        if isinstance(item, Readings):
            self.heard = max(self.heard or 0.0, item.messages[-1].arrived)
            if is_new and self.config.max_age is not None and not self.config.join:
                now, self.must_checkpoint = time.time(), True
                item = Readings([msgspec.structs.replace(m, waited=max(now - m.arrived, 0)) for m in item.messages])
        elif isinstance(item, Reconfigure) and item.config != msgspec.json.encode(self.config):
            self._follow(item.config)  # a stream is adapted as it is loaded, so it is stored first
            self._is_outdated = True
            self._hold()
        self._is_replaying = not is_new
        sealed, _ = self._step(item, row_id)
        self._journal.finished_bytes += size
        self._is_replaying = False
        if is_new:
            self._record(None, sealed)

    def _step(self, given: Input, row_id: int) -> tuple[list[Sealed], Input]:
        """The output, and the input as the journal needs it now that it is done."""
        item = self._without_fatal(given) if row_id > self._done else given
        refusals = self.pipeline.room.refusals
        try:
            sealed = self._seal(feed(self.pipeline, item))
            self._settle()
            if isinstance(item, Readings) and self.pipeline.traced:
                given = Readings(self.pipeline.traced)
        except Exception as error:  # it must cost that message only, or the broker would send it for ever
            self._report(error, "the input that caused it is skipped")
            harmless = self._rebuild(self._inputs_done(), [item])
            sealed = [each for rest in harmless for each in self._seal(feed(self.pipeline, rest))]
            self._hold()
            self._settle()
        self._applied, self._done = row_id, max(self._done, row_id)
        # The input counts as done while its samples wait for a job, which a replay might meet elsewhere or not at all.
        if self.pipeline.job is not None or self.pipeline.room.refusals != refusals:
            self._hold()
        if isinstance(item, Tick) and self.deadline <= item.now:
            self.deadline = item.now + _TICK_RETRY_SECONDS
        return sealed, given

    def _without_fatal(self, item: Input) -> Input:
        """No handler sees the kernel end the process for want of memory, and the message comes again at each start."""
        if isinstance(item, Readings):
            is_fatal = self._has_been_fatal
            return Readings([m for m in item.messages if len(m.payload) < _RISKY_BYTES or not is_fatal(m.payload)])
        return Readings([]) if isinstance(item, Request) and self._has_been_fatal(item.payload) else item

    def _has_been_fatal(self, payload: bytes) -> bool:
        checksum = line_checksum if self.config.bands else zlib.crc32
        if len(payload) < _RISKY_BYTES or self._store.marks.attempt(checksum(payload)) < _MOST_ATTEMPTS:
            return False
        shelf = self._store.set_aside(self.name, [("message", payload)])
        self._untold.append(f"the daemon died {_MOST_ATTEMPTS} times over one message, which is now in {shelf}")
        self._hold()
        return True

    def _seal(self, outputs: Iterable[Output]) -> list[Sealed]:
        if self.responses is not None:
            outputs = list(outputs)
            self.responses += [output for output in outputs if isinstance(output, Response)]
            outputs = [output for output in outputs if not isinstance(output, Response)]
        sealed = entries.seal(outputs, self.config.batch)
        for each in sealed:
            for leaf, payload in each.parcel.messages:
                if leaf == "state":
                    self.state = payload
        return sealed

    def _record(self, data: bytes | None, sealed: list[Sealed]) -> None:
        if self._untold:
            self.notices = [*self.notices, *self._untold][-5:]
            sealed = self._seal([Notice(message=message) for message in self._untold]) + sealed
            self._untold = []
        if not sealed:
            self._journal.add(self.name, self._done, data)
        for each in sealed:
            self._journal.add(self.name, self._done, data, each)
            data = None
            if each.parcel.last_seq is not None:
                self.next_seq = each.parcel.last_seq + 1
            for leaf, payload in each.parcel.messages:
                if leaf == "event":
                    kind = payload.partition(b",")[0]
                    self.pipeline.was_changed |= kind == _TRAINED
                    log.info("%s: %s", self.name, payload.decode(), extra={"kind": kind})

    def _settle(self) -> None:
        self.changes += 1
        deadline = None if self.pipeline.job is not None else self.pipeline.intake.deadline
        self.deadline = math.inf if deadline is None else deadline
