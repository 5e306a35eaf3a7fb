"""Which donors take part, and which cell types each has."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from unpooled.analyses.alignment import Alignment
from unpooled.analyses.dominance import ALLOW_IT, leaves_few, leaves_few_scores
from unpooled.analyses.moments import known_sum
from unpooled.analyses.people import MOST_SAMPLES, People
from unpooled.analyses.programs.disclosures import COHORT, INCOMPLETE_OUTSIDE, TYPES_OUTSIDE
from unpooled.analyses.programs.settings import ProgramSettings
from unpooled.analyses.programs.split import Split
from unpooled.arrays import Integers, Mask
from unpooled.cores import in_parallel
from unpooled.errors import SharedRefusal
from unpooled.readers.cells.pseudobulk import Pseudobulk
from unpooled.readers.records import leave_out

NEARLY_EMPTY = 0.1
"""A cell type that a smaller share of people have would be almost all filled-in means."""


@dataclass(frozen=True)
class Census:
    """Pooled counts, which every party knows."""

    donors: int
    people: int
    incomplete_people: int
    """People with a sample that lacks a cell type."""
    left_out: int
    donors_by_type: Integers
    people_by_type: Integers


@dataclass(frozen=True)
class Cohort:
    """A site's part of the analysis. Arrays are (types, own donors), and `counts` has a last axis of genes."""

    table: pd.DataFrame
    people: People
    genes: pd.Index
    counts: Integers
    """Zero where the cell type is not `held`."""
    held: Mask
    present: Mask
    """Held at this site or, if sites hold cell types, at another."""
    left_out: pd.DataFrame
    census: Census
    few_incomplete: bool
    """Whether too few people lack a cell type, in all or outside one site, for sums of their own scores to open."""

    def people_with_gene(self, donors: Mask | slice = slice(None)) -> Integers:
        """(types, genes): in how many of this site's people, or of these `donors`, each gene was seen."""
        people = self.people.take(donors)
        return np.array([people.count(counts[donors] > 0) for counts in self.counts])


async def select_cohort(
    split: Split, settings: ProgramSettings, data: Pseudobulk, genes: Alignment
) -> Cohort:
    batched = np.ones(len(data.table), bool)
    if settings.batch in data.table:
        batched = data.table[settings.batch].notna().to_numpy()
    rows = await split.match(data, batched)
    held = enough_cells(settings, data, genes.genes)[:, rows]
    present = await split.presence(held)
    kept = enough_types(settings, present)

    names = data.table.index
    lists = [
        leave_out(names[~batched], "no batch"),
        leave_out(names[batched].difference(names[rows]), "not held by every site"),
        leave_out(names[rows[~kept]], too_few_types(settings)),
    ]
    rows, held, present = rows[kept], held[:, kept], present[:, kept]
    for name, lacking in zip(settings.cell_types, ~held & (data.n_cells[:, rows] > 0), strict=True):
        lists.append(leave_out(names[rows[lacking]], f"kept, but too few {name} cells to use that type"))
    counts = _held_counts(data, genes, rows, held)

    table = data.table.iloc[rows]
    people = People.of(table)
    # How many of its donors a site failed to link is that site's own figure.
    considered = len(names) if settings.split == "donors" else len(kept)
    census = await _take_census(split, people, present, left_out=considered - len(rows))
    _check_size(settings, census)
    await split.check_balance(len(people), census.people)
    await _check_types_outside(split, people.count(present.T), census)
    few_incomplete = census.incomplete_people < settings.min_donors or await leaves_few_scores(
        split.per_type,
        INCOMPLETE_OUTSIDE,
        people.count(np.any(~present, axis=0)),
        census.incomplete_people,
        settings.min_donors,
    )
    left_out = pd.concat(lists, ignore_index=True)
    return Cohort(table, people, genes.genes, counts, held, present, left_out, census, few_incomplete)


def _held_counts(data: Pseudobulk, genes: Alignment, rows: Integers, held: Mask) -> Integers:
    """(types, rows, shared genes). Only what is `held` is written, so another site's cell types take no memory."""
    narrow = data.counts.max(initial=0) < 2**31  # which halves the memory, and the time of each later pass
    counts = np.zeros((*held.shape, len(genes.genes)), np.int32 if narrow else np.int64)

    def fill(block: Integers, own: Integers, has: Mask) -> None:
        for place in np.flatnonzero(has):  # a row at a time, which stays in the cache
            block[place] = genes.take(own[rows[place]])

    in_parallel(fill, counts, data.counts, held)
    return counts


def enough_cells(settings: ProgramSettings, data: Pseudobulk, genes: pd.Index) -> Mask:
    """(types, donors): where there are enough cells, and they express any of `genes`."""
    used = data.genes.isin(genes)
    expressed = np.array([((counts > 0) & used).any(axis=1) for counts in data.counts])
    return (data.n_cells >= max(settings.min_cells, 1)) & expressed


def enough_types(settings: ProgramSettings, present: Mask) -> Mask:
    return present.sum(axis=0) >= fewest_types(settings)


def fewest_types(settings: ProgramSettings) -> int:
    """How many cell types a donor must have: all, or half."""
    types = len(settings.cell_types)
    return types if settings.complete_donors else (types + 1) // 2


def too_few_types(settings: ProgramSettings) -> str:
    share = "every cell type" if settings.complete_donors else "half the cell types"
    return f"does not have {max(settings.min_cells, 1)} cells or more of {share}"


async def _take_census(split: Split, people: People, present: Mask, left_out: int) -> Census:
    totals = [present.shape[1], len(people), people.count(np.any(~present, axis=0)), left_out]
    own = np.concatenate([np.array(totals), present.sum(axis=1), people.count(present.T)])
    pooled = await known_sum(split.consortium, COHORT, own * split.speaks, MOST_SAMPLES)
    donors, everyone, incomplete, left_out = pooled[:4].tolist()
    return Census(donors, everyone, incomplete, left_out, *pooled[4:].reshape(2, -1))


def _check_size(settings: ProgramSettings, census: Census) -> None:
    if census.people < settings.min_donors or census.donors < settings.rank + 2:
        raise SharedRefusal(
            f"{census.donors} donors ({census.people} people) remain after {census.left_out} were left out. A rank "
            f"of {settings.rank} needs {settings.rank + 2} donors, and `min_donors` {settings.min_donors} people.",
            f"Lower `rank` or `min_cells`, or remove a rare cell type: a donor who {too_few_types(settings)} is "
            "left out.",
        )
    needed = max(settings.min_donors, 3, int(np.ceil(NEARLY_EMPTY * census.people)))
    if rare := np.array(settings.cell_types)[census.people_by_type < needed].tolist():
        raise SharedRefusal(
            f"The cell type {', '.join(rare)} is nearly empty: fewer than {needed} of the {census.people} people "
            f"have {settings.min_cells} cells of it.",
            "Remove it from `cell_types`, merge it with a related type, or lower `min_cells`.",
        )


async def _check_types_outside(split: Split, own_people: Integers, census: Census) -> None:
    fewest = split.settings.min_donors
    if await leaves_few(split.per_type, TYPES_OUTSIDE, own_people, census.people_by_type, fewest):
        raise SharedRefusal(
            f"One site holds all but fewer than {fewest} of the people who have some cell type. It could subtract "
            "its own, and be left with their profiles.",
            f"Remove the rarest cell type, or lower `min_cells`. {ALLOW_IT}",
        )
