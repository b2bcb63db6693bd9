"""Turn a table whose layout is known into comparisons, accounting for every row."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bayesrank.data.comparisons import Comparisons
from bayesrank.data.layouts import EXTRAS, Match
from bayesrank.data.outcomes import Screen, Sides, read_outcomes
from bayesrank.data.table import ERROR_MARK, Labels, column_key
from bayesrank.data.words import loose_name
from bayesrank.errors import InputError
from bayesrank.results import listing


def _shared_codes(left: Labels, right: Labels) -> Sides:
    code = {name: position for position, name in enumerate(left.names)}
    position = np.array([code.setdefault(name, len(code)) for name in right.names], np.int32)
    return Sides(left.codes.copy(), position.take(right.codes), list(code), list(map(loose_name, code)))


def read_rows(
    screen: Screen,
    match: Match,
    outcomes: Mapping[str, float],
    winner_is: str | None,
    key: Sequence[str],
    keep: Sequence[str],
    covariates: Mapping[str, Sequence[str]],
) -> Comparisons:
    table, columns = screen.table, match.columns
    has_sides = "loser" not in columns
    one, two = (columns[role] for role in (("left", "right") if has_sides else ("winner", "loser")))
    sides = left, right, names, loose_names = _shared_codes(table.labels(one), table.labels(two))
    _skip_headers(screen, match, sides)
    blank = names.index("") if "" in names else -1
    if blank >= 0:
        screen.skip((left == blank) & (right == blank), "with no items")
    if errors := [code for code, name in enumerate(names) if name.endswith(ERROR_MARK)]:
        for column, codes in ((one, left), (two, right)):
            screen.refuse(np.isin(codes, errors), column, "should name an item. Correct it")
    screen.skip(left == right, "comparing an item with itself")

    share, weight, ties = read_outcomes(screen, match, sides, outcomes, winner_is)
    if blank >= 0:
        for column, codes in ((one, left), (two, right)):
            screen.refuse(codes == blank, column, "should name an item. Fill it in")
    if "weight" in columns:
        given = screen.weights(columns["weight"])
        weight = given if weight is None else weight * given
    ordered = np.full(table.rows, has_sides)
    if "neutral" in columns:
        ordered &= ~screen.flags(columns["neutral"], empty=False)
    if "ordered" in columns:
        ordered &= screen.flags(columns["ordered"], empty=False)
    adaptive = "adaptive" in columns and bool(screen.flags(columns["adaptive"], empty=False).any())
    values = {name: screen.covariate(name, sources) for name, sources in covariates.items()}
    if key:
        _skip_repeats(screen, key, sides, share)
    labels = {role: table.labels(columns[role]) for role in ("judge", "scene", "context") if role in columns}
    labels |= {name: table.labels(table.require(name)) for name in keep if name not in labels}

    weight = np.ones(table.rows) if weight is None else weight
    remarks = look_alikes(names, loose_names) + (_run_together(names) if table.escaped else ())
    found = match.layout.name, columns, screen.counts, remarks
    read = Comparisons(names, left, right, share, weight, ordered, labels, *found, adaptive, ties, values)
    if screen.dropped is None:
        return read
    if screen.dropped.all():
        skips = " ".join(read.notes())
        raise InputError(
            f"{table.source} has no comparisons. {skips} Add rows with two items and an outcome."
        )
    return read.take(~screen.dropped)


def _skip_headers(screen: Screen, match: Match, sides: Sides) -> None:
    """Files that were joined repeat their header, and must agree on the order of its columns."""
    table = screen.table
    headings = {mark + name.casefold() for name in table.columns if name for mark in ("", "\ufeff")}
    if len(headings.intersection(sides.loose_names)) < 2:
        return
    is_heading = np.array([name in headings for name in sides.loose_names])
    rows = np.flatnonzero(is_heading[sides.left] & is_heading[sides.right])
    needed = [
        name for role, name in match.columns.items() if role not in (*EXTRAS, *match.layout.optional, "tied")
    ]
    header, known = list(map(column_key, needed)), set(map(column_key, table.columns))
    repeated = np.zeros(table.rows, bool)
    for row, *cells in zip(rows, *(table.labels(name).take(rows).cells() for name in needed), strict=True):
        keys = list(map(column_key, cells))
        repeated[row] = keys == header
        if keys != header and len(known.intersection(keys)) == len(keys):
            table.fail(
                row, "the header comes again with its columns in another order. Put them in one order."
            )
    screen.skip(repeated, "repeating the header")


def _skip_repeats(screen: Screen, key: Sequence[str], sides: Sides, share: np.ndarray) -> None:
    """Count a key once. Rows with an empty key are all different, and a repeat must agree with its first."""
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
        cells = listing([part.cell(rows[at]) for part in parts])
        table.fail(
            rows[at],
            f"the key {cells} has another comparison or outcome at {table.place(int(first[at]))}. "
            "Remove one row, or add a column to the key, such as the judge's.",
        )
    repeated = np.zeros(table.rows, bool)
    repeated[rows[rows != first]] = True
    screen.skip(repeated, "repeating a key")


def _run_together(names: Sequence[str]) -> tuple[str, ...]:
    """In a text file, two stray double quotes turn all the rows between them into one name."""
    broken = listing([name for name in names if "\n" in name], 2)
    return (
        (
            f"Some names hold a line break: {broken}. If these are rows run together, remove a stray double "
            "quote.",
        )
        if broken
        else ()
    )


def look_alikes(names: Sequence[str], keys: Sequence[str]) -> tuple[str, ...]:
    if len(set(keys)) == len(keys):
        return ()
    alike: dict[str, list[str]] = {}
    for key, name in zip(keys, names, strict=True):
        alike.setdefault(key, []).append(name)
    groups = [listing(group) for group in alike.values() if len(group) > 1]
    more = f"; and {len(groups) - 5:,} more" if len(groups) > 5 else ""
    return (
        "Some names differ only in letter case, spacing, a full stop or the coding of accents, and count "
        f"as different items: {'; '.join(groups[:5])}{more}. Spell them alike if they are one item.",
    )
