"""The posterior-predictive check: each pair's share of wins, as observed and as predicted."""

import numpy as np
from scipy import sparse

from bayesrank.inference.outcomes import Duels, kinds_of, predict, take
from bayesrank.inference.target import Draws, Target
from bayesrank.inference.trace import observations

_DRAWS = 400


def busiest_pairs(
    target: Target, draws: Draws, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The observed shares, draw x pair of predicted ones, and pair x 2 of items.

    A ranking counts for each two of its items, as a tie if both are unranked.
    """
    seen = observations(target.outcomes, _DRAWS)[0]
    if isinstance(seen, Duels):
        seen = seen.lower_first()
        row, one, other = np.arange(len(seen.trials)), seen.left, seen.right
    else:
        row, up, down = np.nonzero(
            (seen.shown[..., None] < seen.shown[:, None]) & (seen.ranks[..., None] * seen.ranks[:, None] > 0)
        )
        one, other = seen.shown[row, up], seen.shown[row, down]
    pair, example = kinds_of(one, other)
    trials = np.bincount(pair, seen.trials[row])
    busiest = np.argsort(-trials, kind="stable")[:most]
    kept = np.isin(pair, busiest)
    rows, at = np.unique(row[kept], return_inverse=True)
    seen = take(seen, rows)
    to_shares = sparse.csr_array((1 / trials[pair[kept]], (pair[kept], np.arange(len(at)))))[busiest]

    def shares(outcome: np.ndarray) -> np.ndarray:
        if isinstance(seen, Duels):
            return to_shares @ outcome
        return to_shares @ (
            seen.trials[at] * (1 + np.sign(outcome[at, down[kept]] - outcome[at, up[kept]])) / 2
        )

    total = draws.scores[..., 0].size
    fresh = [
        shares(predict(seen, target.model, target.parameters(draws, np.array([draw])), rng)[0])
        for draw in range(0, total, max(1, total // _DRAWS))
    ]
    observed = shares(seen.wins if isinstance(seen, Duels) else seen.ranks)
    return observed, np.array(fresh), np.column_stack([one, other])[example[busiest]]
