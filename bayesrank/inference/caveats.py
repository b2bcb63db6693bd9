"""What sound draws cannot show: where the data are silent, and where the model does not suit them."""

from itertools import chain

from bayesrank.fitting.result import Fit
from bayesrank.results import listing


def left_to_prior(fit: Fit, on_support: bool) -> list[str]:
    if fit.mle_exists:
        return []
    found, said = fit.existence, []
    if len(found.groups) > 1:
        groups = "; ".join(listing(group, 4) for group in found.groups[:4]) + "; ..." * (
            len(found.groups) > 4
        )
        said.append(
            f"The items form {len(found.groups):,} groups that never met ({groups}). Any "
            f"order between groups comes from the prior, not from the data. To join two, compare "
            f"{listing(found.joins[0])}."
        )
    # On a Support the MLE always exists, and support_check says if the radius holds an item back.
    faults = ((found.unbeaten, "never lost to the rest"), (found.winless, "never beat the rest"))
    blame = "; ".join(f"{listing([*chain(*sets)])} {fault}" for sets, fault in faults if sets)
    if blame and not on_support:
        said.append(
            f"No MLE exists: {blame}. The size of those leads comes from the prior, and a weak prior "
            "stands behind the MLE's ranking."
        )
    return said
