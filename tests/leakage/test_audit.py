"""`audit`, on data that one holds."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from membership import study_of

import unpooled
from unpooled.analyses.pathways.demo import synthetic_cohort, write_cohort
from unpooled.analyses.programs import exposure
from unpooled.cli import main
from unpooled.leakage import survey, views

LUNG = {"time": "time", "unit": "days", "horizon": 1100, "event": "status"}
LUNG |= {"event_values": [2], "censored_values": [1]}


def aucs(report):
    return report.tables["audit"].set_index(["view", "test"])["auc"]


def test_the_papers_pattern_holds_and_stronger_tests_overturn_it(population):
    found = aucs(unpooled.audit(study_of(None), population[0].to_anndata(), 4))
    merged = found["result", "residual"]
    assert merged < 0.75
    assert found["site-subspaces", "residual"] > merged + 0.15
    assert found["donor-gram", "residual"] == found["gene-covariance", "residual"] == 1
    assert found["result"][["calibrated", "small-entries", "gene-means"]].min() > 0.9
    assert found["release"].max() < found["result"].max() - 0.25


def test_every_view_is_at_chance_when_neither_group_was_fitted(population):
    cohort, outsiders = population
    study = study_of(None, genes=150)
    shared = unpooled.pooled(study, cohort.to_anndata()).shared
    fitted, judged = (exposure.profiles(study.settings, shared, each).values for each in population)
    sites = [pd.factorize(each.table["site"])[0] for each in (cohort, outsiders)]
    people = np.arange(len(judged))
    cohorts = views.Cohorts(fitted, sites[0], fitted[:9], judged, sites[1], people, people % 5 < 2)
    scores = {
        "site-subspaces": views.site_subspaces(cohorts, 4),
        "donor-gram": views.donor_gram(cohorts),
        "gene-covariance": views.gene_covariance(cohorts),
        "result": views.result(cohorts, exposure.loadings(study.settings, shared).to_numpy()),
    }
    found = pd.concat(survey.judged(cohorts, view, each) for view, each in scores.items())
    assert len(found) == 17
    assert found["auc"].between(0.44, 0.56).all(), found


@pytest.fixture(scope="module")
def bulk(tmp_path_factory):
    """261 people on 300 genes, and a public file of 300 more."""
    folder, cohort = tmp_path_factory.mktemp("bulk"), synthetic_cohort(561, 300, sets=8, active=3)
    write_cohort(replace(cohort, samples=cohort.samples[:0]), folder)
    cohort.expression.iloc[:, 261:].to_csv(folder / "public.csv")
    return folder, cohort.expression.iloc[:, :261]


def pathways(folder, **settings):
    return {
        "name": "Synthetic",
        "pathways": {"gene_sets": [folder / "synthetic_sets.gmt"], "rank": 4, **settings},
    }


def test_at_full_rank_the_residual_test_is_blind_and_leverage_is_not(bulk):
    folder, own = bulk
    report = unpooled.audit(pathways(folder), own)
    curve = report.tables["samples_per_gene"].query("view == 'gene-covariance'")
    curve = curve.pivot_table("auc", "samples_per_gene", "test")
    assert (curve.loc[:1, "residual"] == 1).all() and (curve.loc[1:, "residual"] == 0.5).all()
    assert curve.loc[1:1.1, "leverage"].item() >= 0.9
    assert "samples_per_gene" in [plot.name for plot in report.story.plots]


def test_an_audit_leaves_out_the_genes_that_the_sites_would(bulk):
    folder, expression = bulk
    expression = expression.copy()
    expression.iloc[:30, 12:] = 0  # seen in so few that hardly any are outside one of two sites

    def genes(**settings):
        points = unpooled.audit(pathways(folder, **settings), expression, 2).tables["samples_per_gene"]
        return points["genes"].iloc[0]

    assert (genes(), genes(min_other_donors=8)) == (300, 270)


def test_public_data_hides_nobody_from_one_who_has_it(bulk, tmp_path):
    folder, own = bulk
    report = unpooled.audit(pathways(folder, public=folder / "public.csv"), own, out=tmp_path)
    found = aucs(report)["gene-covariance"]
    assert found["residual-with-public"] == 0.5 and found["residual"] == 1
    added = report.tables["samples_per_gene"].query("change == 'public data added' and test == 'leverage'")
    assert added["samples"].nunique() == 3
    assert (added.query("view == 'gene-covariance'")["auc"] > 0.99).all()


def test_an_exact_curve_gives_away_every_count_and_the_default_none(reference):
    report = unpooled.audit({"name": "lung", "survival": LUNG}, reference / "survival" / "lung.csv")
    found = report.tables["audit"].set_index(["view", "test"])
    lung = pd.read_csv(reference / "survival" / "lung.csv")
    assert found.loc[("result", "curve-alone"), "of"] == lung.query("status == 2")["time"].nunique()
    assert (found.loc["result", "share"] == 1).all()
    assert found.loc["release", "share"].drop("step-totals").max() < 0.02


def test_the_command_audits_real_people_with_several_samples(reference, tmp_path, capsys):
    data = reference / "programs" / "covid2site_schulte_pb.h5ad"
    types = sorted(set(unpooled.pseudobulk(data).obs["cell_type"]))
    study = tmp_path / "study.toml"
    study.write_text(
        f'name = "covid"\n[programs]\ncell_types = {json.dumps(types)}\nrank = 3\nperson = "person"\n'
    )
    with pytest.raises(SystemExit) as exit:
        main(["audit", str(study), "--data", str(data), "--sites", "3", "--out", str(tmp_path / "audit")])
    assert exit.value.code == 0 and "too few to judge" in capsys.readouterr().out

    table = pd.read_csv(tmp_path / "audit" / "audit.csv")
    assert list(table.columns[:3]) == ["view", "test", "auc"]
    assert set(table["view"]) == {"site-subspaces", "donor-gram", "gene-covariance", "result", "release"}
    summary = json.loads((tmp_path / "audit" / "audit.json").read_text())
    assert summary["members"] + summary["held_out"] <= 35
    page = (tmp_path / "audit" / "report.html").read_text()
    assert "Confidential to the consortium" in page and "evidence, not a guarantee" in page


def test_a_handful_of_people_cannot_be_audited(small_panel):
    with pytest.raises(unpooled.Refusal, match="needs 12 people, and there are 9"):
        unpooled.audit(study_of(), small_panel.take(np.arange(261) < 9).to_anndata())
