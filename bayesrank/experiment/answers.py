"""Questions, and the forms that an answer takes."""

import re
from numbers import Integral, Real
from typing import Any, NamedTuple

from bayesrank.arguments import real_number
from bayesrank.data.words import LEFT, RIGHT, TIE, VERDICTS, loose_name
from bayesrank.errors import BayesrankError, InputError
from bayesrank.experiment.names import Item, name_of

_DECIMAL = re.compile(r"\d?[.,]\d+(e-\d+)?|\de-\d+")


class Question(NamedTuple):
    id: int
    left: Item
    right: Item


class Answer(NamedTuple):
    """An answer once it is read: the left item's share, or None for a skip."""

    share: float | None
    is_tie: bool = False


WORDS = {word: Answer(share, share == TIE) for word, share in VERDICTS.items()}


class NoQuestionError(BayesrankError):
    """The experiment is done, or open questions take up the rest of its budget."""


class ConflictError(InputError):
    """The question already has another answer."""


def answer_of(question: Question, answer: Any) -> Answer:
    """From Python: the winning item, a word, or the chance that left wins. An item's name beats a word."""
    if answer is question.left or answer is question.right:
        return WORDS["left" if answer is question.left else "right"]
    if isinstance(answer, Answer):
        return answer
    if isinstance(answer, Real) and not isinstance(answer, Integral):
        return Answer(real_number("A probability", answer, 0, 1, "[]"))
    name, left, right = map(name_of, (answer, question.left, question.right))
    if answer is not None and not isinstance(answer, bool):
        if name in (left, right):
            return WORDS["left" if name == left else "right"]
        if name.casefold() in WORDS:
            return WORDS[name.casefold()]
    raise InputError(
        f"{answer!r:.80} is no answer to question {question.id}, on {left!r:.60} and {right!r:.60}. "
        "Give one of the two, or left, right, tie, skip, or a probability such as 0.7 that left wins."
    )


def read_answer(question: Question, text: str) -> Answer:
    """Text from a person or a program.

    A bare 0 or 1 is refused unless it names an item, since it could be a position as well as a probability.
    """
    text = text.strip()
    sides = {name_of(question.left): LEFT, name_of(question.right): RIGHT}
    word = loose_name(text)
    if text in sides:
        if VERDICTS.get(word, sides[text]) != sides[text]:
            raise InputError(
                f"{text!r} could be an item's name or a verdict in question {question.id}. "
                "Write 1.0 if the left item wins, 0.0 if the right one does, or 0.5 for half each."
            )
        return Answer(sides[text])
    alike = [share for name, share in sides.items() if loose_name(name) == word]
    if len(alike) == 1 and word and word not in WORDS:
        return Answer(alike[0])
    return answer_of(question, float(text.replace(",", ".")) if _DECIMAL.fullmatch(text.lower()) else text)


def in_words(question: Question, answer: Answer) -> str:
    if answer.share in (LEFT, RIGHT):
        return f"{question.left if answer.share else question.right!r:.60} wins"
    return "a tie" if answer.is_tie else f"probability {answer.share:g}"
