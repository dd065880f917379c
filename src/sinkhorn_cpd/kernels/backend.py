"""The small interface through which soft matchers reach points."""

from typing import Any, Protocol

from ..cloud import Array
from ..errors import InputError
from .gauss import CpuBackend


class Backend(Protocol):
    """Sums of k_ij = weights_j exp(-|query_i - reference_j|² / 2σ²) over the pairs nearer than `reach`."""

    def load(self, points: Array, /) -> Any:
        """Prepare (N, D) float64 points of about unit size, best in `spatial_order`, for the sums."""

    def sums(self, queries: Any, references: Any, weights: Array, sigma: float, reach: float) -> Array:
        """Return Σ_j k_ij for each query."""

    def moments(
        self, queries: Any, references: Any, weights: Array, sigma: float, reach: float
    ) -> tuple[Array, Array, Array]:
        """Return the sums, the k-weighted mean reference and the mean squared distance from that mean.

        A query with nothing in reach has the sum 0 and is its own mean.
        """


CPU: Backend = CpuBackend()


def backend_for(device: Any) -> Backend:
    """Return the back end of a device name, or of None for the default."""
    if device is None or str(device) == "cpu":
        return CPU
    raise InputError(f'unknown device {device!r}: use "cpu"')
