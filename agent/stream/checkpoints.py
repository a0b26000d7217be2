"""A stream as named parts, and back. Damage costs as little as it can."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import msgspec

from agent.config.stream import StreamConfig
from agent.errors import StateError
from agent.records import pack, unpack
from agent.reuse.drift import Watch
from agent.reuse.entry import Entry
from agent.reuse.mode import Mode, ModeRecord
from agent.stream.core import Core
from agent.stream.history import History, Page
from agent.stream.ledger import FORMAT, Ledger
from agent.stream.reconfiguring import drop_plans, follow_config
from agent.stream.snapshots import Snapshot, Snapshots
from agent.stream.spells import nothing_told

T = TypeVar("T")

_LEDGER, _MODEL, _HISTORY, _SNAPSHOT, _POOL = "stream", "model", "history/", "snapshot/", "pool/"


class _Version(msgspec.Struct):
    format: int


def parts_of(core: Core) -> dict[str, bytes]:
    core.ledger.seq, core.ledger.without_model = core.history.end, core.mode is None
    return {
        _LEDGER: pack(core.ledger),
        **({_MODEL: pack(core.mode.record())} if core.mode else {}),
        **{f"{_HISTORY}{page.first}": pack(page) for page in core.history.pages()},
        **{f"{_SNAPSHOT}{seq}": data for seq, data in core.snapshots.packed().items()},
        **{f"{_POOL}{name}": data for name, data in core.pool.packed.items()},
    }


class _Reader:
    def __init__(self, parts: Mapping[str, bytes]) -> None:
        self.parts = parts
        self.notices: list[str] = []
        self.damaged: list[str] = []

    def read(self, prefix: str, kind: type[T], check: Callable[[T], object] = lambda _: None) -> dict[str, T]:
        """The sound parts with this name, or under it."""
        found = {}
        for name, data in self.parts.items():
            if name == prefix or (prefix.endswith("/") and name.startswith(prefix)):
                try:
                    value = unpack(data, kind)
                    check(value)
                    found[name] = value
                except StateError as error:
                    self.damaged.append(name)
                    self.notices.append(f"cannot use the stored `{name}`: {error}")
        return found


def restore(config: StreamConfig, parts: Mapping[str, bytes]) -> tuple[Core, list[str], list[str]]:
    """The stream's memory, notices for the log, and the names of the damaged parts."""

    def check(record: ModeRecord | None) -> None:
        if record is not None:
            Mode.from_record(record, record.features, config)

    reader = _Reader(parts)
    version = _Reader(parts).read(_LEDGER, _Version).get(_LEDGER)
    if version is not None and version.format > FORMAT:
        raise StateError(f"the stream's state has format {version.format}, from a newer driftgate: upgrade this one")
    ledger = reader.read(_LEDGER, Ledger).get(_LEDGER)
    record = reader.read(_MODEL, ModeRecord, check).get(_MODEL)
    pages = list(reader.read(_HISTORY, Page).values())
    snapshots = reader.read(_SNAPSHOT, Snapshot, lambda snapshot: check(snapshot.mode))
    entries = reader.read(_POOL, Entry, lambda entry: entry.check(config))
    if ledger is None:
        last = record or next((e.taught for e in sorted(entries.values(), key=lambda entry: -entry.used)), None)
        if last is None and reader.damaged:
            raise StateError(f"nothing of the stream's state can be used: {reader.notices[0]}")
        ledger = _new_ledger(config, last, max((page.first + len(page.times) for page in pages), default=0))
        if last is not None:
            reader.notices.append(f"goes on from sample {ledger.seq}; repeat any `freeze`, `retire` or `rezero`")

    core = Core(config, ledger)
    core.history = History.from_pages(pages, ledger.seq, core.reach, len(ledger.features))
    core.snapshots = Snapshots({snapshot.seq: parts[name] for name, snapshot in snapshots.items()})
    core.snapshots.forget(before=core.history.first, after=ledger.seq)
    for name, entry in entries.items():
        core.pool.put(entry, parts[name])
    is_lost = record is None and not ledger.without_model and bool(len(core.pool) or ledger.course.modes_made)
    if record is not None:
        core.mode = core.load(record)
    elif is_lost:
        reader.notices.append(_replace_model(core))
    if reader.damaged or (is_lost and core.mode is None):
        drop_plans(core)
    reader.notices += follow_config(core)
    if not core.snapshots:
        core.take_snapshot()
    return core, reader.notices, reader.damaged


def _new_ledger(config: StreamConfig, record: ModeRecord | None, seq: int) -> Ledger:
    features = record.features if record else ()
    ledger = Ledger(seq=seq, period=config.duration("aggregate"), features=features, told=nothing_told(len(features)))
    ledger.course.watch, ledger.course.labels_stored = Watch(seq), seq
    return ledger


def _replace_model(core: Core) -> str:
    snapshot = core.snapshots.latest_by(core.history.end)
    if snapshot is not None and snapshot.mode is not None:
        core.mode = core.load(snapshot.mode)
        core.mode.teach(core.past(snapshot.seq))
        core.mode.fit_now()
        return f"rebuilt the model {core.mode.name} from an earlier copy and the samples since"
    if not len(core.pool):
        return "has no model left, and needs labels"
    core.use(core.load(max(core.pool, key=lambda entry: entry.used).records[0]), core.history.end)
    assert core.mode is not None
    return f"took the model {core.mode.name} from the pool"
