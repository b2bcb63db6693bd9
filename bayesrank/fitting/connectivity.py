"""Graph algorithms behind the existence of the MLE. An arrow runs from a winner to each item that it beat."""

from collections.abc import Sequence

import numpy as np

from bayesrank.model.pairs import Pairs
from bayesrank.numerics.jit import lean_kernel

_QUICK_SWEEPS = 6


def _as_meant(pairs: Pairs) -> Pairs:
    """With the two items swapped in the rows of a contrary judge."""
    if pairs.gains is None:
        return pairs
    first, second = np.where(pairs.gains < 0, (pairs.second, pairs.first), (pairs.first, pairs.second))
    return pairs._replace(first=first, second=second, gains=None)


def arrows(pairs: Pairs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The winners, the losers, and the covariates as each winner had them."""
    pairs, won, lost = _as_meant(pairs), pairs.wins > 0, pairs.losses > 0
    first, second = pairs.first.view(np.int32), pairs.second.view(np.int32)
    return (
        np.concatenate([first[won], second[lost]]),
        np.concatenate([second[won], first[lost]]),
        np.concatenate([pairs.covariates[won], -pairs.covariates[lost]]),
    )


def fords_condition(pairs: Pairs) -> bool:
    """Whether a chain of wins leads from every item to every other."""
    marks = np.zeros(pairs.items, np.uint8)
    return _all_reached(pairs.first, pairs.second, pairs.wins, pairs.losses, marks, 2 * pairs.items)


def components(pairs: Pairs) -> tuple[np.ndarray, np.ndarray] | None:
    """None if Ford's condition holds. Otherwise each item's strong component and its group, largest first."""
    pairs, marks = _as_meant(pairs), np.zeros(pairs.items, np.uint8)
    if _all_reached(pairs.first, pairs.second, pairs.wins, pairs.losses, marks, _QUICK_SWEEPS):
        return None
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    winner, loser, _ = arrows(pairs)
    graph = csr_array((np.ones(len(winner)), (winner, loser)), (pairs.items,) * 2)
    count, strong = connected_components(graph, connection="strong")
    if count == 1:
        return None
    return _by_size(strong), _by_size(connected_components(graph, connection="weak")[1])


def _by_size(labels: np.ndarray) -> np.ndarray:
    _, first_member, size = np.unique(labels, return_index=True, return_counts=True)
    return np.argsort(np.lexsort((first_member, -size)))[labels]


@lean_kernel
def _all_reached(
    first: np.ndarray,
    second: np.ndarray,
    wins: np.ndarray,
    losses: np.ndarray,
    marks: np.ndarray,
    sweeps: int,
) -> bool:
    """Whether so many sweeps show that item 0 reaches every item (bit 1) and is reached by it (bit 2)."""
    marks[0] = 3
    reached = 0
    for sweep in range(sweeps):
        for step in range(len(first)):
            pair = len(first) - 1 - step if sweep % 2 else step
            won, lost = wins[pair] > 0, losses[pair] > 0
            marks[second[pair]] |= marks[first[pair]] & (won + 2 * lost)
            marks[first[pair]] |= marks[second[pair]] & (lost + 2 * won)
        before, reached = reached, 0
        for mark in marks:
            reached += (mark & 1) + (mark >> 1)
        if reached == before or reached == 2 * len(marks):
            break
    return reached == 2 * len(marks)


def order_effect_limits(pairs: Pairs) -> tuple[bool, bool]:
    """Whether the data bound the order effect from above, and from below.

    It can grow at no cost exactly when some change of the scores v has v[winner] - v[loser] + order >= 0
    on every arrow. These constraints can be met unless a cycle of wins has a negative sum of orders.
    """
    winner, loser, covariates = arrows(pairs)
    order = covariates[:, 0].astype(np.int8)

    def has_negative_cycle(lengths: np.ndarray) -> bool:
        state = np.zeros((3, pairs.items), np.int64)
        state[1] = -1
        return _negative_cycle(winner, loser, lengths, *state)

    return has_negative_cycle(order), has_negative_cycle(-order)


def order_effect_is_confounded(pairs: Pairs) -> bool:
    """Whether a change of the scores mimics the order effect exactly, whatever the outcomes."""
    both_ways = np.ones(len(pairs.wins))
    return not order_effect_limits(pairs._replace(wins=both_ways, losses=both_ways))[0]


@lean_kernel
def _negative_cycle(
    tail: np.ndarray,
    head: np.ndarray,
    length: np.ndarray,
    distance: np.ndarray,
    parent: np.ndarray,
    seen: np.ndarray,
) -> bool:
    """Bellman and Ford's method, stopped as soon as the parents form a cycle."""
    walk = 0
    for sweep in range(len(distance) + 1):
        changed = False
        for step in range(len(tail)):
            arrow = len(tail) - 1 - step if sweep % 2 else step
            if distance[tail[arrow]] + length[arrow] < distance[head[arrow]]:
                distance[head[arrow]] = distance[tail[arrow]] + length[arrow]
                parent[head[arrow]] = tail[arrow]
                changed = True
        if not changed:
            return False
        earlier = walk
        for start in range(len(distance)):
            walk += 1
            item = start
            while item >= 0 and seen[item] <= earlier:
                seen[item] = walk
                item = parent[item]
            if item >= 0 and seen[item] == walk:
                return True
    return True


def fewest_arrows(beaten: Sequence[Sequence[int]]) -> list[tuple[int, int]]:
    """The fewest new arrows that make an acyclic graph strongly connected (Eswaran and Tarjan, 1976).

    ``beaten[node]`` lists the heads of its arrows. The answer has max(sources, sinks) arrows.
    """
    has_lost = {head for heads in beaten for head in heads}
    sources = [node for node in range(len(beaten)) if node not in has_lost]
    seen: set[int] = set()
    sink_of: dict[int, int] = {}
    for source in sources:
        path = [iter([source])]
        while path and source not in sink_of:
            node = next((node for node in path[-1] if node not in seen), None)
            if node is None:
                path.pop()
                continue
            seen.add(node)
            path.append(iter(beaten[node]))
            if not beaten[node]:
                sink_of[source] = node
    # One cycle through the matched paths. Every other source reaches it, and it reaches every other sink.
    starts, ends = list(sink_of), list(sink_of.values())
    new = list(zip(ends, starts[1:] + starts[:1], strict=True))
    matched = set(ends)
    other_sources = [node for node in sources if node not in sink_of]
    other_sinks = [node for node, heads in enumerate(beaten) if not heads and node not in matched]
    new += zip(other_sinks, other_sources, strict=False)
    new += [(sink, starts[0]) for sink in other_sinks[len(other_sources) :]]
    return new + [(ends[0], source) for source in other_sources[len(other_sinks) :]]
