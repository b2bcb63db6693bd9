"""Variances of very many scores, from random draws of the estimate's error.

Most of a score's error is its own gradient over its own information, whose variance is known. Only the rest
is left to the draws, so in a well-mixed graph a few of them give three digits.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesrank.model.hessian import Hessian

BATCH = 4


class Variances(NamedTuple):
    """``error`` is the root mean square relative error of the standard errors; 0 if no draws were used."""

    values: np.ndarray
    error: float = 0.0
    draws: int = 0


def signs(generator: np.random.Generator, *shape: int) -> np.ndarray:
    return 2 * generator.integers(0, 2, shape, np.bool_).view(np.int8) - 1


def own_variances(hessian: Hessian) -> np.ndarray:
    """Each score's variance if all others were known."""
    degree = hessian.pairs.by_item(hessian.links) + hessian.diagonal[: hessian.items]
    return 1 / np.where(degree > 0, degree, 1.0)


def model_variances(hessian: Hessian, generator: np.random.Generator) -> Iterator[Variances]:
    """Ever better estimates of the inverse's diagonal, for the scores.

    The known part is uncorrelated with the rest, as in Siden, Lindgren, Bolin and Villani (2018).
    """
    graph, items, own = hessian.graph, hessian.items, own_variances(hessian)
    rough = Hessian(graph, hessian.weights, hessian.diagonal, 1e-6)
    spread, prior_spread = np.sqrt(hessian.links), np.sqrt(hessian.diagonal[:items])
    kept = 1 - 1 / np.bincount(graph.group)[graph.group]  # of an item's own error, by centring
    known, squares = (hessian.effect_root[:items] ** 2).sum(axis=1) + own * kept**2, np.zeros(items)
    for draws in itertools.count(BATCH, BATCH):
        for _ in range(BATCH):
            gradient = graph.pairs.by_item(spread * signs(generator, len(spread)), -1.0)
            gradient += prior_spread * signs(generator, items)
            squares += (rough.solve_scores(gradient) - own * kept * gradient) ** 2
        values = known + squares / draws
        drawn = squares / draws / np.maximum(values, 1e-300)
        yield Variances(values, float(np.sqrt(np.mean(drawn**2) / (2 * draws))), draws)
