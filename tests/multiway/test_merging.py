import json
from collections import Counter

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.bench.shapes import made_up_shape, made_up_site
from sinkhorn_cpd.jobs import keeping
from sinkhorn_cpd.multiway import stations, view_graph

RING = {frozenset((view, (view + 1) % 8)) for view in range(8)}


def kept(result):
    return {frozenset((link.source, link.target)) for link in result.links if link.kept}


def test_eight_views_round_an_object_close_their_loop(views, worst_error):
    scans, truths = views
    result = sc.register_many(scans)
    assert result.verdict == "good"
    assert kept(result) == RING
    assert np.array_equal(result.poses[0], np.eye(4))
    assert worst_error(result.poses, truths) < 0.2
    for scan, pose, truth in zip(scans, result.poses, truths, strict=True):
        assert sc.metrics.rmse(scan, truths[0] @ pose, truth) < 0.002


def deceive(monkeypatch, false, score, shift):
    """Make these pairs of scans look the most alike, and fit in a wrong pose with the given score."""
    find, likeness, rng = view_graph.measure_pair, view_graph.vlad.similarity, np.random.default_rng(0)

    def deceived(attempt):
        pair = tuple(sorted(int(station.name.split()[1]) for station in (attempt.source, attempt.target)))
        if pair not in false or attempt.guess is not None:
            return find(attempt)
        matrix = random_motion(rng, shift).matrix
        return view_graph.Measurement("good", (), 0.6, 0.001, matrix, np.zeros(3), 1e-6 * np.eye(6), score)

    def alike(signatures):
        matrix = likeness(signatures)
        for one, other in false:
            matrix[one, other] = matrix[other, one] = 1
        return matrix

    monkeypatch.setattr(view_graph, "measure_pair", deceived)
    monkeypatch.setattr(view_graph.vlad, "similarity", alike)


@pytest.mark.parametrize("pairs", [[(0, 4)], [(0, 3), (2, 6)], [(1, 5), (3, 7), (2, 4)]], ids=str)
def test_false_links_between_the_eight_views_are_dropped(views, worst_error, monkeypatch, pairs):
    deceive(monkeypatch, pairs, score=5.0, shift=1)
    result = sc.register_many(views[0], workers=1)
    dropped = [link for link in result.links if link.verdict == "good" and not link.kept]
    assert {frozenset((link.source, link.target)) for link in dropped} == set(map(frozenset, pairs))
    assert kept(result) >= RING
    assert worst_error(result.poses, views[1]) < 0.2


def test_a_weak_link_forces_no_scan_through_the_others(views, monkeypatch):
    other = made_up_shape(12_000, shape=5)
    deceive(monkeypatch, [(2, 4)], score=0.3, shift=0)
    with pytest.warns(sc.RegistrationWarning, match="1 of 5 scans is unplaced"):
        result = sc.register_many([*views[0][:4], 0.7 * other], workers=1)
    assert "passes through others" in result.unplaced[4]


def test_groups_are_joined_as_submaps_where_no_pair_is_found(views, worst_error, monkeypatch):
    find = view_graph.measure_pair

    def blind(attempt):
        found, sides = find(attempt), {int(s.name.split()[1]) // 2 for s in (attempt.source, attempt.target)}
        return found._replace(verdict="failed") if len(sides) > 1 else found

    monkeypatch.setattr(view_graph, "measure_pair", blind)
    result = sc.register_many(views[0][:4], workers=1)
    assert result.verdict == "good"
    assert worst_error(result.poses, views[1][:4]) < 0.5


def test_what_fits_nowhere_is_unplaced_and_gives_no_frame(views, worst_error):
    other = made_up_shape(12_000, shape=5)
    scans = [other[other[:, 0] > 0.1], np.zeros((0, 3)), *views[0][:3], views[0][5], views[0][6]]
    with pytest.warns(sc.RegistrationWarning, match="4 of 7 scans are unplaced"):
        result = sc.register_many(scans)
    assert [pose is not None for pose in result.poses] == [False, False, True, True, True, False, False]
    assert np.array_equal(result.poses[2], np.eye(4))
    assert [list(group) for group in result.groups] == [[2, 3, 4], [5, 6]]
    assert worst_error(list(result.groups[1].values()), views[1][5:7]) < 0.3
    assert "too few points" in result.unplaced[1]
    assert "group of 2" in result.unplaced[5]


def test_with_no_fit_at_all_it_fails(views):
    with pytest.warns(sc.RegistrationWarning, match="no two scans fit"):
        result = sc.register_many(views[0][::4])
    assert (result.verdict, result.poses) == ("failed", [None, None])


def test_the_unit_the_origin_and_the_workers_change_nothing(views):
    scans, offset = views[0][:4], np.array([6e5, 5.3e6, 500])
    plain = sc.register_many(scans, workers=1)
    assert np.array_equal(sc.register_many(scans, workers=2).poses, plain.poses)
    far = sc.register_many([1000 * scan + offset for scan in scans])
    for scan, near, pose in zip(scans, plain.poses, far.poses, strict=True):
        moved = (sc.Linear(pose)(1000 * scan + offset) - offset) / 1000
        np.testing.assert_allclose(moved, sc.Linear(near)(scan), atol=5e-4)


def test_outlines_in_the_plane(worst_error):
    rng, scans, truths = np.random.default_rng(0), [], []
    waves, phases = np.arange(2, 30), rng.uniform(0, 7, 28)
    for start in range(5):
        angles = rng.uniform(0, 3.2, 2000) + 1.25 * start
        outline = (1 + np.sin(np.outer(angles, waves) + phases) @ (0.2 / waves)) * np.exp(1j * angles)
        turn = np.exp(2j * start)
        scans.append(np.column_stack([(outline / turn).real, (outline / turn).imag]))
        truths.append(np.array([[turn.real, -turn.imag, 0], [turn.imag, turn.real, 0], [0, 0, 1]]))
    result = sc.register_many(scans)
    assert np.shape(result.poses) == (5, 3, 3)
    assert worst_error(result.poses, truths) < 0.2


def test_a_sequence_is_tracked_past_a_spoilt_scan_and_its_loop_closed(worst_error):
    scans, truths = map(list, zip(*made_up_site(30, 3000, ordered=True), strict=True))
    scans[10] = made_up_shape(3000)
    with pytest.warns(sc.RegistrationWarning, match="1 of 30"):
        result = sc.register_many(scans, ordered=True)
    assert list(result.unplaced) == [10]
    assert any(max(pair) - min(pair) > 25 for pair in kept(result))
    assert worst_error(result.poses, truths) < 0.3


def test_many_scans_take_few_pairs_and_bounded_memory(tmp_path, worst_error, monkeypatch):
    files, truths, held = [], [], []
    for points, truth in made_up_site(64, 2000):
        files.append(tmp_path / f"{len(files)}.npy")
        truths.append(truth)
        np.save(files[-1], points)
    monkeypatch.setattr(stations, "_HELD", 20 * (2000 + stations._OVERHEAD))
    result = sc.register_many(files, progress=lambda *_: held.append(len(keeping._kept)))
    assert not result.unplaced
    assert len(result.links) < 5 * len(files)
    assert max(held) == 20 and not keeping._kept
    assert worst_error(result.poses, truths) < 0.5


def test_each_scan_is_prepared_once(views, monkeypatch):
    reads, read = Counter(), stations.Station._read
    monkeypatch.setattr(stations.Station, "_read", lambda self: reads.update([self.name]) or read(self))
    sc.register_many(views[0][:4])
    assert list(reads.values()) == [1] * 4


@pytest.mark.parametrize(
    ("scans", "cause"),
    [
        ("a.ply", "a list"),
        ([np.eye(3)], "at least two"),
        ([made_up_shape(99), "absent.ply"], r"absent\.ply"),
        ([made_up_shape(99), made_up_shape(99).T], "scan 1 .*transposed"),
        ([made_up_shape(99), made_up_shape(99)[:, :2]], "dimensions differ"),
        ([np.random.default_rng(0).random((99, 4))] * 2, "2-D or 3-D"),
    ],
)
def test_bad_input_is_refused(scans, cause):
    with pytest.raises(sc.InputError, match=cause):
        sc.register_many(scans)


@pytest.mark.parametrize(
    ("name", "stranger"),
    [
        ("stanford-bunny", "stanford-dragon-stand/dragonStandRight_0.ply"),
        ("stanford-dragon-stand", "stanford-bunny/bun000.ply"),
    ],
)
def test_the_stanford_scans(data, name, stranger):
    rng, stored = np.random.default_rng(1), json.loads((data / name / "poses.json").read_text())
    motions = {file: random_motion(rng, 0.3) for file in rng.permutation(list(stored))}
    scans = [motion(sc.read(data / name / file).points) for file, motion in motions.items()]
    truths = [stored[file] @ motion.inverse().matrix for file, motion in motions.items()]
    with pytest.warns(sc.RegistrationWarning):
        result = sc.register_many([data / stranger, *scans])
    assert list(result.unplaced) == [0]
    frames = Rotation.from_matrix((truths @ np.linalg.inv(result.poses[1:]))[:, :3, :3])
    assert np.degrees((frames.mean().inv() * frames).magnitude()).max() < 0.4
