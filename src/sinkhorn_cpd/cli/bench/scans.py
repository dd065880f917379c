"""`scpd bench scans`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from .shared import DEFAULTS, Run, measured, show_table


def command(
    data: Path,
    *,
    benchmark: str | None = None,
    min_overlap: float = 0.0,
    pairs: int | None = None,
    max_rotation: float | None = None,
    max_translation: float | None = None,
    random_orientation: Annotated[bool, Parameter(negative="--as-stored")] = True,
    plot: Path | None = None,
    run: Run = DEFAULTS,
) -> None:
    """Align the pairs of real scans that a folder's pairs.json lists.

    Args:
        data: The folder. Each pair has a source, a target and a matrix, and may have an overlap and a
            benchmark.
        benchmark: Only the pairs of this list, such as 3DMatch or 3DLoMatch.
        min_overlap: Only the pairs with at least this overlap.
        pairs: Draw this many of them.
        max_rotation: A hit's largest rotation error: by default 5°, and 15° on the two lists above.
        max_translation: A hit's largest translation error: by default any, and 0.3 on those lists.
        random_orientation: Turn and shift each source at random first, or leave it as stored.
        plot: An HTML file for plots of error against overlap.
    """
    import numpy as np

    from ...bench.scans import scan_cases
    from ...bench.tables import grouped, plot_sweeps, summary_table, sweep_table

    cases = scan_cases(
        data,
        benchmark=benchmark,
        min_overlap=min_overlap,
        pairs=pairs,
        max_rotation=max_rotation,
        max_translation=max_translation,
        random_orientation=random_orientation,
        seed=run.seed,
    )
    rows = measured("scans", cases, run, max_rotation, max_translation, random_orientation, plot=plot)
    binned = [
        row
        | {"axis": "overlap", "level": np.floor(10 * row["overlap"]) / 10, "hit": 100 * (row["success"] == 1)}
        for row in rows
        if np.isfinite(row["overlap"])
    ]
    if binned:
        show_table("Recall %, by overlap from", sweep_table(binned, "hit"))
    for name, listed in grouped(rows, "benchmark").items():
        show_table(name or str(data), summary_table(listed))
    if plot:
        plot_sweeps(binned or [row | {"axis": "all pairs", "level": 0} for row in rows], plot)
