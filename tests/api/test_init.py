import shutil
import tomllib

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import unpooled
from unpooled.api.arguments import read
from unpooled.cli import main
from unpooled.errors import Refusal
from unpooled.site.study import Study

PATIENTS = [f"secret{number}" for number in range(20)]
TIMES = np.arange(20) * 41 + 77


def drafted(analysis, source):
    text = unpooled.init(analysis, source)
    assert "secret" not in text
    return text, tomllib.loads(text)[analysis]


def to_fill_in(text):
    return [line for line in text.splitlines() if "FILL IN:" in line]


def suggested_mapping(text):
    return tomllib.loads("\n".join(line[4:] for line in text.splitlines() if line.startswith("#   ")))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "lung",
            {"time": "time", "unit": "days", "event_values": [2], "censored_values": [1], "groups": [1, 2]},
        ),
        ("veteran", {"unit": "days", "event_values": [1], "censored_values": [0], "group": "trt"}),
        ("mgus2", {"time": "futime", "unit": "months", "event": "death", "patient": "id"}),
        ("myeloma", {"time": "futime", "unit": "days", "entry": "entry"}),
        ("colon", {"group": "rx", "groups": ["Lev", "Lev+5FU", "Obs"]}),
    ],
)
def test_a_survival_draft_runs_on_its_file(reference, name, expected):
    text, table = drafted("survival", file := reference / "survival" / f"{name}.csv")
    assert expected.items() <= table.items()
    assert suggested_mapping(text) == ({"rows": {"etype": 1}} if name == "colon" else {})
    unpooled.pooled(tomllib.loads(text), file, mapping=suggested_mapping(text))


@pytest.mark.parametrize(
    ("name", "types", "person"),
    [("autism_velmeshev_cells", 3, None), ("onek1k_cells", 4, None), ("covid2site_schulte_pb", 5, "person")],
)
def test_a_programs_draft_fits_its_file(reference, name, types, person):
    text, table = drafted("programs", file := reference / "programs" / f"{name}.h5ad")
    assert (len(table["cell_types"]), table.get("person"), to_fill_in(text)) == (types, person, [])
    assert read(Study.load(tomllib.loads(text)), file, None).n_cells.any(axis=1).all()


def test_the_command_writes_a_pathways_draft_that_fits_its_file(reference, tmp_path, capsys):
    file, study = reference / "pathways/all_leukemia.tsv.gz", tmp_path / "study.toml"
    arguments = ["init", "pathways", str(file), "--name", 'a "b"\n', "--out", str(study)]
    for status in (0, 1):
        with pytest.raises(SystemExit) as stopped:
            main(arguments)
        assert stopped.value.code == status
    assert "already exists" in capsys.readouterr().err
    assert "ALL0" not in study.read_text()
    shutil.copy(reference / "pathways/hallmark_msigdb_v7.0.gmt", tmp_path)
    assert Study.load(study).name == 'a "b"\n'
    assert len(read(Study.load(study), file, None).table) == 128


@pytest.mark.parametrize(
    ("column", "labels", "event", "censored"),
    [
        ("CNSR", [0, 1, 2], [0], [1, 2]),
        ("OS_STATUS", ["1:DECEASED", "0:LIVING"], ["1:DECEASED"], ["0:LIVING"]),
        ("vital_status", ["Alive", "Dead"], ["Dead"], ["Alive"]),
        ("died", [True, False], ["true"], ["false"]),
        ("censored", ["yes", "no"], ["no"], ["yes"]),
        ("status", ["a", "b"], ["FILL IN: the event"], ["FILL IN: no event"]),
    ],
)
def test_the_usual_codings_of_status(column, labels, event, censored):
    _, table = drafted("survival", pd.DataFrame({"OS_MONTHS": TIMES / 30, column: np.resize(labels, 20)}))
    assert (table["unit"], table["event_values"], table["censored_values"]) == ("months", event, censored)


def test_no_rare_label_and_no_patient_s_time_is_written():
    arms = ['A"\n[x]'] * 9 + ["B"] * 10 + ["secret arm"]
    frame = pd.DataFrame({"USUBJID": PATIENTS, "AVAL": TIMES, "CNSR": [0, 1] * 10, "TRTP": arms})
    text, table = drafted("survival", pd.concat(frame.assign(PARAMCD=f"E{n}") for n in range(6)))
    assert table["groups"] == ['A"\n[x]', "B"]
    assert table["horizon"] == 1095
    assert suggested_mapping(text) == {"rows": {"PARAMCD": "E0"}}


def test_dates_call_for_a_mapping():
    ends = pd.Timestamp("2020-01-01") + pd.to_timedelta(TIMES, "D")
    frame = pd.DataFrame({"Diagnosis date": "2020-01-01", "Last contact": ends, "dead": [0, 1] * 10})
    text, _ = drafted("survival", frame)
    assert read(Study.load(tomllib.loads(text)), frame, suggested_mapping(text)).table["time"].tolist() == [
        *TIMES
    ]


def test_only_cell_types_that_many_donors_share_are_written():
    obs = pd.DataFrame({"donor_id": np.repeat(PATIENTS, 30), "celltype": ["B", "T"] * 300})
    obs.loc[:59, "celltype"] = "secret clone"
    sums = obs.value_counts().rename("n_cells").reset_index().assign(CD19=3, CD3E=4)
    for source in (AnnData(np.ones((600, 2)), obs.rename(index=str)), sums):
        _, table = drafted("programs", source)
        assert (table["donor"], table["cell_type"], table["cell_types"]) == (
            "donor_id",
            "celltype",
            ["B", "T"],
        )


@pytest.mark.parametrize(
    ("change", "scale", "blanks"), [(np.round, "counts", 1), (np.log2, "log", 1), (np.array, "log", 2)]
)
def test_the_scale_is_found_or_asked_for(change, scale, blanks):
    values = change(np.random.default_rng(0).uniform(1, 900, (30, 20)))
    text, table = drafted("pathways", pd.DataFrame(values, [f"G{n}" for n in range(30)], PATIENTS))
    assert (table["scale"], len(to_fill_in(text))) == (scale, blanks)


def test_an_unrecognised_file_gives_blanks_and_none_of_its_names():
    frame = pd.DataFrame(np.ones((9, 20)), columns=PATIENTS).rename(index=str)
    text, _ = drafted("survival", frame)
    assert [line.split()[0] for line in to_fill_in(text)] == [
        "time",
        "event",
        "event_values",
        "censored_values",
    ]
    text, _ = drafted("programs", AnnData(obs=frame))
    assert [line.split()[0] for line in to_fill_in(text)] == ["donor", "cell_type", "cell_types"]
    with pytest.raises(Refusal, match="Did you mean 'survival'"):
        unpooled.init("survivl", frame)


def test_a_sheet_is_chosen_and_a_gap_in_the_draft_is_named(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "site.xlsx") as book:
        for sheet, time in (("OS", "os_days"), ("PFS", "pfs_days")):
            pd.DataFrame({time: TIMES, "ended": 1}).to_excel(book, sheet_name=sheet, index=False)
    with pytest.raises(Refusal, match="--sheet"):
        unpooled.init("survival", path)
    study = tomllib.loads(unpooled.init("survival", path, sheet="PFS"))
    assert study["survival"]["time"] == "pfs_days"
    with pytest.raises(Refusal, match="still says FILL IN for `event`, `event_values`"):
        Study.load(study)
