"""All that a run under a confidence stop keeps."""

from typing import NamedTuple

import numpy as np

from bayesrank.policies.bayes import ConfidenceStop
from bayesrank.policies.beliefs import mode_engine, selection
from bayesrank.policies.beliefs.belief import Belief, new_belief
from bayesrank.policies.beliefs.goal import Goal, goal_of
from bayesrank.policies.beliefs.lookahead import break_even_prices
from bayesrank.policies.beliefs.selection import Weights
from bayesrank.policies.confidence import evidence
from bayesrank.policies.confidence.claim import Claim, claim_of
from bayesrank.policies.confidence.evidence import Evidence
from bayesrank.policies.policy import Policy

# Positions in Memory.progress: the rounds that are closed, their answers and this one's, and its size.
ROUNDS, READ, UNREAD, SIZE, LEAST_SIZE = range(5)
# The questions that had been asked when the round was full but had open ones; when the weights were set; and
# when the round began.
OVERDUE, RENEWED, BEGUN = range(5, 8)
# Whether one of its questions had fewer pairs than all to choose from; the verdict; the pair that needs most.
NARROWED, REASON, NEEDIEST, ITS_RIVAL = range(8, 12)

_FIRST_SCALE = 1.5  # of the belief that chooses the bets, which learns its own
_NEVER = 2**62


class Memory(NamedTuple):
    goal: Goal
    claim: Claim
    pooled: bool  # whether selection keeps to the rounds
    belief: Belief  # of the rounds that are closed
    mode: mode_engine.Memory  # what ranks the items until the stop is reached
    plan: Weights
    evidence: Evidence
    read: np.ndarray  # the counts of the closed rounds
    unread: np.ndarray  # and those of this one
    bounds: np.ndarray  # of leads, unless ``pooled``
    needs: np.ndarray
    greatest_needs: np.ndarray
    order: np.ndarray
    shares: np.ndarray  # of the design that this round is drawn from, and else zero
    pending: np.ndarray  # this round's answers and the open questions
    prices: np.ndarray
    progress: np.ndarray
    longest_stride: int  # questions between two renewals of the weights
    checkpoint: int = _NEVER


def build(policy: Policy, items: int) -> Memory:
    mode, goal, stop = mode_engine.build(policy, items), goal_of(policy, items), policy.rule(ConfidenceStop)
    assert stop is not None
    pooled = policy.keeps_to_rounds
    claim = claim_of(goal.model, items, goal.top, 1 - stop.confidence, stop.tolerance, pooled)
    read, unread = np.zeros((2, 3, items, items))
    bounds, wanted, pending = np.zeros((3, items, items))
    return Memory(
        goal,
        claim,
        pooled,
        new_belief(goal.model, np.full(items, _FIRST_SCALE**-2), learns=True, sided=True),
        mode,
        selection.new_weights(items),
        evidence.new_evidence(claim, items),
        read,
        unread,
        bounds,
        wanted,
        greatest_needs=np.zeros(items),
        order=np.arange(items),
        shares=np.zeros(items),
        pending=pending,
        prices=break_even_prices() if goal.cost else np.zeros(0),
        progress=np.zeros(ITS_RIVAL + 1, np.int64),
        longest_stride=max(items // 3, min(1024, 2**25 // items**2)),
    )
