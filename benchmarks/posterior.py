"""Effective samples a second beside the quickest peers, and the cost of hard cases.

python -m benchmarks.posterior [speed] [sizes] [hard_cases]
"""

import time
import warnings
from importlib.util import find_spec

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import xarray
from scipy.special import expit

import bayesrank as br
from bayesrank.data.comparisons import Comparisons
from bayesrank.risk.exact import pair_probabilities
from benchmarks.timing import duration, print_table, run_sections

CHAINS, DRAWS, WARM_UP = 4, 1000, 300


def timed(call, *arguments, **options):
    start = time.process_time()
    return call(*arguments, **options), time.process_time() - start


def simulated(items, rows):
    rng = np.random.default_rng(0)
    theta, left = rng.normal(size=items), rng.integers(items, size=rows)
    right = (left + rng.integers(1, items, rows)) % items
    won = rng.random(rows) < expit(theta[left] - theta[right])
    return Comparisons.from_codes(list(map(str, range(items))), left, right, won)


def by_nutpie(rows):
    """Each sampler is compiled here, untimed, and gives a function that draws chain x draw x item."""
    pairs = rows.pairs()
    with pm.Model() as model:
        score = pm.ZeroSumNormal("score", pm.Exponential("scale", scale=2.5), shape=pairs.items)
        gaps = score[pairs.first.astype(int)] - score[pairs.second.astype(int)]
        pm.Binomial("wins", pairs.trials.astype(int), logit_p=gaps, observed=pairs.wins.astype(int))
    compiled = nutpie.compile_pymc_model(model)
    options = {
        "draws": DRAWS,
        "tune": WARM_UP,
        "chains": CHAINS,
        "cores": 1,
        "seed": 0,
        "progress_bar": False,
    }
    return lambda: nutpie.sample(compiled, **options)["posterior"]["score"].to_numpy()


def by_numpyro(rows):
    import jax
    import numpyro
    from numpyro import distributions, infer

    pairs = rows.pairs()
    wins, losses = pairs.wins.astype("f"), pairs.losses.astype("f")

    def model():
        scale = numpyro.sample("scale", distributions.Exponential(1 / 2.5))
        score = numpyro.sample("score", distributions.ZeroSumNormal(scale, (pairs.items,)))
        gaps = score[pairs.first] - score[pairs.second]
        numpyro.factor("wins", -((wins + losses) * jax.nn.softplus(-gaps) + losses * gaps).sum())

    def chain(key):
        mcmc = infer.MCMC(infer.NUTS(model), num_warmup=WARM_UP, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key)
        return mcmc.get_samples()["score"]

    keys = jax.random.split(jax.random.PRNGKey(0), CHAINS)
    compiled = jax.jit(chain).lower(keys[0]).compile()
    return lambda: np.array([compiled(key) for key in keys])


def by_bayesrank(rows):
    ours(simulated(300, 6000))
    return lambda: ours(rows, chains=CHAINS, draws=DRAWS).draws.to_numpy().reshape(CHAINS, DRAWS, -1)


def ours(data, *arguments, **options):
    return br.posterior(data, *arguments, workers=1, **options)


def speed():
    """The same posterior from each sampler. Only bayesrank's time includes its diagnostics."""
    samplers = {"bayesrank": by_bayesrank, "nutpie, PyMC model of pair totals": by_nutpie}
    samplers |= {"numpyro, float32": by_numpyro} if find_spec("numpyro") else {}
    for items in (300, 2000):
        rows, first, table = simulated(items, 20 * items), None, []
        for name, prepare in samplers.items():
            scores, seconds = timed(prepare(rows))
            ess = az.ess(xarray.Dataset({"x": (("chain", "draw", "item"), scores)}))["x"].to_numpy()
            mean, variance = scores.mean(axis=(0, 1)), scores.var(axis=(0, 1)) / ess
            first = first or (mean, variance)
            apart = np.sqrt(np.mean((mean - first[0]) ** 2 / (variance + first[1])))
            table.append(
                {
                    "Sampler": name,
                    "Items": items,
                    "CPU time": duration(seconds),
                    "Least ESS": round(ess.min()),
                    "ESS/s": round(ess.min() / seconds),
                    "Means apart, in errors": f"{apart:.2f}" if apart else "",
                }
            )
        print_table(table)


def sizes():
    """The cost follows the pairs and not the rows."""
    ours(simulated(10, 1000))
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
    """On a support."""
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
    warnings.simplefilter("ignore")
    run_sections(speed, sizes, hard_cases)
