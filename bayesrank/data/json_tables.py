"""JSON and JSON Lines, in the shapes that people and pandas write, as a ``Table``."""

import json
import re
from typing import Any

from bayesrank.data.table import Table, columns_table, records_table
from bayesrank.errors import InputError


def _parsed(text: str, source: str, first_line: int = 1) -> Any:
    try:
        # Numbers stay text, so that an item called 1.10 is not 1.1.
        return json.loads(text, parse_float=str, parse_int=str, parse_constant=str)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(
            f"{source}, line {line}: this is not JSON ({error.msg}). Correct the line."
        ) from None
    except RecursionError:
        raise InputError(f"{source} is nested too deeply. Give a list of flat records.") from None


def _json_lines(text: str, source: str) -> Table:
    lines = text.split("\n")
    numbers = [number for number, line in enumerate(lines, 1) if line and not line.isspace()]
    try:
        records = _parsed(f"[{','.join([lines[number - 1] for number in numbers])}]", source)
    except InputError:
        records = []
    if len(records) != len(numbers):  # line by line is slower, and finds the fault
        records = [_parsed(lines[number - 1], source, number) for number in numbers]
    return records_table(records, source, lambda row: f"line {numbers[max(row, 0)]}")


def json_table(text: str, source: str, suffix: str) -> Table:
    """Either extension is used for either form: a record on each line, or one document."""
    if re.match(r"\s*\{.*\}\s*\n\s*\S", text) or (suffix != ".json" and not re.match(r"\s*\[\s*[\[{]", text)):
        return _json_lines(text, source)

    def record(row: int) -> str:
        return f"record {max(row, 0) + 1}"

    document = _parsed(text, source)
    if not isinstance(document, dict):
        return records_table(document if isinstance(document, list) else [document], source, record)
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        names = list(map(str, document["columns"]))
        rows = [
            dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in document["data"]
        ]
        return records_table(rows, source, record)
    lists = [value for value in document.values() if isinstance(value, list)]
    nested = [value for value in lists if value and isinstance(value[0], dict | list)]
    if len(nested) == 1:
        return records_table(nested[0], source, record)
    if len(lists) == len(document):
        return columns_table(list(document), lists, source, record)
    if all(isinstance(value, dict) for value in document.values()):
        # Column by column with the rows' labels as keys, as pandas writes it.
        labels = list(dict.fromkeys(key for column in document.values() for key in column))
        cells = [[column.get(label) for label in labels] for column in document.values()]
        return columns_table(list(document), cells, source, record)
    return records_table([document], source, record)
