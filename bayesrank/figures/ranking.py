"""Plots of a fit. Names are drawn as they are, never as mathematics."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from bayesrank.figures.style import COLOURS, axes_or_new
from bayesrank.results import printable

GRAPH_SIZE = (8.0, 6.0)
_MOST_NAMES = 30
_MOST_LINKS = 4000
_MOST_GROUP_NAMES = 12
_PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def _label(name: str, width: int = 36) -> str:
    return printable(name if len(name) <= width else f"{name[: width - 1]}…")


def scores_size(rows: int) -> tuple[float, float]:
    return 6.5, 1.3 + 0.22 * rows


def plot_scores(table: pd.DataFrame, top: int, level: float, ax: Axes | None = None) -> Axes:
    """The first rows of a fit's table. A rule parts groups that never met, and a hollow mark is a score
    that lies outside its group's main component, so that the data do not fix it."""
    shown = table.head(top)
    ax = axes_or_new(ax, scores_size(len(shown)))
    row = np.arange(len(shown))
    group = shown["group"].to_numpy() if "group" in shown else np.ones(len(shown), int)
    colours = np.array(COLOURS)[(group - 1) % len(COLOURS)]
    loose = np.zeros(len(shown), bool)
    if "component" in table:
        groups = table["group"].to_numpy() if "group" in table else np.ones(len(table), int)
        component = table["component"].to_numpy()
        loose = (2 * np.bincount(component)[component] <= np.bincount(groups)[groups])[:top]
    for rows, style in ((~loose, "solid"), (loose, "dotted")):
        if rows.any():
            ax.hlines(row[rows], shown["low"][rows], shown["high"][rows], colours[rows].tolist(), style)  # type: ignore[arg-type]
    ax.scatter(shown["score"], row, 28, np.where(loose, "white", colours), edgecolors=colours, zorder=3)
    for edge in np.flatnonzero(np.diff(group)):
        ax.axhline(edge + 0.5, color="0.4", linewidth=0.8, linestyle="dashed")
    ax.set_yticks(row, [_label(name) for name in shown.index], **_PLAIN_TEXT)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    ax.grid(axis="x", color="0.92")
    ax.set_axisbelow(True)
    ax.set_xlabel(f"Score, with its {100 * level:g}% interval")
    remarks = (
        (len(shown) < len(table), f"The first {len(shown)} of {len(table):,} items"),
        (loose.any(), "Hollow: no MLE, so the data do not fix this score"),
        (group.max() > 1, "No order holds across a dashed line"),
    )
    ax.set_title("\n".join(text for applies, text in remarks if applies), fontsize=9, loc="left")
    return ax


def _positions(scores: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each item at the height of its score, zigzagging across its group's strip; and the strips' edges."""
    size = np.bincount(group)
    edges = np.append(0, np.cumsum(np.sqrt(size)))
    place = np.empty(len(scores))
    place[np.lexsort((-scores, group))] = np.arange(len(scores)) - np.repeat(size.cumsum() - size, size)
    across = (0.5 + place * (np.sqrt(5) - 1) / 2) % 1
    return np.column_stack([edges[group] + (0.12 + 0.76 * across) * np.sqrt(size)[group], scores]), edges


def plot_graph(
    names: Sequence[str],
    scores: np.ndarray,
    group: np.ndarray,
    component: np.ndarray,
    links: np.ndarray,
    counts: np.ndarray,
    ax: Axes | None = None,
) -> Axes:
    """``links`` has a row for each pair that met, the winner first where only one of them ever won."""
    ax = axes_or_new(ax, GRAPH_SIZE)
    points, edges = _positions(scores, group)
    small = len(names) <= _MOST_NAMES
    across = component[links[:, 0]] != component[links[:, 1]]

    def thinned(rows: np.ndarray, most: int) -> np.ndarray:
        return np.flatnonzero(rows)[:: max(1, -(-int(rows.sum()) // most))]

    inside, between = thinned(~across, _MOST_LINKS), thinned(across, _MOST_LINKS // 10)
    widths = 0.4 + 1.6 * np.sqrt(counts[inside] / counts.max())
    faint = float(np.clip(8 / np.sqrt(len(inside) + 1), 0.1, 0.8))
    ax.add_collection(
        LineCollection(list(points[links[inside]]), linewidths=widths, colors="0.6", alpha=faint)
    )
    arrow = {
        "arrowstyle": "-|>",
        "color": "0.15",
        "linewidth": 0.9 if small else 0.4,
        "shrinkA": 3,
        "shrinkB": 5,
    }
    for winner, loser in links[between]:
        ax.annotate("", points[loser], points[winner], arrowprops=arrow, zorder=5 if small else 2)
    colours = np.array(COLOURS)[np.where(component == 0, 0, 1 + (component - 1) % (len(COLOURS) - 1))]
    area = 90 if small else float(np.clip(5000 / len(names), 3, 40))
    ax.scatter(
        points[:, 0],
        points[:, 1],
        s=area,
        c=colours,
        edgecolors="white",
        linewidths=0.5 * (area > 10),
        zorder=3,
    )

    # In a large graph, name only the items outside the main component, the most extreme first.
    named = np.flatnonzero(small | (component > 0))
    named = named[np.argsort(-np.abs(scores[named]))]
    taken: list[np.ndarray] = []
    room = np.array([0.14 * edges[-1], 0.035 * np.ptp(scores)])
    for item in named[: 10 * _MOST_NAMES]:
        if small or (
            len(taken) < _MOST_NAMES and not any((np.abs(points[item] - spot) < room).all() for spot in taken)
        ):
            taken.append(points[item])
            box = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.8}
            text = _label(names[item], 24)
            ax.annotate(
                text,
                points[item],
                (0, 7),
                textcoords="offset points",
                ha="center",
                fontsize=9 if small else 7,
                bbox=box,
                zorder=4,
                **_PLAIN_TEXT,
            )

    groups = len(edges) - 1
    ax.vlines(edges[1:-1], 0, 1, "0.4", "dashed", linewidth=0.8, transform=ax.get_xaxis_transform())
    middles = (edges[1:] + edges[:-1]) / 2 if 1 < groups <= _MOST_GROUP_NAMES else []
    ax.set_xticks(middles, [f"Group {at + 1}" for at in range(len(middles))])
    ax.set(xlim=(0, edges[-1]), ylabel="Score" if groups == 1 else "Score within the group")
    ax.margins(y=0.08)
    components = component.max() + 1
    title = (
        "One strong component"
        if components == 1
        else f"{components:,} strong components, by colour: no MLE exists"
    )
    if (drawn := len(inside) + len(between)) < len(links):
        title += f" ({drawn:,} of {len(links):,} pairs drawn)"
    ax.set_title(title, fontsize=10, loc="left")
    if len(between):
        keys = [
            Line2D([], [], color="0.6"),
            Line2D([], [], color="0.15", marker=">", markevery=[1], linewidth=0.9),
        ]
        ax.legend(
            keys,
            ["Met, within a component", "Winner to loser, between components"],
            fontsize=8,
            frameon=False,
            ncols=2,
            loc="upper center",
            bbox_to_anchor=(0.5, -0.05),
        )
    return ax
