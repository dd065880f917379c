"""The options of the models that deform, and their statement in the working frames."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from .cloud import Array, Cloud, as_array, checked_faces
from .errors import InputError
from .geometry.scan import Scan
from .inputs import as_cloud
from .kernels.blas import serial_blas
from .models.rigid import Landmarks
from .recipes.base import WARPS
from .recipes.options import check_positive
from .transforms import Linear

_SMOOTHNESS = 1e-3, 1e6


@dataclass(frozen=True, eq=False, kw_only=True)
class Deformable:
    """A model with a prior.

    Attributes:
        smoothness: Above 1, the result is stiffer than the data ask for, and below 1 more supple.
    """

    kind: ClassVar[str]
    smoothness: float = 1.0

    def __post_init__(self) -> None:
        check_positive("smoothness", self.smoothness)
        if not _SMOOTHNESS[0] <= self.smoothness <= _SMOOTHNESS[1]:
            raise InputError("smoothness must lie between {:g} and {:g}".format(*_SMOOTHNESS))


@dataclass(frozen=True, eq=False, kw_only=True)
class Nonrigid(Deformable):
    """A smooth warp made of Gaussians of several widths: `model="nonrigid"` with a `smoothness`."""

    kind = "nonrigid"


@dataclass(frozen=True, eq=False, kw_only=True)
class ThinPlate(Deformable):
    """A thin-plate spline: `model="tps"` with a `smoothness`."""

    kind = "tps"


@dataclass(frozen=True, eq=False)
class ShapeModel(Deformable):
    """A linear shape model whose mean is the source, under a similarity pose.

    The fitted `result.transform.coefficients` are the amounts of the modes.

    Attributes:
        modes: (K, N, D) or (K, N × D): how each of the source's N rows moves with one unit of each mode.
        variances: (K,) the variance of each amount.
        mean: (N, D) the points to which the modes belong, if they are not the source's rows.
    """

    kind = "shape"
    modes: Any
    variances: Any
    mean: Any = None

    def arrays(self, scan: Scan) -> tuple[Array, Array, Array]:
        """Return the checked mean (N, D), modes (K, N, D) and variances."""
        mean = scan.original() if self.mean is None else as_array(self.mean, "the mean")
        modes, variances = as_array(self.modes, "modes"), as_array(self.variances, "variances")
        if mean.ndim != 2 or mean.shape[1] != scan.dimension:
            raise InputError(f"the mean must have the shape (points, {scan.dimension}), not {mean.shape}")
        if variances.ndim != 1 or not len(variances) or not ((variances >= 0) & (variances < np.inf)).all():
            raise InputError("variances must be one finite number for each mode, and not negative")
        shapes = (len(variances), *mean.shape), (len(variances), mean.size)
        if modes.shape not in shapes:
            raise InputError(
                f"{len(variances)} modes of {len(mean)} points must have the shape {shapes[0]} or "
                f"{shapes[1]}, not {modes.shape}"
            )
        known = np.isfinite(mean).all(axis=1)
        modes = modes.reshape(shapes[0])[:, known]
        if known.sum() < 3 or not np.isfinite(modes).all():
            raise InputError("the modes must be finite, and so must at least three points of the mean")
        return mean[known], modes, variances


def for_model(source: Any, target: Any, source_weights: Any, target_weights: Any, model: Any) -> list[Any]:
    """Return the arguments, with a mesh's vertices in its place where they say more.

    A shape model's modes belong to the source's rows, those of weight 0 included. And two meshes that are
    wired alike have vertices that match, which samples of their surfaces do not.
    """
    clouds, weights = [source, target], [source_weights, target_weights]
    if getattr(model, "kind", model) not in WARPS:
        return [*clouds, *weights, model]
    clouds = [
        cloud if isinstance(cloud, Scan) else as_cloud(cloud, name)
        for cloud, name in zip(clouds, ("source", "target"), strict=True)
    ]
    own, other = (cloud.cloud if isinstance(cloud, Scan) else cloud for cloud in clouds)
    alike = own is not None and other is not None and _wired_alike(own, other)
    modal = own is not None and isinstance(model, ShapeModel) and model.mean is None
    for side in (0, 1) if alike else (0,) if modal else ():
        if not isinstance(cloud := clouds[side], Scan):
            clouds[side] = replace(cloud, faces=None)
        elif cloud.cloud is not None and weights[side] is None:
            clouds[side], weights[side] = replace(cloud.cloud, faces=None), cloud.cloud_weights
    return [*clouds, *weights, replace(model, mean=own.points) if own is not None and modal else model]


def _wired_alike(first: Cloud, second: Cloud) -> bool:
    if (
        first.faces is None
        or second.faces is None
        or len(first) != len(second)
        or not len(first.faces) * len(second.faces)
    ):
        return False
    own, other = (
        np.sort(np.unique(checked_faces(faces, len(first)), return_counts=True)[1])
        for faces in (first.faces, second.faces)
    )
    return np.array_equal(own, other)


@serial_blas()
def deformable_model(model: Any, kind: str, moving: Scan, fixed: Scan, landmarks: Landmarks | None) -> Any:
    """Return the `Model` for a warp's name or a `Deformable`."""
    from .models.bases import BASES
    from .models.elastic import Elastic
    from .models.evidence import Evidence
    from .models.shape import Modes, Statistical
    from .transforms.shape import Scattered

    if moving.dimension not in (2, 3):
        raise InputError(f"warps need 2-D or 3-D points, not {moving.dimension}-D")
    most = min(len(moving.pyramid), len(fixed.pyramid))
    evidence = Evidence(moving.pyramid, most, fixed.radius, getattr(model, "smoothness", 1.0), landmarks)
    if not isinstance(model, ShapeModel):
        return Elastic(BASES[kind](moving.pyramid, moving.radius), evidence)
    mean, modes, variances = model.arrays(moving)
    nodes, deviations = Linear(moving.frame)(mean), np.sqrt(variances)
    vectors = np.ascontiguousarray(np.moveaxis(modes, 0, 2)) * (deviations / moving.unit)
    return Statistical(Modes(nodes, vectors, deviations, Scattered(nodes)), evidence)
