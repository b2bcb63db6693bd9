"""Load ArviZ and PyMC on first use, without their notices about themselves."""

import importlib
import warnings
from types import ModuleType


def load(name: str) -> ModuleType:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
        return importlib.import_module(name)
