"""Whether draws can be trusted.

R-hat and the effective sample size look at one score at a time, and chains that never leave their ranking
can pass both. So the order of every pair is judged as well.
"""

import math
from dataclasses import dataclass

import numpy as np

from bayesrank.inference.convergence import rhat_and_ess
from bayesrank.inference.orders import pair_probabilities, share_above
from bayesrank.inference.target import Draws

MOST_RHAT = 1.01
LEAST_ESS = 400
MOST_PAIR_ERROR = 0.025
#: A scout is lost if the share of its time in one order of a pair is this far from the chains'.
MOST_DISSENT = 0.6


@dataclass(frozen=True)
class Diagnostics:
    """The worst R-hat and bulk ESS of any variable, and the worst Monte Carlo error of a pair probability.

    ``lost_scouts`` counts short extra chains that settled in rankings which the main chains do not explain.
    """

    sampler: str
    rhat: float
    ess: float
    pair_error: float
    divergences: int
    lost_scouts: int = 0

    @property
    def faults(self) -> list[str]:
        found = {
            f"R-hat is {self.rhat:.3f}, above {MOST_RHAT}": not self.rhat <= MOST_RHAT,
            f"the effective sample size is {self.ess:.0f}, below {LEAST_ESS}": not self.ess >= LEAST_ESS,
            f"the chains change ranking too seldom (a pair's error is {self.pair_error:.3f})": (
                self.pair_error > MOST_PAIR_ERROR
            ),
            f"{self.divergences} of the draws diverged": self.divergences > 0,
            f"{self.lost_scouts} of the scouts found rankings that the chains miss": self.lost_scouts > 0,
        }
        return [fault for fault, present in found.items() if present]

    @property
    def reliable(self) -> bool:
        return not self.faults

    @property
    def verdict(self) -> str:
        if self.faults:
            return f"Do not rely on these draws: {'; '.join(self.faults)}. Ask for more draws."
        return (
            f"The draws can be trusted: R-hat is at most {self.rhat:.3f}, the effective sample size at least "
            f"{self.ess:,.0f}, none diverged, and no pair probability has an error above "
            f"{max(self.pair_error, 0.001):.3f}."
        )


@dataclass(frozen=True)
class Sample:
    """Draws with their pair probabilities, the errors of those, and their diagnostics."""

    draws: Draws
    above: np.ndarray
    above_error: np.ndarray
    diagnostics: Diagnostics


def error_goal(chains: int, draws: int) -> float:
    """The error in a pair probability worth working for. Independent draws would give 0.5 / sqrt(draws)."""
    return 0.8 / math.sqrt(chains * draws)


def diagnose(draws: Draws, scouts: np.ndarray | None = None) -> Sample:
    """``scouts`` is scout x draw x item."""
    above, error = pair_probabilities(draws.scores)
    parts = draws.scores, draws.scale, draws.effects, *draws.others.values()
    watched = [part.reshape(*part.shape[:2], -1) for part in parts if part is not None and part.size]
    rhat, ess = map(np.concatenate, zip(*map(rhat_and_ess, watched), strict=True))
    # An anchor's score is a constant. If all scores are, and not by their prior, the chains never moved.
    moves = np.concatenate([(part != part[0, 0]).any(axis=(0, 1)) for part in watched])
    if moves[: len(above)].any() or np.ptp(draws.others.get("own", 0)):
        rhat, ess = rhat[moves], ess[moves]
    dissent = [] if scouts is None else [np.abs(share_above(scout) - above).max() for scout in scouts]
    diagnostics = Diagnostics(
        draws.sampler,
        float(rhat.max()),
        float(ess.min()),
        float(error.max()),
        int(np.sum(draws.statistics.get("diverging", 0))),
        int(np.sum(np.greater(dissent, MOST_DISSENT))),
    )
    return Sample(draws, above, error, diagnostics)
