"""The two ways in which sites can hold the donors × cell types × genes tensor.

The analysis is written once. These classes hold the few steps in which the two differ.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unpooled.analyses import phenotype
from unpooled.analyses.dominance import check_dominance
from unpooled.analyses.moments import known_sum
from unpooled.analyses.programs import disclosures as opens
from unpooled.analyses.programs.settings import ProgramSettings
from unpooled.arrays import Floats, Integers, Mask
from unpooled.errors import SharedRefusal
from unpooled.readers.cells.pseudobulk import Pseudobulk
from unpooled.secure.consortium import Consortium, Pooled
from unpooled.secure.disclosure import Disclosure
from unpooled.secure.svd import Decomposition


@dataclass(frozen=True)
class Factors:
    found: Decomposition
    donors: Floats
    """(own donors, rank): this site's rows of the left singular vectors."""


class Split(ABC):
    consortium: Consortium
    per_type: Consortium
    """Those who hold one cell type between them. Steps that take a cell type at a time run among these."""
    speaks: bool
    """Whether this party adds its donors to sums over donors, in which each must count once."""

    def __init__(self, consortium: Consortium, settings: ProgramSettings) -> None:
        self.consortium, self.settings = consortium, settings
        self._known_people = self._all_people = self._directions = 0

    def spoken(self, donors: int) -> Mask:
        return np.full(donors, self.speaks)

    async def check_balance(self, own_people: int, all_people: int) -> None:
        """A site knows its own people's profiles, unless it holds only some of their cell types."""
        self._known_people, self._all_people = own_people * (self.settings.split == "donors"), all_people
        await self._check_directions()

    async def _check_directions(self) -> None:
        people, rank = (self._known_people, self._all_people), self.settings.rank
        await check_dominance(self.consortium, *people, rank, earlier=self._directions)

    @abstractmethod
    async def match(self, data: Pseudobulk, usable: Mask) -> Integers:
        """The rows of `data` that go on, among the `usable`, in the order that the analysis uses."""

    @abstractmethod
    async def presence(self, held: Mask) -> Mask:
        """(types, own donors): what is present at any site, from what is `held` here."""

    @abstractmethod
    async def announce(self, disclosure: Disclosure, values: NDArray[Any]) -> NDArray[Any]:
        """What the lead of `per_type` has worked out for its cell types, as all the readers know it for all."""

    @abstractmethod
    async def gather(self, disclosure: Disclosure, values: Floats) -> Floats:
        """What all of `per_type` know for their cell types, as the lead and all sites know it for all."""

    @abstractmethod
    async def decompose(self, tensor: Floats) -> Factors:
        """The leading factors of `tensor` (own donors, types, columns), unfolded along donors."""

    async def loadings(self, tensor: Floats, factors: Factors) -> Floats:
        """(types, genes, rank): the right singular vectors times their values."""
        return await self.cross(opens.LOADINGS, tensor, factors)

    async def cross(self, disclosure: Disclosure, tensor: Floats, factors: Factors) -> Floats:
        """(types, genes, rank). A site's part is zero for the donors, or cell types, that it does not hold."""
        if self._directions:
            await self._check_directions()
        self._directions += self.settings.rank
        return await known_sum(self.consortium, disclosure, np.tensordot(tensor, factors.donors, (0, 0)))


class ByDonors(Split):
    """Each site holds all cell types of its own donors."""

    def __init__(self, consortium: Consortium, settings: ProgramSettings) -> None:
        super().__init__(consortium, settings)
        self.per_type, self.speaks = consortium, True

    async def match(self, data: Pseudobulk, usable: Mask) -> Integers:
        return np.flatnonzero(usable)

    async def presence(self, held: Mask) -> Mask:
        return held

    async def announce(self, disclosure: Disclosure, values: NDArray[Any]) -> NDArray[Any]:
        told = await self.consortium.decide(disclosure, lambda: values, np.ndarray)
        return np.zeros_like(values) if told is None else told

    async def gather(self, disclosure: Disclosure, values: Floats) -> Floats:
        return values

    async def decompose(self, tensor: Floats) -> Factors:
        rows, rank = unfold(tensor), self.settings.rank
        found = await self.consortium.svd(
            opens.PROGRAMS, rows, rank=rank, local_rank=self.settings.local_rank
        )
        if found.vectors is None or found.values is None:
            found = replace(found, vectors=np.zeros((rows.shape[1], rank)), values=np.ones(rank))
        return Factors(found, rows @ np.asarray(found.vectors) / found.values)

    async def loadings(self, tensor: Floats, factors: Factors) -> Floats:
        return (np.asarray(factors.found.vectors) * factors.found.values).reshape(*tensor.shape[1:], -1)


class ByCellTypes(Split):
    """Each site holds its own cell types of the same donors. Its tensor is zero for the other types."""

    def __init__(self, consortium: Consortium, settings: ProgramSettings) -> None:
        super().__init__(consortium, settings)
        self.per_type = Pooled([*settings.per_type_disclosures(), *phenotype.DISCLOSURES])
        self.speaks = consortium.me == consortium.roles.sites[0]
        self._own_types, self._linked = np.zeros(len(settings.cell_types), bool), 0

    async def match(self, data: Pseudobulk, usable: Mask) -> Integers:
        self._own_types = np.any(data.n_cells, axis=1)
        self._check_claims(await known_sum(self.consortium, opens.CLAIMS, self._own_types, bound=1))
        rows = np.flatnonzero(usable)
        rows = rows[await self.consortium.link(opens.LINK, data.table.index[rows].tolist())]
        first = self.consortium.roles.sites[0]
        self._linked = await self.consortium.decide(opens.LINKED, lambda: len(rows), int, by=first) or 0
        if self._linked < (needed := max(self.settings.min_donors, self.settings.rank + 2)):
            raise SharedRefusal(
                f"Too few donors link: {self._linked} are held by every site, and the study needs {needed}.",
                "Check that the sites use the same donor identifiers, letter for letter.",
            )
        return rows

    def _check_claims(self, claims: Integers) -> None:
        names = np.array(self.settings.cell_types)
        if (claims > 1).any():
            raise SharedRefusal(
                f"More than one site holds the cell type {', '.join(names[claims > 1])}.",
                'Give each cell type to one site, with `rows` in the others\' mappings, or use split = "donors".',
            )
        if not claims.all():
            cause = f"No site holds the cell type {', '.join(names[claims == 0])}."
            raise SharedRefusal(cause, "Remove it from `cell_types`, or add the site that has it.")

    async def presence(self, held: Mask) -> Mask:
        own = held if self.consortium.is_site else np.zeros((len(held), self._linked), bool)
        present = await self.consortium.sum(opens.PRESENCE, own, bound=1)
        return held if present is None else present > 0

    async def announce(self, disclosure: Disclosure, values: NDArray[Any]) -> NDArray[Any]:
        summed = {opens.KEPT_GENES: opens.OWN_GENES, opens.WEIGHTS: opens.OWN_WEIGHTS}[disclosure]
        return (await known_sum(self.consortium, summed, values)).astype(values.dtype)

    async def gather(self, disclosure: Disclosure, values: Floats) -> Floats:
        return await known_sum(self.consortium, disclosure, values, bound=1e15)

    async def decompose(self, tensor: Floats) -> Factors:
        columns, rank = unfold(tensor[:, self._own_types]), self.settings.rank
        found = await self.consortium.svd_by_columns(opens.DONOR_SCORES, columns, rank=rank)
        return Factors(found, np.zeros((0, rank)) if found.vectors is None else found.vectors)


def split_of(consortium: Consortium, settings: ProgramSettings) -> Split:
    return (ByDonors if settings.split == "donors" else ByCellTypes)(consortium, settings)


def unfold(tensor: Floats) -> Floats:
    """(donors, types, genes) to (donors, types × genes), even with no donors."""
    return tensor.reshape(len(tensor), tensor.shape[1] * tensor.shape[2])
