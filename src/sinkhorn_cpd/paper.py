"""The paper's call."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from .cloud import Array, as_array
from .errors import InputError
from .geometry.pyramid import Pyramid
from .inputs import checked_pose, device_of, scan_pair
from .kernels.backend import CPU, backend_for
from .kernels.gridding import GRIDDED
from .matching.paper import PaperSinkhorn
from .models.rigid import Rigid
from .schedules import Paper
from .solvers.loop import alternate
from .transforms import Linear

# Above this many pairs, points within σ/6 of each other are merged, which changes σ² by under 0.3 %.
_EXACT_PAIRS, _CELL = 1e8, 1 / 6
_FLOOR = 1e-4  # of σ, in radii of the source


def sinkhorn_cpd(
    source: Any,
    target: Any,
    tau_x: float = 1.0,
    tau_y: float = 1.0,
    L: int = 20,
    max_iter: int = 50,
    tol: float = 1e-5,
    R_init: Any = None,
    t_init: Any = None,
    device: Any = None,
) -> tuple[Array, Array, list[float]]:
    """Run rigid Sinkhorn-CPD as published, iterate for iterate. `register` is faster, from any pose.

    Args:
        source, target: (M, D) and (N, D) points. Rows that are not finite are dropped.
        tau_x, tau_y: The weights of the KL penalties on the target's and the source's marginals.
        L: Sinkhorn sweeps in each iteration.
        max_iter: The most iterations.
        tol: Stop when the objective, taken with the source in the unit ball, changes by less.
        R_init, t_init: The first pose; by default no turn, and the shift between the means.
        device: "cpu", "cuda" or a card such as "cuda:1". By default the card of a CUDA tensor, or the CPU.

    Returns:
        R (D, D) and t (D,), which take a source point y to R y + t, and σ² at the start and after each
        update, in the input's unit.
    """
    for name, value, least in (("L", L, 1), ("max_iter", max_iter, 0)):
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    matcher = PaperSinkhorn(tau_x, tau_y, L)
    moving, fixed = scan_pair(source, target)
    backend = backend_for(device_of(device, source, target), len(moving.points) + len(fixed.points))
    unit = moving.unit * math.sqrt(np.einsum("ij,ij->i", moving.points, moving.points).max())
    moving, fixed = moving.in_unit(unit), fixed.in_unit(unit)
    dimension = moving.dimension
    mean_y, mean_x = (scan.points.mean(axis=0) * unit + scan.centre for scan in (moving, fixed))

    turn = np.eye(dimension) if R_init is None else as_array(R_init, "R_init")
    if turn.shape != (dimension, dimension):
        raise InputError(f"R_init must have the shape {(dimension, dimension)}, not {turn.shape}")
    shift = mean_x - turn @ mean_y if t_init is None else as_array(t_init, "t_init").ravel()
    if shift.shape != (dimension,):
        raise InputError(f"t_init must have {dimension} numbers, not {shift.size}")
    start = checked_pose(Linear.from_parts(turn, shift), moving.centre, "rigid", "R_init and t_init")

    spread = moving.points.var(axis=0).sum() + fixed.points.var(axis=0).sum()
    sigma = math.sqrt((spread + np.sum(((mean_x - mean_y) / unit) ** 2)) / dimension)
    cell = _CELL if len(moving.points) * len(fixed.points) > _EXACT_PAIRS else 0.0
    solution = alternate(
        Pyramid(moving.points),
        Pyramid(fixed.points),
        matcher,
        Rigid(),
        Paper(max_iter, tol, cell, _FLOOR),
        Linear(fixed.frame) @ start @ Linear(moving.frame).inverse(),
        sigma,
        GRIDDED if backend is CPU else backend,
    )
    pose, sigmas = solution.pose, solution.sigmas
    if solution.converged and solution.state:  # the paper tests its objective before it updates
        pose, sigmas = solution.state.pose, sigmas[:-1]
    found = Linear(fixed.frame).inverse() @ pose @ Linear(moving.frame)
    return found.linear.copy(), found.translation.copy(), [(sigma * unit) ** 2 for sigma in sigmas]
