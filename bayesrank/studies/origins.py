"""Tell the user's code from installed libraries, and find the modules that code imports."""

import dis
import functools
import importlib.metadata
import importlib.util
import itertools
import json
import site
import sys
import sysconfig
import types
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

_IMPORTERS = {"import_module", "__import__"}


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


@functools.cache
def _library_folders() -> set[Path]:
    folders = {sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")}
    folders |= {*site.getsitepackages([sys.prefix, sys.base_prefix]), site.getusersitepackages()}
    # Windows lists the environment itself, which may be the user's project.
    return {Path(folder).resolve() for folder in folders - {sys.prefix, sys.base_prefix}}


@functools.cache
def _distributions(folder: Path) -> dict[str, importlib.metadata.Distribution]:
    """What an installer has put in a folder, by the names of its files and folders."""
    return {
        line.partition(",")[0].partition("/")[0]: distribution
        for distribution in importlib.metadata.distributions(path=[str(folder)])
        for line in (distribution.read_text("RECORD") or "").splitlines()
    }


def _distribution(module: str, file: str) -> importlib.metadata.Distribution | None:
    top = module.partition(".")[0]
    places = [place for place in (Path(file), *Path(file).parents) if place.name.partition(".")[0] == top]
    return next(filter(None, (_distributions(place.parent).get(place.name) for place in places)), None)


@functools.cache
def _is_library_file(module: str, file: str) -> bool:
    # Libraries also lie elsewhere on the path: pip's --target, Nix, and one environment laid over another.
    return bool(_library_folders() & set(Path(file).resolve().parents) or _distribution(module, file))


def _home(value: Any) -> tuple[str, str | None]:
    """The module of a function or class, or a module itself, and its file."""
    is_module = isinstance(value, types.ModuleType)
    name = value.__name__ if is_module else str(value.__module__)
    names = getattr(value if is_module else sys.modules.get(name), "__dict__", {})
    return name, names.get("__file__")


def is_installed(value: Any) -> bool:
    """Whether a module, function or class is a library's. An editable install is the user's."""
    module, file = _home(value)
    top = module.partition(".")[0]
    if top == "bayesrank":
        return True
    if file is None and isinstance(value, types.ModuleType) and hasattr(value, "__path__"):
        return False  # a namespace package, whose parts decide for themselves
    if file is None and top in sys.modules and top != module:  # made by an extension
        return is_installed(sys.modules[top]) and _home(sys.modules[top])[1] is not None
    return _is_library_file(module, file) if file else top in sys.stdlib_module_names


def local_install(value: Any) -> tuple[str, list[str]] | None:
    """If this comes from a package that was installed from a folder: its name, and its sources' hashes."""
    module, file = _home(value)
    found = _distribution(module, file) if file and module.partition(".")[0] != "bayesrank" else None
    if found is None or "dir_info" not in json.loads(found.read_text("direct_url.json") or "{}"):
        return None
    return found.name, sorted(
        line for line in (found.read_text("RECORD") or "").splitlines() if ".py," in line
    )


@functools.cache
def import_steps(code: types.CodeType) -> list[tuple[str, int, tuple[str, ...]]]:
    """Each import statement's module, leading dots and names."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    return [
        (step.argval, steps[place - 2].argval, steps[place - 1].argval or ())
        for place, step in enumerate(steps)
        if step.opname == "IMPORT_NAME"
    ]


def imports_own_code(text: str) -> bool:
    """Whether a loaded module with this text took anything from the user's other modules."""
    steps = import_steps(compile(text, "", "exec"))
    return any(
        dots or (name in sys.modules and not is_installed(sys.modules[name])) for name, dots, _ in steps
    )


def _asked_by_name(code: types.CodeType, scope: dict[str, Any]) -> Iterator[str]:
    """The x of import_module(x) and the like, where it is a constant or a global."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in ("EXTENDED_ARG", "PUSH_NULL")]
    for step, following in itertools.pairwise(steps):
        if step.opcode in dis.hasname and step.argval in _IMPORTERS:
            name = scope.get(following.argval) if following.opname == "LOAD_GLOBAL" else following.argval
            if isinstance(name, str) and following.opname in ("LOAD_GLOBAL", "LOAD_CONST"):
                yield name


def imported_modules(code: types.CodeType, scope: dict[str, Any]) -> Iterator[types.ModuleType]:
    """The modules that the code would import if it ran among these globals, with their parents."""
    for part in nested_code(code):
        by_name = [(name, 0, ()) for name in _asked_by_name(part, scope)]
        for name, dots, members in (*import_steps(part), *by_name):
            with suppress(Exception):  # the rule will say so itself, if it comes to that import
                name = importlib.util.resolve_name("." * dots + name, scope.get("__package__"))
                __import__(name, fromlist=members)
                while name:
                    yield sys.modules[name]
                    name = name.rpartition(".")[0]
