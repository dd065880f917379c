"""Which columns are the coordinates: plain, chosen, or refused."""

import gzip
import io
import json
from pathlib import Path

import numpy as np
import pytest

import sinkhorn_cpd as sc
from sinkhorn_cpd.cli import main

POINTS = np.round(np.random.default_rng(0).uniform(0, 90, (9, 3)) + np.array([6000, 53000, -40]), 3)
OTHER = np.round(np.random.default_rng(1).uniform(1, 3, 9), 2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(header, row, below="", name="a.csv"):
    rows = [
        row.format(i=i + 1, t=1.7e9 + i / 10, x=x, y=y, z=z, o=other)
        for i, ((x, y, z), other) in enumerate(zip(POINTS, OTHER, strict=True))
    ]
    Path(name).write_text("\n".join([header] * bool(header) + rows) + "\n" + below)
    return name


PLAIN = [
    ("timestamp,tx,ty,tz", "{t},{x},{y},{z}"),
    ("# timestamp tx ty tz qx qy qz qw", "{t} {x} {y} {z} 0 0 0 1"),
    ("ImageNumber,ObjectNumber,AreaShape_Area,Location_Center_X,Location_Center_Y", "1,{i},{o},{x},{y}"),
    (" ,Area,Mean,X,Y", "{i},{o},{o},{x},{y}"),
    ("Name,E,N,H,Target Height", "P{i},{x},{y},{z},{o}"),
    ("Name,Antenna height,Easting,Northing,Elevation RMS,Elevation", "P{i},{o},{x},{y},{o},{z}"),
    ("Name,Easting,Northing,Ellipsoidal height,Elevation", "P{i},{x},{y},{o},{z}"),
    ("Point,Easting,Northing,Ortho Ht", "{i},{x},{y},{z}"),
    ("Punto,Norte,Este,Cota", "{i},{y},{x},{z}"),
    ("Punto Norte Este Cota", "{i} {y} {x} {z}"),
    ("Longitude,Latitude,Easting,Northing,Elevation", "{o},{o},{x},{y},{z}"),
    ("#Label,X/Easting,Y/Northing,Z/Altitude", "t{i},{x},{y},{z}"),
    ("Normals:0,Normals:1,Normals:2,Points:0,Points:1,Points:2", "0,0,1,{x},{y},{z}"),
    ("label,l,p,s,defined", "F-{i},{x},{y},{z},1"),
    ('"V1","V2","V3"', "{x},{y},{z}"),
    ("", "{i:.18e} {x:.18e} {y:.18e} {z:.18e}"),
    ("x,y,z", "{x},{y},{z}\n#{x},0,0"),
    ("name,x,y,z", '"#{i} bolt",{x},{y},{z}'),
]


@pytest.mark.parametrize(("header", "row"), PLAIN, ids=range(len(PLAIN)))
def test_plain_columns_are_found(header, row):
    np.testing.assert_array_equal(sc.read(table(header, row)).points, POINTS[:, : 2 + ("{z" in row)])


DOUBTFUL = [
    ("label,area,centroid-0,centroid-1", "{i},{o},{x},{y}", ("centroid-0", "centroid-1")),
    ("Pikett,Pohjoinen,Ita,Taso", "P{i},{y},{x},{z}", ("ita", "pohjoinen", "taso")),
    ("time north2 east2 down2", "{o} {y} {x} {z}", (2, 1, 3)),
    ("# step,a,b,c", "{o},{x},{y},{z}", "a,b,c"),
    ("Point,Easting,Northing,Hoogteligging", "{i},{x},{y},{z}", (1, 2, "Hoogteligging")),
    ("Name,E,N,Code,Pole height", "P{i},{x},{y},a,{o}", "E,N"),
    ("E,N,Ortho Ht,Ellipsoid Ht", "{x},{y},{z},{o}", "E,N,Ortho Ht"),
    ("x,y,z,x,y,z", "{o},{o},{o},{x},{y},{z}", (3, 4, 5)),
    ("tree,x,y,dbh,height", "{i},{x},{y},{o},{o}", "x,y"),
    ("Point,Easting,Northing,Code,Niveau", "{i},{x},{y},a,{z}", (1, 2, 4)),
    ("x,y,w,h", "{x},{y},{o},{o}", "x,y"),
    ("X (Northing),Y (Easting),Z", "{y},{x},{z}", "Y,X,Z"),
    ("x (m),y (m),z (ft)", "{x},{y},{z}", "x,y,z"),
    ("", "{t} {x} {y} {z}", (1, 2, 3)),
    ("", "{i}.25 {x} {y} {z}", (1, 2, 3)),
    ("", "1 {i} {x} {y} {z}", (2, 3, 4)),
    ("", "{i} 7 {x} {y} {z}", (2, 3, 4)),
    ("", "7.0 {x} {y} {z}", (1, 2, 3)),
    ("", "{i:.6e} {x} {y}", (1, 2)),
]


@pytest.mark.parametrize(("header", "row", "columns"), DOUBTFUL, ids=range(len(DOUBTFUL)))
def test_doubtful_columns_are_refused_and_can_be_chosen(header, row, columns):
    with pytest.raises(sc.InputError, match=r"(The columns are 1 |There are \d columns).*--columns"):
        sc.read(table(header, row))
    cloud = sc.read("a.csv", columns=columns)
    np.testing.assert_array_equal(cloud.points, POINTS[:, : 2 + ("{z" in row)])
    sc.write("b.csv", cloud)
    np.testing.assert_array_equal(sc.read("b.csv", columns=columns).points, cloud.points)


@pytest.mark.parametrize(
    ("header", "row", "below", "message"),
    [
        ("name,x,y,z", "P{i},{x},{y},{z}", "#3 bolt,1.5,2.5,3.5\n", "line 11: .*may be a comment or a point"),
        ("name,x,y,z\n%2,1,2,3", "P{i},{x},{y},{z}", "", "line 2: .*may be a comment or a point"),
        ("", "P{i} {x} {y} {z}", "#3 bolt 1.5 2.5 3.5\n", "may be a comment or a point"),
        ("name,x,y,z", "P{i},{x},{y},{z}", "Average,1.5,2.5,3.5\n", "'Average' near the end sums up"),
        ("id,x,y,z", "{i},{x},{y},{z}", "Total:,1,2,3\nCount,9,9,9\n", "'Total:'"),
        ("x,y,z,name", "{x},{y},{z},P{i}", "1.5,2.5,3.5,Mean\n", "'Mean'"),
        (
            "name,x,y,z",
            "P{i},{x},{y},{z}",
            "Keskiarvo,{:.2f},{:.2f},{:.2f}\n".format(*POINTS.mean(0)),
            "sums up",
        ),
    ],
    ids=range(7),
)
def test_rows_that_may_be_no_points_are_refused(header, row, below, message):
    with pytest.raises(sc.InputError, match=message):
        sc.read(table(header, row, below))


@pytest.mark.parametrize("row", ["{x} {y} {z},", "{x} {y} {z}m", "[{x} {y} {z} {o}]"])
def test_a_coordinate_with_other_marks_on_it_is_not_passed_over(row):
    with pytest.raises(sc.InputError, match="looks like a coordinate"):
        sc.read(table("", row))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("x,y,w", "no column named 'w'"),
        ((0, 1, 4), "no column number 5"),
        ((1, "x"), "twice"),
        ("x", "two or three"),
    ],
)
def test_bad_choices(columns, message):
    with pytest.raises(sc.InputError, match=message):
        sc.read(table("id,x,y,z", "{i},{x},{y},{z}"), columns=columns)


def test_the_columns_of_an_array_can_be_chosen():
    np.save("a.npy", np.column_stack([OTHER, POINTS]))
    cloud = sc.read("a.npy", columns=(1, 2, 3))
    assert np.array_equal(cloud.points, POINTS) and np.array_equal(cloud.attributes["column_1"], OTHER)


def test_a_gzipped_table_is_read_and_written():
    packed = gzip.compress(Path(table("id;x;y;z", "{i};{x};{y};{z}")).read_bytes())
    Path("a.CSV.gz").write_bytes(packed)
    sc.write("b.csv.gz", sc.read("a.CSV.gz"))
    written = np.loadtxt(
        io.BytesIO(gzip.decompress(Path("b.csv.gz").read_bytes())), delimiter=";", skiprows=1
    )
    np.testing.assert_array_equal(written[:, 1:], POINTS)
    Path("c.csv.gz").write_bytes(packed[:-20])
    with pytest.raises(sc.InputError, match=r"c\.csv\.gz: .*ended before"):
        sc.read("c.csv.gz")


def test_longitudes_and_latitudes_are_no_lengths():
    Path("a.csv").write_text("name,lat,lon,alt\nA,48.1,11.5,500\nB,48.2,11.6,510\nC,48.3,11.4,520\n")
    with pytest.raises(sc.InputError, match=r"degrees.*--crs EPSG:32632"):
        sc.fit("a.csv", "a.csv")


def test_every_command_takes_columns(capsys):
    table("step,a,b,c", "{o},{x},{y},{z}")
    table("c,b,a", "{z},{y},{x}", name="b.csv")
    sc.write("b.ply", POINTS)
    sc.Linear.identity(3).save("t.txt")
    for line in (
        "fit a.csv b.csv --columns a,b,c",
        "fit a.csv b.ply --columns 2,3,4",
        "register a.csv b.csv --method icp --source-columns 2,3,4 --target-columns 3,2,1",
    ):
        assert main([*line.split(), "--json"]) in (0, 3, 4)
        np.testing.assert_allclose(json.loads(capsys.readouterr().out)["shift"], 0, atol=1e-4)
    assert main(["compare", "a.csv", "b.csv", "--columns", "a,b,c", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["maximum"] < 1e-6
    assert main(["info", "a.csv", "--columns", "a,b,c"]) == 0
    for line in ("apply t.txt a.csv out.ply --columns a,b,c", "convert a.csv out.ply --columns 2,3,4"):
        assert main(line.split()) == 0
        np.testing.assert_array_equal(sc.read("out.ply").points, POINTS)
    for line in ("info a.csv --columns 0,1,2", "info b.ply --columns 1,2,3", "fit b.ply b.ply --columns 1,2"):
        assert main(line.split()) == 2


@pytest.mark.filterwarnings("ignore::sinkhorn_cpd.errors.RegistrationWarning")
def test_batches_and_merges_take_columns():
    table("step,a,b,c", "{o},{x},{y},{z}")
    sc.write("b.ply", POINTS)
    (result,) = sc.register_batch([("a.csv", "b.ply")], method="icp", columns=("a", "b", "c"), workers=1)
    np.testing.assert_allclose(result.transform(POINTS), POINTS, atol=1e-4)
    many = sc.register_many(["a.csv", "b.ply"], columns=("a", "b", "c"), workers=1)
    np.testing.assert_array_equal(many.scans[0].points, POINTS)
