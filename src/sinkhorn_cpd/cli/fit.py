"""`scpd fit`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from .. import io
from ..io.formats import naming
from .console import registering
from .models import WARPS, model_for
from .outputs import Outputs
from .reading import Columns, pairable
from .selection import weights_for


def command(
    source: Path,
    target: Path,
    /,
    *,
    method: str = "least-squares",
    model: str = "rigid",
    smoothness: float | None = None,
    noise_bound: float | None = None,
    by_row: bool = False,
    weights: str | None = None,
    normals: Path | None = None,
    directions: Path | None = None,
    init: Path | None = None,
    lock: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    allow_mirror: bool = False,
    seed: int = 0,
    threads: int | None = None,
    tables: Columns = Columns(),  # noqa: B008
    outputs: Outputs = Outputs(),  # noqa: B008
) -> int:
    """Find the transform that takes each point of SOURCE to the point of TARGET with its label or row.

    Args:
        source: The points to move.
        target: Where each should go.
        method: least-squares or sdp; or, if some pairs may be false, ransac, teaser, gnc or irls.
        model: rigid, similarity, affine, nonrigid or tps.
        smoothness: For a warp: above 1 it is stiffer than the data ask for, and below 1 more supple.
        noise_bound: For a robust method, the largest residual of a true pair. By default it is estimated.
        by_row: Pair the points by row, whatever their labels.
        weights: The attribute of SOURCE that weights the pairs.
        normals: For sdp, a file of one vector a target row. One that is not 0 makes that target a plane.
        directions: The same for lines.
        init: A transform file: where irls starts, and from where locks are counted.
        lock: Motions to hold at zero, such as tz,rx,ry.
        allow_mirror: The result may be a mirror image.
        seed: For the methods that draw at random.
        threads: The most threads to use.
    """
    from ..fitting import fit
    from .saved import load_for

    outputs.check([source, target, init, normals, directions], warp=model in WARPS)
    moving, fixed = tables.read(source, target, outputs.ras)
    with naming(source):
        shares = weights_for(moving, (), weights)
    with registering():
        result = fit(
            moving,
            pairable(moving, fixed, by_row),
            method,
            model=model_for(model, smoothness),
            weights=shares,
            noise_bound=noise_bound,
            normals=normals and io.read(normals, ras=outputs.ras).points,
            directions=directions and io.read(directions, ras=outputs.ras).points,
            init=init and load_for(init, source, target, ras=outputs.ras),
            lock=[name for names in lock for name in names.lower().replace(",", " ").split()],
            allow_mirror=allow_mirror,
            seed=seed,
            threads=threads,
        )
    return outputs.deliver(result, moving, fixed, (source, target))
