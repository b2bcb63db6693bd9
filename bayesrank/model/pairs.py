"""What the likelihood needs of comparisons: the sums of the rows that are alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesrank.numerics.jit import inlined_kernel, lean_kernel

_THIN_ROWS, _THIN_ROWS_PER_ITEM = 2**15, 250


class Blocks(NamedTuple):
    """By ranking: its items, the places that were chosen, and the ``wins`` of a row for a unit of weight."""

    sizes: np.ndarray
    choices: np.ndarray
    worth: np.ndarray


class Pairs(NamedTuple):
    """Item ``first`` beat item ``second`` ``wins`` times and lost ``losses`` times.

    The parameters of a model are the scores, and then an effect for each column of ``covariates``. A row's
    *difference* is first's score less second's, plus its covariates times their effects. The order effect is
    that of a covariate which is 1 where ``first`` stood left. Kernels are quickest on rows that are sorted
    by ``first``. Positions are unsigned, which spares them a test at each look-up.

    ``gains`` multiply the scores in each row's difference, as its judge's reliability does. ``ties`` and
    ``rankings`` say that the leading rows belong together, as the modules of those names describe. Kernels
    are compiled apart for a field that is None, so a term costs nothing where it is not used.
    """

    items: int
    first: np.ndarray
    second: np.ndarray
    covariates: np.ndarray
    wins: np.ndarray
    losses: np.ndarray
    gains: np.ndarray | None = None
    ties: int | None = None
    rankings: Blocks | None = None

    @classmethod
    def blank(cls, items: int, rows: int) -> "Pairs":
        """Room for rows without covariates. Memory is taken only as they are written."""
        first, second = np.zeros((2, rows), np.uint32)
        return cls(items, first, second, np.zeros((rows, 0)), np.zeros(rows), np.zeros(rows))

    @classmethod
    def from_matrix(cls, wins: np.ndarray) -> "Pairs":
        pairs = cls.blank(len(wins), len(wins) * (len(wins) - 1) // 2)
        return pairs.take(slice(list_pairs(np.ascontiguousarray(wins, float), pairs)))

    @property
    def trials(self) -> np.ndarray:
        return self.wins + self.losses

    @property
    def effects(self) -> int:
        return self.covariates.shape[1]

    @property
    def is_coupled(self) -> bool:
        """Whether the likelihood is more than that of each row's wins and losses."""
        return self.ties is not None or self.rankings is not None

    def take(self, rows: slice | np.ndarray) -> "Pairs":
        """These rows, each on its own."""
        columns: list[Any] = [None if column is None else column[rows] for column in self[1:7]]
        return Pairs(self.items, *columns)

    def thinned(self) -> "Pairs | None":
        """A small, even part of very many rows. What it shows to be known, all the rows do."""
        stride = len(self.wins) // max(_THIN_ROWS_PER_ITEM * self.items, _THIN_ROWS)
        if stride < 4 or self.is_coupled:
            return None
        return self.take(np.arange(0, len(self.wins), stride | 1))

    def followed_by(self, more: "Pairs") -> "Pairs":
        """These rows and then those, which have gains of 1."""
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(more, name)]) for name in self._fields[1:6]
        }
        if self.gains is not None:
            columns["gains"] = np.append(self.gains, np.ones(len(more.wins)))
        return self._replace(**columns)

    def with_columns(self, columns: Sequence[np.ndarray], units: np.ndarray) -> "Pairs":
        """With these covariates, each divided by its unit."""
        covariates = np.empty((len(self.wins), len(columns)))
        for start in range(0, len(covariates), 8192):  # in pieces that stay in the cache
            for at, column in enumerate(columns):
                np.multiply(column[start : start + 8192], 1 / units[at], covariates[start : start + 8192, at])
        return self._replace(covariates=covariates)

    def weighed(self, gains: np.ndarray) -> "Pairs":
        return self._replace(gains=gains)

    def repeated(self, times: np.ndarray | float) -> "Pairs":
        return self._replace(wins=self.wins * times, losses=self.losses * times)

    def gained(self, values: np.ndarray, power: int = 1) -> np.ndarray:
        """Slopes in the rows' differences as slopes in their gaps of scores; with power 2, curvatures."""
        return values if self.gains is None else values * self.gains**power

    def without_effects(self) -> "Pairs":
        return self._replace(covariates=np.zeros((len(self.wins), 0)))

    def differences(self, theta: np.ndarray) -> np.ndarray:
        """Of each row, for parameters along the last axis."""
        gaps = self.gained(theta[..., self.first] - theta[..., self.second])
        return gaps + theta[..., self.items :] @ self.covariates.T if self.effects else gaps

    def by_item(self, values: np.ndarray, sign: float = 1.0) -> np.ndarray:
        """For each item, the sum of its rows' values, times ``sign`` where it is the second."""
        out = np.zeros(self.items)
        add_by_item(self, values, sign, out, None)
        return out

    def by_parameter(self, slopes: np.ndarray) -> np.ndarray:
        """The gradient of a function with these slopes in the rows' differences."""
        return np.append(self.by_item(self.gained(slopes), -1.0), slopes @ self.covariates)


@inlined_kernel
def optional(pairs: Pairs) -> tuple[Any, ...]:
    """``gains``, ``ties`` and ``rankings``. Numba leaves them out of a ``Pairs`` that a kernel has made."""
    return pairs[6:] + (None, None, None)  # noqa: RUF005  (Numba cannot unpack here)


@lean_kernel
def gain(gains: np.ndarray | None, row: int) -> float:
    return 1.0 if gains is None else gains[row]


@inlined_kernel
def difference(pairs: Pairs, theta: np.ndarray, row: int) -> float:
    gap, effect = gain(optional(pairs)[0], row) * (theta[pairs.first[row]] - theta[pairs.second[row]]), 0
    while effect < pairs.covariates.shape[1]:  # a for loop would be vectorised, at a cost to every row
        gap += pairs.covariates[row, effect] * theta[pairs.items + effect]
        effect += 1
    return gap


@inlined_kernel
def _add_at_ends(pairs: Pairs, row: int, value: float, sign: float, out: np.ndarray, held: float) -> float:
    """The sum of a run of rows with one first item is ``held`` in a register. Returns what is now held."""
    out[pairs.second[row]] += sign * value
    held += value
    if row + 1 == len(pairs.first) or pairs.first[np.uint64(row + 1)] != pairs.first[row]:
        out[pairs.first[row]] += held
        held = 0.0
    return held


@inlined_kernel
def add_slope(pairs: Pairs, row: int, slope: float, gradient: np.ndarray, held: float) -> float:
    """The transpose of ``difference``. Call it for each row in turn, with what it last returned."""
    effect = 0
    while effect < pairs.covariates.shape[1]:
        gradient[pairs.items + effect] += slope * pairs.covariates[row, effect]
        effect += 1
    return _add_at_ends(pairs, row, gain(optional(pairs)[0], row) * slope, -1.0, gradient, held)


@lean_kernel
def add_by_item(
    pairs: Pairs, values: np.ndarray, sign: float, out: np.ndarray, gains: np.ndarray | None
) -> None:
    """The values count by the squares of any ``gains``, as curvatures do."""
    held = 0.0
    for row in range(len(pairs.first)):
        held = _add_at_ends(pairs, row, gain(gains, row) ** 2 * values[row], sign, out, held)


@lean_kernel
def list_pairs(wins: np.ndarray, pairs: Pairs) -> int:
    """Write the pairs of a win matrix that met, and return their number."""
    rows = 0
    for i in range(len(wins)):
        for j in range(i + 1, len(wins)):
            if wins[i, j] + wins[j, i] > 0.0:
                pairs.first[rows], pairs.second[rows] = i, j
                pairs.wins[rows], pairs.losses[rows] = wins[i, j], wins[j, i]
                rows += 1
    return rows


def sum_rows(
    items: int,
    left: np.ndarray,
    right: np.ndarray,
    share: np.ndarray,
    weight: np.ndarray,
    ordered: np.ndarray | None = None,
) -> Pairs:
    """In time and memory linear in the rows and the items. ``ordered`` asks for an order effect."""

    def summed(rows: slice | np.ndarray, sided: bool) -> Pairs:
        columns = [column[rows] for column in (left, right, share, weight)]
        dense = items * items <= max(len(columns[0]), 1024)
        pairs = Pairs.blank(items, items * items if dense else len(columns[0]))
        ends, slot = np.zeros((2, items + 1), np.int64)
        _deal(*columns, sided, dense, ends, pairs)  # type: ignore[call-arg, arg-type]
        return pairs.take(slice(_merge(pairs, ends, slot)))

    if ordered is None:
        return summed(slice(None), False)
    sided, neutral = summed(slice(None) if ordered.all() else ordered, True), summed(~ordered, False)
    pairs = sided.followed_by(neutral)
    return pairs._replace(covariates=1.0 * (np.arange(len(pairs.wins)) < len(sided.wins))[:, None])


@lean_kernel
def _deal(
    left: np.ndarray,
    right: np.ndarray,
    share: np.ndarray,
    weight: np.ndarray,
    sided: bool,
    dense: bool,
    ends: np.ndarray,
    pairs: Pairs,
) -> None:
    """Put each row in the bucket of its first item: the left one if ``sided``, and else the lower.

    Where there are more rows than pairs, each pair has its own cell from the start.
    """
    if dense:
        for item in range(pairs.items):
            ends[item] = (item + 1) * pairs.items
    else:
        for row in range(len(left)):
            ends[(left[row] if sided else min(left[row], right[row])) + 1] += 1
        for item in range(pairs.items):
            ends[item + 1] += ends[item]
    for row in range(len(left)):
        swapped = (left[row] > right[row]) & (not sided)  # a branch here would be a coin toss
        first = left[row] + swapped * (right[row] - left[row])
        second = left[row] + right[row] - first
        if dense:
            at = first * pairs.items + second
        else:
            at = ends[first]
            ends[first] += 1
        won = swapped + (1 - 2 * swapped) * share[row]
        pairs.second[at] = second
        pairs.wins[at] += weight[row] * won
        pairs.losses[at] += weight[row] * (1 - won)


@lean_kernel
def _merge(pairs: Pairs, ends: np.ndarray, slot: np.ndarray) -> int:
    """Add up the rows of each bucket that share their second item. Return how many rows remain."""
    found = start = 0
    for item in range(pairs.items):
        bucket = found
        for at in range(start, ends[item]):
            second, wins, losses = pairs.second[at], pairs.wins[at], pairs.losses[at]
            if wins + losses == 0:
                continue
            if slot[second] > bucket:
                pairs.wins[slot[second] - 1] += wins
                pairs.losses[slot[second] - 1] += losses
            else:
                pairs.first[found], pairs.second[found] = item, second
                pairs.wins[found], pairs.losses[found] = wins, losses
                found += 1
                slot[second] = found
        start = ends[item]
    return found
