"""The small interface through which soft matchers reach points."""

import re
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from ..cloud import Array
from ..errors import InputError, MissingExtraError
from .cpu import CpuBackend

# A pair with more points fills a card by itself. If it waited for others, all would be in memory at once.
_ALONE = 40_000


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

    def scalings(
        self,
        queries: Any,
        references: Any,
        weights: Array,
        sigma: float,
        reach: float,
        counts: Array,
        floor: float,
        power: float,
        uniform: float = 0.0,
    ) -> tuple[Any, Any]:
        """Return counts / (max(sums, floor) + uniform)**power and the sums, left where they were computed.

        The first serves as the `weights` of a later call, so a chain of calls costs a card one trip.
        `np.asarray` fetches them; until then the arguments must not change.
        """

    def shaped_sums(
        self,
        queries: Any,
        references: Any,
        weights: Array,
        axes: Array,
        form: int,
        sigma: float,
        reach: float,
    ) -> tuple[Array, Array, Array, Array]:
        """Return the sums and means under a kernel that is no round Gaussian; see `shaped.shaped_sums`."""

    def together(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """Return `function` of each item, such as a pair of clouds. On a card the calls share launches."""


CPU: Backend = CpuBackend()


def is_cpu(device: Any) -> bool:
    """Whether a device name, or None for the default, means the CPU."""
    return device is None or str(device) == "cpu"


def backend_for(device: Any, points: int = 0) -> Backend:
    """Return the back end of a device, for a pair of clouds with this many `points` in all."""
    if is_cpu(device):
        return CPU
    card = re.fullmatch(r"cuda(?::(\d+))?", str(device))
    if not card:
        raise InputError(f'unknown device {device!r}: use "cpu", "cuda" or a numbered card such as "cuda:1"')
    try:
        from .cuda.devices import device_for

        found = device_for(int(card[1]) if card[1] else None)
        from .cuda.backend import cuda_backend
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "triton", "greenlet"):
            raise
        raise MissingExtraError(f'{error.name} is not installed, and device "cuda"', "gpu") from error
    return cuda_backend(found, points > _ALONE)
