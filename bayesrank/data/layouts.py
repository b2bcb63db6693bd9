"""The layouts that people have, as one table, and how a header is matched to them."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from bayesrank.data.table import column_key
from bayesrank.data.words import LEFT, LETTERS, RIGHT, SIDES, TIES, VENUES, word_key

_HOME_AWAY = ("home away", "hometeam awayteam", "home visitor")
_OUTCOME = "winner verdict label outcome result choice preference preferred judgment judgement decision vote"


@dataclass(frozen=True)
class Layout:
    """``sides`` lists the pairs of item columns: None for any two that look like a pair, and none at all
    where there is no left and right. ``outcome`` gives, for each role, the columns that can fill it.
    """

    name: str
    sides: tuple[str, ...] | None
    outcome: Mapping[str, str]
    optional: Mapping[str, str] = field(default_factory=dict)
    one_hot: bool = False  # the counts of a row are a single 1
    names_winner: bool = False  # an outcome that could be an item or a side is the item


_COUNTS = {
    "left_wins": "win1 wins1 winsa leftwins winsleft",
    "right_wins": "win2 wins2 winsb rightwins winsright",
}
_TIE_COUNTS = {"ties": "ties draws tie draw tied drawn tie12 ties12"}
# Where a table that names a winner may record that a row was drawn.
_TIED = {"tied": "tie draw istie isdraw tied drawn"}
_TIE_SHARE = {"tie_share": "tieshare"}
_DRAWS = _TIED | {"result": f"result outcome {_OUTCOME.removeprefix('winner')} status score"}
_POINTS = {
    f"{side}_score": " ".join(f"{who}{what}" for who in names for what in ("score", "goals", "points"))
    for side, names in (("winner", ("winner", "winning", "w")), ("loser", ("loser", "losing", "l")))
}

# The first match wins. Names are column keys: lower case, without punctuation.
LAYOUTS = (
    Layout("plain", ("left right",), {"winner": "winner"}),
    Layout("Chatbot Arena", ("modela modelb",), {"winner": "winner"}),
    Layout(
        "Arena on Kaggle",
        ("modela modelb",),
        {"left_wins": "winnermodela", "right_wins": "winnermodelb"},
        optional={"ties": "winnertie"},
        one_hot=True,
    ),
    Layout("crowd-kit", ("left right",), {"winner": "label", "judge": "worker performer"}, names_winner=True),
    Layout("pwcmp", ("conditiona conditionb",), {"share": "isaselected"}, optional={"scene": "scene"}),
    Layout("football-data", _HOME_AWAY, {"winner": "ftr res"}),
    Layout(
        "home and away counts",
        _HOME_AWAY,
        {"left_wins": "homewins", "right_wins": "awaywins"},
        optional=_TIE_COUNTS,
    ),
    Layout(
        "sports results",
        _HOME_AWAY,
        {
            "left_score": "homescore homegoals homepoints fthg",
            "right_score": "awayscore awaygoals awaypoints ftag",
        },
    ),
    Layout("home and away", _HOME_AWAY, {"winner": _OUTCOME}),
    Layout("ice hockey", ("opponent visitor",), {"left_score": "ogoals", "right_score": "vgoals"}),
    Layout("counts", None, _COUNTS, optional=_TIE_COUNTS),
    Layout(
        "comparative judgement",
        (),
        {"winner": "chosen candidatechosen", "loser": "notchosen candidatenotchosen"},
        optional=_DRAWS,
    ),
    Layout(
        "winner and loser",
        (),
        {"winner": "winner winnername", "loser": "loser losername"},
        optional=_DRAWS | _POINTS,
    ),
    Layout("two items and a verdict", None, {"winner": _OUTCOME}),
    Layout(
        "two items and their scores",
        None,
        {
            "left_score": "score1 scorea leftscore scoreleft",
            "right_score": "score2 scoreb rightscore scoreright",
        },
    ),
    Layout("two items and a share", None, {"share": "share leftshare"}),
)

# Columns that any layout may have.
EXTRAS = {
    "weight": "weight weights count counts freq frequency",
    "judge": "judge worker observer annotator rater judgeid workerid annotatorid raterid",
    "context": "context",
    "neutral": "neutral neutralsite neutralvenue",
    "ordered": "ordered homeice",
    "adaptive": "chosenadaptively",
}
_USUAL_SIDES = ("left right", "modela modelb", "player1 player2", *_HOME_AWAY, "white black", "first second")
_SIDE_MARKS = (("a", "b"), ("1", "2"), ("left", "right"))
_OTHER_MARKS = (("first", "second"), ("white", "black"))
_SIDED_ROLES = {"wins": ("left_wins", "right_wins"), "scores": ("left_score", "right_score")}
_NUMBERS = re.compile("score|win|goal|point|rating|elo|length|tokens")
_TEXTS = re.compile("response|answer|text|output|conversation")


@dataclass(frozen=True)
class Match:
    """A layout, the column that fills each of its roles, and the words for its outcomes.

    ``mirrored``: the file's own numbers speak for the item that the user has put on the right.
    ``doubt`` says what the header leaves open, if anything.
    """

    layout: Layout
    columns: Mapping[str, str]
    words: Mapping[str, float]
    has_home: bool
    mirrored: bool
    doubt: str


def present(roles: Mapping[str, str], header: Mapping[str, str]) -> dict[str, str]:
    found = {role: [header[key] for key in keys.split() if key in header] for role, keys in roles.items()}
    return {role: columns[0] for role, columns in found.items() if columns}


def _named_sides(pairs: Sequence[str], header: Mapping[str, str]) -> dict[str, str]:
    for left, right in map(str.split, pairs):
        if left in header and right in header:
            return {"left": header[left], "right": header[right]}
    return {}


def _any_sides(header: Mapping[str, str], outcome: Mapping[str, str]) -> dict[str, str]:
    """The usual names, or else the only two columns that differ as item_a and item_b do."""
    free = {key: column for key, column in header.items() if column not in outcome.values()}
    pairs = {
        f"{key} {other}"
        for key in free
        for one, two in _SIDE_MARKS
        for fits, other in (
            (key.endswith(one), key.removesuffix(one) + two),
            (key.startswith(one), two + key.removeprefix(one)),
        )
        if fits and other in free and not _NUMBERS.search(key)
    }
    if len(pairs) > 1:
        pairs = {pair for pair in pairs if not _TEXTS.search(pair)}
    return _named_sides([*_USUAL_SIDES, *(pairs if len(pairs) == 1 else ())], free)


@functools.lru_cache(maxsize=64)
def match_layout(columns: tuple[str, ...], named: tuple[tuple[str, str], ...] = ()) -> Match | None:
    """The first layout that fits the header, given the (role, column) pairs that the user has named."""
    given = dict(named)
    header = {column_key(column): column for column in columns if column not in given.values()}
    sides: dict[str, str] = {role: given[role] for role in ("left", "right") if role in given}
    outcome = {role: column for role, column in given.items() if role not in (*sides, *EXTRAS)}
    own = Layout("named columns", (), {}, _DRAWS) if "loser" in outcome else Layout("named columns", None, {})
    for layout in [own] if outcome else LAYOUTS:
        found = outcome or present(layout.outcome, header)
        if len(found.keys() | (given.keys() & layout.outcome.keys())) < len(layout.outcome):
            continue
        items = sides
        if not sides and layout.sides != ():
            items = _named_sides(layout.sides, header) if layout.sides else _any_sides(header, found)
        if bool(items) == (layout.sides != ()):
            optional = {**layout.optional, **EXTRAS, **(_TIED if "winner" in found else {})}
            optional |= _TIE_SHARE if "share" in found else {}
            found = items | found | present(optional, header) | given
            used = {role: column for role, column in found.items() if column}
            return _oriented(
                replace(layout, name="named columns") if sides else layout, used, columns, bool(outcome)
            )
    return None


def sides_beside(columns: Sequence[str], match: Match) -> list[str]:
    """Two further columns that look like a left and a right item, if there are any."""
    header = {column_key(column): column for column in columns}
    return list(_any_sides(header, dict(match.columns)).values())


def _marked(one: str, two: str, marks: Sequence[tuple[str, str]]) -> bool:
    """Whether two names differ just as a first mark does from its second, like player1id and player2id."""
    return any(
        one[: at.start()] + second + one[at.end() :] == two
        for first, second in marks
        for at in re.finditer(first, one)
    )


def _hosts(one: str, two: str) -> bool:
    return (
        one.startswith("home") or two.startswith(("away", "visit")) or _marked(one, two, [("home", "away")])
    )


def _oriented(layout: Layout, used: dict[str, str], header: Sequence[str], outcome_named: bool) -> Match:
    """Tie the outcomes to the items that they speak of, in whichever order the sides were named."""
    left, right = (column_key(used.get(side, "")) for side in ("left", "right"))
    marks = _SIDE_MARKS + _OTHER_MARKS
    mirrored = _hosts(right, left) or _marked(right, left, marks)
    first, second = (right, left) if mirrored else (left, right)
    has_home = _hosts(first, second) or column_key(used.get("winner", "")) == "ftr"
    doubt = ""
    for option, (one, two) in _SIDED_ROLES.items():
        if one in used and not outcome_named:
            if mirrored:
                used[one], used[two] = used[two], used[one]
            by_venue = layout.sides is not None and not layout.one_hot
            named_alike = has_home if by_venue else _marked(first, second, _SIDE_MARKS)
            at = {role: header.index(used[role]) for role in ("left", "right", one, two)}
            if not named_alike and (at["left"] < at["right"]) != (at[one] < at[two]):
                doubt = (
                    f"either of {used[one]!r} and {used[two]!r} could belong to {used['left']!r}. Name both, "
                    f"that item's first, with the option {option} (--{option} LEFT,RIGHT)."
                )
    words = SIDES | (VENUES if has_home else LETTERS)
    # Words of position are unknown where they could go by the file's order or by another.
    if mirrored or ("left" in used and header.index(used["left"]) > header.index(used["right"])):
        if has_home:
            words = TIES | VENUES
        elif "left" not in first and _marked(first, second, marks):
            words = {word: share for word, share in words.items() if word not in ("left", "right")}
    if mirrored:
        words = {word: 1 - share for word, share in words.items()}
    # A column's own name, such as white or player1, names its side.
    words |= {
        word_key(used[side]): share for side, share in (("left", LEFT), ("right", RIGHT)) if side in used
    }
    return Match(layout, used, words, has_home, mirrored and not ("share" in used and outcome_named), doubt)


def missing_column(columns: Sequence[str], named: Mapping[str, str]) -> str:
    """What keeps a header from matching any layout."""
    header = {column_key(column): column for column in columns}
    if "left" in named or _any_sides(header, {}):
        return "there is no column for the outcome, such as 'winner',"
    for pair in (*_USUAL_SIDES, "winner loser"):
        for one, other in (pair.split(), pair.split()[::-1]):
            if one in header and other not in header:
                return f"there is no column for the other item beside {header[one]!r}, such as {other!r},"
    return "there are no columns of a known layout"
