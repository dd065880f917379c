"""Poses from hashed triangles."""

import numpy as np
import pytest
from patterns import any_pose, clustered, planted, plot_of, scattered, stated, thinned

import sinkhorn_cpd as sc
from sinkhorn_cpd.kernels.fitting import procrustes
from sinkhorn_cpd.metrics import rmse
from sinkhorn_cpd.pipeline.hypotheses.constellations import constellations
from sinkhorn_cpd.pipeline.refinement.growth import fit_each
from sinkhorn_cpd.pipeline.verification.coincidence import coincidence

VIEWS = {
    "thirds": lambda rng, points: (thinned(rng, points, 1 / 3, 0.03), thinned(rng, points, 1 / 3)),
    "noisy": lambda rng, points: (thinned(rng, points, 0.9, 0.12), thinned(rng, points, 0.9)),
    "plot": lambda rng, points: (plot_of(thinned(rng, points, 0.8, 0.03), 30), thinned(rng, points, 0.9)),
    "map": lambda rng, points: VIEWS["plot"](rng, points)[::-1],
    "strip": lambda rng, points: (
        thinned(rng, points[points[:, 0] < np.quantile(points[:, 0], 0.54)], 0.9, 0.02),
        points[points[:, 0] > np.quantile(points[:, 0], 0.46)],
    ),
    "marks": lambda rng, points: (points[:8], thinned(rng, points[[6, 8, 0, 3, 2]], 1, 0.005)),
    "three": lambda rng, points: (points[:3], thinned(rng, points[[2, 0, 1]], 1, 0.005)),
}


def errors(source, target, truth, scaled=False, mirror=False, near=None):
    problem, working = stated(source, target, model="similarity" if scaled else "rigid")
    near = near and (working(near[0]).matrix, near[1] / problem.target.unit, near[2])
    poses = constellations(problem.source.pyramid, problem.target.pyramid, scaled, mirror, near)
    return [rmse(source, problem.in_input_frames(sc.Linear(pose)), truth) / truth.scale for pose in poses]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("scale", [1, 20])
@pytest.mark.parametrize("view", VIEWS)
def test_the_first_pose_is_right(view, scale, dimension, seed):
    rng = np.random.default_rng(seed)
    source, target = VIEWS[view](rng, scattered(rng, 1200, dimension))
    truth = any_pose(rng, dimension, scale)
    assert errors(source, truth(target), truth, scale != 1)[0] < 0.2


@pytest.mark.parametrize("dimension", [2, 3])
def test_mirror_images_are_found_only_on_request(dimension):
    rng = np.random.default_rng(0)
    points = clustered(rng, 240, dimension)
    truth = any_pose(rng, dimension) @ sc.Linear(np.diag([1.0, -1] + [1] * (dimension - 1)))
    assert errors(points, truth(points), truth, mirror=True)[0] < 1e-6
    assert min(errors(points, truth(points), truth)) > 0.5


def test_every_pose_of_symmetric_marks_is_listed():
    square = planted(np.random.default_rng(0), 4, 2, 1e-4)
    found = errors(square, square, sc.Linear.identity(2))
    assert sorted(found[:4]) == pytest.approx([0, 1, 1, 2**0.5], abs=1e-3)


@pytest.mark.parametrize("swapped", [False, True])
def test_a_guess_chooses_among_copies(swapped):
    rng = np.random.default_rng(0)
    motif, places = (
        scattered(rng, 40, 2),
        [sc.Linear.from_parts(np.eye(2), np.array([x, 0.0])) for x in (0, 20, 40)],
    )
    clouds = motif, np.vstack([place(motif) for place in places])
    for place in places:
        guess = sc.Linear.from_parts(np.eye(2), np.array([1.5, -1])) @ place
        truth, guess = (pose.inverse() if swapped else pose for pose in (place, guess))
        found = errors(*clouds[:: 1 - 2 * swapped], truth, near=(guess, 4.0, 0.5))
        assert found[0] < 1e-6
        assert max(found) < 19


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize(
    ("pattern", "count", "draws"), [(scattered, 6, 30), (clustered, 120, 2), (planted, 64, 2)]
)
def test_the_best_pose_of_unrelated_patterns_is_no_evidence(pattern, count, draws, dimension):
    for draw, rng in enumerate(np.random.default_rng(0).spawn(draws)):
        problem = stated(pattern(rng, count, dimension), pattern(rng, count, dimension))[0]
        clouds, scaled = (problem.source.pyramid, problem.target.pyramid), draw % 2 == 1
        assert not coincidence(*clouds, constellations(*clouds, scaled)[0], scaled).meaningful


@pytest.mark.parametrize(("scaled", "mirror"), [(False, False), (True, True)])
def test_many_fits_at_once_are_the_single_ones(scaled, mirror):
    rng = np.random.default_rng(0)
    (points, partners), weights = rng.normal(size=(2, 5, 9, 3)), rng.random((5, 9))
    start = np.diag([1.0 - 2 * mirror, 1, 1, 1])
    single = [procrustes(*one, start, scaled) for one in zip(points, partners, weights, strict=True)]
    assert fit_each(points, partners, weights, scaled, mirror) == pytest.approx(np.array(single), abs=1e-9)
