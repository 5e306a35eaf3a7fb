"""What leaves the combiner. `release` is a pure function of the pooled table and the study's settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unpooled.analyses.survival import estimators
from unpooled.analyses.survival.estimators import Estimate
from unpooled.analyses.survival.rules import Exact, axis_times, reporting_step, rules_for
from unpooled.analyses.survival.settings import SurvivalSettings
from unpooled.analyses.survival.table import LifeTable
from unpooled.arrays import Floats, Integers

Columns = dict[str, NDArray[Any]]
Figures = dict[str, Any]
"""Named numbers, as `result.json` holds them. One that is undefined or withheld is None."""


@dataclass(frozen=True)
class GroupRelease:
    curve: Columns
    cumulative_hazard: Columns
    incidence: dict[str, Columns]
    """By cause. Empty without competing events, or if one of the causes is too rare."""
    at_risk: Columns
    """At the ticks of the figure's time axis."""
    figures: Figures


@dataclass(frozen=True)
class Release:
    groups: dict[str, GroupRelease]
    withheld: list[str]
    """Groups too small to show. They count in no test, and there is no overall curve to subtract the others from."""
    logrank: Figures | None
    rmst_differences: list[Figures]
    reporting_step: float | None

    def summary(self) -> Figures:
        return {
            "groups": {label: group.figures for label, group in self.groups.items()},
            "withheld_groups": self.withheld,
            "logrank": self.logrank,
            "rmst_differences": self.rmst_differences,
            "reporting_step": self.reporting_step,
        }


def release(table: Integers, settings: SurvivalSettings) -> Release:
    """All that is released of a pooled `table`, which has the shape `settings.layout.shape`."""
    rules = rules_for(settings)
    everyone = settings.layout.life_tables(table)
    shown = {group: life for group, life in everyone.items() if len(rules.curve_times(life))}
    ticks = axis_times(settings, max((rules.curve_times(life)[-1] for life in shown.values()), default=0))
    means = {
        group: estimators.restricted_mean(life, settings.rmst)
        for group, life in shown.items()
        if settings.rmst and rules.rests_on_enough(life, settings.rmst)
    }
    return Release(
        groups={group: _group(life, means.get(group), ticks, rules) for group, life in shown.items()},
        withheld=[group for group in everyone if group not in shown],
        logrank=_log_rank(shown, rules),
        rmst_differences=[
            _difference(group, versus, means[group] - means[versus], rules)
            for versus, group in combinations(means, 2)
        ],
        reporting_step=None if settings.exact else reporting_step(settings),
    )


def defined(**numbers: float) -> Figures:
    return {name: float(value) if np.isfinite(value) else None for name, value in numbers.items()}


def _group(life: LifeTable, mean: Estimate | None, ticks: Floats, rules: Exact) -> GroupRelease:
    times = rules.curve_times(life)
    points = life.last_by(times)
    survival = estimators.kaplan_meier(life, rules.settings.interval)
    hazard, hazard_error = estimators.nelson_aalen(life)
    curve: Columns = {
        "time": times,
        "survival": rules.probabilities(life, survival.estimate[points]),
        "lower": rules.probabilities(life, survival.lower[points]),
        "upper": rules.probabilities(life, survival.upper[points]),
        "at_risk": rules.counts(life.at_risk_at(times)),
    }
    cumulative_hazard: Columns = {"time": times, "cumulative_hazard": rules.hazards(life, hazard[points])}
    if rules.settings.exact:
        curve["events"], curve["censored"] = life.events[points], life.censored[points]
        curve["std_err"], cumulative_hazard["std_err"] = survival.std_err[points], hazard_error[points]

    patients, events = rules.counts(np.array([life.patients, life.events.sum()])).tolist()
    mean = mean or Estimate(np.nan, np.nan)
    figures = {"patients": patients, "events": events} | defined(
        median=rules.median(life, estimators.median(life.times, survival.estimate)),
        median_lower=rules.median(life, estimators.median(life.times, survival.lower)),
        median_upper=rules.median(life, estimators.median(life.times, survival.upper)),
        rmst=rules.duration(mean.value),
        rmst_std_err=rules.statistic(mean.std_err),
        rmst_lower=rules.duration(mean.limits[0]),
        rmst_upper=rules.duration(mean.limits[1]),
    )
    at_ticks = life.at_risk_at(ticks)
    at_ticks[0] = life.at_risk[:2].max()  # Those who enter at time 0 are at risk from just after it.
    at_risk: Columns = {"time": ticks, "at_risk": rules.axis_counts(at_ticks)}
    return GroupRelease(curve, cumulative_hazard, _incidence(life, rules), at_risk, figures)


def _incidence(life: LifeTable, rules: Exact) -> dict[str, Columns]:
    times = rules.incidence_times(life)
    if not rules.settings.competing or not len(times):
        return {}
    points, causes = life.last_by(times), dict[str, Columns]()
    for cause, name in enumerate(rules.settings.causes):
        curve = estimators.aalen_johansen(life, cause, rules.settings.interval)
        causes[name] = {
            "time": times,
            "incidence": rules.probabilities(life, curve.estimate[points]),
            "lower": rules.probabilities(life, curve.lower[points]),
            "upper": rules.probabilities(life, curve.upper[points]),
        }
        if rules.settings.exact:
            causes[name] |= {"events": life.by_cause[cause, points], "std_err": curve.std_err[points]}
    return causes


def _log_rank(groups: Mapping[str, LifeTable], rules: Exact) -> Figures | None:
    settings = rules.settings
    # Competing events may be what let a group's curve through, and the test counts the study's own alone.
    enough = settings.exact or all(life.by_cause[0].sum() >= settings.min_events for life in groups.values())
    test = estimators.log_rank(list(groups.values())) if len(groups) > 1 and enough else None
    if test is None:
        return None
    figures: Figures = {"chisq": rules.statistic(test.chisq), "df": test.df, "p": rules.statistic(test.p)}
    if settings.exact:
        figures["observed"] = dict(zip(groups, test.observed.tolist(), strict=True))
        figures["expected"] = dict(zip(groups, test.expected.tolist(), strict=True))
    return figures


def _difference(group: str, versus: str, difference: Estimate, rules: Exact) -> Figures:
    lower, upper = difference.limits
    return {"group": group, "versus": versus} | defined(
        difference=rules.duration(difference.value),
        lower=rules.duration(lower),
        upper=rules.duration(upper),
        p=rules.statistic(difference.p),
    )
