"""What a posterior reads: all that ``fit`` does, a simulated run, and a win matrix with no wins yet."""

from typing import Any

import numpy as np
import pandas as pd

from bayesrank.data.comparisons import Comparisons
from bayesrank.data.reading import read_observations
from bayesrank.data.table import cell_text
from bayesrank.errors import InputError
from bayesrank.studies.runs import Runs


def read(data: Any, reading: dict[str, Any]) -> Comparisons:
    if isinstance(data, Runs):
        if data.wins is None or len(data.wins) != 1:
            raise InputError(
                "A posterior is of one run. Simulate with keep_wins=True, and pass runs.wins[r] for run r."
            )
        data = data.wins[0]
    try:
        comparisons = read_observations(data, **reading)
    except InputError:
        if any(value is not None for value in reading.values()) or not (
            names := _items_of_blank_matrix(data)
        ):
            raise
        return Comparisons.from_codes(names, [], [], [])
    # Rows that number their items from zero mean what a win matrix does, whichever item comes up first.
    numbers = [str(number) for number in range(len(comparisons.items))]
    if not comparisons.layout.startswith("win matrix") and set(comparisons.items) == set(numbers):
        return comparisons.with_items(numbers)
    return comparisons


def _items_of_blank_matrix(data: Any) -> list[str] | None:
    if not isinstance(data, np.ndarray | pd.DataFrame | list):
        return None
    cells = np.array(data, object)
    if cells.ndim != 2 or not len(cells) == cells.shape[1] > 1 or not (pd.isna(cells) | (cells == 0)).all():
        return None
    down, across = ([cell_text(name) for name in axis] for axis in pd.DataFrame(data).axes)
    return down if sorted(down) == sorted(set(across)) else None
