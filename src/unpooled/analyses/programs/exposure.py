"""What the audit and the release need to know of programs."""

from functools import partial

import numpy as np
import pandas as pd

from unpooled.analyses.association_story import SIGNIFICANT, association_findings, association_section
from unpooled.analyses.exposure import ModelExposure, OtherView, Profiles, two_figures
from unpooled.analyses.findings import Part
from unpooled.analyses.programs import figures
from unpooled.analyses.programs.cohort import enough_types, fewest_types
from unpooled.analyses.programs.disclosures import SWEEP_LOADINGS
from unpooled.analyses.programs.model import Model
from unpooled.analyses.programs.settings import ProgramSettings
from unpooled.analyses.programs.split import unfold
from unpooled.analyses.story import Plot, Section, Story, Table
from unpooled.readers.cells.pseudobulk import Pseudobulk

MOST_DRAWN, GENES_DRAWN, SETS_EACH = 12, 28, 5


def loadings(settings: ProgramSettings, shared: Part) -> pd.DataFrame:
    return shared.tables["loadings"].set_index(["cell_type", "gene"])


def publishable(settings: ProgramSettings, shared: Part) -> list[str]:
    checks = shared.tables["programs"]
    return checks.loc[~checks["follows_one_person"], "program"].tolist()


def profiles(settings: ProgramSettings, shared: Part, data: Pseudobulk) -> Profiles:
    model = Model.restore(settings, shared)
    tensor, held = model.standardise(data)
    batch = np.zeros(len(tensor), np.int64)
    if settings.batch in data.table:
        batch = pd.factorize(data.table[settings.batch])[0]
    if settings.batch:
        # An attacker would correct for the batch too. Members and others are centred alike, or that would tell.
        counted = held & enough_types(settings, held) if settings.split == "donors" else held
        for rows in (batch == number for number in range(batch.max(initial=-1) + 1)):
            present = counted.T[rows, :, None]
            tensor[rows] -= present * (tensor[rows] * present).sum(0) / np.maximum(present.sum(0), 1)
    values = unfold(tensor).compress(model.scaling.weight.ravel() > 0, axis=1)
    return Profiles(values, batch >= 0, weighted=True, blocks=held, fewest_blocks=fewest_types(settings))


def scores(settings: ProgramSettings, shared: Part, data: Pseudobulk) -> pd.DataFrame:
    """Where sites hold cell types, these rest on this site's types alone."""
    found, held = Model.restore(settings, shared).score(data)
    kept = enough_types(settings, held) if settings.split == "donors" else held.any(axis=0)
    return pd.DataFrame(found, data.table.index.rename("donor"), settings.programs)[kept].reset_index()


def depends_on_sites(settings: ProgramSettings) -> bool:
    by_site = settings.local_rank or settings.batch or settings.min_other_donors
    return bool(by_site) or settings.split != "donors"


def other_views(settings: ProgramSettings) -> list[OtherView]:
    return (
        ["site-subspaces", "donor-gram", "gene-covariance"] if settings.split == "donors" else ["donor-gram"]
    )


def advice(settings: ProgramSettings, shared: Part) -> str:
    suggested = shared.summary.get("suggested_rank", settings.rank)
    lower = f"a `rank` of {suggested}, as suggested" if 0 < suggested < settings.rank else "a lower `rank`"
    return f"So may {lower}: a weak program is mostly the noise of those who were fitted."


def candidate(settings: ProgramSettings, shared: Part) -> Part:
    released = shared.tables["loadings"]

    def of_released(name: str) -> pd.DataFrame:
        return shared.tables[name][shared.tables[name]["program"].isin(released.columns)]

    tables = {"loadings": released, "programs": two_figures(of_released("programs")[["program", "variance"]])}
    if settings.phenotype:
        tables["associations"] = two_figures(of_released("associations").drop(columns="people"))
    if settings.gene_sets:
        enriched = of_released("enrichment").query(f"fdr < {SIGNIFICANT}").groupby("program").head(SETS_EACH)
        tables["enrichment"] = two_figures(enriched[["program", "cell_type", "gene_set", "nes", "fdr"]])
    about_sites = of_released("programs").query("follows_site")["program"].tolist()
    return Part({"people": shared.summary["people"], "follow_sites": about_sites}, tables)


def story(settings: ProgramSettings, public: Part) -> Story:
    tables, shares = public.tables, public.tables["programs"].set_index("program")["variance"]
    panels = {
        f"{program}: {share:.1%} of the variance": _strongest(settings, tables["loadings"], str(program))
        for program, share in shares.head(MOST_DRAWN).items()
    }
    plot = Plot(
        "loadings",
        "Each program's strongest genes, as released. White is a loading that was not kept. loadings.csv has all.",
        partial(figures.draw_loadings, panels),
        inches=(figures.WIDTH, len(panels) * figures.panel_inches(len(settings.cell_types))),
        publishable=True,
    )
    found = [
        f"{len(shares)} of {settings.rank} multicellular programs are released. In the full model they explain "
        f"{shares.sum():.0%} of the variance between {public.summary['people']:,} people."
    ]
    sections = [Section("Programs", [plot])]
    if settings.phenotype:
        found += association_findings(tables["associations"], settings.phenotype)
        sections.append(association_section(tables["associations"], settings.phenotype))
    if len(tables.get("enrichment", ())):
        sections.append(
            Section("Gene sets", [Table(tables["enrichment"], "The most enriched sets of each program.")])
        )
    distrust = [
        f"{each} follows the site, and should not be read as biology."
        for each in public.summary["follow_sites"]
    ]
    return Story(found, distrust, sections)


def _strongest(settings: ProgramSettings, released: pd.DataFrame, program: str) -> pd.DataFrame:
    """Cell types by genes."""
    frame = (
        released[released[program] != 0].pivot(index="cell_type", columns="gene", values=program).fillna(0)
    )
    frame = frame[(frame**2).sum().nlargest(GENES_DRAWN).index]
    order = frame.sum().sort_values(ascending=False, kind="stable").index
    return frame[order].reindex(settings.cell_types, fill_value=0)


def methods(settings: ProgramSettings, public: Part) -> str:
    normalised = "the trimmed mean of M-values" if settings.normalise == "tmm" else "library size"
    genes = f"the {settings.genes:,} most overdispersed genes of each cell type"
    fitted = "a singular value decomposition" if settings.model == "svd" else "a Tucker decomposition"
    return (
        f"Multicellular programs were estimated as in scITD [1], with sites holding different "
        f"{settings.split.replace('-', ' ')} [2]. For {public.summary['people']:,} people, counts were summed by "
        f"donor in {len(settings.cell_types)} cell types ({', '.join(settings.cell_types)}), normalised by "
        f"{normalised}{', corrected for batch with ComBat' * bool(settings.batch)}, and centred over all sites. "
        f"From {genes if isinstance(settings.genes, int) else 'a fixed list of genes'}, {settings.rank} programs were "
        f"found by {fitted} on secret shares, and rotated."
    )


EXPOSURE = ModelExposure(
    loadings=loadings,
    publishable=publishable,
    profiles=profiles,
    scores=scores,
    other_views=other_views,
    sites_share_people=lambda settings: settings.split == "cell-types",
    depends_on_sites=depends_on_sites,
    centred_blocks=lambda settings: len(settings.cell_types) if settings.batch else 0,
    earlier_directions=lambda settings, opened: settings.rank * opened.get(SWEEP_LOADINGS.name, 0),
    advice=advice,
    candidate=candidate,
    story=story,
    methods=methods,
    citations=(
        "Mitchel and others. scITD, version 1.0.4. github.com/kharchenkolab/scITD.",
        "Faes, van den Berg and Amir Haeri. arXiv:2606.24938.",
    ),
)
