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
from bayesrank.model.judges import Judges, weigh_judges
from bayesrank.model.likelihood import information, total_loss
from bayesrank.model.mode import mode
from bayesrank.model.pairs import Pairs
from bayesrank.model.propagation import Sites
from bayesrank.model.scale import LearnedScale, learn_scale
from bayesrank.model.terms import EFFECT_SCALE, prior_precision
from bayesrank.priors import Normal

_FIRM = 0.4  # a reliability


@dataclass(frozen=True, eq=False)
class Estimate:
    """``pairs`` holds the data, and ``graph`` those with any virtual ties. ``precision`` is the prior's.

    ``component`` is None where Ford's condition holds. ``order`` is what the data say of the order effect:
    ``"unasked"``, ``"finite"``, ``"confounded"`` (it is then left out), or ``"unbounded"``.
    ``judges`` is set where they are weighed.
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
    judges: Judges | None = None

    @property
    def scores(self) -> np.ndarray:
        return self.theta[: self.pairs.items]

    @property
    def is_split(self) -> bool:
        """Whether some group has more than one strong component."""
        return self.component is not None and self.component.max() + 1 > self.graph.groups

    @property
    def has_virtual_ties(self) -> bool:
        return len(self.graph.pairs.wins) > len(self.pairs.wins)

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
        if self.judges:
            return self.pairs.differences(self.theta)
        rows = self.comparisons
        gaps = self.theta[rows.left] - self.theta[rows.right]
        return gaps + self.theta[-1] * rows.ordered if self.pairs.effects else gaps


def estimate(
    comparisons: Comparisons,
    model: int,
    order_effect: bool = False,
    prior: Normal | None = None,
    bound: float | None = None,
    judge_effects: bool = False,
) -> Estimate:
    """Groups that never met are kept apart, and an effect is left out if the data cannot tell it."""
    pairs = comparisons.pairs(order_effect)
    order = _order_status(pairs) if order_effect else "unasked"
    if order == "confounded":
        pairs = comparisons.pairs()
    pairs, judges = _weighed(comparisons, model, pairs) if judge_effects else (pairs, None)
    items, fitted = pairs.items, pairs
    component, group = connectivity.components(pairs) or (None, None)
    if prior is not None and prior.learned:
        found = under_prior(comparisons, model, Graph(pairs, group), prior)
        return replace(found, component=component, order=order, judges=judges)
    scales = prior.scale if prior else math.inf, EFFECT_SCALE if order == "unbounded" else math.inf
    precision = prior_precision(pairs, *scales)
    if bound is None and prior is None and (firm := _firm_components(pairs, component)) is not None:
        fitted = _with_virtual_ties(pairs, firm)
    graph = Graph(fitted, group)
    theta = mode(model, graph, precision) if bound is None or component is None else None
    if theta is None or (bound is not None and np.abs(theta[:items]).max() > bound):
        assert bound is not None
        theta = bounded_mode(model, graph, precision, bound)
        if component is not None and component.max() + 1 > graph.groups:
            # Only the box limits a lead between components, so the errors take it as a prior of that scale.
            precision[:items] = bound**-2
    return Estimate(comparisons, model, pairs, graph, precision, theta, component, order, judges=judges)


def under_prior(
    comparisons: Comparisons, model: int, graph: Graph, prior: Normal, judge_effects: bool = False
) -> Estimate:
    """The mode under a stated scale, and the mean under a learned one. Either exists whatever the data."""
    if judge_effects:
        pairs, judges = _weighed(comparisons, model, graph.pairs)
        return replace(under_prior(comparisons, model, Graph(pairs, graph.group), prior), judges=judges)
    precision = prior_precision(graph.pairs, prior.scale)
    learned = learn_scale(model, graph, prior.scale, prior.shape) if prior.learned else None
    theta = learned.mean if learned else mode(model, graph, precision)
    return Estimate(comparisons, model, graph.pairs, graph, precision, theta, learned=learned)


def judges_of(comparisons: Comparisons, model: int, by_order: bool, rough: bool = False) -> Judges | None:
    """None unless there are two or more."""
    if (known := comparisons.known_judges()) is None:
        return None
    return weigh_judges(
        model, comparisons.unsummed(by_order), comparisons.labels["judge"].codes, known, rough
    )


def _weighed(comparisons: Comparisons, model: int, pairs: Pairs) -> tuple[Pairs, Judges | None]:
    if (judges := judges_of(comparisons, model, bool(pairs.effects))) is None:
        return pairs, None
    gains = judges.reliability[comparisons.labels["judge"].codes]
    return comparisons.unsummed(bool(pairs.effects)).weighed(gains), judges


def _order_status(pairs: Pairs) -> str:
    if all(connectivity.order_effect_limits(pairs)):
        return "finite"
    return "confounded" if connectivity.order_effect_is_confounded(pairs) else "unbounded"


def _firm_components(pairs: Pairs, component: np.ndarray | None) -> np.ndarray | None:
    """A loss before a judge who all but guesses sets a limit to a lead, but one far too wide to use."""
    if pairs.gains is None:
        return component
    return (connectivity.components(pairs.take(np.abs(pairs.gains) > _FIRM)) or (None,))[0]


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
    half_tie = 0.5 * count / np.maximum(np.minimum(outside[one], outside[two]), 1.0)
    return pairs.followed_by(pairs.take(across)._replace(wins=half_tie, losses=half_tie))
