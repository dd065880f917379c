import numpy as np
import pytest
from scipy.spatial.distance import cdist

import sinkhorn_cpd as sc

trimesh = pytest.importorskip("trimesh")
MAP = np.array([600_000.0, 5_300_000.0, 500.0])


@pytest.mark.parametrize("dimension", [2, 3, 5])
@pytest.mark.parametrize("count", [1, 16, 17, 256, 257, 5000])
def test_distances_to_a_cloud_match_the_dense_ones(dimension, count):
    rng = np.random.default_rng(count)
    a, b = rng.normal(0, 3, (300, dimension)), rng.normal(size=(count, dimension))
    b[: count // 3] = b[0]
    np.testing.assert_allclose(sc.compare(a, b).distances, cdist(a, b).min(axis=1), rtol=1e-12)


def dense_signed(queries, triangles):
    """Distances to every triangle, with the sign from the winding number."""
    pairs = np.tile(triangles, (len(queries), 1, 1)), np.repeat(queries, len(triangles), axis=0)
    gaps = np.linalg.norm(trimesh.triangles.closest_point(*pairs) - pairs[1], axis=1)
    rays = pairs[0] - pairs[1][:, None]
    a, b, c = (rays / np.linalg.norm(rays, axis=2, keepdims=True)).transpose(1, 0, 2)
    angles = np.arctan2((a * np.cross(b, c)).sum(axis=1), 1 + (a * b + b * c + c * a).sum(axis=1))
    inside = angles.reshape(len(queries), -1).sum(axis=1) > np.pi
    return gaps.reshape(len(queries), -1).min(axis=1) * np.where(inside, -1, 1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-6, 0), (1, MAP)], ids=["plain", "tiny", "map"])
def test_signs_are_right_at_spikes_and_saddles(seed, unit, offset):
    rng = np.random.default_rng(seed)
    ball = trimesh.creation.icosphere(1)
    triangles = (ball.vertices * rng.uniform(0.2, 3, (len(ball.vertices), 1)))[ball.faces]
    queries = triangles.reshape(-1, 3).repeat(4, axis=0) + rng.normal(0, 0.3, (960, 3))
    # Loose triangles, as in an STL, and for one seed inside out.
    mesh = sc.Cloud(
        triangles.reshape(-1, 3) * unit + offset, faces=np.arange(240).reshape(-1, 3)[:, :: 1 if seed else -1]
    )
    found = sc.compare(queries * unit + offset, mesh)
    assert found.signed
    np.testing.assert_allclose(found.distances / unit, dense_signed(queries, triangles), atol=1e-7)


def test_an_open_sheet_is_positive_in_front():
    sheet = sc.Cloud([[0, 0, 0], [4, 0, 0], [0, 4, 0]], faces=np.array([[0, 1, 2], [0, 0, 1]]))
    found = sc.compare([[1, 1, 2], [1, 1, -2], [-3, 0, -4], [1, 1, 0]], sheet)
    assert found.distances.tolist() == [2, -2, -5, 0]


def test_statistics_leave_out_missing_rows_and_keep_their_places():
    a = np.array([[1, 0], [np.nan, 0], [0, 2], [3, 0], [np.inf, 1], [0, 4]])
    found = sc.compare(a, [[0, 0], [np.nan, 1]], tolerance=2)
    np.testing.assert_array_equal(found.distances, [1, np.nan, 2, 3, np.nan, 4])
    assert (found.count, found.mean, found.maximum, found.within, found.percentiles[50]) == (
        4,
        2.5,
        4,
        0.5,
        2.5,
    )
    assert found.rms == pytest.approx(7.5**0.5)


def test_batches_and_threads_change_nothing(monkeypatch):
    a, b = np.random.default_rng(0).normal(size=(2, 3000, 3))
    expected, fractions = sc.compare(a, b, threads=1).distances, []
    monkeypatch.setattr("sinkhorn_cpd.kernels.distances._SORTED", 1000)
    found = sc.compare(a, b, threads=2, progress=lambda _, fraction: fractions.append(fraction))
    np.testing.assert_array_equal(found.distances, expected)
    assert fractions == [1 / 3, 2 / 3, 1]


@pytest.mark.parametrize(
    ("a", "options", "message"),
    [
        (np.eye(2), {}, "dimensions differ"),
        ([[np.nan] * 3], {}, "no finite"),
        (np.eye(3), {"tolerance": -1}, "0 or more"),
    ],
)
def test_bad_input(a, options, message):
    with pytest.raises(sc.InputError, match=message):
        sc.compare(a, np.eye(3), **options)
