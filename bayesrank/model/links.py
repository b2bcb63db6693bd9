"""The two models, P(i beats j) = F(theta_i - theta_j), accurate far into the tails.

``model`` is ``BTL`` (F logistic) or ``THURSTONE`` (F standard normal).
"""

import math
from typing import NamedTuple

import numpy as np

from bayesrank.arguments import BTL
from bayesrank.numerics.jit import inlined_kernel, lean_kernel

FLATTEST = 1e-200  # a curvature that keeps a pair that is far apart from dropping out of the graph

_SQRT_HALF = math.sqrt(0.5)
_LOG_SQRT_TAU = 0.5 * math.log(math.tau)
_FAR_TAIL = 25.0  # erfc is exact up to here, and the asymptotic series from here on


@lean_kernel
def cdf(model: int, x: float) -> float:
    """F(x)."""
    if model == BTL:
        return 1.0 / (1.0 + math.exp(-x))
    return 0.5 * math.erfc(-x * _SQRT_HALF)


@inlined_kernel
def _logistic(size: float) -> tuple[float, float, float]:
    """The odds against the better item, its chance, and the other's."""
    odds = math.exp(-size)
    large = 1.0 / (1.0 + odds)
    return odds, large, odds * large


@lean_kernel
def log_cdf_terms(model: int, x: float) -> tuple[float, float, float, float, float, float]:
    """log F, its slope and minus its second derivative at x, then the same three at -x."""
    size = abs(x)
    if model == BTL:
        odds, large, small = _logistic(size)
        # The plain logarithm is faster, and as good until the odds are tiny.
        log_large = math.log(large) if odds > 0.01 else -math.log1p(odds)
        log_small = log_large - size
        slope_large, slope_small = small, large
        curvature_large = curvature_small = small * large
    else:
        log_density = -0.5 * size * size - _LOG_SQRT_TAU
        density = math.exp(log_density)
        small = 0.5 * math.erfc(size * _SQRT_HALF)
        log_large = math.log1p(-small)
        slope_large = density / (1.0 - small)
        curvature_large = slope_large * (slope_large + size)
        if size < _FAR_TAIL:
            log_small = math.log(small)
            slope_small = density / small
            curvature_small = slope_small * (slope_small - size)
        else:
            # Mills' ratio is (1 - rest) / size.
            u = 1.0 / (size * size)
            rest = u * (1 - 3 * u * (1 - 5 * u * (1 - 7 * u * (1 - 9 * u * (1 - 11 * u * (1 - 13 * u))))))
            slope_small = size / (1.0 - rest)
            log_small = log_density - math.log(slope_small)
            curvature_small = slope_small * slope_small * rest
    if x >= 0.0:
        return log_large, slope_large, curvature_large, log_small, slope_small, curvature_small
    return log_small, slope_small, curvature_small, log_large, slope_large, curvature_large


@lean_kernel
def log_cdf(model: int, x: float) -> float:
    """log F(x)."""
    return log_cdf_terms(model, x)[0]


@lean_kernel
def pair_loss(model: int, x: float, wins: float, losses: float) -> tuple[float, float, float]:
    """-wins log F(x) - losses log F(-x), with its first and second derivatives in x."""
    log_win, slope_win, curvature_win, log_loss, slope_loss, curvature_loss = log_cdf_terms(model, x)
    return (
        -wins * log_win - losses * log_loss,
        losses * slope_loss - wins * slope_win,
        wins * curvature_win + losses * curvature_loss,
    )


@inlined_kernel
def pair_derivatives(model: int, x: float, wins: float, losses: float) -> tuple[float, float]:
    """Those of ``pair_loss``. Without the value, BTL needs no logarithm, nor a branch on the sign."""
    if model != BTL:
        return pair_loss(model, x, wins, losses)[1:]
    _, large, small = _logistic(abs(x))
    win, loss = (large, small) if x >= 0.0 else (small, large)
    return losses * win - wins * loss, wins * (small * large) + losses * (small * large)


@lean_kernel
def fisher_information(model: int, x: float) -> float:
    """What one comparison tells of a difference x: F'(x)^2 / (F(x) F(-x))."""
    if model == BTL:
        _, large, small = _logistic(abs(x))
        return small * large
    terms = log_cdf_terms(model, x)
    return terms[1] * terms[4]


@lean_kernel
def blurred(model: int, x: float, variance: float) -> float:
    """The difference at which F is its own average over a normal one (for the logistic, very nearly)."""
    return x / math.sqrt(1 + variance * (math.pi / 8 if model == BTL else 1.0))


class Chances(NamedTuple):
    """At each difference, the logs of the chances of a win and of a loss, and the sizes of their slopes."""

    log_win: np.ndarray
    log_loss: np.ndarray
    win_slope: np.ndarray
    loss_slope: np.ndarray

    @property
    def win(self) -> np.ndarray:
        return np.exp(self.log_win)

    def pull(self, wins: np.ndarray, losses: np.ndarray) -> np.ndarray:
        """The slope of the log-likelihood in each difference."""
        return wins * self.win_slope - losses * self.loss_slope

    def information(self, count: np.ndarray) -> np.ndarray:
        return count * self.win_slope * self.loss_slope


def chances(model: int, gaps: np.ndarray | float) -> Chances:
    out = np.empty((4, np.size(gaps)))
    _chances(model, np.ravel(gaps), out)
    return Chances(*out.reshape(4, *np.shape(gaps)))


@lean_kernel
def _chances(model: int, gaps: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(gaps)):
        out[0, at], out[2, at], _, out[1, at], out[3, at], _ = log_cdf_terms(model, gaps[at])
