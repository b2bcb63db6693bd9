"""Sample the posterior under a Normal prior with nutpie's NUTS.

The density is that of the PyMC model, written as one cached kernel so that no fit compiles anything. NUTS
sees it in coordinates z that the Laplace approximation makes standard normal whatever the scale s:

    theta = U (sd z + b sd^2),    sd = (lambda + 1 / s^2)^(-1/2),

where U diag(lambda) U' is the likelihood's Hessian and b its linear term. That removes both the correlations
and the funnel of a learned scale. The approximation only guides the sampler, whose density is exact.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from bayesrank.inference import on_support
from bayesrank.inference.diagnostics import Sample, diagnose, error_goal
from bayesrank.inference.libraries import interruptible, load
from bayesrank.inference.target import Counts, Draws, Target
from bayesrank.model.links import pair_loss
from bayesrank.numerics.jit import lean_kernel
from bayesrank.numerics.parallel import worker_count
from bayesrank.priors import Normal

MOST_ITEMS = 2000
_MOST_DENSE = 500  # above this, U is the identity and lambda the diagonal
_PAIRS_WORTH_THREADS = 2500  # with fewer, threads mostly wait for the interpreter's lock
#: Each attempt's target acceptance rate, warm-up, thinning and tree depth.
_ATTEMPTS = ((0.8, 200, 1, 6), (0.95, 500, 2, 7), (0.995, 500, 3, 8))
_STATISTICS = ("diverging", "energy", "step_size", "n_steps")


class Frame(NamedTuple):
    """U, its transpose, lambda and b. ``pin`` is a precision on the mean score, which no data inform."""

    basis: np.ndarray
    transpose: np.ndarray
    curvature: np.ndarray
    linear: np.ndarray
    pin: float
    scale: float


@lean_kernel
def _loss_terms(counts: Counts, theta: np.ndarray, gradient: np.ndarray, bends: np.ndarray) -> float:
    """Minus the log-likelihood. Writes its gradient, and its second derivative in each pair's difference."""
    loss = 0.0
    gradient[:] = 0.0
    for p in range(len(counts.wins)):
        i, j = counts.first[p], counts.second[p]
        value, slope, bends[p] = pair_loss(
            counts.model, theta[i] - theta[j], counts.wins[p], counts.losses[p]
        )
        loss += value
        gradient[i] += slope
        gradient[j] -= slope
    return loss


@lean_kernel
def _combine(rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """weights @ rows, where no rows stand for the identity."""
    for i in range(len(out)):
        out[i] = 0.0 if len(rows) else weights[i]
    for k in range(len(rows)):
        row, weight = rows[k], weights[k]
        for i in range(len(out)):
            out[i] += weight * row[i]


@lean_kernel
def _log_density(
    counts: Counts, frame: Frame, point: np.ndarray, gradient: np.ndarray, work: np.ndarray, bends: np.ndarray
) -> float:
    """``point`` is z, followed by log(s / frame.scale) if the scale is learned."""
    items = len(frame.curvature)
    learned = len(point) > items
    sd, rotated, theta, pull = work[0], work[1], work[2], work[3]
    growth = point[items] if learned else 0.0
    precision = math.exp(-2 * growth) / frame.scale**2
    for k in range(items):
        sd[k] = 1 / math.sqrt(frame.curvature[k] + precision)
        rotated[k] = sd[k] * (point[k] + frame.linear[k] * sd[k])
    _combine(frame.transpose, rotated, theta)
    loss = _loss_terms(counts, theta, pull, bends)
    mean = square = 0.0
    for i in range(items):
        mean += theta[i] / items
        square += theta[i] * theta[i]
    loss += 0.5 * (precision * square + frame.pin * items * mean * mean)
    for i in range(items):
        pull[i] += precision * theta[i] + frame.pin * mean
    _combine(frame.basis, pull, rotated)
    for k in range(items):
        gradient[k] = -rotated[k] * sd[k]
    if learned:
        # The scores' normaliser, the pin's, and the Gamma prior with the Jacobian of the logarithm.
        loss += items * growth - 0.5 * math.log1p(frame.pin / precision) + 2 * (math.exp(growth) - growth)
        slope = items - frame.pin / (frame.pin + precision) + 2 * math.expm1(growth) - precision * square
        for k in range(items):
            stretch = precision * sd[k] * sd[k]  # the derivative of log(sd)
            loss -= math.log(sd[k])
            slope += stretch * (rotated[k] * sd[k] * (point[k] + 2 * frame.linear[k] * sd[k]) - 1)
        gradient[items] = -slope
    return -loss


def _mode(target: Target, scale: float, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The most probable scores at a fixed scale, and each pair's curvature there."""
    counts = target.counts
    latest: dict[bytes, np.ndarray] = {}

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        gradient, bends = np.empty(target.items), np.empty(len(counts.wins))
        loss = _loss_terms(counts, theta, gradient, bends)
        latest.clear()
        latest[theta.tobytes()] = bends
        return loss + 0.5 * (theta @ theta) / scale**2, gradient + theta / scale**2

    def curvatures(theta: np.ndarray) -> np.ndarray:
        if theta.tobytes() not in latest:
            objective(theta)
        return latest[theta.tobytes()]

    def hessian_times(theta: np.ndarray, vector: np.ndarray) -> np.ndarray:
        flow = curvatures(theta) * (vector[counts.first] - vector[counts.second])
        gained, lost = (np.bincount(side, flow, target.items) for side in (counts.first, counts.second))
        return gained - lost + vector / scale**2

    theta = minimize(objective, start, method="trust-ncg", jac=True, hessp=hessian_times).x
    return theta - theta.mean(), curvatures(theta)


def laplace_frame(target: Target) -> Frame:
    prior = target.prior
    assert isinstance(prior, Normal)
    scale = prior.scale
    theta, bends = _mode(target, scale, np.zeros(target.items))
    for _ in range(2 * prior.learned):
        scale = math.sqrt(np.mean(theta**2 + 1 / (target.by_item(bends) + scale**-2)))
        theta, bends = _mode(target, scale, theta)
    curvature, basis = target.by_item(bends), np.zeros((0, 0))
    pin = float(np.median(curvature))
    if target.items <= _MOST_DENSE:
        curvature, basis = np.linalg.eigh(target.laplacian(bends) + pin / target.items)
        curvature, theta = np.maximum(curvature, 0), theta @ basis
    return Frame(basis.copy(), basis.T.copy(), curvature, (curvature + scale**-2) * theta, pin, prior.scale)


def density(target: Target, frame: Frame) -> Any:
    """A function from a point to its log density, up to a constant, and gradient. It serves one thread."""
    work, bends = np.empty((4, target.items)), np.empty(len(target.counts.wins))

    def log_density(point: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = np.empty(len(point))
        return _log_density(target.counts, frame, point, gradient, work, bends), gradient

    return log_density


def to_scores(frame: Frame, points: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The centred scores at these points, and the scales if they are learned."""
    items = len(frame.curvature)
    scale = frame.scale * np.exp(points[..., items]) if points.shape[-1] > items else None
    sd = (frame.curvature + (frame.scale if scale is None else scale[..., None]) ** -2.0) ** -0.5
    scores = sd * (points[..., :items] + frame.linear * sd)
    if len(frame.basis):
        scores = scores @ frame.transpose
    return scores - scores.mean(axis=-1, keepdims=True), scale


def quick_draws(
    target: Target, chains: int, draws: int, seed: int, workers: int | None, attempt: int = 0
) -> Draws:
    """One attempt, without diagnostics."""
    assert isinstance(target.prior, Normal)
    nutpie = load("nutpie")
    acceptance, warm_up, thin, depth = _ATTEMPTS[attempt]
    frame, size = laplace_frame(target), target.items + target.prior.learned
    compiled = load("nutpie.compiled_pyfunc").from_pyfunc(
        size,
        lambda: density(target, frame),
        lambda *_: lambda point: {"point": point.copy()},
        [np.dtype(float)],
        [(size,)],
        ["point"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-1, 1, size),
    )
    with interruptible():
        trace = nutpie.sample(
            compiled,
            draws=draws * thin,
            tune=warm_up,
            chains=chains,
            cores=worker_count(workers) if len(target.counts.wins) >= _PAIRS_WORTH_THREADS else 1,
            seed=seed,
            target_accept=acceptance,
            maxdepth=depth,
            save_warmup=False,
            progress_bar=False,
        )
    scores, scale = to_scores(frame, trace["posterior"]["point"].to_numpy()[:, ::thin])
    statistics = {name: trace["sample_stats"][name].to_numpy() for name in _STATISTICS}
    diverging = statistics["diverging"].reshape(chains, draws, thin).any(axis=-1)
    statistics = {name: values[:, ::thin] for name, values in statistics.items()} | {"diverging": diverging}
    return Draws(scores, "NUTS" + (f" at {acceptance:.1%} acceptance" if attempt else ""), statistics, scale)


def sample(target: Target, chains: int, draws: int, seed: int, workers: int | None) -> Sample:
    """Try again, with slices or with smaller steps and more of them, until the diagnostics pass."""
    assert isinstance(target.prior, Normal)
    for attempt in range(len(_ATTEMPTS)):
        result = diagnose(quick_draws(target, chains, draws, seed, workers, attempt))
        report = result.diagnostics
        if report.reliable and (attempt > 0 or report.pair_error <= error_goal(chains, draws)):
            break
        if target.items <= on_support.MOST_ITEMS and not target.prior.learned:
            return on_support.sample(target, chains, draws, seed, workers)
    return result
