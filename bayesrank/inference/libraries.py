"""Load ArviZ, PyMC and nutpie on first use, and keep their habits away from the user."""

import atexit
import functools
import importlib
import os
import shutil
import signal
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType


@functools.cache
def _stand_in_for_home() -> None:
    """ArviZ 0.23 and PyTensor write under the home folder when imported, and fail if they cannot."""
    try:
        tempfile.TemporaryFile(dir=os.path.expanduser("~")).close()
    except OSError:
        folder = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        # The user's own settings win.
        os.environ.setdefault("XDG_CACHE_HOME", folder)
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={folder},{os.environ.get('PYTENSOR_FLAGS', '')}"


def load(name: str) -> ModuleType:
    _stand_in_for_home()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
        return importlib.import_module(name)


class _Interrupt(BaseException):
    """Ctrl-C, under a name that the samplers do not catch."""


@contextmanager
def interruptible() -> Iterator[None]:
    """nutpie and PyMC swallow a KeyboardInterrupt, and return the draws so far as if they were all."""

    def interrupt(*_: object) -> None:
        raise _Interrupt

    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except _Interrupt:
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
