"""The files that a crash leaves beside an experiment.

SQLite applies any ``-journal`` or ``-wal`` that has the right name and then deletes it, even if the file has
since been moved or replaced. So each is looked into before SQLite sees it.
"""

import contextlib
import os
import sqlite3
import sys
import time
import warnings
from io import FileIO
from pathlib import Path
from typing import Any

from bayesrank.errors import BayesrankWarning
from bayesrank.experiment import locks

MAGIC = b"SQLite format 3\0"
USUAL = "mode=rw"
LAST_ROW = "SELECT position, time FROM log ORDER BY position DESC LIMIT 1"
ROW_AT = "SELECT position, time FROM log WHERE position = ?"
# Two ways to read that write nothing, not even a ``-shm``.
_ALONE = "mode=ro&immutable=1"
_WITH_WAL = f"mode=ro&vfs={'win32' if sys.platform == 'win32' else 'unix'}-none"


def connect(path: Path, way: str) -> sqlite3.Connection:
    connection = sqlite3.connect(f"{path.as_uri()}?{way}", timeout=0.05, isolation_level=None, uri=True)
    if way == _WITH_WAL:
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    return connection


def is_damage(error: Exception) -> bool:
    """As opposed to trouble with the disk."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def is_sound(path: Path, connection: sqlite3.Connection) -> bool:
    """SQLite itself reads the missing part of a last page as zeros."""
    ((page,),) = connection.execute("PRAGMA page_size")
    whole = path.stat().st_size % page == 0
    return whole and connection.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]


def _if_sound(path: Path, way: str, query: str, *values: Any) -> Any:
    """The query's row, or None if there is none or the file is damaged when read this way."""
    try:
        with contextlib.closing(connect(path, way)) as connection:
            return connection.execute(query, values).fetchone() if is_sound(path, connection) else None
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            return None
        raise


def set_aside(path: Path, *suffixes: str) -> None:
    """They may hold the only copy of the answers of a file that was moved."""
    for leftover in (Path(f"{path}{suffix}") for suffix in suffixes):
        if leftover.exists():
            kept = leftover.rename(f"{leftover}.{time.time_ns()}")
            Path(f"{path}-shm").unlink(missing_ok=True)
            warnings.warn(
                f"{leftover} was left by another file of that name, and is now {kept.name}. If you moved "
                f"that file after a crash, put this beside it as FILE{leftover.name[len(path.name) :]}.",
                BayesrankWarning,
                stacklevel=1,
            )


def _commits(header: bytes) -> int:
    return int.from_bytes(header[24:28])


def _hot_journal(path: Path) -> bytes:
    """Empty unless a commit got as far as changing the file."""
    with contextlib.suppress(FileNotFoundError):
        if any((journal := Path(f"{path}-journal").read_bytes())[:1]):
            return journal
    return b""


def _sort_out(path: Path, file: FileIO, header: bytes) -> tuple[str, bool]:
    """The way to read the file as it is, and whether all that is left beside it is its own."""
    last = _if_sound(path, _ALONE, LAST_ROW)
    journal, foreign = _hot_journal(path), []
    if journal and not last:
        return USUAL, True  # a commit was cut short, and SQLite rolls it back
    way = _ALONE
    if Path(f"{path}-wal").exists():
        # A file's own -wal carries its log on. Alone, the file is unsound if the crash came as they merged.
        joined = _if_sound(path, _WITH_WAL, *((ROW_AT, last[0]) if last else (LAST_ROW,)))
        if joined and last in (None, joined):
            way = _WITH_WAL
        else:
            foreign.append("-wal")
    if way == _ALONE and not last:
        raise sqlite3.DatabaseError("parts of it are missing")
    if not file.writable():
        return way, False
    try:
        # A sound file needs no journal. Rolling back could undo answers that a copy was given elsewhere.
        if journal and _commits(header) - _commits(journal[journal.find(MAGIC) :]) in (0, 1):
            os.fsync(file.fileno())
            Path(f"{path}-journal").unlink()
        elif journal:
            foreign.append("-journal")
        set_aside(path, *foreign)
    except OSError:
        return way, False
    return way, True


def way_to_open(path: Path, file: FileIO, header: bytes) -> str:
    """Deal with the leftovers. Where the disk is full or read-only, find a way to read past them."""
    in_wal_mode = header[18] == 2  # as release 0.1.0 wrote it, with the latest answers in the -wal
    if not (in_wal_mode or _hot_journal(path) or Path(f"{path}-wal").exists()):
        return USUAL
    with locks.lock(file, locks.SQLITE_BYTES) as idle:
        if not idle:
            return USUAL  # they belong to a program that is at work
        way, is_tidy = _sort_out(path, file, header)
    if is_tidy and way != USUAL:
        try:
            with contextlib.closing(connect(path, USUAL)) as connection:
                connection.executescript("PRAGMA fullfsync = ON; PRAGMA journal_mode = DELETE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                return _WITH_WAL if Path(f"{path}-wal").exists() else _ALONE
    return USUAL if is_tidy else way
