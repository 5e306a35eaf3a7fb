"""Whether programs predict the phenotype better than the best single cell type, on data that one holds.

Genes, programs, the classifier and the best cell type are all chosen inside each fold, and a person is in one.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from unpooled.analyses import phenotype
from unpooled.analyses.findings import Part
from unpooled.analyses.people import People
from unpooled.analyses.programs.cohort import enough_cells, enough_types
from unpooled.analyses.programs.data import empty
from unpooled.analyses.programs.fit import Fitted, fit_programs
from unpooled.analyses.programs.settings import ProgramSettings
from unpooled.arrays import Floats, Integers, Mask
from unpooled.cores import in_parallel
from unpooled.errors import Refusal, SharedRefusal
from unpooled.progress import working
from unpooled.readers.cells.pseudobulk import Pseudobulk
from unpooled.secure import simulation
from unpooled.secure.consortium import Consortium, Pooled

POOLED, FEDERATED, SINGLE = "programs, pooled", "programs, federated", "best single cell type"
BOOTSTRAPS = 2_000
RIDGE = 1.0


def cross_validate(
    settings: ProgramSettings, data: Pseudobulk, sites: Mapping[str, Pseudobulk], *, folds: int, seed: int
) -> Part:
    """`sites` is `data` as the federated estimator has it."""
    levels, labelled, case = _two_levels(settings, data, folds)
    # A held-out donor has no batch estimate, and a protected phenotype would carry labels into the fit.
    unsupervised = settings.model_copy(update={"phenotype": None, "batch": None})
    rng, people = np.random.default_rng(seed), People(pd.factorize(data.table["person"], sort=True)[0])
    fold = _folds(people, np.where(labelled, case, -1), folds, rng)

    predictions = pd.DataFrame(0.0, range(len(case)), [POOLED, FEDERATED, SINGLE, *settings.cell_types])
    best_types = []
    with working("Cross-validating", folds) as advance:
        for test in (fold == number for number in range(folds)):
            errors = {}
            for method, scores in _scores(unsupervised, data, sites, test).items():
                predicted, errors[method] = _classify(scores, case, labelled & ~test, people)
                predictions.loc[test, method] = predicted[test]
            best_types.append(
                min((name for name in settings.cell_types if name in errors), key=errors.__getitem__)
            )
            predictions.loc[test, SINGLE] = predictions.loc[test, best_types[-1]]
            advance(1)

    # A row per person, or two for one who was sampled at both levels.
    units = predictions[labelled].groupby([people.codes[labelled], case[labelled]]).mean()
    table = _bootstrap(units, rng)
    summary = {
        "phenotype": settings.phenotype,
        "levels": levels,
        "folds": folds,
        "seed": seed,
        "sites": len(sites),
        "best_cell_types": best_types,
        "batch_ignored": settings.batch is not None,
        "methods": table.set_index("method").to_dict("index"),
    }
    return Part(summary, {"utility": table})


def _two_levels(settings: ProgramSettings, data: Pseudobulk, folds: int) -> tuple[dict[str, int], Mask, Mask]:
    """People by level; which donors can be scored and have a level; and which have the second."""
    if settings.phenotype is None:
        raise Refusal("The study has no `phenotype` to predict.", "Name a column with two levels.")
    if folds < 2:
        raise Refusal("Cross-validation needs two folds or more.", "Raise --folds.")
    labels = data.table[settings.phenotype].where(
        enough_types(settings, enough_cells(settings, data, data.genes))
    )
    needed, alone = max(folds, settings.min_donors), Pooled(phenotype.DISCLOSURES)
    found = simulation.run_alone(phenotype.agree_on_phenotype(alone, labels, People.of(data.table), needed))
    if found is None or len(found.levels) != 2:
        raise Refusal(
            f"{settings.phenotype!r} does not have exactly two levels with {needed} people each.",
            "Merge levels with `labels`, or choose two with `rows`, in a mapping; or lower --folds.",
        )
    return found.levels, found.labelled, found.design[:, 1] > 0


def _folds(people: People, level: Integers, folds: int, rng: np.random.Generator) -> Integers:
    """(donors,): people are shuffled within their level, and dealt out in turn."""
    order = np.lexsort([rng.random(len(people)), people.mean(level[:, None].astype(float))[:, 0]])
    return (np.argsort(order) % folds)[people.codes]


def _scores(
    settings: ProgramSettings, data: Pseudobulk, sites: Mapping[str, Pseudobulk], test: Mask
) -> dict[str, Floats]:
    """By method, every donor's scores (donors, rank) from a model that was fitted without the `test` donors."""
    training, new, absent = data.take(~test), data.take(test), data.table["person"][test]
    exact = settings.model_copy(update={"local_rank": None})

    def scores_of(fits: Sequence[Fitted]) -> Floats:
        """Each site has the model, and its own donors' scores. A donor who was left out scores 0."""
        model, scores = fits[0].model, np.zeros((len(test), settings.rank))
        scores[test] = model.score(new.take_cell_types(model.settings.cell_types))[0]
        for fit in fits:
            scores[data.table.index.get_indexer(fit.cohort.table.index)] = fit.scores
        return scores

    def of_one_type(name: str) -> Floats | None:
        single = exact.model_copy(update={"cell_types": (name,), "model": "svd", "gene_rank": None})
        try:
            return scores_of([_fit_alone(single, training.take_cell_types([name]))])
        except SharedRefusal:
            return None  # a type too rare to fit alone is no rival

    present = {name: site.without(absent) for name, site in sites.items()}
    programs = {
        POOLED: scores_of([_fit_alone(exact, training)]),
        FEDERATED: scores_of(_fit_federated(settings, present)),
    }
    singles = zip(settings.cell_types, in_parallel(of_one_type, settings.cell_types), strict=True)
    if not (rivals := {name: scores for name, scores in singles if scores is not None}):
        raise Refusal(f"No cell type alone supports a rank of {settings.rank}.", "Lower `rank`.")
    return programs | rivals


def _fit_alone(settings: ProgramSettings, data: Pseudobulk) -> Fitted:
    return simulation.run_alone(fit_programs(Pooled(settings.disclosures()), settings, data))


def _fit_federated(settings: ProgramSettings, sites: Mapping[str, Pseudobulk]) -> list[Fitted]:
    async def program(consortium: Consortium) -> Fitted:
        return await fit_programs(consortium, settings, sites.get(consortium.me, empty(settings)))

    declared = settings.disclosures()
    roles = simulation.rehearsal_roles(list(sites), {each.operation for each in declared})
    fits = simulation.simulate(program, roles, declared)
    return [fits[name] for name in sites]


def _classify(scores: Floats, case: Mask, train: Mask, people: People) -> tuple[Floats, float]:
    """Every donor's prediction by a ridge discriminant of the training people, and its leave-one-out error."""
    units = People(2 * people.codes[train] + case[train])
    x, y = units.mean(scores[train]), units.mean(case[train, None].astype(float))[:, 0]
    centre, y = x.mean(axis=0), y - y.mean()
    x = x - centre
    solver = np.linalg.solve(x.T @ x + RIDGE * np.eye(x.shape[1]), x.T)
    leverage = np.einsum("ik,ki->i", x, solver) + 1 / len(x)
    error = np.mean(((y - x @ (solver @ y)) / (1 - leverage)) ** 2)
    # Without the intercept, which differs between folds and would bias an AUC over all of them downwards.
    # Rounded, so that donors who score 0 tie, and are not ranked by rounding error.
    return ((scores - centre) @ (solver @ y)).round(9), float(error)


def _bootstrap(units: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Each method's AUC and its gap to the best single type, with 95% intervals from resampling people."""
    person, people = pd.factorize(units.index.get_level_values(0))
    case = units.index.get_level_values(1).to_numpy(bool)
    draws = rng.multinomial(len(people), np.full(len(people), 1 / len(people)), BOOTSTRAPS)
    weights = np.vstack([np.ones(len(people)), draws])[:, person]
    weights = weights[weights[:, case].any(axis=1) & weights[:, ~case].any(axis=1)]
    aucs = {method: weighted_auc(units[method].to_numpy(), case, weights) for method in units}

    def estimate(values: Floats) -> list[float]:
        return [values[0], *np.quantile(values[1:], [0.025, 0.975])]

    rows = [(method, *estimate(auc), *estimate(auc - aucs[SINGLE])) for method, auc in aucs.items()]
    return pd.DataFrame(rows, columns=["method", "auc", "lower", "upper", "gap", "gap_lower", "gap_upper"])


def weighted_auc(predicted: Floats, case: Mask, weights: Floats) -> Floats:
    """The Mann-Whitney AUC under each row of `weights` (draws, units). Ties count a half."""
    order = np.argsort(predicted[~case])
    controls, cases = predicted[~case][order], predicted[case]
    below = np.pad(weights[:, ~case][:, order].cumsum(axis=1), [(0, 0), (1, 0)])
    beaten = below[:, np.searchsorted(controls, cases)] + below[:, np.searchsorted(controls, cases, "right")]
    return (weights[:, case] * beaten).sum(axis=1) / (2 * weights[:, case].sum(axis=1) * below[:, -1])
