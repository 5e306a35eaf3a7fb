"""Cells to programs at the scale of the published lupus cohort: 261 donors and 1.2 million cells at four sites.

The cells are synthetic, in 7 types, and each has about 900 of 20,000 genes (4.5%), as shallow droplet data does.
That is 8.6 GB of temporary files. Each side is one whole process on the same four h5ad files.

`unpooled simulate` runs every party with all cryptography, and writes the reports. A peer sums the cells, and
takes a plain SVD of the most variable genes' log counts. It reads a file at a time, which is quicker for it than
joining the cells first, and writes no report. We and scanpy run five times in turn, and medians are compared.
decoupler takes minutes, and runs once.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from pseudobulk import measure

DONORS, SITES, GENES, RANK = 261, 4, 20_000, 7
TYPES = ["B", "NK", "CD4 T", "CD8 T", "cDC", "cM", "ncM"]
STATES, PROFILES = 8, 100  # of each type, and in each state
ROUNDS, TARGETS = 5, {"scanpy": 2, "decoupler": 10}

STUDY = f'name = "Synthetic cells"\n[programs]\ncell_types = {TYPES}\nrank = {RANK}\n'
PEER = f"""
import sys, anndata, numpy as np
peer, *paths = sys.argv[1:]
if peer == "scanpy":
    import scanpy
    add = lambda cells: scanpy.get.aggregate(cells, ["donor", "cell_type"], "sum")
else:
    import decoupler
    add = lambda cells: decoupler.pp.pseudobulk(cells, "donor", "cell_type")
sums = anndata.concat([add(anndata.read_h5ad(path)) for path in paths])
counts = sums.layers.get("sum", sums.X)[np.lexsort([sums.obs.donor, sums.obs.cell_type])]
blocks = []
for block in counts.reshape({len(TYPES)}, {DONORS}, -1):
    logs = np.log1p(1e4 * block / block.sum(axis=1, keepdims=True))
    blocks.append((logs - logs.mean(axis=0))[:, np.argsort(-logs.var(axis=0))[:500]])
np.linalg.svd(np.hstack(blocks), full_matrices=False)
"""


def write_sites(folder, cells):
    """Donors differ in how their cells spread over states, alike in every type. Returns the non-zeros."""
    import numpy as np
    import pandas as pd
    from anndata import AnnData
    from scipy import sparse

    rng, profiles = np.random.default_rng(0), []
    baseline = rng.lognormal(0, 1.8, GENES)
    for _ in range(len(TYPES) * STATES):
        level = baseline * rng.lognormal(0, 0.5, GENES)
        profiles.append(sparse.csr_matrix(rng.poisson(1_200 * level / level.sum(), (PROFILES, GENES))))
    profiles = sparse.vstack(profiles, format="csr", dtype=np.float32)
    shares, non_zeros = rng.dirichlet(np.full(STATES, 3), DONORS).cumsum(axis=1), 0
    for site, donors in enumerate(np.array_split(np.arange(DONORS), SITES)):
        donor = rng.choice(donors, cells // SITES)
        kind = rng.integers(len(TYPES), size=len(donor))
        state = (rng.random((len(donor), 1)) > shares[donor, :-1]).sum(axis=1)
        counts = profiles[(kind * STATES + state) * PROFILES + rng.integers(PROFILES, size=len(donor))]
        obs = {
            "donor": pd.Categorical(np.char.add("d", donor.astype(str))),
            "cell_type": pd.Categorical.from_codes(kind, TYPES),
        }
        AnnData(
            counts,
            obs=pd.DataFrame(obs, index=[f"cell{i}" for i in range(len(donor))]),
            var=pd.DataFrame(index=[f"G{i}" for i in range(GENES)]),
        ).write_h5ad(folder / f"site{site}.h5ad")
        non_zeros += counts.nnz
    os.sync()  # so that writing back the files is charged to nobody
    return non_zeros


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer-python", default=sys.executable, help="it must have scanpy and decoupler")
    parser.add_argument("--cells", type=int, default=1_200_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        # A child's peak memory starts at its parent's, so this process leaves all large data to a worker.
        with multiprocessing.Pool(1) as worker:
            non_zeros = worker.apply(write_sites, (folder, options.cells))
        files = sorted(folder.glob("*.h5ad"))
        (study := folder / "study.toml").write_text(STUDY)
        print(f"{DONORS} donors, {options.cells:,} cells, {non_zeros / 1e6:.0f} million non-zeros")
        sites = [f"--site={file.stem}={file}" for file in files]
        ours = [
            sys.executable,
            "-m",
            "unpooled",
            "simulate",
            study,
            *sites,
            "--out",
            folder / "result",
            "--force",
        ]
        commands = {peer: [options.peer_python, "-W", "ignore", "-c", PEER, peer, *files] for peer in TARGETS}
        commands["unpooled"] = ours
        runs = {name: [] for name in ("unpooled", *TARGETS)}
        for name in ["unpooled", "scanpy"] * ROUNDS + ["decoupler"]:
            runs[name].append(measure(commands[name], 1))

    print(f"{'':10}{'wall s':>8}{'least':>8}{'most':>8}{'CPU s':>8}{'MB':>7}{'ratio':>7}{'target':>7}")
    own = median(wall for wall, _, _ in runs["unpooled"])
    for name, each in runs.items():
        wall, cpu, megabytes = zip(*each, strict=True)
        times = "".join(f"{seconds:8.1f}" for seconds in (median(wall), min(wall), max(wall), median(cpu)))
        print(f"{name:10}{times}{max(megabytes):7.0f}{median(wall) / own:7.1f}{TARGETS.get(name, ''):7}")
    print("Memory target: under 1,000 MB a site. Here one process holds all four sites and the lead.")


if __name__ == "__main__":
    main()
