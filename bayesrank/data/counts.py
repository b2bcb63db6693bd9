"""Decide whether a column that nobody named says how many comparisons a row stands for."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesrank.data.layouts import EXTRAS, Match, match_layout
from bayesrank.data.table import Table, column_key

# What R, pandas, polars and people call a tally. Each could also be something else, such as a row's number.
_TALLY = re.compile(
    r"n|0|size|len|cnt|total|num|number|countstar"
    r"|(n|num|numberof|total)?(win|game|match|matche|vote|comparison|time|pair)(s|s?count)"
)
_COUNT_ROLES = {"left_wins", "right_wins", "ties"}
_WEIGHT = re.compile(EXTRAS["weight"].replace(" ", "|"))
_FURTHER_RESULTS = ("losses", "ties", "draws")


def is_read_unasked(column: str) -> bool:
    """Whether a further column of this name could change how the plain layout is read."""
    key, match = column_key(column), match_layout(("left", "right", "winner", column))
    has_role = match is None or column in match.columns.values()
    return has_role or key in _FURTHER_RESULTS or bool(_TALLY.fullmatch(key))


def with_counts(table: Table, match: Match, named: Collection[str], keep: Sequence[str]) -> Match:
    """The match with its column of weights settled. Only what the user has not ``named`` is looked into."""
    if "weight" in named:
        return match
    columns = match.columns
    if "left_wins" in columns and not match.layout.one_hot:
        if "weight" in columns and _repeats_the_counts(table, match):
            return replace(match, columns={role: name for role, name in columns.items() if role != "weight"})
    elif "left_score" not in columns and (tally := _tally(table, match, keep)):
        return replace(match, columns={**columns, "weight": tally})
    return match


def _repeats_the_counts(table: Table, match: Match) -> bool:
    column = match.columns["weight"]
    counts = [table.numbers(match.columns[role]) for role in match.columns.keys() & _COUNT_ROLES]
    total = np.nansum(counts, axis=0)
    given = table.numbers(column)
    is_total = np.isclose(given, total)[np.isfinite(given)].all()
    if is_total == column_key(column).startswith("weight") and (given != 1).any():
        _ask(table, column, "could multiply each row's counts, or be their total")
    return bool(is_total)


def _tally(table: Table, match: Match, keep: Sequence[str]) -> str | None:
    """A tally is the one spare column, and holds whole numbers, not serial ones, for rows that all differ."""
    used = {*match.columns.values(), *filter(None, map(table.find, keep))}
    spare = [name for name in table.columns if name not in used and column_key(name) not in ("", "unnamed0")]
    has_weight = "weight" in match.columns
    tallies = [name for name in spare if (_WEIGHT if has_weight else _TALLY).fullmatch(column_key(name))]
    for column in spare if tallies or has_weight else ():
        if column_key(column) in _FURTHER_RESULTS:
            table.fail(
                -1,
                f"column {column!r} could count further results. Name the columns with left, right and wins "
                "(--wins LEFT,RIGHT[,TIES]), or pass it over by giving the option weight.",
            )
    for column in tallies:
        values = table.numbers(column)
        values = values[np.isfinite(values)]
        if (values == 1).all() or (values < 0).any():
            continue
        is_serial = len(values) > 1 and values[0] <= 1 and (np.diff(values) == 1).all()
        rows = pd.DataFrame({name: table.labels(name).codes for name in used})
        if has_weight or len(spare) > 1 or is_serial or (values % 1).any() or rows.duplicated().any():
            _ask(table, column, "could count the comparisons of each row")
        return column
    return None


def _ask(table: Table, column: str, doubt: str) -> None:
    table.fail(
        -1,
        f"column {column!r} {doubt}. Weight the rows by it with weight={column!r} (--weight), or by nothing "
        "with weight='' (--weight '').",
    )
