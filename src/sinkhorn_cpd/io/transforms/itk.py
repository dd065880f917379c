"""ITK's and 3D Slicer's .tfm. It holds the transform that resamples: from target to source, in LPS."""

import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ...cloud import Array, as_array
from ...errors import InputError
from .exchange import checked, homogeneous, inverted, numbers, spatial

MARK = "#Insight Transform File"
_AFFINE = ("Affine", "MatrixOffset")
_KIND = re.compile(r"(\w+?)(?:[23]D)?(?:Transform)?(?:Base)?_(?:double|float)_([23])(?:_\2)?")


def _rotation(kind: str, *arguments: Any) -> Array:
    from scipy.spatial.transform import Rotation

    return getattr(Rotation, f"from_{kind}")(*arguments).as_matrix()


def _versor(part: Array) -> Array:
    return _rotation("quat", [*part, np.sqrt(max(1 - part @ part, 0))])


def _planar(angle: float) -> Array:
    return _rotation("euler", "z", angle)[:2, :2]


def _euler(angles: Array, zyx: bool) -> Array:
    return _rotation("euler", "ZYX", angles[::-1]) if zyx else _rotation("euler", "ZXY", angles[[2, 0, 1]])


# (kind, dimension) -> the number of Parameters, and from those and the FixedParameters, the linear part and
# the translation.
_Parts = Callable[[Array, Array], tuple[Array, Any]]
_LINEAR: dict[tuple[str, int], tuple[int, _Parts]] = {
    **{(kind, 2): (6, lambda p, _: (p[:4].reshape(2, 2), p[4:])) for kind in _AFFINE},
    **{(kind, 3): (12, lambda p, _: (p[:9].reshape(3, 3), p[9:])) for kind in (*_AFFINE, "Rigid")},
    **{("Translation", size): (size, lambda p, _: (np.eye(len(p)), p)) for size in (2, 3)},
    **{("Scale", size): (size, lambda p, _: (np.diag(p), 0)) for size in (2, 3)},
    **{(kind, 2): (3, lambda p, _: (_planar(p[0]), p[1:])) for kind in ("Euler", "Rigid")},
    ("Similarity", 2): (4, lambda p, _: (p[0] * _planar(p[1]), p[2:])),
    ("Euler", 3): (6, lambda p, fixed: (_euler(p[:3], bool(fixed[3:].any())), p[3:])),
    ("Versor", 3): (3, lambda p, _: (_versor(p), 0)),
    ("VersorRigid", 3): (6, lambda p, _: (_versor(p[:3]), p[3:])),
    ("Similarity", 3): (7, lambda p, _: (p[6] * _versor(p[:3]), p[3:6])),
}


def _mirrored(matrix: Array, ras: bool) -> Array:
    """Switch between RAS and LPS coordinates, which differ in the signs of x and y."""
    signs = np.ones(len(matrix))
    signs[:2] = -1 if ras else 1
    return matrix * np.outer(signs, signs)


def itk_text(matrix: Array, ras: bool) -> str:
    spatial(matrix)
    back = _mirrored(inverted(matrix), ras)
    size = len(back) - 1
    return (
        f"{MARK} V1.0\n#Transform 0\nTransform: AffineTransform_double_{size}_{size}\n"
        f"Parameters: {numbers([*back[:-1, :-1].ravel(), *back[:-1, -1]])}\n"
        f"FixedParameters: {numbers(np.zeros(size))}\n"
    )


def parse_itk(text: str, ras: bool) -> dict[str, Any]:
    """Return the record of the transform from source to target."""
    entries: list[dict[str, str]] = []
    for key, _, value in (line.strip().partition(":") for line in text.split("\n")):
        entries += [{}] * (key == "Transform")
        if entries:
            entries[-1][key] = value.strip()
    parts = [entry for entry in entries if not entry["Transform"].startswith("CompositeTransform")]
    if not parts or len(parts) == len(entries) > 1:
        raise InputError(f"expected one transform or a CompositeTransform, but found {len(parts)}")
    # A composite applies its last part first, so its inverse begins with the first.
    steps = [_undone(part, ras) for part in parts]
    if all(step["kind"] == "linear" for step in steps) and len({len(step["matrix"]) for step in steps}) == 1:
        return {"kind": "linear", "matrix": reduce(np.matmul, [step["matrix"] for step in reversed(steps)])}
    return steps[0] if len(steps) == 1 else {"kind": "chain", "steps": steps}


def _undone(entry: dict[str, str], ras: bool) -> dict[str, Any]:
    found = _KIND.fullmatch(entry["Transform"])
    kind, size = (found[1], int(found[2])) if found else ("", 0)
    if kind != "DisplacementField" and (kind, size) not in _LINEAR:
        known = ", ".join(dict.fromkeys(name for name, _ in _LINEAR))
        raise InputError(f"expected {known} or DisplacementField, but found {entry['Transform'][:100]}")
    values, fixed = (as_array(entry.get(key, "").split(), key) for key in ("Parameters", "FixedParameters"))
    if not ((np.abs(values) < 1e100).all() and (np.abs(fixed) < 1e100).all()):
        raise InputError("a number is not finite, or far too large")
    if kind == "DisplacementField":
        return {"kind": "inverse", "warp": _field(values, fixed, size, ras)}
    count, parts = _LINEAR[kind, size]
    centred = size * (kind != "Translation")
    if len(values) != count or len(fixed) not in (centred, centred + ((kind, size) == ("Euler", 3))):
        raise InputError(f"{entry['Transform']} has {count} Parameters and {centred} FixedParameters")
    centre = fixed[:size] if centred else np.zeros(size)
    with np.errstate(all="ignore"):
        linear, translation = parts(values, fixed)
        back = checked(homogeneous(linear, translation + centre - linear @ centre))
    return {"kind": "linear", "matrix": _mirrored(inverted(back), ras)}


def _field(values: Array, fixed: Array, size: int, ras: bool) -> dict[str, Any]:
    """The FixedParameters are the grid's sizes, origin, spacings and axes; x runs fastest in the values."""
    counts, origin, spacings, axes = np.split(fixed, [size, 2 * size, 3 * size])
    if (
        len(axes) != size**2
        or (counts < 2).any()
        or (counts % 1).any()
        or counts.prod() * size != len(values)
    ):
        raise InputError("the Parameters of the displacement field do not fill the grid that it states")
    signs = np.where(np.arange(size) < 2, -1.0 if ras else 1.0, 1.0)
    nodes = checked(homogeneous(signs[:, None] * axes.reshape(size, size) * spacings, signs * origin))
    vectors = values.reshape(*counts[::-1].astype(int), size) * signs
    return {
        "kind": "displacement field",
        "frame": {"kind": "linear", "matrix": inverted(nodes)},
        "vectors": vectors,
    }
