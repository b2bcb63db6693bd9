"""What further comparisons of a pair are worth, when one may stop at any time.

The order of two items is in doubt by z, their difference over its standard error. Whether to buy more
information is Chernoff's problem of testing the sign of a normal drift, and its answer depends only on z and on
the price of a relative gain in precision. ``break_even_prices`` solves it once, by backward induction.
"""

import functools
import math

import numpy as np

from bayesrank.core.jit import lean_kernel

_STEP = 0.04
_POINTS = 220
_LOG_PRICES = (3.0, -45.0)
_PEAK = 1.0 / math.sqrt(math.tau)  # of the standard normal density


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
def break_even(prices: np.ndarray, z: float, stride: float) -> float:
    """The highest price for a relative gain in precision at which going on pays.

    ``stride`` is the relative gain from one comparison. A walk in steps stops half a step sooner than a smooth
    one (Chernoff and Petkau).
    """
    z = abs(z) + 0.5 * math.sqrt(stride)
    place = max(0.0, z / _STEP - 0.5)
    if not place < len(prices) - 1:
        return 0.0
    k = int(place)
    return math.exp(prices[k] + (place - k) * (prices[k + 1] - prices[k])) / z


#: Times exp(-z^2 / 2), the fall in a pair's chance of error for a relative gain in precision, for pairs that
#: only profit from comparisons of others. Over evenly spread z its total is that of any fixed design.
PASSIVE_RATE = _PEAK**2
