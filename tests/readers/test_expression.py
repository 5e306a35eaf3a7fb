import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from unpooled.errors import Refusal
from unpooled.limits import Limit
from unpooled.readers.expression import matrices, read_expression
from unpooled.readers.gene_sets import read_gene_sets
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.source import sources_of
from unpooled.readers.tables import body

GENES = [f"G{number}" for number in range(24)]
ENSEMBL = [f"ENSG{number:011}.5" for number in range(24)]
SAMPLES = ["007", "7", "TCGA-A1"]
COUNTS = pd.DataFrame(np.random.default_rng(0).integers(0, 900, (24, 3)), GENES, SAMPLES).rename_axis("gene")
LOGS = np.log2(COUNTS + 1).round(3)


def read(*sources, scale="counts", known=GENES[:20], mapping=None, **options):
    return read_expression(
        sources, scale=scale, known_genes=known, mapping=SiteMapping.parse(mapping or {}), **options
    )


def assert_holds(expression, expected):
    assert list(expression.table.index) == list(expected.columns)
    assert list(expression.genes) == list(expected.index)
    np.testing.assert_array_equal(expression.values, expected.T)


@pytest.fixture
def file(tmp_path):
    def write(text, name="site.tsv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def tsv(frame, **options):
    return frame.to_csv(sep="\t", **options)


def annotated(index=GENES, **columns):
    return pd.concat([pd.DataFrame(columns, index=COUNTS.index), COUNTS], axis=1).set_axis(index)


FEATURE_COUNTS = annotated(Chr="1;1", Start="11;90", End=[*range(24)], Strand="+;+", Length=1500)
WRITTEN_BY = {
    "clean.tsv": tsv(COUNTS),
    "pandas.csv": COUNTS.reset_index().to_csv(),
    "R.tsv": tsv(COUNTS, index_label=False, quoting=2),
    "R.txt": COUNTS.to_csv(sep=" ", index_label=False, quoting=2),
    "genes_last.csv": COUNTS.assign(gene=GENES).to_csv(index=False),
    "title.csv": "Counts of 2020;;;\n;;;\n" + COUNTS.to_csv(sep=";"),
    "gtex.gct": "#1.2\n24\t3\n" + tsv(annotated(ENSEMBL, Description=GENES), index_label="Name"),
    "plain.gct": "#1.2\t\t\t\t\n24\t3\t\t\t\n" + tsv(annotated(Description="na"), index_label="NAME"),
    "cmap.gct": "#1.3\n24\t3\t1\t1\n"
    + tsv(annotated(is_landmark=1), index_label="id").replace("\n", "\ndose\tna\t1\t2\t3\n", 1),
    "featurecounts.txt": '# Program:featureCounts v2.0.1; Command:"featureCounts" "-a"\n'
    + tsv(
        FEATURE_COUNTS.rename(columns={name: f"/bam/{name}.bam" for name in SAMPLES}), index_label="Geneid"
    ),
    "htseq.tsv": tsv(COUNTS) + "__no_feature\t9\t9\t9\n__ambiguous\t1\t1\t1\n",
    "star.tsv": tsv(COUNTS).replace("\n", "\nN_unmapped\t9\t9\t9\nN_noFeature\t9\t9\t9\n", 1),
    "cbioportal.txt": tsv(annotated(Entrez_Gene_Id=range(24)), index_label="Hugo_Symbol"),
    "nfcore.tsv": tsv(annotated(ENSEMBL, gene_name=GENES), index_label="gene_id"),
    "probes.tsv": tsv(annotated([f"{n}_at" for n in range(24)], Mapped=GENES), index_label="probe"),
    "geo.txt": '!Series_title\t"A study"\n!series_matrix_table_begin\n'
    + tsv(COUNTS)
    + "!series_matrix_table_end\n",
    "commented.tsv": "#" + tsv(COUNTS.set_axis(SAMPLES, axis=1)),
    "samples_in_rows.csv": COUNTS.T.to_csv(),
    "transposed_htseq.csv": COUNTS.T.assign(__no_feature=9).to_csv(),
    "samples_and_their_total.csv": COUNTS.assign(Total=COUNTS.sum(axis=1)).T.to_csv(),
    "samples_last.csv": COUNTS.T.assign(sample_id=SAMPLES).to_csv(index=False),
}


@pytest.mark.parametrize("name", WRITTEN_BY)
def test_nothing_but_samples_and_genes_is_taken_for_one(file, name):
    assert_holds(read(file(WRITTEN_BY[name], name)), COUNTS)


def test_a_gene_with_spaces_in_all_its_numbers_is_not_taken_for_text(file):
    large = COUNTS + 1000
    assert_holds(read(file(tsv(large.T.map("{:_}".format)).replace("_", "\u202f"))), large)


def test_other_forms_read_alike(tmp_path):
    LOGS.to_excel(tmp_path / "site.xlsx")
    LOGS.to_parquet(tmp_path / "site.parquet")
    LOGS.to_csv(tmp_path / "site.csv.gz", sep=";", decimal=",")
    AnnData(sparse.csr_matrix(LOGS.T), pd.DataFrame(index=SAMPLES), LOGS[[]]).write_h5ad(
        tmp_path / "site.h5ad"
    )
    sources = [*tmp_path.iterdir(), LOGS, LOGS.T, LOGS.reset_index(), AnnData(LOGS.T)]
    for source in sources:
        assert_holds(read(source, scale="log"), LOGS)
    assert len({read(source, scale="log").digest() for source in sources}) == 1


def test_the_caller_s_values_are_not_shared():
    for source in (LOGS, LOGS.T.copy(), LOGS.copy()):
        assert not np.shares_memory(read(source, scale="log").values, source.to_numpy())


def test_a_truncated_gct_is_refused(file):
    with pytest.raises(Refusal, match="announces 24 genes and has 23"):
        read(file(WRITTEN_BY["gtex.gct"].rsplit("\n", 2)[0], "site.gct"))


ONE_SAMPLE = {
    "{}.htseq.counts": lambda counts: tsv(counts, header=False) + "__no_feature\t99\n",
    "{}_ReadsPerGene.out.tab": lambda counts: (
        "N_unmapped\t9\t9\t9\n" + tsv(counts.to_frame().assign(first=0, second=1), header=False)
    ),
    "{}.genes.results": lambda counts: tsv(pd.DataFrame({"length": 9, "expected_count": counts, "TPM": 0.5})),
}


@pytest.mark.parametrize("name", ONE_SAMPLE)
def test_a_quantifier_s_files_are_one_sample_each(file, name):
    assert_holds(read(*(file(ONE_SAMPLE[name](COUNTS[each]), name.format(each)) for each in SAMPLES)), COUNTS)


def test_a_pattern_stands_for_its_files_unless_a_file_has_that_name(file, tmp_path):
    for sample in SAMPLES:
        file(tsv(COUNTS[sample], header=False), f"{sample}.counts")
    assert_holds(read(*sources_of(tmp_path / "*.counts")), COUNTS)
    assert sources_of(odd := file("", "*.counts")) == [odd]
    assert sources_of(lost := tmp_path / "[7].counts") == [lost]
    assert sources_of(lost := tmp_path / "*.tsv") == [lost]


def test_a_gene_is_not_taken_for_a_missing_header(file, tmp_path):
    COUNTS.to_excel(tmp_path / "site.xlsx", header=False)
    for source in (tmp_path / "site.xlsx", file(tsv(COUNTS, header=False))):
        with pytest.raises(Refusal, match="Add a header"):
            read(source)


def test_one_sample_with_a_number_for_a_name(file):
    assert_holds(read(file(tsv(COUNTS[["7"]]))), COUNTS[["7"]])


def test_samples_in_rows_bring_their_own_columns():
    expression = read(COUNTS.T.assign(site=["a", "b", "a"], age=[50, 60, None]), columns=["age", "site"])
    assert_holds(expression, COUNTS)
    assert expression.table["age"].tolist() == ["50", "60", np.nan]


TPM = COUNTS / COUNTS.sum() * 1e6


@pytest.mark.parametrize(
    ("values", "scale", "cause"),
    [
        (COUNTS, "log", "as counts or TPM do"),
        (TPM, "log", "as counts or TPM do"),
        (COUNTS % 9, "log", "whole numbers"),
        (LOGS.assign(late=COUNTS["7"]), "log", "1 of 4 samples, first in 'late'"),
        (LOGS, "counts", "as logs are"),
        (LOGS - 8, "counts", "negative"),
        (TPM, "counts", "add up to a million"),
    ],
)
def test_another_scale_is_refused(values, scale, cause):
    for source in (values, AnnData(values.T.astype(np.float32))):
        with pytest.raises(Refusal, match=cause):
            read(source, scale=scale)


def test_fractional_counts_are_counts():
    assert_holds(read(COUNTS + 0.25), COUNTS + 0.25)


def test_the_counts_layer_is_found_or_named():
    data = AnnData(LOGS.T, layers={"counts": COUNTS.T.to_numpy(), "double": 2 * COUNTS.T.to_numpy()})
    assert_holds(read(data), COUNTS)
    assert_holds(read(data, mapping={"layer": "double"}), 2 * COUNTS)
    data.raw = AnnData(3 * COUNTS.T)
    assert_holds(read(data, mapping={"layer": "raw.X"}), 3 * COUNTS)
    with pytest.raises(Refusal, match="Did you mean 'double'"):
        read(data, mapping={"layer": "doubel"})


def test_a_gene_that_excel_made_a_date_is_left_out(file, tmp_path):
    COUNTS.rename({"G1": pd.Timestamp("2020-03-01")}).to_excel(tmp_path / "site.xlsx")
    for source in (file(tsv(COUNTS.rename({"G1": "1-Mar"}))), tmp_path / "site.xlsx"):
        assert_holds(expression := read(source), COUNTS.drop("G1"))
        assert expression.left_out["reason"].str.contains("date").tolist() == [True]


def test_constant_genes_and_missing_values_are_kept_for_the_pooled_judgement(file):
    values = LOGS.copy()
    values.loc["G0"], values.loc["G1", "7"], values.loc["G2"] = 1.5, np.nan, np.nan
    for missing in ("", "NA", "null"):
        assert_holds(read(file(tsv(values, na_rep=missing)), scale="log"), values)


def test_a_late_surprise_in_a_long_file_is_not_misread(file):
    text = "gene\tA\tB\n" + "".join(f"G{n}\t{n}\t70\n" for n in range(100))
    assert read(file(text + "G100\t0.25\tn/a\n")).values[:, -1].tolist() == pytest.approx(
        [0.25, np.nan], nan_ok=True
    )
    with pytest.raises(Refusal, match=r"Row 102, column 'A': '1\.022' is ambiguous"):
        read(file(text + "G100\t1.022\t7\n"))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_file_of_many_pieces_keeps_its_order_and_its_row_numbers(file, monkeypatch, ending):
    monkeypatch.setattr(body, "_MOST_BLOCK_BYTES", 64)
    text = tsv(LOGS, lineterminator=ending)
    assert_holds(read(file(text), scale="log"), LOGS)
    with pytest.raises(Refusal, match="Row 26 has 2 fields"):
        read(file(text + "G99\t1"), scale="log")


def test_a_faulty_matrix_is_not_taken_for_a_sample_table():
    faulty = COUNTS.add_prefix("other ").astype(object)
    faulty.iloc[0], faulty.iloc[1, 0] = 7, "?!"
    with pytest.raises(Refusal, match="is not a number"):
        read(COUNTS, faulty)


def test_text_among_the_values_is_refused_by_place(file):
    values = LOGS.astype(object)
    values.loc["G5", "7"] = "#DIV/0!"
    with pytest.raises(Refusal, match="Row 7, column '7': '#DIV/0!' is not a number"):
        read(file(tsv(values)), scale="log")
    with pytest.raises(Refusal, match="column 'failed': '-inf' is infinite"):
        read(file(tsv(LOGS.assign(failed=-np.inf))), scale="log")


@given(order=st.permutations(range(24)))
def test_rows_of_one_gene_merge_whatever_their_order(order):
    for values, scale, merge in ((COUNTS, "counts", np.sum), (LOGS, "log", np.mean)):
        expression = read(values.rename({"G1": "G0", "G9": "G0"}).iloc[order], scale=scale)
        merged = pd.DataFrame(expression.values.T, expression.genes)
        np.testing.assert_allclose(merged.loc["G0"], merge(values.loc[["G0", "G1", "G9"]].to_numpy(), axis=0))
        np.testing.assert_array_equal(merged.loc[GENES[10:]], values.loc[GENES[10:]])


def test_hardly_any_gene_in_common_shows_both_sides():
    with pytest.raises(Refusal, match=r"Hardly any gene.*'ENSG00000000000'.*'G0'"):
        read(COUNTS.set_axis(ENSEMBL))


def test_files_join_on_their_shared_genes():
    expression = read(COUNTS[SAMPLES[:2]], COUNTS[SAMPLES[2:]].drop("G3")[::-1])
    assert_holds(expression, COUNTS.drop("G3"))
    assert expression.left_out["id"].tolist() == ["G3"]
    for sources in ([COUNTS, COUNTS[["7"]]], [COUNTS[["7", "7"]]]):
        with pytest.raises(Refusal, match="'7' appears twice"):
            read(*sources)


ABOUT = (
    "sample,patient,tissue,age\nTCGA-A1,p2,normal,70\n7,p1,tumour,60\n007,p1,tumour,NA\nother,p3,tumour,1\n"
)


def test_a_sample_table_is_joined_by_name(file):
    about = file(ABOUT, "samples.csv")
    for sources, mapping in (([COUNTS, about], {}), ([about, COUNTS], {}), ([COUNTS], {"samples": about})):
        table = read(*sources, person="patient", columns=["age"], mapping=mapping).table
        assert table.fillna("").to_numpy().tolist() == [["p1", ""], ["p1", "60"], ["p2", "70"]]
    assert "'age' is missing for 1 of 3 samples." in read(COUNTS, about, columns=["age"]).notes
    from_r = COUNTS.set_axis(["X007", "X7", "TCGA.A1"], axis=1)
    assert read(from_r, about, person="patient").table["person"].tolist() == ["p1", "p1", "p2"]


def test_samples_outside_the_filter_or_without_values_are_left_out(file):
    expression = read(
        COUNTS.assign(other=0), file(ABOUT, "samples.csv"), mapping={"rows": {"tissue": "tumour"}}
    )
    assert_holds(expression, COUNTS[SAMPLES[:2]])
    assert expression.left_out["id"].tolist() == ["TCGA-A1", "other"]
    assert_holds(expression.take(np.array([False, True])), COUNTS[["7"]])


def test_a_faulty_sample_table_is_refused(file):
    with pytest.raises(Refusal, match="no sample table"):
        read(COUNTS, columns=["age"])
    with pytest.raises(Refusal, match="'7' has several rows"):
        read(COUNTS, file(ABOUT + "7,p9,tumour,5\n", "samples.csv"), columns=["age"])
    with pytest.raises(Refusal, match="a column must name them, as in '007'"):
        read(COUNTS, file("sample,arm\nx,a\n", "samples.csv"), columns=["arm"])
    with pytest.raises(Refusal, match="No column names the samples"):
        read(COUNTS, columns=["age"], mapping={"samples": file("sample,age\nx,1\n", "samples.csv")})


def test_the_limit_on_samples(monkeypatch):
    monkeypatch.setattr(matrices, "SAMPLES", Limit("samples", 2, "Split them."))
    for source in (COUNTS, COUNTS.T, AnnData(COUNTS.T)):
        with pytest.raises(Refusal, match="3 samples is past the limit"):
            read(source)


@pytest.mark.parametrize("name", ["all_leukemia.tsv.gz", "tcga_brca_array.tsv.gz"])
def test_real_data_reads_as_in_pandas(reference, name):
    sets = read_gene_sets([reference / "pathways/hallmark_msigdb_v7.0.gmt"])
    path = reference / "pathways" / name
    expected = pd.read_csv(path, sep="\t", index_col=0, dtype=str).astype(float)
    assert_holds(read(path, scale="log", known=set().union(*sets.values())), expected)
