"""Evidence from a pair's own answers. It is exact, and holds however the pairs were chosen."""

import math

import numpy as np

from bayesrank.model.links import log_cdf_terms
from bayesrank.numerics.jit import lean_kernel
from bayesrank.policies.confidence.claim import Claim

# Answers are counted as [what, left item, right item]. A tie's softness is 1/4: what it lacks of a coin's
# variance.
WINS, LOSSES, SOFTNESS = range(3)
_FARTHEST, _HALVINGS = 16.0, 14


@lean_kernel
def softness(outcome: float) -> float:
    """Of a probability, half its y (1 - y) can be credited at any bet."""
    return 0.25 if outcome == 0.5 else 0.5 * outcome * (1.0 - outcome)


@lean_kernel
def log_sum(a: float, b: float) -> float:
    return max(a, b) + math.log1p(math.exp(-abs(a - b))) if a != b else a + math.log(2.0)


@lean_kernel
def tie_credit(tilt: float) -> float:
    """For each unit of softness: 4 log cosh(tilt / 2), by which a tie falls short of a fair coin."""
    return 4.0 * (log_sum(tilt / 2, -tilt / 2) - math.log(2.0))


@lean_kernel
def log_ratios(model: int, null: float, step: float) -> tuple[float, float]:
    """The log-likelihood ratio of a lead ``step`` above the ``null``, after a win and after a loss."""
    bet, held = log_cdf_terms(model, null + step), log_cdf_terms(model, null)
    return bet[0] - held[0], bet[3] - held[3]


@lean_kernel
def direct_evidence(
    model: int, counts: np.ndarray, lean: float, a: int, b: int, null: float, step: float
) -> float:
    """The log e-value against a lead of a over b that is at most ``null``."""
    total = 0.0
    for side in (1.0, -1.0):
        left, right, won = (a, b, WINS) if side > 0 else (b, a, LOSSES)
        wins, losses = counts[won, left, right], counts[1 - won, left, right]
        if wins + losses > 0.0:
            gain, loss = log_ratios(model, null + side * lean, step)
            total += wins * gain + losses * loss
            if counts[SOFTNESS, left, right] > 0.0:
                total += counts[SOFTNESS, left, right] * tie_credit(gain - loss)
    return total


@lean_kernel
def mixed_evidence(claim: Claim, counts: np.ndarray, lean: float, a: int, b: int, null: float) -> float:
    total = -np.inf
    for at in range(len(claim.steps)):
        one = direct_evidence(claim.model, counts, lean, a, b, null, claim.steps[at])
        total = log_sum(total, claim.log_shares[at] + one)
    return total


@lean_kernel
def lower_bound(claim: Claim, counts: np.ndarray, lean: float, a: int, b: int) -> float:
    """Of a's lead over b: a confidence sequence. The search starts at the lead that settles the pair."""
    middle, reach, bound = claim.nulls[0], _FARTHEST / 2, -np.inf
    for _ in range(_HALVINGS):
        if mixed_evidence(claim, counts, lean, a, b, middle) >= claim.thresholds[0]:
            bound, middle = middle, middle + reach
        else:
            middle -= reach
        reach /= 2
    return bound


@lean_kernel
def add_along_paths(bounds: np.ndarray) -> None:
    """A lead is at least the sum of the bounds along any path (Floyd and Warshall)."""
    for via in range(len(bounds)):
        onward = bounds[via]
        for a in range(len(bounds)):
            so_far = min(bounds[a, via], _FARTHEST)
            if a != via and so_far > -np.inf:
                row = bounds[a]
                for b in range(len(bounds)):
                    row[b] = max(row[b], so_far + onward[b])
