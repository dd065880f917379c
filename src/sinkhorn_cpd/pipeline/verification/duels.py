"""Compare two finalists. Near-symmetric poses differ in a few points, which no total shows."""

import numpy as np

from ...cloud import Array
from ..hypothesis import Hypothesis
from ..scene import Scene
from .appearance.evidence import lead
from .calibrated import calibration
from .fine import agreeing, excess

LEADS = "odds", "where both overlap", "contradictions", "support", "support on a mesh"
_CHANCE = 3.0  # points that either pose may win by luck


def duel(scene: Scene, own: Hypothesis, other: Hypothesis) -> float:
    """Return the log odds that `own` is right rather than `other`."""
    weights, shapes, features = calibration().duel, own.odds - other.odds, 0.0
    if own.appearance and other.appearance:
        shapes -= own.appearance.odds - other.appearance.odds
        features = lead(own.appearance, other.appearance)
    return float(weights[0] * shapes + weights[1:] @ leads(scene, own, other) + features)


def leads(scene: Scene, own: Hypothesis, other: Hypothesis) -> Array:
    """Return the log ratios of the points that favour each, for the `LEADS` after the first."""
    if own.detail is None or other.detail is None or len(own.detail) != len(other.detail):
        return np.zeros(len(LEADS) - 1)
    details = np.array([own.detail, other.detail])
    over, agreed = details < np.inf, agreeing(details / max(min(map(excess, details)), 1.0))
    alone = over & ~over[::-1]
    wins = np.array(
        [
            ((agreed - agreed[::-1]).clip(0) ** 2 * over.all(axis=0)).sum(axis=1),
            ((1 - agreed) ** 2 * alone).sum(axis=1)[::-1],
            (agreed * alone).sum(axis=1),
        ]
    )
    both, contradictions, support = np.log((wins[:, 0] + _CHANCE) / (wins[:, 1] + _CHANCE))
    mesh = scene.problem.source.triangles is not None or scene.problem.target.triangles is not None
    return np.array([both, contradictions, support, support * mesh])
