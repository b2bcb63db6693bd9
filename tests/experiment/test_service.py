"""What the command line and other front ends rely on."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import bayesrank as br
from bayesrank.cli import main

UNIFORM = br.Policy(br.Uniform(), [br.Budget(20)])


def test_tell_undo_and_export_need_neither_the_users_rule_nor_a_kernel(tmp_path):
    e = br.Experiment(["a", "b"], br.Policy(lambda state: (0, 1), br.Budget(5)), tmp_path / "e")
    e.ask_batch(2)
    code = f"""
import sys
from bayesrank.cli import main
def call(name, *words):
    main(["experiment", name, {str(e.path)!r}, *words], standalone_mode=False)
call("tell", "1", "tie"), call("tell", "2", "a"), call("undo")
assert "pandas" not in sys.modules
call("export")
assert "numba" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert not done.returncode, done.stderr
    assert ",tie" in done.stdout.splitlines()[-1] and e.spent == 1
    with pytest.raises(br.InputError, match="rule of your own"):
        br.Experiment.open(e.path, check=False).ask()


def test_several_changes_are_made_together_or_not_at_all():
    e = br.Experiment(["a", "b"], UNIFORM)
    for wrong in ({"leave_out": ["nobody"]}, {"remove": ["a"]}):
        with pytest.raises(br.InputError, match="There is no"):
            e.change(add=["c"], budget=3, **wrong)
    assert (e.all_items, e.policy) == (["a", "b"], UNIFORM)
    e.change(retire=["a"], add=["c"])  # the first alone would leave one item
    assert (e.items, e.all_items) == (["b", "c"], ["a", "b", "c"])


def test_held_questions_go_back_on_leaving_and_not_before():
    e = br.Experiment(range(4), UNIFORM)
    with e.holding() as ask:
        first, second = ask(2)
        e.tell(first, "left")
        third = ask(1)[0]
        assert e.ask().id == 4
    assert e.ask_batch(2) == [second, third]


def test_a_tie_is_not_a_probability_of_a_half(tmp_path):
    e = br.Experiment(["a", "b"], UNIFORM, tmp_path / "e")
    e.ask_batch(6)
    e.tell(1, tie=True)
    e.tell(2, probability=0.5)
    e.tell_batch({3: "draw", 4: 0.5})
    for words in (["5", "tie"], ["6", "0.5"]):
        assert not CliRunner().invoke(main, ["experiment", "tell", str(e.path), *words]).exit_code
    export = br.Experiment.open(e.path).comparisons
    assert export[["winner", "weight"]].to_numpy().tolist() == [["tie", 1], ["left", 0.5], ["right", 0.5]] * 3
    assert "ordered" not in export
    for number, said in ((1, "a tie"), (2, "probability 0.5")):
        with pytest.raises(br.InputError, match=said):
            e.tell(number, "left")


def test_collected_counts_are_exported_as_they_came():
    counts = {"win1": [2, 0, 3, 0], "win2": [2, 1, 1, 0], "ties": [0, 2, 3, 4]}
    frame = pd.DataFrame({"player1": "a", "player2": "b", **counts})
    export = br.Experiment(["a", "b"], UNIFORM, comparisons=frame).comparisons
    assert " ".join(export["winner"]) == "left right tie right left tie right tie"
    assert export["weight"].tolist() == pytest.approx([2, 2, 2, 1, 3, 3, 1, 4])


def test_many_items_are_ranked_through_changes_and_reopening(tmp_path):
    items, generator = 200, np.random.default_rng(0)
    truth = generator.normal(0, 1.5, items)
    policy = br.bayes_policy(budget=3000)
    whole, broken = (br.Experiment(range(items - 10), policy, path) for path in (None, tmp_path / "e"))
    while questions := whole.ask_batch(250):
        assert broken.ask_batch(250) == questions
        answers = [
            (q, q.left if truth[q.left] - truth[q.right] > generator.logistic() else q.right)
            for q in questions
        ]
        for e in (whole, broken):
            e.tell_batch(answers)
            if e.spent == 1000:
                e.change(add=range(items - 10, items), retire=[0])
        broken = br.Experiment.open(tmp_path / "e")
    table = broken.result().table
    assert table.equals(whole.result().table)
    assert (broken.spent, len(table)) == (3000, items - 1)
    assert table["comparisons"].min() >= 5
    assert np.corrcoef(table["score"], truth[table.index.astype(int)])[0, 1] > 0.9
