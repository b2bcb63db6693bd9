"""Rank-normalised R-hat and the bulk effective sample size (Vehtari et al., 2021).

They equal ArviZ's, which take longer than the sampling where there are many variables.
"""

import math

import numpy as np
from scipy.special import ndtri

from bayesrank.numerics.dense import dot
from bayesrank.numerics.jit import lean_kernel

_AT_ONCE = 64  # variables


@lean_kernel
def fill_by_rank(values: np.ndarray, order: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """Look each value up by twice its rank in its row, from zero. Equal values share their mean rank."""
    for row in range(len(values)):
        start = 0
        for end in range(order.shape[1]):
            if end + 1 == order.shape[1] or values[row, order[row, end]] != values[row, order[row, end + 1]]:
                for at in range(start, end + 1):
                    out[row, order[row, at]] = table[start + end]
                start = end + 1


@lean_kernel
def _autocorrelation_time(centred: np.ndarray, within: float, total: float) -> float:
    """By Geyer's initial monotone sequence, from chain x draw."""
    chains, length = centred.shape
    time, last, even = -1.0, math.inf, 1.0
    for lag in range(1, length):
        product = 0.0
        for chain in range(chains):
            product += dot(centred[chain, lag:], centred[chain])
        rho = 1 - (within - product / centred.size) / total
        if lag % 2 == 0:
            even = rho
        elif even + rho > 0 and lag < length - 3:
            last = min(last, even + rho)
            time += 2 * last
        else:
            break
    return max(time + max(even, 0.0), 1 / math.log10(centred.size))


def rhat_and_ess(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each variable in chain x draw x variable."""
    half, rhat, ess = draws.shape[1] // 2, [], []
    size = 2 * len(draws) * half
    table = ndtri((np.arange(2 * size) / 2 + 5 / 8) / (size + 1 / 4))

    def moments(values: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        z = np.empty_like(values)
        fill_by_rank(values, order, table, z)
        z = z.reshape(len(z), -1, half)
        z -= (means := z.mean(axis=2, keepdims=True))
        within = np.einsum("vcd,vcd->v", z, z) / (size - z.shape[1])
        return z, within, within * (half - 1) / half + means.var(axis=(1, 2), ddof=1)

    for first in range(0, draws.shape[2], _AT_ONCE):
        some = draws[..., first : first + _AT_ONCE]
        values = (
            np.concatenate([some[:, :half], some[:, -half:]]).reshape(size, -1).T.astype(float, order="C")
        )
        bulk = moments(values, order := values.argsort())
        median = np.take_along_axis(values, order[:, size // 2 - 1 : size // 2 + 1], 1).mean(1, keepdims=True)
        tails = moments(folded := np.abs(values - median), folded.argsort())
        with np.errstate(all="ignore"):
            rhat.append(np.sqrt(np.fmax(bulk[2] / bulk[1], tails[2] / tails[1])))
        ess += [size / _autocorrelation_time(*one) for one in zip(*bulk, strict=True)]
    return np.concatenate(rhat), np.array(ess)
