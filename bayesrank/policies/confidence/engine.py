"""The engine of a policy with a confidence stop. It reads the answers a round at a time.

Within a round, selection takes the round's answers as questions that are still open, and so cannot follow
their luck. A rule that reads the answers for itself gets only the evidence of each pair's own.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesrank.model.laplace import score_covariance
from bayesrank.model.links import fisher_information
from bayesrank.numerics.dense import contrast
from bayesrank.numerics.jit import lean_kernel
from bayesrank.numerics.streams import subkey
from bayesrank.policies.bayes import ConfidenceStop
from bayesrank.policies.beliefs import belief as beliefs
from bayesrank.policies.beliefs import mode_engine, selection
from bayesrank.policies.beliefs.belief import Belief, lean_of, new_belief
from bayesrank.policies.beliefs.goal import EXPECTED_LOSS, NO, Goal, draw_lots, goal_of
from bayesrank.policies.beliefs.lookahead import break_even_prices
from bayesrank.policies.beliefs.selection import Weights
from bayesrank.policies.confidence import design, direct, evidence, needs
from bayesrank.policies.confidence.claim import Claim, claim_of
from bayesrank.policies.confidence.direct import LOSSES, SOFTNESS, WINS
from bayesrank.policies.confidence.evidence import Evidence
from bayesrank.policies.policy import Policy
from bayesrank.policies.tally import ASKED, CONFIDENCE, COST, ENGINE, GO_ON, KEY, TIE_BREAKING, Tally, draw
from bayesrank.support.problem import sort_descending

# How the pairs of some answers were chosen: without reading any of these answers, in a round or for a
# design from elsewhere; or in any way.
ROUND, FIXED, ADAPTIVE = np.arange(3)  # Numba would compile a kernel anew for each plain integer

# Positions in Memory.progress: the rounds that are closed, their answers and this one's, and its size.
ROUNDS, READ, UNREAD, SIZE, LEAST_SIZE = range(5)
# The questions that had been asked when the round was full but had open ones; when the weights were set; and
# when the round began.
OVERDUE, RENEWED, BEGUN = range(5, 8)
# Whether one of its questions had fewer pairs than all to choose from; the verdict; the pair that needs most.
NARROWED, REASON, NEEDIEST, ITS_RIVAL = range(8, 12)

_FIRST_SCALE = 1.5  # of the belief that chooses the bets, which learns its own
_FITS_FROM_AFAR = 6
# A round has at least so many questions for each item in doubt, since a sparse one links them poorly; and
# otherwise this share of those that seem to be needed.
_FIRST_DEGREE, _LEAST_DEGREE, _MOST_DEGREE, _SHARE = 1.5, 2.5, 16, 0.06
_CROWD, _SPARSE, _DRAWN_DEGREE = 8, 10, 0.7  # a round is drawn for so many items, below that many an item
_RENEWALS = 8  # of the weights, in a round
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


@lean_kernel
def forget(memory: Memory, tally: Tally) -> None:
    """Start before any answer, whatever the tally holds."""
    for at in range(len(memory.progress)):
        memory.progress[at] = 0
    for a in range(len(memory.order)):
        for b in range(len(memory.order)):
            memory.bounds[a, b] = -np.inf
            for what in range(3):
                memory.read[what, a, b] = memory.unread[what, a, b] = 0.0
    evidence.clear(memory.evidence, memory.claim)
    beliefs.forget(memory.belief)
    beliefs.refit(memory.belief, memory.read)
    _prepare(memory, tally)


@lean_kernel
def restart(memory: Memory, tally: Tally) -> None:
    """Bare counts tell neither the sides nor how the pairs were chosen."""
    start_from(memory, tally, ADAPTIVE)


@lean_kernel
def start_from(memory: Memory, tally: Tally, chosen: np.int64) -> None:
    forget(memory, tally)
    for a in range(len(memory.order)):
        for b in range(len(memory.order)):
            if tally.wins[a, b] + tally.wins[b, a] > 0.0:
                count(memory, a, b, tally.wins[a, b] / 2, tally.wins[b, a] / 2, 0.0)
    close(memory, tally, chosen)


@lean_kernel
def count(memory: Memory, left: int, right: int, wins: float, losses: float, soft: float) -> None:
    memory.unread[WINS, left, right] += wins
    memory.unread[LOSSES, left, right] += losses
    memory.unread[SOFTNESS, left, right] += soft


@lean_kernel
def absorb(memory: Memory, i: int, j: int, wins: float, losses: float) -> None:
    """Several answers on one pair, which do not end the round."""
    count(memory, i, j, wins, losses, 0.0)
    memory.progress[UNREAD] += round(wins + losses)


@lean_kernel
def observe(memory: Memory, tally: Tally, i: int, j: int, outcome: float) -> None:
    count(memory, i, j, outcome, 1.0 - outcome, direct.softness(outcome))
    memory.progress[UNREAD] += 1
    review(memory, tally)


@lean_kernel
def review(memory: Memory, tally: Tally) -> None:
    """Close a round that is full. It waits for the rest of a batch, but not beyond the next question."""
    progress = memory.progress
    if progress[UNREAD] < progress[SIZE]:
        return
    if progress[OVERDUE] < 0:
        progress[OVERDUE] = tally.counters[ASKED]
    if progress[OVERDUE] == tally.counters[ASKED]:
        for a in range(len(memory.order)):
            for b in range(a):
                if tally.waiting[a, b] > 0.0:
                    return
    if progress[BEGUN] == tally.counters[ASKED]:  # its answers are all late ones
        narrow(memory)
    close(memory, tally, ROUND)


@lean_kernel
def narrow(memory: Memory) -> None:
    """The next question is not free to be any pair, so the round is not drawn from its design after all."""
    memory.progress[NARROWED] = 1
    for item in range(len(memory.shares)):
        memory.shares[item] = 0.0


@lean_kernel
def close(memory: Memory, tally: Tally, chosen: np.int64) -> None:
    """Read the answers that have been counted since the last round, and plan the next."""
    found, claim, belief, progress = memory.evidence, memory.claim, memory.belief, memory.progress
    read, unread, items = memory.read, memory.unread, len(memory.order)
    size = total = soft = 0.0
    for a in range(items):
        for b in range(items):
            for what in range(3):
                read[what, a, b] += unread[what, a, b]
            size += unread[WINS, a, b] + unread[LOSSES, a, b]
            total, soft = total + read[WINS, a, b] + read[LOSSES, a, b], soft + read[SOFTNESS, a, b]
    if size == 0.0:
        return
    if memory.pooled and claim.top and (progress[ROUNDS] == 0 and chosen != ROUND):
        evidence.stake(found, claim, belief, memory.order, NO)
    if chosen != ROUND:
        narrow(memory)
        progress[NARROWED] = 0
    for _ in range(_FITS_FROM_AFAR if memory.pooled and chosen != ROUND else 0):
        beliefs.refit(belief, read)
    if memory.pooled and chosen != ADAPTIVE:
        evidence.measure(found, belief, unread, memory.shares)
        evidence.multiply(found, claim, belief, unread, chosen == ROUND)
        # Where a pair cannot be asked, a round must be long enough to link its items through others.
        unlinked = contrast(found.resistance, progress[NEEDIEST], progress[ITS_RIVAL]) * evidence.UNLINKED > 1
        progress[LEAST_SIZE] = min(2 * size, _MOST_DEGREE * items) if unlinked else progress[LEAST_SIZE] // 2
    elif memory.pooled:
        evidence.multiply_directly(found, claim, lean_of(belief), unread)
    beliefs.refit(belief, read)
    for a in range(items):
        for b in range(items):
            if not memory.pooled and unread[WINS, a, b] + unread[LOSSES, a, b] > 0.0:
                memory.bounds[a, b] = direct.lower_bound(claim, read, lean_of(belief), a, b)
                memory.bounds[b, a] = direct.lower_bound(claim, read, lean_of(belief), b, a)
            for what in range(3):
                unread[what, a, b] = 0.0
    found.dispersion[0] = max(0.25, 1.0 - 4.0 * soft / (total + 4.0))
    progress[ROUNDS], progress[READ] = progress[ROUNDS] + 1, round(total)
    _prepare(memory, tally)


@lean_kernel
def _set_needs(memory: Memory) -> None:
    found, claim, wanted, items = memory.evidence, memory.claim, memory.needs, len(memory.order)
    by_paths = not memory.pooled or claim.tolerance == 0.0
    if by_paths:
        for a in range(items):
            for b in range(items):
                wanted[a, b] = 0.0 if evidence.is_settled(found, claim, a, b) else -np.inf
                wanted[a, b] = wanted[a, b] if memory.pooled else memory.bounds[a, b]
        direct.add_along_paths(wanted)
    for a in range(items):
        for b in range(items):
            is_known = a == b or (by_paths and wanted[a, b] >= -claim.tolerance)
            wanted[a, b] = 0.0 if is_known else needs.need(found, claim, memory.belief, a, b)


@lean_kernel
def _prepare(memory: Memory, tally: Tally) -> None:
    """The verdict on the closed rounds, and what the next one is to find out."""
    goal, belief, progress, order = memory.goal, memory.belief, memory.progress, memory.order
    work, greatest, items = memory.evidence.work, memory.greatest_needs, len(memory.order)
    for item in range(items):
        work[0, item] = belief.centre[item] + 1e-9 * draw(tally, TIE_BREAKING, item)
    sort_descending(work[0], order, items)
    if memory.pooled and goal.top:
        evidence.stake(memory.evidence, memory.claim, belief, order, progress[ROUNDS] == 0)
    _set_needs(memory)
    if goal.top:
        needs.order_top(memory.needs, goal.top, order, work)
    else:
        needs.order_all(memory.needs, order, work)
    top = goal.top if progress[ROUNDS] else 0  # at first any item may be among them
    progress[NEEDIEST], progress[ITS_RIVAL] = needs.keep_those_of(memory.needs, top, order, greatest)
    progress[REASON] = GO_ON if greatest[progress[NEEDIEST]] > 0.0 else CONFIDENCE
    if goal.cost and progress[REASON] == GO_ON:
        is_dear = selection.next_worth(memory.plan, belief, goal, tally, memory.prices) <= goal.cost
        progress[REASON] = COST if is_dear else GO_ON
    _begin_round(memory, tally)


@lean_kernel
def _begin_round(memory: Memory, tally: Tally) -> None:
    goal, progress, plan, items = memory.goal, memory.progress, memory.plan, len(memory.order)
    in_doubt, waiting = 0, 0.0
    for i in range(items):
        in_doubt += memory.greatest_needs[i] > 0.0
        for j in range(i):
            plan.information[i, j], waiting = (
                design.information(memory.belief, i, j),
                waiting + tally.waiting[i, j],
            )
    is_free = not (waiting or progress[NARROWED]) and 2 * len(tally.pairs) == items * (items - 1)
    narrow(memory)
    set_size(memory)
    if _is_aimed(memory) and goal.top and is_free and _CROWD <= in_doubt > progress[SIZE] / _SPARSE:
        design.set_shares(plan.information, memory.needs, memory.greatest_needs, memory.shares, plan.work)
        set_size(memory)
    progress[UNREAD], progress[NARROWED], progress[OVERDUE], progress[RENEWED] = 0, 0, -1, -1
    progress[BEGUN], plan.formed[0] = tally.counters[ASKED], False


@lean_kernel
def _is_aimed(memory: Memory) -> bool:
    return memory.goal.settling and memory.goal.selection == EXPECTED_LOSS and not memory.goal.cost


@lean_kernel
def _level_information(memory: Memory) -> float:
    return fisher_information(memory.goal.model, lean_of(memory.belief))


@lean_kernel
def set_size(memory: Memory) -> None:
    goal, progress, items = memory.goal, memory.progress, len(memory.order)
    in_doubt, total, read = 0, 0.0, progress[READ]
    for wanted in memory.greatest_needs:
        in_doubt, total = in_doubt + (wanted > 0.0), total + wanted
    share = min(_SHARE * total / _level_information(memory), _MOST_DEGREE * items)
    if not memory.pooled:
        size = float(max(1, items // 2, read // 50))
    elif design.totals(memory.shares)[1] > 0.0:
        size = max(min(share, read / 10), _DRAWN_DEGREE * in_doubt)
    elif _is_aimed(memory):
        least = (_LEAST_DEGREE if read else _FIRST_DEGREE) * (in_doubt - 2) + 1
        size = max(min(share, read / 2), least, progress[LEAST_SIZE])
    else:
        size = max(min(read / 8, _MOST_DEGREE * items), _LEAST_DEGREE * (items - 2) + 1)
    progress[SIZE] = max(1, min(int(size), goal.budget - read) if goal.budget else int(size))


@lean_kernel
def _aim(memory: Memory, placed: float) -> None:
    """Plan by the round's own covariance, as that alone gives evidence.

    The questions still to be placed stand in as a little precision of each item's own.
    """
    plan, belief, greatest = memory.plan, memory.belief, memory.greatest_needs
    rows, own, size = belief.answers, plan.work[0], memory.progress[SIZE]
    count, total, most = 0, 1e-300, 0.0
    for i in range(len(own)):
        total, most = total + greatest[i], max(most, greatest[i])
        for j in range(i):
            if memory.pending[i, j] > 0.0:
                rows.first[count], rows.second[count] = i, j
                belief.curvature[count], count = memory.pending[i, j] * plan.information[i, j], count + 1
            plan.waiting[i, j] = memory.pending[i, j]
    to_come = 2.0 * _level_information(memory) * (0.1 * max(size - placed, 0.0) + 0.01 * size)
    for i in range(len(own)):
        aimed = memory.goal.selection == EXPECTED_LOSS and most > 0.0
        own[i] = to_come * ((greatest[i] + 0.2 * most) / total if aimed else 1.0 / len(own))
    score_covariance(beliefs.first_rows(rows, count), belief.curvature, own, belief.factor, plan.covariance)
    if memory.goal.selection == EXPECTED_LOSS:
        selection.weigh_needs(plan, memory.needs, belief.factor)
    plan.formed[0] = True


@lean_kernel
def propose(memory: Memory, tally: Tally) -> tuple[int, int]:
    goal, plan, belief, unread, progress = (
        memory.goal,
        memory.plan,
        memory.belief,
        memory.unread,
        memory.progress,
    )
    if design.totals(memory.shares)[1] > 0.0:
        key = subkey(subkey(tally.counters[KEY], ENGINE), -1 - progress[ROUNDS])
        return design.draw_pair(memory.shares, key, tally.counters[ASKED])
    placed = 0.0
    for i in range(len(memory.order)):
        for j in range(i):
            answered = unread[WINS, i, j] + unread[LOSSES, i, j] + unread[WINS, j, i] + unread[LOSSES, j, i]
            memory.pending[i, j] = answered + tally.waiting[i, j]
            placed += memory.pending[i, j]
    stride, asked = min(max(1, progress[SIZE] // _RENEWALS), memory.longest_stride), tally.counters[ASKED]
    if not goal.settling and not plan.formed[0]:
        selection.weigh(plan, belief, goal, tally)
        selection.form(plan, belief, goal)
    elif goal.settling and (not plan.formed[0] or asked // stride != progress[RENEWED] // stride):
        _aim(memory, placed)
        progress[RENEWED] = asked
    selection.allow_for_open_questions(plan, goal, memory.pending)
    draw_lots(tally, plan.lots)
    i, j, _, _ = selection.best_pair(plan, belief, goal, tally, memory.prices, NO)
    return i, j


@lean_kernel
def verdict(memory: Memory, tally: Tally) -> int:
    return memory.progress[REASON]


@lean_kernel
def estimate(memory: Memory, tally: Tally, scores: np.ndarray) -> None:
    """Once the stop is reached, the belief's scores in the order that is settled."""
    if memory.progress[REASON] != CONFIDENCE:
        mode_engine.share_scale(memory.mode, memory.goal.learns, memory.belief)
        mode_engine.estimate(memory.mode, tally, scores)
        return
    above = math.inf
    for item in memory.order:
        scores[item] = above = min(memory.belief.centre[item], above - 1e-6)


def moments(memory: Memory, tally: Tally) -> tuple[np.ndarray, np.ndarray]:
    mode_engine.share_scale(memory.mode, memory.goal.learns, memory.belief)
    return mode_engine.moments(memory.mode, tally)
