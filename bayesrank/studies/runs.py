"""Simulated runs as a table, and what can be said of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesrank.arguments import one_of, real_number, whole_number
from bayesrank.errors import InputError
from bayesrank.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesrank.studies.cells import Cell
    from bayesrank.studies.trajectory import Trajectory

SETTINGS = ("policy", "items", "cost", "budget", "prior", "model", "truth", "judges")
MEASURES = ("comparisons", "kendall", "zero_one", "risk", "capped")


@dataclass(frozen=True, repr=False, eq=False)
class Runs(Result):
    """``table`` has a row a run. ``simulate`` also keeps each run's true scores, its ranking (best first)
    and, on request, its win matrix."""

    table: pd.DataFrame
    truth: np.ndarray | None = None
    ranking: np.ndarray | None = None
    wins: np.ndarray | None = None
    cells: "Sequence[Cell]" = ()

    @property
    def _settings(self) -> list[str]:
        return [name for name in SETTINGS if name in self.table]

    def _measures(self, cost: float | None) -> pd.DataFrame:
        table = self.table
        costs = table.get("cost", np.nan) if cost is None else real_number("cost", cost, 0, ends="[)")
        table = table.assign(risk=table["kendall"] + costs * table["comparisons"])
        return table[[name for name in MEASURES if name != "risk" or table["risk"].notna().any()]].astype(
            float
        )

    def _means(self, values: pd.DataFrame) -> pd.DataFrame:
        """A row a cell: its settings, and each column's mean and standard error."""
        rows = self.table.loc[values.index]
        cell = rows["cell"] if "cell" in rows else pd.Series(0, values.index)
        groups = values.groupby(cell)
        means, errors, sizes = groups.mean(), groups.sem(), groups.size()
        first_rows = ~cell.duplicated()
        summary = rows.loc[first_rows, self._settings].set_index(cell[first_rows]).assign(runs=sizes)
        for name in values:
            factor = sizes if name == "capped" else 1
            summary[name], summary[f"{name}_se"] = means[name] * factor, errors[name] * factor
        summary["capped"] = summary["capped"].round().astype(int)
        return summary.reset_index(drop=True)

    def summary(self, cost: float | None = None) -> pd.DataFrame:
        """A row a cell: means with their Monte Carlo standard errors, and the count of capped runs.

        ``risk`` is eq. (5), at the cell's cost or at the one given here.
        """
        return self._means(self._measures(cost))

    def differences(self, baseline: str, cost: float | None = None) -> pd.DataFrame:
        """As ``summary``, for each other policy less the baseline, paired run by run."""
        if "policy" not in self.table:
            raise InputError("These runs are of one policy. Compare policies with a bayesrank.Study.")
        is_baseline = self.table["policy"] == one_of(
            "baseline", baseline, list(self.table["policy"].unique())
        )
        values = self._measures(cost)
        # A policy may bring a cost of its own, so the pairing goes by the grid's point, not by the cost.
        pairing = pd.MultiIndex.from_frame(self.table[["setting", "run"]])
        partner = values[is_baseline].set_index(pairing[is_baseline]).reindex(pairing[~is_baseline])
        return self._means((values[~is_baseline] - partner.to_numpy()).dropna(subset="comparisons"))

    def trajectory(self, run: int = 0, cell: int = 0) -> "Trajectory":
        """Play one run again, step by step."""
        from bayesrank.studies.trajectory import trace_run

        if not self.cells:
            raise InputError("Stored results hold no policies. Take the trajectory from Study.run(folder).")
        chosen = self.cells[whole_number("cell", cell, 0, len(self.cells) - 1)]
        return trace_run(chosen, whole_number("run", run, 0, int(self.table["run"].max())))

    def plot_loss(self, loss: str = "kendall", ax: "Axes | None" = None) -> "Axes":
        """Mean loss against mean comparisons, a line for each policy as the cost or the budget varies."""
        from bayesrank.figures.studies import plot_curves

        loss = one_of("loss", loss, ("kendall", "zero_one"))
        return plot_curves(self.summary(), "comparisons", loss, self._settings, ax)

    def plot_risk(self, ax: "Axes | None" = None) -> "Axes":
        """Bayes risk against cost."""
        from bayesrank.figures.studies import plot_curves

        summary = self.summary()
        if "risk" not in summary:
            raise InputError("These runs have no cost, so no risk. Give the policy or the study a cost.")
        return plot_curves(summary, "cost", "risk", self._settings, ax)

    def write_report(self, folder: str | Path) -> None:
        """Write the summary as CSV, Markdown and LaTeX, and the plots as PNG and PDF."""
        from bayesrank.studies.report import write_report

        write_report(self, Path(folder))

    def headline(self) -> str:
        return f"{len(self.table):,} simulated runs: means with Monte Carlo standard errors"

    def shown_table(self) -> pd.DataFrame:
        return self.summary()

    def notes(self) -> list[str]:
        capped = int(self.table["capped"].sum())
        note = f"{capped:,} runs reached the cap and count at that length, so mean comparisons are too low."
        return [note] if capped else []
