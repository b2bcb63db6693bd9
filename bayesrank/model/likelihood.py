"""The likelihood of summed comparisons, and its derivatives. Every estimate and sampler reads it here."""

import numpy as np

from bayesrank.model.links import fisher_information, pair_loss
from bayesrank.model.pairs import Pairs, add_slope, difference
from bayesrank.numerics.jit import inlined_kernel, lean_kernel

FLATTEST = 1e-200  # keeps a pair that is far apart from dropping out of the graph


@inlined_kernel
def row_loss(model: int, pairs: Pairs, theta: np.ndarray, row: int) -> tuple[float, float, float]:
    """Minus a row's log-likelihood, with its first and second derivatives in the row's difference."""
    return pair_loss(model, difference(pairs, theta, row), pairs.wins[row], pairs.losses[row])


@lean_kernel
def total_loss(model: int, pairs: Pairs, theta: np.ndarray) -> float:
    """Minus the log-likelihood."""
    loss = 0.0
    for row in range(len(pairs.wins)):
        loss += row_loss(model, pairs, theta, row)[0]
    return loss


@lean_kernel
def expand(
    model: int,
    pairs: Pairs,
    precision: np.ndarray,
    theta: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
    with_value: bool | None = None,
) -> float:
    """Of minus the log posterior: write the gradient, and the second derivative in each row's difference.

    The priors are normal, of this precision (zero for none). The value costs a logarithm a row, so it is
    returned only ``with_value``.
    """
    loss = held = 0.0
    for at in range(len(theta)):
        gradient[at] = precision[at] * theta[at]
        loss += 0.5 * gradient[at] * theta[at]
    for row in range(len(pairs.wins)):
        value, slope, second = row_loss(model, pairs, theta, row)
        if with_value is not None:
            loss += value
        held = add_slope(pairs, row, slope, gradient, held)
        curvature[row] = max(second, FLATTEST)
    return loss


def information(model: int, pairs: Pairs, theta: np.ndarray) -> np.ndarray:
    """Each row's expected (Fisher) information on its difference."""
    out = np.empty(len(pairs.wins))
    _information(model, pairs, theta, out)
    return out


@lean_kernel
def _information(model: int, pairs: Pairs, theta: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        one = fisher_information(model, difference(pairs, theta, row))
        out[row] = (pairs.wins[row] + pairs.losses[row]) * max(one, FLATTEST)
