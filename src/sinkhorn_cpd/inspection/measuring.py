"""Measure a scan in one pose: its deviations without the noise, their peaks, and what was not scanned."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..cloud import Array
from ..deviation.neighbourhoods import components, neighbours, principal_axes
from ..transforms import Linear
from .background import noise_of, on_part
from .design import Design
from .results import Inspection, Place

_MEDIANS = 9, 35, 141  # points in a median: each has half the noise of the one before
_MEDIAN_ERROR = 1.2533  # the standard error of a median over that of a mean
_CERTAIN = 5.0  # standard errors that noise exceeds at one point in two million
_PEAK = 15  # points to which a peak's quadric is fitted
_PLACES = 10
_SEEN = 1.5  # a place is scanned if a point is within this many neighbourhood radii
_PART = 100_000  # medians taken at once


@dataclass(frozen=True, eq=False)
class Measurement:
    """One pose of a scan.

    Attributes:
        pose: From the scan, in the model's unit, to the model.
        rows: (K,) the scan's points that are on the part, to which the other arrays belong.
        points, normals: (K, 3) where they lie, and the model's outward normal there.
        distances, filtered: (K,) their deviations, as measured and without the noise.
        radius: Of a usual neighbourhood.
    """

    inspection: Inspection
    pose: Linear
    rows: Array
    points: Array
    normals: Array
    distances: Array
    filtered: Array
    radius: float

    def nearest(self, places: Array, normals: Array) -> Array:
        """Return for places on the model the point that measures each, on the same side of it; or -1."""
        return _nearest(self.points, self.normals, self.distances, self.radius, places, normals)


def measure(scan: Array, pose: Linear, design: Design) -> Measurement | None:
    """Judge distinct, finite points in a pose. None means that nothing is left of them on the model."""
    points, doubts = pose(scan), []
    triangles, found = design.walls.measure(points)
    rows = np.flatnonzero(on_part(points, triangles, found, design))
    if design.datums and len(rows):
        motion, held = design.on_datums(points[rows])
        doubts += ["the scan does not show enough of the datum faces to align on them"] * (not held)
        pose, points = motion @ pose, motion(points)
        triangles[rows], found[rows] = design.walls.measure(points[rows])
    rows = rows[abs(found[rows]) <= (design.max_distance or np.inf)]
    if len(rows) < _PEAK:
        return None
    points, found, normals = points[rows], found[rows], design.walls.normals[triangles[rows]]
    gaps, near = neighbours(points, _MEDIANS[0])
    noise, radius = noise_of(found, near), float(np.median(gaps[:, -1]))
    filtered, certain = _without_noise(points, found, near, noise, design.tolerance)
    places = _places(points, found, filtered, near, design.tolerance)
    beyond = abs(filtered) > design.tolerance
    position = ", ".join(f"{x:.{design.digits}f}" for x in places[0].position)
    worst = f"{places[0].deviation:+.3g}{' ' + design.unit if design.unit else ''} at ({position})"
    failed = certain.any() and not doubts
    if beyond.any() and not certain.any():
        doubts.append(f"a deviation of {worst} is too near the limit to tell, with noise of {noise:.2g}")
    status: Any = "fail" if failed else "doubt" if doubts else "pass"
    values = [place.deviation for place in places]
    seen = _nearest(points, normals, found, radius, design.samples, design.normals) >= 0
    inspection = Inspection(
        status,
        (f"the deviation reaches {worst}",) if failed else tuple(doubts),
        lowest=min(float(filtered.min()), *values),
        highest=max(float(filtered.max()), *values),
        places=places,
        rms=float(np.sqrt(np.mean(found**2))),
        noise=noise,
        within=float(1 - beyond.mean()),
        coverage=float(np.mean(seen)),
        measured=len(rows),
        left_out=len(scan) - len(rows),
    )
    return Measurement(inspection, pose, rows, points, normals, found, filtered, radius)


def _without_noise(
    points: Array, found: Array, near: Array, noise: float, tolerance: float
) -> tuple[Array, Array]:
    """Return local medians of the deviations, and whether each is out of tolerance beyond doubt.

    One that noise could have put past the limit takes more points, for as long as that changes it by no more
    than noise would (Lepski's rule). So a small dent is not smoothed away.
    """
    filtered, error = np.median(found[near], axis=1), _CERTAIN * _MEDIAN_ERROR * noise
    margin = error / _MEDIANS[0] ** 0.5
    certain = abs(filtered) > tolerance + margin
    open_rows = np.flatnonzero((abs(filtered) > tolerance) & ~certain)
    for count in _MEDIANS[1:]:
        if not len(open_rows):
            break
        parts = np.array_split(points[open_rows], len(open_rows) // _PART + 1)
        wider = np.concatenate([np.median(found[neighbours(points, count, p)[1]], axis=1) for p in parts])
        alike = abs(wider - filtered[open_rows]) <= margin
        open_rows, margin = open_rows[alike], error / count**0.5
        filtered[open_rows] = wider[alike]
        certain[open_rows] = abs(filtered[open_rows]) > tolerance + margin
        open_rows = open_rows[(abs(filtered[open_rows]) > tolerance) & ~certain[open_rows]]
    return filtered, certain


def _places(points: Array, found: Array, filtered: Array, near: Array, tolerance: float) -> tuple[Place, ...]:
    """Return the peak of each region that is out of tolerance; or with none, the two extremes."""
    side = np.sign(filtered) * (abs(filtered) > tolerance)
    if not side.any():
        ends = sorted({filtered.argmax(), filtered.argmin()}, key=lambda row: -abs(filtered[row]))
        return tuple(Place(float(filtered[row]), tuple(points[row].tolist()), 0) for row in ends)
    # Regions are joined at half the tolerance, or noise would cut the rim of each into many.
    wide = np.sign(filtered) * (abs(filtered) > tolerance / 2)
    region = components(near, (wide[near] == wide[:, None]) & (wide[:, None] != 0))
    worst_first = np.flatnonzero(side)[np.argsort(-abs(filtered[side != 0]), kind="stable")]
    peaks = worst_first[np.sort(np.unique(region[worst_first], return_index=True)[1])[:_PLACES]]
    sizes = np.bincount(region, side != 0)
    places = [
        Place(
            _peak(points[rows], found[rows], filtered[row]),
            tuple(points[row].tolist()),
            int(sizes[region[row]]),
        )
        for row, rows in zip(peaks, neighbours(points, _PEAK, points[peaks])[1], strict=True)
    ]
    return tuple(sorted(places, key=lambda place: -abs(place.deviation)))


def _peak(patch: Array, found: Array, median: float) -> float:
    """Return the height of a quadric through a patch of deviations: a median cuts off a dent's tip."""
    u, v = ((patch - patch[0]) @ principal_axes(patch)[1][:, 1:]).T / np.ptp(patch)
    terms = np.column_stack([np.ones(len(u)), u, v, u * u, u * v, v * v])
    sign = np.sign(median)
    height = (sign * terms @ np.linalg.lstsq(terms, found)[0]).max()
    return float(sign * max(abs(median), min(height, (sign * found).max())))


def _nearest(
    points: Array, normals: Array, found: Array, radius: float, places: Array, facing: Array
) -> Array:
    """Normals count as three more coordinates, which keeps the two sides of a sheet apart."""
    from scipy.spatial import KDTree

    reach = _SEEN * radius
    tree = KDTree(np.hstack([points - found[:, None] * normals, reach * normals]), balanced_tree=False)
    gaps, rows = tree.query(np.hstack([places, reach * facing]), distance_upper_bound=reach)
    return np.where(np.isfinite(gaps), rows, -1)
