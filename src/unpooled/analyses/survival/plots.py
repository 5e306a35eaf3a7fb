"""The report's figures. They are drawn from released figures alone."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unpooled.analyses.findings import Part
from unpooled.analyses.story import COLOURS
from unpooled.analyses.survival.cox import term_name
from unpooled.analyses.survival.rules import axis_rounding
from unpooled.analyses.survival.settings import SurvivalSettings
from unpooled.wording import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CURVE_INCHES = 3.6
ROW_INCHES = 0.2
LEGEND_COLUMNS = 3
_LONGEST_LABEL = 28


def number(value: float) -> str:
    """A time, without the digits that only a change of unit gave it."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def group_name(settings: SurvivalSettings, label: str) -> str:
    """A code such as `1` or `true` says nothing without its column."""
    if settings.group is None:
        return "All patients"
    return (
        f"{settings.group} = {label}"
        if len(label) == 1 or label.isdigit() or label in ("true", "false")
        else label
    )


def _short(name: str) -> str:
    return shortened(name, _LONGEST_LABEL)


def _style(settings: SurvivalSettings, label: str) -> dict[str, Any]:
    dashes, colour = divmod(settings.layout.groups.index(label), len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": ("-", "--", ":")[dashes]}


def _curve(
    axes: "Axes", rows: pd.DataFrame, column: str, start: float, style: Mapping[str, Any], exact: bool
) -> Any:
    """Steps if exact. Otherwise joined points: steps would claim that events fell at the points."""
    if exact:  # Of thousands of rows, most may repeat the one before.
        changes = np.diff(rows[column], prepend=start) != 0
        rows = rows[np.append(changes[:-1], True)]
    time = np.append(0, rows["time"])
    value, lower, upper = (np.append(start, rows[name]) for name in (column, "lower", "upper"))
    lower, upper = np.where(np.isnan(lower), value, lower), np.where(np.isnan(upper), value, upper)
    step = "post" if exact else None
    axes.fill_between(time, lower, upper, step=step, color=style["color"], alpha=0.15, linewidth=0)  # type: ignore[arg-type]
    manner: dict[str, Any] = (
        {"drawstyle": "steps-post"}
        if exact
        else {"marker": "o", "markersize": 3, "markevery": slice(1, None)}
    )
    return axes.plot(time, value, linewidth=1.4, **style, **manner)[0]


def _time_axis(axes: "Axes", settings: SurvivalSettings, shared: Part) -> None:
    ticks, end = shared.tables["at_risk"]["time"].unique(), shared.tables["curve"]["time"].max()
    axes.set_xticks(ticks, [number(tick) for tick in ticks])
    axes.set_xlim(-0.035 * end, 1.03 * end or 1)
    axes.set_xlabel(f"Time ({settings.unit})")


def draw_survival(figure: "Figure", settings: SurvivalSettings, shared: Part) -> None:
    labels = list(shared.summary["groups"])
    names = [_short(group_name(settings, label)) for label in labels]
    above, below = figure.subplots(2, height_ratios=[CURVE_INCHES, ROW_INCHES * len(labels)])
    curve, at_risk, lines = shared.tables["curve"], shared.tables["at_risk"], []
    rounding = axis_rounding(settings)
    for row, label in enumerate(labels):
        rows, style = curve[curve["group"] == label], _style(settings, label)
        lines.append(_curve(above, rows, "survival", 1, style, settings.exact))
        if settings.exact and len(censored := rows[rows["censored"] > 0]) <= 150:
            above.plot(censored["time"], censored["survival"], "|", color=style["color"], markersize=4)
        for time, count in at_risk.loc[at_risk["group"] == label, ["time", "at_risk"]].to_numpy():
            text = f"<{max(settings.min_at_risk, rounding)}" if np.isnan(count) else f"{count:,.0f}"
            below.text(time, row, text, ha="center", va="center", fontsize=8, in_layout=False)

    _time_axis(above, settings, shared)
    above.set(
        ylim=(0, 1.02), ylabel="Survival free of any event" if settings.competing else "Survival probability"
    )
    if (test := shared.summary["logrank"]) and not settings.competing:
        above.set_title(f"Log-rank {p_value(test['p'])}", loc="right", fontsize=9)
    if settings.group:
        above.legend(lines, names, loc="best", ncols=1 + len(labels) // 9)

    below.set(xlim=above.get_xlim(), ylim=(len(labels) - 0.5, -0.5), xticks=[], frame_on=False)
    below.set_yticks(range(len(labels)), names, fontsize=8)
    below.tick_params(length=0, pad=8)
    below.set_title(
        "Number at risk" if settings.exact else f"Number at risk, to the nearest {rounding}", fontsize=8
    )
    for text, label in zip(below.get_yticklabels(), labels, strict=True):
        text.set_color(_style(settings, label)["color"])


def draw_incidence(figure: "Figure", settings: SurvivalSettings, shared: Part) -> None:
    incidence = shared.tables["incidence"]
    labels = list(incidence["group"].unique())
    panels = figure.subplots(1, len(settings.causes), sharey=True)
    curves = incidence.groupby(["cause", "group"])
    for axes, cause in zip(panels, settings.causes, strict=True):
        lines = [
            _curve(
                axes,
                curves.get_group((cause, label)),
                "incidence",
                0,
                _style(settings, label),
                settings.exact,
            )
            for label in labels
        ]
        _time_axis(axes, settings, shared)
        axes.set_title("The study's event" if axes is panels[0] else _short(cause))
    panels[0].set(ylabel="Cumulative incidence", ylim=(0, None))
    if test := shared.summary["logrank"]:
        panels[0].set_title(f"The study's event (log-rank {p_value(test['p'])})")
    if settings.group:
        names = [_short(group_name(settings, label)) for label in labels]
        figure.legend(lines, names, loc="outside lower center", ncols=LEGEND_COLUMNS)


def draw_hazard_ratios(figure: "Figure", terms: pd.DataFrame) -> None:
    from matplotlib.ticker import LogLocator, MaxNLocator

    axes, rows = figure.subplots(), np.arange(len(terms))
    names = [
        term_name(term.covariate, None if pd.isna(term.level) else term.level) for term in terms.itertuples()
    ]
    axes.axvline(1, color="#999999", linewidth=0.8)
    axes.hlines(rows, terms["lower"], terms["upper"], color=COLOURS[0])
    axes.plot(terms["hazard_ratio"], rows, "s", color=COLOURS[0], markersize=5)
    axes.set_yticks(rows, [_short(name) for name in names])
    axes.set(xscale="log", ylim=(len(terms) - 0.5, -0.5), xlabel="Hazard ratio, with 95% interval")
    low, high = axes.get_xlim()
    axes.minorticks_off()
    if high / low < 100:
        axes.xaxis.set_major_locator(
            MaxNLocator(7, steps=[1, 5, 10]) if high / low < 8 else LogLocator(subs=(1, 2, 5))
        )
    axes.xaxis.set_major_formatter("{x:g}")


def p_value(p: float | None) -> str:
    return "no p-value" if p is None else "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"
