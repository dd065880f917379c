"""What `register` takes, and how it refuses the rest."""

import subprocess
import sys

import numpy as np
import pytest
from scenes import blob, error, motion

import sinkhorn_cpd as sc
from sinkhorn_cpd import metrics

POINTS = blob(np.random.default_rng(0), 500)
TRUTH = motion((20, 30, -40), (1, 2, 3))


@pytest.mark.parametrize("call", [sc.register, sc.sinkhorn_cpd])
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (POINTS.T, "transposed"),
        (POINTS.ravel(), "shape"),
        (POINTS[:, :2], "dimensions differ"),
        (POINTS[:, :1], "dimension must be"),
        (np.empty((0, 3)), "too few"),
        (np.vstack([POINTS[:2], np.full((9, 3), np.nan)]), "too few points: 2 of its 11"),
        (np.ones((50, 3)), "coincide"),
        ([["a", "b", "c"]] * 5, "source"),
        (POINTS + 0j, "source"),
        (None, "source"),
    ],
)
def test_bad_points_are_refused_with_the_cause(source, cause, call):
    with pytest.raises(ValueError, match=cause):
        call(source, POINTS)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "rigd"}, "unknown model"),
        ({"method": "magic"}, "unknown method"),
        ({"lock": ["yaw"]}, "unknown lock"),
        ({"init": np.eye(3)}, "4 × 4"),
        ({"init": TRUTH.matrix.T}, "transposed"),
        ({"init": np.diag([2.0, 2, 2, 1])}, "not a rigid"),
        ({"source_weights": np.ones(3)}, "500 rows"),
        ({"target_weights": -np.ones(500)}, "not negative"),
        ({"source_weights": np.zeros(500)}, "too few"),
        ({"landmarks": (POINTS[:3], POINTS[:4])}, "one shape"),
        ({"threads": 0}, "threads"),
        ({"seed": -1}, "seed"),
        ({"device": "tpu"}, "unknown device"),
    ],
)
def test_bad_options_are_refused_with_the_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        sc.register(POINTS, POINTS, **options)


@pytest.mark.parametrize(
    "form",
    ["list", "float32", "integers", "columns", "read-only", "cloud", "path", "torch", "open3d", "trimesh"],
)
def test_every_form_of_cloud_is_taken(form, tmp_path):
    points = np.round(1e4 * POINTS)
    sc.write(tmp_path / "a.ply", sc.Cloud(points))
    library = pytest.importorskip(form) if form in ("torch", "open3d", "trimesh") else None
    source = {
        "list": points.tolist,
        "float32": lambda: points.astype(np.float32),
        "integers": lambda: points.astype(np.int16),
        "columns": lambda: np.asfortranarray(points),
        "read-only": lambda: np.broadcast_to(points, points.shape),
        "cloud": lambda: sc.Cloud(points),
        "path": lambda: tmp_path / "a.ply",
        "torch": lambda: library.tensor(points, requires_grad=True),
        "open3d": lambda: library.geometry.PointCloud(library.utility.Vector3dVector(points)),
        "trimesh": lambda: library.PointCloud(points),
    }[form]()
    assert error(sc.register(source, TRUTH(points)), TRUTH, points) < 1e-6


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, sinkhorn_cpd; print(*{'numba', 'scipy', 'torch', 'plotly'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()


def test_metrics():
    other = TRUTH @ motion((0, 3e-5, 4e-5))
    assert metrics.rotation_error(other, TRUTH) == pytest.approx(5e-5, rel=1e-6)
    assert metrics.rotation_error(motion((180, 0, 0), scale=3), np.eye(4)) == pytest.approx(180)
    assert metrics.translation_error(motion(shift=(3, 4, 0)), np.eye(4)) == 5
    assert metrics.rmse([[1, 0, 0], [0, 0, 1]], motion((0, 0, 90)), np.eye(4)) == pytest.approx(1)
    assert metrics.chamfer_distance([[0, 0], [4, 0]], [[0, 3]]) == 4 + 3
