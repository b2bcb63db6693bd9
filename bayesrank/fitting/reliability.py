"""How much of an order the comparisons hold. Every kind of result takes that from here.

The usual formula, one less the errors' share of the scores' variance, believes a stretched MLE: it gives 0.85
to coin flips whose pairs were chosen adaptively. A posterior with a learned scale does not depend on how they
were chosen.
"""

import math
from functools import cached_property

import numpy as np

from bayesrank.fitting.estimate import Estimate, under_prior
from bayesrank.fitting.uncertainty import Uncertainty
from bayesrank.model.graph import Graph
from bayesrank.priors import DEFAULT_PRIOR

NO_ORDER = "No order has been found: coin flips would explain the outcomes as well."
_Z = 1.96
_LEAST_GAIN = _Z**2 / 2  # of the log evidence. Coin flips pass it once in 40, as a scale cannot be negative
# With so many pairs, and so many for each item, the usual formula is right and far quicker.
_MANY_PAIRS, _PAIRS_PER_ITEM = 50_000, 25


class Reliability:
    """Of these centred scores, given the comparisons behind an estimate with these errors."""

    def __init__(self, errors: Uncertainty, scores: np.ndarray) -> None:
        self._errors, self._scores, pairs = errors, scores, errors.estimate.pairs
        many = len(pairs.wins) > max(_MANY_PAIRS, _PAIRS_PER_ITEM * pairs.items)
        self._is_plain = many and not errors.estimate.precision[0]

    @cached_property
    def posterior(self) -> Estimate:
        fit = self._errors.estimate
        graph = Graph(fit.pairs, fit.graph.group)
        return fit if fit.learned else under_prior(fit.comparisons, fit.model, graph, DEFAULT_PRIOR)

    @cached_property
    def value(self) -> float:
        """The squared correlation that the scores are expected to have with the true ones."""
        scores = self._scores
        if not (size := scores @ scores) > 1e-20:
            return 0.0
        if self._is_plain:
            return max(0.0, 1 - float(self._errors.variances.values.sum() / size))
        learned = self.posterior.learned
        assert learned is not None
        # By Akaike's rule, a scale that gains less than this is no better than none.
        return learned.squared_correlation(scores / math.sqrt(size)) if learned.gain > 1 else 0.0

    @cached_property
    def order_found(self) -> bool:
        """Whether the comparisons speak against items that are all level."""
        fit = self._errors.estimate
        if self._is_plain:
            return self.value > _Z * math.sqrt(2 / fit.pairs.items)
        posterior = self.posterior
        assert posterior.learned is not None
        if posterior.learned.gain > _LEAST_GAIN:
            return True
        # So that the headline never denies what the posterior's intervals show.
        columns = (self._errors if posterior is fit else Uncertainty(posterior)).scores(0.95)
        return bool(columns["low"].max() > columns["high"].min())

    def sentence(self, certain: bool = False) -> str:
        return f"Reliability {self.value:.2f}." if certain or self.order_found else NO_ORDER
