"""`scpd register`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from .. import io
from ..cloud import Cloud
from ..io.formats import naming
from ..io.large import is_large
from .console import progress_bar, registering
from .models import WARPS, model_for
from .outputs import Outputs
from .reading import Columns, Features, pairable
from .selection import sample_of, weights_for

_Repeated = Annotated[tuple[str, ...], Parameter(show_default=False)]


def command(
    source: Path,
    target: Path,
    /,
    *,
    model: str = "rigid",
    smoothness: float | None = None,
    method: str = "auto",
    init: Path | None = None,
    lock: _Repeated = (),
    mask: _Repeated = (),
    source_mask: _Repeated = (),
    target_mask: _Repeated = (),
    source_weights: str | None = None,
    target_weights: str | None = None,
    landmarks: tuple[Path, Path] | None = None,
    landmark_columns: str | None = None,
    by_row: bool = False,
    allow_mirror: bool = False,
    seed: int = 0,
    threads: int | None = None,
    device: str | None = None,
    features: Features = Features(),  # noqa: B008
    tables: Columns = Columns(),  # noqa: B008
    outputs: Outputs = Outputs(),  # noqa: B008
) -> int:
    """Find the transform that lays SOURCE on TARGET.

    Args:
        source: The cloud or mesh to move.
        target: The cloud or mesh that stays.
        model: rigid, similarity, affine, nonrigid or tps.
        smoothness: For a warp: above 1 it is stiffer than the data ask for, and below 1 more supple.
        method: auto searches for the pose; any other name runs that one method.
        init: A transform file to refine, in any format that this command writes. The result lies near it.
        lock: Motions to hold at zero, such as tz,rx,ry.
        mask: Fit only the points of both files that meet a condition, such as classification=2. Repeat it
            for several conditions. The output still has every point.
        source_mask: A condition for the source alone.
        target_mask: A condition for the target alone.
        source_weights: The attribute that weights the source's points.
        target_weights: The attribute that weights the target's points.
        landmarks: Two point files, the source's and the target's. Their labels pair them, or else their rows.
        landmark_columns: Those of x, y and z in these files.
        by_row: Pair the landmarks by row, whatever their labels.
        allow_mirror: The result may be a mirror image.
        seed: For the methods that draw at random.
        threads: The most threads to use.
        device: Where to compute, such as cuda.
    """
    outputs.check([source, target, init, *(landmarks or ())], warp=model in WARPS)
    start = None
    if init:
        from .saved import load_for

        start = load_for(init, source, target, ras=outputs.ras)
    with progress_bar() as progress:
        clouds: list[Cloud] = []
        weights = []
        choices = tables.choices(source, target)
        for path, conditions, attribute in (
            (source, source_mask, source_weights),
            (target, target_mask, target_weights),
        ):
            progress("reading", len(clouds) / 2)
            if choices[len(clouds)] is None and is_large(path) and not outputs.pairs:
                clouds.append(sample_of(path, mask + conditions, attribute, partial(progress, "reading")))
            else:
                clouds.append(io.read(path, choices[len(clouds)], ras=outputs.ras))
            with naming(path):
                weights.append(weights_for(clouds[-1], mask + conditions, attribute))
        marks: list[Any] | None = None
        if landmarks:
            lists = Columns(columns=landmark_columns).read(*landmarks, outputs.ras)
            marks = [lists[0], pairable(*lists, by_row)]
        from ..api import register

        with registering():
            result = register(
                clouds[0],
                clouds[1],
                model=model_for(model, smoothness),
                method=method,
                init=start,
                lock=[name for names in lock for name in names.lower().replace(",", " ").split()],
                source_weights=weights[0],
                target_weights=weights[1],
                features=features.choice,
                landmarks=marks,
                allow_mirror=allow_mirror,
                seed=seed,
                threads=threads,
                device=device,
                progress=progress,
            )
    return outputs.deliver(result, clouds[0], clouds[1], (source, target))
