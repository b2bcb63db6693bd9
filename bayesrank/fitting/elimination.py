"""Kernels for a weighted Laplacian plus a diagonal: products, and elimination within a band.

The elimination only adds positive numbers (Grassmann, Taksar and Heyman, 1985), so it is accurate however
uneven the weights are. The last pivot of a group with no diagonal is exactly zero, which pins that item.
"""

import numpy as np

from bayesrank.numerics.jit import lean_kernel


@lean_kernel
def eliminate(
    first: np.ndarray,
    second: np.ndarray,
    weights: np.ndarray,
    diagonal: np.ndarray,
    position: np.ndarray,
    factor: np.ndarray,
) -> None:
    """Fill the zeroed ``factor``: in row k one over the pivot, then the multipliers of the next rows."""
    items, width = factor.shape
    for item in range(items):
        factor[position[item], 0] = diagonal[item]
    for pair in range(len(first)):
        one, two = position[first[pair]], position[second[pair]]
        factor[min(one, two), abs(one - two)] += weights[pair]
    for k in range(items):
        row = factor[k]
        reach = min(width, items - k)
        pivot = 0.0
        for t in range(reach):
            pivot += row[t]
        inverse = 1.0 / pivot if pivot > 0 else 0.0
        for t in range(1, reach):
            if row[t] > 0:
                row[t] *= inverse
                multiplier, source, target = row[t], row[t + 1 : reach], factor[k + t, 1:]
                factor[k + t, 0] += multiplier * row[0]
                for u in range(len(source)):
                    target[u] += multiplier * source[u]
        row[0] = inverse


@lean_kernel
def substitute(factor: np.ndarray, x: np.ndarray) -> None:
    """Solve in place for each column of ``x``, whose rows are in the order of elimination."""
    items, width = factor.shape
    for column in range(x.shape[1]):
        for k in range(items):
            value = x[k, column]
            for t in range(1, min(width, items - k)):
                x[k + t, column] += factor[k, t] * value
        for k in range(items - 1, -1, -1):
            value = x[k, column] * factor[k, 0]
            for t in range(1, min(width, items - k)):
                value += factor[k, t] * x[k + t, column]
            x[k, column] = value


@lean_kernel
def invert_in_band(factor: np.ndarray, inverse: np.ndarray) -> None:
    """Takahashi's recursion. Entry (i, j) of the inverse goes to the zeroed ``[i, width - 1 + j - i]``."""
    items, width = factor.shape
    middle = width - 1
    for k in range(items - 1, -1, -1):
        reach = min(width, items - k)
        target = inverse[k, width : middle + reach]
        for t in range(1, reach):
            multiplier, source = factor[k, t], inverse[k + t, width - t :]
            for u in range(len(target)):
                target[u] += multiplier * source[u]
        inverse[k, middle] = factor[k, 0]
        for t in range(1, reach):
            inverse[k + t, middle - t] = target[t - 1]
            inverse[k, middle] += factor[k, t] * target[t - 1]


@lean_kernel
def level(x: np.ndarray, along: np.ndarray, group: np.ndarray, sums: np.ndarray) -> None:
    """Move each column of ``x`` along a vector until it sums to zero in every group. ``sums`` is scratch."""
    for column in range(x.shape[1]):
        for index in range(len(sums)):
            sums[index, 0] = sums[index, 1] = 0.0
        for item in range(len(group)):
            sums[group[item], 0] += x[item, column]
            sums[group[item], 1] += along[item]
        for item in range(len(group)):
            x[item, column] -= along[item] / sums[group[item], 1] * sums[group[item], 0]


@lean_kernel
def solve_levelled(
    factor: np.ndarray,
    x: np.ndarray,
    ones: np.ndarray,
    slack: np.ndarray,
    group: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Solve in place among the vectors that sum to zero in every group."""
    level(x, ones, group, sums)
    substitute(factor, x)
    level(x, slack, group, sums)


@lean_kernel
def add_product(
    first: np.ndarray, second: np.ndarray, weights: np.ndarray, x: np.ndarray, out: np.ndarray
) -> None:
    """Add the Laplacian times the vector ``x`` to ``out``."""
    item, total = first[0], 0.0
    for pair in range(len(first)):
        # Pairs come sorted by their first item, whose sum can stay in a register.
        if first[pair] != item:
            out[item] += total
            item, total = first[pair], 0.0
        flow = weights[pair] * (x[item] - x[second[pair]])
        total += flow
        out[second[pair]] -= flow
    out[item] += total


@lean_kernel
def add_at_ends(
    first: np.ndarray, second: np.ndarray, values: np.ndarray, sign: float, out: np.ndarray
) -> None:
    """Add each pair's value at its first item, and ``sign`` times it at its second."""
    item, total = first[0], 0.0
    for pair in range(len(first)):
        if first[pair] != item:
            out[item] += total
            item, total = first[pair], 0.0
        total += values[pair]
        out[second[pair]] += sign * values[pair]
    out[item] += total
