"""Rerun every speed benchmark in turn. Use an idle Linux machine with 10 GB of free disk and 20 GB of memory.

The peers are installed with uv, on first use, each into a virtual environment of its own under --peers.
"""

import argparse
import os
import platform
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
PEERS = {  # name: (its Python, its packages)
    "scanpy": ("3.11", ["scanpy==1.11.5", "decoupler==2.2.0"]),
    "openfhe": ("3.10", ["openfhe==1.6.1.0.22.4", "numpy"]),
    "mpyc": ("3.11", ["mpyc==0.11", "gmpy2", "numpy"]),
}
BENCHMARKS = {  # name: (its script and options, its peer)
    "start-up": (["start_up.py"], None),
    "survival": (["survival.py"], "openfhe"),
    "pseudobulk": (["pseudobulk.py", "--repeats", "3"], "scanpy"),
    "end-to-end": (["end_to_end.py"], "scanpy"),
    "commands": (["commands.py"], None),
    "svd": (["svd.py"], None),
    "sharing": (["sharing.py"], "mpyc"),
    "pathways": (["pathways.py"], None),
    "network": (["network.py"], None),
    "link": (["link.py"], None),
    "tables": (["tables.py"], None),
    "forms": (["pseudobulk.py", "--repeats", "1", "--forms"], "scanpy"),
}


def peer_python(name, peers):
    python, (version, packages) = peers.absolute() / name / "bin" / "python", PEERS[name]
    if not python.exists():
        subprocess.run(["uv", "venv", "--python", version, peers / name], check=True)
        install = ["uv", "pip", "install", "--compile-bytecode", "--python", python]
        subprocess.run([*install, *packages], check=True)
    return python


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--peers", type=Path, default=Path.home() / ".cache" / "unpooled-peers")
    parser.add_argument("--reference", help="the folder of real data, for `pathways`; else it is synthetic")
    options = parser.parse_args()
    environment, failed = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}, []
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or every start would be charged for compiling
    print(
        f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}, one BLAS thread"
    )
    for name in options.only:
        (script, *arguments), peer = BENCHMARKS[name]
        if peer:
            arguments += ["--peer-python", peer_python(peer, options.peers)]
        if name == "pathways" and options.reference:
            arguments += ["--reference", options.reference]
        print(f"\n## {name}\n", flush=True)
        start = time.perf_counter()
        if subprocess.run(
            [sys.executable, HERE / script, *arguments], env=environment, check=False
        ).returncode:
            failed.append(name)
        print(f"({name} took {time.perf_counter() - start:.0f} s)", flush=True)
    if failed:
        sys.exit(f"These did not finish: {', '.join(failed)}")


if __name__ == "__main__":
    main()
