"""Figures 1 and 2 of Chen, Chen and Li: how hard a ranking is, as 1/D."""

import numpy as np
import pandas as pd
from matplotlib.patches import Circle

from bayesrank.figures.style import new_figure, save
from bayesrank.paper.settings import Settings
from bayesrank.support.api import difficulty
from bayesrank.tables import markdown, with_error, write_numbers

_DRAWS = 2000
_ITEMS = range(3, 11)


def figure1(settings: Settings) -> str:
    support = settings.support
    radius, gap = support.radius, support.gap
    axis = np.linspace(-radius, radius, 61 if settings.quick else 241).round(6)
    second, third = np.meshgrid(axis, axis)
    thetas = np.stack([np.zeros_like(second), second, third], axis=-1)
    inside = support.contains(thetas)
    level = np.full(inside.shape, np.nan)
    level[inside] = np.log(difficulty(thetas[inside], support, workers=settings.workers, progress="Figure 1"))
    numbers = {"theta_2": second[inside], "theta_3": third[inside], "log_inverse_D": level[inside]}
    write_numbers(pd.DataFrame(numbers), settings.folder, "figure1")

    figure, (ax,) = new_figure(size=(5.2, 4.3))
    figure.set_layout_engine("compressed")
    mesh = ax.pcolormesh(axis, axis, level, cmap="viridis", rasterized=True)
    ends = np.array([-radius, radius])
    ax.axhspan(-gap, gap, color="white", linewidth=0)
    ax.axvspan(-gap, gap, color="white", linewidth=0)
    ax.fill_between(ends, ends - gap, ends + gap, color="white", linewidth=0)
    if support.norm == "euclidean":
        mesh.set_clip_path(Circle((0, 0), radius, transform=ax.transData))
    ax.set(xlabel=r"$\theta_2$", ylabel=r"$\theta_3$", xlim=ends, ylim=ends, aspect="equal")
    figure.colorbar(mesh, ax=ax, label=r"$\log(1/D(\theta))$")
    save(figure, settings.folder, "figure1")
    return (
        "## Figure 1\n\n![log 1/D over the support](figure1.png)\n\n"
        f"log(1/D) for three items at {inside.sum():,} points of the support. The white strips are excluded, "
        f"because two scores there are closer than {gap:g}. It runs from {np.nanmin(level):.2f} to "
        f"{np.nanmax(level):.2f} and is highest where scores are close, as the paper says. The paper's text "
        "gives no values for its figures, so they cannot be compared cell by cell.\n"
    )


def figure2(settings: Settings) -> str:
    support, draws, rows = settings.support, settings.replications(_DRAWS), []
    for items in _ITEMS:
        thetas = support.sample(items, draws, settings.seed)
        values = pd.Series(
            difficulty(thetas, support, workers=settings.workers, progress=f"Figure 2, K = {items}")
        )
        rows.append({"items": items, "draws": draws, "mean_inverse_D": values.mean(), "se": values.sem()})
    numbers = pd.DataFrame(rows)
    write_numbers(numbers, settings.folder, "figure2")

    figure, (ax,) = new_figure()
    ax.errorbar(
        numbers["items"], numbers["mean_inverse_D"], 1.96 * numbers["se"], marker="o", markersize=3, capsize=4
    )
    ax.set(xlabel="Items, $K$", ylabel=r"$\mathrm{E}[1/D(\Theta)]$", ylim=(0, None))
    save(figure, settings.folder, "figure2")
    shown = {"K": numbers["items"], "E[1/D]": list(map(with_error, numbers["mean_inverse_D"], numbers["se"]))}
    trend = "rises" if numbers["mean_inverse_D"].is_monotonic_increasing else "does not always rise"
    return (
        "## Figure 2\n\n![E[1/D] against the number of items](figure2.png)\n\n"
        f"The mean of 1/D over {draws:,} draws from the uniform prior, with 95% Monte Carlo intervals. "
        f"Here it {trend} with K; the paper says that it rises.\n\n{markdown(pd.DataFrame(shown))}"
    )
