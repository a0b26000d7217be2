"""Exactly once: the fingerprints of the latest readings."""

import hashlib
from collections.abc import Mapping

import numpy as np

from agent.errors import StateError
from agent.ingest import kernels
from agent.records import pack, unpack
from agent.samples import ReadingId

REMEMBERED = 32768
PART_PREFIX = "seen/"
_PAGE = 1024  # keys in one stored part: a checkpoint rewrites only the pages that changed
_PAGES = REMEMBERED // _PAGE
_BUCKETS = 8192


def tag_of(reading_id: ReadingId) -> int:
    """The same in every process, unlike `hash`."""
    digest = hashlib.blake2b(repr(reading_id).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


class Repeats:
    def __init__(self) -> None:
        self._ring = np.zeros(REMEMBERED, np.int64)
        self._chain = np.zeros(REMEMBERED, np.int32)
        self._heads = np.zeros(_BUCKETS, np.int64)
        self._count = 0

    def new_ones(
        self, values: np.ndarray, times: np.ndarray, tags: np.ndarray, repeatable: np.ndarray
    ) -> tuple[np.ndarray, int]:
        """Remember these rows. Says of each whether it is new, and how many are."""
        keys = np.empty(len(times), np.int64)
        kernels.fingerprint(values.reshape(-1).view(np.int64), times.view(np.int64), tags, keys)
        before = self._count
        return self._remember(keys, repeatable), self._count - before

    def _remember(self, keys: np.ndarray, repeatable: np.ndarray) -> np.ndarray:
        new = np.empty(len(keys), np.bool_)
        self._count = kernels.remember(keys, repeatable, self._ring, self._chain, self._heads, self._count, new)
        return new

    def checkpoint(self) -> dict[str, bytes]:
        oldest, parts = max(self._count - REMEMBERED, 0), {}
        for page in range(oldest // _PAGE, -(-self._count // _PAGE)):
            start, stop = max(page * _PAGE, oldest), min((page + 1) * _PAGE, self._count)
            keys = self._ring[start % REMEMBERED :][: stop - start]
            # One spare name, since the page being filled has overwritten only a part of the oldest one.
            parts[f"{PART_PREFIX}{page % (_PAGES + 1)}"] = pack((start, keys))
        return parts

    def restore(self, parts: Mapping[str, bytes]) -> list[str]:
        """Returns the names of the damaged parts."""
        pages, damaged = {}, []
        for name in (name for name in parts if name.startswith(PART_PREFIX)):
            try:
                start, keys = unpack(parts[name], tuple[int, np.ndarray])
            except StateError:
                damaged.append(name)
            else:
                pages[start] = keys.astype(np.int64)
        for start in sorted(pages):
            self._count = start
            self._remember(pages[start], np.zeros(len(pages[start]), np.bool_))
        return damaged
