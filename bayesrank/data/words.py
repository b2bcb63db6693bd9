"""The words for outcomes, and what is left of a name once its spelling is set aside."""

import functools
import re
import unicodedata

LEFT, TIE, RIGHT = 1.0, 0.5, 0.0
#: Our own words, each with the left item's share. Files may also use those below.
VERDICTS = {"left": LEFT, "right": RIGHT, "tie": TIE, "draw": TIE, "skip": None}


def loose_name(name: str) -> str:
    """What is left of an item's name without case, spacing, a full stop and the coding of accents."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


@functools.lru_cache(maxsize=256)
def word_key(outcome: str) -> str:
    """What is left of an outcome without case, spaces, brackets and underscores."""
    return re.sub(r"[\s_()\[\]]", "", loose_name(outcome))


def _words(left: str = "", right: str = "", tie: str = "") -> dict[str, float]:
    groups = ((left, LEFT), (right, RIGHT), (tie, TIE))
    return {word_key(word): share for words, share in groups for word in words.split()}


SIDES = {word: share for word, share in VERDICTS.items() if share is not None} | _words(
    "first 1-0",
    "second 0-1",
    "tied drawn equal tiebothbad bothbad tiebothgood bothgood a=b b=a = 1/2-1/2 ½-½",
)
TIES = {word: share for word, share in SIDES.items() if share == TIE}
LETTERS = _words("a modela a>b a>>b b<a b<<a", "b modelb b>a b>>a a<b a<<b")
# Here A is the away side, so the letters of the other layouts are unknown.
VENUES = _words("h home homewin", "a away awaywin", "d")
SIDE_WORDS = {*SIDES, *LETTERS, *VENUES, "0", "1", "2"}
