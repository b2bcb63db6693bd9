"""A study's summary and plots as files for a paper."""

import tempfile
from pathlib import Path

from bayesrank.outputs import Outputs
from bayesrank.studies.runs import MEASURES, Runs
from bayesrank.tables import with_error, write_table


def report_outputs(folder: Path) -> Outputs:
    return Outputs(folder, "report")


def report_files(priced: bool = True) -> list[str]:
    plots = [f"{name}.{ending}" for name in ("loss", "risk")[: 1 + priced] for ending in ("png", "pdf")]
    return ["summary.csv", "summary.md", "summary.tex", *plots]


def write_report(runs: Runs, folder: Path) -> None:
    with report_outputs(folder).writing() as drafts:
        _draft(runs, drafts)


def adopt_report(runs: Runs, folder: Path) -> None:
    """Know a report that has no record by making it again."""
    with tempfile.TemporaryDirectory() as drafts:
        _draft(runs, Path(drafts))
        report_outputs(folder).adopt_copies(Path(drafts))


def _draft(runs: Runs, folder: Path) -> None:
    from bayesrank.figures.style import new_figure, save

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
