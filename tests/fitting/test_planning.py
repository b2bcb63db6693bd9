import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayesrank as br
from bayesrank.paper import existence
from bayesrank.paper.settings import Settings

DESIGN = np.array([[0, 2, 1, 0], [2, 0, 3, 1], [1, 3, 0, 2], [0, 1, 2, 0]])
SCORES = np.array([0.8, 0.0, -0.3, -1.0])


def test_the_quantities_follow_their_definitions():
    plan, total, chance = br.plan(DESIGN, SCORES), 9, expit(SCORES[:, None] - SCORES)
    laplacian, fisher = (
        (np.diag(w.sum(axis=1)) - w) / total for w in (DESIGN, DESIGN * chance * (1 - chance))
    )
    values, vectors = np.linalg.eigh(laplacian)
    root = vectors * np.sqrt(np.abs(values)) @ vectors.T
    kappa = np.linalg.eigvalsh(root @ np.linalg.pinv(fisher) @ root)[-1]
    np.testing.assert_allclose(plan.laplacian, laplacian)
    np.testing.assert_allclose(plan.fisher, fisher)
    assert (plan.lambda_2, plan.kappa, plan.error_scale) == pytest.approx(
        (np.linalg.eigvalsh(fisher)[1], kappa, kappa * 4 / total)
    )
    np.testing.assert_allclose(plan.table["se"] ** 2, np.linalg.pinv(total * fisher).diagonal())
    np.testing.assert_allclose(plan.table["unbeaten"], np.prod(chance**DESIGN, axis=1))


def test_the_simulated_chance_matches_enumeration():
    pairs, exact = list(zip(*np.nonzero(np.triu(DESIGN)), strict=True)), 0.0
    for outcome in itertools.product([(1, 0), (0, 1), (1, 1)], repeat=len(pairs)):
        reach, chance = np.eye(4), 1.0
        for (i, j), (won, lost) in zip(pairs, outcome, strict=True):
            reach[i, j], reach[j, i] = won, lost
            sweep, swept = expit((SCORES[i] - SCORES[j]) * np.array([1, -1])) ** DESIGN[i, j]
            chance *= 1 - sweep - swept if won and lost else sweep if won else swept
        exact += chance * np.linalg.matrix_power(reach, 3).all()
    plan = br.plan(DESIGN, SCORES, replications=20_000)
    assert plan.existence_chance == pytest.approx(exact, abs=3.5 * plan.existence_se)


def test_the_number_of_comparisons_needed_is_where_the_verdict_turns():
    repeats = -(-br.plan(DESIGN, SCORES).comparisons_needed // 9)
    assert br.plan(repeats * DESIGN, SCORES).condition_met
    assert not br.plan((repeats - 1) * DESIGN, SCORES).condition_met


def test_a_design_may_be_a_triangle_named_pairs_or_proportions():
    pairs = [
        ("abcd"[i], "abcd"[j]) for i, j in zip(*np.triu_indices(4), strict=True) for _ in range(DESIGN[i, j])
    ]
    named = dict(zip("dcba", SCORES[::-1], strict=True))
    frame = pd.DataFrame(DESIGN, list("abcd"), list("abcd"))
    plans = [
        br.plan(np.triu(DESIGN), SCORES),
        br.plan(pairs, named),
        br.plan(pd.DataFrame(pairs, columns=["left", "right"]), named),
        br.plan(frame, named),
        br.plan(DESIGN / 7, SCORES, comparisons=9),
    ]
    assert [plan.lambda_2 for plan in plans] == pytest.approx([br.plan(DESIGN, SCORES).lambda_2] * 5)


def test_a_design_that_leaves_an_item_out_can_have_no_mle():
    plan = br.plan([("a", "b")] * 50, {"a": 0, "b": 0, "c": 0})
    assert (plan.lambda_2, plan.existence_chance, plan.comparisons_needed) == (0, 0, None)
    assert "never meet" in repr(plan)


@pytest.mark.parametrize(
    ("design", "scores"),
    [
        (DESIGN + np.triu(DESIGN), None),
        (DESIGN / 2, None),
        (DESIGN, [0, 1]),
        (DESIGN, [0, 1, 2, np.nan]),
        ([("a", "b")], {"a": 0}),
        (DESIGN, "high"),
        (DESIGN, [1000, 1400, 1800, 2200]),
    ],
)
def test_bad_designs_are_refused(design, scores):
    with pytest.raises(br.InputError):
        br.plan(design, scores)


@pytest.mark.parametrize(
    ("stretch", "width", "error", "se", "kappa"),
    [
        (-1, 11, 6.76, 0.32, 4.32),
        (0, 11, 10.05, 0.55, 6.60),
        (1, 11, 70.9, 6.1, 35.29),
        (0, 4, 64.9, 4.9, 4.35),
        (0, 31, 5.48, 0.17, 35.01),
    ],
)
def test_the_banded_experiment_matches_an_independent_run(stretch, width, error, se, kappa):
    point = existence.banded_point(
        existence.MIDDLE_RANGE * np.exp(stretch), width, 300, np.random.default_rng(0)
    )
    assert point["kappa"] == pytest.approx(kappa, abs=0.005)
    assert point["squared_error"] == pytest.approx(error, abs=3 * np.hypot(se, point["se"]))
    assert point["lambda_2"] < point["threshold"]


@pytest.mark.parametrize("artefact", [existence.banded_graphs, existence.existence_chance])
def test_each_figure_is_written_with_its_numbers(tmp_path, artefact):
    section = artefact(Settings(tmp_path, runs=3))
    assert f"({artefact.__name__}.png)" in section
    assert "nan" not in section
    assert {path.suffix for path in tmp_path.iterdir()} == {".png", ".pdf", ".csv"}
