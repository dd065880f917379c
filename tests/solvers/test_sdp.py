import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import direction, random_motion
from sinkhorn_cpd.metrics import rotation_error
from sinkhorn_cpd.solvers import sdp

pytestmark = pytest.mark.filterwarnings("ignore::sinkhorn_cpd.RegistrationWarning")


def problem(seed, points, lines, planes, noise):
    """Each target point is slid along its line or plane, so that only the primitive tells the pose."""
    rng = np.random.default_rng(seed)
    kinds = np.repeat([0, 1, 2], [points, lines, planes])[:, None]
    source, truth, axes = rng.normal(size=(len(kinds), 3)), random_motion(rng, 3), direction(rng, len(kinds))
    slides = (kinds == 1) * axes * rng.normal(size=kinds.shape) + (kinds == 2) * np.cross(axes, source)
    target = truth(source) + slides + rng.normal(0, noise, source.shape)
    return source, target, {"directions": axes * (kinds == 1), "normals": axes * (kinds == 2)}, truth


def residuals(moved, target, directions, normals):
    gaps = moved - target
    gaps = gaps - directions * (gaps * directions).sum(axis=1, keepdims=True)
    return np.where(
        normals.any(axis=1)[:, None], normals * (gaps * normals).sum(axis=1, keepdims=True), gaps
    ).ravel()


@pytest.mark.parametrize("counts", [(5, 0, 0), (0, 6, 0), (0, 0, 12), (1, 2, 3), (20, 20, 20)])
@pytest.mark.parametrize("noise", [0, 0.01, 1])
def test_random_problems_are_certified(counts, noise):
    for seed in range(8):
        source, target, features, truth = problem(seed, *counts, noise)
        result = sc.fit(source, target, "sdp", **features)
        cost = np.square(residuals(result.transform(source), target, **features)).sum()
        assert result.certificate.certified
        assert result.certificate.cost == pytest.approx(cost, abs=1e-9)
        assert (
            result.certificate.lower_bound
            <= np.square(residuals(truth(source), target, **features)).sum() + 1e-9
        )
        assert noise or rotation_error(result, truth) < 1e-5


def test_no_local_search_does_better():
    source, target, features, _ = problem(0, 0, 0, 8, 0.05)
    proof = sc.fit(source, target, "sdp", **features).certificate

    def misfit(pose):
        return residuals(Rotation.from_rotvec(pose[:3]).apply(source) + pose[3:], target, **features)

    costs = [
        2 * least_squares(misfit, start).cost for start in np.random.default_rng(0).normal(0, 2, (20, 6))
    ]
    assert max(costs) > 1.5 * proof.cost  # there are local minima
    assert min(costs) == pytest.approx(proof.cost, rel=1e-5)


def test_a_minimal_problem_lists_its_solutions():
    source, target, features, truth = problem(3, 0, 0, 6, 0)
    result = sc.fit(source, target, "sdp", **features)
    assert result.verdict == "ambiguous"
    assert min(rotation_error(pose, truth) for pose in (result, *result.alternatives)) < 1e-3


def test_parallel_planes_leave_motions_free():
    source = np.random.default_rng(0).normal(size=(20, 3))
    result = sc.fit(source, source + 1, "sdp", normals=np.tile([0, 0, 2.0], (20, 1)))
    assert result.verdict == "ambiguous"
    assert result.weak_directions == ("a shift along x", "a shift along y", "a turn about z")


def test_an_open_gap_is_reported(monkeypatch):
    source, target, features, _ = problem(0, 2, 3, 4, 0.1)
    optimum = sc.fit(source, target, "sdp", **features).certificate.cost
    monkeypatch.setattr(sdp, "_multipliers", lambda form: np.zeros(20))  # as if the solver had given up
    result = sc.fit(source, target, "sdp", **features)
    assert not result.certificate.certified
    assert result.certificate.lower_bound < 0.9 * optimum
    assert result.verdict == "ambiguous"
    assert "duality gap" in result.reasons[0]
