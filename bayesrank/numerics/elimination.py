"""Elimination of a weighted Laplacian plus a diagonal, within a band.

It only adds positive numbers (Grassmann, Taksar and Heyman, 1985), so it is accurate however uneven the
weights are. The last pivot of a group with no diagonal is exactly zero, which pins that item.
"""

import numpy as np

from bayesrank.numerics.jit import lean_kernel


@lean_kernel
def eliminate(
    first: np.ndarray, second: np.ndarray, weights: np.ndarray, diagonal: np.ndarray, factor: np.ndarray
) -> None:
    """Fill ``factor``, as wide as the band: in row k one over the pivot, then the next rows' multipliers."""
    items, width = factor.shape
    for k in range(items):
        factor[k, 0] = diagonal[k]
        for t in range(1, min(width, items - k)):
            factor[k, t] = 0.0
    for pair in range(len(first)):
        one, two = np.int64(first[pair]), np.int64(second[pair])
        factor[min(one, two), abs(one - two)] += weights[pair]
    for k in range(items):
        row = factor[k]
        span = min(width, items - k)
        pivot = 0.0
        for t in range(span):
            pivot += row[t]
        inverse = 1.0 / pivot if pivot > 0 else 0.0
        for t in range(1, span):
            if row[t] > 0:
                row[t] *= inverse
                multiplier, source, target = row[t], row[t + 1 : span], factor[k + t, 1:]
                factor[k + t, 0] += multiplier * row[0]
                for u in range(len(source)):
                    target[u] += multiplier * source[u]
        row[0] = inverse


@lean_kernel
def substitute(factor: np.ndarray, x: np.ndarray) -> None:
    """Solve in place."""
    items, width = factor.shape
    for k in range(items):
        value = x[k]
        for t in range(1, min(width, items - k)):
            x[k + t] += factor[k, t] * value
    for k in range(items - 1, -1, -1):
        value = x[k] * factor[k, 0]
        for t in range(1, min(width, items - k)):
            value += factor[k, t] * x[k + t]
        x[k] = value


@lean_kernel
def invert(factor: np.ndarray, inverse: np.ndarray) -> None:
    """Takahashi's recursion for the inverse within the band.

    Entry (i, j) goes to ``[i, j]`` of a square ``inverse``, and else to ``[i, width - 1 + j - i]``.
    """
    items, width = factor.shape
    shear = int(inverse.shape[1] != items)
    for k in range(items - 1, -1, -1):
        span = min(width, items - k)
        own = width - 1 if shear else k
        target = inverse[k, own + 1 : own + span]
        for u in range(len(target)):
            target[u] = 0.0
        for t in range(1, span):
            multiplier, source = factor[k, t], inverse[k + t, own + 1 - shear * t :]
            if multiplier > 0:
                for u in range(len(target)):
                    target[u] += multiplier * source[u]
        inverse[k, own] = factor[k, 0]
        for t in range(1, span):
            inverse[k + t, own - shear * t] = target[t - 1]
            inverse[k, own] += factor[k, t] * target[t - 1]


@lean_kernel
def level(x: np.ndarray, along: np.ndarray, group: np.ndarray, sums: np.ndarray) -> None:
    """Move ``x`` along a vector until it sums to zero in every group. ``sums`` is scratch."""
    for index in range(len(sums)):
        sums[index, 0] = sums[index, 1] = 0.0
    for item in range(len(group)):
        sums[group[item], 0] += x[item]
        sums[group[item], 1] += along[item]
    for item in range(len(group)):
        x[item] -= along[item] / sums[group[item], 1] * sums[group[item], 0]
