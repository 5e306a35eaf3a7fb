"""A site's rows in the Cox model, and its parts of the model's sums."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from unpooled.analyses.survival.cohort import covariate_values, followed
from unpooled.analyses.survival.likelihood import Strata
from unpooled.analyses.survival.settings import SurvivalSettings
from unpooled.arrays import Floats, Integers, Mask
from unpooled.readers.clinical import FollowUp


@dataclass(frozen=True)
class Design:
    complete: Mask
    """Which of the site's patients have every covariate."""
    strata: list[Strata]
    support: Integers
    """(1 + 2 * columns, 2): patients and events in all; then, for each of `supported(settings)`, among those
    whose value is unusual in their stratum; and then among those in each level (or all, for a number)."""
    terms: int

    @classmethod
    def of(cls, data: FollowUp, settings: SurvivalSettings) -> Self:
        patients, values = followed(data, settings), covariate_values(data, settings)
        stratum = (
            pd.factorize(data.table[settings.strata])[0]
            if settings.strata
            else np.zeros(len(data.table), int)
        )
        complete = ~np.isnan(values).any(axis=0) & (stratum >= 0)
        columns, is_term = _columns(values, settings)
        event = patients.event == 1

        strata, unusual = [], np.zeros(columns.shape, bool)
        for rows, sizes in _batches(np.flatnonzero(complete), stratum, event):
            own = columns.take(rows, axis=1)
            strata.append(
                Strata.of(own[is_term], patients.entry[rows], patients.time[rows], event[rows], sizes)
            )
            unusual[:, rows] = [_unusual(column, sizes) for column in own]
        within = (columns == 1) | [[level is None] for _, level in supported(settings)]
        behind = np.vstack([complete, unusual, within]) & complete
        support = np.column_stack([behind.sum(axis=1), (behind & event).sum(axis=1)])
        return cls(complete, strata, support, int(is_term.sum()))

    def derivatives(self, coefficients: Floats) -> Floats:
        """Flat: whether the weights overflowed, the log likelihood, its gradient, and the information."""
        flat = np.zeros(2 + self.terms + self.terms**2)
        try:
            for batch in self.strata:
                log_likelihood, gradient, information = batch.derivatives(coefficients)
                flat[1:] += np.concatenate([[log_likelihood], gradient, information.ravel()])
        except OverflowError:
            # The sum is of no use now, but zeros would show the combiner the other sites' part of it.
            flat = self.derivatives(coefficients / 2)
            flat[0] = 1
        return flat


def supported(settings: SurvivalSettings) -> list[tuple[str, str | None]]:
    """Each number and each level, the reference levels included, as (covariate, level)."""
    return [(name, level) for name, levels in settings.covariate_levels.items() for level in levels or [None]]


def _columns(values: Floats, settings: SurvivalSettings) -> tuple[Floats, Mask]:
    """(columns, patients) for each of `supported(settings)`, and which of those are terms of the model."""
    blocks = [
        covariate == np.arange(len(levels))[:, None] if levels else covariate
        for covariate, levels in zip(values, settings.covariate_levels.values(), strict=True)
    ]
    terms = set(settings.terms)
    return np.vstack(blocks, dtype=float), np.array([each in terms for each in supported(settings)])


def _batches(rows: Integers, stratum: Integers, event: Mask) -> Iterator[tuple[Integers, Integers]]:
    """The rows, by stratum, and the sizes of strata with about as many events. Those with none add nothing."""
    rows = rows[np.argsort(stratum[rows], kind="stable")]
    events = np.bincount(stratum[rows], event[rows])[stratum[rows]]
    _, bits = np.frexp(events)
    for length in np.unique(bits[events > 0]):
        batch = rows[bits == length]
        yield batch, np.unique_counts(stratum[batch]).counts


def _unusual(column: Floats, sizes: Integers) -> Mask:
    """Who differs from their stratum's commonest value. A rare mutation's coefficient describes its carriers."""
    starts, stratum = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
    kind, _ = pd.factorize(column + 1j * stratum)
    alike = np.bincount(kind)[kind]
    commonest = np.where(alike == np.maximum.reduceat(alike, starts)[stratum], column, np.inf)
    return column != np.minimum.reduceat(commonest, starts)[stratum]
