"""Solve with the weighted Laplacian of the comparison graph, by the method that suits its shape.

Every solver minimises x'(L + D)x / 2 - b'x over the x that sum to zero in each group of items that met,
for each column b. Few items, or a long thin graph, take elimination. A well-mixed graph, on which that
would fill in, takes conjugate gradients, which need few steps there.
"""

from functools import cached_property

import numpy as np

from bayesrank.data.pairs import Pairs
from bayesrank.errors import ConvergenceError
from bayesrank.fitting import elimination
from bayesrank.fitting.elimination import BLOCK

_FEW_ITEMS = 120
_STEPS_BEFORE_SEEKING_BAND = 25
_STEPS_BEFORE_FULL_BAND, _MOST_ITEMS_IN_FULL_BAND = 500, 3000
_BAND_WORK_PER_PAIR = 2000


class Graph:
    """The pairs, each item's group, and once one is known, an order in which the graph is a narrow band."""

    def __init__(self, pairs: Pairs, group: np.ndarray, groups: int) -> None:
        self.pairs, self.group, self.groups = pairs, group, groups
        self.ones = np.ones(pairs.items)
        self.band: tuple[np.ndarray, int] | None = None
        self.reordered = False
        if pairs.items <= _FEW_ITEMS:
            self.take_full_band()

    def take_full_band(self) -> None:
        self.band = np.arange(self.pairs.items), self.pairs.items

    def seek_band(self) -> None:
        if self.band is None and self._narrow_band is not None:
            self.band, self.reordered = self._narrow_band, True

    @cached_property
    def _narrow_band(self) -> tuple[np.ndarray, int] | None:
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        items, first, second = self.pairs[:3]
        links = csr_array(
            (np.ones(len(first), bool), (first.view(np.int32), second.view(np.int32))), (items, items)
        )
        position = np.argsort(reverse_cuthill_mckee(links))
        width = int(np.abs(position[first] - position[second]).max()) + 1
        return (position, width) if items * width**2 <= _BAND_WORK_PER_PAIR * len(first) else None

    def levelled(self, x: np.ndarray, along: np.ndarray | None = None) -> np.ndarray:
        """``x``, changed in place so that each column sums to zero in each group."""
        elimination.level(x, self.ones if along is None else along, self.group, np.empty((self.groups, 2)))
        return x

    def at_ends(self, values: np.ndarray, sign: float = 1.0) -> np.ndarray:
        """For each item, the sum of its pairs' values, times ``sign`` where it is the second."""
        out = np.zeros(self.pairs.items)
        elimination.add_at_ends(self.pairs.first, self.pairs.second, values, sign, out)
        return out

    def solver(self, weights: np.ndarray, diagonal: np.ndarray, tolerance: float = 1e-10) -> "Solver":
        if self.band is None:
            return Iterative(self, weights, diagonal, tolerance)
        return Banded(self, weights, diagonal)


class Banded:
    def __init__(self, graph: Graph, weights: np.ndarray, diagonal: np.ndarray) -> None:
        assert graph.band is not None
        self.graph = graph
        self.position, width = graph.band
        self.factor = np.zeros((graph.pairs.items, width))
        elimination.eliminate(
            graph.pairs.first, graph.pairs.second, weights, diagonal, self.position, self.factor
        )
        self.slack = self._substituted(np.ones((len(diagonal), 1)))[:, 0] if diagonal[0] else None

    def _substituted(self, x: np.ndarray) -> np.ndarray:
        if self.graph.reordered:
            x[self.position] = x.copy()
        elimination.substitute(self.factor, x)
        return x[self.position] if self.graph.reordered else x

    def solve(self, columns: np.ndarray) -> np.ndarray:
        graph = self.graph
        return graph.levelled(self._substituted(graph.levelled(columns.copy())), self.slack)

    def variances(self) -> np.ndarray:
        """The diagonal of the inverse, for a D that is the same for all items."""
        items, width = self.factor.shape
        inverse = np.zeros((items, 2 * width - 1))
        elimination.invert_in_band(self.factor, inverse)
        group = self.graph.group
        size = np.bincount(group)[group]
        mean = self._substituted((1 / size)[:, None])[:, 0]
        return inverse[self.position, width - 1] - 2 * mean + np.bincount(group, mean)[group] / size


class Iterative:
    """Conjugate gradients, scaled by the diagonal. Where they are slow it hands over to elimination."""

    def __init__(self, graph: Graph, weights: np.ndarray, diagonal: np.ndarray, tolerance: float) -> None:
        self.graph, self.weights, self.diagonal, self.tolerance = graph, weights, diagonal, tolerance
        degree = graph.at_ends(weights) + diagonal
        self.scale = 1 / np.where(degree > 0, degree, 1.0)

    @cached_property
    def _banded(self) -> Banded:
        return Banded(self.graph, self.weights, self.diagonal)

    def product(self, x: np.ndarray) -> np.ndarray:
        """(L + D) x, for one column or ``BLOCK`` of them."""
        out = self.diagonal[:, None] * x
        edges = self.graph.pairs.first, self.graph.pairs.second, self.weights
        if x.shape[1] == 1:
            elimination.add_product(*edges, x.ravel(), out.ravel())
        else:
            elimination.add_block_product(*edges, x, out)
        return out

    def solve(self, columns: np.ndarray) -> np.ndarray:
        whole = columns.shape[1] - columns.shape[1] % BLOCK
        blocks = [columns[:, at : at + BLOCK] for at in range(0, whole, BLOCK)]
        blocks += [columns[:, at : at + 1] for at in range(whole, columns.shape[1])]
        return np.hstack([self._solve_block(block) for block in blocks])

    def _solve_block(self, columns: np.ndarray) -> np.ndarray:
        graph, scale = self.graph, self.scale[:, None]
        residual = graph.levelled(columns.copy())
        x, direction = np.zeros_like(residual), np.zeros_like(residual)
        size = goal = np.ones(columns.shape[1])
        for step in range(10 * len(x) + 1000):
            if step == _STEPS_BEFORE_SEEKING_BAND:
                graph.seek_band()
            if step == _STEPS_BEFORE_FULL_BAND and len(x) <= _MOST_ITEMS_IN_FULL_BAND:
                graph.take_full_band()
            if graph.band is not None:
                return self._banded.solve(columns)
            scaled = graph.levelled(scale * residual, self.scale)
            residual = scaled / scale  # without the part that the constraint absorbs
            before, size = size, np.einsum("ij,ij->j", residual, scaled)
            goal = goal if step else size * self.tolerance**2
            if (size <= goal).all():
                return x
            direction = scaled + _ratio(size, before) * direction
            image = self.product(direction)
            length = _ratio(size, np.einsum("ij,ij->j", direction, image))
            x += length * direction
            residual -= length * image
        raise ConvergenceError(
            "The comparison graph is too unevenly weighted to solve. Even out the weights, or give a prior."
        )


Solver = Banded | Iterative


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.inf)


def dense_laplacian(pairs: Pairs, weights: np.ndarray) -> np.ndarray:
    matrix = np.zeros((pairs.items, pairs.items))
    np.subtract.at(matrix, (pairs.first, pairs.second), weights)
    matrix[pairs.second, pairs.first] = matrix[pairs.first, pairs.second]
    np.fill_diagonal(matrix, -matrix.sum(axis=1))
    return matrix


def dense_inverse(graph: Graph, weights: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """What a solver gives for every column of the identity, for a D that is the same for all items."""
    items = graph.pairs.items
    if items > _FEW_ITEMS:
        from scipy.linalg import lapack

        matrix = dense_laplacian(graph.pairs, weights)
        degree = matrix.diagonal() + diagonal
        if not diagonal[0]:
            # Tying down the best-measured item of each group changes nothing once the result is centred.
            order = np.lexsort((degree, graph.group))
            anchors = order[np.bincount(graph.group).cumsum() - 1]
            degree[anchors] = np.where(degree[anchors] > 0, 2 * degree[anchors], 1.0)
        np.fill_diagonal(matrix, degree)
        factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
        if not failed and (factor.diagonal() ** 2 > 1e-9 * degree).all():
            inverse = lapack.dpotri(factor, overwrite_c=True)[0].T
            inverse += np.tril(inverse, -1).T
            return _centred(_centred(inverse, graph).T, graph).T
        if graph.band is None:
            graph.take_full_band()
    return Banded(graph, weights, diagonal).solve(np.eye(items))


def _centred(matrix: np.ndarray, graph: Graph) -> np.ndarray:
    from scipy.sparse import csr_array

    if graph.groups == 1:
        matrix -= matrix.mean(axis=0)
    else:
        group = graph.group
        matrix -= (csr_array((1 / np.bincount(group)[group], (group, np.arange(len(group))))) @ matrix)[group]
    return matrix
