"""Changes to an experiment under way. Each takes the desk, inside a write transaction."""

import dataclasses
import json
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from bayesrank.errors import BayesrankWarning, InputError
from bayesrank.experiment import stored_policy
from bayesrank.experiment.desk import Desk
from bayesrank.experiment.log import Event
from bayesrank.experiment.names import checked_items, judge_name, name_of, require_room
from bayesrank.policies.policy import Policy
from bayesrank.results import listing

MOST_COLLECTED = 1e9
Change = Callable[[Desk], None]


def commit(desk: Desk, *changes: Change) -> None:
    """Make all the changes, or none if the policy could not go on after them."""

    def work() -> None:
        for change in changes:
            change(desk)
        driver = desk.driver()
        place, allowed = {code: at for at, code in enumerate(driver.active)}, driver.permitted
        desk.expire(
            number
            for number, (left, right, *_) in desk.ledger.open.items()
            if not (left in place and right in place and allowed[place[left], place[right]])
        )
        desk.ledger.summarise()

    with desk.lock:
        own = desk.own
        try:
            desk.write(work)
        except BaseException:
            desk.own = own
            raise


def _log(desk: Desk, kind: str, detail: Any) -> None:
    desk.append(Event(kind, time.time(), detail=json.dumps(detail)))


def _code(desk: Desk, item: Any) -> int:
    codes = desk.ledger.codes
    if (name := name_of(item)) not in codes:
        raise InputError(f"There is no item {name!r:.60}. Name one of {listing(codes)}.")
    return codes[name]


def settings(desk: Desk, **values: Any) -> None:
    _log(desk, "settings", values)


def set_policy(desk: Desk, policy: Policy) -> None:
    settings(desk, policy=stored_policy.describe(policy))
    desk.own = stored_policy.own_parts(policy)


def set_budget(desk: Desk, budget: int | None, alone: bool = False) -> None:
    policy = stored_policy.with_budget(stored_policy.rebuild(desk.ledger.policy, desk.own), budget)
    set_policy(desk, dataclasses.replace(policy, stopping=policy.stops[-1:]) if alone else policy)


def add(desk: Desk, items: Any) -> None:
    items, ledger = checked_items(items), desk.ledger
    known = [name for name in map(name_of, items) if name in ledger.codes]
    if present := [name for name in known if ledger.codes[name] not in ledger.retired]:
        raise InputError(f"The experiment already has {listing(present)}. Give each item its own name.")
    require_room(len(ledger.items) + len(items) - len(known))
    _log(desk, "add", items)


def retire(desk: Desk, items: Iterable[Any]) -> None:
    _log(desk, "retire", sorted({_code(desk, item) for item in items}.difference(desk.ledger.retired)))


def mark_pairs(desk: Desk, kind: str, pairs: Any) -> None:
    """``kind`` is "forbid" or "allow"."""
    codes = []
    for pair in pairs if isinstance(pairs, Iterable) else [pairs]:
        ends = (
            {_code(desk, item) for item in pair} if isinstance(pair, tuple | list | set | frozenset) else ()
        )
        if len(ends) != 2:
            raise InputError(f"Give pairs of two different items, as in [('a', 'b')], not {pair!r:.60}.")
        codes.append(sorted(ends))
    if codes:
        _log(desk, kind, codes)


def leave_out(desk: Desk, judge: Any) -> None:
    name, ledger = judge_name(judge), desk.ledger
    if not name or not desk.log.standing(ledger.position, name):
        known = sorted({row[4] for row in desk.log.standing(ledger.position)} - {""})
        remedy = f"Name one of {listing(known)}." if known else "Give a judge with each answer."
        raise InputError(f"There is no judge {name!r}. {remedy}")
    if name not in ledger.left_out:
        desk.append(Event("leave_out", time.time(), judge=name))


def bring_back(desk: Desk, judge: Any) -> None:
    if (name := judge_name(judge)) not in desk.ledger.left_out:
        raise InputError(f"Judge {name!r} is not left out. Check the name.")
    desk.append(Event("bring_back", time.time(), judge=name))


def collect(desk: Desk, data: Any, **reading: Any) -> None:
    from bayesrank.data.reading import read_comparisons

    rows, now = read_comparisons(data, **reading).with_items(list(desk.ledger.codes)), time.time()
    if rows.weight.sum() + desk.ledger.wins.sum() > MOST_COLLECTED:
        raise InputError(f"The weights add up to over {MOST_COLLECTED:g} comparisons. Scale them down.")
    if notes := rows.notes():
        warnings.warn(" ".join(notes), BayesrankWarning, stacklevel=2)
    if rows.adaptive:
        settings(desk, adaptive=True)
    judges = [""] * len(rows) if rows.judges is None else rows.judges.cells().tolist()
    columns = (rows.left, rows.right, rows.share, rows.weight, (~rows.ordered).astype(int))
    desk.append(
        *(
            Event("collected", now, 0, left, right, float(share), float(weight), judge, unordered)
            for left, right, share, weight, unordered, judge in zip(
                *(column.tolist() for column in columns), judges, strict=True
            )
        )
    )
