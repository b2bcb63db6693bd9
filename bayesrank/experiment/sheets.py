"""Read the files that people hand to an experiment: lists of items, of pairs, and of answers."""

import contextlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bayesrank.data.files import read_table, read_text
from bayesrank.data.table import Table, column_key
from bayesrank.errors import InputError
from bayesrank.experiment.answers import Question, read_answer
from bayesrank.experiment.desk import Desk
from bayesrank.experiment.names import judge_name, loosely, name_of
from bayesrank.results import listing

_ITEM_COLUMNS = ("item", "items", "name", "names", "model", "essay", "id")
_ID_COLUMNS = ("id", "question")
_ANSWER_COLUMNS = ("winner", "answer")


def _has(*groups: Sequence[str]) -> Callable[[Sequence[str]], bool]:
    def is_header(cells: Sequence[str]) -> bool:
        keys = set(map(column_key, cells))
        return all(keys.intersection(map(column_key, group)) for group in groups)

    return is_header


def _rows(table: Table, columns: Sequence[str | None]) -> list[tuple[int, list[str]]]:
    """The rows with anything in these columns, but for repeats of the header. A missing column is empty."""
    cells = [table.labels(name).cells().tolist() if name else [""] * table.rows for name in columns]
    header = [name or "" for name in columns]
    rows = enumerate(map(list, zip(*cells, strict=True)))
    return [(at, row) for at, row in rows if any(row) and (len(row) == 1 or row != header)]


def read_items(path: Path, column: str | None = None, encoding: str | None = None) -> list[str]:
    """A name on each line of a text file, a JSON list of names, or a column of a table."""
    suffix = path.suffix.lower()
    if column is None and suffix in ("", ".txt", ".lst"):
        lines = [line.strip() for line in read_text(path, encoding).splitlines() if line.strip()]
        if loosely(lines[0]) in _ITEM_COLUMNS:
            raise InputError(
                f"{path.name} begins with {lines[0]!r}, which could be a header or an item. "
                "Remove that line if it is a header, or move it down if it is an item."
            )
        return lines
    if column is None and suffix == ".json":
        with contextlib.suppress(json.JSONDecodeError, RecursionError):  # read_table says what is wrong
            names = json.loads(read_text(path, encoding), parse_int=str, parse_float=str)
            if isinstance(names, list) and all(isinstance(name, str) for name in names):
                return names
    table = read_table(path, is_header=_has([column] if column else _ITEM_COLUMNS), encoding=encoding)
    found = table.require(column) if column else table.find(*_ITEM_COLUMNS)
    if found is None:
        table.fail(
            -1,
            f"no column is called item or name among {listing(table.columns)}. Add that header, choose a "
            "column with --column, or give a .txt file with a name on each line.",
        )
    items = []
    for row, cells in _rows(table, [found, *(name for name in table.columns if name and name != found)]):
        if not cells[0]:
            table.fail(row, f"column {found!r} is empty. Name the item, or remove the row.")
        items.append(cells[0])
    return items


def read_pairs(path: Path, encoding: str | None = None) -> list[tuple[str, str]]:
    table = read_table(path, is_header=_has(["left"], ["right"]), encoding=encoding)
    return [
        (left, right) for _, (left, right) in _rows(table, [table.require("left"), table.require("right")])
    ]


def _is_same(cell: str, item: object) -> bool:
    """Allow for what a spreadsheet does to a name such as 007 or true."""
    with contextlib.suppress(ValueError):
        if float(cell.replace(",", ".")) == float(name_of(item)):
            return True
    return not cell or loosely(cell) == loosely(item)


def _answer(question: Question, winner: str, probability: str) -> Any:
    if winner and probability:
        raise InputError("there is both a winner and a probability. Keep one.")
    if winner:
        return read_answer(question, winner)
    try:
        return float(probability.removesuffix("%").replace(",", ".")) / (100 if "%" in probability else 1)
    except ValueError:
        raise InputError(f"{probability!r:.60} is no probability. Give a number from 0 to 1.") from None


def tell_sheet(desk: Desk, path: Path, judge: str, encoding: str | None = None) -> dict[str, int]:
    """Keep all of a sheet's answers or none. Count the rows that were new, repeated and blank."""
    table = read_table(
        path, is_header=_has(_ID_COLUMNS, [*_ANSWER_COLUMNS, "probability"]), encoding=encoding
    )
    ids, winners, chances = table.find(*_ID_COLUMNS), table.find(*_ANSWER_COLUMNS), table.find("probability")
    if ids is None or not (winners or chances):
        table.fail(-1, "answers need the columns id and winner (or probability). Fill in what ask printed.")
    rows = _rows(table, [ids, winners, chances, *map(table.find, ("left", "right", "judge"))])
    counts = {"new": 0, "repeated": 0, "blank": 0}

    def work() -> None:
        for row, (number, winner, probability, left, right, name) in rows:
            try:
                question = desk.question(number.removesuffix(".0"))
                if not (_is_same(left, question.left) and _is_same(right, question.right)):
                    raise InputError(
                        f"question {question.id} has {question.left!r:.60} on the left and "
                        f"{question.right!r:.60} on the right. Check that the sheet is of this experiment."
                    )
                if winner or probability:
                    new = desk.tell(
                        question, _answer(question, winner, probability), judge_name(name) or judge
                    )
                    counts["new" if new else "repeated"] += 1
                else:
                    counts["blank"] += 1
            except InputError as error:
                table.fail(row, f"{error} No answer of this sheet was kept.")

    desk.write(work)
    return counts
