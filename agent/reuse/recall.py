"""Which stored model, if any, suits a block: meta-features make a shortlist, and one test of fit decides."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agent import tuning
from agent.config.stream import StreamConfig
from agent.detect.changes.book import Change
from agent.learn.model import KNOWN, NO_LABEL, Verdicts
from agent.reuse.block import Block
from agent.reuse.entry import Entry
from agent.reuse.mode import Mode, ModeRecord

SHORTLIST = 8

_LEAST_SHARE = 0.8
_WORST_MISFIT = 3.0  # so that one spike cannot outweigh the rest of a block


def share_right(mode: Mode, block: Block, verdicts: Verdicts | None = None) -> float:
    """Of the samples, those that the model knows, and gets right where there is a label."""
    verdicts, codes = verdicts or mode.judge(block.values), mode.encode(block.labels)
    return float(((verdicts.status == KNOWN) & ((codes == NO_LABEL) | (codes == verdicts.nearest))).mean())


class Candidate(NamedTuple):
    entry: Entry
    distance: float = math.inf
    least_share: float = _LEAST_SHARE  # of the block, that it must get right


class Match(NamedTuple):
    mode: Mode  # a copy, so that the entry cannot be spoiled
    distance: float
    explained: Sequence[Change] = ()


def shortlist(entries: Sequence[Entry], distances: np.ndarray, derived: float, limit: float | None) -> list[Candidate]:
    """The nearest entries. A configured limit is final.

    Beyond the derived one an entry must only fit every sample, as meta-features also move with class mix and season.
    """
    nearest = [(entries[i], float(distances[i])) for i in np.argsort(distances, kind="stable")[:SHORTLIST].tolist()]
    if limit is not None:
        return [Candidate(entry, distance) for entry, distance in nearest if distance <= limit]
    return [
        Candidate(entry, distance, _LEAST_SHARE if distance <= min(derived, 1.0) else 1.0)
        for entry, distance in nearest
    ]


class Fitter:
    """Tries stored models on blocks. A lasting spell means many tries, so it keeps them loaded until `forget`."""

    def __init__(self, config: StreamConfig) -> None:
        self._config = config
        self._loaded: dict[int, tuple[ModeRecord, Mode]] = {}

    def forget(self) -> None:
        self._loaded.clear()

    def best(
        self,
        candidates: Sequence[Candidate],
        block: Block,
        features: tuple[str, ...],
        drifts: Sequence[np.ndarray],
        unfollowed: int,
    ) -> Match | None:
        """The candidate under which the block is least new, of those that fit.

        Each of its stored states is tried as it is, and moved to each of these estimates of the stream's drift.
        None of those is exact, least of all after so many `unfollowed` samples, so its level is held in doubt.
        """
        tries = []
        for candidate in candidates:
            for record in candidate.entry.records:
                mode = self._load(record, features)
                steps = [tuning.CARRIED_DRIFT * (drift - mode.drift()) for drift in drifts]
                for step in np.zeros(len(features)), *steps:
                    moved = block.with_values(block.values - step)
                    if rank := self._fit(mode, moved, candidate.least_share, steps[0], unfollowed):
                        tries.append((rank, record, step, steps[0], candidate.distance))
        if not tries:
            return None
        _, record, step, guess, distance = min(tries, key=lambda one: one[0])
        mode = Mode.from_record(record, features, self._config)
        mode.follow(mode.drift() + step)
        mode.doubt_level(guess, unfollowed)
        return Match(mode, distance)

    def _fit(
        self, mode: Mode, block: Block, least_share: float, guess: np.ndarray, unfollowed: int
    ) -> tuple[float, float] | None:
        """The test of fit. If the model passes, return its wrong share of a labelled block, and its misfit.

        Limits are set for a mode's odd samples. Most of its own lie well within them, and another mode's just within.
        """
        mode.doubt_level(guess, unfollowed)
        verdicts = mode.judge(block.values)
        share = share_right(mode, block, verdicts)
        if share < least_share or np.median(verdicts.misfit) > tuning.LOOSEST_FIT:
            return None
        # Late in a spell, what went wrong first may still be there.
        mode.doubt_level(tuning.ALL_CLEAR_DOUBT * (unfollowed <= self._config.block) * guess, 0)
        if mode.hides_a_change(block.values, verdicts.nearest, self._config.alarm):
            return None
        return (1 - share) * any(block.labels), float(np.minimum(verdicts.misfit, _WORST_MISFIT).mean())

    def _load(self, record: ModeRecord, features: tuple[str, ...]) -> Mode:
        if id(record) not in self._loaded or self._loaded[id(record)][1].features != features:
            if len(self._loaded) >= 4 * SHORTLIST:
                self.forget()
            # Holding the record keeps its id its own.
            self._loaded[id(record)] = record, Mode.from_record(record, features, self._config)
        return self._loaded[id(record)][1]
