"""The shape of the comparison graph, which decides how its Hessians are best solved."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesrank.model.pairs import Pairs
from bayesrank.numerics.elimination import level

FEW_ITEMS = 120
_BAND_WORK_PER_PAIR = 2000
_DENSE_WORK_PER_PAIR = 50  # reached only by rows that are not summed


class Band(NamedTuple):
    """The items in order; each item's position, each row's two, and the groups in that order."""

    order: np.ndarray
    position: np.ndarray
    first: np.ndarray
    second: np.ndarray
    group: np.ndarray
    width: int


class Graph:
    """The pairs, each item's group, and once one is known, an order in which the graph is a narrow band.

    Scores sum to zero within each group. ``setbacks`` counts the times that conjugate gradients were slow.
    """

    def __init__(self, pairs: Pairs, group: np.ndarray | None = None) -> None:
        self.pairs, self.ones = pairs, np.ones(pairs.items)
        self.group = np.zeros(pairs.items, np.int64) if group is None else group
        self.groups = 1 if group is None else int(group.max()) + 1
        self.sums = np.empty((self.groups, 2))
        self.band: Band | None = None
        self.setbacks = 0
        if pairs.items <= FEW_ITEMS or pairs.items**3 < _DENSE_WORK_PER_PAIR * len(pairs.wins):
            order = np.arange(pairs.items)
            self.band = Band(order, order, pairs.first, pairs.second, self.group, pairs.items)

    def seek_band(self) -> bool:
        self.band = self.band or self._narrow_band
        return self.band is not None

    @cached_property
    def _narrow_band(self) -> Band | None:
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        items, first, second = self.pairs[:3]
        links = csr_array(
            (np.ones(len(first), bool), (first.view(np.int32), second.view(np.int32))), (items, items)
        )
        order = reverse_cuthill_mckee(links)
        position = np.argsort(order)
        first, second = position[first], position[second]
        width = int(np.abs(first - second).max(initial=0)) + 1
        if items * width**2 > _BAND_WORK_PER_PAIR * len(first):
            return None
        return Band(
            order, position, first.astype(np.uint32), second.astype(np.uint32), self.group[order], width
        )

    def levelled(self, x: np.ndarray, along: np.ndarray) -> np.ndarray:
        """``x``, moved in place along a vector until it sums to zero in each group."""
        level(x, along, self.group, self.sums)
        return x
