"""Membership tests on the views that only one who holds all the data can rehearse.

Public data counts as known: it is taken out of a view before any test but the one that says otherwise.

A calibrated test judges each half of the people with the other half as its reference. That half is small, but
shares half the members' noise, and the two effects cancel: it does about as well as an unlimited outside cohort.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from unpooled.arrays import Floats, Integers, Mask
from unpooled.leakage.levels import basis
from unpooled.leakage.reconstruction import TINY, residual, spearman, squares
from unpooled.secure.svd.local import compress

Scores = dict[str, Floats]
"""By test: a score for each judged row."""
NO_RIDGE = 1e-12
"""As a share of a covariance's trace: just enough for it to have an inverse."""
WITHIN_SPAN = 1e-5
"""A row of whose squares a smaller share is left outside a span lies within it, and ties with all that do."""


def leverage(rows: Floats, reference: Floats, ridge: float) -> Floats:
    """y' (Y'Y + r)^-1 y for each y of `rows`, where Y is `reference` and r the share `ridge` of its squares."""
    wide, r = len(reference) < reference.shape[1], ridge * squares(reference).sum() + TINY
    gram = reference @ reference.T if wide else reference.T @ reference
    gram[np.diag_indices_from(gram)] += r
    whitened = solve_triangular(
        np.linalg.cholesky(gram), (rows @ reference.T if wide else rows).T, lower=True
    )
    # For few rows, by Woodbury's identity.
    return np.maximum(squares(rows) - squares(whitened.T), 0) / r if wide else squares(whitened.T)


def span_residual(rows: Floats, reference: Floats, leverages: Floats) -> Floats:
    """The residual test against the span of `reference`. What lies outside it, only the ridge held back."""
    outside = leverages * NO_RIDGE * squares(reference).sum() / (squares(rows) + TINY)
    return -np.maximum(outside, WITHIN_SPAN)


@dataclass(frozen=True)
class Cohorts:
    """Rows in the model's feature space. In an audit the judged members are the fitted; in a control, not."""

    fitted: Floats
    fitted_sites: Integers
    public: Floats
    judged: Floats
    sites: Integers
    people: Integers
    is_member: Mask

    @cached_property
    def leverages(self) -> Floats:
        """Of the judged rows, among the fitted."""
        return leverage(self.judged, self.fitted, NO_RIDGE)

    def calibrated(self, test: Callable[[Floats, Floats], Floats], among: Mask | bool = True) -> Floats:
        """`test(rows, reference)` for each half's judged rows `among` these. The others get 0."""
        first, scores = np.zeros(len(self.judged), bool), np.zeros(len(self.judged))
        for group in (self.is_member, ~self.is_member):
            first[group] = np.unique(self.people[group], return_inverse=True)[1] % 2 == 0
        for half in (first, ~first):
            scores[half & among] = test(self.judged[half & among], self.judged[~half])
        return scores


def result(cohorts: Cohorts, loadings: Floats) -> Scores:
    """The model with its means and scales."""
    axes, mean = basis(loadings), cohorts.fitted.mean(axis=0)

    def by_means(rows: Floats, reference: Floats) -> Floats:
        centre = reference.mean(axis=0)
        shift = mean - centre
        return (rows - centre) @ (shift - axes @ (axes.T @ shift))

    return {**_loadings(cohorts, loadings, cohorts.fitted), "gene-means": cohorts.calibrated(by_means)}


def site_subspaces(cohorts: Cohorts, rank: int) -> Scores:
    """Each site's top directions. A person is tested against those of their own site."""
    scores: Scores = {}
    for site in np.intersect1d(cohorts.fitted_sites, cohorts.sites):
        own, here = cohorts.fitted[cohorts.fitted_sites == site], cohorts.sites == site
        for test, found in _loadings(cohorts, basis(compress(own, rank).T), own, here).items():
            scores.setdefault(test, np.zeros(len(here)))[here] = found - np.median(found)
    return scores


def donor_gram(cohorts: Cohorts) -> Scores:
    """The members' inner products. The loadings of all its eigenvectors span them; its diagonal lists them."""
    own, listed = squares(cohorts.judged), np.sort(squares(cohorts.fitted))
    after = np.clip(np.searchsorted(listed, own), 1, len(listed) - 1)
    gap = np.minimum(abs(listed[after] - own), abs(listed[after - 1] - own))
    return {
        "residual": span_residual(cohorts.judged, cohorts.fitted, cohorts.leverages),
        "diagonal": -np.round(gap / (own + TINY), 9),
    }


def gene_covariance(cohorts: Cohorts) -> Scores:
    """The covariance of all genes, which spans the members, and in whose metric they lie near the centre."""
    rows, distance = cohorts.judged, np.log(cohorts.leverages + TINY)

    def by_reference(judged: Floats, reference: Floats) -> Floats:
        # A small reference has no inverse, so it is shrunk by its own mean eigenvalue.
        return np.log(leverage(judged, reference, 1 / min(reference.shape)) + TINY)

    scores = {
        "residual": span_residual(rows, cohorts.fitted, cohorts.leverages),
        "leverage": -distance,
        "calibrated": cohorts.calibrated(by_reference) - distance,
    }
    if len(cohorts.public):
        diluted = np.vstack([cohorts.fitted, cohorts.public])
        scores["residual-with-public"] = span_residual(rows, diluted, leverage(rows, diluted, NO_RIDGE))
    return scores


def _loadings(cohorts: Cohorts, loadings: Floats, fitted: Floats, among: Mask | bool = True) -> Scores:
    """Scores of the judged rows `among` these, against dense `loadings` (features, components)."""
    chosen = np.broadcast_to(among, len(cohorts.judged))
    rows, axes = cohorts.judged[chosen], basis(loadings)
    along = rows @ axes

    def by_reference(judged: Floats, reference: Floats) -> Floats:
        # Where the loadings differ from what the reference gives, they lean towards the members.
        centre = reference.mean(axis=0)
        judged, reference = judged - centre, reference - centre
        expected, scores = np.linalg.pinv(reference @ axes) @ reference, judged @ axes
        lean = axes - expected.T
        return _along(scores, judged @ lean - scores @ (expected @ lean))

    # Small entries are mostly the members' noise, which needs no reference to be told from the signal.
    size = np.where(loadings == 0, np.nan, np.abs(loadings))
    small = np.where(size <= np.nanmedian(size, axis=0), loadings, 0)
    large_scores = rows @ np.linalg.pinv(loadings - small).T
    return {
        "residual": residual(rows, along),
        "spearman": spearman(rows, along @ axes.T),
        "leverage": leverage(along, fitted @ axes, NO_RIDGE),
        "calibrated": cohorts.calibrated(by_reference, among)[chosen],
        "small-entries": _along(large_scores, rows @ small),
    }


def _along(directions: Floats, vectors: Floats) -> Floats:
    """The length of each vector along its row's direction."""
    return np.vecdot(directions, vectors) / np.sqrt(squares(directions) + TINY)
