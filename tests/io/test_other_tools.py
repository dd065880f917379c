"""Other programs' files and objects, and what they make of ours."""

import struct
from pathlib import Path

import laspy
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from surveys import GROUND, pdal, survey

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.cli import main
from sinkhorn_cpd.inputs import as_cloud
from sinkhorn_cpd.io.rewriting import move_file
from sinkhorn_cpd.multiway.joining import merged_cloud, stations_in

RNG = np.random.default_rng(0)
POINTS, COLOURS = RNG.uniform(-9, 9, (600, 3)), RNG.integers(0, 256, (600, 3))
RGB = ("red", "green", "blue")
TURN = sc.Linear.from_parts(Rotation.from_rotvec([0.4, -0.9, 0.7]).as_matrix(), np.array([1.0, 2, 3]))
quietly = pytest.mark.filterwarnings("ignore::sinkhorn_cpd.errors.LossWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def open3d():
    return pytest.importorskip("open3d", exc_type=ImportError)


def channels(values):
    return dict(zip(RGB, values.T, strict=True))


def test_open3d_reads_our_pcd(open3d):
    normals = POINTS / np.linalg.norm(POINTS, axis=1)[:, None]
    sc.write("a.pcd", sc.Cloud(POINTS, {"normals": normals}))
    open3d.io.write_point_cloud("ascii.pcd", open3d.io.read_point_cloud("a.pcd"), write_ascii=True)
    sc.write("b.pcd", sc.read("ascii.pcd"))
    for name in ("a.pcd", "b.pcd"):
        theirs = open3d.io.read_point_cloud(name)
        np.testing.assert_allclose([theirs.points, theirs.normals], [POINTS, normals], atol=1e-6)
    with pytest.warns(sc.LossWarning, match="float64, which Open3D"):
        sc.write("map.pcd", GROUND)


COLOURED = {
    "8.ply": lambda name: sc.write(name, sc.Cloud(POINTS, channels(COLOURS.astype(np.uint8)))),
    "16.las": lambda name: survey(name, POINTS, point_format=7, **channels(COLOURS * 256)),
    "8.las": lambda name: survey(name, POINTS, point_format=7, **channels(COLOURS)),
    "1.xyzrgb": lambda name: np.savetxt(name, np.hstack([POINTS, COLOURS / 255]), "%.6f"),
}


@quietly
@pytest.mark.parametrize("source", COLOURED)
@pytest.mark.parametrize("ending", [".ply", ".pcd", ".xyzrgb", ".pts", ".off", ".laz"])
def test_colours_take_each_formats_range(source, ending, open3d):
    COLOURED[source](source)
    cloud = sc.read(source)
    sc.write(f"b{ending}", sc.Cloud(cloud.points, cloud.attributes, np.array([[0, 1, 2]])))
    if ending == ".laz":
        found = np.column_stack([laspy.read("b.laz")[name] for name in RGB]) / 65535
    elif ending == ".off":
        found = open3d.io.read_triangle_mesh("b.off").vertex_colors
    else:
        found = open3d.io.read_point_cloud(f"b{ending}").colors
    np.testing.assert_allclose(found, COLOURS / 255, atol=1 / 255)


@quietly
def test_colours_of_every_range_merge(open3d):
    for name, make in COLOURED.items():
        make(name)
    whole = merged_cloud(list(COLOURED), [np.eye(4)] * 4, None)
    sc.write("all.ply", whole)
    sc.write("all.las", whole)
    in_las = np.column_stack([laspy.read("all.las")[name] for name in RGB]) / 65535
    for found in (open3d.io.read_point_cloud("all.ply").colors, in_las):
        np.testing.assert_allclose(found, np.tile(COLOURS, (4, 1)) / 255, atol=1 / 255)


def test_finer_colours_and_changed_names_are_named():
    with pytest.warns(sc.LossWarning, match="finer than 8 bits, the name 'tree height'.*'tree_height'"):
        sc.write("a.ply", sc.Cloud(POINTS, channels(COLOURS * 200) | {"tree height": POINTS[:, 0]}))


def test_a_merge_of_unlike_files_keeps_or_names_everything():
    classes = {"scalar_Classification": np.full(600, 6.0, np.float32), "intensity": np.full(600, 0.5)}
    sc.write("a.ply", sc.Cloud(GROUND, classes))
    survey(
        "b.las", GROUND, "EPSG:26910", "1.2", week=True, gps_time=7.5, classification=2, scan_angle_rank=12
    )
    survey("c.laz", GROUND, "EPSG:26910", "1.4", 8, gps_time=3e8, classification=40, intensity=900, nir=5)
    with pytest.warns(sc.LossWarning, match=r"intensity_original.*b\.las are seconds of the week.*'nir'"):
        whole = merged_cloud(names := ["a.ply", "b.las", "c.laz"], [np.eye(4)] * 3, None, names)
    sc.write("all.laz", whole)
    data = laspy.read("all.laz")
    assert data.header.parse_crs().to_epsg() == 26910 and data.header.global_encoding.gps_time_type == 1
    expected = {
        "classification": [6, 2, 40],
        "intensity": [0, 0, 900],
        "gps_week_time": [np.nan, 7.5, np.nan],
        "gps_time": [0, 0, 3e8],
        "scan_angle": [0, 2000, 0],
        "nir": [0, 0, 5],
        "return_number": [1, 0, 0],
    }
    np.testing.assert_equal({name: np.array(data[name])[::600] for name in expected}, expected)
    assert "26910" in pdal("info", "--summary", "all.laz")


def test_las_1_0_is_written_as_1_1():
    survey("a.las", GROUND, version="1.1", classification=2)
    Path("a.las").write_bytes((raw := Path("a.las").read_bytes())[:25] + b"\0" + raw[26:])
    move_file("a.las", "b.laz", TURN)
    np.testing.assert_allclose(laspy.read("b.laz").xyz, TURN(GROUND), rtol=0, atol=1e-4)


def test_rows_without_a_return_are_left_out_of_las():
    with pytest.warns(sc.LossWarning, match=r"not finite \(1 left out\)"):
        sc.write("a.laz", sc.Cloud([[1, 2, 3], [np.nan] * 3, [4, 5, 6]], {"intensity": np.arange(3)}))
    assert laspy.read("a.laz").intensity.tolist() == [0, 2]


def test_no_file_is_named_like_an_index_that_it_lacks():
    with pytest.raises(sc.InputError, match="COPC index"):
        sc.write("a.copc.laz", GROUND)


def test_the_pointer_to_waveforms_follows_them():
    survey("a.las", GROUND, point_format=9)
    data = laspy.read("a.las")
    data.evlrs = laspy.vlrs.vlrlist.VLRList(
        [laspy.VLR("a", 1, "", b"xyz"), laspy.VLR("LASF_Spec", 65535, "", b"wave")]
    )
    data.header.global_encoding.waveform_data_packets_internal = True
    data.write("a.las")
    move_file("a.las", "b.laz", TURN)
    start = laspy.read("b.laz").header.start_of_waveform_data_packet_record
    assert Path("b.laz").read_bytes()[start + 60 :] == b"wave"
    data.header.global_encoding.waveform_data_packets_external = True
    data.write("a.las")
    with pytest.warns(sc.LossWarning, match=r"\.wdp"):
        move_file("a.las", "b.laz", TURN)


def test_materials_and_textures_are_still_found_from_another_folder():
    for name in ("in", "out"):
        Path(name).mkdir()
    Path("in/a.mtl").touch()
    Path("in/a.obj").write_text("mtllib a.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    sc.write("in/a.ply", sc.Cloud(POINTS, metadata={"comments": ["TextureFile a.mtl"]}))
    for name in ("a.obj", "a.ply"):
        move_file(f"in/{name}", f"out/{name}", TURN)
        assert b" ../in/a.mtl\n" in Path(f"out/{name}").read_bytes()


@pytest.mark.parametrize(
    "stretch", [(2, 2, 2), (-1, 1, 1), (1, 2, 3)], ids=["similarity", "mirror", "affine"]
)
def test_splats_keep_their_shape_and_their_colour_from_each_side(stretch):
    def parts(cloud, prefix, count):
        return np.column_stack([cloud.attributes[f"{prefix}_{at}"] for at in range(count)])

    def covariances(cloud):
        axes = Rotation.from_quat(parts(cloud, "rot", 4), scalar_first=True).as_matrix()
        return axes * np.exp(2 * parts(cloud, "scale", 3))[:, None] @ axes.swapaxes(1, 2)

    def colours(cloud, x, y, z):  # the harmonics of degree 1 and 2, as the renderers spell them
        basis = [-0.4886 * y, 0.4886 * z, -0.4886 * x, 1.09255 * x * y, -1.09255 * y * z]
        basis += [0.31539 * (3 * z * z - 1), -1.09255 * x * z, 0.54627 * (x * x - y * y)]
        return parts(cloud, "f_rest", 24).reshape(-1, 3, 8) @ basis

    counts = {"rot": 4, "scale": 3, "f_rest": 24}
    before = sc.Cloud(
        POINTS, {f"{key}_{at}": RNG.normal(size=600) for key in counts for at in range(counts[key])}
    )
    transform = TURN @ sc.Linear(np.diag([*stretch, 1.0]))
    after, view = transform(before), np.array([2, 3, 6]) / 7
    np.testing.assert_allclose(
        covariances(after), transform.linear @ covariances(before) @ transform.linear.T, atol=1e-8
    )
    np.testing.assert_allclose(
        colours(after, *TURN.linear @ (view * np.sign(stretch))), colours(before, *view), atol=1e-3
    )


def sweep(count=2000):
    angles, ranges = np.linspace(0, 6.28, count), RNG.uniform(3, 60, count)
    columns = ranges * np.cos(angles), ranges * np.sin(angles), RNG.normal(-1, 1, count)
    return np.column_stack([*columns, RNG.integers(0, 99, count), np.arange(count) % 32, angles]).astype(
        "<f4"
    )


def test_a_nuscenes_sweep():
    (rows := sweep()[:, :5]).tofile("a.pcd.bin")
    cloud = sc.read("a.pcd.bin")
    np.testing.assert_array_equal(np.column_stack([cloud.points, *cloud.attributes.values()]), rows)
    sc.write("b.pcd.bin", cloud)
    assert Path("b.pcd.bin").read_bytes() == rows.tobytes()


@pytest.mark.parametrize(("width", "name"), [(3, "a.bin"), (5, "a.bin"), (6, "a.bin"), (4, "a.pcd.bin")])
def test_a_sweep_of_another_width_is_refused(width, name):
    sweep()[:, :width].tofile(name)
    with pytest.raises(sc.InputError, match=f"{width} numbers a point"):
        sc.read(name)


@pytest.mark.parametrize(
    "row", ["{} 10 20 30 255 0 0.6 0.8", "{} 0 0.6 0.8 10 20 30 255"], ids=["MeshLab", "Geomview"]
)
def test_ncoff(row):
    Path("a.off").write_text(
        "\n".join(["NCOFF\n3 1 0", *map(row.format, ["0 0 0", "1 0 0", "0 1 0"]), "3 0 1 2"])
    )
    first = {name: values[0] for name, values in sc.read("a.off").attributes.items()}
    assert first == {"red": 10, "green": 20, "blue": 30, "alpha": 255, "nx": 0, "ny": 0.6, "nz": 0.8}


def test_triangle_strips_become_faces_that_face_one_way():
    trimesh = pytest.importorskip("trimesh")
    head = "ply\nformat binary_little_endian 1.0\nelement vertex 6\nproperty float x\nproperty float y\n"
    head += "property float z\nelement tristrips 1\nproperty list int int vertex_indices\nend_header\n"
    corners = np.array([[x, y, 0] for x in range(3) for y in (1, 0)], "<f4")
    Path("a.ply").write_bytes(
        head.encode() + corners.tobytes() + struct.pack("<11i", 10, 0, 1, 2, 3, -1, 2, 3, 4, 5, -1)
    )
    sc.write("b.ply", sc.read("a.ply"))
    mesh = trimesh.load("b.ply")
    assert mesh.area == 2 and mesh.face_normals.tolist() == [[0, 0, 1]] * 4


def ptx(points, pose):
    rows = [f"{len(points) // 2}\n2", pose.translation, *pose.linear.T, *pose.matrix.T]
    rows += [[*point, 0.5, 1, 2, 3] if point.any() else "0 0 0 0.5" for point in points]
    return "".join((row if isinstance(row, str) else " ".join(map(str, row))) + "\n" for row in rows)


def test_ptx_scans_are_posed_as_pdal_poses_them():
    points = POINTS[:6] * (np.arange(6) != 2)[:, None]
    Path("a.ptx").write_text(ptx(points, sc.Linear.identity(3)) + ptx(points, TURN))
    points[2] = np.nan
    cloud = sc.read("a.ptx")
    np.testing.assert_allclose(cloud.points, np.vstack([points, TURN(points)]), atol=1e-12)
    assert list(stations_in("a.ptx")) == ["a.ptx#0", "a.ptx#1"] and cloud.attributes["blue"][0] == 3
    Path("cut.ptx").write_text(ptx(POINTS, TURN)[:5000].rpartition("\n")[0])
    with pytest.raises(sc.InputError, match="ends after"):
        sc.read("cut.ptx")
    Path("b.ptx").write_text(ptx(POINTS, TURN))
    pdal("translate", "b.ptx", "b.csv", "--writers.text.precision=9")
    np.testing.assert_allclose(sc.read("b.ptx").points, sc.read("b.csv").points, atol=1e-8)


def test_the_stations_of_one_e57_are_merged():
    pye57 = pytest.importorskip("pye57")
    shape = made_up_shape(1500)
    with pye57.E57("a.e57", mode="w") as file:
        for points in (shape, TURN(shape)):
            file.write_scan_raw(
                {f"cartesian{axis}": v.copy() for axis, v in zip("XYZ", points.T, strict=True)}
            )
    assert main(["merge", "a.e57", "-o", "all.ply", "--workers", "1"]) in (0, 4)
    np.testing.assert_allclose(sc.read("all.ply").points, np.tile(shape, (2, 1)), atol=1e-3)


@quietly
@pytest.mark.parametrize("ending", [".vtk", ".vtp"])
@pytest.mark.parametrize("binary", [True, False])
def test_vtk_files(ending, binary):
    pyvista = pytest.importorskip("pyvista")
    box = pyvista.Box(level=1).compute_normals(cell_normals=False)
    box["heat"], box["colors"] = box.points[:, 0] * 2, COLOURS[: box.n_points].astype(np.uint8)
    box.save(f"a{ending}", binary=binary)
    sc.write(f"b{ending}", TURN(sc.read(f"a{ending}")))
    after = pyvista.read(f"b{ending}")
    np.testing.assert_allclose(after.points, TURN(box.points), atol=1e-6)
    np.testing.assert_allclose(after.point_data.active_normals, box["Normals"] @ TURN.linear.T, atol=1e-5)
    assert after.volume == pytest.approx(8) and np.array_equal(after["heat"], box["heat"])
    assert np.array_equal(after["RGB"], box["colors"])
    content = Path(f"a{ending}").read_bytes()
    Path(f"a{ending}").write_bytes(content[: len(content) // 2])
    with pytest.raises(sc.InputError, match="not valid VTK"):
        sc.read(f"a{ending}")


@pytest.mark.parametrize("ending", [".vtk", ".vtp"])
def test_vtk_files_keep_their_mark(ending):
    pyvista = pytest.importorskip("pyvista")
    sc.write(f"a{ending}", sc.Cloud(POINTS, metadata={"comments": ["3D Slicer output. SPACE=RAS"]}))
    sc.write(f"b{ending}", cloud := sc.read(f"a{ending}"))
    for found in (cloud.points * [-1, -1, 1], pyvista.read(f"b{ending}").points):
        np.testing.assert_array_equal(found, POINTS)


def test_a_masked_array_loses_its_masked_rows():
    wild = np.ma.masked_greater(np.vstack([POINTS, [0, 0, 1e3]]), 999)
    assert sc.fit(wild, np.vstack([TURN(POINTS), [0, 0, 0]])).rmse < 1e-9


def test_named_columns_count_by_their_names():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"name": "a", "z": POINTS[:, 2], "X": POINTS[:, 0], "Y": POINTS[:, 1]})
    for data in (frame, frame.to_records(index=False), frame.to_dict("list"), pandas.DataFrame(POINTS)):
        np.testing.assert_allclose(sc.fit(data, TURN(POINTS)).matrix, TURN.matrix, atol=1e-9)
        np.testing.assert_array_equal(TURN(data), TURN(POINTS))
    with pytest.raises(sc.InputError, match="The columns are 1 'area', 2 'row'"):
        sc.prepare(pandas.DataFrame(POINTS, columns=["area", "row", "col"]))


def test_meshes_of_pyvista_and_scenes_of_trimesh_keep_their_faces():
    pyvista, trimesh = pytest.importorskip("pyvista"), pytest.importorskip("trimesh")
    scene = trimesh.Scene()
    scene.add_geometry(trimesh.creation.box((2, 2, 2)), transform=TURN.matrix)
    box = pyvista.Box().transform(TURN.matrix, inplace=False)
    for mesh in (scene, box, box.triangulate().strip(), box.delaunay_3d()):
        assert sc.compare(TURN([[0.2, 0.1, 1.5], [0.1, 0.2, 0.75]]), mesh).distances == pytest.approx(
            [0.5, -0.25], 1e-5
        )


def test_laspy_data_counts_as_its_file():
    survey("a.las", GROUND, "EPSG:26910", classification=2)
    cloud, expected = as_cloud(laspy.read("a.las"), "a"), sc.read("a.las")
    np.testing.assert_equal([cloud.points, cloud.attributes], [expected.points, expected.attributes])
    assert cloud.metadata["crs"] == expected.metadata["crs"]
    np.testing.assert_array_equal(as_cloud(laspy.read("a.las").points, "a").points, expected.points)
