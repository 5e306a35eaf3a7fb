import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from program_studies import small_cohort, study

import unpooled
from unpooled.analyses.programs import utility as cross_validation
from unpooled.analyses.programs.utility import FEDERATED, POOLED, SINGLE
from unpooled.errors import Refusal


def utility(data, **options):
    plan = study(rank=6, phenotype="phenotype", person="person")
    return unpooled.utility(plan, data.to_anndata(["person", "phenotype"]), sites=2, folds=3, **options)


def cohort(**options):
    return small_cohort((100, 100), (0.5, 0.5), genes=160, **options).data


def test_a_signal_spread_thinly_across_types_is_a_gain(tmp_path):
    result = utility(cohort(private_noise=3, strengths=0.2, separation=2.5), out=tmp_path / "out")
    methods = json.loads((tmp_path / "out" / "result.json").read_text())["methods"]
    assert methods[POOLED]["gap_lower"] > 0
    assert methods[FEDERATED]["auc"] == pytest.approx(methods[POOLED]["auc"], abs=1e-3)
    assert "phenotype better than" in repr(result)
    assert "better than" in (tmp_path / "out" / "report.html").read_text()


def test_a_signal_in_one_type_is_no_gain():
    result = utility(cohort(strengths=[0, 0, 0, 0.6, 0], separation=1.5))
    assert result.summary["best_cell_types"] == ["Mono"] * 3
    assert result.summary["methods"][SINGLE]["auc"] > 0.8
    assert result.summary["methods"][POOLED]["gap_lower"] <= 0


def test_shuffled_labels_are_not_predicted_even_when_people_repeat():
    # Six copies of each person, and so few people that a copy in another fold would be recognised.
    data, rng = small_cohort((12, 12), (0.5, 0.5), genes=160).data, np.random.default_rng(0)
    rows, aucs = np.repeat(np.arange(24), 6), []
    for _ in range(4):
        table = data.table.assign(phenotype=rng.permutation(data.table["phenotype"])).iloc[rows]
        table = table.set_axis(pd.Index([f"sample{number}" for number in range(len(rows))]))
        result = utility(
            replace(data, table=table, counts=data.counts[:, rows], n_cells=data.n_cells[:, rows])
        )
        aucs.append([result.summary["methods"][method]["auc"] for method in (POOLED, SINGLE)])
    np.testing.assert_allclose(np.mean(aucs, axis=0), 0.5, atol=0.13)


def test_the_phenotype_must_have_two_levels():
    data = small_cohort().data.to_anndata()
    for plan, message in ((study(), "no `phenotype`"), (study(phenotype="site"), "exactly two levels")):
        with pytest.raises(Refusal, match=message):
            unpooled.utility(plan, data)


def test_no_model_is_fitted_on_a_person_whom_it_is_tested_on(monkeypatch):
    fitted, fit = Counter(), cross_validation.fit_programs

    def counting(consortium, settings, data):
        if len(settings.cell_types) > 1:
            fitted.update((consortium.me == "pooled", person) for person in data.table["person"])
        return fit(consortium, settings, data)

    monkeypatch.setattr(cross_validation, "fit_programs", counting)
    utility(small_cohort((20, 20), (0.5, 0.5), genes=160).data)
    assert list(fitted.values()) == [2] * 80, (
        "each of 40 people is in two of three folds, for both estimators"
    )
