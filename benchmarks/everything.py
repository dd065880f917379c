"""Measure every figure of docs/benchmarks again, and write each page's tables to a Markdown file."""

import argparse
import subprocess
import sys
from pathlib import Path

PAGES = {
    "rigid": ["rigid.py --data DATA --seed 7"],
    "warps": ["warps.py --data DATA --models nonrigid tps --patience 15"],
    "methods": [
        "methods.py --data DATA",
        "methods.py --data DATA --only baselines",
        "memory.py",
        "awkward.py",
    ],
    "many": ["many.py --data DATA", "shuffled.py --data DATA"],
    "files": ["files.py"],
    "startup": ["startup.py --data DATA"],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of research data sets")
    parser.add_argument("--output", type=Path, default=Path("build/figures"))
    parser.add_argument("--only", nargs="+", choices=PAGES, default=list(PAGES))
    given = parser.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    for page in given.only:
        tables = []
        for command in PAGES[page]:
            print(command, flush=True)
            script, *words = (str(given.data) if word == "DATA" else word for word in command.split())
            tables.append(subprocess.check_output([sys.executable, Path(__file__).with_name(script), *words]))
        (given.output / f"{page}.md").write_bytes(b"\n".join(tables))
