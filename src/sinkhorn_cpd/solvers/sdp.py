"""Points to points, lines and planes, by Lagrangian duality (Briales and González-Jiménez 2017).

With the translation eliminated, the cost is xᵀ Q x for x = (the rows of R, 1). Every rotation satisfies 21
quadratic constraints xᵀ A x = 0 and has |x|² = 4, so for any multipliers λ the cost is at least four times
the least eigenvalue of Q + Σ λ A. The dual problem finds the λ that makes this bound greatest.
"""

from dataclasses import replace
from functools import cache
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from ..cloud import Array
from ..kernels.fitting import affine_equations
from ..models.motion import generators
from ..transforms import Linear
from .pairs import Pairs

_GAP = 1e-7  # of the cost's largest eigenvalue: the solver's accuracy
_NULL = 1e-5  # a second eigenvalue as small as this may belong to a second optimum
_SAME = 1e-2  # rotations whose entries differ by less are one
_NEWTON_STEPS = 30


class Certificate(NamedTuple):
    """What duality proves about a fit. Costs are weighted sums of squared residuals.

    Attributes:
        cost: That of the returned pose.
        lower_bound: No rigid pose costs less.
        certified: The two agree to within the solver's accuracy, so the pose is a global optimum.
    """

    cost: float
    lower_bound: float
    certified: bool


def solve_dual(pairs: Pairs) -> tuple[list[Linear], Certificate]:
    """Return the best rigid pose in 3-D, followed by any others that are as good, and the certificate."""
    from scipy.spatial.transform import Rotation

    flip = np.array(
        [np.sign(np.linalg.det(pairs.start.linear)), 1, 1]
    )  # a mirror image is a turn of this one
    form, shift = _quadratic_form(replace(pairs, source=pairs.source * flip))
    size = np.linalg.eigvalsh(form)[-1] or 1.0
    form = form / size
    values, vectors = np.linalg.eigh(form + np.tensordot(_multipliers(form), _constraints(), 1))
    starts = (vectors[:9, 0] * np.sign(vectors[9, 0] or 1.0)).reshape(1, 3, 3)
    left, _, right = np.linalg.svd(starts)
    left[:, :, 2] *= np.linalg.det(left @ right)
    rotations, costs = _descend(form, left @ right)
    if values[1] - values[0] < _NULL or costs[0] - 4 * values[0] > _GAP:
        rotations, costs = _descend(form, Rotation.create_group("I").as_matrix() @ rotations[0])
    best: list[Array] = []
    for rotation in rotations[
        np.argsort(costs, kind="stable")[: np.count_nonzero(costs < costs.min() + _GAP)]
    ]:
        if all(abs(rotation - other).max() > _SAME for other in best):
            best.append(rotation)
    poses = [Linear.from_parts(rotation * flip, shift @ np.append(rotation, 1)) for rotation in best]
    cost, gap = float(pairs.weights @ pairs.squares(poses[0])), max(costs.min() - 4 * values[0], 0.0)
    return poses, Certificate(cost, max(float(cost - gap * size), 0.0), bool(gap <= _GAP))


def _quadratic_form(pairs: Pairs) -> tuple[Array, Array]:
    """Return Q, and the (3, 10) map from x to the best translation."""
    precision = np.empty((0, 0, 0)) if pairs.precision is None else pairs.precision
    goals = pairs.source + pairs.target  # the sums hold goal - point
    sums = affine_equations(pairs.source, goals, pairs.weights, precision, np.zeros(3)).reshape(4, 3, 4, 4)
    whole = np.empty((13, 13))
    whole[:12, :12] = sums[:3].transpose(0, 2, 1, 3).reshape(12, 12)
    whole[12, :12] = whole[:12, 12] = -sums[3, :, 3].ravel()
    whole[12, 12] = pairs.weights @ pairs.squares(Linear(np.zeros((4, 4))))
    kept, shifts = [0, 1, 2, 4, 5, 6, 8, 9, 10, 12], [3, 7, 11]
    shift = (
        -np.linalg.pinv(whole[np.ix_(shifts, shifts)], 1e-10, hermitian=True) @ whole[np.ix_(shifts, kept)]
    )
    return whole[np.ix_(kept, kept)] + whole[np.ix_(kept, shifts)] @ shift, shift


@cache
def _constraints() -> Array:
    """Return (20, 10, 10): the rows and the columns are orthonormal, and the columns right-handed.

    The length of the last column follows from the others, and is left out.
    """
    entry, forms = np.arange(9).reshape(3, 3), []
    for lines, (i, j) in product((entry, entry.T), combinations_with_replacement(range(3), 2)):
        forms.append(form := np.zeros((10, 10)))
        form[lines[i], lines[j]], form[9, 9] = 1, -(i == j)
    forms.pop()
    for row, column in product(range(3), repeat=2):
        (a, b), (c, d) = np.roll(entry, (-row, -column), (0, 1))[1:, 1:]
        forms.append(form := np.zeros((10, 10)))
        form[a, d], form[b, c], form[entry[row, column], 9] = 1, -1, -1
    return (np.array(forms) + np.transpose(forms, (0, 2, 1))) / 2


def _multipliers(form: Array) -> Array:
    """Maximise γ such that Q + Σ λ A - γ I is positive semidefinite, and return λ."""
    import clarabel
    from scipy.sparse import csc_matrix

    rows, columns = np.tril_indices(10)
    scale = np.where(rows == columns, 1, np.sqrt(2))  # Clarabel's layout of a symmetric matrix
    terms = np.concatenate([-_constraints(), [np.eye(10)]])[:, rows, columns] * scale
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
    objective = csc_matrix((len(terms), len(terms))), -np.eye(len(terms))[-1]
    cone = csc_matrix(terms.T), form[rows, columns] * scale, [clarabel.PSDTriangleConeT(10)]
    return np.nan_to_num(clarabel.DefaultSolver(*objective, *cone, settings).solve().x[:-1])


def _descend(form: Array, rotations: Array) -> tuple[Array, Array]:
    """Take (K, 3, 3) rotations to their local optima by Newton's method, and return those and their costs."""
    from scipy.spatial.transform import Rotation

    turns = generators(3)[3:, :, :3]
    for _ in range(_NEWTON_STEPS):
        slopes = (rotations.reshape(-1, 9) @ form[:9, :9] + form[9, :9]).reshape(-1, 3, 3)
        tangents = turns @ rotations[:, None]
        flat = tangents.reshape(-1, 3, 9)
        bending = np.einsum("kab,iac,kjcb->kij", slopes, turns, tangents)
        curvature = flat @ form[:9, :9] @ flat.transpose(0, 2, 1) + (bending + bending.transpose(0, 2, 1)) / 2
        values, axes = np.linalg.eigh(curvature)
        along = np.einsum("kij,kia,ka->kj", axes, flat, slopes.reshape(-1, 9)) / np.maximum(abs(values), 1e-9)
        steps = -np.einsum("kij,kj->ki", axes, along.clip(-0.5, 0.5))
        rotations = Rotation.from_rotvec(steps).as_matrix() @ rotations
        if abs(steps).max() < 1e-7:
            break
    points = np.column_stack([rotations.reshape(-1, 9), np.ones(len(rotations))])
    return rotations, np.einsum("ki,ij,kj->k", points, form, points)
