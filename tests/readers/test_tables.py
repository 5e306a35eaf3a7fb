import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from unpooled.errors import Refusal
from unpooled.limits import Limit
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.tables import Table, body, read_table, sizes


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def read(content, name="site.csv", **mapping):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(folder / name, SiteMapping(**mapping))

    return read


def column_of(cells, delimiter):
    return f"id{delimiter}x\n" + "".join(f'P{delimiter}"{cell}"\n' for cell in cells)


@given(
    values=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), mark=st.sampled_from(".,")
)
def test_numbers_are_read_to_the_last_bit(read, values, mark):
    text = column_of([repr(value).replace(".", mark) for value in values], ";")
    assert read(text, decimal=mark).numbers("x").tolist() == values


@given(
    values=st.lists(st.integers(0, 10**9), min_size=1), marks=st.sampled_from([",.", ".,", " ,", "\u2019."])
)
def test_grouped_thousands_beside_a_decimal_mark(read, values, marks):
    cells = [f"{value / 100:,.2f}".translate(str.maketrans(",.", marks)) for value in values]
    assert read(column_of(cells, "\t")).numbers("x").tolist() == [value / 100 for value in values]


@pytest.mark.parametrize(
    ("cell", "delimiter"), [("1,022", ","), ("1,022", ";"), ("1.022", ";"), ("1.022", "\t")]
)
def test_a_mark_that_may_group_thousands_must_be_declared(read, cell, delimiter):
    text, mark = column_of(["306", "455", cell], delimiter), cell[1]
    with pytest.raises(Refusal, match=f"Row 4, column 'x': '{cell}' is ambiguous.*decimal ="):
        read(text).numbers("x")
    assert read(text, decimal=mark).numbers("x")[2] == 1.022
    assert read(text, decimal=",."[mark == ","]).numbers("x")[2] == 1022


@pytest.mark.parametrize("cell", ["12 days", ">90", "1,5", "1.2.3", "inf", "1e999", "0x10", "2020-01-01"])
def test_what_is_not_a_number_is_refused_by_row(read, cell):
    with pytest.raises(Refusal, match=f"Row 5, column 'x': '{cell}' is"):
        read(column_of(["0.5", "", "2.5", cell], ",")).numbers("x")


def test_a_spreadsheet_s_numbers_and_text_mix():
    table = Table(pd.DataFrame({"x": [1.234, "2,5", None, "n/a", 7]}), SiteMapping(), "sheet")
    np.testing.assert_array_equal(table.numbers("x"), [1.234, 2.5, np.nan, np.nan, 7])
    with pytest.raises(Refusal, match="ambiguous"):
        Table(pd.DataFrame({"x": [306, "1.022"]}), SiteMapping(), "sheet").numbers("x")


def test_an_accent_is_one_letter_however_it_is_stored(read):
    table = read("id,x\nZoe\u0308,Zoe\u0308\nZo\u00eb,Zo\u00eb\n")
    assert table.labels("x").nunique() == table.identifiers("id").nunique() == 1


@given(st.lists(st.text('ab,;\t"\n#é ', min_size=1).map(lambda text: f"x{text}x"), min_size=1, max_size=8))
def test_quoted_text_comes_back_as_written(read, texts):
    frame = pd.DataFrame({"id": range(len(texts)), "note": texts, "n": 1})
    assert read(frame.to_csv(index=False, quoting=2)).identifiers("note").tolist() == texts


@given(st.binary(max_size=60) | st.text('a1,;\t"\n\r# ', max_size=40).map(str.encode))
def test_any_bytes_are_read_or_refused(read, content):
    try:
        assert all(type(name) is str for name in read(content).frame.columns)
    except Refusal as refusal:
        assert "site.csv" in str(refusal)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("id,arm\n1,Müller\n".encode("cp1252"), "not UTF-8"),
        (("id,arm\n" + "1,a\n" * 9000 + "1,ü\n").encode("cp1252"), "not UTF-8"),
        ("id\tarm\n1\ta\n".encode("utf-16"), "not UTF-8"),
        ("a,b,c\n1,2,3\n1,2,3\n1,2\n", "Row 4 has 2 fields, not 3"),
        ("a,b,c\n1,2,3\n1,2,5,3\n1,2,3\n", "Row 3 has 4 fields, not 3"),
        ('a,b,c\n1,2,x\n1,2,"x\n1,2,y\n1,2,z"\n', "quote in row 3 is not closed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_broken_file_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(Refusal, match=cause):
        read(content)


def test_a_path_that_is_no_table_is_refused(read, tmp_path):
    for path, cause in ((tmp_path, "folder"), (tmp_path / "lost.csv", "no such file")):
        with pytest.raises(Refusal, match=cause):
            read_table(path, SiteMapping())
    with pytest.raises(Refusal, match="Export the table as CSV"):
        read(b"RDX3", "site.rds")


def test_names_that_differ_only_in_case_are_not_guessed_between(read):
    table = read("Time,TIME,ph_ecog\n1,2,3\n")
    assert (table.find("TIME"), table.find("PH.ECOG")) == ("TIME", "ph_ecog")
    with pytest.raises(Refusal, match="Several columns could be 'time'"):
        table.find("time")


def test_labels_that_differ_only_in_case_are_not_guessed_between(read):
    assert read("id,x\n1,Aa\n2,aa\n").labels("x", ["aa", "Aa"]).tolist() == ["Aa", "aa"]
    with pytest.raises(Refusal, match="does not list: 'AA'"):
        read("id,x\n1,AA\n").labels("x", ["aa", "Aa"])


@given(
    notes=st.lists(st.text('a,"\n#', max_size=6), min_size=1, max_size=12),
    block_bytes=st.integers(40, 90),
    last=st.booleans(),
)
@example(notes=["x" * 20, "ab\nc,d,e"], block_bytes=40, last=True)
def test_where_a_file_is_cut_into_pieces_changes_nothing(read, notes, block_bytes, last):
    frame = pd.DataFrame({"id": [f"P{at}" for at in range(len(notes))], "note": notes, "n": "1"})
    frame = frame[["id", "n", "note"]] if last else frame
    content = frame.to_csv(index=False)

    def outcome():
        try:
            return read(content).frame.to_dict()
        except Refusal as refusal:
            return str(refusal)

    whole = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(body, "_MOST_BLOCK_BYTES", block_bytes)
        assert outcome() == whole


def test_a_category_without_a_row_is_not_a_label():
    table = Table(pd.DataFrame({"x": pd.Categorical(["b", None], ["a", "b"])}), SiteMapping(), "cells")
    assert table.labels("x").cat.categories.tolist() == ["b"]
    assert table.labels("x", ["b"]).cat.codes.tolist() == [0, -1]


def test_a_table_past_the_limit_is_refused_before_its_end(read, monkeypatch):
    monkeypatch.setattr(sizes, "ROWS", Limit("rows", 100, "Split it."))
    monkeypatch.setattr(body, "_MOST_BLOCK_BYTES", 1000)
    with pytest.raises(Refusal, match="past the limit of 100"):
        read(gzip.compress(b"a,b\n" + b"1,2\n" * 100_000 + b"broken\n"), "site.csv.gz")
