"""Every way of storing the same cells gives the same sums, and a damaged store is refused."""

import gzip
import tracemalloc

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.io import mmwrite
from synthetic_cells import assert_sums, grouped, make_cells, read

from unpooled.errors import Refusal
from unpooled.readers.cells import blocks, summing
from unpooled.readers.cells.summing import Sums

pytestmark = pytest.mark.filterwarnings("ignore:.*zarr")

LAYOUTS = {"csr": sparse.csr_matrix, "csc": sparse.csc_matrix, "dense": lambda matrix: matrix.toarray()}
layouts = pytest.mark.parametrize("layout", LAYOUTS)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 50)


def stored_as(layout, dtype=np.float32):
    cells = make_cells()
    cells.X = LAYOUTS[layout](cells.X.astype(dtype))
    return cells


def saved(cells, folder, name="cells.h5ad", **options):
    cells.write_h5ad(folder / name, **options)
    return folder / name


def write_zarr(cells, path, version):
    anndata.io.write_elem(zarr.open_group(path, mode="w", zarr_format=version), "/", cells)


def rewrite(path, key, change=lambda values: values, **options):
    with h5py.File(path, "r+") as file:
        key += "/values" * isinstance(file[key], h5py.Group)  # text, as pandas 3 has it
        values, attributes = change(file[key][:]), dict(file[key].attrs)
        del file[key]
        file.create_dataset(key, data=values, **options).attrs.update(attributes)


def write_10x(cells, folder, prefix="", zipped=False):
    folder.mkdir(exist_ok=True)
    mmwrite(folder / f"{prefix}matrix.mtx", cells.X.T)
    (folder / f"{prefix}barcodes.tsv").write_text("".join(f"{name}\n" for name in cells.obs_names))
    genes = (f"ENSG{i:011}\t{name}\tGene Expression\n" for i, name in enumerate(cells.var_names))
    (folder / f"{prefix}features.tsv").write_text("".join(genes))
    for path in list(folder.iterdir()) if zipped else ():
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    cells.obs[::-1].to_csv(folder / f"{prefix}cells.csv")
    return folder


@layouts
@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.uint8, np.float64])
@pytest.mark.parametrize("compression", [None, "gzip", "lzf"])
def test_h5ad(tmp_path, layout, dtype, compression):
    assert_sums(read(saved(stored_as(layout, dtype), tmp_path, compression=compression)), make_cells())


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"fletcher32": True}, {"dtype": ">f4"}])
def test_gzip_in_chunks_that_do_not_line_up(tmp_path, options):
    path = saved(stored_as("csr"), tmp_path)
    rewrite(path, "X/data", chunks=(13,), compression="gzip", **options)
    rewrite(path, "X/indices", chunks=(31,), compression="gzip")
    assert_sums(read(path), make_cells())
    path = saved(stored_as("dense"), tmp_path)
    rewrite(path, "X", chunks=(7, 3), compression="gzip", **options)
    assert_sums(read(path), make_cells())


@layouts
@pytest.mark.parametrize("version", [2, 3])
def test_zarr(tmp_path, layout, version):
    write_zarr(stored_as(layout), tmp_path / "cells.zarr", version)
    assert_sums(read(tmp_path / "cells.zarr"), make_cells())


@layouts
def test_anndata_in_memory_backed_and_viewed(tmp_path, layout):
    cells = stored_as(layout)
    backed = anndata.read_h5ad(saved(cells, tmp_path), backed="r")
    for source in (cells, backed):
        assert_sums(read(source), cells)
        assert_sums(read(source[10:90]), cells[10:90])


@layouts
def test_raw_of_a_backed_view(tmp_path, layout):
    cells = stored_as(layout)
    cells.raw = cells.copy()
    cells.X = cells.X / 7
    backed = anndata.read_h5ad(saved(cells, tmp_path), backed="r")
    assert_sums(read(backed), make_cells())
    assert_sums(read(backed[10:90]), make_cells()[10:90])


def test_h5ad_in_the_older_layout(tmp_path):
    cells = make_cells()
    with h5py.File(path := saved(cells, tmp_path), "r+") as file:
        file.attrs.clear()
        obs = file["obs"]
        del obs["_index"]
        obs["_index"] = cells.obs_names.to_numpy(dtype=object)
        obs.attrs["encoding-version"] = "0.1.0"
        for name in cells.obs:
            obs[f"__categories/{name}"] = cells.obs[name].cat.categories.to_numpy(dtype=object)
            del obs[name]
            obs[name] = cells.obs[name].cat.codes.to_numpy()
            obs[name].attrs["categories"] = obs[f"__categories/{name}"].ref
    assert_sums(read(path), cells)


@pytest.mark.parametrize(("dtype", "value"), [(np.int16, 30_000), (np.float32, 2**24 - 1), (np.int64, 2**35)])
def test_sums_are_exact_past_the_range_of_the_file(dtype, value):
    cells = make_cells(cells=5_000, genes=2)
    cells.X = np.full(cells.shape, value, dtype)
    found = read(cells)
    np.testing.assert_array_equal(found.counts[..., 0], found.n_cells * value)


@pytest.mark.parametrize("stored", [0, summing.LARGE])
@given(
    cells=st.integers(1, 130),
    genes=st.integers(1, 30),
    layout=st.sampled_from(list(LAYOUTS)),
    dtype=st.sampled_from([np.uint8, np.int16, np.uint64, np.float32]),
    top=st.sampled_from([9, 256, 300]),
    seed=st.integers(0, 2**32),
)
def test_any_matrix_adds_to_any_places(stored, cells, genes, layout, dtype, top, seed):
    rng = np.random.default_rng(seed)
    values = (rng.integers(top, size=(cells, genes)) * (rng.random((cells, 1)) < 0.7)).astype(dtype)
    groups, places = rng.integers(-1, 4, cells), rng.integers(-1, 6, genes)
    held = LAYOUTS[layout](sparse.csr_matrix(values))
    if layout == "dense":
        matrix = blocks.Dense(held)
    else:
        matrix = blocks.Compressed(layout == "csr", held.shape, held.data, held.indices, held.indptr)
    sums, done = Sums(4, 6, stored), []
    sums.add(matrix, groups, places, done.append)
    expected = (groups == np.arange(4)[:, None]) @ values.astype(int) @ (places[:, None] == np.arange(6))
    np.testing.assert_array_equal(sums.finish(), expected)
    assert sum(done) == matrix.size


@pytest.mark.parametrize("layout", ["dense", "csr", "csc"])
def test_threads_that_add_to_one_sum_lose_nothing(layout, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 2**16)
    sums, ones = Sums(1, 1, summing.LARGE), blocks.Dense(np.ones((2_000, 2_000), np.uint8))
    if layout != "dense":
        held = sparse.csr_matrix(ones.array)
        ones = blocks.Compressed(layout == "csr", held.shape, held.data, held.indices, held.indptr)
    sums.add(ones, np.zeros(2_000, int), np.zeros(2_000, int), lambda done: None)
    assert sums.finish().item() == 4_000_000


def test_the_matrix_is_never_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 2**14)
    path = saved(anndata.concat([make_cells(100, 2_000)] * 100, index_unique="-"), tmp_path)
    tracemalloc.start()
    read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 2


def test_several_files_with_donors_that_span_them(tmp_path):
    cells = make_cells()
    first = saved(cells[:40].copy(), tmp_path, "first.h5ad")
    reversed_genes = saved(cells[40:70, ::-1].copy(), tmp_path, "second.h5ad")
    assert_sums(read(first, reversed_genes, write_10x(cells[70:100], tmp_path / "third"), cells[100:]), cells)
    with pytest.raises(Refusal, match="given twice"):
        read(first, str(first))


@pytest.mark.parametrize("zipped", [False, True])
def test_matrix_market(tmp_path, zipped):
    cells = make_cells()
    assert_sums(read(write_10x(cells, tmp_path / "plain", zipped=zipped)), cells)
    folder = write_10x(cells, tmp_path / "geo", prefix="GSM1_", zipped=zipped)
    assert_sums(read(next(folder.glob("*.mtx*"))), cells)


@pytest.mark.parametrize("stored", [lambda x: x, lambda x: x.T.toarray(), lambda x: x.T.astype(int)])
def test_matrix_market_transposed_dense_or_integer(tmp_path, stored):
    cells = make_cells()
    mmwrite(write_10x(cells, tmp_path) / "matrix.mtx", stored(cells.X))
    assert_sums(read(tmp_path), cells)


def test_a_cell_table_is_joined_by_barcode_and_may_omit_cells(tmp_path):
    cells = make_cells()
    folder = write_10x(cells, tmp_path)
    table = cells.obs[:100].assign(code=lambda obs: obs.index.str.removesuffix("-1")).reset_index(drop=True)
    found = read(folder, table.sample(frac=1, random_state=0))
    assert_sums(found, cells[:100])
    assert "20 barcodes are not in the cell table." in found.notes
    with pytest.raises(Refusal, match="No column holds the matrix's barcodes"):
        read(folder, table.drop(columns="code"))
    with pytest.raises(Refusal, match="occurs twice"):
        read(folder, pd.concat([table, table[:1]]))
    with pytest.raises(Refusal, match="its own table"):
        read(folder, write_10x(cells, tmp_path / "other"), table)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda lines: lines[:-5], "header promises"),
        (lambda lines: [*lines[:-1], "18 1 1"], "cannot be read"),
        (lambda lines: [*lines[:-1], "0 1 1"], "cannot be read"),
        (lambda lines: [*lines[:-1], "1 1"], "cannot be read"),
        (lambda lines: [lines[0].replace("real", "integer"), *lines[1:-1], "1 1 2.5"], "not counts"),
    ],
)
def test_damaged_matrix_market(tmp_path, change, cause):
    path = write_10x(make_cells(), tmp_path) / "matrix.mtx"
    path.write_text("\n".join(change(path.read_text().splitlines())))
    with pytest.raises(Refusal, match=cause):
        read(tmp_path)


@pytest.mark.parametrize("form", ["frame", "indexed", "csv", "semicolons", "parquet", "xlsx"])
def test_pseudobulk_tables(tmp_path, form):
    cells = make_cells()
    table = grouped(cells).reset_index()
    table.insert(3, "weight", table.donor.str[1].astype(int) + 60)
    table["hospital"], table["total_counts"] = "north", table.G0 + 1_000
    source = tmp_path / f"sums.{form.replace('semicolons', 'csv')}"
    if form in ("frame", "indexed"):
        source = table if form == "frame" else table.set_index(["donor", "cell_type"])
    elif form in ("csv", "semicolons"):
        table.to_csv(source, sep="," if form == "csv" else ";")
    else:
        (table.to_parquet if form == "parquet" else table.to_excel)(source)
    assert_sums(read(source), cells)


def test_a_table_of_cells():
    cells = make_cells()
    assert_sums(read(cells.obs.join(cells.to_df())), cells)


@pytest.mark.parametrize(
    ("value", "cause"), [("many", "not a number"), (None, "not counts"), (0.5, "not counts")]
)
def test_a_gene_with_one_bad_value_is_refused_not_dropped(value, cause):
    table = grouped(make_cells()).reset_index().astype({"G0": object})
    table.loc[2, "G0"] = value
    with pytest.raises(Refusal, match=cause):
        read(table)


def test_tables_in_other_layouts_are_refused():
    table = grouped(make_cells())
    with pytest.raises(Refusal, match="a row per donor and cell type"):
        read(table.reset_index(drop=True).T)
    with pytest.raises(Refusal, match="no column per gene"):
        read(table.reset_index().melt(["donor", "cell_type", "n_cells"], var_name="gene"))


def with_value(at, value):
    def change(values):
        values = values.astype(np.int64)
        values[at] = value
        return values

    return change


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("X/indices", with_value(-1, 120)),
        ("X/indices", with_value(500, -1)),
        ("X/indices", with_value(0, 2**32)),
        ("X/indices", lambda values: values[:-1]),
        ("X/indices", lambda values: values + 0.5),
        ("X/data", lambda values: values[:-1]),
        ("X/indptr", with_value(3, 10**9)),
        ("X/indptr", with_value(0, 1)),
        ("X/indptr", lambda values: values[:-1]),
        ("var/_index", lambda values: values[:-1]),
        ("obs/donor/codes", with_value(0, 99)),
    ],
)
@pytest.mark.parametrize("large", [0, summing.LARGE])
def test_arrays_that_contradict_each_other(tmp_path, monkeypatch, layout, key, change, large):
    monkeypatch.setattr(summing, "LARGE", large)
    rewrite(path := saved(stored_as(layout), tmp_path), key, change)
    with pytest.raises(Refusal, match=r"cells\.h5ad: This cannot be read"):
        read(path)


def test_truncated_and_garbled_h5ad(tmp_path):
    path = saved(make_cells(), tmp_path, compression="gzip")
    with h5py.File(path) as file:
        start = file["X/data"].id.get_chunk_info(0).byte_offset
    whole = path.read_bytes()
    for content in (
        b"",
        b"donor,cell_type\n",
        whole[:-100],
        whole[: start + 20] + b"xx" + whole[start + 22 :],
    ):
        path.write_bytes(content)
        with pytest.raises(Refusal, match="cannot be read"):
            read(path)


@pytest.mark.parametrize("array", ["data", "indices"])
def test_zarr_that_lost_a_chunk(tmp_path, array):
    write_zarr(make_cells(), tmp_path / "cells.zarr", 2)
    (tmp_path / "cells.zarr" / "X" / array / "0").unlink()
    with pytest.raises(Refusal, match="missing"):
        read(tmp_path / "cells.zarr")


def test_other_things_are_refused_by_name(tmp_path):
    h5py.File(tmp_path / "filtered.h5", "w").close()
    (tmp_path / "seurat.rds").touch()
    causes = {
        "filtered.h5": "not AnnData",
        "seurat.rds": "Export",
        "absent.h5ad": "no such file",
        "": "folder",
    }
    for name, cause in causes.items():
        with pytest.raises(Refusal, match=cause):
            read(tmp_path / name)
