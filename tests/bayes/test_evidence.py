"""The steps of docs/confidence.md's argument, each against a computation of its own."""

import copy
import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, ndtr

import bayesrank as br
from bayesrank.policies.confidence import design, direct, engine, evidence, needs
from bayesrank.policies.confidence.claim import claim_of
from bayesrank.policies.confidence.memory import SIZE, UNREAD

CDF = {0: expit, 1: ndtr}
SURE = {"confidence": 0.9, "tolerance": 0.5}


def one_answer(outcome, left):
    counts = np.zeros((3, 2, 2))
    counts[:, left, 1 - left] = outcome, 1 - outcome, direct.softness(outcome)
    return counts


@pytest.mark.parametrize("seed", range(40))
def test_an_answers_own_evidence_has_a_mean_of_at_most_one(seed):
    """For any law of wins, losses and one softer answer whose mean is that of a lead up to the null."""
    generator = np.random.default_rng(seed)
    model, left, (lean, null) = seed % 2, seed // 2 % 2, generator.normal(0, 1.5, 2)
    step, lead = generator.exponential(2), null - generator.choice([0, generator.exponential()])
    mean, soft = CDF[model]((-lead if left else lead) + lean), generator.choice([0.5, generator.random()])
    part = generator.choice([0, 1, generator.random()]) * min(mean / soft, (1 - mean) / (1 - soft))
    chances = {1.0: mean - part * soft, 0.0: 1 - mean - part * (1 - soft), soft: part}
    total = sum(
        chance * np.exp(direct.direct_evidence(model, one_answer(outcome, left), lean, 0, 1, null, step))
        for outcome, chance in chances.items()
    )
    assert total < 1 + 1e-8
    assert total > 1 - 1e-9 or lead < null or (part and soft != 0.5)


def test_bounds_add_up_along_the_best_path():
    generator = np.random.default_rng(0)
    scores = generator.normal(size=6)
    bounds = np.where(
        generator.random((6, 6)) < 0.6, scores[:, None] - scores - generator.random((6, 6)), -np.inf
    )
    found = bounds.copy()
    direct.add_along_paths(found)
    for a, b in itertools.permutations(range(6), 2):
        others = set(range(6)) - {a, b}
        paths = [(a, *via, b) for size in range(5) for via in itertools.permutations(others, size)]
        assert found[a, b] == pytest.approx(
            max(sum(bounds[step] for step in itertools.pairwise(p)) for p in paths)
        )


@pytest.mark.parametrize("items", [2, 3, 6])
def test_the_chances_of_all_wrong_pairs_add_up_to_at_most_the_error(items):
    """By brute force over scores on a grid, of which two level groups are the worst."""
    chances = np.exp(-claim_of(0, items, 0, 0.05, 1.0, True).thresholds)
    grid = np.array(list(itertools.combinations_with_replacement(0.51 * np.arange(8), items)))
    gaps = grid[:, :, None] - grid[:, None]
    totals = np.where(gaps > 2, chances[-1], np.where(gaps > 1, chances[0], 0)).sum((1, 2))
    assert 0.047 < totals.max() <= 0.05 + 1e-12


def played(policy, scores, count, seed=0):
    state, generator = br.State(policy, len(scores)), np.random.default_rng(seed)
    state.restart(seed)
    memory = state.engines["posterior"].memory
    while state.comparisons < count or memory.progress[UNREAD]:
        i, j = generator.permutation(state.next_pair())
        state.record(i, j, float(generator.random() < expit(scores[i] - scores[j])))
    return state, memory


@pytest.mark.parametrize("top", [1, 3, 10])
def test_the_stakes_on_wrong_choices_add_up_to_at_most_one(top):
    _, memory = played(br.bayes_policy(**SURE, top=top), np.linspace(0, 3, 12), 60)
    evidence.clear(memory.evidence, memory.claim)
    for turn in range(30):
        memory.belief.mean[:] = np.random.default_rng(turn).normal(size=12)
        evidence.stake(
            memory.evidence, memory.claim, memory.belief, np.argsort(-memory.belief.mean), not turn
        )
    stakes = np.exp(memory.evidence.log_e[0])
    best = [np.isin(np.arange(12), chosen) for chosen in itertools.combinations(range(12), top)]
    assert 0.5 < max(stakes[np.ix_(~true, true)].sum() for true in best) <= 1 + 1e-9


@pytest.mark.parametrize("selection", [br.ExpectedLoss(), br.InformationGain(), br.RoundRobin()])
@pytest.mark.parametrize(
    "stop", [br.ConfidenceStop(0.9, 0.5), br.ConfidenceStop(0.9, 0.5, 2), br.ConfidenceStop()]
)
def test_the_questions_of_a_round_do_not_depend_on_its_answers(selection, stop):
    policy, asked = (
        br.Policy(
            selection, [stop, br.CostStop(1e-6, stop.top), br.Budget(9999)][:: 1 + bool(stop.tolerance)]
        ),
        [],
    )
    for outcome in (0.0, 0.5, 1.0):
        state, memory = played(policy, np.linspace(0, 2, 12), 150)
        asked.append([])
        for _ in range(memory.progress[SIZE]):
            asked[-1].append(state.next_pair())
            state.record(*asked[-1][-1], outcome)
        assert memory.progress[UNREAD] == 0
    assert asked[0] == asked[1] == asked[2]
    assert len(asked[0]) > 7


def mean_factors(memory, tally, rounds, scores):
    """Each pair's mean factor over all outcomes of these equally likely rounds."""
    total, before = 0.0, memory.evidence.log_e[0].copy()
    for pairs in rounds:
        for outcomes in itertools.product((0.0, 1.0), repeat=len(pairs)):
            twin, chance = copy.deepcopy(memory), 1 / len(rounds)
            for (i, j), won in zip(pairs, outcomes, strict=True):
                engine.count(twin, i, j, won, 1 - won, 0.0)
                chance *= expit((2 * won - 1) * (scores[i] - scores[j]))
            engine.close(twin, tally, engine.ROUND)
            total += chance * np.exp(twin.evidence.log_e[0] - before)
    return total


@pytest.mark.parametrize(("shares", "rounds"), [
    ([0, 0, 0, 0], [[(0, 2), (2, 0), (2, 3), (3, 1), (1, 2), (0, 3), (0, 1)]]),
    ([1, 1, 1, 1], list(itertools.product(itertools.combinations(range(4), 2), repeat=2))),
])  # fmt: skip
def test_evidence_through_other_items_cancels_their_scores(shares, rounds):
    """Whatever the errors in the others' scores, the factor's mean at the null is 1 but for second order."""
    state, memory = played(br.bayes_policy(**SURE), np.zeros(4), 0)
    memory.belief.covariance[:], memory.shares[:] = 0.01 * np.eye(4), shares
    for others in ([0.2, 0.2], [-0.2, 0.2], [0.0, -0.2]):
        at_null = mean_factors(memory, state.tally, rounds, np.array([-0.25, 0.25, *others]))[0, 1]
        beyond = mean_factors(memory, state.tally, rounds, np.array([0.25, -0.25, *others]))[0, 1]
        assert abs(np.log(at_null)) < 0.03 * np.log(beyond)


def test_each_draw_follows_the_design():
    shares = np.array([5.0, 0, 1, 9, 2])
    pairs = [pair for pair in itertools.combinations(range(5), 2) if 1 not in pair]
    drawn = Counter(design.draw_pair(shares, key, 12_345) for key in range(6000))
    expected = np.array([shares[i] * shares[j] for i, j in pairs])
    assert stats.chisquare([drawn[pair] for pair in pairs], 6000 * expected / expected.sum()).pvalue > 0.001


@pytest.mark.parametrize("seed", range(30))
def test_an_order_that_needs_nothing_is_found_if_there_is_one(seed):
    generator = np.random.default_rng(seed)
    wanted = generator.exponential(size=(5, 5)) * (generator.random((5, 5)) < 0.3) * (1 - np.eye(5))

    def total(order):
        return np.triu(wanted[np.ix_(order, order)]).sum()

    order = generator.permutation(5)
    needs.order_all(wanted, order, np.zeros((2, 5)))
    assert (total(order) == 0) == (min(map(total, itertools.permutations(range(5)))) == 0)
