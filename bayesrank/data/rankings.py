"""The checked form of rankings and choices."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesrank.data.comparisons import Comparisons

if TYPE_CHECKING:
    from bayesrank.model.pairs import Blocks, Pairs


@dataclass(frozen=True, repr=False, eq=False)
class Rankings(Comparisons):
    """Each ranking is a block of rows, one for each two of its items, with the better one ``left``.

    ``weight`` is what a row is worth as a comparison of its own, and zero between two unranked items. That
    serves existence and the checks, while the likelihood reads the ``blocks``. ``ordered`` is 1 or -1 where
    the left or the right item was shown first.
    """

    blocks: "Blocks" = field(kw_only=True)
    noun = "ranking"

    @cached_property
    def heads(self) -> np.ndarray:
        rows = self.blocks.sizes * (self.blocks.sizes - 1) // 2
        return rows.cumsum() - rows

    @cached_property
    def amounts(self) -> np.ndarray:
        amounts = self.weight[self.heads] / self.blocks.worth
        return np.where(np.abs(amounts.round() - amounts) < 1e-14 * amounts, amounts.round(), amounts)

    def unsummed(self, by_order: bool = False) -> "Pairs":
        return super().unsummed(by_order)._replace(rankings=self.blocks)

    def pairs(self, by_order: bool = False) -> "Pairs":
        return self.unsummed(by_order)

    def take(self, rows: np.ndarray) -> "Rankings":
        """The rows must be whole blocks, in their order."""
        marked = np.zeros(len(self), bool)
        marked[rows] = True
        kept = marked[self.heads]
        blocks = type(self.blocks)(*(column[kept] for column in self.blocks))
        return replace(super().take(rows), blocks=blocks)

    def covering(self, rows: slice) -> "Rankings":
        """The rankings that have some of these rows, over the same items."""
        start, stop, _ = rows.indices(len(self))
        first, last = np.searchsorted(self.heads, [start + 1, stop])
        part = np.arange(self.heads[first - 1], self.heads[last] if last < len(self.heads) else len(self))
        return replace(self.take(part), items=self.items, left=self.left[part], right=self.right[part])

    def entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each item shown: its place, the row that sets it against its ranking's best, and itself."""
        sizes = self.blocks.sizes
        place = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
        row = np.repeat(self.heads, sizes) + np.maximum(place - 1, 0)
        return place, row, np.where(place, self.right[row], self.left[row])

    def by_item(self) -> np.ndarray:
        return np.bincount(self.entries()[2], np.repeat(self.amounts, self.blocks.sizes), len(self.items))

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each item shown, which reads back as it is. Covariates count from the best item's."""
        (sizes, choices, _), (place, row, item) = self.blocks, self.entries()
        is_ranked = place < np.repeat(choices + (choices == sizes - 1), sizes)
        columns = {
            "ranking": np.repeat(np.arange(len(sizes)) + 1, sizes),
            "item": np.array(self.items, object)[item],
            "rank": pd.Series(place + 1, dtype="Int64").where(is_ranked),
            "weight": np.repeat(self.amounts, sizes),
        }
        if self.ordered.any():
            behind = np.where(place, -self.ordered[row], 0)
            columns["ordered"] = behind > np.repeat(
                np.minimum.reduceat(behind, sizes.cumsum() - sizes), sizes
            )
        columns |= {"chosen_adaptively": np.ones(len(row), bool)} if self.adaptive else {}
        labels = {name: labels.take(row).cells() for name, labels in self.labels.items()}
        covariates = {name: np.where(place, -values[row], 0) for name, values in self.covariates.items()}
        return pd.DataFrame(labels | covariates | columns)
