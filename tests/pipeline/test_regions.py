"""`register` on clouds that are no surfaces: point patterns, spot grids and masks."""

import numpy as np
import pytest
from patterns import any_pose, lobed, on_grid, planted, plot_of, scattered, thinned
from scenes import heights, motion, plane_motion

import sinkhorn_cpd as sc
from sinkhorn_cpd.metrics import rmse

HEXAGONS = np.array([[1, 0], [0.5, 0.75**0.5]])
SEEDS = pytest.mark.parametrize("seed", range(3))
pytestmark = pytest.mark.filterwarnings("ignore::sinkhorn_cpd.RegistrationWarning")


def check(source, target, truth, within, **options):
    result = sc.register(source, target, **options)
    assert rmse(source, result, truth) < within
    assert result.verdict == "good", result.reasons
    return result


@SEEDS
@pytest.mark.parametrize("guessed", [False, True])
@pytest.mark.parametrize("basis", [np.eye(2), HEXAGONS], ids=["square", "hexagonal"])
def test_spots_on_one_grid_go_by_their_outline(basis, guessed, seed):
    rng, shape = np.random.default_rng(seed), lobed(seed, 2, 16)
    truth = plane_motion(4 if guessed else rng.uniform(0, 360), (0.4, -1.3))
    source, target = (thinned(rng, on_grid(shape, basis, 16, pose), 0.98, 0.03) for pose in (None, truth))
    result = check(source, target, truth, 0.4, init=np.eye(3) if guessed else None)
    assert result.overlap > 0.95
    assert len(result.inliers) == len(source)
    assert result.inliers.mean() == pytest.approx(result.overlap, abs=0.02)


@pytest.mark.parametrize(("degrees", "slices"), [(3, 1), (70, 2)])
def test_voxel_masks_do_not_snap_to_their_grid(degrees, slices):
    shape, basis, truth = lobed(0, 3, 11), np.diag([1, 1, slices]), motion((0, degrees, 0), (0.4, 0, 0.3))
    check(on_grid(shape, basis, 11), on_grid(shape, basis, 11, truth), truth, 0.2)


@SEEDS
def test_the_frame_of_a_capture_area_does_not_hold_the_pose(seed):
    shape, truth = lobed(seed, 2, 22), plane_motion(5, (2.5, -1.5))
    source, target = (on_grid(shape, np.eye(2), 22, pose) for pose in (None, truth))
    result = sc.register(source[source[:, 0] < 12], target[target[:, 0] < 12])
    assert rmse(source, result, truth) < 0.5
    assert result.confidence > 0.7


@pytest.mark.parametrize("guess", [None, np.eye(3)], ids=["searched", "guessed"])
def test_plain_shapes_on_a_grid_stay_open(guess):
    discs = [on_grid(lambda p, c=c: np.linalg.norm(p - c, axis=1) < 14, HEXAGONS, 9) for c in (0.1, 1.2)]
    assert sc.register(*discs, init=guess).verdict == "ambiguous"
    full = planted(np.random.default_rng(0), 400, 2, 0)
    result = sc.register(full, full, init=guess)
    assert result.verdict == "ambiguous"
    assert result.matrix == pytest.approx(np.eye(3), abs=1e-9)


def test_unrelated_outlines_are_never_good_and_a_flipped_one_is_named():
    outlines = [on_grid(lobed(seed, 2, 12), np.eye(2), 12) for seed in range(7)]
    assert "good" not in [sc.register(outlines[0], other).verdict for other in outlines[1:]]
    assert "mirror" in sc.register(outlines[0], outlines[0] * (1, -1)).reasons[0]


@SEEDS
@pytest.mark.parametrize("guessed", [False, True])
def test_tiles_of_beads_are_found_with_and_without_a_guess(guessed, seed):
    rng = np.random.default_rng(seed)
    beads, truth = scattered(rng, 2000, 3), motion((0, 0, 1), (-9, 0.3, 0))
    source, target = thinned(rng, beads[beads[:, 0] < 7.5], 0.5, 0.02), truth(beads[beads[:, 0] > 5])
    check(source, target, truth, 0.05, init=motion(shift=(-8, 0, 0)) if guessed else None)


@SEEDS
@pytest.mark.parametrize("pattern", [scattered, planted])
@pytest.mark.parametrize("plot", [40, 400])
def test_stems_on_hilly_ground_are_matched_one_to_one(plot, pattern, seed):
    rng = np.random.default_rng(seed)
    stems = 4 * pattern(rng, 900, 2)
    stems, truth = np.column_stack([stems, heights(stems)]), any_pose(rng, 3)
    check(plot_of(thinned(rng, stems, 0.8, 0.03), plot), truth(thinned(rng, stems, 0.9)), truth, 0.05)


@pytest.mark.parametrize("swapped", [False, True])
def test_one_face_of_a_thin_part_lies_on_a_face_and_names_the_other(swapped):
    rng = np.random.default_rng(0)

    def face(height):
        points = rng.uniform((-1, -0.7), (1, 0.7), (6000, 2))
        for x, y, radius in (0.5, 0.2, 0.25), (-1, -0.7, 0.6), (-0.3, 0.35, 0.15):
            points = points[np.hypot(*(points - (x, y)).T) > radius]
        return np.column_stack([points, rng.normal(height, 5e-4, len(points))])

    scan, part = face(0), np.vstack([face(0), face(0.02)])
    result = sc.register(*(scan, part)[:: 1 - 2 * swapped])
    assert result.verdict == "ambiguous"
    lifts = sorted(abs(pose(scan)[:, 2].mean()) for pose in (result.transform, result.alternatives[0]))
    assert lifts == pytest.approx([0, 0.02], abs=1e-3)
    assert rmse(scan, result, motion()) < 0.03
