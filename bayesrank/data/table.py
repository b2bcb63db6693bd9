"""Rows and columns from any source, read as text or numbers only when a column is asked for."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesrank.errors import InputError
from bayesrank.results import from_spreadsheet_safe, listing, printable

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "-"})
ERROR_MARK = " (spreadsheet error)"  # ends the text of such a cell, which is then no number and no blank
_TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y"), "1"),
    **dict.fromkeys(("false", "f", "no", "n"), "0"),
}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_LONG_COLUMN = 200_000
_GROUPED = r"[+-]?[1-9]\d{{0,2}}({}\d{{3}})+"


class Labels(NamedTuple):
    """A column of text: row r holds ``names[codes[r]]``. The names are distinct; an empty cell is ``""``."""

    codes: np.ndarray
    names: list[str]

    def take(self, rows: np.ndarray) -> "Labels":
        return Labels(self.codes[rows], self.names)

    def holds(self, name: str) -> np.ndarray:
        """Which rows hold the name."""
        return self.codes == (self.names.index(name) if name in self.names else -1)

    def cell(self, row: int) -> str:
        return self.names[self.codes[row]]

    def cells(self) -> np.ndarray:
        return np.array(self.names, dtype=object)[self.codes]


@functools.lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """What is left of a column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def several(names: Any) -> list[str]:
    """An option that takes one name or many, as a list of text."""
    single = isinstance(names, str) or not hasattr(names, "__iter__")
    return [cell_text(name) for name in ([names] if single else names)]


def cell_text(cell: Any) -> str:
    """A cell as its user would type it: 7.0 is ``7``, and a missing value is empty."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace").strip()
    if pd.isna(cell) is True:
        return ""
    return str(int(cell) if isinstance(cell, float | np.floating) and cell.is_integer() else cell)


def _factorised(cells: Any) -> tuple[np.ndarray, list[Any]]:
    if isinstance(cells, pd.arrays.ArrowExtensionArray):
        cells = cells.__arrow_array__()
    if isinstance(cells, pa.ChunkedArray):
        kind, whole = cells.type, cells.num_chunks == 1
        if kind.num_fields or not len(cells):
            return _factorised(cells.to_pylist())
        if pa.types.is_dictionary(kind):  # whose entries may be unused, or repeat
            joined = cells.combine_chunks()
            used = joined.indices.dictionary_encode("encode")
            codes, values = _factorised(pa.chunked_array([joined.dictionary.take(used.dictionary)]))
            rows = used.indices.to_numpy()
            return rows if len(values) == len(codes) else codes[rows], values
        if len(cells) >= _LONG_COLUMN and kind in (pa.string(), pa.large_string()):
            from bayesrank.data.interning import interned

            if (found := interned(cells.fill_null("") if cells.null_count else cells)) is not None:
                return found
        encoded = (cells.chunk(0) if whole else cells).dictionary_encode("encode")
        encoded = encoded if whole else encoded.combine_chunks()
        return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
    if isinstance(cells, list | tuple):
        cells = np.fromiter(cells, object, len(cells))
    if isinstance(cells, pd.arrays.NumpyExtensionArray):
        cells = np.asarray(cells)  # which is factorised without a separate search for missing values
    try:
        codes, distinct = pd.factorize(cells)
        # A hash table takes TRUE for 1, and FALSE for 0.
        is_mixed = cells.dtype == object and {0, 1} & set(distinct) and bool in set(map(type, cells))
    except TypeError:  # lists or objects in the cells
        is_mixed = True
    if is_mixed:
        codes, distinct = pd.factorize(np.array([cell_text(cell) for cell in cells], object))
    if (codes < 0).any():
        return np.where(codes < 0, len(distinct), codes), [*distinct.tolist(), ""]
    return codes, distinct.tolist()


@dataclass(frozen=True)
class Table:
    """``place(row)`` says where a row stands in the source, such as ``line 7``, for messages.

    ``decimal`` is the decimal mark of numbers stored as text, or None if the numbers must show it.
    ``may_be_cut(row)`` says whether a row of a text file or workbook may lack its last cells.
    """

    source: str
    columns: Sequence[str]
    rows: int
    cells: Callable[[int], Any]
    place: Callable[[int], str]
    decimal: str | None = "."
    escaped: bool = False
    may_be_cut: Callable[[int], bool] | None = None

    def find(self, *names: str) -> str | None:
        """The column with the first of these names that occurs, in any case and punctuation."""
        for name in names:
            found = [column for column in self.columns if column == name] or [
                column for column in self.columns if column_key(column) == column_key(name) != ""
            ]
            if len(found) > 1:
                self.require_one(name)
            if found:
                return found[0]
        return None

    def require_one(self, column: str) -> None:
        """Refuse a column whose name occurs again, perhaps in another case."""
        if (count := sum(column_key(other) == column_key(column) for other in self.columns)) > 1:
            self.fail(-1, f"{count} columns are called {column!r}. Rename all but one.")

    def require(self, name: str) -> str:
        column = self.find(str(name))
        if column is None:
            raise InputError(
                f"{self.source}, {self.place(-1)}: there is no column {name!r}. "
                f"Name one of {listing(self.columns, 20)}."
            )
        return column

    def fail(self, row: int | np.integer, fault: str) -> NoReturn:
        raise InputError(f"{self.source}, {self.place(int(row))}: {fault}")

    def labels(self, column: str) -> Labels:
        """The column as text, exactly as typed apart from outer spaces."""
        cells = self.cells(self.columns.index(column))
        try:
            codes, values = _factorised(cells)
            names = [value.strip() if type(value) is str else cell_text(value) for value in values]
            "".join(names).encode()
        except UnicodeEncodeError:
            row = next(row for row, cell in enumerate(cells) if re.search("[\ud800-\udfff]", cell_text(cell)))
            self.fail(row, f"column {column!r} holds half a character (a lone surrogate). Correct it.")
        if self.escaped:
            names = [from_spreadsheet_safe(name) for name in names]
        if names != values and len(set(names)) < len(names):
            merged, distinct = pd.factorize(np.array(names, object))
            codes, names = merged[codes], distinct.tolist()
        return Labels(codes.astype(np.int32, copy=False), names)

    def codes(self, column: str) -> np.ndarray:
        """Equal for equal cells, and -1 for empty ones. Quicker than ``labels`` on many distinct numbers."""
        cells = self.cells(self.columns.index(column))
        if getattr(getattr(cells, "dtype", None), "kind", "O") in "iuf":
            return pd.factorize(cells)[0]
        labels = self.labels(column)
        return np.where(labels.holds(""), -1, labels.codes)

    def numbers(self, column: str) -> np.ndarray:
        """The column as floats: NaN where it is empty, and infinity where it holds no finite number."""
        cells = self.cells(self.columns.index(column))
        if isinstance(cells, pa.ChunkedArray) and pa.types.is_primitive(cells.type):
            cells = cells.to_numpy()
        if getattr(getattr(cells, "dtype", None), "kind", "O") in "biuf":
            return pd.Series(cells).to_numpy(float, na_value=np.nan, copy=True)
        labels = self.labels(column)
        texts = [_TRUTH.get(text, text) for text in (name.casefold() for name in labels.names)]
        if self._decimal_mark(column, labels) == ",":
            texts = [text.translate({44: ".", 46: ","}) for text in texts]
        return np.array([_number(text) for text in texts], float)[labels.codes]

    def _decimal_mark(self, column: str, labels: Labels) -> str:
        if self.decimal is not None:
            return self.decimal
        marked = [name for name in labels.names if re.fullmatch(r"[+-]?\d*[.,][\d.,]+([eE].*)?", name)]
        for name in marked:
            if not re.fullmatch(_GROUPED.format("[.,]"), name):
                return "," if name.rfind(",") > name.rfind(".") else "."
        if marked:
            self.fail(
                labels.holds(marked[0]).argmax(),
                f"{marked[0]!r} in column {column!r} could have decimals or thousands. "
                "Give the decimal mark with the option decimal.",
            )
        return "."

    def text(self) -> pd.DataFrame:
        """Every named column as text, without the empty rows. The index is what ``place`` takes."""
        frame = pd.DataFrame({name: self.labels(self.require(name)).cells() for name in self.columns if name})
        return frame[(frame != "").any(axis=1)]


def _number(text: str) -> float:
    if _NUMBER.fullmatch(text):
        return float(text)
    if text in MISSING:
        return np.nan
    if re.fullmatch(_GROUPED.format("[, '\xa0\u202f]") + r"\.\d+|" + _GROUPED.format("[ '\xa0\u202f]"), text):
        return float(re.sub(r"[^\d.+-]", "", text))
    return float(re.sub(",", "", text)) if re.fullmatch(_GROUPED.format(","), text) else np.inf


def _row_number(row: int) -> str:
    return "header" if row < 0 else f"row {row + 1}"


def frame_table(frame: pd.DataFrame, source: str = "The data") -> Table:
    names = frame.columns.tolist()
    if any(levels := frame.index.names) and not set(levels) & set(names):
        return frame_table(frame.reset_index(allow_duplicates=True), source)

    def cells(position: int) -> Any:
        return (frame[names[position]] if frame.columns.is_unique else frame.iloc[:, position]).array

    def place(row: int) -> str:
        return "header" if row < 0 else f"the row at index {frame.index[row]}"

    return Table(source, [cell_text(name) for name in names], len(frame), cells, place)


def columns_table(
    columns: Sequence[Any],
    cells: Sequence[Any],
    source: str = "The data",
    place: Callable[[int], str] = _row_number,
) -> Table:
    """A table from one sequence of cells for each column."""
    lengths = {len(column) for column in cells}
    if len(lengths) > 1:
        raise InputError(f"{source} has columns of {min(lengths)} to {max(lengths)} rows. Make them equal.")
    return Table(
        source, [cell_text(name) for name in columns], max(lengths, default=0), cells.__getitem__, place
    )


def records_table(
    records: Sequence[Any], source: str = "The data", place: Callable[[int], str] = _row_number
) -> Table:
    """A table from dictionaries, or from (winner, loser) pairs."""
    kinds = set(map(type, records))
    if records and all(issubclass(kind, dict) for kind in kinds):
        keys = list(dict.fromkeys(key for shape in dict.fromkeys(map(tuple, records)) for key in shape))
        return Table(
            source,
            [cell_text(key) for key in keys],
            len(records),
            lambda position: [record.get(keys[position]) for record in records],
            place,
        )
    if len(kinds) == 1 and hasattr(records[0], "_fields"):
        return columns_table(records[0]._fields, list(zip(*records, strict=False)), source, place)
    if not (kinds <= {tuple, list} and set(map(len, records)) <= {2}):
        for row, record in enumerate(records):
            if not isinstance(record, tuple | list | np.ndarray) or len(record) != 2:
                raise InputError(
                    f"{source}, {place(row)}: {printable(str(record)[:60])} is no (winner, loser) pair. "
                    "Give only such pairs, or only records with named fields."
                )
    sides = [[record[side] for record in records] for side in (0, 1)]
    return columns_table(["winner", "loser"], sides, source, place)
