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
from bayesrank.model.pairs import Pairs, gain
from bayesrank.numerics import elimination, sparsified
from bayesrank.numerics.jit import lean_kernel, summing_kernel

_STEPS = 25, 60, 2000  # of conjugate gradients: before a band is sought, before preconditioning, and at most
_UNROLLED = 7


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
    def border(self) -> np.ndarray:
        """The effects' columns of X' W X."""
        out = np.zeros((self.items + self.pairs.effects, self.pairs.effects))
        _add_border(self.pairs, self.weights, (0.0,) * min(self.pairs.effects, _UNROLLED), out)
        out[self.items :] += np.tril(out[self.items :], -1).T
        return out

    @cached_property
    def _border(self) -> tuple[np.ndarray, np.ndarray]:
        """How all parameters follow a unit of each effect, and the Schur complement of the scores."""
        across, own = self.border[: self.items].T, self.border[self.items :]
        yielding = np.array([self.solve_scores(row) for row in across]).T
        own = own + np.diag(self.diagonal[self.items :])
        return np.vstack([-yielding, np.eye(len(own))]), own - across @ yielding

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


@summing_kernel
def _add_border(pairs: Pairs, weights: np.ndarray, few: tuple[float, ...], out: np.ndarray) -> None:
    """The length of ``few`` is known when this is compiled, so that loops over few effects are unrolled."""
    effects = len(few) if len(few) < _UNROLLED else pairs.covariates.shape[1]
    for row in range(len(weights)):
        first, second, link = pairs.first[row], pairs.second[row], gain(pairs.gains, row)
        for one in range(effects):
            part = weights[row] * pairs.covariates[row, one]
            out[first, one] += link * part
            out[second, one] -= link * part
            for other in range(one + 1):
                out[np.uint64(pairs.items + one), other] += part * pairs.covariates[row, other]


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


@lean_kernel
def _subtract_links(first: np.ndarray, second: np.ndarray, weights: np.ndarray, matrix: np.ndarray) -> None:
    for row in range(len(weights)):
        matrix[first[row], second[row]] -= weights[row]


def dense_laplacian(pairs: Pairs, weights: np.ndarray) -> np.ndarray:
    matrix = np.zeros((pairs.items, pairs.items))
    _subtract_links(pairs.first, pairs.second, weights, matrix)
    matrix += matrix.T
    np.fill_diagonal(matrix, -matrix.sum(axis=1))
    return matrix
