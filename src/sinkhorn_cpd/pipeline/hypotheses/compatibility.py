"""Poses from matches that are nearly all false: cliques of their compatibility graph."""

import numpy as np

from ...cloud import Array
from ...kernels.fitting import procrustes
from ...kernels.graph import clique_at, consensus, consistency_graph, triangle_counts

TURN = 0.3
_SAME_POSE = 4.0  # in tolerances: matches this near to a pose already found would only seed it again


class Matched:
    """Matched points (K, D), of which the true ones agree to within `tolerance`.

    Angles between their `normals` agree to within `turn`.
    """

    def __init__(
        self,
        source: Array,
        target: Array,
        tolerance: float,
        normals: tuple[Array, Array] | None = None,
        turn: float = TURN,
    ) -> None:
        self.source, self.target, self.tolerance, self.normals = source, target, tolerance, normals
        self.turn = turn
        self._columns = np.ascontiguousarray(source.T), np.ascontiguousarray(target.T)

    def agreeing(self, pose: Array, slack: float = 1.5) -> Array:
        """Return the matches that a homogeneous matrix satisfies to within `slack` tolerances."""
        return consensus(*self._columns, pose, slack * self.tolerance)

    def poses(self, most: int, start: Array, scaled: bool = False) -> Array:
        """Return up to `most` distinct matrices with the handedness of `start`, the likeliest first."""
        graph = consistency_graph(self.source, self.target, self.tolerance, self.normals, self.turn)
        triangles = triangle_counts(graph)
        spent = triangles == 0
        poses: list[Array] = []
        tries = 6 * most
        for seed in np.argsort(-triangles, kind="stable").tolist():
            if spent[seed]:
                continue
            rows = clique = clique_at(graph, seed)
            tries -= 1
            fresh = 2 * np.count_nonzero(spent[clique]) < len(clique)
            if fresh:
                pose = self._fit(clique, start, scaled)
                rows = self.agreeing(pose)
                if len(rows) >= len(start) - 1:
                    poses.append(self._fit(rows, pose, scaled))
                    rows = self.agreeing(poses[-1], _SAME_POSE)
            spent[rows] = spent[clique] = True
            if len(poses) == most or not tries:
                break
        return np.array(poses).reshape(-1, *start.shape)

    def _fit(self, rows: Array, start: Array, scaled: bool) -> Array:
        return procrustes(
            self.source.take(rows, 0), self.target.take(rows, 0), np.ones(len(rows)), start, scaled
        )
