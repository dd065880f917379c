"""Checks and defaults that the recipes share."""

import math
from collections.abc import Collection
from dataclasses import fields
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from ..errors import InputError
from ..geometry.pyramid import RATIO, sample_rows
from ..kernels.bvh import pack
from ..kernels.neighbours import nearest
from ..schedules import Estimated
from .base import WARPS, Method, Problem

# Unless told otherwise, N points are thinned to about this many times √N cells: more add time, not accuracy.
# Distances from planes need fewer than distances from points.
_CELLS, _PLANE_CELLS = 100, 45
_UNTHINNED = 10_000
_NEAR, _PROBES = 0.1, 256  # the least first σ after a guess, in radii, and the points that test the guess
_COUNTED, _OVERRUN = (
    200_000,
    2.0,
)  # in a cloud this large, the cells are counted and may overrun by this factor
_LENGTHS = 1e-7, 1e6  # in radii: beyond them, float32 takes a length for 0 or for no limit
WARP_CELLS = 9000  # a warp has only a few hundred controls


class Checked(Method):
    """A method whose options are checked when it is made. Numbers must be positive, unless listed here.

    Attributes:
        shares: The options that run from 0 up to but not 1.
        fractions: Those that lie strictly between 0 and 1.
        choices: The words that each named option may be.
    """

    shares: ClassVar[tuple[str, ...]] = ("outliers", "trim")
    fractions: ClassVar[tuple[str, ...]] = ("rate", "power", "mass")
    choices: ClassVar[dict[str, Collection[str]]] = {}

    def __post_init__(self) -> None:
        for option in fields(self):  # type: ignore[arg-type]
            name, value = option.name, getattr(self, option.name)
            if isinstance(option.default, bool) or (value is None and option.default is None):
                continue
            if name in self.choices:
                check_choice(name, value, self.choices[name])
            elif name in self.shares:
                _require(
                    name, value, isinstance(value, Real) and 0 <= float(value) < 1, "from 0 up to but not 1"
                )
            elif name in self.fractions:
                _require(name, value, isinstance(value, Real) and 0 < float(value) < 1, "between 0 and 1")
            elif isinstance(option.default, int):
                _require(
                    name, value, isinstance(value, Integral) and int(value) > 0, "a positive whole number"
                )
            else:
                check_positive(name, value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"unknown {name} {value!r}: choose from {', '.join(choices)}")


def check_positive(name: str, value: Any) -> None:
    _require(name, value, isinstance(value, Real) and 0 < float(value) < math.inf, "a positive number")


def _require(name: str, value: Any, holds: bool, what: str) -> None:
    if not holds:
        raise InputError(f"{name} must be {what}, not {value!r}")


def length(problem: Problem, given: float | None, default: float) -> float:
    """Return an option in the target's unit as a working length, or else the `default`, which is one."""
    return (
        default if given is None else min(max(float(given) / problem.target.unit, _LENGTHS[0]), _LENGTHS[1])
    )


def first_sigma(problem: Problem, given: float | None, unguided: float) -> float:
    """Return the option `sigma`, or else `unguided`, or less after a guess.

    A wide σ lays the clouds' centres together, which would draw partial scans away from a good guess.
    """
    if given is not None or not problem.guessed or problem.kind in WARPS:
        return length(problem, given, unguided)
    source = problem.source.pyramid.sample
    moved = problem.start.apply(source[sample_rows(len(source), _PROBES)])
    gaps = np.sqrt(
        nearest(pack(moved), problem.target.pyramid.at(_NEAR * problem.target.radius).tiles, unguided)[1]
    )
    return min(max(float(np.quantile(gaps, 0.25)), _NEAR * problem.target.radius), unguided)


def spacing(problem: Problem) -> float:
    """Return the usual distance between neighbours in the sparser cloud, at the finest useful level."""
    return max(problem.source.pyramid.spacing, problem.target.pyramid.spacing, finest(problem))


def estimated(problem: Problem, iterations: int) -> Estimated:
    """Return the schedule of CPD. A warp brings its own momentum, and needs time to follow σ down."""
    if problem.kind not in WARPS:
        return Estimated(iterations, finest=finest(problem))
    return Estimated(iterations, 1.5, finest(problem), relaxation=1, cooling=1, tolerance=0.01)


def finest(problem: Problem, planes: bool = False) -> float:
    """Return the narrowest cell worth its cost; 0 for the points themselves."""
    clouds = problem.source.pyramid, problem.target.pyramid
    if max(map(len, clouds)) <= _UNTHINNED:
        return 0.0
    if problem.kind in WARPS:
        return max(cloud.size_for(WARP_CELLS) for cloud in clouds if len(cloud) > WARP_CELLS)
    budget = _PLANE_CELLS if planes else _CELLS
    size, cloud = min(((c.size_for(budget * math.sqrt(len(c))), c) for c in clouds), key=lambda pair: pair[0])
    size = RATIO ** round(math.log(size, RATIO))
    # Where the density is uneven, a sample foresees far too few cells.
    while len(cloud) > _COUNTED and len(cloud.at(size)) > _OVERRUN * budget * math.sqrt(len(cloud)):
        size *= RATIO
    return size


def refuse_guess(method: Method, problem: Problem) -> None:
    """Refuse an `init` to a method that would throw it away. Locks are counted from it, and so need it."""
    if problem.guessed and not problem.model.locks:
        raise InputError(
            f"{method.name} searches all poses, so it cannot start from init: "
            'leave init out, or refine it with "auto", "icp" or "gicp"'
        )


def handedness(problem: Problem) -> tuple[int, ...]:
    """Return the signs of the determinant that a search may try. Locks hold only between proper poses."""
    return (1, -1) if problem.allow_mirror and not problem.model.locks else (1,)
