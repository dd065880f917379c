"""The matching step of Bayesian Coherent Point Drift."""

from dataclasses import dataclass

import numpy as np

from ..protocols import Matches, State
from ..transforms import Linear
from .mixture import Mixture, posterior


@dataclass(frozen=True)
class Bayesian:
    """A mixture whose weights have a Dirichlet posterior, and whose centres are uncertain.

    The posterior variance of a centre's displacement lowers its weight, and adds to σ².

    Attributes:
        kappa: The Dirichlet prior's count for each source point.
        ratio: Target points for each source point.
        smoothness: The model stiffens its prior by weakening the matches, which inflates its variances.
        adds_doubt: Whether to add the last fit's variance to σ², for a model that states no `scatter` itself.
    """

    mixture: Mixture
    kappa: float
    ratio: float
    smoothness: float = 1.0
    adds_doubt: bool = True

    def match(self, state: State, previous: Matches | None) -> Matches:
        from scipy.special import digamma

        shares, size = state.source.weights / state.source.weights.sum(), state.moved.shape[1]
        logs = np.zeros(len(shares))
        if previous:
            claims = self.ratio * previous.weights / shares
            logs = digamma(self.kappa + claims) - np.log(self.kappa + claims @ shares)
        variances = np.zeros(len(shares))
        if not isinstance(state.pose, Linear):
            variances = state.pose.uncertainty(state.source.points) / self.smoothness**2
        priors = shares * np.exp(np.maximum(logs - size * variances / (2 * state.sigma**2), -30))
        matches = posterior(state, priors, self.mixture.uniform(state), self.mixture.tail)
        if not self.adds_doubt:
            return matches
        doubt = size * variances @ matches.weights / (matches.weights.sum() or 1.0)
        return matches._replace(scatter=matches.scatter + doubt)
