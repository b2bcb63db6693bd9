"""Sample the posterior under a Normal prior with nutpie's NUTS.

The density is that of the PyMC model, written as one cached kernel so that no fit compiles anything. NUTS
sees it in coordinates z that the Laplace approximation makes standard normal whatever the scale s:

    theta = U (sd z + b sd^2),    sd = (lambda + 1 / s^2)^(-1/2),

where U diag(lambda) U' is the likelihood's Hessian and b its linear term. That removes both the correlations
and the funnel of a learned scale. Effects have coordinates of their own, which the scores follow. The
approximation only guides the sampler, whose density is exact.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesrank.inference import on_support
from bayesrank.inference.diagnostics import Sample, diagnose, error_goal
from bayesrank.inference.libraries import interruptible, load
from bayesrank.inference.target import Draws, Target
from bayesrank.model.graph import Graph
from bayesrank.model.hessian import dense_laplacian
from bayesrank.model.likelihood import expand
from bayesrank.model.pairs import Pairs
from bayesrank.model.propagation import Sites
from bayesrank.model.scale import learn_scale
from bayesrank.numerics.dense import add_multiple, dot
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
    """U, its transpose, lambda and b. ``pin`` is a precision on the mean score, which no data inform.

    ``origin`` holds the effects' means and precisions. A unit of each of their coordinates adds a row of
    ``root`` to them, and a row of ``coupling`` to b. ``scale`` and ``shape`` are the prior's.
    """

    basis: np.ndarray
    transpose: np.ndarray
    curvature: np.ndarray
    linear: np.ndarray
    pin: float
    origin: np.ndarray
    root: np.ndarray
    coupling: np.ndarray
    scale: float
    shape: float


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
    model: int,
    pairs: Pairs,
    frame: Frame,
    point: np.ndarray,
    gradient: np.ndarray,
    work: np.ndarray,
    curvature: np.ndarray,
) -> float:
    """``point`` is z, then the effects' coordinates, then log(s / frame.scale) if the scale is learned."""
    items, size = pairs.items, work.shape[1]
    sd, rotated, theta, pull, precisions = work[0, :items], work[1, :items], work[2], work[3], work[4]
    growth = point[size] if len(point) > size else 0.0
    precision = math.exp(-2 * growth) / frame.scale**2
    effects, linear = theta[items:], work[5, :items]
    add_multiple(frame.linear, 0.0, frame.linear, linear)
    for k in range(items, size):
        theta[k], precisions[k] = frame.origin[0, k - items], frame.origin[1, k - items]
    for k in range(items, size):
        add_multiple(effects, point[k], frame.root[k - items], effects)
        add_multiple(linear, point[k], frame.coupling[k - items], linear)
    for k in range(items):
        precisions[k] = precision
        sd[k] = 1 / math.sqrt(frame.curvature[k] + precision)
        rotated[k] = sd[k] * (point[k] + linear[k] * sd[k])
    _combine(frame.transpose, rotated, theta[:items])
    loss = expand(model, pairs, precisions, theta, pull, curvature, True)
    mean = square = 0.0
    for i in range(items):
        mean += theta[i] / items
        square += theta[i] * theta[i]
    loss += 0.5 * frame.pin * items * mean * mean
    for i in range(items):
        pull[i] += frame.pin * mean
    _combine(frame.basis, pull[:items], rotated)
    for k in range(items):
        gradient[k] = -rotated[k] * sd[k]
    for effect in range(size - items):
        gradient[items + effect] = -dot(frame.root[effect], pull[items:])
        for k in range(items):
            gradient[items + effect] += gradient[k] * sd[k] * frame.coupling[effect, k]
    if len(point) > size:
        # The scores' normaliser, the pin's, and the Gamma prior with the Jacobian of the logarithm.
        loss += items * growth - 0.5 * math.log1p(frame.pin / precision)
        loss += frame.shape * (math.exp(growth) - growth)
        slope = items - frame.pin / (frame.pin + precision) + frame.shape * math.expm1(growth)
        slope -= precision * square
        for k in range(items):
            stretch = precision * sd[k] * sd[k]  # the derivative of log(sd)
            loss -= math.log(sd[k])
            slope += stretch * (rotated[k] * sd[k] * (point[k] + 2 * linear[k] * sd[k]) - 1)
        gradient[size] = -slope
    return -loss


def laplace_frame(target: Target) -> Frame:
    model, pairs, prior, items, graph = (
        target.model,
        target.pairs,
        target.prior,
        target.items,
        Graph(target.pairs),
    )
    assert isinstance(prior, Normal)
    if prior.learned:
        sites = learn_scale(model, graph, prior.scale, prior.shape).sites
    else:
        sites = Sites.of_laplace(model, graph, prior.scale)
    hessian = sites.hessian
    # The parameters' mean, and how they follow each of the effects' coordinates.
    scores, effects = np.hsplit(np.vstack([sites.theta, hessian.effect_root.T]), [items])
    curvature, basis = pairs.by_item(hessian.weights), np.zeros((0, 0))
    pin = float(np.median(curvature))
    if items <= _MOST_DENSE:
        curvature, basis = np.linalg.eigh(dense_laplacian(pairs, hessian.weights) + pin / items)
        curvature, scores = np.maximum(curvature, 0), scores @ basis
    linear = np.ascontiguousarray((curvature + hessian.diagonal[0]) * scores)
    border = np.array([effects[0], hessian.diagonal[items:]]), effects[1:].copy(), linear[1:]
    return Frame(
        basis.copy(), basis.T.copy(), curvature, linear[0], pin, *border, prior.scale, float(prior.shape)
    )


def density(target: Target, frame: Frame) -> Any:
    """A function from a point to its log density, up to a constant, and gradient. It serves one thread."""
    model, pairs = target.model, target.pairs
    work, curvature = np.empty((6, pairs.items + pairs.effects)), np.empty(len(pairs.wins))

    def log_density(point: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = np.empty(len(point))
        return _log_density(model, pairs, frame, point, gradient, work, curvature), gradient

    return log_density


def to_parameters(
    frame: Frame, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """The centred scores at these points, any learned scales, and any effects."""
    items, size = len(frame.curvature), len(frame.curvature) + len(frame.root)
    scale = frame.scale * np.exp(points[..., size]) if points.shape[-1] > size else None
    sd = (frame.curvature + (frame.scale if scale is None else scale[..., None]) ** -2.0) ** -0.5
    scores = sd * (points[..., :items] + (frame.linear + points[..., items:size] @ frame.coupling) * sd)
    if len(frame.basis):
        scores = scores @ frame.transpose
    effects = frame.origin[0] + points[..., items:size] @ frame.root if size > items else None
    return scores - scores.mean(axis=-1, keepdims=True), scale, effects


def quick_draws(
    target: Target, chains: int, draws: int, seed: int, workers: int | None, attempt: int = 0
) -> Draws:
    """One attempt, without diagnostics."""
    assert isinstance(target.prior, Normal)
    nutpie = load("nutpie")
    acceptance, warm_up, thin, depth = _ATTEMPTS[attempt]
    frame, size = laplace_frame(target), target.items + target.pairs.effects + target.prior.learned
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
            cores=worker_count(workers) if len(target.pairs.wins) >= _PAIRS_WORTH_THREADS else 1,
            seed=seed,
            target_accept=acceptance,
            maxdepth=depth,
            save_warmup=False,
            progress_bar=False,
        )
    scores, *rest = to_parameters(frame, trace["posterior"]["point"].to_numpy()[:, ::thin])
    statistics = {name: trace["sample_stats"][name].to_numpy() for name in _STATISTICS}
    diverging = statistics["diverging"].reshape(chains, draws, thin).any(axis=-1)
    statistics = {name: values[:, ::thin] for name, values in statistics.items()} | {"diverging": diverging}
    return Draws(scores, "NUTS" + (f" at {acceptance:.1%} acceptance" if attempt else ""), statistics, *rest)


def sample(target: Target, chains: int, draws: int, seed: int, workers: int | None) -> Sample:
    """Try again, with slices or with smaller steps and more of them, until the diagnostics pass."""
    assert isinstance(target.prior, Normal)
    for attempt in range(len(_ATTEMPTS)):
        result = diagnose(quick_draws(target, chains, draws, seed, workers, attempt))
        report = result.diagnostics
        if report.reliable and (attempt > 0 or report.pair_error <= error_goal(chains, draws)):
            break
        if target.items <= on_support.MOST_ITEMS and not (target.prior.learned or target.pairs.effects):
            return on_support.sample(target, chains, draws, seed, workers)
    return result
