"""A `[programs]` table, guessed from the annotation of one site's cells. No count is read."""

from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from unpooled.analyses.drafting import (
    FILL_IN,
    blank,
    columns_among,
    common_labels,
    guess,
    option,
)
from unpooled.analyses.programs.settings import ProgramSettings
from unpooled.errors import Refusal
from unpooled.readers.cells.donors import N_CELLS, NOT_PERSONS
from unpooled.readers.cells.sources import openers
from unpooled.readers.labels import fold
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.source import Source, describe
from unpooled.readers.tables import Table, damaged, read_table

_PERSONS = (
    "person",
    "individual",
    "patient",
    "patient_id",
    "subject",
    "subject_id",
    "participant",
    "ind_cov",
)
_DONORS = ("donor", "donor_id", *_PERSONS, "sample", "sample_id", "orig.ident")
_CELL_TYPES = (
    *("cell_type", "major_cell_type", "cell_types", "ctypes", "predicted.celltype.l1", "celltype.l1"),
    *(
        "author_cell_type",
        "annotation",
        "cell_label",
        "majority_voting",
        "cluster",
        "seurat_clusters",
        "leiden",
    ),
)
_PHENOTYPES = ("phenotype", "disease", "condition", "diagnosis", "status", "group")
_BATCHES = ("batch", "pool", "assay")
_WANTED = (*_DONORS, *_CELL_TYPES, *_PHENOTYPES, *_BATCHES, *N_CELLS)
_MOST_TYPES = 12


def draft(source: Source) -> str:
    obs = _annotation(source)
    donor = next(iter(columns_among(obs, _DONORS)), None)
    cell_type = next(iter(columns_among(obs, _CELL_TYPES)), None)
    lines = [
        "[programs]",
        guess("donor", donor, "the column that names each cell's donor"),
        guess("cell_type", cell_type, "the column of cell types"),
    ]
    donors = obs.labels(donor) if donor else None
    person = _person(obs, donors) if donors is not None else None
    if person:
        lines.append(guess("person", person, "people gave several samples, and each counts once"))
    types = []
    if donors is not None and cell_type:
        types = _cell_types(obs, cell_type, donors, obs.labels(person) if person else donors)
    if types:
        lines.append(guess("cell_types", [*types], "those that most donors here have; all sites must agree"))
    else:
        lines.append(blank("cell_types", [FILL_IN], "the cell types that most donors have"))
    few_donors = donors is not None and donors.nunique() < 20
    lines += [guess("rank", 2 if few_donors else 5, "the number of programs"), "", *_options(obs)]
    return "\n".join(lines) + "\n"


def _annotation(source: Source) -> Table:
    try:
        with damaged(describe(source), "single-cell counts"):
            return openers([source], SiteMapping(), _WANTED, "donor")[0][1]().obs
    except Refusal:
        with suppress(Refusal):  # A table of sums whose donors go by another name.
            if columns_among(table := read_table(source, SiteMapping(), _WANTED), _DONORS):
                return table
        raise


def _person(obs: Table, donors: pd.Series) -> str | None:
    """A column that puts several of the donors under one name."""
    for name in columns_among(obs, _PERSONS):
        pairs = pd.DataFrame({"donor": donors, "person": obs.labels(name)}).dropna().drop_duplicates()
        if pairs["donor"].is_unique and not pairs["person"].is_unique:
            return name
    return None


def _cell_types(obs: Table, column: str, donors: pd.Series, people: pd.Series) -> list[str]:
    """The commonest types of which half the donors have enough cells."""
    sizes = columns_among(obs, N_CELLS)
    rows = pd.DataFrame({"type": obs.labels(column), "donor": donors, "person": people})
    rows["cells"] = obs.numbers(sizes[0]) if sizes else 1
    held = rows.groupby(["type", "donor", "person"], observed=True, as_index=False)["cells"].sum()
    held = held[held["cells"] >= ProgramSettings.model_fields["min_cells"].default]
    holders = held["type"].value_counts()
    common = set(common_labels(held["type"], held["person"]))
    usual = holders.index[2 * holders >= donors.nunique()]
    return sorted([name for name in usual if name in common and fold(name) not in NOT_PERSONS][:_MOST_TYPES])


def _options(obs: Table) -> Iterator[str]:
    phenotypes, batches = columns_among(obs, _PHENOTYPES), columns_among(obs, _BATCHES)
    yield option(
        "phenotype", next(iter(phenotypes), "disease"), "a donor column to test each program against"
    )
    yield option("batch", next(iter(batches), "site"), "removes differences between these batches")
    yield option("gene_sets", ["hallmark.gmt"], "says what each program's genes do")
    yield option("split", "cell-types", "if sites hold different cell types of the same donors")
