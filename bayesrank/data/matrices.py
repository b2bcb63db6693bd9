"""Win matrices: the row's item beat the column's so many times, unless the rows are called losers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesrank.arguments import whole_number
from bayesrank.data.comparisons import Comparisons
from bayesrank.data.outcomes import LEAST_WEIGHT, MOST_WEIGHT
from bayesrank.data.table import Table, column_key
from bayesrank.data.words import loose_name
from bayesrank.errors import InputError
from bayesrank.results import from_spreadsheet_safe, listing

_NO_COUNT = f"is negative or no number of wins. Give 0, or from {LEAST_WEIGHT:g} to {MOST_WEIGHT:g}."
_LIKELY_CORNERS = 30
_MOST_ITEMS = 2_000_000
_MARGINS = ("total", "all", "sum")


def names_losers(axis: Any) -> bool:
    """Whether the name of a matrix's rows or columns says that they are the losers."""
    return column_key(str(axis)).startswith(("loser", "losing", "lost", "beaten", "defeated", "notchosen"))


def _no_count(values: np.ndarray) -> np.ndarray:
    return (values != 0) & ((values < LEAST_WEIGHT) | (values > MOST_WEIGHT))


def matrix_comparisons(
    wins: Any, items: Sequence[str] | None = None, source: str = "The data"
) -> Comparisons:
    """From a square array, dense or sparse. Without names the items are called 0, 1, 2 and so on."""
    if wins.ndim != 2 or wins.shape[0] != wins.shape[1]:
        raise InputError(
            f"{source} has shape {wins.shape}. Give a square win matrix, or (winner, loser) pairs."
        )
    whole_number("The side of a win matrix", wins.shape[0], most=_MOST_ITEMS)
    names = [str(position) for position in range(wins.shape[0])] if items is None else list(items)
    if hasattr(wins, "tocoo"):
        entries = wins.tocoo()
        winner, loser, count = entries.row, entries.col, entries.data.astype(float)
    else:
        winner, loser = np.nonzero(wins)
        count = np.asarray(wins)[winner, loser].astype(float)
    if (bad := _no_count(count)).any():
        at = bad.argmax()
        raise InputError(
            f"{source}, row {names[winner[at]]!r}, column {names[loser[at]]!r}: {count[at]:g} {_NO_COUNT}"
        )
    used = (count > 0) & (winner != loser)
    rows, own = int(used.sum()), int(((count > 0) & (winner == loser)).sum())
    if not rows:
        raise InputError(
            f"{source} has no comparisons: the win matrix is empty off its diagonal. Add some wins."
        )
    return Comparisons(
        names,
        winner[used].astype(np.int32),
        loser[used].astype(np.int32),
        np.ones(rows),
        count[used],
        np.zeros(rows, bool),
        layout="win matrix",
        skipped={"comparing an item with itself": own} if own else {},
    )


def _row_names(table: Table) -> tuple[str, list[str]] | None:
    """The column that lists most of the other columns' names, and its cells."""
    headings = {loose_name(from_spreadsheet_safe(name)) for name in table.columns if name}
    for corner in dict.fromkeys([*table.columns[:_LIKELY_CORNERS], table.columns[-1]]):
        names = table.labels(corner).cells().tolist()
        shared = len(headings & set(map(loose_name, names)))
        if shared > 1 and 2 * shared >= len(headings):
            return corner, names
    return None


def _refuse_cut_rows(table: Table, row_of: Mapping[str, int], has_zeros: bool) -> None:
    """Blanks count as no wins, unless they only end rows of a matrix that is otherwise filled in.

    ``row_of`` gives the row of each column's item.
    """
    if (may_be_cut := table.may_be_cut) is None:
        return
    columns = [name for name in table.columns if name in row_of]
    rows = [row_of[name] for name in columns]
    empty = np.column_stack([table.labels(name).holds("")[rows] for name in columns])
    blank = empty & ~empty.T  # a pair that never met is empty on both sides
    at_end = np.logical_and.accumulate(empty[:, ::-1], axis=1)[:, ::-1]
    orders = (~empty, ~empty[np.ix_(np.argsort(rows), np.argsort(rows))])
    is_triangular = not all(np.triu(filled, 1).any() and np.tril(filled, -1).any() for filled in orders)
    if not is_triangular and not (blank & ~at_end).any():
        for at in np.flatnonzero(blank.any(axis=1)):
            if has_zeros or may_be_cut(rows[at]):
                table.fail(
                    rows[at],
                    f"the row ends before column {columns[blank[at].argmax()]!r}, in a matrix that is "
                    "otherwise full. Fill it in, with 0 for no wins.",
                )


def labelled_matrix(table: Table) -> Comparisons | None:
    """The table as a win matrix, if it is one. Margins and columns of remarks are passed over."""
    if len(table.columns) < 3 or table.rows > 2 * len(table.columns) + 50:
        return None
    # Whole numbers as labels could also be counts, so the first column has the first claim.
    if (found := _row_names(table)) is None:
        return None
    corner, names = found
    headings = list(table.columns)
    headings.remove(corner)
    headings, items = list(filter(None, headings)), list(filter(None, names))
    if twice := [name for name, count in (Counter(items) | Counter(headings)).items() if count > 1]:
        raise InputError(
            f"{table.source} lists {listing(twice)} twice. Give each item one row and one column."
        )
    exact = {from_spreadsheet_safe(name) if table.escaped else name: name for name in headings}
    column_of = {name: exact.pop(name) for name in items if name in exact}
    loose = {loose_name(name): column for name, column in exact.items()}
    column_of |= {
        name: loose.pop(loose_name(name))
        for name in items
        if name not in column_of and loose_name(name) in loose
    }
    odd = [name for name in items if name not in column_of]
    odd += [
        name for name in set(headings) - set(column_of.values()) if np.isfinite(table.numbers(name)).any()
    ]
    if odd := sorted(name for name in odd if name.casefold() not in _MARGINS):
        raise InputError(
            f"{table.source} looks like a win matrix, but has only a row or only a column for "
            f"{listing(odd)}. Give each item both, spelt alike."
        )
    rows = [row for row, name in enumerate(names) if name in column_of]
    items = [names[row] for row in rows]
    wins = np.column_stack([table.numbers(column_of[name])[rows] for name in items])
    np.fill_diagonal(
        wins, np.where(np.isinf(wins.diagonal()), 0, wins.diagonal())
    )  # people put crosses there
    for winner, loser in np.argwhere(_no_count(wins))[:1]:
        column = column_of[items[loser]]
        table.fail(
            rows[winner],
            f"{listing([table.labels(column).cell(rows[winner])])} in column {column!r} {_NO_COUNT}",
        )
    _refuse_cut_rows(table, {column_of[names[row]]: row for row in rows}, bool((wins == 0).any()))
    wins = np.nan_to_num(wins)
    for at in [at for at, name in enumerate(items) if name.casefold() in _MARGINS][-1:]:
        inner = np.delete(np.delete(wins, at, 0), at, 1)
        if np.allclose(np.delete(wins[at], at), inner.sum(axis=0)):
            items, wins = items[:at] + items[at + 1 :], inner
    if names_losers(corner):
        return replace(matrix_comparisons(wins.T, items, table.source), layout="win matrix, losers in rows")
    return matrix_comparisons(wins, items, table.source)
