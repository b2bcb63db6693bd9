"""Choose the sampler that suits the prior."""

from types import ModuleType

from bayesrank.errors import InputError
from bayesrank.inference import on_support, under_normal
from bayesrank.inference.diagnostics import Sample, diagnose
from bayesrank.inference.libraries import load
from bayesrank.inference.target import Draws, Target
from bayesrank.priors import Prior, Support

SAMPLERS = ("auto", "pymc")


def _sampler(prior: Prior) -> ModuleType:
    return on_support if isinstance(prior, Support) else under_normal


def require_within_limits(prior: Prior, items: int) -> None:
    if items > (most := _sampler(prior).MOST_ITEMS):
        remedy = "Use the Normal prior." if isinstance(prior, Support) else "Use fit, which scales further."
        raise InputError(f"The posterior under {prior} takes at most {most:,} items, not {items:,}. {remedy}")
    if isinstance(prior, Support):
        prior.require_room(items)


def quick_draws(target: Target, chains: int, draws: int, seed: int) -> Draws:
    """One attempt on one thread, without diagnostics."""
    return _sampler(target.prior).quick_draws(target, chains, draws, seed, 1)


def sample(
    target: Target, chains: int, draws: int, seed: int, workers: int | None, sampler: str = "auto"
) -> Sample:
    """Diagnosed draws. If PyMC's own are asked for and prove unreliable, the other samplers take over."""
    if sampler == "pymc":
        scouts = (
            on_support.scouts(target, chains, seed, workers) if isinstance(target.prior, Support) else None
        )
        starts = None if scouts is None else scouts[:chains, -1]
        draws_of_pymc = load("bayesrank.inference.model").pymc_draws(target, chains, draws, seed, starts)
        result = diagnose(draws_of_pymc, scouts)
        if result.diagnostics.reliable:
            return result
    return _sampler(target.prior).sample(target, chains, draws, seed, workers)
