"""Every message that each party opens, held against the disclosures and incidentals that a sheet lists."""

import re
from dataclasses import replace

import numpy as np
import pytest
from parties import Views, run
from program_studies import small_cohort, study

from unpooled.analyses.pathways.demo import synthetic_cohort, write_cohort
from unpooled.analyses.programs.data import deal_cell_types
from unpooled.readers.mapping import SiteMapping
from unpooled.secure.roles import Roles
from unpooled.site.study import Study

SITES = ["site1", "site2", "site3"]
PARTIES = ["lead", "seat", "solver", *SITES]
ROLES = {
    "roles apart": Roles.fill(
        PARTIES,
        SITES,
        [],
        lead="lead",
        seats=["seat", "site2", "solver"],
        committee=PARTIES[1:4],
        matcher="seat",
    ),
    "hospitals alone": Roles.fill(SITES, SITES, [], lead="site2"),
}
PROGRAMS = {
    "plain": {},
    "batch, phenotype and person": {"batch": "pool", "phenotype": "phenotype", "person": "person"},
    "tucker": {"model": "tucker", "gene_rank": 5, "sweeps": 2},
    "cell types": {"split": "cell-types", "batch": "pool", "phenotype": "phenotype"},
}
PATHWAYS = {"directions": {}, "exact, public": {"exact": True, "public": "public.csv"}}


def may_read(roles, disclosure, phase, sender):
    """Who may open a message that is not masked. But for the readers, `trust.incidentals` says each in words."""
    readers = roles.named(disclosure.readers)
    return {
        ("decide", "decision"): (*readers, sender),
        ("svd", "values"): readers,
        ("svd", "vectors"): readers,
        ("svd", "size"): [roles.solver],
        ("svd", "spectrum"): [roles.solver],
        ("svd", "layout"): roles.seats,
        ("svd", "scale"): (*roles.sites, roles.solver),
        ("svd", "verdict"): roles.parties,
        ("svd", "rotation"): roles.seats[:2],
        ("link", "list"): roles.sites,
        ("link", "points"): [roles.matcher],
        ("link", "common"): roles.sites,
        ("link", "ranks"): roles.sites,
    }.get((disclosure.operation, phase.partition(".")[0]))


def may_add_up(roles, disclosure, phase):
    """Who may get masked messages that cancel when they are added."""
    readers = roles.named(disclosure.readers)
    return {
        "subtotal": readers,
        "parts": readers,
        "norm.subtotal": [roles.solver],
        "blinded": [roles.solver],
        "table": [roles.matcher],
    }.get(phase, roles.parties)


def is_masked(value):
    """A seed, or words whose top bytes, which hold the number, look uniform. A share of a sum names its format too."""
    if isinstance(value, tuple):
        return re.fullmatch(r"[12] \w+", value[0]) and is_masked(value[1])
    if isinstance(value, bytes):
        return len(value) == 32
    if not (isinstance(value, np.ndarray) and value.dtype == np.uint64):
        return False
    top = (value.ravel() >> np.uint64(56)).astype(int)
    repeats = np.bincount(top).max()
    return repeats < 9 + top.size / 256 + 8 * (top.size / 256) ** 0.5


def assert_views_are_declared(plan, sites, roles):
    async def program(consortium):
        await plan.analysis.fit(
            consortium, plan.settings, sites.get(consortium.me) or plan.analysis.empty(plan.settings)
        )
        return consortium.opened

    opened = run(program, sites, plan.disclosures, roles=roles, watcher=(views := Views()))[roles.lead]
    declared, reached = {each.name: each for each in plan.disclosures}, set()
    for party, seen in ((name, each) for name in views for each in views[name]):
        if seen.step.startswith("begin."):
            continue
        _, name, phase = seen.step.split(".", 2)
        if (allowed := may_read(roles, declared[name], phase, seen.sender)) is None:
            assert is_masked(seen.value), seen.step
            allowed = may_add_up(roles, declared[name], phase)
        assert party in allowed, seen.step
        if phase in ("decision", "subtotal", "vectors", "common"):
            reached.add((name, party))

    # Nor does the sheet name a reader who is sent nothing.
    assert reached >= {(name, party) for name in opened for party in roles.named(declared[name].readers)}
    for party in roles.committee:
        shares = [(seen.step, seen.sender) for seen in views[party] if seen.step.endswith(".share")]
        assert len(shares) == len(set(shares))


@pytest.mark.parametrize("roles", ROLES)
@pytest.mark.parametrize("case", PROGRAMS)
def test_programs(case, roles):
    cohort, plan = small_cohort(), study(**PROGRAMS[case])
    number = np.arange(60)
    table = cohort.data.table.assign(pool=(number % 2).astype(str), person=(number // 2).astype(str))
    cohort = replace(cohort, data=replace(cohort.data, table=table))
    assert_views_are_declared(
        plan, deal_cell_types(plan.settings, cohort.data, 3) or cohort.sites(), ROLES[roles]
    )


@pytest.mark.parametrize("roles", ROLES)
@pytest.mark.parametrize("case", PATHWAYS)
def test_pathways(case, roles, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cohort(cohort := synthetic_cohort(samples=60, genes=120, sets=4, active=2), tmp_path)
    cohort.expression.add_prefix("public").to_csv("public.csv")
    settings = {"gene_sets": ["synthetic_sets.gmt"], "rank": 3, **PATHWAYS[case]}
    plan = Study.load({"name": "test", "pathways": settings})
    sites = {
        site: plan.analysis.read([cohort.expression.iloc[:, number::3]], plan.settings, SiteMapping(), [])
        for number, site in enumerate(SITES)
    }
    assert_views_are_declared(plan, sites, ROLES[roles])
