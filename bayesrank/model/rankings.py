"""Plackett and Luce's model: each place is a choice among the items left, in proportion to exp(score).

A choice with chances p curves as a Laplacian with weights p_i p_j, and its gradient is a slope p_j between
the chosen item and each other. So a ranking is a block of ordinary rows, one for each two of its items, and
the solvers, the covariates and the gains are those of pairs.
"""

import math

import numpy as np

from bayesrank.model.links import FLATTEST
from bayesrank.model.pairs import Blocks, Pairs, add_slope, difference
from bayesrank.numerics.jit import lean_kernel


def break_up(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rankings listed end to end, best first: where the better and the worse item of each row stand."""
    better, worse = np.empty((2, (sizes * (sizes - 1) // 2).sum()), np.int32)
    _break_up(sizes, better, worse)
    return better, worse


@lean_kernel
def _break_up(sizes: np.ndarray, better: np.ndarray, worse: np.ndarray) -> None:
    row = start = 0
    for size in sizes:
        for one in range(start, start + size):
            for other in range(one + 1, start + size):
                better[row], worse[row] = one, other
                row += 1
        start += size


def pair_worth(sizes: np.ndarray, choices: np.ndarray) -> np.ndarray:
    """What each decided pair of a ranking is worth as a comparison of its own: 3 / (size + 1) in a full one.

    At that weight, and among level items, the pairs' gradient varies just as much as their curvature says.
    """
    n, m = sizes.astype(float), choices.astype(float)
    squared_leads = m * (n - m) ** 2 + m * (m * m - 1) / 3 + (n - m) * m * m
    return m * (2 * n - m - 1) / squared_leads


def skew(pairs: Pairs) -> float:
    """A score's third derivative over its second, among level items: 1 - 2 / k in a choice among k."""
    if pairs.rankings is None:
        return 0.0
    sizes, choices, _ = pairs.rankings
    among = np.arange(1, sizes.max() + 1)
    sums = np.cumsum((1 - 1 / among) * [1 - 2 / among, among**0], axis=1)
    third, second = (sums[:, sizes - 1] - sums[:, sizes - choices - 1]).sum(axis=1)
    return float(third / second)


@lean_kernel
def add_rankings(
    pairs: Pairs,
    blocks: Blocks | None,
    theta: np.ndarray,
    gradient: np.ndarray | None,
    curvature: np.ndarray | None,
    slopes: np.ndarray | None,
    with_value: bool | None,
) -> tuple[float, int]:
    """Minus the log-likelihood, and the rows that rankings take up. Derivatives go to the arrays given.

    Only ratios of neighbouring sums of exp(score) are formed, so nothing overflows on a long scale.
    """
    loss, held, row = 0.0, 0.0, 0
    if blocks is not None:
        for at in range(len(blocks.sizes)):
            size, choices = blocks.sizes[at], blocks.choices[at]
            weight = pairs.wins[row] / blocks.worth[at]
            # From the bottom up, the chance that an item is passed over. It waits in the item's first row.
            head, odds = row + size * (size - 1) // 2, 0.0
            for place in range(size - 2, -1, -1):
                head -= size - 1 - place
                odds = min((1 + odds) * math.exp(-difference(pairs, theta, head)), 1e300)
                if with_value is not None and place < choices:
                    loss += weight * math.log1p(odds)
                if curvature is not None:
                    curvature[head] = odds / (1 + odds)
            if gradient is None or curvature is None:
                row += size * (size - 1) // 2
                continue
            exposure = 0.0  # the weighted squares of the chances of coming this far, from each choice so far
            for place in range(size - 1):
                chosen = weight if place < choices else 0.0
                passed = reached = curvature[row]
                exposure += chosen
                head = row + size - 1 - place
                for other in range(place + 1, size):
                    further = reached * curvature[head] if other < size - 1 else 0.0
                    chance, reached, head = reached - further, further, head + size - 1 - other
                    held = add_slope(pairs, row, -chosen * chance, gradient, held)
                    curvature[row] = max(exposure * (1 - passed) * chance, FLATTEST)
                    if slopes is not None:
                        slopes[row] = -chosen * chance
                    row += 1
                exposure *= passed * passed
        if gradient is not None and row:
            gradient[pairs.first[row - 1]] += held
    return loss, row
