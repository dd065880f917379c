"""`scpd bench modelnet`."""

from pathlib import Path

from .shared import DEFAULTS, Run, measured, show_table


def command(data: Path, *, trials: int = 1, random_orientation: bool = False, run: Run = DEFAULTS) -> None:
    """Run the paper's ModelNet40 protocol.

    Args:
        data: A folder with clouds or meshes in or below it, or the authors' data.npz.
        trials: Pairs for each shape.
        random_orientation: Turn each source at random first.
    """
    from ...bench.modelnet import modelnet_cases
    from ...bench.tables import summary_table

    cases = modelnet_cases(data, trials=trials, random_orientation=random_orientation, seed=run.seed)
    own = run.sheet("modelnet").resolve()  # among the shapes, it would pass for one in the next run
    cases = [case for case in cases if own not in case.files] or cases
    rows = measured("modelnet", cases, run, random_orientation)
    show_table(f"The ModelNet protocol on {data}; a hit is within 1° and 0.1", summary_table(rows))
