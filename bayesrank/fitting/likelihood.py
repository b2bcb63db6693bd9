"""Maximise the likelihood by Newton's method, with or without a normal prior or a bound.

The parameters are the scores and then, if it is fitted, the order effect. A pair's difference is
``theta[first] - theta[second] + order * effect``.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesrank.data.pairs import Pairs
from bayesrank.errors import ConvergenceError
from bayesrank.fitting.laplacian import Graph
from bayesrank.model.links import fisher_information, log_cdf_terms, pair_loss
from bayesrank.numerics.jit import lean_kernel

_MOST_STEPS = 300
_SETTLED = 1e-6  # the error after a Newton step this small is about its square
_LONGEST_STEP = 4.0
_FLATTEST = 1e-200  # keeps a pair that is far apart from dropping out of the graph
_SPRING = 1e-9
_SAFE_STEP = 0.1  # over so short a step the curvature hardly changes


class Objective(NamedTuple):
    """Minus the log-likelihood, plus half of each parameter's square times its ``precision``.

    Under a ``bound``, each win also pulls its pair towards the width of the box with a faint spring. Far
    apart, the likelihood's own pull is less than the rounding of other terms, and would leave scores adrift.
    """

    graph: Graph
    model: int
    precision: np.ndarray
    bound: float | None = None

    def derivatives(self, theta: np.ndarray, gradient: np.ndarray, curvature: np.ndarray) -> None:
        """Fill in the gradient, and each pair's second derivative."""
        _derivatives(self.model, *self.graph.pairs, self.precision, theta, gradient, curvature)
        if self.bound is not None:
            pairs = self.graph.pairs
            stiffness = _SPRING * (pairs.wins + pairs.losses) / (2 * self.bound)
            slope = stiffness * differences(pairs, theta) - _SPRING * (pairs.wins - pairs.losses)
            gradient[: pairs.items] += self.graph.at_ends(slope, -1.0)
            gradient[pairs.items :] += slope @ pairs.order
            curvature += stiffness


class Curvature:
    """The matrix of second derivatives: a Laplacian, with a border for the order effect."""

    def __init__(
        self, graph: Graph, weights: np.ndarray, diagonal: np.ndarray, tolerance: float = 1e-10
    ) -> None:
        items = graph.pairs.items
        self.scores = graph.solver(weights, diagonal[:items], tolerance)
        # How far the scores give way to a unit of order effect, and the information left for that effect.
        self.give: np.ndarray | None = None
        if len(diagonal) > items:
            signed = weights * graph.pairs.order
            border = graph.at_ends(signed, -1.0)
            self.give = self.scores.solve(border[:, None])[:, 0]
            self.left_over = max(np.abs(signed).sum() + diagonal[items] - border @ self.give, 1e-300)

    def solve(self, columns: np.ndarray) -> np.ndarray:
        if self.give is None:
            return self.scores.solve(columns)
        effect = (columns[-1] - self.give @ columns[:-1]) / self.left_over
        return np.vstack([self.scores.solve(columns[:-1]) - np.outer(self.give, effect), effect])


def differences(pairs: Pairs, theta: np.ndarray) -> np.ndarray:
    gaps = theta[pairs.first] - theta[pairs.second]
    return gaps + theta[-1] * pairs.order if len(theta) > pairs.items else gaps


def maximise(objective: Objective) -> np.ndarray:
    graph, precision = objective.graph, objective.precision
    theta, gradient = np.zeros(len(precision)), np.empty(len(precision))
    curvature, size, length = np.empty(len(graph.pairs.wins)), 1.0, 1.0
    objective.derivatives(theta, gradient, curvature)
    for _ in range(_MOST_STEPS):
        tolerance = max(min(size / 10, 0.01), 1e-6)
        # Where a step was cut short, rein in the items that caused it, so that the others can move on.
        damped = length < 1 and size > _LONGEST_STEP
        diagonal = precision + np.abs(gradient) / _LONGEST_STEP + _FLATTEST if damped else precision
        step = Curvature(graph, curvature, diagonal, tolerance).solve(gradient[:, None]).ravel()
        before, size = size, _largest(step)
        if size < _SETTLED and not damped and (graph.band is not None or tolerance < 1e-3):
            return theta - step
        # Where weights differ by many orders, rounding can keep moving a score that the data barely hold.
        if before < size < 1e-3 and not damped and gradient @ step < 1e-20 * curvature.sum():
            return theta
        if size == np.inf:
            break
        length = _descend(objective, theta, -step, size, gradient, curvature)
        theta = theta - length * step
    raise ConvergenceError(
        f"The fit did not converge in {_MOST_STEPS} steps. Even out extreme weights, or give a prior."
    )


def _descend(
    objective: Objective,
    theta: np.ndarray,
    step: np.ndarray,
    size: float,
    gradient: np.ndarray,
    curvature: np.ndarray,
    length: float = 1.0,
    barrier_slope: Callable[[float], float] = lambda length: 0.0,
) -> float:
    """How much of the step to take, leaving the derivatives of that point in place.

    The objective is convex, so it has fallen wherever its slope is still negative. Slopes cost less than
    values, and are not drowned by the rounding of a large sum.
    """
    if size > _LONGEST_STEP / 2:
        length = min(length, _cautious(objective.graph.pairs, theta, step))
    start = gradient @ step + barrier_slope(0.0) if size > _SAFE_STEP else 0.0
    while True:
        objective.derivatives(theta + length * step, gradient, curvature)
        if length * size <= _SAFE_STEP or (slope := gradient @ step + barrier_slope(length)) <= 0:
            return length
        length *= min(max(0.2, 0.95 * start / (start - slope)), 0.9)


def _cautious(pairs: Pairs, theta: np.ndarray, step: np.ndarray) -> float:
    """The part of a step that flings no pair far out, to where its curvature vanishes."""
    allowed = _LONGEST_STEP + np.abs(differences(pairs, theta)) / 2
    return 1 / max(1.0, (np.abs(differences(pairs, step)) / allowed).max())


def maximise_within(objective: Objective, bound: float) -> np.ndarray:
    """Shah et al.'s estimate: scores that sum to zero, none beyond the bound, by primal-dual barriers."""
    objective = objective._replace(bound=bound)
    graph, precision = objective.graph, objective.precision
    items = graph.pairs.items
    theta, gradient, curvature = (
        np.zeros(len(precision)),
        np.empty(len(precision)),
        np.empty(len(graph.pairs.wins)),
    )
    objective.derivatives(theta, gradient, curvature)
    # The room above and below each score is kept apart from it, since it gets smaller than its rounding.
    signs = np.array([[-1.0], [1.0]])
    room = np.full((2, items), bound)
    weight = curvature.sum()
    barrier = weight / items / 3
    force = barrier / room
    for _ in range(3 * _MOST_STEPS):
        diagonal, pull = precision.copy(), -gradient
        diagonal[:items] += (force / room).sum(axis=0)
        pull[:items] += barrier * (signs / room).sum(axis=0)
        step = Curvature(graph, curvature, diagonal).solve(pull[:, None]).ravel()
        # Rounding in the solver must not add up to a drift of the sum.
        graph.levelled(step[:items], 1 / diagonal[:items])
        change = signs * step[:items] / room
        force_step = barrier / room - force * (1 + change)
        size, longest = _largest(step), 0.995 / max(-change.min(), 0.995)
        if size == np.inf:
            break
        slope = partial(_barrier_slope, barrier, change)
        length = _descend(objective, theta, step, size, gradient, curvature, longest, slope)
        theta, room = theta + length * step, room * (1 + length * change)
        force = force + force_step * 0.995 / max((-force_step / force).max(), 0.995)
        # The next step could gain no more than rounding hides.
        settled = size < 1e-8 or abs(pull @ step) < 1e-18 * (curvature.sum() + 1e-3 * weight)
        if settled or (size < _SAFE_STEP and length > 0.5):
            # Done when each score is on the bound, or too firmly held for the barrier to move it.
            held = graph.at_ends(curvature) + precision[:items]
            free = (held == 0) | (force.max(axis=0) < 1e-9 * held)
            if not (free | (room.min(axis=0) < 1e-10)).all():
                barrier /= 10
            elif settled:
                theta[:items] = np.where(
                    room.min(axis=0) < 1e-9, bound * np.sign(theta[:items]), theta[:items]
                )
                return theta
    raise ConvergenceError(
        "The bounded fit did not converge. Choose a smaller bound, or give a prior instead."
    )


def _barrier_slope(barrier: float, change: np.ndarray, length: float) -> float:
    return -barrier * (change / (1 + length * change)).sum()


@lean_kernel
def _largest(values: np.ndarray) -> float:
    largest = 0.0
    for value in values:
        if not abs(value) <= largest:
            largest = abs(value) if value == value else np.inf
    return largest


@lean_kernel
def _derivatives(
    model: int,
    items: int,
    first: np.ndarray,
    second: np.ndarray,
    order: np.ndarray,
    wins: np.ndarray,
    losses: np.ndarray,
    precision: np.ndarray,
    theta: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
) -> None:
    effect = theta[items] if len(theta) > items else 0.0
    for at in range(len(theta)):
        gradient[at] = precision[at] * theta[at]
    item, total, effect_slope = first[0], 0.0, 0.0
    for pair in range(len(first)):
        if first[pair] != item:
            gradient[item] += total
            item, total = first[pair], 0.0
        gap = theta[item] - theta[second[pair]] + effect * order[pair]
        _, slope, bend = pair_loss(model, gap, wins[pair], losses[pair])
        curvature[pair] = max(bend, _FLATTEST)
        total += slope
        gradient[second[pair]] -= slope
        effect_slope += slope * order[pair]
    gradient[item] += total
    if len(theta) > items:
        gradient[items] += effect_slope


def information(model: int, pairs: Pairs, theta: np.ndarray) -> np.ndarray:
    """Each pair's expected (Fisher) information on its difference."""
    out = np.empty(len(pairs.wins))
    _information(model, *pairs, theta, out)
    return out


@lean_kernel
def _information(
    model: int,
    items: int,
    first: np.ndarray,
    second: np.ndarray,
    order: np.ndarray,
    wins: np.ndarray,
    losses: np.ndarray,
    theta: np.ndarray,
    out: np.ndarray,
) -> None:
    effect = theta[items] if len(theta) > items else 0.0
    for pair in range(len(first)):
        gap = theta[first[pair]] - theta[second[pair]] + effect * order[pair]
        out[pair] = (wins[pair] + losses[pair]) * max(fisher_information(model, gap), _FLATTEST)


class Chances(NamedTuple):
    """At each difference, the logs of the chances of a win and of a loss, and the sizes of their slopes."""

    log_win: np.ndarray
    log_loss: np.ndarray
    win_slope: np.ndarray
    loss_slope: np.ndarray

    def pull(self, wins: np.ndarray, losses: np.ndarray) -> np.ndarray:
        """The slope of the log-likelihood in each difference."""
        return wins * self.win_slope - losses * self.loss_slope

    def information(self, count: np.ndarray) -> np.ndarray:
        return count * self.win_slope * self.loss_slope


def chances(model: int, gaps: np.ndarray) -> Chances:
    out = np.empty((4, len(gaps)))
    _chances(model, gaps, out)
    return Chances(*out)


@lean_kernel
def _chances(model: int, gaps: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(gaps)):
        out[0, at], out[2, at], _, out[1, at], out[3, at], _ = log_cdf_terms(model, gaps[at])
