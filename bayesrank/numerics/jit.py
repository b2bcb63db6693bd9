"""Compile kernels with a cache that never goes stale.

Numba stamps a cached kernel with its own file only, so it would keep the old code of a kernel that it calls
in another file. Here each file's kernels go in a folder named after the contents of that file and of every
module of the package that it imports, directly or not.
"""

import functools
import hashlib
import logging
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import platformdirs
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (bayesrank[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def _imported_files(file: Path) -> list[Path]:
    candidates = []
    for module, names in _IMPORT.findall(file.read_text(encoding="utf-8")):
        path = _ROOT.joinpath(*module.split("."))
        candidates += [path.with_suffix(".py"), *(path / f"{name}.py" for name in re.findall(r"\w+", names))]
    return [candidate for candidate in candidates if candidate.is_file()]


@functools.cache
def source_digest(*files: Path) -> str:
    """A digest of the files and of all that they import from the package."""
    sources = list(files)
    for source in sources:
        sources += [file for file in _imported_files(source) if file not in sources]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]


@functools.cache
def _cache_root() -> Path | None:
    """Where compiled kernels are kept, or None if that place cannot be written."""
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir()) / "bayesrank"
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        return None
    return root


def compile_kernel(function: Function, *also_calls: Path, allocates: bool = True, **options: Any) -> Function:
    """``also_calls`` names files whose kernels the function reaches without importing them."""
    root = _cache_root()
    shared_setting = numba.config.CACHE_DIR
    if root is not None:
        numba.config.CACHE_DIR = str(root / source_digest(Path(function.__code__.co_filename), *also_calls))
    try:
        return numba.njit(
            cache=root is not None,
            nogil=True,
            error_model="numpy",
            no_cfunc_wrapper=True,
            _nrt=allocates,
            **options,
        )(function)
    finally:
        numba.config.CACHE_DIR = shared_setting


def kernel(function: Function) -> Function:
    """Compile a function, cached and free of the GIL."""
    return compile_kernel(function)


def lean_kernel(function: Function) -> Function:
    """A kernel that creates and returns no array. Without reference counts it compiles and runs faster."""
    return compile_kernel(function, allocates=False)


def summing_kernel(function: Function) -> Function:
    """A lean kernel that may reorder its sums, so that they vectorise. One machine still gives one result."""
    return compile_kernel(function, allocates=False, fastmath={"reassoc", "contract"})


class _CompileNotice(event.Listener):
    """Say once why the first call is slow."""

    said = False

    def on_start(self, started: event.Event) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("bayesrank."):
            self.said = True
            logging.getLogger("bayesrank").warning(
                "Compiling kernels for this machine; later runs reuse them."
            )

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
