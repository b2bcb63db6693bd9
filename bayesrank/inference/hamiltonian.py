"""Hamiltonian Monte Carlo. On a standard normal a quarter turn gives an independent draw, so in a frame's
coordinates the length of a trajectory is known beforehand, and only the step is tuned."""

import math

import numpy as np

from bayesrank.inference.density import Density, potential
from bayesrank.numerics.dense import add_multiple, dot
from bayesrank.numerics.jit import lean_kernel

STATISTICS = ("diverging", "energy", "step_size", "n_steps", "acceptance_rate")
_LENGTHS = 1.2, 2.1  # at random, since any one length would bring some direction back to its start
_LONGEST_STEP, _MOST_STEPS = 0.45, 200
_ROUNDS, _ROUND, _BETWEEN_HALTS = 24, 5, 25  # of the warm-up, and trajectories
_DIVERGENT = 1000.0  # an error in the energy


@lean_kernel
def _run(density: Density, state: np.ndarray, step: float, plan: np.ndarray, out: np.ndarray) -> None:
    """``out`` comes with momenta and leaves with points. A row of ``plan`` comes with a length and an
    exponential number, and leaves with the statistics."""
    point, gradient, trial, force = state[0], state[1], state[2], state[3]
    with_value = len(out) > 0  # a literal would compile the density once more
    height = potential(density, point, gradient, with_value)
    for draw in range(len(out)):
        momentum, row = out[draw], plan[draw]
        steps = math.ceil(min(row[0] / step, _MOST_STEPS))
        stride, energy = min(row[0] / steps, step), height + dot(momentum, momentum) / 2
        add_multiple(momentum, -stride / 2, gradient, momentum)
        reached = height
        for done in range(1, steps + 1):
            add_multiple(point if done == 1 else trial, stride, momentum, trial)
            reached = potential(density, trial, force, done == steps)
            add_multiple(momentum, -stride / 2 if done == steps else -stride, force, momentum)
        error = reached + dot(momentum, momentum) / 2 - energy
        error = error if abs(error) < np.inf else np.inf
        if error < row[1]:
            add_multiple(trial, 0.0, trial, point)
            add_multiple(force, 0.0, force, gradient)
            height, energy = reached, energy + error
        add_multiple(point, 0.0, point, momentum)
        row[0], row[1], row[2], row[3] = error > _DIVERGENT, energy, stride, steps
        row[4] = math.exp(-max(error, 0.0))


def run_chain(
    density: Density,
    acceptance: float,
    thin: int,
    rng: np.random.Generator,
    halt: np.ndarray,
    out: np.ndarray,
) -> np.ndarray:
    """Fill ``out`` with points, and return draw x statistic. A thinned chain also goes further each time."""
    state, reach = np.zeros((4, out.shape[1])), density.frame.longest * math.sqrt(thin)
    state[0] = rng.uniform(-2, 2, out.shape[1])

    def advance(count: int, step: float) -> tuple[np.ndarray, np.ndarray]:
        points, plan = rng.standard_normal((count, out.shape[1])), np.empty((count, len(STATISTICS)))
        plan[:, 0], plan[:, 1] = reach * rng.uniform(*_LENGTHS, count), rng.exponential(size=count)
        _run(density, state, step, plan, points)
        return points, plan

    steps = [min(_LONGEST_STEP / thin, out.shape[1] ** -0.25)]
    while len(steps) <= _ROUNDS * thin and not halt[0]:
        accepted = advance(_ROUND, steps[-1])[1][:, -1].mean()
        gain = 1.0 if accepted > 0.01 else 2.0
        steps.append(min(steps[-1] * math.exp(gain * (accepted - acceptance)), _LONGEST_STEP / thin))
    step, statistics = float(np.median(steps[len(steps) // 2 :])), np.empty((len(out), len(STATISTICS)))
    for start in range(0, len(out), _BETWEEN_HALTS):
        if halt[0]:
            break
        kept = slice(start, start + _BETWEEN_HALTS)
        points, plan = advance(len(out[kept]) * thin, step)
        out[kept], statistics[kept] = points[::thin], plan[::thin]
        statistics[kept, 0] = plan[:, 0].reshape(-1, thin).max(axis=1)
    return statistics
