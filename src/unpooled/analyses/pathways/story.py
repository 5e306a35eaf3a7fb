"""What the reports of a pathways study say."""

from collections.abc import Iterator

import pandas as pd

from unpooled.analyses.association_story import (
    association_cautions,
    association_findings,
    association_section,
    scores_plot,
)
from unpooled.analyses.associations import TEST_COLUMNS
from unpooled.analyses.eligibility import RareGenes
from unpooled.analyses.findings import Part
from unpooled.analyses.pathways import figures
from unpooled.analyses.pathways.elastic_net import SHARE_WITH_A_SET
from unpooled.analyses.pathways.results import NAMING_FDR
from unpooled.analyses.pathways.settings import PathwaysSettings
from unpooled.analyses.pathways.spectrum import MAX_AUTOMATIC_RANK
from unpooled.analyses.story import Section, Story, Table

MOST_ROWS = 20
MOST_ASSOCIATIONS = 8
_STOPS = {
    "converged": "converged",
    "stalled": "stopped, as PLIER does, when its steps no longer shrank",
    "iteration limit": "reached its iteration limit",
}


def story(settings: PathwaysSettings, shared: Part) -> Story:
    latent = shared.tables["latent_variables"]
    tests = _as_programs(shared.tables.get("associations", pd.DataFrame(columns=TEST_COLUMNS)))
    found, sections = _findings(shared), [_gene_sets(settings, shared), _top_genes(shared)]
    if settings.phenotype:
        labelled = tests.assign(program=tests["program"].map(figures.labels(latent)))
        found += association_findings(labelled, settings.phenotype)
        strongest = tests.sort_values("p")["program"].unique()[:MOST_ASSOCIATIONS]
        sections.append(association_section(tests[tests["program"].isin(strongest)], settings.phenotype))
    distrust = [
        *association_cautions(_as_programs(latent), tests),
        *_doubts_of_fit(settings, shared),
        *_doubts_of_data(settings, shared),
    ]
    return Story(found, distrust, [*sections, _convergence(settings, shared), _genes(shared)])


def site_story(settings: PathwaysSettings, shared: Part, local: Part) -> Story:
    scores = local.tables["scores"]
    plot = scores_plot(
        scores, _by_interest(shared)["lv"].tolist()[:12], local.tables["samples"].get("phenotype")
    )
    found = f"{len(scores):,} of the study's {shared.summary['samples']:,} samples are this site's."
    return Story([found], sections=[Section("Scores", [plot])])


def _as_programs(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns={"lv": "program"})


def _by_interest(shared: Part) -> pd.DataFrame:
    """The named latent variables, the best supported first, and then the others in order."""
    return shared.tables["latent_variables"].sort_values("fdr", kind="stable")


def _findings(shared: Part) -> list[str]:
    summary, named = shared.summary, _by_interest(shared).dropna(subset="name")
    public = f", with {summary['public_samples']:,} public samples" if summary["public_samples"] else ""
    fitted = "One latent variable was" if summary["rank"] == 1 else f"{summary['rank']} latent variables were"
    found = [
        f"{fitted} fitted to {summary['genes']:,} genes in {summary['samples']:,} "
        f"samples of {summary['people']:,} people{public}.",
        f"{len(named) or 'None'} of them could be named after a gene set, at a false discovery rate of "
        f"{NAMING_FDR:.0%}.",
    ]
    if len(named):
        best = (f"{row.lv} matches {row.name} (AUC {row.auc:.2f})" for row in named.head(5).itertuples())
        found.append(f"Best supported: {'; '.join(best)}.")
    return found


def _doubts_of_fit(settings: PathwaysSettings, shared: Part) -> Iterator[str]:
    summary, dead = shared.summary, shared.summary["dead_latent_variables"]
    if summary["stop"] == "iteration limit":
        yield (
            f"The fit reached its iteration limit of {summary['iterations']} before it settled, so the weaker latent "
            "variables may still be moving. A lower rank usually settles sooner."
        )
    if summary["l3_at_grid_end"]:
        with_a_set = shared.tables["gene_sets"]["lv"].nunique() / summary["rank"]
        yield (
            f"The search for L3 reached the end of its grid: {with_a_set:.0%} of the latent variables have a gene "
            f"set, where it aims for {SHARE_WITH_A_SET:.0%}."
        )
    if dead:
        were = "was" if dead == 1 else "were"
        yield f"Of {summary['rank'] + dead} latent variables, {dead} died (shrank to zero) and {were} left out."
    if settings.rank is None and summary["rank"] + dead == MAX_AUTOMATIC_RANK:
        yield f"The automatic rank stopped at its cap of {MAX_AUTOMATIC_RANK}; set `rank` for more."
    if not settings.cross_validate:
        yield "No genes were held out, so the p-values of gene sets, and the names that rest on them, are optimistic."


def _doubts_of_data(settings: PathwaysSettings, shared: Part) -> Iterator[str]:
    summary, reasons = shared.summary, shared.tables["genes_left_out"]["reason"]
    if len(lost := reasons[~reasons.str.contains("max_genes")].value_counts()):
        yield f"Genes were left out: {'; '.join(f'{count:,} as {why}' for why, count in lost.items())}."
    if incomplete := summary["genes_with_missing_values"]:
        yield f"Missing values in {incomplete:,} of the kept genes were set to the pooled mean for the fit."
    if summary["public_samples"]:
        yield (
            "Public samples were standardised together with the sites'. If they come from another platform, some "
            "latent variables describe that difference."
        )
    if settings.phenotype and shared.tables["associations"].empty and not summary["notes"]:
        yield f"{settings.phenotype} was not tested: fewer than two of its levels have {settings.min_donors} people."
    yield from RareGenes(**summary.get("rare_genes", {})).cautions(
        f"min_other_donors = {settings.min_donors}"
    )
    yield from summary["notes"]


def _gene_sets(settings: PathwaysSettings, shared: Part) -> Section:
    links = shared.tables["gene_sets"]
    test = (
        "A fifth of each set was hidden from the fit. AUC says how well a latent variable ranks those genes above "
        "genes outside its sets"
        if settings.cross_validate
        else "AUC says how well a latent variable ranks a set's genes above all others"
    )
    text = (
        f"{test}; 0.5 is chance. A latent variable is named only after a link with FDR below {NAMING_FDR:g}."
    )
    columns = {"lv": "LV", "auc": "AUC", "fdr": "FDR", "site_r2": "site R²", "top_genes": "top genes"}
    shown = _by_interest(shared).head(MOST_ROWS).round({"auc": 2, "site_r2": 2})
    shown = shown[["lv", "name", "auc", "fdr", "site_r2", "top_genes"]].dropna(axis=1, how="all")
    table = Table(shown.rename(columns=columns), "The best supported first. latent_variables.csv has all.")
    return Section("Gene sets", [text, figures.heatmap(links), table] if len(links) else [text, table])


def _top_genes(shared: Part) -> Section:
    return Section("Top genes", [figures.top_genes(shared.tables["loadings"], _by_interest(shared))])


def _convergence(settings: PathwaysSettings, shared: Part) -> Section:
    summary = shared.summary
    rank = summary["rank"] + summary["dead_latent_variables"]
    basis = "the whole gene covariance" if settings.exact else f"the top {rank} principal directions"
    text = (
        f"PLIER was fitted on {basis}, with {summary['gene_sets']:,} gene sets and a rank of {rank} "
        f"({'as the study asks' if settings.rank else 'chosen from the spectrum'}). After {summary['iterations']} "
        f"iterations it {_STOPS[summary['stop']]}. The penalties were L1 = {summary['l1']:.3g}, "
        f"L2 = {summary['l2']:.3g} and L3 = {summary['l3']:.3g}."
    )
    return Section("Convergence", [text, figures.convergence(shared.tables["convergence"])])


def _genes(shared: Part) -> Section:
    summary, left_out = shared.summary, shared.tables["genes_left_out"]
    rows = [
        ("measured at every site", summary["shared_genes"], ""),
        ("in no gene set", summary["shared_genes"] - summary["genes"] - len(left_out), ""),
        *((why, len(genes), ", ".join(genes[:5])) for why, genes in left_out.groupby("reason")["gene"]),
        ("kept", summary["genes"], ""),
    ]
    table = pd.DataFrame(rows, columns=["genes", "number", "such as"]).iloc[:, : 3 if len(left_out) else 2]
    return Section("Genes", [Table(table, "genes_left_out.csv names each set member that was left out.")])
