import asyncio
import sys
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import numpy as np
import pytest

import bayesrank as br
from bayesrank.experiment import pacing
from bayesrank.experiment.program import Program


def experiment(budget=5, items=("x", "y", "z"), **options):
    return br.Experiment(items, br.Policy(br.Uniform(), br.Budget(budget)), **options)


def error_with(kind=Exception, **attributes):
    vars(error := kind("down")).update(attributes)
    return error


@pytest.fixture
def clock(monkeypatch):
    """Time passes only in pauses."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(pacing, "monotonic", lambda: clock.now)
    monkeypatch.setattr(
        pacing.Pace, "sleep", lambda _, seconds: setattr(clock, "now", clock.now + seconds + 1e-9)
    )
    return clock


def failing(clock, error, start, end):
    def judge(left, right):
        judge.calls.append(clock.now)
        if len(judge.calls) > start and clock.now < end:
            raise error
        return "A"

    judge.calls = []
    return judge


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize(
    ("error", "start"), [(ConnectionError(), 0), (RuntimeError(), 0), (KeyError("choices"), 5)]
)
def test_a_run_outlasts_an_outage_of_a_minute(clock, caplog, concurrency, error, start):
    assert experiment(9).run(failing(clock, error, start, 60), concurrency).spent == 9
    assert "Pausing for" in caplog.text


@pytest.mark.parametrize(
    ("error", "seconds"),
    [(NameError(), 3.1), (KeyError(), 3.1), (error_with(status_code=401), 3.1), (TimeoutError(), 70.5)],
)
def test_a_bug_shows_sooner_than_an_outage(clock, error, seconds):
    with pytest.raises(type(error)):
        experiment().run(failing(clock, error, 0, np.inf))
    assert clock.now == pytest.approx(seconds)


@pytest.mark.parametrize(
    "carrying",
    [
        lambda: error_with(ValueError, retry_after=200),
        lambda: error_with(retry_after=timedelta(seconds=200)),
        lambda: error_with(response=SimpleNamespace(headers={"retry-after": "200"})),
        lambda: error_with(
            headers={"Retry-After": format_datetime(datetime.now(UTC) + timedelta(seconds=200))}
        ),
    ],
)
def test_a_retry_after_is_honoured(clock, carrying):
    experiment(1).run(judge := failing(clock, carrying(), 0, 100))
    assert len(judge.calls) == 2 and 100 < judge.calls[1] < 201


def test_a_retry_after_of_a_day_ends_the_run(clock):
    with pytest.raises(OSError, match="86,400 s"):
        experiment().run(failing(clock, error_with(OSError, retry_after=86_400), 0, 1))
    assert clock.now == 0


def test_one_workers_pause_holds_back_the_others(clock):
    pace = pacing.Pace(None)
    pace.pause(20, question=1)
    pace.pause(1, question=2)
    assert pace.wait_for_turn(1) and clock.now == pytest.approx(20)
    assert pace.wait_for_turn(3) and clock.now > 20.01


def test_the_rate_limit_spaces_calls_and_retries(clock):
    experiment().run(judge := failing(clock, OSError(), 2, 7), rate_limit=30)
    assert np.diff(judge.calls) == pytest.approx([2] * 6)


def test_an_async_judge_runs_at_once_also_inside_a_running_loop():
    together = asyncio.Barrier(4)  # which stays bound to the loop of the first run

    async def judge(left, right, *, context):
        await asyncio.wait_for(together.wait(), 60)
        return {"winner": max(left, right), "echo": context}

    async def notebook():
        return e.run(judge, 4, retries=0)

    e = experiment(8, contexts=["p", "q"])
    assert e.run(judge, 4, retries=0).spent == 8
    e.set_budget(16)
    assert asyncio.run(notebook()).spent == 16
    assert e.comparisons["echo"].tolist() == e.comparisons["context"].tolist()


@pytest.mark.parametrize("error", [OSError, SystemExit])
def test_an_async_judges_error_ends_the_run(error):
    async def judge(left, right):
        raise error

    with pytest.raises(error):
        experiment().run(judge, retries=1)


def test_a_judge_that_takes_no_context_is_refused_before_any_question():
    with pytest.raises(br.InputError, match="left, right, context"):
        (e := experiment(contexts=["p"])).run(lambda left, right: left)
    assert not e.open_questions


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_reply_that_cannot_be_read_is_bought_once(concurrency):
    e, calls, lock = experiment(99, range(30), repeats=False), [], threading.Lock()

    def judge(*pair):
        with lock:
            calls.append(pair)
            return "I prefer neither" if len(calls) == 4 else "model_b"

    with pytest.raises(br.InputError, match="'I prefer neither' cannot be read"):
        e.run(judge, concurrency)
    assert calls.count(calls[3]) == 1 and e.spent == len(calls) - 1
    assert calls[3] in [q.items for q in e.open_questions]


@pytest.mark.parametrize("word", ["A", "b", "model_a", "Model B", "[[A>B]]", "first", "tie (bothbad)", "0-1"])
def test_a_judge_may_say_what_fit_reads(word):
    (e := experiment(1)).run(lambda *_: word)
    read = br.read_comparisons([{"left": "x", "right": "y", "winner": word}])
    assert br.read_comparisons(e.comparisons).share == read.share


def test_a_name_beats_a_word_and_doubt_is_refused():
    e = experiment(99, ["A", "b", "C"])
    asked = {q.items: q for q in e.ask_batch(99)}
    for items, word in ((("b", "C"), "A"), (("b", "C"), "B"), (("C", "A"), "a")):
        with pytest.raises(br.InputError, match="could be an item's name"):
            e.tell(asked[items], word)
    e.tell_batch({asked["C", "A"]: "A", asked["C", "b"]: "B", asked["b", "A"]: "model_a"})
    assert e.comparisons["winner"].tolist() == ["right", "right", "left"]


@pytest.mark.parametrize(
    ("code", "retries", "seconds"),
    [("nonsense", None, 3.1), ("print('Retry-After: 40'); 1 / 0", 1, 40), ("print('hmm')", None, 0)],
)
def test_a_program_is_treated_as_a_function_is(clock, code, retries, seconds):
    with pytest.raises(br.BayesrankError):
        experiment().run(Program([sys.executable, "-Sc", code], 60, False), retries=retries)
    assert clock.now == pytest.approx(seconds)
