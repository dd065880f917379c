"""Made-up point patterns and filled shapes. Patterns have one point to a unit of area or volume."""

import numpy as np
from scipy.stats import special_ortho_group

import sinkhorn_cpd as sc
from sinkhorn_cpd.geometry.scan import Scan
from sinkhorn_cpd.problem import state_problem


def scattered(rng, count, dimension):
    return rng.random((count, dimension)) * count ** (1 / dimension)


def clustered(rng, count, dimension):
    parents = rng.random((count // 12, 1, dimension)) * count ** (1 / dimension)
    return (parents + rng.normal(0, 0.5, (count // 12, 12, dimension))).reshape(-1, dimension)


def planted(rng, count, dimension, jitter=0.1):
    sites = np.indices([round(count ** (1 / dimension))] * dimension).reshape(dimension, -1).T
    return sites + rng.normal(0, jitter, sites.shape)


def thinned(rng, points, share, noise=0.0):
    kept = points[rng.random(len(points)) < share]
    return kept + rng.normal(0, noise, kept.shape)


def plot_of(points, count):
    """The points nearest to the middle."""
    return points[np.argsort(np.linalg.norm(points - points.mean(axis=0), axis=1))[:count]]


def any_pose(rng, dimension, scale=1.0):
    turn = special_ortho_group.rvs(dimension, random_state=rng)
    return sc.Linear.from_parts(scale * turn, rng.normal(0, 3, dimension))


def lobed(seed, dimension, radius):
    """Return whether points lie inside a smooth shape that has no symmetry."""
    waves = np.random.default_rng(seed)
    numbers, phases = waves.normal(0, 2.2, (dimension, 8)), waves.uniform(0, 2 * np.pi, 8)

    def inside(points):
        lengths = np.linalg.norm(points, axis=1).clip(1e-9)
        return lengths < radius * np.exp(
            0.12 * np.sin(points / lengths[:, None] @ numbers + phases).sum(axis=1)
        )

    return inside


def on_grid(inside, basis, radius, pose=None):
    """The sites within a shape of about this radius, after `pose` has moved the shape."""
    reach = np.ceil((2 * radius + 6) * np.linalg.norm(np.linalg.inv(basis), axis=0)).astype(int)
    sites = (np.indices(2 * reach + 1).reshape(len(basis), -1).T - reach) @ np.array(basis, float)
    return sites[inside(pose.inverse()(sites) if pose else sites)]


def stated(source, target, **options):
    """Return the problem, and a function that restates a transform in its working frames."""
    fixed = Scan.of(target)
    problem = state_problem(Scan.of(source, unit=fixed.unit), fixed, **options)
    return (
        problem,
        lambda pose: sc.Linear(problem.target.frame) @ pose @ sc.Linear(problem.source.frame).inverse(),
    )
