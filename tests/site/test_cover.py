"""What an approval covers once it is given, and what a site's policy adds to it."""

from dataclasses import replace
from datetime import date, timedelta

import pytest
from consortia import STUDY, form, ledger, patients

import unpooled
from unpooled import Refusal
from unpooled.api.arguments import read
from unpooled.site.deployed.approval import Holding, grant, propose
from unpooled.site.deployed.home import Home
from unpooled.site.deployed.mandate import check_cover
from unpooled.site.deployed.similarity import Cohort
from unpooled.site.study import Study

FOUR = ("east", "north", "south", "west")


def approve(consortium, **options):
    data, home = consortium.parties["east"], consortium.home("east")
    unpooled.approve(consortium.study, data, approver="The officer", home=home, **options)
    return Home.at(home).ledger.standings()[-1]


def cover(consortium, standing, *, resuming=False):
    study = Study.load(consortium.study)
    data = read(study, consortium.parties["east"], None)
    check_cover(study, Home.at(consortium.home("east")), standing, data, resuming=resuming)


def test_a_release_that_opens_more_is_not_covered(tmp_path, monkeypatch):
    standing = approve(consortium := form(tmp_path))
    cover(consortium, standing)
    first, *others = Study.load(consortium.study).disclosures
    monkeypatch.setattr(Study, "disclosures", (replace(first, times=first.times + 1), *others))
    with pytest.raises(Refusal, match="would open other things"):
        cover(consortium, standing)


def test_under_a_quorum_data_that_was_sent_may_be_resumed_but_not_sent_to_a_new_run(tmp_path):
    consortium = form(tmp_path, FOUR, roles={"quorum": 3})
    used = replace(approve(consortium), sent={("run", "step")})
    cover(consortium, used, resuming=True)
    with pytest.raises(Refusal, match="the roster of sites could now differ"):
        cover(consortium, used)


def test_a_policys_least_number_of_sites_is_held_against_the_quorum(tmp_path):
    consortium = form(tmp_path, FOUR, roles={"quorum": 3})
    (consortium.home("east") / "policy.toml").write_text("min_sites = 4")
    with pytest.raises(Refusal, match="could run with 3"):
        approve(consortium)


def test_an_approval_takes_the_policys_veto_and_ends_with_the_study(tmp_path):
    tomorrow = date.today() + timedelta(1)
    consortium = form(tmp_path, text=f"expires = {tomorrow}\n{STUDY}")
    (consortium.home("east") / "policy.toml").write_text("veto = true")
    approval = approve(consortium).approval
    assert approval.veto and approval.expires == tomorrow


def test_a_proposal_is_weighed_again_if_another_was_approved_meanwhile(tmp_path):
    consortium = form(tmp_path)
    study, home = Study.load(consortium.study), Home.at(consortium.home("east"))
    one_more = Holding(lambda: read(study, patients("east", 41), None), None, {})
    proposal = propose(study, home, one_more, to_approve=True)
    approve(consortium)
    with pytest.raises(Refusal, match="approved here meanwhile"):
        grant(proposal, home, "Another officer", [], veto=False)
    assert len(ledger(consortium, "east")) == 1


def test_a_kept_cohort_cannot_be_matched_without_its_sites_key(tmp_path):
    kept = []
    for site in ("east", "west"):
        (cohort := Cohort(Home.at(tmp_path / site), ["the same", "people"])).keep()
        kept.append((tmp_path / site / "cohorts" / cohort.name).read_bytes())
    assert kept[0] != kept[1]
