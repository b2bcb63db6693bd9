"""The options that say how to read a file of comparisons, for every command that takes one."""

import functools
from collections.abc import Callable
from typing import Any

import click


def _outcomes(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> dict | None:
    outcomes: dict[str, str | float] = {}
    for value in values:
        word, equals, meaning = value.rpartition("=")
        if not equals:
            raise click.BadParameter(f"write VALUE=left, right, tie, skip or a share, not {value!r}.")
        outcomes[word] = float(meaning) if meaning.replace(".", "", 1).isdecimal() else meaning
    return outcomes or None


def _columns(_context: click.Context, _option: click.Parameter, value: str | None) -> list[str] | None:
    return None if value is None else value.split(",")


def _column(text: str, **settings: Any) -> dict[str, Any]:
    return {"metavar": "COLUMN", "help": text, **settings}


# The flag for each option of ``read_comparisons``.
_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "left": ("--left", _column("The first, or home, item.")),
    "right": ("--right", _column("The second, or away, item.")),
    "winner": ("--winner", _column("The winning side or item.")),
    "loser": ("--loser", _column("The losing item, where there is no left and right.")),
    "wins": ("--wins", {"metavar": "LEFT,RIGHT[,TIES]", "callback": _columns, "help": "Columns of counts."}),
    "scores": (
        "--scores",
        {"metavar": "LEFT,RIGHT", "callback": _columns, "help": "Columns of points; more wins."},
    ),
    "share": ("--share", _column("The left item's share of the win, from 0 to 1.")),
    "outcomes": (
        "--outcome",
        {
            "metavar": "VALUE=MEANING",
            "multiple": True,
            "callback": _outcomes,
            "help": "What an outcome means: left, right, tie, skip or a share. Repeatable.",
        },
    ),
    "winner_is": (
        "--winner-is",
        {"type": click.Choice(["side", "name"]), "help": "For items with names such as A or left."},
    ),
    "weight": ("--weight", _column("How many comparisons a row stands for.")),
    "judge": ("--judge", _column("Who judged.")),
    "neutral": ("--neutral", _column("True in rows without an order effect.")),
    "ordered": ("--ordered", _column("True in rows with an order effect.")),
    "ranking": ("--ranking", _column("In rankings: the ranking that a row belongs to.")),
    "item": ("--item", _column("In rankings: the item shown.")),
    "rank": ("--rank", _column("In rankings: its rank, from 1 for the best.")),
    "places": (
        "--places",
        {"metavar": "COLUMN,...", "callback": _columns, "help": "Columns that hold items, best first."},
    ),
    "ranks": (
        "--ranks",
        {"metavar": "COLUMN,...", "callback": _columns, "help": "Columns that are items, and hold ranks."},
    ),
    "unranked": ("--unranked", {"type": click.Choice(["last", "absent"]), "help": "An item without a rank."}),
    "key": ("--key", _column("Rows that repeat this key count once. Repeatable.", multiple=True)),
    "without_judges": (
        "--without-judge",
        {"metavar": "NAME", "multiple": True, "help": "Leave a judge out. Repeatable."},
    ),
    "skip_unknown": ("--skip-unknown", {"is_flag": True, "help": "Skip and count rows that cannot be read."}),
    "separator": ("--separator", {"metavar": "CHARACTER", "help": "Between cells.  [default: , ; | or tab]"}),
    "decimal": ("--decimal", {"type": click.Choice([".", ","]), "help": "The decimal mark."}),
    "encoding": ("--encoding", {"metavar": "NAME", "help": "Of a text file.  [default: utf-8]"}),
    "sheet": ("--sheet", {"metavar": "NAME", "help": "Of a workbook."}),
}


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options. The command gets those that were given as ``reading``, for ``read_comparisons``."""

    @functools.wraps(command)
    def gather(*arguments: Any, **options: Any) -> Any:
        given = {name: options.pop(f"reading_{name}") for name in _OPTIONS}
        reading = {name: value for name, value in given.items() if value not in (None, (), False)}
        return command(*arguments, reading=reading, **options)

    for name, (flag, settings) in reversed(_OPTIONS.items()):
        click.option(flag, f"reading_{name}", **settings)(gather)
    return gather
