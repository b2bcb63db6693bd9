"""The SQLite file: a log that is only appended to, and a summary of it that saves replaying it all."""

import contextlib
import logging
import os
import sqlite3
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bayesrank.errors import BayesrankError, InputError

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"BRnk")
_SECONDS_BEFORE_NOTICE = 10

_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE log (
    position INTEGER PRIMARY KEY, kind TEXT NOT NULL, time REAL NOT NULL, question INTEGER NOT NULL,
    left_item INTEGER NOT NULL, right_item INTEGER NOT NULL, share REAL NOT NULL, weight REAL NOT NULL,
    judge TEXT NOT NULL, flag INTEGER NOT NULL, detail TEXT NOT NULL
);
CREATE INDEX by_question ON log (question) WHERE question > 0;
CREATE TRIGGER no_update BEFORE UPDATE ON log BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER no_delete BEFORE DELETE ON log BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TABLE summary (layout INTEGER PRIMARY KEY, facts TEXT NOT NULL, counts BLOB NOT NULL);
"""
_COLUMNS = "kind, time, question, left_item, right_item, share, weight, judge, flag, detail"
_INSERT = f"INSERT INTO log ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
_AFTER = f"SELECT {_COLUMNS} FROM log WHERE position > ? ORDER BY position"
_ABOUT = f"SELECT {_COLUMNS} FROM log WHERE question = ? AND question > 0 ORDER BY position"
# The comparisons that had not been taken back by position ?1.
_STANDING = """
FROM log AS told WHERE position <= ?1 AND (kind = 'collected' OR kind = 'answer' AND NOT EXISTS (
    SELECT 1 FROM log WHERE question = told.question AND question > 0 AND kind = 'undo'
    AND position > told.position AND position <= ?1))
"""


class StorageError(BayesrankError, OSError):
    """The experiment's file could not be read or written. It holds what it held before."""


class Event(NamedTuple):
    """A row of the log, as docs/experiments.md describes it. Items are numbered in order of arrival."""

    kind: str
    time: float
    question: int = 0
    left: int = -1
    right: int = -1
    share: float = 0.0
    weight: float = 0.0
    judge: str = ""
    flag: int = 0
    detail: str = ""


class Log:
    """Without a path the database is in memory. Callers hold a lock, and pass errors to ``explain``."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._cursor: sqlite3.Cursor | None = None
        if path is not None and not path.is_file():
            raise InputError(f"There is no file {path}. Check the path, or start an experiment there.")
        self._identity = path and path.stat()

    @classmethod
    def create(cls, path: Path | None, events: Iterable[Event]) -> "Log":
        if path is not None:
            try:
                path.touch(exist_ok=False)
            except FileExistsError:
                raise InputError(
                    f"{path} already exists. Choose another path. To resume an experiment there, use "
                    "Experiment.open, or any command but start."
                ) from None
            except OSError as error:
                raise StorageError(f"{path} cannot be made: {error.strerror}. Choose another path.") from None
        log = cls(path)
        try:
            log._cursor = log._connect()
            log._cursor.executescript(_SCHEMA)
            log.append(events)
            log.commit()
            log.run("PRAGMA journal_mode = WAL")
        except BaseException as error:
            log.close()
            if path is not None:
                path.unlink()
            if isinstance(error, sqlite3.Error):
                raise log.explain(error) from error
            raise
        return log

    def _connect(self) -> sqlite3.Cursor:
        address = "file::memory:" if self.path is None else f"{self.path.as_uri()}?mode=rw"
        connection = sqlite3.connect(
            address, timeout=0.05, isolation_level=None, check_same_thread=False, uri=True
        )
        return connection.cursor()

    def _open(self) -> sqlite3.Cursor:
        self._cursor = cursor = self._connect()
        try:
            if self.run("PRAGMA application_id").fetchall() != [(APPLICATION_ID,)]:
                raise self._not_an_experiment()
            ((version,),) = self.run("PRAGMA user_version").fetchall()
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{self.path} has the newer format version {version}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade bayesrank."
                )
            self.run("PRAGMA synchronous = FULL")
            self.run("PRAGMA trusted_schema = OFF")
        except BaseException:
            self.close()
            raise
        return cursor

    def _not_an_experiment(self) -> InputError:
        return InputError(f"{self.path} is not an experiment. Give a file that bayesrank has started.")

    def explain(self, error: sqlite3.Error) -> BayesrankError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            return self._not_an_experiment()
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR):
            return StorageError(f"{self.path} is damaged ({error}). Restore it from a copy.")
        full = code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
        remedy = "Free some disk space if it is full" if full else "Make the file and its folder writable"
        return StorageError(f"{self.path} cannot be written ({error}). {remedy}, and try again.")

    def run(self, statement: str, values: Sequence[Any] = ()) -> sqlite3.Cursor:
        """Wait for other processes however long they take, in spells so short that Ctrl-C is heard."""
        cursor, notice_at = self._cursor or self._open(), 0.0
        while True:
            try:
                return cursor.execute(statement, values)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL):
                    raise
            notice_at = notice_at or time.monotonic() + _SECONDS_BEFORE_NOTICE
            if time.monotonic() > notice_at:
                logging.getLogger(__name__).warning(
                    "Waiting for another process to finish with %s", self.path
                )
                notice_at = float("inf")
            time.sleep(0.001)

    def begin(self) -> None:
        # SQLite would go on writing to a file that has lost its name, where nobody could find the answers.
        if self.path and self._identity:
            with contextlib.suppress(FileNotFoundError):
                if os.path.samestat(os.stat(self.path), self._identity):
                    self.run("BEGIN IMMEDIATE")
                    return
            raise StorageError(f"{self.path} was moved or deleted while in use. Put it back.")
        self.run("BEGIN")

    def commit(self) -> None:
        self.run("COMMIT")

    def roll_back(self) -> None:
        if self._cursor is not None:
            self._cursor.connection.rollback()

    @property
    def writing(self) -> bool:
        return self._cursor is not None and self._cursor.connection.in_transaction

    def checkpoint(self) -> None:
        """Copy recent commits into the main file. If that fails they are still safe in the one beside it."""
        if self._cursor is not None and self.path is not None:
            with contextlib.suppress(sqlite3.Error):
                self._cursor.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def close(self) -> None:
        """The next statement connects again."""
        if self._cursor is not None:
            connection = self._cursor.connection
            self._cursor.close()
            self._cursor = None
            connection.close()

    def append(self, events: Iterable[Event]) -> None:
        (self._cursor or self._open()).executemany(_INSERT, events)

    def after(self, position: int) -> list[Event]:
        return list(map(Event._make, self.run(_AFTER, (position,))))

    def about(self, question: int) -> list[Event]:
        return list(map(Event._make, self.run(_ABOUT, (question,))))

    def standing(self, position: int, judge: str | None = None) -> list[tuple[Any, ...]]:
        """(left, right, share, weight, judge, flag) of the comparisons up to there, or of one judge's."""
        columns, whose = "left_item, right_item, share, weight, judge, flag", "(?2 IS NULL OR judge = ?2)"
        query = f"SELECT {columns} {_STANDING} AND {whose} ORDER BY position"
        return self.run(query, (position, judge)).fetchall()

    def last_answered(self, position: int, judge: str | None) -> int | None:
        whose = "kind = 'answer' AND (?2 IS NULL OR judge = ?2)"
        query = f"SELECT question {_STANDING} AND {whose} ORDER BY position DESC LIMIT 1"
        return next((question for (question,) in self.run(query, (position, judge)).fetchall()), None)

    def summary(self, layout: int) -> tuple[str, bytes] | None:
        rows = self.run("SELECT facts, counts FROM summary WHERE layout = ?", (layout,)).fetchall()
        return rows[0] if rows else None

    def keep_summary(self, layout: int, facts: str, counts: bytes) -> None:
        self.run("INSERT OR REPLACE INTO summary VALUES (?, ?, ?)", (layout, facts, counts))
