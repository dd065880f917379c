"""Poses that the caller's input suggests."""

import numpy as np

from ...cloud import Array
from ...recipes import SinkhornCPD
from ..hypothesis import Ranked
from ..scene import Scene

_WIDTHS = 0.1, 1.0  # as shares of the paper's first σ


def as_given(scene: Scene, ranked: Ranked) -> Array:
    """The guess; or the pose in which the clouds came, and that with their centres or landmarks together."""
    problem = scene.problem
    return np.array([problem.given.matrix] + [problem.start.matrix] * (not problem.guessed))


def annealed(scene: Scene, ranked: Ranked) -> Array:
    """Where Sinkhorn-CPD takes the start, from a narrow σ and from a wide one."""
    problem = scene.problem
    methods = (
        SinkhornCPD(sigma=share * problem.wide_sigma * problem.target.unit, iterations=60)
        for share in _WIDTHS
    )
    return np.array([method.run(problem).pose.matrix for method in methods])
