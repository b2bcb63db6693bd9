"""Ties by a threshold: P(win) = F(e - tau) and P(loss) = F(-e - tau), after Rao and Kupper (1967).

With a = e - tau and b = e + tau, a tie has the chance F(b) - F(a) = F(-a) F(b) (1 - exp(-x)), where x is the
log-odds of F at b less that at a. So each comparison is two ordinary rows, of which a tie loses the one at a
and wins the one at b, and only the last factor is added here.
"""

import math
from typing import Any

import numpy as np

from bayesrank.arguments import BTL
from bayesrank.model.links import log_cdf_terms
from bayesrank.model.pairs import Pairs, add_slope, difference
from bayesrank.numerics.jit import lean_kernel

# That factor also curves in tau alone. One more row holds this, with a covariate so large that its scores
# are lost in rounding. The Hessian thus stays X' W X, and no solver needs to know of ties.
_ALONE = 2.0**60


def dispersion(tied: Any, total: Any) -> Any:
    """An outcome's variance over a coin's, where a tie is half a win and so many of the total are ties.

    A tie adds no noise between level items. Where items are far apart this is a little too high, but there it
    hardly matters. Counts are divided by it wherever a scale is learned, which would else come out short.
    """
    return 1 - tied / (total + 1)


def with_threshold(pairs: Pairs, ties: np.ndarray) -> Pairs:
    """From rows that count their ``ties`` as half a win each. The threshold becomes the last effect.

    The rows are those at a, those at b, and the threshold's own: ``np.resize`` takes a column to them.
    """
    count = len(ties)
    wins, losses = (np.where(side > ties * (0.5 + 1e-12), side - ties / 2, 0) for side in pairs[4:6])
    rows = pairs.take(np.resize(np.arange(count), 2 * count + 1))
    return rows._replace(
        covariates=np.column_stack([rows.covariates, np.repeat([-1, 1, _ALONE], [count, count, 1])]),
        wins=np.concatenate([wins, ties, [0]]),
        losses=np.concatenate([ties, losses, [0]]),
        ties=count,
    )


def level_threshold(model: int, pairs: Pairs) -> float:
    """About that of level items. Newton's method starts there, since a threshold of zero allows no tie."""
    assert pairs.ties is not None
    tied = pairs.losses[: pairs.ties].sum()
    return (2.0 if model == BTL else 1.25) * tied / (pairs.trials.sum() - tied)


@lean_kernel
def add_ties(
    model: int,
    pairs: Pairs,
    count: int | None,
    theta: np.ndarray,
    gradient: np.ndarray | None,
    curvature: np.ndarray | None,
    slopes: np.ndarray | None,
) -> float:
    """Minus the log of the last factor. Its derivatives are added to any arrays that are given."""
    loss = 0.0
    if count is not None:
        for a in range(count):
            b, ties = a + count, pairs.losses[a]
            if ties == 0:
                continue
            low = log_cdf_terms(model, difference(pairs, theta, a))
            high = log_cdf_terms(model, difference(pairs, theta, b))
            x = max(high[0] - high[3] - low[0] + low[3], 1e-100)
            excess = 1 / math.expm1(x)
            loss += ties * math.log1p(excess)
            if gradient is not None and curvature is not None:
                pull, stiffness = ties * excess, ties * excess * (1 + excess)
                rise_a, rise_b = low[1] + low[4], high[1] + high[4]  # of the log-odds
                for row, sign, rise, terms in ((a, 1.0, rise_a, low), (b, -1.0, rise_b, high)):
                    held = add_slope(pairs, row, sign * pull * rise, gradient, 0.0)
                    gradient[pairs.first[row]] += held
                    own = sign * (stiffness * rise * (rise_a - rise_b) + pull * (terms[5] - terms[2]))
                    curvature[row] = max(curvature[row] + own, 1e-9 * curvature[row])
                    if slopes is not None:
                        slopes[row] += sign * pull * rise
                curvature[2 * count] += 4 * stiffness * rise_a * rise_b / _ALONE**2
    return loss
