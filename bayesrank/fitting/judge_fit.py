"""Find judges who are at odds with the rest.

A judge is flagged who differs from the others significantly, and follows the consensus less than half as
closely as expected. In the consensus no judge outweighs the median one, so the busiest cannot set it.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit, logit, ndtr

from bayesrank.data.table import Labels
from bayesrank.fitting.estimate import Estimate, estimate
from bayesrank.model.links import chances
from bayesrank.results import listing

_BUSY_SHARE = 0.25


def p_text(p_value: float) -> str:
    return f"p = {p_value:.1g}" if p_value >= 1e-12 else "p < 1e-12"


def odd_judges(fit: Estimate, rate: float) -> tuple[pd.DataFrame | None, list[str]]:
    """A row for each judge, and a sentence on those who are flagged."""
    rows, judges, model = fit.comparisons, fit.comparisons.judges, fit.model
    if judges is None:
        return None, []
    count = _by_judge(judges, rows.weight)
    present = (count > 0) & (np.array(judges.names, object) != "")
    tests = int(present.sum())
    if tests < 2:
        return None, []
    usual = np.median(count[present])
    voiced = replace(rows, weight=rows.weight * (usual / np.maximum(count, usual))[judges.codes])
    consensus = estimate(voiced, model, fit.order != "unasked").scores
    lean = consensus[rows.left] - consensus[rows.right]
    observed = _by_judge(judges, rows.weight * lean * (rows.share - 0.5))
    expected = _by_judge(judges, rows.weight * lean * (chances(model, lean).win - 0.5))
    agreement = np.divide(observed, expected, out=np.zeros(len(count)), where=expected > 1e-12)

    p_value = _own_slopes(fit, judges, lean, tests)
    for judge in np.flatnonzero((count > _BUSY_SHARE * count.sum()) & (agreement <= 0)):
        p_value[judge] = min(p_value[judge], _opposition(fit, judges.codes == judge))
    p_value = np.minimum(p_value * tests, 1)
    flagged = (p_value < rate) & (agreement < 0.5)
    columns = {"comparisons": count, "agreement": agreement, "p_value": p_value, "flagged": flagged}
    table = pd.DataFrame(columns, pd.Index(judges.names, name="judge"))[present]
    table = table.sort_values(["flagged", "agreement"], ascending=[False, True], kind="stable")
    odd = table[table["flagged"]]
    if odd.empty:
        return table, []
    if tests == 2:
        fault = f"The two judges, {listing(table.index)}, are at odds with each other"
    else:
        subject = "Judge {} is" if len(odd) == 1 else "Judges {} are"
        fault = f"{subject.format(listing(odd.index))} at odds with the rest"
    remedy = "To leave one out, use without_judges=[NAME] (--without-judge NAME)."
    return table, [f"{fault} ({p_text(odd['p_value'].max())}). {remedy}"]


def _by_judge(judges: Labels, values: np.ndarray) -> np.ndarray:
    return np.bincount(judges.codes, values, len(judges.names))


def _own_slopes(fit: Estimate, judges: Labels, lean: np.ndarray, tests: int) -> np.ndarray:
    """P-values of the score test that a judge has a slope of their own on the fitted differences.

    Those differences are independent of the residuals, as the consensus's ``lean`` is not. It only serves
    where they vanish.
    """
    rows = fit.comparisons
    gaps = fit.scores[rows.left] - fit.scores[rows.right] + 1e-4 * lean
    at_fit = chances(fit.model, fit.row_differences())
    chance, direction = np.exp(at_fit.log_win), gaps * (at_fit.win_slope + at_fit.loss_slope)
    variance = _by_judge(judges, rows.weight * direction**2 * np.exp(at_fit.log_win + at_fit.log_loss))
    part = variance / max(variance.sum(), 1e-300)
    pull = _by_judge(judges, rows.weight * direction * (rows.share - chance))
    statistic = (pull - part * pull.sum()) ** 2 / np.maximum(variance * (1 - part), 1e-16)
    # A few surprises are likelier than the normal curve says, so the likelihood ratio must agree.
    suspects = chdtrc(1, statistic) * tests < 1
    if suspects.any():
        theirs = suspects[judges.codes]
        ratio = _likelihood_ratios(
            judges.take(theirs), rows.weight[theirs], rows.share[theirs], chance[theirs], direction[theirs]
        )
        statistic = np.where(suspects, np.minimum(statistic, ratio / np.maximum(1 - part, 1e-12)), statistic)
    return chdtrc(1, statistic)


def _opposition(fit: Estimate, theirs: np.ndarray) -> float:
    """The p-value that the others have a ranking, and that these rows run against it.

    A busy judge who does so can flatten the fitted scores, and leave no slope to test.
    """
    rows = fit.comparisons
    others = estimate(rows.take(~theirs).with_items(rows.items), fit.model)
    gain = others.log_likelihood + np.log(2) * others.comparisons.weight.sum()
    no_ranking = chdtrc(len(rows.items) - others.graph.groups, max(2 * gain, 0))
    left, right, weight = rows.left[theirs], rows.right[theirs], rows.weight[theirs]
    lean = (others.scores[left] - others.scores[right]) * (
        others.graph.group[left] == others.graph.group[right]
    )
    spread = np.sqrt(max(weight @ lean**2, 1e-16)) / 2
    return float(max(no_ranking, ndtr(weight @ (lean * (rows.share[theirs] - 0.5)) / spread)))


def _likelihood_ratios(
    judges: Labels, weight: np.ndarray, share: np.ndarray, chance: np.ndarray, direction: np.ndarray
) -> np.ndarray:
    """Twice the log-likelihood that each judge gains from tilting the log-odds along ``direction``."""
    odds = logit(np.clip(chance, 1e-15, 1 - 1e-15))
    longest = np.full(len(judges.names), 1e-12)
    np.maximum.at(longest, judges.codes, np.abs(direction))
    tilt, best = np.zeros((2, len(longest)))
    for _ in range(20):
        shift = tilt[judges.codes] * direction
        gain = share * shift - np.logaddexp(0, odds + shift) + np.logaddexp(0, odds)
        best = np.maximum(best, _by_judge(judges, weight * gain))
        tilted = expit(odds + shift)
        slope = _by_judge(judges, weight * direction * (share - tilted))
        curvature = _by_judge(judges, weight * direction**2 * tilted * (1 - tilted))
        step = np.clip(slope / np.maximum(curvature, 1e-30), -2 / longest, 2 / longest)
        if np.abs(step * slope).max() < 1e-3:
            break
        tilt += step
    return 2 * best
