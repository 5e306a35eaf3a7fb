"""What a site can work out by subtracting its own people, and that it cannot unless every site has allowed it."""

import numpy as np
import pytest
from parties import Views, run
from program_studies import small_cohort, study
from scipy.optimize import nnls

from unpooled.analyses.programs.data import deal_cell_types
from unpooled.errors import SharedRefusal
from unpooled.secure.disclosure import Point
from unpooled.site import rehearsal


def findings_at(sites, plan, objectors=(), **options):
    """Each party's findings. Every site allows every point, but for the `objectors`, who allow none."""

    async def program(consortium):
        if consortium.me in objectors:
            consortium.forbids = lambda point: True
        own = sites.get(consortium.me, plan.analysis.empty(plan.settings))
        return await plan.analysis.fit(consortium, plan.settings, own)

    return run(program, sites, plan.disclosures, **options)


def with_rare_gene(donors):
    """In B cells, only these donors express the first gene. The second site's donors start at 24."""
    cohort = small_cohort(missing=0)
    cohort.data.counts[:] += 1
    cohort.data.counts[0, :, 0] = 0
    cohort.data.counts[0, donors, 0] = 300 + 40 * np.arange(len(donors))
    return cohort


def b_cell_column(fitted, gene):
    """What a party knows of a gene: its own donors' log values, and the pooled sums of those, plain and by score."""
    scaling, donors = fitted.model.scaling, fitted.cohort.census.donors
    place = scaling.genes.get_loc(gene)
    mean, scale = scaling.mean[0, place], scaling.scale[0, place]
    own = fitted.tensor.values[:, 0, place] / scale + mean
    return own, mean * donors, fitted.model.loadings[0, place] * (donors - 1) / scale


def uses(findings, gene):
    return gene in set(findings.shared.tables["loadings"].query("cell_type == 'B'")["gene"])


def test_a_rare_gene_gives_away_one_persons_value_and_scores_so_every_site_must_allow_it():
    cohort = with_rare_gene([0, 1, 2, 3, 24])
    gene, sites = cohort.data.genes[0], cohort.sites()
    found = findings_at(sites, study())
    attacker, victim = found["site1"].workings, found["site2"].workings
    own, total, products = b_cell_column(attacker, gene)
    value = total - own.sum()
    assert value == pytest.approx(b_cell_column(victim, gene)[0][0])
    np.testing.assert_allclose((products - own @ attacker.scores) / value, victim.scores[0], atol=1e-3)

    found = findings_at(sites, study(), objectors=["site3"])
    assert not any(uses(each, gene) for each in found.values())
    assert not any(each.workings.split.consortium.points for each in found.values())
    summary = found["site1"].shared.summary
    assert summary["rare_genes"] == {"count": 1, "left_out": True}
    assert "differs from the pooled one" in summary["cautions"][0]

    preview = rehearsal.run_simulated(study(min_other_donors=5), sites)
    np.testing.assert_allclose(
        preview.loadings["P1"], found["lead"].shared.tables["loadings"]["P1"], atol=1e-4
    )
    assert preview.run.points == []


def test_a_rehearsal_equals_the_pooled_result_and_says_what_hangs_on_the_point():
    cohort = with_rare_gene([0, 1, 2, 3, 24])
    result, pooled = (
        rehearsal.run_simulated(study(), cohort.sites()),
        rehearsal.run_pooled(study(), cohort.data),
    )
    np.testing.assert_allclose(result.loadings["P1"], pooled.loadings["P1"], atol=1e-4)
    assert result.run.points == ["rare-genes"]
    assert "cell type: 1." in repr(result) and "min_other_donors = 5" in " ".join(repr(result).split())
    assert "rare-genes" not in repr(pooled)


def test_a_gene_can_be_rare_in_one_batch_that_spans_sites():
    cohort = with_rare_gene([*range(25), *range(25, 60, 2)])
    cohort.data.table["pool"] = [f"pool {number % 2}" for number in range(60)]
    gene = cohort.data.genes[0]
    for batch, used in (({}, True), ({"batch": "pool"}, False)):
        plan = study(genes=cohort.data.genes[:9].tolist(), **batch)
        assert uses(findings_at(cohort.sites(), plan, allowed=())["lead"], gene) == used


def test_a_site_with_other_cell_types_could_solve_a_rare_gene_for_named_donors():
    cohort, plan = with_rare_gene([3, 11, 24, 40, 57]), study(split="cell-types", rank=18)
    gene, sites = cohort.data.genes[0], deal_cell_types(plan.settings, cohort.data, 3)
    attacker = findings_at(sites, plan)["site2"].workings
    _, total, products = b_cell_column(attacker, gene)
    values, _ = nnls(np.vstack([np.ones(60), attacker.scores.T]), np.append(total, products))
    assert set(attacker.cohort.table.index[values > 0.1]) == set(cohort.data.table.index[[3, 11, 24, 40, 57]])

    found = findings_at(sites, plan, objectors=["site3"])["site2"]
    assert not uses(found, gene)
    assert found.shared.summary["rare_genes"] == {"count": 1, "left_out": True}


def test_scores_are_summed_with_missing_types_filled_if_one_site_has_all_but_one_who_lack_them():
    cohort = small_cohort(missing=0)
    cohort.data.n_cells[0, [0, 1, 2, 3, 24]] = 0
    for objectors, hidden in (((), False), (["site3"], True)):
        found = findings_at(cohort.sites(), study(), objectors)
        total = sum(each.workings.summed_scores.sum(axis=0) for each in found.values())
        assert np.allclose(total, 0, atol=1e-6) == hidden
        assert (
            any("missing cell types" in each for each in found["lead"].shared.summary["cautions"]) == hidden
        )


@pytest.mark.parametrize(("split", "rank", "openings"), [("donors", 9, 2), ("cell-types", 15, 2)])
def test_tucker_stops_before_its_sweeps_could_span_the_other_peoples_profiles(split, rank, openings):
    """36 people are outside the largest site, and there are 60 in all."""
    cohort, plan = small_cohort(missing=0), study(model="tucker", rank=rank, gene_rank=12, split=split)
    sites = deal_cell_types(plan.settings, cohort.data, 3) or cohort.sites()
    with pytest.raises(SharedRefusal, match=Point.DOMINANT_SITE.value):
        findings_at(sites, plan, allowed=(), watcher=(views := Views()))
    assert len({seen.step for seen in views["lead"] if "tucker-loadings.subtotal" in seen.step}) == openings
