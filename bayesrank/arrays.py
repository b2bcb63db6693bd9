"""Users' arrays, in the one form that the kernels compile for."""

import numpy as np
from numpy.typing import ArrayLike

from bayesrank.errors import InputError


def number_array(name: str, values: ArrayLike) -> np.ndarray:
    """A fresh, writable, contiguous array of floats."""
    try:
        return np.array(values, dtype=float, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be an array of numbers with rows of equal length: {error}") from None
