"""The trace that ArviZ takes, whichever of its containers the installed version uses."""

from collections.abc import Collection, Sequence

import numpy as np
import xarray
from scipy import sparse
from scipy.special import expit, log_expit, log_ndtr, ndtr

from bayesrank import __version__
from bayesrank.arguments import BTL
from bayesrank.data.comparisons import Comparisons
from bayesrank.errors import InputError
from bayesrank.inference.libraries import load
from bayesrank.inference.target import Draws, Target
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


def replicate(target: Target, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each row of scores, fresh wins of each pair's first item in as many comparisons, rounded."""
    counts = target.counts
    chances = (expit if counts.model == BTL else ndtr)(scores[..., counts.first] - scores[..., counts.second])
    return rng.binomial(np.rint(counts.trials).astype(np.int64), chances)


def observations(comparisons: Comparisons, most: int) -> sparse.csr_array:
    """(winner x loser) x observation: what each observation holds.

    An observation is one comparison. If there are more than ``most``, they are dealt at random into that
    many bundles. The deal depends on the data alone, so that two models can be compared.
    """
    items, rng = len(comparisons.items), np.random.default_rng(0)
    left, right = comparisons.left.astype(np.int64), comparisons.right.astype(np.int64)
    cells = np.concatenate([left * items + right, right * items + left])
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
    return sparse.csr_array((amount, (cell, place)), shape=(items * items, most if bundled else count))


def _pointwise(comparisons: Comparisons, model: int, scores: np.ndarray) -> np.ndarray:
    held = observations(comparisons, max(100, _MOST_CELLS // (scores.shape[0] * scores.shape[1])))
    cells = np.flatnonzero(np.diff(held.indptr))
    winner, loser = np.divmod(cells, scores.shape[-1])
    held, log_cdf = held[cells], log_expit if model == BTL else log_ndtr
    out = np.empty((*scores.shape[:2], held.shape[1]))
    step = max(1, 1_000_000 // len(cells))
    for chain, rows in zip(scores, out, strict=True):
        for first in range(0, len(chain), step):
            some = chain[first : first + step]
            rows[first : first + step] = log_cdf(some[:, winner] - some[:, loser]) @ held
    return out


def build_trace(
    comparisons: Comparisons, target: Target, draws: Draws, groups: Sequence[str], seed: int
) -> object:
    """Variables are named and shaped as in the PyMC model. The anchor comes first in ``comparisons``."""
    prior, counts, rng = target.prior, target.counts, np.random.default_rng(seed)
    anchored = isinstance(prior, Support)
    chains, length = draws.scores.shape[:2]

    def parameters(scores: np.ndarray, scale: np.ndarray | None) -> dict:
        learned = {} if scale is None else {"scale": (_SAMPLES, scale)}
        return {"score": ((*_SAMPLES, "item"), scores[..., int(anchored) :])} | learned

    def predictions(scores: np.ndarray) -> dict:
        return {"wins": ((*_SAMPLES, "pair"), np.array([replicate(target, chain, rng) for chain in scores]))}

    names = np.array(comparisons.items, object)
    contents = {
        "posterior": parameters(draws.scores, draws.scale),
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
        contents |= {"prior": parameters(scores, scale), "prior_predictive": predictions(scores)}
    if "posterior_predictive" in groups:
        contents["posterior_predictive"] = predictions(draws.scores)
    if "log_likelihood" in groups:
        pointwise = _pointwise(comparisons, counts.model, draws.scores)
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
