"""Where a run stands: the scores with their uncertainty, and the items not yet told apart."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, log_ndtr

from bayesrank.arguments import BTL, model_code
from bayesrank.policies.bayes import ConfidenceStop
from bayesrank.policies.beliefs.belief import fit, laplace, new_belief
from bayesrank.policies.beliefs.boundary import separating_boundary
from bayesrank.policies.beliefs.gaussian_engine import evidence
from bayesrank.policies.state import Engine, State

_DEFAULT_CONFIDENCE = 0.95
_SCALES = (1.0, 0.3, 0.1, 3.0)  # of the scores, where a group of items is not level


@dataclass(frozen=True)
class Standing:
    """``scores`` sum to zero. They and ``covariance`` are the posterior's, exact or by Laplace's method.

    ``undecided[i, j]`` says that the answers do not tell i and j apart at the level ``confidence``.
    """

    scores: np.ndarray
    covariance: np.ndarray
    undecided: np.ndarray
    confidence: float

    @property
    def se(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))

    @property
    def undecided_pairs(self) -> list[tuple[int, int]]:
        """The pairs not told apart, from the best item down, each with its better-placed item first."""
        order = np.argsort(-self.scores, kind="stable")
        return [(i, j) for i, j in order[np.argwhere(np.triu(self.undecided[order][:, order]))].tolist()]


def posterior_moments(state: State) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of the centred scores, under any policy."""
    if state.policy.estimator == "posterior":
        engine = state.engine("posterior")
    else:
        engine = Engine("posterior", state.policy, state.items)
        engine.kernels.restart(engine.memory, state.tally)
    mean, covariance = engine.kernels.moments(engine.memory, state.tally)
    return mean - mean.mean(), _centred(covariance)


def _centred(covariance: np.ndarray) -> np.ndarray:
    level = covariance.mean(axis=0)
    return covariance - level - level[:, None] + level.mean()


def _differ(wins: np.ndarray, model: int, error: float) -> bool:
    """Whether a Bayes factor rules out coin flips. By Ville's inequality, no way of selecting can fool it."""
    log_cdf, items = log_expit if model == BTL else log_ndtr, len(wins)
    for scale in _SCALES:
        belief = new_belief(model, np.full(items, scale**-2))
        laplace(belief, wins)
        mode, narrowing = belief.mean, _centred(belief.covariance) / scale**2 + 1 / items
        fit_gain = (wins * (log_cdf(mode[:, None] - mode) + math.log(2))).sum()
        log_factor = fit_gain - mode @ mode / (2 * scale**2) + np.linalg.slogdet(narrowing)[1] / 2
        if log_factor >= math.log(len(_SCALES) / error):
            return True
    return False


def _rejoin_level_groups(undecided: np.ndarray, scores: np.ndarray, state: State, error: float) -> None:
    """Tell no pair apart within a group whose answers could all be coin flips.

    Adaptive selection leaves a pair alone once luck has parted it. Along a row of many level items that luck
    adds up, and the two ends pass any test of a single pair. The groups are all the items, and then the runs
    of ranks that undecided pairs link.
    """
    order = np.argsort(scores)
    ranks = np.arange(len(order))
    reach = np.maximum.accumulate(
        np.where(undecided[np.ix_(order, order)], ranks, ranks[:, None]).max(axis=1)
    )
    runs = np.split(order, np.flatnonzero(reach == ranks)[:-1] + 1)
    for group in [order, *runs] if len(runs) > 1 else runs:
        block, others = np.ix_(group, group), ~np.eye(len(group), dtype=bool)
        if (undecided[block] != others).any() and not _differ(
            state.wins[block], model_code(state.policy.model), error
        ):
            undecided[block] = others


def standing(state: State) -> Standing:
    """It takes K^3 operations, and has no effect on the run."""
    scores, covariance = posterior_moments(state)
    stop = state.policy.rule(ConfidenceStop)
    confidence = stop.confidence if stop else _DEFAULT_CONFIDENCE
    answers = evidence(model_code(state.policy.model), state.items)
    fit(answers, state.tally.wins, True)
    spread = np.diag(answers.covariance)
    variance = spread + spread[:, None] - 2 * answers.covariance
    lead = (answers.mean[:, None] - answers.mean) * np.sign(scores[:, None] - scores)
    undecided = ~np.eye(state.items, dtype=bool)
    # Holm's steps: a pair that is told apart no longer takes a share of the chance of error.
    while undecided.any():
        intercepts, slopes = separating_boundary(int(undecided.sum()) // 2, 1 - confidence)
        apart = variance[undecided] <= (intercepts + slopes * lead[undecided][:, None]).max(axis=1)
        if not apart.any():
            break
        undecided[undecided.copy()] = ~apart
    _rejoin_level_groups(undecided, scores, state, 1 - confidence)
    return Standing(scores, covariance, undecided, confidence)
