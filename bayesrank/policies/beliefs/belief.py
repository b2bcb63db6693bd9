"""A Gaussian posterior: a normal prior times the log-likelihood's quadratic expansion about a ``centre``.

Laplace's method would expand about the mode. But where one item always wins, the mode lies so far out that
the likelihood is flat there, and twenty wins of twenty would seem to prove nothing. So the centre is the mode
after a few imaginary ties, shared out over the pairs by their leverage as in Firth's correction. The
expansion itself is of the real answers alone, so the ties leave no bias of first order in the mean.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesrank.model.links import pair_loss
from bayesrank.numerics.jit import lean_kernel
from bayesrank.policies.beliefs.dense import contrast, dot, invert, row_difference, subtract_outer

_TIES = 2.0  # imaginary wins, and as many losses, on a pair of leverage 1, as in Agresti and Coull's interval
_NEWTON_STEPS = 100
_MOST_ROUNDS = 12
_SETTLED = 0.1
_PRIOR_ITEMS = 2.0  # the stated scale counts for as much as this many known scores
_FAIR_PRECISION = 0.3
_CLOSE_ENOUGH = 0.02  # the mean is one more Newton step from the centre, so its error is about the square


class Belief(NamedTuple):
    model: int
    precision: np.ndarray  # of the prior, whose mean is zero
    scale: float  # if positive, the prior's scale is learned from the answers, starting from this one
    centre: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray  # right for differences; the common level of the scores is left arbitrary
    ends: np.ndarray  # the two items of each pair with answers
    terms: np.ndarray  # each such pair's wins, losses, imaginary ties and curvature
    work: np.ndarray


def new_belief(model: int, precision: np.ndarray, learns: bool = False) -> Belief:
    items = len(precision)
    pairs = items * (items - 1) // 2
    return Belief(
        model,
        precision.copy(),
        scale=precision[0] ** -0.5 if learns else 0.0,
        centre=np.zeros(items),
        mean=np.zeros(items),
        covariance=np.zeros((items, items)),
        ends=np.zeros((pairs, 2), np.uint32),
        terms=np.zeros((pairs, 4)),
        work=np.zeros((6, items)),
    )


@lean_kernel
def _list_pairs(belief: Belief, wins: np.ndarray) -> int:
    ends, terms, pairs = belief.ends, belief.terms, 0
    for i in range(len(wins)):
        for j in range(i):
            if wins[i, j] + wins[j, i] > 0.0:
                ends[pairs, 0], ends[pairs, 1] = i, j
                terms[pairs, 0], terms[pairs, 1] = wins[i, j], wins[j, i]
                pairs += 1
    return pairs


@lean_kernel
def _expand(belief: Belief, pairs: int, with_ties: float) -> float:
    """Minus the log posterior at the centre. Its downhill slope and its Hessian's diagonal go to ``work``."""
    centre, terms, downhill, diagonal = belief.centre, belief.terms, belief.work[0], belief.work[1]
    loss = 0.0
    for i in range(len(centre)):
        diagonal[i] = belief.precision[i]
        downhill[i] = -diagonal[i] * centre[i]
        loss -= 0.5 * downhill[i] * centre[i]
    for pair in range(pairs):
        i, j, ties = belief.ends[pair, 0], belief.ends[pair, 1], with_ties * terms[pair, 2]
        value, slope, bend = pair_loss(
            belief.model, centre[i] - centre[j], terms[pair, 0] + ties, terms[pair, 1] + ties
        )
        loss += value
        downhill[i] -= slope
        downhill[j] += slope
        diagonal[i] += bend
        diagonal[j] += bend
        terms[pair, 3] = bend
    return loss


@lean_kernel
def _newton_step(belief: Belief, pairs: int, accuracy: float) -> None:
    """Solve for the step from the last expansion by conjugate gradients, and leave it in ``work[2]``."""
    work, items = belief.work, len(belief.centre)
    residual, diagonal, step, direction, image = work[0], work[1], work[2], work[3], work[4]
    for i in range(items):
        step[i] = direction[i] = 0.0
    previous, enough = 1.0, 0.0
    for _ in range(4 * items + 20):
        size = 0.0
        for i in range(items):
            size += residual[i] ** 2 / diagonal[i]
        enough = max(enough, accuracy**2 * size, 1e-20)
        if size <= enough:
            break
        for i in range(items):
            direction[i] = residual[i] / diagonal[i] + size / previous * direction[i]
            image[i] = belief.precision[i] * direction[i]
        for pair in range(pairs):
            first, second = belief.ends[pair, 0], belief.ends[pair, 1]
            pull = belief.terms[pair, 3] * (direction[first] - direction[second])
            image[first] += pull
            image[second] -= pull
        length = size / dot(direction, image)
        for i in range(items):
            step[i] += length * direction[i]
            residual[i] -= length * image[i]
        previous = size


@lean_kernel
def _move_centre(belief: Belief, pairs: int, with_ties: float) -> float:
    """Find the mode by Newton's method, expand the real answers there, and return the longest step taken."""
    centre, step = belief.centre, belief.work[2]
    lowest, moved = np.inf, 0.0
    for _ in range(_NEWTON_STEPS):
        loss = _expand(belief, pairs, with_ties)
        overshot = loss > lowest
        if not overshot:
            lowest = loss
            _newton_step(belief, pairs, 1e-2)
        longest = 0.0
        for i in range(len(centre)):
            step[i] *= 0.5 if overshot else 1.0
            centre[i] += -step[i] if overshot else step[i]
            longest = max(longest, abs(step[i]))
        moved = max(moved, longest)
        if longest < _CLOSE_ENOUGH:
            break
    _expand(belief, pairs, 0.0)
    return moved


@lean_kernel
def _set_mean(belief: Belief, pairs: int) -> None:
    _newton_step(belief, pairs, 1e-7)
    for i in range(len(belief.mean)):
        belief.mean[i] = belief.centre[i] + belief.work[2, i]


@lean_kernel
def _set_covariance(belief: Belief, pairs: int) -> None:
    hessian, diagonal, items = belief.covariance, belief.work[1], len(belief.mean)
    # Under a prior that treats items alike, pinning the scores' sum changes no difference and saves digits.
    pin = 0.0
    if belief.precision[0] == belief.precision[1]:
        for i in range(items):
            pin += (1.0 + diagonal[i]) / items**2
    for i in range(items):
        for j in range(i):
            hessian[i, j] = pin
        hessian[i, i] = diagonal[i] + pin
    for pair in range(pairs):
        hessian[belief.ends[pair, 0], belief.ends[pair, 1]] -= belief.terms[pair, 3]
    invert(hessian, belief.work[5])


@lean_kernel
def _begin(belief: Belief, wins: np.ndarray) -> int:
    for i in range(len(belief.centre)):
        belief.centre[i] = 0.0
        if belief.scale:
            belief.precision[i] = belief.scale**-2
    return _list_pairs(belief, wins)


@lean_kernel
def find_mode(belief: Belief, wins: np.ndarray) -> int:
    """Set the mean to the plain mode, with no K^3 work. Return the number of pairs with answers."""
    pairs = _begin(belief, wins)
    _move_centre(belief, pairs, 0.0)
    _set_mean(belief, pairs)
    return pairs


def laplace(belief: Belief, wins: np.ndarray) -> None:
    """Set the mean and the covariance by Laplace's method."""
    _set_covariance(belief, find_mode(belief, wins))


@lean_kernel
def _leverage(belief: Belief, pair: int) -> float:
    """The share of a pair's precision that its own answers give."""
    variance = contrast(belief.covariance, belief.ends[pair, 0], belief.ends[pair, 1])
    return min(1.0, belief.terms[pair, 3] * variance)


@lean_kernel
def _learn_scale(belief: Belief, measured: float) -> float:
    """One step of MacKay's rule for the prior's scale, from the total leverage. Return how far it moved."""
    precision = (measured + _PRIOR_ITEMS) / (dot(belief.mean, belief.mean) + _PRIOR_ITEMS * belief.scale**2)
    change = 0.5 * abs(math.log(precision / belief.precision[0]))
    for i in range(len(belief.precision)):
        belief.precision[i] = precision
    return change


@lean_kernel
def fit(belief: Belief, wins: np.ndarray, afresh: bool) -> int:
    """Set the mean and the covariance, from the counts alone or from a belief that has taken them all in.

    Leverages and the centre depend on each other. A running belief needs only one round of the two. The
    number of pairs with answers is returned.
    """
    pairs = _begin(belief, wins) if afresh else _list_pairs(belief, wins)
    _expand(belief, pairs, 0.0)
    if afresh:
        _set_covariance(belief, pairs)
        _set_mean(belief, pairs)
    for _ in range((_MOST_ROUNDS if afresh else 1) if pairs else 0):
        measured = 0.0
        for pair in range(pairs):
            leverage = _leverage(belief, pair)
            belief.terms[pair, 2] = _TIES * leverage
            measured += leverage
        moved = _learn_scale(belief, measured) if belief.scale else 0.0
        moved = max(moved, _move_centre(belief, pairs, 1.0))
        _set_covariance(belief, pairs)
        _set_mean(belief, pairs)
        if moved < _SETTLED:
            break
    return pairs


@lean_kernel
def pair_scatter(belief: Belief, pairs: int) -> float:
    """The variance of pairs' own departures from the one scale, or zero unless the answers clearly show some.

    It is DerSimonian and Laird's moment estimate, over the pairs asked often enough for a chi-square.
    """
    chi_square = freedom = exposure = 0.0
    for pair in range(pairs):
        i, j = belief.ends[pair, 0], belief.ends[pair, 1]
        wins, losses, precision = belief.terms[pair, 0], belief.terms[pair, 1], belief.terms[pair, 3]
        if wins + losses > 1.0 and precision > _FAIR_PRECISION:
            _, slope, precision = pair_loss(belief.model, belief.mean[i] - belief.mean[j], wins, losses)
            residual_share = 1.0 - _leverage(belief, pair)
            chi_square += slope**2 / precision
            freedom += residual_share
            exposure += precision * residual_share * (1.0 - 1.0 / (wins + losses))
    excess = chi_square - freedom
    return excess / exposure if freedom >= 1.0 and excess > 3.0 * (1.0 + math.sqrt(2.0 * freedom)) else 0.0


@lean_kernel
def update(belief: Belief, i: int, j: int, wins: float, losses: float) -> float:
    """Take in new answers on one pair, expanded about the same centre. Return the precision that they add."""
    mean, shift = belief.mean, belief.work[5]
    centre = belief.centre[i] - belief.centre[j]
    _, slope, bend = pair_loss(belief.model, centre, wins, losses)
    row_difference(belief.covariance, i, j, shift)
    damping = 1.0 / (1.0 + bend * (shift[i] - shift[j]))
    pull = damping * (slope + bend * (mean[i] - mean[j] - centre))
    for k in range(len(mean)):
        mean[k] -= pull * shift[k]
    subtract_outer(belief.covariance, bend * damping, shift, shift)
    return bend
