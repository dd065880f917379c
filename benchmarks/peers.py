"""The peers, each called as its own documentation recommends. Each returns a 4 × 4 matrix."""

import os

import numpy as np

from sinkhorn_cpd import Linear

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
KISS_VOXEL_FLOOR = 0.005  # KISS-Matcher refuses a smaller voxel, so such data are scaled up


def gicp(
    source: np.ndarray, target: np.ndarray, cell: float, reach: float, guess: np.ndarray | None = None
) -> np.ndarray:
    """small_gicp from the guess, or from the centroids."""
    import small_gicp

    if guess is None:
        guess = Linear.from_parts(np.eye(3), target.mean(axis=0) - source.mean(axis=0)).matrix
    return small_gicp.align(
        target,
        source,
        init_T_target_source=guess,
        downsampling_resolution=cell,
        max_correspondence_distance=reach,
        num_threads=THREADS,
    ).T_target_source


def kiss_gicp(source: np.ndarray, target: np.ndarray, voxel: float) -> np.ndarray:
    """KISS-Matcher for the coarse pose, then small_gicp."""
    import kiss_matcher

    gain = 1.0 if voxel >= KISS_VOXEL_FLOOR else 0.05 / voxel
    matcher = kiss_matcher.KISSMatcher(kiss_matcher.KISSMatcherConfig(voxel * gain))
    found = matcher.estimate((source * gain).astype(np.float32), (target * gain).astype(np.float32))
    guess = Linear.from_parts(np.array(found.rotation), np.array(found.translation) / gain).matrix
    return gicp(source, target, voxel / 2, 1.5 * voxel, guess)


def filterreg(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """probreg's FilterReg."""
    from probreg import filterreg

    found = filterreg.registration_filterreg(source, target, w=0.1, update_sigma2=True, maxiter=50)
    return Linear.from_parts(found.transformation.rot, found.transformation.t).matrix
