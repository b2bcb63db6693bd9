"""The data as outcomes that can be left out and predicted, each on its own: comparisons, or rankings."""

from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from bayesrank.data.comparisons import Comparisons
from bayesrank.data.rankings import Rankings
from bayesrank.model.links import chances
from bayesrank.model.pairs import Pairs


class Parameters(NamedTuple):
    """A row for each draw. ``tie`` is the threshold, and ``reliability`` is by judge."""

    scores: np.ndarray
    effects: np.ndarray
    tie: np.ndarray | None
    reliability: np.ndarray | None


class Duels(NamedTuple):
    """Of so many ``trials``, ``left`` had these ``wins``, which include half of the ``ties``."""

    left: np.ndarray
    right: np.ndarray
    covariates: np.ndarray
    judge: np.ndarray
    wins: np.ndarray
    ties: np.ndarray
    trials: np.ndarray

    @classmethod
    def of(cls, pairs: Pairs, judge: np.ndarray | int = 0, ties: np.ndarray | float = 0.0) -> "Duels":
        judge, ties = (np.broadcast_to(column, len(pairs.wins)) for column in (judge, ties))
        return cls(pairs.first, pairs.second, pairs.covariates, judge, pairs.wins, ties, pairs.trials)

    def lower_first(self) -> "Duels":
        turned = self.left > self.right
        return self._replace(
            left=np.minimum(self.left, self.right),
            right=np.maximum(self.left, self.right),
            covariates=np.where(turned[:, None], -self.covariates, self.covariates),
            wins=np.where(turned, self.trials - self.wins, self.wins),
        )

    def totals(self) -> "Duels":
        """Rows that differ only in their outcomes, summed."""
        rows = self.lower_first()
        kind, first = kinds_of(*rows[:4])
        wins, ties, trials = (np.bincount(kind, column).astype(float) for column in rows[4:])
        return take(rows, first)._replace(wins=wins, ties=ties, trials=trials)

    def singles(self) -> tuple["Duels", np.ndarray, np.ndarray]:
        """Counts as their wins, ties, losses and what is left over: each with its row, and how often.

        Weights that are no counts leave each row as it is.
        """
        are_counts = is_whole(2 * self.trials).all()
        amounts = np.array([self.wins - self.ties / 2, self.ties, self.trials - self.wins - self.ties / 2])
        whole = np.floor(np.maximum(amounts, 0) + 1e-9) * are_counts
        won, tied, lost = np.maximum(amounts - whole, 0)
        counts = np.vstack([whole, won + tied + lost > 1e-6 * np.minimum(self.trials, 1)])
        row, kind = np.nonzero(counts.T)
        cells = take(self, row)._replace(
            wins=np.choose(kind, [1.0, 0.5, 0.0, (won + tied / 2)[row]]),
            ties=np.choose(kind, [0.0, 1.0, 0.0, tied[row]]),
            trials=np.where(kind < 3, 1.0, (won + tied + lost)[row]),
        )
        return cells, row, counts[kind, row].astype(np.int64)

    def predictor(self, at: Parameters) -> np.ndarray:
        return _with_terms(at.scores[:, self.left] - at.scores[:, self.right], self, at)

    def log_likelihood(self, model: int, at: Parameters) -> np.ndarray:
        gaps, losses = self.predictor(at), self.trials - self.wins
        if at.tie is None:
            logs = chances(model, gaps)
            return self.wins * logs.log_win + losses * logs.log_loss
        low, high = chances(model, gaps - at.tie), chances(model, gaps + at.tie)
        both = low.log_loss + high.log_win  # a tie's chance in the form of ``model.ties``
        tie = both + np.log(-np.expm1(low.log_win + high.log_loss - both))
        half = self.ties / 2
        return (self.wins - half) * low.log_win + (losses - half) * high.log_loss + self.ties * tie

    def replicate(
        self, model: int, gaps: np.ndarray, tie: np.ndarray | None, rng: np.random.Generator
    ) -> np.ndarray:
        """Fresh wins at these predictors, of the kind observed.

        Half wins say only what the mean share is. Ties, or shares in between, then come as often as in the
        data, and most where the items are close.
        """
        count = np.maximum(np.rint(self.trials), 1).astype(np.int64)
        win = chances(model, gaps if tie is None else gaps - tie).win
        if tie is not None:
            tied = np.maximum(chances(model, gaps + tie).win - win, 0)
        else:
            shares, spread = self.wins / self.trials, win * (1 - win)
            between = np.where(count == 1, self.trials * shares * (1 - shares), self.ties / 4).sum()
            calm = between / np.maximum(spread @ self.trials, 1e-300)[..., None]  # the variance that is lost
            if not is_whole(2 * shares[count == 1]).all():
                size = np.clip(calm, 0.01, 0.99) / (1 - np.clip(calm, 0.01, 0.99)) * count + count - 1
                return self.trials * rng.beta(size * win + 1e-12, size * (1 - win) + 1e-12)
            tied = np.minimum(4 * calm * spread, 2 * np.minimum(win, 1 - win))
            win = np.maximum(win - tied / 2, 0)
        if (count == 1).all():
            luck = rng.random(win.shape)
            return self.trials * (0.5 * (luck < win) + 0.5 * (luck < win + tied))
        won = rng.binomial(count, win)
        drawn = rng.binomial(count - won, np.minimum(tied / np.maximum(1 - win, 1e-300), 1))
        return (won + drawn / 2) * (self.trials / count)


class Orders(NamedTuple):
    """Rankings, best first, padded to one width. The unranked share the rank after the last of the
    ``choices``, and padding has rank 0. Each ranking counts as so many ``trials``."""

    shown: np.ndarray
    choices: np.ndarray
    covariates: np.ndarray
    judge: np.ndarray
    ranks: np.ndarray
    trials: np.ndarray

    @classmethod
    def of(cls, rankings: Rankings, covariates: np.ndarray, judge: np.ndarray) -> "Orders":
        (sizes, choices, _), (place, row, item) = rankings.blocks, rankings.entries()
        real = np.arange(sizes.max()) < sizes[:, None]
        shown, values = np.zeros(real.shape, int), np.zeros((*real.shape, covariates.shape[1]))
        shown[real], values[real] = item, -covariates[row] * (place > 0)[:, None]
        ranks = real * (1 + np.minimum(np.arange(sizes.max()), choices[:, None]))
        return cls(shown, choices, values, judge[rankings.heads], ranks, rankings.amounts)

    def totals(self) -> "Orders":
        kind, first = kinds_of(*self[:-1])
        return take(self, first)._replace(trials=np.bincount(kind, self.trials))

    def singles(self) -> tuple["Orders", np.ndarray, np.ndarray]:
        counts = np.where(is_whole(self.trials).all(), np.rint(self.trials), 1).astype(np.int64)
        return self._replace(trials=self.trials / counts), np.arange(len(counts)), counts

    def predictor(self, at: Parameters) -> np.ndarray:
        return _with_terms(at.scores[:, self.shown], self, at)

    def log_likelihood(self, model: int, at: Parameters) -> np.ndarray:
        worth = np.where(self.ranks > 0, self.predictor(at), -1e300)
        left = np.logaddexp.accumulate(worth[..., ::-1], axis=-1)[..., ::-1]
        chosen = np.arange(self.shown.shape[1]) < self.choices[:, None]
        return self.trials * ((worth - left) * chosen).sum(axis=-1)

    def replicate(self, model: int, worth: np.ndarray, tie: object, rng: np.random.Generator) -> np.ndarray:
        """Fresh ranks, of as many places. Gumbel noise makes each a choice in proportion to exp(worth)."""
        felt = np.where(self.ranks > 0, worth + rng.gumbel(size=worth.shape), -np.inf)
        return (self.ranks > 0) * (1 + np.minimum((-felt).argsort().argsort(), self.choices[:, None]))


Outcomes = Duels | Orders
Kind = TypeVar("Kind", bound=Outcomes)


def outcomes_of(comparisons: Comparisons, covariates: np.ndarray, judge: np.ndarray) -> Outcomes:
    """Row for row."""
    if isinstance(comparisons, Rankings):
        return Orders.of(comparisons, covariates, judge)
    pairs = comparisons.unsummed()._replace(covariates=covariates)
    rows = Duels.of(pairs, judge, comparisons.ties * comparisons.weight)
    # Data without sides put the winner left, which is no outcome to predict.
    return rows if comparisons.ordered.any() or (comparisons.share < 0.5).any() else rows.lower_first()


def predict(outcomes: Outcomes, model: int, at: Parameters, rng: np.random.Generator) -> np.ndarray:
    return outcomes.replicate(model, outcomes.predictor(at), at.tie, rng)


def take(outcomes: Kind, rows: np.ndarray) -> Kind:
    return type(outcomes)(*(column[rows] for column in outcomes))


def kinds_of(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row, shared by rows that are alike and in their sorted order; and a row of each."""
    if not len(columns[0]):
        return np.zeros(0, int), np.zeros(0, int)
    frame = pd.DataFrame(np.column_stack([column.reshape(len(column), -1) for column in columns]))
    kind = frame.groupby(list(frame)).ngroup().to_numpy()
    example = np.empty(kind.max() + 1, int)
    example[kind] = np.arange(len(kind))
    return kind, example


def is_whole(values: np.ndarray) -> np.ndarray:
    return np.abs(values - np.rint(values)) <= 1e-12 * values


def _with_terms(scores: np.ndarray, outcomes: Outcomes, at: Parameters) -> np.ndarray:
    if at.reliability is not None:
        gains = np.pad(at.reliability, [(0, 0), (0, 1)], constant_values=1)[:, outcomes.judge]
        scores = scores * gains.reshape(gains.shape + (1,) * (scores.ndim - 2))
    return scores + np.tensordot(at.effects, outcomes.covariates, (1, -1)) if at.effects.size else scores
