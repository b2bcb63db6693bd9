import numpy as np
import pandas as pd
import pytest

import bayesrank as br


@pytest.fixture
def read(tmp_path):
    def from_text(text, **options):
        path = tmp_path / "votes.csv"
        path.write_text(text.replace(" / ", "\n"), encoding="utf-8")
        return br.read_comparisons(path, **options)

    return from_text


def wins(rows):
    matrix = rows.win_matrix()
    return {(rows.items[i], rows.items[j]): matrix[i, j] for i, j in zip(*matrix.nonzero(), strict=True)}


def rows_of(header, *outcomes):
    return " / ".join([header, *(f"x,y,{outcome}" for outcome in outcomes)])


# In each, x wins twice and y once, and there is one tie.
LAYOUTS = {
    "plain": rows_of("left,right,winner", "left", "LEFT", "right", "Tie"),
    "Chatbot Arena": rows_of("model_a,model_b,winner", "model_a", "model_a", "model_b", "tie (bothbad)"),
    "Arena on Kaggle": rows_of(
        "model_a,model_b,winner_model_a,winner_model_b,winner_tie", "1,0,0", "1,0,0", "0,1,0", "0,0,1"
    ),
    "two items and a verdict": rows_of("System A,System B,verdict", "A>>B", "[[A]]", "B>A", "A=B"),
    "crowd-kit": rows_of("left,right,label,worker", "x,w", "x,w", "y,w", "tie,w"),
    "counts": rows_of("player1,player2,win1,win2,ties", "2,1,1"),
    "home and away counts": rows_of("home.team,away.team,home.wins,away.wins", "2.5,1.5"),
    "home and away": rows_of("home,away,result", 1, 1, -1, 0),
    "pwcmp": rows_of("condition_A,condition_B,is_A_selected", 1, 1, 0, 0.5),
    "football-data": rows_of("HomeTeam,AwayTeam,FTR", "H", "H", "A", "D"),
    "sports results": rows_of(
        "home_team,away_team,home_score,away_score", "10,9", "1,0", "0,3", "2,2", "NA,NA"
    ),
    "ice hockey": rows_of("opponent,visitor,o_goals,v_goals", "1,0", "1,0", "0,3", "2,2"),
    "comparative judgement": "judge,notChosen,chosen,count / j,y,x,2.5 / j,x,y,1.5",
    "winner and loser": "winner,loser,draw / x,y,no / x,y,no / y,x,no / y,x,yes",
    "two items and their scores": rows_of("team1,team2,score1,score2", "1,0", "1,0", "0,3", "2,2"),
    "two items and a share": rows_of("left,right,share,weight", "0.625,4"),
    "win matrix": ",y,x / x,2.5,- / y,,1.5",
}
EXPECTED = {("x", "y"): 2.5, ("y", "x"): 1.5}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_named_and_read(read, layout):
    rows = read(LAYOUTS[layout])
    assert (rows.layout, wins(rows)) == (layout, EXPECTED)
    assert rows.ordered.any() == (layout not in ("comparative judgement", "winner and loser", "win matrix"))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (
            rows_of("p,q,r", 0, 0, 1, 9),
            {"left": "p", "right": "q", "winner": "r", "outcomes": {0: "left", 1: "right", 9: 0.5}},
        ),
        (rows_of("p,q,r,s,t", "2,1,1"), {"left": "p", "right": "q", "wins": ("r", "s", "t")}),
        (rows_of("p,q,r,s", "3,1", "0,-1", "1,2", "4,4"), {"left": "P", "right": "Q", "scores": ["r", "s"]}),
        (rows_of("left,right,r,n", "0.625,4"), {"share": "r", "weight": "n"}),
        ("p,q,n / x,y,2.5 / y,x,1.5", {"winner": "p", "loser": "q", "weight": "n"}),
        (rows_of("left,right,winner,weight", "a,kg", "a,kg", "b,kg", "tie,kg"), {"weight": ""}),
        (rows_of("model_a,model_b,winner", "A", "A", "B", "tie"), {"left": "model_b", "right": "model_a"}),
        (rows_of("AwayTeam,HomeTeam,FTR", "A", "A", "H", "D"), {"left": "AwayTeam", "right": "HomeTeam"}),
        (rows_of("player1,player2,winner", 1, 1, 2, "draw"), {}),
        ("Y,item,X,remarks / 2.5,x,*,good / ,y,1.5,", {}),
        (rows_of("white,black,result", "1-0", "1-0", "0-1", "½-½"), {}),
        (rows_of("white,black,result", "1-0", "white", "0-1", "1/2-1/2"), {}),
        (rows_of("left,right,result", 1, 1, 0, 0.5), {}),
        ("item,x,y,Total / x,0,2.5,2.5 / y,1.5,0,1.5 / Total,1.5,2.5,4", {}),
    ],
)
def test_options_and_column_names_settle_other_layouts(read, text, options):
    assert wins(read(text, **options)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (rows_of("left,right,winner", 1, 0), "line 2: '1' .*--outcome"),
        (rows_of("home,away,result", 1, 0), "--outcome"),
        (rows_of("home,away,result", "H", "B"), "line 3: 'B'"),
        ("left,right,winner / A,B,A / B,A,A", "line 3: 'A' .*--winner-is"),
        ("left,right,winner / B,x,x / x,y,B", "--winner-is"),
        ("left,right,winner / x,y,x / x,y,z / z,y,y", "line 3: 'z'"),
        (rows_of("player1,player2,win1,win2", "1,2", "1,-2"), "line 3: '-2' in column 'win2' is negative"),
        (rows_of("left,right,winner,weight", "left,1", "left,"), "line 3: the empty cell in column 'weight'"),
        (rows_of("left,right,winner,weight", "left,inf"), "line 2: 'inf' .* not a number"),
        (rows_of("left,right,share", 1.5), "line 2: '1.5' .* share"),
        (rows_of("model_a,model_b,winner_model_a,winner_model_b", "1,1"), "line 2: .* single 1"),
        (rows_of("home,away,winner,neutral", "H,perhaps"), "line 2: 'perhaps'"),
        ("left,right,winner / x,y,left / x,,left", "line 3: the empty cell in column 'right'"),
        ("left,right / x,y", "line 1: there is no column for the outcome.*--winner"),
        ("left,winner / x,left", "line 1: .*such as 'right'"),
        ("system,baseline,score_a,score_b,verdict / x,y,1,2,A", "no columns of a known layout"),
        (rows_of("left,right,winner,Winner", "left,right"), "2 columns are called"),
        (",x,y / x,0,-1 / y,2,0", "line 2: '-1' in column 'y'"),
        (",x,y,z / x,0,1,1 / y,2,0,1 / w,1,1,0", "only a row or only a column"),
        (rows_of("left,right,winner", ""), "no comparisons. Skipped 1 row with no outcome"),
    ],
)
def test_what_is_wrong_or_ambiguous_stops_with_its_line_and_a_remedy(read, text, message):
    with pytest.raises(br.InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("left,right,winner / B,A,A / A,C,C", {}, {("A", "B"): 1, ("C", "A"): 1}),
        ("left,right,winner / x,left,left / x,y,left", {}, {("x", "left"): 1, ("x", "y"): 1}),
        ("left,right,winner / B,A,A", {"winner_is": "name"}, {("A", "B"): 1}),
        ("left,right,winner / B,A,A", {"winner_is": "side"}, {("B", "A"): 1}),
        ("worker,left,right,label / w,B,A,A", {}, {("A", "B"): 1}),
        ("left,right,winner / tie,x,tie / tie,x,left", {}, {("tie", "x"): 1.5, ("x", "tie"): 0.5}),
        ("left,right,winner / NA,x,NA / y,x,NA", {}, {("NA", "x"): 1}),
    ],
)
def test_an_item_may_be_named_like_an_outcome(read, text, options, expected):
    assert wins(read(text, **options)) == expected


def test_every_row_is_either_used_or_counted(read):
    header = "left,right,winner,weight"
    text = f"{header} / x,y,left,1 / x,x,left,1 / ,,, / x,y,,1 / x,y,?,1 / x,y,left,0 / {header}"
    rows = read(text, skip_unknown=True)
    assert len(rows) == 1
    assert list(rows.skipped.values()) == [1] * 6


def test_names_that_differ_only_in_case_stay_apart_with_a_message(read):
    rows = read("winner,loser / GPT,gpt / gpt,x")
    assert rows.items == ["GPT", "gpt", "x"]
    assert "'GPT' and 'gpt'" in rows.notes()[0]


def test_rows_swallowed_by_stray_quotes_get_a_message(read):
    assert "stray double quote" in read('winner,loser / "til,x / y,x / "til,x').notes()[0]


def test_a_key_must_not_hide_a_different_answer(read):
    text = rows_of("left,right,winner,id,judge", "left,1,p", "right,1,q", "right,1,q", "left,,", "left,,")
    with pytest.raises(br.InputError, match=r"line 3: the key '1' .* at line 2"):
        read(text, key="id")
    assert wins(read(text, key=["id", "judge"])) == {("x", "y"): 3, ("y", "x"): 1}


def test_only_some_rows_may_have_the_order_effect(read):
    assert read(rows_of("home,away,winner,neutral", "H,TRUE", "A,false", "D,")).ordered.tolist() == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize("by_order", [False, True])
@pytest.mark.parametrize(("items", "count"), [(4, 300), (60, 900)])
def test_pair_totals_equal_a_group_by(items, count, by_order):
    generator = np.random.default_rng(0)
    left, right = generator.integers(items, size=(2, count))
    frame = pd.DataFrame(
        {
            "left": left,
            "right": right,
            "share": generator.random(count),
            "weight": generator.random(count),
            "ordered": generator.random(count) < 0.7,
        }
    )
    rows = br.read_comparisons(frame)
    order = by_order * rows.ordered * 1.0
    swapped = (rows.left > rows.right) & (order == 0)
    columns = {
        "first": np.where(swapped, rows.right, rows.left),
        "second": np.where(swapped, rows.left, rows.right),
        "order": order,
        "wins": rows.weight * np.where(swapped, 1 - rows.share, rows.share),
        "losses": rows.weight * np.where(swapped, rows.share, 1 - rows.share),
    }
    expected = pd.DataFrame(columns).groupby(["first", "second", "order"]).sum().reset_index()
    pairs = rows.pairs(by_order)
    found = np.column_stack([pairs.first, pairs.second, pairs.covariates.sum(1), pairs.wins, pairs.losses])
    np.testing.assert_allclose(found[np.lexsort(found.T[2::-1])], expected)


SIDED = [
    *(text for text in LAYOUTS.values() if " / x,y," in text and not text.startswith(("winner", "judge"))),
    rows_of("away_team,home_team,away_score,home_score", "1,0", "1,0", "0,3", "2,2"),
    rows_of("away,home,result", -1, -1, 1, 0),
    rows_of("white,black,result", "1-0", "1-0", "0-1", "½-½"),
    rows_of("white,black,result", 1, 1, 0, 0.5),
    rows_of("player1,player2,winner", 1, 1, 2, "draw"),
    rows_of("a_name,b_name,verdict", "A", "A", "B", "tie"),
    rows_of("team1_id,team2_id,score1,score2", "1,0", "1,0", "0,3", "2,2"),
]


@pytest.mark.parametrize("text", SIDED, ids=lambda text: text.split(" / ")[0])
def test_naming_the_sides_in_either_order_keeps_the_winners(read, text):
    one, two = text.split(",")[:2]
    for left, right, first in ((one, two, "x"), (two, one, "y")):
        rows = read(text, left=left, right=right)
        assert (wins(rows), rows.items[rows.left[0]]) == (EXPECTED, first)


def test_what_the_user_says_of_an_outcome_goes_by_the_users_sides(read):
    text, sides = "p1,p2,win1,win2,part / x,y,2.5,1.5,0.375", {"left": "p2", "right": "p1"}
    assert wins(read(text, wins=("win2", "win1"), **sides)) == EXPECTED
    assert read(text, share="part", **sides).share.tolist() == [0.375]


@pytest.mark.parametrize("name", ["Freq", "n", "wins", "0", "size", "len", "n_games", "count(*)"])
def test_a_tally_counts_under_any_of_its_usual_names(read, name):
    assert wins(read(f",winner,loser,{name} / 0,x,y,5 / 1,y,x,3")) == {("x", "y"): 5, ("y", "x"): 3}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (rows_of("player1,player2,win1,win2,drawn,count", "2,1,1,4"), {}),
        (rows_of("player1,player2,win1,win2,weight", "5,3,0.5"), {}),
        (rows_of("player1,player2,win1,win2,count", "5,3,0.5"), {"weight": "count"}),
        (rows_of("left,right,winner,size", "a,big", "a,big", "b,big", "tie,small"), {}),
        (rows_of("left,right,winner,tie", "left,0", "left,", "right,0", "left,1"), {}),
        (rows_of("left,right,winner,draw", "left,1", "left,3.2", "right,2", "tie,1"), {}),
        (rows_of("model_a,model_b,winner_model_a,winner_model_b,winner_tie", "1,,", "1,,", ",1,", ",,1"), {}),
        ("loser,x,y / x,0,1.5 / y,2.5,0", {}),
        ("Loser \\ Winner,x,y / x,0,1.5 / y,2.5,0", {}),
        ("winner \\ loser,x,y / x,0,2.5 / y,1.5,0", {}),
        ("x,y / x,0,2.5 / y,1.5,0", {}),
        ('"x" "y" / "x" 0 2.5 / "y" 1.5 0', {}),
        ("winner,loser,label,result / x,y,,win / x,y,,KO / y,x,, / y,x,,Draw", {}),
        (
            "w,l,result / x,y,W / x,y,W / y,x,W / y,x,D",
            {"winner": "w", "loser": "l", "outcomes": {"D": "tie"}},
        ),
        (
            "w,l,p,q / x,y,2,1 / x,y,, / y,x,1,0 / y,x,1,1",
            {"winner": "w", "loser": "l", "scores": ("p", "q")},
        ),
        ('\ufeffwinner,loser,count / x,y,2.5 / \ufeff"Winner","Loser",count / y,x,1.5', {}),
        ("x,y,winner,count / x,y,x,2.5 / x,y,y,1.5", {"left": "x", "right": "y"}),
    ],
)
def test_counts_draws_and_axes_are_read_as_the_file_means_them(read, text, options):
    assert wins(read(text, **options)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (rows_of("p,q,win1,win2", "3,1"), {"left": "q", "right": "p"}, "--wins"),
        (rows_of("away,home,score1,score2", "3,1"), {}, "--scores"),
        (rows_of("model_b,model_a,winner", "left"), {}, "--outcome"),
        ("winner,loser,n / x,y,1 / y,x,2 / x,z,3", {}, "'n' could count.*--weight"),
        ("winner,loser,size / x,y,512 / x,y,256", {}, "'size' could count"),
        ("winner,loser,n,day / x,y,5,1", {}, "'n' could count"),
        ("winner,loser,weight,count / x,y,0.5,4", {}, "'count' could count"),
        ("winner,loser,wins,losses / x,y,3,1", {}, "'losses' .*--wins"),
        (rows_of("player1,player2,win1,win2,count", "3,1,5"), {}, "could multiply.*--weight"),
        (rows_of("player1,player2,win1,win2,weight", "3,1,4"), {}, "could multiply"),
        (rows_of("winner,loser,winner_score,loser_score", "2,1", "1,1"), {}, "line 3: .*--scores"),
        (rows_of("winner,loser,score", "2-1", "1-1"), {}, "line 3: '1-1' .*--outcome"),
        (rows_of("winner,loser,result", "W", "D"), {}, "line 3: 'D' .*--outcome"),
        (rows_of("player1,player2,win1,win2", "1,5", "3"), {}, "line 3: the empty cell in column 'win2'"),
        (rows_of("player1,player2,win1,win2", "NA,NA", "3,NA"), {}, "line 3: 'NA' in column 'win2'"),
        ("winner,loser / x,y / loser,winner / y,x", {}, "line 3: .*another order"),
        ('"winner","loser" / "1","x","y"', {}, "line 2: .*row names"),
    ],
)
def test_a_file_with_two_readings_stops_and_names_the_option(read, text, options, message):
    with pytest.raises(br.InputError, match=message):
        read(text, **options)


def test_level_scores_are_wins_once_the_winner_is_named(read):
    text = "winner,loser,winner_score,loser_score / x,y,1,1"
    assert wins(read(text, winner="winner", loser="loser")) == {("x", "y"): 1}


@pytest.mark.parametrize(
    "text", ["winner,loser / x,y / draw,y", "team_a,team_b,winner,loser / x,y,A,B / y,z,B,A"]
)
def test_outcomes_in_the_winner_and_loser_columns_are_not_taken_for_items(read, text):
    with pytest.raises(br.InputError, match="looks like an outcome"):
        read(text)
    assert len(read(text, winner_is="name")) == 2


@pytest.mark.parametrize("text", ["winner,loser,judge,day / A,B,j,1", "team_a,team_b,winner,loser / B,A,A,B"])
def test_items_called_a_and_b_stay_items(read, text):
    assert wins(read(text)) == {("A", "B"): 1}


def test_a_tie_that_has_lost_is_an_item():
    assert len(br.read_comparisons([("tie", "shirt"), ("shirt", "tie")])) == 2


def test_the_remedy_for_sides_in_the_winner_column_works(read):
    text = "team_a,team_b,winner,loser / x,y,A,B / y,z,B,A"
    assert wins(read(text, left="team_a", right="team_b")) == {("x", "y"): 1, ("z", "y"): 1}
