"""The errors of an estimate: Laplace's or a sandwich over clusters, and those of a learned prior on top."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from statistics import NormalDist

import numpy as np
import pandas as pd

from bayesrank.fitting.clusters import Sandwich
from bayesrank.fitting.estimate import Estimate
from bayesrank.model.draws import Variances
from bayesrank.model.judges import unit_error
from bayesrank.model.laplace import Laplace
from bayesrank.model.mixture import Mixture
from bayesrank.model.shape import shape_error, with_uniform_prior


def effects_table(names: Sequence[str], columns: Sequence[np.ndarray]) -> pd.DataFrame:
    index = pd.Index(names, "str", name="term")
    return pd.DataFrame(np.column_stack(columns), index, ["estimate", "se", "low", "high"])


class Uncertainty:
    def __init__(
        self, estimate: Estimate, clusters: np.ndarray | None = None, exact: bool = False, seed: int = 0
    ) -> None:
        self.estimate, self.items = estimate, estimate.pairs.items
        self.sandwich = None if clusters is None else Sandwich(estimate, clusters, exact, seed)
        self._scores: dict[float, list[np.ndarray]] = {}  # by level: the table and the reliability both ask
        self.laplace = self.sandwich or Laplace(estimate.hessian, exact, seed)

    @cached_property
    def _mixture(self) -> Mixture:
        assert self.estimate.learned is not None
        if self.estimate.pairs.is_coupled or self.estimate.design.loadings is not None:
            return self.estimate.learned.mixture  # the other is for rows on their own, and whole scores
        return with_uniform_prior(self.estimate.model, self.estimate.learned)

    @cached_property
    def _inflation(self) -> float:
        return float(self._mixture.inflation @ self._mixture.chances) if self.estimate.learned else 1.0

    @cached_property
    def _shape_error(self) -> np.ndarray:
        """Counted as a further error where the scale is learned, since the user has vouched for no prior."""
        assert self.estimate.learned is not None
        return shape_error(self.estimate.learned.sites, self.laplace.variances.values)

    @cached_property
    def _spread(self) -> np.ndarray:
        """R such that R R' is what the doubt about the prior adds to the covariance."""
        if self.estimate.learned is None:
            return np.zeros((len(self.estimate.theta), 0))
        return np.column_stack([self._mixture.shifts * np.sqrt(self._mixture.chances), self._shape_error])

    def critical_value(self, level: float, statements: float = 1, draws: int = 0) -> float:
        """How many standard errors make so many two-sided statements all true (Sidak's inequality)."""
        tail = -math.expm1(math.log(level) / max(statements, 1)) / 2
        freedom = [count for count in (self.sandwich.count - 1 if self.sandwich else 0, draws) if count > 0]
        if not freedom:
            return -NormalDist().inv_cdf(tail)
        from scipy.special import stdtrit

        return -float(stdtrit(min(freedom), tail))

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of the scores."""
        covariance, scores = self.laplace.covariance, self.estimate.design.scores
        if self._spread.size:
            covariance = self._inflation * covariance + self._spread @ self._spread.T
        return scores(scores(covariance).T)

    @cached_property
    def _at_known_scale(self) -> Variances:
        """Of the scores. With features, Laplace's are those of the items' own parts."""
        own, terms = self.laplace.variances, self.estimate.design
        if terms.loadings is None or not terms.names:
            return own
        units = np.eye(len(terms.names), len(self.estimate.theta), self.items)
        with_effects = np.array([self.laplace.covariance_with(unit) for unit in units]).T
        added = (terms.loadings * (with_effects[: self.items] + terms.scores(with_effects))).sum(axis=1)
        return own._replace(values=np.maximum(own.values + added, 0))

    @cached_property
    def variances(self) -> Variances:
        own, spread = self._at_known_scale, self.estimate.design.scores(self._spread)
        return own._replace(values=self._inflation * own.values + (spread**2).sum(axis=1))

    def scores(self, level: float) -> dict[str, np.ndarray]:
        """The columns ``score``, ``se``, ``low`` and ``high``."""
        if level not in self._scores:
            variances = self._at_known_scale.values
            self._scores[level] = self._intervals(self.estimate.design.scores, variances, level)
        return dict(zip(("score", "se", "low", "high"), self._scores[level], strict=True))

    def of(self, contrasts: np.ndarray, level: float) -> list[np.ndarray]:
        """The estimate, se, low and high of each row's combination of the parameters, exact at any size."""
        variances = np.array([max(self.laplace.variance_of(row), 0.0) for row in contrasts])
        return self._intervals(lambda theta: contrasts @ theta, variances, level)

    @cached_property
    def _unit_error(self) -> float:
        rows, judges = self.estimate.comparisons, self.estimate.judges
        known = rows.known_judges()
        assert judges is not None and known is not None
        return unit_error(judges, np.bincount(rows.labels["judge"].codes, rows.weight, len(known)) * known)

    def effects(self, level: float) -> pd.DataFrame:
        """By term: the estimate, its se, and the interval from low to high."""
        terms = self.estimate.design
        values, se, low, high = self.of(np.eye(len(terms.names), len(self.estimate.theta), self.items), level)
        if terms.judges is not None and terms.loadings is not None:
            # Features' effects are in the unit of the scores, which the reliabilities set.
            added = values * terms.loadings.any(axis=0) * self._unit_error
            se, margin = np.hypot(se, added), self.critical_value(level) * added
            low, high = values - np.hypot(values - low, margin), values + np.hypot(high - values, margin)
        bias = np.clip(values - values / self.estimate.stretch, low - values, high - values)
        columns = values, se, low - bias, high - bias
        return effects_table(terms.names, [column / terms.units for column in columns])

    def _intervals(
        self, pick: Callable[[np.ndarray], np.ndarray], variances: np.ndarray, level: float
    ) -> list[np.ndarray]:
        """``variances`` take the scale as known. One that is learned makes the intervals lopsided."""
        z, learned = self.critical_value(level), self.estimate.learned
        values = pick(self.estimate.theta).round(10 if learned else 12) + 0.0  # so that zero is shown as 0
        if learned is None:
            se = np.sqrt(variances)
            return [values, se, values - z * se, values + z * se]
        mixture, shifts, warp = self._mixture, pick(self._mixture.shifts), pick(self._shape_error) ** 2
        low, high = (mixture.quantile(shifts, variances + warp, end) for end in (-z, z))
        se = np.sqrt(self._inflation * variances + warp + shifts**2 @ mixture.chances)
        # The estimate is the normal prior's, and its interval holds it even where the other is far likelier.
        return [values, se, values + np.minimum(low, 0), values + np.maximum(high, 0)]

    def rank_intervals(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """The best and worst rank of each item in its group, all true at once with at least this chance.

        An item is ranked below another only if simultaneous intervals for all differences say so. Without
        the covariance matrix, simultaneous intervals for the scores must fail to overlap, a stricter test.
        """
        scores, group = self.estimate.scores, self.estimate.graph.group
        size = np.bincount(group)
        above, below = np.zeros((2, self.items), np.int64)
        if self.laplace.has_matrix:
            critical = self.critical_value(level, (size * (size - 1) / 2).sum())
            covariance = self.covariance
            own = covariance.diagonal()
            for start in range(0, self.items, 256):
                rows = slice(start, start + 256)
                margin = critical * np.sqrt(np.maximum(own[rows, None] + own - 2 * covariance[rows], 0))
                beats = (scores[rows, None] - scores > margin + 1e-9) & (group[rows, None] == group)
                below[rows] = beats.sum(axis=1)
                above += beats.sum(axis=0)
        else:
            variances = self.variances
            # Draws that leave a relative error e are worth 1 / (2 e^2) degrees of freedom.
            freedom = int(0.5 / variances.error**2) if variances.error else 0
            margin = self.critical_value(level, self.items, freedom) * np.sqrt(variances.values)
            for members in np.split(np.argsort(group, kind="stable"), size.cumsum()[:-1]):
                low, high = scores[members] - margin[members], scores[members] + margin[members]
                above[members] = len(members) - np.searchsorted(np.sort(low), high, "right")
                below[members] = np.searchsorted(np.sort(high), low, "left")
        return 1 + above, size[group] - below
