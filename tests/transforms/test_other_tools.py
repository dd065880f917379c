"""The transform files of ITK, MeshLab and PDAL, and matrices that are cut short."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import sinkhorn_cpd as sc
from sinkhorn_cpd.cli import main

POINTS = np.random.default_rng(0).uniform(-20, 20, (50, 3))
POSE = sc.Linear.from_parts(
    Rotation.from_rotvec([0.4, -0.9, 0.7]).as_matrix(), np.pi * np.array([1, 20, 300])
)
CENTRE, SHIFT, AXIS = (7, 8, 9), (4, -5, 6), (1, 2, 3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def zyx(transform):
    transform.SetComputeZYX(True)
    return transform


ITK = {
    "Euler": lambda itk: itk.Euler3DTransform(CENTRE, 0.3, -0.5, 1.1, SHIFT),
    "Euler ZYX": lambda itk: zyx(itk.Euler3DTransform(CENTRE, 0.3, -0.5, 1.1, SHIFT)),
    "Euler 2-D": lambda itk: itk.Euler2DTransform(CENTRE[:2], 0.3, SHIFT[:2]),
    "Versor": lambda itk: itk.VersorTransform(AXIS, 0.8, CENTRE),
    "VersorRigid": lambda itk: itk.VersorRigid3DTransform(AXIS, 2.8, SHIFT, CENTRE),
    "Similarity": lambda itk: itk.Similarity3DTransform(1.3, AXIS, 0.8, SHIFT, CENTRE),
    "Similarity 2-D": lambda itk: itk.Similarity2DTransform(1.3, 0.8, SHIFT[:2], CENTRE[:2]),
    "Translation": lambda itk: itk.TranslationTransform(3, SHIFT),
    "Scale": lambda itk: itk.ScaleTransform(3, AXIS),
    "Composite": lambda itk: itk.CompositeTransform(
        [ITK[kind](itk) for kind in ("Euler", "Scale", "Versor")]
    ),
}


@pytest.mark.parametrize("kind", ITK)
def test_itk_transforms(kind):
    itk = pytest.importorskip("SimpleITK")
    itk.WriteTransform(theirs := ITK[kind](itk), "t.tfm")
    points = POINTS[:, : theirs.GetDimension()]
    sources = [theirs.TransformPoint(point) for point in points.tolist()]
    np.testing.assert_allclose(sc.load_transform("t.tfm")(sources), points, atol=1e-9)


def test_a_displacement_field_in_a_composite_is_read_as_itk_applies_it():
    itk = pytest.importorskip("SimpleITK")
    field = itk.GetImageFromArray(np.random.default_rng(1).normal(size=(7, 8, 9, 3)), isVector=True)
    field.SetSpacing((20, 21, 22))
    field.SetDirection(POSE.linear.ravel())
    field.SetOrigin(POSE.linear @ [-80, -70, -66])
    theirs = itk.CompositeTransform([ITK["Euler"](itk), itk.DisplacementFieldTransform(field)])
    itk.WriteTransform(theirs, "t.tfm")
    sources = np.array([theirs.TransformPoint(point) for point in POINTS.tolist()])
    np.testing.assert_allclose(sc.load_transform("t.tfm")(sources), POINTS, atol=1e-5)
    sc.load_transform("t.tfm", ras=True).save("t.json")
    np.testing.assert_allclose(
        sc.load_transform("t.json")(sources * [-1, -1, 1]), POINTS * [-1, -1, 1], atol=1e-5
    )


def test_our_own_warp_is_read_back():
    plan = POINTS[:12, :2]
    warp = sc.fit(plan, plan + np.sin(plan[:, ::-1] / 15) + 300, model="tps").transform
    warp.save("w.tfm")
    np.testing.assert_allclose(sc.load_transform("w.tfm")(plan), warp(plan), atol=0.01)


@pytest.mark.parametrize("project", ["p.aln", "p.mlp"])
@pytest.mark.parametrize("names", [("a.ply", "b.ply"), ("one/scan.ply", "two/scan.ply")])
def test_each_scan_of_a_meshlab_project_gets_its_own_matrix(project, names):
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        sc.write(name, POINTS)
    POSE.save(project, source=names[0], target=names[1])
    for name, expected in zip(names, (POSE(POINTS), POINTS), strict=True):
        assert main(["apply", project, name, "out.ply"]) == 0
        np.testing.assert_allclose(sc.read("out.ply").points, expected, atol=1e-9)
    np.testing.assert_array_equal(sc.load_transform(project).matrix, POSE.matrix)


def test_a_project_as_meshlab_saves_it():
    Path("p.mlp").write_text(
        '<!DOCTYPE MeshLabDocument>\n<MeshLabProject>\n <MeshGroup>\n  <MLMesh label="a" filename="a.ply">\n'
        "   <MLMatrix44>\n0 -1 0 5 \n1 0 0 6 \n0 0 1 7 \n0 0 0 1 \n</MLMatrix44>\n"
        '   <RenderingOption pointSize="3">10000</RenderingOption>\n  </MLMesh>\n </MeshGroup>\n'
        " <RasterGroup/>\n</MeshLabProject>\n"
    )
    assert sc.load_transform("p.mlp")([1, 0, 0]).tolist() == [5, 7, 7]


@pytest.mark.parametrize(
    ("option", "stages"),
    [
        ({"where": "Classification == 2"}, []),
        ({}, [{"type": "filters.assign", "value": "Z = Z + 1"}]),
        ({}, [{"type": "filters.range", "limits": "Z[0:9]"}]),
    ],
)
def test_a_pipeline_that_does_more_than_a_matrix_is_refused(option, stages):
    stage = {"type": "filters.transformation", "matrix": " ".join(map(str, POSE.matrix.ravel()))}
    Path("p.json").write_text(json.dumps(["in.las", stage | option, *stages, "out.las"]))
    with pytest.raises(sc.InputError, match="does more than move every point"):
        sc.load_transform("p.json")


@pytest.mark.parametrize("form", ["%.17g", "%.18e", "%.6f", "%.12g"])
@pytest.mark.parametrize("separator", ["\n", " "])
def test_a_matrix_that_is_cut_anywhere_is_refused_or_right(form, separator):
    text = separator.join(" ".join(form % value for value in row) for row in POSE.matrix)
    loaded = 0
    for size in range(1, len(text) + 1):
        Path("m.txt").write_text(text[:size])
        try:
            matrix = sc.load_transform("m.txt").matrix
        except sc.InputError:
            continue
        np.testing.assert_allclose(matrix, POSE.matrix, rtol=0, atol=1e-6, err_msg=text[:size])
        loaded += 1
    assert loaded > 2


def test_typed_rows_need_no_last_line_end():
    Path("m.txt").write_text("0.866 -0.5 0 10.25\n0.5 0.866 0 200\n0 0 1 3")
    assert sc.load_transform("m.txt").translation.tolist() == [10.25, 200, 3]


def test_rotation_error_takes_bare_rotations():
    other = sc.Linear.from_parts(
        Rotation.from_euler("z", 10, degrees=True).as_matrix() @ POSE.linear, np.ones(3)
    )
    for pair in ((POSE.linear, other), (POSE.matrix, other.linear), (POSE.linear, other.linear)):
        assert sc.metrics.rotation_error(*pair) == pytest.approx(10)
    assert sc.metrics.rotation_error(np.eye(3), POSE) == pytest.approx(
        np.degrees(np.hypot(0.4, np.hypot(0.9, 0.7)))
    )
    assert sc.metrics.rotation_error([[0, -1], [1, 0]], [[1, 0, 5], [0, 1, 6], [0, 0, 1]]) == pytest.approx(
        90
    )
    with pytest.raises(sc.InputError, match="last row"):
        sc.metrics.rotation_error(POSE.matrix.T, POSE)
