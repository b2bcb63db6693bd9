import json

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from click.testing import CliRunner
from scipy.special import log_expit, ndtr, softmax

import bayesrank as br
from bayesrank.cli import main
from bayesrank.inference.density import Density
from bayesrank.inference.orders import batch_mean
from bayesrank.inference.trace import GROUPS, _variables
from benchmarks.terms import simulated

pytestmark = pytest.mark.filterwarnings("ignore:PyTensor could not link", "ignore:No MLE exists")
TERMS = ["order", "length", "features", "judges"]
CASES = {
    "ties": ([*TERMS, "tie"], {"model": "thurstone"}, {}),
    "rankings": (TERMS, {"size": 4, "top": 2}, {}),
    "half wins": (
        ["tie", "order"],
        {},
        {"ties": "half", "prior": br.Normal({3: 0, 4: 0.3}, True, mean={3: 1})},
    ),
    "plain": ([], {}, {}),
}


@pytest.fixture(autouse=True)
def no_compiler():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


@pytest.fixture(scope="module", params=CASES)
def case(request):
    terms, design, options = CASES[request.param]
    data, arguments, _ = simulated(np.random.default_rng(1), terms, 12, 60, **design)
    del arguments["adaptive"]
    if request.param == "rankings":  # of several sizes
        data = data[data["rank"].notna() | (np.arange(len(data)) % 7 > 0)]
    return data, arguments | options, br.posterior(data, **arguments | options, groups=GROUPS, draws=500)


def test_the_samplers_density_is_that_of_the_pymc_model(case):
    """Up to a constant, allowing for the change of variables, and for coordinates that the model lacks."""
    target, model = case[2]._target, case[2].model
    density, offsets = Density.of(target), []
    frame, panel, size = density.frame, target.panel, target.items + len(target.names)
    names = [variable.name for variable in model.free_RVs]
    free = pm.model.transform.conditioning.remove_value_transforms(model)
    logp = free.compile_logp()
    for point in np.random.default_rng(0).normal(size=(3, frame.size)):
        draws = density.draws(target, point[None, None].copy())
        values, scale = _variables(target, draws), draws.scale.item()
        sd = (frame.curvature + scale**-2) ** -0.5
        rest = np.log(sd).sum() + np.log(scale) + (np.log(draws.effects[0, 0, -1]) if "tie" in names else 0)
        if target.by_item is None:
            linear = frame.linear + point[target.items : size] @ frame.coupling
            mean = (sd * (point[: target.items] + linear * sd) @ frame.transpose).mean()
            precision = target.items * (frame.pin + scale**-2)
            rest += 0.5 * np.log(precision) - 0.5 * precision * mean**2
        if panel:
            weights = panel.typical * frame.judge_errors
            rest -= 0.5 * (weights @ point[size : size + len(weights)]) ** 2 / (weights @ weights)
        height, gradient = density(point)
        offsets.append(height - rest - logp({name: values[name][1][0, 0] for name in names}))
    assert np.ptp(offsets) < 1e-6
    slopes = [
        (density(point + step)[0] - density(point - step)[0]) / 2e-5 for step in 1e-5 * np.eye(len(point))
    ]
    np.testing.assert_allclose(gradient, slopes, atol=1e-5)


def test_the_trace_holds_what_pymc_computes_from_the_model(case):
    few, model = case[2].trace.isel(draw=slice(4)), case[2].model
    for group, compute in (
        ("log_likelihood", pm.compute_log_likelihood),
        ("log_prior", pm.stats.compute_log_prior),
    ):
        theirs = compute(few, model=model, extend_inferencedata=False, progressbar=False)
        assert set(theirs.data_vars) == set(few[group].data_vars)
        for name, values in theirs.data_vars.items():
            np.testing.assert_allclose(few[group][name], values, atol=1e-6)
    theirs = (
        pm.compute_deterministics(few["posterior"], model=model, progressbar=False)
        if model.deterministics
        else {}
    )
    for name in theirs:
        np.testing.assert_allclose(few["posterior"][name], theirs[name], atol=1e-10)


@pytest.mark.filterwarnings("ignore:The effect of Potentials")
def test_predictions_are_of_the_kind_observed(case):
    trace = case[2].trace
    ((name, seen),) = trace["observed_data"].data_vars.items()
    theirs = pm.sample_posterior_predictive(
        trace.isel(draw=slice(5)), case[2].model, random_seed=0, progressbar=False
    )
    for fresh in (trace["posterior_predictive"][name], theirs["posterior_predictive"][name]):
        assert fresh.dims[2:] == seen.dims
        assert set(np.unique(fresh)) == set(np.unique(seen))
        for value in np.unique(seen):
            chance = (fresh == value).mean(["chain", "draw"]).to_numpy()
            assert abs(chance.mean() - (seen == value).mean()) <= 4 * np.sqrt(0.25 / seen.size)
    if name == "ranks":
        np.testing.assert_array_equal(np.sort(fresh[0, 0]), np.sort(seen))
    outside = case[2].plot_predictive().lines[1].get_ydata()
    assert len(outside) < 0.1 * 66 + 3 * np.sqrt(0.09 * 66)


def test_scores_effects_and_judges_are_those_of_fit(case):
    data, arguments, result = case
    assert result.reliable
    assert "Expected Kendall" in repr(result)
    if "prior" in arguments:
        assert (result.draws["3"] == 1).all()
        with pytest.raises(br.InputError, match="only posterior takes"):
            br.fit(data, **arguments)
        return
    fit = br.fit(data, **arguments, adaptive=True)
    assert ((result.table["score"] - fit.table["score"]) / result.table["sd"]).abs().max() < 0.5
    assert list(result.effects.index) == list(fit.effects.index)
    assert (np.abs(result.effects["estimate"] - fit.effects["estimate"]) < 0.5 * fit.effects["se"]).all()
    if arguments["judge_effects"]:
        judges = result.judges
        assert ((judges["reliability"] - fit.judges["reliability"]) / judges["se"]).abs().max() < 1.5
        assert judges["reliability"].idxmin() == "0"


def test_half_wins_give_the_scores_and_errors_of_fit():
    data = simulated(np.random.default_rng(0), [], 12, 30)[0]
    data.loc[::2, "share"] = 0.5
    ours, fit = br.posterior(data).table, br.fit(data, adaptive=True).table
    assert ((ours["score"] - fit["score"]).abs() - 4 * ours["error"]).max() < 0.01
    assert (ours["sd"] / fit["se"]).mean() == pytest.approx(1, abs=0.04)


def grid_moments(log_density, *axes):
    grid = np.array([axis.ravel() for axis in np.meshgrid(*axes)])
    return np.vstack([grid, grid**2]) @ softmax(log_density(*grid))


def test_a_threshold_with_an_anchored_item_matches_quadrature():
    data = pd.DataFrame({"left": list("aaabb"), "right": list("bbbaa"), "share": [1, 0.5, 0, 1, 0.5]})
    prior = br.Normal({"a": 0.7, "b": 0}, mean=pd.Series({"a": -1, "b": 0.5}))
    result = br.posterior(data.assign(weight=[4, 2, 1, 2, 1]), prior, "thurstone", ties="threshold")

    def log_density(a, tie):
        win, loss = ndtr(a - 0.5 - tie), ndtr(0.5 - a - tie)
        return np.log(win**4 * loss**3 * (1 - win - loss) ** 3) - (a + 1) ** 2 / 0.98 - tie**2 / 8

    drawn = np.dstack([result.trace["posterior"]["score"].sel(item="a"), result.trace["posterior"]["tie"]])
    mean, error = batch_mean(np.dstack([drawn, drawn**2]))
    exact = grid_moments(log_density, np.linspace(-3, 3, 200), np.linspace(0.005, 3, 300))
    assert (np.abs(mean - exact) < 4 * error).all()


def test_an_order_effect_with_priors_by_item_matches_quadrature():
    data = pd.DataFrame({"left": ["a", "b"], "right": ["b", "a"], "share": [0.8, 0.4], "weight": 5})
    result = br.posterior(data, br.Normal({"a": 0.5}, mean=2), order_effect=True)

    def log_density(a, b, order):
        one, two = a - b + order, b - a + order
        seen = 4 * log_expit(one) + log_expit(-one) + 2 * log_expit(two) + 3 * log_expit(-two)
        return seen - 2 * (a - 2) ** 2 - (b - 2) ** 2 / 4.5 - order**2 / 8

    drawn = result._sample.draws.theta
    mean, error = batch_mean(np.dstack([drawn, drawn**2]))
    assert (np.abs(mean - grid_moments(log_density, *[np.linspace(-5, 7, 60)] * 3)) < 4 * error).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rows: br.posterior(rows, br.Normal(mean={"z": 1})), "names 'z'"),
        (lambda rows: br.Normal({"a": -1}), "scale of 'a'"),
        (lambda rows: br.bayes_policy(br.Normal(mean={"a": 1}), budget=5), "only posterior takes"),
        (lambda rows: br.calibrate(br.Normal([1, 2, 3])), "only posterior takes"),
        (lambda rows: br.posterior(rows, br.Support(), ties="threshold"), "no threshold"),
        (lambda rows: br.posterior(rows, judge_effects=True), "two or more judges"),
    ],
)
def test_what_cannot_be_done_is_refused(call, message):
    with pytest.raises(br.InputError, match=message):
        call([("a", "b"), ("b", "a")])


def test_the_command_takes_the_terms_and_names_one_that_is_left_out(tmp_path):
    data, arguments, _ = simulated(np.random.default_rng(1), CASES["ties"][0], 12, 60)
    data.assign(flat=1).to_csv(tmp_path / "votes.csv", index=False)
    arguments["features"].rename_axis("item").to_csv(tmp_path / "items.csv")
    command = ["posterior", str(tmp_path / "votes.csv"), "--features", str(tmp_path / "items.csv")]
    options = (
        "--order-effect --covariate length --covariate flat --ties threshold --judge-effects --draws 500"
    )
    document = json.loads(CliRunner().invoke(main, [*command, *options.split(), "--format", "json"]).stdout)
    assert [row["term"] for row in document["effects"]] == ["order", "length", "size", "age", "tie"]
    assert len(document["judges"]) == 8 and len(document["items"]) == 17
    assert any("'flat' is constant" in warning for warning in document["warnings"])
