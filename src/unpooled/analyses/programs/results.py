"""What can be done with a stored result: score new donors, convert it, and compare it with another."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unpooled.analyses.base import Agreement
from unpooled.analyses.findings import Part
from unpooled.analyses.programs.cohort import enough_types, too_few_types
from unpooled.analyses.programs.data import read
from unpooled.analyses.programs.model import Model
from unpooled.analyses.programs.settings import ProgramSettings
from unpooled.errors import Refusal
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.source import Source, describe
from unpooled.wording import listed

if TYPE_CHECKING:
    from anndata import AnnData

LEAST_GENES = 0.5


def project(settings: ProgramSettings, stored: Part, sources: Sequence[Source], mapping: SiteMapping) -> Part:
    """Each donor's scores depend on that donor and the model alone."""
    model, file = Model.restore(settings, stored), describe(sources[0])
    counts_only = {"person": None, "phenotype": None, "batch": None, "gene_sets": ()}
    data = read(sources, settings.model_copy(update=counts_only), mapping)
    lacking = model.scaling.genes.difference(data.genes)
    if len(lacking) > (1 - LEAST_GENES) * len(model.scaling.genes):
        raise Refusal(
            f"The data lacks {len(lacking):,} of the model's {len(model.scaling.genes):,} genes, such as "
            f"{', '.join(lacking[:3])}. Its own look like {', '.join(data.genes[:3])}.",
            "Name genes as the study's sites did, with `gene_column` in a mapping.",
            file=file,
        )
    scores, held = model.score(data)
    kept = enough_types(settings, held)
    if not kept.any():
        cause = f"No donor can be scored: each {too_few_types(settings)}."
        raise Refusal(cause, f"The model's cell types are {', '.join(settings.cell_types)}.", file=file)

    donors, notes = data.table.index, list(data.notes)
    if len(lacking):
        examples = ", ".join(lacking[:5])
        notes.append(
            f"{len(lacking):,} of the model's genes are missing, such as {examples}. Scores rest on the others."
        )
    if settings.normalise == "library" and (unmeasured := len(model.panel.difference(data.genes))):
        notes.append(
            f"Library sizes lack {unmeasured:,} of the {len(model.panel):,} genes that the model counted, which "
            "shifts the scores."
        )
    if not kept.all():
        notes.append(
            f"Left out {(~kept).sum():,}, as each {too_few_types(settings)}: {listed(donors[~kept], 20)}."
        )
    if settings.batch:
        notes.append(
            "The model was fitted after batch correction. New donors are not corrected, so their scores include "
            "their own batch's shift."
        )
    table = pd.DataFrame(scores, donors.rename("donor"), settings.programs)[kept].reset_index()
    return Part({"notes": notes}, {"scores": table})


def to_anndata(settings: ProgramSettings, shared: Part, sites: Mapping[str, Part]) -> "AnnData":
    """Donors by genes in cell types, without `X`: `obsm["X_programs"]` and `varm["programs"]`."""
    from anndata import AnnData

    columns = ["donor", *settings.programs, "site"]
    parts = [
        part.tables["donors"].merge(part.tables["scores"]).assign(site=name) for name, part in sites.items()
    ]
    donors = pd.concat(parts or [pd.DataFrame(columns=columns)], ignore_index=True)
    if settings.split == "cell-types":
        donors = donors.drop_duplicates("donor").drop(columns="site")
    names = donors["donor"] if donors["donor"].is_unique else donors["site"] + "/" + donors["donor"]
    loadings = shared.tables["loadings"]
    features = (loadings["cell_type"] + ":" + loadings["gene"]).tolist()
    data = AnnData(
        obs=donors.drop(columns=settings.programs).set_axis(pd.Index(names.tolist(), dtype=str)),
        var=shared.tables["scaling"].set_axis(features),
    )
    data.obsm["X_programs"] = donors[settings.programs].to_numpy(float)
    data.varm["programs"] = loadings[settings.programs].to_numpy(float)
    described = ("programs", "cell_types", "scree", "associations", "enrichment", "stability")
    data.uns["programs"] = {
        name: shared.tables[name] for name in described if len(shared.tables.get(name, ()))
    }
    return data


def compare(pooled: Part, federated: Part) -> Agreement:
    tables = [part.tables["loadings"].set_index(["cell_type", "gene"]) for part in (pooled, federated)]
    if not tables[0].index.equals(tables[1].index):
        return Agreement(False, "different genes were kept")
    first, second = (table.to_numpy() for table in tables)
    cosine = np.linalg.svd(np.linalg.qr(first).Q.T @ np.linalg.qr(second).Q, compute_uv=False).min()
    correlation = np.corrcoef(first.T, second.T).diagonal(first.shape[1]).min()
    measure = (
        f"worst 1 − cos of the principal angles {max(1 - cosine, 0):.0e}; worst program r = {correlation:.6f}"
    )
    return Agreement(bool(1 - cosine < 1e-8 and correlation > 0.9999), measure)
