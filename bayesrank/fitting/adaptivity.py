"""Whether pairs were chosen by earlier results, which stretches the MLE.

Lucky items then go on to meet stronger ones. So a row's surprise foretells how far the opponents of its two
items rise from the row before to the row after. Under a design fixed in advance it cannot, even where like
meets like. Rows in reverse order show the same with the other sign.
"""

import math

import numpy as np

from bayesrank.data.comparisons import Comparisons
from bayesrank.data.rankings import Rankings
from bayesrank.fitting.estimate import Estimate
from bayesrank.model.likelihood import derivatives
from bayesrank.model.links import cdf, chances
from bayesrank.model.rankings import break_up
from bayesrank.model.terms import ORDER
from bayesrank.numerics.jit import lean_kernel

# Wide, as real rows vary more than the model says, and wider still for the rarer, reversed kind.
_USUAL_Z = -6.0, 4.0
_SHORT, _SHUFFLES = 2000, 64
_LEAST_ROWS, _ROWS_PER_ITEM = 2**15, 8


def chosen_adaptively(mle: Estimate) -> str:
    """What shows that they were, or nothing."""
    if mle.comparisons.adaptive:
        return "the data say so"
    rows, z = mle.comparisons, look_ahead(mle)
    shown = not _USUAL_Z[0] < z < _USUAL_Z[1]
    if not shown and z > 1 and len(rows) <= _SHORT and not isinstance(rows, Rankings):
        shown = (z := equal_records(rows)) > _USUAL_Z[1]
    return f"the order of the rows shows it, z = {z:.1f}" if shown and not _is_sorted(rows) else ""


def is_fixed(mle: Estimate) -> bool:
    """Whether the design looks fixed in advance. Uneven counts of summed rows have no history to tell by."""
    rows = mle.comparisons
    has_history = isinstance(rows, Rankings) or np.median(rows.weight[:_LEAST_ROWS]) <= 1
    return bool(
        has_history or not np.ptp(rows.pairs(ORDER in mle.design.names).trials) > 1e-9
    ) and not chosen_adaptively(mle)


def look_ahead(mle: Estimate) -> float:
    """The score test's z. A long file is tested at both ends: early answers sway the choice of pairs most."""
    rows, scores = mle.comparisons, mle.scores

    def test(part: slice) -> float:
        if isinstance(rows, Rankings):
            return _test_rankings(mle, rows.covering(part))
        left, right, share, weight = rows.left[part], rows.right[part], rows.share[part], rows.weight[part]
        if not mle.design.summed:
            share = share - _beyond_scores(mle, np.arange(len(rows))[part])
        scratch = np.zeros(len(left)), np.empty((2, len(scores)))
        return _test(mle.model, scores, left, right, share, weight, *scratch)

    count = max(_LEAST_ROWS, _ROWS_PER_ITEM * len(scores))
    ends = [slice(None)] if len(rows) <= 2 * count else [slice(count), slice(-count, None)]
    return max(map(test, ends), key=abs)


def _test_rankings(mle: Estimate, rows: Rankings) -> float:
    """As ``_test``. An item's opponent is the mean of the others in its ranking."""
    sizes, item = rows.blocks.sizes, rows.entries()[2]
    own = mle.scores[item]
    opponent = (np.repeat(np.add.reduceat(own, sizes.cumsum() - sizes), sizes) - own) / np.repeat(
        sizes - 1, sizes
    )
    order, rise = np.argsort(item, kind="stable"), np.zeros(len(item))
    steps = np.diff(opponent[order]) * (np.diff(item[order]) == 0)
    rise[order] = np.append(steps, 0) + np.append(0, steps)
    better, worse = break_up(sizes)
    # Without covariates the residuals are a little larger, which the wide limits allow for.
    lead, (slopes, curvature) = rise[better] - rise[worse], derivatives(mle.model, rows.pairs(), mle.scores)
    return float(-lead @ slopes / math.sqrt(variance)) if (variance := lead**2 @ curvature) > 1e-12 else 0.0


def _beyond_scores(mle: Estimate, rows: np.ndarray) -> np.ndarray:
    """What the other terms add to these rows' expected shares. That is no surprise."""
    pairs, scores = mle.pairs, mle.scores
    parts = [pairs.take(rows + start) for start in (0, pairs.ties) if start is not None]
    expected = np.mean([chances(mle.model, part.differences(mle.theta)).win for part in parts], axis=0)
    return expected - chances(mle.model, scores[parts[0].first] - scores[parts[0].second]).win


def equal_records(rows: Comparisons) -> float:
    """The z by which items meet on closer records of wins than they would with the rows shuffled.

    In a short tournament the fitted scores take up much of the surprises, and this is the sharper sign.
    """
    orders = np.tile(np.arange(len(rows)), (_SHUFFLES + 1, 1))
    orders[1:] = np.random.default_rng(0).permuted(orders[1:], axis=1)
    gaps, records = np.zeros(len(orders)), np.zeros((len(orders), 2, len(rows.items)))
    _add_gaps(rows.left, rows.right, rows.share, orders, records, gaps)
    own, shuffled = np.log(gaps[0] + 1e-9), np.log(gaps[1:] + 1e-9)
    return float((shuffled.mean() - own) / (shuffled.std() + 1e-9))


@lean_kernel
def _add_gaps(
    left: np.ndarray,
    right: np.ndarray,
    share: np.ndarray,
    orders: np.ndarray,
    records: np.ndarray,
    gaps: np.ndarray,
) -> None:
    for at in range(len(orders)):
        lead, played = records[at, 0], records[at, 1]
        for row in orders[at]:
            one, two = left[row], right[row]
            gaps[at] += (lead[one] - lead[two]) ** 2 / (played[one] + played[two] + 1)
            lead[one], lead[two] = lead[one] + share[row] - 0.5, lead[two] - share[row] + 0.5
            played[one], played[two] = played[one] + 1, played[two] + 1


def _is_sorted(rows: Comparisons) -> bool:
    """Whether the rows are summed or sorted by their outcomes, so that they are no history."""
    left, right, share, weight = (
        rows.left[rows.heads],
        rows.right[rows.heads],
        rows.share[rows.heads],
        rows.amounts,
    )
    if weight.max() > 1 and not (weight % 1).any() and not (2 * share % 1).any():
        return True
    sides = np.where(share > 0.5, [left, right], [right, left])[:, share != 0.5]
    keys = (*sides, share, weight)
    return any(0 < np.count_nonzero(np.diff(key)) < len(np.unique(key)) for key in keys)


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
