"""Draws from a PyMC trace: that of our own model, or of the user's."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesrank.data.table import cell_text
from bayesrank.errors import InputError
from bayesrank.inference.libraries import load
from bayesrank.inference.target import Draws, Target
from bayesrank.results import listing

_SAMPLES = ("chain", "draw")


def opened(trace: Any) -> Any:
    """The trace, or the one in a NetCDF file, once it is known to hold scores."""
    if isinstance(trace, str | os.PathLike):
        try:
            trace = load("arviz").from_netcdf(os.fspath(trace))
        except (OSError, ValueError) as error:
            raise InputError(f"{trace} cannot be read. Give a trace saved with to_netcdf.") from error
    if not hasattr(getattr(trace, "posterior", None), "data_vars"):
        raise InputError("trace must be what pm.sample returns, with a group posterior, or its NetCDF file.")
    variables = trace["posterior"].data_vars
    if "score" not in variables:
        raise InputError(
            f"The trace has no variable 'score', only {listing(list(variables))}. Name the items' scores so, "
            "as with pm.Deterministic('score', ..., dims='item')."
        )
    score = variables["score"]
    if score.ndim != 3 or not set(_SAMPLES) < set(score.dims):
        raise InputError(f"'score' must have the dimensions chain, draw and the items, not {score.dims}.")
    if score.sizes["chain"] < 2 or score.sizes["draw"] < 8:
        raise InputError("A verdict needs at least 2 chains of 8 draws. Sample more.")
    if not np.isfinite(score).all():
        raise InputError("Some draws of 'score' are not finite. Mend the model, or drop those draws.")
    return trace


def labels_of(variable: Any) -> list[str]:
    """Along its one dimension of its own."""
    return [cell_text(label) for label in variable[_last(variable).dims[-1]].to_numpy().tolist()]


def is_unlabelled(trace: Any, items: Sequence[str]) -> bool:
    """Whether the scores are only numbered, as PyMC does without coordinates, while the items are not."""
    labels = labels_of(trace["posterior"]["score"])
    return labels == [str(at) for at in range(len(labels))] and not {*items} <= {*labels}


def draws_of(trace: Any, target: Target, items: Sequence[str], sampler: str) -> Draws:
    """On a Support the anchor may be left out. Each of the target's terms must be there."""
    posterior = trace["posterior"].data_vars
    found = {name: _last(values).to_numpy() for name, values in posterior.items() if "draw" in values.dims}
    scores, labels = found.pop("score").astype(float), labels_of(posterior["score"])
    if target.anchored and len(labels) == len(items) - 1:
        scores, labels = np.pad(scores, [(0, 0), (0, 0), (1, 0)]), [items[0], *labels]
    elif is_unlabelled(trace, items) and len(labels) == len(items):
        labels = list(items)
    scores = _in_order(scores, labels, items, "score")

    if "effect" in found and found["effect"].ndim == 3:
        terms = dict(zip(labels_of(posterior["effect"]), np.moveaxis(found.pop("effect"), 2, 0), strict=True))
    else:
        terms = {}
    scale = found.pop("scale") if "scale" in found and found["scale"].ndim == 2 else None
    effects = np.empty((*scores.shape[:2], len(target.names)))
    for at, name in enumerate(target.names):
        values = terms.pop(name) if name in terms else found.pop(name, None)
        if values is None or values.ndim != 2:
            raise InputError(
                f"The trace has no effect {name!r}. Name its variable so, or leave the term out."
            )
        effects[..., at] = values * target.units[at]
    if target.panel:
        if "reliability" not in found or found["reliability"].ndim != 3:
            raise InputError("The trace has no 'reliability' by judge. Add it, or leave judge_effects out.")
        by_judge = found["reliability"], labels_of(posterior["reliability"])
        found["reliability"] = _in_order(*by_judge, target.judges, "reliability")

    statistics = {"diverging": np.zeros(scores.shape[:2], bool)}
    kept = getattr(trace, "sample_stats", {})
    statistics |= {
        name: kept[name].to_numpy() for name in ("diverging", "energy", "accepted") if name in kept
    }
    return Draws(scores, sampler, statistics, scale, effects, found | terms)


def _last(variable: Any) -> Any:
    return variable.transpose(*_SAMPLES, ...)


def _in_order(values: np.ndarray, labels: list[str], names: Sequence[str], variable: str) -> np.ndarray:
    place = {label: at for at, label in enumerate(labels)}
    if len(place) < len(labels):
        raise InputError(f"Some labels of {variable!r} are repeated. Give each one once.")
    if lacking := [name for name in names if name not in place]:
        raise InputError(
            f"The trace has no {variable!r} for {listing(lacking)}, only for {listing(labels)}. Label its "
            "dimension with the names in the data, by the model's coords."
        )
    return values[..., [place[name] for name in names]]
