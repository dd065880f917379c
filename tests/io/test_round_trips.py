"""What we write, as other libraries read it; and what they write, as we read it."""

import warnings

import laspy
import numpy as np
import pytest

import sinkhorn_cpd as sc

plyfile = pytest.importorskip("plyfile")
trimesh = pytest.importorskip("trimesh")

MAP = np.array([600_000.0, 5_300_000.0, 500.0])
CLOUD_ENDINGS = [".ply", ".pcd", ".las", ".laz", ".npy", ".xyz", ".csv", ".tsv", ".txt", ".asc", ".pts"]
MESH_ENDINGS = [".ply", ".obj", ".off", ".stl"]
TURN = sc.Linear.from_parts(np.array([[0.6, -0.8, 0], [0.48, 0.36, -0.8], [0.64, 0.48, 0.6]]), np.ones(3))


def elsewhere(path):
    """Read the coordinates without our code."""
    match path.suffix:
        case ".ply":
            vertex = plyfile.PlyData.read(path)["vertex"]
            return np.column_stack([vertex[axis] for axis in "xyz"])
        case ".pcd":
            import pypcd4

            return pypcd4.PointCloud.from_path(path).numpy(("x", "y", "z"))
        case ".las" | ".laz":
            return laspy.read(path).xyz
        case ".npy":
            return np.load(path)
        case ".bin":
            return np.fromfile(path, "<f4").reshape(-1, 4)[:, :3]
    separator = {".csv": ",", ".tsv": "\t"}.get(path.suffix)
    return np.loadtxt(path, delimiter=separator, skiprows=int(bool(separator) or path.suffix == ".pts"))[
        :, :3
    ]


def write(path, cloud):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sc.LossWarning)
        sc.write(path, cloud)


def points(count=50):
    return np.random.default_rng(0).uniform(-40, 40, (count, 3))


@pytest.mark.parametrize("ending", CLOUD_ENDINGS)
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-6, 0), (1, MAP)], ids=["plain", "tiny", "map"])
def test_clouds_keep_their_precision(ending, unit, offset, tmp_path):
    original = points() * unit + offset
    write(path := tmp_path / f"a{ending}", original)
    allowed = 5e-5 * unit if ending in (".las", ".laz", ".pcd") else 0
    for found in (elsewhere(path), sc.read(path).points):
        np.testing.assert_allclose(found, original, rtol=0, atol=allowed)


@pytest.mark.parametrize("ending", MESH_ENDINGS)
@pytest.mark.parametrize("offset", [0, MAP], ids=["plain", "map"])
def test_meshes_keep_their_triangles(ending, offset, tmp_path):
    ball = trimesh.creation.icosphere(1)
    sc.write(path := tmp_path / f"a{ending}", sc.Cloud(ball.vertices + offset, faces=ball.faces))
    ours = sc.read(path)
    for found in (trimesh.load(path, process=False).triangles, ours.points[ours.faces]):
        np.testing.assert_allclose(found, ball.triangles + offset, rtol=0, atol=1e-6)


@pytest.mark.parametrize("ending", MESH_ENDINGS)
def test_a_mirrored_mesh_is_not_inside_out(ending, tmp_path):
    trimesh.creation.box().export(path := tmp_path / f"a{ending}")
    write(tmp_path / f"b{ending}", sc.Linear(np.diag([-1.0, 1, 1, 1]))(sc.read(path)))
    assert trimesh.load(tmp_path / f"b{ending}").volume == pytest.approx(1)


@pytest.mark.parametrize("ending", [".ply", ".pcd", ".npy"])
def test_float32_is_kept_only_while_it_is_enough(ending, tmp_path):
    np.save(tmp_path / "in.npy", points().astype(np.float32))
    cloud = sc.read(tmp_path / "in.npy")
    sc.write(near := tmp_path / f"near{ending}", TURN(cloud))
    write(far := tmp_path / f"far{ending}", sc.Linear.from_parts(np.eye(3), MAP)(cloud))
    assert elsewhere(near).dtype == np.float32
    np.testing.assert_array_equal(elsewhere(far), cloud.points + MAP)


def test_kitti_refuses_map_coordinates(tmp_path):
    sc.write(tmp_path / "a.bin", points())
    np.testing.assert_allclose(elsewhere(tmp_path / "a.bin"), points(), atol=1e-5)
    with pytest.raises(sc.InputError, match="float32 would move points"):
        sc.write(tmp_path / "b.bin", points() + MAP)


@pytest.mark.parametrize("first", [".ply", ".pcd", ".laz", ".csv", ".xyz"])
@pytest.mark.parametrize("second", [".ply", ".pcd", ".las", ".csv"])
def test_colours_normals_and_other_attributes_cross_formats(first, second, tmp_path):
    rng = np.random.default_rng(1)
    normals, colours = points() / 40, rng.integers(0, 256, (3, 50), np.uint8)
    attributes = dict(zip(("nx", "ny", "nz", "red", "green", "blue"), (*normals.T, *colours), strict=True))
    sc.write(tmp_path / f"a{first}", sc.Cloud(points(), attributes | {"heat": normals[:, 0] * 7}))
    sc.write(tmp_path / f"b{second}", TURN(sc.read(tmp_path / f"a{first}")))
    sc.write(tmp_path / "c.ply", sc.read(tmp_path / f"b{second}"))
    found = plyfile.PlyData.read(tmp_path / "c.ply")["vertex"]
    np.testing.assert_allclose(
        [found[name] for name in ("nx", "ny", "nz")],
        TURN.linear @ normals.T,
        atol=3e-7 if ".pcd" in (first, second) else 1e-12,
    )
    np.testing.assert_array_equal([found[name] for name in ("red", "green", "blue")], colours)
    np.testing.assert_array_equal(found["heat"], normals[:, 0] * 7)


@pytest.mark.parametrize(
    ("ending", "lost"),
    [
        (".npy", "'heat' 'label', the faces, the comments"),
        (".stl", "'heat' 'label'"),
        (".obj", "'heat' 'label'"),
        (".las", "the faces, the comments, the attribute 'label'"),
        (".ply", "the attribute 'label'"),
        (".csv", "the faces"),
    ],
)
def test_what_a_format_cannot_hold_is_named(ending, lost, tmp_path):
    attributes = {"heat": np.arange(3.0), "label": np.array(list("abc"))}
    cloud = sc.Cloud(np.eye(3), attributes, np.array([[0, 1, 2]]), {"comments": ["hello"]})
    with pytest.warns(sc.LossWarning, match=lost):
        sc.write(tmp_path / f"a{ending}", cloud)


@pytest.mark.parametrize("ending", [".ply", ".pcd", ".npy", ".csv", ".xyz", ".obj", ".off"])
def test_rows_that_are_not_finite_keep_their_place(ending, tmp_path):
    original = points().round()
    original[3], original[9, 1] = np.nan, np.inf
    sc.write(tmp_path / f"a{ending}", original)
    np.testing.assert_array_equal(sc.read(tmp_path / f"a{ending}").points, original)


@pytest.mark.parametrize("encoding", [{"text": True}, {"byte_order": "<"}, {"byte_order": ">"}], ids=str)
def test_only_coordinates_and_normals_of_a_ply_change(encoding, tmp_path):
    vertex = np.zeros(5, [(name, "f4") for name in ("x", "y", "z", "nx", "ny", "nz")] + [("class", "u1")])
    vertex["x"], vertex["y"], vertex["nz"], vertex["class"] = [0, 1, 1, 0, 2], [0, 0, 1, 1, 2], 1, range(5)
    face = np.array([([0, 1, 2, 3], 7), ([1, 4, 2], 8)], [("vertex_indices", "O"), ("material", "u1")])
    edge = np.array([(0, 4)], [("vertex1", "i4"), ("vertex2", "i4")])
    parts = {"vertex": vertex, "face": face, "edge": edge}
    elements = [plyfile.PlyElement.describe(rows, name) for name, rows in parts.items()]
    plyfile.PlyData(elements, comments=["by hand"], obj_info=["n 1"], **encoding).write(tmp_path / "a.ply")
    cloud = sc.read(tmp_path / "a.ply")
    assert cloud.faces.tolist() == [[0, 1, 2], [0, 2, 3], [1, 4, 2]]
    sc.write(tmp_path / "b.ply", TURN(cloud))
    after = plyfile.PlyData.read(tmp_path / "b.ply")
    np.testing.assert_allclose(elsewhere(tmp_path / "b.ply"), TURN(cloud.points), atol=1e-6)
    np.testing.assert_allclose(
        [after["vertex"][n][0] for n in ("nx", "ny", "nz")], TURN.linear[:, 2], atol=1e-7
    )
    assert after["vertex"]["class"].tolist() == list(range(5)) and after["edge"].data.tolist() == [(0, 4)]
    assert [(list(corners), mark) for corners, mark in after["face"]] == [([0, 1, 2, 3], 7), ([1, 4, 2], 8)]
    assert (after.comments, after.obj_info) == (["by hand"], ["n 1"])


def test_an_obj_keeps_every_other_line(tmp_path):
    text = (
        "# from C:\\models\\\nmtllib a.mtl\nv 0 0 0\nv 1 0 0 # corner\nv 1 1 0\nv 0 1 0\nvt 0 0\nvn 0 0 1\n"
        "g top\nusemtl steel\nf 1/1/1 2/1/1 3/1/1\nf -4//1 -2//1 \\\n-1//1\nf 1/1 2/1 4/1\nf 2// 3// 4//\n"
    )
    (tmp_path / "a.obj").write_text(text)
    cloud = sc.read(tmp_path / "a.obj")
    assert cloud.faces.tolist() == [[0, 1, 2], [0, 2, 3], [0, 1, 3], [1, 2, 3]]
    sc.write(tmp_path / "b.obj", TURN(cloud))
    before, after = text.replace("\\\n-", " -").splitlines(), (tmp_path / "b.obj").read_text().splitlines()
    assert [a.split()[0] for a, b in zip(before, after, strict=True) if a != b] == ["v"] * 4 + ["vn"]
    np.testing.assert_allclose(np.array(after[7].split()[1:], float), TURN.linear[:, 2], atol=1e-12)


def test_a_concave_polygon_keeps_its_area(tmp_path):
    corners = [(0, 0), (3, 0), (3, 3), (2, 3), (2, 1), (1, 1), (1, 3), (0, 3)]
    (tmp_path / "u.off").write_text(
        "OFF\n8 1 0\n" + "".join(f"{x} {y} 0\n" for x, y in corners) + "8 0 1 2 3 4 5 6 7"
    )
    cloud = sc.read(tmp_path / "u.off")
    assert trimesh.Trimesh(cloud.points, cloud.faces).area == pytest.approx(7)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd_encodings(encoding, tmp_path):
    import pypcd4

    original = np.column_stack([points() + MAP, np.arange(50)]).round(4)
    stored = pypcd4.PointCloud.from_points(original, ("x", "y", "z", "ring"), (*[np.float64] * 3, np.uint16))
    stored.save(tmp_path / "a.pcd", pypcd4.Encoding(encoding))
    cloud = sc.read(tmp_path / "a.pcd")
    np.testing.assert_allclose(
        np.column_stack([cloud.points, cloud.attributes["ring"]]), original, rtol=1e-15
    )


def test_e57_scans_are_posed(tmp_path):
    pye57 = pytest.importorskip("pye57")
    local = points().astype(np.float32).astype(np.float64)
    columns = {f"cartesian{axis}": values.copy() for axis, values in zip("XYZ", local.T, strict=True)}
    with pye57.E57(str(tmp_path / "a.e57"), mode="w") as file:
        file.write_scan_raw(columns)
        file.write_scan_raw(columns, rotation=np.array([0, 0, 0, 1.0]), translation=MAP)
    cloud = sc.read(tmp_path / "a.e57")
    np.testing.assert_allclose(cloud.points, np.vstack([local, local * [-1, -1, 1] + MAP]), rtol=0, atol=1e-8)
    assert cloud.attributes["scan"].tolist() == [0] * 50 + [1] * 50


def test_every_sample_survives_in_its_own_format(data, tmp_path):
    for path in sorted((data / "formats").iterdir()):
        if path.suffix in (".json", ".e57") or path.name == "boxes_2d.csv":
            continue
        moved = TURN(sc.read(path))
        with warnings.catch_warnings(action="error"):
            warnings.filterwarnings("ignore", ".*They are written as float64")
            sc.write(tmp_path / path.name, moved)
        back = sc.read(tmp_path / path.name)
        np.testing.assert_allclose(back.points, moved.points, rtol=0, atol=5.1e-5, err_msg=path.name)
        np.testing.assert_equal(back.faces, moved.faces, path.name)
        np.testing.assert_equal(back.attributes, moved.attributes, path.name)
