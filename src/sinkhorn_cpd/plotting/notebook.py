"""A result as a notebook shows it: the verdict, its figures and a still picture, with no script."""

from html import escape

import numpy as np

from ..cloud import Array
from ..result import Result
from .figures import SOURCE, TARGET, sample_rows
from .words import result_lines

_SHOWN, _SIDE = 1500, 260  # points of each cloud, and pixels of each panel
_VERDICTS = {"good": "#1e7d34", "ambiguous": "#b26a00", "failed": "#c5221f"}
_CELL = "text-align:left;vertical-align:top;white-space:pre-line;padding:2px 12px 2px 0"


def summary_html(result: Result, source: Array, target: Array) -> str:
    source, target = source[sample_rows(source, _SHOWN)], target[sample_rows(target, _SHOWN)]
    lines = result_lines(result, source)
    del lines["Verdict"], lines["Shift"]
    head = f'<b style="color:{_VERDICTS[result.verdict]};font-size:1.3em">{result.verdict}</b>'
    reasons = "".join(f"<div>{escape(reason)}</div>" for reason in result.reasons)
    rows = "".join(
        f'<tr><th style="{_CELL}">{label}</th><td style="{_CELL}">{escape(text)}</td></tr>'
        for label, text in lines.items()
    )
    axes = np.eye(2) if target.shape[1] == 2 else np.linalg.eigh(np.cov(target.T))[1][:, :-3:-1]
    panels = (("Before", source), ("After", result.transform(source)))
    pictures = "".join(_panel(title, moved @ axes, target @ axes) for title, moved in panels)
    return f"<div>{head}{reasons}<table>{rows}</table>{pictures}</div>"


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
