"""Plotly figures, as plain dictionaries. No text from a user's file goes into them: Plotly reads markup."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..cloud import Array
from ..transforms import Transform

if TYPE_CHECKING:
    from ..deviation import Deviation

SHOWN = 30_000  # points of each cloud in a view: enough for the shape, and still quick to turn
_SOURCE, _TARGET = "#e8710a", "#1a66c2"
_SIGNED = [[0, "#2166ac"], [0.3, "#7fb6d9"], [0.5, "#cfd4cf"], [0.7, "#f0956f"], [1, "#b2182b"]]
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
        view = _View([target, moved], panel, [panel / 2 + 0.02, panel / 2 + 0.48])
        for name, points, colour in (("target", target, _TARGET), ("source", moved, _SOURCE)):
            style = {"name": name, "legendgroup": name, "showlegend": panel == 0}
            traces.append(view.trace(points, {"color": colour}) | style)
        layout |= view.layout
        place = {"x": panel / 2 + 0.25, "y": 1, "xref": "paper", "yref": "paper", "xanchor": "center"}
        titles.append(place | {"text": title, "showarrow": False, "yanchor": "bottom", "font": {"size": 15}})
    return figure(traces, layout | {"annotations": titles})


def scans(clouds: dict[str, tuple[Array, str]]) -> Any:
    """Return a figure of clouds in one frame: for each label, the points and their colour."""
    view = _View([points for points, _ in clouds.values()], 0, [0, 1])
    traces = [
        view.trace(points, {}) | {"name": label, "marker": {"color": colour, "size": 1.5}}
        for label, (points, colour) in clouds.items()
    ]
    return figure(traces, LAYOUT | view.layout | {"legend": {"itemsizing": "constant"}})


def deviation_map(points: Array, deviation: "Deviation") -> Any:
    rows = sample_rows(points, 2 * SHOWN)
    view, reach = _View([points[rows]], 0, [0, 1]), _reach(deviation)
    marker = {
        "color": deviation.distances[rows].astype(np.float32),
        "colorscale": _SIGNED if deviation.signed else "Viridis",
        "cmin": -reach * deviation.signed,
        "cmax": reach,
        "colorbar": {"thickness": 14, "len": 0.8, "exponentformat": "e"},
    }
    trace = view.trace(points[rows], marker) | {
        "hoverinfo": None,
        "hovertemplate": "%{marker.color:.4g}<extra></extra>",
    }
    return figure([trace], LAYOUT | view.layout)


def histogram(deviation: "Deviation") -> Any:
    reach = _reach(deviation)
    span = (-reach * deviation.signed, reach)
    counts, edges = np.histogram(deviation.distances[np.isfinite(deviation.distances)].clip(*span), 60, span)
    bars = {"type": "bar", "x": (edges[1:] + edges[:-1]) / 2, "y": counts, "marker": {"color": _TARGET}}
    limits = (
        []
        if deviation.tolerance is None
        else [deviation.tolerance, -deviation.tolerance][: 1 + deviation.signed]
    )
    line = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "line": {"color": _SOURCE, "dash": "dash"}}
    axes = {
        "xaxis": _axis("deviation (the outermost bars include all beyond)"),
        "yaxis": _axis("points") | {"tickformat": ","},
    }
    return figure(
        [bars], _CHART | axes | {"bargap": 0.05, "shapes": [line | {"x0": x, "x1": x} for x in limits]}
    )


def convergence(history: Sequence[float]) -> Any:
    steps = {"type": "scatter", "x": np.arange(len(history)) + 1, "y": history, "line": {"color": _TARGET}}
    scale = {"type": "log", "dtick": 1} if max(history) > 30 * min(history) else {"rangemode": "tozero"}
    whole = {"dtick": len(history) // 12 + 1}
    return figure(
        [steps],
        _CHART
        | {"xaxis": _axis("iteration") | whole, "yaxis": _axis("usual distance of the matches") | scale},
    )


def _reach(deviation: "Deviation") -> float:
    """Return the end of the colour scale: past the tolerance, but not stretched by stray points."""
    return max(deviation.percentiles[99], 1.2 * (deviation.tolerance or 0)) or deviation.maximum or 1.0


def _axis(title: str) -> dict[str, Any]:
    return {"title": {"text": title}, "exponentformat": "e"}


def figure(traces: list[dict[str, Any]], layout: dict[str, Any]) -> Any:
    from plotly.graph_objects import Figure

    return Figure(traces, layout)


class _View:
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
