"""Why no MLE exists, who is to blame, and what would repair it."""

from dataclasses import dataclass

import numpy as np

from bayesrank.fitting.connectivity import arrows, fewest_arrows
from bayesrank.fitting.estimate import Estimate


@dataclass(frozen=True)
class Existence:
    """Ford's condition: the MLE exists when a chain of wins or ties leads from every item to every other.

    ``components`` are the largest sets within which that holds, and ``groups`` the sets linked by any
    comparisons; both come largest first, with their items best first. ``unbeaten`` are the components that
    never lost to another and ``winless`` those that never beat another, apart from the main one of a group.
    ``joins`` are the fewest pairs that link the groups. ``repairs`` are the fewest (winner, loser) results
    after which the condition holds.
    """

    components: list[list[str]]
    groups: list[list[str]]
    unbeaten: list[list[str]]
    winless: list[list[str]]
    joins: list[tuple[str, str]]
    repairs: list[tuple[str, str]]


def existence(estimate: Estimate) -> Existence:
    names, group = estimate.comparisons.items, estimate.graph.group
    best_first = np.argsort(-estimate.scores, kind="stable").tolist()
    if estimate.component is None:
        everyone = [names[item] for item in best_first]
        return Existence([everyone], [everyone], [], [], [], [])
    component = estimate.component

    def members(labels: np.ndarray) -> list[list[str]]:
        sets: list[list[str]] = [[] for _ in range(labels.max() + 1)]
        for item in best_first:
            sets[labels[item]].append(names[item])
        return sets

    components, groups = members(component), members(group)
    winner, loser = (component[ends] for ends in arrows(estimate.pairs)[:2])
    links = np.unique((winner * len(components) + loser)[winner != loser])
    beaten: list[list[int]] = [[] for _ in components]
    for link in links.tolist():
        beaten[link // len(components)].append(link % len(components))
    has_lost = set((links % len(components)).tolist())

    # A component that holds most of its group is the scale against which the others are out of reach.
    home = np.zeros(len(components), int)
    home[component] = group
    minor = [at for at, items in enumerate(components) if 2 * len(items) <= len(groups[home[at]])]
    middles = [items[len(items) // 2] for items in groups]
    return Existence(
        components,
        groups,
        unbeaten=[components[at] for at in minor if at not in has_lost],
        winless=[components[at] for at in minor if not beaten[at]],
        joins=[(middles[0], middle) for middle in middles[1:]],
        # The likeliest upset: the best of one component against the worst of the other.
        repairs=[(components[tail][0], components[head][-1]) for tail, head in fewest_arrows(beaten)],
    )
