"""The density of the PyMC model in a frame's coordinates, as cached kernels, so that no fit compiles."""

import math
from typing import NamedTuple

import numpy as np

from bayesrank.arguments import BTL
from bayesrank.inference.frame import Frame, laplace_frame
from bayesrank.inference.target import JUDGE_TAILS, Draws, Panel, Target
from bayesrank.model.likelihood import expand
from bayesrank.model.pairs import Pairs
from bayesrank.model.terms import EFFECT_SCALE, TIE
from bayesrank.numerics.dense import add_multiple, dot, largest
from bayesrank.numerics.jit import inlined_kernel, lean_kernel, summing_kernel

# The rows of ``work``.
_SD, _LINEAR, _ROTATED, _OWN, _THETA, _PULL, _ODDS, _NO_PRIOR = range(8)
_SAFE_SCORE = 100.0  # up to which products of odds cannot overflow


class Density(NamedTuple):
    """With the scratch of one thread. Plain BTL has each item's ``wins``, and the commonest of the rows'
    ``trials`` as ``usual``; other models have no ``wins``."""

    model: int
    pairs: Pairs
    frame: Frame
    panel: Panel | None
    threshold: bool
    wins: np.ndarray
    trials: np.ndarray
    usual: float
    work: np.ndarray
    rows: np.ndarray
    judges: np.ndarray

    @classmethod
    def of(cls, target: Target) -> "Density":
        pairs, frame, wins = target.pairs, laplace_frame(target), np.zeros(0)
        if target.model == BTL and not (pairs.is_coupled or target.panel or pairs.covariates.any()):
            wins = np.bincount(np.append(*pairs[1:3]), np.append(*pairs[4:6]), pairs.items).astype(float)
            # Rows of one item in a run would wait for each other's sums.
            pairs = pairs.take(np.lexsort([np.random.default_rng(0).random(len(pairs.wins)), pairs.trials]))
        shapes = (8, pairs.items + pairs.effects), (2, len(pairs.wins)), (3, len(frame.judge_errors) + 1)
        usual, threshold = float(np.median(pairs.trials)) if len(pairs.wins) else 0.0, TIE in target.names
        fixed = target.model, pairs, frame, target.panel, threshold, wins, pairs.trials, usual
        return cls(*fixed, *map(np.zeros, shapes))

    def for_thread(self) -> "Density":
        pairs = self.pairs if self.pairs.gains is None else self.pairs.weighed(self.pairs.gains.copy())
        return self._replace(
            pairs=pairs, work=self.work.copy(), rows=self.rows.copy(), judges=self.judges.copy()
        )

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The log density, up to a constant, and its gradient."""
        gradient = np.empty(len(point))
        return -potential(self, point, gradient, True), -gradient

    def draws(self, target: Target, points: np.ndarray) -> Draws:
        """At chain x draw x point, which is overwritten."""
        frame, items, size = self.frame, target.items, self.work.shape[1]
        scale = frame.scale * np.exp(frame.growth[0] + frame.growth[1] * points[..., -1])
        _to_variables(frame, self.panel, self.threshold, self.work, self.judges, points)
        own, effects, deviation, _ = np.split(points, [items, size, size + len(frame.judge_errors)], axis=-1)
        return target.draws(own, effects, scale if frame.growth[1] else None, deviation)


@summing_kernel
def _combine(rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """weights @ rows, where no rows stand for the identity."""
    for i in range(len(out)):
        out[i] = 0.0 if len(rows) else weights[i]
    for k in range(len(rows)):
        row, weight = rows[k], weights[k]
        for i in range(len(out)):
            out[i] += weight * row[i]


@lean_kernel
def _place(frame: Frame, threshold: bool, point: np.ndarray, work: np.ndarray) -> float:
    """Write the own parts, and the scores and effects. Return log(s / frame.scale)."""
    items, theta, own = len(frame.linear), work[_THETA], work[_OWN]
    sd, rotated, linear, effects = work[_SD], work[_ROTATED], work[_LINEAR][:items], theta[items:]
    growth = frame.growth[0] + frame.growth[1] * point[len(point) - 1]
    precision = math.exp(-2 * growth) / frame.scale**2
    add_multiple(frame.linear, 0.0, frame.linear, linear)
    add_multiple(frame.origin, 0.0, frame.origin, effects)
    for k in range(len(effects)):
        add_multiple(effects, point[items + k], frame.root[k], effects)
        add_multiple(linear, point[items + k], frame.coupling[k], linear)
    if threshold:  # it is positive, so its coordinate is a logarithm
        effects[-1] = frame.origin[-1] * math.exp(effects[-1] / frame.origin[-1] - 1)
    for k in range(items):
        sd[k] = 1 / math.sqrt(frame.curvature[k] + precision)
    for k in range(items):
        rotated[k] = sd[k] * (point[k] + linear[k] * sd[k])
    _combine(frame.transpose, rotated, own[:items])
    add_multiple(own, 0.0, own, theta[:items])
    if len(frame.by_item):
        for i in range(items):
            theta[i] = frame.by_item[0, i] + frame.by_item[1, i] * own[i]
    for k in range(len(frame.loadings)):
        add_multiple(theta, effects[k], frame.loadings[k], theta[:items])
    return growth


@lean_kernel
def _place_judges(panel: Panel, errors: np.ndarray, point: np.ndarray, judges: np.ndarray) -> float:
    """Write the reliabilities, and then the deviations. Return the shift that the typical judges undo."""
    count, shift = len(errors), 0.0
    for j in range(count):
        shift += panel.typical[j] * errors[j] * point[j]
    for j in range(count):
        judges[0, j] = panel.fitted[j] + errors[j] * point[j] - shift
        judges[1, j] = judges[0, j] - panel.level + point[count] * panel.spread / math.sqrt(count)
    judges[0, count] = 1.0
    return shift


@lean_kernel
def _to_variables(
    frame: Frame,
    panel: Panel | None,
    threshold: bool,
    work: np.ndarray,
    judges: np.ndarray,
    points: np.ndarray,
) -> None:
    items, size = len(frame.linear), work.shape[1]
    for chain in range(len(points)):
        for draw in range(points.shape[1]):
            point = points[chain, draw]
            _place(frame, threshold, point, work)
            for k in range(size):
                point[k] = work[_OWN if k < items else _THETA, k]
            if panel is not None:
                _place_judges(panel, frame.judge_errors, point[size:], judges)
                add_multiple(judges[1], 0.0, judges[1], point[size : size + len(frame.judge_errors)])


@lean_kernel
def _by_odds(density: Density, with_value: bool) -> float:
    """``expand`` for plain BTL, whose loss is sum(n log(odds_i + odds_j)) - wins . scores.

    That takes an exponential an item and a division a pair. Rows of the usual count share a logarithm.
    """
    first, second, trials, items = (
        density.pairs.first,
        density.pairs.second,
        density.trials,
        len(density.wins),
    )
    theta, pull, odds = density.work[_THETA], density.work[_PULL], density.work[_ODDS]
    for i in range(items):
        odds[i] = math.exp(theta[i])
    pull[:] = 0.0
    for row in range(len(trials)):
        i, j = first[row], second[row]
        part = trials[row] / (odds[i] + odds[j])
        pull[i] += part
        pull[j] += part
    for i in range(items):
        pull[i] = pull[i] * odds[i] - density.wins[i]
    if not with_value:
        return 0.0
    loss, product = -dot(density.wins, theta), 1.0
    for row in range(len(trials)):
        total = odds[first[row]] + odds[second[row]]
        if trials[row] == density.usual and 1e-200 < product < 1e200:
            product *= total
        elif trials[row] == density.usual:
            loss, product = loss + density.usual * math.log(product), total
        else:
            loss += trials[row] * math.log(total)
    return loss + density.usual * math.log(product)


@inlined_kernel
def _likelihood(density: Density, with_value: bool) -> float:
    """Minus its logarithm. The gradient goes to the pull."""
    work, curvature, slopes = density.work, density.rows[0], density.rows[1]
    if len(density.wins) and largest(work[_THETA]) < _SAFE_SCORE:
        return _by_odds(density, with_value)
    model, pairs = density.model, density.pairs
    if with_value:
        return expand(model, pairs, work[_NO_PRIOR], work[_THETA], work[_PULL], curvature, True, slopes)
    return expand(model, pairs, work[_NO_PRIOR], work[_THETA], work[_PULL], curvature, None, slopes)


@lean_kernel
def _with_judges(
    density: Density, panel: Panel | None, point: np.ndarray, gradient: np.ndarray, with_value: bool
) -> float:
    """The likelihood, and any judges' prior. ``point`` and ``gradient`` start at their coordinates."""
    if panel is None:
        return _likelihood(density, with_value)
    pairs, errors, theta = density.pairs, density.frame.judge_errors, density.work[_THETA]
    shift, count = _place_judges(panel, errors, point, density.judges), len(errors)
    reliability, deviation, pull = density.judges[0], density.judges[1], density.judges[2]
    for row in range(len(panel.judge)):
        pairs.gains[row] = reliability[panel.judge[row]]  # type: ignore[index]
    loss = _likelihood(density, with_value)
    pull[:] = 0.0
    for row in range(len(panel.judge)):
        pull[panel.judge[row]] += density.rows[1, row] * (theta[pairs.first[row]] - theta[pairs.second[row]])
    total = common = variance = 0.0
    for j in range(count):
        width = JUDGE_TAILS * panel.spread**2
        loss += (JUDGE_TAILS + 1) / 2 * math.log1p(deviation[j] ** 2 / width)
        slope = (JUDGE_TAILS + 1) * deviation[j] / (width + deviation[j] ** 2)
        pull[j] += slope
        total, common = total + pull[j], common + slope
        variance += (panel.typical[j] * errors[j]) ** 2
    # The shift changes nothing in the model, so it is given the distribution that suits the frame.
    for j in range(count):
        gradient[j] = errors[j] * (pull[j] + panel.typical[j] * (shift / variance - total))
    gradient[count] = common * panel.spread / math.sqrt(count)
    return loss + 0.5 * shift * shift / variance


@summing_kernel
def potential(density: Density, point: np.ndarray, gradient: np.ndarray, with_value: bool) -> float:
    """Write the gradient of minus the log density. The value is right only ``with_value``."""
    frame, work = density.frame, density.work
    items, size = len(frame.linear), work.shape[1]
    sd, linear, rotated, own, pull = work[_SD], work[_LINEAR], work[_ROTATED], work[_OWN][:items], work[_PULL]
    growth, effects = _place(frame, density.threshold, point, work), work[_THETA][items:]
    precision = math.exp(-2 * growth) / frame.scale**2
    loss = _with_judges(density, density.panel, point[size:], gradient[size:], with_value)

    for k in range(len(frame.loadings)):
        pull[items + k] += dot(frame.loadings[k], pull)
    add_multiple(pull[items:], EFFECT_SCALE**-2, effects, pull[items:])
    loss += 0.5 * dot(effects, effects) / EFFECT_SCALE**2
    if density.threshold:
        loss -= math.log(effects[-1])
        pull[-1] = (pull[-1] * effects[-1] - 1) / frame.origin[-1]
    if len(frame.by_item):
        for i in range(items):
            pull[i] *= frame.by_item[1, i]
    mean, square = 0.0, dot(own, own)
    for i in range(items):
        mean += own[i]
    mean /= items
    loss += 0.5 * (precision * square + frame.pin * items * mean * mean)
    for i in range(items):
        pull[i] += precision * own[i] + frame.pin * mean

    _combine(frame.basis, pull, rotated[:items])
    for k in range(items):
        gradient[k] = rotated[k] * sd[k]
    for effect in range(size - items):
        slope = dot(frame.root[effect], pull[items:])
        for k in range(items):
            slope += gradient[k] * sd[k] * frame.coupling[effect, k]
        gradient[items + effect] = slope
    if frame.growth[1]:
        # The scores' normaliser, the pin's, and the Gamma prior with the Jacobian of the logarithm.
        loss += items * growth - 0.5 * math.log1p(frame.pin / precision)
        loss += frame.shape * (math.exp(growth) - growth)
        slope = items - frame.pin / (frame.pin + precision) + frame.shape * math.expm1(growth)
        slope -= precision * square
        for k in range(items):
            stretch = precision * sd[k] * sd[k]  # the derivative of log(sd)
            slope += stretch * (gradient[k] * (point[k] + 2 * linear[k] * sd[k]) - 1)
        for k in range(items * with_value):
            loss -= math.log(sd[k])
        gradient[len(point) - 1] = slope * frame.growth[1]
    return loss
