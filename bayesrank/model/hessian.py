"""Solve with the Hessian X' W X + D: a weighted Laplacian for the scores, with a border for the effects.

The solution minimises x'Hx / 2 - b'x over the x whose scores sum to zero in each group. Few items, or a long
thin graph, take elimination. A well-mixed graph, on which that would fill in, takes conjugate gradients,
which need few steps there. Any other, such as a tree or a grid, takes them with an approximate elimination
as the preconditioner.
"""

from functools import cached_property

import numpy as np

from bayesrank.errors import ConvergenceError
from bayesrank.model.conjugate import SCRATCH, ZeroSums, conjugate_gradients
from bayesrank.model.graph import Graph
from bayesrank.model.pairs import Pairs
from bayesrank.numerics import elimination, sparsified
from bayesrank.numerics.jit import lean_kernel

_STEPS = 25, 60, 2000  # of conjugate gradients: before a band is sought, before preconditioning, and at most


class Hessian:
    """``weights`` is each row's curvature, and ``diagonal`` each parameter's own, such as its prior's."""

    def __init__(
        self, graph: Graph, weights: np.ndarray, diagonal: np.ndarray, tolerance: float = 1e-10
    ) -> None:
        self.graph, self.weights, self.diagonal, self.tolerance = graph, weights, diagonal, tolerance
        self.pairs, self.items = graph.pairs, graph.pairs.items
        self.links = self.pairs.gained(weights, 2)  # the Laplacian's weights

    def solve(self, vector: np.ndarray) -> np.ndarray:
        if (x := self._iterate(self.pairs, vector)) is not None:
            return x
        scores = self.solve_scores(vector[: self.items])
        if not self.pairs.effects:
            return scores
        return np.append(scores, np.zeros(self.pairs.effects)) + self.effect_root @ (
            vector @ self.effect_root
        )

    def solve_scores(self, vector: np.ndarray) -> np.ndarray:
        """With the effects held fixed."""
        if self.graph.band is None and (x := self._iterate(self.pairs.without_effects(), vector)) is not None:
            return x
        graph, band = self.graph, self.graph.band
        assert band is not None
        x = vector.take(band.order)
        _solve_in_band(self._factor, x, graph.ones, self._slack, band.group, graph.sums)
        return x.take(band.position)

    @cached_property
    def _border(self) -> tuple[np.ndarray, np.ndarray]:
        """How all parameters follow a unit of each effect, and the Schur complement of the scores."""
        pairs, items = self.pairs, self.items
        border = np.array([pairs.by_parameter(self.weights * column) for column in pairs.covariates.T])
        yielding = np.array([self.solve_scores(row[:items]) for row in border]).T
        own = border[:, items:] + np.diag(self.diagonal[items:])
        return np.vstack([-yielding, np.eye(pairs.effects)]), own - border[:, :items] @ yielding

    @property
    def effect_information(self) -> np.ndarray:
        """What the data and the prior tell of the effects, once the scores have explained what they can."""
        return self._border[1]

    @cached_property
    def effect_root(self) -> np.ndarray:
        """R such that R R' is what the effects' uncertainty adds to the inverse."""
        if not self.pairs.effects:
            return np.zeros((self.items, 0))
        values, vectors = np.linalg.eigh(self.effect_information)
        return self._border[0] @ vectors / np.sqrt(np.maximum(values, 1e-300))

    def band_variances(self) -> np.ndarray:
        """The diagonal of the inverse with the effects held fixed, for a D that treats all items alike."""
        band = self.graph.band
        assert band is not None
        inverse = np.empty((self.items, 2 * band.width - 1 + (2 * band.width - 1 == self.items)))
        elimination.invert(self._factor, inverse)
        part = 1 / np.bincount(band.group)[band.group]
        mean = self._substituted(part)
        centred = inverse[:, band.width - 1] - 2 * mean + np.bincount(band.group, mean * part)[band.group]
        return centred[band.position]

    @cached_property
    def _factor(self) -> np.ndarray:
        band = self.graph.band
        assert band is not None
        factor = np.empty((self.items, band.width))
        elimination.eliminate(band.first, band.second, self.links, self.diagonal.take(band.order), factor)
        return factor

    def _substituted(self, vector: np.ndarray) -> np.ndarray:
        x = vector.copy()
        elimination.substitute(self._factor, x)
        return x

    @cached_property
    def _slack(self) -> np.ndarray:
        """The direction in which the sum of a group is cheapest to change."""
        return self._substituted(self.graph.ones) if self.diagonal[0] else self.graph.ones

    @cached_property
    def _preconditioner(self) -> tuple[sparsified.Factor, np.ndarray]:
        factor = sparsified.factorise(*self.pairs[1:3], self.links, self.diagonal[: self.items])
        slack = self.graph.ones.copy()
        if self.diagonal[0]:
            sparsified.substitute(factor, slack)
        return factor, slack

    def _iterate(self, pairs: Pairs, vector: np.ndarray) -> np.ndarray | None:
        """None where the graph is a band. What proves too slow on a graph is not tried on it again."""
        graph = self.graph
        while graph.band is None:
            x, work = np.empty(len(vector)), np.empty((SCRATCH, len(vector)))
            last = graph.setbacks == len(_STEPS) - 1
            factor, slack = self._preconditioner if last else (None, graph.ones)
            zero_sums, steps = ZeroSums(graph.group, graph.sums, graph.ones, slack), _STEPS[graph.setbacks]
            system = pairs, self.weights, self.diagonal, np.ascontiguousarray(vector)
            if conjugate_gradients(*system, x, work, self.tolerance, steps, zero_sums, factor):
                return x
            if last:
                raise ConvergenceError(
                    "The comparison graph is too unevenly weighted to solve. Even out the weights, or give "
                    "a prior."
                )
            graph.setbacks += 1
            graph.seek_band()
        return None


@lean_kernel
def _solve_in_band(
    factor: np.ndarray,
    x: np.ndarray,
    ones: np.ndarray,
    slack: np.ndarray,
    group: np.ndarray,
    sums: np.ndarray,
) -> None:
    elimination.level(x, ones, group, sums)
    elimination.substitute(factor, x)
    elimination.level(x, slack, group, sums)


def dense_laplacian(pairs: Pairs, weights: np.ndarray) -> np.ndarray:
    matrix = np.zeros((pairs.items, pairs.items))
    np.subtract.at(matrix, (pairs.first, pairs.second), weights)
    np.subtract.at(matrix, (pairs.second, pairs.first), weights)
    np.fill_diagonal(matrix, -matrix.sum(axis=1))
    return matrix
