"""Exact draws from the priors. Row r depends on the seed and on r alone.

Pushing the k-th item on each side of the anchor outwards by k gaps maps scores without gaps onto scores with
them, and keeps volume. So a uniform draw before the push is a uniform draw after it.
"""

import math

import numpy as np

from bayesrank.numerics.jit import lean_kernel
from bayesrank.numerics.streams import TRUTH, normal, run_key, subkey, uniform


@lean_kernel
def push_apart(free: np.ndarray, gap: float, theta: np.ndarray) -> float:
    """Write the pushed scores to theta and return their squared norm."""
    square = 0.0
    for i in range(1, len(free)):
        steps = 1
        for j in range(1, len(free)):
            steps += free[i] * free[j] > 0.0 and abs(free[j]) < abs(free[i])
        theta[i] = free[i] + math.copysign(steps * gap, free[i])
        square += theta[i] ** 2
    return square


@lean_kernel
def fill_from_box(
    out: np.ndarray, free: np.ndarray, seed: int, first: int, radius: float, gap: float, sides: np.ndarray
) -> None:
    """``sides[m]`` is the chance that at most m items lie below the anchor."""
    others = out.shape[1] - 1
    for row in range(len(out)):
        key = run_key(seed, first + row, TRUTH)
        below = 0
        while below < others and sides[below] < uniform(key, 0):
            below += 1
        unplaced = below
        for i in range(1, others + 1):
            if uniform(key, 2 * i) * (others + 1 - i) < unplaced:
                unplaced -= 1
                free[i] = -uniform(key, 2 * i + 1) * (radius - below * gap)
            else:
                free[i] = uniform(key, 2 * i + 1) * (radius - (others - below) * gap)
        push_apart(free, gap, out[row])


@lean_kernel
def fill_from_ball(
    out: np.ndarray, free: np.ndarray, seed: int, first: int, radius: float, gap: float, reach: float
) -> None:
    """By rejection. No free point further out than ``reach`` can end inside the ball."""
    others = out.shape[1] - 1
    for row in range(len(out)):
        attempt = 0
        while True:
            key = subkey(run_key(seed, first + row, TRUTH), attempt)
            square = 0.0
            for i in range(1, others + 1):
                free[i] = normal(key, i)
                square += free[i] ** 2
            stretch = reach * uniform(key, 0) ** (1.0 / others) / math.sqrt(square)
            for i in range(1, others + 1):
                free[i] *= stretch
            if push_apart(free, gap, out[row]) <= radius * radius:
                break
            attempt += 1


@lean_kernel
def fill_from_normal(out: np.ndarray, seed: int, first: int, scale: float) -> None:
    for row in range(len(out)):
        key = run_key(seed, first + row, TRUTH)
        for i in range(out.shape[1]):
            out[row, i] = scale * normal(key, i)
