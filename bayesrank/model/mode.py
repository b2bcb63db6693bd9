"""The mode of the posterior, or the MLE where the prior's precision is zero, by Newton's method.

``find_mode`` runs as it stands from Python, on a ``Graph`` of any size, and is compiled into the kernels of
the policies. Only the solver of a step differs.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from bayesrank.errors import ConvergenceError
from bayesrank.model.conjugate import SCRATCH as SOLVER_SCRATCH
from bayesrank.model.conjugate import conjugate_gradients
from bayesrank.model.graph import Graph
from bayesrank.model.hessian import Hessian
from bayesrank.model.likelihood import FLATTEST, expand
from bayesrank.model.pairs import Pairs, difference
from bayesrank.model.ties import level_threshold
from bayesrank.numerics.dense import add_multiple, dot, largest
from bayesrank.numerics.jit import lean_kernel

SCRATCH = SOLVER_SCRATCH + 4  # the rows that ``work`` must have
MOST_STEPS = 300
SAFE_STEP = 0.1  # over so short a step the curvature hardly changes
LONGEST_STEP = 4.0
SETTLED = 1e-6  # the error after a Newton step this small is about its square
_LEAN: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cpython_wrapper": True}


def mode(
    model: int,
    graph: Graph,
    precision: np.ndarray,
    start: np.ndarray | None = None,
    settled: float = SETTLED,
) -> np.ndarray:
    theta, work = np.zeros(len(precision)), np.empty((SCRATCH, len(precision)))
    if start is not None:
        theta[:] = start
    elif graph.pairs.ties is not None:
        theta[-1] = level_threshold(model, graph.pairs)
    find_mode(model, graph.pairs, graph, precision, theta, np.empty(len(graph.pairs.wins)), work, settled)
    return theta


@register_jitable(**_LEAN)
def find_mode(
    model: int,
    pairs: Pairs,
    graph: Graph | None,
    precision: np.ndarray,
    theta: np.ndarray,
    curvature: np.ndarray,
    work: np.ndarray,
    settled: float,
) -> None:
    """Move ``theta`` until a step is shorter than ``settled``. Compiled callers have no ``graph``."""
    gradient, step, trial, diagonal = work[-1], work[-2], work[-3], work[-4]
    expand(model, pairs, precision, theta, gradient, curvature)
    size = length = 1.0
    for _ in range(MOST_STEPS):
        # Where a step was cut short, rein in the items that caused it, so that the others can move on.
        damped = length < 1 and size > LONGEST_STEP
        if damped:
            _damp(precision, gradient, diagonal)
        tolerance = max(min(size / 10, 0.01), 1e-6)
        own = diagonal if damped else precision
        if graph is None:  # Numba compiles this branch alone
            most = 4 * len(step) + 20
            conjugate_gradients(pairs, curvature, own, gradient, step, work, tolerance, most, None, None)
        else:
            step[:] = Hessian(graph, curvature, own, tolerance).solve(gradient)
            tolerance *= graph.band is None
        before, size = size, largest(step)
        if size < settled and tolerance**2 < settled and not damped:
            add_multiple(theta, -1.0, step, theta)
            return
        # Where weights differ by many orders, rounding can keep moving a score that the data barely hold.
        if before < size < 1e-3 and not damped and dot(gradient, step) < 1e-20 * largest(curvature):
            return
        if size == np.inf:
            break
        # A threshold's own row lets it move by half of itself at most, so it stays above zero.
        is_long = size > LONGEST_STEP / 2 or (graph is not None and graph.pairs.ties is not None)
        length = cautious_length(pairs, theta, step) if is_long else 1.0
        start = dot(gradient, step)
        while True:
            add_multiple(theta, -length, step, trial)
            expand(model, pairs, precision, trial, gradient, curvature)
            slope = dot(gradient, step)
            # Over a step of 1 the curvature changes too little for a slight overshoot to undo the gain.
            slack = 0.1 * start if graph is not None and length * size <= 1 else 0.0
            if length * size <= SAFE_STEP or slope >= -slack:
                break
            length *= shortening(start, slope)
        add_multiple(theta, -length, step, theta)
    raise ConvergenceError("The fit did not converge. Even out extreme weights, or give a prior.")


@register_jitable(**_LEAN)
def shortening(start: float, slope: float) -> float:
    """The part to keep of a step that overshot, from the slopes at its two ends.

    The objective is convex, so it has fallen wherever its slope still points on. Slopes, unlike values, are
    not drowned by the rounding of a large sum.
    """
    return min(max(0.2, 0.95 * start / (start - slope)), 0.9)


@lean_kernel
def cautious_length(pairs: Pairs, theta: np.ndarray, step: np.ndarray) -> float:
    """The part of a step that flings no pair far out, to where its curvature vanishes."""
    excess = 1.0
    for row in range(len(pairs.wins)):
        allowed = LONGEST_STEP + abs(difference(pairs, theta, row)) / 2
        excess = max(excess, abs(difference(pairs, step, row)) / allowed)
    return 1 / excess


@lean_kernel
def _damp(precision: np.ndarray, gradient: np.ndarray, diagonal: np.ndarray) -> None:
    for at in range(len(diagonal)):
        diagonal[at] = precision[at] + abs(gradient[at]) / LONGEST_STEP + FLATTEST
