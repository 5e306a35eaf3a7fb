"""Real data, against the answers of scITD in R."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from program_studies import (
    AUTISM_TYPES,
    COVID_TYPES,
    assert_same_programs,
    both_ways,
    deal,
    scores_of,
    smallest_cosine,
    study,
)
from scipy import stats

from unpooled.analyses import associations
from unpooled.analyses.alignment import align_genes
from unpooled.analyses.people import People
from unpooled.analyses.phenotype import agree_on_phenotype
from unpooled.analyses.programs.batches import Batches
from unpooled.analyses.programs.cohort import select_cohort
from unpooled.analyses.programs.combat import combat
from unpooled.analyses.programs.data import deal_cell_types, read
from unpooled.analyses.programs.fit import fit_programs
from unpooled.analyses.programs.normalise import log_expression, log_tmm_factors
from unpooled.analyses.programs.overdispersion import most_overdispersed, normalised_variance
from unpooled.analyses.programs.split import split_of, unfold
from unpooled.readers.mapping import SiteMapping
from unpooled.secure.consortium import Pooled
from unpooled.secure.simulation import run_alone
from unpooled.site import rehearsal


@pytest.fixture(scope="module")
def data(reference):
    @cache
    def load(name):
        if name == "autism":
            file, plan, columns = "autism_velmeshev_pb", study(cell_types=AUTISM_TYPES), []
        else:
            file, plan, columns = (
                "covid2site_schulte_pb",
                study(cell_types=COVID_TYPES, person="person"),
                ["batch"],
            )
        return read(
            [reference / "programs" / f"{file}.h5ad"], plan.settings, SiteMapping(), ["phenotype", *columns]
        )

    return load


@pytest.fixture(scope="module")
def covid(data):
    return data("covid2site")


def answer(reference, run, name, **options):
    return pd.read_csv(reference / "programs" / "scitd" / run / name, index_col=0, **options)


def as_scitd(reference, run, **settings):
    used = json.loads((reference / "programs" / "scitd" / run / "params.json").read_text())
    same = {
        "cell_types": used["cell_types"],
        "rank": used["ranks"][0],
        "min_cells": used["donor_min_cells"] + 1,
        "normalise": {"regular": "library", "trim": "tmm"}[used["norm_method"]],
    }
    tucker = {"gene_rank": used["ranks"][1]} if settings.get("model") == "tucker" else {}
    return study(**same | tucker | {"complete_donors": True, "min_donors": 1, "genes": 500} | settings)


@pytest.mark.parametrize("min_donors", [1, 5])
@pytest.mark.parametrize("run", ["covid2site_regular", "autism_regular", "covid2site_trim"])
def test_svd_from_raw_counts(reference, data, run, min_donors):
    plan = as_scitd(reference, run, min_donors=min_donors)
    scores = scores_of(rehearsal.run_pooled(plan, data(run.split("_")[0])))
    expected = answer(reference, run, "donor_scores_svd.csv")
    assert set(scores.index) == set(expected.index)
    assert smallest_cosine(scores.loc[expected.index], expected) >= 0.99


@pytest.mark.parametrize("run", ["covid2site_regular", "autism_regular"])
def test_tucker_on_scitds_genes(reference, data, run):
    genes = answer(reference, run, "selected_genes.csv")["gene"].tolist()
    result = rehearsal.run_pooled(
        as_scitd(reference, run, model="tucker", genes=genes), data(run.split("_")[0])
    )
    expected = answer(reference, run, "donor_scores_hybrid.csv")
    assert smallest_cosine(scores_of(result).loc[expected.index], expected) >= 0.99
    explained = answer(reference, run, "explained_variance_hybrid.csv").sum().item()
    assert 100 * result.tables["programs"]["variance"].sum() == pytest.approx(explained, rel=0.02)


def test_tmm_is_edgers_given_its_reference_donor(reference, covid):
    expected = answer(reference, "covid2site_trim", "norm_factors.csv").query("cell_type == 'Mono'")
    counts = covid.counts[COVID_TYPES.index("Mono"), covid.table.index.get_indexer(expected["donor"])]
    quartiles = np.quantile(counts[:, counts.any(axis=0)], 0.75, axis=1) / counts.sum(axis=1)
    factors = log_tmm_factors(counts, counts[np.argmin(np.abs(quartiles - quartiles.mean()))] * 1.0)
    # edgeR ranks logarithms, whose rounding breaks ties that exact ratios keep.
    errors = np.abs(factors - factors.mean() - np.log(expected["tmm"]))
    assert errors.median() < 5e-4
    assert errors.max() < 1e-2


def test_combat_is_svas_on_the_same_input(reference, covid):
    plan = as_scitd(reference, "covid2site_trim", batch="batch")
    before, after = (
        answer(reference, run, "tensor_unfolded.csv.gz")
        for run in ("covid2site_trim", "covid2site_trim_combat")
    )

    async def correct(consortium):
        genes = await align_genes(consortium, covid.genes)
        cohort = await select_cohort(split_of(consortium, plan.settings), plan.settings, covid, genes)
        rows = before.loc[cohort.table.index]
        # sva leaves alone a gene that is constant in a batch. The analysis never keeps one.
        varies = rows.groupby(cohort.table["batch"], observed=True).std().min() > 1e-10
        values = (rows * varies).to_numpy().reshape(len(rows), 5, -1).transpose(1, 0, 2)
        batches = await Batches.find(consortium, plan.settings, cohort)
        corrected = await combat(values, batches, cohort)
        return pd.DataFrame(np.hstack(corrected), rows.index, rows.columns).loc[:, varies]

    corrected = run_alone(correct(Pooled(plan.disclosures)))
    assert corrected.shape[1] > 0.95 * after.shape[1]
    np.testing.assert_allclose(corrected, after.loc[corrected.index, corrected.columns], atol=1e-4)


def test_choosing_genes_within_batches_is_nearly_combat_and_then_choosing(covid):
    plan = covid_study(batch="batch", normalise="library")
    fitted = run_alone(fit_programs(Pooled(plan.disclosures), plan.settings, covid))
    cohort, donors = fitted.cohort, fitted.cohort.census.donors_by_type

    async def correct_all_genes(consortium):
        batches = await Batches.find(consortium, plan.settings, cohort)
        usable = (await batches.count_genes(cohort, plan.settings.min_donors)).enough
        values = log_expression(cohort.counts, cohort.counts.sum(axis=2)) * usable[:, None]
        return await combat(values, batches, cohort), (values > 0).sum(axis=1)

    corrected, detected = run_alone(correct_all_genes(Pooled(plan.disclosures)))
    present = np.where(cohort.held[..., None], corrected, np.nan)
    mean, variance = np.nanmean(present, axis=1), np.nanvar(present, axis=1)
    overdispersion = np.array([*map(normalised_variance, mean, variance, detected, donors)])
    kept = most_overdispersed(overdispersion, 500)
    scale = np.sqrt(overdispersion / np.maximum(variance, 1e-300))
    tensor = np.nan_to_num((present - mean[:, None]) * scale[:, None])[..., kept]
    expected = np.linalg.svd(np.hstack(tensor), full_matrices=False).U[:, :5]
    assert cohort.genes[kept].isin(fitted.model.scaling.genes).mean() > 0.9
    assert smallest_cosine(unfold(fitted.tensor.values) @ fitted.programs.found.vectors, expected) > 0.98


def covid_study(**settings):
    return study(**{"cell_types": COVID_TYPES, "rank": 5, "genes": 500, "person": "person"} | settings)


def test_two_real_cohorts_give_the_site_and_then_interferon(covid):
    _, result = both_ways(
        covid_study(phenotype="phenotype"), covid, deal(covid, covid.table["batch"].astype(str))
    )
    programs = result.tables["programs"]
    assert programs["follows_site"].tolist() == [True, False, False, False, False]
    in_first = covid.table.loc[scores_of(result).index, "batch"] == "cohort1"
    assert programs["site_r2"][0] == pytest.approx(scores_of(result)["P1"].corr(in_first) ** 2)
    assert programs["site_r2"][0] == pytest.approx(0.87, abs=0.05)
    assert result.story.distrust[0].startswith("P1 is the site")

    strongest = result.loadings.groupby("gene")["P2"].mean().nlargest(10).index
    assert {"ISG15", "IFI44L", "IFIT3", "MX1", "IFI6"} <= set(strongest)


@pytest.mark.parametrize("batch", ["batch", "site"])
def test_batch_correction_leaves_no_program_to_the_site(covid, batch):
    sites = deal(covid, covid.table["batch"].astype(str))
    result = rehearsal.run_simulated(covid_study(batch=batch, phenotype="phenotype"), sites)
    assert result.tables["programs"]["site_r2"].max() < 0.1
    assert result.tables["associations"]["fdr"].min() < 0.01
    assert_same_programs(
        result, rehearsal.run_pooled(covid_study(batch="batch", phenotype="phenotype"), covid)
    )


@pytest.mark.parametrize(("name", "sites"), [("covid2site", 2), ("covid2site", 5), ("autism", 3)])
def test_split_by_cell_type_equals_pooled_on_the_linked_donors(data, name, sites):
    whole = data(name)
    by_types = study(cell_types=whole.cell_types, genes=500, split="cell-types")
    dealt = deal_cell_types(by_types.settings, whole, sites)
    dealt = {site: part.take(part.n_cells.any(axis=0)) for site, part in dealt.items()}
    linked = np.all([whole.table.index.isin(part.table.index) for part in dealt.values()], axis=0)
    pooled = rehearsal.run_pooled(study(cell_types=whole.cell_types, genes=500), whole.take(linked))
    assert_same_programs(pooled, rehearsal.run_simulated(by_types, dealt))


def test_counting_people_keeps_false_positives_at_the_nominal_rate(covid):
    scores = scores_of(rehearsal.run_pooled(covid_study(), covid)).loc[covid.table.index]
    people, rng = People.of(covid.table), np.random.default_rng(0)

    async def p_values(case):
        alone = Pooled(associations.disclosures(with_phenotype=True))
        phenotype = await agree_on_phenotype(alone, pd.Series(np.where(case, "a", "b")), people, 5)
        return (
            await associations.associate(alone, scores.to_numpy(), list(scores), people, phenotype, 5)
        ).tests["p"]

    shuffles = [rng.permutation(len(people))[people.codes] % 2 == 0 for _ in range(200)]
    by_people = np.mean([run_alone(p_values(case)) < 0.05 for case in shuffles])
    by_samples = np.mean([stats.ttest_ind(scores[case], scores[~case]).pvalue < 0.05 for case in shuffles])
    assert 0.03 < by_people < 0.07
    assert by_samples > 2 * by_people
