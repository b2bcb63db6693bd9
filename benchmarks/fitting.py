"""``br.fit`` beside its peers, each from a frame with text labels to a score for each name.

    python -m benchmarks.fitting [speed] [memory] [startup] [formats] [coverage] [alarms]

The first four run by default. A peer counts only if it comes within 1e-4 of the answer. Each is tried with
its defaults and with tight settings; peers that need a dense matrix are not run on 20,000 items.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesrank as br
from benchmarks.timing import best_time, duration, print_table

SHAPES = ((10, 500), (100, 1_000_000), (2000, 1_000_000), (20_000, 2_000_000))
ACCURACY = 1e-4
PATIENCE = 10  # seconds; a peer is stopped after that, and counts as taking so long


def votes(scores, left, right, generator):
    names = pd.array([f"item {at}" for at in range(len(scores))], "str")
    left_won = generator.random(len(left)) < expit(scores[left] - scores[right])
    winner = pd.array(["right", "left"], "str").take(left_won.astype(int))
    return pd.DataFrame({"left": names.take(left), "right": names.take(right), "winner": winner})


def random_votes(items, rows, seed=0, scores=None):
    generator = np.random.default_rng(seed)
    left = generator.integers(items, size=rows)
    right = (left + generator.integers(1, items, rows)) % items
    return votes(generator.normal(size=items) if scores is None else scores, left, right, generator)


def banded_votes(items=1000, width=10, repeats=5, seed=0):
    left = np.repeat(np.arange(items), width * repeats)
    right = left + np.tile(np.arange(1, width + 1), items * repeats)
    return votes(
        np.linspace(-10, 10, items), left[right < items], right[right < items], np.random.default_rng(seed)
    )


def coded(frame):
    codes, names = pd.factorize(pd.concat([frame["left"], frame["right"]]))
    left, right = codes.reshape(2, -1)
    left_won = (frame["winner"] == "left").to_numpy()
    return names, np.where(left_won, left, right), np.where(left_won, right, left)


def with_evalica(frame, **settings):
    import evalica

    winners = np.array([evalica.Winner.Y, evalica.Winner.X], object)[
        (frame["winner"] == "left").to_numpy(int)
    ]
    return np.log(
        evalica.bradley_terry(
            frame["left"].tolist(), frame["right"].tolist(), winners.tolist(), **settings
        ).scores
    )


def with_choix(frame):
    import choix

    names, winner, loser = coded(frame)
    wins = np.bincount(winner * len(names) + loser, minlength=len(names) ** 2).reshape(len(names), -1)
    return pd.Series(choix.ilsr_pairwise_dense(wins.astype(float), max_iter=1000), names)


def with_sklearn(frame, **settings):
    from scipy.sparse import csr_array
    from sklearn.linear_model import LogisticRegression

    names, winner, loser = coded(frame)
    flipped = np.arange(len(frame)) % 2
    signs = np.outer(1.0 - 2 * flipped, [1, -1]).ravel()
    columns = np.column_stack([winner, loser]).ravel().astype(np.int32)
    design = csr_array((signs, columns, np.arange(0, len(signs) + 1, 2, dtype=np.int32)))
    model = LogisticRegression(C=np.inf, fit_intercept=False, **settings).fit(design[:, 1:], 1 - flipped)
    return pd.Series(np.append(0, model.coef_[0]), names)


PEERS = {
    "evalica": with_evalica,
    "evalica, tight": lambda frame: with_evalica(frame, tolerance=1e-9, limit=100_000),
    "choix, I-LSR on counts": with_choix,
    "scikit-learn": with_sklearn,
    "scikit-learn, L-BFGS, tight": lambda frame: with_sklearn(frame, tol=1e-10, max_iter=10_000),
    "scikit-learn, Newton-CG": lambda frame: with_sklearn(frame, solver="newton-cg", tol=1e-9),
    "scikit-learn, Newton-Cholesky": lambda frame: with_sklearn(frame, solver="newton-cholesky", tol=1e-8),
}
DENSE = ("evalica", "choix", "scikit-learn, Newton-Cholesky")


def _timed_peer(connection, name, frame):
    PEERS[name](random_votes(5, 200))
    start = time.perf_counter()
    scores = PEERS[name](frame)
    once = time.perf_counter() - start
    connection.send((scores, once if once > 0.5 else best_time(lambda: PEERS[name](frame), 0.5, warm=False)))


def timed_peer(name, frame):
    """In a child process, so that it can be stopped."""
    import multiprocessing

    receiver, sender = multiprocessing.Pipe(False)
    child = multiprocessing.get_context("fork").Process(target=_timed_peer, args=(sender, name, frame))
    child.start()
    answer = receiver.recv() if receiver.poll(PATIENCE) else (None, PATIENCE)
    child.kill()
    child.join()
    return answer


def largest_connected(frame):
    """Peers have no answer where no MLE exists, so all get the part on which it does."""
    main = br.fit(frame).existence.components[0]
    return frame[frame["left"].isin(main) & frame["right"].isin(main)].reset_index(drop=True)


def speed():
    for peer in PEERS.values():
        peer(random_votes(5, 200))
    cases = {
        f"{items:,} x {rows:,}": lambda shape=(items, rows): random_votes(*shape) for items, rows in SHAPES
    }
    rows = []
    for shape, make in (cases | {"band of 1,000": banded_votes}).items():
        frame = largest_connected(make())
        answer = br.fit(frame).table["score"]
        ours = best_time(lambda frame=frame: br.fit(frame).table)
        times, inaccurate = {}, []
        for name in PEERS:
            already_accurate = name.endswith("tight") and name.split(",")[0] in times
            if already_accurate or (len(answer) > 5000 and name.startswith(DENSE)):
                continue
            scores, seconds = timed_peer(name, frame)
            if scores is None or (error := (scores - scores.mean() - answer).abs().max()) <= ACCURACY:
                times[name] = seconds
            else:
                inaccurate.append(f"{name} ({error:.2g})")
        fastest = min(times, key=times.get)
        over = "over " if times[fastest] == PATIENCE else ""
        rows.append(
            {
                "Items x rows": shape,
                "fit().table": duration(ours),
                "Scores alone": duration(best_time(lambda frame=frame: br.fit(frame))),
                "pandas.factorize": duration(
                    best_time(lambda frame=frame: [pd.factorize(frame[name]) for name in frame], 0.3)
                ),
                "Fastest accurate peer": f"{fastest}: {over}{duration(times[fastest])}",
                "Ratio": f"{times[fastest] / ours:.1f}",
                "Not accurate (largest error)": "; ".join(inaccurate),
            }
        )
    print_table(rows)


def run(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True)


# Linux's own record of the peak; getrusage would include the parent's.
_WITH_PEAK = """import sys
from bayesrank.cli import main
main(sys.argv[1:], standalone_mode=False)
print([line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line][0])"""


def memory():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for items, count in ((2000, 200_000), SHAPES[-1]):
            path = Path(folder, "votes.csv")
            random_votes(items, count).to_csv(path, index=False)
            start = time.perf_counter()
            peak = int(run("-c", _WITH_PEAK, "fit", path, "--format", "json").stdout.split()[-1])
            seconds = duration(time.perf_counter() - start)
            rows.append(
                {
                    "bayesrank fit, CSV to JSON": f"{items:,} x {count:,}",
                    "Time": seconds,
                    "Peak memory": f"{peak / 1024:.0f} MB",
                }
            )
    print_table(rows)


def startup():
    folder = Path(__file__).parents[1] / "tests" / "data" / "awkward"
    commands = {'python -c "import evalica"': ("-c", "import evalica")}
    for name in ("ties", "undefeated", "one_bad_judge"):
        commands[f"bayesrank fit {name}.csv"] = ("-m", "bayesrank", "fit", folder / f"{name}.csv")
    times = {name: [] for name in commands}
    for _ in range(5):
        for name, arguments in commands.items():
            times[name].append(best_time(lambda arguments=arguments: run(*arguments), 0, warm=False))
    print_table([{"Command": name, "Time": duration(min(seconds))} for name, seconds in times.items()])


def formats():
    frame = random_votes(100, 500_000)
    formats = {
        "csv": (frame, lambda path: frame.to_csv(path, index=False), pd.read_csv),
        "jsonl": (
            frame,
            lambda path: frame.to_json(path, orient="records", lines=True),
            lambda path: pd.read_json(path, lines=True),
        ),
        "json": (frame, lambda path: frame.to_json(path, orient="records"), pd.read_json),
        "parquet": (frame, frame.to_parquet, pd.read_parquet),
        "xlsx": (
            frame[:30_000],
            lambda path: frame[:30_000].to_excel(path, index=False),
            lambda path: pd.read_excel(path, engine="calamine"),
        ),
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for suffix, (part, write, read) in formats.items():
            write(path := Path(folder, f"votes.{suffix}"))
            rows.append(
                {
                    "Format": suffix,
                    "Rows": f"{len(part):,}",
                    "read_comparisons": duration(best_time(lambda path=path: br.read_comparisons(path), 0.5)),
                    "pandas, reading only": duration(best_time(lambda path=path, read=read: read(path), 0.5)),
                }
            )
    print_table(rows)


def coverage(runs=1000):
    rows = []
    for items, count, spread in (
        (5, 100, 1),
        (10, 500, 1),
        (10, 500, 0),
        (30, 600, 1),
        (30, 200, 1),
        (100, 10_000, 1),
    ):
        covered, ranked, existing = [], [], []
        for seed in range(runs):
            scores = pd.Series(
                np.linspace(-1.7, 1.7, items) * (spread or 1e-6), [f"item {at}" for at in range(items)]
            )
            result = br.fit(random_votes(items, count, seed, scores.to_numpy()))
            table = result.table.join(result.rank_intervals())
            truth = scores[table.index]
            covered.append((truth - truth.mean()).between(table["low"], table["high"]).mean())
            ranked.append(truth.rank(ascending=False).between(table["best_rank"], table["worst_rank"]).all())
            existing.append(result.mle_exists)
        rows.append(
            {
                "Items x rows": f"{items} x {count:,}{'' if spread else ', all but level'}",
                "MLE exists": f"{np.mean(existing):.1%}",
                "Score intervals": f"{np.mean(covered):.1%}",
                "All rank intervals at once": f"{np.mean(ranked):.1%}",
            }
        )
    print_table(rows)


def alarms(runs=400):
    rows = []
    for items, count, judges in (
        (2, 40, 4),
        (5, 100, 5),
        (10, 2000, 10),
        (30, 300, 30),
        (30, 3000, 300),
        (100, 5000, 20),
    ):
        raised = []
        for seed in range(runs):
            busy = 1 / np.arange(1, judges + 1)
            judge = np.random.default_rng([1, seed]).choice(judges, count, p=busy / busy.sum())
            said = " ".join(br.fit(random_votes(items, count, seed).assign(judge=judge)).checks.warnings)
            raised.append([word in said for word in ("Position bias", "One scale", "at odds")])
        rates = (f"{rate:.1%}" for rate in np.mean(raised, axis=0))
        rows.append(
            {
                "Items x rows x judges": f"{items} x {count:,} x {judges}",
                **dict(zip(("Position", "One scale", "Judges"), rates, strict=True)),
            }
        )
    print_table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (speed, memory, startup, formats, coverage, alarms)}
    for part in sys.argv[1:] or list(parts)[:4]:
        parts[part]()
