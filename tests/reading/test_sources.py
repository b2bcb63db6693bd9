import json
import random
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import bayesrank as br
from bayesrank.data.files import read_table
from bayesrank.data.interning import interned
from bayesrank.results import csv_table

FRAME = pd.DataFrame(
    {
        "left": ["NA", "007", 'é, "x"', "1.10"],
        "right": ["7", "NA", "007", "=1+1"],
        "winner": ["left", "tie", "right", "left"],
        "weight": [1, 2.5, 1200, 1],
    }
)
CSV = FRAME.to_csv(index=False)


def assert_is_the_frame(rows):
    table = rows.table
    assert (
        table[["left", "right", "weight"]].to_numpy().tolist()
        == FRAME[["left", "right", "weight"]].to_numpy().tolist()
    )
    assert table["share"].tolist() == [1, 0.5, 0, 1]


WRITERS = {
    "a.csv": lambda path: FRAME.to_csv(path, index=False),
    "index.csv": FRAME.to_csv,
    "a.csv.gz": lambda path: FRAME.to_csv(path, index=False),
    "a.jsonl.bz2": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "a.tsv": lambda path: FRAME.to_csv(path, index=False, sep="\t"),
    "german.CSV": lambda path: FRAME.to_csv(path, index=False, sep=";", decimal=",", encoding="utf-8-sig"),
    "windows.txt": lambda path: FRAME.to_csv(path, index=False, sep="|", lineterminator="\r\n"),
    "titled.csv": lambda path: path.write_text(f'Votes; May\n"by a, b",,,\n\n{CSV}\n,,,\n', encoding="utf-8"),
    "upper.csv": lambda path: FRAME.rename(columns=lambda name: f" {name.upper()} ").to_csv(path),
    "trailing.csv": lambda path: path.write_text(CSV.replace("0\n", "0,\n"), encoding="utf-8"),
    "ours.csv": lambda path: path.write_text(csv_table(br.read_comparisons(FRAME).table), encoding="utf-8"),
    "a.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "lines.json": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "records.json": lambda path: FRAME.to_json(path, orient="records", indent=2),
    "columns.json": FRAME.to_json,
    "split.json": lambda path: FRAME.to_json(path, orient="split"),
    "lists.json": lambda path: path.write_text(json.dumps(FRAME.to_dict("list"))),
    "wrapped.json": lambda path: path.write_text(
        json.dumps({"version": 1, "votes": FRAME.to_dict("records")})
    ),
    "a.parquet": FRAME.to_parquet,
    "pieces.parquet": lambda path: FRAME.assign(nested=[{"a": [1], "b": "x"}] * 4).to_parquet(
        path, row_group_size=3
    ),
    "categories.parquet": FRAME.astype("category").to_parquet,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_way_of_saving_gives_the_same_comparisons(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_is_the_frame(br.read_comparisons(tmp_path / name))


def test_a_workbook_is_read_from_the_one_sheet_that_holds_comparisons(tmp_path):
    pytest.importorskip("openpyxl")
    path, frame = tmp_path / "a.xlsx", pd.DataFrame({"winner": [7, "007"], "loser": ["x", "y"]})
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
        frame.to_excel(book, sheet_name="May", startrow=3, startcol=2)
    assert br.read_comparisons(path).items == ["7", "007", "x", "y"]
    with pd.ExcelWriter(path, mode="a") as book:
        frame.assign(loser=["x", None]).to_excel(book, sheet_name="June", startrow=2)
    with pytest.raises(br.InputError, match=r"'May' and 'June'.*sheet"):
        br.read_comparisons(path)
    with pytest.raises(br.InputError, match="row 5: the empty cell"):
        br.read_comparisons(path, sheet="June")


@pytest.mark.parametrize(
    "data",
    [
        FRAME,
        FRAME.astype(object),
        FRAME.astype("category"),
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        FRAME.set_index(["left", "right"]),
        pd.concat([FRAME[:1], FRAME[1:]]),
        FRAME.to_dict("list"),
        FRAME.to_dict("records"),
        list(FRAME.itertuples()),
        FRAME.to_records(),
        pa.Table.from_pandas(FRAME),
    ],
    ids=lambda data: type(data).__name__,
)
def test_every_table_in_memory_gives_the_same_comparisons(data):
    assert_is_the_frame(br.read_comparisons(data))


def test_polars_frames_are_read():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame(FRAME.to_dict("list"))
    for data in (frame, frame.lazy(), frame.with_columns(pl.col("left", "winner").cast(pl.Categorical))):
        assert_is_the_frame(br.read_comparisons(data))


WINS = np.array([[0, 2, 0], [1, 0, 1], [0, 0, 0]])
PAIRS = [(0, 1), (0, 1), (1, 0), (1, 2)]


@pytest.mark.parametrize(
    "data",
    [
        WINS,
        WINS.tolist(),
        sparse.csr_array(WINS),
        pd.DataFrame(WINS)[[2, 0, 1]],
        pd.crosstab(*np.transpose(PAIRS), rownames=["winner"], colnames=["loser"]).T,
        pd.crosstab(*np.transpose(PAIRS), rownames=["Winner"], colnames=["Loser"], margins=True),
        pd.DataFrame(WINS.T).rename_axis("loser"),
        pd.DataFrame(WINS.T).rename_axis(columns="winner"),
        pd.DataFrame(PAIRS, columns=["winner", "loser"]).groupby(["winner", "loser"]).size(),
        pd.DataFrame(PAIRS, columns=["winner", "loser"]).groupby(["winner", "loser"]).size().reset_index(),
        PAIRS,
        np.array(PAIRS, float),
        {(0, 1): 2, (1, 0): 1, (1, 2): 1},
    ],
    ids=lambda data: type(data).__name__,
)
def test_pairs_and_win_matrices_agree(data):
    rows = br.read_comparisons(data)
    assert rows.items == ["0", "1", "2"]
    np.testing.assert_array_equal(rows.win_matrix(), WINS)


def test_two_pairs_are_not_taken_for_a_matrix():
    assert br.read_comparisons([(0, 3), (1, 0)]).items == ["0", "1", "3"]
    assert br.read_comparisons([[0, 3], [1, 0]]).win_matrix().tolist() == [[0, 3], [1, 0]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "line 1: the file is empty"),
        ("a.csv", b"winner,loser\nx,y\ncaf\xe9,y\n", "line 3: .*encoding"),
        ("a.csv", "winner,loser\nx,y\n".encode("utf-16-le"), "encoding"),
        ("a.csv", b"winner,loser\nx,y\nx, Jr,y\n", "line 3: the row has more cells"),
        ("a.csv", b"winner,loser\nx,y\nx,y,z,w,v\n", "line 3: the row has more cells"),
        ("a.csv", b'winner,loser\nx,y\nx,"y\nx,y\n', "line 3: a double quote"),
        ("a.csv", b'Title\n\nleft,right,winner,note\nx,y,left,"a\nb"\n\nx,y,oops,\n', "line 7: 'oops'"),
        ("a.csv", b"winner;loser;count\nx;y;1.200\n", "line 2: '1.200' .*decimal"),
        ("a.jsonl", b'{"winner":"x","loser":"y"}\n\n{"winner":"x",\n', "line 3: this is not JSON"),
        ("a.jsonl", b'{"winner":"x","loser":"y"}\n\n{"winner":"x"}\n', "line 3: the empty cell"),
        ("a.json", b"[]", "no comparisons"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.csv.gz", b"winner,loser\n", "cannot be read"),
        ("a.zip", b"PK\3\4\0\xff", "Unpack it"),
        ("a.xlsx", b"winner,loser\n", "not a workbook"),
        ("a.parquet", b"winner,loser\n", "not a Parquet file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_gets_its_line_and_a_remedy(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(br.InputError, match=message):
        br.read_comparisons(tmp_path / name)


@pytest.mark.parametrize(
    "data",
    [
        None,
        3,
        [],
        [("a", "b", "c")],
        ["ab", "cd"],
        np.ones((3, 4)),
        np.ones((2, 2)),
        -np.ones((3, 3)),
        np.zeros((3, 3)),
        pd.DataFrame(),
        "no such file.csv",
    ],
    ids=lambda data: type(data).__name__,
)
def test_what_holds_no_comparisons_is_refused(data):
    with pytest.raises(br.InputError):
        br.read_comparisons(data)


def test_options_settle_the_encoding_and_the_decimal_mark(tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes("winner;loser;count\ncafé;y;1.200\n".encode("cp1252"))
    rows = br.read_comparisons(path, encoding="cp1252", decimal=",")
    assert (rows.items[0], rows.weight[0]) == ("café", 1200)


def test_any_table_can_be_read_as_text(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("Sheet 1\nid;note\n007;NA\n\n8; b \n")
    table = read_table(path)
    assert table.text().to_numpy().tolist() == [["007", "NA"], ["8", "b"]]
    assert table.place(table.text().index[1]) == "line 5"


def test_a_long_file_keeps_its_names_as_text(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("winner,loser\n" + "007,7\n7.0,NA\n" * 200_000 + "x,\n")
    assert br.read_comparisons(path, skip_unknown=True).items == ["007", "7.0", "7", "NA"]
    with pytest.raises(br.InputError, match="line 400002"):
        br.read_comparisons(path)


def test_a_long_column_of_numbers_stays_text(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("winner,loser\n" + "007,1.10\n" * 400_000)
    assert br.read_comparisons(path).items == ["007", "1.10"]


def test_a_dictionary_column_may_hold_nulls_repeats_and_unused_entries():
    winner = pa.DictionaryArray.from_arrays([3, 1, None, 2], ["unused", "x", "y", "x"])
    rows = br.read_comparisons(pa.table({"winner": winner, "loser": list("yyyx")}), skip_unknown=True)
    assert (rows.items, rows.win_matrix().tolist()) == (["x", "y"], [[0, 2], [1, 0]])


def test_interning_agrees_with_the_strings_themselves():
    generator = random.Random(0)
    names = [
        "",
        *("".join(generator.choices("a\0é", [9, 1, 1], k=generator.randrange(40))) for _ in range(3000)),
    ]
    cells = [*generator.choices(names, k=60_000), "a", ""]
    whole = pa.array(cells)
    for chunks in (
        [whole],
        [whole[:30_001], whole[30_001:]],
        [whole[at : at + 999] for at in range(0, len(cells), 999)],
    ):
        codes, distinct = interned(pa.chunked_array(chunks))
        assert distinct == list(dict.fromkeys(cells))
        assert [distinct[code] for code in codes] == cells
    assert interned(pa.chunked_array([list(map(str, range(70_000)))])) is None


@pytest.mark.parametrize(
    "name", ["a.csv", "german.CSV", "a.jsonl", "records.json", "split.json", "a.parquet"]
)
def test_a_damaged_file_gives_finite_scores_or_a_clear_error(tmp_path, name):
    path, generator = tmp_path / name, random.Random(1)
    WRITERS[name](path)
    sound, outcomes = path.read_bytes(), set()
    for _ in range(150):
        content = bytearray(sound)
        for _ in range(generator.randrange(1, 4)):
            at = generator.randrange(len(content))
            content[at : at + generator.randrange(4)] = generator.choice(
                [b"", b",", b'"', b"\n", b"\r", b"-", b"9e99", b"[", b"{}", b"\xff", b";"]
            )
        path.write_bytes(content)
        try:
            with warnings.catch_warnings(action="ignore", category=br.BayesrankWarning):
                outcomes.add(bool(np.isfinite(br.fit(path).table).all(axis=None)))
        except br.InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_true_and_one_in_a_column_are_two_items():
    frame = pd.DataFrame({"winner": [True, 1, "x", "x"], "loser": ["x", "x", 1, True]})
    assert br.fit(frame).table["score"].to_dict() == {"1": 0, "True": 0, "x": 0}
