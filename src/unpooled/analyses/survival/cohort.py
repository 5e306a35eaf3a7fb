"""A site's patients as the study follows them: from entry to exit, and no further than the horizon."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from unpooled.analyses.survival.settings import SurvivalSettings
from unpooled.analyses.survival.table import Patients
from unpooled.arrays import Floats, Integers
from unpooled.errors import Refusal, refuse_all
from unpooled.readers.clinical import FollowUp, read_follow_up
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.records import leave_out
from unpooled.readers.source import Source, describe

LIKELIHOOD_BOUND = 1e20
"""No entry of a site's Cox Hessian is larger."""


def read(
    sources: Sequence[Source], settings: SurvivalSettings, mapping: SiteMapping, columns: Sequence[str]
) -> FollowUp:
    data = read_follow_up(
        sources,
        time=settings.time,
        unit=settings.unit,
        horizon=settings.horizon,
        event=settings.event,
        event_values=settings.event_values,
        censored_values=settings.censored_values,
        competing=settings.competing,
        group=settings.group,
        groups=settings.groups,
        entry=settings.entry,
        patient=settings.patient,
        covariates=settings.covariate_levels,
        columns=[*columns, *filter(None, [settings.strata])],
        mapping=mapping,
    )
    numbers = [name for name, levels in settings.covariate_levels.items() if levels is None]
    refuse_all(
        Refusal(
            f"The covariate {name!r} spans too wide a range.", "Use a larger unit.", file=describe(sources[0])
        )
        for name in numbers
        if (data.table[name].max() - data.table[name].min()) ** 2 * len(data.table) > LIKELIHOOD_BOUND
    )
    return _entered_in_time(data, settings)


def _entered_in_time(data: FollowUp, settings: SurvivalSettings) -> FollowUp:
    if settings.entry is None:
        return data
    late = (data.table["entry"] >= settings.horizon).to_numpy()
    listed = leave_out(data.table.index[late], "entered at the horizon or later")
    return replace(data.take(~late), left_out=pd.concat([data.left_out, listed], ignore_index=True))


def empty(settings: SurvivalSettings) -> FollowUp:
    return FollowUp.empty(settings.covariate_levels, [settings.strata] if settings.strata else [])


def followed(data: FollowUp, settings: SurvivalSettings) -> Patients:
    table = data.table
    time = table["time"].to_numpy(float)
    return Patients(
        entry=table["entry"].to_numpy(float) if settings.entry else np.full(len(time), -np.inf),
        time=np.minimum(time, settings.horizon),
        event=np.where(settings.layout.grid.covers(time), table["event"].to_numpy(np.int64), 0),
        group=places(table["group"], settings.groups) if settings.group else np.zeros(len(time), np.int64),
    )


def places(column: "pd.Series[str]", labels: Sequence[str]) -> Integers:
    """Each value's place among `labels`, or -1 if it is missing."""
    place = {label: number for number, label in enumerate(labels)}
    return np.array([place.get(value, -1) for value in column.to_numpy(object)], np.int64)


def covariate_values(data: FollowUp, settings: SurvivalSettings) -> Floats:
    """(covariates, patients): a number, or a level's place. NaN is missing."""
    values = np.empty((len(settings.covariates), len(data.table)))
    for column, (name, levels) in zip(values, settings.covariate_levels.items(), strict=True):
        if levels is None:
            column[:] = data.table[name].to_numpy(float)
        else:
            column[:] = places(data.table[name], levels)
            column[column < 0] = np.nan
    return values
