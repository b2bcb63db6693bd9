import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray
from click.testing import CliRunner
from scipy.special import log_expit

import bayesrank as br
from bayesrank.cli import main
from bayesrank.inference.trace import GROUPS
from benchmarks.terms import simulated

pytestmark = pytest.mark.filterwarnings("ignore:PyTensor could not link", "ignore:The effect of Potentials")
GAMES = simulated(np.random.default_rng(0), ["order", "tie"], 6, 60)[0][["left", "right", "share"]]
GAMES[["left", "right"]] = np.array(list("fedcba"))[GAMES[["left", "right"]]]


@pytest.fixture(autouse=True)
def no_compiler():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


@pytest.fixture(scope="module")
def ours():
    return br.posterior(GAMES, br.Normal(), order_effect=True, groups=GROUPS, draws=500)


def trace_of(**variables):
    trace = az.from_dict({})
    trace["posterior"] = xarray.Dataset(variables)
    return trace


def test_the_log_likelihood_follows_the_rows_and_names_them(ours):
    draw, pointwise = ours.trace["posterior"].isel(chain=1, draw=7), ours.trace["log_likelihood"]["wins"]
    scores = draw["score"].to_series()
    gaps = scores[GAMES["left"]].to_numpy() - scores[GAMES["right"]].to_numpy() + float(draw["order"])
    expected = GAMES["share"] * log_expit(gaps) + (1 - GAMES["share"]) * log_expit(-gaps)
    np.testing.assert_allclose(pointwise[1, 7], expected)
    assert list(pointwise["left_item"].values) == list(GAMES["left"])
    counted = br.posterior(GAMES.assign(weight=2), groups="log_likelihood", draws=500).trace
    np.testing.assert_array_equal(counted["log_likelihood"]["row"], np.arange(len(GAMES)).repeat(2))


def test_arviz_checks_predictions_and_priors(ours):
    old = hasattr(az, "psens")  # ArviZ 1 renamed it, and changed the arguments of loo_pit
    pit = az.loo_pit(ours.trace, y="wins") if old else az.loo_pit(ours.trace)["wins"]
    assert np.corrcoef(pit, GAMES["share"])[0, 1] > 0.5
    tight = br.posterior(GAMES, br.Normal(0.1), groups="log_likelihood", draws=500)
    weak, strong = (float((az.psens if old else az.psense)(p.trace)["score"].max()) for p in (ours, tight))
    assert weak < 0.1 < strong


def test_graded_outcomes_get_graded_predictions():
    shares = np.random.default_rng(0).beta(4, 4, len(GAMES))
    trace = br.posterior(GAMES.assign(share=shares), groups="posterior_predictive", draws=500).trace
    assert float(trace["posterior_predictive"]["wins"].std()) == pytest.approx(shares.std(), rel=0.3)


def test_an_extension_stays_and_its_cell_can_run_again():
    p = br.posterior(GAMES, br.Normal(), draws=500)
    plain, point = p.model.copy(), {"score_zerosum__": np.zeros(5), "noise_log__": 0.0}
    for rating in (5.0, 1.0):
        with p.model:
            noise, seen = pm.HalfNormal("noise"), pm.Data("seen", rating)
            pm.Normal("rating", p.model["score"][0], noise, observed=seen)
        p.model.logp()
    assert p.model.noise is noise and "rating" not in plain.named_vars
    added = p.model.compile_logp()(point) - plain.compile_logp()({"score_zerosum__": np.zeros(5)})
    assert added == pytest.approx(-1 - np.log(np.pi))
    with p.model:
        assert "rating" in pm.sample_prior_predictive(2, random_seed=0)["prior_predictive"]


def test_only_what_an_earlier_block_added_is_replaced():
    model = br.posterior(GAMES, br.Normal(), draws=500).model
    with model:
        pm.Potential("pull", -(pm.Normal("home") ** 2))
        pm.Normal("apart")
    with pytest.warns(br.BayesrankWarning, match="no longer has 'pull'"), model:
        pm.Normal("home", 0, 2)
    assert [each.name for each in model.free_RVs + model.potentials] == ["score", "apart", "home"]
    with model, pytest.raises(ValueError, match="already exists"):
        pm.Normal("score")
    with model, pytest.raises(ValueError, match="already exists"):
        pm.Normal("twice"), pm.Normal("twice")


def test_a_term_of_ones_own_goes_in_through_the_offset(ours):
    with br.posterior(GAMES, br.Normal(), draws=500).model as plain:
        home = pm.Normal("home", 0, 2)
    mine = pm.do(plain, {"offset": home * np.ones(len(GAMES))})
    point = {"score_zerosum__": np.linspace(-1, 1, 5)}
    assert mine.compile_logp()(point | {"home": 0.3}) == pytest.approx(
        ours.model.compile_logp()(point | {"order": 0.3})
    )


def test_a_given_trace_gives_the_same_tables_whatever_its_order(ours, tmp_path):
    score, order = (ours.trace["posterior"][name] for name in ("score", "order"))
    mine = trace_of(score=score.sortby("item").rename(item="team").transpose("team", ...), home=order)
    theirs = br.posterior(GAMES, trace=mine)
    assert theirs.trace is mine and theirs.verdict == ours.verdict
    pd.testing.assert_frame_equal(theirs.table.drop(columns="mle_rank"), ours.table.drop(columns="mle_rank"))
    np.testing.assert_allclose(theirs.effects.loc["home"], ours.effects.loc["order"])
    assert "from the given trace" in repr(theirs)
    assert theirs.plot_predictive().lines and theirs.plot_ranks().images
    ours.save(tmp_path / "mine.nc")
    GAMES.to_csv(tmp_path / "games.csv", index=False)
    command = ["posterior", str(tmp_path / "games.csv"), "--order-effect", "--show", "effects", "--trace"]
    assert (
        f"{float(order.mean()):.3f}"[:-1]
        in CliRunner().invoke(main, [*command, str(tmp_path / "mine.nc")]).stdout
    )
    assert "cannot be read" in CliRunner().invoke(main, [*command, str(tmp_path / "games.csv")]).stderr


def test_the_verdict_on_a_given_trace_covers_all_of_it(ours):
    score = ours.trace["posterior"]["score"]
    with pytest.warns(br.BayesrankWarning, match="R-hat"):
        br.posterior(GAMES, trace=trace_of(score=score, stuck=0 * score + score["chain"]))
    diverged = trace_of(score=score)
    diverged["sample_stats"] = xarray.Dataset({"diverging": score[..., 0] == score[0, 0, 0]})
    with pytest.warns(br.BayesrankWarning, match="diverged"):
        br.posterior(GAMES, trace=diverged)


def test_scores_without_labels_must_be_in_the_order_of_the_data(ours):
    score = ours.trace["posterior"]["score"]
    assert br.posterior(GAMES, trace=trace_of(score=score.drop_vars("item"))).ranking == ours.ranking
    for variables, options, message in [
        ({"score": score.sortby("item").drop_vars("item")}, {}, "which item each score is"),
        ({"score": score[..., 1:]}, {}, "no 'score' for"),
        ({"skill": score}, {}, "no variable 'score'"),
        ({"score": score[:1]}, {}, "at least 2 chains"),
        ({"score": score}, {"order_effect": True}, "no effect 'order'"),
        ({"score": score}, {"groups": "prior"}, "taken as it is"),
    ]:
        with pytest.raises(br.InputError, match=message):
            br.posterior(GAMES, trace=trace_of(**variables), **options)
