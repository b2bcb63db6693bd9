"""Play runs of a policy against simulated judges: inside one kernel, or step by step for users' rules."""

import functools
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayesrank.core.jit import compile_kernel, lean_kernel
from bayesrank.core.links import cdf
from bayesrank.core.streams import JUDGES, POLICY, run_key, subkey, uniform
from bayesrank.policies.state import State
from bayesrank.policies.tally import (
    ASKED,
    BUDGET,
    CAP,
    COMPARISONS,
    GO_ON,
    PlainRules,
    Tally,
    add_outcome,
    begin,
    decide,
    plain_choice,
)


class World(NamedTuple):
    """The truth behind a block of runs, whose first is number ``first`` of the simulation."""

    scores: np.ndarray  # a row a run
    chances: np.ndarray  # empty unless the judges follow a table
    model: int
    guessing: float
    seed: int
    first: int
    cap: int


class Outcomes(NamedTuple):
    """A row a run."""

    comparisons: np.ndarray
    reason: np.ndarray
    ranking: np.ndarray
    wins: np.ndarray  # has no rows unless the counts are kept


@lean_kernel
def judge(world: World, run: int, wins: np.ndarray, i: int, j: int) -> float:
    """1 if i wins, else 0. A pair's n-th answer in a run is the same under every policy."""
    low, high = min(i, j), max(i, j)
    if len(world.chances):
        chance = world.chances[low, high]
    else:
        chance = cdf(world.model, world.scores[run, low] - world.scores[run, high])
    key = subkey(run_key(world.seed, world.first + run, JUDGES), high * high + low)
    low_wins = uniform(key, int(wins[i, j] + wins[j, i])) < chance + world.guessing * (0.5 - chance)
    return 1.0 if low_wins == (low == i) else 0.0


@lean_kernel
def finish(tally: Tally, scores: np.ndarray, reason: int, out: Outcomes, run: int) -> None:
    out.comparisons[run] = tally.counters[COMPARISONS]
    out.reason[run] = reason
    decide(tally, scores, out.ranking[run])
    if len(out.wins):
        for i in range(len(scores)):
            for j in range(len(scores)):
                out.wins[run, i, j] = tally.wins[i, j]


engine: Any = None  # each compiled copy of _play_compiled sees its own engine under this name


def _play_compiled(
    memory: Any, tally: Tally, rules: PlainRules, world: World, scores: np.ndarray, out: Outcomes
) -> None:
    for run in range(len(world.scores)):
        begin(tally, run_key(world.seed, world.first + run, POLICY))
        engine.restart(memory, tally)
        comparisons = 0
        while True:
            reason = engine.verdict(memory, tally)
            if reason != GO_ON or comparisons >= min(rules.budget, world.cap):
                break
            if tally.halt[0]:
                raise InterruptedError
            i, j = plain_choice(tally, rules)
            if i < 0:
                i, j = engine.propose(memory, tally)
            tally.counters[ASKED] += 1
            outcome = judge(world, run, tally.wins, i, j)
            comparisons = add_outcome(tally, i, j, outcome)
            if comparisons % memory.checkpoint == 0:
                engine.restart(memory, tally)
            else:
                engine.observe(memory, tally, i, j, outcome)
        if reason == GO_ON:
            reason = BUDGET if comparisons >= rules.budget else CAP
        engine.estimate(memory, tally, scores)
        finish(tally, scores, reason, out, run)


@functools.cache
def _compiled_loop(kernels: types.ModuleType) -> Callable[..., None]:
    # Numba caches neither closures over kernels nor kernels passed as arguments, but it does cache globals.
    loop = types.FunctionType(_play_compiled.__code__, {**globals(), "engine": kernels})
    return compile_kernel(loop, Path(str(kernels.__file__)), allocates=False)


def play_compiled(state: State, world: World, out: Outcomes) -> None:
    (only,) = state.engines.values()
    _compiled_loop(only.kernels)(
        only.memory, state.tally, state.plain_rules, world, np.empty(state.items), out
    )


def play_stepwise(state: State, world: World, run: int, watch: Callable[[State], None] | None = None) -> int:
    """Play one run from Python and return the reason for its end. ``watch`` sees it after each comparison."""
    state.restart(run_key(world.seed, world.first + run, POLICY))
    wins, halt = state.tally.wins, state.tally.halt
    while not (reason := state.verdict()):
        if state.comparisons >= world.cap:
            return CAP
        if halt[0]:
            raise InterruptedError
        i, j = state.next_pair()
        state.record(i, j, judge(world, run, wins, i, j))
        if watch:
            watch(state)
    return reason
