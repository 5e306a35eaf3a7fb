"""What the audit and the release need to know of pathways."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from unpooled.analyses.association_story import association_findings, association_section
from unpooled.analyses.exposure import ModelExposure, Profiles, Variant, two_figures
from unpooled.analyses.findings import Part
from unpooled.analyses.pathways import figures
from unpooled.analyses.pathways.model import Model, scores_table
from unpooled.analyses.pathways.results import NAMING_FDR
from unpooled.analyses.pathways.settings import PathwaysSettings
from unpooled.analyses.story import Section, Story, Table
from unpooled.readers.expression import Expression, read_expression
from unpooled.readers.mapping import SiteMapping

SAMPLES_PER_GENE = (0.25, 0.5, 1.05, 2, 4)
FEWEST_GENES = 40
GENES_LISTED = 12


def loadings(settings: PathwaysSettings, shared: Part) -> pd.DataFrame:
    return shared.tables["loadings"].set_index("gene")


def publishable(settings: PathwaysSettings, shared: Part) -> list[str]:
    """The named latent variables first, the best supported at the head."""
    latent = shared.tables["latent_variables"].sort_values("fdr", kind="stable")
    return latent.loc[~latent["follows_one_person"], "lv"].tolist()


def profiles(settings: PathwaysSettings, shared: Part, data: Expression) -> Profiles:
    model = Model.of(shared)
    values = (model.values_of(data) - model.means) / model.deviations
    return Profiles(np.nan_to_num(values), np.ones(len(values), bool), weighted=False)


def scores(settings: PathwaysSettings, shared: Part, data: Expression) -> pd.DataFrame:
    model = Model.of(shared)
    return scores_table(data.table.index, model.score(model.values_of(data)))


def public(settings: PathwaysSettings, shared: Part) -> Expression | None:
    if settings.public is None:
        return None
    genes = shared.tables["loadings"]["gene"]
    return read_expression([settings.public], scale=settings.scale, known_genes=genes, mapping=SiteMapping())


def variants(
    settings: PathwaysSettings, shared: Part, data: Expression
) -> Iterator[Variant[PathwaysSettings, Expression]]:
    """With fewer genes, and with less of the public data. Only the model is needed, so no phenotype is tested."""
    plain, known = settings.model_copy(update={"public": None, "phenotype": None}), public(settings, shared)
    everyone = _joined(data, known)
    for ratio in SAMPLES_PER_GENE:
        if FEWEST_GENES <= (genes := int(len(everyone.table) / ratio)) < 0.8 * shared.summary["genes"]:
            cut = plain.model_copy(
                update={"max_genes": genes, "rank": settings.rank and min(settings.rank, genes // 2)}
            )
            yield Variant("genes cut", cut, everyone, known)
    if known is not None:
        yield Variant("public data added", plain, data, None)
        for step in (4, 2):
            some = known.take(np.arange(len(known.table)) % step == 0)
            yield Variant("public data added", plain, _joined(data, some), some)


def _joined(data: Expression, known: Expression | None) -> Expression:
    if known is None:
        return data
    genes = data.genes.intersection(known.genes)
    values = np.vstack([each.values[:, each.genes.get_indexer(genes)] for each in (data, known)])
    names = pd.Index(np.arange(len(values)).astype(str), dtype=object)
    return replace(data, table=pd.DataFrame({"person": names}, names), genes=genes, values=values)


def candidate(settings: PathwaysSettings, shared: Part) -> Part:
    released = shared.tables["loadings"]

    def of_released(name: str) -> pd.DataFrame:
        return shared.tables[name][shared.tables[name]["lv"].isin(released.columns)]

    tables = {
        "loadings": released,
        "gene_sets": two_figures(of_released("gene_sets").query(f"fdr < {NAMING_FDR}")),
    }
    if settings.phenotype:
        tables["associations"] = two_figures(of_released("associations").drop(columns="people"))
    sizes = {
        name: shared.summary[name] for name in ("people", "public_samples", "genes", "gene_sets", "rank")
    }
    about_sites = of_released("latent_variables").query("follows_site")["lv"].tolist()
    return Part({**sizes, "follow_sites": about_sites}, tables)


def story(settings: PathwaysSettings, released: Part) -> Story:
    summary, links = released.summary, released.tables["gene_sets"]
    by_gene = released.tables["loadings"].set_index("gene")
    names = links.sort_values("weight", kind="stable").groupby("lv")["gene_set"].last()
    rows = [
        (
            lv,
            names.get(lv),
            int((column > 0).sum()),
            ", ".join(column[column > 0].nlargest(GENES_LISTED).index),
        )
        for lv, column in by_gene.items()
    ]
    table = pd.DataFrame(rows, columns=["LV", "Gene set", "Genes kept", "Such as"])
    found = [
        f"{len(rows)} of {summary['rank']} latent variables, fitted to {summary['people']:,} people, are released. "
        f"{len(names) or 'None'} of them could be named after a gene set, at a false discovery rate of "
        f"{NAMING_FDR:.0%}."
    ]
    heatmap = [replace(figures.heatmap(links), publishable=True)] if len(links) else []
    sections = [
        Section(
            "Latent variables", [Table(table, "As released. loadings.csv has all their genes."), *heatmap]
        )
    ]
    if settings.phenotype:
        tests = released.tables["associations"].rename(columns={"lv": "program"})
        found += association_findings(tests, settings.phenotype)
        sections.append(association_section(tests, settings.phenotype))
    distrust = [
        f"{each} follows the site, and should not be read as biology." for each in summary["follow_sites"]
    ]
    return Story(found, distrust, sections)


def methods(settings: PathwaysSettings, released: Part) -> str:
    summary = released.summary
    added = f" and {summary['public_samples']:,} public samples" if summary["public_samples"] else ""
    basis = (
        "a secure sum of the gene covariance"
        if settings.exact
        else "principal directions found on secret shares"
    )
    return (
        f"Latent variables were estimated with PLIER [1], federated as in FPLIER [2], from {summary['people']:,} "
        f"people{added}. {summary['genes']:,} genes were standardised over all sites, and {summary['rank']} latent "
        f"variables were fitted to {basis}, with {summary['gene_sets']:,} gene sets as prior knowledge."
        + " Links to gene sets were tested on genes that were hidden from the fit."
        * settings.cross_validate
    )


EXPOSURE = ModelExposure(
    loadings=loadings,
    publishable=publishable,
    profiles=profiles,
    scores=scores,
    public=public,
    variants=variants,
    depends_on_sites=lambda settings: bool(settings.min_other_donors),
    other_views=lambda settings: ["gene-covariance"],
    advice=lambda settings, shared: "So may a lower `rank`. Public data will not: an attacker has it too.",
    candidate=candidate,
    story=story,
    methods=methods,
    citations=(
        "Mao, Zaslavsky, Hartmann, Sealfon and Chikina. Nature Methods 16, 607 (2019).",
        "Malpetti and others. FPLIER. arXiv:2605.29587.",
    ),
)
