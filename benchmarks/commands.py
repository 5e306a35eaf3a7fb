"""Each command that works on one's own data, as a whole process with its report, on a small and a large input.

All input is synthetic. Programs have 7 cell types and rank 7, pathways one gene set for each 25 genes, and survival
four Cox terms. Simulations have four sites. No peer does these jobs, so there is no ratio.
"""

import argparse
import multiprocessing
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from pseudobulk import measure

SIZES = {  # donors and genes of programs, samples and genes of pathways, patients
    "small": (60, 2_000, 120, 1_000, 1_000),
    "large": (261, 20_000, 1_000, 5_000, 1_000_000),
}
TYPES = [f"type{number}" for number in range(7)]
PROGRAMS = f'[programs]\ncell_types = {TYPES}\nrank = 7\nphenotype = "phenotype"\n'
STUDIES = {
    "programs": PROGRAMS,
    "tucker": PROGRAMS + 'model = "tucker"\ngene_rank = 14\n',
    "combat": PROGRAMS + 'batch = "site"\n',
    "by-types": PROGRAMS + 'split = "cell-types"\n',
    "pathways": '[pathways]\ngene_sets = ["synthetic_sets.gmt"]\nphenotype = "condition"\n',
    "survival": """[survival]
time = "days"
unit = "days"
horizon = 1825
event = "status"
event_values = ["dead"]
censored_values = ["alive"]
group = "arm"
groups = ["control", "treated"]
covariates = ["arm", "age", "stage"]
levels = { stage = ["I", "II", "III"] }
""",
}
COMMANDS = {  # each writes to the folder of its own name
    "programs-init": "init programs sums.h5ad",
    "programs-pooled": "pooled programs.toml sums.h5ad",
    "programs-simulate": "simulate programs.toml --data sums.h5ad --sites 4",
    "programs-tucker": "simulate tucker.toml --data sums.h5ad --sites 4",
    "programs-combat": "simulate combat.toml --data sums.h5ad --split-by site",
    "programs-by-cell-types": "simulate by-types.toml --data sums.h5ad --sites 4",
    "programs-project": "project programs-simulate sums.h5ad",
    "programs-audit": "audit programs.toml --data sums.h5ad --sites 4",
    "programs-utility": "utility programs.toml --data sums.h5ad --sites 4",
    "programs-check": "check programs.toml --data sums.h5ad",
    "pathways-init": "init pathways expression.tsv",
    "pathways-pooled": "pooled pathways.toml expression.tsv samples.tsv",
    "pathways-simulate": "simulate pathways.toml --data expression.tsv --data samples.tsv --sites 4",
    "pathways-project": "project pathways-simulate expression.tsv",
    "pathways-audit": "audit pathways.toml --data expression.tsv --data samples.tsv --sites 4",
    "pathways-check": "check pathways.toml --data expression.tsv --data samples.tsv",
    "survival-init": "init survival patients.csv",
    "survival-pooled": "pooled survival.toml patients.csv",
    "survival-simulate": "simulate survival.toml --data patients.csv --sites 4",
    "survival-audit": "audit survival.toml --data patients.csv",
    "survival-check": "check survival.toml --data patients.csv",
    "survival-release": "release survival-simulate",
}


def write_inputs(folder, donors, cell_genes, samples, genes, patients):
    import numpy as np

    from unpooled.analyses.pathways import demo as pathways
    from unpooled.analyses.programs import synthetic as programs
    from unpooled.analyses.survival.demo import synthetic_patients

    sizes = [len(site) for site in np.array_split(range(donors), 4)]
    cohort = programs.synthetic_cohort(sizes, [0.5] * 4, genes=cell_genes, cell_types=TYPES, seed=1)
    cohort.data.to_anndata().write_h5ad(folder / "sums.h5ad")
    bulk = pathways.synthetic_cohort(samples, genes, sets=genes // 25, active=10, seed=1)
    pathways.write_cohort(bulk, folder)
    bulk.expression.to_csv(folder / "expression.tsv", sep="\t", float_format="%.4f")
    bulk.samples.to_csv(folder / "samples.tsv", sep="\t")
    synthetic_patients(patients, np.random.default_rng(1)).rename_axis("patient").to_csv(
        folder / "patients.csv"
    )
    for name, table in STUDIES.items():
        (folder / f"{name}.toml").write_text(f'name = "Synthetic"\n{table}')


def run(name):
    verb, *arguments = COMMANDS[name].split()
    outputs = ["--home", "home", "--sheet", f"{name}.html"] if verb == "check" else ["--out", name]
    return measure([sys.executable, "-m", "unpooled", verb, *arguments, *outputs, "--force"], 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    for size in parser.parse_args().sizes:
        print(f"{size}: {SIZES[size]}\n{'':24}{'wall s':>8}{'CPU s':>8}{'MB':>7}")
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            # A child's peak memory starts at its parent's, so this process leaves all large data to a worker.
            with multiprocessing.Pool(1) as worker:
                worker.apply(write_inputs, (Path(folder), *SIZES[size]))
            for name in COMMANDS:
                wall, cpu, megabytes = run(name)
                print(f"{name:24}{wall:8.1f}{cpu:8.1f}{megabytes:7.0f}")


if __name__ == "__main__":
    main()
