"""How much of an order the comparisons hold. Every kind of result takes that from here.

The usual formula, one less the errors' share of the scores' variance, believes a stretched MLE: it gives 0.85
to coin flips whose pairs were chosen adaptively. It is also far too low where comparisons are few. A
posterior with a learned scale has neither fault. But it takes the design to know nothing of the scores, so
where a fixed design set like against like, the usual formula is the one that is right.
"""

import math
from functools import cached_property

import numpy as np

from bayesrank.fitting.estimate import Estimate, under_prior
from bayesrank.fitting.uncertainty import Uncertainty
from bayesrank.model.graph import Graph
from bayesrank.priors import DEFAULT_PRIOR

NO_ORDER = "No order has been found: coin flips would explain the outcomes as well."
_Z = 2.33  # one-sided, once in 100
_LEAST_GAIN = _Z**2 / 2  # of the log evidence
# With so many pairs, and so many for each item, the usual formula is right and far quicker.
_MANY_PAIRS, _PAIRS_PER_ITEM = 50_000, 25


class Reliability:
    """Of these centred scores, given the comparisons behind an estimate with these errors.

    ``fixed`` says that the estimate is the MLE, and that no answer can have swayed the choice of pairs.
    """

    def __init__(self, errors: Uncertainty, scores: np.ndarray, fixed: bool = False) -> None:
        self._errors, self._scores, self._fixed, pairs = errors, scores, fixed, errors.estimate.pairs
        self._is_plain = fixed and len(pairs.wins) > max(_MANY_PAIRS, _PAIRS_PER_ITEM * pairs.items)

    @cached_property
    def posterior(self) -> Estimate:
        fit = self._errors.estimate
        graph = Graph(fit.pairs, fit.graph.group)
        return fit if fit.learned else under_prior(fit.comparisons, fit.model, graph, DEFAULT_PRIOR)

    @cached_property
    def _usual(self) -> float:
        """Zero unless it is far beyond what chance gives, as it runs high on a few coin flips."""
        size, items = self._scores @ self._scores, len(self._scores)
        noise = float(self._errors.variances.values.sum()) if self._fixed else math.inf
        least = 1 + _Z * math.sqrt(2 / items) if self._is_plain else 2 + 4 * math.sqrt(2 / items)
        return float(1 - noise / size) if size > least * noise else 0.0

    @cached_property
    def value(self) -> float:
        """The squared correlation that the scores are expected to have with the true ones."""
        size = math.sqrt(self._scores @ self._scores)
        if self._is_plain or size < 1e-10:
            return self._usual
        assert self.posterior.learned is not None
        return max(self._usual, self.posterior.learned.squared_correlation(self._scores / size))

    @cached_property
    def order_found(self) -> bool:
        """Whether the comparisons speak against items that are all level."""
        if self._usual or self._is_plain:
            return bool(self._usual)
        fit = self._errors.estimate
        posterior = self.posterior
        assert posterior.learned is not None
        if posterior.learned.gain > _LEAST_GAIN:
            return True
        # So that the headline never denies what the posterior's intervals show.
        columns = (self._errors if posterior is fit else Uncertainty(posterior)).scores(0.95)
        return bool(columns["low"].max() > columns["high"].min())

    def sentence(self, certain: bool = False) -> str:
        return f"Reliability {self.value:.2f}." if certain or self.order_found else NO_ORDER
