"""The voting generators propose the true pose, and its near-symmetric rivals, where features find none."""

import numpy as np
import pytest
from scenes import blob, boxes, degenerate, heights, motion, outline, street
from scipy.stats import special_ortho_group

import sinkhorn_cpd as sc
from sinkhorn_cpd.geometry.pyramid import Pyramid
from sinkhorn_cpd.geometry.surfels import Surfels
from sinkhorn_cpd.kernels.pool import thread_limit
from sinkhorn_cpd.pipeline.hypotheses.correlation import by_correlation
from sinkhorn_cpd.pipeline.hypotheses.point_pairs import by_point_pairs

GENERATORS = pytest.mark.parametrize("generator", [by_correlation, by_point_pairs])


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def any_motion(rng, dimension=3):
    return sc.Linear.from_parts(
        special_ortho_group.rvs(dimension, random_state=rng), rng.normal(size=dimension)
    )


def misses(generator, rng, source, target, *equals, **options):
    """Move the source away, and return the RMS distance of each pose (columns) from each right one (rows)."""
    moved = any_motion(rng, source.shape[1])(source)
    poses = generator(Pyramid(moved - moved.mean(axis=0)), Pyramid(target), **options)
    assert 0 < len(poses) <= 30
    placed = np.array([sc.Linear(pose)((moved - moved.mean(axis=0))[::20]) for pose in poses])
    rights = [source[::20], *(equal(source[::20]) for equal in equals)]
    return np.array([np.sqrt(((placed - right) ** 2).sum(axis=2).mean(axis=1)) for right in rights])


def pierced(points, holes):
    return points[np.all([np.hypot(*(points[:, :2] - (x, y)).T) > radius for x, y, radius in holes], axis=0)]


def sheet(rng, count, holes, low=(-1, -0.7), high=(1, 0.7)):
    return pierced(np.column_stack([rng.uniform(low, high, (count, 2)), rng.normal(0, 2e-4, count)]), holes)


def tube(rng, count, radius, low, high, x=0.0, y=0.0):
    angles = rng.uniform(0, 2 * np.pi, count)
    return np.column_stack(
        [x + radius * np.cos(angles), y + radius * np.sin(angles), rng.uniform(low, high, count)]
    )


def flange(rng, count, bolts, underside):
    holes = [(0.8 * np.cos(a), 0.8 * np.sin(a), 0.06) for a in np.arange(bolts) * 2 * np.pi / bolts]
    disc = sheet(rng, count, [*holes, (0, 0, 0.4)], (-1, -1), (1, 1))
    disc = disc[np.hypot(*disc[:, :2].T) < 1]
    parts = [disc, tube(rng, count // 6, 1, -0.1, 0), tube(rng, count // 4, 0.4, -0.1, 0.3)]
    if underside:
        parts += [disc - (0, 0, 0.1), *(tube(rng, count // 100, r, -0.1, 0, x, y) for x, y, r in holes)]
    return np.vstack(parts)


def shaft(rng, count):
    """Two diameters, with a keyway in the wider."""
    wide = tube(rng, count, 0.25, -1, 0.3)
    slot = (wide[:, 0] > 0) & (abs(wide[:, 1]) < 0.09) & (abs(wide[:, 2] + 0.5) < 0.25)
    wide[slot, 0] = 0.15
    return np.vstack([wide, tube(rng, count // 3, 0.17, 0.3, 1)])


def floor_plan(rng, count):
    """Walls along x and y, of a building that is always the same."""
    plan = np.random.default_rng(5)
    starts, sides = plan.uniform(-1, 1, (150, 2)), np.eye(2)[plan.integers(2, size=150)]
    rows = rng.integers(150, size=count)
    walls = starts[rows] + sides[rows] * plan.uniform(0.1, 0.4, (150, 1))[rows] * rng.random((count, 1))
    return walls + rng.normal(0, 0.001, walls.shape)


def gentle_ground(rng, low, high):
    ground = rng.uniform(low, high, (12_000, 2))
    return np.column_stack([ground, 0.05 * heights(ground) + rng.normal(0, 0.005, len(ground))]) / 50


def test_part_of_a_sheet_is_placed_by_its_holes(rng):
    holes = np.column_stack([rng.uniform((-0.9, -0.6), (0.9, 0.6), (40, 2)), rng.uniform(0.04, 0.08, 40)])
    patch = sheet(rng, 15_000, holes, (-0.6, -0.45), (0.4, 0.4))
    assert misses(by_correlation, rng, patch, sheet(rng, 80_000, holes))[0, :3].min() < 0.03


@pytest.mark.parametrize("bolts", [5, 12])
def test_every_placement_of_a_flange_is_proposed(rng, bolts):
    turns = [motion((0, 0, 360 * k / bolts)) for k in range(1, bolts)]
    scan, model = flange(rng, 15_000, bolts, False), flange(rng, 50_000, bolts, True)
    assert misses(by_correlation, rng, scan, model, *turns).min(axis=1).max() < 0.06


def test_a_shaft_is_turned_to_its_keyway(rng):
    scan = shaft(rng, 20_000)
    assert misses(by_correlation, rng, scan[scan[:, 0] > -0.1], shaft(rng, 60_000))[0, :6].min() < 0.06


@pytest.mark.parametrize("swapped", [False, True])
def test_a_scan_is_found_in_its_map(rng, swapped):
    scan = floor_plan(rng, 6000)
    scan, plan = scan[np.linalg.norm(scan - rng.uniform(-0.5, 0.5, 2), axis=1) < 0.3], floor_plan(rng, 20_000)
    limit = 0.06 if swapped else 0.015  # an error of rotation moves the map's far corners
    assert misses(by_correlation, rng, *((plan, scan) if swapped else (scan, plan)))[0, 0] < limit


def test_tiles_of_gentle_ground_are_joined(rng):
    tiles = gentle_ground(rng, (-70, -50), (20, 50)), gentle_ground(rng, (-20, -50), (70, 50))
    assert misses(by_correlation, rng, *tiles)[0, :4].min() < 0.08


def test_a_street_is_laid_on_its_ground(rng):
    scan, whole = street(rng), street(rng)
    unit = whole.std(axis=0).max()
    assert (
        misses(by_correlation, rng, scan[scan[:, 0] > np.median(scan[:, 0])] / unit, whole / unit).min()
        < 0.06
    )


@pytest.mark.parametrize("swapped", [False, True])
def test_every_copy_on_a_table_is_proposed(rng, swapped):
    def seen(shape, place):
        points = 0.15 * blob(rng, 6000, shape)
        turned = place(points)
        return turned[turned[:, 2] > turned[:, 2].mean()]

    places = [
        sc.Linear.from_parts(any_motion(rng).linear, np.array([x, y, 0.1]))
        for x in (-0.6, 0, 0.6)
        for y in (-0.35, 0.35)
    ]
    scene = np.vstack([sheet(rng, 30_000, [(0, 0, 0)]), *map(seen, (0, 1, 0, 2, 0, 3), places)])
    model = 0.15 * blob(rng, 6000)
    poses = by_point_pairs(*map(Pyramid, (scene, model) if swapped else (model, scene)))
    placed = np.array([sc.Linear(pose)(model) for pose in (np.linalg.inv(poses) if swapped else poses)[:5]])
    for place in places[::2]:
        assert np.linalg.norm(placed - place(model), axis=2).mean(axis=1).min() < 0.015


def corner(rng):
    return boxes(rng, 12_000, ((0, 0, 0), (1, 0.6, 0.2)), ((0, 0, 0.2), (0.3, 0.2, 0.6)))


@GENERATORS
def test_a_known_scale_and_the_other_handedness(generator, rng):
    source, target = corner(rng), corner(rng)
    poses = generator(Pyramid(source * (-0.4, 0.4, 0.4)), Pyramid(target), mirror=True, scale=2.5)
    assert np.allclose(np.linalg.det(poses), -(2.5**3))
    gaps = [
        np.linalg.norm(sc.Linear(pose)(source * (-0.4, 0.4, 0.4)) - source, axis=1).mean() for pose in poses
    ]
    assert min(gaps[:3]) < 0.04


@GENERATORS
@pytest.mark.parametrize("swapped", [False, True])
def test_only_poses_near_a_guess_are_proposed(generator, rng, swapped):
    """Of more copies than are ever listed, the one at the guess is found."""
    part, shifts = corner(rng)[::4] - (0.4, 0.3, 0.2), 3.0 * np.mgrid[-4:5, -4:5, :1].reshape(3, -1).T
    chosen, away = shifts[rng.integers(len(shifts))], any_motion(rng).linear
    truth = sc.Linear.from_parts(away.T, chosen)
    guess = truth @ motion(rng.normal(0, 6, 3), rng.normal(0, 0.1, 3))
    clouds = [Pyramid(part @ away.T), Pyramid((part[::2] + shifts[:, None]).reshape(-1, 3))]
    if swapped:
        poses = np.linalg.inv(generator(*clouds[::-1], near=(guess.inverse().matrix, 0.6, 0.5)))
    else:
        poses = generator(*clouds, near=(guess.matrix, 0.6, 0.5))
    assert np.linalg.norm(poses[:, :3, 3] - guess.matrix[:3, 3], axis=1).max() < 1
    assert np.linalg.norm(poses - truth.matrix, axis=(1, 2)).min() < 0.25


@GENERATORS
def test_threads_change_nothing(generator):
    rng = np.random.default_rng(0)
    clouds = gentle_ground(rng, (-50, -50), (40, 50)), gentle_ground(rng, (-40, -50), (50, 50))
    with thread_limit(1):
        alone = generator(*map(Pyramid, clouds))
    with thread_limit(3):
        assert len(alone) and np.array_equal(alone, generator(*map(Pyramid, clouds)))


@GENERATORS
@pytest.mark.filterwarnings("error")
def test_degenerate_clouds_give_rigid_motions_or_none(generator, rng):
    makers = [
        lambda count: degenerate(
            rng.choice(["plane", "corridor", "cylinder", "sphere"]), rng, count, noise=0
        ),
        lambda count: rng.random((count, 1)) * rng.normal(size=3),
        lambda count: np.mgrid[:40, :40, :2].reshape(3, -1).T[:count] / 20,
        lambda count: rng.standard_cauchy((count, 3)).clip(-100, 100),
        lambda count: rng.normal(size=(count, 3)) * 1e-4 + rng.integers(0, 2, (count, 1)),
        lambda count: rng.random((count, 3)) * (1, 1, 0),
        lambda count: np.pad(outline(rng, count), ((0, 0), (0, 1))),
        lambda count: blob(rng, count) * rng.choice([1e-4, 1, 1e3]),
    ]
    for _ in range(40):
        dimension = rng.choice([2, 3, 3])
        clouds = [rng.choice(makers)(rng.choice([3, 13, 40, 400, 2500]))[:, :dimension].copy() for _ in "st"]
        near = (any_motion(rng, dimension).matrix, rng.choice([0, 1, 50]), rng.choice([0, 1, 4]))
        poses = generator(*map(Pyramid, clouds), near=near if rng.random() < 0.4 else None)
        assert poses.shape[1:] == (dimension + 1, dimension + 1) and np.isfinite(poses).all()
        assert np.allclose(
            poses[:, :-1, :-1] @ poses[:, :-1, :-1].swapaxes(1, 2), np.eye(dimension), atol=1e-9
        )
        assert np.allclose(np.linalg.det(poses), 1)


def test_planes_span_scan_lines_and_rims_point_outward(rng):
    lines = np.column_stack([rng.uniform(-1, 1, 8000), rng.integers(-8, 9, 8000) / 8, np.zeros(8000)])
    assert np.mean(abs(Surfels.of(Pyramid(lines), 0.03).normals[:, 2]) > 0.99) > 0.95
    surfels = Surfels.of(Pyramid(sheet(rng, 40_000, [(0, 0, 0.3)])), 0.03)
    radii = np.linalg.norm(surfels.points, axis=1)
    assert np.mean(np.einsum("ij,ij->i", surfels.rims, surfels.points)[radii < 0.31] < -0.25) > 0.8
    assert not surfels.rims[(radii > 0.4) & (radii < 0.6)].any()
