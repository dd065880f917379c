"""Install the package afresh, outside the checkout, and time what a new user meets first.

python benchmarks/startup.py --data DIR [--source wheel git]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

import numpy as np

from sinkhorn_cpd import metrics

ROOT = Path(__file__).resolve().parents[1]
REPEATS = 7
PAIR = "bun045.ply", "bun000.ply"


def run(folder: Path, *command: str | Path) -> float:
    """Run a command in the folder, with no path or cache from outside it, and return its seconds."""
    outside = ("PYTHONPATH", "NUMBA_CACHE_DIR", "OPENBLAS_NUM_THREADS")
    environment = {name: value for name, value in os.environ.items() if name not in outside}
    environment["XDG_CACHE_HOME"] = str(folder / "cache")
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} exits with {done.returncode}:\n{done.stderr}")
    return time.perf_counter() - started


def install(source: str, folder: Path) -> Path:
    """Install a wheel or the last commit in a new environment, and return its commands' folder."""
    venv.create(folder / "env", with_pip=True)
    scripts = folder / "env" / ("Scripts" if os.name == "nt" else "bin")
    what: str | Path = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(folder, scripts / "pip", "wheel", "--no-deps", ROOT)
        what = next(folder.glob("*.whl"))
    run(folder, scripts / "pip", "install", what)
    return scripts


def measure(scripts: Path, folder: Path, bunny: Path) -> dict[str, str]:
    def usual(*command: str | Path) -> str:
        return f"{statistics.median(run(folder, *command) for _ in range(REPEATS)):.2f} s"

    scpd = scripts / "scpd"
    register = scpd, "register", *(bunny / name for name in PAIR), "-o", "aligned.ply", "--matrix", "m.txt"
    figures = {
        "First `scpd demo`, compiling included": f"{run(folder, scpd, 'demo'):.1f} s",
        "`scpd demo` again": usual(scpd, "demo"),
        "`python -c 'import sinkhorn_cpd'`": usual(scripts / "python", "-c", "import sinkhorn_cpd"),
        "`scpd --help`": usual(scpd, "--help"),
        "First `scpd register` after the demo": f"{run(folder, *register):.1f} s",
        "`scpd register` again": usual(*register),
    }
    source, target = map(json.loads((bunny / "poses.json").read_text()).get, PAIR)
    error = metrics.rotation_error(np.loadtxt(folder / "m.txt"), np.linalg.inv(target) @ source)
    return figures | {"Its rotation error": f"{error:.3f}°"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--source", nargs="+", choices=["wheel", "git"], default=["wheel", "git"])
    arguments = parser.parse_args()
    columns = []
    for source in arguments.source:
        with tempfile.TemporaryDirectory() as name:
            scripts = install(source, Path(name))
            columns.append(measure(scripts, Path(name), arguments.data.resolve() / "stanford-bunny"))
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    for row in (["Installed from", *arguments.source], ["---"] * (len(columns) + 1), *rows):
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
