"""The main loop. Each turn reads a group of messages, feeds the streams, commits once, and then tells the broker."""

import math
import select
import signal
import socket
import time

from agent.daemon.announcer import Announcer
from agent.daemon.connection import Connection
from agent.daemon.gaps import Gaps
from agent.daemon.gateway import Gateway
from agent.daemon.health import SESSION_LOST, HealthReporter
from agent.daemon.inbox import Inbox
from agent.daemon.jobs import Jobs
from agent.daemon.link import Link
from agent.daemon.log import log
from agent.daemon.memory import give_back_freed
from agent.daemon.notify import Notifier
from agent.daemon.pace import Pace
from agent.daemon.presence import Presence
from agent.messages.topics import OFFLINE
from agent.mqtt import V311
from agent.store.folder import CannotWrite

_DISK_RETRY_SECONDS = 2.0
_TICK_GRACE_SECONDS = 2.0  # after connecting, for what the broker has held back
_FAREWELL_SECONDS = 3.0
_FLOOD_PAUSE_SECONDS = 0.002
_GIVE_BACK_SECONDS = 30.0
_CAMERA_SECONDS = 0.01  # of one turn
_GIVE_WAY_SECONDS = 0.25  # the longest that backlogs wait for a flood to be journalled, or for output to leave


class Daemon:
    def __init__(self, gateway: Gateway, notifier: Notifier) -> None:
        self._gateway, self._notifier = gateway, notifier
        session, topics = gateway.session, gateway.topics
        will = (topics.status, OFFLINE)
        self._link = Link(
            gateway.config.broker, session.client_id, topics, will, session.filters, session.retired_filters
        )
        self._presence = Presence(self._link, topics.status)
        self._inbox = Inbox(gateway, self._presence.hear)
        self._jobs = Jobs(gateway)
        self._reporter = HealthReporter(gateway, self._link, self._jobs, self._inbox.tally, self._presence)
        self._announcer = Announcer(gateway, self._link, self._reporter)
        self._bell, self._ringer = socket.socketpair()
        self._ringer.setblocking(False)
        self._stopping = False

        self._connection: Connection | None = None  # the one that the fields below are about
        self._unacknowledged: list[int] = []
        self._passed_over = False  # some of its messages, which only a new connection brings back
        self._had_lines = False  # the latest group was mostly a camera's, and so no flood to put off
        self._pause: str | None = None  # why nothing is taken in
        self._disk_retry_at: float | None = None
        self._pace = Pace()
        self._advanced = 0.0  # when backlogs last had a turn
        self._give_back_at = 0.0

    def run(self) -> None:
        """Until SIGTERM or SIGINT."""
        signal.set_wakeup_fd(self._ringer.fileno())
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "_stopping", True))
        try:
            self._commit(time.monotonic())
            self._notifier.ready()
            while not self._stopping:
                self._turn()
            if self._inbox.lines and self._disk_retry_at is None:
                self._inbox.serve_cameras(math.inf)
                self._commit(time.monotonic())
                if self._connection:
                    self._send(self._connection)
            self._notifier.stopping()
            self._say_farewell()
        finally:
            self._jobs.worker.close()

    def _turn(self) -> None:
        lines, began = self._inbox.lines, time.monotonic()
        worker_has_news = self._wait(self._patience())
        now = time.monotonic()
        lines.note_pause(now - began)
        self._link.maintain(now)
        connection = self._follow_link()
        can_write = self._disk_retry_at is None
        has_group = bool(connection and connection.inbox)
        if connection and has_group:
            self._take_in(connection, now)
        else:
            self._pace.note(is_full=False)
            if can_write and self._tick_in(now) <= 0:
                self._gateway.tick(time.time())
        if lines:
            self._inbox.serve_cameras(_CAMERA_SECONDS)
        if can_write and worker_has_news:
            self._jobs.collect()
        if can_write and self._backlog_in(now) <= 0:
            self._jobs.advance()
            self._advanced = time.monotonic()
        if self._disk_retry_at is None or now >= self._disk_retry_at:
            self._commit(now)
        if has_group:
            self._pace.note_group_done()
        if connection:
            self._send(connection)
            if self._link.online_since is not None:
                self._announcer.update(connection, now, self._pause, self._inbox.tally.messages)
                self._link.send_retained(connection)
                connection.flush()
            if self._passed_over and not self._pause:
                self._link.reconnect()
        if now >= self._give_back_at:
            self._give_back_at = now + _GIVE_BACK_SECONDS
            give_back_freed()
        self._notifier.status(self._pause or self._link.trouble or "online")
        self._notifier.watchdog()

    def _patience(self) -> float:
        now = time.monotonic()
        if self._disk_retry_at is not None:
            work_in = self._disk_retry_at - now
        else:
            work_in = min(self._backlog_in(now), self._tick_in(now))
        if self._inbox.lines:
            return 0.0
        if self._pace.is_flood:  # it is over unless more comes at once
            work_in = min(work_in, _FLOOD_PAUSE_SECONDS)
        return min(work_in, self._link.due(now) - now, self._notifier.interval or math.inf)

    def _backlog_in(self, now: float) -> float:
        if not self._gateway.busy or not self._jobs.has_work:
            return math.inf
        # The broker's confirmations queue behind a flood, so output too flows only once that is taken in.
        output_waits = self._link.online_since is not None and not self._gateway.outbox.is_handed_over
        return self._advanced + _GIVE_WAY_SECONDS - now if self._pace.is_flood or output_waits else 0.0

    def _tick_in(self, now: float) -> float:
        """Time stands still for the streams while we cannot listen: silence then says nothing about the sensors."""
        if self._link.online_since is None or self._pause:
            return math.inf
        return max(self._gateway.tick_in(time.time()), self._link.online_since + _TICK_GRACE_SECONDS - now)

    def _wait(self, seconds: float) -> bool:
        """Sleep until something happens, and read what has come. True if the worker has news."""
        connection, worker = self._link.connection, self._jobs.worker.fileno()
        readers = [] if self._stopping else [self._bell.fileno()]
        if self._disk_retry_at is None and not self._stopping:
            readers.append(worker)
        writers = []
        if connection and (connection.ended or connection.client.has_unread):
            seconds = 0.0
        elif connection:
            readers.append(connection.descriptor)
            if connection.client.want_write():
                writers.append(connection.descriptor)
        readable, _, _ = select.select(readers, writers, [], max(seconds, 0.0))
        if connection and (connection.descriptor in readable or connection.client.has_unread):
            connection.read()
        return worker in readable

    def _follow_link(self) -> Connection | None:
        """The connection, once the broker has accepted it."""
        connection = self._link.connection
        if connection and connection.verdict is None:
            connection.flush()
            connection = None
        if connection is not self._connection:
            self._inbox.serve_cameras(math.inf)  # their packet ids belong to the old connection
            self._inbox.lines.sees_few = bool(connection and connection.client.protocol == V311)
            self._connection, self._unacknowledged, self._passed_over = connection, [], False
            self._gateway.outbox.rewind()
            self._inbox.gaps = Gaps()
            if connection and not connection.resumed and self._gateway.session.start_afresh():
                log.error(SESSION_LOST)
                self._reporter.sessions_lost += 1
                self._gateway.note_loss(SESSION_LOST)
        if self._link.online_since is not None:
            self._gateway.session.note_online()
            if connection and self._presence.must_greet:
                self._announcer.update(connection, time.monotonic(), self._pause, self._inbox.tally.messages)
                self._presence.greet()
        return connection

    def _take_in(self, connection: Connection, now: float) -> None:
        if self._pause or self._passed_over:
            self._passed_over = True
            self._pace.note(is_full=False)
            self._inbox.pass_over(connection.take_inbox())
            return
        lines, waited = self._inbox.lines, len(self._inbox.lines)
        self._pace.note(connection.inbox_is_full and not self._had_lines)
        self._pace.gather(connection, now, self._wait)
        while True:
            is_full, packets = connection.inbox_is_full, connection.take_inbox()
            self._inbox.deliver(packets, defer=self._pace.is_flood)
            self._unacknowledged += [packet.id for packet in packets if packet.id]
            self._had_lines, waited = 2 * (len(lines) - waited) > len(packets), len(lines)
            # Other streams' readings may be behind a camera's, so those are read ahead.
            if not (is_full and self._had_lines) or lines.is_full:
                return
            connection.read()

    def _commit(self, now: float) -> None:
        gateway, pause = self._gateway, None
        try:
            gateway.commit(online=self._link.online_since is not None)
            self._disk_retry_at = None
        except CannotWrite as error:
            pause, self._disk_retry_at = str(error), now + _DISK_RETRY_SECONDS
        if gateway.busy and not pause:
            limit = gateway.config.limits.journal_mb * 1e6
            if gateway.backlog_bytes > (limit / 2 if self._pause else limit):
                pause = "the journal is full of readings that wait their turn; limits.journal_mb sets its size"
        if pause and not self._pause:
            log.error("pausing, and leaving new readings with the broker: %s", pause)
        elif self._pause and not pause:
            log.info("taking readings again")
        self._pause = pause

    def _send(self, connection: Connection) -> None:
        if self._disk_retry_at is None:  # so all that was taken in is on disk
            ids, waiting = self._unacknowledged, self._inbox.lines.first_id
            count = len(ids) if waiting is None else ids.index(waiting)  # MQTT wants them in order
            for packet_id in ids[:count]:
                connection.client.acknowledge(packet_id)
            del ids[:count]
        self._send_output(connection)

    def _send_output(self, connection: Connection) -> None:
        if self._link.online_since is not None:
            self._link.send_retained(connection)
            self._gateway.outbox.send(connection)
        connection.flush()

    def _say_farewell(self) -> None:
        connection = self._link.connection
        if connection is None or self._link.online_since is None:
            return
        outbox, end = self._gateway.outbox, time.monotonic() + _FAREWELL_SECONDS
        said = False
        while not connection.ended and (left := end - time.monotonic()) > 0:
            if not said and (not outbox.size or left < _FAREWELL_SECONDS / 2):
                self._link.retain(self._gateway.topics.status, OFFLINE)
                said = True
            self._send_output(connection)
            if said and connection.is_settled:
                connection.client.disconnect()
                connection.flush()
                break
            if said or outbox.size:
                self._wait(min(left, 0.1))
            connection.take_inbox()  # unacknowledged, so the broker keeps them
        connection.close()  # if it came to no DISCONNECT, the last will says `offline`
