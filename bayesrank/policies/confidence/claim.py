"""What a confidence stop has to show, and how its chance of error is shared out."""

import math
from typing import NamedTuple

import numpy as np

from bayesrank.model.links import fisher_information

_LEAST_STEP = 1.3  # in tolerances: 1 is best for level items, and 2 for those a tolerance apart
_CAUTION = 1.0, 0.3  # a full ranking waits for its closest pairs, whose leads are mostly luck
# In standard errors of one comparison. Evidence through other items takes the link as straight over the
# tolerance, so a wider one is held to this.
_WIDEST_TOLERANCE = 0.8
_WIDEST_STEP = 6.0  # in the same unit; beyond it one item all but always wins
_MOST_STEPS = 8
_SET_SHARE = 0.01  # of the chance of error


class Claim(NamedTuple):
    """Item a may stand above b once its log e-value against each of the ``nulls`` reaches that threshold.

    A null is a lead of a over b, which ties bring nearer to zero. ``steps`` are the bets, as leads above the
    null, where no belief can choose.
    """

    model: int
    top: int
    tolerance: float
    nulls: np.ndarray
    thresholds: np.ndarray
    support: float  # the log-likelihood ratio that the fit of all answers must show for a close pair
    radius: float  # and, beyond the belief's regret, the one that settles any pair by itself
    steps: np.ndarray
    log_shares: np.ndarray
    least_step: float  # in tolerances
    caution: float  # standard errors by which a bet stays short of the expected lead


def claim_of(model: int, items: int, top: int, error: float, tolerance: float, pooled: bool) -> Claim:
    """``pooled`` says that evidence passes through other items."""
    unit, pairs = fisher_information(model, 0.0) ** -0.5, items * (items - 1) // 2
    if pooled:
        tolerance, error = min(tolerance, _WIDEST_TOLERANCE * unit), error * (1 - _SET_SHARE)
    # Pairs between one and two tolerances apart form no triangle, so there are at most so many (Mantel).
    near = items**2 // 4
    if not pooled:
        chances = [error / (2 * pairs)]
    elif top:
        chances = [error]  # shared out by the stakes
    elif tolerance == 0 or near == pairs:
        chances = [error / pairs]
    else:
        far = math.sqrt(error / near)  # of a near pair's chance; the wider null falls about that much sooner
        chances = [share * error / (near + far * (pairs - near)) for share in (1, far)]
    least = min(_LEAST_STEP * tolerance or 0.02 * unit, unit)
    count = min(_MOST_STEPS, math.ceil(math.log(_WIDEST_STEP * unit / least, 2.5)))
    steps = np.geomspace(least, _WIDEST_STEP * unit, count, endpoint=False)
    shares = np.arange(1.0, count + 1) ** -float(tolerance > 0)
    nulls = -tolerance * np.arange(1.0, len(chances) + 1)
    support = math.log(max(1, min(top, items - top)) / chances[0])
    bets = steps, np.log(shares / shares.sum()), _LEAST_STEP, _CAUTION[bool(top)]
    return Claim(
        model, top, tolerance, nulls, -np.log(chances), support, -math.log(_SET_SHARE * error), *bets
    )
