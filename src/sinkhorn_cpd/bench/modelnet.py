"""The paper's ModelNet40 protocol, on any folder of shapes or on the authors' stored pairs."""

from functools import partial
from pathlib import Path

import numpy as np

from ..cloud import Array, as_array
from ..errors import InputError
from ..io import PathLike
from ..jobs.folders import cloud_files
from ..transforms import Linear
from .cases import Case, Trial, cut, drawn, generator, reoriented, unit_shape
from .npz import read_npz

_LIMITS = 1.0, 0.1
_ANGLE, _SHIFT, _KEPT, _POINTS, _NOISE, _CLIP = 30.0, 0.5, 0.9, 2048, 0.01, 0.05
_MESH_SAMPLES = 8192


def modelnet_trial(shape: Array, rng: np.random.Generator) -> Trial:
    """Make a pair from a shape in the unit ball: each cloud is cut, drawn and disturbed on its own."""
    from scipy.spatial.transform import Rotation

    def view() -> Array:
        points = drawn(cut(shape, _KEPT, rng), _POINTS, rng)
        return points + rng.normal(0, _NOISE, points.shape).clip(-_CLIP, _CLIP)

    turn = Rotation.from_euler("xyz", rng.uniform(-_ANGLE, _ANGLE, 3), degrees=True)
    motion = Linear.from_parts(turn.as_matrix(), rng.uniform(-_SHIFT, _SHIFT, 3))
    return Trial(view(), motion(view()), motion.matrix)


def modelnet_cases(
    data: PathLike, *, trials: int = 1, random_orientation: bool = False, seed: int = 0
) -> list[Case]:
    """List `trials` pairs for each shape in or below a folder, or the pairs in an .npz archive.

    The archive has the entries `source`, `target`, `R_gt` and `t_gt`.
    """
    if trials < 1:
        raise InputError(f"trials must be at least 1, not {trials}")
    path = Path(data).resolve()
    shapes: dict[str, Path | Trial]
    if path.is_dir():
        shapes = {file.relative_to(path).as_posix(): file for file in cloud_files(path, below=True)}
    else:
        shapes = {f"pair {index}": trial for index, trial in enumerate(_stored(path))}
        trials = trials if random_orientation else 1
    return [
        Case(
            {"shape": name, "trial": index},
            partial(_load, shape, (seed, name, index), random_orientation),
            _LIMITS,
            (shape if isinstance(shape, Path) else path,),
        )
        for name, shape in shapes.items()
        for index in range(trials)
    ]


def _stored(path: Path) -> list[Trial]:
    entries = read_npz(path, ["source", "target", "R_gt", "t_gt"])
    if any(getattr(entry, "ndim", 1) == 0 or len(entry) != len(entries[0]) for entry in entries):
        raise InputError(f"{path}: source, target, R_gt and t_gt differ in length")
    if not len(entries[0]):
        raise InputError(f"{path}: it holds no pair")
    trials = []
    for row in zip(*entries, strict=True):
        source, target, turn, shift = (as_array(entry, f"{path}: each entry") for entry in row)
        if turn.shape != (3, 3) or shift.size != 3:
            raise InputError(f"{path}: each R_gt must be 3 × 3, and each t_gt three numbers")
        trials.append(Trial(source, target, Linear.from_parts(turn, shift.ravel()).matrix))
    return trials


def _load(shape: Path | Trial, labels: tuple[int, str, int], turned: bool) -> Trial:
    rng = generator(*labels)
    trial = shape if isinstance(shape, Trial) else modelnet_trial(unit_shape(shape, _MESH_SAMPLES), rng)
    return reoriented(trial, rng) if turned else trial
