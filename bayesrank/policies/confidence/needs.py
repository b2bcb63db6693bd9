"""The order that is nearest to being settled, and the precision that each of its pairs still needs.

A need is zero only for a pair that is settled. Its size steers the questions, and does not bear on the error.
"""

import math

import numpy as np

from bayesrank.numerics.dense import contrast
from bayesrank.numerics.jit import lean_kernel
from bayesrank.policies.beliefs.belief import Belief
from bayesrank.policies.confidence.claim import Claim
from bayesrank.policies.confidence.evidence import Evidence, bet, lacking, shortfall

_HEDGE = 0.2  # standard errors by which a lead may fall short
_LEAST_GAP = 0.5  # of the log e-value: a pair that is all but settled can still fall back
_NEGLIGIBLE = 1e-9
_MOST_SWAPS = 3


@lean_kernel
def need(evidence: Evidence, claim: Claim, belief: Belief, a: int, b: int) -> float:
    """The precision that would let a stand above b."""
    lead, error = belief.centre[a] - belief.centre[b], math.sqrt(contrast(belief.covariance, a, b))
    step, most = (
        bet(evidence, claim, lead, error),
        shortfall(claim, lead, evidence.dispersion[0] * error**2),
    )
    for at in range(len(claim.nulls)):
        gap = claim.thresholds[at] - max(evidence.log_e[at, a, b], -20.0)
        if gap > 0.0:
            room = min(lead, max(lead - _HEDGE * error, 0.0)) - claim.nulls[at]
            rate = max(step * (room - evidence.dispersion[0] * step / 2), room * abs(room) / 4)
            slowest = max(claim.tolerance, 1e-3) ** 2 / 8 * math.exp(min(max(lead, -20.0), 0.0))
            most = max(most, max(gap, _LEAST_GAP) / (max(rate, slowest) if step else slowest * _NEGLIGIBLE))
    return most


@lean_kernel
def need_by_fit(evidence: Evidence, claim: Claim, belief: Belief, a: int, b: int) -> float:
    """The same, for the confidence set of all scores. That is far dearer, but ends a run whose pairs' own
    answers contradict each other, as in a cycle."""
    lead, variance = belief.centre[a] - belief.centre[b], contrast(belief.covariance, a, b)
    return lacking(claim, claim.radius + evidence.regret[0], lead, variance)


@lean_kernel
def order_all(needs: np.ndarray, order: np.ndarray, work: np.ndarray) -> None:
    """Put next the item that needs least to stand above the rest, and of equal ones the earlier.

    This finds an order that needs nothing whenever there is one.
    """
    total, unsettled = work[0], work[1]
    for a in range(len(order)):
        total[a] = unsettled[a] = 0.0
        for b in range(len(order)):
            total[a], unsettled[a] = total[a] + needs[a, b], unsettled[a] + (needs[a, b] > 0.0)
    for place in range(len(order)):
        best = place
        for at in range(place, len(order)):
            if not unsettled[order[at]]:
                best = at
                break
            if total[order[at]] < total[order[best]] * (1.0 - _NEGLIGIBLE):
                best = at
        item = order[best]
        for at in range(best, place, -1):
            order[at] = order[at - 1]
        order[place] = item
        for a in range(len(order)):
            total[a], unsettled[a] = total[a] - needs[a, item], unsettled[a] - (needs[a, item] > 0.0)


@lean_kernel
def order_top(needs: np.ndarray, top: int, order: np.ndarray, work: np.ndarray) -> None:
    """Swap items across the cut while that lowers the need."""
    chosen, left_out = work[0], work[1]  # each item's need if it is so
    for _ in range(_MOST_SWAPS):
        for item in range(len(order)):
            chosen[item] = left_out[item] = 0.0
            for place in range(top):
                left_out[item] += needs[order[place], item]
            for place in range(top, len(order)):
                chosen[item] += needs[item, order[place]]
        high, low, best = -1, -1, 0.0
        for above in range(top):
            for below in range(top, len(order)):
                a, b = order[above], order[below]
                before, after = chosen[a] + left_out[b] - needs[a, b], chosen[b] + left_out[a] + needs[b, a]
                if before * (1.0 - _NEGLIGIBLE) - after > best:
                    high, low, best = above, below, before - after
        if high < 0:
            return
        order[high], order[low] = order[low], order[high]


@lean_kernel
def keep_those_of(needs: np.ndarray, top: int, order: np.ndarray, greatest: np.ndarray) -> tuple[int, int]:
    """Leave, in both triangles, the needs of this order's pairs that count, and write each item's greatest.

    Returns the pair that needs most.
    """
    for item in range(len(order)):
        greatest[item] = 0.0
    first, second, most = order[0], order[1], 0.0
    for above in range(len(order)):
        for below in range(above + 1, len(order)):
            a, b = order[above], order[below]
            own = needs[a, b] if top == 0 or above < top <= below else 0.0
            needs[a, b] = needs[b, a] = own
            greatest[a], greatest[b] = max(greatest[a], own), max(greatest[b], own)
            if own > most:
                first, second, most = a, b, own
    return first, second
