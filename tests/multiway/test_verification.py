import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.multiway import view_graph
from sinkhorn_cpd.multiway.pairwise import Measurement
from sinkhorn_cpd.multiway.verification import _sides

FAILED = Measurement("failed", ("no fit",), 0.0, np.nan, np.eye(4), np.zeros(3), np.eye(6), -9.0)


@pytest.fixture(scope="module")
def range_scans():
    """What a depth camera sees of an object from six sides, all in the object's frame."""
    points, scans = made_up_shape(80_000), []
    for bearing in (0, 25, 60, 120, 180, 12):
        seen = Rotation.from_euler("y", bearing, degrees=True).apply(points)
        order = np.argsort(seen[:, 2])
        pixels = np.floor(seen[order, :2] / 0.03).astype(int) @ [1, 1000]
        scans.append(points[order[np.unique(pixels, return_index=True)[1]]])
    return scans


def dictate(monkeypatch, link):
    """Let `link(one, other)` give each pair's score and its scans' poses, or None. Submaps fit nowhere."""

    def measure(task):
        stations = task.source, task.target
        if any("submap" in station.key for station in stations):
            return FAILED
        if not (found := link(*(int(station.name.split()[1]) for station in stations))):
            return FAILED
        score, *poses = found
        source, target = poses @ np.linalg.inv([station.prepared().frame for station in stations])
        matrix = np.linalg.inv(target) @ source
        return Measurement("good", (), 0.6, 0.001, matrix, matrix[:3, 3], 1e-6 * np.eye(6), score)

    monkeypatch.setattr(view_graph, "measure_pair", measure)


def last_scan(score, pose):
    """The last scan fits only the first two, and in this pose; the others all fit each other."""

    def link(*pair):
        if 5 in pair and min(pair) > 1:
            return None
        return score if 5 in pair else 5.0, *(pose if scan == 5 else np.eye(4) for scan in pair)

    return link


def test_true_links_are_borne_out(range_scans, monkeypatch):
    dictate(monkeypatch, last_scan(5.0, np.eye(4)))
    assert sc.register_many(range_scans, workers=1).verdict == "good"


@pytest.mark.parametrize("axis", "xyz")
def test_two_strong_false_links_that_agree_place_no_scan(range_scans, monkeypatch, axis):
    turn = Rotation.from_euler(axis, 116, degrees=True).as_matrix()
    dictate(monkeypatch, last_scan(5.0, sc.Linear.from_parts(turn, np.zeros(3)).matrix))
    with pytest.warns(sc.RegistrationWarning, match="1 of 6 scans is unplaced"):
        result = sc.register_many(range_scans, workers=1)
    assert "saw empty" in result.unplaced[5]


def test_weak_links_to_scans_alike_do_not_confirm_each_other(range_scans, monkeypatch):
    dictate(monkeypatch, last_scan(0.1, np.eye(4)))
    with pytest.warns(sc.RegistrationWarning, match="scan 5.*no link on other surface"):
        assert not sc.register_many(range_scans, workers=1).unplaced


def test_weak_links_round_a_ring_do(views, monkeypatch):
    scans, truths = views
    dictate(monkeypatch, lambda a, b: (a - b) % 8 in (1, 7) and (0.1, truths[a], truths[b]))
    assert sc.register_many(scans, workers=1).verdict == "good"


def test_a_tie_between_submaps_is_not_refined_into_a_good_link(views, monkeypatch):
    measure = view_graph.measure_pair

    def blind(task):
        sides = {int(station.name.split()[1]) // 2 for station in (task.source, task.target)}
        return FAILED if len(sides) > 1 and task.guess is None else measure(task)

    monkeypatch.setattr(view_graph, "measure_pair", blind)
    monkeypatch.setattr(
        "sinkhorn_cpd.multiway.submaps.measure_pair",
        lambda task: measure(task)._replace(verdict="ambiguous", rivalled=True),
    )
    with pytest.warns(sc.RegistrationWarning, match="2 of 4 scans are unplaced"):
        sc.register_many(views[0][:4], workers=1)


def test_the_cuts_are_each_scan_and_each_branch_of_the_strongest_tree():
    links = np.array([(0, 1), (2, 3), (1, 2), (0, 3), (5, 6)]).T
    sides = sorted(np.flatnonzero(side).tolist() for side in _sides(7, links))
    assert sides == [[0], [1], [2], [2, 3], [3], [5], [6]]
