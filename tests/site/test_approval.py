"""Keys, the study's parties, the sheet, the policy and the ledger. None of it needs a hub."""

import re
import socket
import tomllib
from datetime import date, timedelta
from html import unescape

import pytest
from consortia import STUDY, edited, form, ledger, patients, take_part

import unpooled
from unpooled import Refusal, analyses
from unpooled.api.loopback import Loopback
from unpooled.site.deployed import policy
from unpooled.site.deployed.home import Home
from unpooled.site.study import Study
from unpooled.wording import long_date


@pytest.fixture
def consortium(tmp_path):
    return form(tmp_path)


def approve(consortium, data=None, *, study=None, **options):
    data = consortium.parties["east"] if data is None else data
    options = {"approver": "The officer", "home": consortium.home("east"), **options}
    return unpooled.approve(study or consortium.study, data, **options)


def as_if_run(consortium):
    kept = Home.at(consortium.home("east")).ledger
    for event in ("sent", "finished"):
        kept.add(event, approval=kept.standings()[-1].id, run="1", step="step")


def words(sheet):
    return " ".join(repr(sheet).split())


def test_a_key_is_private_and_is_never_replaced(tmp_path):
    home = tmp_path / "new" / "home"
    entry = unpooled.keygen('a "b".c', institution="St Ånd's", home=home)
    assert tomllib.loads(repr(entry))["parties"]['a "b".c']["institution"] == "St Ånd's"
    assert not any(path.stat().st_mode & 0o077 for path in (home, home / "key.toml"))
    assert unpooled.keygen("other", home=home).fingerprint == entry.fingerprint
    (home / "key.toml").chmod(0o644)
    with pytest.raises(Refusal, match="chmod 600"):
        unpooled.keygen("other", home=home)


def test_a_party_is_one_institution_with_one_whole_key(consortium):
    east, north = (Study.load(consortium.study).terms.parties[name].key for name in ("east", "north"))
    faults = {
        (north, east): "shares its key",
        ("Synthetic north", "synthetic  EAST"): "listed twice",
        ("parties.north", "parties.East"): "letter case",
        (north, north[:-4]): "mistyped",
        (north, north[:20] + north[20:].swapcase()): "mistyped",
        ("tls://", "nats://"): "tls://HOST:PORT",
        ("institution", "instituton"): "Did you mean 'institution'",
    }
    for change, fault in faults.items():
        with pytest.raises(Refusal, match=fault):
            Study.load(edited(consortium, *change))


def test_the_hash_follows_the_order_of_labels_but_not_of_parties(consortium):
    document = tomllib.loads(consortium.study.read_text())
    assert (
        Study.load(document | {"parties": dict(reversed(document["parties"].items()))}).hash
        == Study.load(document).hash
    )
    causes = [("relapse", ["r"]), ("moved", ["m"])]
    studies = [
        document | {"survival": document["survival"] | {"competing": dict(each)}}
        for each in (causes, causes[::-1])
    ]
    assert Study.load(studies[0]).hash != Study.load(studies[1]).hash


def test_check_works_offline_on_a_study_without_parties(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    data = patients("east").astype({"days": float})
    data.loc[:2, "days"] = None
    sheet = unpooled.check(tomllib.loads(STUDY), data, home=tmp_path / "none")
    assert "Kept: 37 people" in words(sheet) and re.search(r"\| 3 +\|", repr(sheet))
    assert "Opened to the combiner" in words(sheet) and "no parties yet" in words(sheet)
    assert "patient-" not in repr(sheet) and not (tmp_path / "none").exists()


def test_check_lists_every_problem_at_once(consortium):
    (consortium.home("east") / "policy.toml").write_text("[minimums]\nmin_events = 8")
    data = patients("east")
    data.loc[0, "days"], data.loc[1, "status"] = -4, "moved"
    study = edited(consortium, 'lead = "lead"', 'lead = "laed"')
    study.write_text("expires = 2020-01-01\n" + study.read_text())
    with pytest.raises(Refusal) as refusal:
        unpooled.check(study, data, home=consortium.home("east"))
    for fault in ("negative", "moved", "Did you mean 'lead'", "expired", "must set min_events = 8"):
        assert fault in str(refusal.value)


def test_the_sheet_says_all_that_is_approved_and_keeps_text_as_text(tmp_path):
    consortium = form(tmp_path, text=STUDY.replace("To test", "<script>[bold]To test"))
    sheet = approve(consortium, sheet=tmp_path / "sheet.html")
    study, page = Study.load(consortium.study), (tmp_path / "sheet.html").read_text()
    assert "<script>" not in page and "<script>[bold]" in repr(sheet) and page == sheet.file.read_text()
    expected = [
        *(each.what for each in study.disclosures),
        *(keys.fingerprint for keys in study.directory.values()),
        *(
            study.hash.hex(),
            ledger(consortium, "east")[0]["data"],
            study.hub.url[0],
            "The officer",
            "Synthetic north",
        ),
        *(
            "Any 2 members of the committee",
            "not been independently audited",
            "CONSENTS TO PUBLICATION",
            " kB",
        ),
        long_date(date.today() + timedelta(90)),
    ]
    assert not [text for text in expected if text not in unescape(page)]
    assert "VETOES" in repr(approve(consortium, veto=True))


def test_each_point_must_be_allowed_by_name(tmp_path):
    consortium = form(tmp_path, ["east", "north"], text=STUDY + "exact = true\nmin_events = 2\n")
    points = ["exact", "lowered-minimum", "two-sites", "combiner-conflict"]
    for missing in points:
        with pytest.raises(Refusal, match=f"--allow {missing}"):
            approve(consortium, allow=set(points) - {missing})
    with pytest.raises(Refusal, match="Did you mean 'two-sites'"):
        approve(consortium, allow="two_sites")
    assert not (consortium.home("east") / "ledger.jsonl").exists()
    approve(consortium, allow=[*points, "similar-study"])
    assert ledger(consortium, "east")[0]["allowed"] == points


def test_a_dominant_site_is_offered_but_not_demanded(tmp_path):
    made = analyses.named("programs").demo(tmp_path)
    study = tomllib.loads(f'name = "test"\n{made.table}')
    sheet = unpooled.check(study, next(iter(made.sites.values())), home=tmp_path)
    assert "dominant-site" in repr(sheet) and not sheet.lacking


@pytest.mark.parametrize(
    ("rule", "remedy"),
    [
        ("[minimums]\nmin_at_risk = 20", "must set min_at_risk = 20"),
        ('never_allow = ["exact"]', "must set exact = false"),
        ("min_sites = 4", "must add sites"),
        ("min_threshold = 3", "must set threshold = 3"),
        ("min_people = 41", "there are 40"),
        ("[minimums]\nmin_event = 20", "Did you mean 'min_events'"),
        ("min_cohort_difference = 1", "greater than or equal to 5"),
    ],
)
def test_a_policy_refuses_at_approval_and_again_at_the_run(tmp_path, rule, remedy):
    consortium = form(tmp_path, text=STUDY + "exact = true\n")
    approve(consortium, allow=["exact"])
    (consortium.home("east") / "policy.toml").write_text(rule)
    with pytest.raises(Refusal, match=remedy):
        approve(consortium, allow=["exact"])
    with pytest.raises(Refusal, match=remedy):
        take_part(consortium, "east")


def test_the_policy_template_shows_every_key():
    table = tomllib.loads(re.sub(r"(?m)^# (\w+ = )", r"\1", policy.TEMPLATE))
    assert set(table) == policy.Policy.parse(table).model_fields_set == set(policy.Policy.model_fields)


def test_an_approval_lapses(consortium, monkeypatch):
    approve(consortium)

    class Later(date):
        today = staticmethod(lambda: date.today() + timedelta(91))

    monkeypatch.setattr("unpooled.site.deployed.ledger.date", Later)
    with pytest.raises(Refusal, match="lapsed"):
        take_part(consortium, "east")


@pytest.mark.parametrize(
    ("first", "last", "similar"), [(0, 41, 1), (2, 42, 4), (0, 45, 0), (3, 43, 0), (0, 40, 0)]
)
def test_a_cohort_within_five_people_of_an_earlier_one_must_be_allowed(consortium, first, last, similar):
    approve(consortium)
    as_if_run(consortium)
    later, study = patients("east", last)[first:], edited(consortium, "Synthetic trial", "Another name")
    if similar:
        with pytest.raises(Refusal, match=f"only {similar} of its people"):
            approve(consortium, later, study=study)
    approve(consortium, later, study=study, allow=["similar-study"] if similar else [])
    kept = b"".join(file.read_bytes() for file in consortium.home("east").rglob("*") if file.is_file())
    assert b"patient-" not in kept


def test_a_repeat_with_another_roster_horizon_or_grid_must_be_allowed(consortium, tmp_path):
    approve(consortium)
    as_if_run(consortium)
    west = repr(unpooled.keygen("west", home=tmp_path / "west"))
    changes = {
        "`horizon`": ("= 300", "= 299"),
        "`step`": ("= 300", "= 300\nstep = 2"),
        "roster": ("[hub]", f"{west}[hub]"),
    }
    for what, change in changes.items():
        with pytest.raises(Refusal, match=f"another {what}"):
            approve(consortium, study=edited(consortium, *change))
    with pytest.raises(Refusal, match="other values"):
        approve(consortium, patients("east").assign(status="dead"))


def test_a_model_that_is_fitted_again_or_holds_others_out_must_be_allowed(tmp_path):
    made = analyses.named("pathways").demo(tmp_path)
    (study := tmp_path / "study.toml").write_text(f'name = "Again"\n{made.table}')
    consortium = Loopback.form(study, made.sites)
    approve(consortium)
    approve(consortium)
    as_if_run(consortium)
    with pytest.raises(Refusal, match="differ only in their rounding"):
        approve(consortium)
    with pytest.raises(Refusal, match="another `hold_out`"):
        approve(consortium, study=edited(consortium, "[hub]", "[publication]\n[hub]"))
    approve(consortium, allow=["similar-study"])


def test_counts_may_be_pooled_again_and_for_publication(consortium):
    approve(consortium)
    as_if_run(consortium)
    assert not approve(consortium).lacking
    assert not approve(consortium, study=edited(consortium, "[hub]", "[publication]\n[hub]")).lacking


def test_an_approval_that_was_never_used_counts_only_until_it_is_revoked_or_replaced(consortium):
    approve(consortium)
    approve(consortium, patients("east", 41))
    study = edited(consortium, "= 300", "= 299")
    with pytest.raises(Refusal, match="can still be revoked"):
        approve(consortium, study=study)
    unpooled.revoke(study, home=consortium.home("east"))
    approve(consortium, study=study)


@pytest.mark.parametrize(
    "tamper",
    [
        lambda lines: lines[1:],
        lambda lines: [lines[0], lines[2]],
        lambda lines: [*lines[:2], lines[2].replace("finished", "stopped")],
    ],
)
def test_an_edited_ledger_is_refused(consortium, tamper):
    approve(consortium)
    as_if_run(consortium)
    file = consortium.home("east") / "ledger.jsonl"
    file.write_text("".join(tamper(file.read_text().splitlines(keepends=True))))
    with pytest.raises(Refusal, match="not as it was written"):
        approve(consortium)


def test_a_line_cut_short_by_a_crash_is_dropped(consortium):
    approve(consortium)
    with (consortium.home("east") / "ledger.jsonl").open("a") as file:
        file.write('{"format": 1, "at": "20' + "x" * 5000)
    approve(consortium)
    first, second = ledger(consortium, "east")
    assert second["previous"] == first["hash"]
