"""A warp as a grid of displacements, in the formats of ITK and 3D Slicer."""

import math
from collections.abc import Callable, Iterable
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...cloud import Array, as_array
from ...errors import InputError
from ..atomic import PathLike, atomic_write, check_output
from .itk import MARK

SUFFIXES = (".nrrd", ".mha")
_MARGIN = 0.05  # of the box's longest side, all round
_ERROR = 5e-5  # of that side: what interpolating between the nodes may cost, where the warp bends most
_PROBES = 2000
_USUAL_NODES = 1_000_000  # the default spacing stays above the one that gives this many
_TEXT_NODES = 250_000  # likewise, for a text file
_MOST_NODES = 50_000_000


class Warp(Protocol):
    """What sampling needs of a warp."""

    @property
    def corners(self) -> Array: ...
    @property
    def dimension(self) -> int: ...
    def apply(self, points: Array) -> Array: ...
    def inverse(self) -> "Warp": ...


class Field(NamedTuple):
    """Displacements (..., NY, NX, D) at the nodes `origin` + `spacing` × (x, y, ...)."""

    origin: Array
    spacing: float
    vectors: Array

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.vectors.shape[-2::-1]


def check_field_path(path: PathLike) -> None:
    if Path(path).suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a displacement field is written as {' or '.join(SUFFIXES)}")


def write_field(path: PathLike, warp: Warp, spacing: float | None, bounds: Any, ras: bool) -> None:
    """Write a displacement image; see `Warp.export_field`."""
    check_field_path(path)
    check_output(path)
    field = _sampled(warp, spacing, bounds, ras, _USUAL_NODES)
    header = _nrrd_header(field) if Path(path).suffix.lower() == ".nrrd" else _meta_header(field)
    with atomic_write(path) as stream:
        stream.write(header.encode())
        stream.write(field.vectors.astype("<f8", copy=False).data)


def itk_text(warp: Warp, ras: bool) -> str:
    """Return a .tfm file. As for a matrix, it holds the transform that resamples: from target to source."""
    field, size = _sampled(warp.inverse(), None, None, ras, _TEXT_NODES), warp.dimension
    fixed = [*field.sizes, *field.origin, *[field.spacing] * size, *np.eye(size).ravel()]
    digits = 9 + max(math.ceil(math.log10(abs(field.vectors).max() / field.spacing / 1e3 + 1e-300)), 0)
    return (
        f"{MARK} V1.0\n#Transform 0\nTransform: DisplacementFieldTransform_double_{size}_{size}\n"
        f"Parameters: {_numbers(field.vectors.ravel().tolist(), digits=digits)}\n"
        f"FixedParameters: {_numbers(fixed)}\n"
    )


def _sampled(warp: Warp, spacing: float | None, bounds: Any, ras: bool, usual: int) -> Field:
    if spacing is not None and not (isinstance(spacing, Real) and 0 < spacing < math.inf):
        raise InputError(f"spacing must be a positive number, not {spacing!r}")
    corners = warp.corners if bounds is None else as_array(bounds, "bounds")
    if bounds is not None and not (
        corners.shape == (2, warp.dimension)
        and np.isfinite(corners).all()
        and (corners[1] > corners[0]).all()
    ):
        raise InputError(f"bounds must be the lowest and the highest corner of a {warp.dimension}-D box")
    signs = np.where(np.arange(warp.dimension) < 2, -1.0 if ras else 1.0, 1.0)
    corners = corners * signs

    def apply(points: Array) -> Array:
        return warp.apply(points * signs) * signs

    margin = _MARGIN * np.ptp(corners, axis=0).max() if bounds is None else 0.0
    low, sides = corners.min(axis=0) - margin, np.ptp(corners, axis=0) + 2 * margin
    spacing = spacing or _fine_enough(apply, low, sides, usual)
    counts = np.ceil(sides / spacing - 1e-9) + 1
    if counts.prod() > _MOST_NODES:
        raise InputError(
            f"a spacing of {spacing:g} gives {counts.prod():.3g} nodes, and the limit is {_MOST_NODES:,}"
        )
    axes = [start + spacing * np.arange(count) for start, count in zip(low, counts, strict=True)]
    vectors = np.empty((*map(len, axes[::-1]), len(low)))
    rows = vectors.reshape(-1, len(low))
    for start in range(0, len(rows), _USUAL_NODES):
        index = np.unravel_index(np.arange(start, min(start + _USUAL_NODES, len(rows))), vectors.shape[:-1])
        nodes = np.column_stack([axis[at] for axis, at in zip(axes, index[::-1], strict=True)])
        rows[start : start + _USUAL_NODES] = apply(nodes) - nodes
    return Field(low, float(spacing), vectors)


def _fine_enough(apply: Callable[[Array], Array], low: Array, sides: Array, usual: int) -> float:
    """Linear interpolation errs by an eighth of the second difference along each axis."""
    probes = low + sides * np.random.default_rng(0).random((_PROBES, len(low)))
    step, moved = sides.max() / 64, apply(probes)
    bends = sum(
        np.linalg.norm(apply(probes + by) + apply(probes - by) - 2 * moved, axis=1)
        for by in step * np.eye(len(low))
    )
    error = np.quantile(bends, 0.99) / 8 / np.ptp(moved, axis=0).max()
    return max(step * math.sqrt(_ERROR / max(error, _ERROR / 16)), (sides.prod() / usual) ** (1 / len(low)))


def _numbers(values: Iterable[float], separator: str = " ", digits: int = 17) -> str:
    return separator.join(f"{value:.{digits}g}" for value in values)


def _nrrd_header(field: Field) -> str:
    size = len(field.origin)
    space = "space: left-posterior-superior" if size == 3 else "space dimension: 2"
    directions = " ".join(f"({_numbers(row, ',')})" for row in field.spacing * np.eye(size))
    return (
        f"NRRD0004\ntype: double\ndimension: {size + 1}\n{space}\nsizes: {size} {_numbers(field.sizes)}\n"
        f"space directions: none {directions}\nkinds: vector{' domain' * size}\nendian: little\n"
        f"encoding: raw\nspace origin: ({_numbers(field.origin, ',')})\nintent_code:=1006\n\n"
    )


def _meta_header(field: Field) -> str:
    size = len(field.origin)
    return (
        f"ObjectType = Image\nNDims = {size}\nBinaryData = True\nBinaryDataByteOrderMSB = False\n"
        f"TransformMatrix = {_numbers(np.eye(size).ravel())}\nOffset = {_numbers(field.origin)}\n"
        f"ElementSpacing = {_numbers([field.spacing] * size)}\nDimSize = {_numbers(field.sizes)}\n"
        f"ElementNumberOfChannels = {size}\nElementType = MET_DOUBLE\nElementDataFile = LOCAL\n"
    )
