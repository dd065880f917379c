"""Sorting the Correspondence Space."""

from dataclasses import dataclass, replace

import numpy as np

from ..geometry.cells import Cells
from ..kernels.bvh import pack
from ..kernels.neighbours import nearest
from ..protocols import moved_by
from ..solvers.loop import Solution
from ..solvers.sorting import sorted_poses
from ..transforms import Linear
from .base import Problem
from .icp import ICP
from .options import Checked, handedness, refuse_guess

_CELLS = 500
_FINALISTS = 4
_ERROR = 0.1  # in radii: how far off a pose from ranks may be


@dataclass(frozen=True, kw_only=True)
class SCS(Checked):
    """Sorting the Correspondence Space: whole 2-D sets in any pose (after Assalih 2013).

    Attributes:
        trim: The share of the source, furthest first, that the last fit leaves out.
    """

    name = "scs"
    models = ("rigid", "affine")
    dimensions = (2,)

    trim: float = 0.1

    def run(self, problem: Problem) -> Solution:
        refuse_guess(self, problem)
        clouds = problem.source.pyramid, problem.target.pyramid
        source, target = (cloud.at(cloud.size_for(_CELLS)) for cloud in clouds)

        def misfit(pose: Linear) -> float:
            return self._misfit(source, target, pose) + pose.scale * self._misfit(
                target, source, pose.inverse()
            )

        poses = sorted_poses(
            clouds[0].sample, clouds[1].sample, problem.kind == "affine", handedness(problem)
        )
        quiet, error = replace(problem, progress=None), _ERROR * problem.target.radius
        rough = ICP(trim=self.trim, voxel=target.spacing * problem.target.unit, iterations=25)
        finalists = [rough.polish(quiet, pose, error).pose for pose in sorted(poses, key=misfit)[:_FINALISTS]]
        return ICP(trim=self.trim).polish(problem, min(finalists, key=misfit), min(target.spacing, error))

    def _misfit(self, cells: Cells, others: Cells, pose: Linear) -> float:
        """Return the trimmed mean distance from the moved cells to the others."""
        squares = np.sort(nearest(pack(moved_by(pose, cells.points)), others.tiles, 1e3, None)[1])
        return float(np.sqrt(squares[: max(round((1 - self.trim) * len(squares)), 1)]).mean())
