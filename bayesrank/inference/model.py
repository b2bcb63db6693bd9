"""The PyMC models, and a step method that lets ``pm.sample`` cross the gaps of a Support."""

import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence

from bayesrank.inference import on_support
from bayesrank.inference.libraries import interruptible
from bayesrank.inference.moves import run_chain
from bayesrank.inference.target import Draws, Target
from bayesrank.model.links import chances
from bayesrank.model.terms import EFFECT_SCALE, effect_names
from bayesrank.priors import Normal, Support

# log F for each link, in PyTensor's terms.
_LOG_CDFS = (lambda x: -pt.softplus(-x), lambda x: pm.logcdf(pm.Normal.dist(), x))


def build_model(target: Target, names: Sequence[str]) -> pm.Model:
    """``score`` given the prior, and ``wins`` of each pair's first item given the scores.

    Under Normal the scores sum to zero, since the data say nothing of their mean. On a Support ``score``
    leaves out the anchor, whose score is zero.
    """
    prior, counts = target.prior, target.pairs
    anchored = isinstance(prior, Support)
    with pm.Model(coords={"item": list(names[anchored:]), "pair": range(len(counts.wins))}) as model:
        if isinstance(prior, Normal):
            scale = (
                pm.Gamma("scale", prior.shape, prior.shape / prior.scale) if prior.learned else prior.scale
            )
            theta = pm.ZeroSumNormal("score", sigma=scale, dims="item")
        else:
            theta = _with_anchor(_uniform_on(prior, target))
        first = pm.Data("first", counts.first.astype(int), dims="pair")
        second = pm.Data("second", counts.second.astype(int), dims="pair")
        trials = pm.Data("trials", counts.trials, dims="pair")
        difference, log_cdf = theta[first] - theta[second], _LOG_CDFS[target.model]
        for name, covariate in zip(effect_names(counts), counts.covariates.T, strict=True):
            difference += pm.Normal(name, 0, EFFECT_SCALE) * pm.Data(
                f"{name}_covariate", covariate, dims="pair"
            )

        def random(x: np.ndarray, trials: np.ndarray, rng: Any = None, size: Any = None) -> np.ndarray:
            return 1.0 * rng.binomial(np.rint(trials).astype(np.int64), chances(target.model, x).win, size)

        # A binomial without its coefficient, so that a tie can count as half a win.
        pm.CustomDist(
            "wins",
            difference,
            trials,
            logp=lambda wins, x, trials: wins * log_cdf(x) + (trials - wins) * log_cdf(-x),
            random=random,
            observed=pm.Data("observed_wins", counts.wins, dims="pair"),
            dims="pair",
        )
    return model


def _with_anchor(score: Any) -> Any:
    return pt.concatenate([pt.zeros_like(score[..., :1]), score], axis=-1)


def _uniform_on(support: Support, target: Target) -> Any:
    """The variable ``score``. Its density leaves out the volume of the support, a constant."""

    def logp(score: Any, _: Any) -> Any:
        size = pt.max(score**2, axis=-1) if support.norm == "max" else pt.sum(score**2, axis=-1)
        ordered = pt.sort(_with_anchor(score), axis=-1)
        closest = pt.min(ordered[..., 1:] - ordered[..., :-1], axis=-1)
        return pt.switch((size <= support.radius**2) & (closest >= support.gap), 0.0, -np.inf)

    def random(_: Any, rng: Any = None, size: Any = None) -> np.ndarray:
        shape = () if size is None else tuple(size)
        draws = support.sample(target.items, math.prod(shape), int(rng.integers(2**62)))
        return draws[:, 1:].reshape(*shape, target.items - 1)

    start = on_support.packed_start(support, target.items, np.random.default_rng(0))[1:]
    score = pm.CustomDist(
        "score",
        start,
        logp=logp,
        random=random,
        support_point=lambda _variable, _size, start: start,
        signature="(n)->(n)",
        dims="item",
    )
    score.tag.target = target
    return score


class RankingStep(BlockedStep):
    """A step for ``score`` on a Support, which ``pm.sample`` picks by itself.

    It proposes with moves that are reversible for the posterior as built, or for a flatter one, and then
    accepts by the density of the model as it stands. So it stays exact however the model is extended.
    """

    name = "ranking"
    default_blocked = True
    stats_dtypes_shapes: ClassVar[dict] = {"accepted": (bool, [])}

    def __init__(self, vars: Any = None, model: Any = None, rng: Any = None, **_: Any) -> None:
        model = pm.modelcontext(model)
        self.target = model["score"].tag.target
        self.vars = [model.rvs_to_values[model["score"]]]
        self.rng = np.random.default_rng(rng)
        self.land = on_support.landscape(self.target)
        # A call is a few operations on short arrays, which plain NumPy does without a wait for a compiler.
        self.logp = model.compile_logp(mode="FAST_COMPILE")
        self.known: dict[bytes, float] = {}

    @staticmethod
    def competence(var: Any, has_grad: bool) -> Competence:
        ours = isinstance(getattr(var.tag, "target", None), Target)
        return Competence.IDEAL if ours else Competence.INCOMPATIBLE

    def _densities(self, *points: dict[str, np.ndarray]) -> list[float]:
        """A step mostly starts from one of the last step's two points, so their densities are kept."""
        keys = [b"".join(np.asarray(value).tobytes() for value in point.values()) for point in points]
        self.known = {
            key: self.known[key] if key in self.known else self.logp(point)
            for key, point in zip(keys, points, strict=True)
        }
        return [self.known[key] for key in keys]

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[dict[str, Any]]]:
        name, items = self.vars[0].name, self.target.items
        heat, moves = 1.0, 16 * items
        if self.rng.random() < 0.25:
            # A smaller, flatter proposal, for a model that has moved far from the one that was built.
            heat, moves = self.rng.random() ** 4, int(self.rng.integers(1, items + 1))
        now = np.concatenate([[0.0], point[name]])
        new, work = now[None].copy(), on_support.scratch(self.target, self.rng)
        run_chain(
            self.land, work, new, np.array([heat]), moves, 1, np.empty((1, items)), np.zeros(1, np.int64)
        )
        proposal = point | {name: new[0, 1:]}
        expected = heat * (self.target.log_likelihood(new[0]) - self.target.log_likelihood(now))
        before, after = self._densities(point, proposal)
        accepted = -self.rng.exponential() < after - before - expected
        return proposal if accepted else point, [{"accepted": accepted}]


# First, so that it wins over NUTS, which cannot cross a gap.
STEP_METHODS.insert(0, RankingStep)


@contextmanager
def _quietly() -> Iterator[None]:
    """PyMC's remarks on its own progress, and on BLAS, which these models do not use."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
            yield
    finally:
        logger.setLevel(level)


def pymc_draws(target: Target, chains: int, draws: int, seed: int, starts: np.ndarray | None = None) -> Draws:
    """``pm.sample`` on the model. ``starts`` has a row of scores for each chain on a Support."""
    anchored = isinstance(target.prior, Support)
    settings = {"mode": "FAST_COMPILE"} if anchored else {}
    with interruptible(), _quietly(), pytensor.config.change_flags(**settings):
        trace = pm.sample(
            draws,
            tune=50 if anchored else 1000,
            chains=chains,
            cores=1,
            random_seed=seed,
            initvals=None if starts is None else [{"score": row[1:]} for row in starts],
            progressbar=False,
            compute_convergence_checks=False,
            model=build_model(target, [str(item) for item in range(target.items)]),
        )
    posterior, kept = trace["posterior"], trace["sample_stats"]
    scores = np.pad(posterior["score"].to_numpy(), [(0, 0), (0, 0), (int(anchored), 0)])
    statistics = {"diverging": np.zeros((chains, draws), bool)}
    statistics |= {
        name: kept[name].to_numpy() for name in ("diverging", "energy", "accepted") if name in kept
    }
    scale = posterior["scale"].to_numpy() if "scale" in posterior else None
    names = effect_names(target.pairs)
    effects = np.dstack([posterior[name] for name in names]) if names else None
    return Draws(scores, f"PyMC's {'ranking step' if anchored else 'NUTS'}", statistics, scale, effects)
