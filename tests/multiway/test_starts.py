from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.shapes import made_up_shape, made_up_site
from sinkhorn_cpd.cli import main
from sinkhorn_cpd.multiway import view_graph
from sinkhorn_cpd.multiway.init import poses_for, rigid_start

MAP = sc.Linear.from_parts(np.eye(3), np.array([6e5, 5.3e6, 400])).matrix


def nudge(rng, degrees=3, shift=0.03):
    turn = Rotation.from_rotvec(rng.normal(0, degrees / 3**0.5, 3), degrees=True).as_matrix()
    return sc.Linear.from_parts(turn, rng.normal(0, shift / 3**0.5, 3)).matrix


@pytest.fixture(scope="module")
def site():
    """Four scans, their true poses on a map, and starts that are a little off but for the first."""
    rng, (scans, truths) = np.random.default_rng(0), zip(*made_up_site(4, 3000), strict=True)
    truths = MAP @ np.array(truths)
    return list(scans), truths, [truths[0], *(truth @ nudge(rng) for truth in truths[1:])]


def worst(scans, poses, truths):
    return max(map(sc.metrics.rmse, scans, poses, truths))


def test_starts_are_refined_in_their_own_frame_without_a_search(site, monkeypatch):
    (scans, truths, starts), tasks, measure = site, [], view_graph.measure_pair
    monkeypatch.setattr(view_graph, "measure_pair", lambda task: tasks.append(task) or measure(task))
    result = sc.register_many(scans, init=starts, workers=1)
    assert result.verdict == "good"
    assert all(task.guess is not None for task in tasks)
    np.testing.assert_allclose(result.poses[0], starts[0], rtol=0, atol=1e-8)
    assert worst(scans, result.poses, truths) < 0.003 < worst(scans, starts, truths) / 10


def test_a_scan_without_a_start_is_searched_for(site):
    scans, truths, _ = site
    result = sc.register_many(scans[::-1], init=[None, *truths[2::-1]], workers=1)
    assert result.verdict == "good"
    assert worst(scans, result.poses[::-1], truths) < 0.003


def test_a_wrong_start_is_named_and_gives_no_frame(site):
    scans, truths, _ = site
    with pytest.warns(sc.RegistrationWarning, match="scan 0.*far from their starting poses"):
        result = sc.register_many(scans, init=[truths[0] @ np.diag([-1, -1, 1, 1]), *truths[1:]], workers=1)
    assert worst(scans, result.poses, truths) < 0.003


def test_starts_tell_identical_things_apart():
    """Three tiles of a row of copies, each of which would fit the others better a period away."""
    tiles = []
    for tile in range(3):
        row = np.vstack(
            [made_up_shape(2500, seed=3 * tile + k) + np.array([2.0 * k, 0, 0]) for k in range(2)]
        )
        tiles.append(row + np.array([2.0 * tile, 0.03 * tile, 0]))
    result = sc.register_many(tiles, init=np.eye(4), workers=1)
    assert result.verdict == "good"
    truths = [sc.Linear.from_parts(np.eye(3), np.array([0, -0.03 * tile, 0])) for tile in range(3)]
    assert worst(tiles, result.poses, truths) < 0.02


def test_the_command_starts_in_place_or_from_a_file(site, tmp_path, capsys):
    scans, truths, starts = site
    tiles = [sc.Linear(start)(scan) for scan, start in zip(scans[:3], starts, strict=False)]
    files = [str(tmp_path / f"{name}.npy") for name in "abc"]
    for file, tile in zip(files, tiles, strict=True):
        np.save(file, tile)
    first, second = tmp_path / "first.json", tmp_path / "second.json"
    assert main(["merge", *files, "--in-place", f"--poses={first}"]) == 0
    assert main(["merge", *files[::-1], f"--init={first}", f"--poses={second}"]) == 0
    assert "that of the starting poses" in capsys.readouterr().out
    for poses in (sc.load_poses(first), sc.load_poses(second)[::-1]):
        assert worst(tiles, poses, truths[:3] @ np.linalg.inv(starts[:3])) < 0.005
    assert main(["merge", *files, f"--init={first}", f"--poses={first}"]) == 2
    assert main(["merge", *files, f"--init={first}", "--in-place"]) == 2


@pytest.fixture
def saved(site):
    poses, names = [site[1][0], None, site[1][2]], ("one/scan.ply", "two/scan.ply", "3.ply")
    return sc.ManyResult(poses, "ambiguous", (), {1: "apart"}, (), (), names, ())


@pytest.mark.parametrize("ending", ["json", "kitti", "tum", "aln", "mlp"])
def test_every_file_of_poses_is_read_back(saved, tmp_path, monkeypatch, ending):
    monkeypatch.chdir(tmp_path)
    if ending in ("aln", "mlp"):
        saved = replace(saved, names=("1.ply", "2.ply", "3.ply"))
    saved.save(file := f"poses.{ending}")
    step = 1 if ending in ("kitti", "tum") else -1
    first, second, third = poses_for(file, saved.names[::step])[::step]
    assert second is None
    np.testing.assert_allclose([first, third], saved.poses[::2], rtol=0, atol=1e-9)


def test_rows_of_poses_as_a_spreadsheet_saves_them(tmp_path):
    text = "\ufefftime;x;y;z;qx;qy;qz;qw\r\n\r\n17,5;1,5;0;0;0;0;0;1\r\n18,5;2,5;0;0;0;0;1;0\r\n"
    (tmp_path / "poses.csv").write_bytes(text.encode())
    first, second = poses_for(tmp_path / "poses.csv", ["a.ply", "b.ply"])
    assert (first[0, 3], second[0, 3], second[0, 0]) == (1.5, 2.5, -1)


def test_a_flat_pose_may_come_as_a_spatial_one():
    pose = np.array([[0, -1, 0, 5], [1, 0, 0, 7], [0, 0, 1, 0], [0, 0, 0, 1.0]])
    np.testing.assert_allclose(rigid_start(pose, np.zeros(2), "a"), pose)
    with pytest.raises(sc.InputError, match="3 × 3"):
        rigid_start(pose[[2, 0, 1, 3]], np.zeros(2), "a")


@pytest.mark.parametrize(
    ("init", "cause"),
    [
        ([np.eye(4)], "1 poses for 2 scans"),
        ([np.eye(4), np.diag([2, 2, 2, 1])], "scan 1 is not a rigid"),
        ([np.eye(4), np.diag([-1, 1, 1, 1])], "scan 1 is a mirror"),
        ([None, np.full((4, 4), np.nan)], "scan 1 must be finite"),
        (True, "list of matrices"),
        (b"1 0 0 0\n0 1 0 0\n", "line 1: expected a pose"),
        (b"0 0 0 0 0 0 0 1\n1 0 0 0 0 0 0\n", "line 2: expected a pose"),
        (b"0 0 0 0 0 0 0 1\n1 0 0 0 0 0 0 0\n", "unit quaternion"),
        (b"1\na.ply\n#\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n0\n", "names none of the scans"),
        (b"", "no poses"),
    ],
)
def test_bad_starts_are_refused(tmp_path, init, cause):
    if isinstance(init, bytes):
        (tmp_path / "poses.txt").write_bytes(init)
        init = tmp_path / "poses.txt"
    with pytest.raises(sc.InputError, match=cause):
        sc.register_many([made_up_shape(99)] * 2, init=init)
