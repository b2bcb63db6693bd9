"""A policy in front of real judges: the one service that Python and the command line call."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from bayesrank.arguments import real_number, whole_number
from bayesrank.errors import InputError
from bayesrank.experiment import holders, questions
from bayesrank.experiment.answers import WORDS, Answer, NoQuestionError, Question
from bayesrank.experiment.log import Event, Log
from bayesrank.experiment.names import Item, judge_name
from bayesrank.experiment.store import Store
from bayesrank.results import counted

if TYPE_CHECKING:
    import pandas as pd

    from bayesrank.experiment.running import Judge
    from bayesrank.experiment.status import Status
    from bayesrank.policies.policy import Policy

MOST_BATCH = 100_000
DEFAULT_EXPIRY = 86_400.0
PathName = str | os.PathLike[str]


def checked_path(path: PathName) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be the name of a file, not {path!r}.")
    return Path(path).expanduser().absolute()


class Experiment:
    """Ask a policy's questions, and tell it the answers. Threads may share it, and processes its file.

    With a ``path`` everything is kept in that new file; ``Experiment.open`` resumes it. ``comparisons``, in
    any form that ``fit`` reads, are a head start that costs no budget. ``forbidden`` pairs are never asked.
    A question that is open for ``expiry`` seconds gives its place in the budget back.
    """

    def __init__(
        self,
        items: Iterable[Item],
        policy: "Policy",
        path: PathName | None = None,
        seed: int = 0,
        *,
        comparisons: Any = None,
        forbidden: Iterable[tuple[Item, Item]] = (),
        expiry: float = DEFAULT_EXPIRY,
    ) -> None:
        file = None if path is None else checked_path(path)
        settings = {"seed": whole_number("seed", seed), "expiry": real_number("expiry", expiry, 0)}
        first = Event("settings", time.time(), detail=json.dumps(settings))
        # It is tried in memory first, so that a fault in the arguments leaves no file behind.
        self._store = Store(Log.create(None, [first]), [])
        self._inherited: list[int] = []
        collected = {} if comparisons is None else {"comparisons": comparisons}
        self.change(policy=policy, add=items, forbid=forbidden, **collected)
        if file is not None:
            self._store = Store(Log.create(file, self._store.log.after(0)), self._store.own)
            self._store.write(lambda store: store.ledger.summarise())

    @classmethod
    def open(cls, path: PathName, policy: "Policy | None" = None, *, check: bool = True) -> Self:
        """Resume the experiment in a file. ``policy`` is needed only if it has rules of your own.

        Without ``check`` it is missed only once it has to run, so telling, undoing and exporting still work.
        """
        self = cls.__new__(cls)
        self._store = store = Store(Log(checked_path(path)), [])
        self._inherited = store.read(lambda _: [n for n in store.ledger.open if n not in store.ledger.held])
        if check or policy is not None:
            from bayesrank.experiment.stored_policy import matching_own_parts

            store.own = matching_own_parts(policy, store.ledger.policy)
        return self

    def close(self) -> None:
        """There is nothing to let go of: the file is open only during a call."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        items, where = counted(len(self.items), "item"), self.path or "memory"
        return f"<Experiment of {items} and {counted(self.spent, 'answer')}, in {where}>"

    @property
    def path(self) -> Path | None:
        return self._store.log.path

    @property
    def items(self) -> list[Item]:
        """The active ones. A rule of your own knows them by their positions here."""
        return self._store.read(lambda store: [store.ledger.items[code] for code in store.ledger.active])

    @property
    def all_items(self) -> list[Item]:
        """The retired ones too, in order of arrival."""
        return self._store.read(lambda store: list(store.ledger.items))

    @property
    def policy(self) -> "Policy":
        from bayesrank.experiment.stored_policy import rebuild

        return self._store.read(lambda store: rebuild(store.ledger.policy, store.own))

    @property
    def spent(self) -> int:
        """The answers that count against the budget."""
        return self._store.read(lambda store: store.ledger.spent)

    @property
    def reason(self) -> str:
        """Why the policy stops on the answers so far. It is empty while the experiment goes on."""
        return self._store.read(lambda store: store.driver().reason)

    @property
    def done(self) -> bool:
        """Whether the policy stops on the answers so far. A late answer or a change can undo that."""
        return bool(self.reason)

    @property
    def open_questions(self) -> list[Question]:
        return self._store.read(questions.still_open)

    def question(self, number: int | str) -> Question:
        """The question that was asked under this id."""
        return self._store.read(questions.find, number)

    def _ask(self, work: Callable[..., list[Question]], count: int) -> list[Question]:
        if self._store.log.path:
            self._store.read(Store.driver)  # compile and replay before others have to wait for it
        return self._store.write(work, count)

    def ask(self) -> Question:
        """The next question. Raises ``NoQuestionError`` where ``ask_batch`` would give none."""
        for question in self._ask(questions.ask, 1):
            return question
        if reason := self.reason:
            raise NoQuestionError(
                f"The experiment is done ({reason}). To go on, use set_budget or set_policy."
            )
        # A loop that crashed between ask and tell must be able to finish when it is resumed.
        with self._store.lock:
            while self._inherited:
                if (number := self._inherited.pop(0)) in self._store.ledger.open:
                    return self.question(number)
        raise NoQuestionError(
            "Open questions take up the rest of the budget. Answer those in open_questions, or call expire()."
        )

    def ask_batch(self, count: int) -> list[Question]:
        """Up to so many questions: fewer as the budget runs out, and none when the experiment is done."""
        return self._ask(questions.ask, whole_number("count", count, 0, MOST_BATCH))

    @contextlib.contextmanager
    def holding(self) -> Iterator[Callable[[int], list[Question]]]:
        """An ``ask_batch`` whose unanswered questions are asked again once this is left, or crashes."""
        holder, held = holders.this_process(), set[int]()

        def take(store: Store, count: int) -> list[Question]:
            held.intersection_update(store.ledger.held)
            asked = questions.ask(store, count, holder)
            held.update(question.id for question in asked)
            return asked

        try:
            yield lambda count: self._ask(take, count)
        finally:
            if held:
                self._store.write(questions.mark, "hold", sorted(held), holders.NOBODY)

    def tell(
        self,
        question: int | Question,
        winner: Item | Answer | None = None,
        *,
        tie: bool = False,
        probability: float | None = None,
        skip: bool = False,
        judge: str | None = None,
    ) -> bool:
        """Keep an answer, and return whether it is new. One that comes after expiry or the stop counts too.

        Give one of: the ``winner`` (the item, or "left", "right", "tie" or "skip"), ``tie``, the
        ``probability`` that the left item wins, or ``skip``.
        """
        if (winner is not None) + bool(tie) + (probability is not None) + bool(skip) != 1:
            raise InputError("Give exactly one of winner, tie=True, probability and skip=True.")
        if isinstance(winner, float):
            raise InputError(f"winner must be an item, not {winner!r}. For a chance, use probability.")
        answer = WORDS["tie"] if tie else WORDS["skip"] if skip else winner
        if probability is not None:
            answer = Answer(real_number("probability", probability, 0, 1, "[]"))
        return self._store.write(questions.tell, question, answer, judge_name(judge))

    def tell_batch(
        self, answers: Mapping[Any, Any] | Iterable[tuple[Any, Any]], judge: str | None = None
    ) -> int:
        """Keep all the (question, answer) pairs or none, and return how many are new.

        An answer is a winner as in ``tell``, or a float: the probability that the left item wins.
        """
        try:
            pairs = [
                (one, two) for one, two in (answers.items() if isinstance(answers, Mapping) else answers)
            ]
        except (TypeError, ValueError) as error:
            raise InputError("answers must be (question, answer) pairs, or a dictionary of them.") from error
        name = judge_name(judge)
        return self._store.write(lambda store: sum(questions.tell(store, *pair, name) for pair in pairs))

    def tell_sheet(self, path: PathName, judge: str | None = None, **reading: Any) -> dict[str, int]:
        """Keep all the answers in a file or none, and count its rows that were new, repeated and blank."""
        from bayesrank.experiment.sheets import tell_sheet

        return tell_sheet(self._store, Path(path), judge_name(judge), **reading)

    def run(
        self,
        judge: "Judge",
        concurrency: int = 1,
        *,
        name: str | None = None,
        retries: int = 6,
        progress: bool = True,
    ) -> "Status":
        """Call ``judge(left, right)`` until the policy stops. It returns an answer as in ``tell_batch``.

        A call that raises, or returns anything else, is repeated after growing pauses. When the ``retries``
        are used up its error ends the run, once the calls in flight are in. Calling again resumes.
        """
        from bayesrank.experiment.running import Run

        limits = whole_number("concurrency", concurrency, 1, 1024), whole_number("retries", retries)
        with self.holding() as ask:
            Run(self._store, judge, judge_name(name), *limits).to_the_end(ask, progress)
        return self.result()

    def undo(self, question: int | str | Question | None = None, judge: str | None = None) -> Question:
        """Take back a question's answer: by default the latest, or that judge's. It may be told anew."""
        return self._store.write(questions.undo, question, None if judge is None else judge_name(judge))

    def expire(self) -> None:
        """Let all open questions expire now."""
        self._store.write(lambda store: questions.mark(store, "expire", store.ledger.open))

    def change(self, **changes: Any) -> None:
        """Make several changes in the order given: all of them, or none.

        ``add`` and ``retire`` take lists of items, ``forbid`` and ``allow`` of pairs, and ``leave_out`` and
        ``bring_back`` of judges. The others are ``comparisons``, ``policy``, ``expire=True``, and ``budget``
        or ``only_budget``, which drops the other stops.
        """
        from bayesrank.experiment.changes import commit

        commit(self._store, changes)

    def add(self, *items: Item) -> None:
        """Add new items, or bring retired ones back with their answers."""
        self.change(add=items)

    def retire(self, *items: Item) -> None:
        """Stop asking about these items and ranking them. ``comparisons`` keeps their answers."""
        self.change(retire=items)

    def forbid(self, *pairs: tuple[Item, Item]) -> None:
        self.change(forbid=pairs)

    def allow(self, *pairs: tuple[Item, Item]) -> None:
        self.change(allow=pairs)

    def leave_out(self, judge: str) -> None:
        """Set a judge's answers aside, past and future. They were paid for, so they still use the budget."""
        self.change(leave_out=[judge])

    def bring_back(self, judge: str) -> None:
        self.change(bring_back=[judge])

    def add_comparisons(self, data: Any, **reading: Any) -> None:
        """Take in comparisons collected elsewhere. The options are those of ``read_comparisons``."""
        from bayesrank.data.reading import read_comparisons

        self.change(comparisons=read_comparisons(data, **reading))

    def set_budget(self, budget: int | None) -> None:
        """Set the total number of answers. The policy's other stops stay."""
        self.change(budget=budget)

    def set_policy(self, policy: "Policy") -> None:
        self.change(policy=policy)

    @property
    def comparisons(self) -> "pd.DataFrame":
        """The answers in the plain layout, without the undone and those of judges left out."""
        from bayesrank.experiment.tables import counted_comparisons, plain_layout

        return plain_layout(self._store.read(counted_comparisons))

    @property
    def log(self) -> "pd.DataFrame":
        """Everything that has happened, a row an event."""
        from bayesrank.experiment.tables import history

        return self._store.read(history)

    def result(self) -> "Status":
        """The ranking and all else on where the experiment stands. Looking changes no later question."""
        from bayesrank.experiment.status import Status

        return self._store.read(Status.of)
