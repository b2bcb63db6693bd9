"""How much of an order the comparisons hold. Every kind of result takes that from here.

The usual formula, one less the errors' share of the scores' variance, believes a stretched MLE: it gives 0.85
to coin flips whose pairs were chosen adaptively. It is also far too low where comparisons are few. A
posterior with a learned scale has neither fault. But it takes the design to know nothing of the scores, so
where a fixed design set like against like, the usual formula is the one that is right.
"""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from bayesrank.fitting.estimate import under_prior
from bayesrank.fitting.uncertainty import Uncertainty
from bayesrank.model.graph import Graph
from bayesrank.model.scale import LearnedScale
from bayesrank.priors import DEFAULT_PRIOR, Normal, Prior

_SCALE_SLACK = 1.25
_Z = 2.33  # one-sided, once in 100
_LEAST_GAIN = _Z**2 / 2  # of the log evidence
# With so many pairs, and so many for each item, the usual formula is right and far quicker.
_MANY_PAIRS, _PAIRS_PER_ITEM = 50_000, 25


class Reliability:
    """Of the centred ``score`` that is ``shown`` with its ``low`` and ``high``, under the ``prior`` if any.

    ``errors`` are those of any estimate from the same comparisons. ``fixed`` says that the scores are the
    MLE, and that no answer can have swayed the choice of pairs.
    """

    def __init__(
        self, errors: Uncertainty, shown: Mapping[str, np.ndarray], prior: Prior | None, fixed: bool = False
    ) -> None:
        self._errors, self._shown, self._prior, self._fixed = errors, shown, prior, fixed
        self._scores, pairs = shown["score"], errors.estimate.pairs
        self._is_plain = fixed and len(pairs.wins) > max(_MANY_PAIRS, _PAIRS_PER_ITEM * pairs.items)

    @cached_property
    def _learned(self) -> LearnedScale:
        fit = self._errors.estimate
        if not fit.learned:
            prior = self._prior if isinstance(self._prior, Normal) and self._prior.learned else DEFAULT_PRIOR
            fit = under_prior(fit.comparisons, fit.model, Graph(fit.pairs, fit.graph.group), prior)
        assert fit.learned is not None
        return fit.learned

    @cached_property
    def _usual(self) -> float:
        """Zero unless it is far beyond what chance gives, as it runs high on a few coin flips."""
        size, items = self._scores @ self._scores, len(self._scores)
        noise = float(self._errors.variances.values.sum()) if self._fixed else math.inf
        noise *= 1 if self._errors.sandwich else self._errors.estimate.dispersion
        least = 1 + _Z * math.sqrt(2 / items) if self._is_plain else 2 + 4 * math.sqrt(2 / items)
        return float(1 - noise / size) if size > least * noise else 0.0

    @cached_property
    def value(self) -> float:
        """The squared correlation that the scores are expected to have with the true ones."""
        size = math.sqrt(self._scores @ self._scores)
        if self._errors.estimate.design.loadings is not None:  # the scores are then a posterior's own
            return size**2 / (size**2 + float(self._errors.variances.values.sum()))
        if self._is_plain or size < 1e-10:
            return self._usual
        return max(self._usual, self._learned.squared_correlation(self._scores / size))

    @property
    def _features_tell(self) -> bool:
        if (loadings := self._errors.estimate.design.loadings) is None:
            return False
        effects = self._errors.effects(0.95)[loadings.any(axis=0)]
        margin = self._errors.critical_value(0.99, len(effects)) * effects["se"]
        return bool((effects["estimate"].abs() > margin).any())

    @cached_property
    def order_found(self) -> bool:
        """Whether the comparisons speak against items that are all level."""
        if self._usual or self._is_plain:
            return bool(self._usual)
        if self._features_tell or self._learned.gain > _LEAST_GAIN:
            return True
        # Otherwise, so that the headline denies no sound interval that is shown.
        if self._prior is None:
            items = len(self._scores)
            margin = self._errors.critical_value(0.95, items * (items - 1) / 2) * self._shown["se"]
            return self._fixed and bool((self._scores - margin).max() > (self._scores + margin).min())
        return not self.warnings() and bool(self._shown["low"].max() > self._shown["high"].min())

    def sentence(self, certain: bool = False) -> str:
        if certain or self.order_found:
            return f"Reliability {self.value:.2f}."
        why = ": coin flips could explain the outcomes" * bool(len(self._errors.estimate.pairs.wins))
        return f"No order has been found{why}."

    def warnings(self) -> list[str]:
        """On a stated scale that the comparisons deny."""
        if not isinstance(self._prior, Normal) or self._prior.learned:
            return []
        low, high, stated = self._learned.scale["low"], self._learned.scale["high"], self._prior.scale
        said = (
            f"The answers put the scale of the scores between {low:.2g} and {high:.2g}, and the prior states "
            f"{stated:g}, so the intervals may be far off. Leave the prior out to learn it."
        )
        return [] if low / _SCALE_SLACK < stated < high * _SCALE_SLACK else [said]
