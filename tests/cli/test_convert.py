"""`scpd convert`."""

import tracemalloc
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest
from surveys import GROUND, pdal, survey

import sinkhorn_cpd as sc
from sinkhorn_cpd.cli import main
from sinkhorn_cpd.io import las

FOOT = 0.3048


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(las.reader, "CHUNK", 70)
    survey("a.las", GROUND, "EPSG:26910+5703", intensity=np.arange(len(GROUND)))


def convert(line):
    return main(["convert", *line.split()])


def test_another_format_keeps_every_record_as_it_is():
    assert convert("a.las b.laz") == 0
    before, after = laspy.read("a.las"), laspy.read("b.laz")
    assert after.points.array.tobytes() == before.points.array.tobytes()
    assert np.array_equal(after.xyz, before.xyz) and after.header.parse_crs() == before.header.parse_crs()


@pytest.mark.parametrize(("code", "close"), [(26911, 1e-4), (4269, 1e-9)])
def test_reprojection_agrees_with_pdal(code, close):
    assert convert(f"a.las b.laz --crs EPSG:{code}") == 0
    options = f"--filters.reprojection.out_srs=EPSG:{code}", "--writers.text.precision=11"
    pdal("translate", "a.las", "theirs.csv", "reprojection", *options)
    theirs, ours = np.loadtxt("theirs.csv", delimiter=",", skiprows=1, usecols=(0, 1)), laspy.read("b.laz")
    np.testing.assert_allclose(ours.xyz[:, :2], theirs, rtol=0, atol=close)
    np.testing.assert_allclose(ours.z, GROUND[:, 2], rtol=0, atol=1e-4)
    assert [part.to_epsg() for part in ours.header.parse_crs().sub_crs_list] == [code, 5703]


@pytest.mark.parametrize("crs", ["EPSG:2992", "EPSG:4269", "EPSG:26910+8228"])
@pytest.mark.parametrize("version", ["1.2", "1.4"])
def test_there_and_back(crs, version):
    survey("old.las", GROUND, None, version)
    assert convert("old.las labelled.las --source-crs EPSG:26910+5703") == 0
    assert convert(f"labelled.las b.laz --crs {crs}") == convert("b.laz c.laz --crs a.las") == 0
    np.testing.assert_allclose(
        laspy.read("b.laz").z, GROUND[:, 2] / (1 if "4269" in crs else FOOT), atol=1e-4
    )
    np.testing.assert_allclose(laspy.read("c.laz").xyz, GROUND, rtol=0, atol=3e-4)


def test_geocentric_coordinates():
    assert convert("a.las b.laz --source-crs EPSG:32610 --crs EPSG:4978") == 0
    expected = pyproj.Transformer.from_crs(pyproj.CRS(32610).to_3d(), 4978).transform(*GROUND.T)
    np.testing.assert_allclose(laspy.read("b.laz").xyz.T, expected, rtol=0, atol=1e-4)


def test_a_table_in_degrees_loses_that_header_and_normals_turn():
    Path("a.csv").write_text("name;lat;lon;alt\nA;48,0;9,0;500,5\n")
    assert convert("a.csv b.csv --crs EPSG:32632") == 0
    assert Path("b.csv").read_text().startswith("x,y,z,name\n")
    np.testing.assert_allclose(sc.read("b.csv").points, [[500000, 5316300.22, 500.5]], atol=0.01)
    sc.write("a.ply", sc.Cloud(GROUND[0] + [[0, 0, 0], [1, 0, 0]], {"normals": np.eye(3)[[0, 0]]}))
    assert convert("a.ply b.ply --source-crs EPSG:26910 --crs EPSG:26911") == 0
    after = sc.read("b.ply")
    np.testing.assert_allclose(
        [after.attributes[name][0] for name in ("nx", "ny", "nz")],
        np.diff(after.points, axis=0)[0],
        atol=2e-3,
    )


def test_a_scale_changes_the_unit_of_the_crs_too():
    assert convert(f"a.las b.laz --scale {1 / FOOT}") == 0
    after = laspy.read("b.laz")
    np.testing.assert_allclose(after.xyz, GROUND / FOOT, rtol=0, atol=1e-4)
    assert [axis.unit_conversion_factor for axis in after.header.parse_crs().axis_info] == pytest.approx(
        [FOOT] * 3
    )


@pytest.mark.parametrize("names", ["a.las b.laz", "a.las b.ply", "a.ply b.laz"])
def test_thinning_keeps_the_first_point_of_each_cell_across_chunks(names):
    assert convert("a.las a.ply") == convert(f"{names} --spacing 7") == 0
    rows = np.sort(np.unique(np.floor(laspy.read("a.las").xyz / 7), axis=0, return_index=True)[1])
    thinned = sc.read(names.split()[1])
    np.testing.assert_array_equal(thinned.attributes["intensity"], rows)
    np.testing.assert_allclose(thinned.points, GROUND[rows], rtol=0, atol=1e-4)


@pytest.mark.parametrize("rest", ["b.laz --crs EPSG:26911", "b.ply --spacing 5"])
def test_las_is_streamed(rest, monkeypatch):
    monkeypatch.setattr(las.reader, "CHUNK", 4000)
    assert convert(f"a.las {rest}") == 0
    survey("big.las", np.tile(GROUND, (400, 1)), "EPSG:26910")
    tracemalloc.start()
    assert convert(f"big.las {rest}") == 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Path("big.las").stat().st_size / 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.ply b.laz --crs EPSG:26910", "--source-crs"),
        ("a.las b.laz --crs EPSG:1", "gives no CRS"),
        ("a.las b.laz --crs EPSG:26910+3855", "geoid grid"),
        ("a.las b.laz --source-crs EPSG:4326 --crs EPSG:32610", "outside what the projection covers"),
        ("a.las b.laz --scale 2 --crs EPSG:26911", "leave out --scale"),
        ("a.las b.laz --scale 0", "positive"),
        ("a.las b.laz --spacing -1", "positive"),
        ("a.las a.las", "is an input"),
    ],
)
def test_refusals_write_nothing(line, message, capsys):
    sc.write("a.ply", GROUND)
    assert convert(line) == 2
    assert message in capsys.readouterr().err and not Path("b.laz").exists()
