"""Which pairs have been asked in which contexts, and shown to which judges."""

from collections import Counter, defaultdict

import numpy as np

from bayesrank.experiment.log import NO_CONTEXT, Event, context_in

Pair = tuple[int, int]


def _pair(one: int, two: int) -> Pair:
    return (one, two) if one < two else (two, one)


class Coverage:
    """A question uses up its pair and context while it is open, answered or skipped.

    What a judge was shown stays seen, even if it expires or is undone.
    """

    def __init__(self, items: int, contexts: int) -> None:
        self.items, self.contexts = items, contexts
        self.fresh = np.full((items, items), max(1, contexts), np.int16)  # each pair's unused contexts
        self._uses: dict[Pair, Counter[int]] = defaultdict(Counter)
        self._by_item = np.zeros((items, contexts), np.int32)
        self._overall = np.zeros(contexts, np.int64)
        self._using: dict[int, int] = {}  # a question, and its context
        self._seen: dict[str, dict[int, int]] = defaultdict(dict)  # a judge's cells, and the first question

    def apply(self, event: Event) -> None:
        kind, question, pair = event.kind, event.question, _pair(event.left, event.right)
        if kind in ("expire", "undo"):
            if question in self._using:
                self._use(pair, self._using.pop(question), -1)
        elif kind in ("ask", "hold", "answer", "skip", "collected"):
            if kind != "hold" and question not in self._using:
                self._use(pair, context := context_in(event.detail), 1)
                if question:
                    self._using[question] = context
            if event.judge:
                for i, j in (pair, pair[::-1]):
                    self._seen[event.judge].setdefault(i * self.items + j, question)

    def _use(self, pair: Pair, context: int, change: int) -> None:
        if self.contexts:
            if context == NO_CONTEXT:
                return
            self._by_item[pair, context] += change
            self._overall[context] += change
        uses = self._uses[pair]
        uses[context] += change
        if not uses[context]:
            del uses[context]
        self.fresh[pair] = self.fresh[pair[::-1]] = max(1, self.contexts) - len(uses)

    def is_repeat(self, answer: Event) -> bool:
        """Whether another question has used the pair and context of this answer, which is not yet applied."""
        uses = self._uses[_pair(answer.left, answer.right)][context_in(answer.detail)]
        return uses > (answer.question in self._using)

    def unseen(self, judge: str) -> np.ndarray:
        unseen = np.ones(self.items**2, bool)
        unseen[np.fromiter(self._seen[judge], np.int64)] = False
        return unseen.reshape(self.items, self.items)

    def has_seen(self, judge: str, left: int, right: int, question: int) -> bool:
        """Whether the judge met the pair before this question."""
        return self._seen[judge].get(left * self.items + right, question) != question

    def context_for(self, left: int, right: int, lot: float) -> int:
        """The one least used for the pair, then for its items, and then in all."""
        uses, of_pair = self._uses[_pair(left, right)], np.zeros(self.contexts, np.int64)
        of_pair[list(uses)] = list(uses.values())
        best = np.arange(self.contexts)
        for counts in (of_pair, self._by_item[left] + self._by_item[right], self._overall):
            best = best[counts[best] == counts[best].min()]
        return int(best[int(lot * len(best))])
