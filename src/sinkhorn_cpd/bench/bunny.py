"""The paper's four sweeps: noise, outliers, overlap and rotation."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..cloud import Array
from ..errors import InputError
from ..io import PathLike
from .cases import Case, Trial, cut, direction, drawn, generator, random_motion, reoriented, unit_shape
from .npz import read_npz
from .shapes import made_up_shape

SWEEPS: dict[str, tuple[float, ...]] = {
    "noise": (0.01, 0.02, 0.03, 0.04, 0.05),
    "outlier": (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7),
    "overlap": (0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
    "rotation": (10, 20, 30, 40, 50, 60, 70, 80, 90),
}
_POINTS, _CLUTTER_RADIUS, _SHIFT = 3000, 2.0, 0.5


def bunny_trial(
    source: Array,
    rng: np.random.Generator,
    noise: float = 0.02,
    outlier: float = 0.2,
    overlap: float = 0.9,
    rotation: float = 30.0,
) -> Trial:
    """Make a target from a `source` in the unit ball, as the paper does.

    A random plane keeps the share `overlap`; Gaussian `noise` is added; the share `outlier` is replaced by
    points uniform in a ball of radius 2; the whole is turned by `rotation` degrees and shifted.
    """
    if not (0 <= noise < np.inf and 0 <= outlier < 1 and 0 < overlap <= 1 and np.isfinite(rotation)):
        raise InputError("noise must be 0 or more, outliers in [0, 1), overlap in (0, 1], the angle finite")
    target = cut(source, overlap, rng)
    target = target + rng.normal(0, noise, target.shape)
    rows = rng.choice(len(target), round(outlier * len(target)), replace=False)
    target[rows] = direction(rng, len(rows)) * _CLUTTER_RADIUS * np.cbrt(rng.random((len(rows), 1)))
    motion = random_motion(rng, _SHIFT, rotation)
    return Trial(source, motion(rng.permutation(target)), motion.matrix)


def bunny_cases(
    data: PathLike | None = None,
    cloud: Any = None,
    *,
    axes: Iterable[str] = tuple(SWEEPS),
    trials: int = 20,
    random_orientation: bool = False,
    seed: int = 0,
) -> list[Case]:
    """List the trials stored in the folder `data`, or ones made from any `cloud` or a made-up shape.

    The folder holds source.npy, and files such as noise_0.01.npz with `target`, `R` and `t` for each trial.
    """
    if data is not None and cloud is not None:
        raise InputError("give a folder of stored trials or a cloud, not both")
    if trials < 1:
        raise InputError(f"trials must be at least 1, not {trials}")
    origin: Path | Array
    if data is not None:
        origin = Path(data).resolve()
        if not (origin / "source.npy").is_file():
            raise InputError(f"{data}: not a folder of stored trials, as it has no source.npy")
    elif cloud is None:
        origin = made_up_shape(_POINTS)
    else:
        origin = drawn(unit_shape(cloud, _POINTS), _POINTS, generator(seed, "source"))
    cases = []
    for axis in dict.fromkeys(axes):
        if axis not in SWEEPS:
            raise InputError(f"unknown axis {axis!r}: choose from {', '.join(SWEEPS)}")
        for level in SWEEPS[axis]:
            count, files = trials, [Path(cloud)] if isinstance(cloud, str | Path) else []
            if isinstance(origin, Path):
                files = [origin / f"{axis}_{level:g}.npz", origin / "source.npy"]
                count = min(trials, len(read_npz(files[0], ["t"])[0]))
            cases += [
                Case(
                    {"axis": axis, "level": level, "trial": trial},
                    partial(_load, origin, axis, level, trial, random_orientation, seed),
                    files=tuple(files),
                )
                for trial in range(count)
            ]
    return cases


def _load(origin: Path | Array, axis: str, level: float, index: int, turned: bool, seed: int) -> Trial:
    from ..io import read
    from ..transforms import Linear

    rng = generator(seed, axis, level, index)
    if isinstance(origin, Path):
        targets, turns, shifts = read_npz(origin / f"{axis}_{level:g}.npz", ["target", "R", "t"])
        truth = Linear.from_parts(turns[index], shifts[index]).matrix
        trial = Trial(read(origin / "source.npy").points, targets[index].copy(), truth)
    else:
        trial = bunny_trial(origin, rng, **{axis: level})
    return reoriented(trial, rng) if turned else trial
