"""The sentences that go with a fit."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesrank.data.comparisons import Comparisons
from bayesrank.fitting.clusters import FEWEST_CLUSTERS
from bayesrank.fitting.estimate import Estimate
from bayesrank.fitting.existence import Existence
from bayesrank.fitting.uncertainty import Uncertainty
from bayesrank.model.terms import EFFECT_SCALE, ORDER, TIE
from bayesrank.results import counted, listing

_ENOUGH_CLUSTERS = 20
_SHOWN = 4


def _some(parts: list[str], total: int) -> str:
    return ", ".join(parts) + (f" and {total - len(parts):,} more" if total > len(parts) else "")


def _sets(sets: list[list[str]]) -> str:
    shown = [
        f"[{listing(names, _SHOWN)}]" if len(names) > 1 else listing(names) for names in sets[: 2 * _SHOWN]
    ]
    return _some(shown, len(sets))


def _pairs(pairs: list[tuple[str, str]], word: str) -> str:
    return _some([f"{listing([one])} {word} {listing([two])}" for one, two in pairs[:_SHOWN]], len(pairs))


def on_groups(found: Existence, consequence: str) -> list[str]:
    if len(found.groups) < 2:
        return []
    return [
        f"No MLE exists: the items form {len(found.groups):,} groups that never met ({_sets(found.groups)}). "
        f"{consequence} To join them, compare {_pairs(found.joins, 'with')}."
    ]


def on_components(found: Existence, basis: str | None) -> list[str]:
    faults = ((found.unbeaten, "never lost to the rest"), (found.winless, "never beat the rest"))
    blame = "; ".join(f"{_sets(sets)} {fault}" for sets, fault in faults if sets)
    rests = f" The size of a lead between components comes from {basis}, not from the data." if basis else ""
    split = f"the wins split the items into {len(found.components):,} strong components"
    return [f"No MLE exists: {split}. To blame: {blame}.{rests}"] if blame else []


def on_existence(fit: Estimate, found: Existence, basis: str | None) -> list[str]:
    """Why no MLE exists and what would mend that. ``basis`` is what the scores rest on, if there are any."""
    said = on_groups(found, "Ranks and scores hold within a group only, with no order between groups.")
    said += on_components(found, basis) if fit.is_split else []
    if found.repairs and not fit.learned:
        said.append(
            f"It takes at least {counted(len(found.repairs), 'more win')} for the MLE to exist, "
            f"such as {_pairs(found.repairs, 'over')}."
        )
    if ORDER in fit.design.left_out:
        rests = ", so it is left out and the scores include it" if basis else ""
        said.append(
            f"No unique MLE exists: the order effect cannot be told apart from the scores{rests}. "
            "Compare some pairs in both orders."
        )
    if ORDER in fit.unbounded:
        rests = f" Its size comes from a normal prior of scale {EFFECT_SCALE:g}, not from the data."
        said.append(
            "No MLE exists for the order effect: the data set no limit to it on one side or both."
            f"{rests if basis else ''} Compare more pairs in both orders."
        )
    for name, why in fit.design.left_out.items():
        if name != ORDER:
            said.append(f"{_term(name)} {why}, so it {'is left out' if basis else 'has no MLE'}.")
    for name in fit.unbounded:
        if name != ORDER:
            said.append(
                f"{_term(name)} separates the outcomes, or all but does, so the data set no limit to it."
                + f" Its size comes from a normal prior of scale {EFFECT_SCALE:g} for a typical value."
                * bool(basis)
            )
    return said


def _term(name: str) -> str:
    return "The threshold for ties" if name == TIE else f"The term {listing([name])}"


def on_errors(uncertainty: Uncertainty, bound: float | None) -> Iterator[str]:
    fit, variances = uncertainty.estimate, uncertainty.variances

    def named(marks: np.ndarray) -> str:
        return listing([fit.comparisons.items[item] for item in np.flatnonzero(marks)])

    if variances.draws:
        yield (
            f"The standard errors are approximate, typically to within {200 * variances.error:.2g}%. For "
            "exact ones use exact_se=True (--exact-se)."
        )
    if bound is not None and (held := named(np.abs(fit.scores) >= bound)):
        errors = "take it as a normal prior of that scale" if fit.is_split else "ignore it"
        yield f"The bound holds back {held}. Standard errors {errors}, and intervals end at it."
    if sandwich := uncertainty.sandwich:
        if sandwich.count < _ENOUGH_CLUSTERS:
            yield (f"With only {counted(sandwich.count, 'cluster')}, clustered standard errors are rough.")
        if thin := named(sandwich.thin_items):
            yield (
                f"Fewer than {FEWEST_CLUSTERS} clusters hold {thin}, "
                "so the model's own variance is added to the clustered one there."
            )


def effect_sentences(effects: pd.DataFrame) -> list[str]:
    said = []
    for name, estimate, se in effects[["estimate", "se"]].itertuples():
        term = {ORDER: "Order effect", TIE: "Threshold for ties"}.get(name, f"Effect of {listing([name])}")
        shape = "z.3f" if 5e-4 <= se < 1e4 or name == ORDER else ".3g"
        said.append(f"{term} {estimate:{shape}} (se {se:{shape}}).")
    return said


def on_empty(comparisons: Comparisons, column: str | None, fate: str) -> Iterator[str]:
    if column is not None and (count := int(comparisons.labels_of(column).holds("").sum())):
        yield f"Column {column!r} is empty in {counted(count, 'row')}. Such rows get {fate}."


def on_pooling(comparisons: Comparisons) -> Iterator[str]:
    if "scene" in comparisons.columns and np.ptp(comparisons.labels["scene"].codes):
        yield "All scenes are pooled on one scale. For a scale for each, use by='scene' (--by scene)."
