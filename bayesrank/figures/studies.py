"""Plots of simulated runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from bayesrank.figures.style import COLOURS, axes_or_new, tidy
from bayesrank.results import printable

_TITLES = {
    "comparisons": "Mean comparisons",
    "kendall": "Mean Kendall distance",
    "zero_one": "Chance of a wrong ranking",
    "risk": "Bayes risk",
    "cost": "Cost of a comparison",
}
_MARKERS, _DASHES = "os^DvP", ("-", "--", ":", "-.")
_Z = 1.96


def plot_curves(summary: pd.DataFrame, x: str, y: str, settings: list[str], ax: Axes | None) -> Axes:
    """A line through the cells that differ only in cost or budget, with 95% Monte Carlo intervals."""
    ax = axes_or_new(ax)
    along = {"cost", "budget"} if x == "comparisons" else {"cost"}
    varying = [name for name in settings if name not in along and summary[name].nunique() > 1]
    others = [name for name in varying if name != "policy"]
    colour = summary.groupby("policy", sort=False).ngroup() if "policy" in varying else 0
    dash = summary.groupby(others, sort=False).ngroup() if others else 0
    handles, labels = [], []
    for (c, d), cells in (
        summary.assign(colour=colour, dash=dash).dropna(subset=y).groupby(["colour", "dash"])
    ):
        cells = cells.sort_values(x)
        errors = {
            f"{axis}err": _Z * cells[f"{name}_se"].fillna(0)
            for axis, name in (("x", x), ("y", y))
            if name != "cost"
        }
        style: dict[str, Any] = {
            "color": COLOURS[c % len(COLOURS)],
            "marker": _MARKERS[c % 6],
            "linestyle": _DASHES[d % 4],
        }
        handles.append(ax.errorbar(cells[x], cells[y], markersize=4, elinewidth=0.8, **errors, **style))
        first = cells.iloc[0]
        labels.append(", ".join(str(first[n]) if n == "policy" else f"{n} = {first[n]}" for n in varying))
    for name, axis, set_scale in ((x, ax.xaxis, ax.set_xscale), (y, ax.yaxis, ax.set_yscale)):
        low, high = summary[name].min(), summary[name].max()
        if 0 < 8 * low < high:
            set_scale("log")
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(NullFormatter())
    ax.set(xlabel=_TITLES[x], ylabel=_TITLES[y])
    if varying:
        for text in ax.legend(handles, map(printable, labels), frameon=False, fontsize="small").get_texts():
            text.set_parse_math(False)
    return ax


def plot_trajectory(
    estimates: pd.DataFrame,
    truth: np.ndarray,
    glr: pd.Series | None,
    threshold: float | None,
    shares: pd.DataFrame,
    axes: Sequence[Axes] | None,
) -> Sequence[Axes]:
    if axes is None:
        from matplotlib import pyplot

        rows = 2 if glr is None else 3
        figure = pyplot.figure(figsize=(6.5, 2.2 * rows), layout="constrained")
        axes = [tidy(ax) for ax in figure.subplots(rows, sharex=True)]
    # Scores are known up to a shift: draw the truth about the same centre as the estimates.
    anchored = bool((estimates[0].abs() < 1e-9).all())
    truth = truth - truth[0] if anchored else truth - truth.mean() + estimates.iloc[-1].mean()
    for item in estimates:
        (line,) = axes[0].plot(estimates[item], linewidth=1, label=f"item {item}")
        axes[0].axhline(truth[item], color=line.get_color(), linestyle=":", linewidth=1)
    axes[0].set_ylabel("Estimate (truth dotted)")
    if glr is not None:
        axes[1].plot(glr, color="black", linewidth=1, label="statistic")
        if threshold is not None:
            axes[1].axhline(threshold, color=COLOURS[1], linestyle="--", linewidth=1, label="h(c)")
        axes[1].set_ylabel("GLR")
    for pair in shares:
        axes[-1].plot(shares[pair], linewidth=1, label=pair)
    axes[-1].set(xlabel="Comparisons", ylabel="Share of comparisons", ylim=(0, None))
    for ax in axes:
        if 0 < len(ax.get_legend_handles_labels()[1]) <= 10:
            ax.legend(frameon=False, fontsize="x-small", loc="center left", bbox_to_anchor=(1, 0.5))
    return axes
