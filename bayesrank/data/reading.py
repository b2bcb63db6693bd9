"""The one reader of comparisons, for every function and command."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bayesrank.arguments import one_of
from bayesrank.data import wide_rankings
from bayesrank.data.comparisons import Comparisons
from bayesrank.data.counts import with_counts
from bayesrank.data.files import file_kind, read_table, read_text, readable
from bayesrank.data.layouts import EXTRAS, match_layout, missing_column
from bayesrank.data.long_rankings import long_roles, read_long
from bayesrank.data.matrices import labelled_matrix
from bayesrank.data.memory import held_data
from bayesrank.data.outcomes import Screen, checked_outcomes
from bayesrank.data.rankings import Rankings
from bayesrank.data.rows import read_rows
from bayesrank.data.table import Table, cell_text, column_key, several
from bayesrank.errors import InputError
from bayesrank.results import listing

_RANKING_COLUMNS = ("ranking", "item", "rank")
_SINGLE_COLUMNS = (
    "left",
    "right",
    "winner",
    "loser",
    "share",
    "weight",
    "judge",
    "neutral",
    "ordered",
    *_RANKING_COLUMNS,
)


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
    ranking: str | None = None
    item: str | None = None
    rank: str | None = None
    places: Sequence[str] = ()
    ranks: Sequence[str] = ()
    unranked: str | None = None
    covariates: Any = ()
    key: str | Sequence[str] = ()
    keep: str | Sequence[str] = ()
    skip_unknown: bool = False
    without_judges: str | Sequence[str] = ()
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def covariate_columns(self) -> dict[str, list[str]]:
        if (given := self.covariates) is self._field_defaults["covariates"]:
            return {}
        if isinstance(given, Mapping):
            columns = {cell_text(name): several(each) for name, each in given.items()}
        else:
            columns = {name: [name] for name in several(given)}
        if faulty := [name for name, each in columns.items() if not name or not 1 <= len(each) <= 2]:
            raise InputError(
                f"The covariate {faulty[0]!r} needs a name, and one column or two: the left item's first."
            )
        return columns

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

    ``fit`` also reads rankings: a PrefLib file, or a row for each item shown, with the columns ``ranking``,
    ``item`` and ``rank``. Where a row is a ranking, ``places`` lists columns that hold items, best first, or
    ``ranks`` columns that are items. An item without a rank is ``unranked="last"`` or ``"absent"``.
    """
    read = read_observations(data, **options)
    if isinstance(read, Rankings) or read.covariates:
        what = "rankings of several items" if isinstance(read, Rankings) else "covariates"
        raise InputError(f"Only fit and posterior take {what}. Here, give plain comparisons of two items.")
    return read


def read_observations(data: Any, **options: Any) -> Comparisons:
    """As ``read_comparisons``, for callers that can use ``Rankings`` and the option ``covariates``."""
    if unknown := [name for name in options if name not in _Options._fields]:
        raise InputError(
            f"There is no option {listing(unknown)}. Reading takes {', '.join(_Options._fields)}."
        )
    chosen = _Options(**{name: value for name, value in options.items() if value is not None})
    if chosen.winner_is is not None:
        one_of("winner_is", chosen.winner_is, ("side", "name"))
    if chosen.unranked is not None:
        one_of("unranked", chosen.unranked, ("last", "absent"))
    named = chosen.named() if any(value is not None for value in options.values()) else {}
    source = _open(data, chosen, named) if isinstance(data, str | os.PathLike) else held_data(data)
    if isinstance(source, Table):
        source = _from_table(source, chosen, named)
    elif named or several(chosen.key) or chosen.outcomes or several(chosen.places) or several(chosen.ranks):
        raise InputError("These data have no columns to name. Leave out the options that name columns.")
    if source.covariates or chosen.covariate_columns():
        source = source.with_covariates(chosen.covariate_columns())
    left_out = several(chosen.without_judges)
    return source.without_judges(left_out) if left_out else source


def _open(path: str | os.PathLike[str], options: _Options, named: Mapping[str, str]) -> Table:
    if file_kind(path := Path(path).expanduser()) in wide_rankings.PREFLIB:
        with readable(path):
            return wide_rankings.from_preflib(read_text(path, options.encoding), path.name, options.unranked)

    def is_header(cells: Sequence[str]) -> bool:
        spelt = {column_key(cell): cell for cell in cells}
        if wide := [*several(options.places), *several(options.ranks)]:
            return all(column_key(column) in spelt for column in wide)
        roles = {role: spelt.get(column_key(column), "") for role, column in named.items() if column}
        if not all(roles.values()):
            return False
        if not roles.keys() & set(_RANKING_COLUMNS) and match_layout(tuple(cells), tuple(roles.items())):
            return True
        return bool(long_roles(cells, roles) or wide_rankings.place_columns(cells))

    settings = {name: getattr(options, name) for name in ("separator", "decimal", "encoding", "sheet")}
    return read_table(path, is_header=is_header, **settings)


def _from_table(table: Table, options: _Options, named: Mapping[str, str]) -> Comparisons:
    roles = {role: column and table.require(column) for role, column in named.items()}
    covariates = {name: list(map(table.require, each)) for name, each in options.covariate_columns().items()}
    taken = [column for each in covariates.values() for column in each]
    free = tuple(column for column in table.columns if column not in taken or column in roles.values())
    says_rankings = roles.keys() & set(_RANKING_COLUMNS) or several(options.places) or several(options.ranks)
    # A covariate fills no role, unless the layout lacks it otherwise.
    matches = (match_layout(columns, tuple(roles.items())) for columns in (free, tuple(table.columns)))
    match = None if says_rankings else next(filter(None, matches), None)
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
        match = with_counts(table, match, named, [*key, *keep, *taken])
        outcomes = checked_outcomes(options.outcomes)
        return read_rows(screen, match, outcomes, options.winner_is, key, keep, covariates)
    if roles.keys() <= {*EXTRAS, *_RANKING_COLUMNS} and (
        read := _rankings(table, options, roles, covariates, free)
    ):
        return read
    if says_rankings or {"item", "rank"} <= set(map(column_key, free)):
        table.fail(
            -1,
            f"rankings need the columns ranking, item and rank, and there are {listing(free, 12)}. Name "
            "yours with the options of those names (--ranking, --item, --rank).",
        )
    matrix = None if named else labelled_matrix(table)
    if matrix is None:
        table.fail(
            -1,
            f"{missing_column(table.columns, named)} among {listing(list(filter(None, table.columns)), 12)}. "
            "Head the columns left, right and winner, or name yours with the options left, right and winner "
            "(--left, --right, --winner). For rankings, head them ranking, item and rank, or list the "
            "columns of a row for each with places or ranks (--places, --ranks).",
        )
    return matrix


def _rankings(
    table: Table,
    options: _Options,
    named: Mapping[str, str],
    covariates: Mapping[str, Sequence[str]],
    free: Sequence[str],
) -> Rankings | None:
    places, ranks = (
        [table.require(name) for name in several(each)] for each in (options.places, options.ranks)
    )
    keep, layout = several(options.keep), "rankings"
    if places or ranks or not (roles := long_roles(free, named)):
        if not ranks and (places := places or wide_rankings.place_columns(free)):
            table = wide_rankings.from_places(table, places, options.unranked)
            layout = "rankings, a column for each place"
        elif ranks := ranks or wide_rankings.item_columns(
            table, [*named.values(), *map(table.require, keep)]
        ):
            table = wide_rankings.from_ranks(table, ranks, options.unranked)
            layout = "rankings, a column for each item"
        else:
            return None
        if covariates:
            raise InputError("Covariates of rankings need a row for each item shown. Use that layout.")
        roles = long_roles(table.columns, {role: named[role] for role in named.keys() & EXTRAS.keys()})
    assert roles is not None
    if several(options.key) or options.outcomes:
        raise InputError("The options key and outcomes are for pairs. Leave them out for rankings.")
    for column in roles.values():
        table.require_one(column)
    return read_long(
        Screen(table, bool(options.skip_unknown)), roles, layout, options.unranked, keep, covariates
    )
