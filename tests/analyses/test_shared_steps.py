import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from parties import Views, run

from unpooled.analyses import alignment, moments
from unpooled.analyses.levels import Search, common_keys
from unpooled.analyses.people import People
from unpooled.errors import Refusal


def align(panels, **options):
    async def program(consortium):
        return await alignment.align_genes(
            consortium, pd.Index(list(panels.get(consortium.me, "")), dtype=object)
        )

    return run(program, panels, alignment.DISCLOSURES, **options)


def test_genes_align_by_name_and_only_one_panel_is_shown():
    views = Views()
    aligned = align({"first": "DCBA", "second": "XABD", "third": "BDYA"}, watcher=views)
    assert all(list(each.genes) == ["A", "B", "D"] for each in aligned.values())
    assert aligned["second"].take(np.array([[0, 1, 2, 3]])).tolist() == [[1, 2, 3]]
    assert aligned["lead"].take(np.zeros((0, 0))).shape == (0, 3)
    lists = [each.value for seen in views.values() for each in seen if isinstance(each.value, list)]
    assert ["A", "B", "C", "D"] in lists
    assert not any(gene in ("X", "Y") for each in lists for gene in each if isinstance(gene, str))


def test_a_site_that_names_genes_otherwise_is_shown_both_kinds():
    with pytest.raises(Refusal, match="look like X, Y, Z; those of 'first' like B, C"):
        align({"first": "ABC", "second": "XYZ"})


def test_moments_are_pooled_for_the_lead_alone_and_a_constant_has_none():
    values = np.random.default_rng(0).normal(5, 2, (30, 3))
    values[:, 2] = 7.3
    held = {"first": values[:1], "second": values[1:]}

    async def program(consortium):
        return await moments.pooled_moments(
            consortium, moments.GENE_TOTALS, moments.power_sums(held.get(consortium.me, values[:0])), 30
        )

    found = run(program, held, [moments.GENE_TOTALS])
    np.testing.assert_allclose(found["lead"].mean, values.mean(axis=0))
    np.testing.assert_allclose(found["lead"].squares, [*30 * values.var(axis=0)[:2], 0])
    assert not found["first"].mean.any()


@settings(max_examples=10)
@given(
    st.lists(
        st.dictionaries(st.sampled_from([0, 1, 1024, 2**20, 2**30 - 1]), st.integers(1, 4)),
        min_size=2,
        max_size=2,
    )
)
def test_common_keys_are_those_that_reach_the_minimum_even_if_they_share_buckets(counts):
    search, held = Search.declare("test", "people", "five"), dict(zip("ab", counts, strict=True))

    async def program(consortium):
        return await common_keys(consortium, search, held.get(consortium.me, {}), 5)

    expected = sorted(key for key, count in counts[0].items() if count + counts[1].get(key, 0) >= 5)
    assert all(found == expected for found in run(program, held, [search.counts, search.buckets]).values())


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans())))
def test_people_are_counted_once(samples):
    codes, holds = np.array(samples, np.int64).reshape(-1, 2).T
    assert People(codes).count(holds > 0) == len({person for person, has in samples if has})
