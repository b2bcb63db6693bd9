import itertools
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest

import bayesrank as br
from bayesrank.inference import under_normal
from bayesrank.inference.model import RankingStep, build_model, pymc_draws
from bayesrank.inference.orders import batch_mean, share_above
from bayesrank.inference.target import Target
from bayesrank.risk.exact import pair_probabilities

WINS = np.array([[0, 3, 2.5], [4, 0, 2504], [1.5, 2496, 0]])
pytestmark = pytest.mark.filterwarnings("ignore:PyTensor could not link")


@pytest.fixture(autouse=True)
def no_compiler():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def test_the_order_effect_reaches_the_trace_and_both_samplers_agree_on_it():
    votes = pd.DataFrame(
        {"left": list("abbcca"), "right": list("bacbac"), "share": [0.8, 0.5, 0.7, 0.6, 0.4, 0.9]}
    )
    groups = ["prior", "posterior_predictive", "log_likelihood"]
    ours = br.posterior(votes.assign(weight=10), order_effect=True, groups=groups, draws=1000)
    theirs = pymc_draws(ours._target, 2, 300, 0)
    (mean,), (error,) = batch_mean(theirs.effects)
    assert abs(ours.effects.loc["order", "estimate"] - mean) < 4 * error + 0.02 < 0.2 < mean
    assert float(ours.trace["prior"]["order"].std()) == pytest.approx(2, abs=0.1)
    total = ours.trace["log_likelihood"]["outcome"].sum("observation")
    np.testing.assert_allclose(total, ours._target.log_likelihood(ours._sample.draws.theta))
    with pytest.raises(br.InputError, match="no order effect"):
        br.posterior(votes, br.Support(), order_effect=True)


@pytest.mark.parametrize(("model", "shape"), [("btl", 1), ("thurstone", 2)])
def test_nuts_samples_the_density_of_the_pymc_model(model, shape):
    """Up to a constant, once the mean score is integrated out and the change of variables is allowed for."""
    target = Target.from_matrix(WINS, br.Normal(2, True, shape), model)
    frame, built = under_normal.laplace_frame(target), build_model(target, "abc")
    logp, density, offsets = built.compile_logp(), under_normal.density(target, frame), []
    for point in np.random.default_rng(0).normal(size=(4, 4)):
        scores, scale, _ = under_normal.to_parameters(frame, point[None])
        sd = (frame.curvature + scale[0] ** -2) ** -0.5
        mean = ((sd * (point[:3] + frame.linear * sd)) @ frame.transpose).mean()
        precision = 3 * (frame.pin + scale[0] ** -2)
        rest = np.log(sd).sum() + 0.5 * np.log(precision) - 0.5 * precision * mean**2
        free = built.rvs_to_transforms[built["score"]].forward(pytensor.tensor.as_tensor(scores[0])).eval()
        value = logp({"score_zerosum__": free, "scale_log__": np.log(scale[0])})
        offsets.append(density(point)[0] - rest - value)
    assert np.ptp(offsets) < 1e-6


@pytest.mark.parametrize("norm", ["max", "euclidean"])
def test_the_model_on_a_support_is_the_likelihood_inside_and_impossible_outside(norm):
    support = br.Support(2, 0.5, norm)
    target = Target.from_matrix(WINS, support, "thurstone")
    logp = build_model(target, "abc").compile_logp()
    theta = np.random.default_rng(0).uniform(-2.3, 2.3, (60, 3)) * [0, 1, 1]
    expected = np.where(support.contains(theta), target.log_likelihood(theta), -np.inf)
    np.testing.assert_allclose([logp({"score": row[1:]}) for row in theta], expected)


def test_pymc_crosses_the_gap_of_a_tied_pair():
    scores = pymc_draws(Target.from_matrix(WINS, br.Support(), "btl"), 2, 1000, 0).scores
    above, error = batch_mean(scores, share_above)
    assert (np.abs(above - pair_probabilities(WINS[None], br.Support(), "btl")[0]) <= 4 * error).all()


def test_an_extended_model_is_sampled_as_extended():
    with br.posterior(WINS, br.Support(), draws=500).model as model:
        pm.Potential(
            "belief", -pytensor.tensor.softplus(-model["score"][0]) * 4
        )  # four more wins of 1 over 0
        trace = pm.sample(1500, tune=50, chains=2, cores=1, random_seed=0, progressbar=False)
    more = WINS.copy()
    more[1, 0] += 4
    share, error = batch_mean(trace["posterior"]["score"].to_numpy()[..., 0] > 0)
    assert abs(share - pair_probabilities(more[None], br.Support(), "btl")[0, 1, 0]) < 4 * error


@pytest.mark.parametrize("prior", [br.Support(), br.Normal(learned=True)])
def test_pymc_predicts_from_the_prior_and_from_our_trace(prior):
    result = br.posterior(WINS, prior, draws=500)
    with result.model:
        before = pm.sample_prior_predictive(20, random_seed=0)
        few = result.trace.isel(draw=slice(20))
        after = pm.sample_posterior_predictive(few, random_seed=0, progressbar=False)
    assert float(before["prior_predictive"]["wins"][..., 2].std()) > 300
    assert abs(float(after["posterior_predictive"]["wins"][..., 2].mean()) - 2504) < 100


def test_asking_for_pymc_uses_it():
    assert "PyMC" in br.posterior(WINS, br.Support(), sampler="pymc", draws=600).diagnostics.sampler


@pytest.mark.parametrize(
    ("owner", "name", "options"),
    [(under_normal, "_log_density", {}), (RankingStep, "step", {"prior": br.Support(), "sampler": "pymc"})],
    ids=["nutpie", "pymc"],
)
def test_ctrl_c_stops_a_sampler_that_would_swallow_it(owner, name, options, monkeypatch):
    original, calls = getattr(owner, name), itertools.count()

    def interrupting(*arguments):
        if next(calls) == 200:
            signal.raise_signal(signal.SIGINT)
        return original(*arguments)

    monkeypatch.setattr(owner, name, interrupting)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C
    try:
        with pytest.raises(KeyboardInterrupt):
            br.posterior(WINS, draws=20_000, **options)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)


def test_the_heavy_libraries_wait_for_first_use_and_need_no_home_folder(tmp_path):
    (tmp_path / "file").touch()
    code = (
        "import sys, bayesrank as b; b.posterior, b.check_risk; print({'pymc', 'arviz'} & {*sys.modules}); "
        "from bayesrank.inference.libraries import load; load('pymc')"
    )
    environment = {name: value for name, value in os.environ.items() if name != "XDG_CACHE_HOME"}
    environment["HOME"] = str(tmp_path / "file" / "home")
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True, env=environment).strip() == "set()"
    )
