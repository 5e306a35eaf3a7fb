"""How well each program comes back from three quarters of the people.

Fits to overlapping cohorts leak by difference, so this runs only on data that one holds oneself.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import linalg

from unpooled.analyses.findings import Part
from unpooled.analyses.people import People
from unpooled.analyses.programs.fit import Fitted
from unpooled.analyses.programs.rotation import rotation_of
from unpooled.analyses.programs.settings import ProgramSettings
from unpooled.analyses.programs.split import unfold
from unpooled.arrays import Floats, Integers, Mask
from unpooled.cores import in_parallel

SHARE_KEPT = 0.75


def add_stability(settings: ProgramSettings, parties: Sequence[Fitted], shared: Part) -> Part:
    """`parties` has the lead first."""
    if not settings.resamples or int(SHARE_KEPT * shared.summary["people"]) < settings.rank + 2:
        return shared
    matches = _best_matches(parties[0], *_pool(settings, parties), settings.resamples)
    lower, median, upper = np.quantile(matches, [0.1, 0.5, 0.9], axis=0)
    table = pd.DataFrame({"program": settings.programs, "median": median, "lower": lower, "upper": upper})
    return Part(shared.summary, {**shared.tables, "stability": table})


def _pool(settings: ProgramSettings, parties: Sequence[Fitted]) -> tuple[Floats, People]:
    """The whole tensor, and its people numbered from 0."""
    sites = [party for party in parties if len(party.cohort.table)]
    tensors, people = [site.tensor.values for site in sites], [site.cohort.people for site in sites]
    if settings.split == "cell-types":
        return np.sum(tensors, axis=0), people[0]
    starts = np.cumsum([0, *map(len, people[:-1])])
    codes = [own.codes + start for own, start in zip(people, starts, strict=True)]
    return np.concatenate(tensors), People(np.concatenate(codes))


def _best_matches(lead: Fitted, tensor: Floats, people: People, resamples: int) -> Floats:
    """(resamples, programs): the largest correlation of each program's loadings with those of any in a refit.

    As in scITD, refits start from the finished tensor. Tucker's keep its patterns of genes.
    """
    patterns, reported = lead.programs.patterns, np.vstack(list(lead.model.loadings))
    rows, rank = unfold(tensor if patterns is None else tensor @ patterns), reported.shape[1]
    gram, rng = rows @ rows.T, np.random.default_rng(0)
    # By the strength of their rows, so that the draws do not depend on the order or the sites of people.
    ordered = np.argsort(people.total(gram.diagonal()[:, None])[:, 0])
    draws = [rng.permutation(ordered)[: int(SHARE_KEPT * len(ordered))] for _ in range(resamples)]

    def best_matches(draw: Integers) -> Floats:
        donors = _donor_factors(gram, np.isin(people.codes, draw), rank)
        loadings = (donors.T @ rows).T.reshape(tensor.shape[1], -1, rank)
        loadings = loadings if patterns is None else patterns @ loadings
        refit = np.vstack(list(loadings)) @ rotation_of(loadings, patterns, tolerance=1e-2)
        return np.abs(np.corrcoef(reported.T, refit.T)[:rank, rank:]).max(axis=1)

    return np.array(in_parallel(best_matches, draws))


def _donor_factors(gram: Floats, chosen: Mask, rank: int) -> Floats:
    """(donors, rank): the leading factors of the `chosen` donors about their own mean, and zero for the others."""
    block = gram[np.ix_(chosen, chosen)]
    block = block - block.mean(axis=0) - block.mean(axis=1)[:, None] + block.mean()
    factors = np.zeros((len(gram), rank))
    factors[chosen] = linalg.eigh(block, subset_by_index=(len(block) - rank, len(block) - 1))[1][:, ::-1]
    return factors
