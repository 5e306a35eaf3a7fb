"""A fitted model, and the scores of samples under it. All of this is local."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from unpooled.analyses.findings import Part
from unpooled.analyses.pathways.cohort import log_values
from unpooled.analyses.pathways.settings import PathwaysSettings
from unpooled.arrays import Floats, Mask
from unpooled.errors import Refusal
from unpooled.readers.expression import Expression, read_expression
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.source import Source, describe
from unpooled.wording import listed

LEAST_PRESENT = 0.2
LEAST_OF_LIBRARY = 0.9
FAR = 3.0
"""In standard deviations, as a root mean square over a sample's genes. Training samples are near 1."""


def latent_names(count: int) -> list[str]:
    return [f"LV{number}" for number in range(1, count + 1)]


def scores_table(samples: pd.Index, scores: Floats) -> pd.DataFrame:
    return pd.DataFrame(scores, samples.rename("sample"), latent_names(scores.shape[1])).reset_index()


@dataclass(frozen=True)
class Model:
    genes: pd.Index
    means: Floats
    deviations: Floats
    loadings: Floats
    """(genes, latent variables)"""
    l2: float
    library: pd.Index | None
    """If the study's values are counts: the genes by whose total they are scaled."""

    @classmethod
    def of(cls, shared: Part) -> Self:
        loadings = shared.tables["loadings"].set_index("gene")
        scaling = shared.tables["genes"].set_index("gene").loc[loadings.index]
        means, deviations = scaling["mean"].to_numpy(), scaling["sd"].to_numpy()
        library = (
            pd.Index(shared.tables["library_genes"]["gene"]) if "library_genes" in shared.tables else None
        )
        return cls(loadings.index, means, deviations, loadings.to_numpy(), shared.summary["l2"], library)

    def values_of(self, data: Expression) -> Floats:
        """(samples, genes), as logs."""
        return log_values(data, self.genes, self.library)

    def score(self, values: Floats) -> Floats:
        """PLIER's B, as (samples, latent variables), from log `values` (samples, genes).

        A sample is fitted on the genes that it has, with the penalty cut in proportion. Filling the others
        with the mean would shrink its scores.
        """
        standardised = (values - self.means) / self.deviations
        missing = np.isnan(standardised)
        standardised[missing] = 0
        scores, gram = standardised @ self.loadings, self.loadings.T @ self.loadings
        patterns = pd.Series(np.arange(len(values))).groupby(
            [row.tobytes() for row in np.packbits(missing, axis=1)]
        )
        for rows in patterns.indices.values():
            lacking = self.loadings[missing[rows[0]]]
            penalty = self.l2 * max(len(self.genes) - len(lacking), 1) / len(self.genes)
            scores[rows] = np.linalg.solve(
                gram - lacking.T @ lacking + penalty * np.eye(len(gram)), scores[rows].T
            ).T
        return scores


def project(
    settings: PathwaysSettings, shared: Part, sources: Sequence[Source], mapping: SiteMapping
) -> Part:
    """Score new samples, one or many, with the training means and deviations."""
    model = Model.of(shared)
    data = read_expression(sources, scale=settings.scale, known_genes=set(model.genes), mapping=mapping)
    library = model.library
    if library is not None and (share := library.isin(data.genes).mean()) < LEAST_OF_LIBRARY:
        raise Refusal(
            f"Counts are scaled by their total over {len(library):,} genes, and this file has only {share:.0%} "
            "of those, so every value would be shifted.",
            "Give counts for all genes, unfiltered. The result's library_genes.csv lists those needed.",
            file=describe(sources[0]),
        )
    values = model.values_of(data)
    present = ~np.isnan(values)
    if (sparse := present.mean(axis=1) < LEAST_PRESENT).all():
        cause = f"No sample has even {LEAST_PRESENT:.0%} of the model's {len(model.genes):,} genes."
        raise Refusal(cause, "Fit a model on the genes that this file has.", file=describe(sources[0]))
    scores = np.where(sparse[:, None], np.nan, model.score(values))
    notes = [
        *data.notes,
        *_gene_notes(model, present),
        *_sample_notes(model, data, values, sparse),
    ]
    return Part({"notes": notes}, {"scores": scores_table(data.table.index, scores)})


def _gene_notes(model: Model, in_samples: Mask) -> list[str]:
    present = in_samples.sum(axis=0) > 0
    if present.all():
        return []
    weight = np.square(model.loadings)
    lacking = model.genes[~present][np.argsort(-weight[~present].sum(axis=1), kind="stable")]
    notes = [
        f"{len(lacking):,} of the model's {len(present):,} genes are missing, the weightiest first: "
        f"{listed(lacking)}. Samples were scored on the others."
    ]
    if (weak := weight[present].sum(axis=0) < weight.sum(axis=0) / 2).any():
        names = pd.Index(latent_names(len(weak)))[weak]
        notes.append(
            f"The missing genes carry over half the weight of {listed(names)}: distrust those scores."
        )
    return notes


def _sample_notes(model: Model, data: Expression, values: Floats, sparse: Mask) -> list[str]:
    present = ~np.isnan(values)
    squares = np.nansum(np.square((values - model.means) / model.deviations), axis=1)
    samples = {
        "Scored on fewer genes, because of missing values": ~sparse
        & (present != present.any(axis=0)).any(axis=1),
        f"Not scored, for having under {LEAST_PRESENT:.0%} of the model's genes": sparse,
        "Far from the training data, as samples from another platform or normalisation are, so that scores "
        "cannot be compared with the study's": squares > FAR**2 * present.sum(axis=1),
    }
    notes = [f"{what}: {listed(data.table.index[which])}." for what, which in samples.items() if which.any()]
    return notes + [
        f"Left out, as {why}: {listed(ids)}." for why, ids in data.left_out.groupby("reason")["id"]
    ]
