"""Associations from sums, against regressions on the pooled rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parties import Views, run
from scipy import stats
from sklearn.metrics import roc_auc_score

from unpooled.analyses import associations
from unpooled.analyses.people import People
from unpooled.analyses.phenotype import agree_on_phenotype
from unpooled.analyses.significance import false_discovery_rates
from unpooled.network import codec
from unpooled.secure.disclosure import Point


def cohort(labels, sites=3, person=None, seed=0):
    number, rng = len(labels), np.random.default_rng(seed)
    table = pd.DataFrame(
        {"label": pd.Series(labels, dtype=object), "A": rng.normal(size=number), "B": rng.normal(size=number)}
    )
    table["person"] = np.arange(number) if person is None else person
    table["site"] = [f"site{each}" for each in (table["person"] % sites if np.isscalar(sites) else sites)]
    table["A"] += pd.factorize(table["site"])[0]
    return table


def federate(table, **options):
    """The lead's phenotype and associations, and every total that it was given."""

    async def program(consortium):
        own, totals, add = table[table["site"] == consortium.me], {}, consortium.sum

        async def recording(disclosure, *arguments, **options):
            totals.setdefault(disclosure.name, []).append(await add(disclosure, *arguments, **options))
            return totals[disclosure.name][-1]

        consortium.sum = recording
        people = People.of(own)
        phenotype = await agree_on_phenotype(consortium, own["label"], people, 5)
        found = await associations.associate(
            consortium, own[["A", "B"]].to_numpy(), ["A", "B"], people, phenotype, 5
        )
        return phenotype, found, totals

    return run(program, sorted(set(table["site"])), associations.disclosures(True), **options)["lead"]


def assert_is_least_squares(tests, scope, term, score, column, *others):
    design = np.column_stack([column, *others]).astype(float)
    effects, (squares,), *_ = np.linalg.lstsq(design, score)
    df = len(design) - design.shape[1]
    error = np.sqrt(squares / df * np.linalg.inv(design.T @ design)[0, 0])
    expected = [
        effects[0],
        *stats.t.interval(0.95, df, effects[0], error),
        2 * stats.t.sf(abs(effects[0]) / error, df),
    ]
    row = tests.set_index(["program", "scope", "term"]).loc["A", scope, term]
    np.testing.assert_allclose(row[["effect", "lower", "upper", "p"]].astype(float), expected, rtol=1e-7)


def test_levels_overall_and_within_sites():
    table = cohort(["severe"] * 14 + ["Healthy"] * 20 + ["mild"] * 16 + [None] * 4 + ["rare"] * 3)
    phenotype, found, _ = federate(table)
    assert list(phenotype.levels.items()) == [("Healthy", 20), ("mild", 16), ("severe", 14)]
    kept = table[:50]
    levels, sites = [kept["label"] == "severe", kept["label"] == "mild"], pd.get_dummies(kept["site"])
    assert_is_least_squares(found.tests, "overall", "severe vs Healthy", kept["A"], *levels, np.ones(50))
    assert_is_least_squares(found.tests, "within sites", "severe vs Healthy", kept["A"], *levels, sites)
    between = table.groupby("site")["A"].transform("mean").var()
    assert found.checks["site_r2"][0] == pytest.approx(between / table["A"].var())


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_numbers_of_any_size(unit):
    ages = np.random.default_rng(1).uniform(20, 80, 40) * unit
    table = cohort([*map(str, ages), *["unknown"] * 5])
    _, found, totals = federate(table)
    scaled = found.tests.assign(**{name: found.tests[name] * unit for name in ("effect", "lower", "upper")})
    assert_is_least_squares(scaled, "overall", "per unit", table["A"][:40], ages / unit, np.ones(40))
    assert found.tests["auc"].isna().all()
    assert "phenotype-buckets" not in totals


def test_two_numbers_are_levels_and_three_are_a_scale():
    assert federate(cohort(["0", "1"] * 12))[0].levels == {"0": 12, "1": 12}
    assert federate(cohort(["1", "2", "3"] * 8))[0].levels == {}  # each site has one of them


def test_spellings_are_one_level_and_no_site_shows_its_own():
    labels = ["Long COVID"] * 8 + ["long covid"] * 3 + ["Größe €"] * 9 + ["a rare disease"] * 4
    views = Views()
    phenotype, _, _ = federate(cohort(labels, sites=np.repeat([0, 1, 2, 1], [8, 3, 9, 4])), watcher=views)
    assert phenotype.levels == {"Grösse €": 9, "Long COVID": 11}
    received = b"".join(
        bytes(piece) for seen in views.values() for each in seen for piece in codec.encode(each.value)
    )
    assert b"rare" not in received
    assert b"COVID" not in received


def test_people_count_once():
    person = np.repeat(np.arange(24), np.arange(24) % 3 + 1)
    table = cohort(np.where(person % 2, "case", "control"), person=person)
    tests = federate(table)[1].tests
    means = table.groupby("person")["A"].mean()
    assert_is_least_squares(tests, "overall", "case vs control", means, means.index % 2, np.ones(24))
    assert set(tests["people"]) == {24}


def test_a_level_of_many_samples_from_few_people_is_not_opened():
    person = np.r_[np.arange(20), np.repeat(np.arange(20, 24), 5)]
    phenotype, found, totals = federate(cohort(np.where(person < 20, "control", "case"), person=person))
    assert phenotype is None
    assert found.tests.empty
    assert "associations" not in totals


def test_before_and_after_is_a_paired_test():
    table = cohort(["pre", "post"] * 15, person=np.arange(30) // 2)
    row = federate(table)[1].tests.query("program == 'A'").squeeze()
    assert row["scope"] == "within people"
    assert row["p"] == pytest.approx(stats.ttest_rel(table["A"][::2], table["A"][1::2]).pvalue)


def test_one_unlabelled_persons_score_cannot_be_had_as_a_difference():
    table = cohort(["case", "control"] * 15 + [None], sites=2 + np.arange(31) // 11)
    _, found, totals = federate(table)
    for sums in totals["associations"]:
        assert not sums[-2:].any()  # neither the sum nor the squares of the labelled people's scores
    effect = table.groupby("label")["A"].mean().diff().iloc[-1]
    assert found.tests["effect"][0] == pytest.approx(-effect)
    assert np.log(found.tests["p"][0]) == pytest.approx(
        np.log(stats.ttest_ind(table["A"][:30:2], table["A"][1::2]).pvalue), abs=0.2
    )


def test_nor_by_a_site_that_has_all_the_other_unlabelled_people():
    table = cohort(["case", "control"] * 18 + [None] * 5, sites=np.r_[np.arange(36) // 12, 0, 0, 0, 0, 1])
    _, found, totals = federate(table, allowed=())
    assert [sums[-2:].any() for sums in totals["associations"]] == [False, False]
    assert "--allow dominant-site" in found.notes[0]
    assert federate(table)[2]["associations"][0][-2:].any()


def test_within_sites_needs_enough_people_at_sites_with_both_levels():
    table = cohort(["case"] * 12 + ["control"] * 20, sites=np.repeat([0, 1, 2], [10, 12, 10]))
    _, found, totals = federate(table)
    assert set(found.tests["scope"]) == {"overall"}
    assert len(totals["associations"]) == 1
    assert "not tested within sites" in found.notes[0]


def test_a_site_cannot_subtract_its_cases_and_be_left_with_one():
    table = cohort(["case"] * 9 + ["control"] * 30, sites=np.repeat([0, 1, 0, 1, 2], [8, 1, 10, 10, 10]))
    _, found, totals = federate(table, allowed=())
    assert "associations" not in totals
    assert "--allow dominant-site" in found.notes[0]
    assert len(federate(table, allowed=[Point.DOMINANT_SITE])[1].tests) == 4


def test_the_auc_of_skewed_scores_is_that_of_their_ranks():
    table = cohort(["case", "control"] * 45)
    table["B"] = np.exp(1.2 * (table["B"] + 1.2 * (table["label"] == "case")))
    row = federate(table)[1].tests.query("program == 'B' and scope == 'overall'").squeeze()
    assert row["auc"] == pytest.approx(roc_auc_score(table["label"] == "case", table["B"]), abs=0.02)


@pytest.mark.parametrize("sizes", [[39, 1], [35, 4, 1]])
def test_a_site_of_one_donor_cannot_be_solved_for(sizes):
    table = cohort(["case", "control"] * 20, sites=np.repeat(range(len(sizes)), sizes))
    _, found, totals = federate(table)
    grains = totals["site-variance"][0][0] / (5 * table[["A", "B"]].var(ddof=0))
    np.testing.assert_allclose(grains, grains.round(), atol=1e-9)
    assert set(found.tests["scope"]) == {"overall"}


@given(st.lists(st.floats(0, 1), min_size=1))
def test_false_discovery_rates_are_scipys(p):
    np.testing.assert_allclose(false_discovery_rates(p), stats.false_discovery_control(p), atol=1e-15)
