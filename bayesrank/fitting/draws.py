"""Variances of very many scores, from random draws of the estimate's error.

Most of a score's error is its own gradient over its own information, whose variance is known. Only the rest
is left to the draws, so in a well-mixed graph a few of them give three digits.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bayesrank.fitting.laplacian import Iterative
from bayesrank.fitting.likelihood import Curvature

_BATCH = 4


class Variances(NamedTuple):
    """``error`` is the root mean square relative error of the standard errors; 0 if no draws were used."""

    values: np.ndarray
    error: float = 0.0
    draws: int = 0


def _signs(generator: np.random.Generator, *shape: int) -> np.ndarray:
    return 2 * generator.integers(0, 2, shape, np.bool_).view(np.int8) - 1


def model_variances(
    solver: Iterative, added: np.ndarray, generator: np.random.Generator
) -> Iterator[Variances]:
    """Ever better estimates of the inverse information's diagonal, plus ``added``.

    The known part is uncorrelated with the rest, as in Siden, Lindgren, Bolin and Villani (2018).
    """
    graph, spread = solver.graph, np.sqrt(solver.weights)
    kept = 1 - 1 / np.bincount(graph.group)[graph.group]  # of an item's own error, by centring
    known, squares = added + solver.scale * kept**2, np.zeros(len(added))
    for draws in itertools.count(_BATCH, _BATCH):
        gradient = np.column_stack(
            [graph.at_ends(spread * _signs(generator, len(spread)), -1.0) for _ in range(_BATCH)]
        )
        gradient += np.sqrt(solver.diagonal)[:, None] * _signs(generator, *gradient.shape)
        squares += ((solver.solve(gradient) - (solver.scale * kept)[:, None] * gradient) ** 2).sum(axis=1)
        values = known + squares / draws
        drawn = squares / draws / np.maximum(values, 1e-300)
        yield Variances(values, float(np.sqrt(np.mean(drawn**2) / (2 * draws))), draws)


def clustered_variances(
    curvature: Curvature, scale: np.ndarray, root: Any, generator: np.random.Generator
) -> Iterator[Variances]:
    """The same for the sandwich. Where the known part dominates, draws give just its ratio to the whole."""
    items = len(scale)
    known = scale**2 * np.bincount(root.indices, root.data**2, root.shape[0])[:items]
    whole, own, rest = np.full((3, items), 1e-300)
    for draws in itertools.count(_BATCH, _BATCH):
        gradient = root @ _signs(generator, root.shape[1], _BATCH)
        error, own_error = curvature.solve(gradient)[:items], scale[:, None] * gradient[:items]
        whole += (error**2).sum(axis=1)
        own += (own_error**2).sum(axis=1)
        rest += ((error - own_error) ** 2).sum(axis=1)
        dominates = rest < own / 2
        values = np.where(dominates, known * whole / np.maximum(own, rest), whole / draws)
        squared_error = np.where(dominates, rest / np.maximum(own, rest), 0.5) / draws
        yield Variances(values, float(np.sqrt(squared_error.mean())), draws)
