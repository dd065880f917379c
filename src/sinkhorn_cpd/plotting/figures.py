"""Plotly figures, as plain dictionaries. No text from a user's file goes into them: Plotly reads markup."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..cloud import Array
from ..transforms import Transform
from . import colours

if TYPE_CHECKING:
    from ..deviation import Deviation

SHOWN = 30_000  # points of each cloud in a view: enough for the shape, and still quick to turn
SOURCE, TARGET = "#e8710a", "#1a66c2"
_STABLE = "#d5d8dc"
_HOVER = {"hoverinfo": None, "hovertemplate": "%{marker.color:.4g}<extra></extra>"}
_PIXELS = 160_000  # of a plan view
_STEEP = 0.3  # ground whose depth is less than this share of its height is a cliff
LAYOUT = {"template": "plotly_white", "margin": {"l": 0, "r": 0, "t": 28, "b": 0}, "height": 480}
_CHART = LAYOUT | {"margin": {"l": 60, "r": 15, "t": 28, "b": 45}, "height": 300, "showlegend": False}


def sample_rows(points: Array, count: int = SHOWN) -> Array:
    """Return up to `count` finite rows, drawn at random but always the same."""
    rows = np.flatnonzero(np.isfinite(points).all(axis=1))
    return (
        rows if len(rows) <= count else np.sort(np.random.default_rng(0).choice(rows, count, replace=False))
    )


def plot(source: Array, target: Array, transform: Transform) -> Any:
    """Return a figure of both clouds before and after, side by side."""
    source, target = source[sample_rows(source)], target[sample_rows(target)]
    traces, layout = [], LAYOUT | {"legend": {"orientation": "h", "itemsizing": "constant"}}
    titles = []
    for panel, (title, moved) in enumerate((("Before", source), ("After", transform(source)))):
        view = View([target, moved], panel, [panel / 2 + 0.02, panel / 2 + 0.48])
        for name, points, colour in (("target", target, TARGET), ("source", moved, SOURCE)):
            style = {"name": name, "legendgroup": name, "showlegend": panel == 0}
            traces.append(view.trace(points, {"color": colour}) | style)
        layout |= view.layout
        place = {"x": panel / 2 + 0.25, "y": 1, "xref": "paper", "yref": "paper", "xanchor": "center"}
        titles.append(place | {"text": title, "showarrow": False, "yanchor": "bottom", "font": {"size": 15}})
    return figure(traces, layout | {"annotations": titles})


def scans(clouds: dict[str, tuple[Array, str]]) -> Any:
    """Return a figure of clouds in one frame: for each label, the points and their colour."""
    view = View([points for points, _ in clouds.values()], 0, [0, 1])
    traces = [
        view.trace(points, {}) | {"name": label, "marker": {"color": colour, "size": 1.5}}
        for label, (points, colour) in clouds.items()
    ]
    return figure(traces, LAYOUT | view.layout | {"legend": {"itemsizing": "constant"}})


def deviation_map(points: Array, deviation: "Deviation") -> Any:
    rows = sample_rows(np.where(np.isfinite(deviation.distances)[:, None], points, np.nan), 2 * SHOWN)
    view = View([points[rows]], 0, [0, 1])
    marker = _scale(deviation) | {"color": deviation.distances[rows].astype(np.float32)}
    return figure([view.trace(points[rows], marker) | _HOVER], LAYOUT | view.layout)


def plan_view(points: Array, deviation: "Deviation") -> Any:
    """Return M3C2's change from above, as a raster in which stable ground is grey."""
    assert deviation.significant is not None
    rows = np.isfinite(deviation.distances)
    points, found, significant = points[rows], deviation.distances[rows], deviation.significant[rows]
    # A cliff is shown from the front instead: along the axis in which the ground has hardly any extent.
    spreads = points.std(axis=0) * (1, 1, _STEEP)
    kept = [axis for axis in range(3) if axis != 2 - spreads[::-1].argmin()]
    points = points[:, kept]
    low, size = points.min(axis=0), np.ptp(points, axis=0)
    cell = max(np.sqrt(size.prod() / min(len(points) / 6, _PIXELS)), size.max() / 1000) or 1.0
    cells = ((points - low) / cell).astype(int)
    shape = tuple(cells.max(axis=0)[::-1] + 1)
    index = np.ravel_multi_index(tuple(cells.T[::-1]), shape)
    counts, moved, sums = (
        np.bincount(index, weights, math.prod(shape)).reshape(shape) for weights in (None, significant, found)
    )
    changed = 2 * moved > counts
    place = {"type": "heatmap", "x0": low[0] + cell / 2, "y0": low[1] + cell / 2, "dx": cell, "dy": cell}
    grey = {"colorscale": [[0, _STABLE], [1, _STABLE]], "showscale": False, "hoverinfo": "skip"}
    scale = colours.smooth(_reach(deviation), True)
    scale |= {"zmin": scale.pop("cmin"), "zmax": scale.pop("cmax"), "colorscale": colours.CHANGE}
    change = np.where(changed, sums / counts.clip(1), np.nan).astype(np.float32)
    traces = [
        place | grey | {"z": np.where(counts > 0, 0, np.nan).astype(np.float32)},
        place | scale | {"z": change, "hovertemplate": "%{z:.4g}<extra></extra>", "hoverongaps": False},
    ]
    x, y = (
        _axis("xyz"[axis])
        | {"tickformat": ".10~g", "showgrid": False, "zeroline": False, "constrain": "domain"}
        for axis in kept
    )
    return figure(
        traces, _CHART | {"height": 520, "xaxis": x, "yaxis": y | {"scaleanchor": "x", "automargin": True}}
    )


def histogram(deviation: "Deviation") -> Any:
    return bars(deviation.distances[np.isfinite(deviation.distances)], _scale(deviation), "deviation")


def bars(values: Array, scale: dict[str, Any], title: str) -> Any:
    """Return a histogram in the colours of a map. Counts are logarithmic, so that a small defect shows."""
    span = scale["cmin"], scale["cmax"]
    counts, edges = np.histogram(values.clip(*span), 64, span)
    middles = (edges[1:] + edges[:-1]) / 2
    trace = {
        "type": "bar",
        "x": middles,
        "y": counts,
        "marker": scale | {"color": middles, "showscale": False},
    }
    axes = {
        "xaxis": _axis(f"{title} (the outermost bars include all beyond)"),
        "yaxis": _axis("points") | {"type": "log", "dtick": 1, "tickformat": ",", "automargin": True},
    }
    return figure([trace], _CHART | axes | {"bargap": 0.05})


def convergence(history: Sequence[float]) -> Any:
    steps = {"type": "scatter", "x": np.arange(len(history)) + 1, "y": history, "line": {"color": TARGET}}
    scale = {"type": "log", "dtick": 1} if max(history) > 30 * min(history) else {"rangemode": "tozero"}
    whole = {"dtick": len(history) // 12 + 1}
    return figure(
        [steps],
        _CHART
        | {"xaxis": _axis("iteration") | whole, "yaxis": _axis("usual distance of the matches") | scale},
    )


def _scale(deviation: "Deviation") -> dict[str, Any]:
    if deviation.tolerance and not deviation.scales:
        return colours.banded(deviation.tolerance, deviation.signed)
    return colours.smooth(_reach(deviation), deviation.signed)


def _reach(deviation: "Deviation") -> float:
    """Return the end of a colour scale that stray points do not stretch."""
    return deviation.percentiles[99] or deviation.maximum or 1.0


def _axis(title: str) -> dict[str, Any]:
    return {"title": {"text": title}, "exponentformat": "e"}


def figure(traces: list[dict[str, Any]], layout: dict[str, Any]) -> Any:
    from plotly.graph_objects import Figure

    return Figure(traces, layout)


class View:
    """One panel at true proportions. Far-off coordinates are shifted, since the browser draws in float32."""

    def __init__(self, clouds: list[Array], panel: int, domain: list[float]) -> None:
        # A few stray points should not shrink the rest to a dot.
        spans = [np.percentile(points[:, :3], [0.2, 99.8], axis=0) for points in clouds]
        low, high = np.min(spans, axis=(0, 1)), np.max(spans, axis=(0, 1))
        extent = (high - low).max() or 1.0
        low, high = low - extent / 20, high + extent / 20
        digit = 10 ** np.ceil(np.log10(extent))
        self.origin = np.where(np.abs(low) > 100 * extent, np.round(low / digit) * digit, 0)
        self.suffix = "2" * panel
        axes: dict[str, Any] = {
            f"{name}axis": _axis(f"{name} {'−' if shift > 0 else '+'} {abs(shift):.12g}" if shift else name)
            | {"range": [start - shift, end - shift], "nticks": 5}
            for name, shift, start, end in zip("xyz", self.origin, low, high, strict=False)
        }
        if len(axes) == 2:
            self.layout = {
                f"xaxis{self.suffix}": axes["xaxis"] | {"domain": domain, "anchor": f"y{self.suffix}"},
                f"yaxis{self.suffix}": axes["yaxis"]
                | {"scaleanchor": f"x{self.suffix}", "anchor": f"x{self.suffix}"},
            }
        else:
            shape = dict(zip("xyz", 1.75 * (high - low) / np.linalg.norm(high - low), strict=True))
            camera = {"eye": {"x": 1.15, "y": -1.85, "z": 1.4}, "center": {"z": -0.1}}
            scene = {"aspectmode": "manual", "aspectratio": shape, "camera": camera, "domain": {"x": domain}}
            self.layout = {f"scene{self.suffix}": axes | scene}

    def trace(self, points: Array, marker: dict[str, Any]) -> dict[str, Any]:
        columns = dict(zip("xyz", (points[:, :3] - self.origin).astype(np.float32).T, strict=False))
        size = float(np.clip(250 / np.sqrt(len(points)), 1.5, 6))
        common = columns | {"mode": "markers", "marker": marker | {"size": size}, "hoverinfo": "skip"}
        if len(columns) == 3:
            return common | {"type": "scatter3d", "scene": f"scene{self.suffix}"}
        return common | {"type": "scattergl", "xaxis": f"x{self.suffix}", "yaxis": f"y{self.suffix}"}
