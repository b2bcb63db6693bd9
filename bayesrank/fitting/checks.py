"""Tests of what the model assumes. On data that follow it, each speaks in at most about one fit in 100."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit, logit

from bayesrank.fitting.estimate import Estimate, estimate
from bayesrank.fitting.laplacian import Graph
from bayesrank.fitting.likelihood import Curvature, chances, differences
from bayesrank.fitting.uncertainty import Uncertainty
from bayesrank.results import listing

FALSE_ALARM_RATE = 0.01
_LEAST_VARIANCE = 0.45  # of a pair's wins: two comparisons of level items just reach it


@dataclass(frozen=True)
class Checks:
    """P-values, or None where the data cannot tell, and a sentence for each that is under 0.01.

    ``judges`` has a row for each judge. Its ``agreement`` is 1 for a judge who follows the consensus as
    closely as expected, 0 for a coin and negative for a contrarian; ``p_value`` allows for their number.
    """

    position_bias: float | None
    one_scale: float | None
    judges: pd.DataFrame | None
    warnings: list[str]


def run_checks(fit: Estimate, uncertainty: Uncertainty) -> Checks:
    """``fit`` must be the default estimate: what a prior or a bound holds back is no fault of the data."""
    position, on_position = _position_bias(fit)
    scale, on_scale = _one_scale(fit, uncertainty)
    judges, on_judges = _judges(fit)
    said = [
        sentence
        for p, sentence in ((position, on_position), (scale, on_scale))
        if p is not None and p < FALSE_ALARM_RATE
    ]
    return Checks(position, scale, judges, said + on_judges)


def _p(p_value: float) -> str:
    return f"p = {p_value:.1g}" if p_value >= 1e-12 else "p < 1e-12"


def _position_bias(fit: Estimate) -> tuple[float | None, str]:
    """Rao's score test for an order effect, with the part that the scores could explain taken out."""
    rows = fit.comparisons
    if fit.order != "unasked" or not rows.ordered.any():
        return None, ""
    pairs = rows.pairs(by_order=True)
    graph = Graph(pairs, fit.graph.group, fit.graph.groups)
    at_fit = chances(fit.objective.model, differences(pairs, fit.scores))
    weights = np.maximum(at_fit.information(pairs.wins + pairs.losses), 1e-100)
    curvature = Curvature(graph, weights, np.zeros(pairs.items + 1), 1e-6)
    if curvature.left_over < 1e-6 * weights.sum():
        return None, ""
    assert curvature.give is not None
    beyond_scores = pairs.order - differences(pairs, curvature.give)
    score = at_fit.pull(pairs.wins, pairs.losses) @ beyond_scores
    # With few comparisons an item, the fitted chances are too extreme and understate the variance.
    spare = max(1 - (pairs.items - graph.groups) / rows.weight.sum(), 0)
    p_value = float(chdtrc(1, spare * score**2 / curvature.left_over))
    share = np.average(rows.share, weights=rows.weight * rows.ordered)
    column = rows.columns.get("left", "left")
    side = "left side" if column.casefold() == "left" else f"left side ({column})"
    return p_value, (
        f"Position bias: the {side} wins {share:.0%} of the comparisons, {'more' if score > 0 else 'less'} "
        f"than the items there explain ({_p(p_value)}). Allow for it with order_effect=True "
        "(--order-effect)."
    )


def _one_scale(fit: Estimate, uncertainty: Uncertainty) -> tuple[float | None, str]:
    """Pearson's test as Farrington (1996) corrects it for small counts, on pairs that met often enough."""
    pairs = fit.pairs
    count = pairs.wins + pairs.losses
    testable = count > 4 * _LEAST_VARIANCE
    if fit.component is not None:
        testable &= fit.component[pairs.first] == fit.component[pairs.second]
    repeated = np.flatnonzero(testable)
    gaps = differences(pairs, fit.theta)[repeated]
    at_fit = chances(fit.objective.model, gaps)
    spread = np.exp(at_fit.log_win + at_fit.log_loss)
    enough = count[repeated] * spread >= _LEAST_VARIANCE
    used, chance, spread = repeated[enough], np.exp(at_fit.log_win[enough]), spread[enough]
    first, second, count, weights = (
        pairs.first[used],
        pairs.second[used],
        count[used],
        uncertainty.weights[used],
    )
    if uncertainty.has_matrix:
        inverse = uncertainty.inverse_information
        leverage = weights * (inverse[first, first] + inverse[second, second] - 2 * inverse[first, second])
    else:  # a lower bound, which errs towards silence
        degree = fit.graph.at_ends(uncertainty.weights) + uncertainty.precision[: pairs.items]
        leverage = (
            weights
            * (degree[first] + degree[second] - 2 * weights)
            / np.maximum(degree[first] * degree[second] - weights**2, 1e-300)
        )
    freedom = (1 - leverage) @ (1 - 1 / count)
    if freedom < 0.25:
        return None, ""
    surplus = pairs.wins[used] - count * chance
    terms = surplus * (surplus - 1 + 2 * chance) / (count * spread) - 1 / count
    p_value = float(chdtrc(max(freedom, 1), max(terms.sum(), 0)))
    worst = terms.argmax()
    one, two = (listing([fit.comparisons.items[ends[worst]]]) for ends in (first, second))
    return p_value, (
        f"One scale does not fit these outcomes ({_p(p_value)}): preferences may run in cycles, or differ "
        f"between judges or tasks. The worst pair: {one} won {pairs.wins[used[worst]] / count[worst]:.0%} "
        f"against {two}, where the scores say {chance[worst]:.0%}."
    )


def _judges(fit: Estimate) -> tuple[pd.DataFrame | None, list[str]]:
    """Flag a judge who follows the scores significantly unlike the others, and the consensus less than half
    as closely as expected. In the consensus no judge outweighs the median one, so the busiest cannot set it.
    """
    rows, judges, model = fit.comparisons, fit.comparisons.judges, fit.objective.model
    if judges is None:
        return None, []
    codes, names = judges

    def by_judge(values: np.ndarray) -> np.ndarray:
        return np.bincount(codes, rows.weight * values, len(names))

    count = by_judge(np.ones(len(rows)))
    present = (count > 0) & (np.array(names, object) != "")
    if present.sum() < 2:
        return None, []
    voice = np.median(count[present]) / np.maximum(count, np.median(count[present]))
    consensus = estimate(replace(rows, weight=rows.weight * voice[codes]), model, fit.order != "unasked")
    lean = consensus.scores[rows.left] - consensus.scores[rows.right]
    expected = by_judge(lean * (np.exp(chances(model, lean).log_win) - 0.5))
    agreement = np.divide(
        by_judge(lean * (rows.share - 0.5)), expected, out=np.zeros(len(names)), where=expected > 1e-12
    )

    # The score test for a judge's own slope on the fitted differences.
    gaps = fit.scores[rows.left] - fit.scores[rows.right]
    at_fit = chances(model, fit.row_differences())
    chance, direction = np.exp(at_fit.log_win), gaps * (at_fit.win_slope + at_fit.loss_slope)
    variance = by_judge(direction**2 * np.exp(at_fit.log_win + at_fit.log_loss))
    part = variance / max(variance.sum(), 1e-300)
    pull = by_judge(direction * (rows.share - chance))
    own_pull = pull - part * pull.sum()
    statistic = own_pull**2 / np.maximum(variance * (1 - part), 1e-12)
    tests = int(present.sum())
    # A few surprises are likelier than the normal curve says, so the likelihood ratio must agree.
    suspects = chdtrc(1, statistic) * tests < 1
    if suspects.any():
        theirs = suspects[codes]
        ratio = _likelihood_ratios(
            codes[theirs],
            len(names),
            rows.weight[theirs],
            rows.share[theirs],
            chance[theirs],
            direction[theirs],
        )
        statistic = np.where(suspects, np.minimum(statistic, ratio / np.maximum(1 - part, 1e-12)), statistic)
    p_value = np.minimum(chdtrc(1, statistic) * tests, 1)
    flagged = (p_value < FALSE_ALARM_RATE) & (agreement < 0.5)
    table = pd.DataFrame(
        {"comparisons": count, "agreement": agreement, "p_value": p_value, "flagged": flagged},
        pd.Index(names, name="judge"),
    )[present].sort_values(["flagged", "agreement"], ascending=[False, True], kind="stable")
    odd = table.index[table["flagged"]].tolist()
    if not odd:
        return table, []
    fault = (
        f"Judge {listing(odd)} is at odds with the rest"
        if len(odd) == 1
        else f"Judges {listing(odd)} are at odds with the rest"
    )
    if tests == 2:
        fault = f"The two judges, {listing(table.index.tolist())}, are at odds with each other"
    return table, [
        f"{fault} ({_p(table['p_value'][table['flagged']].max())}). To leave one out, use "
        "without_judges=[NAME] (--without-judge NAME)."
    ]


def _likelihood_ratios(
    codes: np.ndarray,
    judges: int,
    weight: np.ndarray,
    share: np.ndarray,
    chance: np.ndarray,
    direction: np.ndarray,
) -> np.ndarray:
    """Twice the log-likelihood that each judge gains from tilting the log-odds along ``direction``."""
    odds = logit(np.clip(chance, 1e-15, 1 - 1e-15))
    longest = np.full(judges, 1e-12)
    np.maximum.at(longest, codes, np.abs(direction))
    tilt, best = np.zeros(judges), np.zeros(judges)
    for _ in range(20):
        shift = tilt[codes] * direction
        gain = share * shift - np.logaddexp(0, odds + shift) + np.logaddexp(0, odds)
        best = np.maximum(best, np.bincount(codes, weight * gain, judges))
        tilted = expit(odds + shift)
        slope = np.bincount(codes, weight * direction * (share - tilted), judges)
        bend = np.bincount(codes, weight * direction**2 * tilted * (1 - tilted), judges)
        step = np.clip(slope / np.maximum(bend, 1e-12), -2 / longest, 2 / longest)
        if np.abs(step * slope).max() < 1e-3:
            break
        tilt += step
    return 2 * best
