"""Reading and checking each form of table, against pandas only parsing the same file."""

import argparse
import multiprocessing
import resource
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from unpooled.readers.clinical import read_follow_up
from unpooled.readers.expression import read_expression
from unpooled.readers.mapping import SiteMapping

GENES = [f"GENE{number}" for number in range(20_000)]


def expression(rng, genes, samples):
    values = rng.normal(7, 2, (genes, samples)).round(4)
    return pd.DataFrame(values, GENES[:genes], [f"S{n}" for n in range(samples)]).rename_axis("gene")


def patients(rng, count):
    return pd.DataFrame(
        {
            "patient_id": [f"P{number:07}" for number in range(count)],
            "time": rng.exponential(600, count).round(1),
            "status": rng.integers(0, 2, count),
            "arm": rng.choice(["drug", "placebo"], count),
            **{f"lab{number}": rng.normal(50, 9, count).round(2) for number in range(8)},
        }
    ).set_index("patient_id")


def write(frame, path, sep, decimal, quoted):
    if path.suffix == ".xlsx":
        frame.to_excel(path)
    elif path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        options = csv.WriteOptions(delimiter=sep, quoting_style="all_valid" if quoted else "none")
        csv.write_csv(pa.Table.from_pandas(frame.reset_index()), text := pa.BufferOutputStream(), options)
        with pa.output_stream(path) as stream:
            stream.write(text.getvalue().to_pybytes().replace(b".", decimal.encode()))


def with_pandas(*paths, sep, decimal):
    read = {".xlsx": partial(pd.read_excel, index_col=0), ".parquet": pd.read_parquet}.get(
        paths[0].suffix, partial(pd.read_csv, sep=sep, decimal=decimal, index_col=0)
    )
    return read(paths[0]) if len(paths) == 1 else pd.concat(map(read, paths), axis=1)


def as_expression(*paths, scale="log"):
    return read_expression(paths, scale=scale, known_genes=GENES[::4], mapping=SiteMapping())


def as_follow_up(path):
    return read_follow_up(
        [path],
        time="time",
        unit="days",
        horizon=1800,
        event="status",
        event_values=[1],
        censored_values=[0],
        group="arm",
        groups=["drug", "placebo"],
        covariates={"lab0": None},
        mapping=SiteMapping(),
    )


def cases(scale):
    """Each form's name, its files' suffix, their contents, our reader, and the speed-up that we aim at."""
    rng = np.random.default_rng(0)
    logs, clinical = expression(rng, 20_000, 600 * scale), patients(rng, 300_000 * scale)
    counts, half = (2**logs).round().astype(int), logs.iloc[:, : 300 * scale]
    as_counts = partial(as_expression, scale="counts")
    yield "log values", ".tsv", [logs], as_expression, 2
    yield "log values", ".tsv.gz", [logs.iloc[:, : 200 * scale]], as_expression, 2
    yield "counts", ".csv", [counts], as_counts, 2
    yield "counts", ".tsv", [counts], as_counts, 2
    yield "quoted", ".csv", [half], as_expression, 1
    yield "decimal commas", ".csv", [half], as_expression, 1
    yield "samples in rows", ".csv", [half.T.rename_axis("sample")], as_expression, 1
    yield (
        "a file per sample",
        ".tsv",
        [counts[[name]] for name in counts.columns[: 100 * scale]],
        as_counts,
        1,
    )
    yield "log values", ".xlsx", [logs.iloc[:5_000, : 30 * scale]], as_expression, 1
    yield "log values", ".parquet", [logs], as_expression, 1
    yield "patients", ".csv", [clinical], as_follow_up, 2
    yield "patients", ".csv.gz", [clinical[: 100_000 * scale]], as_follow_up, 2
    yield "patients", ".xlsx", [clinical[: 10_000 * scale]], as_follow_up, 1
    yield "patients", ".parquet", [clinical], as_follow_up, 1


def measure(read, paths, repeats):
    """In a fresh process: the least wall and CPU seconds, and the MB that the first read adds to the peak."""
    before, runs = peak_megabytes(), []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        read(*paths)
        runs.append((time.perf_counter() - wall, time.process_time() - cpu, peak_megabytes() - before))
    return np.min(runs, axis=0)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1, help="multiplies the samples and patients")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["unpooled.readers.clinical", "unpooled.readers.expression"])
    print(f"{'':<42}{'unpooled':^21}{'pandas':^21}{'speed-up':^21}")
    print(f"{'input':<28}{'shape':>14}" + "   wall    CPU     MB" * 2 + "   wall    CPU target")
    for name, suffix, frames, ours, target in cases(options.scale):
        sep, decimal = (";", ",") if name == "decimal commas" else ("\t" if ".tsv" in suffix else ",", ".")
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{number}{suffix}") for number in range(len(frames))]
            for frame, path in zip(frames, paths, strict=True):
                write(frame, path, sep, decimal, quoted=name == "quoted")
            costs = []
            for read in (ours, partial(with_pandas, sep=sep, decimal=decimal)):
                with processes.Pool(1) as pool:
                    costs.append(pool.apply(measure, (read, paths, options.repeats)))
        shape = f"{len(frames[0]):,} x {sum(frame.shape[1] for frame in frames):,}"
        figures = "".join(f"{wall:7.2f}{cpu:7.2f}{megabytes:7.0f}" for wall, cpu, megabytes in costs)
        wall, cpu, _ = costs[1] / costs[0]
        print(f"{name + ', ' + suffix:<28}{shape:>14}{figures}{wall:7.1f}{cpu:7.1f}{target:7}", flush=True)


if __name__ == "__main__":
    main()
