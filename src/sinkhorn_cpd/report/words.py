"""A result and a deviation as labelled lines, for the page and the terminal alike."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..cloud import Array
from ..result import Result
from ..transforms import Linear, Transform

if TYPE_CHECKING:
    from ..deviation import Deviation


def motion(transform: Transform, points: Array) -> dict[str, Any]:
    """Return the shift at the centre of `points` and, for a matrix, its turn in degrees and its scale.

    In map coordinates a matrix's own translation is the shift at an origin far away, and says little.
    """
    centre = points.mean(axis=0)
    if not np.isfinite(centre).all():
        centre = points[np.isfinite(points).all(axis=1)].mean(axis=0)
    facts: dict[str, Any] = {"centre": centre, "shift": transform(centre) - centre}
    if isinstance(transform, Linear):
        from ..metrics import rotation_error

        facts["mirrored"] = bool(np.linalg.det(transform.linear) < 0)
        facts["rotation"] = rotation_error(transform, Linear.identity(transform.dimension))
        facts["scale"] = transform.scale
    return facts


def result_lines(result: Result, source: Array) -> dict[str, str]:
    lines = {"Verdict": "\n".join([result.verdict, *result.reasons])}
    lines["Confidence"] = f"{result.confidence:.2f}"
    lines["Overlap"] = f"{result.overlap:.1%} of the source lies on the target"
    if result.paired and result.inliers is not None:
        within = f", within {result.noise_bound:.4g}" if result.noise_bound else ""
        lines["Overlap"] = f"{result.inliers.sum():,} of the {len(result.inliers):,} pairs are used{within}"
    lines["RMSE"] = f"{result.rmse:.4g} over those points" if np.isfinite(result.rmse) else "undefined"
    lines |= _motion_lines(motion(result.transform, source))
    if result.certificate and result.certificate.certified:
        lines["Optimum"] = "certified: no rigid pose fits better"
    if result.verdict == "good" and result.covariance is not None:
        variances, dimension = np.diag(result.covariance), result.transform.dimension
        shift, turn = np.sqrt([variances[:dimension].sum(), variances[dimension:].sum()])
        lines["Precision"] = (
            f"± {shift:.2g} at the centre and ± {np.degrees(turn):.2g}° (1 σ, from noise alone)"
        )
    if result.weak_directions:
        lines["Free"] = "\n".join(result.weak_directions)
    if any(result.dropped):
        lines["Dropped"] = "{} source and {} target rows that are not finite, or withheld".format(
            *result.dropped
        )
    if not result.converged:
        lines["Solver"] = "stopped at its iteration limit"
    return lines


def _motion_lines(facts: dict[str, Any]) -> dict[str, str]:
    shift, centre = (
        ", ".join(f"{v:.{digits}g}" for v in facts[key]) for key, digits in (("shift", 6), ("centre", 9))
    )
    lines = {"Shift": f"({shift}) at the source's centre\n({centre})"}
    if "rotation" in facts:
        lines["Rotation"] = "mirrored" if facts["mirrored"] else f"{facts['rotation']:.6g}°"
        if abs(facts["scale"] - 1) > 1e-12:
            lines["Scale"] = f"{facts['scale']:.9g}"
    return lines


def matrix_lines(result: Result) -> dict[str, str]:
    """Return the matrix and each alternative, in columns and with all their digits."""
    labels = ["Matrix", *(f"Alternative {number + 1}" for number in range(len(result.alternatives)))]
    lines = {}
    for label, transform in zip(labels, (result.transform, *result.alternatives), strict=True):
        if isinstance(transform, Linear):
            columns = [[f"{value + 0.0: .17g}" for value in column] for column in transform.matrix.T]
            padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
            lines[label] = "\n".join(" ".join(row).rstrip() for row in zip(*padded, strict=True))
    return lines


def deviation_lines(deviation: "Deviation") -> dict[str, str]:
    how = "signed, to the triangles; positive is outside" if deviation.signed else "to the nearest point"
    how = "by M3C2; positive is above or outside" if deviation.scales else how
    lines = {"Distances": f"{deviation.count:,}, {how}"}
    if deviation.unmeasured:
        lines["Not measured"] = f"{deviation.unmeasured:,} points that are missing or out of reach"
    if scales := deviation.scales:
        lines["Scales"] = f"radius {scales.radius:.4g}; {scales.normal_radius:.4g} for normals"
        lines["Detectable"] = f"{deviation.detectable or np.nan:.3g} (the median level of detection)"
        lines["Changed"] = f"{deviation.changed:.1%} of the points; stable ground gives about 5%"
    lines |= {"Mean": f"{deviation.mean:.4g}", "RMS": f"{deviation.rms:.4g}"}
    lines |= {f"{share} % within": f"{size:.4g}" for share, size in deviation.percentiles.items()}
    lines["Maximum"] = f"{deviation.maximum:.4g}"
    if deviation.within is not None:
        outside = round((1 - deviation.within) * deviation.count)
        lines["Tolerance"] = (
            f"{deviation.within:.2%} within {deviation.tolerance:g}; {outside:,} points beyond"
        )
    return lines
