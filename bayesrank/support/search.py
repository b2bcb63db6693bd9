"""The global minimum over a support with a gap, by branch and bound.

Drop the gaps and solve. If two items end closer than the gap, one must be above the other: try both.
"""

import numpy as np

from bayesrank.errors import ConvergenceError
from bayesrank.numerics.jit import lean_kernel
from bayesrank.support.convex import minimise
from bayesrank.support.crowding import choose_ties
from bayesrank.support.problem import Problem, constrain, copy

MOST_NODES = 20_000_000
_PLAIN_NODES = 100


@lean_kernel
def _pair_to_split(p: Problem) -> tuple[int, int]:
    """Of the pairs that are too close, the one that is dearest to part, higher item first; or (-1, -1)."""
    high, low, dearest = -1, -1, 0.0
    for i in range(p.items if p.gap > 0.0 else 0):
        for j in range(i):
            lack = p.gap - abs(p.theta[i] - p.theta[j])
            if lack > 1e-10:
                one, other = p.stiffness[i] + 1e-9 * p.scale, p.stiffness[j] + 1e-9 * p.scale
                price = lack * lack * one / (one + other) * other
                if price > dearest:
                    high, low = (i, j) if p.theta[i] > p.theta[j] else (j, i)
                    dearest = price
    return high, low


@lean_kernel
def search(p: Problem, cutoff: float, halt: np.ndarray) -> float:
    """The least objective under the present constraints and the gaps, with its scores in ``best``.

    If nothing is below ``cutoff``, return that and leave ``best`` alone. Where ``dominates[a, b]`` is set,
    some minimum has a above b, unless the present constraints name one of them.
    """
    root, depth, named, given = p.constraints, 0, 0, cutoff
    for c in range(2 * (p.items - 1), root if p.gap > 0.0 else 0):
        named |= (1 << p.above[c]) | (1 << p.below[c])
    fresh_start = _PLAIN_NODES
    for node in range(MOST_NODES):
        if halt[0]:
            raise InterruptedError
        if node == fresh_start:  # a hard case: begin again, with a sharper bound fitted to the best yet
            p.constraints, depth, fresh_start = root, 0, 10 * node
            if cutoff < given:
                copy(p.best, p.theta, p.items)
            choose_ties(p)
        p.relieved = node >= _PLAIN_NODES
        while True:  # the sharper bound first, and the objective itself if that settles nothing
            value = minimise(p)
            bound = value + 1e-12 * abs(value) + 1e-15 * p.scale  # what gains by rounding alone is no gain
            high, low = _pair_to_split(p) if bound < cutoff else (-1, -1)
            exact, p.relieved = not p.relieved, 0.0
            if exact or high >= 0 or bound >= cutoff:
                break
        if high >= 0:
            free = not named & ((1 << high) | (1 << low))
            if free and p.dominates[low, high]:
                high, low = low, high
            p.untried[depth] = not (free and p.dominates[high, low])
            p.branch_value[depth] = bound
            copy(p.theta, p.branch_theta[depth], p.items)
            constrain(p, high, low, p.gap)
            depth += 1
            continue
        if bound < cutoff:
            cutoff = value
            copy(p.theta, p.best, p.items)
        while depth > 0 and not (p.untried[depth - 1] and p.branch_value[depth - 1] < cutoff):
            depth -= 1
        p.constraints = root + depth
        if depth == 0:
            return cutoff
        p.untried[depth - 1] = False
        copy(p.branch_theta[depth - 1], p.theta, p.items)
        last = p.constraints - 1
        p.above[last], p.below[last] = p.below[last], p.above[last]
    raise ConvergenceError(
        "Too many orders fit almost equally well to search them all: the data put many items far closer "
        "together than the support's gap. Use a smaller gap, or gap=0."
    )
