"""Compiled kernels on disk. Whatever befalls them costs a recompile and no more.

Numba's own cache stamps a kernel with its own file only, so it would keep the old code of a kernel that it
calls in another file. It also trusts what it reads, and its processes share an index without a lock. Here a
compiled kernel is one file with a checksum, named after all that went into it.
"""

import functools
import hashlib
import logging
import os
import pickle
import re
import sys
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from (bayesrank[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_ROOT = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir(), "bayesrank").absolute()
_VERSIONS = (sys.version, numba.__version__, np.__version__)
# Within a digest's folder: our files and their drafts, and the subfolders and files of release 0.1.
_OURS = re.compile(r"\.|[0-9a-f]{32}\.kernel(\.[0-9a-f]{32})?|\w+_[0-9a-f]{40}(/[^/]+\.nb[ic](\.tmp\.\w+)?)?")
_IDLE_SECONDS = 14 * 86_400


@functools.cache
def _source(file: Path) -> bytes:
    """Read once, so that an upgrade under a running process cannot give its old code the new name."""
    return file.read_bytes()


@functools.cache
def _imported_files(file: Path) -> list[Path]:
    candidates = []
    for module, names in _IMPORT.findall(_source(file).decode()):
        path = _PACKAGE.parent.joinpath(*module.split("."))
        candidates += [path.with_suffix(".py"), *(path / f"{name}.py" for name in re.findall(r"\w+", names))]
    return [candidate for candidate in candidates if candidate.is_file()]


@functools.cache
def source_digest(*files: Path) -> str:
    """A digest of the files and of all that they import from the package."""
    sources = list(files)
    for source in sources:
        sources += [file for file in _imported_files(source) if file not in sources]
    return hashlib.sha256(b"".join(map(_source, sources))).hexdigest()[:16]


def _is_idle(path: Path) -> bool:
    status = path.lstat()
    read = 0.0 if path.is_dir() else status.st_atime  # our own listing counts as reading a folder
    return time.time() - max(read, status.st_mtime) > _IDLE_SECONDS


def _remove_idle_files(folder: Path) -> None:
    paths = sorted([folder, *folder.rglob("*")], reverse=True)  # each folder after its contents
    for path in [p for p in paths if _OURS.fullmatch(p.relative_to(folder).as_posix()) and _is_idle(p)]:
        with suppress(OSError):  # such as a folder that still holds something
            path.rmdir() if path.is_dir() else path.unlink()


@functools.cache
def _before_compiling() -> None:
    """Say why the first call is slow, and make room. Another version that is still in use keeps its files."""
    logging.getLogger("bayesrank").warning("Compiling kernels for this machine; later runs reuse them.")
    with suppress(OSError, ValueError):
        current = {source_digest(file) for file in _PACKAGE.rglob("*.py")}
        for folder in _ROOT.glob("[0-9a-f]" * 16):
            if folder.name not in current and not folder.is_symlink():
                with suppress(OSError):
                    _remove_idle_files(folder)


class KernelCache(NullCache):
    """What Numba's dispatcher asks before it compiles, and tells afterwards."""

    def __init__(
        self, function: Callable[..., Any], also_calls: Sequence[Path], options: dict[str, Any]
    ) -> None:
        code = function.__code__
        # The order of a set differs between processes.
        settings = {name: sorted(part) if isinstance(part, set) else part for name, part in options.items()}
        self.function = function
        self.folder = _ROOT / source_digest(Path(code.co_filename))
        self.identity = (code.co_qualname, code.co_firstlineno, source_digest(*also_calls), settings)

    def _path(self, signature: Any, codegen: Any) -> Path:
        closure = dumps([cell.cell_contents for cell in self.function.__closure__ or ()])
        key = repr((self.identity, _VERSIONS, closure, str(signature), codegen.magic_tuple()))
        return self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.kernel"

    def load_overload(self, sig: Any, target_context: Any) -> CompileResult | None:
        target_context.refresh()
        path = self._path(sig, target_context.codegen())
        with suppress(Exception):  # unpickling may raise anything
            content = path.read_bytes()
            checksum, payload = content[:32], content[32:]
            if checksum == _checksum(path, payload):  # damaged machine code would crash, or compute nonsense
                stored_signature, reduced = pickle.loads(payload)
                if stored_signature == sig:  # two types may print alike
                    with suppress(OSError):
                        os.utime(path)
                    return CompileResult._rebuild(target_context, *reduced)
        _before_compiling()
        return None

    def save_overload(self, sig: Any, cres: CompileResult) -> None:
        if cres.library.has_dynamic_globals:  # addresses that hold in this process only
            return
        path, payload = self._path(sig, cres.codegen), dumps((sig, cres._reduce()))
        draft = path.with_name(f"{path.name}.{uuid.uuid4().hex}")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(_checksum(path, payload) + payload)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()
