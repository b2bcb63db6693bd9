"""Transactions on one experiment. Each starts by catching up with what other processes have logged."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeVar

from bayesrank.errors import InputError
from bayesrank.experiment import holders
from bayesrank.experiment.answers import ConflictError, Question, in_words, share_of
from bayesrank.experiment.ledger import Ledger
from bayesrank.experiment.log import Event, Log

if TYPE_CHECKING:
    from bayesrank.experiment.driver import Driver

Value = TypeVar("Value")


class Desk:
    """All other methods are called through ``read`` or ``write``.

    Work changes the ledger as it goes. If it then fails, the ledger is dropped and built again from the file.
    """

    ledger: Ledger

    def __init__(self, log: Log, own: Sequence[Any]) -> None:
        self.log, self.own = log, own
        self.lock = threading.RLock()
        self._driver: Driver | None = None
        self._stale, self._stepping, self._shared = True, False, log.path is not None
        if self._shared:
            with _FORKING:
                _DESKS.add(self)

    def read(self, work: Callable[..., Value], *arguments: Any) -> Value:
        with self.lock:
            try:
                self._catch_up()
                return work(*arguments)
            except sqlite3.Error as error:
                raise self.log.explain(error) from error

    def write(self, work: Callable[..., Value], *arguments: Any) -> Value:
        """All of the work is on disk when this returns, and none of it if this raises."""
        with self.lock:
            log, before = self.log, -1
            try:
                log.begin()
                self._catch_up()
                before = self.ledger.position
                value = work(*arguments)
                if self.ledger.summary_is_due:
                    self.ledger.summarise()
                log.commit()
                return value
            except BaseException as error:
                self._stale |= before >= 0 and self.ledger.position != before
                log.roll_back()
                if isinstance(error, sqlite3.Error):
                    raise log.explain(error) from error
                raise

    def _catch_up(self) -> None:
        # A user's rule may read the experiment, and must not move the ledger under the driver.
        if (self._stale or self._shared) and not self._stepping:
            afresh, self._stale = self._stale, True
            try:
                if afresh:
                    self.ledger = Ledger(self.log)
                for event in self.log.after(self.ledger.position):
                    self.ledger.apply(event)
            except InputError:
                raise
            except (LookupError, TypeError, ValueError, EOFError) as error:
                raise self.log.explain(error) from error
            self._stale = False

    def append(self, *events: Event) -> None:
        self._stale = True
        self.log.append(events)
        for event in events:
            self.ledger.apply(event)
        self._stale = False

    def driver(self) -> "Driver":
        """Up to date. If this is interrupted, neither the driver nor the ledger is used again."""
        driver, self._stepping = self._driver, True
        try:
            if driver is None or driver.epoch is not self.ledger.epoch:
                from bayesrank.experiment.driver import Driver

                driver = self._driver = Driver(self.ledger, self.own)
            driver.catch_up()
        except BaseException:
            self._stale = True
            raise
        finally:
            self._stepping = False
        return driver

    def reason(self) -> str:
        return self.driver().reason

    def shown(self, number: int, left: int, right: int, *_: Any) -> Question:
        return Question(number, self.ledger.items[left], self.ledger.items[right])

    def open_questions(self) -> list[Question]:
        oldest = time.time() - self.ledger.expiry
        return [
            self.shown(n, *entry) for n, entry in sorted(self.ledger.open.items()) if entry.since > oldest
        ]

    def ask(self, count: int, holder: str = "") -> list[Question]:
        if self._shared:
            self.read(self.driver)  # compile and replay before others have to wait for it
        return self.write(self._ask, count, holder)

    def _ask(self, count: int, holder: str) -> list[Question]:
        ledger, now, questions = self.ledger, time.time(), []
        if ledger.held and not self.reason():
            gone = {one for one in set(ledger.held.values()) - {holder} if holders.is_at_work(one) is False}
            abandoned = sorted(number for number, one in ledger.held.items() if one in gone)[:count]
            self.hold(abandoned, holder)
            questions = [self.shown(number, *ledger.open[number]) for number in abandoned]
        while ledger.open and ledger.open[oldest := next(iter(ledger.open))].since + ledger.expiry <= now:
            self.expire([oldest])
        driver = self.driver()
        self._driver = None
        for _ in range(min(count - len(questions), driver.room)):
            left, right, swapped = driver.choose()
            self.append(Event("ask", now, ledger.asked + 1, left, right, 0.0, 0.0, "", int(swapped), holder))
            questions.append(Question(ledger.asked, ledger.items[left], ledger.items[right]))
        self._driver = driver
        return questions

    def hold(self, numbers: Iterable[int], holder: str) -> None:
        self._on_open_questions("hold", numbers, holder)

    def expire(self, numbers: Iterable[int]) -> None:
        self._on_open_questions("expire", numbers, "")

    def _on_open_questions(self, kind: str, numbers: Iterable[int], detail: str) -> None:
        for number in list(numbers):
            if entry := self.ledger.open.get(number):
                self.append(Event(kind, time.time(), number, entry.left, entry.right, detail=detail))

    def number(self, question: Any) -> int:
        number = question.id if isinstance(question, Question) else question
        if isinstance(number, str) and number.strip().isdecimal() and len(number) < 20:
            number = int(number)
        whole = type(number) is int or (isinstance(number, Integral) and not isinstance(number, bool))
        if not (whole and 1 <= number <= self.ledger.asked):
            known = f"from 1 to {self.ledger.asked}" if self.ledger.asked else "once one has been asked"
            raise InputError(f"There is no question {number!r:.40}. Give a question's id, {known}.")
        return int(number)

    def question(self, question: Any) -> Question:
        number = self.number(question)
        entry = self.ledger.open.get(number) or self.log.about(number)[0]
        return self.shown(number, entry.left, entry.right)

    def _answer_in(self, history: list[Event]) -> Event | None:
        latest = next((event for event in reversed(history) if event.kind in ("answer", "undo")), None)
        return latest if latest and latest.kind == "answer" else None

    def tell(self, question: Any, answer: Any, judge: str, skip: bool = False) -> bool:
        """Whether the answer is new. An answer after a skip counts, since a skip states no opinion."""
        number = self.number(question)
        entry = self.ledger.open.get(number)
        history = [] if entry else self.log.about(number)
        asked = entry or history[0]
        shown = self.shown(number, asked.left, asked.right)
        share = None if skip else share_of(shown, answer)
        if share is None and any(event.kind == "skip" for event in history):
            return False
        if history and (told := self._answer_in(history)):
            if told.share == share and (judge == told.judge or "" in (judge, told.judge)):
                return False
            by = f" from {told.judge!r}" if told.judge else ""
            raise ConflictError(
                f"Question {number} already has an answer{by}: {in_words(shown, told.share)}. "
                "Undo that first to replace it."
            )
        kind, weight = ("skip", 0.0) if share is None else ("answer", 1.0)
        self.append(Event(kind, time.time(), number, asked.left, asked.right, share or 0.0, weight, judge))
        return True

    def undo(self, question: Any, judge: str | None) -> Question:
        if question is None and (question := self.log.last_answered(self.ledger.position, judge)) is None:
            raise InputError(f"There is no answer{f' from {judge!r}' if judge else ''} to undo.")
        told = self._answer_in(self.log.about(number := self.number(question)))
        if told is None or judge not in (None, told.judge):
            raise InputError(f"Question {number} has no answer{f' from {judge!r}' if judge else ''} to undo.")
        self.append(told._replace(kind="undo", time=time.time()))
        return self.shown(number, told.left, told.right)


# A fork waits for other threads' transactions, whose locks and connections the child could not use or free.
_DESKS: "weakref.WeakSet[Desk]" = weakref.WeakSet()
_FORKING = threading.RLock()
_paused: list[Desk] = []


def _before_fork() -> None:
    _FORKING.acquire()
    for desk in list(_DESKS):
        desk.lock.acquire()
        _paused.append(desk)


def _after_fork() -> None:
    while _paused:
        _paused.pop().lock.release()
    _FORKING.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
