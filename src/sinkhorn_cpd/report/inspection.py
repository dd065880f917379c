"""The page of one inspected scan."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..cloud import Array
from ..io import PathLike
from ..plotting import colours, figures
from .page import stamp, write_page

if TYPE_CHECKING:
    from ..inspection.design import Design
    from ..inspection.measuring import Measurement
    from ..inspection.results import Inspection

_TRIANGLES = 150_000  # of the painted model: about 4 MB of the page
_HEADLINES = {"pass": "Pass", "fail": "Fail", "doubt": "In doubt", "unaligned": "Not measured"}
_LIGHT = {"ambient": 0.6, "diffuse": 0.55, "specular": 0.05, "fresnel": 0, "facenormalsepsilon": 0}


def write_inspection(
    path: PathLike, inspection: "Inspection", shown: "Measurement | None", design: "Design", name: str
) -> None:
    """Write the result, the painted model, the worst places, and how the scan was aligned."""
    unit = f" {design.unit}" if design.unit else ""
    model, datums = (
        mesh and Path(mesh.mesh.metadata.get("path", "a mesh in memory")).name
        for mesh in (design, design.datums)
    )
    lines = {"Tolerance": f"± {design.tolerance:g}{unit}"}
    alignment = {
        "Verdict": "\n".join([str(inspection.verdict), *inspection.verdict_reasons]),
        "Fitted to": f"the datum faces in {datums}" if datums else "the whole model (best fit)",
    }
    plots = {}
    if shown:
        lines |= {
            "Deviation": f"{inspection.lowest:+.3g} to {inspection.highest:+.3g}{unit}".replace("-", "−"),
            "Within tolerance": f"{np.floor(1e4 * (inspection.within or 0)) / 100:.2f} % of the points",
            "Not scanned": f"{100 * (1 - (inspection.coverage or 0)):.0f} % of the model's area",
        }
        alignment |= {
            "Poses measured": f"{inspection.poses}",
            "Points": f"{inspection.measured:,} on the part; {inspection.left_out:,} left out",
            "RMS deviation": f"{inspection.rms:.3g}{unit}",
            "Noise of a point": f"{inspection.noise:.2g}{unit} (1 σ)",
        }
        plots = {
            "model": painted_model(shown, design),
            "histogram": figures.bars(
                shown.filtered, colours.banded(design.tolerance), f"deviation{unit and ','}{unit}"
            ),
        }
    lines["Unit"] = design.unit or "that of the model's file"
    lines["Inspected"] = stamp()
    content: dict[str, Any] = {
        "inspection": inspection,
        "headline": _HEADLINES[inspection.status],
        "unit": unit,
    }
    content["digits"] = design.digits
    write_page(
        path,
        "inspection.html",
        plots,
        content | {"names": (name, model), "lines": lines, "alignment": alignment},
    )


def painted_model(shown: "Measurement", design: "Design") -> Any:
    """Return the model, coloured where it was scanned, with the worst places numbered."""
    triangles = _even(design.walls.tree.shapes, max(shown.radius / 2, design.size / 400))
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-300)
    rows = shown.nearest(triangles.mean(axis=1), normals)
    view, scale = figures.View([design.samples, shown.points], 0, [0, 1]), colours.banded(design.tolerance)
    values = {"intensity": shown.filtered[rows[rows >= 0]].astype(np.float32), "intensitymode": "cell"}
    traces = [
        _mesh(triangles[rows >= 0] - view.origin) | scale | values,
        _mesh(triangles[rows < 0] - view.origin) | {"color": colours.GREY},
    ]
    # Material that stands far proud of the model has no face of its own to be painted on.
    proud = np.flatnonzero(shown.filtered > max(design.size / 200, design.tolerance))
    if len(proud := proud[figures.sample_rows(shown.points[proud])]):
        marker = scale | {"color": shown.filtered[proud].astype(np.float32), "showscale": False}
        dots = view.trace(shown.points[proud], marker)
        traces.append(dots | {"marker": marker | {"size": 2}})
    style = {
        "bgcolor": "white",
        "bordercolor": "#1d2733",
        "arrowhead": 0,
        "arrowwidth": 1,
        "ax": 18,
        "ay": -34,
    }
    labels = [
        dict(zip("xyz", place.position - view.origin, strict=True)) | style | {"text": f" {number} "}
        for number, place in enumerate(shown.inspection.places, 1)
    ]
    scene = view.layout["scene"] | {"annotations": labels, "camera": _camera(shown)}
    return figures.figure(traces, figures.LAYOUT | {"scene": scene, "height": 560, "showlegend": False})


def _camera(shown: "Measurement") -> dict[str, Any]:
    """Look at the scanned side and at the worst place, a little askew so that the shape shows."""
    worst = shown.normals[abs(shown.filtered).argmax()] * (shown.inspection.status != "pass")
    eye = shown.normals.mean(axis=0) + 0.6 * worst
    eye = eye / max(np.linalg.norm(eye), 1e-9) + (0.25, -0.5, 0.2)
    return {"eye": dict(zip("xyz", 1.9 * eye / np.linalg.norm(eye), strict=True)), "center": {"z": -0.1}}


def _mesh(triangles: Array) -> dict[str, Any]:
    corners = np.ascontiguousarray(triangles.reshape(-1, 3), np.float32)
    _, first, faces = np.unique(corners.view("V12").ravel(), return_index=True, return_inverse=True)
    faces = faces.reshape(-1, 3).astype(np.min_scalar_type(len(first)))
    columns = dict(zip("xyzijk", [*corners[first].T, *faces.T], strict=True))
    return columns | {"type": "mesh3d", "flatshading": True, "lighting": _LIGHT, "hoverinfo": "skip"}


def _even(triangles: Array, size: float) -> Array:
    """Return about as many triangles as a page can show: long edges halved, or close corners merged."""
    cell = size
    while len(triangles) > _TRIANGLES:
        _, group = np.unique(
            np.round(triangles.reshape(-1, 3) / cell).view("V24").ravel(), return_inverse=True
        )
        means = np.column_stack(
            [np.bincount(group, axis) / np.bincount(group) for axis in triangles.reshape(-1, 3).T]
        )
        faces = group.reshape(-1, 3)
        triangles, cell = means[faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]], 1.4 * cell
    while True:
        edges = np.linalg.norm(np.roll(triangles, -1, axis=1) - triangles, axis=2)
        longest = edges.max(axis=1)
        split = longest > max(size, longest.max() / 1.2)
        if not split.any() or len(triangles) + split.sum() > _TRIANGLES:
            return triangles
        turned = (edges[split].argmax(axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(triangles[split], turned[..., None], axis=1).transpose(1, 0, 2)
        middle = (a + b) / 2
        triangles = np.concatenate(
            [triangles[~split], np.stack([a, middle, c], 1), np.stack([middle, b, c], 1)]
        )
