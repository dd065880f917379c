"""Colour from a guess, against Open3D's coloured ICP with its tutorial's three scales, on one thread.

OMP_NUM_THREADS=1 python benchmarks/colour.py FOLDER, where FOLDER has a cases.json of `source`, `target`,
`init` and the true `matrix`, in metres.
"""

import json
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import open3d as o3d
from common import table

import sinkhorn_cpd as sc
from sinkhorn_cpd.cloud import Array

SCALES = (0.04, 50), (0.02, 30), (0.01, 14)  # voxels and iterations


def peer(source: sc.Cloud, target: sc.Cloud, pose: Array) -> Array:
    library, clouds = o3d.pipelines.registration, []
    for cloud in source, target:
        clouds.append(o3d.geometry.PointCloud(o3d.utility.Vector3dVector(cloud.points)))
        colours = np.column_stack([cloud.attributes[name] for name in ("red", "green", "blue")])
        clouds[-1].colors = o3d.utility.Vector3dVector(colours / 255)
    for size, iterations in SCALES:
        levels = [cloud.voxel_down_sample(size) for cloud in clouds]
        for level in levels:
            level.estimate_normals(o3d.geometry.KDTreeSearchParamHybrid(2 * size, 30))
        how = (
            library.TransformationEstimationForColoredICP(),
            library.ICPConvergenceCriteria(1e-6, 1e-6, iterations),
        )
        try:
            pose = library.registration_colored_icp(*levels, size, pose, *how).transformation
        except RuntimeError:  # it found no partners
            break
    return pose


def ours(source: sc.Cloud, target: sc.Cloud, pose: Array) -> Array:
    with warnings.catch_warnings(action="ignore"):
        return sc.register(source, target, init=pose, threads=1).matrix


def measured(run: Callable[[], Array], points: Array, truth: Array) -> tuple[float, float]:
    """Return the error in millimetres, and the milliseconds of the quicker of two runs."""
    seconds = []
    for _ in range(2):
        started, pose = time.process_time(), run()
        seconds.append(time.process_time() - started)
    return 1000 * sc.metrics.rmse(points, pose, truth), 1000 * min(seconds)


def main(folder: Path) -> None:
    rows = []
    for case in json.loads((folder / "cases.json").read_text()):
        if "init" in case and "matrix" in case and not case.get("open"):
            clouds = [sc.read(folder / case[role]) for role in ("source", "target")]
            runs = (partial(method, *clouds, np.array(case["init"])) for method in (ours, peer))
            own, other = (measured(run, clouds[0].points, np.array(case["matrix"])) for run in runs)
            rows.append((case["name"], own[0], other[0], own[1], other[1], other[1] / own[1]))
    rows.append(("Median", *np.median([row[1:] for row in rows], axis=0).tolist()))
    table("From a guess", ("Case", "Error, mm", "Open3D's", "Time, ms", "Open3D's", "Times as fast"), rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
