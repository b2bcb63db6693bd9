"""Put the questions to a judge that is a function, or an external program."""

import contextlib
import inspect
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from bayesrank.errors import BayesrankError, BayesrankWarning, InputError
from bayesrank.experiment import holders
from bayesrank.experiment.answers import ConflictError, Question, share_of
from bayesrank.experiment.desk import Desk
from bayesrank.numerics.parallel import progress_bar
from bayesrank.policies.state import NO_BUDGET
from bayesrank.results import counted

MOST_SKIPS_IN_A_ROW = 100
_FIRST_PAUSE, _LONGEST_PAUSE, _POLL = 0.1, 60.0, 0.1
Judge = Callable[[Any, Any], Any]


class JudgeError(BayesrankError):
    """A judge gave no answer."""


@contextlib.contextmanager
def holding(desk: Desk) -> Iterator[tuple[str, set[int]]]:
    """This process's mark, and a set for the questions that it takes. Unanswered ones go back on leaving."""
    taken: set[int] = set()
    try:
        yield holders.this_process(), taken
    finally:
        if taken:
            desk.write(desk.hold, sorted(taken), holders.NOBODY)


class Run:
    def __init__(self, desk: Desk, judge: Judge, name: str, concurrency: int, retries: int) -> None:
        if not callable(judge) or inspect.iscoroutinefunction(judge):
            raise InputError(f"judge must be a plain function of the left and the right item, not {judge!r}.")
        self.desk, self.judge, self.name = desk, judge, name
        self.concurrency, self.retries = concurrency, retries
        self._ending, self._skips = threading.Event(), 0

    def _consult(self, question: Question) -> float | None:
        tries = 0
        while True:
            try:
                return share_of(question, self.judge(question.left, question.right))
            except Exception as error:
                pause = min(_FIRST_PAUSE * 2 ** min(tries - 1, 16), _LONGEST_PAUSE) if tries else 0
                tries += 1
                if tries > self.retries or self._ending.wait(pause):
                    error.add_note(
                        f"The judge failed {counted(tries, 'time')} on {question}. All answers are kept."
                    )
                    raise

    def _settle(self, question: Question, taken: set[int]) -> None:
        """Tell from the judge's own thread, so that an answer is kept whatever ends the run meanwhile."""
        share = self._consult(question)
        try:
            self.desk.write(self.desk.tell, question.id, share, self.name, share is None)
        except ConflictError as error:
            warnings.warn(str(error), BayesrankWarning, stacklevel=1)
        taken.discard(question.id)
        self._skips = self._skips + 1 if share is None else 0
        if self._skips >= MOST_SKIPS_IN_A_ROW:
            raise JudgeError(f"The judge skipped {self._skips} questions in a row. Check it, and run again.")

    def _others_are_at_work(self, holder: str) -> bool:
        others = set(self.desk.ledger.held.values()) - {holder}
        return not self.desk.reason() and any(map(holders.is_at_work, others))

    def to_the_end(self, progress: bool) -> None:
        desk, calls = self.desk, set[Future[None]]()
        budget = desk.read(desk.driver).budget
        total = None if budget == NO_BUDGET else budget
        with (
            holding(desk) as (holder, taken),
            progress_bar(total=total, label="Judging", unit="answers", show=progress) as bar,
            ThreadPoolExecutor(self.concurrency) as pool,
        ):
            try:
                while True:
                    questions = desk.ask(self.concurrency - len(calls), holder)
                    taken.update(question.id for question in questions)
                    bar.update(desk.ledger.spent - bar.n)
                    if questions and self.concurrency == 1:
                        self._settle(questions[0], taken)  # on the caller's thread, which a judge may need
                    elif questions or calls:
                        calls.update(pool.submit(self._settle, question, taken) for question in questions)
                        finished, calls = wait(calls, return_when=FIRST_COMPLETED)
                        for call in finished:
                            call.result()
                    elif desk.read(self._others_are_at_work, holder):
                        self._ending.wait(_POLL)
                    elif not desk.read(lambda: desk.driver().room):
                        break
            finally:
                self._ending.set()
        if not desk.read(desk.reason):
            warnings.warn(
                f"The rest of the budget is taken up by {counted(len(desk.ledger.open), 'open question')} "
                "handed out elsewhere. Tell the answers, or expire the questions and run again.",
                BayesrankWarning,
                stacklevel=3,
            )
