"""The journal, the checkpoints and the outbox's rows, changed together in one transaction."""

import shutil
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from agent.store.database import BULK_PAGE, SMALL_PAGE, SPARE, explain, open_database, write_spare
from agent.store.folder import StateFolder, unusable

GATEWAY = ""  # in place of a stream's name, for what belongs to none
_READ_BYTES = 256 << 10


class Row(NamedTuple):
    id: int
    stream: str
    done: int  # the stream's last input whose output is committed
    input: bytes | None
    output: bytes | None


class Checkpoint(NamedTuple):
    stream: str
    config: bytes
    applied: int  # the last input that it includes
    state: bytes | None  # the latest retained `state` message
    heard: float | None  # when the latest message arrived


class Progress(NamedTuple):
    """What the journal holds of a stream, beyond its checkpoint."""

    done: int = 0
    last: int = 0  # input
    size: int = 0  # of the inputs


class Blob(NamedTuple):
    id: int
    stream: str
    data: bytes


class Store:
    def __init__(self, path: Path, bulk: bool) -> None:
        """`bulk` lays a new database out for large messages."""
        self.folder = StateFolder(path)
        try:
            self._db, self.notice = open_database(self.folder, BULK_PAGE if bulk else SMALL_PAGE)
        except BaseException:
            self.folder.close()
            raise
        self._stored: dict[str, dict[str, int]] = {}  # a hash of each part on disk, to skip the unchanged
        self.last_id = self._number(
            "SELECT max(id) FROM (SELECT max(id) AS id FROM journal UNION SELECT max(id) FROM outbox"
            " UNION SELECT max(applied) FROM streams)"
        )

    def close(self) -> None:
        self._db.close()
        self.folder.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """On disk when the block ends, or else CannotWrite and no change."""
        try:
            self._db.execute("BEGIN")
            yield
            self._db.execute("COMMIT")
        except sqlite3.Error as error:
            self._stored.clear()
            with suppress(sqlite3.Error):
                self._db.execute("ROLLBACK")
            with suppress(sqlite3.Error):  # lets the next attempt reuse the log's space
                self._db.execute("PRAGMA wal_checkpoint(RESTART)")
            raise explain(self.folder.path, error) from None

    # The journal

    def append(self, rows: Sequence[Row], sent: int) -> None:
        """`sent` is the last row whose output the broker has confirmed. It rides along, to need no write of its own."""
        statement = "INSERT INTO journal (id, stream, done, input, output, sent) VALUES (?, ?, ?, ?, ?, ?)"
        self._db.executemany(statement, [(*row, sent) for row in rows])

    def input_ids(self) -> Iterator[tuple[str, int]]:
        return self._query("SELECT stream, id FROM journal WHERE input NOT NULL ORDER BY id")

    def inputs(self, ids: Sequence[int]) -> list[Blob]:
        """The first few of these."""
        places = ",".join("?" * len(ids))
        return self._first_blobs(f"SELECT id, stream, input FROM journal WHERE id IN ({places})", *ids)

    def progress(self) -> dict[str, Progress]:
        rows = self._query(
            "SELECT stream, max(done), max(id * (input NOT NULL)), total(length(input))"
            " FROM journal JOIN streams ON name = stream WHERE id > applied GROUP BY stream"
        )
        return {stream: Progress(done, last, int(size)) for stream, done, last, size in rows}

    def compact(self, sent: int, receipts: bool = True) -> None:
        """Delete what the checkpoints include and the broker has confirmed, and with `receipts`, the GATEWAY rows."""
        self._db.execute("DELETE FROM outbox WHERE id <= ?", (sent,))
        self._db.execute(
            "INSERT INTO outbox SELECT id, stream, output FROM journal WHERE id > ? AND output NOT NULL", (sent,)
        )
        finished = (
            "stream IS ? OR (CASE WHEN input NOT NULL THEN id ELSE done END)"
            " <= coalesce((SELECT applied FROM streams WHERE name = stream), 0)"
        )
        gateway = GATEWAY if receipts else None
        if self._number(f"SELECT EXISTS (SELECT 1 FROM journal WHERE NOT ({finished}))", gateway):
            self._db.execute(f"DELETE FROM journal WHERE {finished}", (gateway,))
            self._db.execute("UPDATE journal SET output = NULL WHERE output NOT NULL")
        else:  # with no condition, SQLite frees the pages without writing them again
            self._db.execute("DELETE FROM journal")

    # Checkpoints

    def checkpoints(self) -> dict[str, Checkpoint]:
        return {row[0]: Checkpoint(*row) for row in self._query("SELECT * FROM streams")}

    def parts(self, stream: str) -> dict[str, bytes]:
        parts = dict(self._query("SELECT name, CAST(data AS BLOB) FROM parts WHERE stream = ?", stream))
        self._stored[stream] = {name: hash(data) for name, data in parts.items()}
        return parts

    def save(self, checkpoint: Checkpoint) -> None:
        self._db.execute("INSERT OR REPLACE INTO streams VALUES (?, ?, ?, ?, ?)", checkpoint)

    def save_parts(self, stream: str, parts: Mapping[str, bytes]) -> int:
        """Make these the stream's parts, and return the bytes written."""
        if stream not in self._stored:
            self.parts(stream)
        stored = self._stored[stream]
        changed = [(stream, name, data) for name, data in parts.items() if stored.get(name) != hash(data)]
        gone = [(stream, name) for name in stored.keys() - parts.keys()]
        self._db.executemany("DELETE FROM parts WHERE stream = ? AND name = ?", gone)
        # An update in place rewrites only the pages that differ.
        self._db.executemany(
            "INSERT INTO parts VALUES (?, ?, ?) ON CONFLICT (stream, name) DO UPDATE SET data = excluded.data", changed
        )
        self._stored[stream] = {name: hash(data) for name, data in parts.items()}
        return sum(len(data) for _, _, data in changed)

    def set_aside(self, stream: str, parts: Mapping[str, bytes]) -> Path:
        """Keep damaged records as files, beside the spare copy as it is now, and return their folder."""
        try:
            shelf = self.folder.new_shelf()
            for name, data in parts.items():
                (shelf / quote(f"{stream}.{name}", safe="")[:200]).write_bytes(data)
            with suppress(FileNotFoundError):
                shutil.copyfile(self.folder.path / SPARE, shelf / SPARE)
            for path in shelf.iterdir():
                path.chmod(0o600)
        except OSError as error:
            raise unusable(self.folder.path, error) from None
        return shelf

    def spare_age(self) -> float:
        try:
            return abs(time.time() - (self.folder.path / SPARE).stat().st_mtime)
        except OSError:
            return float("inf")

    def write_spare(self) -> None:
        try:
            write_spare(self.folder, self._db)
        except sqlite3.Error as error:
            raise explain(self.folder.path, error) from None
        except OSError as error:
            raise unusable(self.folder.path, error) from None

    # The outbox

    def sent(self) -> int:
        return self._number("SELECT max(sent) FROM journal")

    def outputs(self, after: int) -> list[Blob]:
        """The first few outputs after that row."""
        return self._first_blobs("SELECT id, stream, output FROM outbox WHERE id > ?", after) or self._first_blobs(
            "SELECT id, stream, output FROM journal WHERE id > ? AND output NOT NULL", after
        )

    def output_bytes(self, after: int) -> int:
        select = "SELECT total(length(output)) FROM {} WHERE id > ?"
        return sum(self._number(select.format(table), after) for table in ("outbox", "journal"))

    def replace_outputs(self, after: int, until: int, blobs: Sequence[Blob]) -> None:
        """Call after `compact`."""
        self._db.execute("DELETE FROM outbox WHERE id > ? AND id <= ?", (after, until))
        self._db.executemany("INSERT INTO outbox VALUES (?, ?, ?)", blobs)

    def _first_blobs(self, select: str, *values: object) -> list[Blob]:
        blobs, size = [], 0
        for row in self._query(select + " ORDER BY id", *values):
            blobs.append(Blob(*row))
            if (size := size + len(row[2])) >= _READ_BYTES:
                break
        return blobs

    def _number(self, select: str, *values: object) -> int:
        [(number,)] = self._query(select, *values)
        return int(number or 0)

    def _query(self, select: str, *values: object) -> Iterator[Any]:
        try:
            yield from self._db.execute(select, values)
        except sqlite3.Error as error:
            raise explain(self.folder.path, error) from None
