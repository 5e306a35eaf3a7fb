"""What a survival report says."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from unpooled.analyses.findings import Part
from unpooled.analyses.story import Plot, Section, Story, Table
from unpooled.analyses.survival import plots
from unpooled.analyses.survival.cox import ratio_figures, term_name
from unpooled.analyses.survival.plots import group_name, number, p_value
from unpooled.analyses.survival.settings import SurvivalSettings

FEW_POINTS = 5
Block = str | Plot | Table


def story(settings: SurvivalSettings, shared: Part) -> Story:
    sections = {
        "Survival": _survival(settings, shared),
        "Competing events": _incidence(settings, shared),
        "Hazard ratios": _hazard_ratios(settings, shared),
        "What these figures rest on": _basis(settings, shared.summary),
    }
    return Story(
        found=list(_found(settings, shared.summary)),
        distrust=[*_curve_doubts(settings, shared), *_cox_doubts(settings, shared.summary["cox"])],
        sections=[Section(title, shown) for title, blocks in sections.items() if (shown := list(blocks))],
    )


def _interval(value: float | None, lower: float | None, upper: float | None) -> str:
    if value is None:
        return "–"
    limits = ["–" if limit is None else number(limit) for limit in (lower, upper)]
    return f"{number(value)} ({limits[0]} to {limits[1]})"


def _ratio(term: Mapping[str, Any]) -> str:
    figures = ratio_figures(term["std_err"])
    ratio, lower, upper = (
        "∞" if term[key] is None else f"{term[key]:#.{figures}g}".rstrip(".")
        for key in ("hazard_ratio", "lower", "upper")
    )
    return f"{ratio} ({lower} to {upper})"


def _found(settings: SurvivalSettings, summary: Mapping[str, Any]) -> Iterator[str]:
    about, unit = "" if settings.exact else "about ", settings.unit
    free = "time to any event" if settings.competing else "survival"
    for label, group in summary["groups"].items():
        median = f"median {free} {about}{number(group['median'] or 0)} {unit}"
        if group["median"] is None:
            median = "median not reached" + ("" if settings.exact else " while enough were at risk")
        size = f"{about}{_so_many(group['patients'], 'patients')} and {_so_many(group['events'], 'events')}"
        yield f"{group_name(settings, label)}: {size}; {median}."
    if test := summary["logrank"]:
        verdict = "The groups differ" if test["p"] < 0.05 else "No clear difference between the groups"
        subject = " in the hazard of the study's event" if settings.competing else ""
        yield f"{verdict}{subject} (log-rank χ² = {number(test['chisq'])} on {test['df']} df, {p_value(test['p'])})."
    for term in summary["cox"]["terms"] if summary["cox"] else ():
        if term["p"] < 0.05:
            reference = (settings.covariate_levels[term["covariate"]] or [None])[0]
            contrast = "per unit" if reference is None else f"against {reference}"
            name = term_name(term["covariate"], term["level"])
            yield f"{name}: hazard ratio {_ratio(term)} {contrast}, {p_value(term['p'])}."


def _curve_doubts(settings: SurvivalSettings, shared: Part) -> Iterator[str]:
    summary, times = shared.summary, shared.tables["curve"].groupby("group")["time"]
    groups, points, ends = summary["groups"], times.size(), times.max() * (1 + 1e-9)
    with_incidence = set(shared.tables["incidence"]["group"]) if "incidence" in shared.tables else set()
    too_small = f"never {settings.min_events} events with {settings.min_at_risk} patients still at risk"
    doubts = {
        f"Withheld, and left out of the tests ({'no patients' if settings.exact else too_small})": (
            summary["withheld_groups"]
        ),
        "Fewer than five points remain, too few to show the curve's shape": [
            label for label in groups if not settings.exact and points[label] < FEW_POINTS
        ],
        "The restricted mean runs past the end of the curve, and may rest on few patients there": [
            label for label in groups if groups[label]["rmst"] is not None and settings.rmst > ends[label]
        ],
        "Cumulative incidence is withheld, because one of the causes has too few events": [
            label for label in groups if settings.competing and label not in with_incidence
        ],
    }
    for doubt, labels in doubts.items():
        if labels:
            yield f"{doubt}: {', '.join(group_name(settings, label) for label in labels)}."
    if summary["grid"]["moved_times"]:
        step = summary["grid"]["step"]
        yield (
            "Some times fell between the points of the grid, and were moved up by less than "
            f"{_so_many(float(f'{step:.3g}'), settings.unit)}. The curves and tests are those of the moved times. "
            "A finer `step` moves them less."
        )
    if absent := summary["absent_sites"]:
        yield f"{absent:,} of {absent + len(summary['contributors']):,} sites did not contribute."
    if settings.exact:
        yield "This result is exact. It gives away the time of every event, so it is not for publication."


def _cox_doubts(settings: SurvivalSettings, cox: Mapping[str, Any] | None) -> Iterator[str]:
    if cox is None or cox["status"] == "converged":
        return
    terms = " and ".join(cox["because_of"])
    yield {
        "withheld": f"Hazard ratios are withheld: fewer than {settings.min_events} events or {settings.min_at_risk} "
        f"patients stand behind {terms}, so the fit could separate or describe a few people. "
        "Merge levels, or leave it out.",
        "separated": f"The Cox fit separates: the coefficient of {terms} runs to infinity, so there are no "
        "hazard ratios. Merge levels, or leave it out.",
        "not converged": "The Cox fit did not converge, so there are no hazard ratios. Try fewer covariates.",
    }[cox["status"]]


def _survival(settings: SurvivalSettings, shared: Part) -> Iterator[Block]:
    groups, unit = shared.summary["groups"], settings.unit
    if not groups:
        return
    manner = (
        "" if settings.exact else f" Each step between points covers {settings.min_events} events or more."
    )
    yield Plot(
        "survival",
        f"Kaplan-Meier estimates with 95% {settings.interval} intervals.{manner}",
        lambda figure: plots.draw_survival(figure, settings, shared),
        inches=(7, plots.CURVE_INCHES + 0.8 + plots.ROW_INCHES * len(groups)),
        publishable=True,
    )
    columns = {
        "Group": [group_name(settings, label) for label in groups],
        "Patients": [group["patients"] for group in groups.values()],
        "Events": [group["events"] for group in groups.values()],
    }
    measures = {"median": f"Median, {unit}"}
    if settings.rmst:
        measures["rmst"] = f"Mean up to {number(settings.rmst)} {unit}"
    for key, title in measures.items():
        columns[title] = [_interval(g[key], g[f"{key}_lower"], g[f"{key}_upper"]) for g in groups.values()]
    dash = "not reached" if settings.exact else "not reached, or withheld"
    yield Table(pd.DataFrame(columns), f"With 95% intervals. A dash stands for a value that is {dash}.")
    if differences := shared.summary["rmst_differences"]:
        rows = [
            (
                group_name(settings, each["group"]),
                group_name(settings, each["versus"]),
                _interval(each["difference"], each["lower"], each["upper"]),
                each["p"],
            )
            for each in differences
        ]
        frame = pd.DataFrame(rows, columns=["Group", "Against", f"Difference, {unit}", "p"])
        yield Table(frame, "Differences in restricted mean, not adjusted for multiple comparisons.")


def _incidence(settings: SurvivalSettings, shared: Part) -> Iterator[Block]:
    if "incidence" in shared.tables:
        legend_rows = math.ceil(len(settings.groups) / plots.LEGEND_COLUMNS)
        yield Plot(
            "incidence",
            f"Aalen-Johansen estimates of each cause's cumulative incidence, with 95% {settings.interval} intervals.",
            lambda figure: plots.draw_incidence(figure, settings, shared),
            inches=(max(7.5, 3 * len(settings.causes)), 3.2 + plots.ROW_INCHES * legend_rows),
            publishable=True,
        )


def _hazard_ratios(settings: SurvivalSettings, shared: Part) -> Iterator[Block]:
    cox = shared.summary["cox"]
    if not cox or not cox["terms"]:
        return
    strata = ["site"] * (len(shared.summary["contributors"]) > 1) + [settings.strata] * bool(settings.strata)
    model = f"Cox model stratified by {' and '.join(map(str, strata))}" if strata else "Cox model"
    about = "" if settings.exact else "about "
    yield Plot(
        "hazard-ratios",
        f"{'Cause-specific ' if settings.competing else ''}{model}, with Efron's ties, on "
        f"{about}{cox['patients']:,} patients with every covariate and {cox['events']:,} events.",
        lambda figure: plots.draw_hazard_ratios(figure, shared.tables["hazard_ratios"]),
        inches=(6, 0.8 + 0.28 * len(cox["terms"])),
        publishable=True,
    )
    rows = [
        (
            term_name(term["covariate"], term["level"]),
            (settings.covariate_levels[term["covariate"]] or ["one unit less"])[0],
            _ratio(term),
            term["p"],
        )
        for term in cox["terms"]
    ]
    test = cox["likelihood_ratio"]
    yield Table(
        pd.DataFrame(rows, columns=["Term", "Against", "Hazard ratio (95% interval)", "p"]),
        f"Likelihood-ratio χ² = {number(test['chisq'])} on {test['df']} df, {p_value(test['p'])}. "
        "Proportional hazards are assumed, and not tested.",
    )


def _basis(settings: SurvivalSettings, summary: Mapping[str, Any]) -> Iterator[Block]:
    yield (
        f"Every curve and test was computed from counts on a grid of {summary['grid']['points']:,} times, "
        f"with follow-up censored at {number(settings.horizon)} {settings.unit}."
    )
    if not settings.exact:
        yield (
            f"The curves were then read every {number(summary['reporting_step'])} {settings.unit}. A point was "
            f"kept once {settings.min_events} events had accrued since the last, and only with "
            f"{settings.min_at_risk} patients still at risk. Probabilities are rounded to two decimals (three in "
            "groups of 1,000 or more), counts to 5, medians to the reporting step, restricted means to whole days, "
            "and tests to two significant figures. That does not make the result anonymous: it promises only that "
            "each step covers that many events."
        )
    if summary["absent_sites"]:
        yield f"These sites contributed: {', '.join(summary['contributors'])}."


def _so_many(amount: float, plural: str) -> str:
    return f"{amount:,.10g} {plural.removesuffix('s') if amount == 1 else plural}"
