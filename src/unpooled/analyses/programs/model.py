"""A fitted model: how it is stored, and how it scores donors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from unpooled.analyses.findings import Part
from unpooled.analyses.programs.cohort import enough_cells
from unpooled.analyses.programs.normalise import Normaliser, log_expression
from unpooled.analyses.programs.settings import ProgramSettings
from unpooled.analyses.programs.split import unfold
from unpooled.analyses.programs.tensor import Scaling
from unpooled.arrays import Floats, Mask
from unpooled.readers.cells.pseudobulk import Pseudobulk

LEAST_INFORMATION = 0.02
"""A program of which a donor's cell types carry a smaller share is shrunk to the mean, rather than guessed."""


@dataclass(frozen=True)
class Model:
    settings: ProgramSettings
    panel: pd.Index
    """The genes that every site measured, over which library sizes are taken."""
    normaliser: Normaliser
    scaling: Scaling
    loadings: Floats
    """(types, kept genes, programs). The tensor is about scores times loadings, and scores have variance 1."""

    def standardise(self, data: Pseudobulk) -> tuple[Floats, Mask]:
        """New donors as a tensor (donors, types, kept genes), and the cell types (types, donors) they have."""
        positions = data.genes.get_indexer(self.panel)
        counts = data.counts.take(positions, axis=2)
        counts[..., positions < 0] = 0
        held = enough_cells(self.settings, data, self.panel)
        sizes = counts.sum(axis=2) * np.exp(self.normaliser.log_factors(counts))
        kept = self.panel.get_indexer(self.scaling.genes)
        tensor = self.scaling.apply(log_expression(counts.take(kept, axis=2), sizes), held)
        return tensor * (positions[kept] >= 0), held

    def score(self, data: Pseudobulk) -> tuple[Floats, Mask]:
        """Scores (donors, programs) for new donors, and the cell types (types, donors) that they rest on."""
        tensor, held = self.standardise(data)
        measured = self.loadings * self.scaling.genes.isin(data.genes)[:, None]
        return least_squares(unfold(tensor) @ np.vstack(list(measured)), measured, held), held

    def by_feature(self, columns: dict[str, Floats]) -> pd.DataFrame:
        """A row for each gene in each cell type that has it, from arrays (types, kept genes)."""
        types, genes = used = np.nonzero(self.scaling.weight)
        labels = {
            "cell_type": np.array(self.settings.cell_types, object)[types],
            "gene": self.scaling.genes[genes],
        }
        return pd.DataFrame(labels | {name: values[used] for name, values in columns.items()})

    def by_program(self, values: Floats) -> pd.DataFrame:
        return self.by_feature(dict(zip(self.settings.programs, np.moveaxis(values, 2, 0), strict=True)))

    def stored(self) -> Part:
        scaling, reference = self.scaling, self.normaliser.reference
        types, genes = np.nonzero(reference)
        names = np.array(self.settings.cell_types, object)
        tables = {
            "loadings": self.by_program(self.loadings),
            "scaling": self.by_feature(
                {"mean": scaling.mean, "scale": scaling.scale, "weight": scaling.weight}
            ),
            "panel": pd.DataFrame({"gene": self.panel}),
            "tmm_reference": pd.DataFrame(
                {"cell_type": names[types], "gene": self.panel[genes], "count": reference[types, genes]}
            ),
        }
        return Part({"tmm_centre": self.normaliser.centre.tolist()}, tables)

    @classmethod
    def restore(cls, settings: ProgramSettings, stored: Part) -> Self:
        tables = stored.tables
        panel, genes = pd.Index(tables["panel"]["gene"]), pd.Index(sorted(set(tables["loadings"]["gene"])))
        mean, scale, weight = np.moveaxis(as_array(settings, tables["scaling"], genes), 2, 0)
        reference = as_array(settings, tables["tmm_reference"], panel)[..., 0]
        normaliser = Normaliser(reference, np.array(stored.summary["tmm_centre"], float))
        loadings = as_array(settings, tables["loadings"], genes)
        return cls(settings, panel, normaliser, Scaling(genes, mean, scale, weight), loadings)


def as_array(settings: ProgramSettings, table: pd.DataFrame, genes: pd.Index) -> Floats:
    """A table by `cell_type` and `gene` as (types, genes, its other columns), zero where it has no row."""
    values = table.drop(columns=["cell_type", "gene"]).to_numpy(float)
    array = np.zeros((len(settings.cell_types), len(genes), values.shape[1]))
    types = pd.Index(settings.cell_types).get_indexer(table["cell_type"])
    array[types, genes.get_indexer(table["gene"])] = values
    return array


def least_squares(projections: Floats, loadings: Floats, present: Mask) -> Floats:
    """Scores that best fit the cell types that each donor has.

    `projections` (donors, programs) is the unfolded tensor, zero where a type is missing, times the loadings.
    """
    grams = loadings.mT @ loadings
    whiten = np.linalg.inv(np.linalg.cholesky(grams.sum(axis=0)))
    information, axes = np.linalg.eigh(whiten @ np.tensordot(present.T * 1.0, grams, 1) @ whiten.T)
    along_axes = np.einsum("dk,dkj->dj", projections @ whiten.T, axes) / np.maximum(
        information, LEAST_INFORMATION
    )
    return np.einsum("dj,dkj->dk", along_axes, axes) @ whiten
