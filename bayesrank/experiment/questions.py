"""Ask, answer and take back. Each function takes the store, inside a transaction."""

import time
from collections.abc import Iterable
from numbers import Integral
from typing import Any

from bayesrank.errors import InputError
from bayesrank.experiment import holders
from bayesrank.experiment.answers import Answer, ConflictError, Question, answer_of, in_words
from bayesrank.experiment.ledger import Open
from bayesrank.experiment.log import Event, ties_detail, ties_in
from bayesrank.experiment.store import Store


def _shown(store: Store, number: int, pair: Open | Event) -> Question:
    return Question(number, store.ledger.items[pair.left], store.ledger.items[pair.right])


def _number(store: Store, question: Any) -> int:
    number, asked = question.id if isinstance(question, Question) else question, store.ledger.asked
    if isinstance(number, str) and number.strip().isdecimal() and len(number) < 20:
        number = int(number)
    whole = type(number) is int or (isinstance(number, Integral) and not isinstance(number, bool))
    if not (whole and 1 <= number <= asked):
        known = f"from 1 to {asked}" if asked else "once one has been asked"
        raise InputError(f"There is no question {number!r:.40}. Give a question's id, {known}.")
    return int(number)


def find(store: Store, question: Any) -> Question:
    number = _number(store, question)
    return _shown(store, number, store.ledger.open.get(number) or store.log.about(number)[0])


def still_open(store: Store) -> list[Question]:
    oldest = time.time() - store.ledger.expiry
    return [_shown(store, n, entry) for n, entry in sorted(store.ledger.open.items()) if entry.since > oldest]


def ask(store: Store, count: int, holder: str = "") -> list[Question]:
    """Questions whose holder has gone come first."""
    ledger, now, questions = store.ledger, time.time(), []
    if ledger.held and not store.driver().reason:
        gone = {one for one in set(ledger.held.values()) - {holder} if holders.is_at_work(one) is False}
        abandoned = sorted(number for number, one in ledger.held.items() if one in gone)[:count]
        mark(store, "hold", abandoned, holder)
        questions = [_shown(store, number, ledger.open[number]) for number in abandoned]
    while ledger.open and ledger.open[oldest := next(iter(ledger.open))].since + ledger.expiry <= now:
        mark(store, "expire", [oldest])
    driver = store.driver()
    store.stepped = None  # until each choice is in the log, so that an interruption discards it
    for _ in range(min(count - len(questions), driver.room)):
        left, right, swapped = driver.choose()
        store.append(Event("ask", now, ledger.asked + 1, left, right, 0.0, 0.0, "", int(swapped), holder))
        questions.append(Question(ledger.asked, ledger.items[left], ledger.items[right]))
    store.stepped = driver
    return questions


def mark(store: Store, kind: str, numbers: Iterable[int], holder: str = "") -> None:
    """Log a "hold" or an "expire" for those that are open."""
    for number in list(numbers):
        if entry := store.ledger.open.get(number):
            store.append(Event(kind, time.time(), number, entry.left, entry.right, detail=holder))


def _answer_in(history: list[Event]) -> Event | None:
    latest = next((event for event in reversed(history) if event.kind in ("answer", "undo")), None)
    return latest if latest and latest.kind == "answer" else None


def tell(store: Store, question: Any, answer: Any, judge: str) -> bool:
    """Whether the answer is new. An answer after a skip counts, since a skip states no opinion."""
    number = _number(store, question)
    entry = store.ledger.open.get(number)
    history = [] if entry else store.log.about(number)
    asked = entry or history[0]
    shown = _shown(store, number, asked)
    share, is_tie = answer_of(shown, answer)
    if share is None and any(event.kind == "skip" for event in history):
        return False
    if history and (told := _answer_in(history)):
        if told.share == share and (judge == told.judge or "" in (judge, told.judge)):
            return False
        by = f" from {told.judge!r}" if told.judge else ""
        said = in_words(shown, Answer(told.share, bool(ties_in(told.share, told.detail))))
        raise ConflictError(
            f"Question {number} already has an answer{by}: {said}. Undo that first to replace it."
        )
    kind, weight, share = ("skip", 0.0, 0.0) if share is None else ("answer", 1.0, share)
    detail = ties_detail(share, is_tie)
    store.append(Event(kind, time.time(), number, asked.left, asked.right, share, weight, judge, 0, detail))
    return True


def undo(store: Store, question: Any, judge: str | None) -> Question:
    whose = f" from {judge!r}" if judge else ""
    if question is None and (question := store.log.last_answered(store.ledger.position, judge)) is None:
        raise InputError(f"There is no answer{whose} to undo.")
    told = _answer_in(store.log.about(number := _number(store, question)))
    if told is None or judge not in (None, told.judge):
        raise InputError(f"Question {number} has no answer{whose} to undo.")
    store.append(told._replace(kind="undo", time=time.time()))
    return _shown(store, number, told)
