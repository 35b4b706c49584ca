"""A profile's SQLite file: its layout, how it is opened, and how it is copied."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from bcid.adapters.places import give_to_folders_owner
from bcid.errors import BcidError, InputError

APPLICATION_ID = int.from_bytes(b"bcid")
VERSION = 1
CHECK_SIGNAL_BELOW_BYTES = 256 << 20
"""Past this size the start-up check passes over the signal, which only a rebuild reads."""
KEPT_LOG_BYTES = 16 << 20
FULL_BELOW_BYTES = 1 << 20

SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE sittings (
    key INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, token TEXT, started REAL NOT NULL, last_trial REAL,
    ended INTEGER NOT NULL DEFAULT 0, mode TEXT NOT NULL DEFAULT 'learn', frozen_at INTEGER,
    calibration TEXT NOT NULL DEFAULT 'calibrating', checkpoint BLOB
);
-- A trial has either a reason for its rejection, or probabilities.
CREATE TABLE trials (
    key INTEGER PRIMARY KEY, sitting INTEGER NOT NULL, id TEXT NOT NULL, onset REAL NOT NULL, time REAL NOT NULL,
    reason TEXT, mode TEXT, adapted INTEGER NOT NULL DEFAULT 0, continuous INTEGER NOT NULL DEFAULT 0,
    named_by_daemon INTEGER NOT NULL DEFAULT 0, asked INTEGER NOT NULL DEFAULT 0, skipped INTEGER NOT NULL DEFAULT 0,
    selection TEXT, lit TEXT, has_signal INTEGER NOT NULL DEFAULT 0, segment TEXT, lead_in INTEGER, first INTEGER,
    stop INTEGER, window_start REAL, repaired TEXT, proba BLOB, row BLOB, summary BLOB
);
CREATE INDEX trials_by_id ON trials (sitting, id);
CREATE INDEX trials_by_selection ON trials (sitting, selection) WHERE selection IS NOT NULL;
CREATE INDEX trials_by_time ON trials (sitting, onset) WHERE continuous;
CREATE INDEX trials_by_signal ON trials (segment, stop, lead_in) WHERE has_signal;
-- `step` orders what the model has learned. A practice trial's label has none.
CREATE TABLE labels (
    trial INTEGER PRIMARY KEY, label TEXT NOT NULL, step INTEGER UNIQUE, by_selection INTEGER NOT NULL,
    time REAL NOT NULL
);
CREATE TABLE selections (
    sitting INTEGER NOT NULL, id TEXT NOT NULL, definition TEXT NOT NULL, label TEXT,
    ended INTEGER NOT NULL DEFAULT 0, asked INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (sitting, id)
);
CREATE TABLE requests (
    sitting INTEGER NOT NULL, trial_id TEXT, selection_id TEXT, expires REAL NOT NULL, body TEXT NOT NULL
);
-- Unfiltered microvolts, as little-endian float32 of shape (stop - first, electrodes).
CREATE TABLE signal (segment TEXT NOT NULL, first INTEGER NOT NULL, stop INTEGER NOT NULL, samples BLOB NOT NULL);
CREATE INDEX signal_by_place ON signal (segment, stop, first);
"""
RECORD_TABLES = ("facts", "sittings", "trials", "labels", "selections", "requests")


class StoreError(BcidError):
    """A store cannot be opened, read or written."""


class UnreadableStore(StoreError):
    """A store is damaged or of another version, so trying again is of no use."""

    exit_code = InputError.exit_code


@contextmanager
def explained(path: Path | str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        raise StoreError(f"the store {path} cannot be used: {error}{_likely_cause(Path(path))}") from error
    except sqlite3.DatabaseError as error:
        raise UnreadableStore(
            f"the store {path} is damaged ({error}). It was left as it is: restore a copy, or use another profile"
        ) from error


def in_memory() -> sqlite3.Connection:
    connection = _connect(":memory:")
    connection.executescript(SCHEMA)
    return connection


def open_database(path: Path) -> sqlite3.Connection:
    """For writing. The caller holds the profile's lock."""
    with explained(path):
        if not path.exists():
            with closing(in_memory()) as empty, saving(empty, path):
                pass
        # Checked through a read-only connection, so that a damaged file is never written to.
        open_read_only(path).close()
        connection = _connect(path)
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute(f"PRAGMA journal_size_limit = {KEPT_LOG_BYTES}")
        except BaseException:
            connection.close()
            raise
        return connection


def open_read_only(path: Path, check: bool = True) -> sqlite3.Connection:
    with explained(path):
        connection = _connect(f"{path.resolve().as_uri()}?mode=ro")
        try:
            _check_format(connection, path)
            if check:
                _check_pages(connection, path)
        except BaseException:
            connection.close()
            raise
        return connection


def copy_to_memory(path: Path, with_signal: bool) -> sqlite3.Connection:
    """One consistent moment of a store, which a daemon may be writing."""
    open_read_only(path).close()
    copy = in_memory()
    with explained(path):
        copy.execute("ATTACH ? AS source", (f"{path.resolve().as_uri()}?mode=ro",))
        copy.execute("BEGIN")
        for table in (*RECORD_TABLES, "signal") if with_signal else RECORD_TABLES:
            copy.execute(f"INSERT INTO {table} SELECT * FROM source.{table}")
        copy.execute("COMMIT")
        copy.execute("DETACH source")
    return copy


@contextmanager
def saving(source: sqlite3.Connection, path: Path) -> Iterator[sqlite3.Connection]:
    """A private, self-contained copy, which appears whole at the new `path` when the block ends, or not at all."""
    partial = path.with_name(f".{path.name}.partial")
    with explained(path):
        remove(partial)
        partial.touch(mode=0o600, exist_ok=False)
        try:
            give_to_folders_owner(partial)
            with closing(_connect(partial)) as target:
                source.backup(target)
                target.execute("PRAGMA journal_mode = DELETE")
                yield target
            # SQLite would apply a log that a deleted store of this name has left.
            remove(path)
            partial.replace(path)
        finally:
            remove(partial)


def remove(path: Path) -> None:
    for ending in ("", "-wal", "-shm", "-journal"):
        Path(f"{path}{ending}").unlink(missing_ok=True)


def check_thoroughly(connection: sqlite3.Connection) -> None:
    """For a file from elsewhere: every page and index, and nothing in it but what bcid puts there."""
    layout = "SELECT sql FROM sqlite_master WHERE name NOT LIKE 'sqlite_%'"
    with closing(in_memory()) as empty:
        if {sql for (sql,) in connection.execute(layout)} != {sql for (sql,) in empty.execute(layout)}:
            raise sqlite3.DatabaseError("its tables are not those of a bcid profile")
    _require_ok(connection, "integrity_check(1)")


def _likely_cause(path: Path) -> str:
    """SQLite's own words for these are as vague as "disk I/O error"."""
    with suppress(OSError, StopIteration):
        place = next(each for each in (path, *path.parents) if os.path.lexists(each))
        if hasattr(os, "statvfs") and os.statvfs(place).f_flag & os.ST_RDONLY:
            return " (the disk is read-only)"
        if shutil.disk_usage(place).free < FULL_BELOW_BYTES:
            return " (the disk is full)"
        if not os.access(place, os.R_OK | os.W_OK):
            return f" (you may not write to {place}: use sudo or its owner's account, or set state_dir)"
    return ""


def _connect(target: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(target, uri=isinstance(target, str), isolation_level=None, timeout=2.0)
    connection.row_factory = sqlite3.Row
    return connection


def _check_format(connection: sqlite3.Connection, path: Path) -> None:
    if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise sqlite3.DatabaseError("it is not a bcid profile")
    if (version := connection.execute("PRAGMA user_version").fetchone()[0]) != VERSION:
        raise UnreadableStore(
            f"the store {path} has format version {version}, and this bcid reads {VERSION}; upgrade bcid"
        )


def _check_pages(connection: sqlite3.Connection, path: Path) -> None:
    small = path.stat().st_size < CHECK_SIGNAL_BELOW_BYTES
    for scope in ("1",) if small else RECORD_TABLES:
        _require_ok(connection, f"quick_check({scope})")


def _require_ok(connection: sqlite3.Connection, check: str) -> None:
    if (verdict := connection.execute(f"PRAGMA {check}").fetchone()[0]) != "ok":
        raise sqlite3.DatabaseError(verdict.splitlines()[-1])
