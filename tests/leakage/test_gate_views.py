"""Every message of the gate that each party opens, against the declared disclosures."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from membership import sites_of, study_of
from parties import Views, run, site_names

from unpooled.analyses.people import People
from unpooled.leakage import disclosures, trial
from unpooled.leakage.holding import draws
from unpooled.leakage.subjects import Subjects
from unpooled.secure import simulation
from unpooled.secure.disclosure import Point
from unpooled.secure.roles import Roles
from unpooled.site import rehearsal
from unpooled.site.party import take_part


def recorded(study, sites, lead="lead", **options):
    """Each party's outcome, and its messages in the gate as (disclosure, phase, sender, value)."""
    roles = Roles.fill(
        list(dict.fromkeys([lead, "helper", *sites])), list(sites), study.operations, lead=lead
    )
    nothing, views = study.analysis.empty(study.settings), Views()
    outcomes = simulation.simulate(
        lambda joined: take_part(joined, study, sites.get(joined.me, nothing)),
        *(roles, study.disclosures),
        watcher=views,
        **options,
    )
    messages = {party: [] for party in roles.parties}
    for party, own in messages.items():
        for seen in (seen for seen in views[party] if "publication-" in seen.step):
            name, _, phase = seen.step[seen.step.index("publication-") :].partition(".")
            own.append((name, phase, seen.sender, seen.value))
    return outcomes, messages


@pytest.mark.parametrize(
    ("settings", "lead"), [({"batch": "site"}, "site2"), ({"split": "cell-types"}, "lead")], ids=str
)
def test_a_party_opens_only_what_is_declared_for_it_and_masked_shares(small_panel, settings, lead):
    study = study_of({"max_auc": 0.8}, **settings)
    outcomes, messages = recorded(study, rehearsal.split_evenly(study, small_panel, 3), lead)
    roles = outcomes[lead].consortium.roles
    declared = {each.name: each for each in study.disclosures if each.name.startswith("publication-")}
    assert {name for own in messages.values() for name, *_ in own} == set(declared)

    for party, own in messages.items():
        for name, phase, sender, value in own:
            if phase == "share":
                assert party in roles.committee
                if not isinstance(words := value[1], bytes) and words.size > 200:
                    assert np.unpackbits(words.view(np.uint8)).mean() == pytest.approx(0.5, abs=0.02)
            elif name == "publication-link":
                assert party in (*roles.sites, roles.matcher)
            else:
                assert party == sender or roles.reads(party, declared[name].readers), (party, name, phase)
            if name == "publication-draw":
                assert value.dtype == bool, "it would show who is held out at other shares"


def test_linked_donors_who_were_left_out_of_the_fit_do_not_count_as_members(small_panel):
    n_cells = small_panel.n_cells.copy()
    n_cells[0, ::2] = 0
    study = study_of({"hold_out": 0.4}, split="cell-types", complete_donors=True)
    sites = rehearsal.split_evenly(study, replace(small_panel, n_cells=n_cells), 3)
    found = rehearsal.run_simulated(study, sites)
    complete = (n_cells >= 10).all(axis=0)
    drawn = draws(bytes(32), small_panel.table["person"]) <= 0.4
    assert found.summary["publication"]["held_out"] == (complete & drawn).sum()
    assert found.tables["publication_tests"]["auc"].max() > 0.85


def test_batch_centring_does_not_show_a_few_held_out_people_to_a_large_site(small_panel):
    drawn = draws(bytes(32), small_panel.table["person"]) <= 0.4
    outside = np.zeros(261, int)
    outside[np.flatnonzero(~drawn)[:60]] = np.arange(60) % 2 + 1
    outside[np.flatnonzero(drawn)[0]] = 1
    data = replace(small_panel, table=small_panel.table.assign(site=[f"site{each}" for each in outside]))
    study = study_of({"hold_out": 0.4}, batch="site", phenotype=None)
    _, messages = recorded(study, sites_of(data), allowed=set(Point) - {Point.DOMINANT_SITE})
    seen = {name for name, *_ in messages["site0"]}
    assert "publication-held-out-outside" in seen and "publication-reference" not in seen


def test_the_levels_together_open_fewer_directions_than_the_other_sites_have_people(population, monkeypatch):
    monkeypatch.setattr(trial, "LAXEST", 1.0)
    cohort, study = population[0], study_of({"hold_out": 0.4}, phenotype=None)
    members = np.flatnonzero(draws(bytes(32), cohort.table["person"]) > 0.4)
    few = np.isin(np.arange(261), members[:21])
    outcomes, _ = recorded(study, {"large": cohort.take(~few), "small": cohort.take(few)})
    assert outcomes["large"].consortium.opened["publication-reference"] == 2


@pytest.mark.parametrize(
    ("genes", "others", "earlier", "levels"),
    [(1_000, 9, 0, 1), (1_000, 9, 2, 0), (8, 9, 0, 0), (8, 12, 0, 1)],
)
def test_earlier_directions_and_levels_that_watch_most_genes_use_up_the_other_people(
    genes, others, earlier, levels
):
    rng, members = np.random.default_rng(0), {"site0": 60, "site1": others}
    full = pd.DataFrame(rng.uniform(1, 1.5, (genes, 2)), columns=["P1", "P2"])

    async def program(consortium):
        people = np.arange(members.get(consortium.me, 0) + 40 * consortium.is_site)
        rows = rng.normal(size=(len(people), genes))
        subjects = Subjects(rows, People(people), people < 40, rows[:0], weighted=False)
        return await trial.try_levels(consortium, full, ["P1", "P2"], subjects, 0.65, earlier)

    _, attempts = run(program, site_names(2), disclosures.TRIAL)["lead"]
    assert len(attempts) == levels


def test_linked_donors_without_a_batch_are_not_tested(small_panel):
    ward = np.take(["a", "b", None], np.arange(261) % 3)
    data = replace(small_panel, table=small_panel.table.assign(ward=ward))
    study = study_of({"hold_out": 0.4}, split="cell-types", batch="ward", phenotype=None, min_cells=1)
    found = rehearsal.run_simulated(study, rehearsal.split_evenly(study, data, 3))
    drawn, has_types = draws(bytes(32), data.table["person"]) <= 0.4, (data.n_cells > 0).sum(axis=0) >= 3
    assert found.summary["publication"]["held_out"] == (drawn & has_types & pd.notna(ward)).sum()
