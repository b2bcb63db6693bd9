"""Conjugate gradients on the Hessian X' W X + D, where X maps the parameters to the rows' differences."""

from typing import NamedTuple

import numpy as np

from bayesrank.model.pairs import Pairs, add_by_item, add_slope, difference, optional
from bayesrank.numerics.dense import add_multiple, dot
from bayesrank.numerics.elimination import level
from bayesrank.numerics.jit import lean_kernel
from bayesrank.numerics.sparsified import Factor, substitute

SCRATCH = 5  # the rows that ``work`` must have


class ZeroSums(NamedTuple):
    """Keeps the scores of each group summing to zero. ``slack`` is the preconditioner applied to ``ones``."""

    group: np.ndarray
    sums: np.ndarray
    ones: np.ndarray
    slack: np.ndarray


@lean_kernel
def hessian_diagonal(pairs: Pairs, weights: np.ndarray, diagonal: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(out)):
        out[at] = diagonal[at]
    add_by_item(pairs, weights, 1.0, out, optional(pairs)[0])
    for effect in range(pairs.covariates.shape[1]):
        for row in range(len(pairs.wins)):
            out[pairs.items + effect] += weights[row] * pairs.covariates[row, effect] ** 2


@lean_kernel
def _add_product(pairs: Pairs, weights: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """Add X' W X x."""
    held = 0.0
    for row in range(len(pairs.first)):
        held = add_slope(pairs, row, weights[row] * difference(pairs, x, row), out, held)


@lean_kernel
def conjugate_gradients(
    pairs: Pairs,
    weights: np.ndarray,
    diagonal: np.ndarray,
    target: np.ndarray,
    x: np.ndarray,
    work: np.ndarray,
    tolerance: float,
    steps: int,
    zero_sums: ZeroSums | None,
    factor: Factor | None,
) -> bool:
    """Whether so many steps shrink the residual by the tolerance.

    The preconditioner is ``factor`` for the scores, if there is one, and else the Hessian's diagonal.
    """
    residual, guess, direction, image, scale = work[0], work[1], work[2], work[3], work[4]
    hessian_diagonal(pairs, weights, diagonal, scale)
    for at in range(len(x)):
        scale[at] = 1.0 / scale[at] if scale[at] > 0.0 else 1.0
        residual[at], x[at], direction[at] = target[at], 0.0, 0.0
    size = goal = 1.0
    for step in range(steps):
        # The constraint absorbs a constant part of the residual, which would drown the rest in rounding.
        if zero_sums is not None and (step == 0 or factor is not None):
            level(residual, zero_sums.ones, zero_sums.group, zero_sums.sums)
        for at in range(len(x)):
            guess[at] = residual[at] * (1.0 if factor is not None and at < pairs.items else scale[at])
        if factor is not None:
            substitute(factor, guess)
        if zero_sums is not None:
            level(guess, scale if factor is None else zero_sums.slack, zero_sums.group, zero_sums.sums)
            for at in range(len(x) if factor is None else 0):
                residual[at] = guess[at] / scale[at]
        before, size = size, dot(residual, guess)
        goal = goal if step else size * tolerance**2
        if size <= goal:
            return True
        for at in range(len(x)):
            direction[at] = guess[at] + size / before * direction[at]
            image[at] = diagonal[at] * direction[at]
        _add_product(pairs, weights, direction, image)
        curvature = dot(direction, image)
        if not curvature > 0.0:  # lost to rounding
            break
        add_multiple(x, size / curvature, direction, x)
        add_multiple(residual, -size / curvature, image, residual)
    return False
