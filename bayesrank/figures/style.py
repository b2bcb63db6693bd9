"""One look for every figure, without touching matplotlib's global settings."""

from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (5.5, 3.8)) -> Axes:
    """The axes that the user gave, or those of a new figure that pyplot can show."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return tidy(pyplot.figure(figsize=size, layout="constrained").add_subplot())


def tidy(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_prop_cycle(color=COLOURS)
    return ax


def new_figure(columns: int = 1, size: tuple[float, float] = (5.5, 3.8)) -> tuple[Figure, list[Axes]]:
    """A figure to save, with panels of the given size side by side. It needs no screen."""
    figure = Figure(figsize=(size[0] * columns, size[1]), layout="constrained")
    return figure, [tidy(ax) for ax in figure.subplots(1, columns, squeeze=False)[0]]


def save(figure: Figure, folder: Path, name: str) -> None:
    """Write PNG and PDF, with embedded TrueType fonts and no date, so that equal figures are equal files."""
    figure.savefig(folder / f"{name}.png", dpi=300)
    with mpl.rc_context({"pdf.fonttype": 42}):
        figure.savefig(folder / f"{name}.pdf", dpi=300, metadata={"CreationDate": None})
