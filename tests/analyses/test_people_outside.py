"""The counts of people outside any one site, against every small way of spreading them over three sites."""

from itertools import product

import numpy as np
import pytest
from parties import Views, run, site_names

from unpooled.analyses import eligibility
from unpooled.analyses.dominance import leaves_few, outside
from unpooled.analyses.eligibility import RareGenes, Seen
from unpooled.errors import SharedRefusal
from unpooled.secure.disclosure import Point

SITES = site_names(3)


def eligible_among(people, min_other_donors=0, **options):
    """The lead's eligibility, for `people` (sites, genes) who have each gene."""

    async def program(consortium):
        own = dict(zip(SITES, people, strict=False)).get(consortium.me, 0 * people[0])
        return await eligibility.eligible_genes(
            consortium, await Seen.overall(consortium, own, 3), 3, min_other_donors
        )

    declared = [eligibility.GENE_COUNTS, *eligibility.disclosures(min_other_donors)]
    return run(program, SITES[: len(people)], declared, **options)["lead"]


def test_a_gene_is_used_only_if_each_site_leaves_enough_others_or_none():
    people = np.array(list(product(range(8), repeat=3))).T
    total, others = people.sum(axis=0), people.sum(axis=0) - people
    safe = ((others == 0) | (others >= 3)).all(axis=0) & (total >= 3)
    found = eligible_among(people, allowed=())
    assert safe[found.genes].all()
    assert found.genes[safe & (total >= 5)].all()
    assert found.rare == RareGenes((total >= 3).sum() - found.genes.sum(), left_out=True)

    assert (eligible_among(people, min_other_donors=3).genes == found.genes).all()
    assert (eligible_among(people).genes == (total >= 3)).all()
    lenient = eligible_among(people, min_other_donors=2)
    assert (others[:, lenient.genes] != 1).all() and (others[:, lenient.genes] == 2).any()


def test_the_point_is_not_raised_where_it_adds_nothing():
    assert eligible_among(np.array([[9, 9], [3, 0], [0, 0]]), allowed=()).rare == RareGenes()
    of_two = eligible_among(np.array([[9], [1]]), allowed=[Point.TWO_SITES])
    assert of_two.genes.all() and of_two.rare == RareGenes()


def test_a_run_in_which_every_gene_is_rare_names_the_point():
    with pytest.raises(SharedRefusal, match="Every gene is rare"):
        eligible_among(np.array([[9], [1], [1]]), allowed=())


def test_the_test_does_not_show_which_genes_a_site_of_one_person_has():
    def learnt(people):
        """All that the lead and the first site are told, besides the pooled counts."""
        eligible_among(np.array(people), allowed=(), watcher=(views := Views()))
        subtotals = [
            seen for seen in views["lead"] if "subtotal" in seen.step and "gene-counts" not in seen.step
        ]
        totals = [
            sum(seen.value for seen in subtotals[first : first + 3]) for first in range(0, len(subtotals), 3)
        ]
        return [
            np.asarray(each).tolist()
            for each in (*totals, *(s.value for s in views["site0"] if "decision" in s.step))
        ]

    assert learnt([[9, 1, 9], [8, 8, 0], [1, 1, 1]]) == learnt([[9, 1, 9], [9, 9, 1], [0, 0, 0]])


@pytest.mark.parametrize(("others", "few"), [(0, False), (1, True), (4, True), (5, False)])
def test_a_group_may_have_nobody_outside_a_site_or_five(others, few):
    people, disclosure = {"site0": 20, "site1": others}, outside("group", "in a group")

    async def program(consortium):
        return await leaves_few(consortium, disclosure, people.get(consortium.me, 0), 20 + others, 5)

    assert set(run(program, SITES, [disclosure], allowed=()).values()) == {few}


def test_sites_are_told_the_count_only_of_genes_that_one_site_alone_has_enough_of():
    eligible_among(np.array([[9, 9, 2], [3, 2, 2], [1, 1, 2]]), watcher=(views := Views()))
    [told] = [seen.value for seen in views["site2"] if "doubtful-genes" in seen.step]
    assert told.tolist() == [[0, 12, 0]]
