"""The engine of Algorithm 1: the MLE on a support, the design at it, and the GLR stop."""

from typing import NamedTuple, cast

import numpy as np

from bayesrank.numerics.jit import lean_kernel
from bayesrank.numerics.streams import subkey
from bayesrank.policies.policy import Policy
from bayesrank.policies.rules import GLRStop, OptimalDesign
from bayesrank.policies.tally import ASKED, COMPARISONS, ENGINE, GO_ON, KEY, PICKING, SEPARATED, Tally, draw
from bayesrank.priors import Support
from bayesrank.support.alternatives import DESIGN
from bayesrank.support.api import checked_problem
from bayesrank.support.constrained_mle import (
    fill_glr,
    maximise_likelihood,
    read_estimate,
    separated,
    start_afresh,
)
from bayesrank.support.design import solve_design
from bayesrank.support.mirror import PAPER_ITERATIONS, PAPER_STEP, mirror_descent

_TOLERANCE = 1e-4
_CHECKPOINT = 64


class Memory(NamedTuple):
    problems: np.ndarray  # the likelihood's, then the design's
    scratch: np.ndarray
    up_to_date: np.ndarray  # whether the MLE has seen the latest comparison
    theta: np.ndarray
    weights: np.ndarray
    threshold: float  # zero without a GLR stop
    summed: bool
    mirror: bool
    checkpoint: int


def build(policy: Policy, items: int) -> Memory:
    stop, selection = policy.rule(GLRStop), policy.rule(OptimalDesign)
    return Memory(
        problems=checked_problem(cast(Support, policy.prior), items, policy.model, copies=2),
        scratch=np.empty(1, DESIGN),
        up_to_date=np.zeros(1, bool),
        theta=np.zeros(items),
        weights=np.zeros((items, items)),
        threshold=stop.threshold if stop else 0.0,
        summed=stop is not None and stop.rule == "T1",
        mirror=selection is not None and selection.solver == "mirror",
        checkpoint=_CHECKPOINT if items <= 24 else 8,
    )


@lean_kernel
def restart(memory: Memory, tally: Tally) -> None:
    start_afresh(memory.problems[0], subkey(subkey(tally.counters[KEY], ENGINE), tally.counters[COMPARISONS]))
    memory.up_to_date[0] = False


@lean_kernel
def observe(memory: Memory, tally: Tally, i: int, j: int, outcome: float) -> None:
    memory.up_to_date[0] = False


@lean_kernel
def estimate(memory: Memory, tally: Tally, scores: np.ndarray) -> None:
    if not memory.up_to_date[0]:
        maximise_likelihood(memory.problems[0], tally.wins, tally.halt)
        memory.up_to_date[0] = True
    read_estimate(memory.problems[0], scores)


@lean_kernel
def glr(memory: Memory, tally: Tally, out: np.ndarray) -> None:
    estimate(memory, tally, memory.theta)
    fill_glr(memory.problems[0], out, tally.halt)


@lean_kernel
def design(memory: Memory, tally: Tally, out: np.ndarray) -> None:
    """With no comparison yet, Algorithm 1 takes every pair alike."""
    if tally.counters[COMPARISONS] == 0:
        for row in range(len(tally.pairs)):
            i, j = tally.pairs[row, 0], tally.pairs[row, 1]
            out[i, j] = out[j, i] = 1.0 / len(tally.pairs)
        return
    estimate(memory, tally, memory.theta)
    p, d = memory.problems[1], memory.scratch[0]
    if memory.mirror:
        mirror_descent(p, d, memory.theta, tally.allowed, PAPER_ITERATIONS, PAPER_STEP, out, tally.halt)
    else:
        solve_design(p, d, memory.theta, tally.allowed, _TOLERANCE, out, tally.halt)


@lean_kernel
def propose(memory: Memory, tally: Tally) -> tuple[int, int]:
    design(memory, tally, memory.weights)
    left = draw(tally, PICKING, tally.counters[ASKED])
    i = j = 0
    for row in range(len(tally.pairs)):
        i, j = tally.pairs[row, 0], tally.pairs[row, 1]
        left -= memory.weights[i, j]
        if left <= 0.0:
            break
    return i, j


@lean_kernel
def verdict(memory: Memory, tally: Tally) -> int:
    if memory.threshold == 0.0 or tally.counters[COMPARISONS] < 2:
        return GO_ON
    estimate(memory, tally, memory.theta)
    return SEPARATED if separated(memory.problems[0], memory.threshold, memory.summed, tally.halt) else GO_ON
