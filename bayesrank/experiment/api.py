"""A policy in front of real judges."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from bayesrank.arguments import real_number, whole_number
from bayesrank.errors import InputError
from bayesrank.experiment import changes, stored_policy
from bayesrank.experiment.answers import NoQuestionError, Question
from bayesrank.experiment.desk import Desk
from bayesrank.experiment.log import Log
from bayesrank.experiment.names import Item, judge_name
from bayesrank.policies.policy import Policy
from bayesrank.results import counted

if TYPE_CHECKING:
    import pandas as pd

    from bayesrank.experiment.running import Judge
    from bayesrank.experiment.status import Status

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
        policy: Policy,
        path: PathName | None = None,
        seed: int = 0,
        *,
        comparisons: Any = None,
        forbidden: Iterable[tuple[Item, Item]] = (),
        expiry: float = DEFAULT_EXPIRY,
    ) -> None:
        file = None if path is None else checked_path(path)
        steps = [
            partial(
                changes.settings, seed=whole_number("seed", seed), expiry=real_number("expiry", expiry, 0)
            ),
            partial(changes.set_policy, policy=policy),
            partial(changes.add, items=items),
            partial(changes.mark_pairs, kind="forbid", pairs=forbidden),
            *([] if comparisons is None else [partial(changes.collect, data=comparisons)]),
        ]
        # It is tried in memory first, so that a fault in the arguments leaves no file behind.
        self._desk = Desk(Log.create(None, []), [])
        self._inherited: list[int] = []
        changes.commit(self._desk, *steps)
        if file is not None:
            self._desk = Desk(Log.create(file, self._desk.log.after(0)), self._desk.own)
            self._desk.write(lambda: self._desk.ledger.summarise())

    @classmethod
    def open(cls, path: PathName, policy: Policy | None = None) -> Self:
        """Resume the experiment in a file. ``policy`` is needed only if it has rules of your own."""
        self = cls.__new__(cls)
        if policy is not None:
            stored_policy.describe(policy)
        self._desk = Desk(Log(checked_path(path)), stored_policy.own_parts(policy) if policy else [])
        stored = self.policy
        stored_policy.require_same(policy or stored, stored)
        self._inherited = [
            number for number in self._desk.ledger.open if number not in self._desk.ledger.held
        ]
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
        return self._desk.log.path

    @property
    def items(self) -> list[Item]:
        """The active ones. A rule of your own knows them by their positions here."""
        desk = self._desk
        return desk.read(lambda: [desk.ledger.items[code] for code in desk.ledger.active])

    @property
    def policy(self) -> Policy:
        return self._desk.read(lambda: stored_policy.rebuild(self._desk.ledger.policy, self._desk.own))

    @property
    def spent(self) -> int:
        """The answers that count against the budget."""
        return self._desk.read(lambda: self._desk.ledger.spent)

    @property
    def done(self) -> bool:
        """Whether the policy stops on the answers so far. A late answer or a change can undo that."""
        return bool(self._desk.read(self._desk.reason))

    @property
    def open_questions(self) -> list[Question]:
        return self._desk.read(self._desk.open_questions)

    def ask(self) -> Question:
        """The next question. Raises ``NoQuestionError`` where ``ask_batch`` would give none."""
        desk = self._desk
        for question in desk.ask(1):
            return question
        if reason := desk.read(desk.reason):
            raise NoQuestionError(
                f"The experiment is done ({reason}). To go on, use set_budget or set_policy."
            )
        # A loop that crashed between ask and tell must be able to finish when it is resumed.
        with desk.lock:
            while self._inherited:
                if (number := self._inherited.pop(0)) in desk.ledger.open:
                    return desk.read(desk.question, number)
        raise NoQuestionError(
            "Open questions take up the rest of the budget. Answer those in open_questions, or call expire()."
        )

    def ask_batch(self, count: int) -> list[Question]:
        """Up to so many questions: fewer as the budget runs out, and none when the experiment is done."""
        return self._desk.ask(whole_number("count", count, 0, MOST_BATCH))

    def tell(
        self,
        question: int | Question,
        winner: Item | None = None,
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
        if probability is not None:
            probability = real_number("probability", probability, 0, 1, "[]")
        answer = 0.5 if tie else winner if probability is None else probability
        return self._desk.write(self._desk.tell, question, answer, judge_name(judge), skip)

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
        desk, name = self._desk, judge_name(judge)
        return desk.write(lambda: sum(desk.tell(question, answer, name) for question, answer in pairs))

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
        Run(self._desk, judge, judge_name(name), *limits).to_the_end(progress)
        return self.result()

    def undo(self, question: int | Question | None = None, judge: str | None = None) -> Question:
        """Take back a question's answer: by default the latest, or that judge's. It may be told anew."""
        return self._desk.write(self._desk.undo, question, None if judge is None else judge_name(judge))

    def expire(self) -> None:
        """Let all open questions expire now."""
        self._desk.write(lambda: self._desk.expire(self._desk.ledger.open))

    def add(self, *items: Item) -> None:
        """Add new items, or bring retired ones back with their answers."""
        changes.commit(self._desk, partial(changes.add, items=items))

    def retire(self, *items: Item) -> None:
        """Stop asking about these items and ranking them. ``comparisons`` keeps their answers."""
        changes.commit(self._desk, partial(changes.retire, items=items))

    def forbid(self, *pairs: tuple[Item, Item]) -> None:
        changes.commit(self._desk, partial(changes.mark_pairs, kind="forbid", pairs=pairs))

    def allow(self, *pairs: tuple[Item, Item]) -> None:
        changes.commit(self._desk, partial(changes.mark_pairs, kind="allow", pairs=pairs))

    def leave_out(self, judge: str) -> None:
        """Set a judge's answers aside, past and future. They were paid for, so they still use the budget."""
        changes.commit(self._desk, partial(changes.leave_out, judge=judge))

    def bring_back(self, judge: str) -> None:
        changes.commit(self._desk, partial(changes.bring_back, judge=judge))

    def add_comparisons(self, data: Any, **reading: Any) -> None:
        """Take in comparisons collected elsewhere. The options are those of ``read_comparisons``."""
        changes.commit(self._desk, partial(changes.collect, data=data, **reading))

    def set_budget(self, budget: int | None) -> None:
        """Set the total number of answers. The policy's other stops stay."""
        changes.commit(self._desk, partial(changes.set_budget, budget=budget))

    def set_policy(self, policy: Policy) -> None:
        changes.commit(self._desk, partial(changes.set_policy, policy=policy))

    @property
    def comparisons(self) -> "pd.DataFrame":
        """The answers in the plain layout, without the undone and those of judges left out."""
        from bayesrank.experiment.tables import counted_comparisons, plain_layout

        return plain_layout(self._desk.read(lambda: counted_comparisons(self._desk.ledger)))

    @property
    def log(self) -> "pd.DataFrame":
        """Everything that has happened, a row an event."""
        from bayesrank.experiment.tables import history

        return self._desk.read(lambda: history(self._desk.ledger))

    def result(self) -> "Status":
        """The ranking and all else on where the experiment stands. Looking changes no later question."""
        from bayesrank.experiment.status import Status

        return self._desk.read(Status.of, self._desk)
