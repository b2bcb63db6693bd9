"""Open a file of any supported format as a ``Table``."""

import csv
import io
import itertools
import os
import statistics
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from bayesrank.data.json_tables import json_table
from bayesrank.data.table import Table, cell_text, columns_table
from bayesrank.errors import InputError
from bayesrank.results import listing

HeaderTest = Callable[[Sequence[str]], bool]

_SEPARATORS = ",\t;|"
_HEAD_ROWS = 50
_HEAD_CHARACTERS = 1 << 17  # the csv module's limit on a cell
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_COMPRESSED = (".gz", ".bz2", ".zst")  # Arrow unpacks these by their extension


def file_kind(path: Path) -> str:
    """Its extension, under any compression."""
    return (path.with_suffix("") if path.suffix in _COMPRESSED else path).suffix.lower()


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
    suffix = file_kind(path)
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    with readable(path):
        if suffix in (".parquet", ".pq"):
            table = _parquet(path)
        elif suffix in _WORKBOOKS:
            table = _workbook(path, sheet, is_header)
        elif suffix in (".json", ".jsonl", ".ndjson"):
            table = json_table(read_text(path, encoding), path.name, suffix)
        else:
            table = _delimited(read_text(path, encoding), path.name, separator, is_header)
    return replace(table, decimal=decimal) if decimal else table


@contextmanager
def readable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror or error}. Check the path and the file."
        ) from None


def read_text(path: Path, encoding: str | None = None) -> str:
    """The text of a file that is not empty."""
    if path.suffix.lower() in (".zip", ".xz", ".7z", ".rar", ".tar", ".tgz"):
        raise InputError(f"{path.name} is an archive. Unpack it, or compress the one file with gzip.")
    content = pa.input_stream(path).read() if path.suffix in _COMPRESSED else path.read_bytes()
    remedy = "Save it as UTF-8, or give the option encoding, such as cp1252."
    encoding = encoding or ("utf-16" if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8")
    try:
        text = content.decode(encoding).replace("\ufeff", "")  # joined files have several marks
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
    # A spare column takes a separator at the end of a line, and shows a cell that has no heading. A first
    # row of text keeps each column text if all is read at once, which is twice as fast as naming the type.
    width = len(header) + 1
    try:
        frame = pd.read_csv(
            io.BytesIO((separator.join("_" * width) + "\n" + body).encode()),
            sep=separator,
            header=None,
            low_memory=False,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise _malformed(body, source, separator, first_line, width, error) from None
    cells = [frame[position].array[2:] for position in range(width)]

    def place(row: int) -> str:
        breaks = sum(
            "".join(frame[position].array[1 : row + 2].tolist()).count("\n") for position in range(width)
        )
        return f"line {first_line + 1 + row + breaks}"

    table = columns_table(header, cells[:-1], source, place)
    if "".join(cells[-1].unique()).strip():
        table.fail(next(row for row, cell in enumerate(cells[-1]) if cell.strip()), _too_wide(separator))

    def may_be_cut(row: int) -> bool:
        return len(next(itertools.islice(_records(body, separator), row + 1, None))[1]) < len(header)

    return replace(table, decimal="." if separator == "," else None, escaped=True, may_be_cut=may_be_cut)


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


def _workbook(path: Path, sheet: str | None, is_header: HeaderTest | None) -> Table:
    from bayesrank.data.workbooks import read_sheets

    sheets = read_sheets(path, sheet)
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
    table = columns_table(heads[name][at], cells, path.name, lambda row: f"row {at + row + 2}")
    return replace(table, may_be_cut=lambda row: True)  # a workbook does not say where a row ends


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
    # Text is stored as codes and a dictionary, and is wanted in just that form.
    file = guarded(
        lambda: pq.ParquetFile(stream, read_dictionary=range(pq.read_metadata(stream).num_columns))
    )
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
