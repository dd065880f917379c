"""Thin a cloud to one of its own points in each cell of a grid, whole or chunk by chunk."""

from dataclasses import replace

import numpy as np

from ..cloud import Array, Cloud
from ..errors import InputError

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


def check_spacing(spacing: float | None) -> None:
    if spacing is not None and not 0 < spacing < np.inf:
        raise InputError(f"spacing must be a positive length, not {spacing}")


def rows_of(cloud: Cloud, rows: Array) -> Cloud:
    """Return some of the points, with their attributes and no faces."""
    attributes = {name: np.asarray(values)[rows] for name, values in cloud.attributes.items()}
    metadata = {key: value for key, value in cloud.metadata.items() if key != "records"}
    return replace(cloud, points=cloud.points[rows], attributes=attributes, faces=None, metadata=metadata)


class Thinner:
    """Called on the parts of a cloud, it keeps each cell's first valid point; without a `spacing`, all.

    A cell is remembered by a hash of 64 bits. Among 100 million cells, two share one once in 4,000 clouds.
    """

    def __init__(self, spacing: float | None) -> None:
        check_spacing(spacing)
        self.spacing = spacing
        self._seen: list[Array] = []  # sorted runs, each less than half as long as the one before

    def __call__(self, cloud: Cloud) -> Cloud:
        if self.spacing is None:
            return cloud
        if cloud.faces is not None and len(cloud.faces):
            raise InputError("a spacing thins clouds, not meshes: their faces would be lost")
        rows = np.flatnonzero(np.isfinite(cloud.valid_points()).all(axis=1))
        keys = np.zeros(len(rows), np.uint64)
        for values in cloud.points.T:
            keys ^= (np.floor(values[rows] / self.spacing) + 0.0).view(np.uint64)
            for _ in range(2):
                keys ^= keys >> np.uint64(32)
                keys *= _MIXER
        keys, firsts = np.unique(keys, return_index=True)
        for run in self._seen:
            fresh = run.take(np.searchsorted(run, keys), mode="clip") != keys
            keys, firsts = keys[fresh], firsts[fresh]
        while self._seen and len(self._seen[-1]) <= 2 * len(keys):
            keys = np.sort(np.concatenate([self._seen.pop(), keys]), kind="stable")
        self._seen += [keys] * bool(len(keys))
        return rows_of(cloud, rows[np.sort(firsts)])
