"""A Gaussian posterior: a normal prior times the log-likelihood's quadratic expansion about a ``centre``.

Laplace's method would expand about the mode. But where one item always wins, the mode lies so far out that
the likelihood is flat there, and twenty wins of twenty would seem to prove nothing. So the centre is the mode
after a few imaginary ties, shared out over the pairs by their leverage as in Firth's correction. The
expansion itself is of the real answers alone, so the ties leave no bias of first order in the mean.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesrank.model.conjugate import hessian_diagonal
from bayesrank.model.laplace import score_covariance
from bayesrank.model.likelihood import expand, row_loss
from bayesrank.model.links import pair_loss
from bayesrank.model.mode import SCRATCH, find_mode
from bayesrank.model.pairs import Pairs, list_pairs
from bayesrank.model.terms import EFFECT_SCALE
from bayesrank.numerics.dense import add_multiple, contrast, dot, largest, row_difference, subtract_outer
from bayesrank.numerics.jit import lean_kernel

_TIES = 2.0  # imaginary wins, and as many losses, on a pair of leverage 1, as in Agresti and Coull's interval
_MOST_ROUNDS = 12
_SETTLED = 0.1
_PRIOR_ITEMS = 2.0  # the stated scale counts for as much as this many known scores
_FAIR_PRECISION = 0.3
_CLOSE_ENOUGH = 0.02  # the mean is one more Newton step from the centre, so its error is about the square


class Belief(NamedTuple):
    model: int
    precision: np.ndarray  # of the prior, whose mean is zero
    scale: float  # if positive, the prior's scale is learned from the answers, starting from this one
    centre: np.ndarray  # the scores, and then the judges' lean if it is sided
    mean: np.ndarray
    covariance: np.ndarray  # of the centred scores
    answers: Pairs  # with room for every pair
    padded: np.ndarray  # each pair's wins and losses with the imaginary ties
    curvature: np.ndarray
    factor: np.ndarray
    work: np.ndarray


def new_belief(model: int, precision: np.ndarray, learns: bool = False, sided: bool = False) -> Belief:
    items = len(precision)
    pairs = items * (items - 1) // (2 - sided)
    return Belief(
        model,
        np.append(precision, [EFFECT_SCALE**-2] * sided),
        scale=precision[0] ** -0.5 if learns else 0.0,
        centre=np.zeros(items + sided),
        mean=np.zeros(items),
        covariance=np.zeros((items, items)),
        answers=Pairs.blank(items, pairs)._replace(covariates=np.ones((pairs, int(sided)))),
        padded=np.zeros((2, 0 if sided else pairs)),
        curvature=np.zeros(pairs),
        factor=np.zeros((items, items)),
        work=np.zeros((SCRATCH, items + sided)),
    )


@lean_kernel
def _rows(answers: Pairs, wins: np.ndarray, losses: np.ndarray, count: int) -> Pairs:
    first, second, covariates = answers.first[:count], answers.second[:count], answers.covariates[:count]
    return Pairs(answers.items, first, second, covariates, wins[:count], losses[:count])


@lean_kernel
def first_rows(answers: Pairs, count: int) -> Pairs:
    return _rows(answers, answers.wins, answers.losses, count)


@lean_kernel
def _listed(belief: Belief, wins: np.ndarray) -> Pairs:
    return first_rows(belief.answers, list_pairs(wins, belief.answers))


@lean_kernel
def by_sides(belief: Belief, counts: np.ndarray) -> Pairs:
    """The rows of ``counts[wins or losses, left item, right item]``."""
    rows, count = belief.answers, 0
    for left in range(rows.items):
        for right in range(rows.items):
            if counts[0, left, right] + counts[1, left, right] > 0.0:
                rows.first[count], rows.second[count] = left, right
                rows.wins[count], rows.losses[count] = counts[0, left, right], counts[1, left, right]
                count += 1
    return first_rows(rows, count)


@lean_kernel
def lean_of(belief: Belief) -> float:
    return belief.centre[len(belief.mean)]


@lean_kernel
def _move_centre(belief: Belief, pairs: Pairs, settled: float) -> None:
    find_mode(
        belief.model, pairs, None, belief.precision, belief.centre, belief.curvature, belief.work, settled
    )


@lean_kernel
def _expand_about_centre(belief: Belief, pairs: Pairs) -> None:
    """Set the mean and the covariance."""
    precision, mean, gradient = belief.precision, belief.mean, belief.work[-1]
    expand(belief.model, pairs, precision, belief.centre, gradient, belief.curvature)
    score_covariance(pairs, belief.curvature, precision, belief.factor, belief.covariance)
    # The common level is the prior's affair alone, and the covariance leaves it out.
    weight = pull = 0.0
    for i in range(len(mean)):
        weight, pull = weight + precision[i], pull + gradient[i]
    add_multiple(gradient, -pull / weight, precision, gradient)
    for i in range(len(mean)):
        mean[i] = belief.centre[i] - dot(belief.covariance[i], gradient)
    level = dot(mean, precision) / weight
    for i in range(len(mean)):
        mean[i] -= level


@lean_kernel
def set_mode(belief: Belief, wins: np.ndarray) -> int:
    """Move the centre to the plain mode, with no K^3 work. Return the number of pairs with answers."""
    pairs = _listed(belief, wins)
    for i in range(len(belief.centre)):
        belief.centre[i] = 0.0
    _move_centre(belief, pairs, 1e-6)
    return len(pairs.wins)


def laplace(belief: Belief, wins: np.ndarray) -> None:
    """Set the mean and the covariance by Laplace's method."""
    _expand_about_centre(belief, belief.answers.take(slice(set_mode(belief, wins))))


@lean_kernel
def _leverage(belief: Belief, pair: int) -> float:
    """The share of a pair's precision that its own answers give."""
    variance = contrast(belief.covariance, belief.answers.first[pair], belief.answers.second[pair])
    return min(1.0, belief.curvature[pair] * variance)


@lean_kernel
def _learn_scale(belief: Belief, measured: float) -> float:
    """One step of MacKay's rule for the prior's scale, from the total leverage. Return how far it moved."""
    precision = (measured + _PRIOR_ITEMS) / (dot(belief.mean, belief.mean) + _PRIOR_ITEMS * belief.scale**2)
    change = 0.5 * abs(math.log(precision / belief.precision[0]))
    for i in range(len(belief.mean)):
        belief.precision[i] = precision
    return change


@lean_kernel
def forget(belief: Belief) -> None:
    for at in range(len(belief.centre)):
        belief.centre[at] = 0.0
        if belief.scale and at < len(belief.mean):
            belief.precision[at] = belief.scale**-2


@lean_kernel
def refit(belief: Belief, counts: np.ndarray) -> float:
    """Laplace's method on sided counts, and a step in learning the scale for the next time.

    Returns the *regret*: at most how far the log of the marginal likelihood lies below the mode's.
    """
    pairs, measured = by_sides(belief, counts), 0.0
    if len(pairs.wins):
        _move_centre(belief, pairs, _CLOSE_ENOUGH)
    _expand_about_centre(belief, pairs)
    for pair in range(len(pairs.wins)):
        measured += _leverage(belief, pair)
    diagonal, regret = belief.work[0], 0.0
    hessian_diagonal(pairs, belief.curvature, belief.precision, diagonal)
    for at, precision in enumerate(belief.precision):
        regret += 0.5 * (math.log(diagonal[at] / precision) + precision * belief.centre[at] ** 2)
    _learn_scale(belief, measured)
    return regret


@lean_kernel
def fit(belief: Belief, wins: np.ndarray, afresh: bool) -> int:
    """Set the mean and the covariance, from the counts alone or from a belief that has taken them all in.

    Leverages and the centre depend on each other. A running belief needs only one round of the two. The
    number of pairs with answers is returned.
    """
    pairs, centre, mean = _listed(belief, wins), belief.centre, belief.mean
    count = len(pairs.wins)
    padded = _rows(pairs, belief.padded[0], belief.padded[1], count)
    if afresh:
        forget(belief)
        _expand_about_centre(belief, pairs)
    else:
        expand(belief.model, pairs, belief.precision, centre, belief.work[-1], belief.curvature)
    for _ in range((_MOST_ROUNDS if afresh else 1) if count else 0):
        measured = 0.0
        for pair in range(count):
            leverage = _leverage(belief, pair)
            padded.wins[pair] = pairs.wins[pair] + _TIES * leverage
            padded.losses[pair] = pairs.losses[pair] + _TIES * leverage
            measured += leverage
        moved = _learn_scale(belief, measured) if belief.scale else 0.0
        add_multiple(centre, 0.0, centre, mean)  # the mean is free until the end of the round
        _move_centre(belief, padded, _CLOSE_ENOUGH)
        add_multiple(mean, -1.0, centre, mean)
        moved = max(moved, largest(mean))
        _expand_about_centre(belief, pairs)
        if moved < _SETTLED:
            break
    return count


@lean_kernel
def pair_scatter(belief: Belief, pairs: int) -> float:
    """The variance of pairs' own departures from the one scale, or zero unless the answers clearly show some.

    It is DerSimonian and Laird's moment estimate, over the pairs asked often enough for a chi-square.
    """
    chi_square = freedom = exposure = 0.0
    for pair in range(pairs):
        trials = belief.answers.wins[pair] + belief.answers.losses[pair]
        if trials > 1.0 and belief.curvature[pair] > _FAIR_PRECISION:
            _, slope, precision = row_loss(belief.model, belief.answers, belief.mean, pair)
            residual_share = 1.0 - _leverage(belief, pair)
            chi_square += slope**2 / precision
            freedom += residual_share
            exposure += precision * residual_share * (1.0 - 1.0 / trials)
    excess = chi_square - freedom
    return excess / exposure if freedom >= 1.0 and excess > 3.0 * (1.0 + math.sqrt(2.0 * freedom)) else 0.0


@lean_kernel
def update(belief: Belief, i: int, j: int, wins: float, losses: float) -> float:
    """Take in new answers on one pair, expanded about the same centre. Return the precision that they add."""
    mean, shift = belief.mean, belief.work[0]
    centre = belief.centre[i] - belief.centre[j]
    _, slope, curvature = pair_loss(belief.model, centre, wins, losses)
    row_difference(belief.covariance, i, j, shift)
    damping = 1.0 / (1.0 + curvature * (shift[i] - shift[j]))
    pull = damping * (slope + curvature * (mean[i] - mean[j] - centre))
    for k in range(len(mean)):
        mean[k] -= pull * shift[k]
    subtract_outer(belief.covariance, curvature * damping, shift, shift)
    return curvature
