"""The one reader of comparisons, for every function and command."""

import os
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesrank.arguments import one_of
from bayesrank.data.comparisons import Comparisons
from bayesrank.data.files import read_table
from bayesrank.data.layouts import Match, match_layout
from bayesrank.data.matrices import labelled_matrix, matrix_comparisons
from bayesrank.data.outcomes import Screen, Sides, checked_outcomes, read_outcomes
from bayesrank.data.table import (
    Labels,
    Table,
    cell_text,
    column_key,
    columns_table,
    frame_table,
    records_table,
)
from bayesrank.errors import InputError
from bayesrank.results import listing

_SINGLE_COLUMNS = ("left", "right", "winner", "loser", "share", "weight", "judge", "neutral", "ordered")


@dataclass(frozen=True)
class _Options:
    left: str | None = None
    right: str | None = None
    winner: str | None = None
    loser: str | None = None
    wins: Sequence[str] | None = None
    scores: Sequence[str] | None = None
    share: str | None = None
    outcomes: Mapping[Any, Any] | None = None
    winner_is: str | None = None
    weight: str | None = None
    judge: str | None = None
    neutral: str | None = None
    ordered: str | None = None
    key: str | Sequence[str] = ()
    keep: str | Sequence[str] = ()
    skip_unknown: bool = False
    without_judges: str | Sequence[str] = ()
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def named(self) -> dict[str, str]:
        """The columns that the user named, by role."""
        named = {role: str(column) for role in _SINGLE_COLUMNS if (column := getattr(self, role)) is not None}
        for option, columns, roles in (
            ("wins", self.wins, ("left_wins", "right_wins", "ties")),
            ("scores", self.scores, ("left_score", "right_score")),
        ):
            if columns is not None:
                if not 2 <= len(_several(columns)) <= len(roles):
                    raise InputError(
                        f"{option} must name the left item's column and the right item's, not {columns!r}."
                    )
                named.update(zip(roles, _several(columns), strict=False))
        if ("left" in named) != ("right" in named):
            raise InputError("The options left and right go together. Name both columns.")
        if "loser" in named and ("winner" not in named or "left" in named):
            raise InputError(
                "The option loser goes with winner, in place of left and right. Name just those two."
            )
        if len(named.keys() & {"winner", "share", "left_wins", "left_score"}) > 1:
            raise InputError(
                "The outcome can come from only one of winner, wins, scores and share. Give one."
            )
        return named


_OPTION_NAMES = tuple(option.name for option in fields(_Options))


def read_comparisons(data: Any, **options: Any) -> Comparisons:
    """Read a path, a pandas or polars frame, (winner, loser) pairs, records or a win matrix.

    The usual layouts are recognised by their columns. For any other, name the columns:

    - ``left``, ``right``: the two items. Or ``winner`` and ``loser``, where there are no sides.
    - ``winner``: the winning side or item. ``outcomes`` maps its values to ``"left"``, ``"right"``,
      ``"tie"``, ``"skip"`` or the left item's share. ``winner_is`` is ``"side"`` or ``"name"``.
    - In its place ``wins=(left, right[, ties])`` for counts, ``scores=(left, right)``, or ``share``.
    - ``weight``, ``judge``: an empty name turns off a column that would be recognised.
    - ``neutral`` or ``ordered``: true in the rows without, or with, an order effect.
    - ``key``: one or more columns; rows that repeat a key count once. ``keep``: further columns to carry.

    ``skip_unknown`` skips and counts rows that cannot be read, which otherwise stop the reading.
    ``without_judges`` leaves judges out. ``separator``, ``decimal``, ``encoding`` and ``sheet`` describe a file.
    """
    if unknown := [name for name in options if name not in _OPTION_NAMES]:
        raise InputError(f"There is no option {listing(unknown)}. Reading takes {', '.join(_OPTION_NAMES)}.")
    chosen = _Options(**{name: value for name, value in options.items() if value is not None})
    if chosen.winner_is is not None:
        one_of("winner_is", chosen.winner_is, ("side", "name"))
    named = chosen.named()
    source = _source(data, chosen, named)
    if isinstance(source, Table):
        source = _from_table(source, chosen, named)
    elif named or chosen.key or chosen.outcomes:
        raise InputError("These data have no columns to name. Leave out the options that name columns.")
    left_out = _several(chosen.without_judges)
    return source.without_judges(left_out) if left_out else source


def _several(names: Any) -> list[str]:
    return [
        cell_text(name)
        for name in ([names] if isinstance(names, str) or not isinstance(names, Iterable) else names)
    ]


def _source(data: Any, options: _Options, named: Mapping[str, str]) -> Table | Comparisons:
    if isinstance(data, Comparisons):
        return data
    if isinstance(data, pd.DataFrame):
        if data.shape[0] == data.shape[1] and not named:
            down, across = ([cell_text(name) for name in axis] for axis in data.axes)
            if set(down) == set(across) and (
                data.shape[0] != 2 or across != ["0", "1"] or _is_matrix(data.to_numpy())
            ):
                table = frame_table(data.rename_axis(index=None))
                return replace(
                    table, columns=["", *across], cells=lambda at: table.cells(at - 1) if at else down
                )
        return frame_table(data)
    if isinstance(data, str | os.PathLike):

        def is_header(cells: Sequence[str]) -> bool:
            spelt = {column_key(cell): cell for cell in cells}
            roles = tuple(
                (role, spelt.get(column_key(column), "")) for role, column in named.items() if column
            )
            return all(column for _, column in roles) and match_layout(tuple(cells), roles) is not None

        file_options = {
            name: getattr(options, name) for name in ("separator", "decimal", "encoding", "sheet")
        }
        return read_table(data, is_header=is_header, **file_options)
    if hasattr(data, "collect_schema"):  # polars, whose columns are converted only when they are read
        frame = data.lazy().collect()
        table = columns_table(frame.columns, frame.get_columns())
        return replace(table, cells=lambda at: pa.chunked_array([frame.to_series(at).to_arrow()]))
    if isinstance(data, pa.Table):
        return columns_table(data.column_names, data.columns)
    if hasattr(data, "tocoo"):
        return matrix_comparisons(data)
    if isinstance(data, np.ndarray):
        if data.dtype.names:
            return frame_table(pd.DataFrame(data))
        if data.ndim == 2 and data.shape[1] == 2 and not _is_matrix(data):
            return columns_table(["winner", "loser"], list(np.asarray(data).T))
        if data.dtype.kind in "biuf":
            return matrix_comparisons(data)
    if isinstance(data, Mapping):
        if data and all(isinstance(key, tuple) and len(key) == 2 for key in data):
            return columns_table(
                ["winner", "loser", "count"], [*zip(*data, strict=True), list(data.values())]
            )
        if all(isinstance(cells, list | tuple | np.ndarray | pd.Series) for cells in data.values()):
            return columns_table(list(data), [list(cells) for cells in data.values()])
    elif (
        isinstance(data, Iterable)
        and not isinstance(data, bytes)
        and not hasattr(data, "read")
        and getattr(data, "ndim", 1)
    ):
        records = list(data)
        square = all(isinstance(row, list) and len(row) == len(records) for row in records)
        if (
            records
            and square
            and all(np.ndim(cell) == 0 for cell in records[0])
            and _is_matrix(wins := np.array(records, object))
        ):
            return matrix_comparisons(wins.astype(float))
        return records_table(records)
    raise InputError(
        f"Comparisons cannot be read from this {type(data).__name__}. "
        "Give a path, a data frame, (winner, loser) pairs or a win matrix."
    )


def _is_matrix(cells: np.ndarray) -> bool:
    """Two pairs of numbers look like a matrix of two items, but only the matrix has an empty diagonal."""
    if cells.shape[0] != cells.shape[1]:
        return False
    numeric = cells.dtype.kind in "biuf" or all(
        isinstance(cell, int | float | np.number) for cell in cells.flat
    )
    return numeric and (len(cells) != 2 or not np.nan_to_num(cells.diagonal().astype(float)).any())


def _from_table(table: Table, options: _Options, named: Mapping[str, str]) -> Comparisons:
    roles = tuple((role, column and table.require(column)) for role, column in named.items())
    match = match_layout(tuple(table.columns), roles)
    if match is not None and table.rows:
        return _from_rows(
            table,
            replace(match, columns={role: name for role, name in match.columns.items() if name})
            if named
            else match,
            options,
        )
    if not table.rows and (match is not None or not table.columns):
        raise InputError(f"{table.source} has no comparisons. Add a row for each, below the header.")
    matrix = None if named else labelled_matrix(table, options.skip_unknown)
    if matrix is None:
        table.fail(
            -1,
            f"the columns {listing([name for name in table.columns if name], 12)} are not a known layout: a column for an item or for the "
            "outcome is missing. Call them left, right and winner, or name them with the options left, right "
            "and winner (--left, --right, --winner).",
        )
    return matrix


def _shared_codes(left: Labels, right: Labels) -> Sides:
    code = {name: position for position, name in enumerate(left.names)}
    position = np.array([code.setdefault(name, len(code)) for name in right.names], np.int32)
    return Sides(left.codes.copy(), position.take(right.codes), list(code))


def _from_rows(table: Table, match: Match, options: _Options) -> Comparisons:
    columns = match.columns
    if len(set(map(column_key, table.columns))) < len(table.columns):
        for column in columns.values():
            table.find(column if column in options.named().values() else column_key(column) + " ")
    has_sides = "loser" not in columns
    one, two = (columns[role] for role in (("left", "right") if has_sides else ("winner", "loser")))
    sides = left, right, names = _shared_codes(table.labels(one), table.labels(two))
    screen = Screen(table, bool(options.skip_unknown))
    if one in names and two in names:
        screen.skip((left == names.index(one)) & (right == names.index(two)), "repeating the header")
    blank = names.index("") if "" in names else -1
    if blank >= 0:
        screen.skip((left == blank) & (right == blank), "with no items")
    screen.skip(left == right, "comparing an item with itself")

    share, weight = read_outcomes(screen, match, sides, checked_outcomes(options.outcomes), options.winner_is)
    if blank >= 0:
        for column, codes in ((one, left), (two, right)):
            screen.refuse(codes == blank, column, "should name an item. Fill it in")
    if "weight" in columns:
        given = screen.amounts(columns["weight"])
        screen.refuse(np.isnan(given), columns["weight"], "should hold a weight. Fill it in")
        screen.skip(given == 0, "with a weight of zero")
        weight = given if weight is None else weight * given
    ordered = np.full(table.rows, has_sides)
    if "neutral" in columns:
        ordered &= ~screen.flags(columns["neutral"], empty=False)
    if "ordered" in columns:
        ordered &= screen.flags(columns["ordered"], empty=False)
    if options.key != ():
        _skip_repeats(screen, _several(options.key), sides, share)
    labels = {"judge": table.labels(columns["judge"])} if "judge" in columns else {}
    for name in _several(options.keep) if options.keep != () else ():
        if name not in labels:
            labels[name] = table.labels(table.require(name))

    weight = np.ones(table.rows) if weight is None else weight
    remarks = _look_alikes(names)
    read = Comparisons(
        names, left, right, share, weight, ordered, labels, match.name, columns, screen.counts, remarks
    )
    if screen.dropped is None:
        return read
    if screen.dropped.all():
        raise InputError(
            f"{table.source} has no comparisons. {' '.join(read.notes())} Add rows with two items and an outcome."
        )
    return read.take(~screen.dropped)


def _skip_repeats(screen: Screen, key: Sequence[str], sides: Sides, share: np.ndarray) -> None:
    """Count a key once. Rows with an empty key are all different, and a repeat must agree with its first."""
    if not key:
        return
    table = screen.table
    parts = [table.labels(table.require(column)) for column in key]
    live = ~np.logical_and.reduce([part.holds("") for part in parts])
    rows = np.flatnonzero(live if screen.dropped is None else live & ~screen.dropped)
    group = np.zeros(len(rows), np.int64)
    for part in parts:
        group = pd.factorize(group * len(part.names) + part.codes[rows])[0]
    first = rows[np.unique(group, return_index=True)[1]][group]
    differs = np.logical_or.reduce(
        [values[rows] != values[first] for values in (sides.left, sides.right, share)]
    )
    if differs.any():
        at = differs.argmax()
        table.fail(
            rows[at],
            f"the key {listing([part.cell(rows[at]) for part in parts])} was used for another comparison or outcome at "
            f"{table.place(int(first[at]))}. Remove one row, or add a column to the key, such as the judge's.",
        )
    repeated = np.zeros(table.rows, bool)
    repeated[rows[rows != first]] = True
    screen.skip(repeated, "repeating a key")


def _look_alikes(names: Sequence[str]) -> tuple[str, ...]:
    keys = [" ".join(unicodedata.normalize("NFKC", name).casefold().split()) for name in names]
    if len(set(keys)) == len(keys):
        return ()
    alike: dict[str, list[str]] = {}
    for key, name in zip(keys, names, strict=True):
        alike.setdefault(key, []).append(name)
    groups = [listing(group) for group in alike.values() if len(group) > 1]
    more = f"; and {len(groups) - 5:,} more" if len(groups) > 5 else ""
    return (
        f"Some names differ only in letter case, spacing or the coding of accents, and count as different items: "
        f"{'; '.join(groups[:5])}{more}. Spell them alike if they are one item.",
    )
