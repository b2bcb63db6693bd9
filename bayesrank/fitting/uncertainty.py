"""The covariance of an estimate: the inverse Fisher information, or a sandwich over clusters of rows.

Scores are centred within their group, so nothing depends on a reference item.
"""

import math
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from bayesrank.errors import InputError
from bayesrank.fitting.clusters import gradient_root, thin_items
from bayesrank.fitting.draws import Variances, clustered_variances, model_variances
from bayesrank.fitting.estimate import Estimate
from bayesrank.fitting.laplacian import Banded, Iterative, dense_inverse
from bayesrank.fitting.likelihood import Curvature, information

MOST_ITEMS_IN_MATRIX = 8000
ITEMS_ALWAYS_EXACT = 1000

_ITEMS_EXACT_IF_NEEDED = 3000
_AIMED_ERROR = 0.01
_DRAWS = 32, 256
_BATCH, _FEW_COLUMNS, _PAIRS_PER_ITEM_IN_BAND = 8, 64, 20
_DRAWS_TIMES_PAIRS = 5e7


class Uncertainty:
    def __init__(self, estimate: Estimate, clusters: np.ndarray | None, exact: bool, seed: int) -> None:
        self.estimate, self.clusters, self.exact, self.seed = estimate, clusters, exact, seed
        self.graph, model, self.precision, _ = estimate.objective
        self.items = self.graph.pairs.items
        self.weights = information(model, self.graph.pairs, estimate.theta)
        self.curvature = Curvature(self.graph, self.weights, self.precision)

    @property
    def has_matrix(self) -> bool:
        """Whether the whole covariance matrix is cheap enough to use without being asked for."""
        return self.items <= (MOST_ITEMS_IN_MATRIX if self.exact else ITEMS_ALWAYS_EXACT)

    @cached_property
    def cluster_count(self) -> int:
        return 0 if self.clusters is None else int(np.count_nonzero(np.bincount(self.clusters)))

    def critical_value(self, level: float, statements: float = 1, draws: int = 0) -> float:
        """How many standard errors make so many two-sided statements all true (Sidak's inequality)."""
        tail = -math.expm1(math.log(level) / max(statements, 1)) / 2
        freedom = [count for count in (self.cluster_count - 1, draws) if count > 0]
        if not freedom:
            return -NormalDist().inv_cdf(tail)
        from scipy.special import stdtrit

        return -float(stdtrit(min(freedom), tail))

    @cached_property
    def inverse_information(self) -> np.ndarray:
        if self.items > MOST_ITEMS_IN_MATRIX:
            raise InputError(
                f"A matrix over all items is limited to {MOST_ITEMS_IN_MATRIX:,} of them, not "
                f"{self.items:,}. Ask for single pairs with difference()."
            )
        inverse = dense_inverse(self.graph, self.weights, self.precision[: self.items])
        if self.curvature.give is not None:
            inverse = np.pad(inverse, (0, 1))
            inverse += np.outer(self._order_direction, self._order_direction)
        return inverse

    @cached_property
    def _order_direction(self) -> np.ndarray:
        """What the order effect adds to the covariance is this vector's outer product."""
        assert self.curvature.give is not None
        return np.append(-self.curvature.give, 1.0) / np.sqrt(self.curvature.left_over)

    @cached_property
    def covariance(self) -> np.ndarray:
        bread = self.inverse_information
        if self.clusters is None:
            return bread
        root = self._root
        if root.shape[1] <= len(bread):
            influence = root.T @ bread
            return influence.T @ influence
        return bread @ (root @ root.T).toarray() @ bread

    def variance_of(self, contrast: np.ndarray) -> float:
        """The exact variance of one combination of the parameters, at any size."""
        solved = self.curvature.solve(contrast[:, None])[:, 0]
        return float(contrast @ solved if self.clusters is None else np.sum((self._root.T @ solved) ** 2))

    @cached_property
    def variances(self) -> Variances:
        """Of each score: exact where that is cheap or asked for, and otherwise from random draws."""
        if not self.has_matrix and len(self.weights) < _PAIRS_PER_ITEM_IN_BAND * self.items:
            self.graph.seek_band()
        if not self._is_banded and not self.has_matrix:
            if self.exact or (self.clusters is not None and self._root.shape[1] <= _FEW_COLUMNS):
                return Variances(self._by_columns())
            if (sampled := self._sampled()) is not None:
                return sampled
        if not self._is_banded:
            return Variances(np.maximum(self.covariance.diagonal()[: self.items], 0))
        solver = self.curvature.scores
        if not isinstance(solver, Banded):
            solver = Banded(self.graph, self.weights, self.precision[: self.items])
        return Variances(self._with_order_effect(np.maximum(solver.variances(), 0)))

    @property
    def _is_banded(self) -> bool:
        return self.graph.band is not None and self.clusters is None

    def _sampled(self) -> Variances | None:
        """Variances from random draws, or None if an exact method turns out to be the better buy."""
        generator = np.random.default_rng(self.seed)
        solver = Iterative(self.graph, self.weights, self.precision[: self.items], 1e-6)
        if self.clusters is None:
            estimates = model_variances(solver, self._with_order_effect(np.zeros(self.items)), generator)
        else:
            estimates = clustered_variances(self.curvature, solver.scale, self._root, generator)
        most = np.clip(_DRAWS_TIMES_PAIRS / len(self.weights), *_DRAWS)
        while True:
            found = next(estimates)
            if self._is_banded or (found.error > 2 * _AIMED_ERROR and self.items <= _ITEMS_EXACT_IF_NEEDED):
                return None
            if found.error <= _AIMED_ERROR or found.draws >= most:
                return found

    def _with_order_effect(self, variances: np.ndarray) -> np.ndarray:
        return variances if self.curvature.give is None else variances + self._order_direction[:-1] ** 2

    def _by_columns(self) -> np.ndarray:
        """Exact variances, a few columns at a time, in little memory."""
        size = len(self.precision)
        total = np.zeros(size)
        narrow = self.clusters is not None and self._root.shape[1] < size
        for start in range(0, self._root.shape[1] if narrow else size, _BATCH):
            if narrow:
                total += (self.curvature.solve(self._root[:, start : start + _BATCH].toarray()) ** 2).sum(
                    axis=1
                )
                continue
            solved = self.curvature.solve(np.eye(size, min(_BATCH, size - start), -start))
            own = (
                solved[start:].diagonal()
                if self.clusters is None
                else ((self._root.T @ solved) ** 2).sum(axis=0)
            )
            total[start : start + _BATCH] = own
        return total[: self.items]

    @cached_property
    def thin_items(self) -> np.ndarray:
        assert self.clusters is not None
        return thin_items(self.estimate.comparisons, self.clusters)

    @cached_property
    def _root(self) -> Any:
        assert self.clusters is not None
        return gradient_root(self.estimate, self.clusters, self.thin_items, self.weights)

    def rank_intervals(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """The best and worst rank of each item in its group, all true at once with at least this chance.

        An item is ranked below another only if simultaneous intervals for all differences say so. Without
        the covariance matrix, simultaneous intervals for the scores must fail to overlap, a stricter test.
        """
        scores, group = self.estimate.scores, self.graph.group
        size = np.bincount(group)
        above, below = np.zeros((2, self.items), np.int64)
        if self.has_matrix:
            critical = self.critical_value(level, (size * (size - 1) / 2).sum())
            covariance = self.covariance[: self.items, : self.items]
            own = covariance.diagonal()
            for start in range(0, self.items, 256):
                rows = slice(start, start + 256)
                margin = critical * np.sqrt(np.maximum(own[rows, None] + own - 2 * covariance[rows], 0))
                beats = (scores[rows, None] - scores > margin + 1e-9) & (group[rows, None] == group)
                below[rows] = beats.sum(axis=1)
                above += beats.sum(axis=0)
        else:
            variances = self.variances
            # Draws that leave a relative error e are worth 1 / (2 e^2) degrees of freedom.
            freedom = int(0.5 / variances.error**2) if variances.error else 0
            margin = self.critical_value(level, self.items, freedom) * np.sqrt(variances.values)
            for members in np.split(np.argsort(group, kind="stable"), size.cumsum()[:-1]):
                low, high = scores[members] - margin[members], scores[members] + margin[members]
                above[members] = len(members) - np.searchsorted(np.sort(low), high, "right")
                below[members] = np.searchsorted(np.sort(high), low, "left")
        return 1 + above, size[group] - below
