"""From the design that ``fit`` makes of the data to the target of a sampler."""

import numpy as np
from scipy.special import logsumexp

from bayesrank.data.comparisons import Comparisons
from bayesrank.fitting.design import Design
from bayesrank.inference.outcomes import Duels, outcomes_of
from bayesrank.inference.target import JUDGE_TAILS, Panel, Target
from bayesrank.model.judges import GRID, Judges
from bayesrank.model.pairs import Pairs
from bayesrank.model.terms import TIE
from bayesrank.model.ties import with_threshold
from bayesrank.priors import Normal, NormalByItem, Prior

_TYPICAL = 0.25  # the distance from the median judge's reliability
_SPREADS = np.geomspace(0.1, 0.5, 8)


def target_of(
    comparisons: Comparisons, model: int, design: Design, prior: Prior | NormalByItem, dispersion: float
) -> Target:
    pairs, threshold, by_item = design.pairs, TIE in design.names, None
    if isinstance(prior, NormalByItem):
        by_item, prior = prior.over(comparisons.items), prior.common
    loadings = design.loadings if design.loadings is not None and design.loadings.any() else None
    if loadings is not None:
        pairs = pairs._replace(covariates=pairs.covariates * ~loadings.any(axis=0))
    by_row = comparisons.unsummed(bool(design.names)) if design.summed else pairs
    covariates = by_row.covariates[: len(comparisons), : len(design.names) - threshold]

    judge, judges, known = np.zeros(len(comparisons), int), (), comparisons.known_judges()
    if design.judges and known is not None:
        labels = comparisons.labels["judge"]
        judge = np.where(known, known.cumsum() - 1, known.sum())[labels.codes]
        judges = tuple(np.array(labels.names, object)[known])
    outcomes = outcomes_of(comparisons, covariates, judge)
    if isinstance(outcomes, Duels) and not design.summed:
        # Samplers read the rows thousands of times, so those that are alike are worth finding.
        left, right, covariates, judge, wins, ties, trials = outcomes.totals()
        pairs = Pairs(pairs.items, left, right, np.ascontiguousarray(covariates), wins, trials - wins)
        pairs = with_threshold(pairs, ties) if threshold else pairs
    panel = None
    if design.judges and known is not None:
        panel = _panel(design.judges, known, np.resize(judge, len(pairs.wins)), pairs.trials)
        pairs = pairs.weighed(np.append(panel.fitted, 1)[panel.judge])
    power = 1 / dispersion if isinstance(prior, Normal) and prior.learned else 1.0
    terms = tuple(design.names), design.units, loadings, by_item, panel, judges, power
    return Target(model, pairs.repeated(power), prior, outcomes, *terms)


def _panel(judges: Judges, known: np.ndarray, judge: np.ndarray, trials: np.ndarray) -> Panel:
    """The spread is the likeliest by ``fit``'s curves."""
    fitted, curves = judges.reliability[known], judges.curves[known]
    off = np.abs(fitted - 1)
    typical = np.bincount(judge, trials)[: len(fitted)] * (off <= max(_TYPICAL, off.min()))
    typical /= typical.sum()
    level = float(typical @ fitted)
    priors = -(JUDGE_TAILS + 1) / 2 * np.log1p(((GRID - level) / _SPREADS[:, None]) ** 2 / JUDGE_TAILS)
    evidence = [(logsumexp(curves + prior, axis=1) - logsumexp(prior)).sum() for prior in priors]
    return Panel(judge, fitted, typical, level, float(_SPREADS[np.argmax(evidence)]))
