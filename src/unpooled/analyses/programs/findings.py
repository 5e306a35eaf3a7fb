"""What follows the fit: the scree, associations and enrichment, and the tables of the result."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
import pandas as pd

from unpooled.analyses.associations import Associations, associate
from unpooled.analyses.dominance import ALLOW_IT
from unpooled.analyses.findings import Findings, Part
from unpooled.analyses.programs import interpretation, rank
from unpooled.analyses.programs.disclosures import ENRICHMENT
from unpooled.analyses.programs.eligibility import rare_gene_cautions
from unpooled.analyses.programs.fit import Fitted, fit_programs
from unpooled.analyses.programs.settings import BY_SITE, ProgramSettings
from unpooled.readers.cells.pseudobulk import Pseudobulk
from unpooled.readers.gene_sets import read_gene_sets
from unpooled.secure.consortium import Consortium


async def find_programs(consortium: Consortium, settings: ProgramSettings, data: Pseudobulk) -> Findings:
    fitted = await fit_programs(consortium, settings, data)
    model, census = fitted.model, fitted.cohort.census
    correlation = interpretation.correlations(fitted.programs.covariances, model.scaling.weight, census)

    tables = {"scree": await rank.scree(consortium, settings, fitted)}
    associations = await _associations(consortium, settings, fitted)
    if settings.gene_sets:
        enriched = await consortium.decide(
            ENRICHMENT,
            lambda: interpretation.enrichment(model, correlation, read_gene_sets(settings.gene_sets)),
            list[interpretation.Enriched],
        )
        tables["enrichment"] = interpretation.enrichment_table(enriched or [])
    if not (consortium.is_lead or consortium.is_site):
        return Findings(Part(), workings=fitted)

    stored, variance = model.stored(), _variance(settings, fitted)
    shares = variance[settings.programs].mul(variance["share"], axis=0).sum().to_numpy()
    tables |= {
        "programs": associations.checks.assign(variance=shares),
        "cell_types": variance,
        "gene_significance": interpretation.gene_significance(model, correlation, census),
    }
    if settings.phenotype:
        tables["associations"] = associations.tests
    summary = {
        "donors": census.donors,
        "people": census.people,
        "left_out": census.left_out,
        "incomplete_people": census.incomplete_people,
        "genes": {"shared": len(model.panel), "kept": len(model.scaling.genes)},
        "rare_genes": asdict(fitted.rare),
        "programs": tables["programs"].to_dict("records"),
        "phenotype_levels": fitted.phenotype.levels if fitted.phenotype else None,
        "cautions": [
            *rare_gene_cautions(settings, fitted.rare),
            *_cautions(settings, fitted),
            *associations.notes,
        ],
    }
    if "null" in tables["scree"]:
        summary["suggested_rank"] = rank.suggested_rank(*tables["scree"][["variance", "null"]].to_numpy().T)
    shared = Part({**summary, **stored.summary}, {**stored.tables, **tables})
    return Findings(shared, _local(settings, fitted), workings=fitted)


async def _associations(consortium: Consortium, settings: ProgramSettings, fitted: Fitted) -> Associations:
    cohort, scores = fitted.cohort, fitted.summed_scores
    rows = fitted.split.spoken(len(scores))
    return await associate(
        consortium,
        scores[rows],
        settings.programs,
        cohort.people.take(rows),
        fitted.phenotype,
        settings.min_donors,
    )


def _variance(settings: ProgramSettings, fitted: Fitted) -> pd.DataFrame:
    """Each cell type's size and `share` of all variance, and the share of its own that each program explains."""
    census = fitted.cohort.census
    total = fitted.tensor.squares(census).sum(axis=1)
    explained = (
        (fitted.model.loadings**2).sum(axis=1) * (census.donors - 1) / np.maximum(total, 1e-300)[:, None]
    )
    sizes = {
        "cell_type": settings.cell_types,
        "donors": census.donors_by_type,
        "people": census.people_by_type,
        "genes": np.count_nonzero(fitted.model.scaling.weight, axis=1),
        "share": total / total.sum(),
    }
    return pd.DataFrame(sizes | dict(zip(settings.programs, explained.T, strict=True)))


def _cautions(settings: ProgramSettings, fitted: Fitted) -> Iterator[str]:
    scaling, cohort, batches = fitted.model.scaling, fitted.cohort, fitted.tensor.batches
    if fitted.programs.found.tied:
        yield "Two programs are too alike in strength to be told apart. Try another rank."
    if not fitted.programs.converged:
        yield f"Tucker had not converged after {settings.sweeps} sweeps. More `sweeps` would disclose more."
    if unused := settings.listed_genes.difference(scaling.genes).tolist():
        yield f"{len(unused)} of the listed genes could not be used, such as {', '.join(unused[:5])}."
    if empty := np.array(settings.cell_types)[~scaling.weight.any(axis=1)].tolist():
        yield f"No gene of {', '.join(empty)} could be used, so that cell type plays no part."
    if settings.split == "donors" and batches == 1:
        yield "There is only one batch, so nothing was corrected."
    if settings.phenotype and not fitted.phenotype:
        yield (
            f"{settings.phenotype!r} was neither tested nor protected: it needs numbers, or two levels with "
            f"{settings.min_donors} people each."
        )
    if cohort.few_incomplete and cohort.census.incomplete_people >= settings.min_donors:
        yield (
            "Associations put missing cell types at the mean, so they differ a little from the pooled ones: one site "
            f"holds all but a few of the people who lack a type. {ALLOW_IT}"
        )
    if settings.batch and fitted.phenotype and batches != 1:
        yield (
            "Batch correction protected the phenotype, which makes its overall p-values too small if batches "
            "differ in phenotype."
        )


def _local(settings: ProgramSettings, fitted: Fitted) -> Part:
    cohort, notes = fitted.cohort, fitted.genes.notes
    if settings.batch == BY_SITE and BY_SITE in cohort.table:
        notes.append(f"Batches were taken from the column {BY_SITE!r}.")
    donors = pd.DataFrame({"donor": cohort.table.index})
    about = {"person": cohort.table["person"].to_numpy(), "cell_types": cohort.present.sum(axis=0)}
    if settings.phenotype:
        about["phenotype"] = cohort.table[settings.phenotype].to_numpy(object, na_value="")
    tables = {
        "scores": donors.join(pd.DataFrame(fitted.scores, columns=settings.programs)),
        "donors": donors.assign(**about),
    }
    # Linked donors are in an order that only the run knows.
    ordered = {name: table.sort_values("donor", ignore_index=True) for name, table in tables.items()}
    return Part({"notes": notes}, {**ordered, "left_out": cohort.left_out})
