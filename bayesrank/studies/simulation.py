"""Simulate one policy."""

from concurrent.futures import Executor

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesrank.errors import InputError, RuleError
from bayesrank.policies.policy import Policy
from bayesrank.policies.tally import CAP, REASONS
from bayesrank.priors import Prior
from bayesrank.studies.cells import DEFAULT_CAP, Cell, Played, checked_cell, checked_replications
from bayesrank.studies.dispatch import play_spans
from bayesrank.studies.judges import Judges
from bayesrank.studies.playing import Outcomes
from bayesrank.studies.runs import Runs

_MOST_KEPT_NUMBERS = 500_000_000


def outcome_table(blocks: list[Played]) -> pd.DataFrame:
    """A row for each run of the blocks."""
    none = np.zeros(0, np.int64)
    comparisons, kendall, reason = (
        np.concatenate([none, *(getattr(block.outcomes, name) for block in blocks)])
        for name in ("comparisons", "kendall", "reason")
    )
    return pd.DataFrame(
        {
            "run": np.concatenate([none, *(block.first + np.arange(len(block.scores)) for block in blocks)]),
            "comparisons": comparisons,
            "kendall": kendall,
            "zero_one": (kendall > 0).astype(np.int64),
            "capped": reason == CAP,
            "reason": pd.Categorical.from_codes(reason - 1, REASONS[1:]),
        }
    )


def _gather(cell: Cell, blocks: list[Played], keep_wins: bool) -> Runs:
    blocks.sort(key=lambda block: block.first)
    table = outcome_table(blocks)
    if cell.policy.cost is not None:
        table["cost"] = cell.policy.cost
    truth = np.concatenate([block.scores for block in blocks])
    out = Outcomes(*map(np.concatenate, zip(*(block.outcomes for block in blocks), strict=True)))
    return Runs(table, truth, out.ranking, out.wins if keep_wins else None, [cell])


def simulate(
    policy: Policy,
    truth: Prior | ArrayLike,
    items: int | None = None,
    replications: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    executor: Executor | None = None,
    *,
    judges: Judges | None = None,
    cap: int = DEFAULT_CAP,
    batch: int = 1,
    keep_wins: bool = False,
    progress: bool | str = False,
) -> Runs:
    """Run a policy against simulated judges. The result depends on the seed, and never on the workers.

    ``truth`` is a prior to draw scores from, one vector of scores, or a row of them for each run.
    ``replications`` defaults to the number of rows, or to 1,000. A run that reaches ``cap`` comparisons ends
    and is marked. With ``batch``, so many questions are asked before any of them is answered.
    """
    cell = checked_cell(policy, truth, items, judges, seed, cap, batch)
    replications = checked_replications(replications, [cell])
    if replications * cell.items * (cell.items if keep_wins else 1) > _MOST_KEPT_NUMBERS:
        raise InputError(
            f"{replications:,} runs of {cell.items:,} items would keep over {_MOST_KEPT_NUMBERS:,} numbers "
            "in memory. Ask for fewer, or use a bayesrank.Study, which keeps only the table."
        )
    blocks: list[Played] = []
    try:
        spans = [(0, 0, replications)]
        play_spans(
            [cell], spans, lambda _, block: blocks.append(block), workers, executor, keep_wins, progress
        )
    except RuleError as error:
        error.finished = _gather(cell, blocks, keep_wins)
        raise
    return _gather(cell, blocks, keep_wins)
