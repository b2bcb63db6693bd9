"""A posterior as a mixture of normal ones, one for each of some priors, and how to mix over a scale."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

_MOST_STEPS = 100  # in each direction
_POINTS = 400  # between two steps
_SCALES = 16  # in a mixture
_HALVINGS = 14


class Mixture(NamedTuple):
    """A column of ``shifts`` is a part's mean less the estimate. ``inflation`` multiplies its covariance."""

    chances: np.ndarray
    shifts: np.ndarray
    inflation: np.ndarray

    @classmethod
    def over_scale(
        cls, chances: np.ndarray, basis: np.ndarray, means: np.ndarray, variances: np.ndarray
    ) -> "Mixture":
        """From the chances of the points of a ``cubic_basis``, and the means and variances at its steps."""
        kept = thinned(chances)
        mixed = chances[kept] * np.gradient(kept) if kept[-1] > kept[0] else np.ones(_SCALES)
        return cls(mixed / mixed.sum(), (basis[kept] @ means).T, np.exp(basis[kept] @ np.log(variances)))

    def joined(self, other: "Mixture", chance: float) -> "Mixture":
        """With another, which has this chance."""
        return Mixture(
            np.append((1 - chance) * self.chances, chance * other.chances),
            np.hstack([self.shifts, other.shifts]),
            np.append(self.inflation, other.inflation),
        )

    def quantile(self, shifts: np.ndarray, variances: np.ndarray, z: float) -> np.ndarray:
        """Of quantities with these shifts and variances, less their estimates. A normal one has it at z."""
        from scipy.special import ndtr

        errors = np.sqrt(np.maximum(variances[:, None] * self.inflation, 1e-300))
        low, high = (end(shifts + z * errors, axis=1) for end in (np.min, np.max))
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            short = ndtr((middle[:, None] - shifts) / errors) @ self.chances < ndtr(z)
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return (low + high) / 2


class _AtScale(Protocol):
    @property
    def t(self) -> float: ...


Step = TypeVar("Step", bound=_AtScale)


def explore(
    first: Step,
    stride: float,
    step_at: Callable[[float, list[Step]], Step],
    heights_of: Callable[[list[Step]], np.ndarray],
    negligible: float,
) -> list[Step]:
    """Four or more even steps of t, the log of a scale, out to where its log density has fallen so far.

    ``step_at`` is given the steps so far, the nearest last.
    """
    steps = [first]
    for direction in (1, -1):
        for _ in range(_MOST_STEPS):
            heights = heights_of(steps)
            if heights[-1] < heights.max() - negligible and (direction > 0 or len(steps) > 3):
                break
            steps.append(step_at(steps[-1].t + direction * stride, steps))
        steps.reverse()
    return steps


def cubic_basis(steps: int) -> np.ndarray:
    """The matrix that takes values at the steps to the points between, by cubics through four each."""
    at = np.linspace(0, steps - 1, (steps - 1) * _POINTS + 1)
    first = np.clip(at.astype(int) - 1, 0, steps - 4)
    basis = np.zeros((len(at), steps))
    lagrange = np.vander(at - first, 4) @ np.linalg.inv(np.vander(np.arange(4.0)))
    np.put_along_axis(basis, first[:, None] + np.arange(4), lagrange, 1)
    return basis


def thinned(chances: np.ndarray) -> np.ndarray:
    """A few evenly spaced points that span all but a trifle of the chances."""
    first, last = np.searchsorted(chances.cumsum(), [1e-4, 1 - 1e-4]).tolist()
    return np.linspace(first, last, _SCALES).round().astype(int)
