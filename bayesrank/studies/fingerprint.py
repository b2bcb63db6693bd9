"""Describe a cell so that any change that could alter its runs changes the description.

A user's rule is described by its compiled code and by the values and helpers that it refers to, so comments,
blank lines and the place of its file do not matter.
"""

import contextlib
import dataclasses
import dis
import functools
import hashlib
import importlib
import inspect
import json
import logging
import re
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bayesrank.studies.cells import Cell

_KNOWN_BY_NAME = {"bayesrank", *sys.stdlib_module_names}
# Their state differs from one process to the next, whatever the settings.
_NO_SETTINGS = (bytes, np.random.RandomState, np.random.Generator, logging.Logger)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(_describe(value, ()), sort_keys=True).encode()).hexdigest()[:16]


def describe_cell(cell: Cell) -> dict[str, Any]:
    parts = ("labels", "policy", "truth", "judges", "seed", "cap", "batch")
    return {name: _describe(getattr(cell, name), ()) for name in parts}


def changed_fields(value: Any) -> dict[str, Any]:
    """A dataclass's fields that are not at their defaults."""
    pairs = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
    return {field.name: part for field, part in pairs if repr(part) != repr(field.default)}


def _nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested_code(constant)


def _is_installed(value: Any) -> bool:
    """Libraries' functions and classes are known by name; their insides hold caches that come and go."""
    module = value.__name__ if isinstance(value, types.ModuleType) else str(value.__module__)
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module.partition(".")[0] in _KNOWN_BY_NAME or "site-packages" in file


def _own_source(module: str) -> Any:
    """For a module that a rule imports while it runs: its text if it is the user's, else its name."""
    try:
        imported = importlib.import_module(module)
        return module if _is_installed(imported) else inspect.getsource(imported)
    except (ImportError, OSError, TypeError, ValueError):
        return module


def _function(function: types.FunctionType, path: tuple[int, ...]) -> Any:
    codes = list(_nested_code(function.__code__))
    names = sorted({name for code in codes for name in code.co_names})
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    own_modules = [
        part for part in used.values() if isinstance(part, types.ModuleType) and not _is_installed(part)
    ]
    contents = [
        [
            (c.co_code, c.co_names, [k for k in c.co_consts if not isinstance(k, types.CodeType)])
            for c in codes
        ],
        function.__defaults__,
        function.__kwdefaults__,
        [cell.cell_contents for cell in function.__closure__ or ()],
        used,
        [
            _own_source(step.argval)
            for c in codes
            for step in dis.get_instructions(c)
            if step.opname == "IMPORT_NAME"
        ],
        [{name: vars(module)[name] for name in names if name in vars(module)} for module in own_modules],
    ]
    return {"function": function.__name__, "digest": digest(_describe(contents, path))}


def _describe(value: Any, path: tuple[int, ...]) -> Any:
    """The value in JSON's types. ``path`` holds the objects being described, to stop at a cycle."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if id(value) in path:
        return "itself"
    path = (*path, id(value))
    inner = functools.partial(_describe, path=path)
    if isinstance(value, np.ndarray) and value.dtype == object:
        return inner(value.tolist())
    if isinstance(value, np.ndarray | np.generic):
        return {"shape": list(value.shape), "digest": hashlib.sha256(value.tobytes()).hexdigest()[:16]}
    if isinstance(value, Mapping):
        return {str(key): inner(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [*map(inner, value), *([inner(type(value))] if callable(value) else [])]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, types.ModuleType):
        return value.__name__
    if isinstance(value, functools.partial):
        return inner([value.func, value.args, value.keywords])
    if isinstance(value, property | functools.cached_property):
        return inner(value.fget if isinstance(value, property) else value.func)
    if isinstance(value, types.MethodType):
        return inner([value.__func__, value.__self__])
    if isinstance(value, types.FunctionType | type) and _is_installed(value):
        return value.__name__
    if hasattr(value, "__wrapped__") and not isinstance(value, types.FunctionType):  # jitted or cached
        return inner(value.__wrapped__)
    if isinstance(value, types.FunctionType):
        return _function(value, path)
    if isinstance(value, type):
        members = {name: part for name, part in vars(value).items() if name[:2] != "__" or callable(part)}
        return {"class": value.__name__, "digest": digest(inner([members, value.__bases__]))}
    if dataclasses.is_dataclass(value) and _is_installed(type(value)):
        # Defaults are left out, so that a release with a further option still resumes stored studies.
        return {"kind": type(value).__name__, **inner(changed_fields(value))}
    if not isinstance(value, _NO_SETTINGS):
        with contextlib.suppress(Exception):  # what cannot be pickled is left to its repr
            _, arguments, *state = value.__reduce_ex__(2)
            state = [list(part) if isinstance(part, Iterator) else part for part in state]
            return {"kind": inner(type(value)), "digest": digest(inner([arguments, state]))}
    return re.sub(r" at 0x\w+", "", repr(value))
