"""Effective samples a second against a plain row-by-row PyMC model, and the cost of hard cases.

    python -m benchmarks.posterior [FILE]

FILE defaults to the public llmfao.csv beside the checkout, and to simulated data of its size without it.
"""

import sys
import time
from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
from scipy.special import expit

import bayesrank as br
from bayesrank.data.comparisons import Comparisons
from bayesrank.risk.exact import pair_probabilities
from benchmarks.timing import duration, print_table


def timed(call, *arguments, **options):
    start = time.perf_counter()
    return call(*arguments, **options), time.perf_counter() - start


def simulated(items, rows):
    rng = np.random.default_rng(0)
    theta, left = rng.normal(size=items), rng.integers(items, size=rows)
    right = (left + rng.integers(1, items, rows)) % items
    won = rng.random(rows) < expit(theta[left] - theta[right])
    return Comparisons.from_codes(list(map(str, range(items))), left, right, won)


def row_by_row(rows):
    """The same posterior as a textbook writes it, with PyMC's defaults."""
    with pm.Model():
        score = pm.ZeroSumNormal("score", sigma=1.5, shape=len(rows.items))
        chance = pm.math.sigmoid(score[rows.left] - score[rows.right])
        pm.Potential(
            "outcomes",
            rows.weight * (rows.share * pm.math.log(chance) + (1 - rows.share) * pm.math.log(1 - chance)),
        )
        return pm.sample(chains=4, cores=1, random_seed=0, progressbar=False)


def ours(data, *arguments):
    return br.posterior(data, *arguments, workers=1)


def speed(rows):
    table = []
    for name, sample in (("PyMC, row by row", row_by_row), ("bayesrank", lambda rows: ours(rows).trace)):
        for call in ("first", "second"):
            trace, seconds = timed(sample, rows)
            ess = float(az.ess(trace)["score"].min())
            table.append(
                {
                    "One core": name,
                    "Call": call,
                    "Time": duration(seconds),
                    "Least ESS": round(ess),
                    "ESS/s": round(ess / seconds),
                }
            )
    print_table(table)


def sizes():
    table = []
    for items, rows in ((10, 1000), (10, 1_000_000), (60, 10_000), (60, 1_000_000), (600, 10_000)):
        result, seconds = timed(ours, simulated(items, rows))
        pairs = len(result.comparisons.pairs().wins)
        table.append(
            {
                "Items": items,
                "Rows": rows,
                "Pairs": pairs,
                "Time": duration(seconds),
                "Reliable": result.reliable,
            }
        )
    print_table(table)


def hard_cases():
    rng, table = np.random.default_rng(0), []
    cases = {
        "3 items, 13 a pair": ([0, 0.5, 1], 13),
        "4 items, all tied, 5,000 a pair": ([0, 0, 0, 0], 5000),
        "4 items beyond the radius, 5,000 a pair": ([0, 4, 4, -4], 5000),
        "10 items, 10 a pair": (np.linspace(0, 2, 10), 10),
        "10 items, all tied, 5,000 a pair": (np.zeros(10), 5000),
        "10 items in a chain of ties, 5,000 a link": (np.zeros(10), 5000 * np.eye(10, k=1, dtype=int)),
    }
    ours(1 - np.eye(3), br.Support())
    for name, (theta, trials) in cases.items():
        trials = np.triu(np.broadcast_to(trials, (len(theta),) * 2), 1)
        won = rng.binomial(trials, expit(np.subtract.outer(theta, theta)))
        wins = 1.0 * (won + (trials - won).T)
        for norm in ("max", "euclidean"):
            support = br.Support(norm=norm)
            result, seconds = timed(ours, wins, support)
            row = {
                "On a support": name,
                "Norm": norm,
                "Time": duration(seconds),
                "Sampler": result.diagnostics.sampler,
            }
            row["Pair error"] = f"{result.diagnostics.pair_error:.4f}"
            if len(theta) <= 4:
                exact = pair_probabilities(wins[None], support, "btl")[0]
                row["From quadrature"] = f"{np.abs(result.pair_probabilities.to_numpy() - exact).max():.4f}"
            table.append(row)
    print_table(table)


if __name__ == "__main__":
    file = Path(
        sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[2] / "shared" / "data" / "llmfao.csv"
    )
    speed(br.read_comparisons(file) if len(sys.argv) > 1 or file.exists() else simulated(59, 8931))
    sizes()
    hard_cases()
