"""Data that are already in memory: frames, arrays, pairs and records."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesrank.data.comparisons import Comparisons
from bayesrank.data.matrices import matrix_comparisons, names_losers
from bayesrank.data.table import Table, cell_text, column_key, columns_table, frame_table, records_table
from bayesrank.errors import InputError


def held_data(data: Any) -> Table | Comparisons:
    if isinstance(data, Comparisons):
        return data
    if isinstance(data, pd.DataFrame):
        return _frame(data)
    if isinstance(data, pd.Series) and data.index.nlevels > 1:  # as from value_counts or groupby
        return frame_table(data.to_frame("count"))
    if hasattr(data, "collect_schema"):  # polars, whose columns are converted only when they are read
        frame = data.lazy().collect()
        table = columns_table(frame.columns, frame.get_columns())
        return replace(table, cells=lambda at: pa.chunked_array([frame.to_series(at).to_arrow()]))
    if isinstance(data, pa.Table):
        return columns_table(data.column_names, data.columns)
    if hasattr(data, "tocoo"):
        return matrix_comparisons(data)
    if isinstance(data, np.ndarray):
        if data.dtype.names:
            return frame_table(pd.DataFrame(data))
        if data.ndim == 2 and data.shape[1] == 2 and not _is_matrix(data):
            if len(data) == 2 and data.dtype.kind in "biuf":
                raise InputError(
                    "A 2 x 2 array could be a win matrix or two pairs. Make its diagonal zero, or give a "
                    "list of (winner, loser) tuples."
                )
            return columns_table(["winner", "loser"], list(np.asarray(data).T))
        if data.dtype.kind in "biuf" or not data.ndim:
            return matrix_comparisons(data)
    if isinstance(data, Mapping):
        if data and all(isinstance(key, tuple) and len(key) == 2 for key in data):
            return columns_table(
                ["winner", "loser", "count"], [*zip(*data, strict=True), list(data.values())]
            )
        if all(isinstance(cells, list | tuple | np.ndarray | pd.Series) for cells in data.values()):
            return columns_table(list(data), [list(cells) for cells in data.values()])
    elif isinstance(data, Iterable) and not isinstance(data, bytes) and not hasattr(data, "read"):
        return _sequence(list(data))
    raise InputError(
        f"Comparisons cannot be read from this {type(data).__name__}. "
        "Give a path, a data frame, (winner, loser) pairs or a win matrix."
    )


def _frame(frame: pd.DataFrame) -> Table:
    """A frame whose index repeats its columns is a win matrix, and the index becomes its first column."""
    rows, columns = frame.index.name, frame.columns.name
    if columns is not None:
        turned = names_losers(rows) or column_key(str(columns)).startswith(("winn", "chosen"))
        if (turned or names_losers(columns)) and frame.index.is_unique and frame.columns.is_unique:
            # A cross-tabulation, which has no column for an unbeaten item and no row for a winless one.
            wins, rows = frame.T if turned else frame, None
            names = wins.index.union(wins.columns, sort=False)
            frame = wins.reindex(index=names, columns=names)
    if len(frame) == len(frame.columns) > 1:
        down, across = ([cell_text(name) for name in axis] for axis in frame.axes)
        if set(down) == set(across) and (across != ["0", "1"] or _is_matrix(frame.to_numpy())):
            table = frame_table(frame.rename_axis(index=[None] * frame.index.nlevels))
            corner = "loser\\winner" if names_losers(rows) else ""
            return replace(
                table, columns=[corner, *across], cells=lambda at: table.cells(at - 1) if at else down
            )
    return frame_table(frame)


def _sequence(records: list[Any]) -> Table | Comparisons:
    rows = list | np.ndarray if len(records) == 2 else list | np.ndarray | tuple
    if len(records) > 1 and all(isinstance(row, rows) and len(row) == len(records) for row in records):
        cells = np.fromiter((cell for row in records for cell in row), object).reshape(len(records), -1)
        if _is_matrix(cells):
            return matrix_comparisons(cells.astype(float))
    return records_table(records)


def _is_matrix(cells: np.ndarray) -> bool:
    """Two pairs of numbers look like a matrix of two items, but only the matrix has an empty diagonal."""
    if cells.shape[0] != cells.shape[1]:
        return False
    numeric = cells.dtype.kind in "biuf" or all(isinstance(cell, Real) for cell in cells.flat)
    return numeric and (len(cells) != 2 or not np.nan_to_num(cells.diagonal().astype(float)).any())
