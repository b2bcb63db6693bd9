"""Who is working on a question, so that one left by a crash is asked again at once, and no other is."""

import os
import socket
import zlib

NOBODY = "nobody"  # the question was handed back


def _machine() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"


def this_process() -> str:
    import psutil

    return f"{_machine()} {os.getpid()} {psutil.Process().create_time():.0f}"


def is_at_work(holder: str) -> bool | None:
    """None if the holder is on another machine, where only expiry can tell."""
    if holder == NOBODY:
        return False
    import psutil

    machine, pid, started = holder.split()
    if machine != _machine():
        return None
    try:
        process = psutil.Process(int(pid))
        # Process numbers are used again, so the time of starting must match too.
        return abs(process.create_time() - float(started)) < 3 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return None
