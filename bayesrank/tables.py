"""Write a table in the three forms that a paper needs. Text stays text in each."""

import math
import re
from pathlib import Path

import pandas as pd

from bayesrank.results import csv_table, printable

_LATEX = {
    "±": r"$\pm$",
    "|": "$|$",
    "<": "$<$",
    ">": "$>$",
    "~": r"$\sim$",
    "^": r"\^{}",
    "\\": r"\textbackslash{}",
    "[": "{[}",
}


def with_error(value: float, error: float) -> str:
    """The value and its standard error, to the error's second digit."""
    if not math.isfinite(value):
        return ""
    if not error > 0:
        return f"{value:.6g}"
    if error < 1e-6:
        power = math.floor(math.log10(max(abs(value), error)))
        return (
            f"({with_error(value / 10**power, error / 10**power)})e{power}" if power < 0 else f"{value:.6g}"
        )
    digits = max(0, 1 - math.floor(math.log10(error)))
    return f"{value:.{digits}f} ± {error:.{digits}f}"


def _cells(table: pd.DataFrame) -> list[list[str]]:
    return [[printable(str(cell)) for cell in row] for row in (table.columns, *table.itertuples(index=False))]


def markdown(table: pd.DataFrame) -> str:
    special = re.compile(r"[\\|*`<$]|\](?=\()|\b_|_\b")
    header, *rows = [[special.sub(r"\\\g<0>", cell) for cell in row] for row in _cells(table)]
    rule = ["---"] + ["---:"] * (len(header) - 1)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def latex(table: pd.DataFrame) -> str:
    """A ``tabular`` for the booktabs package."""

    def escaped(cell: str) -> str:
        return re.sub(r"[±|<>~^\\\[&%_#${}]", lambda match: _LATEX.get(match[0], "\\" + match[0]), cell)

    header, *rows = [" & ".join(map(escaped, row)) + r" \\" for row in _cells(table)]
    begin = rf"\begin{{tabular}}{{l{'r' * (table.shape[1] - 1)}}}"
    return "\n".join([begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


def write_numbers(numbers: pd.DataFrame, folder: Path, name: str) -> None:
    rounded = {
        column: numbers[column].map(lambda x: float(f"{x:.6g}")) for column in numbers.select_dtypes(float)
    }
    (folder / f"{name}.csv").write_text(csv_table(numbers.assign(**rounded)), encoding="utf-8")


def write_table(numbers: pd.DataFrame, shown: pd.DataFrame, folder: Path, name: str) -> None:
    """The numbers as CSV, and their formatted form as Markdown and LaTeX."""
    write_numbers(numbers, folder, name)
    (folder / f"{name}.md").write_text(markdown(shown), encoding="utf-8")
    (folder / f"{name}.tex").write_text(latex(shown), encoding="utf-8")
