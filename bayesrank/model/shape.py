"""What the doubt about the prior's shape adds to the errors of a learned scale.

Where only neighbours meet, the prior alone says how the long range is warped. A search for the top few
learns the scale from the upper tail, and takes scores that have no tail for a short scale. No small change
to the normal prior shows that. So the posterior is found again under a uniform prior, whose width is learned,
and the two are mixed by their evidence. In expectation propagation each item then has a site of its own.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesrank.model.mixture import Mixture, cubic_basis, explore
from bayesrank.model.propagation import Sites, match_moments
from bayesrank.model.scale import MOST_EXACT_ITEMS, STEP, LearnedScale
from bayesrank.numerics.elimination import eliminate, invert
from bayesrank.numerics.jit import lean_kernel

_HALF_WIDTH = math.sqrt(3)  # of a uniform prior, in standard deviations
_NEGLIGIBLE = 3.0  # a fall of the log density
_SETTLED = 0.2  # in standard errors
_MOST_SWEEPS = 30
_FEEBLE = 1e-4  # a share of the prior's variance, or of its precision


class _Fit(NamedTuple):
    """Sites at the scale exp(t), each as its slope at ``theta`` and its weight: the rows', and the items'."""

    t: float
    theta: np.ndarray
    slopes: np.ndarray
    weights: np.ndarray
    pulls: np.ndarray
    precision: np.ndarray
    log_evidence: float = 0.0
    variance: float = 0.0  # the sum of the centred scores'


def with_uniform_prior(model: int, learned: LearnedScale) -> Mixture:
    """The learned scale's mixture and the uniform prior's, which are equally likely before the answers."""
    sites, graph = learned.sites, learned.sites.hessian.graph
    items, precision = graph.pairs.items, sites.hessian.diagonal[: graph.pairs.items]
    if items > MOST_EXACT_ITEMS or learned.variance * precision[0] < _FEEBLE * items:
        return learned.mixture
    start = _Fit(
        -math.log(precision[0]) / 2,
        sites.theta,
        sites.slopes,
        sites.hessian.weights,
        precision * sites.theta[:items],
        precision,
    )

    def fit_at(t: float, near: list[_Fit]) -> _Fit:
        return _propagate(
            model, sites, _extrapolated(t, *near[-2:]) if len(near) > 1 else near[0]._replace(t=t)
        )

    def heights_of(fits: list[_Fit]) -> np.ndarray:
        return np.array([fit.log_evidence + learned.log_prior(fit.t) for fit in fits])

    stride = min(STEP, math.log(learned.scale["high"] / learned.scale["low"]) / 1.5)
    fits = explore(_propagate(model, sites, start), stride, fit_at, heights_of, _NEGLIGIBLE)
    basis = cubic_basis(len(fits))
    heights = basis @ heights_of(fits)
    density = np.exp(heights - heights.max())
    uniform = heights.max() + math.log(density.mean() * (fits[-1].t - fits[0].t))
    # Evidence is the likelihood times the prior, over the posterior, at any one scale.
    normal = _propagate(model, sites, start, False).log_evidence + learned.log_prior(start.t)
    means = np.array([fit.theta for fit in fits])
    for mean in means[:, :items]:
        mean -= (np.bincount(graph.group, mean) / np.bincount(graph.group))[graph.group]
    variances = np.array([fit.variance for fit in fits]) / learned.variance
    mixture = Mixture.over_scale(density / density.sum(), basis, means - learned.mean, variances)
    # One factor serves all items, but a uniform prior firms up only those at its edges. So none is narrowed.
    mixture.inflation[:] /= min(mixture.inflation @ mixture.chances, 1)
    return learned.mixture.joined(mixture, (1 + math.tanh((uniform - normal + learned.log_density) / 2)) / 2)


def _extrapolated(t: float, far: _Fit, near: _Fit) -> _Fit:
    """A start for the next step. Weights move by ratios, to stay positive."""
    return _Fit(
        t,
        2 * near.theta - far.theta,
        2 * near.slopes - far.slopes,
        near.weights * np.clip(near.weights / far.weights, 0.5, 2),
        2 * near.pulls - far.pulls,
        near.precision * np.clip(near.precision / far.precision, 0.5, 2),
    )


def _propagate(model: int, sites: Sites, start: _Fit, uniform: bool = True) -> _Fit:
    """With the effects held fixed. Scores are not centred, as the edges need not be even about their mean."""
    graph, t = sites.hessian.graph, start.t
    pairs, items, ones = graph.pairs, graph.pairs.items, np.eye(graph.groups)[graph.group]
    theta, slopes, weights, pulls, precision = (part.copy() for part in start[1:6])
    scores, factor, covariance = theta[:items], np.empty((items, items)), np.empty((items, items))
    change, damping, own = math.inf, 1.0, covariance.diagonal()
    for _ in range(_MOST_SWEEPS):
        eliminate(pairs.first, pairs.second, pairs.gained(weights, 2), precision, factor)
        invert(factor, covariance)
        step = covariance @ (pulls + pairs.by_item(pairs.gained(slopes), -1.0))
        scores -= step
        slopes -= weights * pairs.gained(step[pairs.first] - step[pairs.second])
        pulls -= precision * step
        variances = own[pairs.first] + own[pairs.second] - 2 * covariance[pairs.first, pairs.second]
        moved, of_rows = match_moments(
            model, pairs, pairs.differences(theta), pairs.gained(variances, 2), damping, slopes, weights
        )
        if not uniform:
            of_items = -items * t - precision @ scores**2 / 2
            break
        edge = _HALF_WIDTH * math.exp(t)
        pushed, of_items = _match_items(edge, scores, own.copy(), damping, pulls, precision)
        before, change = change, max(moved, pushed)
        if change < _SETTLED:
            break
        damping = max(damping / 2, 0.1) if change > before else min(1.2 * damping, 1.0)
    variance = own.sum() - ((ones * (covariance @ ones)).sum(axis=0) / ones.sum(axis=0)).sum()
    log_evidence = of_rows + of_items + np.log(factor[:, 0]).sum() / 2
    return _Fit(t, theta, slopes, weights, pulls, precision, log_evidence, variance)


@lean_kernel
def _truncated(low: float, high: float) -> tuple[float, float, float]:
    """The log mass, mean and variance of a standard normal between two ends, the high one being nearer."""
    if high < -25.0:  # the mass underflows, and the tail is exponential
        return -high * high / 2 - math.log(-high * math.sqrt(2 * math.pi)), high + 1 / high, high**-2
    mass = (math.erfc(-high / math.sqrt(2)) - math.erfc(-low / math.sqrt(2))) / 2
    at_low = math.exp(-low * low / 2) / math.sqrt(2 * math.pi) / mass
    at_high = math.exp(-high * high / 2) / math.sqrt(2 * math.pi) / mass
    return math.log(mass), at_low - at_high, 1 + low * at_low - high * at_high - (at_low - at_high) ** 2


@lean_kernel
def _match_items(
    edge: float,
    scores: np.ndarray,
    variances: np.ndarray,
    damping: float,
    pulls: np.ndarray,
    precision: np.ndarray,
) -> tuple[float, float]:
    """As ``match_moments``, for a prior that is uniform within the ``edge`` on either side of zero."""
    change, log_evidence, least = 0.0, 0.0, _FEEBLE / edge**2
    for item in range(len(scores)):
        cavity = max(1 / variances[item] - precision[item], least)
        centre, root = scores[item] + pulls[item] / cavity, math.sqrt(cavity)
        log_mass, mean, variance = _truncated((-edge - abs(centre)) * root, (edge - abs(centre)) * root)
        shift = pulls[item] / cavity + math.copysign(mean / root, -centre)
        log_evidence += log_mass + pulls[item] ** 2 / cavity / 2
        log_evidence -= math.log(2 * edge * root * math.sqrt(variances[item] / (2 * math.pi)))
        weight = max(cavity / variance - cavity, least / len(scores))
        change = max(change, abs(shift) / math.sqrt(variances[item]))
        pulls[item] -= damping * shift * (cavity + weight)
        precision[item] = (1 - damping) * precision[item] + damping * weight
    return change, log_evidence


def shape_error(sites: Sites, variances: np.ndarray) -> np.ndarray:
    """How far the parameters would move if the prior had the shape that the scores show, and not the normal.

    This is one step towards any shape, such as a skewed one, and takes any number of items. The slope of the
    scores' own log density is fitted by a cubic, by score matching (Hyvarinen, 2005) on their posteriors.
    """
    mean = sites.theta[: len(variances)]
    scale = math.sqrt(np.mean(mean**2 + variances))
    nodes, weights = np.polynomial.hermite_e.hermegauss(4)
    powers = np.polynomial.polynomial.polyvander(
        (mean[:, None] + np.sqrt(variances)[:, None] * nodes) / scale, 6
    )
    by_item, degrees = weights / weights.sum() @ powers, np.arange(4)
    moments = by_item.mean(axis=0)
    cubic = np.linalg.lstsq(moments[degrees[:, None] + degrees], degrees * moments[degrees - 1], 1e-9)[0]
    pull = (by_item[:, :4] @ cubic - mean / scale) / scale
    return -sites.hessian.solve(np.pad(pull, (0, len(sites.theta) - len(mean))))
