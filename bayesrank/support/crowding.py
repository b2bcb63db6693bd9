"""A sharper bound for branch and bound when the data pull many items closer together than the gap.

Dropping the gaps then lets those items collapse onto one score, and the bound says nothing. But a round robin
of tied games among them loses least when they stand exactly one gap apart, in whatever order. So some such
rounds can be taken out of the data and counted at that least loss. What remains is still convex, still a
lower bound, and spreads the items out as the gaps would.
"""

from bayesrank.arguments import BTL
from bayesrank.model.links import pair_loss
from bayesrank.numerics.jit import lean_kernel
from bayesrank.support.convex import minimise
from bayesrank.support.problem import Problem, constrain, sort_descending

_HALVINGS = 12


@lean_kernel
def _find_crowd(p: Problem) -> int:
    """The size of the longest run of items in ``ranking`` that touch. Its pairs get their ``spare`` ties."""
    end = size = length = 0
    for place in range(p.items):
        if place and p.theta[p.ranking[place - 1]] - p.theta[p.ranking[place]] > p.gap * (1.0 + 1e-6):
            length = 0
        length += 1
        if length > size:
            end, size = place + 1, length
    for place in range(p.items):
        p.in_crowd[p.ranking[place]] = end - size <= place < end
    for t in range(p.terms):
        # Under BTL a term is convex as long as its total weight is not negative.
        spare = p.wins[t] + p.losses[t] if p.model == BTL else 2.0 * min(p.wins[t], p.losses[t])
        p.spare[t] = spare if p.in_crowd[p.first[t]] and p.in_crowd[p.second[t]] else 0.0
    sort_descending(p.spare, p.by_spare, p.terms)
    return size


@lean_kernel
def _remove_rounds(p: Problem, size: int, rounds: float) -> None:
    """Pairs with too few ties give what they have. The loss is least if those that give most are nearest."""
    p.least_tie_loss, distance, left = 0.0, 1, size - 1
    for place in range(p.terms):
        t = p.by_spare[place]
        p.ties[t] = min(rounds, p.spare[t])
        p.least_tie_loss += p.ties[t] * pair_loss(p.model, distance * p.gap, 0.5, 0.5)[0]
        left -= 1
        if left == 0:
            distance += 1
            left = size - distance


@lean_kernel
def _in_ranking(p: Problem) -> float:
    root = p.constraints
    for place in range(p.items - 1):
        constrain(p, p.ranking[place], p.ranking[place + 1], p.gap)
    value = minimise(p)
    p.constraints = root
    return value


@lean_kernel
def choose_ties(p: Problem) -> None:
    """Set ``ties``. More raise the bound without gaps, but lower it within a good ranking, for which that of
    ``theta`` stands. Any number is valid; bisection finds the best on both counts."""
    sort_descending(p.theta, p.ranking, p.items)
    _in_ranking(p)
    size = _find_crowd(p)
    low, high, p.relaxed = 0.0, p.spare[p.by_spare[0]], True
    for _ in range(_HALVINGS):
        rise = 0.0
        for side in (-1.0, 1.0):
            _remove_rounds(p, size, 0.5 * (low + high) + 0.05 * side * (high - low))
            rise += side * (minimise(p) + _in_ranking(p))
        middle = 0.5 * (low + high)
        low, high = (middle, high) if rise > 0.0 else (low, middle)
    _remove_rounds(p, size, low)
    p.relaxed = False
