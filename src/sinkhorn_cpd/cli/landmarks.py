"""Landmark files, as the commands take them."""

from pathlib import Path

import numpy as np

from .. import io
from ..cloud import Array
from ..io.formats import format_name
from ..transforms import Linear, Transform
from .console import say

_LPS_TO_RAS = Linear(np.diag([-1.0, -1.0, 1.0, 1.0]))


def read_landmarks(paths: tuple[Path, Path], ras: bool) -> tuple[Array, Array]:
    """Return two files' points in matching rows: by label if both have the same ones, else in their order."""
    clouds = [io.read(path) for path in paths]
    source, target = (
        _LPS_TO_RAS(cloud.points) if _converts(path, ras) else cloud.points
        for path, cloud in zip(paths, clouds, strict=True)
    )
    first, second = (
        next((list(values) for name, values in cloud.attributes.items() if name.lower() == "label"), [])
        for cloud in clouds
    )
    rows = {label: row for row, label in enumerate(second)}
    if first != second and len(first) == len(second) == len(rows) and rows.keys() == set(first):
        say(f"the labels of {paths[0].name} and {paths[1].name} differ in order, and pair the landmarks")
        target = target[[rows[label] for label in first]]
    return source, target


def for_files(transform: Transform, input: Path, output: Path, ras: bool) -> Transform:
    """Return a transform between RAS points as one between these files, of which markups are in LPS."""
    if _converts(input, ras) and transform.dimension == 3:
        transform = transform @ _LPS_TO_RAS
    return _LPS_TO_RAS @ transform if _converts(output, ras) and transform.dimension == 3 else transform


def _converts(path: Path, ras: bool) -> bool:
    return ras and format_name(path) == "markups"
