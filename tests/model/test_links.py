import numpy as np
import pytest
from scipy import special, stats

from bayesrank.arguments import MODELS
from bayesrank.model import links
from bayesrank.numerics import streams
from tests import slow_twins

POINTS = [-1e4, -100, -39, -25.01, -24.99, -8, -4.7, -4.5, -1, -1e-9, 0, 0.3, 4.5, 4.7, 8, 30, 100]


@pytest.mark.parametrize("model", MODELS)
def test_log_cdf_is_accurate_far_into_both_tails(model):
    ours = [links.log_cdf(MODELS.index(model), float(x)) for x in POINTS]
    np.testing.assert_allclose(ours, slow_twins.log_cdf(model, np.array(POINTS)), rtol=1e-12)


@pytest.mark.parametrize("model", [0, 1])
@pytest.mark.parametrize("x", POINTS[1:])
def test_derivatives_match_finite_differences(model, x):
    low, middle, high = (links.pair_loss(model, x + shift, 2.0, 0.7) for shift in (-1e-4, 0.0, 1e-4))
    assert middle[1] == pytest.approx((high[0] - low[0]) / 2e-4, rel=1e-6, abs=1e-8)
    assert middle[2] == pytest.approx((high[1] - low[1]) / 2e-4, rel=1e-6, abs=1e-8)


def test_fisher_information_matches_its_closed_forms():
    assert links.fisher_information(0, 1.3) == pytest.approx(special.expit(1.3) * special.expit(-1.3))
    expected = stats.norm.pdf(1.3) ** 2 / special.ndtr(1.3) / special.ndtr(-1.3)
    assert links.fisher_information(1, 1.3) == pytest.approx(expected)


def test_streams_are_uniform_and_unrelated_across_keys_and_positions():
    draws = np.array([[streams.uniform(key, position) for position in range(100)] for key in range(200)])
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 1e-3
    for one, other in (
        (draws[1:], draws[:-1]),
        (draws[:, 1:], draws[:, :-1]),
        (draws[1:, :-1], draws[:-1, 1:]),
    ):
        assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 4 / np.sqrt(one.size)
