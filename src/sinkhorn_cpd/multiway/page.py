"""The report of many scans. Figures show the scans' numbers; only the tables, which escape, name them."""

from typing import Any

import numpy as np

from ..cloud import Array
from ..io import PathLike
from ..plotting import figures
from ..report.page import surface, write_page
from ..transforms import Linear
from .joining import cloud_of
from .placement import Link, Placement

_SHOWN = 120_000  # points of all scans together
_LISTED = 2000  # links in the table
_LINES = {
    "kept": {"color": "#1e8e3e", "width": 1.5},
    "dropped as false": {"color": "#c5221f", "width": 1.5, "dash": "dash"},
    "unused": {"color": "#e3a008", "width": 1, "dash": "dot"},
    "no fit": {"color": "#b8c0c9", "width": 0.7},
}


def fate(link: Link) -> str:
    if link.kept:
        return "kept"
    return {"good": "dropped as false", "ambiguous": "unused", "failed": "no fit"}[link.verdict]


def summary_lines(result: Placement) -> dict[str, str]:
    count, fates = len(result.poses), [fate(link) for link in result.links]
    placed = {scan: pose for scan, pose in enumerate(result.poses) if pose is not None}
    tally = "".join(f", {fates.count(name):,} {name}" for name in _LINES if name in fates)
    lines = {
        "Placed": f"{len(placed):,} of {count:,} scans",
        "Pairs": f"{len(fates):,} of {count * (count - 1) // 2:,} tried{tally}",
    }
    if kept := [link for link in result.links if link.kept and result.poses[link.source] is not None]:
        fixed = (scan for scan, pose in placed.items() if np.array_equal(pose, np.eye(len(pose))))
        lines["Frame"] = next((result.names[scan] for scan in fixed), "that of the starting poses")
        lines["RMSE"] = f"{np.median([link.rmse for link in kept]):.3g} in the median link"
        lines["Misfit"] = f"{max(link.misfit for link in kept):.3g} in the worst link"
    return lines


def write_report(path: PathLike, result: Placement) -> None:
    from plotly.colors import qualitative

    placed = {scan: pose for scan, pose in enumerate(result.poses) if pose is not None}
    clouds = {}
    for scan, pose in placed.items():
        points = surface(cloud_of(result.scans[scan]))
        clouds[scan] = Linear(pose)(points[figures.sample_rows(points, max(_SHOWN // len(placed), 20))])
    colours = [qualitative.Dark24[scan % 24] for scan in range(len(result.poses))]
    plots = {"graph": _graph(result, _layout(len(colours), clouds), colours)}
    if clouds:
        plots["view"] = figures.scans({str(s): (points, colours[s]) for s, points in clouds.items()})
    degrees = np.bincount(
        [scan for link in result.links if link.kept for scan in (link.source, link.target)],
        minlength=len(colours),
    )
    order = list(_LINES)
    links = sorted(
        ((fate(link), link) for link in result.links if link.verdict != "failed"),
        key=lambda row: (row[0] == "kept", order.index(row[0]), -np.nan_to_num(row[1].misfit)),
    )
    content = {"result": result, "lines": summary_lines(result), "degrees": degrees, "colours": colours}
    write_page(path, "many.html", plots, content | {"links": links[:_LISTED], "unlisted": links[_LISTED:]})


def _layout(count: int, clouds: dict[int, Array]) -> Array:
    """Put placed scans where their centres are, seen along their thinnest axis, and the others in a row."""
    places = np.zeros((count, 2))
    if clouds:
        centres = np.array([np.median(points, axis=0) for points in clouds.values()])
        centres -= centres.mean(axis=0)
        flat = centres @ np.linalg.eigh(centres.T @ centres)[1][:, :-3:-1]
        places[list(clouds)] = flat / (abs(flat).max() or 1.0)
    others = [scan for scan in range(count) if scan not in clouds]
    if clouds:
        places[others, 0], places[others, 1] = np.linspace(-1, 1, len(others)), places[:, 1].min() - 0.3
    else:
        angles = 2 * np.pi * np.arange(count) / count
        places = np.column_stack([np.cos(angles), np.sin(angles)])
    return places


def _graph(result: Placement, places: Array, colours: list[str]) -> Any:
    traces = []
    for name, style in reversed(_LINES.items()):
        if ends := [(link.source, link.target) for link in result.links if fate(link) == name]:
            x, y = np.insert(places[np.array(ends)], 2, np.nan, axis=1).reshape(-1, 2).T
            shown = True if name != "no fit" or not result.groups else "legendonly"
            line = {"mode": "lines", "line": style, "name": name, "hoverinfo": "skip", "visible": shown}
            traces.append({"type": "scatter", "x": x, "y": y} | line)
    symbols = ["x" if pose is None else "circle" for pose in result.poses]
    traces.append(
        {"type": "scatter", "x": places[:, 0], "y": places[:, 1], "showlegend": False, "hoverinfo": "text"}
        | {"text": [str(scan) for scan in range(len(places))], "textposition": "top center"}
        | {"mode": "markers+text" if len(places) <= 100 else "markers"}
        | {"marker": {"size": 11 if len(places) <= 100 else 6, "color": colours, "symbol": symbols}}
    )
    hidden = {"visible": False}
    layout = {"xaxis": hidden, "yaxis": hidden | {"scaleanchor": "x"}, "legend": {"orientation": "h"}}
    return figures.figure(traces, figures.LAYOUT | layout)
