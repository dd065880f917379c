"""A result as a notebook shows it: the verdict, its figures and a still picture, with no script."""

from html import escape

import numpy as np

from ..cloud import Array
from ..transforms import Transform
from .figures import SOURCE, TARGET, sample_rows

_SHOWN, _SIDE = 1500, 260  # points of each cloud, and pixels of each panel
_VERDICTS = {"good": "#1e7d34", "ambiguous": "#b26a00", "failed": "#c5221f"}
_CELL = "text-align:left;vertical-align:top;white-space:pre;font-family:monospace;padding:2px 12px 2px 0"


def summary_html(
    verdict: str,
    reasons: tuple[str, ...],
    lines: dict[str, str],
    transform: Transform,
    clouds: tuple[Array, Array] | None,
) -> str:
    head = f'<b style="color:{_VERDICTS[verdict]};font-size:1.3em">{verdict}</b>'
    head += "".join(f"<div>{escape(reason)}</div>" for reason in reasons)
    rows = "".join(
        f'<tr><th style="{_CELL}">{label}</th><td style="{_CELL}">{escape(text)}</td></tr>'
        for label, text in lines.items()
    )
    return f"<div>{head}<table>{rows}</table>{_pictures(*clouds, transform) if clouds else ''}</div>"


def _pictures(source: Array, target: Array, transform: Transform) -> str:
    """Show both clouds before and after, as seen onto the target's widest side."""
    source, target = source[sample_rows(source, _SHOWN)], target[sample_rows(target, _SHOWN)]
    axes = np.eye(2) if target.shape[1] == 2 else np.linalg.eigh(np.cov(target.T, bias=True))[1][:, :-3:-1]
    panels = ("Before", source), ("After", transform(source))
    return "".join(_panel(title, moved @ axes, target @ axes) for title, moved in panels)


def _panel(title: str, source: Array, target: Array) -> str:
    spans = [np.percentile(points, [0.2, 99.8], axis=0) for points in (source, target)]
    low, high = np.min(spans, axis=(0, 1)), np.max(spans, axis=(0, 1))
    scale, dots = 0.85 * _SIDE / ((high - low).max() or 1.0), ""
    for points, colour in (target, TARGET), (source, SOURCE):
        pixels = (_SIDE / 2 + (points - (low + high) / 2) * [scale, -scale]).clip(-9, _SIDE + 9)
        path = "".join(f"M{x:.0f} {y:.0f}h0" for x, y in pixels)
        dots += f'<path d="{path}" stroke="{colour}" stroke-width="2.5" stroke-linecap="round" opacity=".7"/>'
    names = f'<tspan fill="{SOURCE}">source</tspan> and <tspan fill="{TARGET}">target</tspan>'
    label = f'<text x="4" y="13" font-size="12" fill="currentColor">{title}: {names}</text>'
    return f'<svg width="{_SIDE}" height="{_SIDE}" role="img">{dots}{label}</svg>'
