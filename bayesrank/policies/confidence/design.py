"""A round whose pairs are drawn at random: i meets j with a chance in proportion to shares[i] shares[j].

A short round links many items poorly. If it is drawn, the evidence can use the pairs that it has on average.
"""

import math

import numpy as np

from bayesrank.model.links import blurred, fisher_information
from bayesrank.numerics.dense import contrast
from bayesrank.numerics.jit import lean_kernel
from bayesrank.numerics.streams import uniform
from bayesrank.policies.beliefs.belief import Belief, lean_of

_LARGEST_SHARE = 9999.0  # shares are whole numbers, so that a log can hold them exactly
_STEPS = 4
# Roberts' sequence: from a random start each draw is uniform, and any run of them is spread evenly.
_STRIDES = 0.7548776662466927, 0.5698402909980532


@lean_kernel
def information(belief: Belief, i: int, j: int) -> float:
    """Of one answer on this pair, on either side."""
    model, lean = belief.model, lean_of(belief)
    lead, variance = belief.centre[i] - belief.centre[j], contrast(belief.covariance, i, j)
    one = fisher_information(model, blurred(model, lead + lean, variance))
    return 0.5 * (one + fisher_information(model, blurred(model, lead - lean, variance)))


@lean_kernel
def set_shares(
    informations: np.ndarray, needs: np.ndarray, greatest: np.ndarray, shares: np.ndarray, work: np.ndarray
) -> None:
    """Lower the sum of each pair's squared need times variance, taking that as 1 / t[i] + 1 / t[j]."""
    precision, sums, items = work[0], work[1], len(shares)
    for i in range(items):
        precision[i], shares[i] = greatest[i], math.sqrt(greatest[i])
    for _ in range(_STEPS):
        for i in range(items):
            sums[i] = 0.0
            for j in range(items):
                if needs[i, j] > 0.0:
                    sums[i] += needs[i, j] ** 2 * (1.0 / precision[i] + 1.0 / precision[j])
        for i in range(items):
            precision[i] = math.sqrt(sums[i])
    most = 1.0
    for _ in range(2 * _STEPS):
        for i in range(items):
            sums[i] = 1e-300
            for j in range(items):
                sums[i] += informations[max(i, j), min(i, j)] * shares[j] * (i != j)
        most = 0.0
        for i in range(items):
            shares[i] = math.sqrt(shares[i] * precision[i] / sums[i])
            most = max(most, shares[i])
    for i in range(items):
        shares[i] = np.ceil(_LARGEST_SHARE * (shares[i] / most))


@lean_kernel
def totals(shares: np.ndarray) -> tuple[float, float]:
    """The sum of the shares, and that of their products over all ordered pairs."""
    total = squares = 0.0
    for share in shares:
        total, squares = total + share, squares + share * share
    return total, total * total - squares


@lean_kernel
def draw_pair(shares: np.ndarray, key: int, asked: int) -> tuple[int, int]:
    total, products = totals(shares)
    first = second = -1
    rest = products * ((uniform(key, 0) + asked * _STRIDES[0]) % 1.0)
    for item in range(len(shares)):
        if shares[item] > 0.0 and rest >= 0.0:
            first, rest = item, rest - shares[item] * (total - shares[item])
    rest = (total - shares[first]) * ((uniform(key, 1) + asked * _STRIDES[1]) % 1.0)
    for item in range(len(shares)):
        if shares[item] > 0.0 and rest >= 0.0 and item != first:
            second, rest = item, rest - shares[item]
    return min(first, second), max(first, second)
