"""What passes and what does not, given the alignment."""

import numpy as np
import pytest
from inspection.shapes import BODY, BOSS, RIB, TABLE, dented, mesh, scan
from scipy.spatial.transform import Rotation

import sinkhorn_cpd as sc
from sinkhorn_cpd.inspection.design import Design, Specification
from sinkhorn_cpd.inspection.work import judge

PART, IN_PLACE = (BODY, BOSS, RIB), sc.Linear.identity(3)
STOP, CLAMP, APART = [(60, 10, 0), (78, 28, 6)], [(50, 4, 10), (75, 14, 19)], [(-22, 5, 0), (-8, 30, 14)]


def judged(points, model=PART, datums=None, pose=IN_PLACE, verdict="good", max_distance=None, **more):
    design = Design(mesh(*model), datums, Specification(0.1, max_distance))
    return judge(points, sc.Result(pose, verdict, ("why",) * (verdict != "good"), 1.0, 0.0, **more), design)[
        0
    ]


@pytest.mark.parametrize("beside", [(), (TABLE,), (TABLE, STOP), (TABLE, APART), (APART,)], ids=str)
@pytest.mark.parametrize("noise", [0.02, 0.05])
def test_a_sound_part_passes_whatever_stands_beside_it(beside, noise):
    points = scan(*PART, *beside, noise=noise)
    strays = np.random.default_rng(0).uniform((-10, -10, 0), (70, 50, 30), (150, 3))
    found = judged(np.vstack([points, strays]))
    assert found.status == "pass" and found.noise == pytest.approx(noise, rel=0.15)
    assert found.measured == pytest.approx(len(scan(*PART)), rel=0.05) and 0.55 < found.coverage < 0.7


@pytest.mark.parametrize("beside", [(), (TABLE, STOP)], ids=["alone", "in a fixture"])
@pytest.mark.parametrize(
    "made",
    [
        (BODY, BOSS, [(40, 22, 10), (46, 38, 12)]),
        (BODY, BOSS, RIB, [(28, 4, 10), (36, 12, 22)]),
        (BODY, BOSS, RIB, [(-4, -4, 24), (64, 44, 26)], [(25, 15, 10), (35, 25, 24)]),
        ([(-15, 0, 0), (60, 40, 10)], BOSS, RIB),
        ([(0, 0, 0), (60, 40, 10.3)], BOSS, RIB),
        ([(0, 0, 0), (60, 40, 12.5)], BOSS, RIB),
        ([(0, -0.3, 0), (60, 40, 10)], BOSS, RIB),
        (BODY, [(8, 6, 10), (22, 18, 27)], RIB),
    ],
    ids=["low rib", "extra boss", "extra lid", "long", "thick", "much too thick", "wide", "tall boss"],
)
def test_a_wrong_part_is_not_taken_for_table_or_fixture(made, beside):
    solid = [(0, 0, 0), (60, 40, 10)], [(8, 6, 9), (22, 18, 18)], [(40, 22, 9), (46, 38, 15)]
    assert judged(scan(*made, *beside), solid).status == "fail"


def test_a_face_that_is_seen_apart_from_the_rest_still_counts():
    points = scan(BODY, [(8, 6, 10), (22, 18, 27)], RIB)
    assert judged(points[(points[:, 2] < 15.5) | (points[:, 2] > 26.9)]).highest == pytest.approx(9, abs=0.1)


def test_a_clamp_in_the_air_is_left_out_only_on_request():
    points = scan(*PART, CLAMP)
    assert (judged(points).status, judged(points, max_distance=3).status) == ("fail", "pass")


@pytest.mark.parametrize(("depth", "width"), [(0.5, 5), (2, 3.5), (-1, 4)])
def test_a_dent_has_its_depth_and_place(depth, width):
    found = judged(dented(scan(*PART, TABLE), depth, width))
    (place,) = found.places
    assert found.status == "fail" and place.deviation == pytest.approx(-depth, rel=0.05)
    assert np.linalg.norm(np.subtract(place.position, (30, 12, 10 - depth))) < 1.5


@pytest.mark.parametrize(("offset", "status"), [(0.08, "pass"), (0.1, "doubt"), (0.125, "fail")])
def test_near_the_limit_more_points_decide(offset, status):
    assert judged(scan([(0, 0, 0), (60, 40, 10 + offset)]), [BODY]).status == status


def test_tied_poses_and_doubtful_alignments():
    points, half_turn = (
        scan(BODY),
        sc.Linear(np.diag([-1.0, -1, 1, 1]) + np.eye(4, k=3) * 60 + np.outer([0, 40, 0, 0], [0, 0, 0, 1])),
    )
    tied = {"verdict": "ambiguous", "alternatives": (half_turn,)}
    assert judged(points, [BODY], **tied).status == "pass"
    assert judged(dented(points, 1), [BODY], **tied).status == "fail"
    assert "passes in 1 of the 2" in judged(scan(*PART), **tied).reasons[0]
    patch = points[(abs(points - (30, 20, 10)) < 8).all(axis=1)]
    assert judged(patch, [BODY], verdict="ambiguous", weak_directions=("x", "y", "turn")).status == "doubt"
    unaligned = judged(points, [BODY], verdict="failed")
    assert (unaligned.status, unaligned.reasons, unaligned.highest) == ("unaligned", ("why",), None)


def test_datums_decide_where_the_error_shows():
    body = mesh(BODY)
    faces = [
        (body.points[body.faces][..., axis] == value).all(axis=1) for axis, value in enumerate((0, 0, 10))
    ]
    datums = sc.Cloud(body.points, faces=body.faces[np.any(faces, axis=0)])
    points = scan([(0, 0, 0), (60.16, 40, 10)])
    best_fit = sc.Linear.from_parts(Rotation.from_rotvec([1e-4, 0, 1e-4]).as_matrix(), [-0.08, 0, 0])
    assert judged(points, [BODY], pose=best_fit).status == "pass"
    found = judged(points, [BODY], datums, best_fit)
    assert found.status == "fail" and found.places[0].position[0] == pytest.approx(60.16, abs=0.1)
    np.testing.assert_allclose(found.transform.matrix, np.eye(4), atol=5e-3)
    assert "datum" in judged(points[points[:, 0] > 2], [BODY], datums, best_fit).reasons[0]
    with pytest.raises(sc.InputError, match="off the model"):
        judged(points, [BODY], sc.Cloud(datums.points * 25.4, faces=datums.faces))
