"""The global minimum over a support with a gap, by branch and bound.

Drop the gaps and solve. If two items end closer than the gap, one must be above the other: try both.
Each such split adds one constraint, so a node at depth d has the ``root`` constraints and d more.
"""

import numpy as np

from bayesrank.errors import ConvergenceError
from bayesrank.numerics.jit import inlined_kernel, lean_kernel
from bayesrank.support.convex import minimise
from bayesrank.support.crowding import choose_ties
from bayesrank.support.problem import Problem, constrain, copy, radius_constraints

MOST_NODES = 20_000_000
_PLAIN_NODES = 100  # most searches end within these, and never pay for the bound of crowding.py


@lean_kernel
def _pair_to_split(p: Problem) -> tuple[int, int]:
    """Of the pairs that are too close, the one that is dearest to part, higher item first; or (-1, -1)."""
    high, low, dearest = -1, -1, 0.0
    for i in range(p.items if p.gap > 0.0 else 0):
        for j in range(i):
            lack = p.gap - abs(p.theta[i] - p.theta[j])
            if lack > 1e-10:
                one, other = p.diagonal[i] + 1e-9 * p.scale, p.diagonal[j] + 1e-9 * p.scale
                price = lack * lack * one / (one + other) * other
                if price > dearest:
                    high, low = (i, j) if p.theta[i] > p.theta[j] else (j, i)
                    dearest = price
    return high, low


@inlined_kernel
def _solve_node(p: Problem, cutoff: float, crowded: bool) -> tuple[float, float, int, int]:
    """The node's minimum, its bound, and the pair to split. With no pair, the node is pruned or feasible."""
    p.relaxed = crowded
    while True:
        value = minimise(p)
        bound = value + 1e-12 * abs(value) + 1e-15 * p.scale  # what gains by rounding alone is no gain
        high, low = _pair_to_split(p) if bound < cutoff else (-1, -1)
        settled = not p.relaxed or high >= 0 or bound >= cutoff
        p.relaxed = False  # a feasible minimum of the relaxation is only a bound, so solve again without it
        if settled:
            return value, bound, high, low


@lean_kernel
def _dominates(p: Problem, root: int, a: int, b: int) -> bool:
    """Whether some minimum has a above b. Swapping them may break a root constraint that names either."""
    if not p.dominates[a, b]:
        return False
    for c in range(radius_constraints(p), root):
        if p.above[c] == a or p.above[c] == b or p.below[c] == a or p.below[c] == b:
            return False
    return True


@lean_kernel
def _branch(p: Problem, root: int, high: int, low: int, bound: float) -> None:
    """Go down to one order of the pair, and leave the other for later unless it is dominated."""
    if _dominates(p, root, low, high):
        high, low = low, high
    branch = p.branches[p.constraints - root]
    branch.bound, branch.untried = bound, not _dominates(p, root, high, low)
    copy(p.theta, branch.theta, p.items)
    constrain(p, high, low, p.gap)


@lean_kernel
def _backtrack(p: Problem, root: int, cutoff: float) -> bool:
    """Go to the other order of the deepest split that could still beat the cutoff, if there is one."""
    while p.constraints > root:
        p.constraints = last = p.constraints - 1
        branch = p.branches[last - root]
        if branch.untried and branch.bound < cutoff:
            branch.untried = False
            copy(branch.theta, p.theta, p.items)
            constrain(p, p.below[last], p.above[last], p.gap)
            return True
    return False


@inlined_kernel
def _depth_first(
    p: Problem, cutoff: float, nodes: int, crowded: bool, halt: np.ndarray
) -> tuple[float, bool]:
    """The cutoff as lowered within so many nodes, and whether they were the whole tree."""
    root = p.constraints
    for _ in range(nodes):
        if halt[0]:
            raise InterruptedError
        value, bound, high, low = _solve_node(p, cutoff, crowded)
        if high >= 0:
            _branch(p, root, high, low, bound)
            continue
        if bound < cutoff:
            cutoff = value
            copy(p.theta, p.best, p.items)
        if not _backtrack(p, root, cutoff):
            return cutoff, True
    p.constraints = root
    return cutoff, False


@lean_kernel
def search(p: Problem, cutoff: float, halt: np.ndarray) -> float:
    """The least objective under the present constraints and the gaps, with its scores in ``best``.

    If nothing is below ``cutoff``, return that and leave ``best`` alone. A search that runs long begins again
    with ten times the nodes, and with the bound of crowding.py fitted to the best scores yet.
    """
    least, spent, limit = cutoff, 0, _PLAIN_NODES
    while spent < MOST_NODES:
        crowded = spent > 0
        if crowded:
            if least < cutoff:
                copy(p.best, p.theta, p.items)
            choose_ties(p)
        least, complete = _depth_first(p, least, limit - spent, crowded, halt)
        if complete:
            return least
        spent, limit = limit, min(10 * limit, MOST_NODES)
    raise ConvergenceError(
        "Too many orders fit almost equally well to search them all: the data put many items far closer "
        "together than the support's gap. Use a smaller gap, or gap=0."
    )
