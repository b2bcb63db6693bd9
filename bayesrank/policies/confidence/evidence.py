"""The e-values of all pairs, multiplied round by round.

A round's pairs are chosen before any of its answers is read. So its answers can be weighted like the current
that flows from one item to another through the round's pairs, which cancels every other item's score.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesrank.model.links import blurred, cdf, fisher_information, log_cdf_terms
from bayesrank.model.pairs import difference
from bayesrank.numerics import dense
from bayesrank.numerics.dense import contrast
from bayesrank.numerics.elimination import eliminate, invert
from bayesrank.numerics.jit import lean_kernel
from bayesrank.policies.beliefs.belief import Belief, by_sides, lean_of
from bayesrank.policies.confidence import design
from bayesrank.policies.confidence.claim import Claim
from bayesrank.policies.confidence.direct import (
    LOSSES,
    SOFTNESS,
    WINS,
    direct_evidence,
    log_ratios,
    log_sum,
    mixed_evidence,
    tie_credit,
)

# The bets and the stakes decide the length of a run. The chance of error does not rest on them.
_STAKE = 0.6  # the share of a purse that is laid out before a round
_WORTH_A_STAKE = 10.0  # an e-value above so many times its stake would gain little from it

_MOST_TIES = 0.75  # or a judge who always ties would never be done
_LEAK = 1e-9  # of an item's own precision; it makes the round's Laplacian invertible
UNLINKED = 1e-6  # a precision that only the leak gives


class Evidence(NamedTuple):
    log_e: np.ndarray  # [null, a, b]
    purses: np.ndarray  # each item's stake that is not yet laid out
    regret: np.ndarray  # one number: see ``belief.refit``
    dispersion: np.ndarray  # one number: the answers' variance over that of wins and losses
    conductance: np.ndarray  # each pair's own information in the last round
    resistance: np.ndarray  # the inverse of the Laplacian of those
    soft: np.ndarray  # that inverse on both sides of the Laplacian of the round's softness
    work: np.ndarray


def new_evidence(claim: Claim, items: int) -> Evidence:
    conductance, resistance, soft = np.zeros((3, items, items))
    log_e = np.zeros((len(claim.nulls), items, items))
    return Evidence(
        log_e, np.zeros(items), np.zeros(1), np.ones(1), conductance, resistance, soft, np.zeros((4, items))
    )


@lean_kernel
def allow_for_ties(evidence: Evidence, claim: Claim, share: float) -> None:
    """A judge who ties whenever items seem close shortens every lead, at most by the square of the share."""
    share = min(share, _MOST_TIES)
    evidence.dispersion[0] = 1.0 - share
    for at in range(len(claim.nulls)):
        claim.nulls[at] = -(at + 1) * claim.tolerance * (1.0 - share**2)


@lean_kernel
def clear(evidence: Evidence, claim: Claim) -> None:
    items, evidence.regret[0] = len(evidence.purses), 0.0
    allow_for_ties(evidence, claim, 0.0)
    for a in range(items):
        evidence.purses[a] = 1.0 / max(1, min(claim.top, items - claim.top))
        for null in range(len(claim.nulls)):
            for b in range(items):
                evidence.log_e[null, a, b] = -np.inf if claim.top else 0.0


@lean_kernel
def is_settled(evidence: Evidence, claim: Claim, a: int, b: int) -> bool:
    settled = True
    for null in range(len(claim.nulls)):
        settled &= evidence.log_e[null, a, b] >= claim.thresholds[null]
    return settled


@lean_kernel
def shortfall(claim: Claim, lead: float, variance: float) -> float:
    """The precision by which the fit of all answers falls short of bearing out a close pair's e-value.

    Rounds that were weighed by a belief far from the truth, as at the start of a very long scale, can leave
    an e-value too high. This further test can only hold a run back.
    """
    if lead >= -claim.nulls[0]:
        return 0.0
    return lacking(claim, claim.support, lead, variance)


@lean_kernel
def lacking(claim: Claim, ratio: float, lead: float, variance: float) -> float:
    """The precision that the fit lacks for this log-likelihood ratio against the null."""
    return max(2.0 * ratio / max(lead - claim.nulls[0], 1e-6) ** 2 - 1.0 / variance, 0.0)


@lean_kernel
def stake(evidence: Evidence, claim: Claim, belief: Belief, order: np.ndarray, is_first: bool) -> None:
    """For the top few: add to the e-values of the pairs that now seem to matter.

    Each item has a purse for the hypotheses that it is wrongly left out (or, where most are chosen, wrongly
    chosen). It favours the rivals that are likely to take its place.
    """
    mean, items, chances = belief.mean, len(order), evidence.work[0]
    sign = 1.0 if 2 * claim.top <= items else -1.0
    cut = 0.5 * (mean[order[claim.top - 1]] + mean[order[claim.top]])
    total = 1e-300
    for item in range(items):
        chances[item] = math.erfc(sign * (cut - mean[item]) / math.sqrt(2.0 * belief.covariance[item, item]))
        total += chances[item]
    share = min(1.0, 2.0 / (items - 1)) if is_first else _STAKE
    for owner in range(items):
        unit = share * evidence.purses[owner] / max(total - chances[owner], 0.5 * total)
        for rival in range(items):
            a, b = (rival, owner) if sign > 0 else (owner, rival)
            part = min(unit * chances[rival], evidence.purses[owner])
            if a != b and part > 0.0 and evidence.log_e[0, a, b] < math.log(_WORTH_A_STAKE * part):
                evidence.log_e[0, a, b] = log_sum(evidence.log_e[0, a, b], math.log(part))
                evidence.purses[owner] -= part


@lean_kernel
def bet(evidence: Evidence, claim: Claim, lead: float, error: float) -> float:
    """The step above the null to bet on, for a lead that is believed with this standard error."""
    if lead < -error:
        return 0.0
    least = -claim.least_step * claim.nulls[0] if claim.tolerance else 0.5 * min(error, 1.0)
    step = max(least, lead - claim.nulls[0] - claim.caution * error)
    # Ties allow a bolder bet, as far as the pair is close enough to have any.
    return max(
        step, min(step / evidence.dispersion[0], 2.0 / math.sqrt(fisher_information(claim.model, 0.0)))
    )


@lean_kernel
def _expansion(model: int, gap: float, variance: float) -> tuple[float, float, float]:
    """A row's chance of a win, the score of a unit of surprise, and the information of one answer."""
    terms = log_cdf_terms(model, blurred(model, gap, variance))
    return cdf(model, gap), terms[1] + terms[4], terms[1] * terms[4]


@lean_kernel
def measure(evidence: Evidence, belief: Belief, counts: np.ndarray, shares: np.ndarray) -> None:
    """Set the round's matrices, and in ``work[0]`` its own estimate of the belief's error.

    ``shares`` are those of the design that its pairs were drawn from, and otherwise zero.
    """
    shift, score, leak, flow = evidence.work[0], evidence.work[1], evidence.work[2], evidence.work[3]
    rows, own, items, size = by_sides(belief, counts), evidence.conductance, len(shares), 0.0
    for i in range(items):
        score[i], leak[i] = 0.0, _LEAK**2
        for j in range(items):
            own[i, j] = evidence.soft[i, j] = 0.0
    for row in range(len(rows.wins)):
        i, j, trials = rows.first[row], rows.second[row], rows.wins[row] + rows.losses[row]
        gap = difference(rows, belief.centre, row)
        chance, unit, information = _expansion(belief.model, gap, contrast(belief.covariance, i, j))
        surprise, size = unit * (rows.wins[row] - trials * chance), size + trials
        score[i], score[j] = score[i] + surprise, score[j] - surprise
        own[i, j] = own[j, i] = own[i, j] + trials * information
    rows, weights, count, products = belief.answers, belief.curvature, 0, design.totals(shares)[1]
    for a in range(items):
        for b in range(a):
            if products > 0.0 and shares[a] * shares[b] > 0.0:
                expected = 2.0 * size * shares[a] * shares[b] / products
                own[a, b] = own[b, a] = expected * design.information(belief, a, b)
            if own[a, b] > 0.0:
                rows.first[count], rows.second[count], weights[count], count = a, b, own[a, b], count + 1
                leak[a], leak[b] = leak[a] + _LEAK * own[a, b], leak[b] + _LEAK * own[a, b]
    eliminate(rows.first[:count], rows.second[:count], weights, leak, belief.factor)
    invert(belief.factor, evidence.resistance)
    for a in range(items):
        shift[a] = dense.dot(evidence.resistance[a], score)
        for b in range(a):
            if counts[SOFTNESS, a, b] + counts[SOFTNESS, b, a] > 0.0:
                dense.row_difference(evidence.resistance, a, b, flow)
                dense.subtract_outer(
                    evidence.soft, -counts[SOFTNESS, a, b] - counts[SOFTNESS, b, a], flow, flow
                )


@lean_kernel
def _through_others(
    evidence: Evidence, belief: Belief, counts: np.ndarray, a: int, b: int
) -> tuple[float, float, float]:
    """The round's precision on a pair, its weighted surprise and its softness, less the pair's own part."""
    precision = 1.0 / contrast(evidence.resistance, a, b)
    if precision < UNLINKED:
        return 0.0, 0.0, 0.0
    surprise = precision * (evidence.work[0, a] - evidence.work[0, b])
    soft = precision**2 * contrast(evidence.soft, a, b)
    for side in (1.0, -1.0):
        left, right, won = (a, b, WINS) if side > 0 else (b, a, LOSSES)
        trials = counts[WINS, left, right] + counts[LOSSES, left, right]
        if trials > 0.0:
            gap = belief.centre[a] - belief.centre[b] + side * lean_of(belief)
            chance, unit, _ = _expansion(belief.model, gap, contrast(belief.covariance, a, b))
            surprise -= unit * (counts[won, left, right] - trials * chance)
            soft -= counts[SOFTNESS, left, right]
    return precision - evidence.conductance[a, b], surprise, max(soft, 0.0)


@lean_kernel
def _log_factor(
    belief: Belief,
    counts: np.ndarray,
    others: tuple[float, float, float],
    a: int,
    b: int,
    null: float,
    step: float,
) -> float:
    """What one bet wins in the round."""
    model, lead, (precision, surprise, soft) = belief.model, belief.centre[a] - belief.centre[b], others
    total = direct_evidence(model, counts, lean_of(belief), a, b, null, step)
    if precision < UNLINKED:
        return total
    # The normal approximation's drift, or the link's own if that is less.
    chance, _, information = _expansion(model, lead, contrast(belief.covariance, a, b))
    gain, loss = log_ratios(model, null, step)
    drift = min(step * (lead - null - step / 2), (chance * gain + (1.0 - chance) * loss) / information)
    total += step * surprise + precision * drift
    return total + soft * tie_credit(step * _expansion(model, 0.0, 0.0)[1]) if soft > 0.0 else total


@lean_kernel
def multiply(evidence: Evidence, claim: Claim, belief: Belief, counts: np.ndarray, foreseen: bool) -> None:
    """Take in a round that has been measured. Unless the belief is older than it, the bets are fixed ones."""
    for a in range(len(evidence.purses)):
        for b in range(len(evidence.purses)):
            if a == b or is_settled(evidence, claim, a, b):
                continue
            error = math.sqrt(contrast(belief.covariance, a, b))
            step = bet(evidence, claim, belief.centre[a] - belief.centre[b], error)
            if foreseen and step == 0.0:
                continue
            others = _through_others(evidence, belief, counts, a, b)
            for at in range(len(claim.nulls)):
                total = -np.inf
                for line in range(1 if foreseen else len(claim.steps)):
                    step, share = (step, 0.0) if foreseen else (claim.steps[line], claim.log_shares[line])
                    one = share + _log_factor(belief, counts, others, a, b, claim.nulls[at], step)
                    total = log_sum(total, one) if line else one
                evidence.log_e[at, a, b] += total


@lean_kernel
def multiply_directly(evidence: Evidence, claim: Claim, lean: float, counts: np.ndarray) -> None:
    """Take in answers whose pairs may each have been chosen by the ones before."""
    for a in range(len(evidence.purses)):
        for b in range(len(evidence.purses)):
            met = counts[WINS, a, b] + counts[LOSSES, a, b] + counts[WINS, b, a] + counts[LOSSES, b, a]
            if met > 0.0 and not is_settled(evidence, claim, a, b):
                for at in range(len(claim.nulls)):
                    evidence.log_e[at, a, b] += mixed_evidence(claim, counts, lean, a, b, claim.nulls[at])
