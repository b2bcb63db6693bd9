"""The likelihood of summed comparisons, and its derivatives. Every estimate and sampler reads it here."""

import numpy as np

from bayesrank.model.links import FLATTEST as FLATTEST
from bayesrank.model.links import fisher_information, pair_derivatives, pair_loss
from bayesrank.model.pairs import Pairs, add_slope, difference, optional
from bayesrank.model.rankings import add_rankings
from bayesrank.model.ties import add_ties
from bayesrank.numerics.jit import inlined_kernel, lean_kernel


@inlined_kernel
def row_loss(model: int, pairs: Pairs, theta: np.ndarray, row: int) -> tuple[float, float, float]:
    """Minus a row's log-likelihood, with its first and second derivatives in the row's difference."""
    return pair_loss(model, difference(pairs, theta, row), pairs.wins[row], pairs.losses[row])


@lean_kernel
def total_loss(model: int, pairs: Pairs, theta: np.ndarray) -> float:
    """Minus the log-likelihood."""
    loss, start = add_rankings(pairs, optional(pairs)[2], theta, None, None, None, True)
    for row in range(start, len(pairs.wins)):
        loss += row_loss(model, pairs, theta, row)[0]
    return loss + add_ties(model, pairs, optional(pairs)[1], theta, None, None, None)


@lean_kernel
def expand(
    model: int,
    pairs: Pairs,
    precision: np.ndarray,
    theta: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
    with_value: bool | None = None,
    slopes: np.ndarray | None = None,
) -> float:
    """Of minus the log posterior: write the gradient, and the second derivative in each row's difference.

    The priors are normal, of this precision (zero for none). The value costs a logarithm a row, so it is
    returned only ``with_value``. ``slopes`` takes the first derivative in each row's difference.
    """
    loss = held = 0.0
    for at in range(len(theta)):
        gradient[at] = precision[at] * theta[at]
        loss += 0.5 * gradient[at] * theta[at]
    value, start = add_rankings(pairs, optional(pairs)[2], theta, gradient, curvature, slopes, with_value)
    loss += value
    for row in range(start, len(pairs.wins)):
        if with_value is None:
            gap = difference(pairs, theta, row)
            slope, second = pair_derivatives(model, gap, pairs.wins[row], pairs.losses[row])
        else:
            value, slope, second = row_loss(model, pairs, theta, row)
            loss += value
        held = add_slope(pairs, row, slope, gradient, held)
        curvature[row] = max(second, FLATTEST)
        if slopes is not None:
            slopes[row] = slope
    return loss + add_ties(model, pairs, optional(pairs)[1], theta, gradient, curvature, slopes)


def derivatives(model: int, pairs: Pairs, theta: np.ndarray) -> np.ndarray:
    """Of minus the log-likelihood: the slope, and then the curvature, in each row's difference."""
    out = np.empty((2, len(pairs.wins)))
    expand(model, pairs, np.zeros(len(theta)), theta, np.empty(len(theta)), out[1], None, out[0])
    return out


def information(model: int, pairs: Pairs, theta: np.ndarray) -> np.ndarray:
    """Each row's expected (Fisher) information on its difference; with ties or rankings, the observed."""
    out = np.empty(len(pairs.wins))
    if pairs.is_coupled:
        expand(model, pairs, np.zeros(len(theta)), theta, np.empty(len(theta)), out)
    else:
        _information(model, pairs, theta, out)
    return out


@lean_kernel
def _information(model: int, pairs: Pairs, theta: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        one = fisher_information(model, difference(pairs, theta, row))
        out[row] = (pairs.wins[row] + pairs.losses[row]) * max(one, FLATTEST)
