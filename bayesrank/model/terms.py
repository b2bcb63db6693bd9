"""The parameters of a model are one vector: the scores, and then the effects of these terms."""

import numpy as np

from bayesrank.model.pairs import Pairs

EFFECT_SCALE = 2.0  # of an effect's normal prior, wherever it has one
ORDER, TIE = "order", "tie"


def effect_names(pairs: Pairs) -> list[str]:
    """Of pairs that have an order effect at most."""
    return [ORDER] * pairs.effects


def prior_precision(pairs: Pairs, scale: float, effect_scale: float = EFFECT_SCALE) -> np.ndarray:
    """Of every parameter, from the scales of the scores and of the effects. An infinite one is no prior."""
    return np.repeat([scale**-2.0, effect_scale**-2.0], [pairs.items, pairs.effects])
