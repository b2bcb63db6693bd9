"""Put the questions to a judge that is a function, or an external program."""

import inspect
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from bayesrank.errors import BayesrankError, BayesrankWarning, InputError
from bayesrank.experiment import holders, questions
from bayesrank.experiment.answers import Answer, ConflictError, Question, answer_of
from bayesrank.experiment.store import Store
from bayesrank.numerics.parallel import progress_bar
from bayesrank.policies.state import NO_BUDGET
from bayesrank.results import counted

MOST_SKIPS_IN_A_ROW = 100
_FIRST_PAUSE, _LONGEST_PAUSE, _POLL = 0.1, 60.0, 0.1
Judge = Callable[[Any, Any], Any]


class JudgeError(BayesrankError):
    """A judge gave no answer."""


def _others_are_at_work(store: Store) -> bool:
    others = set(store.ledger.held.values()) - {holders.this_process()}
    return not store.driver().reason and any(map(holders.is_at_work, others))


class Run:
    def __init__(self, store: Store, judge: Judge, name: str, concurrency: int, retries: int) -> None:
        if not callable(judge) or inspect.iscoroutinefunction(judge):
            raise InputError(f"judge must be a plain function of the left and the right item, not {judge!r}.")
        self.store, self.judge, self.name = store, judge, name
        self.concurrency, self.retries = concurrency, retries
        self._ending, self._skips = threading.Event(), 0

    def _consult(self, question: Question) -> Answer:
        tries = 0
        while True:
            try:
                return answer_of(question, self.judge(question.left, question.right))
            except Exception as error:
                pause = min(_FIRST_PAUSE * 2 ** min(tries - 1, 16), _LONGEST_PAUSE) if tries else 0
                tries += 1
                if tries > self.retries or self._ending.wait(pause):
                    error.add_note(
                        f"The judge failed {counted(tries, 'time')} on {question}. All answers are kept."
                    )
                    raise

    def _settle(self, question: Question) -> None:
        """Tell from the judge's own thread, so that an answer is kept whatever ends the run meanwhile."""
        answer = self._consult(question)
        try:
            self.store.write(questions.tell, question, answer, self.name)
        except ConflictError as error:
            warnings.warn(str(error), BayesrankWarning, stacklevel=1)
        self._skips = self._skips + 1 if answer.share is None else 0
        if self._skips >= MOST_SKIPS_IN_A_ROW:
            raise JudgeError(f"The judge skipped {self._skips} questions in a row. Check it, and run again.")

    def to_the_end(self, ask: Callable[[int], list[Question]], progress: bool) -> None:
        store, calls = self.store, set[Future[None]]()
        budget = store.read(Store.driver).budget
        total = None if budget == NO_BUDGET else budget
        with (
            progress_bar(total=total, label="Judging", unit="answers", show=progress) as bar,
            ThreadPoolExecutor(self.concurrency) as pool,
        ):
            try:
                while True:
                    asked = ask(self.concurrency - len(calls))
                    bar.update(store.ledger.spent - bar.n)
                    if asked and self.concurrency == 1:
                        self._settle(asked[0])  # on the caller's thread, which a judge may need
                    elif asked or calls:
                        calls.update(pool.submit(self._settle, question) for question in asked)
                        finished, calls = wait(calls, return_when=FIRST_COMPLETED)
                        for call in finished:
                            call.result()
                    elif store.read(_others_are_at_work):
                        self._ending.wait(_POLL)
                    elif not store.read(lambda store: store.driver().room):
                        break
            finally:
                self._ending.set()
        if not store.read(lambda store: store.driver().reason):
            warnings.warn(
                f"The rest of the budget is taken up by {counted(len(store.ledger.open), 'open question')} "
                "handed out elsewhere. Tell the answers, or expire the questions and run again.",
                BayesrankWarning,
                stacklevel=3,
            )
