"""Other implementations of single methods. Lengths follow the `voxel` that suits the data."""

from typing import Any

import numpy as np
import open3d
import ot
import peers
import pycpd
import small_gicp
from probreg import cpd, l2dist_regs

from sinkhorn_cpd import Linear

Points = np.ndarray
O3D = open3d.pipelines.registration
ITERATIONS = 50
open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)


def _start(source: Points, target: Points, guess: Points | None) -> Points:
    centred = Linear.from_parts(np.eye(3), target.mean(axis=0) - source.mean(axis=0)).matrix
    return centred if guess is None else guess


def _cloud(points: Points) -> Any:
    return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))


def small_gicp_icp(name: str, source: Points, target: Points, voxel: float, guess: Points | None) -> Points:
    return small_gicp.align(
        target,
        source,
        init_T_target_source=_start(source, target, guess),
        registration_type={"icp": "ICP", "icp-plane": "PLANE_ICP", "gicp": "GICP"}[name],
        downsampling_resolution=voxel / 2,
        max_correspondence_distance=1.5 * voxel,
        max_iterations=ITERATIONS,
        num_threads=peers.THREADS,
    ).T_target_source


def open3d_icp(name: str, source: Points, target: Points, voxel: float, guess: Points | None) -> Points:
    moving, fixed = (_cloud(points).voxel_down_sample(voxel / 2) for points in (source, target))
    call, estimation = O3D.registration_icp, O3D.TransformationEstimationPointToPoint()
    if name == "icp-plane":
        fixed.estimate_normals()
        estimation = O3D.TransformationEstimationPointToPlane()
    elif name == "gicp":
        call, estimation = O3D.registration_generalized_icp, O3D.TransformationEstimationForGeneralizedICP()
    criteria = O3D.ICPConvergenceCriteria(max_iteration=ITERATIONS)
    return call(
        moving, fixed, 1.5 * voxel, _start(source, target, guess), estimation, criteria
    ).transformation


def open3d_features(name: str, source: Points, target: Points, voxel: float, guess: None) -> Points:
    """FPFH, then FGR or RANSAC, then point-to-plane ICP."""
    near = open3d.geometry.KDTreeSearchParamHybrid
    clouds = [_cloud(points).voxel_down_sample(voxel) for points in (source, target)]
    for cloud in clouds:
        cloud.estimate_normals(near(2 * voxel, 30))
    described = *clouds, *(O3D.compute_fpfh_feature(cloud, near(5 * voxel, 100)) for cloud in clouds)
    if name == "fgr":
        option = O3D.FastGlobalRegistrationOption(maximum_correspondence_distance=voxel / 2)
        found = O3D.registration_fgr_based_on_feature_matching(*described, option)
    else:
        found = O3D.registration_ransac_based_on_feature_matching(
            *described, True, 1.5 * voxel, **_sampling(1.5 * voxel)
        )
    planes = O3D.TransformationEstimationPointToPlane()
    return O3D.registration_icp(*clouds, voxel, found.transformation, planes).transformation


def _sampling(bound: float) -> dict[str, Any]:
    checkers = [
        O3D.CorrespondenceCheckerBasedOnEdgeLength(0.9),
        O3D.CorrespondenceCheckerBasedOnDistance(bound),
    ]
    return {"checkers": checkers, "criteria": O3D.RANSACConvergenceCriteria(100_000, 0.999)}


def _paired(source: Points, target: Points) -> tuple[Any, Any, Any]:
    rows = np.arange(len(source), dtype=np.int32).repeat(2).reshape(-1, 2)
    return _cloud(source), _cloud(target), open3d.utility.Vector2iVector(rows)


def open3d_fit(source: Points, target: Points) -> Points:
    return O3D.TransformationEstimationPointToPoint().compute_transformation(*_paired(source, target))


def open3d_ransac(source: Points, target: Points) -> Points:
    return O3D.registration_ransac_based_on_correspondence(
        *_paired(source, target), 0.05, **_sampling(0.05)
    ).transformation


def probreg_filterreg(source: Points, target: Points, voxel: float, guess: Points | None) -> Points:
    """Its constants suit the unit ball, where the voxel is 0.05. Only the rotation is scaled back."""
    return peers.filterreg(source * (0.05 / voxel), target * (0.05 / voxel))


def probreg_gmm(source: Points, target: Points, voxel: float, guess: Points | None) -> Linear:
    clouds = (
        np.asarray(_cloud(points * (0.05 / voxel)).voxel_down_sample(0.05).points)
        for points in (source, target)
    )
    found = l2dist_regs.registration_gmmreg(*clouds, n_gmm_components=200)
    return Linear.from_parts(found.rot, found.t)


def probreg_cpd(source: Points, target: Points) -> Linear:
    found = cpd.registration_cpd(source, target, w=0.5, maxiter=ITERATIONS, update_scale=False).transformation
    return Linear.from_parts(found.rot, found.t)


def pycpd_cpd(source: Points, target: Points) -> Linear:
    _, turn, shift = pycpd.RigidRegistration(X=target, Y=source, w=0.5, max_iterations=ITERATIONS).register()[
        1
    ]
    return Linear.from_parts(turn.T, shift)


def pot_robot(source: Points, target: Points) -> Linear:
    """RobOT with the paper's settings: POT's plan, with up to 100 sweeps, and then Procrustes."""
    pose, shares = Linear(_start(source, target, None)), (ot.unif(len(source)), ot.unif(len(target)))
    for _ in range(ITERATIONS):
        plan = ot.sinkhorn_unbalanced(*shares, ot.dist(pose(source), target) / 2, 0.1**2, 1.0, numItermax=100)
        centres = plan.sum(axis=1) @ source / plan.sum(), plan.sum(axis=0) @ target / plan.sum()
        left, _, right = np.linalg.svd((plan @ (target - centres[1])).T @ (source - centres[0]))
        left[:, -1] *= np.linalg.det(left @ right)
        pose = Linear.from_parts(left @ right, centres[1] - left @ right @ centres[0])
    return pose
