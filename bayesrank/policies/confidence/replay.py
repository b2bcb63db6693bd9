"""Rebuild the evidence from answers that are on record."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bayesrank.numerics.jit import lean_kernel
from bayesrank.policies.confidence import asking, engine
from bayesrank.policies.confidence.direct import softness
from bayesrank.policies.confidence.engine import ADAPTIVE
from bayesrank.policies.confidence.memory import BEGUN, NARROWED, UNREAD, Memory
from bayesrank.policies.tally import Tally


class Answers(NamedTuple):
    """A row each. ``ties`` is the part that is ties of a row that sums several, and else negative."""

    left: np.ndarray
    right: np.ndarray
    share: np.ndarray
    weight: np.ndarray
    ordered: np.ndarray
    ties: np.ndarray

    def take(self, rows: slice | np.ndarray) -> "Answers":
        return Answers(*(column[rows] for column in self))


@lean_kernel
def _count(memory: Memory, answers: Answers) -> None:
    for row in range(len(answers.left)):
        left, right, share = answers.left[row], answers.right[row], answers.share[row]
        soft = softness(share) if answers.ties[row] < 0.0 else softness(0.5) * answers.ties[row]
        weight = answers.weight[row] if answers.ordered[row] else answers.weight[row] / 2
        engine.count(memory, left, right, weight * share, weight * (1.0 - share), weight * soft)
        if not answers.ordered[row]:
            engine.count(memory, right, left, weight * (1.0 - share), weight * share, weight * soft)


class Round(NamedTuple):
    chosen: np.int64  # how its pairs were, as in ``engine``
    answers: Answers
    shares: np.ndarray  # of the design that they were drawn from, and else zero


def replay(
    memory: Memory, tally: Tally, closed: Iterable[Round], current: Round | None, narrowed: bool
) -> None:
    """Without a ``current`` round, the engine begins one of its own."""
    engine.forget(memory, tally)
    held = False
    for chosen, answers, shares in closed:
        if not len(answers.left):
            continue
        if held and chosen != ADAPTIVE:
            engine.close(memory, tally, ADAPTIVE)
        _count(memory, answers)
        memory.shares[:] = shares
        # Adaptive answers say more when they are read together.
        if not (held := memory.pooled and chosen == ADAPTIVE):
            engine.close(memory, tally, chosen)
    if held:
        engine.close(memory, tally, ADAPTIVE)
    if current:
        _count(memory, current.answers)
        memory.shares[:] = current.shares
        memory.progress[[UNREAD, NARROWED, BEGUN]] = len(current.answers.left), narrowed, -1
        asking.set_size(memory)
