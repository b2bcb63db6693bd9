"""The trace that ArviZ takes, whichever of its containers the installed version uses."""

from collections.abc import Collection, Sequence

import numpy as np
import xarray
from scipy import sparse

from bayesrank import __version__
from bayesrank.data.comparisons import Comparisons
from bayesrank.errors import InputError
from bayesrank.inference.libraries import load
from bayesrank.inference.target import Draws, Target
from bayesrank.model.links import chances
from bayesrank.model.pairs import Pairs
from bayesrank.model.terms import EFFECT_SCALE, effect_names
from bayesrank.priors import Normal, Support

GROUPS = ("prior", "posterior_predictive", "log_likelihood")
FORMAT_VERSION = 1
_MOST_CELLS = 40_000_000  # in one group
_SAMPLES = ("chain", "draw")


def require_groups_fit(groups: Collection[str], pairs: int, draws: int) -> None:
    if not pairs and "log_likelihood" in groups:
        raise InputError("Without comparisons there is no log-likelihood. Leave that group out.")
    if {"prior", "posterior_predictive"} & set(groups) and pairs * draws > 5 * _MOST_CELLS:
        raise InputError(
            f"Predictions of {pairs:,} pairs at {draws:,} draws would not fit in memory. "
            f"Ask for at most {5 * _MOST_CELLS // pairs:,} draws over all chains."
        )


def replicate(model: int, pairs: Pairs, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each row of parameters, fresh wins of each pair's first item in as many comparisons, rounded."""
    trials = np.rint(pairs.trials).astype(np.int64)
    return np.array([rng.binomial(trials, chances(model, pairs.differences(row)).win) for row in theta])


def observations(comparisons: Comparisons, most: int) -> sparse.csr_array:
    """(The wins of each row, then their losses) x observation: what each observation holds.

    An observation is one comparison. If there are more than ``most``, they are dealt at random into that
    many bundles. The deal depends on the data alone, so that two models can be compared.
    """
    rng, cells = np.random.default_rng(0), np.arange(2 * len(comparisons))
    amounts = np.concatenate([comparisons.share, 1 - comparisons.share]) * np.tile(comparisons.weight, 2)
    whole = np.floor(amounts + 1e-9).astype(np.int64)
    # What is left of a row after its whole wins and losses, such as a tie, is one more observation.
    parts = np.maximum(amounts - whole, 0).reshape(2, -1)
    split = np.flatnonzero(parts.sum(axis=0) > 1e-6)
    many = whole > most
    singles = np.repeat(cells[~many], whole[~many])
    count = len(singles) + len(split)
    bundled = count > most or many.any()
    places = rng.permutation(count) % most if bundled else np.arange(count)
    entries = [
        (np.ones(len(singles)), singles, places[: len(singles)]),
        (parts[:, split].ravel(), cells.reshape(2, -1)[:, split].ravel(), np.tile(places[len(singles) :], 2)),
        (
            rng.multinomial(whole[many], np.full(most, 1 / most)).ravel(),
            np.repeat(cells[many], most),
            np.tile(np.arange(most), many.sum()),
        ),
    ]
    amount, cell, place = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((amount, (cell, place)), shape=(len(cells), most if bundled else count))


def _pointwise(comparisons: Comparisons, target: Target, theta: np.ndarray) -> np.ndarray:
    held = observations(comparisons, max(100, _MOST_CELLS // (theta.shape[0] * theta.shape[1])))
    # Rows that are alike share their chances.
    ordered = comparisons.ordered[:, None][:, : target.pairs.effects]
    kinds, kind = np.unique(
        np.column_stack([comparisons.left, comparisons.right, ordered]), axis=0, return_inverse=True
    )
    cells = np.append(kind, kind + len(kinds))
    held = sparse.csr_array((np.ones(len(cells)), (cells, np.arange(len(cells))))) @ held
    pairs = target.pairs._replace(first=kinds[:, 0], second=kinds[:, 1], covariates=kinds[:, 2:])
    out, step = np.empty((*theta.shape[:2], held.shape[1])), max(1, 1_000_000 // len(kinds))
    for chain, rows in zip(theta, out, strict=True):
        for first in range(0, len(chain), step):
            logs = chances(target.model, pairs.differences(chain[first : first + step]))
            rows[first : first + step] = np.hstack(logs[:2]) @ held
    return out


def build_trace(
    comparisons: Comparisons, target: Target, draws: Draws, groups: Sequence[str], seed: int
) -> object:
    """Variables are named and shaped as in the PyMC model. The anchor comes first in ``comparisons``."""
    prior, counts, rng = target.prior, target.pairs, np.random.default_rng(seed)
    anchored = isinstance(prior, Support)
    chains, length = draws.scores.shape[:2]

    def parameters(of: Draws) -> dict:
        learned = {} if of.scale is None else {"scale": (_SAMPLES, of.scale)}
        effects = {
            name: (_SAMPLES, of.theta[..., at]) for at, name in enumerate(effect_names(counts), target.items)
        }
        return {"score": ((*_SAMPLES, "item"), of.scores[..., int(anchored) :])} | learned | effects

    def predictions(of: Draws) -> dict:
        fresh = [replicate(target.model, counts, chain, rng) for chain in of.theta]
        return {"wins": ((*_SAMPLES, "pair"), np.array(fresh))}

    names = np.array(comparisons.items, object)
    contents = {
        "posterior": parameters(draws),
        "sample_stats": {name: (_SAMPLES, values) for name, values in draws.statistics.items()},
        "observed_data": {"wins": ("pair", counts.wins)},
        "constant_data": {
            "trials": ("pair", counts.trials),
            "first_item": ("pair", names[counts.first]),
            "second_item": ("pair", names[counts.second]),
        },
    }
    if "prior" in groups:
        scores, scale = prior.sample(target.items, chains * length, seed).reshape(draws.scores.shape), None
        if isinstance(prior, Normal):
            scores -= scores.mean(axis=-1, keepdims=True)
            scale = prior.sample_scales(chains * length, seed).reshape(chains, -1) if prior.learned else None
        before = Draws(scores, "", {}, scale, rng.normal(0, EFFECT_SCALE, (chains, length, counts.effects)))
        contents |= {"prior": parameters(before), "prior_predictive": predictions(before)}
    if "posterior_predictive" in groups:
        contents["posterior_predictive"] = predictions(draws)
    if "log_likelihood" in groups:
        pointwise = _pointwise(comparisons, target, draws.theta)
        contents["log_likelihood"] = {"outcome": ((*_SAMPLES, "observation"), pointwise)}

    attributes = {
        "inference_library": "bayesrank",
        "inference_library_version": __version__,
        "format_version": FORMAT_VERSION,
        "sampler": draws.sampler,
        "prior": repr(prior),
    } | ({"anchor": comparisons.items[0]} if anchored else {})
    trace = load("arviz").from_dict({})
    for group, variables in contents.items():
        data = xarray.Dataset(variables, attrs=attributes)
        coordinates = {
            name: names[anchored:] if name == "item" else np.arange(size) for name, size in data.sizes.items()
        }
        trace[group] = data.assign_coords(coordinates)
    return trace
