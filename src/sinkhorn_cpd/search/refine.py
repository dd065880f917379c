"""From a pose that is right to within a cell, to the best that the points allow."""

from dataclasses import replace

import numpy as np

from ..geometry.cells import Cells
from ..kernels.pool import each
from ..matching.sinkhorn import Sinkhorn
from ..matching.surface import SurfaceSinkhorn
from ..models.rigid import Rigid
from ..protocols import Matches
from ..recipes.base import Problem
from ..schedules import SMALLEST_SIGMA, Annealed
from ..solvers.loop import Solution, alternate
from ..transforms import Linear
from .pairing import COARSE, SHARE, Pairing, rounded
from .probe import Contact, Probe

_CELLS = 7000  # of the smaller cloud. Each is the mean of its points, so more would add little
_SIGMA = 0.55  # in cells
NARROWING = 0.65  # of that σ, to bring out detail
_VOLUME_SIGMA = 0.12  # in radii
_LANDMARK_SHARE = 1e-4  # picked points are rough, so they only decide what the surfaces leave open
COPIES = 4096  # the most coinciding points to fit
SAME_POINT = 2.5  # in root mean square distances of the points that coincide


def fine_levels(pairing: Pairing) -> tuple[Cells, Cells, SurfaceSinkhorn, float]:
    """Return the cells, the matcher and the σ of the last steps."""
    size = rounded(pairing.size(_CELLS / SHARE[pairing.dimension] ** 0.5))
    sides = (pairing.source, size / pairing.scale), (pairing.target, size)
    sparse = [width < 1.1 * pyramid.spacing for pyramid, width in sides]
    source, target = each(
        lambda k: sides[k][0].cells(0.0 if sparse[k] else rounded(sides[k][1])).evened, (0, 1), 1500 * _CELLS
    )
    return source, target, SurfaceSinkhorn(any(sparse)), _SIGMA * size


def on_surfaces(
    problem: Problem, pairing: Pairing, pose: Linear, iterations: int = 25, narrowing: float = 0.0
) -> Solution:
    """Run Sinkhorn-CPD at a small σ, with the surface-aware cost. `narrowing` sets a smaller σ still."""
    source, target, matcher, sigma = fine_levels(pairing)
    # Points that scatter further than their spacing would each follow their own noise at so small a σ.
    roughness = max(view.roughness for view in pairing.views(COARSE))
    sigma *= narrowing or 1 + matcher.sparse * min(max(2 * (roughness - 0.2), 0.0), 0.5)
    schedule = Annealed(sigma, 1.0, iterations, stretch=4.0, tolerance=2e-3 if matcher.sparse else 6e-3)
    solution = alternate(
        source, target, matcher, quiet_model(problem), schedule, pose, sigma, problem.backend
    )
    assert solution.matches is not None
    return Solution(solution.pose, list(solution.matches.memory.heights), solution.converged)


def on_volumes(problem: Problem, pose: Linear) -> Solution:
    """Run Sinkhorn-CPD at a σ wide enough to feel the outer shape, which is all that two volumes share."""
    sigma = _VOLUME_SIGMA * min(problem.target.radius, pose.scale * problem.source.radius)
    return problem.solve(
        Sinkhorn(), Annealed(sigma, 1.0, 100, cell=1.0, stretch=30.0, tolerance=2e-4), pose, sigma
    )


def on_points(problem: Problem, probe: Probe, pose: Linear) -> tuple[Solution, Contact]:
    """Fit the points that coincide. It is where Sinkhorn-CPD ends as σ shrinks."""
    model, points, sigmas = quiet_model(problem), probe.sample.points, []
    contact = probe.contact(pose.matrix)
    for _ in range(8):
        noise = max(contact.noise, SMALLEST_SIGMA / 10)
        weights = probe.sample.weights * (contact.distances <= SAME_POINT * noise)
        if not weights.any():
            break
        last, pose = pose, model.solve(points, Matches(weights, contact.partners), pose)
        sigmas.append(noise / np.sqrt(pose.dimension))
        if abs(pose.matrix - last.matrix).max() < 1e-3 * noise:
            break
        contact = probe.contact(pose.matrix)
    return Solution(pose, sigmas, True), contact


def quiet_model(problem: Problem) -> Rigid:
    """Return the model with hardly any pull from its landmarks."""
    model = problem.model
    return (
        replace(model, landmarks=replace(model.landmarks, share=_LANDMARK_SHARE))
        if model.landmarks
        else model
    )
