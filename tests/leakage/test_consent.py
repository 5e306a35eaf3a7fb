"""A site's own say in publication: its limit, its people, and its veto in a real run."""

import numpy as np
import pytest
from consortia import form, run_all
from membership import gated, sites_of, study_of

import unpooled
from unpooled.leakage import signing, trial
from unpooled.leakage.auc import Auc


@pytest.mark.parametrize(
    ("lower", "upper", "passes"), [(0.36, 0.64, True), (0.45, 0.66, False), (0.34, 0.55, False)]
)
def test_a_test_passes_only_if_its_whole_interval_is_within_the_limit(lower, upper, passes):
    assert Auc(*np.array([[0.5], [lower], [upper]])).within(0.65).all() == passes


def test_the_lead_cannot_change_what_the_sites_signed_and_seal_it_again(small_panel, monkeypatch):
    seal = signing.Signer.seal

    def change_and_seal(signer, votes, run, shared):
        shared.tables["publication_loadings"].iloc[0, -1] += 1
        return seal(signer, votes, run, shared)

    monkeypatch.setattr(signing.Signer, "seal", change_and_seal)
    with pytest.raises(unpooled.Refusal, match="not for this release"):
        unpooled.release(gated(study_of(), sites_of(small_panel)))


def test_no_site_can_loosen_the_studys_limit(small_panel):
    sites = sites_of(small_panel)
    result = gated(study_of({"max_auc": 0.52}), sites, **{name: {"max_auc": 0.8} for name in sites})
    assert result.summary["publication"]["level"] is None


def test_a_site_objects_if_its_own_people_are_exposed_though_the_whole_cohort_is_not(
    small_panel, monkeypatch
):
    async def scores(consortium, thinned, size, subjects):
        """One site's members stand out and another's stand in, so that the pooled AUC is near one half."""
        direction = {"site1": 1, "site2": -1}.get(consortium.me, 0)
        return np.outer(direction * subjects.is_member, np.ones(len(trial.attack.TESTS)))

    monkeypatch.setattr(trial, "score_people", scores)
    result = gated(study_of({"max_auc": 0.75, "hold_out": 0.5}), sites_of(small_panel))
    tests = result.tables["publication_tests"]
    assert (tests["lower"] > 0.25).all() and (tests["upper"] < 0.75).all()
    assert result.summary["publication"]["level"] is None


@pytest.mark.parametrize("by", ["approval", "policy"])
def test_a_veto_at_one_site_of_a_real_run_blocks_release(nats_server, tmp_path, by):
    consortium = form(tmp_path)
    consortium.approve()
    home = consortium.home("north")
    if by == "approval":
        unpooled.approve(
            consortium.study, consortium.parties["north"], approver="The officer", veto=True, home=home
        )
    else:
        (home / "policy.toml").write_text("veto = true")
    with consortium.hub():
        result = run_all(consortium)["lead"]
    with pytest.raises(unpooled.Refusal, match=r"vetoed by north\."):
        unpooled.release(result)
