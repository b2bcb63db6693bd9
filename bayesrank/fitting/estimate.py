"""Decide which estimate the data allow, and compute it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesrank.data.comparisons import Comparisons
from bayesrank.data.pairs import Pairs
from bayesrank.fitting import connectivity
from bayesrank.fitting.laplacian import Graph
from bayesrank.fitting.likelihood import Objective, chances, differences, maximise, maximise_within

ORDER_PRIOR_SCALE = 2.0


@dataclass(frozen=True, eq=False)
class Estimate:
    """``pairs`` holds the data, and ``objective`` those with any virtual ties.

    ``component`` is None where Ford's condition holds. ``order`` is what the data say of the order effect:
    ``"unasked"``, ``"finite"``, ``"confounded"`` (it is then left out), or ``"unbounded"``.
    """

    comparisons: Comparisons
    pairs: Pairs
    objective: Objective
    theta: np.ndarray
    component: np.ndarray | None
    order: str

    @property
    def scores(self) -> np.ndarray:
        return self.theta[: self.pairs.items]

    @property
    def graph(self) -> Graph:
        return self.objective.graph

    @property
    def has_order_effect(self) -> bool:
        return len(self.theta) > self.pairs.items

    @property
    def is_split(self) -> bool:
        """Whether some group has more than one strong component."""
        return self.component is not None and self.component.max() + 1 > self.graph.groups

    @property
    def mle_exists(self) -> bool:
        return self.component is None and self.order in ("unasked", "finite")

    @cached_property
    def log_likelihood(self) -> float:
        at_fit = chances(self.objective.model, differences(self.pairs, self.theta))
        return float(self.pairs.wins @ at_fit.log_win + self.pairs.losses @ at_fit.log_loss)

    def row_differences(self) -> np.ndarray:
        rows = self.comparisons
        gaps = self.theta[rows.left] - self.theta[rows.right]
        return gaps + self.theta[-1] * rows.ordered if self.has_order_effect else gaps


def estimate(
    comparisons: Comparisons,
    model: int,
    order_effect: bool = False,
    prior_scale: float | None = None,
    bound: float | None = None,
) -> Estimate:
    pairs = fitted = comparisons.pairs(order_effect)
    items = pairs.items
    found = connectivity.components(pairs)
    component, group = found or (None, np.zeros(items, np.int64))
    order = _order_status(pairs) if order_effect else "unasked"
    precision = np.zeros(items + (order in ("finite", "unbounded")))
    if order == "unbounded":
        precision[items] = ORDER_PRIOR_SCALE**-2
    if prior_scale is not None:
        precision[:items] = prior_scale**-2
    elif component is not None and bound is None:
        fitted = _with_virtual_ties(pairs, component)
    objective = Objective(Graph(fitted, group, int(group.max()) + 1 if found else 1), model, precision)
    theta = maximise(objective) if bound is None or component is None else None
    if theta is None or (bound is not None and np.abs(theta[:items]).max() > bound):
        assert bound is not None
        theta = maximise_within(objective, bound)
        if component is not None and component.max() > group.max():
            # Only the box limits a lead between components, so the errors take it as a prior of that scale.
            precision[:items] = bound**-2
    return Estimate(comparisons, pairs, objective, theta, component, order)


def _order_status(pairs: Pairs) -> str:
    if all(connectivity.order_effect_limits(pairs)):
        return "finite"
    return "confounded" if connectivity.order_effect_is_confounded(pairs) else "unbounded"


def _with_virtual_ties(pairs: Pairs, component: np.ndarray) -> Pairs:
    """The weak prior: each strong component shares about one virtual tie among its meetings with others.

    This is near to what Jeffreys' prior does to those pairs. Unlike a normal prior on every score it
    leaves the other pairs alone, so one unbeaten item does not shrink a scale that the data determine.
    """
    one, two = component[pairs.first], component[pairs.second]
    across = np.flatnonzero(one != two)
    one, two = one[across], two[across]
    count = pairs.wins[across] + pairs.losses[across]
    outside = np.bincount(one, count, pairs.items) + np.bincount(two, count, pairs.items)
    half_tie = np.zeros(len(pairs.wins))
    half_tie[across] = 0.5 * count / np.maximum(np.minimum(outside[one], outside[two]), 1.0)
    return pairs._replace(wins=pairs.wins + half_tie, losses=pairs.losses + half_tie)
