"""Gene sets from GMT files."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from unpooled.errors import Refusal, noting, refuse_all
from unpooled.limits import Limit
from unpooled.readers.tables.lines import read_lines

GENE_SETS = Limit("gene sets", 100_000, "Keep the collections that the study needs.")
MEMBERS = Limit("genes in all sets together", 20_000_000, "Keep the collections that the study needs.")


def read_gene_sets(paths: Iterable[Path | str]) -> dict[str, tuple[str, ...]]:
    """Each set's distinct genes, in the files' order. A set may recur only with the same genes."""
    sets: dict[str, tuple[str, ...]] = {}
    problems: list[Refusal] = []
    members = 0
    for path in map(Path, paths):
        with noting(problems):
            for line, name, genes in _sets_in(path):
                if set(sets.setdefault(name, genes)) != set(genes):
                    cause = f"Line {line}: an earlier set is also called {name!r}, and has other genes."
                    problems.append(Refusal(cause, "Rename or remove one.", file=path))
                members += len(genes)
                GENE_SETS.check(len(sets), file=path)
                MEMBERS.check(members, file=path)
    refuse_all(problems)
    return sets


def _sets_in(path: Path) -> Iterator[tuple[int, str, tuple[str, ...]]]:
    found = False
    for number, line in enumerate(read_lines(path), start=1):
        if not line.strip() or line.startswith("#"):
            continue
        name, *rest = (field.strip().strip('"') for field in line.split("\t"))
        # Enrichr writes a weight after each gene: `TP53,1.0`.
        genes = tuple(dict.fromkeys(field.removesuffix(",1.0") for field in rest[1:] if field))
        if not name or not genes:
            raise Refusal(
                f"Line {number} is not a gene set: {line[:60].rstrip()!r}.",
                "Give each line a name, a description (which may be empty) and genes, with tabs between.",
                file=path,
            )
        found = True
        yield number, name, genes
    if not found:
        raise Refusal("The file holds no gene set.", "Check the download.", file=path)
