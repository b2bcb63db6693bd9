"""Contexts, questions that are not repeated, judges who see a pair once, and further columns."""

import pickle
import random
from collections import Counter
from itertools import combinations

import numpy as np
import pytest

import bayesrank as br
from bayesrank.experiment.driver import Driver
from bayesrank.experiment.ledger import Ledger

BOX, ENDLESS = br.Support(gap=0), br.Budget(999)
UNIFORM = br.Policy(br.Uniform(), ENDLESS)


def heeding(state):
    while not state.allowed[pair := (int(state.random() * state.items), int(state.random() * state.items))]:
        pass
    return pair


RULES = pytest.mark.parametrize(
    ("policy", "items"),
    [
        (br.bayes_policy(budget=999), 6),
        (br.bayes_policy(BOX, budget=999), 4),
        (br.paper_policy(BOX, budget=999), 5),
        (UNIFORM, 5),
        (br.Policy(br.RoundRobin(), ENDLESS), 5),
        (br.Policy(heeding, ENDLESS), 5),
        (br.Policy(lambda state: np.argwhere(state.allowed)[0] if state.comparisons else (0, 1), ENDLESS), 5),
    ],
)


def pair(question):
    return tuple(sorted(question.items))


def answer(e, count, judge=None):
    questions = e.ask_batch(count, judge)
    e.tell_batch((q, max(q.items)) for q in questions)
    return questions


@RULES
@pytest.mark.parametrize("contexts", [None, ["x", "y", "z"]])
@pytest.mark.parametrize("batch", [1, 4])
def test_without_repeats_each_question_is_asked_once_and_then_it_ends(policy, items, contexts, batch):
    e, asked = br.Experiment(range(items), policy, contexts=contexts, repeats=False), Counter()
    while not e.done:
        asked.update((pair(q), q.context) for q in answer(e, batch))
    assert asked == {(two, one): 1 for two in combinations(range(items), 2) for one in contexts or [None]}
    assert e.reason == "exhausted" and "asked once" in e.result().headline()
    with pytest.raises(br.NoQuestionError, match="repeats=True"):
        e.ask()
    e.change(repeats=True)
    assert not e.done and e.ask()


def test_a_rule_that_ignores_what_is_allowed_still_repeats_nothing():
    e = br.Experiment(range(5), br.Policy(lambda state: (0, 1), ENDLESS), repeats=False)
    asked = list(map(pair, answer(e, 99)))
    assert sorted(asked) == list(combinations(range(5), 2))
    assert all(two[0] < 2 for two in asked[:7])


def test_what_uses_a_question_up_and_what_gives_it_back():
    e = br.Experiment(list("abcd"), UNIFORM, repeats=False, comparisons=[("a", "b")], forbidden=[("c", "d")])
    assert e.result().forecast.remaining == 4
    skipped, undone, answered, expired = asked = e.ask_batch(9)
    assert not {("a", "b"), ("c", "d")} & set(map(pair, asked)) and not e.done
    with pytest.raises(br.NoQuestionError, match="all that is left"):
        e.ask()
    e.tell_batch({skipped: "skip", undone: "left", answered: "left"})
    e.undo(undone)
    e.expire()
    e.tell(expired, "left")
    assert list(map(pair, answer(e, 9))) == [pair(undone)] and e.reason == "exhausted"
    e.change(add=["e"], retire=["b"])
    assert sorted(map(pair, answer(e, 9))) == [("a", "e"), ("c", "e"), ("d", "e")]


def test_a_resting_pair_is_asked_in_another_context_when_nothing_else_is_left():
    e = br.Experiment(range(4), br.Policy(heeding, ENDLESS), contexts=["x", "y"], repeats=False)
    e.tell(first := e.ask(), skip=True)
    *others, last = e.ask_batch(99)
    assert len(others) == 10 and pair(last) == pair(first) and last.context != first.context


@RULES
def test_a_reopened_experiment_asks_the_same(tmp_path, monkeypatch, policy, items):
    monkeypatch.setattr(Ledger, "summary_is_due", property(lambda ledger: ledger.position % 17 == 0))
    options = {"contexts": range(9), "repeats": False, "barred": {"x": [0]}}
    whole, _ = (br.Experiment(range(items), policy, path, **options) for path in (None, tmp_path / "e"))
    dice, waiting = random.Random(2), []
    for step in range(30):
        broken, ask = (
            br.Experiment.open(tmp_path / "e", policy),
            (dice.choice([1, 2]), dice.choice(["x", "y", None])),
        )
        waiting += (questions := whole.ask_batch(*ask))
        assert repr(broken.ask_batch(*ask)) == repr(questions)
        question, reply = waiting.pop(dice.randrange(len(waiting))), dice.choice(["left", "right", 0.3])
        for e in (whole, broken):
            e.tell_batch({question: "skip" if step == 22 else reply})
            {12: e.undo, 17: e.expire}.get(step, int)()
    assert whole.comparisons.equals(broken.comparisons)


def test_the_engine_is_not_built_again_for_each_question(monkeypatch):
    e = br.Experiment(
        range(300), br.bayes_policy(budget=99), contexts=["x", "y"], repeats=False, barred={"j": 3}
    )
    e.ask()
    monkeypatch.setattr(Driver, "__init__", None)
    monkeypatch.setattr(e._store.log, "after", None)
    assert len({pair(answer(e, 1, "j")[0]) for _ in range(20)}) == 20


def test_contexts_are_balanced_and_fresh_for_a_pair_first():
    e = br.Experiment(range(8), br.bayes_policy(budget=400), contexts=list("vwxyz"))
    asked = [answer(e, 1)[0] for _ in range(400)]
    by_pair, by_item = (
        Counter((pair(q), q.context) for q in asked),
        Counter((i, q.context) for q in asked for i in q.items),
    )
    assert max(np.ptp([by_pair[pair(q), one] for one in "vwxyz"]) for q in asked) == 1
    assert max(np.ptp([by_item[item, one] for one in "vwxyz"]) for item in range(8)) <= 2
    assert e.comparisons["context"].tolist() == [q.context for q in asked]
    assert "about the 5 contexts given" in " ".join(e.result().remarks())


def test_an_export_carries_its_contexts_into_another_experiment():
    e = br.Experiment(range(3), UNIFORM, contexts=[0, 1], repeats=False)
    before = {(pair(q), q.context) for q in answer(e, 4)}
    again = br.Experiment(range(3), UNIFORM, contexts=[1, 0], repeats=False, comparisons=e.comparisons)
    after = {(pair(q), q.context) for q in answer(again, 9)}
    assert len(after) == 2 and not after & before
    with pytest.raises(br.InputError, match="name the context '1'"):
        br.Experiment(range(3), UNIFORM, contexts=[0], comparisons=e.comparisons)


def test_a_question_is_still_a_triple():
    q = br.Experiment(["a", "b"], UNIFORM, contexts=["x"]).ask()
    number, left, right = q
    assert q == (number, left, right) and q.items == (left, right)
    assert pickle.loads(pickle.dumps(q)).context == "x"


@RULES
def test_a_judge_sees_every_other_pair_first_and_never_a_barred_item(policy, items):
    e = br.Experiment(range(items), policy, barred={"Ann": [0]})
    theirs = list(combinations(range(1, items), 2))
    held = e.ask(judge="ann")
    seen = [pair(held)] + [pair(answer(e, 1, "ann")[0]) for _ in theirs[1:]]
    assert sorted(seen) == theirs
    assert set(map(pair, answer(e, 20, "ann"))) <= set(theirs)
    assert sorted(map(pair, answer(e, len(theirs) + items - 1, "bo"))) == list(combinations(range(items), 2))
    assert (
        set(e.comparisons["judge"]) == {"ann", "bo"} and e.open_for("ann") == [held] and not e.open_for("bo")
    )


def test_a_question_that_was_handed_back_goes_only_to_a_judge_whom_it_suits():
    e = br.Experiment(range(3), br.Policy(lambda state: (0, 1), ENDLESS), barred={"barred": [0]})
    e.tell(e.ask(), "left", judge="seen")
    with e.holding() as ask:
        (left,) = ask(1)
    assert (0, 1) not in (pair(e.ask("barred")), pair(e.ask("seen")))
    assert e.ask("new") == left


def test_a_judge_who_is_barred_from_all_that_is_left_is_told_so(tmp_path):
    e = br.Experiment(range(3), UNIFORM, tmp_path / "e", repeats=False)
    asked = e.ask_batch(3, "x")
    e.change(bar={"x": [0]})
    assert list(map(pair, e.open_questions)) == [(1, 2)]
    e.tell(e.open_questions[0], "left")
    with pytest.warns(br.BayesrankWarning, match="barred from all"):
        e.run(max, name="x")
    e.ask()
    with pytest.raises(br.NoQuestionError, match="barred from all"):
        br.Experiment.open(e.path).ask("x")
    with pytest.warns(br.BayesrankWarning, match="barred from an item"):
        e.tell(next(q for q in asked if 0 in q.items), "left")
    e.expire()
    e.change(unbar={"x": [0]})
    assert 0 in e.ask("x").items


def test_further_columns_reach_the_export_and_fit():
    e = br.Experiment(["a", "b"], UNIFORM)
    e.ask_batch(4)
    assert [e.tell(1, "a", keep={"cost": np.float32(0.5), "note": "=A1"}) for _ in range(2)] == [True, False]
    e.tell_batch({2: {"probability": 0.25, "cost": 2}, 3: "b"})
    assert e.comparisons["cost"].fillna(-1).tolist() == [0.5, 2, 2, -1]
    assert br.read_comparisons(e.comparisons, keep=["note"]).labels["note"].cell(0) == "=A1"
    with pytest.raises(br.InputError, match="other columns"):
        e.tell(3, "b", keep={"cost": 1})
    names = ("weight", "Judge", "context", "left", "winner", "tie", "n", "neutral", "skip", "")
    for keep in (*({name: 1} for name in names), {"cost": [1]}, {"cost": np.inf}, ["cost"]):
        with pytest.raises(br.InputError):
            e.tell(4, "a", keep=keep)
    assert e.spent == 3


@pytest.mark.parametrize(
    "options",
    [
        *({"contexts": bad} for bad in ("xy", [], ["x", "x "], [""], range(10_001))),
        *({"barred": bad} for bad in (["a"], {"j": ["c"]}, {"": ["a"]})),
        {"repeats": "no"},
    ],
)
def test_bad_options_leave_no_file(tmp_path, options):
    with pytest.raises(br.InputError):
        br.Experiment(["a", "b"], UNIFORM, tmp_path / "e", **options)
    assert not list(tmp_path.iterdir())


def test_naming_a_function_changes_none_of_its_questions():
    named, plain = (br.Experiment(range(8), br.bayes_policy(budget=40, top=1)) for _ in range(2))
    named.run(max, name="x")
    plain.run(max)
    assert named.comparisons.drop(columns="judge").equals(plain.comparisons)
