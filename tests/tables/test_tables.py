import io

import numpy as np
import pandas as pd
import pytest

from tests.support.replicas.common import workbook
from trimodal.errors import UnusableError, UserError
from trimodal.tables import read_numeric_table, read_saved_table, read_table, read_text, to_numbers, write_table


def stream(content):
    return io.BytesIO(content.encode() if isinstance(content, str) else content)


SAVED = {
    "clean": 'participant,score,note\n007,1.5,"a, b"\n8,1200,é\n',
    "semicolons": "participant;score;note\r\n007;1,5;a, b\r\n8;1.200,0;é\r\n",
    "tabs and a mark": "\ufeffparticipant\tscore\tnote\n007\t1.5\ta, b\n8\t1200\té\n",
    "title and gaps": 'Participant list, 2026\n,,\n Participant , SCORE,Note,\n\n007, 1.5, "a, b",\n8,1 200,é\n,,\n',
    "hint and total": "sep=;\nparticipant;score;note\n007;1,5;a, b\n8;1200;é\nTotal;1201,5;\n",
    "two files joined": 'participant,score,note\r007,1.5,"a, b"\rparticipant,score,note\r8,1200,é',
    "workbook": workbook(
        [["PermutationData"], ["participant", "score", "note"], ["007", 1.5, "a, b"], [], [8, 1200.0, "é"]]
    ),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(content):
    table = read_table(stream(content), "t", expect=["participant"])
    assert list(table.columns) == ["participant", "score", "note"]
    assert table["participant"].tolist() == ["007", "8"]
    assert table["note"].tolist() == ["a, b", "é"]
    assert to_numbers(table["score"], "t").tolist() == [1.5, 1200]


def test_a_workbook_gives_what_it_shows():
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in (["participant", "task"], [7, "a"], [None, "b"]):
        sheet.append(row)
    sheet["A2"].number_format = "000"
    sheet.merge_cells("A2:A3")
    book.save(saved := io.BytesIO())
    assert read_table(stream(saved.getvalue()), "t", ["participant"])["participant"].tolist() == ["007", "007"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "t: it is empty"),
        ("a,b\n1,2\n3,é\n".encode("cp1252"), "t, row 3: its encoding is not UTF-8"),
        ("a,b\n\n1,x, y\n3,4\n", "t, row 3: it has 3 cells, but the header has 2"),
        ('a,b\n1,2\n3,"x\n5,6\n', "t, row 3: a quotation mark"),
        ("a,A\n1,2\n", "two columns are named 'a'"),
        (b"\xd0\xcf\x11\xe0....", "old or password-protected Excel"),
        (b"PK\x03\x04....", "not a readable .xlsx"),
        ('a,b\n"1,234",1\n7,1\n', "t, row 2: a '1,234' may have a decimal mark or a thousands mark"),
        ("a;b\n1.234;1,5\n7;1\n", "t, row 2: a '1.234' may have"),
        ("a;b\n1,5;1\n2.5;1\n", "Use one decimal mark"),
        ("a,b\n1,1\n1_0,1\n", "t, row 3: a '1_0' is not a number"),
    ],
)
def test_what_is_unclear_is_refused_with_its_place(content, message):
    with pytest.raises(UserError, match=message):
        to_numbers(read_table(stream(content), "t", ["a"])["a"], "t")


def test_a_decoder_gets_a_reason_without_a_place():
    with pytest.raises(UnusableError, match=r"^it is a macOS sidecar"):
        read_text(stream(b"\x00\x05\x16\x07\xb0"), "")


def test_written_text_cannot_become_a_formula_and_reads_back(tmp_path):
    texts = ["=1+1", "+cmd", "-x", "@SUM(A1)", "'=quoted", "007", "-3.5", "'tis", 'a,"b"\nc']
    write_table(pd.DataFrame({"=name": texts, "value": -1.5}), tmp_path / "t.csv")
    raw = pd.read_csv(tmp_path / "t.csv", dtype=str)
    assert raw["'=name"].tolist() == [f"'{text}" for text in texts[:5]] + texts[5:]
    assert set(raw["value"]) == {"-1.5"}
    assert read_table(tmp_path / "t.csv", "t")["=name"].tolist() == texts


@pytest.mark.parametrize("last", ["x", 'a,"b"\nc'])
def test_a_saved_table_comes_back_with_its_values_and_types(tmp_path, last):
    frame = pd.DataFrame({"id": ["007", "NA", "=a", "", last], "fold": range(5), "label": [0.0, 1, 1, 0, 1]})
    frame = frame.assign(p=[1 / 3, np.nan, 1e-300, -np.inf, 0.1 + 0.2], low=np.nan, abstained=frame["fold"] > 2)
    write_table(frame, tmp_path / "t.csv")
    pd.testing.assert_frame_equal(read_saved_table(tmp_path / "t.csv", ["id", "absent"]), frame, check_exact=True)
    write_table(frame[:0], tmp_path / "t.csv")
    assert list(read_saved_table(tmp_path / "t.csv", ["id"]).columns) == list(frame.columns)


@pytest.mark.parametrize(
    "content",
    [
        "x_0, X_0, name\n1e-005, -1.#IND, a\n2.5, -Inf, b\n",
        "\ufeffx_0;X_0;name\r\n0,00001;-nan(ind);a\r\n2,5;-inf;b\r\n",
        "Export\n\nx_0,X_0,name\n0.00001,n/a,a\n,,\n2.5,-inf,b\n",
        "x_0\tX_0\tname\r0.00001\t\ta\r2.5\t-inf\tb",
        workbook([["x_0", "X_0", "name"], [1e-5, None, "a"], [2.5, "-inf", "b"]]),
    ],
)
def test_measurements_keep_their_names_and_their_gaps(content):
    table = read_numeric_table(stream(content), "", lambda name: name != "name").dropna(how="all")
    assert list(table.columns) == ["x_0", "X_0"]
    np.testing.assert_array_equal(table, [[1e-5, np.nan], [2.5, -np.inf]])


def test_a_long_table_loses_no_row_between_blocks():
    values = np.arange(600_000.0).reshape(-1, 3)
    text = "".join(f"{a:.6f},{b:.6f},{c:.6f}\n" for a, b, c in values.tolist()).replace("599999.000000", "1.#QNAN")
    values[-1, -1] = np.nan
    table = read_numeric_table(stream(text), "", header=False)
    assert list(table.columns) == ["0", "1", "2"]
    np.testing.assert_array_equal(table, values)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("top", [[], ["\ufeff"], ["", ""], ["Export", "", ""]])
@pytest.mark.parametrize("header", [True, False])
def test_no_row_is_skipped_with_what_lies_above_a_table(top, end, header):
    rows = ["a,b,c", "1,2,3", "4,5,6", "7,8,9"] if header else ["1,2,3", "4,5,6", "7,8,9"]
    table = read_numeric_table(stream(end.join([*top, *rows, ""])), "", header=header)
    assert table.iloc[:, 0].tolist() == [1, 4, 7]


def test_a_long_table_with_a_repeated_header_is_read_whole():
    rows = [f"{row},{row / 7:.30f}\n" for row in range(100_000)]
    table = read_numeric_table(stream("".join(["a,b\n", *rows[:9], "a,b\n", *rows[9:]])), "", lambda name: name == "a")
    assert table["a"].tolist() == list(range(100_000))


def test_too_many_values_are_refused_before_they_are_read(monkeypatch):
    monkeypatch.setattr("trimodal.tables.numbers._MOST_VALUES", 150_000)
    content = "a,b\n" + "1,2\n" * 100_000
    assert len(read_numeric_table(stream(content), "", lambda name: name == "a")) == 100_000
    with pytest.raises(UnusableError, match="more than 150,000 values"):
        read_numeric_table(stream(content), "")


def test_a_table_that_is_cut_short_says_where():
    with pytest.raises(UnusableError, match="row 4: it has 2 of 3 cells"):
        read_numeric_table(stream("a,b,c\n1,2,3\n4,5,6\n7,8"), "")
