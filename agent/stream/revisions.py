"""What follows a command that changes a stream: storing the outcome, telling what has changed, and the response."""

import msgspec
import numpy as np

from agent.learn.model import KNOWN, Verdicts
from agent.messages import events
from agent.reuse.block import Block
from agent.stream.core import Core
from agent.stream.ledger import Revision
from agent.stream.outputs import REASONS, Predictions

_IDS_KEPT = 256


def finish(core: Core, revision: Revision) -> None:
    """Call once any past samples have been gone through again, and again for as long as the revision is set."""
    ledger, mode = core.ledger, core.mode
    if mode is not None and not mode.classes:  # every label was taken back
        if core.pool.get(mode.name):
            core.pool.remove(mode.name)
        core.mode = mode = None
    if mode is not None and not revision.fitted:
        ledger.revision = msgspec.structs.replace(revision, fitted=True)
        mode.fit_now()
        return
    core.store_labels()
    ledger.revision = None
    remarks = [revision.response.message, *_tell_model(core, revision)]
    if gone := [name for name in revision.entries if not core.pool.get(name) and name not in remarks[0]]:
        remarks.append(f"no longer stored: {', '.join(gone)}")
    core.tell_suspects()
    if revision.changes_verdicts:
        _end_withdrawn_alarm(core)
    if revision.changes_verdicts or core.model_name != revision.model:
        _restate(core)
    response = msgspec.structs.replace(revision.response, message="; ".join(remarks))
    ledger.answered = [*ledger.answered[1 - _IDS_KEPT :], response]
    core.out.append(response)


def _tell_model(core: Core, revision: Revision) -> list[str]:
    """Announce a change of model, and return the same for the response."""
    mode, previous, (seq, ts) = core.mode, revision.model, core.stamp
    if mode is None:
        return []
    if not mode.is_ready:
        return ["there are too few labels for a model yet"] if revision.changes_verdicts else []
    core.ledger.course.unannounced = False
    if mode.name == previous:
        return []
    if mode.name in revision.entries:
        core.tell(events.ModelReused(seq=seq, ts=ts, model=mode.name, previous=previous))
    else:
        core.tell(events.ModelTrained(seq=seq, ts=ts, model=mode.name, previous=previous, classes=mode.classes))
    kept = f", and {previous} stays in the pool" if previous and core.pool.get(previous) else ""
    return [f"{mode.name} is now in use{kept}"]


def _end_withdrawn_alarm(core: Core) -> None:
    """`unknown` ends no alarm, so one would otherwise outlast the labels that raised it."""
    if core.ledger.told.alarm is not None and not _alarm_still_stands(core, core.ledger.told.alarm):
        core.tell(core.spells.end_alarm(*core.stamp))


def _alarm_still_stands(core: Core, alarm: str) -> bool:
    """Whether the model gives its class to any sample since it began. One that began out of reach is left alone."""
    mode, first = core.mode, core.ledger.told.alarm_seq + 1 - core.config.confirm_alarm
    if mode is None or alarm not in mode.classes:
        return False
    if first < core.history.first:
        return True
    verdicts = mode.judge(core.past(first))
    return bool(((verdicts.status == KNOWN) & (verdicts.nearest == mode.codes[alarm])).any())


def _restate(core: Core) -> None:
    """Bring the state, a spell and an alarm into line with the model now. The next sample may be a day away."""
    if (told := core.ledger.told.state) is None or (run := _latest_run(core, told.seq)) is None:
        return
    known = run.status[-1] == KNOWN
    ends_spell = known and core.spells.unknown and len(run) >= core.config.confirm_unknown
    if ends_spell or (run.labels()[-1], REASONS.get(run.status.item(-1))) != (told.label, told.reason):
        core.out += core.spells.follow_again(run)
        if known and not core.spells.unknown:
            core.ledger.course.watch.end_spell(core.history.end, core.block)


def _latest_run(core: Core, since: int) -> Predictions | None:
    """The latest samples, as far back as the model now gives them one label; if a class, hardly before `since`."""
    config, history, mode = core.config, core.history, core.mode
    recent = max(core.block, config.confirm_unknown, config.confirm_alarm)
    past = core.past(history.first)
    if not (count := len(past)):
        return None
    verdicts = Verdicts.blank(count) if mode is None else mode.judge(past)
    if mode is not None:  # a small lasting offset shows in no sample by itself, so a copy runs over the last ones
        last = min(recent, count)
        block = Block(past.values[-last:], past.clock[-last:], [None] * last, held=np.ones(last, np.bool_))
        for column, ending in zip(verdicts, core.load(mode.record()).teach(block), strict=True):
            column[-last:] = ending
    codes = np.where(verdicts.status == KNOWN, verdicts.nearest, -verdicts.status.astype(int))
    first = np.flatnonzero(codes != codes[-1]).max(initial=-1) + 1
    if codes[-1] >= 0:
        first = max(first, count - max(history.end - since, recent))
    rows = slice(first, count)
    nearest, status, certainty, _, learned, deviating = (array[rows] for array in verdicts)
    seq, classes = history.end - len(status), mode.classes if mode else ()
    times, judged = history.times[history.rows(seq)], (nearest, status, certainty, learned, deviating)
    return Predictions(seq, core.model_name, classes, core.ledger.features, times, past.values[rows], *judged)
