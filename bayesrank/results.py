"""What all results share: a table, shown safely in a terminal, a notebook, JSON or a spreadsheet."""

import csv
import html
import itertools
import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    import pandas as pd

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_ROWS_IN_REPR = 40


class Result:
    """A headline, a table, and sentences on what to beware of. Subclasses set ``repr=False``."""

    table: "pd.DataFrame"
    decimals: ClassVar[int | None] = None  # of the numbers shown; None for four significant digits

    def headline(self) -> str:
        raise NotImplementedError

    def notes(self) -> Sequence[str]:
        return ()

    def shown_table(self) -> "pd.DataFrame":
        return self.table

    def __repr__(self) -> str:
        table = text_table(self.shown_table(), _ROWS_IN_REPR, self.decimals)
        return "\n".join([printable(self.headline()), table, *map(printable, self.notes())])

    def _repr_html_(self) -> str:
        head, *notes = (f"<p>{html.escape(line)}</p>" for line in (self.headline(), *self.notes()))
        table = self.shown_table().to_html(max_rows=_ROWS_IN_REPR, float_format=_short)
        # The classes keep notebooks from reading a name such as $x$ as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{head}{table}{"".join(notes)}</div>'


def printable(text: str) -> str:
    """The text with the characters that would steer a terminal spelt out."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def listing(names: Collection[str], most: int = 6) -> str:
    """The first few names in quotes, for a message."""
    shown = [repr(name if len(name) <= 60 else f"{name[:57]}...") for name in itertools.islice(names, most)]
    if len(names) > most:
        shown.append(f"{len(names) - most:,} more")
    return " and ".join([", ".join(shown[:-1]), shown[-1]]) if len(shown) > 1 else "".join(shown)


def counted(number: float, noun: str) -> str:
    """Such as ``1 row`` or ``1,200 rows``."""
    return f"{number:,.10g} {noun}{'' if number == 1 else 's'}"


def spreadsheet_safe(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{text}" if text.lstrip("'").startswith(_FORMULA_STARTS) else text


def from_spreadsheet_safe(text: str) -> str:
    """Undo ``spreadsheet_safe``."""
    return text[1:] if text.startswith("'") and text.lstrip("'").startswith(_FORMULA_STARTS) else text


def _short(number: float) -> str:
    return f"{number:.0f}" if 1e4 <= abs(number) < 1e15 else f"{number:.4g}"


def _flat(table: "pd.DataFrame") -> "pd.DataFrame":
    return table.reset_index() if any(table.index.names) else table


def _with_text(table: "pd.DataFrame", change: Any) -> "pd.DataFrame":
    """The flat table with ``change`` applied to every piece of text, column names included."""
    flat = _flat(table).rename(columns=lambda name: change(str(name)))
    for name in flat.select_dtypes(exclude=["number", "bool"]):
        flat[name] = flat[name].map(lambda cell: change(cell) if isinstance(cell, str) else cell)
    return flat


def text_table(table: "pd.DataFrame", most_rows: int | None = None, decimals: int | None = None) -> str:
    flat = _with_text(table, printable)
    if decimals is not None:
        for name in flat.select_dtypes("float"):
            places = decimals if (flat[name] % 1).any() else 0
            flat[name] = flat[name].map(f"{{:z.{places}f}}".format, na_action="ignore")
    return flat.to_string(index=False, float_format=_short, na_rep="", max_rows=most_rows)


def csv_table(table: "pd.DataFrame") -> str:
    flat = _with_text(table, spreadsheet_safe)
    text = flat.to_csv(index=False, lineterminator="\n")
    # A carriage return in a name would start a row, but is not always quoted.
    return (
        flat.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC) if "\r" in text else text
    )


def _plain(value: Any) -> Any:
    """The value in JSON's types: a table is a list of rows, and what is not finite is null."""
    if hasattr(value, "columns"):
        return _plain(_flat(value).to_dict("records"))
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def render(
    table: "pd.DataFrame", output_format: str, document: Mapping[str, Any], decimals: int | None = None
) -> str:
    """What a command prints: the table as text or CSV, or the document as JSON."""
    if output_format == "json":
        return json.dumps(_plain(document), indent=2)
    return (
        csv_table(table).removesuffix("\n") if output_format == "csv" else text_table(table, None, decimals)
    )
