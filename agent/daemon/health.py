"""Builds the `health` message, and decides what needs a person."""

import os
import time
from dataclasses import asdict
from datetime import UTC, datetime
from importlib import metadata

from msgspec.structs import asdict as fields_of

from agent.daemon.gaps import OVERFLOW
from agent.daemon.gateway import Gateway
from agent.daemon.inbox import Tally
from agent.daemon.jobs import Jobs
from agent.daemon.link import Link
from agent.daemon.presence import TWIN, Presence
from agent.daemon.runner import Runner
from agent.ingest.silence import NOTHING_HEARD
from agent.messages.changes import OpenChange
from agent.messages.faults import Counts
from agent.messages.health import Health, StreamHealth
from agent.messages.predictions import StreamSummary
from agent.stream.outputs import moment
from agent.text import first_few
from agent.worker.process import resident_bytes

INTERVAL = 60.0
SESSION_LOST = (
    "the broker had lost the daemon's session, so readings that it had queued, or that were sent meanwhile, are lost; "
    "give the broker persistence, and a long enough session expiry"
)
_LOW_DISK_MB = 50
_NEWS_SECONDS = 86400.0
_REJECTS_JUDGED = 20  # readings over which the share of rejects is taken


class _News:
    """A fault that is over needs a person for a day, and after that only shows in the counts."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[object, float]] = {}

    def is_recent(self, key: str, value: object, now: float) -> bool:
        if key not in self._seen or self._seen[key][0] != value:
            self._seen[key] = (value, now)
        return bool(value) and now - self._seen[key][1] < _NEWS_SECONDS


class _Watch:
    """One stream's figures. A summary costs some arithmetic, so it is made again only after a change."""

    def __init__(self, runner: Runner, now: float) -> None:
        self._runner = runner
        self._changes, self._summary = runner.changes, runner.summary()
        counts = runner.pipeline.counts
        self._rate_from = (now, counts.readings)
        self._rejects_from = _good_and_bad(counts)
        self._mostly_rejected = False
        self._news = _News()

    def report(self, now: float) -> StreamHealth:
        runner = self._runner
        if self._changes != runner.changes:
            self._changes, self._summary = runner.changes, runner.summary()
        counts = runner.pipeline.counts
        (then, readings), self._rate_from = self._rate_from, (now, counts.readings)
        self._judge_rejects(*_good_and_bad(counts))
        notices = runner.notices if self._news.is_recent("notices", runner.notices, now) else []
        intake = runner.pipeline.intake
        notices = [*intake.camera_faults, *notices]
        held_since = moment(intake.held_since) if intake.held_since else None
        if intake.held_label is not None:
            since = f" since {held_since:%Y-%m-%d %H:%M} UTC" if held_since else ""
            held = (
                f"the label {intake.held_label!r} has been held{since}, and every reading is learned under it; "
                f"end it with an empty message on {runner.config.label_topic}"
            )
            notices = [held, *notices]
        if runner.pipeline.room.is_full:
            notices = [*notices, "there is no memory for more features, classes or stored models; see the log"]
        if self._news.is_recent("unused keys", intake.unused_keys, now):
            keys = first_few(intake.unused_keys, 5)
            notices = [*notices, f"these keys are no features: {keys}; see the `unused_keys` event"]
        if self._news.is_recent("skipped", counts.skipped, now):
            notices = [*notices, f"{counts.skipped:,} lines were skipped, since they came faster than they are judged"]
        return StreamHealth(
            **fields_of(self._summary),
            **fields_of(counts),
            attention=(*_attention(self._summary, intake.stale, self._mostly_rejected), *notices),
            rate=round((counts.readings - readings) / (now - then), 3) if now > then else 0.0,
            age=None if runner.heard is None else round(max(time.time() - runner.heard, 0.0), 1),
            stale=tuple(intake.stale),
            held_label=intake.held_label,
            held_since=held_since,
            unused_keys=intake.unused_keys,
            waiting=runner.pipeline.job is not None,
            backlog_bytes=runner.backlog_bytes,
        )

    def _judge_rejects(self, readings: int, rejected: int) -> None:
        good, bad = readings - self._rejects_from[0], rejected - self._rejects_from[1]
        if good + bad >= _REJECTS_JUDGED or not readings:
            self._mostly_rejected = bad > good or (rejected > 0 and not readings)
            self._rejects_from = (readings, rejected)
        elif not bad and good:
            self._mostly_rejected = False


def _good_and_bad(counts: Counts) -> tuple[int, int]:
    """Late readings, as from a device whose clock was set back, are of no more use than rejected ones."""
    return counts.readings - counts.late, counts.rejected + counts.late


def _is_shared(sensor: str, change: OpenChange) -> bool:
    return sensor in change.offsets and len(change.offsets) > 1


def _attention(summary: StreamSummary, stale: list[str], mostly_rejected: bool) -> list[str]:
    silent = "no readings arrive" if NOTHING_HEARD in stale else f"no readings arrive from {', '.join(stale)}"
    changes = ", ".join(str(each.change) for each in summary.changes if not each.acknowledged)
    is_lost = summary.classes and summary.unknown and not summary.needs_labels and not changes
    # Labelling or re-zeroing would end a change, so neither is advised for what one explains.
    lacks_model = summary.classes and summary.needs_labels and not changes
    suspects = [name for name in summary.suspects if not any(_is_shared(name, each) for each in summary.changes)]
    rules = (
        (changes, f"unacknowledged changes: {changes}; see `driftgate changes`"),
        (summary.alarm, f"alarm: {summary.alarm}"),
        (not summary.classes, "there is no model yet; send labelled readings, or run `driftgate train`"),
        (lacks_model, "no model fits the readings; name them with `driftgate label`"),
        (is_lost, "the readings are unknown to the model"),
        (stale, f"{silent}; check the sensors, the topic and the broker's ACL"),
        (mostly_rejected, "most messages are rejected or late; `driftgate check` and the `rejected` events show why"),
        (suspects, f"these seem stuck or stepped: {', '.join(suspects)}"),
        (summary.far_drifted, f"these have drifted far from their labelled state: {', '.join(summary.far_drifted)}"),
        (summary.signatures_fault, summary.signatures_fault or ""),
        (summary.margin_closing, "drift is closing the margin between classes; fresh labels would help"),
        (summary.labels_ignored, f"{summary.labels_ignored} labels were not learned: there are too many classes"),
    )
    return [sentence for applies, sentence in rules if applies]


class HealthReporter:
    def __init__(self, gateway: Gateway, link: Link, jobs: Jobs, tally: Tally, presence: Presence) -> None:
        self._gateway, self._link, self._jobs, self._tally, self._presence = gateway, link, jobs, tally, presence
        self.sessions_lost = 0
        self._started = time.monotonic()
        self._version = metadata.version("driftgate")
        self._watches: dict[Runner, _Watch] = {}
        self._news = _News()

    @property
    def news(self) -> object:
        """Changes with whatever may need a person and leaves no trace in the journal."""
        return self._link.attention, self._presence.twins, self.sessions_lost, self._tally.dropped_by_broker

    def report(self, pause: str | None) -> Health:
        gateway, now = self._gateway, time.monotonic()
        self._watches = {run: self._watches.get(run) or _Watch(run, now) for run in gateway.runners.values()}
        resting = [reason for reason in gateway.dormant.values() if reason]
        disk = os.statvfs(gateway.store.folder.path)
        free_mb = disk.f_bavail * disk.f_frsize / 1e6
        turned_away = sum(gateway.router.turned_away.values())
        dropped = self._tally.dropped + turned_away
        rules = (
            (pause, f"readings are left with the broker, because {pause}"),
            (free_mb < _LOW_DISK_MB and not pause, "the state folder's disk is nearly full"),
            (
                gateway.memory.needed > gateway.memory.limit,
                "the streams may outgrow the memory; remove streams or stored models, and restart",
            ),
            (resting, f"{len(resting)} stored streams do not run, since {''.join(resting[:1])}"),
        )
        news = (
            (gateway.store.notice, gateway.store.notice or ""),
            (self.sessions_lost, SESSION_LOST),
            (self._tally.dropped_by_broker, OVERFLOW),
            (self._presence.twins, TWIN),
            (gateway.outbox.lost, "the outbox overflowed and messages were lost; see the `lost` events"),
            (self._tally.dropped, "readings were dropped at a limit on memory, streams or disk; see the log"),
            (turned_away, "more devices send than a stream's `max_devices` allows"),
            (self._jobs.trouble and self._jobs.failures, self._jobs.trouble or ""),
        )
        attention = [sentence for applies, sentence in rules if applies]
        attention += [sentence for value, sentence in news if self._news.is_recent(sentence, value, now)]
        return Health(
            ts=datetime.now(UTC),
            interval=INTERVAL,
            version=self._version,
            uptime=round(now - self._started, 1),
            attention=(*attention, *self._link.attention),
            memory_mb=round(resident_bytes(os.getpid()) / 1e6, 1),
            memory_needed_mb=round(gateway.memory.needed / 1e6, 1),
            memory_limit_mb=round(gateway.memory.limit / 1e6, 1),
            disk_free_mb=round(free_mb, 1),
            **asdict(self._tally) | {"dropped": dropped},
            backlog_bytes=gateway.backlog_bytes,
            outbox_bytes=gateway.outbox.size,
            lost=gateway.outbox.lost,
            refused=self._link.refused,
            connects=self._link.connects,
            worker_running=self._jobs.worker.pid is not None,
            worker_failures=self._jobs.failures,
            streams={runner.name: watch.report(now) for runner, watch in self._watches.items()},
        )
