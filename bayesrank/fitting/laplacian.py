"""Solve with the weighted Laplacian of the comparison graph, by the method that suits its shape.

Every solver minimises x'(L + D)x / 2 - b'x over the x that sum to zero in each group of items that met,
for each column b. Few items, or a long thin graph, take elimination. A well-mixed graph, on which that
would fill in, takes conjugate gradients, which need few steps there. Any other, such as a
tree or a grid, takes them under the guidance of an approximate elimination.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesrank.data.pairs import Pairs
from bayesrank.errors import ConvergenceError
from bayesrank.fitting import elimination

_FEW_ITEMS = 120
_STEPS_BEFORE_SEEKING_BAND, _STEPS_BEFORE_GUIDING, _MOST_STEPS = 25, 60, 2000
_BAND_WORK_PER_PAIR = 2000


class Band(NamedTuple):
    """The items in order, each item's position in that order, and their groups in order."""

    order: np.ndarray
    position: np.ndarray
    group: np.ndarray
    width: int


class Graph:
    """The pairs, each item's group, and once one is known, an order in which the graph is a narrow band."""

    def __init__(self, pairs: Pairs, group: np.ndarray, groups: int) -> None:
        self.pairs, self.group, self.groups = pairs, group, groups
        self.ones = np.ones(pairs.items)
        self.band: Band | None = None
        self.needs_guide = False
        if pairs.items <= _FEW_ITEMS:
            self.take_full_band()

    def take_full_band(self) -> None:
        if self.band is None:
            order = np.arange(self.pairs.items)
            self.band = Band(order, order, self.group, len(order))

    def seek_band(self) -> bool:
        self.band = self.band or self._narrow_band
        return self.band is not None

    @cached_property
    def _narrow_band(self) -> Band | None:
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        items, first, second = self.pairs[:3]
        links = csr_array(
            (np.ones(len(first), bool), (first.view(np.int32), second.view(np.int32))), (items, items)
        )
        order = reverse_cuthill_mckee(links)
        position = np.argsort(order)
        width = int(np.abs(position[first] - position[second]).max()) + 1
        narrow = items * width**2 <= _BAND_WORK_PER_PAIR * len(first)
        return Band(order, position, self.group[order], width) if narrow else None

    def levelled(self, x: np.ndarray, along: np.ndarray) -> np.ndarray:
        """``x``, moved in place along a vector until it sums to zero in each group."""
        elimination.level(x.reshape(-1, 1), along, self.group, np.empty((self.groups, 2)))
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
    """Elimination, with the items in the order of the band."""

    def __init__(self, graph: Graph, weights: np.ndarray, diagonal: np.ndarray) -> None:
        assert graph.band is not None
        self.graph, self.band = graph, graph.band
        self.factor = np.zeros((len(diagonal), self.band.width))
        pairs = graph.pairs
        elimination.eliminate(pairs.first, pairs.second, weights, diagonal, self.band.position, self.factor)
        # The direction in which the sum of a group is cheapest to change.
        self.slack = self._substituted(graph.ones) if diagonal[0] else graph.ones

    def _substituted(self, vector: np.ndarray) -> np.ndarray:
        x = vector[:, None].copy()
        elimination.substitute(self.factor, x)
        return x.ravel()

    def solve(self, columns: np.ndarray) -> np.ndarray:
        graph, band = self.graph, self.band
        x = columns.take(band.order, 0)
        elimination.solve_levelled(
            self.factor, x, graph.ones, self.slack, band.group, np.empty((graph.groups, 2))
        )
        return x.take(band.position, 0)

    def variances(self) -> np.ndarray:
        """The diagonal of the inverse, for a D that is the same for all items."""
        items, width = self.factor.shape
        inverse = np.zeros((items, 2 * width - 1))
        elimination.invert_in_band(self.factor, inverse)
        group = self.band.group
        part = 1 / np.bincount(group)[group]
        mean = self._substituted(part)
        return (inverse[:, width - 1] - 2 * mean + np.bincount(group, mean * part)[group])[self.band.position]


class Iterative:
    """Conjugate gradients. Where scaling by the diagonal proves too slow, the graph remembers it."""

    def __init__(self, graph: Graph, weights: np.ndarray, diagonal: np.ndarray, tolerance: float) -> None:
        self.graph, self.weights, self.diagonal, self.tolerance = graph, weights, diagonal, tolerance
        degree = graph.at_ends(weights) + diagonal
        self.scale = 1 / np.where(degree > 0, degree, 1.0)

    @cached_property
    def _banded(self) -> Banded:
        return Banded(self.graph, self.weights, self.diagonal)

    def solve(self, columns: np.ndarray) -> np.ndarray:
        return np.column_stack([self._solve_one(column) for column in columns.T])

    def _solve_one(self, column: np.ndarray) -> np.ndarray:
        graph = self.graph
        if graph.band is None and not graph.needs_guide:
            if (x := self._iterate(column, self._scaled, _STEPS_BEFORE_GUIDING)) is not None:
                return x
            graph.needs_guide = True
        if graph.band is not None:
            return self._banded.solve(column[:, None])[:, 0]
        if (x := self._iterate(column, self._guided, _MOST_STEPS)) is not None:
            return x
        raise ConvergenceError(
            "The comparison graph is too unevenly weighted to solve. Even out the weights, or give a prior."
        )

    def _iterate(
        self, column: np.ndarray, guess: Callable[[np.ndarray], np.ndarray], steps: int
    ) -> np.ndarray | None:
        graph = self.graph
        residual = graph.levelled(column.copy(), graph.ones)
        x, direction = np.zeros((2, len(column)))
        size = goal = 1.0
        for step in range(steps):
            if step == _STEPS_BEFORE_SEEKING_BAND and not graph.needs_guide and graph.seek_band():
                break
            guessed = guess(residual)
            before, size = size, residual @ guessed
            goal = goal if step else size * self.tolerance**2
            if size <= goal:
                return x
            direction = guessed + size / before * direction
            image = self.diagonal * direction
            elimination.add_product(graph.pairs.first, graph.pairs.second, self.weights, direction, image)
            if not (bend := direction @ image) > 0:  # lost to rounding
                break
            length = size / bend
            x += length * direction
            residual -= length * image
        return None

    # Each guesses the solution for a residual, and drops the residual's part that the constraint absorbs.

    def _scaled(self, residual: np.ndarray) -> np.ndarray:
        guessed = self.graph.levelled(self.scale * residual, self.scale)
        np.divide(guessed, self.scale, out=residual)
        return guessed

    def _guided(self, residual: np.ndarray) -> np.ndarray:
        solve, slack = self._guide
        return self.graph.levelled(solve(self.graph.levelled(residual, self.graph.ones)), slack)

    @cached_property
    def _guide(self) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]:
        from bayesrank.fitting.sparsified import Sparsified

        solve = Sparsified(self.graph.pairs, self.weights, self.diagonal).solve
        return solve, solve(self.graph.ones) if self.diagonal[0] else self.graph.ones


Solver = Banded | Iterative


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
