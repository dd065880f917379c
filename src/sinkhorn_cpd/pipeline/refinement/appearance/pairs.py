"""The cells of two clouds, paired under several poses at once, with their features brought to one scale."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ....cloud import Array
from ....geometry.appearance import Level
from ....kernels.bvh import pack
from ....kernels.neighbours import nearest
from ...resolution import rounded
from ...scene import SCALE_STEP, Kind, Scene

COARSEST, FINEST = 130, 8000  # cells of the smaller cloud
_LARGER = 40  # the larger cloud may have this many times as many
_OVER = 1.0  # in cells: a partner this far away counts half
_FLAT = 0.02  # a channel that varies less in the overlap, as a share of the whole cloud's variance, is faint
_NOISE = 1e-3  # of that variance: no channel is taken to be more exact
_CELLS = 10  # for each channel: with so many, the correlations between the channels' gaps are half trusted
_ROUNDING = 0.01  # in cells: nor are the surfaces
_SURFACES = Kind.SURFACES, Kind.RELIEF, Kind.PART_OF_SCENE, Kind.CURVES


class Ladder:
    """Both clouds' features on cells that halve from rung to rung, if the source grows by about `scale`."""

    def __init__(self, scene: Scene, scale: float) -> None:
        assert scene.problem.features is not None
        self.scale, self.surface, self._clouds = scale, scene.kind in _SURFACES, scene.problem.features
        own, other = (cloud.pyramid for cloud in self._clouds)
        sizes = scale * own.size_for(FINEST), other.size_for(FINEST)
        coarse = scale * own.size_for(COARSEST), other.size_for(COARSEST)
        self.swapped = 1.3 * coarse[1] < coarse[0]
        larger = scale * own.size_for(_LARGER * FINEST), other.size_for(_LARGER * FINEST)
        finest = rounded(max(min(sizes), *larger))
        self.sizes = [finest * 2**k for k in range(max(round(math.log2(min(coarse) / finest)), 0), -1, -1)]

    @classmethod
    def of(cls, scene: Scene, scale: float) -> "Ladder":
        step = round(math.log(scale, SCALE_STEP))
        if (cls, step) not in scene.derived:
            scene.derived[cls, step] = cls(scene, SCALE_STEP**step)
        return scene.derived[cls, step]

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rung: int) -> tuple[Level, Level]:
        """Return the source's level and the target's; the coarsest is 0."""
        size, (source, target) = self.sizes[min(rung, len(self) - 1)], self._clouds
        return source.level(size / self.scale, self.surface), target.level(size, self.surface)

    def pairs(self, rung: int, poses: Array, most: int = 10 * FINEST) -> "Pairs":
        """Pair at `most` so many cells of the smaller cloud with their nearest, under each of P poses."""
        source, target = self[rung]
        small, large = (target, source) if self.swapped else (source, target)
        onto, count = np.linalg.inv(poses) if self.swapped else poses, len(small.weights)
        rows = np.linspace(0, count - 1, min(most, count)).astype(np.intp)
        moved = small.tiles.points[rows] @ onto[:, :-1, :-1].transpose(0, 2, 1) + onto[:, None, :-1, -1]
        near, squares = nearest(pack(moved.reshape(-1, moved.shape[2])), large.tiles, 2 * _OVER * large.size)
        near, squares = (
            near.reshape(len(poses), -1),
            squares.reshape(len(poses), -1) / (_OVER * large.size) ** 2,
        )
        trust = (near >= 0) * small.weights[rows] * large.weights[near] / (1 + squares * squares * squares)
        own, other = (near, rows[None]) if self.swapped else (rows[None], near)
        return Pairs(source, target, poses, own, other, trust, count / len(rows))


@dataclass(frozen=True, eq=False)
class Pairs:
    """The rows of the `source` and of the `target` that P `poses` bring together; (P, N) or (1, N).

    Everything is in the target's frame.

    Attributes:
        trust: (P, N) about 1 where the cells lie on each other, and 0 where there is no partner.
        stride: How many cells each pair stands for.
    """

    source: Level
    target: Level
    poses: Array
    rows: Array
    partners: Array
    trust: Array
    stride: float

    @cached_property
    def shares(self) -> Array:
        """(P, 1, N) the trust as a share of each pose's."""
        return (self.trust / (self.trust.sum(axis=1, keepdims=True) + 1e-9))[:, None]

    @cached_property
    def points(self) -> Array:
        """(P, D, N) the source's cells."""
        return self.poses[:, :-1, :-1] @ _taken(self.source.points, self.rows) + self.poses[:, :-1, -1:]

    @cached_property
    def centres(self) -> Array:
        return (self.points @ self.shares.mT)[:, :, 0]

    @cached_property
    def standardised(self) -> tuple[tuple[Array, Array], ...]:
        """For each cloud, the (P, C, N) values with mean 0 and variance 1 in the overlap, and the gains used.

        So neither exposure, nor white balance, nor a batch effect counts.
        """
        found = []
        for level, rows in (self.source, self.rows), (self.target, self.partners):
            values = _taken(level.values, rows)
            values = values - values @ self.shares.mT
            floor = _FLAT * level.values.var(axis=1, keepdims=True) + 1e-6
            gains = np.maximum((values * values) @ self.shares.mT, floor) ** -0.5
            found.append((values * gains, gains))
        return tuple(found)

    @cached_property
    def slopes(self) -> tuple[Array, Array]:
        """Each cloud's (P, C, D, N) gradients of the standardised values."""
        (_, own), (_, other) = self.standardised
        turn = np.linalg.inv(self.poses[:, None, :-1, :-1]).mT
        return (
            (own[..., None] * turn) @ _taken(self.source.slopes, self.rows),
            other[..., None] * _taken(self.target.slopes, self.partners),
        )

    @cached_property
    def offsets(self) -> Array:
        return self.points - _taken(self.target.points, self.partners)

    @cached_property
    def gaps(self) -> Array:
        """(P, C, N) the target's values at the source's cells, less their own (Park et al. 2017)."""
        (own, _), (other, _) = self.standardised
        return other - own + np.einsum("pcdn,pdn->pcn", np.add(*self.slopes), self.offsets / 2)

    @cached_property
    def whitening(self) -> Array:
        """(P, C, C) divides the gaps by their scatter, so that channels which disagree lose weight."""
        scatter, eye = (self.gaps * self.shares) @ self.gaps.mT, np.eye(self.gaps.shape[1])
        known = 1 / (1 + _CELLS * len(eye) / (self.trust.sum(axis=1)[:, None, None] + 1e-9))
        return np.linalg.inv(np.linalg.cholesky(scatter * np.maximum(known, eye) + _NOISE * eye))

    @cached_property
    def planes(self) -> tuple[Array, Array, Array]:
        """Both normals (P, 1, D, N) and the gaps along them (P, 1, N), over those gaps' scatter."""
        linear = self.poses[:, :-1, :-1]
        turn = linear / np.linalg.norm(linear[:, :1], axis=2, keepdims=True)
        own, other = turn @ _taken(self.source.normals, self.rows), _taken(self.target.normals, self.partners)
        own *= np.copysign(1.0, np.einsum("pdn,pdn->pn", own, other))[:, None]
        gaps = np.einsum("pdn,pdn->pn", own + other, self.offsets / 2)[:, None]
        scale = 1 / (1.25 * abs(gaps) @ self.shares.mT + _ROUNDING * self.target.size)
        return (own * scale)[:, None], (other * scale)[:, None], gaps * scale


def _taken(values: Array, rows: Array) -> Array:
    """Return (P, ..., N) the columns `rows` (P, N) of `values`."""
    return values.take(rows, axis=-1).transpose(-2, *range(values.ndim - 1), -1)
