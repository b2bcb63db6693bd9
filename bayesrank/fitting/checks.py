"""Tests of what the model assumes. On data that follow it, each speaks in at most about one fit in 100."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bayesrank.fitting.estimate import Estimate
from bayesrank.fitting.judge_fit import odd_judges, p_text
from bayesrank.model.graph import Graph
from bayesrank.model.hessian import Hessian
from bayesrank.model.judges import Judges
from bayesrank.model.laplace import Laplace
from bayesrank.model.links import chances
from bayesrank.model.terms import ORDER
from bayesrank.results import listing

FALSE_ALARM_RATE = 0.01
_LEAST_VARIANCE = 0.45  # of a pair's wins: two comparisons of level items just reach it
_ADVICE = {"position_bias": " Allow for it with order_effect=True (--order-effect)."}


@dataclass(frozen=True)
class Checks:
    """P-values, or None where the data cannot tell, and a sentence for each that is under 0.01.

    ``judges`` is the table of ``Fit.judges``.
    ``findings`` has the sentences of the first two checks by name, without the advice on ``fit``'s options.
    """

    position_bias: float | None
    one_scale: float | None
    judges: pd.DataFrame | None
    warnings: list[str]
    findings: dict[str, str]


def run_checks(fit: Estimate, laplace: Laplace, weighed: Judges | None = None) -> Checks:
    """``fit`` must be the MLE, with covariates at most: what a prior holds back is no fault of the data."""
    position, on_position = _position_bias(fit)
    scale, on_scale = _one_scale(fit, laplace)
    judges, on_judges = odd_judges(fit, FALSE_ALARM_RATE, weighed)
    tests = {"position_bias": (position, on_position), "one_scale": (scale, on_scale)}
    findings = {name: said for name, (p, said) in tests.items() if p is not None and p < FALSE_ALARM_RATE}
    warnings = [said + _ADVICE.get(name, "") for name, said in findings.items()]
    return Checks(position, scale, judges, warnings + on_judges, findings)


def _position_bias(fit: Estimate) -> tuple[float | None, str]:
    """Rao's score test for an order effect, with the part that the scores could explain taken out."""
    rows = fit.comparisons
    if ORDER in (*fit.design.names, *fit.design.left_out) or not rows.ordered.any() or fit.pairs.is_coupled:
        return None, ""
    pairs = rows.pairs(by_order=True) if fit.design.summed else fit.pairs
    if not fit.design.summed:
        pairs = pairs._replace(covariates=np.column_stack([pairs.covariates, rows.ordered]))
    graph = Graph(pairs, fit.graph.group)
    at_fit = chances(fit.model, pairs.differences(np.append(fit.theta, 0.0)))
    weights = np.maximum(at_fit.information(pairs.trials), 1e-100)
    root = Hessian(graph, weights, np.zeros(len(fit.theta) + 1), 1e-6).effect_root
    if (error := np.linalg.norm(root[-1])) > (1e-6 * weights.sum()) ** -0.5:
        return None, ""
    z = at_fit.pull(pairs.wins, pairs.losses) @ pairs.differences(root @ root[-1] / error)
    # With few comparisons an item, the fitted chances are too extreme and understate the variance.
    spare = max(1 - (pairs.items - graph.groups) / rows.weight.sum(), 0)
    p_value = float(chdtrc(1, spare * z**2))
    share = np.average(rows.share, weights=rows.weight * rows.ordered)
    column = rows.columns.get("left", "left")
    side = "left side" if column.casefold() == "left" else f"left side ({column})"
    return p_value, (
        f"Position bias: the {side} wins {share:.0%} of the comparisons, {'more' if z > 0 else 'less'} "
        f"than the items there explain ({p_text(p_value)})."
    )


def _one_scale(fit: Estimate, laplace: Laplace) -> tuple[float | None, str]:
    """Pearson's test as Farrington (1996) corrects it for small counts, on pairs that met often enough."""
    pairs = fit.pairs
    if pairs.is_coupled:
        return None, ""
    count = pairs.wins + pairs.losses
    testable = count > 4 * _LEAST_VARIANCE
    if fit.component is not None:
        testable &= fit.component[pairs.first] == fit.component[pairs.second]
    repeated = np.flatnonzero(testable)
    gaps = pairs.differences(fit.theta)[repeated]
    at_fit = chances(fit.model, gaps)
    spread = np.exp(at_fit.log_win + at_fit.log_loss)
    enough = count[repeated] * spread >= _LEAST_VARIANCE
    used, chance, spread = repeated[enough], np.exp(at_fit.log_win[enough]), spread[enough]
    first, second, count = pairs.first[used], pairs.second[used], count[used]
    leverage = (fit.hessian.links * laplace.gap_variances)[used]  # too low if anything, so it errs to silence
    freedom = (1 - leverage) @ (1 - 1 / count)
    if freedom < 0.25:
        return None, ""
    surplus = pairs.wins[used] - count * chance
    terms = surplus * (surplus - 1 + 2 * chance) / (count * spread) - 1 / count
    p_value = float(chdtrc(max(freedom, 1), max(terms.sum(), 0)))
    worst = terms.argmax()
    one, two = (listing([fit.comparisons.items[ends[worst]]]) for ends in (first, second))
    return p_value, (
        f"One scale does not fit these outcomes ({p_text(p_value)}): preferences may run in cycles, or "
        f"differ between judges or tasks. The worst pair: {one} won "
        f"{pairs.wins[used[worst]] / count[worst]:.0%} against {two}, where the scores say "
        f"{chance[worst]:.0%}."
    )
