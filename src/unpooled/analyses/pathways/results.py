"""The tables and summary of a pathways result."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unpooled.analyses.associations import Associations
from unpooled.analyses.base import Agreement
from unpooled.analyses.findings import Part
from unpooled.analyses.pathways.cohort import Cohort
from unpooled.analyses.pathways.model import Model, latent_names, scores_table
from unpooled.analyses.pathways.scaling import FATES, Scaling
from unpooled.analyses.pathways.settings import PathwaysSettings
from unpooled.analyses.pathways.training import Training
from unpooled.analyses.significance import false_discovery_rates
from unpooled.arrays import Floats
from unpooled.readers.expression import Expression

if TYPE_CHECKING:
    from anndata import AnnData

NAMING_FDR = 0.01
TOP_GENES = 8


def shared_part(
    settings: PathwaysSettings,
    cohort: Cohort,
    scaling: Scaling,
    training: Training,
    model: Model,
    associations: Associations,
) -> Part:
    solution = training.solution
    loadings = pd.DataFrame(model.loadings, model.genes.rename("gene"), latent_names(solution.rank))
    links, checks = _links(training), associations.checks.rename(columns={"program": "lv"})
    tables = {
        "loadings": loadings.reset_index(),
        "gene_sets": links,
        "latent_variables": _described(loadings, links).merge(checks, on="lv"),
        "genes": pd.DataFrame({"gene": model.genes, "mean": model.means, "sd": model.deviations}),
        "genes_left_out": pd.DataFrame({"gene": cohort.genes, "reason": np.take(FATES, scaling.fates)})[
            ~scaling.kept
        ].reset_index(drop=True),
        "convergence": pd.DataFrame(
            {"iteration": np.arange(len(solution.changes)) + 1, "change": solution.changes}
        ),
    }
    if settings.phenotype:
        tables["associations"] = associations.tests.rename(columns={"program": "lv"})
    if model.library is not None:
        tables["library_genes"] = pd.DataFrame({"gene": model.library})
    summary = {
        **asdict(cohort.size),
        "shared_genes": len(cohort.shared_genes),
        "genes": len(model.genes),
        "genes_with_missing_values": scaling.incomplete,
        "rare_genes": asdict(scaling.rare),
        "gene_sets": len(training.sets),
        "rank": solution.rank,
        "dead_latent_variables": training.rank - solution.rank,
        "l1": solution.l1,
        "l2": solution.l2,
        "l3": solution.l3,
        "l3_at_grid_end": solution.l3_at_grid_end,
        "iterations": len(solution.changes),
        "stop": solution.stop,
        "notes": associations.notes,
    }
    return Part(summary, tables)


def _links(training: Training) -> pd.DataFrame:
    weights, (auc, p) = training.solution.weights.T, training.tests.T
    latent, gene_set = np.nonzero(weights)
    fdr, tested = np.full_like(p, np.nan), ~np.isnan(p)
    fdr[tested] = false_discovery_rates(p[tested])
    labels = {"lv": np.take(latent_names(len(weights)), latent), "gene_set": np.take(training.sets, gene_set)}
    return pd.DataFrame(labels | {"weight": weights[latent, gene_set], "auc": auc, "p": p, "fdr": fdr})


def _described(loadings: pd.DataFrame, links: pd.DataFrame) -> pd.DataFrame:
    """A row per latent variable. Its `name` is its weightiest significant set, and empty if it has none."""
    significant = links[links["fdr"] < NAMING_FDR].sort_values("weight", ascending=False, kind="stable")
    names = significant.drop_duplicates("lv")[["lv", "gene_set", "auc", "fdr"]].rename(
        columns={"gene_set": "name"}
    )
    top = [", ".join(column[column > 0].nlargest(TOP_GENES).index) for _, column in loadings.items()]
    return pd.DataFrame({"lv": loadings.columns}).merge(names, how="left").assign(top_genes=top)


def local_part(settings: PathwaysSettings, data: Expression, cohort: Cohort, scores: Floats) -> Part:
    samples = pd.DataFrame({"sample": data.table.index, "person": data.table["person"].to_numpy()})
    if settings.phenotype:
        samples["phenotype"] = data.table[settings.phenotype].to_numpy(object)
    return Part(
        {"notes": cohort.notes}, {"scores": scores_table(data.table.index, scores), "samples": samples}
    )


def compare(pooled: Part, federated: Part) -> Agreement:
    ours, theirs = (part.tables["loadings"].set_index("gene") for part in (pooled, federated))
    if ours.shape != theirs.shape:
        return Agreement(False, f"loadings of shape {theirs.shape}, against {ours.shape} pooled")
    r = ours.corrwith(theirs)
    return Agreement(bool(r.median() > 0.999), f"median r of {len(r)} latent variables {r.median():.6f}")


def to_anndata(settings: PathwaysSettings, shared: Part, sites: Mapping[str, Part]) -> "AnnData":
    from anndata import AnnData

    model, held = Model.of(shared), {name: part.tables for name, part in sites.items()}
    samples = [tables["samples"].assign(site=name) for name, tables in held.items()]
    scores = [tables["scores"].drop(columns="sample").to_numpy(float) for tables in held.values()]
    return AnnData(
        obs=pd.concat(samples or [pd.DataFrame(columns=["sample"])]).set_index("sample"),
        var=shared.tables["genes"].set_index("gene"),
        obsm={"X_pathways": np.vstack([np.empty((0, model.loadings.shape[1])), *scores])},
        varm={"pathways": model.loadings},
        uns={"pathways": {"gene_sets": shared.tables["gene_sets"]}},
    )
