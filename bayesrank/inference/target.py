"""What every sampler is given, and what it gives back."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bayesrank.arguments import model_code
from bayesrank.inference.outcomes import Duels, Outcomes, Parameters
from bayesrank.model.likelihood import total_loss
from bayesrank.model.pairs import Pairs
from bayesrank.model.terms import ORDER, TIE
from bayesrank.numerics.jit import lean_kernel
from bayesrank.priors import Prior, Support

JUDGE_TAILS = 3.0  # the degrees of freedom of a judge's deviation, so that a few may guess or contradict


class Panel(NamedTuple):
    """The judges. Each has a *deviation*, from Student's t of scale ``spread``.

    The data tell only products of reliabilities and scores, so a unit is needed. As in ``fit`` it is the
    typical judge: reliabilities are the deviations, shifted so that their mean by the weights ``typical`` is
    ``level``. ``fitted`` are ``fit``'s. ``judge`` is that of each row of pairs, or one past the last if none.
    """

    judge: np.ndarray
    fitted: np.ndarray
    typical: np.ndarray
    level: float
    spread: float


@dataclass(frozen=True)
class Draws:
    """``scores`` is chain x draw x item, and ``effects`` likewise. Statistics and scale are chain x draw.

    ``others`` holds any further variables of the PyMC model, by name.
    """

    scores: np.ndarray
    sampler: str
    statistics: dict[str, np.ndarray] = field(default_factory=dict)
    scale: np.ndarray | None = None
    effects: np.ndarray | None = None
    others: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def theta(self) -> np.ndarray:
        return self.scores if self.effects is None else np.dstack([self.scores, self.effects])


@dataclass(frozen=True)
class Target:
    """A posterior to sample. On a Support, item 0 is the anchor.

    ``outcomes`` are the data row for row, and ``pairs`` as the likelihood reads them, with their counts
    multiplied by ``power``. ``names``, ``units`` and ``loadings`` are those of ``fit``'s design, but the
    columns of features are zero, since they act through the scores. A score is its *own* part, which is
    under ``prior``, and those loadings; a prior ``by_item`` adds a mean, and a factor on the own part.
    """

    model: int
    pairs: Pairs
    prior: Prior
    outcomes: Outcomes
    names: tuple[str, ...] = ()
    units: np.ndarray = field(default_factory=lambda: np.ones(0))
    loadings: np.ndarray | None = None
    by_item: np.ndarray | None = None
    panel: Panel | None = None
    judges: tuple[str, ...] = ()
    power: float = 1.0

    @classmethod
    def from_matrix(cls, wins: np.ndarray, prior: Prior, model: str) -> "Target":
        return cls(model_code(model), pairs := Pairs.from_matrix(wins), prior, Duels.of(pairs))

    @property
    def items(self) -> int:
        return self.pairs.items

    @property
    def anchored(self) -> bool:
        return isinstance(self.prior, Support)

    @property
    def has_own(self) -> bool:
        """Whether a score is more than its own part."""
        return self.loadings is not None or self.by_item is not None

    @property
    def terms(self) -> list[int]:
        """Where covariates and features stand among the effects."""
        return [at for at, name in enumerate(self.names) if name not in (ORDER, TIE)]

    def log_likelihood(self, theta: np.ndarray) -> np.ndarray:
        """The log-likelihood of each row of parameters."""
        rows = np.array(theta, float).reshape(-1, np.shape(theta)[-1])
        out = np.empty(len(rows))
        _fill_log_likelihood(self.model, self.pairs, rows, out)
        return out.reshape(np.shape(theta)[:-1])

    def draws(
        self, own: np.ndarray, effects: np.ndarray, scale: np.ndarray | None, deviation: np.ndarray
    ) -> Draws:
        """From the free variables. Where all items are treated alike, ``own`` is centred in place."""
        if self.by_item is None and not self.anchored:
            own -= own.mean(axis=-1, keepdims=True)
        scores = own if self.by_item is None else self.by_item[0] + self.by_item[1] * own
        scores = scores if self.loadings is None else scores + effects @ self.loadings.T
        others = {"own": own} if self.has_own else {}
        if self.panel:
            shift = self.panel.level - deviation @ self.panel.typical
            others |= {"deviation": deviation, "reliability": deviation + shift[..., None]}
        return Draws(scores, "", {}, scale, effects, others)

    def parameters(self, draws: Draws, rows: np.ndarray) -> Parameters:
        """At these draws, counted chain after chain."""
        at = np.divmod(rows, draws.scores.shape[1])
        effects = np.zeros((len(rows), 0)) if draws.effects is None else draws.effects[at]
        tie = effects[:, -1:] if TIE in self.names else None
        reliability = draws.others["reliability"][at] if self.panel else None
        return Parameters(draws.scores[at], effects if tie is None else effects[:, :-1], tie, reliability)


@lean_kernel
def _fill_log_likelihood(model: int, pairs: Pairs, rows: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(rows)):
        out[row] = -total_loss(model, pairs, rows[row])
