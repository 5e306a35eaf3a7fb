"""Help with the rank: the spectrum against one in which genes and cell types vary independently."""

import numpy as np
import pandas as pd
from scipy import special

from unpooled.analyses.moments import known_sum
from unpooled.analyses.programs.disclosures import NULL_SCREE, SCREE, UNEVENNESS
from unpooled.analyses.programs.fit import Fitted
from unpooled.analyses.programs.settings import ProgramSettings
from unpooled.arrays import Floats
from unpooled.cores import in_parallel
from unpooled.secure.consortium import Consortium

SCREE_LENGTH = 20
ENTRIES_PERMUTED = 6_000_000
"""A large matrix needs few permutations, since its null spectrum hardly varies."""


async def scree(consortium: Consortium, settings: ProgramSettings, fitted: Fitted) -> pd.DataFrame:
    """Shares of the variance. Tucker's spectrum is that of the reduced tensor, for which there is no null."""
    census, tensor = fitted.cohort.census, fitted.tensor
    length = min(max(SCREE_LENGTH, 2 * settings.rank), census.donors - 1)
    squares = tensor.squares(census)
    totals = np.maximum(squares.sum(axis=1), 1e-30)

    def leading() -> Floats:
        return np.trim_zeros(np.asarray(fitted.programs.found.spectrum)[:length])

    spectra = {"variance": await consortium.decide(SCREE, leading, np.ndarray, by=consortium.roles.solver)}
    if settings.model == "svd":
        shares = np.einsum("dtg,dtg->dt", tensor.values, tensor.values) / totals
        unevenness = census.donors * await known_sum(consortium, UNEVENNESS, (shares**2).sum(axis=0), bound=2)
        spectra["null"] = await consortium.decide(
            NULL_SCREE, lambda: null_spectrum(squares, unevenness, census.donors)[:length], np.ndarray
        )
    known = {name: pd.Series(values**2) for name, values in spectra.items() if values is not None}
    table = pd.DataFrame(known).dropna() / totals.sum()
    table.insert(0, "component", table.index + 1)
    return table


def null_spectrum(squares: Floats, unevenness: Floats, donors: int) -> Floats:
    """The largest of each singular value over permutations of every column across donors.

    Values cannot move between sites, so normal scores with each column's sum of `squares` (types, genes) stand in
    for it. Donors with few cells are noisier, which a plain permutation would take for programs. So each cell
    type's donors get log-normal variances whose mean square is its `unevenness` (types,), or 1 if all are alike.
    """
    scores = special.ndtri((np.arange(donors) + 0.5) / donors)
    scores /= np.linalg.norm(scores)
    columns = (np.sqrt(squares)[..., None] * scores).astype(np.float32)
    noisiness = np.exp(np.outer(np.sqrt(np.log(np.maximum(unevenness, 1)) * donors), scores))
    noisiness = np.sqrt(noisiness / noisiness.mean(axis=1, keepdims=True), dtype=np.float32)

    def spectrum(rng: np.random.Generator) -> Floats:
        permuted = rng.permuted(columns, axis=2)
        permuted *= rng.permuted(noisiness, axis=1)[:, None]
        flat = permuted.reshape(-1, donors)
        return np.linalg.eigvalsh(flat.T @ flat if donors <= len(flat) else flat @ flat.T)[::-1]

    permutations = np.clip(ENTRIES_PERMUTED // columns.size, 2, 19)
    spectra = in_parallel(spectrum, np.random.default_rng(0).spawn(permutations))
    return np.sqrt(np.max(spectra, axis=0).clip(0), dtype=np.float64)


def suggested_rank(spectrum: Floats, null: Floats) -> int:
    """How many leading values exceed their null."""
    return int(np.cumprod(spectrum > null).sum())
