import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtr

import bayesrank as br


@pytest.fixture(autouse=True)
def _only_our_own_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("ignore", br.BayesrankWarning)
        yield


@pytest.fixture(scope="session")
def awkward():
    return Path(__file__).parents[1] / "data" / "awkward"


@pytest.fixture(scope="session")
def votes():
    """Simulated comparisons of items 0, 1, 2 and so on; ``reach`` limits how far apart a pair may be."""

    def simulate(scores, rows, seed=0, model="btl", order=0.0, reach=None):
        generator, items = np.random.default_rng(seed), len(scores)
        left = generator.integers(items - (reach is not None), size=rows)
        step = generator.integers(1, (reach or items - 1) + 1, rows)
        right = (left + step) % items if reach is None else np.minimum(left + step, items - 1)
        left, right = np.where(generator.random(rows) < 0.5, [left, right], [right, left])
        chance = {"btl": expit, "thurstone": ndtr}[model](scores[left] - scores[right] + order)
        return pd.DataFrame({"left": left, "right": right, "share": 1.0 * (generator.random(rows) < chance)})

    return simulate


@pytest.fixture(scope="session")
def design_matrix():
    """A row for each comparison, and a column for each item in the order of a fit's table."""

    def build(frame, result):
        names = result.table.index.astype(int).to_numpy()
        columns = (frame[["left"]].to_numpy() == names) * 1.0 - (frame[["right"]].to_numpy() == names)
        return (
            np.column_stack([columns, frame.get("ordered", np.ones(len(frame)))])
            if result.order_effect
            else columns
        )

    return build
