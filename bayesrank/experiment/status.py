"""Where an experiment stands."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesrank.experiment.desk import Desk
from bayesrank.experiment.tables import comparisons_at
from bayesrank.policies.standing import Standing, standing
from bayesrank.policies.state import NO_BUDGET, State
from bayesrank.policies.tally import decide
from bayesrank.results import Result, counted, listing

if TYPE_CHECKING:
    from bayesrank.fitting.checks import Checks
    from bayesrank.policies.forecasting import Forecast

_MARGIN = NormalDist().inv_cdf(0.975)
_WHY = {
    "budget": "the budget is spent",
    "rule": "your own rule says so",
    "separated": "the likelihood tells the order of every pair",
    "cost": "more comparisons are not worth their cost",
    "confidence": "the confidence is reached",
}
_ADVICE = {
    "position_bias": " Sides are balanced. To measure it, fit the export with order_effect=True "
    "(--order-effect)."
}


@dataclass(frozen=True, repr=False, eq=False)
class Status(Result):
    """``reason`` is empty while the experiment goes on. The forecast and the checks run when first read."""

    reason: str
    spent: int
    budget: int | None
    open_questions: int
    skipped: int
    left_out: list[str]
    _names: list[str]
    _state: State
    _desk: Desk
    _position: int

    @classmethod
    def of(cls, desk: Desk) -> "Status":
        driver, ledger = desk.driver(), desk.ledger
        names, budget = list(ledger.codes), None if driver.budget == NO_BUDGET else driver.budget
        counts = ledger.spent, budget, len(desk.open_questions()), ledger.skips
        active, state = [names[code] for code in driver.active], driver.copy_of_state()
        return cls(driver.reason, *counts, list(ledger.left_out), active, state, desk, ledger.position)

    @property
    def done(self) -> bool:
        return bool(self.reason)

    @cached_property
    def _standing(self) -> Standing:
        return standing(self._state)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The active items in the order that the policy decides, with the columns of ``fit``'s table."""
        state, order = self._state, np.empty(len(self._names), np.int64)
        scores = state.decision()
        decide(state.tally, scores.copy(), order)
        scores, se = (scores - scores.mean())[order], self._standing.se[order]
        scores[np.abs(scores) < 1e-12] = 0.0
        places = np.arange(1, len(order) + 1)
        columns = {
            "rank": np.maximum.accumulate(
                np.where(np.abs(np.diff(scores, prepend=np.inf)) < 1e-9, 0, places)
            ),
            "score": scores,
            "se": se,
            "low": scores - _MARGIN * se,
            "high": scores + _MARGIN * se,
            "comparisons": (state.wins + state.wins.T).sum(axis=1)[order].round(9),
        }
        return pd.DataFrame(columns, pd.Index([self._names[place] for place in order], name="item"))

    @cached_property
    def undecided(self) -> list[tuple[str, str]]:
        """The pairs that the answers do not yet tell apart, from the best item down."""
        names = self.table.index.tolist()
        order = pd.Index(self._names).get_indexer(names)
        pairs = np.argwhere(np.triu(self._standing.undecided[np.ix_(order, order)]))
        return [(names[i], names[j]) for i, j in pairs.tolist()]

    @cached_property
    def forecast(self) -> "Forecast":
        from bayesrank.policies.forecasting import Forecast, forecast

        if self.done:
            return Forecast(self.spent, 0, 0, 0)
        return replace(forecast(self._state), spent=self.spent)

    @cached_property
    def checks(self) -> "Checks":
        """Those of ``fit``: for position bias, for cycles, and for judges at odds with the rest."""
        from bayesrank.fitting.checks import Checks
        from bayesrank.fitting.result import Fit, Options

        rows = self._desk.read(lambda: comparisons_at(self._desk.ledger, self._position, self.left_out))
        if not len(rows):
            return Checks(None, None, None, [], {})
        return Fit.of(rows.take(np.arange(len(rows))), Options(self._state.policy.model)).checks

    @property
    def warnings(self) -> list[str]:
        """What the checks found, with the advice that fits an experiment."""
        from bayesrank.fitting.judges import p_text

        judges = self.checks.judges
        said = [finding + _ADVICE.get(name, "") for name, finding in self.checks.findings.items()]
        if judges is not None and len(odd := judges[judges["flagged"]]):
            said.append(
                f"At odds with the other judges: {listing(odd.index)} ({p_text(odd['p_value'].max())}). "
                "To leave one out, use leave_out(NAME) (experiment change --leave-out NAME)."
            )
        return said

    def headline(self) -> str:
        of = "" if self.budget is None else f" of a budget of {self.budget:,}"
        waiting = f", and {counted(self.open_questions, 'open question')}" if self.open_questions else ""
        end = f"Stopped: {_WHY[self.reason]}." if self.done else f"{self.forecast.headline()}."
        return f"{counted(len(self._names), 'item')}, {counted(self.spent, 'answer')}{of}{waiting}. {end}"

    def remarks(self) -> list[str]:
        pairs = len(self._names) * (len(self._names) - 1) // 2
        level = f"at {100 * self._standing.confidence:g}% confidence"
        said = [f"All pairs are told apart {level}."]
        if self.undecided:
            first = "; ".join(listing(pair) for pair in self.undecided[:3]) + "; ..." * (
                len(self.undecided) > 3
            )
            said = [
                f"Not yet told apart {level}: {len(self.undecided):,} of {counted(pairs, 'pair')} ({first})."
            ]
        return said + [f"Judges left out: {listing(self.left_out)}."] * bool(self.left_out)

    def notes(self) -> list[str]:
        return [*self.remarks(), *self.warnings]
