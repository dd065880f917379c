"""Odometry: each scan starts from the last pose, moved on as before."""

import numpy as np

from ..cloud import Array
from .pairwise import THOROUGH, Measurement
from .pose_graph import inverted
from .view_graph import ViewGraph

_SLIPPED = 0.8  # an overlap that falls to this share of the last one suggests a wrong local fit


def run_odometry(graph: ViewGraph) -> None:
    """Link each scan to the last one that was linked, or else to the one before it."""
    anchor, step, overlap = 0, None, 0.0
    for scan in range(1, len(graph)):
        for earlier in dict.fromkeys((anchor, scan - 1)):
            steps = graph.numbers[scan] - graph.numbers[earlier]
            guess = None if step is None else np.linalg.matrix_power(step, steps)
            measurement, motion = _linked(graph, scan, earlier, guess, overlap)
            if measurement.verdict != "failed":
                anchor, step, overlap = scan, motion if steps == 1 else step, measurement.overlap
                break
        graph.report("odometry", (scan + 1) / len(graph))


def _linked(
    graph: ViewGraph, scan: int, earlier: int, guess: Array | None, overlap: float
) -> tuple[Measurement, Array]:
    """Return the pair's measurement, and its motion from the scan's own axes to the earlier one's."""
    pair = graph.pair(scan, earlier)
    oriented = (lambda matrix: matrix) if pair[0] == scan else inverted
    own, other = graph.centring[[scan, earlier]]
    if guess is not None:
        [measurement] = graph.attempt([pair], None, [oriented(other @ guess @ inverted(own))])
    if guess is None or measurement.verdict == "failed" or measurement.overlap < _SLIPPED * overlap:
        graph.attempt([pair], None, effort=THOROUGH)
    graph.odometry.add(pair)
    measurement = graph.measurements[pair]
    return measurement, inverted(other) @ oriented(measurement.matrix) @ own
