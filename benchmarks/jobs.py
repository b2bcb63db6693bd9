"""Every public function and command as a job at three sizes, with a baseline to hold it against.

A job is a function of a size that prepares its input and returns two calls: ours and the baseline's. The
inputs come from a seed that no tuning used.
"""

import functools
import io
import json
import sqlite3
import sys
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, special

import bayesrank as br
from benchmarks.fitting import coded, random_votes

SEED = 90210
W, BALL, BOX = br.Support(), br.Support(norm="euclidean"), br.Support(gap=0)
JOBS = {}


def job(name, unit, sizes, baseline, /, **options):
    def register(function):
        JOBS[name] = (functools.partial(function, **options), unit, sizes, baseline)
        return function

    return register


def unused_path():
    return uuid.uuid4().hex


def votes(items, rows):
    return random_votes(items, rows, SEED)


def win_matrix(support, items):
    theta = support.sample(items, 1, SEED)[0]
    return np.random.default_rng(SEED).poisson(10 * special.expit(theta[:, None] - theta)) * (
        1 - np.eye(items)
    )


def scipy_on_the_box(wins):
    def loss(free):
        x = np.subtract.outer(np.r_[0, free], np.r_[0, free])
        pull = wins * special.expit(-x)
        return -np.sum(wins * special.log_expit(x)), (pull.sum(0) - pull.sum(1))[1:]

    free = len(wins) - 1
    return lambda: optimize.minimize(loss, np.zeros(free), jac=True, bounds=[(-3, 3)] * free, tol=1e-12)


def outcomes(count):
    """The floor of any simulation: drawing the judges' answers."""
    return lambda: np.random.default_rng(SEED).random(count) < special.expit(np.ones(count))


ONE_FIT = "one L-BFGS-B fit on the box"


@job("`optimal_design`, box", "items", (3, 12, 120), ONE_FIT, support=BOX, function="optimal_design")
@job(
    "`optimal_design`, ball, Thurstone", "items", (3, 8, 14), ONE_FIT, support=BALL, function="optimal_design"
)
@job("`optimal_design`, gap", "items", (3, 8, 16), ONE_FIT, support=W, function="optimal_design")
@job("`glr`, box", "items", (3, 12, 120), ONE_FIT, support=BOX, function="glr")
@job("`glr`, ball, Thurstone", "items", (3, 8, 14), ONE_FIT, support=BALL, function="glr")
@job("`glr`, gap", "items", (3, 8, 16), ONE_FIT, support=W, function="glr")
@job("`mle`, box", "items", (3, 12, 120), ONE_FIT, support=BOX, function="mle")
@job("`mle`, ball, Thurstone", "items", (3, 8, 14), ONE_FIT, support=BALL, function="mle")
@job("`mle`, gap", "items", (3, 8, 16), ONE_FIT, support=W, function="mle")
def on_a_support(items, support, function):
    wins, model = win_matrix(support, items), "thurstone" if support is BALL else "btl"
    given = support.sample(items, 1, SEED)[0] if function == "optimal_design" else wins
    return lambda: getattr(br, function)(given, support, model), scipy_on_the_box(wins)


@job("`Support.sample`, ball, K = 10", "draws", (100, 10_000, 100_000), "NumPy normals", prior=BALL)
@job("`Support.sample`, K = 10", "draws", (100, 10_000, 100_000), "NumPy normals", prior=W)
def sample(size, prior):
    return lambda: prior.sample(10, size, SEED), lambda: np.random.default_rng(SEED).normal(size=(size, 10))


@job(
    "`simulate`, Bayes policy, K = 10, 50 steps", "runs", (10, 1000, 10_000), "drawing outcomes", kind="bayes"
)
@job(
    "`simulate`, paper's policy, K = 3, 50 steps",
    "runs",
    (10, 1000, 10_000),
    "drawing outcomes",
    kind="paper",
)
def simulate(runs, kind):
    policy, items = (
        (br.paper_policy(W, budget=50), 3) if kind == "paper" else (br.bayes_policy(budget=50), 10)
    )
    return lambda: br.simulate(policy, W, items, runs, SEED), outcomes(50 * runs)


@job("`simulate`, Bayes policy, Thurstone, 2,000 steps", "items", (10, 100, 1000), "2,000 rank-one updates")
def many_items(items):
    policy, matrix, vector = br.bayes_policy(budget=2000, model="thurstone"), np.eye(items), np.ones(items)

    def updates():
        for _ in range(2000):
            np.subtract(matrix, np.outer(vector, vector), out=matrix)

    return lambda: br.simulate(policy, br.Normal(), items, 1, SEED), updates


@job("`Study.run`, `load_runs` and `summary`", "runs", (100, 50_000, 500_000), "`simulate`")
def study(runs):
    policy = br.paper_policy(W, budget=20, explore=1)

    def stored():
        br.Study({"p": policy}, items=3, replications=runs, seed=SEED).run(folder := unused_path())
        br.load_runs(folder).summary()

    return stored, lambda: br.simulate(policy, W, 3, runs, SEED)


@job("`forecast`, confidence 0.95", "items", (5, 15, 150), "one run of the policy")
def forecast(items):
    policy = br.bayes_policy(confidence=0.95, tolerance=1)
    return lambda: br.forecast(policy, items), lambda: br.simulate(policy, br.Normal(), items, 1, SEED)


ROWS = (1000, 100_000, 1_000_000)
_WRITERS = {
    "csv": (lambda frame, path: frame.to_csv(path, index=False), pd.read_csv),
    "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
    "json": (
        lambda frame, path: frame.to_json(path, orient="records"),
        lambda path: json.loads(path.read_bytes()),
    ),
    "jsonl": (
        lambda frame, path: frame.to_json(path, orient="records", lines=True),
        functools.partial(pd.read_json, lines=True),
    ),
    "xlsx": (
        lambda frame, path: frame.to_excel(path, index=False),
        functools.partial(pd.read_excel, engine="calamine"),
    ),
}


@job("`read_comparisons`, xlsx", "rows", (1000, 10_000, 100_000), "`pandas.read_excel`", kind="xlsx")
@job("`read_comparisons`, JSON Lines", "rows", ROWS, "`pandas.read_json`", kind="jsonl")
@job("`read_comparisons`, JSON", "rows", ROWS, "`json.loads`", kind="json")
@job("`read_comparisons`, Parquet", "rows", ROWS, "`pandas.read_parquet`", kind="parquet")
@job("`read_comparisons`, CSV", "rows", ROWS, "`pandas.read_csv`", kind="csv")
def read(rows, kind):
    path, (write, bare_read) = Path(f"votes.{kind}"), _WRITERS[kind]
    write(votes(200, rows), path)
    return lambda: br.read_comparisons(path), lambda: bare_read(path)


LABELS, ITEMS = "coding the labels", (15, 1500, 15_000)


@job("`fit` and its checks", "items", ITEMS, LABELS, read="warnings")
@job("`fit`, clustered errors", "items", ITEMS, LABELS, cluster="judge")
@job("`fit`, Thurstone, order effect", "items", ITEMS, LABELS, model="thurstone", order_effect=True)
@job("`fit` with errors, 60 rows an item", "items", ITEMS, LABELS)
def fit(items, read="table", **options):
    frame = votes(items, 60 * items).assign(judge=np.arange(60 * items) % 41)
    return lambda: getattr(br.fit(frame, **options), read), lambda: coded(frame)


@job("`fit`, exact errors", "items", (15, 400, 4000), "`numpy.linalg.inv`")
def exact_errors(items):
    frame, matrix = votes(items, 60 * items), np.eye(items) + 1
    return lambda: br.fit(frame, exact_se=True).table, lambda: np.linalg.inv(matrix)


@job("`plan`", "items", (15, 150, 1500), "`numpy.linalg.eigh`")
def plan(items):
    apart = np.abs(np.subtract.outer(np.arange(items), np.arange(items)))
    design = 4.0 * ((apart > 0) & (apart < 8))
    return lambda: repr(br.plan(design, np.linspace(-3, 3, items))), lambda: np.linalg.eigh(design)


@job("`plot_graph`, saved", "items", (15, 150, 1500), "empty axes", plot="plot_graph")
@job("`plot_scores`, saved", "items", (15, 150, 1500), "empty axes", plot="plot_scores")
def plots(items, plot):
    from bayesrank.figures.style import new_figure

    def saved(draw):
        figure, (ax,) = new_figure()
        draw(ax=ax)
        figure.savefig(io.BytesIO(), format="png")

    result = br.fit(votes(items, 20 * items))
    return lambda: saved(getattr(result, plot)), lambda: saved(lambda ax: None)


@job("`posterior` on W, Thurstone", "items", (3, 6, 12), "`fit`", prior=W, model="thurstone")
@job("`posterior`, Normal", "items", (5, 30, 300), "`fit`")
def posterior(items, **options):
    frame = votes(items, 40 * items)
    return lambda: br.posterior(frame, **options).pair_probabilities, lambda: br.fit(frame).table


@job("`calibrate`, three items on W", "runs", (50, 100, 1000), "`simulate`")
def calibrate(runs):
    policy = br.paper_policy(W, budget=40, explore=1)
    return lambda: br.calibrate(W, 3, replications=runs, seed=SEED), lambda: br.simulate(policy, W, 3, runs)


@job("`Experiment` on disk, 30 items", "answers", (20, 300, 3000), "bare SQLite commits", on_disk=True)
@job("`Experiment` in memory, 30 items", "answers", (100, 10_000, 100_000), "`simulate`", on_disk=False)
def experiment(answers, on_disk):
    policy = br.bayes_policy(budget=answers)

    def ask_and_tell():
        live = br.Experiment(
            [f"item {n}" for n in range(30)], policy, unused_path() if on_disk else None, SEED
        )
        while not live.done:
            question = live.ask()
            live.tell(question.id, winner=question.left)

    def commits():
        database = sqlite3.connect(unused_path(), isolation_level=None)
        database.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; CREATE TABLE log (entry)")
        for entry in range(2 * answers):
            database.execute("INSERT INTO log VALUES (?)", (entry,))
        database.close()

    return ask_and_tell, commits if on_disk else lambda: br.simulate(policy, np.zeros(30), replications=1)


def command(*words):
    """A job's call may be a command line, which is then timed as a whole process."""
    return [sys.executable, "-m", "bayesrank", *map(str, words)]


IMPORTS, IMPORTING = "importing pandas and Numba", [sys.executable, "-c", "import pandas, numba"]


@job("`bayesrank posterior`, 30 items", "rows", ROWS, IMPORTS, name="posterior")
@job("`bayesrank fit`, 30 items", "rows", ROWS, IMPORTS, name="fit")
def file_command(rows, name):
    votes(30, rows).to_csv("votes.csv", index=False)
    return command(name, "votes.csv"), IMPORTING


@job("`bayesrank simulate`", "runs", (10, 1000, 10_000), IMPORTS)
def simulate_command(runs):
    Path("study.toml").write_text('items = 3\ncost = 0.3\nprior = {}\n[policies.p]\nkind = "paper"')
    return command("simulate", "study.toml", "--replications", runs), IMPORTING


@job("`bayesrank paper --only table2`", "runs", (10, 100, 1000), IMPORTS)
def paper_command(runs):
    return command("paper", "--only", "table2", "--runs", runs), IMPORTING


@job("`bayesrank check-risk`, two items", "runs", (100, 300, 3000), IMPORTS)
def check_risk_command(runs):
    return command("check-risk", "--items", 2, "--costs", 1e-8, "--replications", runs), IMPORTING


@job("`bayesrank experiment export`", "answers", (100, 5000, 50_000), IMPORTS, action="export")
@job("`bayesrank experiment status`", "answers", (100, 5000, 50_000), IMPORTS, action="status")
@job("`bayesrank experiment ask`", "answers", (100, 5000, 50_000), IMPORTS, action="ask")
def experiment_command(answers, action):
    live = br.Experiment(
        [f"item {n}" for n in range(30)], br.bayes_policy(budget=10**6), f"{answers}.db", SEED
    )
    rng = np.random.default_rng(SEED)
    for _ in range(answers // 100):
        live.tell_batch(
            {question.id: rng.choice(["left", "right"]).item() for question in live.ask_batch(100)}
        )
    live.close()
    return command("experiment", action, f"{answers}.db"), IMPORTING
