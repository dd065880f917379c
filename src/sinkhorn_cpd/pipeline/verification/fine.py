"""The evidence for a refined pose, measured against the two clouds' own noise."""

import math

import numpy as np

from ...cloud import Array
from ...models.motion import generators, normal_equations
from ..refinement.equations import plane_jacobian
from ..refinement.fitted import Fitted
from ..refinement.last_fit import QUICK
from ..refinement.residuals import Residuals, dot, residuals
from ..resolution import COARSE
from ..scene import Scene
from . import coarse

_SIDE = {
    "over the other": 1,
    "agreeing": 1,
    "agreeing, of all": 1,
    "misfit over the noise": -1,
    "misfit over a cell": -1,
    "far outliers": -1,
}
# The fitted cloud is the scan of a mesh, or the sparser or smaller one. See `coarse.EVIDENCE` for the signs.
EVIDENCE = {
    **coarse.EVIDENCE,
    **{f"{side} cloud: {name}": sign for side in ("fitted", "other") for name, sign in _SIDE.items()},
    "agreeing, along the worst motion": 1,
    "normals' correlation, along the worst motion": 1,
    "slope against the weakest motion": 1,
    "agreeing points": 1,
    "distinct planes that agree": 1,
    "agreeing, of distinct planes": 1,
    "share of the largest planes": -1,
    "distance along the surface": 0,
    "noise over a cell": 0,
    "mesh": 0,
}
AGREEING, OVER = (list(EVIDENCE).index(f"fitted cloud: {name}") for name in ("agreeing", "over the other"))
OTHER_OVER = list(EVIDENCE).index("other cloud: over the other")
COVERED, FIRMNESS = map(list(EVIDENCE).index, ("smaller covered", "firmness share"))
SEEN_THROUGH, MESH = map(list(EVIDENCE).index, ("seen through, kindest", "mesh"))
_OVER = 2.0  # in local spacings: a point any further along the surface is past its edge
_WITHIN = 3.0  # in standard deviations: a point this far off half agrees
_REACH = 1.5  # in coarse cells
_SURE = 3.0  # so many points are supposed to disagree, or else a handful could agree perfectly
_VARIETY, _PARALLEL = 160, 0.35  # points compared with each other, and the angle within which planes are one
_DETAIL = 6000  # points on which close finalists are compared


def fine_evidence(scene: Scene, fit: Fitted) -> Array:
    """Return the (F,) `EVIDENCE` for a fit of surfaces."""
    assert fit.residuals is not None
    pose, own, problem = fit.pose, fit.residuals, scene.problem
    clouds = scene.at(pose.scale)
    size = clouds.size(COARSE)
    other = residuals(problem, pose, _REACH * size, QUICK, not own.swapped)
    over = own.along < _OVER
    return np.array(
        [
            *coarse.coarse_evidence(scene, clouds, pose.matrix[None])[0],
            *_agreement(own, size),
            *_agreement(other, size),
            *_firmness(own, size),
            *_variety(own, size, clouds.gain),
            math.log(
                _median(own.along[over], 1.0) + 0.02
            ),  # near 0 where two scan patterns lie on each other
            math.log(max(_median(own.sigmas[over], size) / size, 1e-4)),
            (problem.source if own.swapped else problem.target).triangles is not None,
        ]
    )


def detail(scene: Scene, fit: Fitted) -> Array:
    """Return how many standard deviations each of many fixed points lies off the other; inf past it."""
    assert fit.residuals is not None
    size = scene.at(fit.pose.scale).size(COARSE)
    return _deviations(
        residuals(scene.problem, fit.pose, _REACH * size, _DETAIL, fit.residuals.swapped, fixed=True)
    )


def agreeing(deviations: Array) -> Array:
    """Return from 0 to 1 how well points agree that lie so many standard deviations off."""
    return 1 / (1 + np.minimum(deviations / _WITHIN, 1e3) ** 4)


def excess(deviations: Array) -> float:
    """Return how many times wider than predicted the usual residual is."""
    return 1.48 * _median(deviations[deviations < np.inf], 100.0)


def _deviations(found: Residuals) -> Array:
    return np.where(found.along < _OVER, abs(found.distances) / np.maximum(found.sigmas, 1e-7), np.inf)


def _agreement(found: Residuals, size: float) -> list[float]:
    deviations = _deviations(found)
    over, wider = deviations < np.inf, excess(deviations)
    covered, agreed = float(found.areas @ over), float(found.areas @ agreeing(deviations))
    few = _SURE / (np.count_nonzero(over) + _SURE)
    usual = found.areas @ agreeing(deviations / max(wider, 1.0))
    return [
        _logit(covered),
        _logit((1 - few) * agreed / (covered + 1e-9)),
        _logit(agreed),
        math.log(min(max(wider, 0.7), 100.0)),
        math.log(max(_median(abs(found.distances[over]), size) / size, 1e-3)),
        _logit(1 - (1 - few) * usual / (covered + 1e-9)),
    ]


def _firmness(found: Residuals, size: float) -> list[float]:
    """A wrong pose lays plain surface on plain surface, while the few points that would hold it disagree."""
    deviations = _deviations(found)
    rows = np.flatnonzero(deviations < np.inf)
    if len(rows) < 6:
        return [_logit(0.0), _logit(0.0), math.log(1e-6), 0.0]
    areas = found.areas[rows] / found.areas[rows].sum()
    agreed = areas * agreeing(deviations[rows] / math.sqrt(max(excess(deviations), 1.0)))
    arms = found.points[rows] - areas @ found.points[rows]
    basis = generators(arms.shape[1])
    own, other = (plane_jacobian(arms, n, rows, False).T for n in (found.normals, found.partner_normals))
    metric = normal_equations(arms, arms, areas, None, np.zeros(arms.shape[1]), basis)[0]
    metric += (0.1 * size) ** 2 * np.eye(len(basis))
    every = (own.T * areas @ own + other.T * areas @ other) / 2 + 1e-7 * metric
    held = (own.T * agreed @ own + other.T * agreed @ other) / 2 + 1e-7 * metric
    cross = own.T * agreed @ other
    cross = (cross + cross.T) / 2
    return [
        _logit(_least(held, every) * len(rows) / (len(rows) + _SURE)),
        _logit(_least(cross, held)),
        math.log(max(_least(cross, metric), 1e-6)),
        math.log(1 + len(rows) * agreed.sum()),
    ]


def _variety(found: Residuals, size: float, gain: float) -> list[float]:
    """Any two corners match. What tells is how many different planes agree, whatever their sizes."""
    deviations = _deviations(found)
    rows = np.flatnonzero(deviations < np.inf)
    if len(rows) < 6:
        return [0.0, _logit(0.0), 0.0]
    rows = rows[:: len(rows) // _VARIETY + 1]
    points, normals = found.points[rows], found.directions[rows]
    heights = points @ normals.T
    coplanar = (abs(heights - heights.diagonal()) < size / gain) & (
        abs(normals @ normals.T) > math.cos(_PARALLEL / gain)
    )
    rarity = 1 / np.maximum(coplanar.sum(axis=0), 1)
    agreed = agreeing(deviations[rows] / math.sqrt(max(excess(deviations), 1.0)))
    agreed *= dot(found.normals[rows], found.partner_normals[rows]) > math.cos(2 * _PARALLEL)
    return [
        math.log(1 + rarity @ agreed),
        _logit(rarity @ agreed / (rarity.sum() + 0.2)),
        math.log(coplanar.mean() + 1e-3),
    ]


def _least(matrix: Array, metric: Array) -> float:
    """Return the least ratio of two quadratic forms."""
    unit = np.linalg.inv(np.linalg.cholesky(metric))
    return float(np.linalg.eigvalsh(unit @ matrix @ unit.T)[0])


def _median(values: Array, otherwise: float) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2]) if len(values) else otherwise


def _logit(share: float) -> float:
    share = min(max(share, 0.0), 1.0)
    return math.log((share + 0.003) / (1.003 - share))
