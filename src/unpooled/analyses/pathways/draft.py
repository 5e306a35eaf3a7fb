"""A `[pathways]` table, guessed from one site's expression file and the gene sets beside it."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from unpooled.analyses.drafting import FILL_IN, blank, guess, option
from unpooled.errors import Refusal
from unpooled.readers.expression import WrongScale, read_expression
from unpooled.readers.gene_sets import read_gene_sets
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.source import Source


def draft(source: Source) -> str:
    sets, genes = _gene_sets_beside(source)
    lines = ["[pathways]"]
    if sets:
        lines.append(guess("gene_sets", [sets], "found beside the data; put it beside this file"))
    else:
        lines.append(blank("gene_sets", [f"{FILL_IN}.gmt"], "GMT files, such as MSigDB's, beside this file"))
    if scale := _scale(source, genes):
        lines.append(guess("scale", scale, '"log" or "counts"; the same at every site'))
    else:
        lines.append(blank("scale", "log", "this file holds neither logs nor counts: save it as log2(x + 1)"))
    lines += [
        "",
        option("rank", 20, "latent variables; else chosen from the spectrum"),
        option("max_genes", 5000, "keeps the most variable"),
        option("phenotype", "disease", "a sample column to test each latent variable against"),
        option("person", "patient", "a sample column, if people gave several samples"),
        option("exact", True, "opens the pooled gene covariance to the lead; every site must allow it"),
    ]
    return "\n".join(lines) + "\n"


def _gene_sets_beside(source: Source) -> tuple[str | None, set[str]]:
    """The smallest GMT file in the source's folder, and its genes."""
    if isinstance(source, Path | str):
        files = filter(Path.is_file, Path(source).expanduser().parent.glob("*.gmt"))
        for file in sorted(files, key=lambda file: file.stat().st_size):
            with suppress(Refusal):
                return file.name, set().union(*read_gene_sets([file]).values())
    return None, set()


def _scale(source: Source, genes: Collection[str]) -> str | None:
    for scale in ("log", "counts"):
        with suppress(WrongScale):
            data = read_expression([source], scale=scale, known_genes=genes, mapping=SiteMapping())
            # Estimated counts are mostly whole numbers; FPKM, which no check can tell from them, are not.
            sample = data.values[0][data.values[0] > 0]
            return scale if scale == "log" or (sample % 1 == 0).mean() > 0.2 else None
    return None
