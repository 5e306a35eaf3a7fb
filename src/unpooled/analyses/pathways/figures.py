"""The figures of a pathways report."""

from functools import partial
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unpooled.analyses.pathways.results import NAMING_FDR, TOP_GENES
from unpooled.analyses.pathways.solver import SEARCH_EVERY, TOLERANCE
from unpooled.analyses.story import SEQUENTIAL, Plot
from unpooled.wording import shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_LATENT = 30
MOST_SETS = 40
MOST_PANELS = 6
LONGEST_NAME = 44


def labels(latent: pd.DataFrame) -> dict[str, str]:
    """`LV3 (SET)` for a latent variable with a name, and `LV3` for the others."""
    return {
        row.lv: row.lv if pd.isna(row.name) else f"{row.lv} ({shortened(row.name, LONGEST_NAME)})"
        for row in latent.itertuples()
    }


def heatmap(links: pd.DataFrame) -> Plot:
    significant = links["fdr"] < NAMING_FDR
    ranked = (links[significant] if significant.any() else links).sort_values("p", kind="stable")
    ranked = ranked[ranked["lv"].isin(ranked["lv"].unique()[:MOST_LATENT])]
    ranked = ranked[ranked["gene_set"].isin(ranked["gene_set"].unique()[:MOST_SETS])]
    # Sets in the order of their latent variables, which puts the strong links near a diagonal.
    latent = ranked["lv"].unique()
    sets = ranked.set_index("lv").loc[latent, "gene_set"].unique()
    weights, fdr = (
        links.pivot(index="gene_set", columns="lv", values=column).loc[sets, latent]
        for column in ("weight", "fdr")
    )
    shown = "the best supported" if significant.any() else "none reaches that, so the closest"
    caption = (
        f"Weights of gene sets in latent variables. A dot marks FDR below {NAMING_FDR:g}; {shown} are shown."
    )
    draw = partial(_draw_heatmap, weights.fillna(0), fdr < NAMING_FDR)
    return Plot("gene_sets", caption, draw, inches=(7.5, max(2.2, 0.9 + 0.19 * len(sets))))


def _draw_heatmap(weights: pd.DataFrame, significant: pd.DataFrame, figure: "Figure") -> None:
    axes = figure.subplots()
    cells = axes.pcolormesh(weights, cmap=SEQUENTIAL, vmin=0, edgecolors="white", linewidth=0.5)
    rows, columns = np.nonzero(significant)
    axes.scatter(columns + 0.5, rows + 0.5, s=14, color="white", edgecolors="black", linewidths=0.7)
    axes.set_xticks(np.arange(weights.shape[1]) + 0.5, weights.columns, rotation=90, fontsize=7.5)
    axes.set_yticks(
        np.arange(len(weights)) + 0.5, [shortened(name, LONGEST_NAME) for name in weights.index], fontsize=7.5
    )
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.colorbar(cells, label="Weight", shrink=min(1, 12 / len(weights)), aspect=15)


def top_genes(loadings: pd.DataFrame, latent: pd.DataFrame) -> Plot:
    """`latent` describes the latent variables, in order of interest."""
    by_gene = loadings.set_index("gene")
    titles = labels(latent.head(MOST_PANELS))
    panels = {
        fill(title.replace("_", " "), 26): by_gene[lv].nlargest(TOP_GENES) for lv, title in titles.items()
    }
    caption = "The largest loadings of the best supported latent variables. loadings.csv has all."
    return Plot(
        "top_genes", caption, partial(_draw_top_genes, panels), inches=(7.5, 2.0 * -(-len(panels) // 3))
    )


def _draw_top_genes(panels: dict[str, pd.Series], figure: "Figure") -> None:
    for number, (title, genes) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(-(-len(panels) // 3), 3, number)
        axes.barh(range(len(genes)), genes)
        axes.set_yticks(range(len(genes)), [shortened(gene, 20) for gene in genes.index])
        axes.set_title(title, fontsize=7.5)
        axes.locator_params(axis="x", nbins=3)
        axes.tick_params(labelsize=7.5)
        axes.invert_yaxis()


def convergence(changes: pd.DataFrame) -> Plot:
    caption = (
        f"The relative squared change in the scores. Gene sets enter at iteration {SEARCH_EVERY}, and each new L3 "
        "may cause a jump. The dashed line is the tolerance."
    )
    return Plot("convergence", caption, partial(_draw_convergence, changes), inches=(7.5, 2.3))


def _draw_convergence(changes: pd.DataFrame, figure: "Figure") -> None:
    axes = figure.subplots()
    axes.plot(changes["iteration"], np.log10(changes["change"].clip(lower=TOLERANCE**2)))
    axes.axhline(np.log10(TOLERANCE), color="0.5", linestyle="--", linewidth=0.8)
    axes.set(xlabel="Iteration", ylabel="Change (log10)")
