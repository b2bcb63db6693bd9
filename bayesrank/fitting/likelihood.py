"""Maximise the likelihood by Newton's method, with or without a normal prior or a bound.

The parameters are the scores and then, if it is fitted, the order effect. A pair's difference is
``theta[first] - theta[second] + order * effect``.
"""

from typing import NamedTuple

import numpy as np

from bayesrank.core.jit import lean_kernel
from bayesrank.core.links import fisher_information, log_cdf_terms, pair_loss
from bayesrank.data.pairs import Pairs
from bayesrank.errors import ConvergenceError
from bayesrank.fitting.laplacian import Graph

_MOST_STEPS = 300
_SETTLED = 1e-6  # the error after a Newton step this small is about its square
_LONGEST_STEP = 4.0
_ROUNDING = 1e-12


class Objective(NamedTuple):
    """Minus the log-likelihood, plus half of each parameter's square times its ``precision``."""

    graph: Graph
    model: int
    precision: np.ndarray

    def at(self, theta: np.ndarray, gradient: np.ndarray, curvature: np.ndarray) -> float:
        """The value. It fills in the gradient, and each pair's second derivative."""
        return _evaluate(self.model, *self.graph.pairs, self.precision, theta, gradient, curvature)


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


def _not_converged() -> ConvergenceError:
    return ConvergenceError(
        f"The fit did not converge in {_MOST_STEPS} steps. Even out extreme weights, or give a prior."
    )


def maximise(objective: Objective) -> np.ndarray:
    graph, precision = objective.graph, objective.precision
    theta, gradient, curvature = (
        np.zeros(len(precision)),
        np.empty(len(precision)),
        np.empty(len(graph.pairs.wins)),
    )
    loss, size = objective.at(theta, gradient, curvature), 1.0
    for _ in range(_MOST_STEPS):
        tolerance = max(min(size, 0.03), 1e-6)
        step = Curvature(graph, curvature, precision, tolerance).solve(gradient[:, None]).ravel()
        size = _largest(step)
        if size < _SETTLED and (graph.band is not None or tolerance < 1e-3):
            return theta - step
        if size > _LONGEST_STEP / 2:
            step *= _cautious(graph.pairs, theta, -step)
        for _ in range(60):
            trial = theta - step
            trial_loss = objective.at(trial, gradient, curvature)
            if trial_loss <= loss * (1 + _ROUNDING):
                break
            step /= 2
        else:
            break
        theta, loss = trial, trial_loss
    raise _not_converged()


def _cautious(pairs: Pairs, theta: np.ndarray, step: np.ndarray) -> float:
    """The part of a step that flings no pair far out, to where its curvature vanishes."""
    allowed = _LONGEST_STEP + np.abs(differences(pairs, theta)) / 2
    return 1 / max(1.0, (np.abs(differences(pairs, step)) / allowed).max())


def maximise_within(objective: Objective, bound: float) -> np.ndarray:
    """Shah et al.'s estimate: scores that sum to zero, none beyond the bound. A primal-dual barrier method."""
    graph, precision = objective.graph, objective.precision
    items = graph.pairs.items
    theta, gradient, curvature = (
        np.zeros(len(precision)),
        np.empty(len(precision)),
        np.empty(len(graph.pairs.wins)),
    )
    loss = objective.at(theta, gradient, curvature)
    # The room above and below each score is kept apart from it, since it gets smaller than its rounding.
    signs = np.array([[-1.0], [1.0]])
    room = np.full((2, items), bound)
    barrier = loss / items / 10
    force = barrier / room
    for _ in range(3 * _MOST_STEPS):
        diagonal, pull = precision.copy(), -gradient
        diagonal[:items] += (force / room).sum(axis=0)
        pull[:items] += barrier * (signs / room).sum(axis=0)
        step = Curvature(graph, curvature, diagonal).solve(pull[:, None]).ravel()
        change = signs * step[:items] / room
        force_step = barrier / room - force * (1 + change)
        length = min(0.995 / max(-change.min(), 0.995), _cautious(graph.pairs, theta, step))
        for _ in range(60):
            trial_loss = objective.at(theta + length * step, gradient, curvature)
            if trial_loss - barrier * np.log1p(length * change).sum() <= loss * (1 + _ROUNDING):
                break
            length /= 2
        theta, loss, room = theta + length * step, trial_loss, room * (1 + length * change)
        force = force + force_step * 0.995 / max((-force_step / force).max(), 0.995)
        if length * _largest(step) < 0.1 and (length > 0.5 or _largest(step) < 1e-9):
            # Each score is now either on the bound, or too firmly held by the data for the barrier to move it.
            held = graph.at_ends(curvature) + precision[:items]
            free = (held == 0) | (force.max(axis=0) < 1e-11 * held)
            if _largest(step) < 1e-8 and (free | (room.min(axis=0) < 1e-11)).all():
                theta[:items] = np.where(
                    room.min(axis=0) < 1e-9, bound * np.sign(theta[:items]), theta[:items]
                )
                return theta
            barrier = max(barrier / 10, 1e-280)
    raise ConvergenceError(
        "The bounded fit did not converge. Choose a smaller bound, or give a prior instead."
    )


@lean_kernel
def _largest(values: np.ndarray) -> float:
    largest = 0.0
    for value in values:
        if not abs(value) <= largest:
            largest = abs(value) if value == value else np.inf
    return largest


@lean_kernel
def _evaluate(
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
) -> float:
    effect = theta[items] if len(theta) > items else 0.0
    total = effect_slope = 0.0
    for at in range(len(theta)):
        gradient[at] = precision[at] * theta[at]
        total += 0.5 * gradient[at] * theta[at]
    for pair in range(len(first)):
        gap = theta[first[pair]] - theta[second[pair]] + effect * order[pair]
        loss, slope, curvature[pair] = pair_loss(model, gap, wins[pair], losses[pair])
        total += loss
        gradient[first[pair]] += slope
        gradient[second[pair]] -= slope
        effect_slope += slope * order[pair]
    if len(theta) > items:
        gradient[items] += effect_slope
    return total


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
        # The floor keeps a pair that is far apart from dropping out of the graph.
        out[pair] = (wins[pair] + losses[pair]) * max(fisher_information(model, gap), 1e-100)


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
