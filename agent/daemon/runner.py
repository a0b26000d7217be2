"""One stream in the daemon: its pipeline, and its place in the journal.

An input is committed together with its output, so nothing that was published is ever computed again. After a crash
the inputs since the checkpoint are fed once more with their output muted, which brings the pipeline back to where it
was. In a flood, or while the stream waits for the worker, inputs are committed alone and form its backlog.
"""

import math
import time
from collections.abc import Callable, Sequence

import msgspec

from agent.config.stream import StreamConfig
from agent.daemon.entries import Input, Parcel, Readings, Tick, feed, pack_input, stretches, unpack_input, wrap
from agent.daemon.journal import Journal
from agent.daemon.log import log
from agent.daemon.quarantine import harmless
from agent.errors import StateError
from agent.jobs import Answer
from agent.messages.events import Event
from agent.messages.health import Notice
from agent.pipeline import Pipeline
from agent.store.store import Blob, Checkpoint, Progress, Store
from agent.stream.outputs import Output

_TICK_RETRY_SECONDS = 60.0


class Runner:
    def __init__(self, name: str, config: StreamConfig, store: Store, journal: Journal) -> None:
        self.name, self.config = name, config
        self._store, self._journal = store, journal
        self.pipeline = Pipeline(name, config)
        self.state: bytes | None = None  # the latest retained `state` message
        self.heard: float | None = None  # when the latest message arrived
        self.notices: list[str] = []
        self.responses: list[bytes] | None = None  # when set, they are gathered here in place of being published
        self.backlog_bytes = 0
        self.deadline = math.inf  # of the next tick
        self.changes = 0  # goes up whenever the pipeline may have changed
        self.must_checkpoint = True  # in the next commit, since a replay could not repeat what has happened

        self._base: dict[str, bytes] | None = None  # what the pipeline started from, until that is on disk
        self._saved = self._applied = self._done = self._last = 0  # journal rows, in rising order
        self._settle()

    @property
    def has_backlog(self) -> bool:
        return self._applied < self._last

    @property
    def is_dirty(self) -> bool:
        return self.must_checkpoint or self._saved < self._applied

    def submit(self, item: Input, defer: bool) -> None:
        data, row_id = pack_input(item), self._journal.next_id
        if defer or self.has_backlog or self.pipeline.job is not None:
            self.backlog_bytes += len(data)
            self._journal.add(self.name, self._done, data)
        else:
            self._record(data, self._step(item, row_id, len(data)))
        self._last = row_id
        if isinstance(item, Readings):
            self.heard = item.messages[-1].arrived

    def catch_up(self) -> None:
        """Work off the first part of the backlog."""
        blobs = self._journal.first_inputs(self.name, self._applied, self._last)
        self._take_all(blobs)
        if not blobs:
            self._applied, self.backlog_bytes = self._last, 0

    def answer(self, answer: Answer) -> bool:
        """False if that failed, and the job must not be run again."""
        try:
            parcel = self._wrap(self.pipeline.answer(answer))
        except Exception as error:
            self.announce(self._report_bug(error, "the stream waits, and journals its readings, until a restart"))
            return False
        self.must_checkpoint = True  # so answers need no place in the journal
        self._record(None, parcel)
        self._settle()
        return True

    def announce(self, event: Event) -> None:
        self._record(None, wrap([event], batch=False))

    def notify(self, message: str) -> None:
        self.announce(self._notice(message))

    def save(self) -> int:
        """Write the checkpoint within a transaction, and return its size. Call `saved` after the commit."""
        config = msgspec.json.encode(self.config)
        self._store.save(Checkpoint(self.name, config, self._applied, self.state, self.heard))
        return self._store.save_parts(self.name, self.pipeline.checkpoint())

    def saved(self) -> None:
        self._saved, self._base, self.must_checkpoint = self._applied, None, False
        self._journal.forget(self.name, self._saved)

    def recover(self, checkpoint: Checkpoint, progress: Progress, still_alive: Callable[[], None]) -> None:
        """Come back to the last commit under the config of that time, and only then change to today's."""
        self.state, self.heard, self.must_checkpoint = checkpoint.state, checkpoint.heard, False
        self._saved = self._applied = checkpoint.applied
        self._done, self._last = max(progress.done, self._applied), max(progress.last, self._applied)
        self.backlog_bytes = progress.size
        config = self.config
        try:
            self.config = msgspec.json.decode(checkpoint.config, type=StreamConfig)
        except (ValueError, TypeError):  # written by a version with other keys
            self.must_checkpoint = True
        self._restore(self._store.parts(self.name))
        while self.pipeline.job is None and (blobs := self._journal.first_inputs(self.name, self._applied, self._done)):
            self._take_all(blobs)
            still_alive()
        if config != self.config:
            self.config, self.must_checkpoint = config, True
            self._restore(self.pipeline.checkpoint())
        if self.must_checkpoint:
            self._base = self.pipeline.checkpoint()
            self._saved = self._applied
        self._settle()

    def _restore(self, parts: dict[str, bytes]) -> None:
        try:
            self.pipeline = Pipeline(self.name, self.config, parts or None)
            notices, damaged = list(self.pipeline.notices), self.pipeline.damaged
        except StateError as error:
            self.pipeline = Pipeline(self.name, self.config)
            notices, damaged = [f"its stored state cannot be used, so it starts afresh: {error}"], list(parts)
        if damaged:
            shelf = self._store.set_aside(self.name, {name: parts[name] for name in damaged if name in parts})
            notices.append(f"the damaged state ({', '.join(damaged)}) is set aside in {shelf}")
        for notice in notices:
            self.notify(notice)
        if notices:
            self._base, self.must_checkpoint = self.pipeline.checkpoint(), True

    def _take_all(self, blobs: Sequence[Blob]) -> None:
        """As far as the next job."""
        for stretch in stretches(blobs, self._done):
            if self.pipeline.job is not None:
                break
            self.backlog_bytes -= stretch.size
            if isinstance(stretch.item, StateError):
                self._skip(stretch.last, stretch.item)
            else:
                self._take(stretch.item, stretch.last.id, stretch.size)

    def _skip(self, blob: Blob, damage: StateError) -> None:
        shelf = self._store.set_aside(self.name, {f"journal-{blob.id}": blob.data})
        self._applied, self._done, self.must_checkpoint = blob.id, max(self._done, blob.id), True
        self.notify(f"a journal entry is skipped and set aside in {shelf}, since {damage}")

    def _take(self, item: Input, row_id: int, size: int) -> None:
        is_new = row_id > self._done
        if isinstance(item, Readings):
            self.heard = max(self.heard or 0.0, item.messages[-1].arrived)
            if is_new and self.config.max_age is not None and not self.config.join:
                now, self.must_checkpoint = time.time(), True
                item = Readings([msgspec.structs.replace(m, waited=max(now - m.arrived, 0)) for m in item.messages])
        parcel = self._step(item, row_id, size)
        if is_new:
            self._record(None, parcel)

    def _step(self, item: Input, row_id: int, size: int) -> Parcel:
        try:
            parcel = self._wrap(feed(self.pipeline, item))
        except Exception as error:
            parcel = self._step_around(item, error)
        self._applied, self._done = row_id, max(self._done, row_id)
        # The input counts as done while its samples wait for a job, which a replay might meet elsewhere or not at all.
        self.must_checkpoint |= self.pipeline.job is not None
        self._journal.finished_bytes += size
        self._settle()
        if isinstance(item, Tick) and self.deadline <= item.now:
            self.deadline = item.now + _TICK_RETRY_SECONDS
        return parcel

    def _wrap(self, outputs: Sequence[Output]) -> Parcel:
        parcel = wrap(outputs, self.config.batch)
        self.state = parcel.state or self.state
        return parcel

    def _record(self, data: bytes | None, parcel: Parcel) -> None:
        if self.responses is not None:
            self.responses += [payload for leaf, payload in parcel.messages if leaf == "response"]
            parcel.messages = [message for message in parcel.messages if message[0] != "response"]
        self._journal.add(self.name, self._done, data, parcel)
        for leaf, payload in parcel.messages:
            if leaf == "event":
                log.info("%s: %s", self.name, payload.decode(), extra={"kind": payload.partition(b",")[0]})

    def _settle(self) -> None:
        self.changes += 1
        deadline = None if self.pipeline.job is not None else self.pipeline.deadline
        self.deadline = math.inf if deadline is None else deadline

    def _step_around(self, item: Input, error: Exception) -> Parcel:
        """A bug that one message sets off must cost that message only, or the broker would send it for ever."""
        outputs: list[Output] = [self._report_bug(error, "the input that caused it is skipped")]
        self.must_checkpoint = True
        if isinstance(item, Readings):
            outputs += self.pipeline.receive(
                harmless(self.name, self.config, self.pipeline.checkpoint(), item.messages)
            )
        return self._wrap(outputs)

    def _report_bug(self, error: Exception, outcome: str) -> Notice:
        """Also undoes whatever the failed call had half done."""
        log.error("%s: internal error; please report it", self.name, exc_info=error)
        self.pipeline = Pipeline(self.name, self.config, self._base or self._store.parts(self.name) or None)
        for blob in self._journal.inputs(self.name, self._saved, self._applied):
            feed(self.pipeline, unpack_input(blob.data))
        return self._notice(f"internal error ({error!r}): {outcome}")

    def _notice(self, message: str) -> Notice:
        self.notices = [*self.notices[-4:], message]
        return Notice(message=message)
