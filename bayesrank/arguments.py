"""Checks of plain arguments. Each returns the value in the one type that the kernels compile for."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from bayesrank.errors import InputError

MODELS = ("btl", "thurstone")
BTL, THURSTONE = 0, 1
DESIGN_SOLVERS = ("newton", "mirror")
ROUNDING = 1e-9  # by which scores may miss a support and still lie in it


def one_of(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value


def model_code(model: Any) -> int:
    """The integer by which kernels know a model."""
    return MODELS.index(one_of("model", model, MODELS))


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool) and type(value).__name__ != "bool":  # NumPy's has that name too
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def whole_number(name: str, value: Any, least: int = 0, most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    number = int(value)
    if number < least:
        raise InputError(f"{name} must be at least {least:,}, not {number:,}.")
    if number > most:
        raise InputError(f"{name} must be at most {most:,}, not {number:,}.")
    return number


def real_number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: str = "()"
) -> float:
    """A finite number between ``low`` and ``high``; ``ends`` says which ends belong, as in ``"[)"``."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    number = float(value)
    if not (low < number < high or (number, ends[0]) == (low, "[") or (number, ends[1]) == (high, "]")):
        raise InputError(f"{name} must lie in {ends[0]}{low:g}, {high:g}{ends[1]}, not {number:g}.")
    return number
