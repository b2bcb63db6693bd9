"""What draws of the scores say about the order, with Monte Carlo errors from batch means."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from bayesrank.numerics.jit import lean_kernel

_BATCHES = 64
_MOST_EXACT = 16


def _batches(draws: np.ndarray) -> list[list[np.ndarray]]:
    """Each chain, cut into runs of draws."""
    return [np.array_split(chain, max(2, _BATCHES // len(draws))) for chain in draws]


def batch_mean(
    draws: np.ndarray, statistic: Callable[[np.ndarray], Any] = lambda batch: batch.mean(axis=0)
) -> tuple[np.ndarray, np.ndarray]:
    """The mean over chain x draw x ..., and its standard error. ``statistic`` gives the mean of one batch."""
    chains, total = len(draws), draws.shape[0] * draws.shape[1]
    mean = square = chain_square = 0.0
    batches = _batches(draws)
    for chain in batches:
        chain_mean = 0.0
        for batch in chain:
            value = statistic(batch)
            chain_mean = chain_mean + value * len(batch)
            square = square + value * value * len(batch)
        mean = mean + chain_mean
        chain_square = chain_square + (chain_mean / draws.shape[1]) ** 2
    mean = mean / total
    within = np.maximum(square / total - mean * mean, 0) / (chains * len(batches[0]) - 1)
    between = np.maximum(chain_square / chains - mean * mean, 0) / (chains - 1)
    # Chains that differ by more than their batches allow have not met, and their spread is the better guide.
    return np.asarray(mean), np.sqrt(np.where(between > 9 * within, between, within))


@lean_kernel
def _count_above(scores: np.ndarray, out: np.ndarray) -> None:
    for i in range(scores.shape[1]):
        tally = out[i]
        for row in scores:
            own = row[i]
            for j in range(len(row)):
                tally[j] += own > row[j]


def share_above(scores: np.ndarray) -> np.ndarray:
    """The share of rows in which item i's score is above item j's."""
    out = np.zeros((scores.shape[1],) * 2)
    _count_above(np.ascontiguousarray(scores), out)
    return out / len(scores)


def _share_of_ranks(orders: np.ndarray) -> np.ndarray:
    items = orders.shape[1]
    cells = np.bincount((orders * items + np.arange(items)).ravel(), minlength=items * items)
    return cells.reshape(items, items) / len(orders)


def rank_probabilities(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Item x rank, and the errors."""
    return batch_mean(np.argsort(-scores), _share_of_ranks)


def kendall_under(above: np.ndarray, ranking: np.ndarray) -> float:
    """The expected number of pairs that a ranking, best first, gets wrong."""
    return float(np.tril(above[np.ix_(ranking, ranking)], -1).sum())


def expected_kendall(scores: np.ndarray, ranking: np.ndarray) -> tuple[float, float]:
    mean, error = batch_mean(scores[..., ranking], lambda batch: np.tril(share_above(batch), -1).sum())
    return float(mean), float(error)


def likeliest(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The most frequent rankings (a row each, best first), their probabilities and the errors."""
    orders = np.argsort(-scores).reshape(-1, scores.shape[-1])
    rankings, which, times = np.unique(orders, axis=0, return_inverse=True, return_counts=True)
    top = np.argsort(-times, kind="stable")[:count]
    chances = batch_mean(
        which.reshape(scores.shape[:2]),
        lambda batch: np.bincount(batch, minlength=len(times))[top] / len(batch),
    )
    return rankings[top], *chances


@dataclass(frozen=True)
class Consensus:
    """A ranking, best first. ``exact`` says that none has a smaller expected Kendall distance."""

    ranking: np.ndarray
    exact: bool


def least_kendall(above: np.ndarray) -> Consensus:
    """Kemeny's ranking. Groups that the majority orders without a cycle stay in that order (Condorcet's
    criterion), so only the cycles need a search: over all orders if small, by moving single items if not."""
    groups = connected_components(above >= above.T, connection="strong")[1]
    members = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]
    members.sort(key=lambda group: -(above[group[0]] > above[:, group[0]]).sum())
    for k, group in enumerate(members):
        if len(group) > 1:
            search = _best_order if len(group) <= _MOST_EXACT else _good_order
            members[k] = group[search(above[np.ix_(group, group)])]
    return Consensus(np.concatenate(members), max(map(len, members)) <= _MOST_EXACT)


def _best_order(above: np.ndarray) -> np.ndarray:
    """Dynamic programming over the sets of items that fill the lowest places."""
    items = len(above)
    sets, bits = np.arange(1 << items), 1 << np.arange(items)
    holds = (sets[:, None] & bits) > 0
    on_top = np.where(holds, holds @ above, np.inf)  # the errors of putting an item above the rest of a set
    least, best = np.zeros(len(sets)), np.zeros(len(sets), int)
    for size in range(1, items + 1):
        layer = sets[np.bitwise_count(sets) == size]
        errors = on_top[layer] + least[layer[:, None] ^ bits]
        least[layer], best[layer] = errors.min(axis=1), errors.argmin(axis=1)
    order, left = [], sets[-1]
    while left:
        order.append(best[left])
        left ^= bits[order[-1]]
    return np.array(order)


def _good_order(above: np.ndarray) -> np.ndarray:
    order, margin = np.argsort(-above.sum(axis=1), kind="stable"), above - above.T
    improved = True
    while improved:
        improved = False
        for item in order.copy():
            place = np.flatnonzero(order == item)[0]
            rest = np.delete(order, place)
            errors = np.concatenate([[0], margin[item, rest].cumsum()])
            if errors.min() < errors[place] - 1e-12:
                order, improved = np.insert(rest, errors.argmin(), item), True
    return order
