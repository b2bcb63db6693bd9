"""What a design promises before any outcome is seen (Bong and Rinaldo, Theorems 3.2 and 4.1)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesrank.arguments import model_code, whole_number
from bayesrank.data.reading import read_comparisons
from bayesrank.data.table import cell_text
from bayesrank.errors import InputError
from bayesrank.fitting import connectivity
from bayesrank.model.graph import Graph
from bayesrank.model.hessian import Hessian, dense_laplacian
from bayesrank.model.laplace import Laplace
from bayesrank.model.likelihood import information
from bayesrank.model.links import chances
from bayesrank.model.pairs import Pairs
from bayesrank.results import Result, counted, listing

MOST_ITEMS = 5000
_MOST_SCORE = 1e6
_LEAST_INFORMATION = 1e-100


@dataclass(frozen=True, repr=False, eq=False)
class Plan(Result):
    """A design of n comparisons of d items, judged at assumed scores."""

    items: list[str]
    scores: np.ndarray
    model: str
    replications: int
    seed: int
    _graph: Graph  # each planned comparison stands as a tie

    @cached_property
    def _counts(self) -> np.ndarray:
        return self._graph.pairs.trials

    @cached_property
    def _weights(self) -> np.ndarray:
        return information(model_code(self.model), self._graph.pairs, self.scores)

    @cached_property
    def _covariance(self) -> np.ndarray:
        """The pseudo-inverse of n times the Fisher matrix."""
        return Laplace(Hessian(self._graph, self._weights, np.zeros(len(self.items)))).inverse

    @property
    def comparisons(self) -> int:
        return int(self._counts.sum())

    @property
    def connected(self) -> bool:
        return self._graph.groups == 1

    def _labelled(self, weights: np.ndarray) -> pd.DataFrame:
        matrix = dense_laplacian(self._graph.pairs, weights / self.comparisons)
        return pd.DataFrame(matrix, pd.Index(self.items, name="item"), self.items)

    @property
    def laplacian(self) -> pd.DataFrame:
        """L = (diag(N 1) - N) / n, where N counts the comparisons of each pair."""
        return self._labelled(self._counts)

    @property
    def fisher(self) -> pd.DataFrame:
        """I: the Laplacian with each pair weighted by what one comparison of it tells."""
        return self._labelled(self._weights)

    @cached_property
    def lambda_2(self) -> float:
        """The second smallest eigenvalue of I. Taken from the inverse, it is accurate however small."""
        if not self.connected:
            return 0.0
        return 1 / (self.comparisons * _largest_eigenvalue(self._covariance))

    @property
    def threshold(self) -> float:
        """2 log(d) / n, which Theorem 3.2 asks lambda_2 to reach."""
        return 2 * math.log(len(self.items)) / self.comparisons

    @property
    def condition_met(self) -> bool:
        return self.lambda_2 >= self.threshold

    @property
    def guarantee(self) -> float:
        """1 - 2 / sqrt(d): the least chance that the MLE exists, once the condition is met."""
        return max(0.0, 1 - 2 / math.sqrt(len(self.items)))

    @property
    def comparisons_needed(self) -> int | None:
        """The least n that meets the condition in the same proportions; None if no n does."""
        return math.ceil(2 * math.log(len(self.items)) / self.lambda_2) if self.connected else None

    @cached_property
    def kappa(self) -> float:
        """The largest eigenvalue of L^(1/2) I^+ L^(1/2), from Theorem 4.1."""
        if not self.connected:
            return math.inf
        laplacian = dense_laplacian(self._graph.pairs, self._counts)
        # Any root will do, and I^+ ignores the constant that makes L definite.
        root = np.linalg.cholesky(laplacian + laplacian.trace() / len(laplacian) ** 2)
        return _largest_eigenvalue(root.T @ self._covariance @ root)

    @property
    def error_scale(self) -> float:
        """kappa d / n. Theorem 4.1 bounds h(error)' I h(error) by t times this, up to an unknown constant."""
        return self.kappa * len(self.items) / self.comparisons

    @cached_property
    def _sweeps(self) -> tuple[np.ndarray, np.ndarray]:
        """For each pair, the log of the chance that its first item wins every time, and that it loses so."""
        at = chances(model_code(self.model), self._graph.pairs.differences(self.scores))
        return self._counts * at.log_win, self._counts * at.log_loss

    @cached_property
    def existence_chance(self) -> float:
        """The share of simulated outcomes for which the MLE exists."""
        if not self.connected:
            return 0.0
        pairs, generator = self._graph.pairs, np.random.default_rng(self.seed)
        never_loses, never_wins = np.exp(self._sweeps)
        draw, wins, losses = np.empty((3, len(never_wins)))
        outcome, existing = pairs._replace(wins=wins, losses=losses), 0
        both_or_lost = 1 - never_loses
        for _ in range(self.replications):
            generator.random(out=draw)
            # Only the signs of the wins and losses matter.
            np.subtract(draw, never_wins, out=wins)
            np.subtract(np.maximum(both_or_lost, never_wins), draw, out=losses)
            existing += connectivity.fords_condition(outcome)
        return existing / self.replications

    @property
    def existence_se(self) -> float:
        return math.sqrt(self.existence_chance * (1 - self.existence_chance) / self.replications)

    @cached_property
    def table(self) -> pd.DataFrame:
        """By item: its score, its comparisons, the standard error to expect, and its chance of never losing
        and of never winning, either of which leaves no MLE."""
        graph, (sweeps, swept) = self._graph, self._sweeps

        def every_pair(as_first: np.ndarray, as_second: np.ndarray) -> np.ndarray:
            ends = ((graph.pairs.first, as_first), (graph.pairs.second, as_second))
            return np.exp(sum(np.bincount(item, logs, len(self.items)) for item, logs in ends))

        comparisons = graph.pairs.by_item(self._counts).astype(np.int64)
        columns = {
            "score": self.scores,
            "comparisons": comparisons,
            "se": np.where(comparisons > 0, np.sqrt(np.abs(self._covariance.diagonal())), np.inf),
            "unbeaten": every_pair(sweeps, swept),
            "winless": every_pair(swept, sweeps),
        }
        table = pd.DataFrame(columns, pd.Index(self.items, name="item"))
        return table if self.connected else table.assign(group=graph.group + 1)

    def headline(self) -> str:
        design = f"{counted(self.comparisons, 'comparison')} of {counted(len(self.items), 'item')}"
        if not self.connected:
            return (
                f"{design}, in {self._graph.groups:,} groups that never meet: no MLE can exist. Link the "
                "groups."
            )
        return (
            f"{design}: the MLE exists in {self.existence_chance:.1%} of {self.replications:,} simulations "
            f"(se {self.existence_se:.1%})."
        )

    def notes(self) -> list[str]:
        if not self.connected:
            return []
        verdict = f"lambda_2 = {self.lambda_2:.3g} against 2 log(d) / n = {self.threshold:.3g}"
        if self.condition_met:
            promise = (
                f"at least {self.guarantee:.0%}" if self.guarantee else "a bound that is empty under 5 items"
            )
            verdict = f"holds ({verdict}); it puts the chance of existence at {promise}."
        else:
            verdict = (
                f"does not apply ({verdict}); that would take "
                f"{counted(self.comparisons_needed or 0, 'comparison')} in these proportions. Its condition "
                "is sufficient, and far from necessary."
            )
        return [
            f"Theorem 3.2 {verdict}",
            f"Theorem 4.1: kappa = {self.kappa:.4g}, and the error scale kappa d / n = "
            f"{self.error_scale:.3g}, up to an unknown constant.",
            *(["Both theorems are proved for the BTL model only."] if self.model != "btl" else []),
        ]


def _largest_eigenvalue(matrix: np.ndarray) -> float:
    from scipy.linalg import eigvalsh

    return float(eigvalsh(matrix, subset_by_index=(len(matrix) - 1,) * 2)[0])


def plan(
    design: Any,
    scores: Any = None,
    model: str = "btl",
    *,
    comparisons: int | None = None,
    replications: int = 1000,
    seed: int = 0,
) -> Plan:
    """Judge a design before collecting: will the MLE exist, and how good will it be?

    ``design`` is a symmetric or triangular matrix of the number of comparisons of each pair, a list of
    pairs with an entry for each comparison, or a frame of left, right and perhaps count. With ``comparisons``
    it gives only the proportions, and that many are shared out. ``scores`` are the assumed true scores: by
    name, or in the order of a matrix's rows. They default to level items, which is the most hopeful case.
    """
    model_code(model)
    replications, seed = whole_number("replications", replications, 1, 10**6), whole_number("seed", seed)
    has_sides = {"left", "right"} <= set(getattr(design, "columns", ()))
    rows = read_comparisons(design, **({"winner": "left", "loser": "right"} if has_sides else {}))
    is_matrix = rows.layout == "win matrix"
    items, theta = _assumed_scores(scores, rows.items, is_matrix)
    whole_number("The number of items", len(items), 2, MOST_ITEMS)
    pairs = rows.with_items(items).pairs()
    counts = pairs.wins + pairs.losses
    if is_matrix and pairs.wins.any() and pairs.losses.any():
        if not np.allclose(pairs.wins, pairs.losses, 1e-9, 0):
            raise InputError("design must be symmetric or triangular. For a win matrix, give wins + wins.T.")
        counts /= 2
    if comparisons is not None:
        counts = _shared_out(whole_number("comparisons", comparisons, 1, 10**12), counts)
    elif (counts % 1).any():
        raise InputError("design holds fractions. Give whole counts, or their total as comparisons.")
    pairs = _as_ties(pairs, counts)
    group = _groups(pairs)
    telling = information(model_code(model), pairs, theta) > _LEAST_INFORMATION
    if not telling.all() and _groups(_as_ties(pairs, 1.0 * telling)).max() > group.max():
        raise InputError(
            "Some scores are so far apart that comparing them tells nothing. Give scores on the model's "
            "scale, not in Elo points."
        )
    return Plan(items, theta, model, replications, seed, Graph(pairs, group))


def _groups(pairs: Pairs) -> np.ndarray:
    found = connectivity.components(pairs)
    return np.zeros(pairs.items, np.int64) if found is None else found[1]


def _as_ties(pairs: Pairs, counts: np.ndarray) -> Pairs:
    return pairs._replace(wins=counts / 2, losses=counts / 2).take(counts > 0)


def _shared_out(total: int, weights: np.ndarray) -> np.ndarray:
    """Whole counts in these proportions. Rounding the running sum spreads the remainders evenly."""
    return np.diff(np.round(np.cumsum(weights) / weights.sum() * total), prepend=0)


def _assumed_scores(scores: Any, items: list[str], ordered: bool) -> tuple[list[str], np.ndarray]:
    if scores is None:
        return items, np.zeros(len(items))
    named = isinstance(scores, Mapping | pd.Series)
    try:
        theta = np.array([value for _, value in scores.items()] if named else scores, float)
    except (TypeError, ValueError):
        theta = np.array(np.nan)
    if theta.ndim != 1 or not (np.abs(theta) <= _MOST_SCORE).all():
        raise InputError(f"scores must be one number for each item, none beyond ±{_MOST_SCORE:g}.")
    if not named and ordered:
        if len(theta) != len(items):
            raise InputError(
                f"The design has {len(items)} items and scores has {len(theta)}. Give one for each."
            )
        return items, theta
    names = (
        [cell_text(name) for name, _ in scores.items()] if named else [str(at) for at in range(len(theta))]
    )
    known = set(names)
    if len(known) < len(names):
        raise InputError("scores names an item twice. Give one score for each.")
    if missing := [name for name in items if name not in known]:
        raise InputError(
            f"scores has nothing for {listing(missing)}. Give a dictionary with a score for each item."
        )
    return names, theta
