"""The one reader of comparisons, for every function and command."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bayesrank.arguments import one_of
from bayesrank.data.comparisons import Comparisons
from bayesrank.data.counts import with_counts
from bayesrank.data.files import read_table
from bayesrank.data.layouts import EXTRAS, match_layout, missing_column
from bayesrank.data.matrices import labelled_matrix
from bayesrank.data.memory import held_data
from bayesrank.data.outcomes import Screen, checked_outcomes
from bayesrank.data.rows import read_rows
from bayesrank.data.table import Table, column_key, several
from bayesrank.errors import InputError
from bayesrank.results import listing

_SINGLE_COLUMNS = ("left", "right", "winner", "loser", "share", "weight", "judge", "neutral", "ordered")


class _Options(NamedTuple):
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
                if not 2 <= len(several(columns)) <= len(roles):
                    raise InputError(
                        f"{option} must name two columns, the left item's first, not {columns!r}."
                    )
                named.update(zip(roles, several(columns), strict=False))
        if blank := [role for role, column in named.items() if not column and role not in EXTRAS]:
            raise InputError(f"The option {blank[0]} is empty. Give it the name of a column.")
        if (
            len({named.get("left", 0), named.get("right", 1), named.get("winner", 2), named.get("loser", 3)})
            < 4
        ):
            raise InputError(
                "One column is named for two roles. Give left, right, winner and loser a column each."
            )
        if ("left" in named) != ("right" in named):
            raise InputError("The options left and right go together. Name both columns.")
        if "loser" in named and ("winner" not in named or "left" in named):
            raise InputError(
                "The option loser goes with winner, in place of left and right. Name just those two."
            )
        # Beside a winner and a loser, scores only tell which rows were drawn.
        sources = {"winner", "share", "left_wins", *(() if "loser" in named else ("left_score",))}
        if len(named.keys() & sources) > 1:
            raise InputError(
                "The outcome can come from only one of winner, wins, scores and share. Give one."
            )
        return named


def read_comparisons(data: Any, **options: Any) -> Comparisons:
    """Read a path, a pandas or polars frame, (winner, loser) pairs, records or a win matrix.

    The usual layouts are recognised by their columns. For any other, name the columns:

    - ``left``, ``right``: the two items. Or ``winner`` and ``loser``, where there are no sides;
      with these, level ``scores`` mark a tie.
    - ``winner``: the winning side or item. ``outcomes`` maps its values to ``"left"``, ``"right"``,
      ``"tie"``, ``"skip"`` or the left item's share. ``winner_is`` is ``"side"`` or ``"name"``.
    - In its place ``wins=(left, right[, ties])`` for counts, ``scores=(left, right)``, or ``share``.
    - ``weight``, ``judge``: an empty name turns off a column that would be recognised.
    - ``neutral`` or ``ordered``: true in the rows without, or with, an order effect.
    - ``key``: one or more columns; rows that repeat a key count once. ``keep``: further columns to carry.

    ``skip_unknown`` skips and counts rows that cannot be read, which otherwise stop the reading.
    ``without_judges`` leaves judges out. ``separator``, ``decimal``, ``encoding`` and ``sheet`` describe
    a file.
    """
    if unknown := [name for name in options if name not in _Options._fields]:
        raise InputError(
            f"There is no option {listing(unknown)}. Reading takes {', '.join(_Options._fields)}."
        )
    chosen = _Options(**{name: value for name, value in options.items() if value is not None})
    if chosen.winner_is is not None:
        one_of("winner_is", chosen.winner_is, ("side", "name"))
    named = chosen.named() if options else {}
    source = _open(data, chosen, named) if isinstance(data, str | os.PathLike) else held_data(data)
    if isinstance(source, Table):
        source = _from_table(source, chosen, named)
    elif named or several(chosen.key) or chosen.outcomes:
        raise InputError("These data have no columns to name. Leave out the options that name columns.")
    left_out = several(chosen.without_judges)
    return source.without_judges(left_out) if left_out else source


def _open(path: str | os.PathLike[str], options: _Options, named: Mapping[str, str]) -> Table:
    def is_header(cells: Sequence[str]) -> bool:
        spelt = {column_key(cell): cell for cell in cells}
        roles = tuple((role, spelt.get(column_key(column), "")) for role, column in named.items() if column)
        return all(column for _, column in roles) and match_layout(tuple(cells), roles) is not None

    settings = {name: getattr(options, name) for name in ("separator", "decimal", "encoding", "sheet")}
    return read_table(path, is_header=is_header, **settings)


def _from_table(table: Table, options: _Options, named: Mapping[str, str]) -> Comparisons:
    roles = tuple((role, column and table.require(column)) for role, column in named.items())
    match = match_layout(tuple(table.columns), roles)
    if not table.rows and (match is not None or not table.columns):
        raise InputError(f"{table.source} has no comparisons. Add a row for each, below the header.")
    screen = Screen(table, bool(options.skip_unknown))
    if match is not None:
        if len(set(map(column_key, table.columns))) < len(table.columns):
            for role in match.columns.keys() - named.keys():
                table.require_one(match.columns[role])
        if match.doubt:
            table.fail(-1, match.doubt)
        key, keep = several(options.key), several(options.keep)
        match = with_counts(table, match, named, [*key, *keep])
        return read_rows(screen, match, checked_outcomes(options.outcomes), options.winner_is, key, keep)
    matrix = None if named else labelled_matrix(table)
    if matrix is None:
        table.fail(
            -1,
            f"{missing_column(table.columns, named)} among {listing(list(filter(None, table.columns)), 12)}. "
            "Head the columns left, right and winner, or name yours with the options left, right and winner "
            "(--left, --right, --winner).",
        )
    return matrix
