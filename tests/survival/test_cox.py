"""The Cox model across sites: its likelihood, its refusals, and fits that go wrong."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from trials import pooled, study

import unpooled
from unpooled.analyses.survival import cox
from unpooled.analyses.survival.demo import synthetic_patients
from unpooled.analyses.survival.likelihood import Strata
from unpooled.errors import Refusal, SharedRefusal


@pytest.fixture
def data():
    return synthetic_patients(300, np.random.default_rng(0)).assign(ward=np.arange(300) % 3)


def efron(design, entry, time, event, coefficients):
    weight, total = np.exp(design @ coefficients), 0
    for moment in set(time[event]):
        tied, at_risk = event & (time == moment), (entry < moment) & (moment <= time)
        for gone in np.arange(tied.sum()) / tied.sum():
            total -= np.log(weight[at_risk].sum() - gone * weight[tied].sum())
    return total + np.log(weight[event]).sum()


@given(st.integers(0, 10**6), st.lists(st.integers(1, 25), min_size=1, max_size=3), st.sampled_from([0.5, 1]))
def test_the_derivatives_are_those_of_efrons_likelihood(seed, sizes, from_the_start):
    rng, size = np.random.default_rng(seed), sum(sizes)
    time, event = rng.integers(0, 6, size).astype(float), np.append(True, rng.random(size - 1) < 0.7)
    entry = np.where(rng.random(size) < from_the_start, -np.inf, time - rng.integers(1, 4, size))
    rows, at, nudges = (rng.normal(size=(size, 2)), entry, time, event), rng.normal(size=2), 1e-5 * np.eye(2)
    strata = Strata.of(rows[0].T, *rows[1:], np.array(sizes))

    def likelihood(at):
        members = np.split(np.arange(size), np.cumsum(sizes)[:-1])
        return sum(efron(*(each[own] for each in rows), at) for own in members)

    value, gradient, information = strata.derivatives(at)
    assert value == pytest.approx(likelihood(at), abs=1e-9)
    assert gradient == pytest.approx(
        [(likelihood(at + h) - likelihood(at - h)) / 2e-5 for h in nudges], abs=1e-6
    )
    slopes = [(strata.derivatives(at - h)[1] - strata.derivatives(at + h)[1]) / 2e-5 for h in nudges]
    assert information == pytest.approx(np.array(slopes), abs=1e-6)


def test_times_that_differ_by_rounding_are_tied():
    def likelihood(first):
        rows = np.array([[0.0, 1, 3]]), np.full(3, -np.inf), np.array([first, 0.3, 1]), np.ones(3, bool)
        return Strata.of(*rows, np.array([3])).derivatives(np.ones(1))[0]

    assert likelihood(0.1 + 0.2) == pytest.approx(likelihood(0.3)) != likelihood(0.31)


def test_strata_of_any_size_give_the_model_of_as_many_sites(data):
    data["ward"] = np.log2(np.arange(2, 302) ** 2).astype(int)
    model = {"covariates": ["age", "arm"], "levels": {"arm": ["control", "treated"]}, "exact": True}
    together = pooled(data.sample(frac=1, random_state=0), **model, strata="ward").tables["hazard_ratios"]
    apart = unpooled.simulate(study(**model), data=data, split_by="ward").tables["hazard_ratios"]
    pd.testing.assert_frame_equal(together, apart, rtol=1e-8)


@pytest.mark.parametrize(("unit", "origin"), [(1e-4, 0), (1e6, 0), (1, 1e9)])
def test_a_covariates_unit_and_origin_do_not_matter(data, unit, origin):
    plain = pooled(data, covariates=["age"], strata="ward", exact=True).summary["cox"]["terms"][0]
    changed = data.assign(age=data["age"] * unit + origin)
    term = unpooled.simulate(study(covariates=["age"], exact=True), data=changed, split_by="ward").summary[
        "cox"
    ]["terms"][0]
    assert [term["coef"] * unit, term["std_err"] * unit] == pytest.approx(
        [plain["coef"], plain["std_err"]], rel=1e-6
    )


def test_by_default_estimates_are_rounded_to_two_figures_of_their_error(data):
    model = {"covariates": ["age", "stage"], "levels": {"stage": ["I", "II", "III"]}}
    exact, default = (pooled(data, **model, exact=exact).summary["cox"] for exact in (True, False))
    assert "log_likelihood" not in default and default["events"] % 5 == 0
    for fine, coarse, decimals in zip(exact["terms"], default["terms"], [4, 2, 2], strict=True):
        assert [coarse["coef"], coarse["std_err"]] == [
            round(fine["coef"], decimals),
            round(fine["std_err"], decimals),
        ]


def test_a_program_score_from_another_study_is_a_covariate(data, tmp_path):
    data["patient"], sites, mappings = [f"p{number}" for number in range(300)], {}, {}
    for ward, own in data.groupby("ward"):
        scores = pd.DataFrame({"donor": own["patient"], "P1": own["age"] / 100})[::-1]
        scores.to_csv(tmp_path / f"{ward}.csv", index=False)
        sites[f"w{ward}"], mappings[f"w{ward}"] = own, {"scores": str(tmp_path / f"{ward}.csv")}
    result = unpooled.simulate(
        study(covariates=["P1"], patient="patient", exact=True), sites, mappings=mappings
    )
    by_age = pooled(data, covariates=["age"], strata="ward", exact=True)
    assert result.summary["cox"]["terms"][0]["coef"] == pytest.approx(
        100 * by_age.summary["cox"]["terms"][0]["coef"]
    )


def test_a_patient_without_a_covariate_stays_in_the_curve(data):
    data.loc[:9, "age"] = np.nan
    result = pooled(data, covariates=["age"], exact=True)
    assert (result.summary["groups"]["all"]["patients"], result.summary["cox"]["patients"]) == (300, 290)
    assert len(result.sites["pooled"].tables["left_out"]) == 10


def test_too_few_events_for_each_covariate_are_refused(data):
    dead = data[data["status"] == "dead"].query("days < 1825")
    assert pooled(dead[:20], covariates=["age", "ward"], exact=True).summary["cox"]["status"] == "converged"
    with pytest.raises(SharedRefusal, match="too few events"):
        pooled(dead[:19], covariates=["age", "ward"], exact=True)


def test_covariates_that_cannot_be_estimated_are_refused_by_name(data):
    with pytest.raises(SharedRefusal, match="'ward' does not vary within"):
        unpooled.simulate(
            study(covariates=["age", "ward"]), {f"w{ward}": own for ward, own in data.groupby("ward")}
        )
    with pytest.raises(SharedRefusal, match="'age' and 'born' determine"):
        pooled(data.assign(born=2020 - data["age"]), covariates=["age", "ward", "born"])
    with pytest.raises(Refusal, match="'age' spans too wide"):
        pooled(data.assign(age=data["age"] * 1e12), covariates=["age"])


@pytest.mark.parametrize(
    "marker", ["status == 'dead'", "status == 'alive'", "-days", "days < 300 and status == 'dead'"]
)
def test_a_fit_that_separates_says_so_and_gives_no_ratios(data, marker):
    data["marker"] = data.eval(marker).astype(float)
    result = unpooled.simulate(study(covariates=["age", "marker"], exact=True), 3, data=data)
    assert (result.summary["cox"]["status"], result.summary["cox"]["because_of"]) == ("separated", ["marker"])
    assert "hazard_ratios" not in result.tables and "separates" in result.story.distrust[-1]


def test_a_first_step_that_overshoots_is_halved(data):
    data["marker"] = ((data["days"].rank() <= 6) | (data["days"].rank(method="first") == 9)).astype(float)
    fit = pooled(data, covariates=["marker"], exact=True).summary["cox"]
    time = np.minimum(data["days"], 1825).to_numpy()
    rows = (
        data[["marker"]].to_numpy(),
        np.full(300, -1),
        time,
        data.eval("status == 'dead' and days <= 1825").to_numpy(),
    )
    best, *beside = (efron(*rows, [fit["terms"][0]["coef"] + nudge]) for nudge in (0, -1e-3, 1e-3))
    assert best > max(beside)


def test_a_fit_that_runs_out_of_trials_says_so(data, monkeypatch):
    monkeypatch.setattr(cox, "MOST_TRIALS", 2)
    result = pooled(data, covariates=["age"], exact=True)
    assert result.summary["cox"]["terms"] == [] and "did not converge" in result.story.distrust[-1]


@pytest.mark.parametrize("levels", [{}, {"mutation": [0, 1]}, {"mutation": [1, 0]}])
def test_a_ratio_that_would_describe_a_few_people_is_withheld_before_any_likelihood_opens(data, levels):
    data["mutation"] = (data.index < 4).astype(int)
    result = unpooled.simulate(study(covariates=["age", "mutation"], levels=levels), 3, data=data)
    assert result.summary["cox"]["status"] == "withheld" and "mutation" in result.story.distrust[-1]
    assert {each.name: each.times for each in result.run.disclosures}["cox-likelihood"] == 0


def test_a_common_level_is_withheld_if_few_people_contrast_it_within_a_site(data):
    data["scanner"] = np.where((data["ward"] == 0) | (data.index == 1), "new", "old")
    result = pooled(data, covariates=["scanner"], levels={"scanner": ["old", "new"]}, strata="ward")
    assert result.summary["cox"]["status"] == "withheld"


@pytest.mark.parametrize("seed", range(5))
def test_rounded_trials_converge_for_nearly_collinear_terms(seed):
    data = (
        synthetic_patients(300, np.random.default_rng(seed)).eval("square = age ** 2").eval("cube = age ** 3")
    )
    exact, default = (
        pooled(data, covariates=["age", "square", "cube"], exact=exact) for exact in (True, False)
    )
    fine, coarse = exact.tables["hazard_ratios"], default.tables["hazard_ratios"]
    assert ((fine["coef"] - coarse["coef"]).abs() < 0.06 * fine["std_err"]).all()
