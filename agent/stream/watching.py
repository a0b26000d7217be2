"""What changes mean for a stream's labels, its model and its history."""

import numpy as np

from agent.detect.changes.book import Change, Ending
from agent.detect.swings import swings
from agent.learn.adaptive import AdaptiveKnn
from agent.learn.model import KNOWN, NAMED_SENSORS, NOVEL, Verdicts
from agent.messages.changes import ChangeStarted
from agent.reuse.mode import Mode
from agent.stream.phases import Trial
from agent.stream.state import StreamState
from agent.stream.watch import Watch

_SWING_HOURS = 72


def withhold(watch: Watch, changes: list[Change], verdicts: Verdicts, rows: slice, is_labelled: bool) -> None:
    """These rows get no label, because of changes that nobody has acknowledged."""
    known = np.flatnonzero(verdicts.status[rows] == KNOWN) + (rows.start or 0)
    columns = watch.removal.clearest(changes[-1], NAMED_SENSORS)
    verdicts.status[known], verdicts.certainty[known], verdicts.deviating[known, : len(columns)] = NOVEL, 0, columns
    verdicts.learned[rows] &= is_labelled


def excuse(watch: Watch, verdicts: Verdicts, rows: slice) -> None:
    """These rows keep their label if what is left of acknowledged changes can account for their misfit."""
    allowance, misfit = watch.removal.allowance, verdicts.misfit[rows]
    excused = np.flatnonzero((verdicts.status[rows] == NOVEL) & (misfit < allowance)) + (rows.start or 0)
    verdicts.status[excused], verdicts.deviating[excused] = KNOWN, -1


def judge_alone(mode: Mode, seen: np.ndarray, verdicts: Verdicts, rows: slice) -> None:
    """Running means would add up what is left of an acknowledged change. Whatever else lasts opens a change."""
    if len(novel := np.flatnonzero(verdicts.status[rows] == NOVEL) + rows.start):
        verdicts.misfit[novel] = mode.judge(seen[novel]).misfit


def show_swings(state: StreamState, watch: Watch) -> None:
    """Only the watch has the hours that the model called `unknown` too."""
    model, series = state.mode and state.mode.model, watch.level.series
    if isinstance(model, AdaptiveKnn) and model.is_learning_its_day:
        start = max(watch.watched.latest_label, series.now - _SWING_HOURS)  # a labelled warm-up is no half of a swing
        model.allow_swings(swings(series.between(start, series.now + 1)))


def heed_labels(state: StreamState, watch: Watch) -> None:
    """A block of labels explains a change, once it is settled that they start no new mode."""
    if not isinstance(state.phase, Trial):
        labelled = [each for each in watch.unacknowledged if each.position <= watch.watched.latest_label]
        watch.end([each for each in labelled if _labels_in(state, watch, each) >= state.block], "labels")


def heed_model(state: StreamState, watch: Watch) -> None:
    """Whatever a change was measured from, it is over once the plant is as it was labelled, and the model agrees."""
    level, labelled = watch.level, watch.watched.labelled
    if state.mode is None or level.daily is None:
        return
    lacking = [each for each in watch.unacknowledged if labelled.lacks(level, watch.book.place, each)]
    if lacking and (state.mode.judge(state.past(state.history.end - state.block).values).status == KNOWN).all():
        watch.end(lacking, "gone")


def heed_revision(state: StreamState, watch: Watch) -> None:
    """Any label that an operator has put on a change explains it, for as long as it stands."""
    watch.end([each for each in watch.unacknowledged if _labels_in(state, watch, each)], "labels")
    for change in list(watch.book.labelled):
        if first_sample(state, watch, change.position) > state.history.first and not _labels_in(state, watch, change):
            watch.book.reopen(change)
    watch.watched.had_labels |= any(state.past(state.history.end - state.block).labels)


def _labels_in(state: StreamState, watch: Watch, change: Change) -> int:
    """Its start is an estimate, and a ramp's first samples hardly show it."""
    start = first_sample(state, watch, (change.position + change.found + 1) // 2)
    return int(np.count_nonzero(state.history.labels[state.history.rows(start)]))


def follow_model(state: StreamState, explained: list[Change] | None = None, cause: Ending = "labels") -> None:
    """Call when another model may have taken over. One that labels made explains all that is unacknowledged."""
    watch = state.watch
    if watch is None or state.ledger.revision is not None or watch.watched.model == state.model_name:
        return
    since, stored = state.history.time_of(state.ledger.course.since), [entry.name for entry in state.pool]
    watch.switch(state.model_name, since, stored, watch.unacknowledged if explained is None else explained, cause)
    tell(state, watch)


def tell(state: StreamState, watch: Watch) -> None:
    listed = state.change_teller.listed
    for change, cause in watch.book.ended:
        if state.mode is not None and cause in ("gone", "wander"):
            state.mode.resume(change.shift * (cause == "wander"))
    news = state.change_teller.news(watch, state.ledger.features, *state.stamp)
    state.out += news
    state.must_restate |= state.change_teller.listed != listed
    for started in (event for event in news if isinstance(event, ChangeStarted)):
        _forget_growth(state, watch, next(each for each in watch.book.open if each.number == started.change))


def first_sample(state: StreamState, watch: Watch, position: int) -> int:
    """Of those within reach that lie at or after it."""
    history, since = state.history, watch.moment_at(position).timestamp()
    return history.first + int(np.flatnonzero(history.times[history.rows(0)] < since).max(initial=-1)) + 1


def _forget_growth(state: StreamState, watch: Watch, change: Change) -> None:
    """The model followed a change that was found late, and would miss it once it is taken off."""
    start = max(first_sample(state, watch, change.position), state.ledger.course.since, state.snapshots.first)
    past = state.past(start)
    if change.is_quick or state.mode is None or any(past.labels):
        return
    state.mode = state.mode_before(start)
    state.mode.teach(past.with_values(watch.removal.without(past.values, watch.unacknowledged)))
    state.take_snapshot()
