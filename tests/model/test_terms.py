"""The likelihoods of ties and rankings, against their definitions and finite differences."""

import itertools

import numpy as np
import pytest
from scipy.special import expit, logsumexp, ndtr

from bayesrank.model.likelihood import derivatives, expand, total_loss
from bayesrank.model.pairs import Blocks, Pairs
from bayesrank.model.rankings import break_up, pair_worth
from bayesrank.model.ties import with_threshold

ITEMS = 7


def random_ties(model, generator, rows=12):
    first = generator.integers(ITEMS, size=rows, dtype=np.uint32)
    second = ((first + generator.integers(1, ITEMS, rows)) % ITEMS).astype(np.uint32)
    wins, ties, losses = generator.integers(0, 3, (3, rows)) * 0.7
    covariates, gains = generator.normal(size=(rows, 2)), generator.normal(1, 0.7, rows)
    halves = Pairs(ITEMS, first, second, covariates, wins + ties / 2, losses + ties / 2, gains)

    def loss(theta):
        gaps, link = (
            gains * (theta[first] - theta[second]) + covariates @ theta[ITEMS:-1],
            (expit, ndtr)[model],
        )
        win, lose = link(gaps - theta[-1]), link(-gaps - theta[-1])
        return -(wins @ np.log(win) + losses @ np.log(lose) + ties @ np.log(1 - win - lose))

    return with_threshold(halves, ties), loss


def random_rankings(_model, generator, count=6):
    sizes = generator.integers(2, ITEMS + 1, count)
    choices, weights, gains = (
        generator.integers(1, sizes),
        generator.random(count),
        generator.normal(1, 1, count),
    )
    shown = np.concatenate([generator.permutation(ITEMS)[:size] for size in sizes]).astype(np.uint32)
    owner, values = np.repeat(np.arange(count), sizes), generator.normal(size=(len(shown), 3))
    (better, worse), worth = break_up(sizes), pair_worth(sizes, choices)
    wins, blocks = (weights * worth)[owner[better]], Blocks(sizes, choices, worth)
    columns = (
        shown[better],
        shown[worse],
        values[better] - values[worse],
        wins,
        0 * wins,
        gains[owner[better]],
    )

    def loss(theta):
        utilities = np.split(gains[owner] * theta[shown] + values @ theta[ITEMS:], sizes.cumsum()[:-1])
        return sum(
            weight * (logsumexp(each[place:]) - each[place])
            for each, places, weight in zip(utilities, choices, weights, strict=True)
            for place in range(places)
        )

    return Pairs(ITEMS, *columns, rankings=blocks), loss


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("make", "model"), [(random_ties, 0), (random_ties, 1), (random_rankings, 0)])
def test_value_gradient_and_curvature_follow_the_definition(make, model, seed):
    generator = np.random.default_rng(seed)
    (pairs, loss), theta = make(model, generator), np.append(generator.normal(0, 0.4, ITEMS + 2), 0.6)
    gradient, curvature, steps = np.empty(len(theta)), np.empty(len(pairs.wins)), 1e-4 * np.eye(len(theta))
    assert expand(model, pairs, 0 * theta, theta, gradient, curvature, True) == pytest.approx(loss(theta))
    assert total_loss(model, pairs, theta) == pytest.approx(loss(theta))
    assert gradient == pytest.approx([(loss(theta + h) - loss(theta - h)) / 2e-4 for h in steps], abs=1e-5)
    assert pairs.by_parameter(derivatives(model, pairs, theta)[0]) == pytest.approx(gradient)
    design = pairs.differences(np.eye(len(theta)))
    second = [
        (loss(theta + g + h) - loss(theta + g - h) - loss(theta - g + h) + loss(theta - g - h)) / 4e-8
        for g, h in itertools.product(steps, steps)
    ]
    assert (design * curvature @ design.T).ravel() == pytest.approx(second, abs=1e-4, rel=1e-4)


def test_a_ranking_on_a_scale_too_long_for_exp_stays_exact():
    sizes, choices = np.array([60]), np.array([59])
    (better, worse), worth = break_up(sizes), pair_worth(sizes, choices)
    pairs = Pairs.blank(60, len(better))._replace(
        first=better.view(np.uint32), second=worse.view(np.uint32), rankings=Blocks(sizes, choices, worth)
    )
    pairs.wins[:], theta = worth, -20.0 * np.arange(60)
    assert total_loss(0, pairs, theta) == pytest.approx(59 * np.exp(-20), rel=1e-6)
    assert np.isfinite(derivatives(0, pairs, theta)).all()


@pytest.mark.parametrize(("size", "choices"), [(2, 1), (5, 1), (5, 2), (5, 4)])
def test_the_worth_of_a_pair_makes_variance_and_curvature_agree(size, choices):
    better, worse = (ends[break_up(np.array([size]))[0] < choices] for ends in break_up(np.array([size])))
    worth = pair_worth(np.array([size]), np.array([choices])).item()
    gradient = worth * (np.bincount(better, minlength=size) - np.bincount(worse, minlength=size)) / 2
    assert gradient @ gradient == pytest.approx(2 * len(better) * worth / 4)
