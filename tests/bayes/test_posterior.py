"""The two posteriors and their algebra, against plain computations."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit

import bayesrank as br
from bayesrank.numerics import dense
from bayesrank.policies.beliefs import belief as beliefs
from benchmarks.bayes_reference import LOG_CDF


def random_wins(scores, each, seed=0):
    scores = np.asarray(scores, float)
    upper = np.triu(np.random.default_rng(seed).binomial(each, expit(scores[:, None] - scores)), 1)
    return upper + np.tril(each - upper.T, -1).astype(float)


def started(policy, wins):
    state = br.State(policy, len(wins))
    state.restart(0, wins, int(wins.sum()))
    return state


def standing(state):
    scores, covariance = state.moments()
    return SimpleNamespace(scores=scores, se=np.sqrt(covariance.diagonal()))


def log_likelihood(scores, wins, model):
    return (LOG_CDF[model](scores[..., :, None] - scores[..., None, :]) * wins).sum((-1, -2))


@pytest.mark.parametrize("size", [1, 2, 3, 7, 38])
def test_dense_kernels_agree_with_numpy(size):
    a, b = np.random.default_rng(size).normal(size=(2, size, size))
    product = np.empty_like(a)
    dense.multiply(a, b, product)
    np.testing.assert_allclose(product, a @ b.T, atol=1e-12)
    matrix, centring = a @ a.T, np.eye(size) - 1 / size
    dense.centre(matrix, np.empty(size))
    np.testing.assert_allclose(matrix, centring @ a @ a.T @ centring, atol=1e-12)


@pytest.mark.parametrize("model", ["btl", "thurstone"])
@pytest.mark.parametrize("each", [1, 30, 10**6])
def test_the_gaussian_estimate_is_the_posterior_mode(model, each):
    wins = random_wins([-2, 0, 0.2, 1, 1.1, 4], each)
    found = optimize.minimize(
        lambda x: (x @ x / 4.5 - log_likelihood(x, wins, model)) / each, np.zeros(6), jac="3-point", tol=1e-9
    )
    estimate = started(br.bayes_policy(br.Normal(), budget=1, model=model), wins).estimate
    np.testing.assert_allclose(estimate, found.x - found.x.mean(), atol=1e-4)


def test_standard_errors_are_near_those_of_the_true_posterior():
    wins = random_wins([-1, 0, 0.2, 1, 0.5], 12)
    found = standing(started(br.bayes_policy(br.Normal(), budget=1), wins))
    proposal = stats.multivariate_t(found.scores, 0.15 * np.eye(5) + 0.4, df=6, seed=0)
    draws = proposal.rvs(100_000)
    weights = np.exp(log_likelihood(draws, wins, "btl") - (draws**2).sum(1) / 4.5 - proposal.logpdf(draws))
    draws -= draws.mean(1, keepdims=True)
    assert (abs(found.scores - np.average(draws, 0, weights)) < found.se / 4).all()
    np.testing.assert_allclose(found.se, np.diag(np.cov(draws.T, aweights=weights)) ** 0.5, rtol=0.04)


def test_an_update_adds_the_answers_quadratic_to_the_belief():
    belief = beliefs.new_belief(0, np.array([1e3, 0.5, 0.5, 0.5]))
    beliefs.fit(belief, random_wins([0, 1, 2, 0.5], 5), True)
    precision, mean = np.linalg.pinv(belief.covariance, 1e-10), belief.mean.copy()
    pair = np.array([0.0, 1.0, 0.0, -1.0])
    beliefs.update(belief, 1, 3, 0.25, 0.75)
    win = expit(pair @ belief.centre)
    covariance = np.linalg.pinv(precision + win * (1 - win) * np.outer(pair, pair), 1e-10)
    pull = 0.25 - win + win * (1 - win) * pair @ belief.centre
    np.testing.assert_allclose(belief.covariance, covariance, atol=1e-12)
    expected = covariance @ (precision @ mean + pull * pair)
    np.testing.assert_allclose(belief.mean - belief.mean.mean(), expected, atol=1e-10)


@pytest.mark.parametrize("scatter", [0.0, 0.3])
def test_pairs_own_quirks_are_measured(scatter):
    generator = np.random.default_rng(0)
    quirks = generator.normal(0, scatter**0.5, (120, 120))
    upper = np.triu(generator.binomial(10, expit(quirks)), 1)
    belief = beliefs.new_belief(0, np.ones(120))
    pairs = beliefs.fit(belief, upper + np.tril(10.0 - upper.T, -1), True)
    # On the scale of chances, the logistic curve flattens the quirks.
    assert beliefs.pair_scatter(belief, pairs) == pytest.approx(16 * expit(quirks).var(), rel=0.15)


@pytest.mark.parametrize("model", ["btl", "thurstone"])
@pytest.mark.parametrize("support", [br.Support(), br.Support(2, 0.3, "euclidean"), br.Support(3, 0)])
@pytest.mark.parametrize("scores", [[0, 0.3], [0, 1, 1], [0, -0.5, 0.4, 0.6]])
def test_the_exact_posterior_agrees_with_importance_sampling(model, support, scores):
    wins = random_wins(scores, 8)
    draws = support.sample(len(scores), 200_000)
    weights = np.exp(log_likelihood(draws, wins, model))
    draws -= draws.mean(1, keepdims=True)
    found = standing(started(br.bayes_policy(support, budget=1, model=model), wins))
    np.testing.assert_allclose(found.scores, np.average(draws, 0, weights), atol=0.025)
    np.testing.assert_allclose(found.se, np.diag(np.cov(draws.T, aweights=weights)) ** 0.5, rtol=0.05)


@pytest.mark.parametrize("each", [10**3, 10**5, 10**8])
@pytest.mark.parametrize("scores", [[0, 0.3], [0, 1, 1.4], [0, -0.5, 0.4, 0.9]])
def test_the_exact_posterior_stays_sharp_on_large_counts(scores, each):
    wins = random_wins(scores, each)
    exact = standing(started(br.bayes_policy(br.Support(), budget=1), wins))
    limit = standing(started(br.bayes_policy(br.Normal(100), budget=1), wins))
    assert (abs(exact.scores - limit.scores) < 0.1 * limit.se).all()
    np.testing.assert_allclose(exact.se, limit.se, rtol=0.05)


def test_the_exact_posterior_follows_answers_that_point_outside_the_support():
    wins = 1e5 * np.tril(np.ones((3, 3)), -1)
    best = br.mle(wins, br.Support()).theta
    np.testing.assert_allclose(
        started(br.bayes_policy(br.Support(), budget=1), wins).estimate, best, atol=0.02
    )


@pytest.mark.parametrize("prior", [br.Support(), br.Normal()])
def test_answers_one_by_one_give_the_posterior_of_their_counts(prior):
    policy, generator = br.bayes_policy(prior, budget=1000), np.random.default_rng(0)
    state = started(policy, np.zeros((3, 3)))
    for outcome in generator.choice([0, 0.5, 0.8, 1], 600):
        state.record(*state.next_pair(), outcome)
    running, fresh = standing(state), standing(started(policy, state.wins))
    assert (abs(running.scores - fresh.scores) < 0.1 * fresh.se).all()
