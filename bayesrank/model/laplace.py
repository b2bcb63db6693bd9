"""Laplace's approximation: the covariance that a Hessian implies.

Scores are centred within their group, so nothing depends on a reference item.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bayesrank.errors import InputError
from bayesrank.model.draws import Variances, model_variances, own_variances
from bayesrank.model.graph import FEW_ITEMS, Graph
from bayesrank.model.hessian import Hessian, dense_laplacian
from bayesrank.model.pairs import Pairs
from bayesrank.numerics.dense import centre
from bayesrank.numerics.elimination import eliminate, invert
from bayesrank.numerics.jit import lean_kernel

MOST_ITEMS_IN_MATRIX = 8000
ITEMS_ALWAYS_EXACT = 1000

_ITEMS_EXACT_IF_NEEDED = 3000
_AIMED_ERROR = 0.01
_DRAWS = 32, 256
_DRAWS_TIMES_PAIRS = 5e7
_PAIRS_PER_ITEM_IN_BAND = 20


@lean_kernel
def score_covariance(
    pairs: Pairs, weights: np.ndarray, precision: np.ndarray, factor: np.ndarray, out: np.ndarray
) -> None:
    """Of the centred scores, with any effects held fixed. ``factor`` is scratch, as large as ``out``."""
    eliminate(pairs.first, pairs.second, weights, precision, factor)
    invert(factor, out)
    centre(out, factor[0])


def difference_errors(covariance: np.ndarray) -> np.ndarray:
    """The standard error of each pair's difference; never quite zero."""
    own = covariance.diagonal()
    return np.sqrt(np.maximum(own[:, None] + own - 2 * covariance, 1e-200))


class Laplace:
    """``exact`` forbids variances from random draws, which ``seed`` would fix."""

    def __init__(self, hessian: Hessian, exact: bool = False, seed: int = 0) -> None:
        self.hessian, self.exact, self.seed = hessian, exact, seed
        self.graph, self.items = hessian.graph, hessian.items

    @property
    def has_matrix(self) -> bool:
        """Whether the whole covariance matrix is cheap enough to use without being asked for."""
        return self.items <= (MOST_ITEMS_IN_MATRIX if self.exact else ITEMS_ALWAYS_EXACT)

    @cached_property
    def inverse(self) -> np.ndarray:
        """Of the Hessian, for a prior that treats all items alike."""
        if self.items > MOST_ITEMS_IN_MATRIX:
            raise InputError(
                f"A matrix over all items is limited to {MOST_ITEMS_IN_MATRIX:,} of them, not "
                f"{self.items:,}. Ask for single pairs with difference()."
            )
        hessian, pairs = self.hessian, self.graph.pairs
        inverse = _by_lapack(hessian) if self.items > FEW_ITEMS else None
        if inverse is None:
            inverse = np.empty((self.items, self.items))
            score_covariance(pairs, hessian.links, hessian.diagonal, np.empty_like(inverse), inverse)
        if self.graph.groups > 1:
            inverse = _centred(_centred(inverse, self.graph).T, self.graph).T
        if pairs.effects:
            inverse = np.pad(inverse, (0, pairs.effects))
            inverse += hessian.effect_root @ hessian.effect_root.T
        return inverse

    @property
    def covariance(self) -> np.ndarray:
        return self.inverse

    def covariance_with(self, contrast: np.ndarray) -> np.ndarray:
        """Of each parameter with one combination of them."""
        return self.hessian.solve(contrast)

    def variance_of(self, contrast: np.ndarray) -> float:
        """The exact variance of one combination of the parameters, at any size."""
        return float(contrast @ self.hessian.solve(contrast))

    @cached_property
    def variances(self) -> Variances:
        """Of each score: exact where that is cheap or asked for, and otherwise from random draws."""
        if not self.has_matrix and len(self.hessian.weights) < _PAIRS_PER_ITEM_IN_BAND * self.items:
            self.graph.seek_band()
        if not self._is_banded and not self.has_matrix:
            if self._wants_solves:
                return Variances(self._by_solves())
            if (sampled := self._sampled()) is not None:
                return sampled
        if not self._is_banded:
            return Variances(np.maximum(self.covariance.diagonal()[: self.items], 0))
        added = (self.hessian.effect_root[: self.items] ** 2).sum(axis=1)
        return Variances(np.maximum(self.hessian.band_variances(), 0) + added)

    @property
    def gap_variances(self) -> np.ndarray:
        """Of each row's gap of scores. Without the matrix a lower bound, as if all others were known."""
        hessian, (first, second) = self.hessian, self.graph.pairs[1:3]
        if self.has_matrix:
            own = self.inverse.diagonal()
            return np.maximum(own[first] + own[second] - 2 * self.inverse[first, second], 0)
        degree, links = 1 / own_variances(hessian), hessian.links
        one, two = degree[first], degree[second]
        return (one + two - 2 * links) / np.maximum(one * two - links**2, 1e-300)

    @property
    def _is_banded(self) -> bool:
        return self.graph.band is not None

    @property
    def _wants_solves(self) -> bool:
        return self.exact

    def _by_solves(self) -> np.ndarray:
        """Exact variances, one at a time, in little memory."""
        size = len(self.hessian.diagonal)
        return np.array([self.variance_of(np.eye(1, size, item)[0]) for item in range(self.items)])

    def _estimates(self, generator: np.random.Generator) -> Iterator[Variances]:
        return model_variances(self.hessian, generator)

    def _sampled(self) -> Variances | None:
        """Variances from random draws, or None if an exact method turns out to be the better buy."""
        estimates = self._estimates(np.random.default_rng(self.seed))
        most = np.clip(_DRAWS_TIMES_PAIRS / max(len(self.hessian.weights), 1), *_DRAWS)
        while True:
            found = next(estimates)
            if self._is_banded or (found.error > 2 * _AIMED_ERROR and self.items <= _ITEMS_EXACT_IF_NEEDED):
                return None
            if found.error <= _AIMED_ERROR or found.draws >= most:
                return found


def _by_lapack(hessian: Hessian) -> np.ndarray | None:
    """As ``score_covariance``, but quicker on many items. None where uneven weights would cost digits."""
    from scipy.linalg import lapack

    graph, matrix = hessian.graph, dense_laplacian(hessian.pairs, hessian.links)
    degree = matrix.diagonal() + hessian.diagonal[: hessian.items]
    if not hessian.diagonal[0]:
        # Tying down the best-measured item of each group changes nothing once the result is centred.
        order = np.lexsort((degree, graph.group))
        anchors = order[np.bincount(graph.group).cumsum() - 1]
        degree[anchors] = np.where(degree[anchors] > 0, 2 * degree[anchors], 1.0)
    np.fill_diagonal(matrix, degree)
    factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
    if failed or not (factor.diagonal() ** 2 > 1e-9 * degree).all():
        return None
    inverse = lapack.dpotri(factor, overwrite_c=True)[0].T
    inverse += np.tril(inverse, -1).T
    centre(inverse, degree)
    return inverse


def _centred(matrix: np.ndarray, graph: Graph) -> np.ndarray:
    from scipy.sparse import csr_array

    group = graph.group
    matrix -= (csr_array((1 / np.bincount(group)[group], (group, np.arange(len(group))))) @ matrix)[group]
    return matrix
