"""Random numbers as pure functions of a key and a position (SplitMix64).

No generator is carried along, so a number does not depend on which worker asks for it, on what was drawn
before, or on whether the process was restarted in between.
"""

import math

import numpy as np

from bayesrank.numerics.jit import lean_kernel

# What a run's key is split into.
TRUTH, JUDGES, POLICY = 0, 1, 2

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)


@lean_kernel
def _mix(z: np.uint64) -> np.uint64:
    z = (z ^ (z >> np.uint64(30))) * _FIRST
    z = (z ^ (z >> np.uint64(27))) * _SECOND
    return z ^ (z >> np.uint64(31))


@lean_kernel
def subkey(key: int, position: int) -> int:
    """An independent key for each position."""
    return np.int64(_mix(_mix(np.uint64(key) + _GOLDEN) + np.uint64(position) * _GOLDEN))  # type: ignore[return-value]


@lean_kernel
def run_key(seed: int, run: int, purpose: int) -> int:
    return subkey(subkey(seed, run), purpose)


@lean_kernel
def uniform(key: int, position: int) -> float:
    """Uniform on the open interval (0, 1)."""
    return (float(np.uint64(subkey(key, position)) >> np.uint64(12)) + 0.5) * 2.0**-52


@lean_kernel
def normal(key: int, position: int) -> float:
    """Standard normal; it uses the uniforms at twice the position and the next."""
    radius = math.sqrt(-2.0 * math.log(uniform(key, 2 * position)))
    return radius * math.cos(math.tau * uniform(key, 2 * position + 1))
