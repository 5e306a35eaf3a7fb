"""The commands as a user types them: exit status, refusals, and what a result's folder holds."""

import asyncio
import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import trials
from synthetic_cells import make_cells

import unpooled
from unpooled.cli import main

STUDY = """\
name = "trial"
[survival]
time = "days"
unit = "days"
horizon = 100
event = "status"
event_values = ["dead"]
censored_values = ["alive"]
group = "arm"
groups = ["=1+1", "007"]
"""
SIMULATE = "simulate study.toml --data patients.csv --split-by hospital --out result"


@pytest.fixture
def patients(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UNPOOLED_HOME", str(tmp_path / "home"))
    number = np.arange(90)
    table = pd.DataFrame(
        {
            "patient": [f"PERSON-{each}" for each in number],
            "days": np.where(number == 4, np.nan, number + 1),
            "status": np.where(number % 7, "dead", "alive"),
            "arm": np.where(number % 2, "=1+1", "007"),
            "hospital": np.where(number % 3, "north", "../x"),
        }
    )
    table.to_csv("patients.csv", index=False)
    Path("study.toml").write_text(STUDY)
    return table


@pytest.fixture
def command(patients, capsys):
    def run(line):
        with pytest.raises(SystemExit) as ended:
            main(shlex.split(line))
        return ended.value.code or 0, "".join(capsys.readouterr())

    return run


def contents(folder="."):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def test_a_result_says_how_it_was_made_and_keeps_individuals_under_sites(command):
    assert command(SIMULATE)[0] == 0
    summary = json.loads(Path("result/result.json").read_text())
    assert summary["format"] == 1
    assert summary["run"]["software"] == f"unpooled {unpooled.__version__}"
    assert (summary["run"]["study"], summary["run"]["settings"]["horizon"]) == ("trial", 100)
    naming = {file for file, content in contents("result").items() if b"PERSON-" in content}
    assert naming == {Path("result/sites/%2E.%2Fx", name) for name in ("left_out.csv", "report.html")}
    left_out = unpooled.load("result").sites["../x"].tables["left_out"]
    assert left_out.to_numpy().tolist() == [["PERSON-4", "missing time", 1]]
    assert set(pd.read_csv("result/curve.csv")["group"]) == {"'=1+1", "007"}


def test_a_result_is_replaced_only_with_force_and_other_files_stay(command):
    command(SIMULATE)
    Path("result/notes.txt").write_text("mine")
    before = contents()
    status, said = command(again := "pooled study.toml patients.csv --out result")
    assert status == 1 and "--force" in said and contents() == before
    assert command(f"{again} --force")[0] == 0
    assert [folder.name for folder in Path("result/sites").iterdir()] == ["pooled"]
    assert Path("result/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("pooled study.toml nothing.csv --out out", "nothing.csv: There is no such file. Check"),
        ("pooled study.toml . --out out", "This is a folder"),
        ("pooled patients.csv study.toml --out out", "patients.csv: This is not valid TOML"),
        ("simulate study.toml --data patients.csv --split-by hopsital --out out", "Did you mean 'hospital'"),
        ("simulate study.toml --out out", "--site NAME=FILE"),
        ("utility study.toml --data patients.csv --out out", "takes a programs study"),
        ("project . patients.csv --out out.csv", "Name the folder of a finished result"),
        ("release . --out out", "Name the folder of a finished result"),
        ("demo --out patients.csv --force", "patients.csv: This is a file, where a folder is needed"),
        ("audit study.toml --data nothing.csv --out patients.csv", "where a folder is needed"),
        ("init survival patients.csv --out patients.csv --force", "would replace the data"),
        ("project . patients.csv --out patients.csv --force", "would replace the data"),
        ("check study.toml --data patients.csv --sheet patients.csv --force", "would replace the data"),
    ],
)
def test_a_refusal_gives_cause_and_remedy_and_changes_nothing(command, line, says):
    before = contents()
    status, said = command(line)
    assert status == 1 and says in said
    assert contents() == before and not Path("out").exists()


def test_a_refusal_reaches_the_shell_without_a_traceback(patients):
    line = [sys.executable, "-m", "unpooled", "release", "nowhere", "--out", "out"]
    ended = subprocess.run(line, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, ended.stderr.count("\n")) == (1, "", 1)
    assert ended.stderr.startswith("Error: nowhere")


def test_an_audit_may_lie_beside_its_inputs_but_not_on_a_result(command):
    assert command("audit study.toml --data patients.csv --out .")[0] == 0
    command(SIMULATE)
    assert "holds other files" in command("audit study.toml --data patients.csv --out result --force")[1]


def test_sums_without_the_phenotype_say_how_to_keep_it(command):
    cells = make_cells()
    cells.write_h5ad("cells.h5ad")
    types = json.dumps(list(cells.obs["cell_type"].unique()))
    Path("study.toml").write_text(
        f'name = "x"\n[programs]\ncell_types = {types}\nrank = 1\nphenotype = "phenotype"'
    )
    assert command("pseudobulk cells.h5ad --donor donor --cell-type cell_type --out sums.h5ad")[0] == 0
    assert "again with --keep phenotype" in command("check study.toml --data sums.h5ad")[1]


def test_the_api_works_inside_a_running_event_loop(patients):
    async def cell():
        return unpooled.pooled("study.toml", patients), unpooled.simulate("study.toml", 3, data=patients)

    pooled, simulated = asyncio.run(cell())
    pd.testing.assert_frame_equal(simulated.curve, pooled.curve)
    assert "median survival" in repr(simulated) and "<img" in simulated._repr_html_()
    assert "<svg" in simulated.plot()._repr_svg_()


@pytest.mark.parametrize("column", ["days", "status"])
def test_lists_in_cells_are_refused(patients, column):
    with pytest.raises(unpooled.Refusal, match=r"'\[1, 2\]'"):
        unpooled.pooled("study.toml", patients.assign(**{column: [[1, 2]] * len(patients)}))


def test_data_in_the_place_of_the_study_is_refused(patients):
    with pytest.raises(unpooled.Refusal, match="Pass the study first"):
        unpooled.pooled(patients, "study.toml")


@pytest.mark.parametrize(("unit", "longest", "horizon"), [("days", 999, 10_000), ("years", 2, 30)])
def test_a_generous_horizon_is_no_doubt_where_no_longer_unit_fits(unit, longest, horizon):
    patients = pd.DataFrame({"t": np.linspace(1, longest, 20), "status": "dead"})
    result = unpooled.pooled(trials.study(time="t", unit=unit, horizon=horizon), patients)
    assert result.summary["groups"]["all"]["patients"] == 20


def test_a_misspelt_key_does_not_hide_the_study_s_other_faults(command):
    Path("study.toml").write_text(STUDY.replace("time =", "tmie =").replace('unit = "days"', 'unit = "day"'))
    said = command("check study.toml --data patients.csv")[1]
    assert "Did you mean 'time'" in said and "survival.unit" in said


def test_findings_are_printed_whatever_the_locale(patients, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    command = [sys.executable, "-m", "unpooled", *SIMULATE.split()]
    assert "χ²" in subprocess.run(command, capture_output=True, check=True).stdout.decode()
