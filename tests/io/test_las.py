"""LAS and LAZ: every dimension and record survives, whole or streamed."""

import struct
import tracemalloc
from dataclasses import replace

import laspy
import numpy as np
import pytest

import sinkhorn_cpd as sc
from sinkhorn_cpd.io import las
from sinkhorn_cpd.io.rewriting import move_file

MAP = np.array([600_000.0, 5_300_000.0, 500.0])
WKT = 'PROJCS["ETRS89 / UTM zone 32N"]'
TO_LOCAL = sc.Linear.from_parts(np.array([[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, 1]]), np.array([1e7, 2e6, 3]))


def survey(path, point_format=7, count=300):
    rng = np.random.default_rng(0)
    header = laspy.LasHeader(point_format=point_format, version="1.4" if point_format > 3 else "1.2")
    header.scales, header.offsets, header.file_source_id = np.full(3, 0.01), MAP, 17
    header.add_extra_dim(
        laspy.ExtraBytesParams("range", "i2", scales=np.array([0.1]), offsets=np.array([5.0]))
    )
    header.vlrs += [laspy.vlrs.known.WktCoordinateSystemVlr(WKT), laspy.VLR("maker", 1, "own", b"abc")]
    data = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(count, header=header))
    data.xyz = MAP + rng.uniform(0, 900, (count, 3))
    for dimension in list(header.point_format.standard_dimensions)[3:]:
        data[dimension.name] = rng.integers(0, min(dimension.max, 1000) + 1, count)
    data["range"] = rng.uniform(0, 99, count)
    if point_format > 3:
        data.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("maker", 2, "late", b"xyz")])
    data.write(path)
    return laspy.read(path)


def whole(source, output, transform):
    sc.write(output, transform(sc.read(source)))


@pytest.mark.parametrize("move", [whole, move_file])
@pytest.mark.parametrize("endings", [(".las", ".laz"), (".laz", ".las")])
@pytest.mark.parametrize("point_format", [0, 3, 6, 8])
def test_only_the_coordinates_change(move, endings, point_format, tmp_path, monkeypatch):
    monkeypatch.setattr(las.reader, "CHUNK", 70)
    monkeypatch.setattr(las.records, "CHUNK", 70)
    source, output = (tmp_path / f"a{ending}" for ending in endings)
    before = survey(source, point_format)
    move(source, output, TO_LOCAL)
    after = laspy.read(output)
    np.testing.assert_allclose(after.xyz, TO_LOCAL(before.xyz), rtol=0, atol=5.1e-5)
    assert after.point_format == before.point_format and after.header.version == before.header.version
    for name in list(before.point_format.dimension_names)[3:]:
        np.testing.assert_array_equal(after[name], before[name], name)
    np.testing.assert_allclose(
        [after.header.mins, after.header.maxs], [after.xyz.min(0), after.xyz.max(0)], 1e-15
    )
    np.testing.assert_array_equal(
        after.header.number_of_points_by_return, before.header.number_of_points_by_return
    )
    assert after.header.file_source_id == 17 and after.vlrs.get("WktCoordinateSystemVlr")[0].string == WKT
    records = [
        record.record_data for record in (*after.vlrs, *(after.evlrs or ())) if record.user_id == "maker"
    ]
    assert records == [b"abc", b"xyz"][: 1 + (point_format > 3)]


def test_unmoved_points_keep_their_grid_and_edited_attributes_are_written(tmp_path):
    before = survey(tmp_path / "a.las", count=100_000)
    cloud = sc.read(tmp_path / "a.las")
    cloud.attributes["return_number"][:] = 2
    changed = {"intensity": cloud.attributes["red"], "deviation": np.linspace(0, 1, len(cloud))}
    sc.write(tmp_path / "b.las", replace(cloud, attributes=cloud.attributes | changed))
    after = laspy.read(tmp_path / "b.las")
    np.testing.assert_array_equal([after.X, after.intensity, after.red], [before.X, before.red, before.red])
    assert set(after.return_number) == {2} and after.deviation[-1] == 1


def test_one_moved_point_is_not_rounded_to_the_old_grid(tmp_path):
    survey(tmp_path / "a.laz")
    cloud = sc.read(tmp_path / "a.laz")
    cloud.points[1] += 0.003
    sc.write(tmp_path / "b.laz", cloud)
    np.testing.assert_allclose(laspy.read(tmp_path / "b.laz").xyz, cloud.points, rtol=0, atol=5.1e-5)


def test_a_wrong_box_in_the_header_does_no_harm(tmp_path):
    before = survey(path := tmp_path / "a.las")
    content = bytearray(path.read_bytes())
    struct.pack_into("<6d", content, 179, *[0] * 6)
    path.write_bytes(content)
    move_file(path, tmp_path / "b.laz", TO_LOCAL)
    np.testing.assert_allclose(laspy.read(tmp_path / "b.laz").xyz, TO_LOCAL(before.xyz), rtol=0, atol=5.1e-5)


def test_streaming_never_holds_the_whole_file(tmp_path, monkeypatch):
    monkeypatch.setattr(las.reader, "CHUNK", 2000)
    survey(tmp_path / "a.las", count=200_000)
    tracemalloc.start()
    move_file(tmp_path / "a.las", tmp_path / "b.las", TO_LOCAL)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "a.las").stat().st_size / 2


def test_losses_are_named(tmp_path):
    survey(tmp_path / "a.las")
    with pytest.warns(sc.LossWarning, match="own records, the coordinate reference system"):
        sc.write(tmp_path / "b.ply", sc.read(tmp_path / "a.las"))
    with pytest.warns(sc.LossWarning, match="steps finer than 0.01"):
        sc.write(tmp_path / "wide.las", np.eye(3) * 1e7)
    with pytest.raises(sc.InputError, match="not finite"):
        sc.write(tmp_path / "c.las", [[1, np.nan, 1]])


@pytest.mark.parametrize("ending", [".las", ".laz"])
@pytest.mark.parametrize("claimed", [301, 320, 60_000, 2**31])
def test_more_points_claimed_than_stored(ending, claimed, tmp_path):
    survey(path := tmp_path / f"a{ending}", 3)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, 107, claimed)
    path.write_bytes(content)
    with pytest.raises(sc.InputError, match=r"claims|damaged"):
        sc.read(path)


def test_a_damaged_table_of_chunks_is_refused(tmp_path):
    survey(path := tmp_path / "a.laz", 3)
    content = bytearray(path.read_bytes())
    [table] = struct.unpack_from("<Q", content, laspy.read(path).header.offset_to_point_data)
    struct.pack_into("<I", content, table + 4, 2**32 - 1)
    path.write_bytes(content)
    with pytest.raises(sc.InputError, match="the table of chunks"):
        sc.read(path)


def test_records_described_in_another_alphabet_survive(tmp_path):
    survey(path := tmp_path / "a.las")
    path.write_bytes(path.read_bytes().replace(b"late\0", b"l\xe4te\0").replace(b"own\0", b"\xf6wn\0"))
    move_file(path, tmp_path / "b.las", TO_LOCAL)
    assert laspy.read(tmp_path / "b.las").evlrs[0].record_data == b"xyz"
