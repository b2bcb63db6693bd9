"""A study's summary and plots as files for a paper."""

from pathlib import Path

from bayesrank.figures.style import new_figure, save
from bayesrank.studies.runs import MEASURES, Runs
from bayesrank.tables import with_error, write_table


def write_report(runs: Runs, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    summary = runs.summary()
    shown = summary.drop(columns=[f"{name}_se" for name in MEASURES], errors="ignore")
    for name in MEASURES:
        if name in summary and name != "capped":
            shown[name] = list(map(with_error, summary[name], summary[f"{name}_se"]))
    write_table(summary, shown.astype(object).fillna(""), folder, "summary")
    plots = {"loss": runs.plot_loss} | ({"risk": runs.plot_risk} if "risk" in summary else {})
    for name, plot in plots.items():
        figure, (ax,) = new_figure()
        plot(ax=ax)
        save(figure, folder, name)
