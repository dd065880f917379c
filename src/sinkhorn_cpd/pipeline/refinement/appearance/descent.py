"""Gauss-Newton steps on the gaps in the features, and between the surfaces if the clouds are any."""

from typing import NamedTuple

import numpy as np

from ....cloud import Array
from ....models.motion import generators, motion_matrix
from ...scene import Scene
from .pairs import Ladder, Pairs

_OUTLYING = 6.0  # a squared gap this many times the usual counts half
_LEAST = 0.02  # of the mean squared gap: the usual one counts as no less
_LIT_ALIKE = 32  # cells that follow each other in spatial order
_LEAST_SHARED = 0.3  # of the curvature: a step is at most so much longer than plain least squares takes
_LONGEST, _SETTLED = 1.0, 0.03  # in cells: the longest step, and one so short that it is the last


class Term(NamedTuple):
    """One kind of gaps (P, C, N) in standard deviations, with their `weights` (P, 1, N).

    `own` and `other` (P, K, C, N) say how the gaps grow with each motion, by the source's and the target's
    slopes. The two clouds' noise is independent, so their product has only the true slopes in it.
    """

    own: Array
    other: Array
    gaps: Array
    weights: Array

    @classmethod
    def of(
        cls, pairs: Pairs, own: Array, other: Array, gaps: Array, allowance: Array | float, scaled: bool
    ) -> "Term":
        """Weigh down the gaps whose squares are far beyond the usual one, plus an `allowance`."""
        arms = (pairs.points - pairs.centres[:, :, None])[:, None]
        squares = np.einsum("pcn,pcn->pn", gaps, gaps)
        usual = np.exp(np.log(squares + _LEAST)[:, None] @ pairs.shares.mT)[:, 0]  # outliers hardly raise it
        weights = pairs.trust / (1 + squares / (_OUTLYING * (usual + allowance)))
        return cls(_jacobian(arms, own, scaled), _jacobian(arms, other, scaled), gaps, weights[:, None])

    def sums(self) -> tuple[Array, Array, Array]:
        """Return the curvatures (P, K, K) by the mean slopes and by their product, and the gradient."""
        roots = np.sqrt(self.weights)
        shape = *self.own.shape[:2], -1
        mean, half = (
            (f(self.own, self.other) * (roots[:, None] / 2)).reshape(shape) for f in (np.add, np.subtract)
        )
        plain = mean @ mean.mT
        return plain, plain - half @ half.mT, mean @ (self.gaps * roots).reshape(len(mean), -1, 1)


def terms(pairs: Pairs, surface: bool, scaled: bool) -> list[Term]:
    """Return the features' term, and the surfaces' if there are any."""
    whitening, shape = pairs.whitening, pairs.slopes[0].shape
    own, other = ((whitening @ slopes.reshape(*shape[:2], -1)).reshape(shape) for slopes in pairs.slopes)
    # Until the pose is right, edges have large gaps, and it is they that must move it.
    allowance = np.einsum("pcdn,pcdn->pn", own, own) * (pairs.target.size / 2) ** 2
    gaps = _evenly_lit(pairs.gaps, pairs.trust[:, None]) if surface else pairs.gaps
    found = [Term.of(pairs, own, other, whitening @ gaps, allowance, scaled)]
    return [*found, Term.of(pairs, *pairs.planes, 0.5, scaled)] if surface else found


def _evenly_lit(gaps: Array, trust: Array) -> Array:
    """Take out each neighbourhood's mean gap, which shading, vignetting and range put there."""
    starts = np.arange(0, gaps.shape[2], _LIT_ALIKE)
    means = np.add.reduceat(gaps * trust, starts, axis=2) / (np.add.reduceat(trust, starts, axis=2) + 1e-9)
    return gaps - means.repeat(_LIT_ALIKE, axis=2)[:, :, : gaps.shape[2]]


def metrics(pairs: Pairs, scaled: bool) -> Array:
    """Return (P, K, K): the mean squared distance that a motion moves the overlap."""
    arms = pairs.points - pairs.centres[:, :, None]
    count, dimension, _ = arms.shape
    moments = np.tile(np.eye(dimension + 1), (count, 1, 1))
    moments[:, :-1, :-1] = (arms * pairs.shares) @ arms.mT + (0.1 * pairs.target.size) ** 2 * np.eye(
        dimension
    )
    basis = generators(dimension, scaled)
    return (basis @ moments[:, None]).reshape(count, len(basis), -1) @ basis.reshape(len(basis), -1).T


def unlocked(scene: Scene, pairs: Pairs) -> Array:
    """Return (P, K, A): the motions that no lock holds."""
    if scene.problem.model.locks is None:
        return np.eye(len(generators(scene.dimension, scene.scaled)))[None]
    locks = [scene.problem_for(pose).model.locks for pose in pairs.poses]
    found = zip(locks, pairs.poses, pairs.centres, strict=True)
    return np.array([one.motions(one.parameters(pose, scene.scaled), centre) for one, pose, centre in found])


def axes(form: Array, metric: Array, motions: Array) -> tuple[Array, Array]:
    """Return the ascending ratios of two quadratic forms within `motions`, and the motions that have them."""
    unit = motions @ np.linalg.inv(np.linalg.cholesky(motions.mT @ metric @ motions)).mT
    ratios, turns = np.linalg.eigh(unit.mT @ form @ unit)
    return ratios, unit @ turns


def descend(
    scene: Scene, ladder: Ladder, rung: int, poses: Array, steps: int, most: int, motions: Array | None = None
) -> Array:
    """Return the poses after up to so many `steps` on the `most` cells, along `motions` (K, A) or all."""
    poses, active = poses.copy(), np.arange(len(poses))
    for _ in range(steps):
        pairs = ladder.pairs(rung, poses[active], most)
        size, metric = pairs.target.size, metrics(pairs, scene.scaled)
        sums = [term.sums() for term in terms(pairs, ladder.surface, scene.scaled)]
        plain, shared, gradient = (np.sum(parts, axis=0) for parts in zip(*sums, strict=True))
        free = unlocked(scene, pairs) if motions is None else motions[None]
        ratios, basis = axes(shared, plain + metric / size**2, free)
        step = -basis @ (basis.mT @ gradient / ratios.clip(_LEAST_SHARED)[:, :, None])
        lengths = np.sqrt(step.mT @ metric @ step)[:, 0, 0] / size
        for row, motion, centre, length in zip(active, step[:, :, 0], pairs.centres, lengths, strict=True):
            moved = motion_matrix(motion / max(length / _LONGEST, 1), centre) @ poses[row]
            poses[row] = [*scene.allowed(moved[None]), poses[row]][0] if _bounded(scene) else moved
        if not len(active := active[lengths > _SETTLED]):
            break
    return poses


def _bounded(scene: Scene) -> bool:
    return scene.scaled or scene.problem.model.locks is not None


def _jacobian(arms: Array, slopes: Array, scaled: bool) -> Array:
    s, a = slopes.transpose(2, 0, 1, 3), arms.transpose(2, 0, 1, 3)
    turns = (a[i] * s[j] - a[j] * s[i] for i, j in ([(1, 2), (2, 0), (0, 1)] if len(a) == 3 else [(0, 1)]))
    return np.stack([*s, *turns, *([(a * s).sum(axis=0)] if scaled else [])], axis=1)
