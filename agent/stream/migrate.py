"""Released formats to today's. Nothing else knows an old one.

Format 1 of a stream's parts and of the model file stored counts by position, and its default model had no detector.
That model is taught again from the samples in its windows.
"""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np

from agent.config.stream import StreamConfig
from agent.errors import StateError
from agent.learn.adaptive import KIND, AdaptiveKnn
from agent.learn.model import ModelRecord, Rows, Verdicts
from agent.learn.regroup import oldest_first
from agent.messages.commands import MAX_CLASSES
from agent.records import pack, unpack
from agent.reuse.entry import Entry
from agent.reuse.mode import Mode, ModeRecord, Scores
from agent.samples import Samples
from agent.stored import require, stored_array
from agent.stream.ledger import FORMAT, Course
from agent.stream.lines import Judged
from agent.stream.outputs import Predictions
from agent.stream.phases import NEVER, Matching, Searching, Trial
from agent.stream.snapshots import Snapshot
from agent.stream.state import StreamState
from agent.stream.teller import nothing_told

_RUNS = ("code", "code_seq", "code_time", "code_length", "lead", "lead_time", "in_spell", "alarm", "calm")
_REPEATS = ("last", "run", "longest", "changes", "stuck")
_COUNT, _SHARE = 0, 1  # columns of a model's `stats`


class _Mode(msgspec.Struct):
    name: str
    features: tuple[str, ...]
    classes: tuple[str, ...]
    model: ModelRecord
    scores: np.ndarray  # classes x (labelled, asked, predicted, right)
    anchor: np.ndarray  # the class centres when `travelled` was noted
    travelled: np.ndarray  # the stream's drift up to then


def parts(stored: Mapping[str, bytes], config: StreamConfig) -> dict[str, bytes]:
    """A stream's parts in today's format. One that is not of format 1, or is damaged, is left as it is."""
    upgrades: dict[str, Callable[[bytes], Any]] = {
        "stream": _ledger,
        "model": lambda data: _mode(unpack(data, dict[str, Any]), config),
        "snapshot": lambda data: _snapshot(unpack(data, dict[str, Any]), config),
        "pool": lambda data: entry(data, config),
    }
    upgraded = dict(stored)
    for name, data in stored.items():
        try:
            upgraded[name] = pack(upgrades[name.partition("/")[0]](data))
        except (StateError, LookupError, TypeError, ValueError):
            continue
    return upgraded


def finish_line(state: StreamState) -> None:
    """A camera line's pixels used to be learned one by one, so a stream could stop for the worker amid a line."""
    ledger, batch = state.ledger, state.ledger.batch
    if batch is None or not batch.line:
        return
    rest = slice(batch.done, None)
    line = Samples(ledger.features, batch.values[rest], batch.times[rest], ids=batch.ids, line=True)
    made = Judged(state, line.values).prediction(state.history.end, line, np.zeros(0, int), None)
    state.out.append(msgspec.structs.replace(Predictions.as_line([*ledger.line, made]), excerpt=None))
    ledger.batch, ledger.line, ledger.passed_over = None, [], len(line)


def entry(data: bytes, config: StreamConfig) -> Entry:
    old = unpack(data, dict[str, Any])
    try:
        old["sample"]["times"] = old["sample"].pop("clock")
        old |= {name: _mode(old[name], config) for name in ("taught", "latest") if old[name] is not None}
    except (KeyError, TypeError, AttributeError, ValueError, IndexError) as error:
        raise StateError(f"the model is damaged: {error}") from None
    return unpack(pack(old), Entry)


def _mode(fields: dict[str, Any], config: StreamConfig) -> ModeRecord:
    old = unpack(pack(fields), _Mode)
    require(old.scores.shape == (len(old.classes), 4) and len(old.classes) <= MAX_CLASSES, "its counts do not fit")
    counts = np.pad(
        np.nan_to_num(old.scores).clip(0, 2**52).astype(np.int64), ((0, MAX_CLASSES - len(old.classes)), (0, 0))
    )
    model = _taught_again(old, config) if old.model.kind == KIND else old.model
    return ModeRecord(old.name, old.features, old.classes, model, Scores(*counts.T.copy()))


def _taught_again(old: _Mode, config: StreamConfig) -> ModelRecord:
    arrays, width = old.model.arrays, len(old.features)
    window = stored_array(arrays, "window", np.float32, None, None, width)
    labels = stored_array(arrays, "label", np.int32, len(window))
    stats = stored_array(arrays, "stats", np.float64, len(window), None)
    centres = stored_array(arrays, "centre", np.float64, len(window), width) + stored_array(
        arrays, "origin", np.float64, width
    )
    require(width and ((labels >= 0) & (labels < len(old.classes))).all(), "a cluster has no valid class")
    require(np.isfinite(stats).all() and (stats[:, _COUNT] >= 1).all(), "a cluster is empty")
    model = AdaptiveKnn(width, config.learner, picked=bool(config.bands))
    by_share, busiest = np.argsort(stats[:, _SHARE], kind="stable"), np.full((len(old.classes), width), np.nan)
    for c in by_share:
        values = (oldest_first(window[c], int(stats[c, _COUNT])) + centres[c]).clip(-1e30, 1e30)
        count, busiest[labels[c]] = len(values), centres[c]
        rows = Rows(values, np.full(count, labels[c], np.int32), np.full(count, np.nan))
        model.run(rows, Verdicts.blank(count), 0, count, count + 1)
    model.settle(labels=int(min(old.scores[:, 0].sum(), 2**52)))
    # The pool's entries are compared by the drift that each has followed, so that count goes on.
    moves = (
        np.ma.masked_invalid(busiest[: len(old.anchor)] - old.anchor).mean(axis=0).filled(0) if len(old.anchor) else 0
    )
    Mode(old.name, old.features, model).take_over(np.nan_to_num(old.travelled + moves).clip(-1e30, 1e30))
    return model.record()


def _course(old: dict[str, Any]) -> Course:
    """A look at the pool starts again with the next new samples, and no sensor stays left out."""
    watch, kept = old["watch"], {name: old[name] for name in ("modes_made", "unannounced", "carried", "labels_stored")}
    return Course(since=watch["since"], grown=watch["grown"], store_at=watch["store_at"] or NEVER, **kept)


def _snapshot(old: dict[str, Any], config: StreamConfig) -> Snapshot:
    course = _course(old["course"])
    return Snapshot(old["seq"], old["mode"] and _mode(old["mode"], config), course)


def _ledger(data: bytes) -> dict[str, Any]:
    old = unpack(data, dict[str, Any])
    told, course = old["told"], old["course"]
    blank = nothing_told(told["repeats"].shape[1])
    for name, number in zip(_RUNS, told["tally"], strict=False):
        blank.runs[name] = number
    for name, numbers in zip(_REPEATS, told["repeats"], strict=True):
        blank.sensors[name] = numbers
    today = _course(course)
    if old["searching"]:  # samples wait for the worker's answer
        watch = course["watch"]
        during = (
            Searching(watch["lost"], old["seq"], watch["drifting"])
            if watch["trial"] is None
            else Trial(watch["trial"], old["seq"])
        )
        today.phase = Matching(during)
    told |= {"runs": blank.runs, "sensors": blank.sensors, "asked": course["watch"]["asked"]}
    # A stepped sensor now belongs to a spell. If it is still off, it starts one and is named again.
    stuck = dict(zip(old["features"], blank.sensors["stuck"].tolist(), strict=True))
    told["suspects"] = [name for name in told["suspects"] if stuck.get(name)]
    return old | {"format": FORMAT, "course": today}
