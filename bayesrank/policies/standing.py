"""Where a run stands: the scores with their uncertainty, and the items not yet told apart."""

from dataclasses import dataclass

import numpy as np

from bayesrank.arguments import model_code
from bayesrank.policies.bayes import ConfidenceStop
from bayesrank.policies.posterior.belief import fit
from bayesrank.policies.posterior.boundary import separating_boundary
from bayesrank.policies.posterior.gaussian_engine import evidence
from bayesrank.policies.state import Engine, State

_DEFAULT_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Standing:
    """``scores`` sum to zero. They and ``covariance`` are the posterior's, exact or by Laplace's method.

    ``undecided[i, j]`` says that the answers do not tell i and j apart. With chance ``confidence``, all other
    pairs truly differ and are in the right order, however often one looks.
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
    level = covariance.mean(axis=0)
    return mean - mean.mean(), covariance - level - level[:, None] + level.mean()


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
    return Standing(scores, covariance, undecided, confidence)
