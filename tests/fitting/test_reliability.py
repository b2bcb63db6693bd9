"""The reliability of fixed designs against the true squared correlation."""

import numpy as np
import pandas as pd
import pytest

import bayesrank as br
from benchmarks.coverage import assessed, mean_and_error, true_scores

pytestmark = pytest.mark.filterwarnings("ignore::bayesrank.BayesrankWarning")


def random_pairs(scores, count, margin, generator):
    """The judge calls a tie when the two items seem to be within the margin."""
    left = generator.integers(len(scores), size=count)
    right = (left + generator.integers(1, len(scores), count)) % len(scores)
    seen = scores[left] - scores[right] + generator.logistic(size=count)
    winner = np.select([seen > margin, seen < -margin], ["left", "right"], "tie")
    return pd.DataFrame({"left": left, "right": right, "winner": winner})


@pytest.mark.parametrize(
    ("items", "count", "sd", "margin", "runs"),
    [(6, 30, 1, 0, 200), (30, 90, 1.5, 0, 30), (60, 1200, 0.4, 0.6, 20)],
    ids=["few items", "few comparisons", "ties"],
)
def test_the_reliability_is_true_on_average(items, count, sd, margin, runs):
    generator, errors = np.random.default_rng(0), []
    for _ in range(runs):
        scores = true_scores(items, sd, "normal", generator)
        _, reliability, true = assessed(br.fit(random_pairs(scores, count, margin, generator)), scores)
        errors.append(reliability - true)
    mean, error = mean_and_error(errors)
    assert abs(mean) < 0.03 + 2 * error


def test_ties_among_coin_flips_make_no_order():
    generator = np.random.default_rng(0)
    fits = [br.fit(random_pairs(np.zeros(20), 200, 1.5, generator)) for _ in range(60)]
    assert sum("No order has been found" in fit.headline() for fit in fits) >= 57
