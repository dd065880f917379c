import pytest

from sinkhorn_cpd import InputError
from sinkhorn_cpd.batch import Pair, pairs_in_folder, read_pairs


@pytest.mark.parametrize(
    "text",
    [
        "source,target\na 1.ply,b.ply\nc.las,d.las\n",
        "a 1.ply,b.ply\nc.las,d.las",
        "Pairs of March\n\na 1.ply;b.ply\n;\nc.las;d.las",
        "\ufeffTarget ; Note; SOURCE\r\nb.ply ; 1,5; a 1.ply\r\n;;\r\n\r\nd.las;;c.las\r\n",
        "My pairs,,\n,,\n,Source file,Target file\n,a 1.ply,b.ply\n,c.las,d.las\n",
        'sep=\t\nmoving\tfixed\n"a 1.ply"\tb.ply\n# x.ply\ty.ply\nmoving\tfixed\nc.las\td.las\n',
        '# source target\n"a 1.ply"   b.ply\nc.las d.las\n',
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    (tmp_path / "pairs.csv").write_bytes(text.encode())
    expected = [Pair(tmp_path / "a 1.ply", tmp_path / "b.ply"), Pair(tmp_path / "c.las", tmp_path / "d.las")]
    assert read_pairs(tmp_path / "pairs.csv") == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "needs a header"),
        (b"model,scan\na.ply,b.ply\n", "needs a header"),
        (b"a.ply,b.ply,c.ply\n", "needs a header"),
        (b"source,target\n", "no pair"),
        (b"source,target\na.ply,b.ply,pairs.csv\n", "no heading"),
        (b"a.ply,b.ply,\nc.ply,d.ply,pairs.csv\n", "no heading"),
        (b"source,target,reference\na.ply,b.ply,c.ply\n", "two columns"),
        ("source,target\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, content, cause):
    (tmp_path / "pairs.csv").write_bytes(content)
    with pytest.raises(InputError, match=rf"pairs\.csv: .*{cause}"):
        read_pairs(tmp_path / "pairs.csv")


def test_marks_and_backslashes_give_way_to_the_file_that_exists(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("in/a.ply", "=b.ply"):
        (tmp_path / name).touch()
    (tmp_path / "pairs.csv").write_text("source,target,init\nin\\a.ply,'=b.ply,m.txt\n#1.ply\n")
    assert read_pairs(tmp_path / "pairs.csv") == [
        Pair(tmp_path / "in/a.ply", tmp_path / "=b.ply", tmp_path / "m.txt"),
        Pair(tmp_path / "#1.ply", None),
    ]


def test_a_folder_is_listed_in_natural_order_without_its_template(tmp_path):
    for name in ("s10.ply", "s2.PLY", "t.ply", "notes.md", ".hidden.ply"):
        (tmp_path / name).touch()
    pairs = pairs_in_folder(tmp_path / "t.ply", tmp_path, move_template=True)
    assert [(pair.source.name, pair.target.name) for pair in pairs] == [
        ("t.ply", "s2.PLY"),
        ("t.ply", "s10.ply"),
    ]
