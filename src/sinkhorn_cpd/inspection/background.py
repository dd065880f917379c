"""Tell the table, the fixture and stray points from the part, without taking a defect for any of them.

Whatever might be the part stays: a wrong guess then fails a sound part, and never passes a bad one.
"""

import numpy as np

from ..cloud import Array
from ..deviation.neighbourhoods import components, neighbours, principal_axes
from .design import Design

_NEIGHBOURS = 16
_TRIALS = 40  # planes tried, each through a patch of the points that are off the model
_PATCH = 60  # points in such a patch, and the fewest that make a table
_VOTERS = 5000
_BAND = 4.5  # the table's half thickness, in standard deviations of its points
_OWN_FACE = 0.25  # a plane that has this share of its points right over the model is a face of the part
_WIDE = 0.7  # the least width of a table, over that of the model above it
_AWAY = 0.2  # how far that mean normal may point into a table, as it does for a part seen from its sides
_SPARSE = 3.0  # a stray's neighbourhood is this many times as wide as the part's
_FLAT = 0.05  # least over greatest variance of a piece of surface
_LINK = 1.5  # the longest link of a surface, in neighbourhood radii of its denser end
_PARALLEL = 0.2  # scatter of the deviation over a neighbourhood's radius; 0.5 on a face square to the model
_OFFSET = 10  # in tolerances: a face that is parallel to the model and no further off belongs to the part
_COVERS = 0.15  # and so does a piece with such faces anywhere near, of this share of what fits
_SMOOTH = 0.07  # scatter about a plane over the radius of a joint; a right angle has 0.17


def on_part(points: Array, triangles: Array, found: Array, design: Design) -> Array:
    """Return whether each aligned point belongs to the part, given what `Walls.measure` returns for it."""
    normals = design.walls.normals[triangles[abs(found) <= design.tolerance]]
    heights = _over_table(points, found, normals.sum(axis=0) / max(len(normals), 1), design)
    kept = heights > 0
    if (abs(found[kept]) > design.tolerance).any() and (abs(found[kept]) <= design.tolerance).any():
        kept[kept] = ~_foreign(points[kept], found[kept], heights[kept], design)
    return kept


def noise_of(found: Array, near: Array) -> float:
    """Return the standard deviation of one point's deviation, from its difference to the nearest point's."""
    return float(np.median(abs(found - found[near[:, min(1, near.shape[1] - 1)]]))) * 1.4826 / 2**0.5


def _over_table(points: Array, found: Array, facing: Array, design: Design) -> Array:
    """Return each point's height above the noise of the table, or infinity if there is no table.

    `facing` is the mean normal of what fits the model: the scanner is on that side of any table.
    """
    off = points[found > design.tolerance]
    off = off[:: len(off) // _VOTERS + 1]
    if len(off) < _PATCH:
        return np.full(len(points), np.inf)
    patches = off[neighbours(off, _PATCH, off[:: len(off) // _TRIALS + 1])[1]]
    variances, axes = principal_axes(patches)
    bands = np.maximum(_BAND * np.sqrt(abs(np.median(variances[:, 0]))), design.tolerance)
    votes = abs(np.einsum("tnd,td->tn", off - patches.mean(axis=1, keepdims=True), axes[:, :, 0])) < bands
    for members in votes[np.argsort(-votes.sum(axis=1), kind="stable")[: _TRIALS // 4]]:
        for _ in range(4):
            if members.sum() < _PATCH:
                break
            centre, normal = off[members].mean(axis=0), principal_axes(off[members])[1][:, 0]
            gaps = abs((off - centre) @ normal)
            band = max(_BAND * 1.4826 * np.median(gaps[members]), design.tolerance)
            members = gaps < band
        else:
            normal *= np.sign(np.mean((design.samples - centre) @ normal)) or 1
            heights = (points - centre) @ normal
            if _is_table(heights, found, off[members], normal, band, design) and facing @ normal > -_AWAY:
                return heights - band
    return np.full(len(points), np.inf)


def _is_table(heights: Array, found: Array, plane: Array, normal: Array, band: float, design: Design) -> bool:
    """Return whether a `plane` of points is wide, has the whole model over it, and is no face of the part."""
    clearance = (design.walls.tree.shapes @ normal).min() - plane.mean(axis=0) @ normal
    footprint = design.samples.var(axis=0).sum() - (design.samples @ normal).var()
    over_model = abs(found[abs(heights) < band]) < abs(clearance) + band
    hidden = heights[abs(found) <= design.tolerance] < band
    return bool(
        clearance > -design.far
        and plane.var(axis=0).sum() > _WIDE**2 * footprint
        and over_model.sum() < _OWN_FACE * len(over_model)
        and hidden.sum() <= _OWN_FACE * len(hidden)
    )


def _foreign(points: Array, found: Array, heights: Array, design: Design) -> Array:
    """Return the strays, and the pieces that reach far from the model and do not continue the part."""
    gaps, near = neighbours(points, _NEIGHBOURS)
    radii, fitting = gaps[:, -1], abs(found) <= design.tolerance
    usual, noise = float(np.median(radii[fitting])), noise_of(found, near)
    stray = ~fitting & (radii > _SPARSE * usual)
    variances = principal_axes(points[near[stray]])[0]
    stray[stray] = variances[:, 0] > _FLAT * variances[:, 2]
    parallel = found[near].std(axis=1) < _PARALLEL * radii + noise
    off = (found > design.tolerance) & ~stray & ~(parallel & (found < _OFFSET * design.tolerance))
    linked = (gaps <= _LINK * np.minimum(radii[:, None], radii[near])) & ~stray[near]
    piece = components(near, linked & off[near] & off[:, None])
    joints = off & (linked & ~off[near]).any(axis=1)
    sizes, attached = np.bincount(piece), np.bincount(piece, joints) > 0
    offset_face = np.bincount(piece, parallel) > 0.8 * sizes
    far = np.bincount(piece, found > design.far) > 0
    foreign = ~attached & ((sizes < _NEIGHBOURS) | (far & ~offset_face))
    # Only the table, or the user's limit, tells a clamp from a boss that the model lacks.
    standing = (np.bincount(piece, heights < 2 * usual) > 0) | bool(design.max_distance)
    for number in np.flatnonzero(attached & far & standing):
        reach = max(usual, 4 * design.tolerance)
        foreign[number] = not _continues(points, points[joints & (piece == number)], reach, usual, noise)
    covering = np.bincount(piece, parallel & (found < design.far)) > _COVERS * np.count_nonzero(fitting)
    foreign = off & (foreign & ~covering)[piece]
    return stray | foreign | (~fitting & foreign[near].any(axis=1) & (found > 0))


def _continues(points: Array, joints: Array, reach: float, usual: float, noise: float) -> bool:
    """Return whether a piece leaves the part smoothly, as a bent or long part does and a clamp does not."""
    count = int(min(_NEIGHBOURS * (reach / usual) ** 2, 2000)) if usual else _NEIGHBOURS
    gaps, near = neighbours(points, count, joints[:: len(joints) // 200 + 1])
    scatter = np.sqrt(abs(principal_axes(points[near])[0][:, 0]))
    return bool(np.mean(scatter < _SMOOTH * gaps[:, -1] + noise) > 0.5)
