"""Write a table in the three forms that a paper needs."""

import re
from pathlib import Path

import pandas as pd

_LATEX = {"±": r"$\pm$", "|": "$|$", "<": "$<$", ">": "$>$", "~": r"$\sim$", "^": r"\^{}"}


def _cells(table: pd.DataFrame) -> list[list[str]]:
    return [[str(cell) for cell in row] for row in (table.columns, *table.itertuples(index=False))]


def markdown(table: pd.DataFrame) -> str:
    header, *rows = [[cell.replace("|", r"\|") for cell in row] for row in _cells(table)]
    rule = ["---"] + ["---:"] * (len(header) - 1)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def latex(table: pd.DataFrame) -> str:
    """A ``tabular`` for the booktabs package."""
    header, *rows = [
        " & ".join(re.sub(r"[±|<>~^&%_#]", lambda m: _LATEX.get(m[0], "\\" + m[0]), cell) for cell in row)
        + r" \\"
        for row in _cells(table)
    ]
    begin = rf"\begin{{tabular}}{{l{'r' * (table.shape[1] - 1)}}}"
    return "\n".join([begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


def write_numbers(numbers: pd.DataFrame, folder: Path, name: str) -> None:
    numbers.to_csv(folder / f"{name}.csv", index=False, float_format="%.6g")


def write_table(numbers: pd.DataFrame, shown: pd.DataFrame, folder: Path, name: str) -> None:
    """The numbers as CSV, and their formatted form as Markdown and LaTeX."""
    write_numbers(numbers, folder, name)
    (folder / f"{name}.md").write_text(markdown(shown), encoding="utf-8")
    (folder / f"{name}.tex").write_text(latex(shown), encoding="utf-8")
