"""Add up the rows of each pair, in time and memory linear in the rows and the items."""

from typing import NamedTuple

import numpy as np

from bayesrank.numerics.jit import lean_kernel


class Pairs(NamedTuple):
    """Item ``first`` beat item ``second`` ``wins`` times and lost ``losses`` times; ``first < second``.

    ``order`` is 1 where ``first`` had the order effect, -1 where ``second`` had it, and otherwise 0.
    The pairs are sorted by ``first``. Positions are unsigned, which spares kernels a test at each look-up.
    """

    items: int
    first: np.ndarray
    second: np.ndarray
    order: np.ndarray
    wins: np.ndarray
    losses: np.ndarray


def total_by_pair(
    items: int,
    left: np.ndarray,
    right: np.ndarray,
    share: np.ndarray,
    weight: np.ndarray,
    ordered: np.ndarray,
    by_order: bool,
) -> Pairs:
    rows, kinds = len(left), 3 if by_order else 1
    cells = items * items * kinds
    dense = cells <= max(rows, 1024)
    size = cells if dense else rows
    columns: list[np.ndarray] = [
        np.empty(size, np.uint32),
        np.empty(size, np.uint32),
        np.empty(size, np.int8),
        np.zeros(size),
        np.zeros(size),
    ]
    counters = np.zeros((2, items * kinds + 1), np.int64)
    found = _total(items, left, right, share, weight, ordered, kinds, dense, counters, *columns)
    return Pairs(items, *[column[:found] for column in columns])


@lean_kernel
def _total(
    items: int,
    left: np.ndarray,
    right: np.ndarray,
    share: np.ndarray,
    weight: np.ndarray,
    ordered: np.ndarray,
    kinds: int,
    dense: bool,
    counters: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    order: np.ndarray,
    wins: np.ndarray,
    losses: np.ndarray,
) -> int:
    """Put each row in the bucket of its lower item, then merge the rows of a bucket that share a key.

    Where there are more rows than possible keys, each key has its own cell from the start.
    """
    ends, slot = counters[0], counters[1]
    keys = items * kinds
    if dense:
        for item in range(items):
            ends[item] = (item + 1) * keys
    else:
        for row in range(len(left)):
            ends[min(left[row], right[row]) + 1] += 1
        for item in range(items):
            ends[item + 1] += ends[item]
    for row in range(len(left)):
        low, high = min(left[row], right[row]), max(left[row], right[row])
        swapped = left[row] > right[row]
        key = high * kinds + (kinds > 1) * ordered[row] * (1 + swapped)
        if dense:
            at = low * keys + key
        else:
            at = ends[low]
            ends[low] += 1
        won = swapped + (1 - 2 * swapped) * share[row]
        second[at] = key
        wins[at] += weight[row] * won
        losses[at] += weight[row] * (1 - won)
    found = start = 0
    for item in range(items):
        bucket = found
        for at in range(start, ends[item]):
            if wins[at] + losses[at] == 0:
                continue
            key = second[at]
            if slot[key] > bucket:
                wins[slot[key] - 1] += wins[at]
                losses[slot[key] - 1] += losses[at]
            else:
                other = key // 3 if kinds > 1 else key
                kind = key - other * kinds
                first[found], second[found], order[found] = item, other, kind - 3 * (kind == 2)
                wins[found], losses[found] = wins[at], losses[at]
                found += 1
                slot[key] = found
        start = ends[item]
    return found
