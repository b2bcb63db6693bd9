"""Locks on an experiment's file that belong to one handle.

SQLite's own belong to the process, which loses them all when any thread closes the file, as a copy does.
"""

import contextlib
import errno
import logging
import os
import struct
import sys
import threading
import time
from collections.abc import Iterator
from io import FileIO
from pathlib import Path

SQLITE_BYTES = range(2**30, 2**30 + 512)  # its "lock-byte page", which holds no data
_OUR_BYTE = range(SQLITE_BYTES.stop, SQLITE_BYTES.stop + 1)
_SECONDS_BEFORE_NOTICE = 10
_turns: set[tuple[int, ...]] = set()


def _set_lock(file: FileIO, span: range, on: bool) -> None:
    if sys.platform == "win32":
        import msvcrt

        file.seek(span.start)
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK if on else msvcrt.LK_UNLCK, len(span))
    else:
        import fcntl

        kind = (fcntl.F_WRLCK if file.writable() else fcntl.F_RDLCK) if on else fcntl.F_UNLCK
        # F_OFD_SETLK, which not every build of Python names, and each system's ``struct flock``.
        if sys.platform == "darwin":
            fcntl.fcntl(file, 90, struct.pack("qqihh", span.start, len(span), 0, kind, os.SEEK_SET))
        else:
            fcntl.fcntl(file, 37, struct.pack("hhqqi4x", kind, os.SEEK_SET, span.start, len(span), 0))


@contextlib.contextmanager
def lock(file: FileIO, span: range) -> Iterator[bool]:
    """Whether nobody else holds these bytes. A file system without such locks is left to SQLite's."""
    try:
        _set_lock(file, span, True)
        refusal = None
    except OSError as error:
        refusal = error.errno
    try:
        yield refusal not in (errno.EAGAIN, errno.EACCES)
    finally:
        if refusal is None:
            _set_lock(file, span, False)  # closing is not enough if a forked child shares the handle


def pauses(path: Path | None) -> Iterator[None]:
    """Wait for other processes however long they take, in spells so short that Ctrl-C is heard."""
    notice_at = time.monotonic() + _SECONDS_BEFORE_NOTICE
    while True:
        yield
        if time.monotonic() > notice_at:
            logging.getLogger(__name__).warning("Waiting for another process to finish with %s", path)
            notice_at = float("inf")
        time.sleep(0.001)


@contextlib.contextmanager
def turn(file: FileIO, path: Path) -> Iterator[None]:
    """Keep other threads and processes out. A user's rule may open the file again during a turn."""
    facts = os.fstat(file.fileno())
    mine = os.getpid(), threading.get_ident(), facts.st_dev, facts.st_ino
    if mine in _turns:
        yield
        return
    for _ in pauses(path):
        with lock(file, _OUR_BYTE) as free:
            if free:
                try:
                    _turns.add(mine)
                    yield
                finally:
                    _turns.discard(mine)
                return
