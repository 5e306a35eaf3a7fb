"""What each party sees of a programs study."""

import hashlib

import numpy as np
import pytest
from parties import Views, run
from program_studies import scores_of, small_cohort, study

from unpooled.analyses.programs.data import deal_cell_types
from unpooled.analyses.programs.fit import fit_programs
from unpooled.analyses.programs.split import unfold
from unpooled.errors import SharedRefusal
from unpooled.network import codec
from unpooled.secure.consortium import Pooled
from unpooled.secure.simulation import run_alone
from unpooled.secure.svd import ring
from unpooled.secure.svd.precision import PRODUCT_BITS
from unpooled.site import rehearsal


class Recording(Pooled):
    """Keeps every total, which is what the readers of a federated run would get."""

    def __init__(self, plan):
        super().__init__(plan.disclosures)
        self.totals = {}

    async def sum(self, disclosure, values, **options):
        self.totals[disclosure.name] = await super().sum(disclosure, values, **options)
        return self.totals[disclosure.name].copy()


def totals_of(plan, data):
    recording = Recording(plan)
    run_alone(plan.analysis.fit(recording, plan.settings, data))
    return recording.totals


def test_no_total_opens_for_a_gene_that_few_people_express():
    data = small_cohort(missing=0).data
    data.table["person"] = [f"person{number // 2}" for number in range(60)]
    data.counts[0, :, :2] = 0
    data.counts[0, :8, 0], data.counts[0, :10, 1] = 500, 500  # four people, and five
    rare, common = np.searchsorted(sorted(data.genes), data.genes[:2])
    totals = totals_of(study(), data)
    for name in ("count-totals", "gene-totals", "gene-detection"):
        assert not totals[name][..., 0, rare].any()
        assert totals[name][..., 0, common].all()
    in_b_cells = set(rehearsal.run_pooled(study(), data).loadings.query("cell_type == 'B'")["gene"])
    assert in_b_cells & set(data.genes[:2]) == {data.genes[1]}


def test_one_incomplete_donors_scores_do_not_show_in_the_totals():
    data = small_cohort(missing=0).data
    data.n_cells[:2, 0] = 0
    np.testing.assert_allclose(totals_of(study(), data)["score-totals"], [[0] * 4, [59] * 4], atol=1e-8)


def test_sites_get_no_total_over_all_genes_and_batches_within_sites_open_nothing():
    cohort, views = small_cohort(), Views()
    result = rehearsal.run_simulated(study(batch="site"), cohort.sites(), watcher=views)
    for name in ("gene-sites", "count-totals", "batch-gene-totals", "batch-gene-counts", "panel-counts"):
        readers = {
            party
            for party, seen in views.items()
            for each in seen
            if f".{name}" in each.step and "subtotal" in each.step
        }
        assert readers == {"lead"}
    opened = next(
        each.value for each in views["lead"] if ".batch-gene-totals" in each.step and "subtotal" in each.step
    )
    assert opened.shape[1] == 2 * 5 * 240  # one mean and one variance for all three sites together
    assert np.isin(result.tables["tmm_reference"]["count"], np.rint(2 ** (np.arange(80) / 2))).all()


def fit_at(sites, plan, **options):
    async def program(consortium):
        own = sites.get(consortium.me, plan.analysis.empty(plan.settings))
        return await fit_programs(consortium, plan.settings, own)

    return run(program, sites, plan.disclosures, **options)


def test_protecting_the_phenotype_opens_nothing_per_gene():
    data = small_cohort().data
    data.table["pool"] = [f"pool {number % 2}" for number in range(60)]
    blind, protected = (
        totals_of(study(batch="pool", **more), data) for more in ({}, {"phenotype": "phenotype"})
    )
    per_gene = [
        name for name, total in protected.items() if total.size > 200 and not name.startswith("phenotype")
    ]
    assert "kept-batch-totals" in per_gene
    for name in per_gene:
        np.testing.assert_array_equal(protected[name], blind[name])


@pytest.mark.parametrize("group", ["batch", "cell type"])
def test_a_site_cannot_subtract_itself_and_be_left_with_one_profile(group):
    cohort, views = small_cohort(missing=0), Views()
    if group == "batch":
        cohort.data.table["pool"] = np.repeat(["first", "second"], [25, 35])  # the first site has 24 donors
    else:
        cohort.data.table["pool"] = "only"
        cohort.data.n_cells[0, 25:] = 0
    with pytest.raises(SharedRefusal, match=f"all but fewer than 5 of the people .* {group}"):
        fit_at(cohort.sites(), study(batch="pool"), allowed=(), watcher=views)
    assert not any("totals" in each.step for seen in views.values() for each in seen)


@pytest.fixture(scope="module")
def by_cell_types():
    data, plan, views = small_cohort().data, study(split="cell-types", phenotype="phenotype"), Views()
    dealt = deal_cell_types(plan.settings, data, 3)
    sites = {
        name: part.take(np.arange(60) % 20 != number) for number, (name, part) in enumerate(dealt.items())
    }
    return data, plan, views, rehearsal.run_simulated(plan, sites, watcher=views)


def test_no_view_holds_an_identifier_or_its_hash(by_cell_types):
    data, _, views, result = by_cell_types
    assert result.summary["donors"] == 51
    names = [name.encode() for name in data.table.index]
    hashes = [
        hashlib.new(kind, name).digest()[:12] for name in names for kind in ("sha256", "sha512", "blake2b")
    ]
    for seen in views.values():
        received = b"".join(bytes(piece) for each in seen for piece in codec.encode(each.value))
        assert b"ISG15" in received
        assert not any(secret in received for secret in (*names, *hashes))


def test_no_view_correlates_with_another_sites_gram_block():
    plan, views = study(split="cell-types"), Views()
    fitted = fit_at(deal_cell_types(plan.settings, small_cohort().data, 3), plan, watcher=views)
    columns = {site: unfold(each.tensor.values) for site, each in fitted.items() if site != "lead"}
    apart = ring.pack(np.eye(60)) == 0
    blocks = {site: ring.pack(own @ own.T)[apart] for site, own in columns.items()}

    def triangles(seen):
        for value in (each.value for each in seen if isinstance(each.value, np.ndarray)):
            if value.dtype == np.uint64 and value.size == len(apart):
                yield ring.decode(value.ravel(), PRODUCT_BITS)[apart]

    # Seat D adds two of its messages, and gets the blinded Gram matrix.
    blinded = sum(each.value for each in views["lead"] if each.step.endswith(".blinded"))
    held = [(party, each) for party, seen in views.items() for each in triangles(seen)]
    held.append(("lead", ring.decode(blinded, PRODUCT_BITS)[apart]))
    assert len(held) > 6
    for party, values in held:
        for site in blocks.keys() - {party}:
            assert abs(np.corrcoef(values, blocks[site])[0, 1]) < 0.15  # six standard errors


def test_a_lead_without_data_gets_no_scores(by_cell_types):
    data, plan, _, result = by_cell_types
    fitted = fit_at(deal_cell_types(plan.settings, data, 3), plan)
    assert fitted["lead"].programs.found.vectors is None
    assert fitted["lead"].cohort.present.size == 0
    np.testing.assert_allclose(fitted["lead"].model.loadings, fitted["site2"].model.loadings)
    assert len(scores_of(result)) == 51
