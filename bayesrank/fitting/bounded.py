"""Shah et al.'s estimate: scores that sum to zero, none beyond a bound, by primal-dual barriers."""

import numpy as np

from bayesrank.errors import ConvergenceError
from bayesrank.model.graph import Graph
from bayesrank.model.hessian import Hessian
from bayesrank.model.likelihood import expand
from bayesrank.model.mode import LONGEST_STEP, MOST_STEPS, SAFE_STEP, cautious_length, shortening
from bayesrank.numerics.dense import largest

_SPRING = 1e-9


def bounded_mode(model: int, graph: Graph, precision: np.ndarray, bound: float) -> np.ndarray:
    pairs, items = graph.pairs, graph.pairs.items
    theta, gradient, curvature = np.zeros(len(precision)), np.empty(len(precision)), np.empty(len(pairs.wins))
    stiffness, lead = _SPRING * pairs.trials / (2 * bound), _SPRING * (pairs.wins - pairs.losses)

    def expand_at(point: np.ndarray) -> None:
        # Each win also pulls its pair towards the width of the box with a faint spring. Far apart, the
        # likelihood's own pull is less than the rounding of other terms, and would leave scores adrift.
        expand(model, pairs, precision, point, gradient, curvature)
        gradient[:] += pairs.by_parameter(stiffness * pairs.differences(point) - lead)
        curvature[:] += stiffness

    expand_at(theta)
    # The room above and below each score is kept apart from it, since it gets smaller than its rounding.
    signs = np.array([[-1.0], [1.0]])
    room = np.full((2, items), bound)
    weight = curvature.sum()
    barrier = weight / items / 3
    force = barrier / room
    for _ in range(3 * MOST_STEPS):
        diagonal, pull = precision.copy(), -gradient
        diagonal[:items] += (force / room).sum(axis=0)
        pull[:items] += barrier * (signs / room).sum(axis=0)
        step = Hessian(graph, curvature, diagonal).solve(pull)
        # Rounding in the solver must not add up to a drift of the sum.
        graph.levelled(step[:items], 1 / diagonal[:items])
        change = signs * step[:items] / room
        force_step = barrier / room - force * (1 + change)
        size, length = largest(step), 0.995 / max(-change.min(), 0.995)
        if size == np.inf:
            break
        if size > LONGEST_STEP / 2:
            length = min(length, cautious_length(pairs, theta, step))
        start = gradient @ step - barrier * change.sum()
        while True:
            expand_at(theta + length * step)
            slope = gradient @ step - barrier * (change / (1 + length * change)).sum()
            if length * size <= SAFE_STEP or slope <= 0:
                break
            length *= shortening(start, slope)
        theta, room = theta + length * step, room * (1 + length * change)
        force = force + force_step * 0.995 / max((-force_step / force).max(), 0.995)
        # The next step could gain no more than rounding hides.
        settled = size < 1e-8 or abs(pull @ step) < 1e-18 * (curvature.sum() + 1e-3 * weight)
        if settled or (size < SAFE_STEP and length > 0.5):
            # Done when each score is on the bound, or too firmly held for the barrier to move it.
            held = pairs.by_item(pairs.gained(curvature, 2)) + precision[:items]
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
