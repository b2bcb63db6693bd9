"""The Bayes policy: ask what lowers the expected ranking loss, and stop by budget, cost or confidence."""

from dataclasses import dataclass
from typing import ClassVar

from bayesrank.arguments import real_number, whole_number
from bayesrank.errors import InputError
from bayesrank.policies.policy import Policy
from bayesrank.policies.rules import Budget, SelectionRule, StoppingRule
from bayesrank.priors import DEFAULT_PRIOR, Prior

LEAST_COST = 1e-12


def _checked_top(top: int | None) -> int | None:
    return None if top is None else whole_number("top", top, 1)


@dataclass(frozen=True)
class ExpectedLoss(SelectionRule):
    """The pair that most lowers the expected number of pairs in the wrong order.

    With ``top``, only pairs of a chosen and a left-out item count. Beside a ``ConfidenceStop`` it works on
    the pairs that keep the run from ending.
    """

    top: int | None = None
    estimator: ClassVar[str] = "posterior"

    def __post_init__(self) -> None:
        self._store(top=_checked_top(self.top))


@dataclass(frozen=True)
class InformationGain(SelectionRule):
    """The pair whose answer tells most about the scores, whether or not their order is in doubt."""

    estimator: ClassVar[str] = "posterior"


@dataclass(frozen=True)
class CostStop(StoppingRule):
    """Stop when no run of further comparisons is worth its price.

    ``cost`` is the price of a comparison, where one pair in the wrong order costs 1.
    """

    cost: float
    top: int | None = None
    estimator: ClassVar[str] = "posterior"

    def __post_init__(self) -> None:
        self._store(cost=real_number("cost", self.cost, LEAST_COST, ends="[)"), top=_checked_top(self.top))


@dataclass(frozen=True)
class ConfidenceStop(StoppingRule):
    """Stop when, with chance ``confidence``, no two items over ``tolerance`` apart are in the wrong order.

    With ``top``: when no item left out beats a chosen one by more than that. The claim is about any true
    scores, so the prior plays no part in it.
    """

    confidence: float = 0.95
    tolerance: float = 0.0
    top: int | None = None
    estimator: ClassVar[str] = "posterior"

    def __post_init__(self) -> None:
        self._store(
            confidence=real_number("confidence", self.confidence, 0.5, 1, "[)"),
            tolerance=real_number("tolerance", self.tolerance, 0, 100, "[]"),
            top=_checked_top(self.top),
        )


def require_an_end(policy: Policy) -> None:
    """Refuse a confidence that two equal items would put out of reach."""
    stop = policy.rule(ConfidenceStop)
    if stop and stop.tolerance == 0 and not policy.rule(Budget):
        raise InputError(
            "A confidence with no positive tolerance and no budget is never reached if two items are equal. "
            "Give a tolerance (the largest difference of scores that you do not care about) or a budget."
        )


def bayes_policy(
    prior: Prior | None = None,
    *,
    budget: int | None = None,
    cost: float | None = None,
    confidence: float | None = None,
    tolerance: float | None = None,
    top: int | None = None,
    model: str = "btl",
) -> Policy:
    """Rank all items, or find the ``top`` few, until the first of the given stops.

    ``budget`` is a number of comparisons, ``cost`` as in ``CostStop``, and ``confidence`` and ``tolerance``
    as in ``ConfidenceStop``. Without a ``prior``, the scores are normal with a scale that is learned.
    """
    stops: list[StoppingRule] = []
    if confidence is not None:
        stops.append(ConfidenceStop(confidence, 0.0 if tolerance is None else tolerance, top))
    elif tolerance is not None:
        raise InputError("A tolerance belongs to a confidence. Give one too, such as confidence=0.95.")
    if cost is not None:
        stops.append(CostStop(cost, top))
    if budget is not None:
        stops.append(Budget(budget))
    if not stops:
        raise InputError(
            "bayes_policy has no stop, so it would never end. Give a budget, a cost, or a confidence with a "
            "tolerance."
        )
    policy = Policy(ExpectedLoss(top), stops, DEFAULT_PRIOR if prior is None else prior, model)
    require_an_end(policy)
    return policy
