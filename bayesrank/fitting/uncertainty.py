"""The covariance of an estimate: the inverse Fisher information, or a sandwich over clusters of rows.

Scores are centred within their group, so nothing depends on a reference item.
"""

import math
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from bayesrank.data.table import Labels
from bayesrank.errors import InputError
from bayesrank.fitting.estimate import Estimate
from bayesrank.fitting.laplacian import Banded, Iterative, dense_inverse
from bayesrank.fitting.likelihood import Curvature, chances, information

MOST_ITEMS_IN_MATRIX = 8000
ITEMS_ALWAYS_EXACT = 1000
FEWEST_CLUSTERS = 5
_ITEMS_EXACT_IF_NEEDED = 3000
_AIMED_ERROR = 0.01
_BATCH, _MOST_DRAWS = 4, 256
_DRAWS_TIMES_PAIRS = 5e7


class Variances(NamedTuple):
    """``error`` is the typical relative error of the standard errors, from so many ``draws``; 0 if exact."""

    values: np.ndarray
    error: float = 0.0
    draws: int = 0


class Uncertainty:
    def __init__(self, estimate: Estimate, clusters: Labels | None, exact: bool, seed: int) -> None:
        self.estimate, self.clusters, self.exact, self.seed = estimate, clusters, exact, seed
        self.graph, model, self.precision = estimate.objective
        self.items = self.graph.pairs.items
        self.weights = information(model, self.graph.pairs, estimate.theta)
        self.curvature = Curvature(self.graph, self.weights, self.precision)

    @property
    def has_matrix(self) -> bool:
        """Whether the whole covariance matrix is cheap enough to use without being asked for."""
        return self.items <= (MOST_ITEMS_IN_MATRIX if self.exact else ITEMS_ALWAYS_EXACT)

    @cached_property
    def cluster_count(self) -> int:
        return 0 if self.clusters is None else int(np.count_nonzero(np.bincount(self.clusters.codes)))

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
        if self.graph.band is not None and self.clusters is None:
            solver = self.curvature.scores
            if not isinstance(solver, Banded):
                solver = Banded(self.graph, self.weights, self.precision[: self.items])
            return Variances(self._with_order_effect(np.maximum(solver.variances(), 0)))
        if not self.has_matrix:
            if self.exact or 0 < self.cluster_count <= self._root.shape[1] <= _MOST_DRAWS // 4:
                return Variances(self._by_columns())
            sampled = self._sampled()
            if sampled is not None:
                return sampled
            if self.graph.band is not None and self.clusters is None:
                return self.variances
        return Variances(np.maximum(self.covariance.diagonal()[: self.items], 0))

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

    def _sampled(self) -> Variances | None:
        """Variances from draws of the error, or None if an exact method turns out to be the better buy.

        An item's variance given all others is known, so only the rest is estimated (Siden et al., 2018).
        In a well-mixed graph that rest is small, and a few draws give three digits.
        """
        generator = np.random.default_rng(self.seed)
        graph, ridge = self.graph, self.precision[: self.items]
        solver = Iterative(graph, self.weights, ridge, 1e-6)
        size = np.bincount(graph.group)[graph.group]
        known = np.zeros(self.items)
        if self.clusters is None:
            # Centring takes 1 / size of an item's own error away again.
            known = self._with_order_effect(solver.scale * (1 - 1 / size) ** 2)
        squares, draws = np.zeros(self.items), 0
        most = np.clip(_DRAWS_TIMES_PAIRS / len(self.weights), 32, _MOST_DRAWS)
        while True:
            squares += (self._draws(generator, solver, size) ** 2).sum(axis=1)
            draws += _BATCH
            values = known + squares / draws
            error = float(np.sqrt(np.mean((squares / draws / np.maximum(values, 1e-300)) ** 2) / (2 * draws)))
            if graph.band is not None and self.clusters is None:
                return None
            if error > 2 * _AIMED_ERROR and self.items <= _ITEMS_EXACT_IF_NEEDED:
                return None
            if error <= _AIMED_ERROR or draws >= most:
                return Variances(values, error, draws)

    def _draws(self, generator: np.random.Generator, solver: Iterative, size: np.ndarray) -> np.ndarray:
        """Draws of each centred score's error; without clusters, of its mean given the other scores."""
        if self.clusters is not None:
            noise = _signs(generator, (self._root.shape[1], _BATCH))
            return self.curvature.solve(self._root @ noise)[: self.items]
        spread = np.sqrt(self.weights)
        gradient = np.column_stack(
            [self.graph.at_ends(spread * _signs(generator, spread.shape), -1.0) for _ in range(_BATCH)]
        )
        gradient += np.sqrt(solver.diagonal)[:, None] * _signs(generator, gradient.shape)
        error = solver.solve(gradient)
        return error - (solver.scale * (1 - 1 / size))[:, None] * gradient

    @cached_property
    def thin_items(self) -> np.ndarray:
        """Which items occur in too few clusters for those to show their spread."""
        assert self.clusters is not None
        rows, codes = self.estimate.comparisons, self.clusters.codes
        from scipy.sparse import csr_array

        seen = csr_array(
            (np.ones(2 * len(rows), bool), (np.append(rows.left, rows.right), np.tile(codes, 2))),
            (self.items, len(self.clusters.names)),
        )
        return np.diff(seen.indptr) < FEWEST_CLUSTERS

    @cached_property
    def _root(self) -> Any:
        """A sparse R such that R R' is the covariance of the gradient, with a column for each cluster.

        Residuals sum to zero at the fit, so they would show no spread at all for an item seen in one
        cluster, or one that never lost. The pairs of such items add their model-based variance.
        """
        from scipy.sparse import csc_array, diags_array, hstack

        assert self.clusters is not None
        estimate, rows, pairs = self.estimate, self.estimate.comparisons, self.graph.pairs
        size = len(self.precision)

        def spread(
            one: np.ndarray, two: np.ndarray, order: np.ndarray, values: np.ndarray, column: np.ndarray
        ) -> Any:
            parts = [(one, values), (two, -values), (np.full(len(one), self.items), values * order)]
            where, entries = map(np.concatenate, zip(*parts[: 2 + estimate.has_order_effect], strict=True))
            columns = np.tile(column, 2 + estimate.has_order_effect)
            return csc_array((entries, (where, columns)), (size, column.max(initial=-1) + 1))

        at_fit = chances(estimate.objective.model, estimate.row_differences())
        pull = rows.weight * at_fit.pull(rows.share, 1 - rows.share)
        pull *= np.sqrt(self.cluster_count / max(self.cluster_count - 1, 1))
        unsure = (
            self.thin_items[pairs.first] | self.thin_items[pairs.second] | (estimate.order == "unbounded")
        )
        if estimate.component is not None:
            unsure |= estimate.component[pairs.first] != estimate.component[pairs.second]
        own = np.sqrt(self.weights[unsure])
        blocks = [
            spread(rows.left, rows.right, rows.ordered, pull, self.clusters.codes),
            spread(pairs.first[unsure], pairs.second[unsure], pairs.order[unsure], own, np.arange(len(own))),
            diags_array(np.sqrt(self.precision), format="csc"),
        ]
        root = hstack(blocks, format="csc")
        return root[:, np.diff(root.indptr) > 0]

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


def _signs(generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return 2 * generator.integers(0, 2, shape, np.bool_).view(np.int8) - 1
