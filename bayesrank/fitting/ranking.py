"""The table of a ranking, as fits and experiments give it."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

_LEVEL = 1e-8  # scores closer than this are level


class Ranking(NamedTuple):
    """The items best first, their ranks, and their names."""

    order: np.ndarray
    ranks: np.ndarray
    index: pd.Index

    @classmethod
    def of(
        cls, names: Sequence[str], scores: np.ndarray, group: np.ndarray, lots: np.ndarray | None = None
    ) -> "Ranking":
        """Ranks count within each group. Level items share one, and stand by ``lots`` or by name."""
        order = np.lexsort((-scores, group))
        ordered, ranks, group = scores[order], np.arange(1, len(order) + 1), group[order]
        apart = ordered[:-1] - ordered[1:] > _LEVEL
        if group[-1] or not apart.all():
            ranks[1:] *= apart | (group[1:] != group[:-1])
            ranks = np.maximum.accumulate(ranks)
            order = order[np.lexsort(((np.array(names, object) if lots is None else lots)[order], ranks))]
            ranks -= np.searchsorted(group, group)
        return cls(order, ranks, pd.Index([names[item] for item in order.tolist()], "str", name="item"))

    def table(self, columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
        """With these columns, each given in the order of the names."""
        ordered = [self.ranks, *(values[self.order] for values in columns.values())]
        table = pd.DataFrame(dict(enumerate(ordered)), self.index, copy=False)
        table.columns = _header("rank", *columns).view()
        return table


@functools.cache
def _header(*names: str) -> pd.Index:
    """To make it anew would take a quarter of the time of a small fit."""
    return pd.Index(names)
