"""Which matrix, cells, donors and genes are summed, and what is refused."""

from dataclasses import replace

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from synthetic_cells import TYPES, assert_sums, grouped, make_cells, read

from unpooled.errors import Refusal, Refusals
from unpooled.readers.cells import blocks, donors, summing
from unpooled.readers.cells.pseudobulk import Pseudobulk


@pytest.fixture
def cells():
    return make_cells()


@pytest.fixture(params=["memory", "h5ad"])
def stored(request, tmp_path):
    def store(cells):
        cells.write_h5ad(tmp_path / "cells.h5ad")
        return tmp_path / "cells.h5ad"

    return store if request.param == "h5ad" else lambda cells: cells


def relabelled(cells, column, labels):
    cells = cells.copy()
    cells.obs[column] = pd.Categorical([labels.get(each, each) for each in cells.obs[column]])
    return cells


def logged(cells):
    cells = cells.copy()
    cells.X = cells.X.log1p()
    return cells


def test_real_cells_sum_to_the_published_pseudobulk(reference):
    summed, published = (
        read(reference / "programs" / f"autism_velmeshev_{form}.h5ad", columns=["phenotype"])
        for form in ("cells", "pb")
    )
    assert summed.digest() == published.digest()
    onek1k = reference / "programs" / "onek1k_cells.h5ad"
    assert_sums(read(onek1k), anndata.read_h5ad(onek1k))


def test_counts_in_a_layer_are_found_and_said(cells, stored):
    data = logged(cells)
    data.layers["counts"], data.layers["spliced"] = cells.X, cells.X * 2
    found = read(stored(data))
    assert_sums(found, cells)
    assert found.notes == ("Counts were taken from layers['counts'].",)
    assert read(stored(data), mapping={"layer": "spliced"}).counts.sum() == 2 * found.counts.sum()
    with pytest.raises(Refusal, match="Did you mean 'counts'"):
        read(stored(data), mapping={"layer": "count"})


def test_raw_has_its_own_genes(cells, stored):
    data = logged(cells)[:, [5, 2]].copy()
    data.raw = cells
    found = read(stored(data))
    assert_sums(found, cells)
    assert found.notes == ("Counts were taken from raw.X.",)


def test_a_layer_of_unknown_meaning_is_offered_and_not_taken(cells, stored):
    data = logged(cells)
    data.layers["unspliced"] = cells.X
    with pytest.raises(Refusal, match=r"not counts: X holds .* 'unspliced'"):
        read(stored(data))


@pytest.mark.parametrize("value", [0.5, -1, np.nan, np.inf, 1e30])
@pytest.mark.parametrize("donor", ["d0", "unknown"])
@pytest.mark.parametrize("large", [0, summing.LARGE])
def test_every_value_is_checked(cells, monkeypatch, value, donor, large):
    monkeypatch.setattr(summing, "LARGE", large)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 50)
    cells.obs["donor"] = [*cells.obs["donor"][:-1], donor]
    cells.X.data[-1] = value
    for matrix in (cells.X, cells.X.tocsc(), cells.X.toarray()):
        with pytest.raises(Refusal, match="not counts"):
            read(anndata.AnnData(matrix, obs=cells.obs, var=cells.var))


def test_logged_scaled_and_binary_values_are_refused(cells, stored):
    dense = cells.X.toarray()
    for matrix in (np.log1p(dense), dense - dense.mean(axis=0), dense > 0):
        with pytest.raises(Refusal, match="not counts"):
            read(stored(anndata.AnnData(matrix, obs=cells.obs, var=cells.var)))


def test_repeated_symbols_are_summed_whatever_their_order(cells, stored):
    symbols = ["TBCE", "TBCE", *cells.var_names[2:]]
    expected = cells[:, 1:].copy()
    expected.X = np.column_stack([cells.X[:, :2].sum(axis=1).A1, cells.X[:, 2:].toarray()])
    expected.var_names = symbols[1:]
    cells.var = pd.DataFrame({"feature_name": symbols}, index=[f"ENSG{i:011}.4" for i in range(17)])
    assert_sums(read(stored(cells)), expected)
    assert_sums(read(stored(cells[:, ::-1].copy())), expected)


def test_files_with_different_panels_share_their_common_genes(cells):
    found = read(cells[:60, 2:], cells[60:, :-1])
    assert_sums(found, cells[:, 2:-1])
    assert sorted(found.left_out.id) == ["G0", "G1", "G16"]
    assert "3 genes are not in every file" in found.notes[0]
    with pytest.raises(Refusal, match=r"'G9'.*'G0'"):
        read(cells[:60, :9], cells[60:, 9:])


@pytest.mark.parametrize("name", ["pooled", "Unknown", "doublet", "NA", "", None])
def test_cells_of_no_person_are_left_out_and_counted(cells, stored, name):
    found = read(stored(relabelled(cells, "donor", {"d1": name})))
    assert_sums(found, cells[cells.obs.donor != "d1"])
    assert found.left_out["count"].tolist() == [(cells.obs.donor == "d1").sum()]


@pytest.mark.parametrize("dtype", [int, float, "Int64"])
def test_numeric_donor_codes(cells, stored, dtype):
    cells.obs["donor"] = cells.obs.donor.str[1].astype(int)
    expected = cells.copy()
    cells.obs["donor"] = cells.obs.donor.astype(dtype)
    assert_sums(read(stored(cells)), expected)


def test_leading_zeros_tell_donors_apart(cells):
    cells = relabelled(cells, "donor", {"d0": "007", "d1": "7"})
    assert_sums(read(cells), cells)


def test_a_lacking_cell_type_is_missing_not_zero(cells):
    cells = cells[(cells.obs.donor != "d2") | (cells.obs.cell_type != "B")]
    found = read(cells, cell_types=["NK", *TYPES])
    assert_sums(found, cells)
    assert found.n_cells[1, 2] == 0 == found.n_cells[0].sum()
    assert found.to_anndata().n_obs == 14


@pytest.mark.parametrize(
    ("right", "wrong"), [("Mono", "Monocytes"), ("Mono", "Mnoo"), ("B", "B cells"), ("CD4T", "CD4+ T")]
)
def test_a_misspelt_cell_type_is_refused_with_the_nearest_name(cells, right, wrong):
    misspelt = relabelled(cells, "cell_type", {right: wrong})
    batches = cells[cells.obs.donor == "d0"], misspelt[cells.obs.donor != "d0"]
    for sources in ([misspelt], batches, [anndata.concat(batches)]):
        with pytest.raises(Refusal) as refusal:
            read(*sources, cell_types=TYPES)
        assert f"{right!r} seems to be spelt {wrong!r}" in refusal.value.cause
    assert_sums(read(misspelt, cell_types=TYPES, mapping={"labels": {"cell_type": {wrong: right}}}), cells)
    dropped = read(misspelt, cell_types=TYPES, mapping={"labels": {"cell_type": {wrong: ""}}})
    assert_sums(dropped, cells[cells.obs.cell_type != right])


def test_a_stray_mark_is_a_misspelling_even_beside_the_right_spelling(cells):
    with pytest.raises(Refusal, match=r"'CD4T' seems to be spelt 'CD4_T\.'"):
        read(relabelled(cells, "cell_type", {"B": "CD4_T."}), cell_types=["CD4T"])


def test_a_donor_is_not_counted_twice_under_two_spellings(cells):
    with pytest.raises(Refusal, match="'D1' and 'd1' differ only"):
        read(cells[:60], relabelled(cells, "donor", {"d1": "D1"})[60:])


def test_case_and_spaces_are_no_misspelling(cells):
    assert_sums(read(relabelled(cells, "cell_type", {"CD4T": "cd4 t "}), cell_types=TYPES), cells)


def test_related_cell_types_are_no_misspelling(cells):
    assert read(cells, cell_types=["B", "CD8T"]).n_cells[1].sum() == 0
    cells = relabelled(cells, "cell_type", {"B": "NK", "CD4T": "NKT"})
    found = read(cells, cell_types=["NK"])
    assert_sums(found, cells[cells.obs.cell_type == "NK"])
    assert sorted(found.left_out.id) == ["Mono", "NKT"]


def test_no_listed_type_at_all(cells):
    with pytest.raises(Refusal, match="No cell is of a type"):
        read(cells, cell_types=["Astro"])
    assert read(cells, cell_types=["Astro"], require_types=False).counts.shape == (1, 0, 17)
    with pytest.raises(Refusal, match="There are no cells"):
        read(cells[:0])


def test_donor_level_columns(cells, stored):
    cells.obs["patient"] = cells.obs.donor.map({"d0": "a", "d1": "a", "d2": "b", "d3": "c", "d4": None})
    cells.obs.iloc[0, 2] = None
    found = read(stored(cells), person="patient", columns=["phenotype"], optional_columns=["site"])
    assert found.table.to_dict("list") == {"person": list("aabc"), "phenotype": ["control", "case"] * 2}
    assert found.left_out.id.tolist() == ["d4"]
    assert read(cells).table.person.tolist() == ["d0", "d1", "d2", "d3", "d4"]


def test_a_column_that_varies_within_a_donor_is_refused(cells):
    swapped = relabelled(cells, "phenotype", {"case": "severe"})
    for sources in ([anndata.concat([cells[:60], swapped[60:]])], [cells[:60], swapped[60:]]):
        with pytest.raises(Refusal, match="'phenotype' varies within 2 donors"):
            read(*sources, columns=["phenotype"])


def test_the_mapping_renames_columns_and_filters_rows(cells, stored):
    local = cells.copy()
    local.obs.columns = ["Sample ID", "Cell.Type", "status"]
    mapping = {"columns": {"donor": "sample_id"}, "rows": {"status": "case"}}
    assert_sums(read(stored(local), mapping=mapping), cells[cells.obs.phenotype == "case"])


def test_all_problems_come_at_once(cells, stored):
    data = logged(cells)
    data.raw = data.copy()
    with pytest.raises(Refusals) as refusal:
        read(stored(data), donor="donr", columns=["age"])
    causes = [problem.cause for problem in refusal.value.problems]
    assert ["Did you mean 'donor'" in causes[0], "'age'" in causes[1], "not counts" in causes[2]] == [
        True
    ] * 3


def test_pseudobulk_rows_add_up(cells):
    halves = read(cells[:60]).to_anndata(), read(cells[60:]).to_anndata()
    assert_sums(read(*halves), cells)
    assert_sums(read(halves[0], cells[60:]), cells)


def test_pseudobulk_rows_of_other_tools(cells):
    rows = read(cells).to_anndata()
    empty = anndata.AnnData(np.zeros((1, 17)), var=rows.var)
    empty.obs[["donor", "cell_type", "n_cells"]] = "d9", "B", 0
    decoupler = anndata.concat([rows, empty], index_unique="-")
    decoupler.obs = decoupler.obs.rename(columns={"n_cells": "psbulk_cells"})
    assert_sums(read(decoupler), cells)
    obs = rows.obs.rename(columns={"n_cells": "n_obs_aggregated"})
    assert_sums(read(anndata.AnnData(obs=obs, var=rows.var, layers={"sum": rows.X})), cells)


def test_cells_that_repeat_their_samples_size_count_once_each(cells):
    cells.obs["n_cells"] = cells.obs.groupby("donor", observed=True).donor.transform("size")
    assert_sums(read(cells), cells)


def test_sums_need_a_sound_number_of_cells():
    table = grouped(make_cells()).reset_index()
    table = pd.concat([table, table.assign(donor=table.donor + "b")], ignore_index=True)
    with pytest.raises(Refusal, match="lack `n_cells`"):
        read(table.drop(columns="n_cells"))
    for value in (-1, 2.5, np.nan):
        with pytest.raises(Refusal, match="not a number of cells"):
            read(table.assign(n_cells=[value, *table.n_cells[1:]]))


@pytest.mark.parametrize(
    ("donors", "types", "genes", "what"),
    [
        (100_001, 1, 1, "donors"),
        (1, 1_001, 1, "cell types"),
        (1, 1, 500_001, "genes"),
        (9_000, 900, 250, "sums"),
    ],
)
def test_limits(donors, types, genes, what):
    rows = np.arange(max(donors, types))
    obs = pd.DataFrame({"donor": rows % donors, "cell_type": rows % types, "n_cells": 5}, rows.astype(str))
    cells = anndata.AnnData(np.broadcast_to(np.int8(0), (len(rows), genes)), obs=obs)
    with pytest.raises(Refusal, match=f" {what} .*past the limit"):
        read(cells)


def test_too_many_cells_are_refused_before_any_is_read(cells, tmp_path):
    cells.write_h5ad(tmp_path / "cells.h5ad")
    with h5py.File(tmp_path / "cells.h5ad", "r+") as file:
        del file["obs/_index"]
        file.create_dataset("obs/_index", (10**10,), "S8", chunks=True)
    with pytest.raises(Refusal, match="cells is past the limit"):
        read(tmp_path / "cells.h5ad")


def test_parts_of_a_pseudobulk(cells):
    whole = read(cells, columns=["phenotype"])
    assert_sums(whole.take(whole.table.phenotype == "case"), cells[cells.obs.phenotype == "case"])
    assert_sums(whole.take_cell_types(["Mono", "B"]), cells[cells.obs.cell_type != "CD4T"])
    assert whole.take(np.zeros(5, bool)).counts.shape == (3, 0, 17)
    assert Pseudobulk.empty(TYPES, ["phenotype"]).table.columns.equals(whole.table.columns)
    assert whole.digest() == read(cells[::-1], columns=["phenotype"]).digest()
    assert whole.digest() != replace(whole, counts=whole.counts + 1).digest()


@pytest.mark.parametrize("count", [2**16, 2**24, 2**30])
def test_sums_stay_exact_as_they_outgrow_32_bits(cells, count, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 16)
    ones = read(anndata.AnnData(np.ones(cells.shape), obs=cells.obs, var=cells.var)).counts.astype(np.int64)
    sums = read(anndata.AnnData(np.full(cells.shape, count), obs=cells.obs, var=cells.var)).counts
    assert np.array_equal(sums, count * ones)
    assert sums.dtype == (np.int32 if count * ones.sum(axis=2).max() < 2**31 else np.int64)


def test_a_misspelt_column_in_the_mapping_is_refused(cells):
    with pytest.raises(Refusal, match="Did you mean 'phenotype'"):
        read(cells, columns=["phenotype"], mapping={"labels": {"phenotpye": {"a": "b"}}})


def test_cells_sorted_a_stretch_at_a_time_give_the_same_sums(monkeypatch):
    cells = make_cells(cells=2_000)
    cells.obs["donor"] = pd.Categorical([f"d{cell % 311}" for cell in range(len(cells))])
    monkeypatch.setattr(donors, "_STRETCH", 97)
    assert_sums(read(cells), cells)
