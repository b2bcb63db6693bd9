"""What every sampler is given, and what it gives back."""

from dataclasses import dataclass, field

import numpy as np

from bayesrank.arguments import model_code
from bayesrank.model.likelihood import total_loss
from bayesrank.model.pairs import Pairs
from bayesrank.numerics.jit import lean_kernel
from bayesrank.priors import Prior


@dataclass(frozen=True)
class Target:
    """A posterior to sample. On a Support, item 0 is the anchor."""

    model: int
    pairs: Pairs
    prior: Prior

    @classmethod
    def from_matrix(cls, wins: np.ndarray, prior: Prior, model: str) -> "Target":
        return cls(model_code(model), Pairs.from_matrix(wins), prior)

    @property
    def items(self) -> int:
        return self.pairs.items

    def log_likelihood(self, theta: np.ndarray) -> np.ndarray:
        """The log-likelihood of each row of parameters."""
        rows = np.array(theta, float).reshape(-1, np.shape(theta)[-1])
        out = np.empty(len(rows))
        _fill_log_likelihood(self.model, self.pairs, rows, out)
        return out.reshape(np.shape(theta)[:-1])


@dataclass(frozen=True)
class Draws:
    """``scores`` is chain x draw x item, and ``effects`` likewise. The rest are chain x draw."""

    scores: np.ndarray
    sampler: str
    statistics: dict[str, np.ndarray] = field(default_factory=dict)
    scale: np.ndarray | None = None
    effects: np.ndarray | None = None

    @property
    def theta(self) -> np.ndarray:
        return self.scores if self.effects is None else np.dstack([self.scores, self.effects])


@lean_kernel
def _fill_log_likelihood(model: int, pairs: Pairs, rows: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(rows)):
        out[row] = -total_loss(model, pairs, rows[row])
