"""Protecting the phenotype from batch correction, without opening its effect on any gene.

Taking out the batches' means also takes out the part of the phenotype that lies between batches. The part within
them is untouched, and shows how each program follows the phenotype. So the lost part is put back into the scores,
until they follow the phenotype between batches as they do within them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unpooled.analyses.associations import sides
from unpooled.analyses.dominance import ALLOW_IT, leaves_few_scores
from unpooled.analyses.moments import known_sum
from unpooled.analyses.people import People
from unpooled.analyses.phenotype import Phenotype
from unpooled.analyses.programs import disclosures as opens
from unpooled.analyses.programs.batches import Batches
from unpooled.analyses.programs.settings import ProgramSettings
from unpooled.arrays import Floats, Mask
from unpooled.errors import SharedRefusal
from unpooled.secure.consortium import Consortium


@dataclass(frozen=True)
class Protection:
    consortium: Consortium
    settings: ProgramSettings
    labelled: Mask
    units: People
    """Of the labelled donors. A person's samples of one batch and phenotype count as one."""
    within: Floats
    """(own donors, terms): the phenotype less its mean in the donor's batch."""
    between: Floats
    """(own donors, terms): that mean."""

    @classmethod
    async def find(
        cls, batches: Batches, settings: ProgramSettings, people: People, phenotype: Phenotype
    ) -> Self:
        """Refuses, before anything about genes is opened, if batch and phenotype cannot be told apart."""
        consortium, labelled, fewest = batches.consortium, phenotype.labelled, settings.min_donors
        members = batches.members.T
        own = people.count(members & labelled[:, None])[: batches.spanning]
        counts = await known_sum(consortium, opens.BATCH_LABELLED, own)
        if ((counts > 0) & (counts < fewest)).any():
            raise SharedRefusal(
                f"A batch that spans sites has fewer than {fewest} people with a {settings.phenotype!r}.",
                "Merge small batches with `labels` in the mappings, or remove `batch`.",
            )

        states = np.column_stack([people.codes, members, phenotype.design])[labelled]
        units = People(np.unique(states, axis=0, return_inverse=True)[1])
        with_ones = np.column_stack([np.ones(len(members)), phenotype.design])
        sums = units.mean(members[labelled].astype(float)).T @ units.mean(with_ones[labelled])
        sums, _ = await batches.pool(opens.BATCH_PHENOTYPES, sums, np.zeros(sums.shape[1:]))
        between = members @ (sums[:, 1:] / np.maximum(sums[:, :1], 1))
        within = (phenotype.design - between) * labelled[:, None]

        own = sides(within, people)
        compared = await known_sum(consortium, opens.BATCH_SIDES, own)
        if (compared < fewest).any():
            raise _confounded(settings)
        if await leaves_few_scores(consortium, opens.BATCHES_OUTSIDE, own, compared, fewest):
            raise SharedRefusal(
                f"One site holds all but fewer than {fewest} of the people who can be compared within batches.",
                f"Remove `batch` or `phenotype`. {ALLOW_IT}",
            )
        terms = phenotype.contrasts
        return cls(consortium, settings, labelled, units, within[:, terms], between[:, terms])

    async def lost(self, scores: Floats) -> Floats:
        """What the correction took from `scores` (own donors, programs), in the same shape."""
        terms = self.within.shape[1]
        rows = self.units.mean(scores[self.labelled])
        designs = [self.units.mean(part[self.labelled]) for part in (self.within, self.between)]
        own = np.stack([design.T @ np.hstack([design, rows]) for design in designs])
        sums = await known_sum(self.consortium, opens.BATCH_ASSOCIATIONS, own)

        def slope_to_add() -> Floats:
            squares, products = sums[..., :terms], sums[..., terms:]
            if np.linalg.matrix_rank(squares[0], rtol=1e-9) < terms:
                raise _confounded(self.settings)
            # Batches may be alike in some terms, or in all. Nothing was lost in those.
            ridge = 1e-12 * np.trace(squares[0]) * np.eye(terms)
            within, between = np.linalg.solve(squares + ridge, products)
            return np.asarray(within - between)

        slope = await self.consortium.decide(opens.RESTORED, slope_to_add, np.ndarray)
        return np.zeros_like(scores) if slope is None else self.between @ slope


def _confounded(settings: ProgramSettings) -> SharedRefusal:
    return SharedRefusal(
        f"The batch ({settings.batch!r}) and the phenotype ({settings.phenotype!r}) cannot be told apart: too few "
        "people share a batch with people of another phenotype, so correcting the one would remove the other.",
        "Remove `batch`, and read the associations with care.",
    )
