"""The middle of the sandwich: how the gradient varies from one cluster of rows to the next."""

from typing import Any

import numpy as np

from bayesrank.data.comparisons import Comparisons
from bayesrank.data.table import Labels
from bayesrank.fitting.estimate import Estimate
from bayesrank.fitting.likelihood import chances

FEWEST_CLUSTERS = 5


def _incidence(shape: tuple[int, int], rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> Any:
    from scipy.sparse import csc_array

    return csc_array(
        (values, (rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False))), shape
    )


def cluster_codes(labels: Labels) -> np.ndarray:
    """Each row's cluster. Rows with an empty cell are not known to share anything, so each has its own."""
    empty = labels.holds("")
    return np.where(empty, len(labels.names) - 1 + empty.cumsum(), labels.codes)


def thin_items(rows: Comparisons, clusters: np.ndarray) -> np.ndarray:
    """Which items occur in too few clusters for those to show their spread."""
    shape, marks = (len(rows.items), clusters.max() + 1), np.ones(len(rows), bool)
    seen = _incidence(shape, rows.left, clusters, marks) + _incidence(shape, rows.right, clusters, marks)
    return np.bincount(seen.indices, minlength=shape[0]) < FEWEST_CLUSTERS


def gradient_root(fit: Estimate, clusters: np.ndarray, thin: np.ndarray, information: np.ndarray) -> Any:
    """A sparse R such that R R' is the covariance of the gradient, with a column for each cluster.

    Residuals sum to zero at the fit, so they would show no spread at all for an item seen in one cluster,
    or one that never lost. The pairs of such items add their model-based variance, as does any prior.
    """
    from scipy.sparse import diags_array, hstack

    rows, pairs = fit.comparisons, fit.graph.pairs

    def spread(
        one: np.ndarray, two: np.ndarray, order: np.ndarray, values: np.ndarray, column: np.ndarray
    ) -> Any:
        shape = len(fit.theta), column.max(initial=-1) + 1
        block = _incidence(shape, one, column, values) - _incidence(shape, two, column, values)
        if fit.has_order_effect:
            totals = np.bincount(column, values * order, shape[1])
            block += _incidence(shape, np.full(shape[1], pairs.items), np.arange(shape[1]), totals)
        return block

    count = int(np.count_nonzero(np.bincount(clusters)))
    pull = chances(fit.objective.model, fit.row_differences()).pull(rows.share, 1 - rows.share)
    pull *= rows.weight * np.sqrt(count / max(count - 1, 1))
    unsure = thin[pairs.first] | thin[pairs.second] | (fit.order == "unbounded")
    if fit.component is not None:
        unsure |= fit.component[pairs.first] != fit.component[pairs.second]
    own = np.sqrt(information[unsure])
    blocks = [
        spread(rows.left, rows.right, rows.ordered, pull, clusters),
        spread(pairs.first[unsure], pairs.second[unsure], pairs.order[unsure], own, np.arange(len(own))),
        diags_array(np.sqrt(fit.objective.precision), format="csc"),
    ]
    return hstack([block[:, np.diff(block.indptr) > 0] for block in blocks], format="csc")
