"""The stages for surfaces, each by itself."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import blob, boxes, degenerate, error, motion

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.geometry.clutter import without_clutter
from sinkhorn_cpd.pipeline.hypotheses import features
from sinkhorn_cpd.pipeline.hypotheses.multistart import multistart
from sinkhorn_cpd.pipeline.hypotheses.symmetry import symmetries
from sinkhorn_cpd.pipeline.hypothesis import Hypothesis
from sinkhorn_cpd.pipeline.refinement.finalists import fit_the_winner, refine_finalists
from sinkhorn_cpd.pipeline.refinement.open_motions import undo_open_motions
from sinkhorn_cpd.pipeline.resolution import COARSE
from sinkhorn_cpd.pipeline.scene import Kind, Scene
from sinkhorn_cpd.pipeline.verification import coarse, fine
from sinkhorn_cpd.pipeline.verification.calibrated import calibration
from sinkhorn_cpd.pipeline.verification.duels import duel
from sinkhorn_cpd.pipeline.verification.free_space import estimate_viewpoints
from sinkhorn_cpd.pipeline.verification.ranking import CLEAR, confidence
from sinkhorn_cpd.pipeline.verification.screening import verify_surfaces
from sinkhorn_cpd.problem import set_up

BLOCK = ((-1, -0.6, -0.3), (1, 0.6, 0.3))
MIRROR = sc.Linear(np.diag([1.0, -1, 1, 1]))


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def working(scene, transform):
    problem = scene.problem
    return problem.target.frame @ transform.matrix @ np.linalg.inv(problem.source.frame)


def gaps(scene, poses, truth):
    """From each pose to the truth, in radii."""
    return scene.distances(np.asarray(poses), working(scene, truth)[None])[:, 0] / scene.radius


@pytest.mark.parametrize(
    ("generate", "change", "model"),
    [
        (features.coarse_features, motion(), "rigid"),
        (features.fine_features, motion(), "rigid"),
        (features.finest_features, motion(), "rigid"),
        (features.mirrored_features, MIRROR, "rigid"),
        (features.scaled_features, motion(scale=1.5), "similarity"),
    ],
)
def test_a_generator_proposes_the_true_pose(generate, change, model, rng):
    truth, source = random_motion(rng, 1.0) @ change, blob(rng, 12_000)
    scene = Scene(set_up(source[source[:, 0] > -0.4], truth(blob(rng, 12_000)), model=model))
    assert gaps(scene, generate(scene, ()), truth).min() < 0.25


def test_multistart_proposes_the_true_pose(rng):
    truth = random_motion(rng, 1.0)
    scene = Scene(set_up(blob(rng, noise=0.03), truth(blob(rng, noise=0.03))))
    assert gaps(scene, multistart(scene.clouds.source, scene.clouds.target, np.eye(4)), truth).min() < 0.25


def test_symmetries_propose_a_blocks_other_poses(rng):
    scene = Scene(set_up(boxes(rng, 4000, BLOCK), boxes(rng, 4000, BLOCK)))
    poses = symmetries(scene, (Hypothesis(working(scene, motion()), 0.0),))
    assert all(gaps(scene, poses, motion(turn)).min() < 0.1 for turn in 180 * np.eye(3))


def test_each_later_stage_brings_the_pose_nearer_and_changes_nothing_that_it_is_given(rng):
    scene = Scene(set_up(blob(rng, 20_000), blob(rng, 20_000)))
    poses = np.array([working(scene, motion(turn)) for turn in ((0, 90, 0), (3, -4, 2))])
    screened = verify_surfaces(scene, (), poses)
    before = screened[0].pose.copy()
    finalists = refine_finalists(scene, screened)
    winner = fit_the_winner(scene, finalists)
    errors = gaps(scene, [poses[1], *(ranked[0].pose for ranked in (screened, finalists, winner))], motion())
    assert errors[0] > 5 * errors[1] and errors[3] < min(errors[1] / 3, 5e-4)
    assert confidence(scene, finalists) > 0.95
    assert winner[0].fit is not finalists[0].fit
    assert screened[0].fit is None and (screened[0].pose == before).all()


def test_a_duel_sees_one_small_boss(rng):
    part = BLOCK, ((0.5, 0.2, 0.3), (0.78, 0.48, 0.38))
    scene = Scene(set_up(boxes(rng, 30_000, *part, noise=5e-4), boxes(rng, 30_000, *part, noise=5e-4)))
    poses = np.array([working(scene, motion(turn)) for turn in ((0, 0, 180), (0, 0, 0))])
    best, other = refine_finalists(scene, verify_surfaces(scene, (), poses))[:2]
    assert gaps(scene, [best.pose], motion())[0] < 0.01
    assert duel(scene, best, replace(other, odds=best.odds)) > CLEAR
    assert duel(scene, replace(best, detail=None), replace(other, odds=best.odds)) == 0


def test_an_open_motion_is_undone(rng):
    scene = Scene(set_up(degenerate("corridor", rng), degenerate("corridor", rng)))
    slid = verify_surfaces(scene, (), working(scene, motion(shift=(0.8, 0, 0)))[None])
    assert gaps(scene, [slid[0].pose], motion())[0] > 0.3
    assert gaps(scene, [undo_open_motions(scene, slid)[0].pose], motion())[0] < 0.01


def view_of_a_corner(rng, crate):
    """What a camera at (3, 3, 2) sees of a floor, two walls and a crate."""
    rays = rng.uniform((-0.5, -0.5, -0.5), (1.5, 1.5, 1.2), (20_000, 3)) - (eye := np.array([3.0, 3, 2]))
    ranges = np.where(rays < 0, -eye / rays, np.inf).min(axis=1)
    near, far = np.sort([(np.array(corner) - eye) / rays for corner in crate], axis=0)
    ranges = np.where(near.max(axis=1) < far.min(axis=1), near.max(axis=1), ranges)
    return eye + ranges[:, None] * rays + rng.normal(0, 0.002, rays.shape)


def test_a_crate_where_the_other_scan_saw_through_speaks_against_a_pose(rng):
    here, there = ((0.9, 0.3, 0), (1.3, 0.7, 0.6)), ((0.3, 0.9, 0), (0.7, 1.3, 0.6))
    seen_through = []
    for crate in here, there:
        scene = Scene(set_up(view_of_a_corner(rng, crate), view_of_a_corner(rng, here)))
        evidence = coarse.coarse_evidence(scene, scene.clouds, working(scene, motion())[None])[0]
        seen_through.append(evidence[list(coarse.EVIDENCE).index("seen through")])
    target = scene.problem.target
    assert (estimate_viewpoints(scene.clouds.views(COARSE)[1])[0] * target.unit + target.centre > 0).all()
    assert seen_through[1] > seen_through[0] + 1


def test_scan_lines_are_no_clutter_but_a_haze_is(rng):
    dense, angles = blob(rng, 8000) * 0.2, rng.uniform(0, 2 * np.pi, 3000)
    rings = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]) * rng.integers(1, 9, (3000, 1)) / 4
    lines, haze = (
        sc.prepare(np.vstack([dense, rest])).pyramid for rest in (rings, rng.uniform(-1, 1, (3000, 3)))
    )
    assert len(without_clutter(lines)) == len(lines)
    assert len(without_clutter(haze)) < 8500


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        (Kind.SURFACES, blob),
        (Kind.RELIEF, lambda rng: degenerate("plane", rng)),
        (Kind.MARKS, lambda rng: rng.random((9, 3))),
        (Kind.ABSTRACT, lambda rng: rng.random((300, 4))),
    ],
)
def test_the_kind_of_a_scene_does_not_depend_on_its_pose(kind, make, rng):
    points = make(rng)
    turned = points @ np.linalg.qr(rng.normal(size=(points.shape[1],) * 2))[0]
    assert Scene(set_up(points, make(rng))).kind is Scene(set_up(turned, make(rng))).kind is kind


@pytest.mark.parametrize(("name", "signs"), [("coarse", coarse.EVIDENCE), ("fine", fine.EVIDENCE)])
def test_more_evidence_never_lowers_the_odds(name, signs, rng):
    network, signs = getattr(calibration(), name), np.array(list(signs.values()))
    rows = network.mean + network.deviation * rng.normal(size=(200, len(signs)))
    gains = network(rows + signs * network.deviation * rng.random(rows.shape)) - network(rows)
    assert gains.min() > 0


def test_the_error_of_a_scene_is_measured_on_the_smaller_cloud(rng):
    large, small = 20 * blob(rng), blob(rng)
    scene, turn = Scene(set_up(large, small)), motion((0, 0, 1))
    assert gaps(scene, [working(scene, turn)], motion())[0] == pytest.approx(
        error(turn, motion(), small), rel=0.3
    )
