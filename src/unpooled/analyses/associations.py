"""What each program's scores follow: the site, one person, or the phenotype. All from sums, and per program.

Sums of scores over everyone are known, so a sum over nearly everyone would give away the rest as a difference.
Two rules here prevent that; they are marked "Few".
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from unpooled.analyses import phenotype as phenotypes
from unpooled.analyses.dominance import ALLOW_IT, leaves_few_scores, outside
from unpooled.analyses.moments import MEMBERS, known_sum, power_sums
from unpooled.analyses.people import MOST_SAMPLES, People
from unpooled.analyses.phenotype import Phenotype
from unpooled.analyses.significance import false_discovery_rates, two_sided_p
from unpooled.arrays import Floats, Integers, Mask
from unpooled.secure.consortium import Consortium
from unpooled.secure.disclosure import Disclosure, Readers

OVERALL, WITHIN_SITES, WITHIN_PEOPLE = SCOPES = "overall", "within sites", "within people"

CENSUS = Disclosure(
    "census",
    "How many samples, people and sites were scored; how many sites have under `min_donors` people, and their "
    "people in all; how many people have several samples or no phenotype.",
    "sum",
    Readers.EVERYONE,
)
SCORE_TOTALS = Disclosure(
    "score-totals", "The mean and variance of the scores on each program or latent variable.", "sum", MEMBERS
)
SITE_VARIANCE = Disclosure(
    "site-variance",
    "For each program or latent variable, the variance between sites as one total, and whether any one person "
    "makes half of all its variance. "
    "With three sites, each can work out from this the mean scores of the other two.",
    "sum",
    MEMBERS,
)
COMPARED = Disclosure(
    "people-compared",
    "For each comparison by phenotype (overall, within sites, within people): how many people are on each side, and "
    "how many people, samples and sites enter it.",
    "sum",
    Readers.EVERYONE,
    times=len(SCOPES),
)
COMPARED_OUTSIDE = outside("compared", "on one side of such a comparison", times=len(SCOPES))
IRREGULAR_OUTSIDE = outside("irregular", "who have several samples or no phenotype")
HISTOGRAM = Disclosure(
    "score-histogram",
    "For a phenotype of two levels: how many people, of both together, fall in each of 16 bands of each "
    "score.",
    "sum",
    MEMBERS,
)
RANKS = Disclosure(
    "score-ranks",
    "The difference between those two levels in mean rank, for each score's AUC.",
    "sum",
    MEMBERS,
)
CROSS_PRODUCTS = Disclosure(
    "associations",
    "If `min_donors` people are on each side: the means, variances and covariances of the phenotype and each "
    "score.",
    "sum",
    MEMBERS,
    times=len(SCOPES),
)

TEST_COLUMNS = ("program", "scope", "term", "effect", "lower", "upper", "p", "fdr", "auc", "people")
BAND_EDGES = special.ndtri(np.linspace(0.001, 0.999, 17))
"""In standard deviations of the scores."""
ONE_PERSON_SHARE = 0.5
SITE_SHARE = 0.5
"""A program follows the site if that explains this share of it, beyond what so many sites explain by chance."""
TOO_FEW = "too few people can be compared."
ONE_SITE = f"one site holds all but a few people on one side, whose scores it could work out. {ALLOW_IT}"
ROUGH_ERRORS = (
    "Standard errors use the variance of all samples, so they differ a little from the pooled ones: one site holds "
    f"all but a few of the people who have several samples or no phenotype. {ALLOW_IT}"
)


def disclosures(with_phenotype: bool) -> tuple[Disclosure, ...]:
    """All that `agree_on_phenotype` and `associate` open."""
    always = (CENSUS, SCORE_TOTALS, SITE_VARIANCE)
    tests = (IRREGULAR_OUTSIDE, COMPARED, COMPARED_OUTSIDE, HISTOGRAM, RANKS, CROSS_PRODUCTS)
    return (*phenotypes.DISCLOSURES, *always, *tests) if with_phenotype else always


@dataclass(frozen=True)
class Associations:
    checks: pd.DataFrame
    """A row per program: `program`, `site_r2` (NaN with one site), `follows_site`, `follows_one_person`."""
    tests: pd.DataFrame
    """`TEST_COLUMNS`: least squares on people, with 95% intervals. `auc` is NaN for a number. It is from ranks
    for the overall test of two levels, and otherwise binormal."""
    notes: list[str]
    """What was withheld, and why."""


@dataclass(frozen=True)
class _Census:
    """Counts at one site or at all. Irregular people have several samples, or no phenotype."""

    samples: int
    people: int
    sites: int
    small_sites: int
    people_at_small_sites: int
    irregular_people: int

    @classmethod
    def of_site(cls, people: People, phenotype: Phenotype | None, min_donors: int) -> Self:
        irregular = people.repeated if phenotype is None else people.repeated | ~phenotype.labelled
        sites, small = int(len(people) > 0), int(0 < len(people) < min_donors)
        return cls(
            len(people.codes), len(people), sites, small, small * len(people), int(people.count(irregular))
        )

    def exposes_small_sites(self, min_donors: int) -> bool:
        """Few: beside one or two large sites, exact site terms could be solved for a tiny site's mean score."""
        beside_large = 0 < self.people_at_small_sites < min_donors and 0 < self.sites - self.small_sites < 3
        return beside_large or (self.small_sites > 0 and 1 < self.sites < 4)


@dataclass(frozen=True)
class _Units:
    """This site's part of one regression."""

    design: Floats
    scores: Floats
    people: People
    strata: int
    """How many means were taken out at this site."""


@dataclass(frozen=True)
class _Spread:
    squares: Floats
    df: int


async def associate(
    consortium: Consortium,
    scores: Floats,
    programs: Sequence[str],
    people: People,
    phenotype: Phenotype | None,
    min_donors: int,
) -> Associations:
    """`scores` is (own samples, programs). The result means nothing at a party that only fills a role."""
    own = _Census.of_site(people, phenotype, min_donors)
    census = _Census(*(await known_sum(consortium, CENSUS, astuple(own), MOST_SAMPLES)).tolist())
    samples, sites, exposed = census.samples, census.sites, census.exposes_small_sites(min_donors)

    total, total_squares = await known_sum(consortium, SCORE_TOTALS, power_sums(scores), bound=1e18)
    scores, squares = scores - total / samples, np.maximum(total_squares - total**2 / samples, 1e-300)

    grain = min_donors * squares / samples if exposed else None
    between, one_person = await _site_variance(consortium, scores, people, squares, grain)
    checks = pd.DataFrame({"program": programs, "site_r2": between / squares if sites > 1 else np.nan})
    checks["follows_site"] = _follows_site(between / squares, census.people, sites)
    checks["follows_one_person"] = one_person
    notes = [
        f"A site has under {min_donors} people, so site R² is coarse and no test is within sites."
    ] * exposed
    if phenotype is None:
        return Associations(checks, pd.DataFrame(columns=TEST_COLUMNS), notes)

    # Few: the variance among labelled people would differ from that among all samples by the irregular alone.
    few_irregular = 0 < census.irregular_people < min_donors
    if not few_irregular and await leaves_few_scores(
        consortium, IRREGULAR_OUTSIDE, own.irregular_people, census.irregular_people, min_donors
    ):
        few_irregular, notes = True, [*notes, ROUGH_ERRORS]
    spreads = {
        OVERALL: _Spread(squares, samples - 1),
        WITHIN_SITES: _Spread(squares - between, samples - sites),
    }

    tests, deviation = [], np.sqrt(squares / samples)
    for scope in SCOPES if sites > 1 and not exposed else (OVERALL, WITHIN_PEOPLE):
        units, spread = (
            _units(scope, phenotype, scores, people),
            spreads.get(scope) if few_irregular else None,
        )
        test = await _test(consortium, units, phenotype, programs, min_donors, scope, spread, deviation)
        if isinstance(test, pd.DataFrame):
            tests.append(test)
        elif scope != WITHIN_PEOPLE or test != TOO_FEW:
            notes.append(f"The phenotype was not tested {scope}: {test}")
    table = pd.concat(tests, ignore_index=True) if tests else pd.DataFrame(columns=TEST_COLUMNS)
    return Associations(checks, table, notes)


async def _site_variance(
    consortium: Consortium, scores: Floats, people: People, squares: Floats, grain: Floats | None
) -> tuple[Floats, Mask]:
    between = scores.sum(axis=0) ** 2 / max(len(scores), 1)
    if grain is not None:
        between = np.round(between / grain) * grain
    one_person = (people.total(scores**2) > ONE_PERSON_SHARE * squares).any(axis=0)
    between, one_person = await known_sum(
        consortium, SITE_VARIANCE, np.stack([between, one_person]), bound=1e18
    )
    return between.clip(0, squares), one_person > 0.5


def _follows_site(r2: Floats, people: int, sites: int) -> Mask:
    if not 1 < sites < people:
        return np.zeros(len(r2), bool)
    adjusted = 1 - (1 - r2) * (people - 1) / (people - sites)
    by_chance = special.betainc((people - sites) / 2, (sites - 1) / 2, 1 - r2)
    return (adjusted >= SITE_SHARE) & (by_chance < 0.01)


def _units(scope: str, phenotype: Phenotype, scores: Floats, people: People) -> _Units:
    """A row per person or, within people, per phenotype that a person had, with the strata's means taken out."""
    width, people = phenotype.design.shape[1], people.take(phenotype.labelled)
    rows = np.hstack([phenotype.design, scores])[phenotype.labelled]
    if scope == WITHIN_PEOPLE:
        states, state = np.unique(
            np.column_stack([people.codes, rows[:, :width]]), axis=0, return_inverse=True
        )
        rows, people = People(state).mean(rows), People(states[:, 0].astype(np.int64))
        rows, people = rows[people.repeated], people.take(people.repeated)
        rows, strata = rows - np.repeat(people.mean(rows), people.samples_each(), axis=0), len(people)
    else:
        rows, people = people.mean(rows), People(np.arange(len(people)))
        strata = int(scope == WITHIN_SITES and len(rows) > 0)
        rows = rows - rows.mean(axis=0) if strata else rows
    return _Units(rows[:, :width], rows[:, width:], people, strata)


def sides(design: Floats, people: People) -> Integers:
    """(2, columns): how many people lie above, and how many below, the mean that was taken out of `design`."""
    return np.stack([people.count(design > 1e-9), people.count(design < -1e-9)])


async def _rank_auc(consortium: Consortium, design: Floats, standard: Floats) -> Floats:
    """(programs,): a half plus the difference of two levels' mean ranks, as shares of all people.

    `design` (own people,) is the centred indicator of one level, and `standard` their standardised scores.
    """
    bands = np.digitize(standard, BAND_EDGES[1:-1])
    own = (bands[..., None] == np.arange(len(BAND_EDGES) - 1)).sum(axis=0)
    below = np.pad(await known_sum(consortium, HISTOGRAM, own, MOST_SAMPLES), ((0, 0), (1, 0))).cumsum(axis=1)
    shares = below / np.maximum(below[:, -1:], 1)
    ranks = [np.interp(scores, BAND_EDGES, share) for scores, share in zip(standard.T, shares, strict=True)]
    sums = await known_sum(consortium, RANKS, np.array([design, *ranks]) @ design)
    return np.clip(0.5 + sums[1:] / max(sums[0], 1e-300), 0, 1)


async def _test(
    consortium: Consortium,
    units: _Units,
    phenotype: Phenotype,
    programs: Sequence[str],
    min_donors: int,
    scope: str,
    spread: _Spread | None,
    deviation: Floats,
) -> pd.DataFrame | str:
    """Regress each program on the phenotype, or say why not. With `spread`, the scores' own squares are not opened."""
    own = np.append([len(units.people), len(units.design), units.strata], sides(units.design, units.people))
    people, rows, strata, *compared = (await known_sum(consortium, COMPARED, own, MOST_SAMPLES)).tolist()
    design, terms = units.design[:, phenotype.contrasts], len(phenotype.terms)
    free = rows - max(strata, 1)
    df = min(free - terms, people - 1)
    if min(compared) < min_donors or df < 1:
        return TOO_FEW
    if await leaves_few_scores(consortium, COMPARED_OUTSIDE, own[3:], compared, min_donors):
        return ONE_SITE

    ranked = scope == OVERALL and len(phenotype.levels) == 2
    rank_auc = await _rank_auc(consortium, design[:, 0], units.scores / deviation) if ranked else None

    both = np.hstack([design, units.scores])
    own = np.vstack([design.T @ both, power_sums(both) * (spread is None)])
    sums = await known_sum(consortium, CROSS_PRODUCTS, own, bound=1e18)
    design_squares, products = sums[:terms, :terms], sums[:terms, terms:]
    total, squares = sums[terms:, terms:]
    spread = spread or _Spread(squares - total**2 / rows, free)
    if np.linalg.matrix_rank(design_squares, rtol=1e-9) < terms:
        return TOO_FEW

    inverse = np.linalg.inv(design_squares)
    effect = inverse @ products
    variance = np.maximum(spread.squares - (effect * products).sum(axis=0), 1e-300) / (spread.df - terms)
    error = np.sqrt(np.outer(inverse.diagonal(), variance))
    margin, p = special.stdtrit(df, 0.975) * error, two_sided_p(effect / error, df)
    auc = special.ndtr(effect / np.sqrt(2 * variance)) if rank_auc is None else rank_auc
    figures = {
        "effect": effect / phenotype.unit,
        "lower": (effect - margin) / phenotype.unit,
        "upper": (effect + margin) / phenotype.unit,
        "p": p,
        "fdr": false_discovery_rates(p),
        "auc": auc if phenotype.levels else np.full_like(p, np.nan),
    }
    labels = {"program": np.repeat(programs, terms), "scope": scope, "term": phenotype.terms * len(programs)}
    return pd.DataFrame(
        labels | {name: value.T.ravel() for name, value in figures.items()} | {"people": people}
    )
