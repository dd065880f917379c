"""Colour scales for deviations, as the keys that a Plotly trace takes."""

from typing import Any

import numpy as np

GREY, GREEN = "#b4bac2", "#56b26b"
SPAN = 4  # the scale ends at this many tolerances
_SIGNED = [[0, "#2166ac"], [0.3, "#7fb6d9"], [0.5, "#cfd4cf"], [0.7, "#f0956f"], [1, "#b2182b"]]
CHANGE = [
    [0, "#12327d"],
    [0.5, "#7cbbe8"],
    [0.5, "#f7b267"],
    [1, "#a50f26"],
]  # never grey, as stable ground is
_BELOW, _ABOVE = ["#1b2f8f", "#2a6fd6", "#63c3ee"], ["#f7d038", "#ee7d22", "#b2182b"]
_BAR = {"thickness": 14, "len": 0.8, "exponentformat": "e"}


def smooth(reach: float, signed: bool) -> dict[str, Any]:
    scale = _SIGNED if signed else "Viridis"
    return {"colorscale": scale, "cmin": -reach * signed, "cmax": reach, "colorbar": _BAR}


def banded(tolerance: float, signed: bool = True) -> dict[str, Any]:
    """Return green within the tolerance, and a band of its own for each multiple of it beyond."""
    bands = [*_BELOW, GREEN] * signed + [GREEN, *_ABOVE]
    scale = [[(k + end) / len(bands), colour] for k, colour in enumerate(bands) for end in (0, 1)]
    ticks = tolerance * np.arange(-SPAN * signed, SPAN + 1)
    labels = [f"{tick:{'+' * signed}.4g}".replace("-", "−") if tick else "0" for tick in ticks]
    bar = _BAR | {"tickvals": ticks, "ticktext": labels}
    return {"colorscale": scale, "cmin": ticks[0], "cmax": ticks[-1], "colorbar": bar}
