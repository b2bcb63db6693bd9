"""Sample the posterior under a Normal prior: by short trajectories, and where those fail by nutpie's NUTS."""

from dataclasses import replace

import numpy as np

from bayesrank.inference import on_support
from bayesrank.inference.density import Density
from bayesrank.inference.diagnostics import Sample, diagnose, error_goal
from bayesrank.inference.hamiltonian import STATISTICS, run_chain
from bayesrank.inference.libraries import interruptible, load
from bayesrank.inference.target import Draws, Target
from bayesrank.numerics.parallel import threads, worker_count
from bayesrank.priors import Normal

MOST_ITEMS = 2000
_PAIRS_WORTH_THREADS = 2500  # with fewer, nutpie's threads mostly wait for the interpreter's lock
_INDEPENDENT = 0.4  # the least effective size that draws as good as independent show, as a share
#: Each attempt's target acceptance rate and thinning, and for NUTS its tree depth.
_ATTEMPTS = ((0.88, 1, 0), (0.92, 2, 0), (0.95, 2, 7), (0.995, 3, 8))


def _by_trajectories(
    density: Density, shape: tuple[int, int], seed: int, workers: int | None, acceptance: float, thin: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    points = np.empty((*shape, density.frame.size))
    with threads(workers) as (pool, halt):
        chains = [
            pool.submit(run_chain, density.for_thread(), acceptance, thin, rng, halt, out)
            for rng, out in zip(np.random.default_rng([seed, thin]).spawn(len(points)), points, strict=True)
        ]
        columns = np.stack([chain.result().T for chain in chains], axis=1)
    statistics = dict(zip(STATISTICS, columns, strict=True))
    return points, statistics | {"diverging": statistics["diverging"] > 0}


def _by_nuts(
    density: Density, shape: tuple[int, int], seed: int, workers: int | None, attempt: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    nutpie, size, (acceptance, thin, depth) = load("nutpie"), density.frame.size, _ATTEMPTS[attempt]
    compiled = load("nutpie.compiled_pyfunc").from_pyfunc(
        size,
        density.for_thread,
        lambda *_: lambda point: {"point": point.copy()},
        [np.dtype(float)],
        [(size,)],
        ["point"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-1, 1, size),
    )
    with interruptible():
        trace = nutpie.sample(
            compiled,
            draws=shape[1] * thin,
            tune=500,
            chains=shape[0],
            cores=worker_count(workers) if len(density.trials) >= _PAIRS_WORTH_THREADS else 1,
            seed=seed,
            target_accept=acceptance,
            maxdepth=depth,
            save_warmup=False,
            progress_bar=False,
        )
    statistics = {name: trace["sample_stats"][name].to_numpy() for name in STATISTICS[:4]}
    diverging = statistics["diverging"].reshape(*shape, thin).any(axis=-1)
    statistics = {name: values[:, ::thin] for name, values in statistics.items()} | {"diverging": diverging}
    return trace["posterior"]["point"].to_numpy()[:, ::thin].copy(), statistics


def quick_draws(
    target: Target, chains: int, draws: int, seed: int, workers: int | None, attempt: int = 0
) -> Draws:
    """One attempt, without diagnostics."""
    density, (acceptance, thin, depth) = Density.of(target), _ATTEMPTS[attempt]
    if depth:
        points, statistics = _by_nuts(density, (chains, draws), seed, workers, attempt)
    else:
        points, statistics = _by_trajectories(density, (chains, draws), seed, workers, acceptance, thin)
    name = ("NUTS" if depth else "HMC") + (f" at {acceptance:.1%} acceptance" if attempt else "")
    return replace(density.draws(target, points), sampler=name, statistics=statistics)


def sample(target: Target, chains: int, draws: int, seed: int, workers: int | None) -> Sample:
    """Try again, with slices or with smaller steps and more of them, until the diagnostics pass."""
    assert isinstance(target.prior, Normal)
    few = target.items <= on_support.MOST_ITEMS
    has_terms = target.names or target.has_own or target.panel or target.pairs.is_coupled
    for attempt in range(len(_ATTEMPTS)):
        result = diagnose(quick_draws(target, chains, draws, seed, workers, attempt))
        report = result.diagnostics
        if report.reliable and (attempt > 0 or not few or report.pair_error <= error_goal(chains, draws)):
            break
        if attempt and not few and not report.divergences and report.ess > _INDEPENDENT * chains * draws:
            break  # more draws would help, and cost less than NUTS
        if attempt and few and not (target.prior.learned or has_terms):
            return on_support.sample(target, chains, draws, seed, workers)
    return result
