"""Put the questions to a judge that is a function, or an external program."""

import contextlib
import inspect
import shutil
import subprocess
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from bayesrank.arguments import real_number
from bayesrank.errors import BayesrankError, BayesrankWarning, InputError
from bayesrank.experiment import holders
from bayesrank.experiment.answers import ConflictError, Question, read_answer, share_of
from bayesrank.experiment.desk import Desk
from bayesrank.experiment.names import Item
from bayesrank.numerics.parallel import progress_bar
from bayesrank.policies.state import NO_BUDGET
from bayesrank.results import counted, listing, printable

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


def require_no_dashes(items: Iterable[Item]) -> None:
    """Adding -- unasked would shift the arguments of a program that reads them by position."""
    if dashed := [name for name in map(str, items) if name.startswith("-")]:
        raise InputError(
            f"The program could take {listing(dashed)} for an option. If it has options, end its arguments "
            "with --. If it has none, give --allow-dashes."
        )


def program_judge(command: Sequence[str], timeout: float, guarded: bool) -> Judge:
    """The program gets the two items as its last arguments, and prints its answer as its last line."""
    real_number("timeout", timeout, 0)
    if shutil.which(command[0]) is None:
        raise InputError(f"There is no program {command[0]!r}. Give it and its arguments as separate words.")

    def judge(left: Item, right: Item) -> str | float:
        if guarded:
            require_no_dashes((left, right))  # an item may be added during the run
        call = [*command, str(left), str(right)]
        about = f"The judge {command[0]!r}, on {left!r:.60} and {right!r:.60},"
        try:
            ended = subprocess.run(
                call,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=timeout,
                text=True,
                errors="replace",
            )
        except subprocess.TimeoutExpired:
            raise JudgeError(f"{about} took over {timeout:g} s. Raise --timeout.") from None
        except OSError as error:
            raise JudgeError(
                f"{about} cannot be started: {error.strerror}. If it is a script, name its interpreter first."
            ) from None
        if ended.returncode:
            said = "\n".join(map(printable, ended.stderr[-2000:].splitlines()))
            raise JudgeError(f"{about} ended with status {ended.returncode}. All answers are kept.\n{said}")
        line = ended.stdout.strip().rpartition("\n")[2]
        try:
            return read_answer(Question(0, left, right), line)
        except InputError:
            raise JudgeError(
                f"{about} printed {line!r:.80}, which is no clear answer. Make its last line left, right, "
                "tie, skip, the winner's name, or a probability such as 0.7 or 1.0 that left wins."
            ) from None

    return judge
