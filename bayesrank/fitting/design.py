"""From comparisons and the terms that are asked for to the rows of the model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from bayesrank.data.comparisons import Comparisons
from bayesrank.data.features import Features
from bayesrank.model.graph import Graph
from bayesrank.model.hessian import Hessian
from bayesrank.model.judges import Judges, weigh_judges
from bayesrank.model.pairs import Pairs
from bayesrank.model.terms import ORDER, TIE, effect_names
from bayesrank.model.ties import with_threshold

_COLLINEAR = 1e-6  # the share of a column's squares that the earlier ones leave unexplained


@dataclass(frozen=True, eq=False)
class Design:
    """``pairs`` has a column for each of the effects' ``names``: order, covariates, features, tie.

    A column is divided by its typical size, its entry in ``units``, so that one prior and one tolerance suit
    all. With features, an item's parameter is its own part, and ``loadings`` (items by effects) add the rest.
    Unless they are ``summed``, ``np.resize`` takes a column of the comparisons to the rows of ``pairs``.
    ``left_out`` says of each term that the data cannot tell why not.
    """

    pairs: Pairs
    names: list[str]
    units: np.ndarray
    summed: bool = False
    loadings: np.ndarray | None = None
    judges: Judges | None = None
    left_out: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def plain(cls, pairs: Pairs) -> "Design":
        """With an order effect at most."""
        return cls(pairs, effect_names(pairs), np.ones(pairs.effects), summed=pairs.rankings is None)

    def scores(self, theta: np.ndarray) -> np.ndarray:
        """For parameters along the first axis."""
        own = theta[: self.pairs.items]
        return own if self.loadings is None else own + self.loadings @ theta[self.pairs.items :]

    def contrast(self, first: int, second: int) -> np.ndarray:
        """The combination of the parameters that is one item's score less another's."""
        contrast = np.zeros(self.pairs.items + self.pairs.effects)
        contrast[first] += 1
        contrast[second] -= 1
        if self.loadings is not None:
            contrast[self.pairs.items :] = self.loadings[first] - self.loadings[second]
        return contrast

    def of_effect(self, name: str) -> np.ndarray:
        """The combination that is an effect in the user's units; zero if there is no such term."""
        return np.append(np.zeros(self.pairs.items), [name == each for each in self.names] / self.units)


def design(
    comparisons: Comparisons,
    model: int,
    order_effect: bool = False,
    judge_effects: bool = False,
    ties: bool = False,
    features: Features | None = None,
) -> Design:
    """With all the covariates that the comparisons hold. ``features`` are of their items, in that order."""
    if not (comparisons.covariates or judge_effects or ties or features):
        return Design.plain(comparisons.pairs(order_effect))
    found = Design.plain(comparisons.unsummed(order_effect))
    found = replace(found, summed=False)
    if comparisons.covariates:
        found = _with_covariates(found, comparisons)
    tied = half_wins(comparisons, found.pairs) if ties else None
    if tied is not None and not tied.any():
        found = replace(found, left_out={**found.left_out, TIE: "has no ties to go by"})
    elif tied is not None:
        pairs = with_threshold(found.pairs, tied)
        found = replace(found, pairs=pairs, names=[*found.names, TIE], units=np.append(found.units, 1))
    if judge_effects and (judges := judges_of(comparisons, model, found.pairs)):
        gains = np.resize(judges.reliability[comparisons.labels["judge"].codes], len(found.pairs.wins))
        found = replace(found, pairs=found.pairs.weighed(gains), judges=judges)
    return _with_features(found, features) if features else found


def judges_of(comparisons: Comparisons, model: int, pairs: Pairs, rough: bool = False) -> Judges | None:
    """None unless there are two or more. The ``pairs`` are not summed."""
    if (known := comparisons.known_judges()) is None:
        return None
    judge = comparisons.labels["judge"].codes
    tied = np.bincount(judge, half_wins(comparisons, pairs), len(known))
    return weigh_judges(model, pairs, np.resize(judge, len(pairs.wins)), known, tied, rough)


def half_wins(comparisons: Comparisons, pairs: Pairs) -> np.ndarray:
    """By row of the comparisons, the ties that these pairs count as half a win each."""
    return comparisons.weight * comparisons.ties * (pairs.ties is None)


def _with_covariates(found: Design, comparisons: Comparisons) -> Design:
    names, columns, left_out = [*found.names], [*found.pairs.covariates.T], {}
    for name, column in comparisons.covariates.items():
        if column[0] != column[-1] or (column != column[0]).any():
            names.append(name)
            columns.append(column)
        elif found.pairs.rankings is not None and not column[0]:
            left_out[name] = "is constant within each ranking"
        else:
            left_out[name] = "is constant" + " (which only the order effect may be)" * bool(column[0])
    units = np.array([1.0 if name == ORDER else _typical(c) for name, c in zip(names, columns, strict=True)])
    pairs = found.pairs.with_columns(columns, units)
    if not pairs.effects:
        return replace(found, left_out=left_out)
    for rows in filter(None, (pairs.thinned(), pairs)):
        squares, beyond_scores = _information(rows)
        if (kept := _independent(beyond_scores, squares)).all():
            break
    alone = beyond_scores.diagonal() > _COLLINEAR * squares
    for at in np.flatnonzero(~kept):
        left_out[names[at]] = "is collinear with the " + ("terms before it" if alone[at] else "scores")
    if not kept.all():
        pairs = pairs._replace(covariates=np.ascontiguousarray(pairs.covariates[:, kept]))
    return Design(pairs, [name for name in names if name not in left_out], units[kept], left_out=left_out)


def _information(pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Each column's sum of squares, and their products once the scores have explained what they can."""
    # The faint diagonal stands in for knowing which groups never met.
    diagonal = np.repeat([1e-12, 0], [pairs.items, pairs.effects])
    hessian = Hessian(Graph(pairs), np.ones(len(pairs.wins)), diagonal)
    return hessian.border[pairs.items :].diagonal(), hessian.effect_information


def _with_features(found: Design, features: Features) -> Design:
    pairs, centred = found.pairs, features.values - features.values.mean(axis=0)
    varies = (features.values[pairs.first] != features.values[pairs.second]).any(axis=0)
    units = np.array([_typical(column) for column in centred.T])
    gaps = (centred / units)[pairs.first] - (centred / units)[pairs.second]
    products = gaps.T @ gaps
    kept = _independent(products, products.diagonal())
    left_out = {
        name: "is collinear with the features before it" if varied else "is constant among items that met"
        for name, varied, stays in zip(features.names, varies, kept, strict=True)
        if not stays
    }
    at = [pairs.effects - (pairs.ties is not None)] * kept.sum()  # the threshold stays last
    names = np.insert(np.array(found.names, object), at, np.array(features.names, object)[kept]).tolist()
    covariates = np.insert(pairs.covariates, at, pairs.gained(gaps.T).T[:, kept], axis=1)
    return replace(
        found,
        pairs=pairs._replace(covariates=np.ascontiguousarray(covariates)),
        names=names,
        units=np.insert(found.units, at, units[kept]),
        loadings=np.insert(np.zeros((pairs.items, pairs.effects)), at, (centred / units)[:, kept], axis=1),
        left_out={**found.left_out, **left_out},
    )


def _typical(column: np.ndarray) -> float:
    """The root mean square of what is not zero."""
    return float(np.sqrt(column @ column / max(np.count_nonzero(column != 0), 1))) or 1.0


def _independent(products: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Which columns add something to those before them, by Gaussian elimination of their products."""
    rest, kept = products.copy(), np.zeros(len(products), bool)
    for at in range(len(rest)):
        if rest[at, at] > _COLLINEAR * squares[at]:
            rest -= np.outer(rest[at], rest[at]) / rest[at, at]
            kept[at] = True
    return kept
