"""What further comparisons of a pair are worth, when one may stop at any time.

The order of two items is in doubt by z, their difference over its standard error. Whether to buy more
information is Chernoff's problem of testing the sign of a normal drift, and its answer depends only on z and
on the price of a relative gain in precision. ``break_even_prices`` solves it once, by backward induction.

Where the prior keeps items a gap apart, a close pair turns in time into Wald's test of gap against -gap,
which has a closed form. ``break_even`` goes over from the one answer to the other.
"""

import functools
import math

import numpy as np

from bayesrank.arguments import THURSTONE
from bayesrank.model.links import log_cdf_terms
from bayesrank.numerics.jit import lean_kernel

_STEP = 0.04
_POINTS = 220
_LOG_PRICES = (3.0, -45.0)
_PEAK = 1.0 / math.sqrt(math.tau)  # of the standard normal density
_SURE = _STEP * _POINTS

#: Times exp(-z^2 / 2), the fall in a pair's chance of error for a relative gain in precision, where the pair
#: only profits from comparisons of others. Over evenly spread z it adds up to what any fixed design gains.
PASSIVE_RATE = _PEAK**2


@functools.cache
def break_even_prices() -> np.ndarray:
    """For z = (k + 1/2) _STEP, the logarithm of z times the highest price at which going on pays."""
    table = np.full(_POINTS, _LOG_PRICES[1])
    _induct(table, np.zeros(_POINTS + 1), np.zeros(_POINTS + 1))
    return table


@lean_kernel
def _induct(table: np.ndarray, gain: np.ndarray, later: np.ndarray) -> None:
    """In the logarithm s of the precision, dz = z ds / 2 + dW, and the price of ds grows as exp(s).

    ``gain`` is what going on saves against stopping. The chance of error is a martingale except where the
    decision flips, so all gain arises at z = 0. The walk moves by _STEP in a time of _STEP^2.
    """
    time, reached = _STEP**2, 0
    for tick in range(int((_LOG_PRICES[0] - _LOG_PRICES[1]) / time)):
        log_price = _LOG_PRICES[0] - tick * time
        fee = math.exp(log_price) * time
        gain[0] = max(0.0, later[1] + _PEAK * _STEP - fee)
        for k in range(1, min(reached + 1, _POINTS)):
            outwards = 0.5 + 0.25 * k * time
            gain[k] = max(0.0, outwards * later[k + 1] + (1.0 - outwards) * later[k - 1] - fee)
        if reached < _POINTS and gain[reached] > 0.0:
            table[reached] = log_price + math.log((reached + 0.5) * _STEP)
            reached += 1
        gain, later = later, gain


@lean_kernel
def standard_errors(log_error: float) -> float:
    """The z at which log Phi(-z) is ``log_error``, by Newton's method from above."""
    z = math.sqrt(-2.0 * log_error)
    for _ in range(4):
        terms = log_cdf_terms(THURSTONE, z)
        z += (terms[3] - log_error) / terms[4]
    return z


@lean_kernel
def allow_for_gap(z: float, gap: float) -> tuple[float, float]:
    """A normal difference is z standard errors from zero, but cannot be within ``gap`` standard errors of it.

    Return the z of a plain normal difference with the same chance of error, and how much faster that one
    moves, as a ratio of variances.
    """
    if gap == 0.0 or abs(z) > _SURE:
        return abs(z), 1.0
    right, wrong = log_cdf_terms(THURSTONE, abs(z) - gap), log_cdf_terms(THURSTONE, -abs(z) - gap)
    log_odds = right[0] - wrong[0]
    log_right = -math.log1p(math.exp(-log_odds))
    plain = standard_errors(log_right - log_odds)
    return plain, ((right[1] + wrong[1]) * math.exp(log_right) / log_cdf_terms(THURSTONE, plain)[4]) ** 2


@lean_kernel
def break_even(prices: np.ndarray, z: float, stride: float, gap_information: float) -> float:
    """The highest price for a relative gain in precision at which going on pays.

    ``stride`` is the relative gain from one comparison: a walk in steps stops half a step sooner than a
    smooth one. ``gap_information`` is the variance that a comparison adds to the log odds of gap against
    -gap.
    """
    z = abs(z) + 0.5 * math.sqrt(stride)
    place = max(0.0, z / _STEP - 0.5)
    if not (place < len(prices) - 1 and stride > 0.0):
        return 0.0
    k = int(place)
    chernoff = math.exp(prices[k] + (place - k) * (prices[k + 1] - prices[k])) / z
    if gap_information == 0.0:
        return chernoff
    log_right, slope_right, _, log_wrong, slope_wrong, _ = log_cdf_terms(THURSTONE, z)
    log_odds, rate = log_right - log_wrong, (slope_right + slope_wrong) ** 2  # of log odds against z, squared
    wald = rate / (4.0 * (log_odds + math.sinh(log_odds)))
    # The share of the log odds' movement that the gap alone explains says how near Wald's problem is.
    return chernoff * (wald / chernoff) ** min(1.0, math.sqrt(gap_information / (rate * stride)))
