"""What the benchmarks share."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from sinkhorn_cpd.bench.tables import figure


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (figure(cell) if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def peak_megabytes() -> float:
    """Return this process's peak memory on Linux. Unlike `ru_maxrss`, it leaves out the parent's."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
