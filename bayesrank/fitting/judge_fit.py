"""Find judges who are at odds with the rest.

A judge is flagged who follows the consensus significantly less than the others do, and less than half as
closely as expected.
"""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from bayesrank.fitting.design import judges_of
from bayesrank.fitting.estimate import Estimate, estimate
from bayesrank.model.judges import Judges
from bayesrank.model.likelihood import total_loss
from bayesrank.model.links import chances
from bayesrank.model.terms import ORDER
from bayesrank.results import listing

_BUSY_SHARE = 0.25


def p_text(p_value: float) -> str:
    return f"p = {p_value:.1g}" if p_value >= 1e-12 else "p < 1e-12"


def odd_judges(fit: Estimate, rate: float, weighed: Judges | None) -> tuple[pd.DataFrame | None, list[str]]:
    """A row for each judge, and a sentence on those who are flagged. They may be ``weighed`` already."""
    rows = fit.comparisons
    if (known := rows.known_judges()) is None:
        return None, []
    found = weighed or judges_of(rows, fit.model, fit.by_row, rough=True)
    assert found is not None
    judges, tests = rows.labels["judge"], int(known.sum())

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(judges.codes, rows.weight * values, len(known))

    def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
        return total(above) / np.where(total(below) > 0, total(below), np.nan)

    count, p_value = (
        np.bincount(judges.codes[rows.heads], rows.amounts, len(known)),
        _below_the_others(found.curves),
    )
    for judge in np.flatnonzero((count > _BUSY_SHARE * count.sum()) & (found.agreement <= 0)):
        p_value[judge] = min(p_value[judge], _opposition(fit, judges.codes == judge))
    p_value = np.minimum(p_value * tests, 1)
    gaps, sides = fit.by_row.differences(fit.theta), rows.ordered * (fit.pairs.rankings is None)
    sideless = gaps - fit.design.of_effect(ORDER) @ fit.theta * sides
    chance, sideless = chances(fit.model, gaps).win, chances(fit.model, sideless).win
    won, lost = rows.share - rows.ties / 2, 1 - rows.share - rows.ties / 2
    columns = {
        "comparisons": count,
        "reliability": found.reliability,
        "infit": ratio(won * (1 - chance) ** 2 + lost * chance**2, (won + lost) * chance * (1 - chance)),
        "lean": ratio(sides * (rows.share - sideless), sides),
        "agreement": found.agreement,
        "p_value": p_value,
        "flagged": (p_value < rate) & (found.agreement < 0.5),
    }
    table = pd.DataFrame(columns, pd.Index(judges.names, name="judge"))[known]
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


def _below_the_others(curves: np.ndarray) -> np.ndarray:
    """One-sided p-values, by the likelihood ratio, that a judge's reliability is that of all the others."""
    pooled = curves.sum(axis=0)
    others = pooled - curves
    gain = np.maximum(curves.max(axis=1) + others.max(axis=1) - pooled.max(), 0)
    return ndtr(np.sign(curves.argmax(axis=1) - others.argmax(axis=1)) * np.sqrt(2 * gain))


def _opposition(fit: Estimate, theirs: np.ndarray) -> float:
    """The p-value that the others have a ranking, and that these rows run against it.

    A busy judge who does so can flatten the fitted scores, and leave no slope to test.
    """
    rows = fit.comparisons
    others = estimate(rows.take(~theirs).with_items(rows.items).with_covariates(()), fit.model)
    gain = others.log_likelihood + total_loss(fit.model, others.pairs, 0 * others.theta)
    no_ranking = chdtrc(len(rows.items) - others.graph.groups, max(2 * gain, 0))
    left, right, weight = rows.left[theirs], rows.right[theirs], rows.weight[theirs]
    lean = (others.scores[left] - others.scores[right]) * (
        others.graph.group[left] == others.graph.group[right]
    )
    spread = np.sqrt(max(weight @ lean**2, 1e-16)) / 2
    return float(max(no_ranking, ndtr(weight @ (lean * (rows.share[theirs] - 0.5)) / spread)))
