"""Formula (5) two ways. If scores come from the prior and outcomes from the model, the posterior expected
loss at stopping has the same mean as the realised loss, under any policy."""

import math

import numpy as np
import pandas as pd

from bayesrank.inference.libraries import load
from bayesrank.inference.orders import expected_kendall, kendall_under, share_above
from bayesrank.inference.sampling import quick_draws
from bayesrank.inference.target import Target
from bayesrank.numerics.parallel import progress_bar
from bayesrank.priors import Prior, Support
from bayesrank.risk import exact
from bayesrank.risk.result import Check, Claim
from bayesrank.studies.runs import Runs

CONFIRMED_RUNS = 12


def mean_and_error(values: np.ndarray) -> tuple[float, float]:
    return float(np.mean(values)), float(np.std(values, ddof=1) / math.sqrt(len(values)))


def has_quadrature(prior: Prior, items: int) -> bool:
    return isinstance(prior, Support) and items <= exact.MOST_ITEMS


def posterior_kendall(
    runs: Runs, prior: Prior, model: str, seed: int, workers: int | None, progress: bool = False
) -> np.ndarray:
    """Each run's posterior expected Kendall distance: by quadrature if possible, or else from draws."""
    wins = runs.wins
    assert wins is not None and runs.ranking is not None
    if isinstance(prior, Support) and has_quadrature(prior, wins.shape[-1]):
        tables = iter(exact.pair_probabilities(wins, prior, model, workers))
    else:
        tables = (
            share_above(quick_draws(Target.from_matrix(matrix, prior, model), 1, 200, seed + run).scores[0])
            for run, matrix in enumerate(progress_bar(wins, label="Sampling", unit="runs", show=progress))
        )
    return np.array(
        [kendall_under(above, ranking) for above, ranking in zip(tables, runs.ranking, strict=True)]
    )


def _confirm(runs: Runs, expected: np.ndarray, prior: Prior, model: str, seed: int) -> Claim:
    """PyMC's draws against the bulk posterior, in the runs with most doubt, where draws can see an error."""
    assert runs.wins is not None and runs.ranking is not None
    pymc_draws, gaps, errors = load("bayesrank.inference.model").pymc_draws, [], []
    by_quadrature = has_quadrature(prior, runs.wins.shape[-1])
    for run in np.argsort(-expected)[: CONFIRMED_RUNS if by_quadrature else 3]:
        target = Target.from_matrix(runs.wins[run], prior, model)
        bulk, bulk_error = expected[run], 0.0
        if not by_quadrature:
            # Fresh draws, because the largest of many estimates is too large by luck.
            bulk, bulk_error = expected_kendall(
                quick_draws(target, 2, 1000, seed + int(run)).scores, runs.ranking[run]
            )
        drawn, error = expected_kendall(pymc_draws(target, 2, 500, seed + int(run)).scores, runs.ranking[run])
        gaps.append(drawn - bulk)
        errors.append(math.hypot(max(error, math.sqrt(bulk / 1000)), bulk_error))
    name = f"PyMC - {'quadrature' if by_quadrature else 'sampler'} in {len(gaps)} runs"
    return Claim(name, float(np.mean(gaps)), math.hypot(*errors) / len(gaps), 0.0, 0.0)


def check_formula(
    runs: Runs, cost: float, prior: Prior, model: str, seed: int, workers: int | None, progress: bool
) -> Check:
    expected = posterior_kendall(runs, prior, model, seed, workers, progress)
    realised, spent = runs.table["kendall"].to_numpy(), cost * runs.table["comparisons"].to_numpy()
    difference, error = mean_and_error(realised - expected)
    # Where errors are too rare to be seen the sample variance misses them; a whole number's does not.
    error = max(error, math.sqrt(np.mean(expected % 1 * (1 - expected % 1)) / len(expected)))
    # A count this small is far from normal, so one chance error must not be enough to fail.
    error = max(error, 0.5 / len(expected))
    numbers = pd.DataFrame(
        [
            (form, *mean_and_error(kendall + spent), *mean_and_error(kendall), len(spent))
            for form, kendall in (("realised", realised), ("posterior", expected))
        ],
        columns=["form", "risk", "risk_error", "kendall", "kendall_error", "runs"],
    )
    claims = [
        Claim("realised risk - posterior risk", difference, error, 0.0, 0.0),
        _confirm(runs, expected, prior, model, seed),
    ]
    return Check(claims, numbers)
