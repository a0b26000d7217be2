"""Fits a restored stream to a config that has changed, keeping as much of what was labelled as it can."""

import msgspec

from agent.config.durations import spoken
from agent.reuse.drift import Watch
from agent.reuse.kinds import configured_kind
from agent.reuse.mode import Mode
from agent.stream.core import Core


def follow_config(core: Core) -> list[str]:
    """Return notices for the log."""
    notices = _follow_features(core) + _follow_period(core) + _follow_kind(core)
    if core.pool.overfull and len(core.pool) > 1 and not core.ledger.to_describe:
        notices.append("the pool is over its limits: the next model stored evicts entries; export them first")
    return notices


def drop_plans(core: Core) -> None:
    """They may rest on what is gone."""
    ledger = core.ledger
    ledger.to_describe, ledger.searching, ledger.showing = [], False, None
    ledger.course.watch = Watch(ledger.course.watch.since)
    if core.mode is None:
        ledger.course.masked, ledger.course.sensors_at = {}, None
    else:
        core.store_labels()


def _follow_features(core: Core) -> list[str]:
    named, ledger = tuple(core.config.paths), core.ledger
    gone = [name for name in ledger.features if named and name not in named]
    if not gone or ledger.batch is not None:
        return []
    listed = ", ".join(gone[:5]) + (" and more" if len(gone) > 5 else "")
    kept = tuple(name for name in ledger.features if name in named)
    if kept and not set(named) <= {*ledger.features, *ledger.retired}:
        return [f"`features` no longer has {listed}, which count as missing: use `driftgate sensor rename` or `retire`"]
    drop_plans(core)
    if kept:
        core.select_features(kept)
        return [f"`features` no longer has {listed}, so the model does without"]
    core.mode, ledger.course.sensors_at = None, None
    core.select_features(named)
    core.history.first = core.history.end
    core.snapshots.clear()
    return ["`features` shares none with the model, so the stream needs labels; the old models stay in the pool"]


def _follow_period(core: Core) -> list[str]:
    before, now = core.ledger.period, core.config.duration("aggregate")
    core.ledger.period = now
    if before == now or core.mode is None:
        return []
    return [
        f"the model learned from {describe_period(before)}, and now gets {describe_period(now)}: "
        "if it says `unknown`, label recent samples or train it again"
    ]


def describe_period(period: float | None) -> str:
    return "single readings" if period is None else f"means of {spoken(period)}"


def _follow_kind(core: Core) -> list[str]:
    """Another kind of model is trained on the labelled samples that the entry kept, moved by the drift since."""
    old, kind, ledger = core.mode, configured_kind(core.config), core.ledger
    before, ledger.kind = ledger.kind, kind
    if old is None or before == kind or old.record().model.kind == kind:
        return []
    drop_plans(core)
    entry = core.pool[old.name]
    sample = entry.sample_of(ledger.features)
    mode = Mode.blank(core.next_name(), ledger.features, core.config)
    mode.teach(sample.with_values(sample.values + old.travel() - core.load(entry.taught).travel()))
    mode.take_over(old.travel())
    core.snapshots.clear()
    core.use(mode, core.history.end)
    core.pool.put(msgspec.structs.replace(entry, taught=mode.record(), latest=None, born=core.history.end))
    return [f"trained {mode.name}, of the kind now configured, on the labels of {old.name}, which stays in the pool"]
