"""The boundary of the confidence stop, valid however often it is looked at.

Let a difference be estimated as d with variance v. Against the hypothesis that it is really -tolerance, the
alternative that it is ``step`` higher has the log-likelihood ratio (step (d + tolerance) - step^2 / 2) / v.
By Ville's inequality that ever reaches h with chance at most exp(-h). Each step gives one straight line in
(d, v). The first gives a triangular test, which ends however close the items are, and the larger ones end
sooner on wide gaps. The chance of error is shared out over the lines and over the pairs that can be wrong.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesrank.model.links import fisher_information
from bayesrank.numerics.jit import lean_kernel

_FIRST_STEP = math.sqrt(2)  # in tolerances: midway between a tie (1) and the gap that matters (2)
_STEP_RATIO = 3.0
# In standard errors of one comparison. A wider tolerance would end a run on so few answers that they are far
# from Gaussian, so the stop keeps to this stricter one.
_WIDEST_TOLERANCE = 0.8
_WIDEST_STEP = 10.0  # beyond this gap one item all but always wins, so wider steps end no sooner
_LEAST_CREDIT = 0.4  # with less, even an item that always wins would take very long to settle


class Boundary(NamedTuple):
    """A pair is settled once its variance is at most intercept + slope |d| for one of the lines."""

    intercepts: np.ndarray
    slopes: np.ndarray


def _lines(tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """The steps, the most needed first, and each one's share of the chance of error."""
    if tolerance > 0:
        count = math.ceil(
            (math.log(_WIDEST_STEP / _FIRST_STEP) - math.log(tolerance)) / math.log(_STEP_RATIO)
        )
        steps = np.exp(math.log(_FIRST_STEP * tolerance) + math.log(_STEP_RATIO) * np.arange(max(1, count)))
        shares = np.arange(1.0, len(steps) + 1) ** -2
    else:
        steps = _STEP_RATIO ** np.arange(0.5, -6, -1)
        shares = np.maximum(np.arange(len(steps)), 1.0) ** -2
    return steps, shares / shares.sum()


def crowd_margin(items: int, top: int) -> float:
    """What the chance of error is divided by among many items. It is from measurement, not from a proof.

    Selection leaves a pair alone once luck has parted it, so level items spread out into a row, and the first
    of them can seem to beat an item that is truly ahead.
    """
    return max(1.0, items / 20) ** 2 if top else max(1.0, items / 30) ** 5


def _lead_credit(items: int, top: int, tolerance: float) -> float:
    """The share of an estimated lead that counts. It is from measurement, and only makes the stop stricter.

    A wide tolerance ends a run on a few answers an item. Winners have then met winners and losers have met
    losers, which stretches all leads by a factor that grows with the crowd. In a full ranking, the steeper
    ``crowd_margin`` takes over at 30 items.
    """
    crowding = tolerance * math.sqrt(items if top else min(items, 30))
    return max(_LEAST_CREDIT, 2 / math.sqrt(max(4.0, crowding)))


def stopping_boundary(model: int, items: int, top: int, error: float, tolerance: float) -> Boundary:
    """Once every pair that counts has crossed one of these, a fault has at most the chance ``error``."""
    tolerance = min(tolerance, _WIDEST_TOLERANCE / math.sqrt(fisher_information(model, 0.0)))
    steps, shares = _lines(tolerance)
    # A wrong choice puts one of the true top below one of the rest. In a full ranking, the pairs between one
    # and two tolerances apart form no triangle, so there are at most K^2 / 4 of them (Mantel).
    near = top * (items - top) if top else items**2 // 4
    far = 0 if top else items * (items - 1) // 2 - near
    # A pair two tolerances apart crosses a line with that line's chance to this power.
    power = 1.0 + 2.0 * tolerance / steps
    chances = shares * error / near
    chances *= error / (error + far * np.sum(chances**power))
    if top and items > 2:
        # Selection can leave an unlucky item alone while it tries the others, so each of a pair's two errors
        # is stopped at its own worst moment. A second clock multiplies a crossing's chance by about the log
        # of its inverse.
        chances /= max(1.0, math.log(near / error))
    chances /= crowd_margin(items, top)
    slopes = steps / -np.log(chances)
    return Boundary(slopes * (tolerance - steps / 2), slopes * _lead_credit(items, top, tolerance))


@lean_kernel
def settling_variance(boundary: Boundary, difference: float) -> float:
    """The largest variance at which a pair with this estimated difference is settled."""
    variance = 0.0
    for line in range(len(boundary.slopes)):
        variance = max(variance, boundary.intercepts[line] + boundary.slopes[line] * abs(difference))
    return variance
