"""The `Backend` on a CUDA card, or in Triton's interpreter."""

import threading
from collections import deque
from functools import cache
from typing import Any

import numpy as np
import torch
import triton

from ...cloud import Array
from ...errors import InputError
from ..gauss import rate_and_reach2
from ..tiles import pack
from .launch import Job, Points, Shape, run
from .lockstep import pause, together

# On a card, each of four warps keeps four queries in registers and reads one reference a thread.
CARD = Shape(rows=16, block=32)
# The interpreter pays for each operation, hardly for its size.
INTERPRETER = Shape(rows=256, block=256)
_LONGEST_CHAIN = 64  # jobs, whose outputs are all held at once
_IDLE_TRIPS = 4  # points that this many trips have not used leave the card
_FARTHEST2 = 1e35  # beyond any pair of packed points, and short of the boxes of unused lanes


class Deferred:
    """The sums or the scalings of a job, which runs when `np.asarray` asks for them or a later job does."""

    def __init__(self, backend: "CudaBackend", job: Job, part: int) -> None:
        self.backend, self.job, self.part = backend, job, part

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.backend.output(self.job).reshape(2, -1)[self.part].astype(dtype or np.float64)


class CudaBackend:
    """Collects jobs, and goes to the card only when the host needs a number."""

    together = staticmethod(together)

    def __init__(self, device: torch.device, shape: Shape) -> None:
        self.device, self.shape = device, shape
        self._waiting: dict[Job, None] = {}
        self._lock = threading.Lock()
        self._in_use: deque[list[Any]] = deque(maxlen=_IDLE_TRIPS)

    def __reduce__(self) -> tuple[Any, ...]:
        return _backend, (self.device, self.shape)

    def load(self, points: Array) -> Points:
        return Points(pack(points))

    def sums(self, queries: Points, references: Points, weights: Any, sigma: float, reach: float) -> Array:
        return self.output(_job(queries, references, weights, sigma, reach)).astype(np.float64)

    def moments(
        self, queries: Points, references: Points, weights: Any, sigma: float, reach: float
    ) -> tuple[Array, Array, Array]:
        job = _job(queries, references, weights, sigma, reach, moments=True)
        output = self.output(job)
        sums, variances = output[: 2 * job.size].astype(np.float64).reshape(2, -1)
        return sums, queries.tiles.points + output[2 * job.size :].reshape(job.size, -1), variances

    def scalings(
        self,
        queries: Points,
        references: Points,
        weights: Any,
        sigma: float,
        reach: float,
        counts: Array,
        floor: float,
        power: float,
    ) -> tuple[Deferred, Deferred]:
        job = _job(queries, references, weights, sigma, reach, counts, floor, power)
        if job.step >= _LONGEST_CHAIN:
            self.output(job)
        return Deferred(self, job, 1), Deferred(self, job, 0)

    def output(self, job: Job) -> Array:
        """Return a job's output. Whoever asks first makes the trip for everyone who is waiting."""
        if job.output is None:
            self._waiting[job] = None
            try:
                pause()
                with self._lock:
                    if job.output is None:
                        self._trip(job)
            finally:
                self._waiting.pop(job, None)
        assert job.output is not None
        return job.output

    def _trip(self, job: Job) -> None:
        """Run every waiting job or, if they do not fit, only this one, so that none fails for another."""
        for jobs in (list(self._waiting), [job]):
            try:
                self._in_use.append(run(jobs, self.device, self.shape))
                return
            except torch.OutOfMemoryError:
                self._in_use.clear()
        raise MemoryError(f'{self.device} has too little free memory for these clouds; use device "cpu"')


def _job(
    queries: Points,
    references: Points,
    weights: Any,
    sigma: float,
    reach: float,
    counts: Array | None = None,
    floor: float = 1.0,
    power: float = 1.0,
    moments: bool = False,
) -> Job:
    rate, reach2 = rate_and_reach2(sigma, reach)
    weights = weights.job if isinstance(weights, Deferred) and weights.part else np.asarray(weights)
    return Job(queries, references, weights, (rate, min(reach2, _FARTHEST2), floor, power), counts, moments)


def cuda_backend(index: int | None) -> CudaBackend:
    """Return the back end of a card, or of the current one for None."""
    if triton.knobs.runtime.interpret:  # it reads the addresses in a job as the host's
        return _backend(torch.device("cpu"), INTERPRETER)
    if not torch.cuda.is_available():
        cause = (
            "torch finds none: is there one, with its driver, and does CUDA_VISIBLE_DEVICES allow it?"
            if torch.version.cuda
            else f"torch {torch.__version__} was built without CUDA."
        )
        raise InputError(f'device "cuda" needs a CUDA card, but {cause} Use device "cpu" to do without')
    index = torch.cuda.current_device() if index is None else index
    if index >= (cards := torch.cuda.device_count()):
        raise InputError(f'there is no card "cuda:{index}": torch finds {cards}, numbered from 0')
    return _backend(torch.device("cuda", index), CARD)


@cache
def _backend(device: torch.device, shape: Shape) -> CudaBackend:
    """One for each card, since cells remember their loaded points by back end."""
    return CudaBackend(device, shape)
