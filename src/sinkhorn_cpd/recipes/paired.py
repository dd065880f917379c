"""The methods for rows that are already paired."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from ..errors import InputError
from ..losses import LOSSES, Loss, graduated_geman_mcclure, graduated_truncated
from ..solvers.chance import SMALLEST_BOUND, settled
from ..solvers.loop import Solution
from ..solvers.pairs import Estimate, Pairs
from ..solvers.reweighting import graduate, m_estimate
from ..solvers.sdp import Certificate, solve_dual
from ..transforms import Linear
from .base import WARPS, Problem
from .options import Checked

_REWEIGHTED = 2048  # a sample of this many pairs leads to the same basin as all of them
_SURROGATES = {"truncated": graduated_truncated, "geman-mcclure": graduated_geman_mcclure}


class Fit(NamedTuple):
    """What a method found, in the working frames. The inliers are the pairs within `bound`."""

    pose: Linear
    converged: bool = True
    bound: float = math.inf
    alternatives: tuple[Linear, ...] = ()
    certificate: Certificate | None = None


class Paired(Checked):
    """A method on pairs.

    Attributes:
        fits: The names of the models that it can fit to paired rows.
    """

    fits: ClassVar[tuple[str, ...]] = ("rigid", "similarity", "affine")

    def run(self, problem: Problem) -> Solution:
        raise InputError(f"{self.name} needs rows that are already paired: call fit, not register")

    def fit(self, pairs: Pairs, bound: float | None) -> Fit:
        """Fit the pairs, given the caller's noise bound in the working unit if there is one."""
        raise NotImplementedError


@dataclass(frozen=True)
class LeastSquares(Paired):
    """The weighted least-squares fit, in closed form (Horn 1987, Arun et al. 1987, Umeyama 1991)."""

    name = "least-squares"
    fits = (*Paired.fits, *WARPS)
    dimensions = None

    def fit(self, pairs: Pairs, bound: float | None) -> Fit:
        return Fit(pairs.fit())


@dataclass(frozen=True)
class SDP(Paired):
    """Points to points, lines and planes, with a proof of optimality (Briales and González-Jiménez 2017)."""

    name = "sdp"
    fits = ("rigid",)
    dimensions = (3,)

    def fit(self, pairs: Pairs, bound: float | None) -> Fit:
        if pairs.model.locks:
            raise InputError("sdp cannot hold a lock: its certificate is about all rigid poses")
        poses, certificate = solve_dual(pairs)
        return Fit(poses[0], alternatives=tuple(poses[1:]), certificate=certificate)


class Robust(Paired):
    """A method that leaves out the pairs beyond a noise bound.

    Attributes:
        guesses: The bounds to search with if none is given, in radii, until one finds more than chance.
    """

    guesses: ClassVar[tuple[float, ...]] = (0.05, 0.01, 0.15)

    def search(self, pairs: Pairs, bound: float) -> Estimate:
        raise NotImplementedError

    def last_loss(self) -> Loss:
        return LOSSES["truncated"]

    def fit(self, pairs: Pairs, bound: float | None) -> Fit:
        if bound is not None:
            pose, converged = self.search(pairs.evidence, bound)
        else:
            tried = []
            for guess in self.guesses:
                pose, converged = self.search(pairs.evidence, guess * pairs.radius)
                pose, found = settled(pairs.evidence, pose)
                tried.append((found, pose, converged))
                if found.meaningful:
                    break
            (_, bound), pose, converged = min(tried, key=lambda entry: entry[0].luck)
        if pairs.evidence is not pairs:
            pose = pairs.evidence.reweighted(pose, bound, self.last_loss()).pose
        rounds = 50 if pairs.evidence is pairs else 2
        pose = pairs.reweighted(pose, bound, self.last_loss(), rounds).pose
        return Fit(pairs.model.allowed(pose), converged, bound)


@dataclass(frozen=True)
class IRLS(Robust):
    """M-estimation by iteratively reweighted least squares, for up to about 40 % outliers.

    Attributes:
        loss: "tukey", "geman-mcclure", "cauchy" or "huber".
    """

    name = "irls"
    choices: ClassVar = {"loss": LOSSES}
    guesses = (SMALLEST_BOUND,)

    loss: str = "tukey"

    def search(self, pairs: Pairs, bound: float) -> Estimate:
        some = pairs.sample(_REWEIGHTED)
        return m_estimate(some, some.start if some.guessed else some.fit(), bound, self.last_loss())

    def last_loss(self) -> Loss:
        return LOSSES[self.loss]


@dataclass(frozen=True)
class GNC(Robust):
    """Graduated non-convexity, for up to about 80 % outliers (Yang, Antonante, Tzoumas and Carlone 2020).

    Attributes:
        loss: "truncated" least squares or "geman-mcclure".
    """

    name = "gnc"
    choices: ClassVar = {"loss": _SURROGATES}

    loss: str = "truncated"

    def search(self, pairs: Pairs, bound: float) -> Estimate:
        return Estimate(graduate(pairs.sample(_REWEIGHTED), bound, _SURROGATES[self.loss]))

    def last_loss(self) -> Loss:
        return LOSSES[self.loss]
