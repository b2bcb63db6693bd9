"""``bayesrank paper``."""

from pathlib import Path

import click

from bayesrank.cli import options
from bayesrank.cli.printing import show
from bayesrank.paper.artefacts import ARTEFACTS


@click.command("paper")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="paper_figures")
@click.option(
    "--only", type=click.Choice(ARTEFACTS, case_sensitive=False), multiple=True, help="May be repeated."
)
@click.option(
    "--runs", type=click.IntRange(2, 10**7), help="Runs or draws a cell, in place of the papers' own."
)
@click.option("--quick", is_flag=True, help="A rough draft, from a twentieth of the runs.")
@click.option(
    "--as-printed", is_flag=True, help="The Euclidean norm and Algorithm 2, as the text says. Slow."
)
@options.seed
@options.workers
def command(
    out: Path,
    only: tuple[str, ...],
    runs: int | None,
    quick: bool,
    as_printed: bool,
    seed: int,
    workers: int | None,
) -> None:
    """Regenerate the papers' figures and tables, with a report."""
    from bayesrank.paper.report import write_report
    from bayesrank.paper.settings import Settings

    show(str(write_report(Settings(out, seed, runs, quick, as_printed, workers), only)))
