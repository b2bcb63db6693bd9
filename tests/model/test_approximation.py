"""The model layer against plain computations: differences, SciPy, and brute force."""

import numba
import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import log_expit, log_ndtr

import bayesrank as br
from bayesrank.model.graph import Graph
from bayesrank.model.hessian import Hessian
from bayesrank.model.laplace import Laplace
from bayesrank.model.likelihood import expand, total_loss
from bayesrank.model.mode import SCRATCH, find_mode, mode
from bayesrank.model.pairs import Pairs
from bayesrank.model.propagation import chance_above
from bayesrank.model.scale import learn_scale
from bayesrank.model.shape import shape_error, with_uniform_prior
from benchmarks.coverage import true_scores

LOG_CDF = (log_expit, log_ndtr)


def random_pairs(items, rows, effects, seed=0):
    generator = np.random.default_rng(seed)
    first = generator.integers(items, size=rows)
    second = (first + generator.integers(1, items, rows)) % items
    ends = first.astype(np.uint32), second.astype(np.uint32)
    return Pairs(
        items, *ends, generator.normal(size=(rows, effects)), *generator.integers(1, 5, (2, rows)) / 2
    )


def design(pairs):
    items = np.eye(pairs.items)
    return np.hstack([items[pairs.first] - items[pairs.second], pairs.covariates])


def log_likelihood(model, pairs, theta):
    gaps = theta @ design(pairs).T
    return LOG_CDF[model](gaps) @ pairs.wins + LOG_CDF[model](-gaps) @ pairs.losses


@pytest.mark.parametrize("model", [0, 1])
@pytest.mark.parametrize("effects", [0, 2])
def test_the_gradient_and_the_curvature_are_those_of_the_likelihood(model, effects):
    pairs, generator = random_pairs(5, 30, effects), np.random.default_rng(1)
    theta, precision = generator.normal(size=5 + effects), generator.random(5 + effects)

    def expanded(point):
        gradient, curvature = np.empty(len(point)), np.empty(30)
        return expand(model, pairs, precision, point, gradient, curvature, True), gradient, curvature

    value, gradient, curvature = expanded(theta)
    assert total_loss(model, pairs, theta) == pytest.approx(-log_likelihood(model, pairs, theta))
    assert value == pytest.approx(precision @ theta**2 / 2 - log_likelihood(model, pairs, theta))
    np.testing.assert_allclose(gradient, optimize.approx_fprime(theta, lambda x: expanded(x)[0]), atol=1e-4)
    hessian = design(pairs).T @ (curvature[:, None] * design(pairs)) + np.diag(precision)
    np.testing.assert_allclose(hessian, optimize.approx_fprime(theta, lambda x: expanded(x)[1]), atol=1e-4)


@pytest.mark.parametrize("items", [3, 7, 150])
@pytest.mark.parametrize("effects", [0, 2])
@pytest.mark.parametrize("prior", [0.0, 0.4])
def test_every_way_to_the_covariance_agrees_with_numpy(items, effects, prior):
    pairs, size = random_pairs(items, 12 * items, effects), items + effects
    hessian = Hessian(Graph(pairs), pairs.wins, np.full(size, prior))
    centring = np.eye(size) - np.pad(np.full((items, items), 1 / items), (0, effects))
    matrix = design(pairs).T @ (pairs.wins[:, None] * design(pairs)) + prior * np.eye(size)
    expected, vector = centring @ np.linalg.pinv(matrix, 1e-10) @ centring, np.cos(np.arange(size))
    np.testing.assert_allclose(Laplace(hessian).inverse, expected, atol=1e-10)
    np.testing.assert_allclose(Laplace(hessian).variances.values, expected.diagonal()[:items], atol=1e-10)
    np.testing.assert_allclose(hessian.solve(vector), expected @ vector, atol=1e-8)


def test_a_compiled_loop_finds_the_same_mode_with_its_effects():
    pairs, precision, theta = random_pairs(8, 60, 2), np.full(10, 0.3), np.zeros(10)

    @numba.njit
    def compiled(pairs, precision, theta):
        find_mode(0, pairs, None, precision, theta, np.empty(60), np.empty((SCRATCH, 10)), 1e-6)

    compiled(pairs, precision, theta)
    found = optimize.minimize(lambda x: 0.15 * x @ x - log_likelihood(0, pairs, x), np.zeros(10), tol=1e-9)
    np.testing.assert_allclose(theta, found.x, atol=1e-5)
    np.testing.assert_allclose(mode(0, Graph(pairs), precision), theta, atol=1e-8)


@pytest.mark.parametrize("model", [0, 1])
@pytest.mark.parametrize(
    "wins",
    [
        [[0, 6], [0, 0]],
        [[0, 5, 0], [0, 0, 5], [0, 0, 0]],
        [[0, 7, 9], [5, 0, 8], [3, 4, 0]],
        [[0, 2, 1, 0], [1, 0, 3, 1], [0, 0, 0, 2], [0, 0, 1, 0]],
    ],
    ids=["one-sided", "flawless", "close", "sparse"],
)
def test_a_learned_scale_gives_the_true_posterior(model, wins):
    """Against draws from the prior, weighted by the likelihood."""
    pairs, generator = Pairs.from_matrix(np.array(wins, float)), np.random.default_rng(0)
    scales = generator.exponential(2.5, 1_000_000)
    draws = scales[:, None] * generator.normal(size=(len(scales), pairs.items))
    draws -= draws.mean(axis=1, keepdims=True)
    weights = np.exp(log_likelihood(model, pairs, draws))
    mean = np.average(draws, 0, weights)
    sd = np.sqrt(np.average((draws - mean) ** 2, 0, weights))

    learned = learn_scale(model, Graph(pairs), 2.5, 1)
    laplace, mixture = Laplace(learned.sites.hessian), learned.mixture
    assert (np.abs(learned.mean - mean) < 0.15 * sd).all()
    np.testing.assert_allclose(
        np.sqrt(laplace.variances.values + mixture.shifts**2 @ mixture.chances), sd, rtol=0.12
    )
    assert learned.scale["mean"] == pytest.approx(np.average(scales, weights=weights), rel=0.1)
    high = learned.mean + mixture.quantile(mixture.shifts, laplace.variances.values, stats.norm.ppf(0.975))
    np.testing.assert_allclose(np.average(draws < high, 0, weights), 0.975, atol=0.025)
    wrong = 1 - chance_above(model, learned.sites, laplace.inverse)[0, 1]
    assert wrong == pytest.approx(np.average(draws[:, 0] < draws[:, 1], weights=weights), rel=0.2, abs=0.012)


@pytest.mark.parametrize("model", [0, 1])
def test_a_flawless_order_of_many_items_settles(model):
    wins = np.tri(150, k=-1) * (np.random.default_rng(0).random((150, 150)) < 0.1) + np.eye(150, k=-1)
    mean = learn_scale(model, Graph(Pairs.from_matrix(wins)), 2.5, 1).mean
    assert stats.spearmanr(mean, np.arange(150)).statistic > 0.99


@pytest.mark.parametrize("model", [0, 1])
@pytest.mark.parametrize(
    "spread", [(-1, -1, -1, 1, 1, 1), (-1.5, 0, 0, 0, 0, 1.5), (-0.5,) * 5 + (2,)], ids=str
)
def test_the_uniform_prior_gets_its_true_chance_and_mean(model, spread):
    """Against draws from either prior, weighted by the likelihood."""
    generator, gaps = np.random.default_rng(0), np.subtract.outer(spread, spread)
    pairs = Pairs.from_matrix(4 * np.exp(LOG_CDF[model](gaps)) * (1 - np.eye(6)))
    scales, evidence = generator.exponential(2.5, (400_000, 1)), []
    for unit in (
        generator.normal(size=(len(scales), 6)),
        generator.uniform(-1, 1, (len(scales), 6)) * 3**0.5,
    ):
        draws = scales * (unit - unit.mean(axis=1, keepdims=True))
        weights = np.exp(log_likelihood(model, pairs, draws))
        evidence.append(weights.sum())

    learned = learn_scale(model, Graph(pairs), 2.5, 1)
    chances, shifts, _ = (
        part[..., len(learned.mixture.chances) :] for part in with_uniform_prior(model, learned)
    )
    assert chances.sum() == pytest.approx(evidence[1] / sum(evidence), abs=0.06)
    mean = learned.mean + shifts @ chances / chances.sum()
    np.testing.assert_allclose(mean, np.average(draws, 0, weights), atol=0.1)


@pytest.mark.parametrize("model", [0, 1])
@pytest.mark.parametrize("count", [1e-3, 1, 1e3, 1e7])
@pytest.mark.parametrize("items", [2, 3, 40])
def test_the_uniform_prior_bears_any_counts_and_groups(model, count, items):
    for wins in (np.eye(items, k=1), np.eye(items, k=1) + np.eye(items, k=-1) / 9, 1 - np.eye(items)):
        for groups in (1, 2):
            pairs = Pairs.from_matrix(np.kron(np.eye(groups), count * wins))
            graph = Graph(pairs, np.arange(groups).repeat(items))
            mixture = with_uniform_prior(model, learn_scale(model, graph, 2.5, 1))
            assert mixture.chances.sum() == pytest.approx(1) and 0.5 < mixture.inflation @ mixture.chances < 9
            np.testing.assert_allclose(mixture.shifts[:items].sum(axis=0), 0, atol=1e-4)


@pytest.mark.parametrize("shape", ["normal", "uniform"])
def test_the_shape_error_points_to_the_truth_and_is_slight_for_normal_scores(shape):
    generator, errors, moves = np.random.default_rng(0), [], []
    truths = [true_scores(40, 4, shape, generator) for _ in range(20)]
    runs = br.simulate(br.bayes_policy(budget=1200), truths, keep_wins=True)
    for wins, truth in zip(runs.wins, truths, strict=True):
        learned = learn_scale(0, Graph(Pairs.from_matrix(wins)), 2.5, 1)
        errors += [*(truth - learned.mean)]
        moves += [*shape_error(learned.sites, Laplace(learned.sites.hessian).variances.values)]
    if shape == "uniform":
        assert np.corrcoef(errors, moves)[0, 1] > 0.2
    else:
        assert np.std(moves) < 0.3 * np.std(errors)


def test_draws_give_the_scale_of_many_items_as_the_exact_variances_do(monkeypatch):
    pairs, generator = random_pairs(400, 2000, 0), np.random.default_rng(2)
    wins = 1.0 * (generator.logistic(size=2000) < pairs.differences(generator.normal(size=400)))
    pairs = pairs._replace(wins=wins, losses=1 - wins)
    drawn = learn_scale(0, Graph(pairs), 2.5, 1)
    monkeypatch.setattr("bayesrank.model.scale.MOST_EXACT_ITEMS", 400)
    assert drawn.scale == pytest.approx(learn_scale(0, Graph(pairs), 2.5, 1).scale, rel=0.02)
