"""Bring a row for each ranking, in a table or a PrefLib file, to a row for each item shown."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesrank.data.layouts import EXTRAS, present
from bayesrank.data.table import Labels, Table, column_key, columns_table
from bayesrank.errors import InputError
from bayesrank.results import listing

PREFLIB = (".soc", ".soi", ".toc", ".toi")
_FEWEST = 3  # columns, unless they are named: two could be the sides of a pair
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_PLACE = re.compile(r"(?:rank|place)(\d+)|(\d+)(?:st|nd|rd|th)(?:place|choice)?|([a-z]+?)(?:place|choice)?")
_NAMES_OF_ROWS = ("", "unnamed0", "id", "ranking", "rankingid", "ballot", "voter", "respondent")
_ORDER = re.compile(r"(\d+):((?:\d+|\{(?:\d+(?:,\d+)*)?\})(?:,(?:\d+|\{(?:\d+(?:,\d+)*)?\}))*)")


def place_columns(columns: Sequence[str]) -> list[str]:
    """Those headed rank1, rank2 and so on, or 1st or first, in order; none unless they count up from 1."""
    places = []
    for column in columns:
        if found := _PLACE.fullmatch(column_key(column)):
            if found[3] is None:
                places.append((int(found[1] or found[2]), column))
            elif found[3] in _ORDINALS:
                places.append((_ORDINALS.index(found[3]) + 1, column))
    places.sort()
    counts_up = len(places) >= _FEWEST and [place for place, _ in places] == list(range(1, len(places) + 1))
    return [column for _, column in places] if counts_up else []


def item_columns(table: Table, used: Sequence[str]) -> list[str]:
    """The spare columns of numbers, if each row holds 1, 2, 3 and so on. Ratings or counts would not."""
    extras = present(EXTRAS, {column_key(column): column for column in table.columns}).values()
    spare = [name for name in table.columns if name not in (*used, *extras)]
    spare = [name for name in spare if column_key(name) not in _NAMES_OF_ROWS]
    if len(spare) < _FEWEST or len(set(spare)) < len(spare) or not table.rows:
        return []
    if set(spare) & set(table.labels(table.columns[0]).names):  # a win matrix
        return []
    numbers = {name: values for name in spare if np.isfinite(values := table.numbers(name)).any()}
    if len(spare := list(numbers)) < _FEWEST:
        return []
    ranks = np.sort(np.column_stack(list(numbers.values())))
    counts_up = ((ranks == np.arange(1, len(spare) + 1)) | np.isnan(ranks)).all()
    return spare if counts_up and (ranks == 2).any() else []


def from_places(table: Table, columns: Sequence[str], unranked: str | None) -> Table:
    """From a column for each place, whose cells name items."""
    labels = [table.labels(column) for column in columns]
    code = {"": 0}
    codes = np.column_stack(
        [np.array([code.setdefault(name, len(code)) for name in each.names])[each.codes] for each in labels]
    )
    is_header = codes[:, 0] == code.get(columns[0], -1)
    rows, places = np.nonzero((codes > 0) & ~is_header[:, None])
    entries = rows, Labels(codes[rows, places] - 1, list(code)[1:]), places + 1.0
    return _long(table, columns, *entries, unranked)


def from_ranks(table: Table, columns: Sequence[str], unranked: str | None) -> Table:
    """From a column for each item, whose cells are ranks."""
    ranks = np.column_stack([table.numbers(column) for column in columns])
    for row, at in np.argwhere((ranks < 1) | np.isinf(ranks))[:1]:
        cell = listing([table.labels(columns[at]).cell(row)])
        table.fail(row, f"{cell} in column {columns[at]!r} is not a rank. Count from 1, or leave it empty.")
    empty = np.isnan(ranks)
    if unranked is None and (partial := empty.any(axis=1) & ~empty.all(axis=1)).any():
        table.fail(
            partial.argmax(),
            "an item without a rank could be below the others, or not shown. Say which with unranked='last' "
            "or 'absent' (--unranked).",
        )
    rows, items = np.nonzero(~empty)
    return _long(table, columns, rows, Labels(items, list(columns)), ranks[rows, items], unranked)


def from_preflib(text: str, source: str, unranked: str | None) -> Table:
    """From lines such as ``12: 3,1,{2,4}``: so many voters gave this order, with a shared last place."""
    names: dict[int, str] = {}
    lines: list[int] = []
    counts, entries = [], []
    for line, content in enumerate(map(str.strip, text.split("\n")), 1):
        if found := re.fullmatch(r"#\s*ALTERNATIVE NAME\s*(\d+)\s*:\s*(.*)", content, re.IGNORECASE):
            if found[2] in (name for number, name in names.items() if number != int(found[1])):
                raise InputError(
                    f"{source}, line {line}: {listing([found[2]])} is taken. Rename one of them."
                )
            names[int(found[1])] = found[2] or found[1]
        elif content and not content.startswith("#"):
            if not (found := _ORDER.fullmatch(re.sub(r"\s*([:,{}])\s*", r"\1", content))):
                raise InputError(
                    f"{source}, line {line}: {listing([content])} is not an order such as '12: 3,1,2'. "
                    "Correct it, or take the file in PrefLib's format of 2022 or later."
                )
            for place, group in enumerate(re.findall(r"\{.*?\}|\d+", found[2]), 1):
                entries += [(len(lines), int(number), place) for number in re.findall(r"\d+", group)]
            lines.append(line)
            counts.append(found[1])
    if not entries:
        raise InputError(f"{source} has no rankings. Add a line such as '12: 3,1,2' for each order.")
    names = names or {number: str(number) for _, number, _ in entries}
    code = {number: at for at, number in enumerate(names)}
    for row, number, _ in entries:
        if number not in code:
            raise InputError(f"{source}, line {lines[row]}: no ALTERNATIVE NAME has the number {number}.")
    rows, items, places = np.array([(row, code[number], place) for row, number, place in entries]).T
    table = columns_table(["weight"], [counts], source, lambda row: f"line {lines[row] if row >= 0 else 1}")
    return _long(table, (), rows, Labels(items, list(names.values())), 1.0 * places, unranked)


def _long(
    table: Table,
    used: Sequence[str],
    rows: np.ndarray,
    items: Labels,
    ranks: np.ndarray,
    unranked: str | None,
) -> Table:
    """Each entry's row in the table, item and rank. The other columns are carried along."""
    if unranked == "last":
        grid = np.full((table.rows, len(items.names)), True)
        grid[rows, items.codes] = False
        more_rows, more_items = np.nonzero(grid & ~grid.all(axis=1, keepdims=True))
        rows, ranks = np.append(rows, more_rows), np.append(ranks, np.full(len(more_rows), np.nan))
        items = Labels(np.append(items.codes, more_items), items.names)
    own: Mapping[str, Any] = {"ranking": rows, "item": pd.Categorical.from_codes(*items), "rank": ranks}
    others = [name for name in table.columns if name and name not in used and column_key(name) not in own]
    columns = [*own, *others]

    def cells(at: int) -> Any:
        name = columns[at]
        return own[name] if name in own else pd.Categorical.from_codes(*table.labels(name).take(rows))

    def place(row: int) -> str:
        return table.place(int(rows[row]) if row >= 0 else row)

    return replace(table, columns=columns, rows=len(rows), cells=cells, place=place, escaped=False)
