"""The engine for any number of items: a Gaussian posterior, updated in K^2 operations a comparison."""

import math
from typing import NamedTuple

import numpy as np

from bayesrank.numerics.dense import contrast
from bayesrank.numerics.jit import lean_kernel
from bayesrank.policies.bayes import ConfidenceStop
from bayesrank.policies.beliefs import belief as beliefs
from bayesrank.policies.beliefs import mode_engine, selection
from bayesrank.policies.beliefs.belief import Belief, new_belief
from bayesrank.policies.beliefs.boundary import Boundary, settling_variance, stopping_boundary
from bayesrank.policies.beliefs.goal import (
    EXPECTED_LOSS,
    NO,
    OTHER_SELECTION,
    YES,
    Goal,
    choose_top,
    counts,
    draw_lots,
    goal_of,
)
from bayesrank.policies.beliefs.lookahead import break_even_prices
from bayesrank.policies.beliefs.selection import Weights
from bayesrank.policies.policy import Policy
from bayesrank.policies.tally import ASKED, CONFIDENCE, COST, GO_ON, Tally
from bayesrank.priors import Normal

SCALE_EVERY = 25  # one question in so many measures the scale
_FLAT = 1e-5  # a prior precision that only keeps items with no comparisons finite


class Memory(NamedTuple):
    goal: Goal
    belief: Belief  # what the rules read; a confidence stop sets its prior aside
    mode: mode_engine.Memory  # what ranks the items, unless a confidence stop is reached
    plan: Weights
    boundary: Boundary
    prices: np.ndarray
    chosen: np.ndarray
    steps: np.ndarray  # one number: updates since the last restart
    worth: np.ndarray  # one number: of the next comparison, when the weights were last set
    fit_every: int
    weigh_every: int
    checkpoint: int


def build(policy: Policy, items: int) -> Memory:
    mode, goal, stop = mode_engine.build(policy, items), goal_of(policy, items), policy.rule(ConfidenceStop)
    if stop:
        belief = new_belief(goal.model, np.full(items, _FLAT))
        boundary = stopping_boundary(goal.model, items, goal.top, 1 - stop.confidence, stop.tolerance)
    else:
        # A cost is weighed under the prior as stated. Selection alone need not suffer from a wrong scale.
        adapts = isinstance(policy.prior, Normal) and goal.selection == EXPECTED_LOSS and not goal.cost
        belief = new_belief(goal.model, mode.belief.precision, goal.learns or adapts)
        boundary = Boundary(np.zeros(0), np.zeros(0))
    weigh_every = max(1, items // 12)
    fit_every = weigh_every * min(4, math.ceil(items / 3))
    return Memory(
        goal,
        belief,
        mode,
        selection.new_weights(items),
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
def _renew(memory: Memory, tally: Tally) -> None:
    """Do whichever of the K^3 tasks are due."""
    goal, plan, belief, steps = memory.goal, memory.plan, memory.belief, memory.steps[0]
    if steps % memory.fit_every == 0:
        pairs = beliefs.fit(belief, tally.wins, steps == 0)
        if goal.selection == EXPECTED_LOSS and not goal.settling:
            plan.scatter[0] = beliefs.pair_scatter(belief, pairs)
    if steps % memory.weigh_every:
        return
    if goal.cost:
        selection.weigh(plan, belief, goal, NO, memory.boundary, tally)
        selection.form(plan, belief, goal)
        _, _, best, mean = selection.best_pair(plan, belief, goal, tally, memory.prices, YES)
        # Other selection rules do not seek out the comparison that is worth most.
        memory.worth[0] = best if goal.selection == EXPECTED_LOSS else mean
    if goal.selection != OTHER_SELECTION and (goal.settling or not goal.cost):
        selection.weigh(plan, belief, goal, goal.settling, memory.boundary, tally)


@lean_kernel
def restart(memory: Memory, tally: Tally) -> None:
    memory.steps[0] = 0
    _renew(memory, tally)


@lean_kernel
def absorb(memory: Memory, i: int, j: int, wins: float, losses: float) -> None:
    """The K^2 part of taking in answers on one pair."""
    precision = beliefs.update(memory.belief, i, j, wins, losses)
    if memory.plan.formed[0]:
        selection.add_precision(memory.plan, memory.goal, i, j, precision)


@lean_kernel
def observe(memory: Memory, tally: Tally, i: int, j: int, outcome: float) -> None:
    absorb(memory, i, j, outcome, 1.0 - outcome)
    memory.steps[0] += 1
    _renew(memory, tally)


@lean_kernel
def propose(memory: Memory, tally: Tally) -> tuple[int, int]:
    goal, plan = memory.goal, memory.plan
    if not plan.formed[0]:
        selection.form(plan, memory.belief, goal)
    selection.allow_for_open_questions(plan, goal, tally)
    draw_lots(tally, plan.lots)
    if goal.measures_scale and (tally.counters[ASKED] + 1) % SCALE_EVERY == 0:
        i, j = selection.widest_pair(plan, memory.belief, tally)
        if i >= 0:
            return i, j
    i, j, worth, _ = selection.best_pair(plan, memory.belief, goal, tally, memory.prices, NO)
    # Pairs that are all but level are worth settling only at the end, when other answers no longer move them.
    if goal.selection == EXPECTED_LOSS and not goal.settling and worth * plan.scale[0] < goal.cost:
        i, j, _, _ = selection.best_pair(plan, memory.belief, goal, tally, memory.prices, YES)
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
def _share_scale(memory: Memory) -> None:
    """A learned scale is also that of the ranking."""
    if memory.goal.learns and memory.belief.scale:
        for item in range(len(memory.chosen)):
            memory.mode.belief.precision[item] = memory.belief.precision[item]


@lean_kernel
def estimate(memory: Memory, tally: Tally, scores: np.ndarray) -> None:
    if is_settled(memory, tally):
        for item in range(len(scores)):
            scores[item] = memory.belief.mean[item]
    else:
        _share_scale(memory)
        mode_engine.estimate(memory.mode, tally, scores)


def moments(memory: Memory, tally: Tally) -> tuple[np.ndarray, np.ndarray]:
    _share_scale(memory)
    return mode_engine.moments(memory.mode, tally)
