import pandas as pd
import pytest
from parties import run
from pathway_cases import split, study_of

import unpooled
from unpooled.analyses.pathways.demo import synthetic_cohort, write_cohort
from unpooled.api.arguments import read
from unpooled.secure.disclosure import Point
from unpooled.site.study import Study


def test_many_samples_do_not_make_up_for_few_people(tmp_path):
    write_cohort(cohort := synthetic_cohort(samples=40, genes=200, sets=4, active=2), tmp_path)
    samples = pd.DataFrame({"sample": cohort.expression.columns, "who": list("abcd") * 10})
    samples.to_csv(tmp_path / "who.csv", index=False)
    study = study_of(tmp_path / "synthetic_sets.gmt", person="who")
    with pytest.raises(unpooled.Refusal, match="fewer than 5 people"):
        unpooled.pooled(study, cohort.expression, mapping={"samples": tmp_path / "who.csv"})


def test_min_other_donors_leaves_out_a_gene_that_one_site_nearly_has_alone(tmp_path):
    write_cohort(cohort := synthetic_cohort(samples=60, genes=200, sets=4, active=2), tmp_path)
    sites = split(cohort.expression, 3)
    sites["site1"].iloc[0, 2:] = sites["site2"].iloc[0] = 0
    for others, kept in ((0, True), (3, False)):
        study = study_of(tmp_path / "synthetic_sets.gmt", min_other_donors=others)
        assert (cohort.expression.index[0] in set(unpooled.simulate(study, sites).loadings["gene"])) == kept


def test_a_rare_gene_is_left_out_unless_every_site_allows_it(tmp_path):
    write_cohort(cohort := synthetic_cohort(samples=60, genes=200, sets=4, active=2), tmp_path)
    gene, files = cohort.expression.index[0], split(cohort.expression, 3)
    files["site1"].iloc[0, 1:] = files["site2"].iloc[0] = 0
    plan = Study.load(study_of(tmp_path / "synthetic_sets.gmt", rank=3))
    sites = {name: read(plan, file, None) for name, file in files.items()}

    def tables(allowed):
        def program(consortium):
            own = sites.get(consortium.me) or plan.analysis.empty(plan.settings)
            return plan.analysis.fit(consortium, plan.settings, own)

        return run(program, sites, plan.disclosures, allowed=allowed)["site0"].shared.tables

    mean = tables([Point.RARE_GENES])["genes"].set_index("gene").loc[gene, "mean"]
    assert 60 * mean - files["site0"].iloc[0].sum() == pytest.approx(files["site1"].iloc[0, 0])
    assert tables(())["genes_left_out"].to_numpy().tolist() == [
        [gene, "seen in too few people outside one site"]
    ]
