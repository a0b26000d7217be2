"""The SQLite file: its format, its check at start, its spare copy, and what happens when it is damaged."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from agent.errors import ConfigError, StateError
from agent.store.folder import StateFolder, unusable

FORMAT = 2
DATABASE, SPARE = "state.db", "spare.db"

_SCHEMA = f"""
BEGIN;
-- Each stream's checkpoint: its parts, the config that made them, and the last journal row that they include.
CREATE TABLE streams (name TEXT PRIMARY KEY, config BLOB NOT NULL, applied INTEGER NOT NULL, state BLOB, heard REAL);
CREATE TABLE parts (stream TEXT, name TEXT, data BLOB NOT NULL, PRIMARY KEY (stream, name));
-- All that has happened since. A commit appends here and nowhere else, which keeps it to a page or two.
CREATE TABLE journal (id INTEGER PRIMARY KEY, stream TEXT, done INTEGER, sent INTEGER, input BLOB, output BLOB);
-- Output that the broker had not confirmed when its journal row was deleted.
CREATE TABLE outbox (id INTEGER PRIMARY KEY, stream TEXT, output BLOB);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_TABLES = {"streams", "parts", "journal", "outbox"}
# A commit writes whole pages. Small ones write a third less for a lone reading, and take longer over a camera line.
SMALL_PAGE, BULK_PAGE = 512, 4096
# The journal uses the same pages over and over, and only their last versions are copied from the log to the file.
# So a log that holds several journals saves writing most things twice. Large messages make the journal too long for
# that, and there a short log keeps each pause for copying short.
_LOG_BYTES, _BULK_LOG_BYTES = 16 << 20, 2 << 20
_SETTINGS = f"""
PRAGMA locking_mode = EXCLUSIVE;  -- no shared-memory file to write, and no lock to take per commit
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;  -- anything less can lose acknowledged readings in a power cut
PRAGMA secure_delete = OFF;  -- Debian's default writes every deleted page again
PRAGMA journal_size_limit = {2 * _LOG_BYTES};
PRAGMA cache_size = -256;
PRAGMA temp_store = MEMORY;
"""


class NewerState(ConfigError):
    """Like a bad config, it is not cured by a restart."""


class CannotWrite(StateError):
    """The disk is full, read-only or failing. What was committed before is intact."""


def open_database(folder: StateFolder, page_size: int) -> tuple[sqlite3.Connection, str | None]:
    """The checked database, and a notice if a damaged one had to be set aside."""
    try:
        try:
            return _open(folder, page_size, may_be_empty=not (folder.path / SPARE).exists()), None
        except sqlite3.Error as error:
            if _is_disk_fault(error):
                raise
            return _start_again(folder, page_size, str(error).replace("\n", " "))
    except sqlite3.Error as error:
        raise explain(folder.path, error) from None
    except OSError as error:
        raise unusable(folder.path, error) from None


def write_spare(folder: StateFolder, connection: sqlite3.Connection) -> None:
    """Copy the checkpoints to a second file, so that damage to the first does not cost the commissioning."""
    draft = folder.path / f"{SPARE}.new"
    try:
        draft.unlink(missing_ok=True)
        with closing(sqlite3.connect(folder.private_file(draft.name))) as spare:
            (page_size,) = connection.execute("PRAGMA page_size").fetchone()
            spare.executescript(f"PRAGMA page_size = {page_size}; PRAGMA journal_mode = OFF;" + _SCHEMA)
            spare.executemany("INSERT INTO streams VALUES (?, ?, ?, ?, ?)", connection.execute("SELECT * FROM streams"))
            spare.executemany("INSERT INTO parts VALUES (?, ?, ?)", connection.execute("SELECT * FROM parts"))
            spare.commit()
        draft.replace(folder.path / SPARE)
        folder.sync()
    finally:
        draft.unlink(missing_ok=True)


def explain(path: Path, error: sqlite3.Error) -> StateError:
    if _is_disk_fault(error):
        return CannotWrite(f"cannot write to {path}: {error}; free some space, or check that the disk is writable")
    return StateError(f"the database in {path} is damaged: {error}; the next start checks it and sets it aside")


def _is_disk_fault(error: sqlite3.Error) -> bool:
    damage = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF not in damage


def _open(folder: StateFolder, page_size: int, may_be_empty: bool) -> sqlite3.Connection:
    path = folder.private_file(DATABASE)
    # SQLite deletes the log of an empty file, and folds the log into a damaged one on closing. So the check is made
    # read-only, and damage stays as it was found.
    if path.stat().st_size:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=0)) as reader:
            is_empty = _check(reader, path)
    elif Path(f"{path}-wal").exists():
        raise sqlite3.DatabaseError("the file is empty")
    else:
        is_empty = True
    if is_empty and not may_be_empty:
        raise sqlite3.DatabaseError("the file is empty or missing")
    connection = sqlite3.connect(path, isolation_level=None, timeout=0)
    try:
        connection.executescript(f"PRAGMA page_size = {page_size};" + _SETTINGS + (_SCHEMA if is_empty else ""))
        (page_size,) = connection.execute("PRAGMA page_size").fetchone()  # an existing file keeps its own
        log_bytes = _LOG_BYTES if page_size == SMALL_PAGE else _BULK_LOG_BYTES
        connection.execute(f"PRAGMA wal_autocheckpoint = {log_bytes // page_size}")
    except sqlite3.Error:
        connection.close()
        raise
    Path(f"{path}-shm").unlink(missing_ok=True)
    folder.sync()
    return connection


def _check(reader: sqlite3.Connection, path: Path) -> bool:
    """Whether the database is empty. Raises if it is too new or damaged."""
    (version,) = reader.execute("PRAGMA user_version").fetchone()
    if version > FORMAT:
        raise NewerState(
            f"the state in {path.parent} has format {version}, and this driftgate reads up to {FORMAT}; "
            "upgrade driftgate, or set another state_dir"
        )
    tables = {name for (name,) in reader.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    if tables and (version < 2 or tables != _TABLES):
        raise sqlite3.DatabaseError("it does not hold driftgate's tables")
    (page_size,) = reader.execute("PRAGMA page_size").fetchone()
    log = Path(f"{path}-wal")
    if path.stat().st_size % page_size and not (log.exists() and log.stat().st_size):  # SQLite would pad it with zeros
        raise sqlite3.DatabaseError("the file is cut short")
    (verdict,) = reader.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        raise sqlite3.DatabaseError(verdict)
    return not tables


def _start_again(folder: StateFolder, page_size: int, cause: str) -> tuple[sqlite3.Connection, str]:
    shelf = folder.new_shelf()
    notice = f"{DATABASE} was damaged ({cause}) and is set aside in {shelf}. "
    for path in sorted(folder.path.glob(f"{DATABASE}*"), reverse=True):  # the log first: it must not meet a new file
        path.rename(shelf / path.name)
    spare = folder.path / SPARE
    if spare.exists():
        shutil.copyfile(spare, folder.private_file(DATABASE))
        resumed = "Streams resume from the spare copy; if that is older, later readings are lost and `seq` goes back"
        try:
            return _open(folder, page_size, may_be_empty=False), notice + resumed
        except sqlite3.Error as error:
            if _is_disk_fault(error):
                raise
            for path in folder.path.glob(f"{DATABASE}*"):
                path.unlink()
            spare.rename(shelf / SPARE)
    afresh = "There is no sound spare copy, so every stream starts afresh"
    return _open(folder, page_size, may_be_empty=True), notice + afresh
