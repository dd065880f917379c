"""The eight baselines of the Sinkhorn-CPD paper, with its settings, for clouds in the unit ball."""

import math
from typing import Any

from ..recipes import CPD, FGR, LSGCPD, RPOT, FilterReg, RobOT, SparseICP, Teaser

_ITERATIONS = 50
_VOXEL = 0.05

# The options of `register` for each.
BASELINES: tuple[dict[str, Any], ...] = (
    {"method": Teaser(voxel=_VOXEL, refine=False)},
    {"method": FGR(voxel=_VOXEL, refine=False)},
    {"method": SparseICP(iterations=_ITERATIONS)},
    {"method": CPD(outliers=0.5, by_volume=False, iterations=_ITERATIONS), "model": "similarity"},
    {"method": FilterReg(outliers=0.1, iterations=_ITERATIONS)},
    {"method": LSGCPD(outliers=0.5, iterations=_ITERATIONS)},
    {"method": RPOT(mass=0.8, sigma=math.sqrt(0.004 / 2), rate=0.9, iterations=_ITERATIONS)},
    {"method": RobOT(sigma=0.1, final_sigma=0.1, reach=1.0, iterations=_ITERATIONS)},
)
