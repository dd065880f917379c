"""The metric of the ICP family's planes."""

import numpy as np

from ..cloud import Array
from .jit import kernel


@kernel
def plane_metrics(first: Array, second: Array, thinness: float) -> Array:
    """Return (N, D, D) metrics from unit normals a in `first` and b in `second`.

    Without `second` that is a aᵀ + thinness I. With it, it is the inverse of the sum of the covariances
    I - (1 - thinness) n nᵀ of both planes, scaled to 1 across two parallel ones.
    """
    count, dimension = first.shape
    metric, flat, last = np.empty((count, dimension, dimension)), 1 - thinness, dimension - 1
    for i in range(count):
        # The metric is thinness I + u uᵀ + v vᵀ.
        u, v = (first[i, 0], first[i, 1], first[i, last] * (last - 1)), (0.0, 0.0, 0.0)
        if len(second):
            # The sum of the covariances has the eigenvectors a + b and a - b.
            b = second[i, 0], second[i, 1], second[i, last] * (last - 1)
            cosine = u[0] * b[0] + u[1] * b[1] + u[2] * b[2]
            plus = np.sqrt(thinness * flat / (4 - 2 * flat * (1 + cosine)))
            minus = np.sqrt(thinness * flat / (4 - 2 * flat * (1 - cosine)))
            v = minus * (u[0] - b[0]), minus * (u[1] - b[1]), minus * (u[2] - b[2])
            u = plus * (u[0] + b[0]), plus * (u[1] + b[1]), plus * (u[2] + b[2])
        metric[i, 0, 0] = u[0] * u[0] + v[0] * v[0] + thinness
        metric[i, 1, 1] = u[1] * u[1] + v[1] * v[1] + thinness
        metric[i, 0, 1] = metric[i, 1, 0] = u[0] * u[1] + v[0] * v[1]
        if dimension == 3:
            metric[i, 2, 2] = u[2] * u[2] + v[2] * v[2] + thinness
            metric[i, 0, 2] = metric[i, 2, 0] = u[0] * u[2] + v[0] * v[2]
            metric[i, 1, 2] = metric[i, 2, 1] = u[1] * u[2] + v[1] * v[2]
    return metric
