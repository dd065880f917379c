"""Tables as people and tools save them."""

import csv

import numpy as np
import pytest

import sinkhorn_cpd as sc

POINTS = np.round(np.random.default_rng(0).uniform(0, 90, (7, 3)) + np.array([600000, 5300000, -40]), 3)


def table(row, above="", below=""):
    rows = (
        row.format(i=i + 1, x=f"{x:.3f}", y=f"{y:.3f}", z=f"{z:.3f}") for i, (x, y, z) in enumerate(POINTS)
    )
    return above + "".join(line + "\n" for line in rows) + below


def read(tmp_path, content, name="a.txt"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return sc.read(tmp_path / name)


FORMS = {
    "spaces": table("{x} {y} {z}"),
    "lined up": table("   {x}\t\t{y}     {z}  "),
    "commas": table("{x},{y},{z}"),
    "comma and space": table("{x}, {y}, {z}", "X, Y, Z\n"),
    "semicolons": table("{x};{y};{z};", "x;y;z;\n"),
    "bars": table("{x}|{y}|{z}"),
    "decimal commas": table("{x};{y};{z}").replace(".", ","),
    "decimal commas and spaces": table("{x} {y} {z}").replace(".", ","),
    "decimal commas and tabs": table("{x}\t{y}\t{z}", "X\tY\tZ\n").replace(".", ","),
    "quoted decimal commas": table('"{x}","{y}","{z}"', "x,y,z\n").replace(".", ","),
    "thousands": "x;y;z\n" + "".join(f"{x:,.3f};{y:,.3f};{z:,.3f}\n" for x, y, z in POINTS),
    "BOM and CRLF": "\ufeff" + table("{x},{y},{z}", "x,y,z\n").replace("\n", "\r\n"),
    "CR": table("{x} {y} {z}").replace("\n", "\r"),
    "Excel's sep line": table("{x};{y};{z}", "sep=;\nx;y;z\n"),
    "title and blank rows": table("{x},{y},{z}\n,,", "Site 12, epoch 3,\n\nx,y,z\n", "\n\n"),
    "count": table("{x} {y} {z}", "7\n"),
    "CloudCompare": table("{x},{y},{z},0.5", "//X,Y,Z,Intensity\n7\n"),
    "comments": table("{x} {y} {z}", "# made on 2026-01-02 at 10 30\n", "# end\n"),
    "any order": table("{z},{i},{y},{x}", "Z,ID,y,X\n"),
    "survey": table("{i},{y},{x},{z},kerb", "Point,Northing,Easting,Elevation,Description\n"),
    "units in names": table("{x} {y} {z}", "Easting (m) Northing (m) Height (m)\n"),
    "units row": table("{x},{y},{z},a", "x,y,z,code\nm,m,m,\n"),
    "units row of dashes": table("{x},{y},{z},a", "x,y,z,code\n-,-,-,\n"),
    "units row of words": table("{x},{y},{z},a", "x,y,z,code\n,,,text\n"),
    "ids": table("{i} {x} {y} {z}"),
    "padded ids": table("00{i},{x},{y},{z}"),
    "labels": table("P{i} {x} {y} {z} big oak"),
    "id and label": table("{i},mark,{x},{y},{z}"),
    "labels with numbers": table("{x}\t{y}\t{z}\tpole 1234 {i}", "x\ty\tz\tnote\n"),
    "numbers for names": table("{x},{y},{z},.1,.2,.3", "x,y,z,450.5,550.5,650.5\n"),
    "inch marks": table('{x},{y},{z},12" pipe', "x,y,z,note\n"),
    "line break in a cell": table('{x},{y},{z},"two\nlines"', "x,y,z,note\n"),
    "pandas": table("{i},{x},{y},{z}", ",0,1,2\n"),
    "footer": table("{x},{y},{z}", "x,y,z\n", "End of report\n"),
    "Windows-1252": table("{x};{y};{z};Böschung", "Rechtswert;Hochwert;H;Art\n").encode("cp1252"),
    "Windows-1252 header": table("{x};{y};{z}", "Rechtswert;Hochwert;Höhe\n").encode("cp1252"),
    "z in another language": table("{i},{x},{y},{z}", "id,x,y,Kote\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_points_and_is_written_back(form, tmp_path):
    cloud = read(tmp_path, FORMS[form])
    np.testing.assert_array_equal(cloud.points, POINTS)
    moved = sc.Linear.from_parts(np.eye(3), np.full(3, 1 / 3))(cloud)
    sc.write(tmp_path / "b.txt", moved)
    back = sc.read(tmp_path / "b.txt")
    np.testing.assert_array_equal(back.points, moved.points)
    np.testing.assert_equal(back.attributes, cloud.attributes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table("{x} {y} {z}", below="1.5 2.5\n"), "line 8: expected a row of 3 columns"),
        (table("{x},{y},{z}", below="1.5,oops,2.5\n"), "line 8, column 2: 'oops' is not a number"),
        (table("{x},{y},{z}", "#DIV/0!,1.5,2.5\n"), "line 1, column 1"),
        (table("{x};{y};{z}", below="1,5;2.5;3.5\n"), "line 8, column 1.*decimal mark"),
        (
            table("{x},{y},{z}").replace(".", ",").join(["x,y,z\n", ""]),
            "quote numbers that have decimal commas",
        ),
        (table("{i} {x} {y}"), "may be an id or x"),
        (table("{x} {y} oak {z}"), "text stands between"),
        (table("{x} {y} {z}", below="Second scan\n1.5 2.5 3.5\n"), "line 8"),
        (table("{x} {y} {z}").encode("utf-16"), "not UTF-8"),
        ("x,y,z\n", "no row holds two or more numbers"),
        ("1 " * 100_000, "a line has more than"),
    ],
    ids=range(11),
)
def test_doubtful_tables_are_refused_with_the_cause(content, message, tmp_path):
    with pytest.raises(sc.InputError, match=f"a.txt: .*{message}"):
        read(tmp_path, content)


def test_a_pts_file_that_is_cut_short_is_refused(tmp_path):
    with pytest.raises(sc.InputError, match="ends after 7 of the 900 points"):
        read(tmp_path, table("{x} {y} {z}", "900\n"), "a.pts")


def test_several_scans_in_a_pts_file(tmp_path):
    cloud = read(tmp_path, 2 * table("{x} {y} {z} -100 1 2 3", "7\n"), "a.pts")
    assert len(cloud) == 14 and list(cloud.attributes) == ["intensity", "red", "green", "blue"]


def test_a_bad_row_far_down_is_found_by_its_line(tmp_path):
    with pytest.raises(sc.InputError, match="line 40001, column 3"):
        read(tmp_path, "1.5 2.5 3.5\n" * 40_000 + "1.5 2.5 ?\n")


def test_missing_values_keep_their_rows(tmp_path):
    cloud = read(tmp_path, "x,y,z\nnan,nan,nan\n1.5,,2\n1,2,3.5\n4,NA,5\n")
    assert np.isnan(cloud.points).sum(axis=1).tolist() == [3, 1, 0, 1]


def test_two_columns_are_a_plan(tmp_path):
    assert read(tmp_path, table("{x},{y}")).points.shape == (7, 2)
    assert read(tmp_path, table("{i},{x},{y},0.5", "id,x,y,intensity\n")).points.shape == (7, 2)


def test_ids_and_long_integers_keep_their_digits(tmp_path):
    cloud = read(tmp_path, table("00{i},{x},{y},{z},170000000000000000{i}", "id,x,y,z,time\n"))
    sc.write(tmp_path / "b.txt", cloud)
    cells = (tmp_path / "b.txt").read_text().splitlines()[1].split(",")
    assert (cells[0], cells[-1]) == ("001", "1700000000000000001")


def test_unnamed_normals_turn(tmp_path):
    turn = sc.Linear.from_parts(np.array([[0, 0, 1.0], [1, 0, 0], [0, 1, 0]]), np.zeros(3))
    sc.write(tmp_path / "b.xyz", turn(read(tmp_path, table("{x} {y} {z} 0 0 1"), "a.xyz")))
    np.testing.assert_allclose(np.loadtxt(tmp_path / "b.xyz")[:, 3:], [[1, 0, 0]] * 7, atol=1e-15)


def test_labels_stay_text_in_a_spreadsheet(tmp_path):
    labels = np.array(["=1+1", "@a", "-b", 'say "hi", twice', "# 4", "", "'=c"], object)
    sc.write(tmp_path / "b.csv", sc.Cloud(POINTS, {"=name": labels}))
    with (tmp_path / "b.csv").open(newline="") as stream:
        assert not [row for row in csv.reader(stream) if row[3].startswith(("=", "@", "-", "+"))]
    np.testing.assert_array_equal(sc.read(tmp_path / "b.csv").attributes["=name"], labels)


def test_labels_that_spell_axes_make_no_row_a_header(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,z,from,to\n1.5,2,3,E,N\n4.5,5,6,7,8\n")
    assert sc.read(tmp_path / "a.csv").points.tolist() == [[1.5, 2, 3], [4.5, 5, 6]]
