"""Meta-features of pool entries and blocks, as jobs for the worker.

The worker takes seconds to start, and most streams never drift. So an entry is described, from the samples that it
keeps, only once the pool is searched or the entry is shown.
"""

import msgspec
import numpy as np

from agent.jobs import Answer, DescribeBlock
from agent.reuse.block import by_name
from agent.reuse.distances import Comparison
from agent.reuse.entry import Entry
from agent.reuse.recall import Candidate, shortlist
from agent.stream.state import StreamState

_OWN_BLOCKS = 8  # from which the maximum distance is derived


class Descriptions:
    """One job describes several blocks of the same length: each is a group of columns."""

    def __init__(self, state: StreamState) -> None:
        self._state, pool = state, state.config.pool
        self._comparison = Comparison(pool.meta_features, pool.distance, {str(k): w for k, w in pool.weights.items()})

    def request(self, entries: list[Entry]) -> None:
        self._state.ledger.to_describe = [entry.name for entry in entries if entry.meta_names != self._comparison.names]

    def entries_job(self) -> DescribeBlock:
        return self._comparison.job(np.hstack([self._block_of(entry) for entry in self._next_entries()]))

    def store(self, answer: Answer) -> None:
        """Take the answer to `entries_job`."""
        state, entries = self._state, self._next_entries()
        ends = np.cumsum([len(entry.features) for entry in entries])
        for entry, found in zip(entries, np.hsplit(answer.arrays["meta_features"], ends[:-1]), strict=True):
            state.pool.put(
                msgspec.structs.replace(entry, meta_names=self._comparison.names, meta_features=found.copy())
            )
            state.ledger.to_describe.remove(entry.name)

    def search_job(self, block: np.ndarray, onset: int) -> DescribeBlock:
        """For the block, and for the stream's own blocks before the onset."""
        own = self._state.past(onset - _OWN_BLOCKS * len(block), onset).values
        whole = [own[start : start + len(block)] for start in range(len(own) % len(block), len(own), len(block))]
        return self._comparison.job(np.hstack([block, *whole]))

    def nearest(self, entries: list[Entry], answer: Answer) -> list[Candidate]:
        """Take the answer to `search_job`."""
        found = answer.arrays["meta_features"]
        block, *own = np.hsplit(found, found.shape[1] // len(self._state.ledger.features))
        distances = self._comparison.distances(block, [self._description(entry) for entry in entries])
        return shortlist(
            entries, distances, self._comparison.derived_maximum(own), self._state.config.pool.max_distance
        )

    def _next_entries(self) -> list[Entry]:
        waiting = [self._state.pool[name] for name in self._state.ledger.to_describe]
        return [entry for entry in waiting if len(self._block_of(entry)) == len(self._block_of(waiting[0]))]

    def _block_of(self, entry: Entry) -> np.ndarray:
        return entry.sample.values[-2 * self._state.block :]

    def _description(self, entry: Entry) -> np.ndarray:
        features, names = self._state.ledger.features, self._comparison.names
        if entry.meta_names != names:
            return np.full((len(names), len(features)), np.nan)
        return by_name(entry.meta_features, entry.features, features)
