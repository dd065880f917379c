"""Free-space violation: surface of one cloud where the other's sensor saw through.

Files seldom keep the viewpoint, so it is estimated as the place from which the cloud hides least of itself.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from ...cloud import Array
from ...geometry.features import View
from ...kernels.bvh import Tiles, pack
from ...kernels.rays import blocked

_CANDIDATES, _RANGE = 40, (0.1, 5.0)  # viewpoints to try, and their distances from the centre in radii
_STEPS = 0.4, 0.2  # of the climb from the best, as shares of its distance
_PROBES, _RAYS = 96, 300  # rays that test a viewpoint, and the fewest that test a pose
_FACING, _DENSITY = 0.3, 0.2  # what it is worth to face the surface, and to explain its density
_FLAT = 0.6  # a less flat cell has no normal to trust
_SHARED = 1.2  # in cells: surface this near to the seer's own only grazes its rays
_EXPLAINED = 0.8  # a cloud of which less is visible was not scanned from one place
_AS_LIKELY = 0.04  # another viewpoint from which at most this much more is hidden cannot be ruled out


class Sight(NamedTuple):
    """The (V, D) viewpoints that explain a view, the likeliest first, and the ends of their rays.

    Attributes:
        weights: (V, N) the cells that each ray stands for, or 0 if the view itself blocks it.
    """

    viewpoints: Array
    ends: Tiles
    weights: Array


def violations(seer: View, other: View, poses: Array, distances: Array) -> Array:
    """Return (2, P): the seer's cells that the other hides, from its likeliest and kindest viewpoint.

    `poses` (P, D + 1, D + 1) take the seer into the other's frame, where the other's cells lie at `distances`
    (P, M) from it, in cells.
    """
    step = max(min(len(seer), len(other)) // _RAYS, 1)
    if (Sight, step) not in seer.derived:
        seer.derived[Sight, step] = sight_from(estimate_viewpoints(seer), seer, step)
    hidden = seen_through(seer.derived[Sight, step], other, poses, distances)
    return np.array([hidden[:, 0], hidden.min(axis=1)]) if hidden.size else np.zeros((2, len(poses)))


def seen_through(sight: Sight, other: View, poses: Array, distances: Array) -> Array:
    """Return (P, V): the cells that the other hides from each viewpoint. See `violations`."""
    viewpoints, ends, weights = sight
    if not len(viewpoints):
        return np.zeros((len(poses), 0))
    rays = np.tile(viewpoints, (len(poses), 1)), np.repeat(poses, len(viewpoints), axis=0)
    solid = (distances > _SHARED) & (other.flatness > _FLAT)
    hits = blocked(*rays, ends, other.tiles, other.normals, solid.repeat(len(viewpoints), axis=0), other.size)
    return np.einsum("pvn,vn->pv", hits.reshape(len(poses), *weights.shape), weights)


def sight_from(viewpoints: Array, view: View, step: int) -> Sight:
    """Return the rays from each of the (V, D) viewpoints to every `step`th cell."""
    ends = pack(view.points[::step].copy())
    clear = 1 - _hidden(view, viewpoints, ends) if len(viewpoints) else 0.0
    return Sight(viewpoints, ends, clear * view.weights[::step] * step)


def estimate_viewpoints(view: View, leeway: float = _AS_LIKELY) -> Array:
    """Return the likeliest viewpoint and others that cannot be ruled out; none if none explains the view."""
    rows = np.linspace(0, len(view) - 1, min(len(view), _PROBES)).astype(np.intp)
    points, normals, counts = view.points[rows], view.normals[rows], np.log(view.counts[rows])
    ends, centre, dimension = pack(points), points.mean(axis=0), points.shape[1]
    radius, counts = np.sqrt(points.var(axis=0).sum()), counts - counts.mean()

    def rated(places: Array) -> tuple[Array, Array]:
        rays = points - places[:, None]
        ranges = np.sqrt(np.einsum("vnd,vnd->vn", rays, rays)) + view.size
        cosines = np.einsum("vnd,nd->vn", rays, normals) / ranges
        density = np.log((abs(cosines) + 0.1) / ranges ** (dimension - 1))
        density -= density.mean(axis=1, keepdims=True)
        fit = (
            density @ counts / np.sqrt(np.einsum("vn,vn->v", density, density) * (counts @ counts + 1) + 1e-9)
        )
        visible = 1 - _hidden(view, places, ends).mean(axis=1)
        facing = abs(cosines).mean(axis=1)
        return visible + _FACING * facing + _DENSITY * fit * abs(fit), visible

    places = centre + radius * _spread(dimension)
    for step in _STEPS:
        best = places[rated(places)[0].argmax()]
        stride = step * max(np.linalg.norm(best - centre), radius / 2)
        places = best + stride * np.vstack([np.zeros(dimension), np.eye(dimension), -np.eye(dimension)])
    best = places[rated(places)[0].argmax()]
    # A bowl is seen as well from outside as from inside, and a gentle one from afar.
    far = _RANGE[1] * radius * np.linalg.eigh(normals.T @ normals)[1][:, -1]
    places = np.array([best, 2 * centre - best, centre + far, centre - far])
    visible = rated(places)[1]
    return places[(visible > visible[0] - leeway) & (visible[0] > _EXPLAINED)]


def _hidden(view: View, viewpoints: Array, ends: Tiles) -> Array:
    size = viewpoints.shape[1] + 1
    unmoved = np.broadcast_to(np.eye(size), (len(viewpoints), size, size))
    solid = np.tile(view.flatness > _FLAT, (len(viewpoints), 1))
    return blocked(viewpoints, unmoved, ends, view.tiles, view.normals, solid, view.size)


@cache
def _spread(dimension: int) -> Array:
    """Return places in all directions and at all distances, in opposite pairs."""
    places = np.random.default_rng(0).normal(size=(_CANDIDATES // 2, dimension))
    places *= (np.geomspace(*_RANGE, len(places)) / np.linalg.norm(places, axis=1))[:, None]
    return np.vstack([places, -places])
