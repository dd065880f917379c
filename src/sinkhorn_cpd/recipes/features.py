"""Methods that match descriptors, and so need no starting pose."""

from dataclasses import dataclass, replace

import numpy as np

from ..cloud import Array
from ..errors import InputError
from ..geometry.features import View, match_descriptors
from ..kernels.pool import each
from ..losses import graduated_geman_mcclure
from ..solvers.loop import Solution
from ..solvers.pairs import Estimate, Pairs
from ..solvers.ransac import ransac
from ..solvers.reweighting import graduate
from ..solvers.teaser import teaser
from .base import Problem
from .icp import PlaneICP
from .options import handedness, length, refuse_guess
from .paired import Fit, Paired, Robust

_CELLS = 1800  # of the smaller cloud
_MOST_CELLS = 40_000  # of the larger: matching costs their product
_TUPLE_RATIO = 0.9  # the sides of a triangle of matches may differ by this factor
_TUPLES, _TUPLE_DRAWS = 1000, 40  # the most that are kept, and the draws for each match


@dataclass(frozen=True, kw_only=True)
class _Described(Paired):
    """Match descriptors on cells, and fit those pairs robustly, with one cell as the noise bound."""

    voxel: float | None = None
    refine: bool = True

    def run(self, problem: Problem) -> Solution:
        refuse_guess(self, problem)
        clouds = problem.source.pyramid, problem.target.pyramid
        sizes = [cloud.size_for(_CELLS) for cloud in clouds]
        least = max(
            max(cloud.dense_spacing, cloud.size_for(_MOST_CELLS) * (len(cloud) > _MOST_CELLS))
            for cloud in clouds
        )
        size = length(problem, self.voxel, max(min(sizes), least))
        problem.report("describing", 0.0)
        source, target = views = each(lambda cloud: View.of(cloud, size), clouds, 1e7)
        if not (len(source.points) and len(target.points)):
            raise InputError(f"{self.name} finds no surface to describe: the voxel may be too small")
        descriptors = each(lambda view: view.descriptors, views, 1e7)
        rows, others = match_descriptors(descriptors[0], descriptors[1], mutual=True)
        pairs = Pairs(
            source.points[rows],
            target.points[others],
            np.ones(len(rows)),
            "rigid",
            problem.model,
            problem.start,
            problem.seed,
        )
        problem.report("searching", 0.5)
        sides = [pairs if sign > 0 else pairs.mirrored() for sign in handedness(problem)]
        found = max(
            (self.fit(side, size) for side in sides),
            key=lambda fit: np.count_nonzero(pairs.squares(fit.pose) < size**2),
        )
        return (
            PlaneICP().polish(problem, found.pose, size)
            if self.refine
            else Solution(found.pose, [size], found.converged)
        )


@dataclass(frozen=True, kw_only=True)
class RANSAC(Robust, _Described):
    """Maximum consensus by random sampling, for up to about 99 % outliers (Fischler and Bolles 1981).

    Attributes:
        trials: The most samples to draw.
        confidence: It stops when a larger consensus would have been found with this probability.
        voxel: In `register`, the cells that are described, in the target's unit; also the noise bound.
        refine: In `register`, finish with a few steps of point-to-plane ICP.
    """

    name = "ransac"
    fractions = ("confidence",)

    trials: int = 200_000
    confidence: float = 0.999

    def search(self, pairs: Pairs, bound: float) -> Estimate:
        return ransac(pairs, bound, self.trials, self.confidence)


@dataclass(frozen=True, kw_only=True)
class Teaser(Robust, _Described):
    """A maximum clique and truncated least squares, for 99 % outliers (Yang, Shi and Carlone 2020).

    Attributes:
        voxel, refine: As for `RANSAC`.
    """

    name = "teaser"
    fits = ("rigid", "similarity")

    def search(self, pairs: Pairs, bound: float) -> Estimate:
        return teaser(pairs, bound)


@dataclass(frozen=True, kw_only=True)
class FGR(_Described):
    """Fast Global Registration: a tuple test, then a graduated loss (Zhou, Park and Koltun 2016).

    Attributes:
        voxel, refine: As for `RANSAC`.
    """

    name = "fgr"

    def fit(self, pairs: Pairs, bound: float | None) -> Fit:
        assert bound is not None
        votes = _tuple_votes(pairs)
        if votes.any():
            pairs = replace(pairs, weights=votes).only(np.flatnonzero(votes))
        return Fit(graduate(pairs, bound, graduated_geman_mcclure))


def _tuple_votes(pairs: Pairs) -> Array:
    """Count for each match the random triangles that it is in and that look alike in both clouds."""
    draws = np.random.default_rng(pairs.seed).integers(len(pairs), size=(3, _TUPLE_DRAWS * len(pairs)))
    for _ in range(3):
        a, b = (
            points.take(draws[0], 0) - points.take(draws[1], 0) for points in (pairs.source, pairs.target)
        )
        a, b = np.einsum("ij,ij->i", a, a), np.einsum("ij,ij->i", b, b)
        draws = np.roll(
            draws.compress(np.minimum(a, b) > _TUPLE_RATIO**2 * np.maximum(a, b), axis=1), 1, axis=0
        )
    return np.bincount(draws[:, :_TUPLES].ravel(), minlength=len(pairs)).astype(np.float64)
