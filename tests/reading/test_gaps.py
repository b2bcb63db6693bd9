"""Cells that have lost their value must not count as no wins."""

import pytest

import bayesrank as br


def read(tmp_path, text, kind="xlsx", **options):
    path, lines = tmp_path / f"a.{kind}", text.split(" / ")
    if kind == "csv":
        path.write_text("\n".join(lines))
    else:
        book = pytest.importorskip("openpyxl").Workbook()
        for line in lines:
            book.active.append([int(cell) if cell.isdecimal() else cell or None for cell in line.split(",")])
        book.save(path)
    return br.read_comparisons(path, **options)


@pytest.mark.parametrize("cell", ["#REF!", "#N/A", "=1+2"])
@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c / a,,1,2 / b,{},,3 / c,1,1,",
        "left,right,win1,win2,ties / a,b,1,2,0 / a,b,1,2,{}",
        "left,right,winner / a,b,left / a,b,{}",
        "left,right,winner / a,b,left / {0},{0},left",
    ],
)
def test_an_error_or_a_formula_with_no_value_is_refused(tmp_path, text, cell):
    with pytest.raises(br.InputError, match=r"row 3: .*spreadsheet error"):
        read(tmp_path, text.format(cell))


def test_errors_can_be_skipped_and_do_no_harm_where_nothing_is_read(tmp_path):
    rows = read(tmp_path, "winner,loser,note / a,b,=1+2 / b,a,#REF! / #REF!,a,", skip_unknown=True)
    assert len(rows) == 2
    assert read(tmp_path, ",a,b,total / a,#DIV/0!,1,=B2+C2 / b,2,,=B3+C3").weight.sum() == 3


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c / a,,1,2 / b,4 / c,1,1,",
        ",a,b,c / a,0,1,2 / b,4,0, / c,1,1,0",
        ",a,b,c / a,-,1,2 / c,1 / b,4,-,3",
        ",a,b,c / a,,1,2 / b / c,1,1,",
    ],
)
def test_a_row_of_a_full_matrix_that_ends_early_is_refused(tmp_path, text, kind):
    with pytest.raises(br.InputError, match=r" 3: the row ends before"):
        read(tmp_path, text, kind)


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        (",a,b,c / a / b,1 / c,2,3", "csv xlsx"),
        (",a,b,c / a,0 / b,0,0 / c,3,3,0", "csv xlsx"),
        (",a,b,c / a,,1,2 / b,,,3 / c", "csv xlsx"),
        (",a,b,c / a,,1,2 / b,1,,1 / c,0,1", "csv xlsx"),
        (",a,b,c / a,,1 / b,2,,1 / c,,2", "csv xlsx"),
        (",a,b,c / a,,,2 / b,3 / c,,1", "csv xlsx"),
        (",a,b,c / a,,1,2 / b,1,, / c,1,1,", "csv"),
    ],
)
def test_triangles_and_blanks_for_no_wins_are_read(tmp_path, text, kinds):
    for kind in kinds.split():
        assert read(tmp_path, text, kind).weight.sum() == 6
