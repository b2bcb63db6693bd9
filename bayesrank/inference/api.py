"""``posterior``: check the arguments, read the data, sample."""

import warnings
from collections.abc import Iterable
from typing import Any

import pandas as pd

from bayesrank.arguments import model_code, one_of, whole_number
from bayesrank.data.comparisons import Comparisons
from bayesrank.data.table import cell_text
from bayesrank.errors import BayesrankWarning, InputError
from bayesrank.fitting.api import checked_order_effect
from bayesrank.inference.result import Posterior
from bayesrank.inference.sampling import SAMPLERS, require_within_limits, sample
from bayesrank.inference.sources import read
from bayesrank.inference.target import Target
from bayesrank.inference.trace import GROUPS, require_groups_fit
from bayesrank.numerics.parallel import worker_count
from bayesrank.priors import DEFAULT_PRIOR, Prior, Support, checked_prior
from bayesrank.results import listing

_MOST_SCORES = 100_000_000  # drawn and kept
_MOST_COMPARISONS = 1e12  # beyond this, rounding in the log-likelihood is no longer far below one


def posterior(
    data: Any,
    prior: Prior | None = None,
    model: str = "btl",
    seed: int = 0,
    *,
    order_effect: bool = False,
    anchor: Any = None,
    draws: int | None = None,
    chains: int = 4,
    groups: Iterable[str] = (),
    sampler: str = "auto",
    workers: int | None = None,
    **reading: Any,
) -> Posterior:
    """Sample the scores given anything that ``fit`` reads, or one simulated run. No wins give the prior.

    Without a ``prior``, the scores are normal with a scale that is learned. ``order_effect`` is as in
    ``fit``. On a ``Support``, ``anchor`` names the item whose score is zero (by default the first, which is
    item 0 if they are numbered from zero). ``draws`` is for each chain: by default 4,000 up to 5 items,
    2,000 up to 12, and 1,000 above. ``groups`` adds any of "prior", "posterior_predictive" and
    "log_likelihood" to the trace. ``sampler="pymc"`` runs ``pm.sample`` on the model, which is slower. Other
    options go to ``read_comparisons``.

    A sampler whose draws fail their diagnostics gives way to a more thorough one. If none passes, the result
    says so and a warning is issued.
    """
    prior = DEFAULT_PRIOR if prior is None else checked_prior(prior)
    code, seed, chains = model_code(model), whole_number("seed", seed), whole_number("chains", chains, 2, 64)
    listed = groups if isinstance(groups, Iterable) and not isinstance(groups, str) else [groups]
    groups = tuple(one_of("A group", group, GROUPS) for group in listed)
    one_of("sampler", sampler, SAMPLERS)
    workers = worker_count(workers)
    comparisons = read(data, reading)
    if checked_order_effect(order_effect, comparisons) and isinstance(prior, Support):
        raise InputError("A Support is the paper's model, which has no order effect. Use a Normal prior.")
    names, items = pd.Index(comparisons.items, name="item"), len(comparisons.items)
    require_within_limits(prior, items)
    if comparisons.weight.sum() > _MOST_COMPARISONS:
        raise InputError(
            f"The weights add up to more than {_MOST_COMPARISONS:g} comparisons. Scale them down."
        )
    if draws is None:
        draws = 4000 if items <= 5 else 2000 if items <= 12 else 1000
    draws = whole_number("draws", draws, 100, _MOST_SCORES // (items * chains))
    comparisons = _anchor_first(comparisons, prior, anchor)
    pairs = comparisons.pairs(order_effect)
    require_groups_fit(groups, len(pairs.wins), chains * draws)
    target = Target(code, pairs, prior)
    result = Posterior(
        names, comparisons, target, sample(target, chains, draws, seed, workers, sampler), groups, seed
    )
    for sentence in [
        *comparisons.notes(),
        *result.left_to_prior(),
        *([] if result.reliable else [result.verdict]),
    ]:
        warnings.warn(sentence, BayesrankWarning, stacklevel=2)
    return result


def _anchor_first(comparisons: Comparisons, prior: Prior, anchor: Any) -> Comparisons:
    if anchor is None:
        return comparisons
    if not isinstance(prior, Support):
        raise InputError("Only a Support has an anchor; Normal treats all items alike. Leave the anchor out.")
    name = cell_text(anchor)
    if name not in comparisons.items:
        raise InputError(f"The anchor {name!r} is not an item. Name one of {listing(comparisons.items)}.")
    return comparisons.with_items([name, *(item for item in comparisons.items if item != name)])
