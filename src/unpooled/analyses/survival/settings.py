"""The `[survival]` table of a study file, and what a run with it opens."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from unpooled.analyses.base import Settings
from unpooled.analyses.survival import disclosures
from unpooled.analyses.survival.estimators import Interval
from unpooled.analyses.survival.table import Grid, Layout
from unpooled.readers.labels import Label, fold
from unpooled.readers.mapping import Unit
from unpooled.secure.count import CELLS
from unpooled.secure.disclosure import Disclosure

# A day or finer, and such that whole units and their usual fractions are grid points.
DEFAULT_STEP: dict[Unit, float] = {"days": 1, "weeks": 1 / 14, "months": 1 / 40, "years": 1 / 600}
MOST_GROUPS = 24
MOST_TERMS = 100
EVENT = "event"
"""The name of the study's own event among the causes."""


class SurvivalSettings(Settings):
    MINIMUMS = ("min_events", "min_at_risk")

    time: str
    unit: Unit
    horizon: PositiveFloat
    event: str
    event_values: tuple[Label, ...] = Field(min_length=1)
    censored_values: tuple[Label, ...]
    competing: dict[str, tuple[Label, ...]] = Field(default_factory=dict)
    entry: str | None = None
    patient: str | None = None
    group: str | None = None
    groups: tuple[Label, ...] = Field(default=(), max_length=MOST_GROUPS)
    step: PositiveFloat | None = None
    interval: Interval = "log"
    rmst: PositiveFloat | None = None
    covariates: tuple[str, ...] = ()
    levels: dict[str, tuple[Label, ...]] = Field(default_factory=dict)
    strata: str | None = None
    exact: bool = False
    min_events: PositiveInt = 5
    min_at_risk: PositiveInt = 10

    @property
    def causes(self) -> tuple[str, ...]:
        return EVENT, *self.competing

    @property
    def layout(self) -> Layout:
        grid = Grid(self.step or DEFAULT_STEP[self.unit], self.horizon)
        return Layout(grid, self.groups or ("all",), len(self.causes), self.entry is not None)

    @property
    def covariate_levels(self) -> dict[str, tuple[str, ...] | None]:
        """Each covariate's levels, the reference first, or None if it is a number."""
        return {c: self.levels.get(c, self.groups if c == self.group else None) for c in self.covariates}

    @property
    def terms(self) -> list[tuple[str, str | None]]:
        """The Cox model's columns, as (covariate, level)."""
        return [
            (name, level)
            for name, levels in self.covariate_levels.items()
            for level in (levels[1:] if levels else [None])
        ]

    def disclosures(self) -> tuple[Disclosure, ...]:
        curves = disclosures.EXACT_CURVES if self.exact else disclosures.CURVES
        return disclosures.COUNTS, *(disclosures.COX if self.covariates else ()), curves

    @model_validator(mode="after")
    def _labels_are_distinct(self) -> Self:
        statuses = [self.event_values, self.censored_values, *self.competing.values()]
        _distinct("the status values", (value for values in statuses for value in values))
        _distinct("the causes", self.causes)
        _distinct("`groups`", self.groups)
        _distinct("`covariates`", self.covariates)
        for name, levels in self.levels.items():
            _distinct(f"the levels of {name!r}", levels)
        return self

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if faults := list(self._faults()):
            raise ValueError(". ".join(faults))
        return self

    def _faults(self) -> Iterator[str]:
        per_point = len(self.layout.groups) * (1 + len(self.causes) + (self.entry is not None))
        points, most = self.horizon / self.layout.grid.step, (CELLS.most - 1) // per_point - 2
        if bool(self.group) != bool(self.groups):
            yield "Give `group` and `groups` together: a column, and all of its labels"
        if self.rmst and self.rmst > self.horizon:
            yield "`rmst` is past the `horizon`. Lower it, or lengthen the horizon"
        if points < 1:
            yield "`step` is longer than the `horizon`"
        if points > most:
            yield (
                f"The grid has {points:,.0f} points, and the limit with these groups and events is {most:,}. "
                "Lengthen `step`, or shorten the `horizon`"
            )
        if set(self.levels) - set(self.covariates):
            yield "Each key of `levels` must be listed in `covariates`"
        if any(levels is not None and len(levels) < 2 for levels in self.covariate_levels.values()):
            yield "A covariate with levels needs two or more"
        if self.strata and not self.covariates:
            yield "`strata` is for the Cox model, so it needs `covariates`"
        if len(self.terms) > MOST_TERMS:
            yield f"The Cox model is past the limit of {MOST_TERMS} terms"


def _distinct(what: str, labels: Iterable[str]) -> None:
    if repeated := [label for label, times in Counter(map(fold, labels)).items() if times > 1]:
        raise ValueError(f"{repeated[0]!r} appears twice among {what}")
