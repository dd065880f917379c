"""`scpd bench bunny`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from .shared import DEFAULTS, Run, measured, show_table

Axis = Literal["noise", "outlier", "overlap", "rotation", "all"]


def command(
    cloud: Path | None = None,
    *,
    data: Path | None = None,
    axis: Annotated[tuple[Axis, ...], Parameter(consume_multiple=True)] = ("all",),
    trials: int = 20,
    random_orientation: bool = False,
    plot: Path | None = None,
    run: Run = DEFAULTS,
) -> None:
    """Run the paper's sweeps of noise, outliers, overlap and rotation.

    Args:
        cloud: A cloud or a mesh to make the trials from; by default a made-up shape.
        data: The folder of the paper's stored trials, instead.
        axis: The sweeps to run.
        trials: Pairs for each level.
        random_orientation: Turn each source at random first.
        plot: An HTML file for plots of error against level.
    """
    import numpy as np

    from ...bench.bunny import SWEEPS, bunny_cases
    from ...bench.tables import grouped, plot_sweeps, summary_table, sweep_table

    axes = SWEEPS if "all" in axis else axis
    cases = bunny_cases(
        data, cloud, axes=axes, trials=trials, random_orientation=random_orientation, seed=run.seed
    )
    rows = measured("bunny", cases, run, random_orientation, plot=plot)
    for name, sweep in grouped(rows, "axis").items():
        for summary in (np.mean, np.median):
            show_table(f"{name}: {summary.__name__} rotation error, °", sweep_table(sweep, "rre", summary))
    show_table("All trials; a hit is within 5°", summary_table(rows))
    if plot:
        plot_sweeps(rows, plot)
