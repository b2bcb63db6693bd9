"""What the log adds up to. No kernel runs here, so an answer can be told without loading any."""

import io
import json
from typing import Any, NamedTuple

import numpy as np

from bayesrank.data.words import loose_name
from bayesrank.errors import InputError
from bayesrank.experiment.coverage import Coverage
from bayesrank.experiment.log import NARROWED, NO_CONTEXT, Event, Log, facts_in
from bayesrank.experiment.names import Item, name_of
from bayesrank.experiment.repeats import share_weight

SUMMARY_LAYOUT = 4
_LEAST_REST = 10
_BLIND = ("uniform", "round-robin")  # the selection rules that ignore the answers
_FACTS = (
    *("position", "seed", "expiry", "policy", "items", "retired", "forbidden", "left_out"),
    *("asked", "spent", "skips", "resting", "open", "held", "steps", "adaptive"),
    *("contexts", "repeats", "barred", "judges", "consistent", "fixed"),
    *("folded", "rounds", "choosing", "collected_adaptively"),
    *("shares", "narrowed", "shares_at_fold", "narrowed_at_fold"),
)


class Open(NamedTuple):
    left: int
    right: int
    since: float
    judge: str  # whom it was given to, if anyone
    context: int


class Step(NamedTuple):
    """What the policy has to be told about a pair. The end of a round has none, and ``left`` is negative."""

    position: int
    left: int
    right: int
    opened: int  # the change in the pair's open questions
    share: float | None = None  # the left item's, if there is an answer
    narrowed: bool = False  # whether a question had to be chosen among fewer pairs


class Ledger:
    """``wins`` holds the counts at the point where the policy last started afresh, and ``steps`` all since.

    ``epoch`` is a new object after each change that the policy cannot take as a step.
    """

    def __init__(self, log: Log) -> None:
        self.log, self.epoch = log, object()
        self.position = self.seed = self.asked = self.spent = self.skips = 0
        self.expiry = 0.0
        self.adaptive = False  # whether any pair was chosen by earlier answers
        self.policy: dict[str, Any] = {}
        self.items: list[Item] = []
        self.contexts: list[Item] = []
        self.repeats = True
        self.barred: dict[str, list[int]] = {}  # by the judge's loose name
        self.judges: dict[str, int] = {}  # the answers spent when each last gave one
        self.consistent: list[str] = []  # the judges whose repeats keep agreeing
        self.fixed: list[str] = []  # the judges who only repeat their verdicts
        self.folded = 0  # the position that ``wins`` has reached
        self.rounds: list[tuple[int, str, list[int]]] = []  # each one's end, how it was chosen, its shares
        self.choosing = ""  # how they are chosen now, if the policy reads answers in rounds
        # The design that the latest round is drawn from, if any; whether a question of it was narrowed; and
        # these two when that round began, or the policy last started afresh.
        self.shares: list[int] = []
        self.shares_at_fold: list[int] = []
        self.narrowed = self.narrowed_at_fold = self.collected_adaptively = False
        self._coverage: Coverage | None = None
        self.retired: list[int] = []
        self.forbidden: list[list[int]] = []
        self.left_out: list[str] = []
        self.resting: list[list[int]] = []  # a skipped pair, and the answers spent when it may return
        self.open: dict[int, Open] = {}  # oldest first
        self.held: dict[int, str] = {}  # open questions that a process is working on
        self.steps: list[Step] = []
        self.wins = np.zeros((0, 0))
        self.lean = np.zeros((0, 0), np.int64)  # times that i stood left of j, less the reverse
        if summary := log.summary(SUMMARY_LAYOUT):
            self._restore(*summary)
        self.summarised = self.position
        self._index()

    def _index(self) -> None:
        self.codes = {name_of(item): code for code, item in enumerate(self.items)}
        self.item_lean: list[int] = self.lean.sum(axis=1).tolist()

    @property
    def active(self) -> list[int]:
        return sorted(set(range(len(self.items))).difference(self.retired))

    @property
    def coverage(self) -> Coverage:
        """Read from the log when first needed, and kept up from then on. Plain experiments never need it."""
        if self._coverage is None:
            coverage = Coverage(len(self.items), len(self.contexts))
            for event in self.log.after(0)[: self.position]:
                coverage.apply(event)
            self._coverage = coverage
        return self._coverage

    @property
    def chosen(self) -> str:
        """How the pairs since the last round were chosen."""
        return self.choosing or ("adaptive" if self.adaptive else "fixed")

    @property
    def recent_judges(self) -> set[str]:
        """Those who may be expected to answer a question that is for no one in particular."""
        since = self.spent - 20 - 3 * len(self.judges)
        return {judge for judge, last in self.judges.items() if last > since}.difference(self.left_out)

    def counted(self, position: int) -> np.ndarray:
        """The rows that stand at this position, without judges who are left out, and with their weights."""
        rows = self.log.standing(position)
        if self.left_out:
            rows = rows[~np.isin(rows["judge"], np.array(self.left_out, object))]
        if self.fixed:
            share_weight(rows, self.fixed)
        return rows

    def barred_from(self, judge: str) -> list[int]:
        return self.barred.get(loose_name(judge), [])

    def is_barred(self, judge: str, pair: Open | Event) -> bool:
        return bool(self.barred) and not {pair.left, pair.right}.isdisjoint(self.barred_from(judge))

    def summarise(self) -> None:
        counts, cells = io.BytesIO(), np.flatnonzero((self.wins != 0) | (self.lean != 0))
        for array in (cells, self.wins.flat[cells], self.lean.flat[cells]):
            np.save(counts, array, allow_pickle=False)
        facts = json.dumps({name: getattr(self, name) for name in _FACTS})
        self.log.keep_summary(SUMMARY_LAYOUT, facts, counts.getvalue())
        self.summarised = self.position

    @property
    def summary_is_due(self) -> bool:
        """A larger summary is written more rarely, so that its cost for each row stays the same."""
        behind = self.position - self.summarised
        return behind > 8192 and behind > self.wins.size // 32 + 2 * (len(self.open) + len(self.steps))

    def _restore(self, text: str, counts: bytes) -> None:
        facts, file = json.loads(text), io.BytesIO(counts)
        for name in _FACTS:
            setattr(self, name, facts[name])
        self.open = {int(question): Open(*entry) for question, entry in facts["open"].items()}
        self.steps = list(map(Step._make, facts["steps"]))
        self.held = {int(question): holder for question, holder in facts["held"].items()}
        cells, wins, lean = (np.load(file, allow_pickle=False) for _ in range(3))
        self._grow()
        self.wins.flat[cells], self.lean.flat[cells] = wins, lean

    def _grow(self) -> None:
        more = len(self.items) - len(self.wins)
        self.wins, self.lean = np.pad(self.wins, (0, more)), np.pad(self.lean, (0, more))

    def fold(self, count: int) -> None:
        """Move the first steps into ``wins``, adding just as the kernels do."""
        wins = self.wins
        for position, i, j, _, share, _ in self.steps[:count]:
            self.folded = position
            if share is not None:
                wins[i, j] = wins.item(i, j) + share
                wins[j, i] = wins.item(j, i) + (1.0 - share)
        del self.steps[:count]

    def _start_afresh(self) -> None:
        self.fold(len(self.steps))
        self.epoch, self.folded = object(), self.position
        self.shares_at_fold, self.narrowed_at_fold = self.shares, self.narrowed

    def apply(self, event: Event) -> None:
        self.position += 1
        handler = getattr(self, f"_on_{event.kind}", None)
        if handler is None:
            raise InputError(f"The log holds an event {event.kind!r} of a newer release. Upgrade bayesrank.")
        handler(event)
        if self._coverage:
            self._coverage.apply(event)

    def _tilt(self, left: int, right: int, change: int) -> None:
        lean = self.lean.item(left, right) + change
        self.lean[left, right], self.lean[right, left] = lean, -lean
        self.item_lean[left] += change
        self.item_lean[right] -= change

    def _count(self, left: int, right: int, share: float, weight: float) -> None:
        for cell, part in (((left, right), share), ((right, left), 1.0 - share)):
            total = self.wins.item(cell) + weight * part
            # Taking a fraction back can leave a trace of rounding, which would pass for a comparison.
            self.wins[cell] = 0.0 if weight < 0 and total < 1e-9 else total

    def _on_ask(self, event: Event) -> None:
        _, since, question, left, right, _, _, judge, flag, holder = event
        context = NO_CONTEXT
        if holder and (facts := facts_in(holder)):
            holder, context = facts.get("holder", ""), facts["context"]
        self.asked = question
        self.adaptive = self.adaptive or self.policy["selection"]["name"] not in _BLIND
        self.open[question] = Open(left, right, since, judge, context)
        if holder:
            self.held[question] = holder
        self._tilt(left, right, 1)
        if narrowed := bool(flag & NARROWED):
            self.shares, self.narrowed = [], True
        self.steps.append(Step(self.position, left, right, 1, None, narrowed))

    def _on_hold(self, event: Event) -> None:
        self.open[event.question] = self.open.pop(event.question)._replace(
            since=event.time, judge=event.judge
        )
        self.held.pop(event.question, None)
        if event.detail:
            self.held[event.question] = event.detail

    def _on_answer(self, event: Event) -> None:
        _, _, question, left, right, share, _, judge, _, _ = event
        was = self.open.pop(question, None)
        self.held.pop(question, None)
        self.spent += 1
        self.judges[judge] = self.spent
        if was is None:
            self._tilt(left, right, 1)
        if judge in self.left_out:
            self._start_afresh()
        else:
            self.steps.append(Step(self.position, left, right, 0 if was is None else -1, share))
        if judge in self.fixed and self.coverage.is_repeat(event):
            self._start_afresh()
        if left in self.retired or right in self.retired:
            self._start_afresh()
        if self.resting and self.resting[0][2] <= self.spent:
            self.resting = [entry for entry in self.resting if entry[2] > self.spent]
            self._start_afresh()

    def _on_expire(self, event: Event) -> None:
        self.held.pop(event.question, None)
        if self.open.pop(event.question, None):
            self._tilt(event.left, event.right, -1)
            self.steps.append(Step(self.position, event.left, event.right, -1))

    def _on_round(self, event: Event) -> None:
        facts = json.loads(event.detail)
        self.rounds.append((facts["after"], self.chosen, self.shares))
        self.shares = self.shares_at_fold = facts.get("shares", [])
        self.narrowed = self.narrowed_at_fold = False
        if self.choosing:
            self.steps.append(Step(self.position, -1, -1, 0))
        else:
            self._start_afresh()
        self.choosing = "round" if event.flag else "adaptive"

    def _on_consistent(self, event: Event) -> None:
        (self.consistent.append if event.flag else self.consistent.remove)(event.judge)

    def _on_fixed(self, event: Event) -> None:
        self._start_afresh()
        self.fixed.append(event.judge)

    def _on_skip(self, event: Event) -> None:
        """The pair rests. A skip teaches the policy nothing, so it would ask the same again at once."""
        self._on_expire(event)
        self.skips, self.shares = self.skips + 1, []
        self.resting.append([event.left, event.right, self.spent + max(_LEAST_REST, len(self.items))])
        self._start_afresh()

    def _on_undo(self, event: Event) -> None:
        self._start_afresh()
        self.spent -= 1
        self._tilt(event.left, event.right, -1)
        if event.judge not in self.left_out:
            self._count(event.left, event.right, event.share, -1.0)

    def _on_collected(self, event: Event) -> None:
        self._start_afresh()
        if event.judge not in self.left_out:
            self._count(event.left, event.right, event.share, event.weight)

    def _on_settings(self, event: Event) -> None:
        self._start_afresh()
        settings = json.loads(event.detail)
        if "policy" in settings and (self.spent or self.choosing):
            self.rounds.append((self.position, self.chosen, self.shares))
            self.choosing, self.shares = "", []
        self.collected_adaptively |= bool(settings.get("adaptive"))
        for name in settings.keys() & {"seed", "expiry", "policy", "adaptive"}:
            setattr(self, name, settings[name])

    def _on_add(self, event: Event) -> None:
        self._start_afresh()
        for item in json.loads(event.detail):
            if (code := self.codes.get(name_of(item))) is None:
                self.items.append(item)
            else:
                self.retired.remove(code)
        self._grow()
        self._index()
        self._coverage = None

    def _on_contexts(self, event: Event) -> None:
        self.contexts += json.loads(event.detail)
        self._coverage = None

    def _on_repeats(self, event: Event) -> None:
        self.repeats = bool(event.flag)

    def _on_bar(self, event: Event) -> None:
        self.barred[loose_name(event.judge)] = json.loads(event.detail)

    def _on_retire(self, event: Event) -> None:
        self._start_afresh()
        self.retired += json.loads(event.detail)

    def _on_forbid(self, event: Event) -> None:
        self._start_afresh()
        self.forbidden += json.loads(event.detail)

    def _on_allow(self, event: Event) -> None:
        self._start_afresh()
        freed = set(map(frozenset, json.loads(event.detail)))
        self.forbidden = [pair for pair in self.forbidden if frozenset(pair) not in freed]

    def _on_leave_out(self, event: Event) -> None:
        self.left_out.append(event.judge)
        self._recount(event.judge, -1.0)

    def _on_bring_back(self, event: Event) -> None:
        self.left_out.remove(event.judge)
        self._recount(event.judge, 1.0)

    def _recount(self, judge: str, sign: float) -> None:
        self._start_afresh()
        for left, right, share, weight, *_ in self.log.standing(self.position, judge).tolist():
            self._count(left, right, share, sign * weight)
