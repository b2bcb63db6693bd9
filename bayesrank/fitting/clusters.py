"""Sandwich errors, for rows that depend on each other within clusters."""

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from bayesrank.data.table import Labels
from bayesrank.fitting.estimate import Estimate
from bayesrank.model.draws import BATCH, Variances, own_variances, signs
from bayesrank.model.laplace import Laplace
from bayesrank.model.likelihood import derivatives
from bayesrank.model.pairs import Pairs

FEWEST_CLUSTERS = 5
_FEW_COLUMNS = 64


def _incidence(shape: tuple[int, int], rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> Any:
    from scipy.sparse import csc_array

    return csc_array(
        (values, (rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False))), shape
    )


def cluster_codes(labels: Labels) -> np.ndarray:
    """Each row's cluster. Rows with an empty cell are not known to share anything, so each has its own."""
    empty = labels.holds("")
    return np.where(empty, len(labels.names) - 1 + empty.cumsum(), labels.codes)


class Sandwich(Laplace):
    """The inverse Hessian on both sides of the gradient's covariance from one cluster to the next."""

    def __init__(self, estimate: Estimate, clusters: np.ndarray, exact: bool, seed: int) -> None:
        super().__init__(estimate.hessian, exact, seed)
        self.estimate, self.clusters = estimate, clusters
        self.count = int(np.count_nonzero(np.bincount(clusters)))

    @cached_property
    def thin_items(self) -> np.ndarray:
        """Which items occur in too few clusters for those to show their spread."""
        rows, clusters = self.estimate.comparisons, self.clusters
        shape, marks = (self.items, clusters.max() + 1), np.ones(len(rows), bool)
        seen = _incidence(shape, rows.left, clusters, marks) + _incidence(shape, rows.right, clusters, marks)
        return np.bincount(seen.indices, minlength=self.items) < FEWEST_CLUSTERS

    @cached_property
    def _root(self) -> Any:
        """A sparse R such that R R' is the covariance of the gradient, with a column for each cluster.

        Residuals sum to zero at the fit, so they would show no spread at all for an item seen in one cluster,
        or one that never lost. The pairs of such items add their model-based variance, as does any prior.
        """
        from scipy.sparse import diags_array, hstack

        fit, rows, pairs = self.estimate, self.estimate.by_row, self.graph.pairs

        def spread(some: Pairs, values: np.ndarray, column: np.ndarray) -> Any:
            shape, ends = (len(fit.theta), column.max(initial=-1) + 1), some.gained(values)
            block = _incidence(shape, some.first, column, ends) - _incidence(shape, some.second, column, ends)
            for effect in range(pairs.effects):
                totals = np.bincount(column, values * some.covariates[:, effect], shape[1])
                block += _incidence(
                    shape, np.full(shape[1], self.items + effect), np.arange(shape[1]), totals
                )
            return block

        pull = derivatives(fit.model, rows, fit.theta)[0] * np.sqrt(self.count / max(self.count - 1, 1))
        pull /= fit.dispersion if fit.learned else 1  # as the Hessian is
        unsure = self.thin_items[pairs.first] | self.thin_items[pairs.second] | bool(fit.unbounded)
        unsure[len(fit.pairs.wins) :] = True  # virtual ties
        if fit.component is not None:
            unsure |= fit.component[pairs.first] != fit.component[pairs.second]
        if pairs.ties is not None:
            unsure[2 * pairs.ties] = unsure.all()  # the threshold's own row, which is no item's
        some, own = pairs.take(unsure), np.sqrt(self.hessian.weights[unsure])
        blocks = [
            spread(rows, pull, np.resize(self.clusters, len(pull))),
            spread(some, own, np.arange(len(own))),
            diags_array(np.sqrt(self.hessian.diagonal), format="csc"),
        ]
        return hstack([block[:, np.diff(block.indptr) > 0] for block in blocks], format="csc")

    @cached_property
    def covariance(self) -> np.ndarray:
        bread, root = self.inverse, self._root
        if root.shape[1] <= len(bread):
            influence = root.T @ bread
            return influence.T @ influence
        return bread @ (root @ root.T).toarray() @ bread

    def covariance_with(self, contrast: np.ndarray) -> np.ndarray:
        return self.hessian.solve(self._root @ (self._root.T @ self.hessian.solve(contrast)))

    def variance_of(self, contrast: np.ndarray) -> float:
        return float(np.sum((self._root.T @ self.hessian.solve(contrast)) ** 2))

    @property
    def _is_banded(self) -> bool:
        return False

    @property
    def _wants_solves(self) -> bool:
        return self.exact or self._root.shape[1] <= _FEW_COLUMNS

    def _by_solves(self) -> np.ndarray:
        size, columns = self._root.shape
        if columns >= size:
            return super()._by_solves()
        solved = (self.hessian.solve(self._root[:, [at]].toarray()[:, 0]) for at in range(columns))
        return sum((column[: self.items] ** 2 for column in solved), np.zeros(self.items))

    def _estimates(self, generator: np.random.Generator) -> Iterator[Variances]:
        """As ``model_variances``. Where the known part dominates, draws give just its ratio to the whole."""
        items, root, scale = self.items, self._root, own_variances(self.hessian)
        known = scale**2 * np.bincount(root.indices, root.data**2, root.shape[0])[:items]
        whole, own, rest = np.full((3, items), 1e-300)
        for draws in itertools.count(BATCH, BATCH):
            for gradient in (root @ signs(generator, root.shape[1], BATCH)).T:
                error, own_error = self.hessian.solve(gradient)[:items], scale * gradient[:items]
                whole += error**2
                own += own_error**2
                rest += (error - own_error) ** 2
            dominates = rest < own / 2
            values = np.where(dominates, known * whole / np.maximum(own, rest), whole / draws)
            squared_error = np.where(dominates, rest / np.maximum(own, rest), 0.5) / draws
            yield Variances(values, float(np.sqrt(squared_error.mean())), draws)
