"""What the report of `utility` says."""

from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from unpooled.analyses.findings import Part
from unpooled.analyses.programs.utility import FEDERATED, POOLED, SINGLE
from unpooled.analyses.story import Plot, Section, Story, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def utility_story(result: Part) -> Story:
    summary, table = result.summary, result.tables["utility"]
    pooled, federated, single = (summary["methods"][method] for method in (POOLED, FEDERATED, SINGLE))
    verdict = "no better than"
    # Between two predictors that are no better than chance, a gap is noise.
    if pooled["gap_lower"] > 0 and pooled["lower"] > 0.5:
        verdict = "better than"
    elif pooled["gap_upper"] < 0 and single["lower"] > 0.5:
        verdict = "worse than"
    chosen = ", ".join(
        f"{name} in {times}" for name, times in Counter(summary["best_cell_types"]).most_common()
    )
    found = [
        f"Programs predict {summary['phenotype']} {verdict} the best single cell type: AUC {pooled['auc']:.3f} "
        f"against {single['auc']:.3f}, a gap of {_gap(pooled)}.",
        f"Federated over {summary['sites']} sites, the AUC is {federated['auc']:.3f} and the gap {_gap(federated)}.",
        f"The best cell type was {chosen} of the {summary['folds']} folds.",
    ]
    distrust = []
    if pooled["lower"] <= 0.5:
        distrust.append("The programs do not predict the phenotype better than chance.")
    if summary["batch_ignored"]:
        distrust.append("Batches are not corrected here. If they differ in phenotype, every AUC is too high.")
    people = " and ".join(f"{count:,} {level}" for level, count in summary["levels"].items())
    caption = (
        f"Cross-validated on people ({people}). The 95% intervals resample people but do not refit, so they are "
        "somewhat narrow. Picking the top cell type from these rows would flatter it."
    )
    plot = Plot("utility", caption, partial(_draw, table), inches=(7.5, 0.8 + 0.28 * len(table)))
    rows = table.round(3).rename(
        columns=lambda name: name.replace("_", " ").capitalize().replace("Auc", "AUC")
    )
    shown = Table(rows, "The gap is to the best single cell type. Lower and upper bound the 95% intervals.")
    return Story(found, distrust, [Section("Prediction", [plot, shown])])


def _gap(row: dict[str, float]) -> str:
    return f"{row['gap']:+.3f} (95% interval {row['gap_lower']:.3f} to {row['gap_upper']:.3f})"


def _draw(table: pd.DataFrame, figure: "Figure") -> None:
    axes, rows = figure.subplots(), range(len(table))
    colours = [{POOLED: "C0", FEDERATED: "C0", SINGLE: "C1"}.get(method, "0.6") for method in table["method"]]
    axes.hlines(rows, table["lower"], table["upper"], colors=colours)
    axes.scatter(table["auc"], rows, c=colours, s=18, clip_on=False)
    axes.axvline(0.5, color="0.6", linewidth=0.8)
    axes.set_yticks(rows, table["method"])
    axes.set(xlabel="AUC", xlim=(min(0.45, table["lower"].min()), 1), ylim=(len(table) - 0.5, -0.5))
