import numpy as np
import pytest
from scipy import stats

import bayesrank as br


@pytest.mark.parametrize(
    "support", [br.Support(2, 0.4), br.Support(2, 0.3, "euclidean"), br.Support(1, 0)], ids=str
)
def test_draws_have_the_law_of_plain_rejection(support):
    proposals = np.random.default_rng(0).uniform(-support.radius, support.radius, (100_000, 4)) * [0, 1, 1, 1]
    size = np.linalg.norm(proposals, np.inf if support.norm == "max" else 2, axis=1)
    plain = proposals[(size <= support.radius) & (np.diff(np.sort(proposals)).min(axis=1) >= support.gap)]
    ours = support.sample(4, 20_000, seed=1)
    assert support.contains(ours).all()
    for statistic in (lambda t: t[:, 1], lambda t: t[:, 3] - t[:, 2], lambda t: np.ptp(t, axis=1)):
        assert stats.ks_2samp(statistic(ours), statistic(plain)).pvalue > 1e-3
    rankings = [
        np.unique(np.argsort(draws) @ 4 ** np.arange(4), return_counts=True)[1] for draws in (ours, plain)
    ]
    assert stats.chi2_contingency(rankings).pvalue > 1e-3


@pytest.mark.parametrize("prior", [br.Support(), br.Support(norm="euclidean"), br.Normal()], ids=str)
def test_a_draw_depends_on_its_number_and_seed_alone(prior):
    np.testing.assert_array_equal(prior.sample(5, 10, seed=3)[6:], prior.sample(5, 4, seed=3, first=6))
    assert not np.allclose(prior.sample(5, 10, seed=3), prior.sample(5, 10, seed=4))


def test_normal_draws_are_normal():
    assert stats.kstest(br.Normal(2).sample(5, 2000).ravel(), stats.norm(0, 2).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: br.Support(1, 2), "empty"),
        (lambda: br.Support(float("nan")), "finite"),
        (lambda: br.Support(3, -1), "gap must lie"),
        (lambda: br.Support(norm="l1"), "euclidean"),
        (lambda: br.Support(1, 0.4).sample(4, 1), "cannot hold every ranking"),
        (lambda: br.Support(1, 0.4).sample(8, 1), "is empty for 8"),
        (lambda: br.Support(norm="euclidean").sample(15, 1), "cannot hold every ranking"),
        (lambda: br.Normal(0), "scale"),
    ],
)
def test_impossible_priors_are_refused(make, message):
    with pytest.raises(br.InputError, match=message):
        make()
