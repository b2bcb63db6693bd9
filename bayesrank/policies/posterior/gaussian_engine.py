"""The engine for any number of items: a Gaussian posterior, updated in K^2 operations a comparison."""

import math
from typing import NamedTuple

import numpy as np

from bayesrank.core.jit import lean_kernel
from bayesrank.errors import InputError
from bayesrank.policies.bayes import ConfidenceStop
from bayesrank.policies.policy import Policy
from bayesrank.policies.posterior import belief as beliefs
from bayesrank.policies.posterior import planning
from bayesrank.policies.posterior.belief import Belief, new_belief
from bayesrank.policies.posterior.boundary import Boundary, settling_variance, stopping_boundary
from bayesrank.policies.posterior.dense import contrast
from bayesrank.policies.posterior.goal import (
    EXPECTED_LOSS,
    OTHER_SELECTION,
    Goal,
    choose_top,
    counts,
    draw_lots,
    goal_of,
)
from bayesrank.policies.posterior.lookahead import break_even_prices
from bayesrank.policies.posterior.planning import Plan
from bayesrank.policies.tally import CONFIDENCE, COST, GO_ON, Tally
from bayesrank.priors import Normal, Prior

MOST_ITEMS = 2000
_FLAT = 1e-5  # a prior precision that only keeps items with no comparisons finite
_PINNED = 1e6


class Memory(NamedTuple):
    goal: Goal
    belief: Belief  # what the rules read; a confidence stop sets its prior aside
    posterior: Belief  # fitted afresh for each estimate
    plan: Plan
    boundary: Boundary
    prices: np.ndarray
    chosen: np.ndarray
    steps: np.ndarray  # one number: updates since the last restart
    worth: np.ndarray  # one number: of the next comparison, when the weights were last set
    fit_every: int
    weigh_every: int
    checkpoint: int


def prior_precision(prior: Prior, items: int) -> np.ndarray:
    """A support is stood in for by the normal prior with the variance of its box or ball."""
    if isinstance(prior, Normal):
        if prior.learned:
            raise InputError("A policy cannot learn the prior's scale. Give a fixed one, as in Normal(1.5).")
        return np.full(items, prior.scale**-2)
    prior.require_room(items)
    precision = np.full(items, (3 if prior.norm == "max" else items + 1) / prior.radius**2)
    precision[0] *= _PINNED
    return precision


def evidence(model: int, items: int) -> Belief:
    """A belief that rests on the answers alone."""
    return new_belief(model, np.full(items, _FLAT))


def build(policy: Policy, items: int) -> Memory:
    if items > MOST_ITEMS:
        raise InputError(f"A policy with a posterior takes at most {MOST_ITEMS:,} items, not {items:,}.")
    goal, stop = goal_of(policy, items), policy.rule(ConfidenceStop)
    precision = prior_precision(policy.prior, items)
    if stop:
        belief = evidence(goal.model, items)
        boundary = stopping_boundary(goal.model, items, goal.top, 1 - stop.confidence, stop.tolerance)
    else:
        # A cost is weighed under the prior as stated. Otherwise, selection need not suffer from a wrong
        # scale.
        learns = isinstance(policy.prior, Normal) and goal.selection == EXPECTED_LOSS and not goal.cost
        belief, boundary = new_belief(goal.model, precision, learns), Boundary(np.zeros(0), np.zeros(0))
    weigh_every = max(1, items // 12)
    fit_every = weigh_every * min(4, math.ceil(items / 3))
    return Memory(
        goal,
        belief,
        new_belief(goal.model, precision),
        planning.new_plan(items),
        boundary,
        prices=break_even_prices() if goal.cost else np.zeros(0),
        chosen=np.zeros(items, bool),
        steps=np.zeros(1, np.int64),
        worth=np.zeros(1),
        fit_every=fit_every,
        weigh_every=weigh_every,
        checkpoint=fit_every * max(1, min(1024, 2**25 // items**2) // fit_every),
    )


@lean_kernel
def _plans(goal: Goal) -> bool:
    return goal.selection != OTHER_SELECTION or goal.cost > 0.0


@lean_kernel
def _fit(memory: Memory, tally: Tally, afresh: bool) -> None:
    pairs = beliefs.fit(memory.belief, tally.wins, afresh)
    if memory.goal.selection == EXPECTED_LOSS and not memory.goal.settling:
        memory.plan.scatter[0] = beliefs.pair_scatter(memory.belief, pairs)


@lean_kernel
def _weigh(memory: Memory, tally: Tally) -> None:
    goal, plan = memory.goal, memory.plan
    if goal.cost:
        planning.weigh(plan, memory.belief, goal, False, memory.boundary, tally)
        planning.form(plan, memory.belief, goal)
        _, _, best, mean = planning.best_pair(plan, memory.belief, goal, tally, memory.prices, True)
        # Other selection rules do not seek out the comparison that is worth most.
        memory.worth[0] = best if goal.selection == EXPECTED_LOSS else mean
    if goal.selection != OTHER_SELECTION and (goal.settling or not goal.cost):
        planning.weigh(plan, memory.belief, goal, goal.settling, memory.boundary, tally)


@lean_kernel
def restart(memory: Memory, tally: Tally) -> None:
    memory.steps[0] = 0
    if _plans(memory.goal) or memory.goal.confident:
        _fit(memory, tally, True)
        _weigh(memory, tally)


@lean_kernel
def absorb(memory: Memory, tally: Tally, i: int, j: int, wins: float, losses: float) -> None:
    """Take in any number of answers on one pair as one step."""
    if not (_plans(memory.goal) or memory.goal.confident):
        return
    memory.steps[0] += 1
    precision = beliefs.update(memory.belief, i, j, wins, losses)
    if memory.steps[0] % memory.fit_every == 0:
        _fit(memory, tally, False)
    if memory.steps[0] % memory.weigh_every == 0:
        _weigh(memory, tally)
    elif memory.plan.formed[0]:
        planning.add_precision(memory.plan, memory.goal, i, j, precision)


@lean_kernel
def observe(memory: Memory, tally: Tally, i: int, j: int, outcome: float) -> None:
    absorb(memory, tally, i, j, outcome, 1.0 - outcome)


@lean_kernel
def propose(memory: Memory, tally: Tally) -> tuple[int, int]:
    goal, plan = memory.goal, memory.plan
    if not plan.formed[0]:
        planning.form(plan, memory.belief, goal)
    planning.allow_for_open_questions(plan, goal, tally)
    draw_lots(tally, plan.lots)
    i, j, worth, _ = planning.best_pair(plan, memory.belief, goal, tally, memory.prices, False)
    # Pairs that are all but level are worth settling only at the end, when other answers no longer move them.
    if goal.selection == EXPECTED_LOSS and not goal.settling and worth * plan.scale[0] < goal.cost:
        i, j, _, _ = planning.best_pair(plan, memory.belief, goal, tally, memory.prices, True)
    return i, j


@lean_kernel
def is_settled(memory: Memory, tally: Tally) -> bool:
    """Whether the policy has a confidence stop, and every pair that counts has crossed its boundary."""
    if not memory.goal.confident:
        return False
    mean = memory.belief.mean
    choose_top(tally, memory.goal.top, mean, memory.chosen)
    for i in range(len(mean)):
        for j in range(i):
            if counts(memory.goal, memory.chosen, i, j) and not (
                contrast(memory.belief.covariance, i, j)
                <= settling_variance(memory.boundary, mean[i] - mean[j])
            ):
                return False
    return True


@lean_kernel
def verdict(memory: Memory, tally: Tally) -> int:
    if is_settled(memory, tally):
        return CONFIDENCE
    return COST if memory.goal.cost and memory.worth[0] <= memory.goal.cost else GO_ON


@lean_kernel
def estimate(memory: Memory, tally: Tally, scores: np.ndarray) -> None:
    belief = memory.belief
    if not is_settled(memory, tally):
        belief = memory.posterior
        beliefs.find_mode(belief, tally.wins)
    for item in range(len(scores)):
        scores[item] = belief.mean[item]


def moments(memory: Memory, tally: Tally) -> tuple[np.ndarray, np.ndarray]:
    """The estimate, and a covariance that is right for differences."""
    belief = memory.belief
    if not is_settled(memory, tally):
        belief = memory.posterior
        beliefs.laplace(belief, tally.wins)
    return belief.mean.copy(), belief.covariance.copy()
