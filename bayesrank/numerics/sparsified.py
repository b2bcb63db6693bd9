"""Approximate elimination (Kyng and Sachdeva, 2016), a preconditioner for the Laplacian of any graph.

Eliminating an item links all of its neighbours. A random tree with the same expected weights stands in for
that clique, so the graph never grows. Items of low degree go first, which makes it exact on trees.
"""

from typing import NamedTuple

import numpy as np

from bayesrank.numerics.jit import kernel, lean_kernel
from bayesrank.numerics.streams import uniform


class Factor(NamedTuple):
    """Step k eliminates ``order[k]``, whose neighbours are entries ``starts[k]`` to ``starts[k + 1]``."""

    order: np.ndarray
    starts: np.ndarray
    inverse_pivots: np.ndarray
    neighbours: np.ndarray
    multipliers: np.ndarray


def factorise(first: np.ndarray, second: np.ndarray, weights: np.ndarray, diagonal: np.ndarray) -> Factor:
    items, room = len(diagonal), 4 * len(weights)
    while True:
        by_item = np.empty(items, np.uint32), np.zeros(items + 1, np.int64), np.empty(items)
        factor = Factor(*by_item, np.empty(room, np.uint32), np.empty(room))
        # Link l has the ends 2 l and 2 l + 1; each end is listed at one item, and points to the other.
        target = np.column_stack([second, first]).ravel().astype(np.int64)
        if _factorise(target, weights.copy(), diagonal.copy(), factor):
            return factor
        room *= 2


@kernel
def _factorise(target: np.ndarray, weight: np.ndarray, excess: np.ndarray, factor: Factor) -> bool:
    """False if the factor needs more room. A link of weight zero is gone."""
    order, starts, inverse_pivots, neighbours, multipliers = factor
    items = len(order)
    head, following = np.full(items, -1), np.full(len(target), -1)
    degree, end_to, ends = np.full(items, 0), np.full(items, -1), np.full(items, 0)
    queued, sizes, running = np.full(items, 0), np.empty(items), np.empty(items + 1)
    for end in range(len(target)):
        item = target[end ^ 1]
        following[end], head[item] = head[item], end
        degree[item] += weight[end >> 1] > 0
    waiting = most = 0
    for step in range(items):
        while waiting == step:
            most += 1 + most // 4
            for item in range(items):
                if not queued[item] and degree[item] <= most:
                    order[waiting], queued[item] = item, 1
                    waiting += 1

        item, count = order[step], 0
        end = head[item]
        while end >= 0:
            if weight[end >> 1] > 0:
                other = target[end]
                if end_to[other] < 0:
                    end_to[other] = ends[count] = end
                    count += 1
                else:  # two links to one neighbour merge
                    weight[end_to[other] >> 1] += weight[end >> 1]
                    weight[end >> 1] = 0.0
                    degree[other] -= 1
            end = following[end]
        start = starts[step]
        starts[step + 1] = start + count
        if start + count > len(neighbours):
            return False
        for at in range(count):
            sizes[at] = -weight[ends[at] >> 1]
        heaviest_first = np.argsort(sizes[:count])
        running[0] = 0.0
        for at in range(count):
            running[at + 1] = running[at] - sizes[heaviest_first[at]]
        pivot = excess[item] + running[count]
        inverse_pivots[step] = 1 / pivot if pivot > 0 else 0.0

        for at in range(count):
            end = ends[heaviest_first[at]]
            other, multiplier = target[end], weight[end >> 1] / pivot
            neighbours[start + at], multipliers[start + at] = other, multiplier
            excess[other] += multiplier * excess[item]
            end_to[other] = -1
            # The link now runs from this neighbour to a heavier one, drawn in proportion to its weight.
            weight[end >> 1] = multiplier * running[at]
            if at == 0:
                degree[other] -= 1
            else:
                drawn = np.searchsorted(running[1:at], uniform(step, at) * running[at])
                partner = neighbours[start + drawn]
                target[end ^ 1], target[end] = partner, other
                following[end], head[partner] = head[partner], end
                degree[partner] += 1
        for other in neighbours[start : start + count]:
            if not queued[other] and degree[other] <= most:
                order[waiting], queued[other] = other, 1
                waiting += 1
    return True


@lean_kernel
def substitute(factor: Factor, x: np.ndarray) -> None:
    """Solve in place."""
    order, starts, inverse_pivots, neighbours, multipliers = factor
    for step in range(len(order)):
        value = x[order[step]]
        for at in range(starts[step], starts[step + 1]):
            x[neighbours[at]] += multipliers[at] * value
    for step in range(len(order) - 1, -1, -1):
        value = x[order[step]] * inverse_pivots[step]
        for at in range(starts[step], starts[step + 1]):
            value += multipliers[at] * x[neighbours[at]]
        x[order[step]] = value
