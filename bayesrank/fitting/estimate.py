"""Decide which estimate the data allow, and compute it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesrank.data.comparisons import Comparisons
from bayesrank.fitting import connectivity
from bayesrank.fitting.bounded import bounded_mode
from bayesrank.model.graph import Graph
from bayesrank.model.hessian import Hessian
from bayesrank.model.likelihood import information, total_loss
from bayesrank.model.mode import mode
from bayesrank.model.pairs import Pairs
from bayesrank.model.propagation import Sites
from bayesrank.model.scale import LearnedScale, learn_scale
from bayesrank.model.terms import EFFECT_SCALE, prior_precision
from bayesrank.priors import Normal


@dataclass(frozen=True, eq=False)
class Estimate:
    """``pairs`` holds the data, and ``graph`` those with any virtual ties. ``precision`` is the prior's.

    ``component`` is None where Ford's condition holds. ``order`` is what the data say of the order effect:
    ``"unasked"``, ``"finite"``, ``"confounded"`` (it is then left out), or ``"unbounded"``.
    """

    comparisons: Comparisons
    model: int
    pairs: Pairs
    graph: Graph
    precision: np.ndarray
    theta: np.ndarray
    component: np.ndarray | None = None
    order: str = "unasked"
    learned: LearnedScale | None = None

    @property
    def scores(self) -> np.ndarray:
        return self.theta[: self.pairs.items]

    @property
    def is_split(self) -> bool:
        """Whether some group has more than one strong component."""
        return self.component is not None and self.component.max() + 1 > self.graph.groups

    @property
    def mle_exists(self) -> bool:
        return self.component is None and self.order in ("unasked", "finite")

    @cached_property
    def log_likelihood(self) -> float:
        return -total_loss(self.model, self.pairs, self.theta)

    @cached_property
    def hessian(self) -> Hessian:
        if self.learned:
            return self.learned.sites.hessian
        return Hessian(self.graph, information(self.model, self.graph.pairs, self.theta), self.precision)

    @property
    def sites(self) -> Sites:
        return self.learned.sites if self.learned else Sites.at_mode(self.model, self.theta, self.hessian)

    def row_differences(self) -> np.ndarray:
        rows = self.comparisons
        gaps = self.theta[rows.left] - self.theta[rows.right]
        return gaps + self.theta[-1] * rows.ordered if self.pairs.effects else gaps


def estimate(
    comparisons: Comparisons,
    model: int,
    order_effect: bool = False,
    prior: Normal | None = None,
    bound: float | None = None,
) -> Estimate:
    """Groups that never met are kept apart, and an effect is left out if the data cannot tell it."""
    pairs = fitted = comparisons.pairs(order_effect)
    items = pairs.items
    component, group = connectivity.components(pairs) or (None, None)
    order = _order_status(pairs) if order_effect else "unasked"
    if order == "confounded":
        pairs = fitted = comparisons.pairs()
    if prior is not None and prior.learned:
        found = under_prior(comparisons, model, Graph(pairs, group), prior)
        return replace(found, component=component, order=order)
    scales = prior.scale if prior else math.inf, EFFECT_SCALE if order == "unbounded" else math.inf
    precision = prior_precision(pairs, *scales)
    if component is not None and bound is None and prior is None:
        fitted = _with_virtual_ties(pairs, component)
    graph = Graph(fitted, group)
    theta = mode(model, graph, precision) if bound is None or component is None else None
    if theta is None or (bound is not None and np.abs(theta[:items]).max() > bound):
        assert bound is not None
        theta = bounded_mode(model, graph, precision, bound)
        if component is not None and component.max() + 1 > graph.groups:
            # Only the box limits a lead between components, so the errors take it as a prior of that scale.
            precision[:items] = bound**-2
    return Estimate(comparisons, model, pairs, graph, precision, theta, component, order)


def under_prior(comparisons: Comparisons, model: int, graph: Graph, prior: Normal) -> Estimate:
    """The mode under a stated scale, and the mean under a learned one. Either exists whatever the data."""
    precision = prior_precision(graph.pairs, prior.scale)
    learned = learn_scale(model, graph, prior.scale, prior.shape) if prior.learned else None
    theta = learned.mean if learned else mode(model, graph, precision)
    return Estimate(comparisons, model, graph.pairs, graph, precision, theta, learned=learned)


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
