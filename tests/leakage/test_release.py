"""What blocks `release`, and what its bundle holds."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from membership import gated, sites_of, study_of

import unpooled
from unpooled.analyses.pathways import demo as pathways
from unpooled.analyses.survival.demo import demo as survival_demo
from unpooled.api.arguments import read
from unpooled.api.loopback import Loopback
from unpooled.cli import main
from unpooled.leakage import signing
from unpooled.leakage.terms import Stance
from unpooled.leakage.verdict import candidate
from unpooled.network.identity import Directory, Identity
from unpooled.site import rehearsal
from unpooled.site.study import Study


@pytest.fixture(scope="module")
def saved(passed, tmp_path_factory):
    passed.save(folder := tmp_path_factory.mktemp("saved") / "result")
    return folder


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "result", ignore=shutil.ignore_patterns("sites", "figures"))


def blocked(result, message, **options):
    out = result.with_name("bundle")
    with pytest.raises(unpooled.Refusal, match=message):
        unpooled.release(result, out, **options)
    assert not out.exists()


def edit(folder, change):
    stored = json.loads((folder / "result.json").read_text())
    change(stored)
    (folder / "result.json").write_text(json.dumps(stored))


def test_the_bundle_holds_no_identifier_score_mean_or_site(saved, passed, small_panel, tmp_path):
    with pytest.raises(SystemExit) as exit:
        main(["release", str(saved), "--out", str(tmp_path)])
    assert exit.value.code == 0
    files = {file.relative_to(tmp_path).as_posix() for file in tmp_path.rglob("*") if file.is_file()}
    tables = {"loadings.csv", "programs.csv", "associations.csv", "audit.csv"}
    figures = {"figures/loadings.svg", "figures/loadings.pdf", "figures/audit.svg", "figures/audit.pdf"}
    assert files == {
        "release.json",
        "report.html",
        "methods.txt",
        "figures/associations.svg",
        *tables,
        *figures,
    }

    text = " ".join((tmp_path / name).read_text() for name in files if not name.endswith(".pdf"))
    assert not re.search(r"synthetic\d|site\d|Confidential", text)
    assert "Safe to forward" in text and "no institution has approved" in text
    assert "arXiv:2606.24938" in (tmp_path / "methods.txt").read_text()
    for name in tables:
        numbers = pd.read_csv(tmp_path / name).select_dtypes(float)
        assert not {"mean", "scale", "weight", "sd", "site_r2"} & set(numbers)
        assert all(float(f"{value:.3g}") == value for value in numbers.stack().dropna())

    loadings = pd.read_csv(tmp_path / "loadings.csv").set_index(["cell_type", "gene"])
    assert len(np.unique(loadings)) <= 3 and np.count_nonzero(loadings) < len(passed.loadings)
    assert loadings.index.is_monotonic_increasing
    assert "Confidential to the consortium" in (saved / "report.html").read_text()


@pytest.mark.parametrize("name", ["loadings", "publication_loadings", "publication_tests", "associations"])
def test_an_edited_table_blocks_release(copy, name):
    table = pd.read_csv(copy / f"{name}.csv", engine="pyarrow")
    table.to_csv(copy / f"{name}.csv", index=False)
    assert unpooled.release(copy)
    table.loc[0, table.select_dtypes(float).columns[0]] += 1e-9
    table.to_csv(copy / f"{name}.csv", index=False)
    blocked(copy, "changed since")


def votes(stored):
    return stored["run"]["signatures"]["votes"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored: stored["publication"].update(level=5), "changed since"),
        (lambda stored: stored.update(people=9), "changed since"),
        (lambda stored: stored["run"].update(mode="deployed"), "changed since"),
        (lambda stored: stored["run"]["roles"]["sites"].pop(), "changed since"),
        (lambda stored: stored["run"]["settings"].update(rank=3), "changed since"),
        (lambda stored: stored["run"].pop("signatures"), "signatures are missing"),
        (lambda stored: votes(stored).pop("site2"), "signature of site2 is missing"),
        (lambda stored: votes(stored).update(site2=votes(stored)["site1"]), "site2 is not for this release"),
        (lambda stored: votes(stored).update(site2="zz"), "site2 is not for this release"),
        (lambda stored: stored["run"]["signatures"].update(run="00"), "not for this release"),
    ],
)
def test_an_edited_record_blocks_release(copy, change, message):
    edit(copy, change)
    blocked(copy, message)


def forge(folder, parties, *, rehearsal=True):
    """Put keys of one's own in place of these parties', and sign and seal again with them."""
    result, identity = unpooled.load(folder), Identity()
    old = result.run.signatures
    keys = Directory(signing.keys_of(old) | dict.fromkeys(parties, identity.public))
    signer = signing.Signer(identity, result.run.study_hash, old.run, keys, rehearsal)
    public = candidate(result.analysis, result.settings, result.shared, len(old.votes))
    ballots = {
        site: signer.consent(public) if site in parties else bytes.fromhex(old.votes[site])
        for site in old.votes
    }
    forged = signer.seal(ballots, result.run, result.shared).model_dump()
    edit(folder, lambda stored: stored["run"].update(signatures=forged))


def test_one_true_signature_fixes_every_key(copy):
    forge(copy, ["lead", "site1", "site2", "site3"])
    blocked(copy, "signature of site4 is not for this release")


def test_a_rehearsals_signatures_never_pass_for_real_ones(copy):
    edit(copy, lambda stored: stored["run"].update(mode="deployed"))
    forge(copy, ["lead", "site1", "site2", "site3", "site4"])
    blocked(copy, "not for this release")


def test_a_veto_blocks_release_and_the_report_says_so(small_panel):
    result = gated(study_of(), sites_of(small_panel), site2={"veto": True})
    assert result.summary["publication"]["level"] and "vetoed by site2" in repr(result)
    with pytest.raises(unpooled.Refusal, match="vetoed by site2"):
        unpooled.release(result)


def test_a_run_without_the_gate_says_what_to_add(small_panel):
    with pytest.raises(unpooled.Refusal, match=r"not audited.*\[publication\]"):
        unpooled.release(rehearsal.run_pooled(study_of(None), small_panel))


def test_a_bundle_is_never_put_among_confidential_files(copy):
    before = (copy / "loadings.csv").read_bytes()
    with pytest.raises(unpooled.Refusal, match="holds other files"):
        unpooled.release(copy, copy, force=True)
    assert (copy / "loadings.csv").read_bytes() == before


@pytest.fixture(scope="module")
def follow_up(tmp_path_factory):
    """A function from additions to the study file to the study and its sites' data."""
    made = survival_demo(folder := tmp_path_factory.mktemp("survival"))

    def prepared(addition=""):
        table = re.sub(r"(?m)^(covariates|levels|strata)\b.*$", "", made.table)
        (folder / "study.toml").write_text(f'name = "Synthetic"\n{table}\n{addition}')
        study = Study.load(folder / "study.toml")
        return study, {name: read(study, file, None) for name, file in made.sites.items()}

    return prepared


@pytest.mark.parametrize("addition", ["", "[publication]"])
def test_a_default_survival_result_needs_the_signatures_alone(follow_up, addition):
    study, sites = follow_up(addition)
    result, last = rehearsal.run_simulated(study, sites), list(sites)[-1]
    pd.testing.assert_frame_equal(unpooled.release(result).tables["curve"], result.curve)
    result.curve.loc[0, "survival"] -= 0.01
    with pytest.raises(unpooled.Refusal, match="changed since"):
        unpooled.release(result)
    with pytest.raises(unpooled.Refusal, match=f"vetoed by {last}"):
        unpooled.release(rehearsal.run_simulated(study, sites, stances={last: Stance(veto=True)}))


def test_a_site_that_never_came_need_not_sign_and_no_site_is_named(follow_up, tmp_path):
    study, sites = follow_up()
    sites = {f"hospital-{number}": data for number, data in enumerate([*sites.values()] * 2)}
    result = rehearsal.run_simulated(study, sites, quorum=3, absent=["hospital-1"])
    assert unpooled.release(result, tmp_path).summary["sites"] == len(sites) - 1
    assert not any(b"hospital-" in file.read_bytes() for file in tmp_path.rglob("*.*"))


@pytest.mark.parametrize(("addition", "message"), [("exact = true", "exact"), ("min_events = 1", "lowered")])
def test_a_finer_survival_result_cannot_be_released(follow_up, addition, message):
    with pytest.raises(unpooled.Refusal, match=message):
        unpooled.release(rehearsal.run_simulated(*follow_up(addition)))


def test_a_real_consortium_signs_with_the_keys_in_its_study(nats_server, tmp_path):
    files = pathways.write_cohort(pathways.synthetic_cohort(1_200, 200, sets=6, active=3), tmp_path)
    study = tmp_path / "study.toml"
    study.write_text('name = "Synthetic"\n[pathways]\ngene_sets = ["synthetic_sets.gmt"]\nrank = 3\n')
    study.write_text(study.read_text() + "[publication]\nhold_out = 0.4\n")
    consortium = Loopback.form(study, dict(list(files.items())[:3]))
    with consortium.hub(folder=tmp_path / "hub"):
        consortium.approve()
        consortium.run()
    result = consortium.out("lead")
    assert "Approved for publication by every site" in unpooled.release(result, study=study).marking
    blocked(consortium.out("north"), "Ask lead to release it")

    rehearsed = unpooled.simulate(study, dict(list(files.items())[:3]))
    real, pretended = (
        set(each.sites["north"].tables["held_out_scores"]["sample"])
        for each in (unpooled.load(consortium.out("north")), rehearsed)
    )
    assert len(real & pretended) < 0.7 * len(real)
    with pytest.raises(unpooled.Refusal, match="keys of the study's parties"):
        unpooled.release(rehearsed, study=study)
    forge(result, consortium.parties, rehearsal=False)
    blocked(result, "keys of the study's parties", study=study)


def test_an_audited_result_of_format_1_still_gives_the_bundle_that_was_signed():
    stored = Path(__file__).parents[1] / "stored" / "format1" / "audited"
    loadings = unpooled.release(stored).tables["loadings"]
    assert loadings.to_csv(index=False) == (stored / "publication_loadings.csv").read_text()
