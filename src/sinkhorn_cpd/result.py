"""What a registration returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from .cloud import Array
from .errors import InputError
from .geometry.correspondence import Correspondences, correspond, on_vertices
from .matching.plan import transport_plan
from .models.information import information
from .pipeline.assessment.verdict import Verdict
from .transforms import Linear, Transform

if TYPE_CHECKING:
    from .solvers.sdp import Certificate


@dataclass(frozen=True, eq=False)
class Result:
    """A transform from the source's coordinates to the target's, and how far to trust it.

    Attributes:
        transform: Call it on any points. It also has `.inverse()` and `.save(path)`.
        verdict: "good", "ambiguous" or "failed".
        reasons: Why, in plain words.
        confidence: From 0 to 1, how often a result with this evidence is right.
        alternatives: Distinct transforms that fit about as well.
        overlap: The share of the source's points that lie on the target.
        rmse: Their root mean square distance from it, in the target's unit; NaN if there are none.
        weak_directions: The motions that the data leave free, in words.
        converged: Whether the solver stopped by itself, before its iteration limit.
        history: How far apart the matches lie at each iteration, in the target's unit: a named method's σ, or
            the usual residual of the default's refinement.
        dropped: The numbers of source and target rows left out because they are not finite.
        paired: Whether it comes from `fit`, whose rows were paired beforehand.
        noise_bound: From a robust `fit`, the largest residual of an inlier: the one given, or its estimate.
        certificate: From `fit(method="sdp")`: its `cost`, a `lower_bound` on any pose's, and `certified`.
        pivot: Where the source's centre lands.
    """

    transform: Transform
    verdict: Verdict
    reasons: tuple[str, ...]
    overlap: float
    rmse: float
    confidence: float = 1.0
    alternatives: tuple[Transform, ...] = ()
    weak_directions: tuple[str, ...] = ()
    converged: bool = True
    history: tuple[float, ...] = field(default=(), repr=False)
    dropped: tuple[int, int] = (0, 0)
    paired: bool = field(default=False, repr=False)
    noise_bound: float | None = None
    certificate: "Certificate | None" = None
    pivot: Array | None = field(default=None, repr=False)
    _covariance: Callable[[], Array] | None = field(default=None, repr=False)
    _inliers: Callable[[], Array] | None = field(default=None, repr=False)
    _tolerance: float = field(default=0.0, repr=False)
    _vertices: tuple[Array | None, Array | None] = field(default=(None, None), repr=False)
    _inputs: Callable[[], tuple[Array, Array]] | None = field(default=None, repr=False)
    _features: Callable[[], tuple[Array, Array]] | None = field(default=None, repr=False)

    def __repr__(self) -> str:
        reasons = f", reasons={self.reasons}" if self.reasons else ""
        figures = f"confidence={self.confidence:.2f}, overlap={self.overlap:.3f}, rmse={self.rmse:.4g}"
        return f"Result(verdict={self.verdict!r}{reasons}, {figures}, transform={self.transform!r})"

    def _repr_html_(self) -> str:
        from .plotting.notebook import summary_html

        lines = {"Confidence": f"{self.confidence:.2f}", "Overlap": f"{self.overlap:.1%} of the source"}
        lines |= {"RMSE": f"{self.rmse:.4g}", "Transform": repr(self.transform)}
        if isinstance(self.transform, Linear):
            lines["Transform"] = np.array2string(self.matrix, precision=6, suppress_small=True)
        clouds = self._inputs() if self._inputs else None
        return summary_html(self.verdict, self.reasons, lines, self.transform, clouds)

    @property
    def matrix(self) -> Array:
        """The homogeneous float64 matrix that takes source to target, acting on column vectors."""
        if not isinstance(self.transform, Linear):
            raise InputError("a warp has no matrix: call result.transform(points) instead")
        return self.transform.matrix

    @cached_property
    def covariance(self) -> Array | None:
        """The 6 × 6 covariance of the small motion that would take the result to the true pose.

        The order is tx, ty, tz, rx, ry, rz (3 × 3 in 2-D: tx, ty, rz): a shift in the target's unit and a
        rotation vector in radians about `pivot`, along the target's axes. It is None for models other than
        rigid and similarity, beyond 3-D, and when nothing matches.
        """
        return self._covariance() if self._covariance else None

    @cached_property
    def inliers(self) -> Array | None:
        """Whether each source row helped to decide the pose: it lies on the target, and did not move.

        It is None for warps from `register`, and when there is no pose.
        """
        return self._inliers() if self._inliers else None

    def __getstate__(self) -> dict[str, Any]:
        """Send what is computed on demand to another process, and not the levels that it comes from."""
        return vars(self) | {
            "covariance": self.covariance,
            "_covariance": None,
            "inliers": self.inliers,
            "_inliers": None,
            "_features": self._features and partial(tuple, self._features()),
        }

    def information(self, convention: str) -> Array:
        """Return the inverse of `covariance` for a pose graph's edge with the measurement `matrix`.

        "gtsam": for `Pose3` (rx, ry, rz, tx, ty, tz) or `Pose2` (tx, ty, rz), of a motion in the source's
        frame that comes before `matrix`. "open3d": in that order of `Pose3`, of a motion about the target's
        origin that follows `matrix`.
        """
        if self.covariance is None or self.pivot is None:
            raise InputError("this result has no covariance: it needs a rigid fit in 2-D or 3-D that matches")
        return information(self.matrix, self.covariance, self.pivot, convention)

    def plan(self, sigma: float | None = None, neighbours: int = 16) -> Any:
        """Return the transport plan at this result: a `scipy.sparse.csr_array`, source rows by target rows.

        It is unbalanced entropic transport with a mass of 1 in each row, the cost d² / 2σ² plus the features'
        term, ε = 1 and a KL penalty of 1 on both marginals. So a row without a partner keeps almost no mass.

        Args:
            sigma: In the target's unit; by default the usual distance of the matches.
            neighbours: Mass moves only between a point and so many nearest of the other cloud.
        """
        if sigma is not None and not (isinstance(sigma, Real) and 0 < sigma < np.inf):
            raise InputError(f"sigma must be a positive number, not {sigma!r}")
        if not isinstance(neighbours, Integral) or neighbours < 1:
            raise InputError(f"neighbours must be a positive whole number, not {neighbours!r}")
        both = zip(self._points(), self._vertices, strict=True)
        source, target = (points if vertices is None else vertices for points, vertices in both)
        features = self._features() if self._features else None
        return transport_plan(self.transform(source), target, features, sigma, neighbours)

    def correspondences(self, one_to_one: bool = False) -> Correspondences:
        """Return for each source row the target row that it lands on, or -1, and a confidence from 0 to 1.

        With `one_to_one`, no target row is used twice. A mesh's rows are its vertices.
        After `fit`, each inlier has its own row.
        """
        if self.paired and self.inliers is not None:
            return Correspondences(
                np.where(self.inliers, np.arange(len(self.inliers)), -1), self.inliers * 1.0
            )
        source, target = self._points()
        own, other = self._vertices
        moved = self.transform(source if own is None else own)
        if other is not None:
            return on_vertices(moved, target, other, self._tolerance, one_to_one)
        return correspond(moved, target, self._tolerance, one_to_one)

    def _points(self) -> tuple[Array, Array]:
        if self._inputs is None:
            raise InputError("this result does not hold its points")
        return self._inputs()

    def plot(self) -> Any:
        """Return a Plotly figure of both clouds before and after, which a notebook shows."""
        from .plotting.figures import plot

        return plot(*self._points(), self.transform)
