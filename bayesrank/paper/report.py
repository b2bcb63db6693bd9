"""Make the artefacts and gather their sections into a report."""

import dataclasses
import pkgutil
from collections.abc import Sequence
from pathlib import Path

from bayesrank import __version__
from bayesrank.numerics.parallel import progress_bar
from bayesrank.outputs import Outputs
from bayesrank.paper.artefacts import ARTEFACTS
from bayesrank.paper.settings import Settings


def _opening(settings: Settings, only: Sequence[str]) -> str:
    options = [
        *(f"--only {name}" for name in only),
        f"--seed {settings.seed}",
        *([f"--runs {settings.runs}"] if settings.runs else []),
        *(["--quick"] if settings.quick else []),
        *(["--as-printed"] if settings.as_printed else []),
    ]
    reading = (
        "as printed: the Euclidean norm, and Algorithm 2 with 200 steps and c0 = 1 inside the policies. "
        "Expect larger errors and sample sizes than the printed ones"
        if settings.as_printed
        else "in the way that fits its tables: the max norm and a converged design"
    )
    return f"""# The papers' figures and tables, recomputed

Made by `bayesrank paper {" ".join(options)}` with bayesrank {__version__}. The sources are Chen, Chen and Li,
*Asymptotically Optimal Sequential Design for Rank Aggregation*, and Bong and Rinaldo, *Generalized Results
for the Existence and Consistency of the MLE in the BTL Model*.

The first is read {reading}.
In its tables, z is our value less the printed one, in standard errors of that difference.
"""


def write_report(settings: Settings, only: Sequence[str] = ()) -> Path:
    """Make all artefacts, or those named, and return the report's path. A partial report has its own name."""
    names = [name for name in ARTEFACTS if name in only or not only]
    report = "-".join(["report", *(names if only else [])]) + ".md"
    outputs = Outputs(settings.folder, "paper")
    outputs.check([report, *(file for name in names for file in ARTEFACTS[name].files)])
    sections = [_opening(settings, only)]
    with outputs.writing() as drafts, progress_bar(names, label="", unit="artefacts") as bar:
        for name in bar:
            bar.set_description(name)
            make = pkgutil.resolve_name(f"bayesrank.paper.{ARTEFACTS[name].maker}")
            sections.append(make(dataclasses.replace(settings, folder=drafts)))
        (drafts / report).write_text("\n\n".join(map(str.strip, sections)) + "\n", encoding="utf-8")
    return settings.folder / report
