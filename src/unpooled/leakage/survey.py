"""`audit`: every view of a study, tested on data that one holds oneself."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from unpooled.analyses.exposure import ModelExposure
from unpooled.analyses.findings import Part
from unpooled.analyses.people import People
from unpooled.arrays import Floats, Mask
from unpooled.errors import Refusal, SharedRefusal
from unpooled.leakage import attack, disclosures, views
from unpooled.leakage.auc import Auc, placement_sums, true_positive_rate
from unpooled.leakage.gate import Plan
from unpooled.leakage.holding import FEWEST, uniform
from unpooled.leakage.levels import LEVELS
from unpooled.leakage.subjects import Subjects
from unpooled.leakage.terms import REHEARSAL, SHARES, Publication
from unpooled.leakage.trial import score_people, try_levels
from unpooled.leakage.verdict import densest_passed, safest, verdict
from unpooled.progress import working
from unpooled.readers.records import Records
from unpooled.secure.consortium import Pooled
from unpooled.secure.simulation import run_alone

FEWEST_TO_AUDIT = 12


@dataclass(frozen=True)
class _Study:
    plan: Plan
    exposure: ModelExposure[Any, Any]
    data: Records
    held_out: Mask
    sites: "pd.Series[int]"
    """By person."""

    def cohorts(self, settings: Any, shared: Part, public: Records | None) -> tuple[views.Cohorts, bool]:
        profiles = self.exposure.profiles(settings, shared, self.data)
        rows, table = profiles.values[profiles.usable], self.data.table[profiles.usable]
        is_member, sites = ~self.held_out[profiles.usable], self.sites[table["person"]].to_numpy()
        people = People.of(table)
        if len(people.take(~is_member)) < 3:
            raise Refusal("Fewer than three of the held-out people can be scored.", "Audit a larger cohort.")
        known = rows[:0] if public is None else self.exposure.profiles(settings, shared, public).values
        cohorts = views.Cohorts(
            rows[is_member], sites[is_member], known, rows, sites, people.codes, is_member
        )
        return cohorts, profiles.weighted


def survey(
    plan: Plan, data: Records, sites: Mapping[str, Records], rehearse: Callable[[Mapping[str, Records]], Part]
) -> Part:
    """`sites` is `data` dealt out, and `rehearse` gives the shared findings of a run on such sites."""
    exposure, settings, terms = plan.analysis.exposure, plan.settings, plan.terms or Publication()
    assert isinstance(exposure, ModelExposure)
    held_out = _held_out(data, terms)
    if exposure.depends_on_sites(settings):
        absent = data.table["person"][held_out]
        shared = rehearse({name: own.without(absent) for name, own in sites.items()})
    else:
        with working("Fitting"):
            shared = _pooled_fit(plan, settings, data.take(~held_out))

    site_of = pd.concat([pd.Series(number, own.table["person"]) for number, own in enumerate(sites.values())])
    study = _Study(plan, exposure, data, held_out, site_of[~site_of.index.duplicated()])
    with working("Testing each view"):
        cohorts, weighted = study.cohorts(settings, shared, exposure.public(settings, shared))
        tests = [*_views(study, settings, shared, cohorts)]
        found, released = _release(study, terms, shared, cohorts, weighted)
        tables = {"audit": pd.concat([*tests, *released], ignore_index=True), **found.tables}
    with working("Refitting with other numbers of samples per gene"):
        if curve := [*_curve(study, shared)]:
            own = _point(tables["audit"].query("view != 'release'"), "as in the study", cohorts)
            tables["samples_per_gene"] = pd.concat([own, *curve], ignore_index=True)
    people = People(cohorts.people)
    sizes = {"members": len(people.take(cohorts.is_member)), "held_out": len(people.take(~cohorts.is_member))}
    return Part({**sizes, **found.summary}, tables)


def _held_out(data: Records, terms: Publication) -> Mask:
    """Those whom a rehearsal of the gate holds out. If that is too few for the gate, a third of everyone."""
    drawn = uniform(REHEARSAL.draw_key, data.table["person"])
    by_person = np.unique(drawn)
    if len(by_person) < FEWEST_TO_AUDIT:
        raise Refusal(
            f"An audit needs {FEWEST_TO_AUDIT} people, and there are {len(by_person)}.", "Add data."
        )
    share = terms.share([(by_person <= share).sum() for share in SHARES])
    if (by_person <= share).sum() >= FEWEST:
        return drawn <= share
    return drawn < by_person[min(len(by_person) // 3, FEWEST - 1)]


def _pooled_fit(plan: Plan, settings: Any, data: Records) -> Part:
    return run_alone(plan.analysis.fit(Pooled(settings.disclosures()), settings, data)).shared


def _views(study: _Study, settings: Any, shared: Part, cohorts: views.Cohorts) -> Iterator[pd.DataFrame]:
    loadings = study.exposure.loadings(settings, shared).to_numpy()
    tests: dict[str, Callable[[], views.Scores]] = {
        "site-subspaces": lambda: views.site_subspaces(cohorts, loadings.shape[1]),
        "donor-gram": lambda: views.donor_gram(cohorts),
        "gene-covariance": lambda: views.gene_covariance(cohorts),
        "result": lambda: views.result(cohorts, loadings),
    }
    for view in (*study.exposure.other_views(settings), "result"):
        yield judged(cohorts, view, tests[view]())


def judged(cohorts: views.Cohorts, view: str, scores: views.Scores) -> pd.DataFrame:
    """A row of `audit.csv` for each test. A person's score is the mean of their samples'."""
    people = People(cohorts.people)
    is_member = people.mean(cohorts.is_member[:, None].astype(float))[:, 0] > 0
    return _table(view, list(scores), people.mean(np.column_stack(list(scores.values()))), is_member)


def _table(view: str, tests: Sequence[str], scores: Floats, is_member: Mask) -> pd.DataFrame:
    found, rate = asdict(Auc.of(placement_sums(scores, is_member))), true_positive_rate(scores, is_member)
    return pd.DataFrame({"view": view, "test": tests, **found, "tpr_at_1_percent_fpr": rate})


def _release(
    study: _Study, terms: Publication, shared: Part, cohorts: views.Cohorts, weighted: bool
) -> tuple[Part, list[pd.DataFrame]]:
    """The gate's own search, with everyone at one site. The view is what passed, or else what came nearest."""
    exposure, settings = study.exposure, study.plan.settings
    subjects = Subjects(cohorts.judged, People(cohorts.people), ~cohorts.is_member, cohorts.public, weighted)
    full, publishable = exposure.loadings(settings, shared), list(exposure.publishable(settings, shared))
    alone = Pooled(disclosures.TRIAL)
    tested, attempts = run_alone(try_levels(alone, full, publishable, subjects, terms.max_auc))
    found = verdict(terms, tested, attempts, exposure.advice(settings, shared))

    if attempts:
        scores = (densest_passed(attempts) or safest(attempts)).scores
    elif publishable:
        sparsest = LEVELS[0].thin(full[publishable].to_numpy(float))
        scores = run_alone(score_people(alone, sparsest, sparsest.values.shape, subjects))
    else:
        return found, []
    return found, [_table("release", attack.TESTS, scores, subjects.is_member)]


def _curve(study: _Study, shared: Part) -> Iterator[pd.DataFrame]:
    for variant in study.exposure.variants(study.plan.settings, shared, study.data.take(~study.held_out)):
        try:
            refit = _pooled_fit(study.plan, variant.settings, variant.fitted)
        except SharedRefusal:
            continue  # too few genes are left for any model, so this point does not exist
        cohorts, _ = study.cohorts(variant.settings, refit, variant.public)
        yield _point(pd.concat(_views(study, variant.settings, refit, cohorts)), variant.change, cohorts)


def _point(tests: pd.DataFrame, change: str, cohorts: views.Cohorts) -> pd.DataFrame:
    samples, genes = len(cohorts.fitted) + len(cohorts.public), cohorts.fitted.shape[1]
    place = pd.DataFrame({"change": change, "samples": samples, "genes": genes}, tests.index)
    return pd.concat([place.assign(samples_per_gene=samples / genes), tests], axis=1)
