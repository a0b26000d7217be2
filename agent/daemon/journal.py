"""The journal as streams see it: the rows on disk, followed by those that await the next commit."""

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from agent.daemon.entries import Parcel
from agent.store.rows import pack_row
from agent.store.store import Blob, Row, Store

_ROWS_AT_ONCE = 32  # enough to share out the cost of a step, and little memory even if all are deflated


class Journal:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.next_id = store.last_id + 1
        self.rows: list[Row] = []
        self.parcels: list[tuple[Blob, Parcel]] = []  # the output of those rows
        self.finished_bytes = 0  # what a checkpoint would let go of
        # With this, no stream reads through the rows of all the others. On disk it would add a page to every commit.
        self._input_ids: dict[str, array[int]] = defaultdict(lambda: array("q"))
        for stream, row_id in store.input_ids():
            self._input_ids[stream].append(row_id)

    def add(self, stream: str, done: int, data: bytes | None, parcel: Parcel | None = None) -> None:
        output = None
        if parcel and parcel.messages:
            output = pack_row(parcel)
            self.parcels.append((Blob(self.next_id, stream, output), parcel))
            self.finished_bytes += len(output)
        if data is not None:
            self._input_ids[stream].append(self.next_id)
        self.rows.append(Row(self.next_id, stream, done, data, output))
        self.next_id += 1

    def forget(self, stream: str, until: int) -> None:
        """A checkpoint that includes these inputs is on disk."""
        ids = self._input_ids[stream]
        del ids[: bisect_right(ids, until)]

    def first_inputs(self, stream: str, after: int, until: int) -> list[Blob]:
        known = self._input_ids[stream]
        start = bisect_right(known, after)
        ids = known[start : min(start + _ROWS_AT_ONCE, bisect_right(known, until))]
        waiting = [self.rows[row_id - self.next_id] for row_id in ids if row_id >= self.next_id - len(self.rows)]
        return self._store.inputs(ids) or [Blob(row.id, stream, row.input) for row in waiting if row.input]

    def inputs(self, stream: str, after: int, until: int) -> Iterator[Blob]:
        while blobs := self.first_inputs(stream, after, until):
            yield from blobs
            after = blobs[-1].id
