"""Questions, and the forms that an answer takes. Inside, an answer is the left item's share, or None."""

import re
from numbers import Integral, Real
from typing import Any, NamedTuple

from bayesrank.arguments import real_number
from bayesrank.errors import BayesrankError, InputError
from bayesrank.experiment.names import Item, loosely, name_of

_WORDS = {"left": 1.0, "right": 0.0, "tie": 0.5, "draw": 0.5, "skip": None}
_DECIMAL = re.compile(r"\d?[.,]\d+(e-\d+)?|\de-\d+")


class Question(NamedTuple):
    id: int
    left: Item
    right: Item


class NoQuestionError(BayesrankError):
    """The experiment is done, or open questions take up the rest of its budget."""


class ConflictError(InputError):
    """The question already has another answer."""


def share_of(question: Question, answer: Any) -> float | None:
    """From Python: the winning item, a word, or the chance that left wins. An item's name beats a word."""
    if answer is question.left or answer is question.right:
        return float(answer is question.left)
    if isinstance(answer, Real) and not isinstance(answer, Integral):
        return real_number("A probability", answer, 0, 1, "[]")
    name, left, right = map(name_of, (answer, question.left, question.right))
    if answer is not None and not isinstance(answer, bool):
        if name in (left, right):
            return float(name == left)
        if name.casefold() in _WORDS:
            return _WORDS[name.casefold()]
    raise InputError(
        f"{answer!r:.80} is no answer to question {question.id}, on {left!r:.60} and {right!r:.60}. "
        "Give one of the two, or left, right, tie, skip, or a probability such as 0.7 that left wins."
    )


def read_answer(question: Question, text: str) -> str | float:
    """Text from a person or a program, in a form that ``share_of`` cannot mistake.

    A bare 0 or 1 is refused unless it names an item, since it could be a position as well as a probability.
    """
    text = text.strip()
    sides = {name_of(question.left): 1.0, name_of(question.right): 0.0}
    word = loosely(text)
    if text in sides:
        if _WORDS.get(word, sides[text]) != sides[text]:
            raise InputError(
                f"{text!r} could be an item's name or a verdict in question {question.id}. "
                "Write 1.0 if the left item wins, 0.0 if the right one does, or 0.5 for a tie."
            )
        return sides[text]
    if len(alike := [share for name, share in sides.items() if loosely(name) == word]) == 1:
        text = text if word in _WORDS else str(alike[0])
    share = share_of(question, float(text.replace(",", ".")) if _DECIMAL.fullmatch(text.lower()) else text)
    return text if share is None else share


def in_words(question: Question, share: float) -> str:
    words = {1.0: f"{question.left!r:.60} wins", 0.0: f"{question.right!r:.60} wins", 0.5: "a tie"}
    return words.get(share, f"probability {share:g}")
