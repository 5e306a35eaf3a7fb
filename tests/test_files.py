import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unpooled.analyses.findings import Part
from unpooled.errors import Refusal
from unpooled.files import as_cell, as_file_name, atomic_file, atomic_folder, from_cell
from unpooled.report import storage

AWKWARD = st.text("'=+-@\t\r1.e a/\\%")


@given(AWKWARD)
def test_a_cell_is_read_back_as_it_was(text):
    assert from_cell(as_cell(text)) == text


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\t=1"])
def test_a_formula_becomes_text(text):
    assert as_cell(text) == f"'{text}"


@pytest.mark.parametrize("text", ["-1", "+", "HLA-A", "CD4+", "-2.5e-3"])
def test_an_ordinary_label_is_left_alone(text):
    assert as_cell(text) == text


@given(AWKWARD.filter(bool), AWKWARD.filter(bool))
def test_each_label_has_a_file_name_of_its_own(one, other):
    name = as_file_name(one)
    assert not name.startswith(".")
    assert not set(name) & set("/\\")
    assert (name == as_file_name(other)) == (one == other)


def test_a_stored_table_is_read_back_whole(tmp_path):
    table = pd.DataFrame(
        {
            "donor": ["007", "7", "NA", "=1+1", 'a,"b"\nc', "Müller"],
            "=P1": [0.1 + 0.2, 1e-300, float("nan"), float("inf"), -1 / 3, 2.0],
            "n": range(6),
            "kept": [True, False] * 3,
        }
    )
    storage.write_part(Part(tables={"t": table}), tmp_path / "result.json")
    pd.testing.assert_frame_equal(
        storage.read_part(tmp_path / "result.json").tables["t"], table, check_exact=True
    )
    assert (tmp_path / "t.csv").read_text().startswith("donor,'=P1")


def fill(folder, **files):
    for name, text in files.items():
        (folder / name).write_text(text)


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def test_a_failure_leaves_nothing_new_and_loses_nothing_old(tmp_path):
    with pytest.raises(Refusal, match="No space"), atomic_folder(tmp_path / "new", "done") as folder:
        fill(folder, done="new")
        raise OSError(28, "No space left on device")
    assert contents(tmp_path) == {}

    fill(tmp_path, done="old")
    with (
        pytest.raises(KeyboardInterrupt),
        atomic_folder(tmp_path, "done", force=True, stale=["done"]) as folder,
    ):
        fill(folder, done="new")
        raise KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt), atomic_file(tmp_path / "done", force=True) as file:
        file.write_text("new")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"done": "old"}


@pytest.mark.parametrize("there", ["done", "table"])
def test_nothing_is_overwritten_without_force(tmp_path, there):
    fill(tmp_path, **{there: "old"})
    with pytest.raises(Refusal, match="--force"), atomic_folder(tmp_path, "done") as folder:
        fill(folder, done="new", table="new")
    assert contents(tmp_path) == {there: "old"}


def test_force_replaces_the_old_result_and_keeps_the_users_files(tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    fill(out, done="old", table="old", notes="mine")
    fill(tmp_path, outside="mine")
    with atomic_folder(out, "done", force=True, stale=["table", "../outside"]) as folder:
        fill(folder, done="new")
    assert contents(out) == {"done": "new", "notes": "mine"}
    assert (tmp_path / "outside").exists()
