"""Feed the parsers damaged files. The tests do a short seeded run; for a long, guided one, install atheris:

python tests/fuzzing.py ply -max_total_time=600
"""

import contextlib
import importlib
import io
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np

import sinkhorn_cpd as sc

PLY_HEADER = (
    "ply\nformat {} 1.0\ncomment a\nelement vertex 4\nproperty float x\nproperty float y\nproperty float z\n"
    "property uchar red\nelement face 2\nproperty list uchar int vertex_indices\n"
    "property short mark\nend_header\n"
)
MATRIX = "0.6 -0.8 0 1.5\n0.8 0.6 0 -2\n0 0 1 3e2\n0 0 0 1\n"


def binary_ply(order, name):
    vertices = np.array([(0, 0, 0, 1), (1, 0, 0, 2), (1, 1, 0, 3), (0, 1, 1, 4)], f"{order}f4," * 3 + "u1")
    faces = [bytes([n]) + np.arange(n, dtype=f"{order}i4").tobytes() + b"\1\1" for n in (3, 4)]
    return PLY_HEADER.format(name).encode() + vertices.tobytes() + b"".join(faces)


def npy():
    np.save(stream := io.BytesIO(), np.eye(4))
    return stream.getvalue()


# parser -> (ending, valid file)
SEEDS = {
    "ply": [
        (
            ".ply",
            PLY_HEADER.format("ascii") + "0 0 0 1\n1 0 0 2\n1 1 0 3\n0 1 .5 4\n3 0 1 2 7\n4 0 1 2 3 8\n",
        ),
        (".ply", binary_ply("<", "binary_little_endian")),
        (".ply", binary_ply(">", "binary_big_endian")),
    ],
    "text": [
        (
            ".csv",
            'Survey 3\nid,Easting (m),y,Z,note\n007,1.5,2.25,3,"a, ""b"""\n8,4.5,-5e1,nan,=c\n\n9,1,2,3,\n',
        ),
        (".csv", "x;y;z;n\r\n1,5;2.000,25;3;1\r\n4;5,5;6,5;2\r\n# end\r\n"),
        (".pts", "2\n1.5 2.5 3.5 -100 1 2 3\n4.5 5.5 6.5 20 4 5 6\n1\n7.5 8 9 0 7 8 9\n"),
        (".xyz", "//X Y Z Nx Ny Nz\n1.5\t2.5  3.5 0 0 1\n4.5 5.5 6.5 0 1 0\n"),
        (".txt", "1 1.5 2.5 3.5 oak tree\n2 4.5 5.5 6.5 elm\n3 7.5 8.5 9.5 ash\n"),
        (".fcsv", "# CoordinateSystem = 0\n# columns = id,x,y,z,label\n1,1.5,2,3,a\n2,4,5,6.5,b\n"),
        (
            ".ptx",
            "1\n2\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n"
            "1 2 3 1\n1 2 3 .5 1 2 3\n0 0 0 .5\n",
        ),
    ],
    "mesh": [
        (
            ".obj",
            "# a\nv 0 0 0\nv 1 0 0\nv 1 1 0\nv .8 .2 0\nvt 0 0\nvn 0 0 1\nf 1/1/1 2//1 -2/1 4\nf 1 2 3\n",
        ),
        (".off", "COFF\n3 1 0\n0 0 0 1 2 3 4\n1 0 0 1 2 3 4 # b\n0 1 0 1 2 3 4\n3 0 1 2 255 0 0\n"),
        (
            ".stl",
            "solid a\nfacet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\n"
            "endloop\nendfacet\nendsolid a\n",
        ),
        (".stl", bytes(80) + b"\1\0\0\0" + np.arange(12, dtype="<f4").tobytes() + bytes(2)),
        (
            ".pcd",
            "VERSION .7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\nWIDTH 2\nHEIGHT 1\n"
            "POINTS 2\nDATA ascii\n1 2 3 255\n4 5 6 65280\n",
        ),
    ],
    "transform": [
        (".txt", MATRIX),
        (".txt", "array([[0., -1., 5.],\n [1., 0., 2.],\n [0., 0., 1.]])"),
        (".npy", npy()),
        (
            ".mlp",
            f"<MeshLabProject><MLMesh><MLMatrix44>{MATRIX}</MLMatrix44></MLMesh></MeshLabProject>",
        ),
        (
            ".tfm",
            "#Insight Transform File V1.0\nTransform: CompositeTransform_double_2_2\n"
            "Transform: Similarity2DTransform_double_2_2\nParameters: 2 1 5 6\nFixedParameters: 1 2\n"
            "Transform: DisplacementFieldTransform_double_2_2\nParameters: 0 1 1 0 .5 0 0 0\n"
            "FixedParameters: 2 2 0 0 9 9 1 0 0 1\n",
        ),
        (".aln", f"2\na.ply\n#\n{MATRIX}b.ply\n#\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n0\n"),
        (
            ".json",
            f'[{{"type": "filters.transformation", "invert": true, "matrix": "{" ".join(MATRIX.split())}"}}]',
        ),
        (
            ".tfm",
            "#Insight Transform File V1.0\nTransform: AffineTransform_double_2_2\nParameters: 0 1 -1 0 5 6\n"
            "FixedParameters: 1 2\n",
        ),
        *(
            (".json", path.read_text())
            for path in sorted(Path(__file__).parent.glob("data/transforms/*.json"))
        ),
    ],
}
SEEDS = {
    parser: [(ending, seed.encode() if isinstance(seed, str) else seed) for ending, seed in seeds]
    for parser, seeds in SEEDS.items()
}
WORDS = [
    *(bytes([byte]) for byte in b'\0\n\r\t ",;#-/\\0\xff[{'),
    *b"nan inf -1 1e999 1e-320 1e308 4294967295 99999999999999999999".split(),
    *b"null [] list double int64 \xd9\xa3".split(),
]


def check(parser, path):
    """A file is refused by name, or else is sound and survives being written. Return whether it was read."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", sc.LossWarning)
        warnings.filterwarnings("ignore", "Reading `.npy`")  # NumPy's own advice on old headers
        try:
            found = sc.load_transform(path) if parser == "transform" else sc.read(path)
        except sc.InputError as error:
            assert path.name in str(error)
            return False
        copy = path.with_name("copy" + path.suffix.replace(".ptx", ".ply"))
        copy.unlink(missing_ok=True)
        if parser == "transform":
            found.save(copy, "scpd")
            origin = np.zeros(found.dimension)
            np.testing.assert_array_equal(sc.load_transform(copy)(origin), found(origin))
            return True
        assert found.points.ndim == 2 and found.points.dtype == np.float64
        assert all(len(values) == len(found) for values in found.attributes.values())
        sc.write(copy, found)
        if parser == "text" and found.points.shape[1] == 2:  # an attribute may pass for z
            return True
        if parser == "text":  # a damaged table's layout is a guess; a fresh header settles it
            sc.write(copy := copy.with_suffix(".tsv"), found)
        np.testing.assert_array_equal(sc.read(copy).points[:, : found.points.shape[1]], found.points)
        return True


def mutated(seed, rng):
    data = bytearray(seed)
    for _ in range(rng.integers(1, 4)):
        at, other = rng.integers(len(data) + 1, size=2)
        choices = [WORDS[rng.integers(len(WORDS))], b"", rng.bytes(1), data[other : other + 30]]
        data[at : at + rng.choice([0, 1, 1, 4, 30])] = choices[rng.integers(4)]
    return bytes(data)


def main(parser, *options):
    import atheris

    importlib.import_module("sinkhorn_cpd.kernels.radial")  # Numba cannot compile instrumented code

    with (
        atheris.instrument_imports(["sinkhorn_cpd"]),
        tempfile.TemporaryDirectory() as name,
    ):
        corpus = Path(name, "corpus")
        corpus.mkdir()
        for index, (ending, seed) in enumerate(SEEDS[parser]):
            (corpus / str(index)).write_bytes(bytes([index]) + seed)
            with contextlib.suppress(sc.InputError):
                Path(name, "warm" + ending).write_bytes(seed)
                check(parser, Path(name, "warm" + ending))
        words = Path(name, "words")
        words.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in WORDS))

        findings = set()

        def one(data):
            path = Path(name, "input" + SEEDS[parser][(data or b"\0")[0] % len(SEEDS[parser])][0])
            path.unlink(missing_ok=True)
            path.write_bytes(data[1:])
            try:
                check(parser, path)
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                if (kind := (type(error).__name__, place.name, place.lineno)) not in findings:
                    findings.add(kind)
                    print("FINDING", kind, repr(str(error)[:200]), path.suffix, data[1:], flush=True)

        atheris.Setup([sys.argv[0], str(corpus), f"-dict={words}", "-timeout=30", *options], one)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
