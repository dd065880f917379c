"""Check the arguments of `register` and state them in the working frames."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from .deformable import Deformable, deformable_model, for_model
from .errors import InputError
from .features import appearances
from .geometry.scan import Scan
from .inputs import as_cloud, checked_pose, device_of, scan_pair
from .io.labels import in_rows, partners
from .kernels.backend import backend_for
from .models.affine import Affine
from .models.motion import NAMES
from .models.rigid import Landmarks, Locks, Rigid
from .recipes.base import WARPS, Problem, Progress
from .transforms import Linear

KINDS = ("rigid", "similarity", "affine", "nonrigid", "tps")
# Radii that differ by less may only reflect clutter or partial views, so the scale then starts at 1.
_OTHER_SCALE = 3.0
# A similarity stays within this factor of the scale it starts from and of the ratio of the radii.
_SCALE_RANGE = 4.0


def set_up(
    source: Any,
    target: Any,
    *,
    source_weights: Any = None,
    target_weights: Any = None,
    model: Any = "rigid",
    device: Any = None,
    **options: Any,
) -> Problem:
    """Return the problem for the arguments of `register`. Single calls, batches and merges all enter here."""
    device = device_of(device, source, target)
    *inputs, model = for_model(source, target, source_weights, target_weights, model)
    return state_problem(*scan_pair(*inputs), model=model, device=device, **options)


def state_problem(
    moving: Scan,
    fixed: Scan,
    *,
    model: Any = "rigid",
    init: Any = None,
    lock: str | Iterable[str] = (),
    features: Any = "auto",
    landmarks: Any = None,
    allow_mirror: bool = False,
    seed: int = 0,
    device: Any = None,
    progress: Progress | None = None,
) -> Problem:
    """Return the problem of moving one scan onto another; see `register` for the options."""
    if not isinstance(model, Deformable) and not (isinstance(model, str) and model in KINDS):
        raise InputError(f"unknown model {model!r}: choose from {', '.join(KINDS)}")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number that is not negative, not {seed!r}")
    check_progress(progress)
    kind = model if isinstance(model, str) else model.kind
    guess = Linear.identity(moving.dimension) if init is None else checked_pose(init, moving.centre, kind)
    if kind != "rigid":
        # Work in units in which the first scale is 1, so that the two pyramids' levels correspond.
        ratio = fixed.radius * fixed.unit / (moving.radius * moving.unit)
        scale = guess.scale if init is not None or 1 / _OTHER_SCALE < ratio < _OTHER_SCALE else ratio
        moving = moving.in_unit(fixed.unit / scale)
    given = Linear(fixed.frame) @ guess @ Linear(moving.frame).inverse()
    pairs = None if landmarks is None else _landmarks(landmarks, moving, fixed)
    ratio = fixed.radius / moving.radius
    scales = min(ratio, 1) / _SCALE_RANGE, max(ratio, 1) * _SCALE_RANGE
    fitted: Any = Rigid(kind == "similarity", _locks(lock, kind, moving, given), pairs, scales)
    if kind == "affine":
        fitted = Affine(pairs, scales)
    elif kind in WARPS:
        fitted = deformable_model(model, kind, moving, fixed, pairs)
    return Problem(
        moving,
        fixed,
        kind,
        fitted,
        given,
        init is not None,
        pairs,
        allow_mirror,
        seed,
        backend_for(device, len(moving.points) + len(fixed.points)),
        progress,
        appearances(features, moving, fixed),
    )


def check_progress(progress: Any) -> None:
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function of a stage's name and a fraction, not {progress!r}")


def lock_names(lock: Any) -> list[str]:
    """Return one name, several or None as a list."""
    names = list(lock) if np.iterable(lock) and not isinstance(lock, str) else [] if lock is None else [lock]
    if unknown := [name for name in names if not isinstance(name, str) or name not in NAMES[3]]:
        raise InputError(f"unknown lock {unknown[0]!r}: choose from {', '.join(NAMES[3])}")
    return names


def _locks(lock: str | Iterable[str], kind: str, moving: Scan, given: Linear) -> Locks | None:
    locked = lock_names(lock)
    if not locked:
        return None
    if kind not in KINDS[:2]:
        raise InputError(f"locks hold parts of a rigid motion or a similarity, not of the {kind} model")
    if moving.dimension not in NAMES:
        raise InputError(f"locks need 2-D or 3-D points, not {moving.dimension}-D")
    free = [name not in locked for name in NAMES[moving.dimension]] + [True] * (kind == "similarity")
    centroid = np.average(moving.points, axis=0, weights=moving.weights)
    return Locks(np.array(free), given.matrix, given(centroid))


def _landmarks(landmarks: Any, moving: Scan, fixed: Scan) -> Landmarks:
    if not hasattr(landmarks, "__len__") or len(landmarks) != 2:
        raise InputError("landmarks must be a pair: (source_points, target_points)")
    first, second = (as_cloud(points, "landmarks") for points in landmarks)
    source, target = first.points, in_rows(second.points, partners(first, second))
    if source.shape != target.shape or source.shape[1:] != (moving.dimension,) or not len(source):
        raise InputError(
            f"landmarks must be two arrays of one shape (pairs, {moving.dimension}), "
            f"not {source.shape} and {target.shape}"
        )
    known = np.isfinite(source).all(axis=1) & np.isfinite(target).all(axis=1)
    if not known.any():
        raise InputError("no pair of landmarks is finite")
    return Landmarks(Linear(moving.frame)(source[known]), Linear(fixed.frame)(target[known]))
