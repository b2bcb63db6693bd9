"""What spreadsheets make of names that look like numbers or dates, and how a sheet survives it."""

import math
import re
from collections import Counter
from collections.abc import Iterable

from bayesrank.data.words import loose_name
from bayesrank.results import spreadsheet_safe

_NUMBER = re.compile(r"[+-]?(\d[\d.,]*|[.,]\d+)(e[+-]?\d+)?")
_MONTH = (
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mär|mrz|mai|okt|dez)"
    r"(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
)
_DATE = re.compile(rf"(?=.*\d)(?!\d+$)(\d|[-/.:, ]|[ap]m|{_MONTH}|(?<=\d)t)+")
# Saved with other figures or signs: 5-, 3 PM, 1:02.5 and 100:30.
_PAST_KNOWING = re.compile(r"[\d.,]+-|\d+ ?[ap]m|\d+:[\d:]+[.,]\d+|(2[4-9]|[3-9]\d|\d{3,}):[\d:]+", re.I)


def numbers_in(text: str) -> set[float]:
    """Its values with either decimal mark, as a mixed fraction, a percentage, money or a (loss)."""
    if mixed := re.fullmatch(r"(\d{1,9}) (\d{1,9})/([1-9]\d{0,8})", text):
        return {int(mixed[1]) + int(mixed[2]) / int(mixed[3])}
    plain = re.sub(r"^\((.*)\)$", r"-\1", re.sub(r"[$€£\s]", "", text.lower()))
    plain, scale = plain.removesuffix("%"), 100 if plain.endswith("%") else 1
    if not _NUMBER.fullmatch(plain):
        return set()
    spellings = {plain.replace(",", "."), re.sub(r",(?=\d{3}\b)", "", plain)}
    return {
        float(spelling) / scale for spelling in spellings if spelling.count(".") < 2 and "," not in spelling
    }


def _date(text: str) -> tuple[int | str, ...]:
    """The figures and words of what looks like a date or a time. Centuries come and go."""
    parts = re.findall(r"\d{1,9}|[a-zä]{2,}", text.lower()) if _DATE.fullmatch(text.lower()) else []
    return tuple(
        int(re.sub(r"^(19|20)(?=\d\d)", "", part)) if part.isdecimal() else part[:3] for part in parts
    )


def _value(name: str) -> object:
    """Names with the same value look the same in a spreadsheet, which keeps 15 digits."""
    numbers = numbers_in(name)
    return f"{min(numbers):.14e}" if numbers else _date(name) or (name,)


def sheet_names(names: Iterable[str]) -> dict[str, str]:
    """Each as a sheet shows it. An apostrophe keeps 1.1 and 1.10 apart for the judge."""
    values = {name: _value(name) for name in names}
    sharing = Counter(values.values())
    return {
        name: f"'{name}" if sharing[value] > 1 or _PAST_KNOWING.fullmatch(name) else spreadsheet_safe(name)
        for name, value in values.items()
    }


def is_spelt(cell: str, name: str) -> bool:
    """Whether the cell holds the name as text, as it was handed out."""
    # Windows PowerShell's > reads a program's UTF-8 in the console's code page.
    forms = [name, *(name.encode().decode(page) for page in ("cp437", "cp850"))]
    return any(loose_name(cell) in (loose_name(form), loose_name(f"'{form}")) for form in forms)


def is_rewritten(cell: str, name: str) -> bool:
    """Whether a spreadsheet could have saved the name as this cell."""
    if numbers := numbers_in(cell):
        closeness = 5e-3 if "e+" in cell.lower() else 1e-14  # 1.23E+11 is all that is saved of a long number
        return any(math.isclose(one, two, rel_tol=closeness) for one in numbers for two in numbers_in(name))
    saved, parts = _date(cell), _date(name)
    # A month's name may stand for a figure or the reverse, PM changes one, and zeros come and go.
    words = sum(isinstance(part, str) for part in {*saved} ^ {*parts})
    lost = Counter(filter(None, parts)) - Counter(saved)
    gained = Counter(part for part in filter(None, saved) if str(part).isdecimal()) - Counter(parts)
    unstated = max(3 - len(parts), 0)  # a year or a day is filled in
    return bool(saved and parts) and lost.total() <= words and gained.total() <= words + unstated


def sides_meant(cell: str, left: str, right: str) -> list[float]:
    """The left item's share for each of the two that the cell could name."""
    sides = {1.0: left, 0.0: right}
    spelt = [share for share, name in sides.items() if cell == name]
    spelt = spelt or [share for share, name in sides.items() if is_spelt(cell, name)]
    # No spreadsheet writes '7 or 007 for a number, but it does write 7.
    is_plain = re.fullmatch(r"-?(0|[1-9]\d*)([.,]\d*[1-9])?", cell) or (_date(cell) and not numbers_in(cell))
    if spelt and not (is_plain and _value(left) == _value(right)):
        return spelt
    return [share for share, name in sides.items() if is_rewritten(cell, name)]
