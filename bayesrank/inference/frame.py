"""Coordinates z that the Laplace approximation makes standard normal, whatever the prior's scale s:

    own = U (sd z + b sd^2),    sd = (lambda + 1 / s^2)^(-1/2),

where U diag(lambda) U' is the likelihood's Hessian and b its linear term. That removes both the correlations
and the funnel of a learned scale. On a large, well-mixed graph the Hessian's diagonal does nearly as well,
and U is the identity. The approximation only guides the samplers, whose density is exact.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg, eigsh
from scipy.special import softmax

from bayesrank.inference.target import Target
from bayesrank.model.graph import Graph
from bayesrank.model.propagation import Sites
from bayesrank.model.scale import learn_scale
from bayesrank.priors import DEFAULT_PRIOR, Normal

_ALWAYS_DENSE, _MOST_DENSE = 100, 500  # items
_WELL_MIXED = 2.0  # the ``longest`` that the diagonal may leave


class Frame(NamedTuple):
    """U, its transpose, lambda and b. ``pin`` is a precision on the mean score where nothing informs it.

    The effects start from ``origin``. A unit of each of their coordinates adds a row of ``root`` to them, and
    a row of ``coupling`` to b. ``growth`` has the centre and the sd of log(s / ``scale``), whose prior has
    this ``shape``. ``judge_errors`` are the sds of the reliabilities, and ``longest`` the greatest sd of any
    direction in z. ``by_item`` and ``loadings`` (effects by items) are the target's, or empty.
    """

    basis: np.ndarray
    transpose: np.ndarray
    curvature: np.ndarray
    linear: np.ndarray
    pin: float
    origin: np.ndarray
    root: np.ndarray
    coupling: np.ndarray
    scale: float
    shape: float
    growth: np.ndarray
    judge_errors: np.ndarray
    longest: float
    by_item: np.ndarray
    loadings: np.ndarray

    @property
    def size(self) -> int:
        """Of a point: z, the effects, the judges and their common shift, and a learned scale."""
        judges = len(self.judge_errors)
        return len(self.linear) + len(self.root) + judges + (judges > 0) + bool(self.growth[1])


def _sites(target: Target) -> Sites:
    pairs, loadings = target.pairs, target.loadings
    if loadings is not None:
        gaps = pairs.gained((loadings[pairs.first] - loadings[pairs.second]).T).T
        pairs = pairs._replace(covariates=np.ascontiguousarray(pairs.covariates + gaps))
    prior = target.prior if target.by_item is None else DEFAULT_PRIOR
    assert isinstance(prior, Normal)
    if prior.learned:
        return learn_scale(target.model, Graph(pairs), prior.scale, prior.shape).sites
    return Sites.of_laplace(target.model, Graph(pairs), prior.scale)


def laplace_frame(target: Target) -> Frame:
    prior, pairs, items, sites = target.prior, target.pairs, target.items, _sites(target)
    assert isinstance(prior, Normal)
    hessian, precision = sites.hessian, float(sites.hessian.diagonal[0])
    # The parameters' mean, and how they follow each of the effects' coordinates.
    own, effects = np.hsplit(np.vstack([sites.theta, hessian.effect_root.T]), [items])
    judge_errors = np.zeros(0)
    if panel := target.panel:
        scores = own[0] if target.loadings is None else own[0] + target.loadings @ effects[0]
        told = np.bincount(panel.judge, hessian.weights * (scores[pairs.first] - scores[pairs.second]) ** 2)
        judge_errors = (told[: len(panel.fitted)] + panel.spread**-2) ** -0.5

    links = sparse.csr_array((hessian.links, (pairs.first, pairs.second)), (items, items))
    laplacian = sparse.diags_array(pairs.by_item(hessian.links)) - links - links.T
    pin = float(np.median(laplacian.diagonal()))
    if target.by_item is not None:
        mean, factor = target.by_item
        pulls = own @ laplacian + precision * own
        pulls[0] -= laplacian @ mean
        laplacian = laplacian * factor * factor[:, None]
        pin, precision = 0.0, prior.scale**-2
        system = sparse.csr_array(laplacian + precision * sparse.eye_array(items))
        inverse = sparse.diags_array(1 / system.diagonal())
        own = np.array([cg(system, factor * pull, rtol=1e-8, M=inverse)[0] for pull in pulls])

    curvature, basis = laplacian.diagonal(), np.zeros((0, 0))
    longest = _longest(laplacian, pin, precision) if items > _ALWAYS_DENSE else np.inf
    if items <= _MOST_DENSE and longest > _WELL_MIXED:
        curvature, basis = np.linalg.eigh(laplacian.toarray() + pin / items)
        curvature, own, longest = np.maximum(curvature, 0), own @ basis, 1.0
    linear = np.ascontiguousarray((curvature + precision) * own)
    return Frame(
        basis.copy(),
        basis.T.copy(),
        np.array(curvature, float),
        linear[0],
        pin,
        effects[0].copy(),
        effects[1:].copy(),
        linear[1:],
        prior.scale,
        float(prior.shape),
        _growth(prior, curvature, linear[0], pin) if prior.learned else np.zeros(2),
        judge_errors,
        longest,
        np.zeros((0, items)) if target.by_item is None else target.by_item,
        np.zeros((0, items)) if target.loadings is None else target.loadings.T.copy(),
    )


def _longest(laplacian: sparse.sparray, pin: float, precision: float) -> float:
    sd = (laplacian.diagonal() + precision) ** -0.5

    def whitened(z: np.ndarray) -> np.ndarray:
        x = sd * z
        return sd * (laplacian @ x + precision * x + pin * x.mean()) + 0.01 * z  # the floor bounds the work

    start = np.random.default_rng(0).normal(size=len(sd))
    operator = LinearOperator(laplacian.shape, whitened, dtype=float)
    return float(eigsh(operator, 1, which="SA", v0=start, tol=0.1)[0][0] ** -0.5)


def _growth(prior: Normal, curvature: np.ndarray, linear: np.ndarray, pin: float) -> np.ndarray:
    """The mean and sd of log(s / scale) under the approximation, on a wide grid and then a close one."""
    mean, sd = 0.0, 2.0
    for _ in range(2):
        t = mean + sd * np.linspace(-6, 6, 61)
        precision = np.exp(-2 * t) / prior.scale**2
        total = curvature + precision[:, None]
        evidence = (linear**2 / total + np.log(precision[:, None] / total)).sum(1) + np.log1p(pin / precision)
        weights = softmax(evidence / 2 + prior.shape * (t - np.exp(t)))
        mean = weights @ t
        sd = np.sqrt(weights @ (t - mean) ** 2 + (t[1] - t[0]) ** 2 / 12)
    return np.array([mean, sd])
