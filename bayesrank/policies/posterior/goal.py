"""What a policy's rules ask of a posterior engine, in the plain numbers that kernels take."""

from typing import NamedTuple

import numpy as np

from bayesrank.arguments import model_code
from bayesrank.core.jit import lean_kernel
from bayesrank.core.streams import subkey, uniform
from bayesrank.errors import InputError
from bayesrank.policies.bayes import ConfidenceStop, CostStop, ExpectedLoss, InformationGain, require_an_end
from bayesrank.policies.policy import Policy
from bayesrank.policies.rules import Budget
from bayesrank.policies.tally import ASKED, ENGINE, KEY, Tally

OTHER_SELECTION, EXPECTED_LOSS, INFORMATION_GAIN = range(3)
_LOT_SIZE = 1e-4  # far above rounding, and far below any difference in worth that matters


class Goal(NamedTuple):
    """``top``, ``cost`` and ``budget`` are zero where the policy has none."""

    model: int
    selection: int
    top: int
    cost: float
    budget: int
    confident: bool


def goal_of(policy: Policy, items: int) -> Goal:
    require_an_end(policy)
    selection = {ExpectedLoss: EXPECTED_LOSS, InformationGain: INFORMATION_GAIN}.get(type(policy.selection))
    cost, budget = policy.rule(CostStop), policy.rule(Budget)
    return Goal(
        model=model_code(policy.model),
        selection=selection or OTHER_SELECTION,
        top=_top(policy, items),
        cost=cost.cost if cost else 0.0,
        budget=budget.comparisons if budget else 0,
        confident=policy.rule(ConfidenceStop) is not None,
    )


def _top(policy: Policy, items: int) -> int:
    """A selection rule with no ``top`` of its own follows the stops."""
    tops = {stop.top for stop in policy.stops if isinstance(stop, CostStop | ConfidenceStop)}
    if isinstance(policy.selection, ExpectedLoss) and policy.selection.top:
        tops.add(policy.selection.top)
    if len(tops) > 1:
        raise InputError("The rules of this policy differ in top. Give each of them the same.")
    top = next(iter(tops), None) or 0
    if top >= items:
        raise InputError(f"top must be less than the number of items, {items}, not {top}.")
    return top


@lean_kernel
def draw_lots(tally: Tally, lots: np.ndarray) -> None:
    """A factor near 1 for each item, new at each question, so that position never settles a tie."""
    key = subkey(subkey(tally.counters[KEY], ENGINE), tally.counters[ASKED])
    for item in range(len(lots)):
        lots[item] = 1.0 + _LOT_SIZE * uniform(key, item)


@lean_kernel
def choose_top(tally: Tally, top: int, scores: np.ndarray, chosen: np.ndarray) -> None:
    """Mark the ``top`` best items, level ones by lot."""
    if top == 0:
        return
    key = subkey(tally.counters[KEY], ENGINE)
    for item in range(len(scores)):
        above = 0
        for other in range(len(scores)):
            lead = scores[other] - scores[item]
            above += lead > 0.0 if abs(lead) > 1e-9 else uniform(key, other) > uniform(key, item)
        chosen[item] = above < top
