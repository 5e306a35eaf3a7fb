import gzip
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from anndata import AnnData
from hypothesis import given
from hypothesis import strategies as st

from unpooled.errors import Refusal, Refusals
from unpooled.readers.clinical import FollowUp, read_follow_up
from unpooled.readers.mapping import SiteMapping

STUDY = {
    "time": "time",
    "unit": "days",
    "horizon": 1100,
    "event": "status",
    "event_values": [2],
    "censored_values": [1],
    "group": "arm",
    "groups": ["Drug A", "Placebo"],
}
CLEAN = "id,time,status,arm\nP1,306.5,2,Drug A\nP2,1022,1,Placebo\nP3,0,2,Placebo\n"
FRAME = pd.DataFrame(
    {
        "id": ["P1", "P2", "P3"],
        "time": [306.5, 1022, 0],
        "status": [2.0, 1, 2],
        "arm": ["Drug A", "Placebo", "Placebo"],
    }
)


def read(*sources, mapping=None, **study):
    return read_follow_up(sources, **STUDY | study, mapping=SiteMapping.parse(mapping or {}))


@pytest.fixture
def file(tmp_path):
    def write(text, name="site.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


def assert_clean(follow_up):
    assert follow_up.table[["time", "event", "group"]].to_records().tolist() == [
        ("P1", 306.5, 1, "Drug A"),
        ("P2", 1022.0, 0, "Placebo"),
        ("P3", 0.0, 1, "Placebo"),
    ]
    assert follow_up.left_out.empty
    assert follow_up.digest() == read(FRAME).digest()


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("306.5", '"306,5"'),
    "grouped thousands": CLEAN.replace("1022", '"1,022"'),
    "tabs": CLEAN.replace(",", "\t"),
    "R's write.table": FRAME.to_csv(sep=" ", index_label=False, quoting=2),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "a title": "Lung trial, 2020 export\n\n" + CLEAN,
    "a padded title": "Exported:,2020-01-01,,\n,,,\n" + CLEAN,
    "letter case": CLEAN.replace("time,status,arm", "TIME,Status,ARM").replace("Placebo", "PLACEBO"),
    "spaces": CLEAN.replace(",", " , ").replace("Drug A", "drug\u00a0 a"),
    "2.0 for 2": CLEAN.replace(",2,", ",2.0,").replace(",1,", ",1.00,"),
    "a commented header": "#" + CLEAN,
    "spaces before quotes": CLEAN.replace(",arm", ', "arm"').replace(",Drug A", ', "Drug A"'),
    "trailing delimiters": CLEAN.replace("\n", ",\n").replace("arm,", "arm"),
    "a note over two lines": FRAME.assign(note=["a,\nb", "", ""]).to_csv(index=False),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(file, form):
    assert_clean(read(file(SAVED_AS[form])))


WRITERS = {
    "site.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
    "site.parquet": lambda path: FRAME.set_index("id").to_parquet(path),
    "site.dta": lambda path: pyreadstat.write_dta(FRAME, path),
    "site.sav": lambda path: pyreadstat.write_sav(FRAME, path),
    "site.xpt": lambda path: pyreadstat.write_xport(FRAME, path),
    "site.csv.gz": lambda path: path.write_bytes(gzip.compress(CLEAN.encode())),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_reads_alike_and_is_refused_when_damaged(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    assert_clean(read(path))
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(Refusal, match="cannot be read"):
        read(path)


def test_data_in_memory_reads_alike_and_is_not_changed():
    frame = FRAME.set_index("id")
    for source in (frame, frame.convert_dtypes(), frame.astype("category"), AnnData(obs=frame.copy())):
        assert_clean(read(source))
    pd.testing.assert_frame_equal(frame, FRAME.set_index("id"))


def test_the_sheet_is_found_by_its_columns_or_else_must_be_named(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "site.xlsx") as book:
        pd.DataFrame({"variable": ["time", "status"], "meaning": ["a", "b"]}).to_excel(book, sheet_name="Key")
        FRAME.to_excel(book, sheet_name="OS")
    assert_clean(read(path))
    with pd.ExcelWriter(path, mode="a") as book:
        FRAME.assign(time=500).to_excel(book, sheet_name="PFS")
    with pytest.raises(Refusal, match=r"Several sheets.*'OS', 'PFS'"):
        read(path)
    assert_clean(read(path, mapping={"sheet": "os"}))


def test_a_value_label_counts_before_its_code(tmp_path):
    coded = FRAME.assign(arm=[1, 2, 2], status=[1, 2, 1])
    meanings = {"arm": {1: "Drug A", 2: "Placebo"}, "status": {1: "2", 2: "1"}}
    pyreadstat.write_dta(coded, path := tmp_path / "site.dta", variable_value_labels=meanings)
    assert_clean(read(path))


def test_status_coded_1_and_2(reference):
    lung = read(reference / "survival/lung.csv", group="sex", groups=[1, 2]).table
    assert lung["event"].value_counts().to_dict() == {1: 165, 0: 63}
    assert lung["group"].value_counts().to_dict() == {"1": 138, "2": 90}
    with pytest.raises(Refusal, match="'2' in 165 rows"):
        read(reference / "survival/lung.csv", group=None, event_values=[1], censored_values=[0])


ADTTE = (
    "USUBJID,PARAMCD,AVAL,AVALU,CNSR\n"
    "S1,OS,400,DAYS,0\nS1,PFS,100,DAYS,0\nS2,OS,900,DAYS,2\nS2,PFS,300,DAYS,0\nS3,OS,700,DAYS,1\n"
)
CDISC = {"time": "AVAL", "event": "CNSR", "event_values": [0], "censored_values": [1, 2], "group": None}


def test_adtte_needs_a_row_filter(file):
    follow_up = read(file(ADTTE), mapping={"rows": {"PARAMCD": "OS"}}, **CDISC)
    assert follow_up.table[["time", "event"]].to_records().tolist() == [
        ("S1", 400, 1),
        ("S2", 900, 0),
        ("S3", 700, 0),
    ]
    assert follow_up.left_out["count"].tolist() == [2]
    for text in (ADTTE, ADTTE.replace("USUBJID", "who")):
        with pytest.raises(Refusal, match=r'repeated.*\[rows\] PARAMCD = "OS"'):
            read(file(text), **CDISC)
    with pytest.raises(Refusal, match=r"No row has 'OSS'.*Did you mean 'OS'"):
        read(file(ADTTE), mapping={"rows": {"PARAMCD": "OSS"}}, **CDISC)
    with pytest.raises(Refusal, match="seems to be in months"):
        read(file(ADTTE.replace("DAYS", "MONTHS")), mapping={"rows": {"PARAMCD": "OS"}}, **CDISC)


def test_a_repeated_patient_is_refused(file, reference):
    colon = {"event_values": [1], "censored_values": [0], "group": None}
    with pytest.raises(Refusal, match=r"929 patients have several rows.*'1' is in rows 2, 3"):
        read(reference / "survival/colon.csv", **colon)
    assert len(read(reference / "survival/colon.csv", mapping={"rows": {"etype": 2}}, **colon).table) == 929
    twice = file(CLEAN.replace("P2", "P1").replace("id", "code"))
    with pytest.raises(Refusal, match="several rows"):
        read(twice, patient="code")
    assert len(read(twice, patient="code", mapping={"identifier": ""}).table) == 3


def test_several_files_are_more_patients_but_nobody_counts_twice(file):
    numbered = FRAME.assign(id=[1, 2, 3])
    assert read(numbered, numbered.assign(time=[5, 600, 7])).table.index.nunique() == 6
    assert read(FRAME.drop(columns="id"), FRAME.drop(columns="id")).table.index.nunique() == 6
    for sources in ((numbered, numbered), (FRAME, FRAME.assign(time=500))):
        with pytest.raises(Refusal, match="3 patients are in several files"):
            read(*sources)
    with pytest.raises(Refusal, match="given twice"):
        read(*[file(CLEAN.replace("id", "note"))] * 2)


def test_cbioportal(file):
    text = (
        "#Patient Identifier\tArm\tOverall Survival (Months)\tStatus\n#Who\tArm\tMonths, rounded\tStatus\n"
        "#STRING\tSTRING\tNUMBER\tSTRING\n#1\t1\t1\t1\nPATIENT_ID\tARM\tOS_MONTHS\tOS_STATUS\n"
        "P#1\tArm #1\t10.053\t1:DECEASED\n#2\tArm #1\t33.577\t0:LIVING\nP3\tArm #1\t[Not Available]\t0:LIVING\n"
    )
    study = {
        "time": "OS_MONTHS",
        "event": "OS_STATUS",
        "event_values": ["1:DECEASED"],
        "censored_values": ["0:LIVING"],
    }
    follow_up = read(
        file(text, "data_clinical_patient.txt"), **study, unit="months", horizon=36, groups=["Arm #1"]
    )
    assert follow_up.table[["time", "event"]].to_records().tolist() == [("P#1", 10.053, 1), ("#2", 33.577, 0)]
    assert follow_up.left_out.to_numpy().tolist() == [["P3", "missing time", 1]]


DATES = {"start": "from", "end": "to"}


def days_between(starts, ends, **mapping):
    frame = pd.DataFrame({"from": starts, "to": ends, "status": 2})
    return read(frame, group=None, mapping=DATES | mapping).table["time"].tolist()


@pytest.mark.parametrize(
    ("style", "order"),
    [
        ("%Y-%m-%d", None), ("%Y-%m-%dT08:30:00Z", None), ("%Y%m%d", None), ("%d%b%Y", None), ("%B %d, %Y", None),
        ("%d-%b-%y", None), ("%d/%m/%Y", "dmy"), ("%m/%d/%y 1:05 PM", "mdy"), ("%d.%m.%Y", "dmy"), ("%y/%m/%d", "ymd"),
    ],
)  # fmt: skip
@given(start=st.dates(date(1970, 1, 1), date(2030, 1, 1)), days=st.integers(0, 9000))
def test_dates_give_the_days_between_them(style, order, start, days):
    start, end = start.strftime(style), (start + timedelta(days)).strftime(style)
    assert days_between([start], [end], date_order=order) == [days]


def test_the_order_of_dates_is_proved_or_declared():
    with pytest.raises(Refusal, match=r'03/04/2020. can be read as more than one date.*"dmy" or "mdy"'):
        days_between(["03/04/2020"], ["05/06/2020"])
    assert days_between(["03/04/2020"], ["05/06/2020"], date_order="dmy") == [63]
    assert days_between(["03/04/2020"], ["05/06/2020"], date_order="mdy") == [63]
    assert days_between(["03/04/2020", "13/04/2020"], ["03/05/2020"] * 2) == [30, 20]
    assert days_between(["03/04/2020", "03/13/2020"], ["04/04/2020"] * 2) == [31, 22]


@pytest.mark.parametrize(
    ("starts", "cause"),
    [
        (["13/04/2020", "04/13/2020"], "not a whole date"),
        (["2020-02-30", "2020-01-01"], "not a whole date"),
        (["2020-03", "2020-01-01"], "not a whole date"),
        (["43900", "2020-01-01"], "number among dates"),
        (["2020-01-01", "1900-01-01"], "over 120 years after 'from' in row 1.*placeholder"),
        (["2022-01-01", "2020-01-01"], "'to' is before 'from' in row 0"),
    ],
)
def test_bad_dates_are_refused(starts, cause):
    with pytest.raises(Refusal, match=cause):
        days_between(starts, ["2021-01-01"] * 2)


def test_excel_dates_with_death_or_else_last_contact_and_entry(tmp_path):
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta([0, 14, 70, 140], "D")
    frame = pd.DataFrame(
        {"from": day[0], "in": day[1], "died": [day[2], None], "seen": day[3], "status": [2, 1]}
    )
    frame.to_excel(path := tmp_path / "site.xlsx")
    mapping = {"start": "from", "end": ["died", "seen"], "entry": "in"}
    for source in (path, frame):
        table = read(source, group=None, entry="entry", unit="weeks", mapping=mapping).table
        assert table[["entry", "time"]].to_numpy().tolist() == [[2, 10], [2, 20]]


def cohort(times, name="time"):
    return pd.DataFrame({name: times, "status": 2, "arm": "Placebo"})


def test_a_site_in_months_is_questioned_until_it_declares_its_unit():
    months = cohort([3, 6, 12, 24, 36])
    with pytest.raises(Refusal, match=r"longest follow-up is 36 days.*another unit"):
        read(months)
    assert read(months, mapping={"unit": "months"}).table["time"].tolist() == [
        91.3125,
        182.625,
        365.25,
        730.5,
        1095.75,
    ]
    assert "Check the unit" in read(months, mapping={"unit": "days"}).notes[0]
    with pytest.raises(Refusal, match="longest follow-up is 1000 months"):
        read(cohort([90, 180, 360, 700, 1000]), unit="months", horizon=36)
    with pytest.raises(Refusal, match="'OS_MONTHS' seems to be in months"):
        read(cohort([400], "OS_MONTHS"), mapping={"columns": {"time": "OS_MONTHS"}})
    assert read(cohort([90, 180, 360, 700, 9000]), horizon=30).notes == ()


def test_identifiers_stay_distinct_and_labels_stay_labels(file):
    text = "id,time,status,arm\n007,500,2,None\n7,600,1,NA\nNA,700,1,=1+1\n"
    table = read(file(text), groups=["None", "NA", "=1+1"]).table
    assert table["group"].to_dict() == {"007": "None", "7": "NA", "NA": "=1+1"}
    with pytest.raises(Refusal, match="does not list: '07'"):
        read(file("time,status,arm\n500,2,07\n"), groups=[7])


def test_missing_values_are_left_out_and_counted(file):
    follow_up = read(file(CLEAN + "P4,NA,2,Placebo\nP5,9,,Placebo\nP6,9,2,NA\n,.,,Placebo\n"))
    assert len(follow_up.table) == 3
    assert follow_up.left_out.to_numpy().tolist() == [
        ["P4", "missing time", 1],
        ["row 8", "missing time", 1],
        ["P5", "missing status", 1],
        ["P6", "missing group", 1],
    ]


def test_all_problems_come_at_once(file):
    path = file("id,time,status,arm,agee\nP1,-1,3,Drug B,50\nP1,5,2,Placebo,60\n")
    with pytest.raises(Refusals) as raised:
        read(path, covariates={"age": None})
    causes = ["several rows", "negative in row 2", "'3' in row 2", "'Drug B' in row 2", "Did you mean 'agee'"]
    for problem, cause in zip(raised.value.problems, causes, strict=True):
        assert cause in problem.cause
        assert problem.file == str(path)


def test_the_mapping_renames_columns_and_labels(file):
    text = "Nr;Tage;Tod;Gruppe\nP1;306,5;ja;A\nP2;1022;nein;0\nP3;0;JA;0\n"
    mapping = {
        "identifier": "Nr",
        "columns": {"time": "Tage", "status": "Tod", "arm": "Gruppe"},
        "labels": {"status": {"ja": 2, "nein": 1}, "arm": {"A": "Drug A", "0": "Placebo"}},
    }
    assert_clean(read(file(text), mapping=mapping))
    with pytest.raises(Refusal, match=r"Unknown key 'date_ordr'. Did you mean 'date_order'"):
        SiteMapping.parse({"date_ordr": "dmy"})


def test_a_misspelt_column_in_the_mapping_is_not_ignored():
    swapped, labels = FRAME.assign(status=[1, 2, 1]), {"1": 2, "2": 1}
    with pytest.raises(Refusal, match=r"\[labels\] has 'stauts'.*Did you mean 'status'"):
        read(swapped, mapping={"labels": {"stauts": labels}})
    mapping = {"columns": {"status": "Tod", "grade": "G"}, "labels": {"Tod": labels}}
    assert_clean(follow_up := read(swapped.rename(columns={"status": "Tod"}), mapping=mapping))
    assert follow_up.notes == ("The mapping's [columns] has 'grade', which the study does not use.",)


@pytest.mark.parametrize("last_table", ["[columns]", "[labels.status]"])
def test_a_unit_at_the_end_of_the_mapping_file_is_not_ignored(file, last_table):
    mapping = file(f'{last_table}\nunit = "weeks"\n', "site.toml")
    with pytest.raises(Refusal, match=r"has 'unit'.*Move that line above"):
        read_follow_up([FRAME], **STUDY, mapping=SiteMapping.load(mapping))


def test_faults_are_told_in_the_user_s_words():
    with pytest.raises(Refusal, match=r"'Placebo' \(mapped to 'none'\) in 2 rows"):
        read(FRAME, mapping={"labels": {"arm": {"Placebo": "none"}}})
    with pytest.raises(Refusal, match=r"labels\.tot: This should be a table"):
        read(FRAME, mapping={"labels": {"tot": "dead"}})
    with pytest.raises(Refusal, match="must list them in `levels`"):
        read(FRAME.assign(stage="II"), covariates={"stage": None})


def test_a_name_matches_as_r_or_a_person_punctuates_it():
    for name in ("Follow-up (days)", "Follow.up..days."):
        assert_clean(read(FRAME.rename(columns={"time": name}), time="follow_up_days"))


def test_columns_as_pandas_computes_them():
    computed = FRAME.assign(time=pd.to_timedelta(FRAME["time"], "D"), status=FRAME["status"] == 2)
    assert_clean(read(computed, event_values=[1], censored_values=[0]))
    assert_clean(read(computed, event_values=[True], censored_values=[False]))


def test_times_are_read_exactly_and_entry_must_precede_exit(file):
    text = f"time,status,entry\n{0.1 + 0.2!r},2,0\n0.3,2,0.1\n5,1,5\n"
    follow_up = read(file(text), group=None, entry="entry", horizon=1)
    assert follow_up.table["time"].tolist() == [0.1 + 0.2, 0.3]
    assert follow_up.left_out["id"].tolist() == ["row 4"]
    with pytest.raises(Refusal, match="Entry comes after the end of follow-up in row 5"):
        read(file(text + "5,1,6\n"), group=None, entry="entry", horizon=1)


def test_competing_events_are_numbered_in_their_declared_order():
    frame = FRAME.assign(status=["other", 1, "relapse"])
    assert read(frame, competing={"r": ["relapse"], "o": ["other"]}).table["event"].tolist() == [3, 0, 2]


def test_covariates_come_from_another_study_s_scores(file):
    frame = FRAME.assign(id=["=1+1", "007", "7"], age=[50, None, 70])
    scores = file("donor,P1\n7,-0.5\n'=1+1,1.234\n9,3\n", "scores.csv")
    follow_up = read(frame, covariates={"P1": None, "age": None}, mapping={"scores": scores})
    np.testing.assert_array_equal(follow_up.table[["P1", "age"]], [[1.234, 50], [np.nan, np.nan], [-0.5, 70]])
    assert "'P1' is missing for 1 of 3 patients." in follow_up.notes
    with pytest.raises(Refusal, match=r"No patient.*has scores.*'P1', 'P2'"):
        read(FRAME, covariates={"P1": None}, mapping={"scores": scores})


def test_a_party_without_data_has_the_same_columns():
    full = read(FRAME.assign(age=1, site="x"), covariates={"age": None}, columns=["site"])
    empty = FollowUp.empty({"age": None}, ["site"])
    kinds = [{name: dtype.kind for name, dtype in each.table.dtypes.items()} for each in (full, empty)]
    assert kinds[0] == kinds[1]


def test_the_digest_follows_the_content():
    changes = [{}, {"time": [306.5, 1022, 1]}, {"status": 2}, {"arm": "Placebo"}, {"id": ["P1", "P2", "P4"]}]
    assert len({read(FRAME.assign(**change)).digest() for change in changes}) == len(changes)
