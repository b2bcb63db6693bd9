"""Win matrices: the row's item beat the column's so many times."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesrank.data.comparisons import Comparisons
from bayesrank.data.outcomes import MOST_WEIGHT
from bayesrank.data.table import Table
from bayesrank.errors import InputError
from bayesrank.results import from_spreadsheet_safe, listing

_NO_COUNT = f"is negative or no number of wins. Give a count from 0 to {MOST_WEIGHT:g}."
_MARGINS = ("total", "all", "sum")


def matrix_comparisons(
    wins: Any, items: Sequence[str] | None = None, source: str = "The data"
) -> Comparisons:
    """From a square array, dense or sparse. Without names the items are called 0, 1, 2 and so on."""
    if wins.ndim != 2 or wins.shape[0] != wins.shape[1]:
        raise InputError(
            f"{source} has shape {wins.shape}. Give a square win matrix, or (winner, loser) pairs."
        )
    names = [str(position) for position in range(wins.shape[0])] if items is None else list(items)
    if hasattr(wins, "tocoo"):
        entries = wins.tocoo()
        winner, loser, count = entries.row, entries.col, entries.data.astype(float)
    else:
        winner, loser = np.nonzero(wins)
        count = np.asarray(wins)[winner, loser].astype(float)
    if (bad := (count < 0) | (count > MOST_WEIGHT)).any():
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


def labelled_matrix(table: Table) -> Comparisons | None:
    """The table as a win matrix, if one of its columns lists the names of the others."""
    if len(table.columns) < 3 or table.rows > 2 * len(table.columns) + 50:
        return None
    heading = {from_spreadsheet_safe(name) if table.escaped else name: name for name in table.columns}
    for corner in (table.columns[0], table.columns[-1]):
        labels = table.labels(corner)
        names = labels.cells().tolist()
        others = list(table.columns)
        others.remove(corner)
        headed = set(others)
        across = [name for name, column in heading.items() if name and column in headed]
        if len(across) > 1 and 2 * len(set(names) & set(across)) > len(across):
            break
    else:
        return None
    items = [name for name in names if name]
    if twice := [
        name for name, count in (Counter(items) | Counter(filter(None, others))).items() if count > 1
    ]:
        raise InputError(
            f"{table.source} lists {listing(twice)} twice. Give each item one row and one column."
        )
    unmatched = sorted(set(items) ^ set(across))
    if odd := [name for name in unmatched if name.casefold() not in _MARGINS]:
        raise InputError(
            f"{table.source} looks like a win matrix, but has only a row or only a column for "
            f"{listing(odd)}. Give each item both, spelt alike."
        )
    items = [name for name in items if name not in unmatched]
    row_of = {name: row for row, name in enumerate(names)}
    rows = [row_of[name] for name in items]
    columns: list[np.ndarray] = []
    for name in items:
        counts = table.numbers(heading[name])[rows]
        if np.isinf(counts[len(columns)]):  # people put crosses on the diagonal
            counts[len(columns)] = 0
        if (bad := (counts < 0) | (counts > MOST_WEIGHT)).any():
            row = rows[bad.argmax()]
            cell = listing([table.labels(heading[name]).cell(row)])
            table.fail(row, f"{cell} in column {name!r} {_NO_COUNT}")
        columns.append(np.nan_to_num(counts))
    wins = np.column_stack(columns)
    if items[-1].casefold() in _MARGINS and np.allclose(wins[-1, :-1], wins[:-1, :-1].sum(axis=0)):
        items, wins = items[:-1], wins[:-1, :-1]
    return matrix_comparisons(wins, items, table.source)
