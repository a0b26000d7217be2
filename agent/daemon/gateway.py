"""All streams and their stored state, with no network: input goes in, and a commit makes it and its output safe."""

import contextlib
import math
import time
from collections.abc import Callable
from pathlib import Path

from agent.config.gateway import Config
from agent.daemon.entries import Input, Tick
from agent.daemon.journal import Journal
from agent.daemon.log import log
from agent.daemon.outbox import Outbox
from agent.daemon.runner import Runner
from agent.daemon.session import Session
from agent.errors import StateError
from agent.ingest.routing import Router
from agent.messages.topics import Topics
from agent.store.store import GATEWAY, Progress, Store

_CHECKPOINT_BYTES = 4 << 20  # of journal: bounds the replay after a crash
_SPARE_SECONDS = 6 * 3600.0


class Gateway:
    def __init__(self, config: Config, still_alive: Callable[[], None] = lambda: None) -> None:
        self.config, self.topics = config, Topics(config.gateway)
        self.store = Store(Path(config.state_dir), bulk=any(s.batch or s.bands for s in config.streams.values()))
        try:
            self.journal = Journal(self.store)
            self.outbox = Outbox(self.store, self.topics, int(config.limits.outbox_mb * 1e6))
            self.router = Router(config.streams, self.store.checkpoints())
            self.session = Session(self.store, self.journal, self.router.filters)
            self.runners: dict[str, Runner] = {}
            self.busy: dict[str, Runner] = {}  # those with a job or a backlog
            self.deadline = math.inf  # no stream's tick is earlier
            self._touched: dict[str, Runner] = {}  # since the last commit
            self._recover(still_alive)
        except BaseException:
            self.store.close()
            raise
        self._checkpoint_size = 0
        self._spare_due = time.monotonic() + _SPARE_SECONDS - self.store.spare_age()

    @property
    def backlog_bytes(self) -> int:
        return sum(runner.backlog_bytes for runner in self.busy.values())

    def runner(self, name: str) -> Runner | None:
        """The stream of that name, made now if it is a new device's. None at the limit on streams."""
        if name not in self.runners and len(self.runners) < self.config.limits.streams:
            self._add(name)
        return self.runners.get(name)

    def submit(self, runner: Runner, item: Input, defer: bool = False) -> None:
        runner.submit(item, defer)
        self.touch(runner)

    def touch(self, runner: Runner) -> None:
        """Call after any change to a stream."""
        self._touched[runner.name] = runner
        if runner.has_backlog or runner.pipeline.job is not None:
            self.busy[runner.name] = runner
        else:
            self.busy.pop(runner.name, None)
            self.deadline = min(self.deadline, runner.deadline)

    def tick(self, now: float) -> None:
        self.deadline = math.inf
        for runner in self.runners.values():
            if runner.name in self.busy:
                continue
            if runner.deadline <= now:
                self.submit(runner, Tick(now))
            self.deadline = min(self.deadline, runner.deadline)

    def commit(self, online: bool, checkpoint: bool = False) -> None:
        """One transaction, and so one fsync, for all that has happened. After CannotWrite it can be called again."""
        self.session.journal_receipts()
        journal, outbox = self.journal, self.outbox
        checkpoint = checkpoint or self.session.must_checkpoint or self._is_checkpoint_due()
        if not (journal.rows or self._touched or checkpoint or outbox.is_overfull):
            return
        if checkpoint:
            saving = [runner for runner in self.runners.values() if runner.is_dirty]
        else:
            saving = [runner for runner in self._touched.values() if runner.must_checkpoint]
        with self.store.transaction():
            self.store.append(journal.rows, outbox.sent)
            size = sum(runner.save() for runner in saving)
            if checkpoint:
                size += self.session.save()
                self.store.compact(outbox.sent)
        for runner in saving:
            runner.saved()
        outbox.extend(journal.parcels, online)
        journal.rows, journal.parcels, self._touched = [], [], {}
        if checkpoint:
            self._after_checkpoint(size)
        if outbox.is_overfull:
            with self.store.transaction():
                self.store.compact(outbox.sent, receipts=False)
                overflow = outbox.drop_oldest()
            outbox.note_overflow(overflow)

    def close(self) -> None:
        """Leave a checkpoint and a fresh spare copy, so that the next start has nothing to replay."""
        with contextlib.closing(self.store):
            self._spare_due = 0.0
            self.commit(online=False, checkpoint=True)

    def _is_checkpoint_due(self) -> bool:
        if self.journal.rows and time.monotonic() >= self._spare_due:  # never when idle
            return True
        size = max(self.journal.finished_bytes, self.outbox.confirmed_bytes)
        # Large models and a long backlog make a checkpoint dear, so it comes less often.
        return size > _CHECKPOINT_BYTES and size > max(4 * self._checkpoint_size, self.backlog_bytes // 8)

    def _after_checkpoint(self, size: int) -> None:
        self._checkpoint_size, self.session.must_checkpoint = size, False
        self.journal.forget(GATEWAY, self.journal.next_id)
        self.journal.finished_bytes = self.outbox.confirmed_bytes = 0
        if time.monotonic() >= self._spare_due:
            self._spare_due = time.monotonic() + _SPARE_SECONDS
            try:
                self.store.write_spare()
            except StateError as error:
                log.warning("the spare copy is out of date: %s", error)

    def _recover(self, still_alive: Callable[[], None]) -> None:
        checkpoints, progress = self.store.checkpoints(), self.store.progress()
        configured = [name for name, stream in self.config.streams.items() if not stream.per_device]
        for name in dict.fromkeys([*configured, *checkpoints]):
            if self.router.parent(name) is None:
                log.warning("stream %s is no longer in the config; its models are kept in case it returns", name)
                continue
            runner = self._add(name)
            if name in checkpoints:
                runner.recover(checkpoints[name], progress.get(name, Progress()), still_alive)
            if self.store.notice:
                runner.notify(self.store.notice)
            self.touch(runner)
        if self.store.notice:
            log.error("%s", self.store.notice)

    def _add(self, name: str) -> Runner:
        config = self.config.streams[self.router.parent(name) or name]
        self.runners[name] = Runner(name, config, self.store, self.journal)
        return self.runners[name]
