"""Turn the outcome columns of a table into the left item's share of each row."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bayesrank.data.layouts import Match, sides_beside
from bayesrank.data.table import MISSING, Labels, Table, cell_text, column_key
from bayesrank.data.words import LEFT, SIDE_WORDS, TIE, TIES, VERDICTS, loose_name, word_key
from bayesrank.errors import InputError
from bayesrank.results import listing

LEAST_WEIGHT, MOST_WEIGHT = 1e-30, 1e15
MOST_COVARIATE = 1e100  # its squares must not overflow
NO_OUTCOME = "with no outcome"
_UNKNOWN = np.inf
_PERHAPS_DRAWN = re.compile(r"[dtx]|0?[.,]5|(\d+) ?[-\u2013:] ?\1|.*\b(draw|drawn|tie|tied)\b.*")


@dataclass
class Screen:
    """Keeps track of the rows that are left out, each under the first reason that applies to it."""

    table: Table
    skip_unknown: bool
    dropped: np.ndarray | None = None
    counts: dict[str, int] = field(default_factory=dict)

    def _new(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.dropped is None else rows & ~self.dropped

    def skip(self, rows: np.ndarray, reason: str) -> None:
        if count := np.count_nonzero(self._new(rows)):
            self.counts[reason] = self.counts.get(reason, 0) + int(count)
            self.dropped = rows if self.dropped is None else rows | self.dropped

    def refuse(self, rows: np.ndarray, column: str, fault: str) -> None:
        """Stop at the first of these rows, unless the user has asked to skip them."""
        rows = self._new(rows)
        if self.skip_unknown:
            self.skip(rows, "that could not be read")
        elif count := np.count_nonzero(rows):
            row = int(rows.argmax())
            cell = self.table.labels(column).cell(row)
            which = "this row" if count == 1 else f"all {count:,} such rows"
            self.table.fail(
                row,
                f"{listing([cell]) if cell else 'the empty cell'} in column {column!r} {fault}, "
                f"or skip {which} with skip_unknown=True (--skip-unknown).",
            )

    def amounts(self, column: str) -> np.ndarray:
        """A column of counts or weights, with NaN where it is empty."""
        values = self.table.numbers(column)
        self.refuse(np.isinf(values), column, "is not a number. Correct it")
        self.refuse(values < 0, column, "is negative. Make it zero or more")
        self.refuse(values > MOST_WEIGHT, column, f"is above {MOST_WEIGHT:g}. Scale the column down")
        self.refuse(
            (values > 0) & (values < LEAST_WEIGHT),
            column,
            f"is below {LEAST_WEIGHT:g}. Make it zero or larger",
        )
        return np.clip(values, 0, MOST_WEIGHT)

    def weights(self, column: str) -> np.ndarray:
        given = self.amounts(column)
        self.refuse(np.isnan(given), column, "should hold a weight. Fill it in")
        self.skip(given == 0, "with a weight of zero")
        return given

    def covariate(self, name: str, columns: Sequence[str]) -> np.ndarray:
        """From one column, or the first less the second."""
        sides = [self.table.numbers(column) for column in columns]
        for column, values in zip(columns, sides, strict=True):
            if not -MOST_COVARIATE < values.min() <= values.max() < MOST_COVARIATE:
                self.refuse(np.isnan(values), column, f"leaves the covariate {name!r} missing. Fill it in")
                unusable = ~(np.abs(values) < MOST_COVARIATE)
                self.refuse(unusable, column, f"is not a number, as the covariate {name!r} needs. Correct it")
                values[unusable] = 0
        return sides[0] - sides[1] if len(sides) > 1 else sides[0]

    def flags(self, column: str, empty: bool) -> np.ndarray:
        values = np.nan_to_num(self.table.numbers(column), nan=empty)
        self.refuse((values != 0) & (values != 1), column, "is neither true nor false. Correct it")
        return values == 1


class Sides(NamedTuple):
    left: np.ndarray
    right: np.ndarray
    names: list[str]
    loose_names: list[str]


class RowOutcomes(NamedTuple):
    """The left item's share of each row and, where the table states them, its comparisons and its ties."""

    share: np.ndarray
    total: np.ndarray | None = None
    ties: np.ndarray | None = None


def checked_outcomes(outcomes: Mapping[Any, Any] | None) -> dict[str, float]:
    """The user's own words, each with the left item's share, or NaN to skip it."""
    if outcomes is None:
        return {}
    if not isinstance(outcomes, Mapping):
        raise InputError(f"outcomes must be a dictionary such as {{'1': 'left'}}, not {outcomes!r}.")
    shares = {}
    for word, meaning in outcomes.items():
        if isinstance(meaning, int | float) and 0 <= meaning <= 1:
            shares[word_key(cell_text(word))] = float(meaning)
        elif isinstance(meaning, str) and meaning.casefold() in VERDICTS:
            share = VERDICTS[meaning.casefold()]
            shares[word_key(cell_text(word))] = np.nan if share is None else share
        else:
            raise InputError(
                f"The outcome {word!r} must mean left, right, tie, skip or a share from 0 to 1, not "
                f"{meaning!r}."
            )
    return shares


def read_outcomes(
    screen: Screen, match: Match, sides: Sides, own: Mapping[str, float], winner_is: str | None
) -> RowOutcomes:
    table, columns = screen.table, match.columns
    if "loser" in columns:
        if winner_is != "name":
            _refuse_words_as_items(table, match, sides)
        return RowOutcomes(_winners_share(screen, columns, own))
    if "left_wins" in columns:
        roles = [role for role in ("left_wins", "right_wins", "ties") if role in columns]
        counts = [screen.amounts(columns[role]) for role in roles]
        if not match.layout.one_hot:
            filled = ~np.isnan(counts).all(axis=0)
            for role, count in zip(roles[:2], counts, strict=False):
                screen.refuse(
                    filled & np.isnan(count), columns[role], "should hold a count, if only 0. Fill it in"
                )
        wins, losses, *ties = map(np.nan_to_num, counts)
        total = wins + losses + sum(ties)
        screen.skip(total == 0, NO_OUTCOME)
        if match.layout.one_hot:
            screen.refuse(
                total != 1,
                columns["left_wins"],
                "and the other outcome columns must hold a single 1. Correct them",
            )
        whole = np.where(total > 0, total, 1)
        return RowOutcomes((wins + sum(ties) / 2) / whole, total, sum(ties) / whole)
    if "left_score" in columns:
        left, right = (table.numbers(columns[role]) for role in ("left_score", "right_score"))
        screen.skip(np.isnan(left) | np.isnan(right), NO_OUTCOME)
        for role, scores in (("left_score", left), ("right_score", right)):
            screen.refuse(np.isinf(scores), columns[role], "is not a number. Correct it")
        return RowOutcomes((left > right) + TIE * (left == right))
    if "share" in columns and not own:
        share = table.numbers(columns["share"])
        screen.skip(np.isnan(share), NO_OUTCOME)
        screen.refuse((share < 0) | (share > 1), columns["share"], "is not a share from 0 to 1. Correct it")
        tied = _tie_share(screen, columns["tie_share"], share) if "tie_share" in columns else None
        return RowOutcomes(1 - share if match.mirrored else share, ties=tied)
    column = columns.get("winner") or columns["share"]
    share = _worded(table, column, match, sides, own, winner_is, screen.dropped)
    if "tied" in columns:  # unless it holds something else, such as the odds of a draw
        tied = np.nan_to_num(table.numbers(columns["tied"]))
        share = np.where(tied, TIE, share) if np.isin(tied, (0, 1)).all() else share
    if not np.isfinite(share).all():
        screen.skip(np.isnan(share), NO_OUTCOME)
        screen.refuse(
            np.isinf(share),
            column,
            "is not a known outcome, nor one of the row's items. Say what it means with "
            "outcomes={VALUE: 'left'} (--outcome VALUE=left; or right, tie, skip)",
        )
    return RowOutcomes(share)


def _tie_share(screen: Screen, column: str, share: np.ndarray) -> np.ndarray:
    ties = screen.table.numbers(column)
    most = 2 * np.minimum(share, 1 - share)
    screen.refuse(
        (ties < 0) | (ties > most + 1e-6),
        column,
        "does not fit the row's share. Correct it",
    )
    return np.where(np.isnan(ties), share == TIE, np.minimum(ties, most + 1e-15))


def _refuse_words_as_items(table: Table, match: Match, sides: Sides) -> None:
    """Columns called winner and loser sometimes hold sides, or the word for a draw, and not names."""
    keys, others = list(map(word_key, sides.names)), sides_beside(table.columns, match)
    by_side = bool(others) and all(key in SIDE_WORDS or not key for key in keys)
    is_word = np.array([by_side or key in TIES for key in keys], bool)
    if not is_word.any():
        return
    real = sides.left != sides.right
    is_word[sides.right[real]] = by_side  # a tie that has lost is an item
    if (rows := is_word[sides.left] & real).any():
        row = int(rows.argmax())
        if not any(sides.names[sides.left[row]] == table.labels(name).cell(row) for name in others):
            table.fail(
                row,
                f"the winner {sides.names[sides.left[row]]!r} looks like an outcome, not an item. Name the "
                "items' columns with left and right (--left, --right), or mark draws in a column tie. If it "
                "is an item, say winner_is='name' (--winner-is name).",
            )


def _winners_share(screen: Screen, columns: Mapping[str, str], own: Mapping[str, float]) -> np.ndarray:
    """All of each row, unless another column says that it was drawn."""
    table, shares = screen.table, np.ones(screen.table.rows)
    drawn = screen.flags(columns["tied"], False) if "tied" in columns else np.zeros(table.rows, bool)
    if "result" in columns:
        result, words = table.labels(columns["result"]), {**TIES, **own}
        shares = np.array(
            [
                words.get(word_key(name), _UNKNOWN if _PERHAPS_DRAWN.fullmatch(loose_name(name)) else LEFT)
                for name in result.names
            ]
        )[result.codes]
        drawn |= shares == TIE
        screen.skip(np.isnan(shares), NO_OUTCOME)
        screen.refuse(
            np.isinf(shares) & ~drawn,
            columns["result"],
            "could mean a draw. Say so with outcomes={VALUE: 'tie'} (--outcome VALUE=tie; or left for a win)",
        )
    if "left_score" in columns:
        drawn |= _level(table, columns["left_score"], columns["right_score"])
    elif "winner_score" in columns and "loser_score" in columns:
        points = columns["winner_score"], columns["loser_score"]
        screen.refuse(
            _level(table, *points) & ~drawn,
            points[0],
            f"equals the loser's. To count such rows as wins, name the columns winner and loser (--winner, "
            f"--loser); for ties add scores={points} (--scores)",
        )
    return np.where(drawn, TIE, shares)


def _level(table: Table, one: str, two: str) -> np.ndarray:
    points = table.numbers(one)
    return np.isfinite(points) & (points == table.numbers(two))


def _worded(
    table: Table,
    column: str,
    match: Match,
    sides: Sides,
    own: Mapping[str, float],
    winner_is: str | None,
    dropped: np.ndarray | None,
) -> np.ndarray:
    """Shares from a column that names the winning side or item: NaN if empty, infinity if unknown."""
    outcome = table.labels(column)
    keys = [word_key(name) for name in outcome.names]
    words = {**(TIES if winner_is == "name" else match.words), **own}
    as_side = np.array([words.get(key, np.nan if key in MISSING else _UNKNOWN) for key in keys])
    if winner_is != "name" and not own and _UNKNOWN in as_side.tolist():
        as_side = _with_numbers(table, column, match, outcome, as_side)
    by_side = as_side.take(outcome.codes)
    if winner_is == "side":
        return by_side

    codes = range(len(sides.names))
    exact, folded = (
        dict(zip(sides.names, codes, strict=True)),
        dict(zip(sides.loose_names, codes, strict=True)),
    )
    item = [
        -1 if key in own or not name else exact.get(name, folded.get(loose_name(name), -1))
        for name, key in zip(outcome.names, keys, strict=True)
    ]
    if max(item, default=-1) < 0:
        return by_side
    winner = np.array(item, np.int32).take(outcome.codes)
    left_won = winner == sides.left
    named = left_won | (winner == sides.right)
    clashing = (np.array(item) >= 0) & np.isfinite(as_side)
    if winner_is == "name" or not clashing.any():
        return np.where(named, left_won, by_side)

    # Some word is both an item and a side. Only a reading that explains the whole column will do.
    live = sides.left != sides.right if dropped is None else ~dropped
    sided = np.isfinite(by_side)
    only_name, only_side = live & named & ~sided, live & sided & ~named & (by_side != TIE)
    disputed = live & named & sided & (left_won != by_side)
    if only_side.any() and not only_name.any():
        return np.where(named & ~sided, left_won, by_side)
    tie_disputed = (disputed & (by_side == TIE)).any()
    settled = match.layout.names_winner or only_name.any() or not disputed.any()
    if settled and not only_side.any() and not tie_disputed:
        return np.where(named, left_won, by_side)
    row = int((disputed if disputed.any() else live & clashing[outcome.codes]).argmax())
    table.fail(
        row,
        f"{outcome.cell(row)!r} in column {column!r} could be an item's name or a side. "
        "Say which with winner_is='name' or 'side' (--winner-is).",
    )


def _with_numbers(table: Table, column: str, match: Match, outcome: Labels, shares: np.ndarray) -> np.ndarray:
    """Add the meaning of numeric outcomes, where the columns and the values leave only one."""
    if not any(name[-1:].isdigit() for name in outcome.names):
        return shares
    numbered = {match.columns[side][-1:] for side in ("left", "right")} == {"1", "2"}
    is_result = match.has_home or column_key(column) in ("result", "outcome")
    if not (numbered or is_result):
        return shares
    values = np.full(len(shares), np.nan)
    values[outcome.codes] = table.numbers(column)
    numeric = np.isfinite(values)
    seen = set(values[numeric].tolist())
    if match.has_home and seen <= {1, 0, -1} and (-1 in seen or 0 not in seen):
        values = (values + 1) / 2
    elif numbered and seen == {1, 2}:
        values = 2 - values
    elif not (is_result and all(0 <= value <= 1 for value in seen) and seen - {0, 1}):
        return shares
    return np.where(numeric, 1 - values if match.mirrored else values, shares)
