"""Coordinate systems: read, checked and written as pyproj, laspy and PDAL see them."""

import json
import shlex

import laspy
import numpy as np
import pyproj
import pytest
from surveys import GROUND, keyed, pdal, survey

import sinkhorn_cpd as sc
from sinkhorn_cpd.cli import main
from sinkhorn_cpd.io.crs import system
from sinkhorn_cpd.io.frames import check_crs

UTM10, FOOT = "EPSG:26910", 0.3048


def moved_to(crs, height_unit=1.0):
    x, y = pyproj.Transformer.from_crs(UTM10, crs, always_xy=True).transform(*GROUND.T[:2])
    return np.column_stack([x, y, GROUND[:, 2] / height_unit])


UNLIKE = {
    "another zone": lambda path: survey(path, moved_to(26911), "EPSG:26911"),
    "another zone, in keys": lambda path: keyed(path, moved_to(26911), {1024: 1, 3072: 26911}),
    "feet": lambda path: survey(path, moved_to(2992, FOOT), "EPSG:2992"),
    "feet by a key": lambda path: keyed(path, GROUND / FOOT, {1024: 1, 3072: 26910, 3076: 9002}),
    "heights in feet": lambda path: survey(path, GROUND / [1, 1, FOOT], "EPSG:26910+8228"),
    "heights in feet by a key": lambda path: keyed(path, GROUND / [1, 1, FOOT], {3072: 26910, 4099: 9002}),
    "a key that overrules": lambda path: keyed(
        path, GROUND / [1, 1, FOOT], {1024: 1, 3072: 26910, 4096: 5703, 4099: 9002}
    ),
    "a numbered projection": lambda path: keyed(
        path, moved_to(26911), {1024: 1, 2048: 4269, 3072: 32767, 3074: 16011, 3076: 9001}
    ),
    "a projection spelt out": lambda path: keyed(
        path,
        moved_to(2992, FOOT),
        {1024: 1, 2048: 4269, 3072: 32767, 3075: 8, 3076: 9002, 3078: 43.0, 3079: 45.5}
        | {3084: -120.5, 3085: 41.75, 3086: 1312335.958, 3087: 0.0},
    ),
    "degrees": lambda path: survey(path, moved_to(4269), "EPSG:4269"),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    survey("b.laz", GROUND, UTM10)


@pytest.mark.parametrize("kind", UNLIKE)
def test_unlike_systems_are_refused_with_a_line_that_mends_them(kind):
    UNLIKE[kind]("a.laz")
    with pytest.raises(sc.InputError, match="scpd convert") as refusal:
        sc.register("a.laz", "b.laz")
    assert main(shlex.split(str(refusal.value).partition("first: scpd")[2])) == 0
    mended = laspy.read("a-converted.laz")
    np.testing.assert_allclose(mended.xyz, GROUND, rtol=0, atol=2e-3)
    assert mended.header.parse_crs().to_2d().to_epsg() == 26910
    check_crs(sc.read("a-converted.laz"), sc.read("b.laz"))


@pytest.mark.parametrize("kind", ["another zone", "degrees", "heights in feet"])
def test_every_door_checks(kind, capsys):
    UNLIKE[kind]("a.laz")
    for call in (
        sc.fit,
        sc.compare,
        lambda a, b: sc.register(a, sc.prepare(b)),
        lambda *s: sc.register_many(s),
    ):
        with pytest.raises(sc.InputError, match="scpd convert"):
            call("a.laz", "b.laz")
    (result,) = sc.register_batch([("a.laz", "b.laz")], workers=1)
    assert result.transform is None and "scpd convert" in result.reasons[0]
    for command in ("register", "fit", "compare", "merge"):
        assert main([command, "a.laz", "b.laz"]) == 2
        assert "scpd convert" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["degrees", "heights in feet"])
def test_two_clouds_alike_are_still_refused_if_their_axes_are_no_lengths_of_one_unit(kind):
    UNLIKE[kind]("a.laz")
    with pytest.raises(sc.InputError, match=r"--crs EPSG:(32610|26910)$"):
        check_crs(sc.read("a.laz"), sc.read("a.laz"))


@pytest.mark.parametrize(
    "text",
    [
        pyproj.CRS(UTM10).to_wkt("WKT1_ESRI"),
        pyproj.CRS("EPSG:26910+5703").to_wkt(),
        pyproj.CRS("+proj=utm +zone=10 +ellps=GRS80 +towgs84=0,0,0").to_wkt("WKT1_GDAL"),
        'PROJCS["cut short',
        "foo",
    ],
    ids=["ESRI", "with heights", "bound", "unreadable", "a word"],
)
def test_other_words_for_one_system_pass(text):
    assert sc.fit(sc.Cloud(GROUND, metadata={"crs": text}), "b.laz").rmse < 1e-3


def test_heights_of_two_datums_can_be_aligned_but_not_compared():
    a, b = (sc.Cloud(GROUND, metadata={"crs": f"EPSG:26910+{code}"}) for code in (5703, 3855))
    assert sc.fit(a, b).verdict == "good"
    with pytest.raises(sc.InputError, match=r"NAVD88.*EGM2008"):
        check_crs(a, b)


@pytest.mark.parametrize("source", ["a.ply", "a-1.2.las", "a-1.4.las"])
def test_a_source_without_a_system_gets_the_targets(source):
    local = GROUND - GROUND.mean(axis=0)
    sc.write(source, local) if source == "a.ply" else survey(source, local, None, source[2:5])
    assert main(["fit", source, "b.laz", "-o", "fitted.laz", "--transform", "t.json"]) == 0
    assert main(["apply", "t.json", source, "applied.laz"]) == 0
    assert main(["apply", "t.json", "applied.laz", "back.laz", "--inverse"]) == 0
    sc.write("called.laz", sc.fit(source, "b.laz").transform(sc.read(source)))
    for name in ("fitted.laz", "applied.laz", "called.laz"):
        assert laspy.read(name).header.parse_crs().to_epsg() == 26910
    assert laspy.read("back.laz").header.parse_crs() is None
    stated = json.loads(pdal("info", "--metadata", "applied.laz"))["metadata"]["srs"]["wkt"]
    assert pyproj.CRS(stated).to_epsg() == 26910


def test_a_system_is_kept_only_by_a_cloud_that_stays_on_its_map():
    cloud = sc.read("b.laz")
    assert system(sc.fit(cloud, GROUND + 2).transform(cloud).metadata["crs"]).code == UTM10
    assert "crs" not in sc.fit(cloud, GROUND - GROUND[0]).transform(cloud).metadata


def test_a_transform_refuses_a_file_from_another_map():
    UNLIKE["another zone"]("a.laz")
    with pytest.raises(sc.InputError, match="the transform starts from NAD83 / UTM zone 10N"):
        sc.fit("b.laz", "b.laz").transform(sc.read("a.laz"))


@pytest.mark.parametrize("kind", [kind for kind in UNLIKE if "key" in kind or "projection" in kind])
def test_keys_place_points_where_pdal_does(kind):
    UNLIKE[kind]("a.las")
    theirs = system(json.loads(pdal("info", "--metadata", "a.las"))["metadata"]["srs"]["compoundwkt"])
    ours, first = system(sc.read("a.las").metadata["crs"]), laspy.read("a.las").xyz[0, :2]
    places = [pyproj.Transformer.from_crs(one.horizontal, UTM10).transform(*first) for one in (ours, theirs)]
    np.testing.assert_allclose(*places, rtol=0, atol=1e-3)


def test_withheld_points_are_neither_fitted_nor_measured_but_kept():
    withheld = np.arange(len(GROUND)) % 5 < 3
    survey("a.laz", GROUND + np.outer(withheld, [3, 2, 1]), UTM10, withheld=withheld)
    for command in (["fit"], ["register", "--method", "icp"]):
        assert main([*command, "a.laz", "b.laz", "-o", "out.laz"]) in (0, 4)
        after = laspy.read("out.laz")
        np.testing.assert_allclose(after.xyz[~withheld], GROUND[~withheld], rtol=0, atol=0.05)
        np.testing.assert_array_equal(after.withheld, withheld)
    deviation = sc.compare("a.laz", "b.laz")
    assert deviation.maximum < 1e-3 and np.isnan(deviation.distances[withheld]).all()
    assert sc.compare(GROUND + np.array([3, 2, 1]), "a.laz").mean > 0.9


def test_a_grid_that_lies_nowhere_counts_by_its_unit():
    keyed("a.laz", GROUND / FOOT, {1024: 1, 3072: 32767, 3076: 9002})
    with pytest.raises(sc.InputError, match=r"--scale 0\.3048$"):
        sc.fit("a.laz", "b.laz")
    assert main(["convert", "a.laz", "c.laz", "--scale", "0.3048"]) == 0
    assert sc.fit("c.laz", "b.laz").rmse < 1e-3
