"""What scans are inspected against: the model, its datum faces and the limits."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..api import prepare
from ..cloud import Array, Cloud
from ..deviation.comparing import is_mesh, walls_of
from ..deviation.walls import Walls
from ..errors import InputError
from ..geometry.mesh import sample_surface
from ..inputs import as_cloud
from ..io.units import metres_in
from ..models.motion import motion_matrix
from ..transforms import Linear

_SAMPLES = 20_000  # of a surface: its scanned share is then known to a third of a percent
_FAR = 0.05  # of the model's diagonal: a fixture reaches further from the part than this
_HELD = 3e-3  # a motion is held if this share of its square goes across the surface: slopes of 3°
_DATUM_STEPS = 12
_ALIKE = 0.8  # the cosine between normals of one face


@dataclass(frozen=True)
class Specification:
    """The options of `inspect` that decide a result."""

    tolerance: float
    max_distance: float | None = None
    scan_unit: str | None = None
    cad_unit: str | None = None
    columns: Any = None


class Surface:
    """A mesh with its `walls`, and even `samples` of it with their outward `normals`."""

    def __init__(self, mesh: Cloud, name: str) -> None:
        if not is_mesh(mesh):
            raise InputError(f"{mesh.metadata.get('path', name)}: {name} must be a mesh of triangles in 3-D")
        self.mesh, self.walls = mesh, walls_of(mesh)
        self.samples = sample_surface(mesh.points, np.asarray(mesh.faces), _SAMPLES)
        self.normals = self.walls.normals[self.walls.tree.nearest(self.samples)[0]]


class Design(Surface):
    """The model, prepared once for all its scans.

    Attributes:
        unit: The name of the model's unit, if it is known.
        scale: The model's units in one of the scans'.
        digits: The decimals that a position needs.
        far: How far from the model a piece of a scan must reach to be taken for a fixture.
    """

    def __init__(self, cad: Any, datums: Any, specification: Specification) -> None:
        super().__init__(as_cloud(cad, "the model"), "the model")
        self.tolerance, self.max_distance = specification.tolerance, specification.max_distance
        stated, given, scanned = (
            self.mesh.metadata.get("unit"),
            specification.cad_unit,
            specification.scan_unit,
        )
        if stated and given and metres_in(stated) != metres_in(given):
            raise InputError(f"the model's file states its unit as {stated}, not {given}")
        self.unit = stated or given or (scanned and "mm")
        self.scale = metres_in(scanned) / metres_in(self.unit or "mm") if scanned else 1.0
        self.size = float(np.linalg.norm(np.ptp(self.samples, axis=0)))
        self.digits = max(int(np.ceil(3.5 - np.log10(self.size))), 0)
        self.far = self.max_distance or max(_FAR * self.size, 10 * self.tolerance)
        self.prepared = prepare(self.mesh)
        self.datums = None if datums is None else Surface(as_cloud(datums, "the datums"), "the datums")
        if self.datums:
            gap = np.percentile(abs(self.walls.tree.nearest(self.datums.samples)[1]), 90)
            if gap > self.tolerance:
                raise InputError(
                    f"the datum faces lie up to {gap:.3g} off the model: export them in its frame and unit"
                )

    def held(self, points: Array, normals: Array) -> Array:
        """Return as columns (6, K) the motions that contact with a surface at these points resists."""
        levers = self._levers(points, normals)
        shares, motions = np.linalg.eigh(levers.T @ levers / max(len(levers), 1))
        return motions[:, shares > _HELD]

    def on_datums(self, points: Array) -> tuple[Linear, bool]:
        """Return the least-squares motion of aligned points onto the datum faces, and whether all were seen.

        What the datums leave free stays as it is.
        """
        assert self.datums
        pose, wanted = Linear.identity(3), self.held(self.datums.samples, self.datums.normals)
        points = points[:: len(points) // (5 * _SAMPLES) + 1]
        for _ in range(_DATUM_STEPS):
            places, normals, heights = self._datum_contacts(pose(points), self.datums.walls)
            levers = self._levers(places, normals) @ wanted
            if np.linalg.matrix_rank(levers, (_HELD * len(levers)) ** 0.5 / 3) < wanted.shape[1]:
                return pose, False
            # Huber's weights: a burr does not pull, yet a face that is off as a whole is still brought home.
            limit = 2 * np.median(abs(heights)) + 1e-12 * self.size
            roots = np.sqrt(limit / abs(heights).clip(limit))
            step = wanted @ np.linalg.lstsq(levers * roots[:, None], -heights * roots)[0]
            step[3:] /= self._radius
            pose = Linear(motion_matrix(step, self.samples.mean(axis=0))) @ pose
        return pose, True

    def _datum_contacts(self, points: Array, datums: Walls) -> tuple[Array, Array, Array]:
        """Return the points whose nearest face of the model is a datum, its normals, and their heights."""
        rows, heights = self.walls.tree.nearest(points)
        normals = self.walls.normals[rows]
        feet = points - heights[:, None] * normals
        found = datums.tree.nearest(feet, self.tolerance)[0]
        on = (found >= 0) & (abs(np.einsum("ij,ij->i", datums.normals[found], normals)) > _ALIKE)
        return points[on], normals[on], heights[on]

    @property
    def _radius(self) -> float:
        return float(np.sqrt(self.samples.var(axis=0).sum()))

    def _levers(self, points: Array, normals: Array) -> Array:
        return np.hstack([normals, np.cross((points - self.samples.mean(axis=0)) / self._radius, normals)])
