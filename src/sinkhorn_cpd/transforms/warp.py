"""What every warp can do: differentiate, invert, compose and export."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from os import PathLike
from typing import Any

import numpy as np

from ..cloud import Array
from ..errors import InputError
from ..io.transforms.fields import write_field
from .base import Transform
from .linear import Linear

_STEP = 1e-6  # of the differences that give a derivative, as a share of the warp's size
_SOLVED = 1e-9  # an inverse's residual, as a share of that size
_BLOCK = 1 << 16  # points inverted at once
_NEWTON_STEPS = 60
_STARTS = 2000  # grid nodes from which it starts
_SEEDS = 20_000  # grid nodes from which the points that Newton's method misses start again
_RESTARTS = 12


class Warp(Transform):
    """A smooth map that has no matrix. It is a function of position, so it moves any points."""

    def __init_subclass__(cls) -> None:
        cls.__repr__ = Warp.__repr__  # type: ignore[method-assign]  # or a dataclass would print its arrays

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.dimension}-D points>"

    @property
    @abstractmethod
    def corners(self) -> Array:
        """(2**D, D) the corners of a box round the points that it was fitted on."""

    @property
    def dimension(self) -> int:
        return self.corners.shape[1]

    @property
    def rough_inverse(self) -> "Warp | None":
        """For a warp that may tear space, a map back that is exact on its source."""
        return None

    def inverse(self) -> "Warp":
        return self._back(Inverse(self))

    def __matmul__(self, first: Any) -> "Warp":
        return Chain((*_steps(first), *_steps(self))) if isinstance(first, Transform) else NotImplemented

    def __rmatmul__(self, then: Any) -> "Warp":
        return Chain((*_steps(self), *_steps(then))) if isinstance(then, Transform) else NotImplemented

    def jacobian(self, points: Array, moved: Array | None = None) -> Array:
        moved = self.apply(points) if moved is None else moved
        step = _STEP * np.ptp(self.corners, axis=0).max()
        return np.stack([self.apply(points + by) - moved for by in step * np.eye(self.dimension)], 2) / step

    def export_field(
        self,
        path: str | PathLike[str],
        *,
        spacing: float | None = None,
        bounds: Any = None,
        ras: bool = False,
    ) -> None:
        """Write `warp(p) - p` on a grid, as an image that ITK and 3D Slicer read as a transform.

        Args:
            path: A .nrrd or .mha file.
            spacing: Between nodes, in the source's unit. By default it follows how sharply the warp bends.
            bounds: The lowest and the highest corner; by default a little beyond the source.
            ras: The points are in RAS coordinates, so convert to the LPS of an ITK file.
        """
        write_field(path, self, spacing, bounds, ras)


@dataclass(frozen=True, eq=False)
class FramedWarp(Warp):
    """A warp that begins with the linear map `frame`, which takes in any linear map before it."""

    frame: Linear

    @property
    def dimension(self) -> int:
        return self.frame.dimension

    def __matmul__(self, first: Any) -> Warp:
        if isinstance(first, Linear) and first.dimension == self.dimension:
            return replace(self, frame=self.frame @ first)
        return super().__matmul__(first)


@dataclass(frozen=True, eq=False)
class Chain(Warp):
    """Transforms applied one after another, at least one of them a warp."""

    steps: tuple[Transform, ...]

    def __post_init__(self) -> None:
        if len({step.dimension for step in self.steps}) != 1:
            raise InputError("only transforms of one dimension can be composed")
        if not any(isinstance(step, Warp) for step in self.steps):
            raise InputError("a chain must hold a warp")

    @property
    def corners(self) -> Array:
        first, warp = next((k, step) for k, step in enumerate(self.steps) if isinstance(step, Warp))
        corners = warp.corners
        for step in reversed(self.steps[:first]):
            corners = step.inverse().apply(corners)
        return corners

    def apply(self, points: Array) -> Array:
        for step in self.steps:
            points = step.apply(points)
        return points

    def inverse(self) -> Warp:
        return self._back(Chain(tuple(step.inverse() for step in reversed(self.steps))))


@dataclass(frozen=True, eq=False)
class Inverse(Warp):
    """The map that undoes `warp`, solved for each point by Newton's method."""

    warp: Warp

    @property
    def dimension(self) -> int:
        return self.warp.dimension

    @property
    def corners(self) -> Array:
        images = self.warp.apply(_lattice(self.warp.corners, 512))
        return box_corners(images.min(axis=0), images.max(axis=0))

    def inverse(self) -> Warp:
        return self._back(self.warp)

    @cached_property
    def _starts(self) -> tuple[Array, Any, Array]:
        """Grid nodes, a tree of their images, and the best linear map back.

        Beyond its source a warp may fold, so Newton's method starts within the source's box.
        """
        from scipy.spatial import KDTree

        nodes = _lattice(self.warp.corners, _STARTS)
        images = self.warp.apply(nodes)
        back = np.linalg.lstsq(images - images.mean(axis=0), nodes - nodes.mean(axis=0))[0]
        return nodes, KDTree(images), back

    def apply(self, points: Array) -> Array:
        nodes, tree, back = self._starts
        middle, size = tree.data.mean(axis=0), (tree.maxes - tree.mins).max()
        found = np.full(points.shape, np.nan)
        finite = np.flatnonzero(np.isfinite(points).all(axis=1))
        for start in range(0, len(finite), _BLOCK):
            rows = finite[start : start + _BLOCK]
            goals = points[rows]
            # Far from the warp or from the origin, rounding sets the limit.
            bounds = _SOLVED * (size + abs(goals - middle).max(axis=1)) + 1e-14 * abs(goals).max(axis=1)
            if rough := self.warp.rough_inverse:
                # Space that opened between two limbs may come from nowhere. It goes back with the nearer.
                found[rows] = guess = rough.apply(goals)
                solved = np.delete(np.arange(len(rows)), self._newton(guess, goals, bounds))
                found[rows[solved]] = guess[solved]
                continue
            near = tree.query(goals.clip(middle - 1e6 * size, middle + 1e6 * size))[1]
            guess = nodes[near] + (goals - tree.data[near]) @ back
            missed = self._newton(guess, goals, bounds)
            if len(missed):
                guess[missed] = self._restarted(goals[missed], bounds[missed])
            found[rows] = guess
        return found

    def _newton(self, guess: Array, goals: Array, bounds: Array) -> Array:
        """Improve `guess` in place, and return the rows whose residuals stay above their `bounds`."""
        moved = self.warp.apply(guess)
        errors = np.linalg.norm(goals - moved, axis=1)
        slopes = np.empty((*goals.shape, self.dimension))
        stale, strides = np.ones(len(goals), bool), np.ones(len(goals))
        for _ in range(_NEWTON_STEPS):
            rows = np.flatnonzero((errors > bounds) & (strides > 1e-4))
            if not len(rows):
                break
            fresh = rows[stale[rows]]
            slopes[fresh] = _inverted(self.warp.jacobian(guess[fresh], moved[fresh]))
            steps = np.einsum("nij,nj->ni", slopes[rows], goals[rows] - moved[rows])
            trial = guess[rows] + strides[rows, None] * steps
            images = self.warp.apply(trial)
            left = np.linalg.norm(goals[rows] - images, axis=1)
            better = left < errors[rows]
            # A derivative costs D more images, so it is kept while it serves.
            stale[rows] = (left > 0.05 * errors[rows]) & (better | ~stale[rows])
            strides[rows] = np.minimum(strides[rows] * np.where(better, 2, 0.3), 1)
            rows = rows[better]
            guess[rows], moved[rows], errors[rows] = trial[better], images[better], left[better]
        return np.flatnonzero(~(errors <= bounds))

    def _restarted(self, goals: Array, bounds: Array) -> Array:
        """Solve again from the grid nodes whose images lie nearest, for points that a fold has caught."""
        from scipy.spatial import KDTree

        corners = self.warp.corners
        nodes = _lattice(2 * corners - corners.mean(axis=0), _SEEDS)
        ranks = np.unique(np.geomspace(1, _SEEDS // 20, _RESTARTS).astype(int))
        seeds = KDTree(self.warp.apply(nodes)).query(goals, ranks)[1]
        found, rows = np.empty(goals.shape), np.arange(len(goals))
        for column in seeds.T:
            guess = nodes[column[rows]]
            missed = self._newton(guess, goals[rows], bounds[rows])
            found[rows] = guess
            if not len(rows := rows[missed]):
                return found
        raise InputError(
            f"the warp folds or flattens space near {goals[rows[0]].round(6).tolist()}, so it cannot be "
            "inverted there; register with a greater smoothness, or swap source and target"
        )


def box_corners(low: Array, high: Array) -> Array:
    return np.array(list(product(*zip(low, high, strict=True))), np.float64)


def _lattice(corners: Array, count: int) -> Array:
    """Return about `count` grid nodes in the box round `corners`, which is never quite flat."""
    low, high = corners.min(axis=0), corners.max(axis=0)
    margin, side = 0.01 * (high - low).max(), round(count ** (1 / len(low)))
    axes = np.linspace(low - margin, high + margin, side).T
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(low))


def _inverted(matrices: Array) -> Array:
    """Invert (N, D, D) matrices; a singular one gives no step."""
    try:
        return np.linalg.inv(matrices)
    except np.linalg.LinAlgError:
        return np.linalg.pinv(np.nan_to_num(matrices))


def _steps(transform: Transform) -> tuple[Transform, ...]:
    return transform.steps if isinstance(transform, Chain) else (transform,)


def framed(frame: Linear, box: Array) -> Array:
    """Return the corners of a (2, D) box, given in the coordinates that `frame` leads to."""
    return frame.inverse().apply(box_corners(*box))
