"""Simulation-based calibration (Talts et al. 2018): the truth must rank uniformly among the draws."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.stats import chisquare

from bayesrank.arguments import model_code, whole_number
from bayesrank.inference.sampling import quick_draws, require_within_limits
from bayesrank.inference.target import Target
from bayesrank.numerics.parallel import progress_bar
from bayesrank.policies.policy import Policy
from bayesrank.policies.rules import Budget, Uniform
from bayesrank.priors import DEFAULT_PRIOR, Normal, Prior, checked_prior
from bayesrank.results import Result, listing
from bayesrank.studies.judges import Judges
from bayesrank.studies.simulation import simulate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KEPT, _THIN, _BINS = 99, 4, 10
_LEVEL = 0.001  # the chance that a correct posterior fails
_MOST_SCORES = 10  # that are watched one by one


@dataclass(frozen=True, repr=False, eq=False)
class Calibration(Result):
    """``ranks`` has, for each run and quantity, how many of 99 draws lie below the truth. ``table`` has each
    quantity's chi-square test of uniform ranks, and how often its central 90% interval held the truth."""

    ranks: pd.DataFrame
    table: pd.DataFrame

    @property
    def passed(self) -> bool:
        return bool(self.table["passed"].all())

    def headline(self) -> str:
        if self.passed:
            return f"The posterior is calibrated in {len(self.ranks):,} simulated data sets."
        failed = listing(self.table.index[~self.table["passed"]])
        return f"The posterior is not calibrated: the truth does not rank uniformly in {failed}."

    def notes(self) -> list[str]:
        chance = f"A correct posterior fails once in {1 / _LEVEL:,.0f} calls. Confirm with another seed."
        return [] if self.passed else [chance]

    def plot_ranks(self, ax: "Axes | None" = None) -> "Axes":
        """How far each quantity's distribution of ranks is from uniform, within a 95% band."""
        from bayesrank.figures.posterior import plot_calibration

        return plot_calibration(self.ranks, _KEPT + 1, ax)


def _quantities(target: Target, scores: np.ndarray, scale: np.ndarray | None) -> dict[str, np.ndarray]:
    """What is watched. The log-likelihood exposes a posterior that ignores the data (Modrak et al. 2023)."""
    shown = range(1, min(target.items, _MOST_SCORES + 1))
    watched = {f"score {item} - score 0": scores[:, item] - scores[:, 0] for item in shown}
    watched |= {"spread": scores.std(axis=1), "log-likelihood": target.log_likelihood(scores)}
    return watched if scale is None else watched | {"scale": scale}


def calibrate(
    prior: Prior | None = None,
    items: int = 3,
    model: str = "btl",
    *,
    comparisons: int = 40,
    replications: int = 200,
    policy: Policy | None = None,
    truth: Prior | None = None,
    judges: Judges | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = False,
) -> Calibration:
    """Draw scores from the prior, data from the model, and rank the true scores among the posterior's draws.

    The data are ``comparisons`` of uniform pairs, or whatever ``policy`` asks. To see what a wrong belief
    does, draw the scores from another prior, ``truth``, or the outcomes from other ``judges``.
    """
    prior = DEFAULT_PRIOR if prior is None else checked_prior(prior)
    truth = prior if truth is None else checked_prior(truth)
    model_code(model)
    require_within_limits(prior, whole_number("items", items, 2))
    replications = whole_number("replications", replications, 5 * _BINS, 1_000_000)
    if policy is None:
        policy = Policy(Uniform(), Budget(whole_number("comparisons", comparisons, 1)), model=model)
    runs = simulate(
        policy,
        truth,
        items,
        replications,
        seed,
        workers,
        judges=Judges(model) if judges is None else judges,
        keep_wins=True,
    )
    assert runs.wins is not None and runs.truth is not None
    true_scales = truth.sample_scales(replications, seed) if isinstance(truth, Normal) else None
    rng, rows = np.random.default_rng(seed), []
    for run in progress_bar(range(replications), label="Calibrating", unit="runs", show=progress):
        target = Target.from_matrix(runs.wins[run], prior, model)
        draws = quick_draws(target, 1, _KEPT * _THIN, int(rng.integers(2**62)))
        scale = None
        if draws.scale is not None and true_scales is not None:
            scale = np.append(true_scales[run], draws.scale[0, ::_THIN])
        watched = _quantities(target, np.vstack([runs.truth[run], draws.scores[0, ::_THIN]]), scale)
        rows.append({name: (values[1:] < values[0]).sum() for name, values in watched.items()})
    ranks = pd.DataFrame(rows)
    bins = ranks * _BINS // (_KEPT + 1)
    p_values = np.array([chisquare(np.bincount(bins[name], minlength=_BINS)).pvalue for name in ranks])
    coverage = ((ranks >= 5) & (ranks <= _KEPT - 5)).mean()
    columns = {
        "coverage_90": coverage,
        "error": np.sqrt(coverage * (1 - coverage) / replications),
        "p_value": p_values,
        "passed": p_values > _LEVEL / len(p_values),
    }
    return Calibration(ranks, pd.DataFrame(columns).rename_axis("quantity"))
