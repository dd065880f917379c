"""Deviation is measured to the side of the wall that was scanned."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import sinkhorn_cpd as sc

trimesh = pytest.importorskip("trimesh")


def box(low, high):
    return trimesh.creation.box(bounds=[low, high])


def face(rng, count=12_000):
    """Places on a sheet of 60 × 40, and the shape of a dent in it."""
    x, y = rng.uniform([0, 0], [60, 40], (count, 2)).T
    return x, y, np.exp(-((x - rng.uniform(20, 40)) ** 2 + (y - 20) ** 2) / rng.uniform(30, 80))


def moved(rng, points, mesh):
    pose = sc.Linear.from_parts(Rotation.random(random_state=rng).as_matrix(), rng.normal(0, 100, 3))
    return pose(points + rng.normal(0, 0.02, points.shape)), pose(sc.Cloud(mesh.vertices, faces=mesh.faces))


@pytest.mark.parametrize(("depth", "repeats"), [(0.4, 1), (0.7, 1), (1.0, 1), (2.0, 1), (2.0, 6), (5.0, 1)])
@pytest.mark.parametrize("seed", range(2))
def test_a_dent_through_a_sheet_keeps_its_depth_and_sign(seed, depth, repeats):
    rng = np.random.default_rng(seed)
    x, y, dent = face(rng)
    scan, sheet = moved(rng, np.column_stack([x, y, -depth * dent]), box([0, 0, -1], [60, 40, 0]))
    found = sc.compare(scan.repeat(repeats, axis=0), sheet).distances[::repeats]
    assert abs(found + depth * dent).max() < 0.12


@pytest.mark.parametrize("count", [1500, 20_000])
@pytest.mark.parametrize("depth", [0, 2])
def test_a_sheet_scanned_from_both_sides_is_sound_outside_its_dent(count, depth):
    rng = np.random.default_rng(count)
    x, y, dent = face(rng, count)
    z = -depth * dent - (np.arange(count) % 2)
    z[:20] = rng.uniform(-0.6, -0.4, 20)  # strays in the middle of the wall
    found = sc.compare(*moved(rng, np.column_stack([x, y, z]), box([0, 0, -1], [60, 40, 0]))).distances
    assert abs(found[20:][depth * dent[20:] < 0.05]).max() < 0.15
    assert abs(found).max() > 0.9 * depth


def test_a_flange_bent_through_its_own_wall_is_short_of_material():
    rng = np.random.default_rng(0)
    x, y, _ = face(rng)
    flange = np.column_stack([x, y, -0.05 * x])
    web = np.column_stack([0 * x, y, -x])
    bracket = box([1, 0, -1], [60, 40, 0]) + box([0, 0, -60], [1, 40, 0])
    found = sc.compare(*moved(rng, np.vstack([flange, web]), bracket)).distances[: len(x)]
    inner = (x > 3) & (x < 57) & (abs(y - 20) < 18)
    assert abs(found - flange[:, 2])[inner].max() < 0.12


def test_points_beyond_the_maximum_distance_count_in_no_figure():
    found = sc.compare([[1, 1, 0.5], [1, 1, 3], [1, 1, -0.25]], box([0, 0, -1], [2, 2, 0]), max_distance=0.5)
    np.testing.assert_array_equal(found.distances, [0.5, np.nan, -0.25])
    assert (found.count, found.unmeasured, found.maximum, found.mean) == (2, 1, 0.5, 0.125)
    with pytest.raises(sc.InputError, match="within reach"):
        sc.compare([[0, 0, 9]], np.eye(3), max_distance=1)
