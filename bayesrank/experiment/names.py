"""Items and judges, and the names by which files know them."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from numbers import Integral
from typing import Any

from bayesrank.errors import InputError
from bayesrank.results import listing

Item = str | int
MOST_ITEMS = 2000
_LOST_IN_FILES = re.compile("[\0\r\ud800-\udfff]")


def name_of(item: object) -> str:
    """As ``read_comparisons`` would read it: text without outer spaces."""
    return str(item).strip()


def checked_name(role: str, value: Any) -> Item:
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    if not isinstance(value, str | os.PathLike) or not name_of(value):
        raise InputError(f"{role} must be a name or a whole number, not {value!r:.60}.")
    if _LOST_IN_FILES.search(name_of(value)):
        raise InputError(f"{value!r:.60} holds a character that a text file cannot keep. Rename it.")
    return str(value)


def judge_name(judge: Any) -> str:
    return "" if judge is None or judge == "" else name_of(checked_name("A judge", judge))


def checked_items(items: Any) -> list[Item]:
    if isinstance(items, str | bytes) or not isinstance(items, Iterable) or hasattr(items, "columns"):
        raise InputError(f"items must be a list of names, such as ['a', 'b'] or range(5), not {items!r:.60}.")
    checked = [checked_name("An item", item) for item, _ in zip(items, range(MOST_ITEMS + 1), strict=False)]
    require_room(len(checked))
    if repeated := [name for name, count in Counter(map(name_of, checked)).items() if count > 1]:
        raise InputError(f"There are duplicate items: {listing(repeated)}. Give each its own name.")
    # A set's order differs between processes, and the same seed must ask the same questions.
    return sorted(checked, key=name_of) if isinstance(items, set | frozenset) else checked


def require_room(items: int) -> None:
    if items > MOST_ITEMS:
        raise InputError(f"An experiment takes at most {MOST_ITEMS:,} items. Split them, or use fit.")
