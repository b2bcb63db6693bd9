"""Open a file of any supported format as a ``Table``."""

import csv
import io
import itertools
import json
import os
import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from bayesrank.data.table import Table, cell_text, columns_table, records_table
from bayesrank.errors import InputError
from bayesrank.results import listing

HeaderTest = Callable[[Sequence[str]], bool]

_SEPARATORS = ",\t;|"
_HEAD_ROWS = 50
_HEAD_CHARACTERS = 1 << 17  # the csv module's limit on a cell
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_COMPRESSED = (".gz", ".bz2", ".zst")  # Arrow unpacks these by their extension


def read_table(
    path: str | os.PathLike[str],
    *,
    is_header: HeaderTest | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """Open CSV, TSV, JSON, JSON Lines, a workbook or Parquet, as the file's extension says.

    The header is the first row that ``is_header`` accepts, or else the first that is as wide as the rest;
    titles above it are passed over. ``read_table(path).text()`` is a data frame of text.
    """
    path = Path(path).expanduser()
    suffix = (path.with_suffix("") if path.suffix in _COMPRESSED else path).suffix.lower()
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    try:
        if suffix in (".parquet", ".pq"):
            table = _parquet(path)
        elif suffix in _WORKBOOKS:
            table = _workbook(path, sheet, is_header)
        elif suffix in (".json", ".jsonl", ".ndjson"):
            table = _json(read_text(path, encoding), path.name, suffix)
        else:
            table = _delimited(read_text(path, encoding), path.name, separator, is_header)
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror or error}. Check the path and the file."
        ) from None
    return replace(table, decimal=decimal) if decimal else table


def read_text(path: Path, encoding: str | None = None) -> str:
    """The text of a file that is not empty."""
    if path.suffix.lower() in (".zip", ".xz", ".7z", ".rar", ".tar", ".tgz"):
        raise InputError(f"{path.name} is an archive. Unpack it, or compress the one file with gzip.")
    content = pa.input_stream(path).read() if path.suffix in _COMPRESSED else path.read_bytes()
    remedy = "Save it as UTF-8, or give the option encoding, such as cp1252 or utf-16."
    try:
        text = content.decode(encoding or "utf-8").replace("\ufeff", "")  # joined files have several marks
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path.name}, line {line}: this is not {error.encoding} text. {remedy}") from None
    except (LookupError, TypeError):
        raise InputError(f"There is no encoding {encoding!r}. {remedy}") from None
    if "\0" in text:
        raise InputError(f"{path.name} holds zero bytes, so it is not plain text. {remedy}")
    if not text or text.isspace():
        raise InputError(f"{path.name}, line 1: the file is empty. Give it a header and at least one row.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _filled_width(cells: Sequence[str]) -> int:
    return max((position + 1 for position, cell in enumerate(cells) if cell), default=0)


def _known_header(rows: Sequence[Sequence[str]], is_header: HeaderTest | None) -> int | None:
    return next((at for at, row in enumerate(rows) if is_header and any(row) and is_header(row)), None)


def _likely_header(rows: Sequence[Sequence[str]]) -> int:
    widths = [_filled_width(row) for row in rows]
    usual = statistics.median_high([width for width in widths if width] or [0])
    # In a wide table one heading may be blank, such as that of a matrix's labels.
    fits = (
        width >= usual or sum(map(bool, row)) == usual - 1 > 2
        for width, row in zip(widths, rows, strict=True)
    )
    return next((at for at, fit in enumerate(fits) if fit), 0)


def _lacks_corner(rows: Sequence[Sequence[str]]) -> bool:
    """Whether this is a matrix as R writes it, with no heading above the names of its rows."""
    header, *body = (row for row in rows if row is rows[0] or any(row))
    fits = all(len(row) == len(header) + 1 and row[0] in header for row in body)
    return (
        fits
        and all(header)
        and len({row[0] for row in body}) == len(body) > 1
        and any(row[-1] for row in body)
    )


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line on which it starts."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        yield line, [cell.strip() for cell in cells]
        line = reader.line_num + 1


def _find_header(
    text: str, separators: str | None, is_header: HeaderTest | None
) -> tuple[str, int, list[str]]:
    """The separator, the header's line and its cells."""
    head = text[:_HEAD_CHARACTERS]
    guesses = []
    for separator in separators or [mark for mark in _SEPARATORS if mark in head] or " ":
        lines, rows = zip(*itertools.islice(_records(head, separator), _HEAD_ROWS), strict=True)
        at = _known_header(rows, is_header)
        if at is not None:
            return separator, lines[at], rows[at]
        if _lacks_corner(rows):
            return separator, lines[0], ["", *rows[0]]
        at = _likely_header(rows)
        width = len(rows[at])
        alike = Counter(map(len, rows))[width] if width > 1 else 0
        guesses.append(((alike, width), (separator, lines[at], rows[at])))
    return max(guesses, key=lambda guess: guess[0])[1]


def _delimited(text: str, source: str, separator: str | None, is_header: HeaderTest | None) -> Table:
    separator = "\t" if separator in ("tab", r"\t") else separator
    if separator is not None and (
        not isinstance(separator, str)
        or len(separator) != 1
        or not separator.isascii()
        or separator in '"\r\n'
    ):
        raise InputError(f"separator must be one character, such as ';', or 'tab', not {separator!r}.")
    separator, first_line, header = _find_header(text, separator, is_header)
    body = text.split("\n", first_line - 1)[-1]
    # A spare column takes a separator at the end of a line, and shows a cell that has no heading.
    width = len(header) + 1
    try:
        frame = pd.read_csv(
            io.BytesIO((separator.join("_" * width) + "\n" + body).encode()),
            sep=separator,
            header=None,
            dtype=_cell_types(body, separator, width),
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise _malformed(body, source, separator, first_line, width, error) from None
    cells = [frame[position].array[2:] for position in range(width)]

    def place(row: int) -> str:
        breaks = sum(
            "".join(frame[position].to_numpy()[1 : row + 2]).count("\n") for position in range(width)
        )
        return f"line {first_line + 1 + row + breaks}"

    table = columns_table(header, cells[:-1], source, place)
    if "".join(cells[-1].unique()).strip():
        table.fail(next(row for row, cell in enumerate(cells[-1]) if cell.strip()), _too_wide(separator))
    return replace(table, decimal="." if separator == "," else None, escaped=True)


def _cell_types(body: str, separator: str, width: int) -> dict[int, str]:
    """Both types keep text as it is. Categories are thrice as fast where cells repeat, and slow elsewhere."""
    lines = body[:_HEAD_CHARACTERS].split("\n") if len(body) > _HEAD_CHARACTERS else []
    columns = itertools.zip_longest(*(line.split(separator)[:width] for line in lines), range(width))
    return {
        at: "category" if 10 * len(set(cells)) < len(lines) else "object" for at, cells in enumerate(columns)
    }


def _too_wide(separator: str) -> str:
    return (
        "the row has more cells than the header. Give every column a heading, that of R's row names too, or "
        f"put double quotes around text that holds {separator!r}."
    )


def _malformed(
    body: str, source: str, separator: str, start: int, width: int, error: Exception
) -> InputError:
    line, fault = 1, "a double quote is opened and never closed. Close it or remove it."
    try:
        for line, cells in _records(body, separator):  # noqa: B007
            if len(cells) > width:
                fault = _too_wide(separator)
                break
    except csv.Error:
        return InputError(f"{source}, after line {start + line - 1}: {error}. Check the double quotes.")
    return InputError(f"{source}, line {start + line - 1}: {fault}")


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


def _json(text: str, source: str, suffix: str) -> Table:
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


def _workbook(path: Path, sheet: str | None, is_header: HeaderTest | None) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise InputError(
                    f"{path.name} has no sheet {sheet!r}. Name one of {listing(book.sheet_names)}."
                )
            names = book.sheet_names if sheet is None else [sheet]
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in names
            }
    except CalamineError as error:
        raise InputError(f"{path.name} is not a workbook ({error}). Save it again as xlsx or CSV.") from None
    heads = {
        name: [list(map(cell_text, row)) for row in rows[:_HEAD_ROWS]]
        for name, rows in sheets.items()
        if rows
    }
    known = {name: at for name, head in heads.items() if (at := _known_header(head, is_header)) is not None}
    headers = known or {name: _likely_header(head) for name, head in heads.items()}
    if not headers:
        raise InputError(f"{path.name}, row 1: the workbook is empty. Give it a header and at least one row.")
    if len(headers) > 1:
        raise InputError(f"{path.name} has the sheets {listing(headers)}. Choose one with the option sheet.")
    ((name, at),) = headers.items()
    cells = [column[1:] for column in zip(*sheets[name][at:], strict=True)]
    return columns_table(heads[name][at], cells, path.name, lambda row: f"row {at + row + 2}")


def _parquet(path: Path) -> Table:
    import pyarrow.parquet as pq

    def guarded(read: Callable[[], Any]) -> Any:
        try:
            return read()
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(
                f"{path.name} is not a Parquet file, or is damaged ({error}). Write it again."
            ) from None

    stream = pa.memory_map(str(path))
    file = guarded(lambda: pq.ParquetFile(stream))
    names = guarded(lambda: file.schema_arrow.names)
    rows = file.metadata.num_rows

    def column(position: int) -> pa.ChunkedArray:
        cells = file.read([names[position]]).column(0)
        cells.validate(full=True)
        if len(cells) != rows:
            raise pa.ArrowInvalid("its columns differ in length")
        return cells

    return replace(
        columns_table(names, [], path.name), rows=rows, cells=lambda at: guarded(lambda: column(at))
    )
