"""What every sampler is given, and what it gives back."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bayesrank.arguments import model_code
from bayesrank.model.links import pair_loss
from bayesrank.numerics.jit import lean_kernel
from bayesrank.priors import Prior


class Counts(NamedTuple):
    """For each pair that met, how often its first item won and lost."""

    first: np.ndarray
    second: np.ndarray
    wins: np.ndarray
    losses: np.ndarray
    model: int

    @classmethod
    def from_matrix(cls, wins: np.ndarray, model: str) -> "Counts":
        first, second = (np.array(side, np.uint32) for side in np.nonzero(np.triu(wins + wins.T, 1)))
        return cls(first, second, 1.0 * wins[first, second], 1.0 * wins[second, first], model_code(model))

    def of_pairs(self, pairs: np.ndarray) -> "Counts":
        return Counts(self.first[pairs], self.second[pairs], self.wins[pairs], self.losses[pairs], self.model)

    @property
    def trials(self) -> np.ndarray:
        return self.wins + self.losses


@dataclass(frozen=True)
class Target:
    """A posterior to sample. On a Support, item 0 is the anchor."""

    items: int
    counts: Counts
    prior: Prior

    @classmethod
    def from_matrix(cls, wins: np.ndarray, prior: Prior, model: str) -> "Target":
        return cls(len(wins), Counts.from_matrix(wins, model), prior)

    def log_likelihood(self, scores: np.ndarray) -> np.ndarray:
        """The log-likelihood of each row of scores."""
        rows = np.array(scores, float).reshape(-1, self.items)
        out = np.empty(len(rows))
        _fill_log_likelihood(self.counts, rows, out)
        return out.reshape(np.shape(scores)[:-1])

    def laplacian(self, weights: np.ndarray) -> np.ndarray:
        """The Laplacian of the graph of pairs with these weights."""
        matrix = np.zeros((self.items, self.items))
        matrix[self.counts.first, self.counts.second] = matrix[self.counts.second, self.counts.first] = (
            weights
        )
        return np.diag(matrix.sum(axis=1)) - matrix

    def by_item(self, weights: np.ndarray) -> np.ndarray:
        """The total weight of each item's pairs."""
        return sum(np.bincount(side, weights, self.items) for side in self.counts[:2]) + np.zeros(self.items)


@dataclass(frozen=True)
class Draws:
    """``scores`` is chain x draw x item. ``scale`` and each of ``statistics`` are chain x draw."""

    scores: np.ndarray
    sampler: str
    statistics: dict[str, np.ndarray] = field(default_factory=dict)
    scale: np.ndarray | None = None


@lean_kernel
def total_loss(counts: Counts, theta: np.ndarray) -> float:
    """Minus the log-likelihood."""
    loss = 0.0
    for p in range(len(counts.wins)):
        difference = theta[counts.first[p]] - theta[counts.second[p]]
        loss += pair_loss(counts.model, difference, counts.wins[p], counts.losses[p])[0]
    return loss


@lean_kernel
def _fill_log_likelihood(counts: Counts, rows: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(rows)):
        out[row] = -total_loss(counts, rows[row])
