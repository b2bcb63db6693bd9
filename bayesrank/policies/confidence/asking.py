"""How long a round is, and which pairs it asks.

Its answers are taken as questions that are still open, so that selection cannot follow their luck.
"""

from bayesrank.model.laplace import score_covariance
from bayesrank.model.links import fisher_information
from bayesrank.numerics.jit import lean_kernel
from bayesrank.numerics.streams import subkey
from bayesrank.policies.beliefs import belief as beliefs
from bayesrank.policies.beliefs import selection
from bayesrank.policies.beliefs.belief import lean_of
from bayesrank.policies.beliefs.goal import EXPECTED_LOSS, NO, draw_lots
from bayesrank.policies.confidence import design
from bayesrank.policies.confidence.direct import LOSSES, WINS
from bayesrank.policies.confidence.memory import (
    BEGUN,
    LEAST_SIZE,
    NARROWED,
    OVERDUE,
    READ,
    RENEWED,
    ROUNDS,
    SIZE,
    UNREAD,
    Memory,
)
from bayesrank.policies.tally import ASKED, ENGINE, KEY, Tally

# A round has at least so many questions for each item in doubt, since a sparse one links them poorly; and
# otherwise this share of those that seem to be needed.
_FIRST_DEGREE, _LEAST_DEGREE, MOST_DEGREE, _SHARE = 1.5, 2.5, 16, 0.06
_CROWD, _SPARSE, _DRAWN_DEGREE = 8, 10, 0.7  # a round is drawn for so many items, below that many an item
_RENEWALS = 8  # of the weights, in a round


@lean_kernel
def narrow(memory: Memory) -> None:
    """The next question is not free to be any pair, so the round is not drawn from its design after all."""
    memory.progress[NARROWED] = 1
    for item in range(len(memory.shares)):
        memory.shares[item] = 0.0


@lean_kernel
def begin_round(memory: Memory, tally: Tally) -> None:
    goal, progress, plan, items = memory.goal, memory.progress, memory.plan, len(memory.order)
    in_doubt, waiting = 0, 0.0
    for i in range(items):
        in_doubt += memory.greatest_needs[i] > 0.0
        for j in range(i):
            plan.information[i, j] = design.information(memory.belief, i, j)
            waiting += tally.waiting[i, j]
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
    share = min(_SHARE * total / _level_information(memory), MOST_DEGREE * items)
    if not memory.pooled:
        size = float(max(1, items // 2, read // 50))
    elif design.totals(memory.shares)[1] > 0.0:
        size = max(min(share, read / 10), _DRAWN_DEGREE * in_doubt)
    elif _is_aimed(memory):
        least = (_LEAST_DEGREE if read else _FIRST_DEGREE) * (in_doubt - 2) + 1
        size = max(min(share, read / 2), least, progress[LEAST_SIZE])
    else:
        size = max(min(read / 8, MOST_DEGREE * items), _LEAST_DEGREE * (items - 2) + 1)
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
