"""Whether pairs were chosen by earlier results, which stretches the MLE.

Lucky items then go on to meet stronger ones. So a row's surprise foretells how far the opponents of its two
items rise from the row before to the row after. Under a design fixed in advance it cannot, even where like
meets like. Rows in reverse order show the same with the other sign.
"""

import math

import numpy as np

from bayesrank.data.comparisons import Comparisons
from bayesrank.fitting.estimate import Estimate
from bayesrank.model.links import cdf
from bayesrank.numerics.jit import lean_kernel

_TELLING = 3.5  # a fixed design passes this z in one file of 2,000
_LEAST_ROWS, _ROWS_PER_ITEM = 2**15, 8


def chosen_adaptively(mle: Estimate) -> str:
    """What shows that they were, or nothing."""
    if mle.comparisons.adaptive:
        return "the data say so"
    z = look_ahead(mle)
    shown = abs(z) > _TELLING and not _is_sorted(mle.comparisons)
    return f"the order of the rows shows it, z = {z:.1f}" if shown else ""


def look_ahead(mle: Estimate) -> float:
    """The score test's z. A long file is tested at both ends: early answers sway the choice of pairs most."""
    rows, scores = mle.comparisons, mle.scores

    def test(part: slice) -> float:
        left, right, share, weight = rows.left[part], rows.right[part], rows.share[part], rows.weight[part]
        scratch = np.zeros(len(left)), np.empty((2, len(scores)))
        return _test(mle.model, scores, left, right, share, weight, *scratch)

    count = max(_LEAST_ROWS, _ROWS_PER_ITEM * len(scores))
    ends = [slice(None)] if len(rows) <= 2 * count else [slice(count), slice(-count, None)]
    return max(map(test, ends), key=abs)


def _is_sorted(rows: Comparisons) -> bool:
    """Whether each winner's or each loser's rows stand together, so that their order is no history."""
    decided = rows.share != 0.5
    sides = np.where(rows.share > 0.5, [rows.left, rows.right], [rows.right, rows.left])[:, decided]
    return any(np.count_nonzero(np.diff(items)) < len(np.unique(items)) for items in sides)


@lean_kernel
def _test(
    model: int,
    scores: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    share: np.ndarray,
    weight: np.ndarray,
    rise: np.ndarray,
    opponents: np.ndarray,
) -> float:
    """An item's first row stands in for the one before it, and its last for the one after."""
    for later in range(2):
        latest = opponents[later]
        for item in range(len(scores)):
            latest[item] = np.nan
        for step in range(len(left)):
            row = len(left) - 1 - step if later else step
            one, two = left[row], right[row]
            ones = scores[two] if math.isnan(latest[one]) else latest[one]
            twos = scores[one] if math.isnan(latest[two]) else latest[two]
            rise[row] += (2 * later - 1) * (ones - twos)
            latest[one], latest[two] = scores[two], scores[one]
    pull = variance = 0.0
    for row in range(len(left)):
        chance = cdf(model, scores[left[row]] - scores[right[row]])
        pull += weight[row] * rise[row] * (share[row] - chance)
        variance += weight[row] * rise[row] ** 2 * chance * (1 - chance)
    return pull / math.sqrt(variance) if variance > 1e-12 else 0.0
