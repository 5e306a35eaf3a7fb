"""The figures on the privacy page: what each view gives away, and what the gate lets through.

python benchmarks/privacy.py [--reference FOLDER] [--draws 30]
"""

import argparse
import sys
import time
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import unpooled
from unpooled.analyses.people import People
from unpooled.analyses.programs import exposure
from unpooled.leakage import attack
from unpooled.leakage.auc import Auc, placement_sums
from unpooled.leakage.levels import LEVELS, Nearness
from unpooled.site import rehearsal

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from membership import cohort_and_outsiders, gated, outsider_scores, sites_of, study_of


def show(title, study, data, sites=4):
    started = time.process_time()
    report = unpooled.audit(study, data, sites)
    tests = report.tables["audit"]
    print(f"\n## {title} ({time.process_time() - started:.1f} s of CPU)")
    if "share" in tests:
        print(tests.drop(columns="auc").round(2).to_string(index=False))
        return
    print(f"{report.summary['members']} fitted, {report.summary['held_out']} held out")
    for view, rows in tests.groupby("view", sort=False):
        row, auc = rows.loc[(rows["auc"] - 0.5).abs().idxmax()], rows.set_index("test")["auc"]
        print(
            f"{view:16} residual {auc['residual']:.2f}  spearman {auc.get('spearman', np.nan):.2f}  worst "
            f"{row.auc:.2f} ({row.lower:.2f} to {row.upper:.2f}) {row.test}, "
            f"finds {row.tpr_at_1_percent_fpr:.0%} at 1%"
        )
    print(*report.summary["publication"]["says"], sep="\n")
    if "samples_per_gene" in report.tables:
        curve = report.tables["samples_per_gene"].query("view == 'gene-covariance'")
        print(curve.pivot_table("auc", "samples_per_gene", "test").round(2).to_string())


def worst(aucs):
    return 0.5 + abs(aucs - 0.5).max()


def gate_over_draws(cohort, outsiders, draws):
    """Each draw is another secret choice of held-out people. Draw 0 is that of every rehearsal."""
    study, rows = study_of(), []
    for draw in range(draws):
        result = gated(study, sites_of(cohort), draw)
        gate, tests = result.summary["publication"], result.tables["publication_tests"]
        rows.append({"level": gate["level"], "correlation": gate.get("subspace_correlation")})
        if gate["level"]:
            level, tests = LEVELS[gate["level"] - 1], tests[tests["level"] == gate["level"]]
            fresh, outsider = on_fresh_people(study, result, level, cohort, outsiders)
            inside = (tests["lower"] <= fresh) & (fresh <= tests["upper"])
            rows[-1] |= {"inside": inside.mean(), "worst on fresh people": worst(fresh), "outsider": outsider}
    found = pd.DataFrame(rows)
    print(f"\n## The gate over {draws} draws; levels: {Counter(found.pop('level').fillna(0).astype(int))}")
    print(found.agg(["min", "mean", "max"]).round(3).to_string())


def ceiling(cohort, outsiders):
    """How near to the full model other forms of release come, and what each gives away."""
    study = study_of()
    result = gated(study, sites_of(cohort))
    full = exposure.loadings(study.settings, result.shared).to_numpy()
    members, fresh = profiles(study, result, cohort, outsiders)

    forms = {
        "level 3": LEVELS[2],
        "its entries in two sizes": replace(LEVELS[2], steps=2),
        "its entries, unrounded": replace(LEVELS[2], steps=10**6),
        "level 4": LEVELS[3],
    }
    print("\n## Subspace correlation, and the outsider's AUC")
    for name, level in forms.items():
        near = Nearness.of(released(level, full), full).subspace_correlation
        print(f"{name:32} {near:.2f}  {outsider_auc(full, level, members, fresh):.2f}")

    tests, _ = on_fresh_people(study, result, LEVELS[2], cohort, outsiders)
    print(f"level 3's worst test on fresh people: {worst(tests):.2f}")

    same_genes = study_of(None, genes=sorted(set(result.loadings["gene"])))
    others = rehearsal.run_pooled(same_genes, outsiders).loadings.iloc[:, 2:].to_numpy()
    denoised = others * (released(LEVELS[3], others) != 0)
    for name, loadings in {
        f"a model of {len(fresh):,} others": others,
        "its large entries": denoised,
    }.items():
        print(f"{name:32} {Nearness.of(loadings, full).subspace_correlation:.2f}")


def profiles(study, result, cohort, outsiders):
    fitted = cohort.take(cohort.table.index.isin(result.scores["donor"]))
    return [exposure.profiles(study.settings, result.shared, each).values for each in (fitted, outsiders)]


def released(level, loadings):
    return level.thin(loadings).dense(loadings.shape)


def outsider_auc(full, level, members, fresh):
    """Of an attack that shares no code with the gate, with half of the `fresh` people as its reference."""
    thin = partial(released, level)
    scores = outsider_scores(thin(full), thin, fresh[1::2], np.vstack([members, fresh[::2]]), len(members))
    return Auc.of(placement_sums(scores[:, None], np.arange(len(scores)) < len(members))).auc[0]


def on_fresh_people(study, result, level, cohort, outsiders):
    """The AUCs of the gate's tests, and of an independent attack with 500 other people as its reference."""
    members, fresh = profiles(study, result, cohort, outsiders)
    full = exposure.loadings(study.settings, result.shared).to_numpy()
    thinned, rows = level.thin(full), np.vstack([members, fresh])
    people, is_member = People(np.arange(len(rows))), np.arange(len(rows)) < len(members)
    sums = attack.reference_sums(thinned, members)
    ours = attack.membership_scores(thinned, sums, rows, people, is_member, weighted=True)
    return Auc.of(placement_sums(ours, is_member)).auc, outsider_auc(full, level, members, fresh)


def real_data(folder):
    programs, pathways = folder / "programs", folder / "pathways"
    for file, settings in {
        "covid2site_schulte_pb.h5ad": {"person": "person"},
        "autism_velmeshev_pb.h5ad": {},
        "onek1k_cells.h5ad": {},
    }.items():
        data = unpooled.pseudobulk(programs / file, columns=list(settings))
        table = {"cell_types": sorted(set(data.obs["cell_type"])), "rank": 3, **settings}
        show(file, {"name": file, "programs": table}, data, sites=3)

    sets = {"gene_sets": [pathways / "hallmark_msigdb_v7.0.gmt"]}
    for file, rank in (
        ("all_leukemia.tsv.gz", None),
        ("tcga_brca_array.tsv.gz", None),
        ("tcga_brca_array.tsv.gz", 10),
    ):
        show(
            f"{file}, rank {rank or 'automatic'}",
            {"name": file, "pathways": sets | {"rank": rank}},
            pathways / file,
        )

    events = {"time": "time", "unit": "days", "event": "status"}
    for file, settings in {
        "lung.csv": {"horizon": 1100, "event_values": [2], "censored_values": [1]},
        "veteran.csv": {"horizon": 1000, "event_values": [1], "censored_values": [0]},
    }.items():
        show(file, {"name": file, "survival": events | settings}, folder / "survival" / file)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--reference", type=Path, help="the folder of real data that the tests use")
    parser.add_argument("--draws", type=int, default=30)
    options = parser.parse_args()

    cohort, outsiders = cohort_and_outsiders()
    show("Synthetic, 261 donors", study_of(), cohort.to_anndata())
    if options.draws:
        gate_over_draws(cohort, outsiders, options.draws)
        ceiling(cohort, outsiders)
    if options.reference:
        real_data(options.reference)


if __name__ == "__main__":
    main()
