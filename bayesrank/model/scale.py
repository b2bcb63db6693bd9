"""The posterior under a normal prior whose scale s is learned.

However the pairs were chosen, a posterior is right if its prior is, and the scale is what a prior most easily
gets wrong. With t = log s, the log of the evidence has the slope

    E(sum of the centred scores' squares | s) / s^2 - (the number of free scores).

That is found at even steps of t, and integrated. The slope and the means are smooth in t however sharp the
posterior of t is, so a few steps are enough.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesrank.model.draws import model_variances
from bayesrank.model.graph import Graph
from bayesrank.model.hessian import Hessian
from bayesrank.model.laplace import Laplace
from bayesrank.model.propagation import Sites, propagate
from bayesrank.model.terms import prior_precision

_MOST_EXACT_ITEMS = 300
_STEP = 0.4
_NEGLIGIBLE = 6.0  # a fall of the log density
_MOST_STEPS = 100  # in each direction
_POINTS = 400  # between two steps
_SCALES = 32  # in the mixture
_HALVINGS = 16


class _Step(NamedTuple):
    t: float
    sites: Sites
    variance: float  # the sum of the centred scores'
    squares: float  # the expected sum of their squares
    slope: float


class LearnedScale(NamedTuple):
    """A mixture of normal posteriors, one for each of some scales, which have these ``chances``.

    A column of ``shifts`` is a scale's mean less the overall ``mean``. Its covariance is the ``sites``'
    times its ``inflation``. ``scale`` has the scale's own mean and 95% interval. ``gain`` is the log of the
    evidence for the likeliest scale, against items that are all level.
    """

    mean: np.ndarray
    sites: Sites
    chances: np.ndarray
    shifts: np.ndarray
    inflation: np.ndarray
    scale: dict[str, float]
    gain: float
    likeliest: list[tuple[float, _Step]]  # the steps round that scale, with their shares in it

    def quantile(self, shifts: np.ndarray, variances: np.ndarray, z: float) -> np.ndarray:
        """Of quantities with these shifts and variances, less their means. A normal one has it at z."""
        from scipy.special import ndtr

        errors = np.sqrt(np.maximum(variances[:, None] * self.inflation, 1e-300))
        low, high = (end(shifts + z * errors, axis=1) for end in (np.min, np.max))
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            short = ndtr((middle[:, None] - shifts) / errors) @ self.chances < ndtr(z)
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return (low + high) / 2

    def squared_correlation(self, direction: np.ndarray) -> float:
        """Of the true scores with a unit vector, as expected under the likeliest scale."""
        total, items = 0.0, len(direction)
        for share, step in self.likeliest:
            known = (step.sites.theta[:items] @ direction) ** 2 / step.squares
            # An error along the direction only stretches the scores. Two items have no other direction, and
            # any guess at them would correlate perfectly, so that share earns nothing.
            along = direction @ step.sites.hessian.solve_scores(direction) / step.squares
            total += share * known / max(1 - along * (items - 2) / (items - 1), known, 1e-12)
        return min(max(float(total), 0.0), 1.0)


def learn_scale(model: int, graph: Graph, mean: float, shape: float) -> LearnedScale:
    """The scale has a Gamma prior of this mean and shape."""
    items, start = graph.pairs.items, math.log(mean)

    def sites_at(t: float, near: Sites) -> Sites:
        return propagate(model, near, prior_precision(graph.pairs, math.exp(t)))

    def step_at(t: float, near: Sites) -> _Step:
        sites = sites_at(t, near)
        variance = max(_total_variance(sites.hessian), 1e-300)
        squares = sites.theta[:items] @ sites.theta[:items] + variance
        return _Step(t, sites, variance, squares, squares * math.exp(-2 * t) - (items - graph.groups))

    def log_prior(t: np.ndarray | float) -> np.ndarray:
        return shape * (t - start - np.exp(t - start))

    steps = [step_at(start, Sites.of_laplace(model, graph, mean))]
    for direction in (1, -1):
        steps.reverse()
        for _ in range(_MOST_STEPS):
            t, slopes = np.array([(step.t, step.slope) for step in steps]).T
            heights = _integral(t, slopes) + log_prior(t)
            if heights[-1] < heights.max() - _NEGLIGIBLE and (direction > 0 or len(steps) > 3):
                break
            steps.append(step_at(steps[-1].t + direction * _STEP, steps[-1].sites))
    steps.reverse()

    basis = _cubic_basis(len(steps))
    t, slopes = (basis @ np.array([(step.t, step.slope) for step in steps])).T
    # Below the first step the evidence is taken as linear in s^2, as it is wherever that matters.
    log_evidence = _integral(t, slopes) + max(slopes[0], -2 * _NEGLIGIBLE) / 2
    heights = log_evidence + log_prior(t)
    density = np.exp(heights - heights.max())
    chances, scales = density / density.sum(), np.exp(t)
    cumulative, best, gain = chances.cumsum(), log_evidence.argmax(), max(float(log_evidence.max()), 0.0)
    low, high = np.interp([0.025, 0.975], cumulative, scales).tolist()
    first, last = np.searchsorted(cumulative, [1e-4, 1 - 1e-4]).tolist()
    kept = np.linspace(first, last, _SCALES).round().astype(int)
    mixed = chances[kept] * np.gradient(kept) if last > first else np.ones(_SCALES)
    mixed /= mixed.sum()
    means = np.array([step.sites.theta for step in steps]).T @ basis[kept].T
    variances = np.exp(basis[kept] @ np.log([step.variance for step in steps]))
    typical = float(np.interp(variances @ mixed, np.maximum.accumulate(variances), t[kept]))
    return LearnedScale(
        means @ mixed,
        sites_at(typical, min(steps, key=lambda step: abs(step.t - typical)).sites),
        mixed,
        means - (means @ mixed)[:, None],
        variances / (variances @ mixed),
        {"mean": float(chances @ scales), "low": low, "high": high},
        gain,
        [(share, step) for share, step in zip(basis[best], steps, strict=True) if share and gain],
    )


def _total_variance(hessian: Hessian) -> float:
    if hessian.items <= _MOST_EXACT_ITEMS or hessian.graph.band is not None:
        return float(Laplace(hessian).variances.values.sum())
    # The same draws at every scale keep the slope smooth. Their errors cancel over so many items.
    estimates = model_variances(hessian, np.random.default_rng(0))
    return float([next(estimates) for _ in range(2)][-1].values.sum())


def _integral(t: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    return np.append(0.0, np.cumsum(np.diff(t) * (slopes[1:] + slopes[:-1]) / 2))


def _cubic_basis(steps: int) -> np.ndarray:
    """The matrix that takes values at the steps to the points between, by cubics through four each."""
    at = np.linspace(0, steps - 1, (steps - 1) * _POINTS + 1)
    first = np.clip(at.astype(int) - 1, 0, steps - 4)
    basis = np.zeros((len(at), steps))
    lagrange = np.vander(at - first, 4) @ np.linalg.inv(np.vander(np.arange(4.0)))
    np.put_along_axis(basis, first[:, None] + np.arange(4), lagrange, 1)
    return basis
