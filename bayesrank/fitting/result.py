"""What ``fit`` returns."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.internals import create_dataframe_from_blocks

from bayesrank.arguments import model_code, real_number, whole_number
from bayesrank.data.comparisons import Comparisons
from bayesrank.data.table import cell_text
from bayesrank.errors import InputError
from bayesrank.fitting import caveats
from bayesrank.fitting.clusters import cluster_codes
from bayesrank.fitting.estimate import Estimate, estimate
from bayesrank.fitting.existence import Existence, existence
from bayesrank.fitting.likelihood import chances
from bayesrank.fitting.uncertainty import MOST_ITEMS_IN_MATRIX, Uncertainty
from bayesrank.priors import Normal
from bayesrank.results import Result, listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesrank.fitting.checks import Checks

_COLUMNS = pd.Index(["rank", "score", "se", "low", "high", "comparisons"])
_TEXT = pd.StringDtype("pyarrow", np.nan)
_LEVEL = 1e-8  # scores closer than this are level
_RANK_AT, _OTHERS_AT = np.arange(1), np.arange(1, len(_COLUMNS))
# Elo's points for a unit of score: odds of ten for 400 points, or his normal curve of 200 points a player.
_ELO_POINTS = {"btl": 400 / math.log(10), "thurstone": 200 * math.sqrt(2)}


class Options(NamedTuple):
    """The checked arguments of ``fit``."""

    model: str = "btl"
    order_effect: bool = False
    prior: Normal | None = None
    bound: float | None = None
    cluster: str | None = None
    exact_se: bool = False
    level: float = 0.95
    seed: int = 0


class Interval(NamedTuple):
    estimate: float
    se: float
    low: float
    high: float


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Result):
    """Scores fitted to comparisons. All beyond the scores themselves is computed when first asked for."""

    _estimate: Estimate
    options: Options
    decimals = 3

    @classmethod
    def of(cls, comparisons: Comparisons, options: Options) -> "Fit":
        """Fit without issuing warnings; they are all in ``warnings``."""
        scale = options.prior.scale if options.prior else None
        return cls(
            estimate(comparisons, model_code(options.model), options.order_effect, scale, options.bound),
            options,
        )

    @property
    def comparisons(self) -> Comparisons:
        return self._estimate.comparisons

    @property
    def mle_exists(self) -> bool:
        return self._estimate.mle_exists

    @property
    def log_likelihood(self) -> float:
        """Of the data at these scores, without binomial coefficients or any prior."""
        return self._estimate.log_likelihood

    @property
    def method(self) -> str:
        if self.options.prior is not None:
            return f"posterior mode under {self.options.prior}"
        if self.options.bound is not None:
            return f"maximum likelihood within ±{self.options.bound:g}"
        if self._estimate.is_split or self._estimate.order == "unbounded":
            return "weak prior"
        return "maximum likelihood" + (" within each group" if self._estimate.graph.groups > 1 else "")

    @cached_property
    def existence(self) -> Existence:
        return existence(self._estimate)

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        cluster = self.options.cluster
        clusters = None if cluster is None else cluster_codes(self.comparisons.labels_of(cluster))
        return Uncertainty(self._estimate, clusters, self.options.exact_se, self.options.seed)

    @property
    def se_exact(self) -> bool:
        return not self._uncertainty.variances.draws

    @cached_property
    def _ranking(self) -> tuple[np.ndarray, np.ndarray, pd.Index]:
        """The items best first within each group, their ranks, and their names. Level items share a rank."""
        graph, scores, names = self._estimate.graph, self._estimate.scores, self.comparisons.items
        order = np.lexsort((-scores, graph.group))
        ordered, ranks = scores[order], np.arange(1, len(order) + 1)
        apart = ordered[:-1] - ordered[1:] > _LEVEL
        if graph.groups > 1 or not apart.all():
            group = graph.group[order]
            ranks[1:] *= apart | (group[1:] != group[:-1])
            ranks = np.maximum.accumulate(ranks)
            order = order[np.lexsort((np.array(names, object)[order], ranks))]
            ranks -= np.searchsorted(group, group)
        text = pa.array([names[item] for item in order.tolist()], pa.large_string())
        return order, ranks, pd.Index(pd.arrays.ArrowStringArray(text, dtype=_TEXT), name="item", copy=False)

    @cached_property
    def table(self) -> pd.DataFrame:
        """By item, best first: rank, score, se, the interval from low to high, and comparisons.

        Where no MLE exists there is also the strong ``component``; where groups never met, the ``group``,
        within which ranks are counted and scores sum to zero.
        """
        fit, (order, ranks, index) = self._estimate, self._ranking
        scores, se = fit.scores, np.sqrt(self._uncertainty.variances.values)
        scores = scores.round(12) + 0.0  # so that zero is shown as 0
        margin = se * self._uncertainty.critical_value(self.options.level)
        numbers = np.array(
            [
                scores,
                se,
                scores - margin,
                scores + margin,
                fit.graph.at_ends(fit.pairs.wins + fit.pairs.losses),
            ]
        )
        if (bound := self.options.bound) is not None:
            numbers[2:4] = numbers[2:4].clip(-bound, bound)
        # Ten times as fast as the constructor, which would take as long as the whole of a small fit.
        table = create_dataframe_from_blocks(
            [(ranks[None], _RANK_AT), (numbers.take(order, 1), _OTHERS_AT)], index, _COLUMNS.view()
        )
        if fit.component is not None:
            table["component"] = fit.component[order] + 1
        if fit.graph.groups > 1:
            table.insert(0, "group", fit.graph.group[order] + 1)
        return table

    def elo(self, centre: float = 1000.0) -> pd.DataFrame:
        """The table on Elo's scale, with this mean rating."""
        table, points = self.table.copy(), _ELO_POINTS[self.options.model]
        table[["score", "low", "high"]] = table[["score", "low", "high"]] * points + real_number(
            "centre", centre
        )
        return table.assign(se=table["se"] * points)

    def rank_intervals(self, level: float | None = None) -> pd.DataFrame:
        """Each item's ``best_rank`` and ``worst_rank``. With chance ``level`` they hold for all at once."""
        level = self.options.level if level is None else real_number("level", level, 0, 1)
        order, _, index = self._ranking
        best, worst = self._uncertainty.rank_intervals(level)
        return pd.DataFrame({"best_rank": best[order], "worst_rank": worst[order]}, index)

    def _interval(self, contrast: np.ndarray) -> Interval:
        value = float(contrast @ self._estimate.theta)
        se = math.sqrt(max(self._uncertainty.variance_of(contrast), 0))
        margin = se * self._uncertainty.critical_value(self.options.level)
        low, high = value - margin, value + margin
        if self.options.bound is not None and not contrast[len(self._estimate.scores) :].any():
            low, high = max(low, -2 * self.options.bound), min(high, 2 * self.options.bound)
        return Interval(value, se, low, high)

    @cached_property
    def order_effect(self) -> Interval | None:
        """What being on the left, or at home, adds to a score; None if it was not fitted."""
        size = len(self._estimate.theta)
        return self._interval(np.eye(1, size, size - 1)[0]) if self._estimate.has_order_effect else None

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.comparisons.items)}

    def _code(self, item: Any) -> int:
        if (name := cell_text(item)) not in self._codes:
            raise InputError(f"There is no item {name!r}. Name one of {listing(self._codes)}.")
        return self._codes[name]

    def _contrast(self, one: Any, other: Any) -> np.ndarray:
        first, second = self._code(one), self._code(other)
        if self._estimate.graph.group[first] != self._estimate.graph.group[second]:
            raise InputError(f"{one!r} and {other!r} are in groups that never met. Compare the groups first.")
        contrast = np.zeros(len(self._estimate.theta))
        contrast[first] += 1
        contrast[second] -= 1
        return contrast

    def difference(self, one: Any, other: Any) -> Interval:
        """The first item's score minus the second's. Its standard error is exact at any size."""
        return self._interval(self._contrast(one, other))

    def win_probability(self, one: Any, other: Any, ordered: bool = False) -> Interval:
        """The chance that the first item wins; with ``ordered``, from the left or at home."""
        contrast = self._contrast(one, other)
        if ordered and self._estimate.has_order_effect:
            contrast[-1] = 1
        gap = self._interval(contrast)
        at = chances(self._estimate.objective.model, np.array([gap.estimate, gap.low, gap.high]))
        chance, low, high = np.exp(at.log_win).tolist()
        return Interval(chance, float(chance * at.win_slope[0] * gap.se), low, high)

    def win_probabilities(self, items: Iterable[Any] | None = None) -> pd.DataFrame:
        """The chance that the row's item beats the column's, on neutral ground; missing between groups."""
        codes = self._ranking[0] if items is None else np.array([self._code(item) for item in items], int)
        whole_number("The number of items", len(codes), 1, MOST_ITEMS_IN_MATRIX)
        scores, group, model = (
            self._estimate.scores[codes],
            self._estimate.graph.group[codes],
            self._estimate.objective.model,
        )
        matrix = np.array([np.exp(chances(model, score - scores).log_win) for score in scores])
        matrix[group[:, None] != group] = np.nan
        names = pd.Index([self.comparisons.items[code] for code in codes], name="item")
        return pd.DataFrame(matrix, names, names.rename(None))

    @property
    def covariance(self) -> pd.DataFrame:
        """Of the scores, item by item."""
        order, _, index = self._ranking
        return pd.DataFrame(self._uncertainty.covariance[np.ix_(order, order)], index, index.rename(None))

    @cached_property
    def checks(self) -> "Checks":
        """Tests for position bias, for outcomes that one scale cannot fit, and for judges at odds."""
        from bayesrank.fitting.checks import run_checks

        if self.options.prior is not None or self.options.bound is not None:
            return Fit.of(self.comparisons, Options(self.options.model, self.options.order_effect)).checks
        return run_checks(self._estimate, self._uncertainty)

    def existence_warnings(self, with_estimate: bool = True) -> list[str]:
        """Why no MLE exists, and what the scores rest on instead."""
        basis = "the bound" if self.options.bound else "the prior" if self.options.prior else "a weak prior"
        return (
            []
            if self.mle_exists
            else caveats.on_existence(self._estimate, self.existence, basis if with_estimate else None)
        )

    @cached_property
    def warnings(self) -> list[str]:
        """Every caveat, as sentences: on the reading, on existence, from the checks, and on the errors."""
        return [
            *self.comparisons.notes(),
            *self.existence_warnings(),
            *self.checks.warnings,
            *caveats.on_errors(self._uncertainty, self.options.bound),
            *caveats.on_empty(self.comparisons, self.options.cluster, "a cluster each"),
            *caveats.on_pooling(self.comparisons),
        ]

    def notes(self) -> list[str]:
        return self.warnings

    def summary(self) -> str:
        """The model, the method, the log-likelihood and any order effect."""
        name = {"btl": "BTL", "thurstone": "Thurstone"}[self.options.model]
        text = f"{name} model, {self.method}; log-likelihood {self.log_likelihood:.2f}."
        if self.order_effect is not None:
            text += f" Order effect {self.order_effect.estimate:.3f} (se {self.order_effect.se:.3f})."
        return text + (f" Errors clustered by {self.options.cluster}." if self.options.cluster else "")

    def headline(self) -> str:
        return f"{self.comparisons.headline()} {self.summary()}"

    def plot_scores(self, top: int = 40, ax: "Axes | None" = None) -> "Axes":
        """The first ``top`` items' scores with their intervals."""
        from bayesrank.figures.ranking import plot_scores

        return plot_scores(self.table, whole_number("top", top, 1, 1000), self.options.level, ax)

    def plot_graph(self, ax: "Axes | None" = None) -> "Axes":
        """The comparison graph, coloured by strong component, with arrows for the wins between them."""
        from bayesrank.figures.ranking import plot_graph

        fit, pairs = self._estimate, self._estimate.pairs
        component = fit.graph.group if fit.component is None else fit.component
        links = np.column_stack([pairs.first, pairs.second])
        links = np.where((pairs.wins == 0)[:, None], links[:, ::-1], links)
        return plot_graph(
            self.comparisons.items,
            fit.scores,
            fit.graph.group,
            component,
            links,
            pairs.wins + pairs.losses,
            ax,
        )
