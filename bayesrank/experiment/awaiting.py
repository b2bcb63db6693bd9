"""Wait for an ``async`` judge from plain code, whether or not the caller's thread runs an event loop."""

import asyncio
import functools
import os
import threading
from collections.abc import Awaitable
from typing import Any

_STARTING = threading.Lock()


@functools.cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One for all the runs of a process, since clients and semaphores stay bound to their first loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="bayesrank judges", daemon=True).start()
    return loop


async def _outcome(reply: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    try:
        return await reply, None
    except BaseException as error:  # SystemExit would stop the loop, and leave the caller waiting
        return None, error


def awaited(reply: Awaitable[Any]) -> Any:
    with _STARTING:
        loop = _loop(os.getpid())
    call = asyncio.run_coroutine_threadsafe(_outcome(reply), loop)
    try:
        value, error = call.result()
    finally:
        call.cancel()
    if error is not None:
        raise error
    return value
