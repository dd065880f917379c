"""The `Backend` on a CUDA card, or in Triton's interpreter."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import cache
from subprocess import CalledProcessError
from typing import Any

import numpy as np
import torch
import triton

from ...cloud import Array
from ...errors import InputError
from ..bvh import pack
from ..clock import discount
from ..gauss import rate_and_reach2
from ..shaped import TRICUBE
from .gauss import MOMENTS, SUMS
from .launch import Job, Points, Shape, run
from .lockstep import pause, together

# On a card, each of four warps keeps four queries in registers and reads one reference a thread.
CARD = Shape(rows=16, block=32)
# The interpreter pays for each operation, hardly for its size.
INTERPRETER = Shape(rows=512, block=256)
_LONGEST_CHAIN = 64  # jobs, whose outputs are all held at once
_IDLE_TRIPS = 4  # points that this many trips have not used leave the card
_FARTHEST2 = 1e35  # beyond any pair of packed points, and short of the boxes of unused lanes
_SYMMETRIC = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])  # a matrix's entries in its upper triangle
# Threads that wait for a card's lock are served by its next trip. The interpreter could not run two at once.
_locks: dict[torch.device, threading.Lock] = {}


class Deferred:
    """One row of a job's output. The job runs when `np.asarray` asks for the row, or a later job does."""

    def __init__(self, backend: "CudaBackend", job: Job, row: int) -> None:
        self.backend, self.job, self.row = backend, job, row

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.backend.output(self.job)[self.row].astype(dtype or np.float64)


class CudaBackend:
    """Collects jobs, and goes to the card only when the host needs a number."""

    def __init__(self, device: torch.device, shape: Shape, alone: bool = False) -> None:
        self.device, self.shape, self.alone = device, shape, alone
        self._one_trip = _locks.setdefault(device, threading.Lock())
        self._waiting: dict[Job, None] = {}
        self._in_use: deque[list[Any]] = deque(maxlen=_IDLE_TRIPS)

    def __reduce__(self) -> tuple[Any, ...]:
        return cuda_backend, (self.device, self.alone)

    def load(self, points: Array) -> Points:
        return Points(pack(points))

    def sums(self, queries: Points, references: Points, weights: Any, sigma: float, reach: float) -> Array:
        return self.output(_job(SUMS, queries, references, weights, sigma, reach))[0].astype(np.float64)

    def moments(
        self, queries: Points, references: Points, weights: Any, sigma: float, reach: float
    ) -> tuple[Array, Array, Array]:
        output = self.output(_job(MOMENTS, queries, references, weights, sigma, reach))
        means = np.empty(queries.tiles.points.shape)
        np.add(queries.tiles.points.T, output[2:], out=means.T, order="C")
        return output[0].astype(np.float64), means, output[1].astype(np.float64)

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
        uniform: float = 0.0,
    ) -> tuple[Deferred, Deferred]:
        job = _job(SUMS, queries, references, weights, sigma, reach, counts, (power, floor, uniform))
        if job.step >= _LONGEST_CHAIN:
            self.output(job)
        return Deferred(self, job, 1), Deferred(self, job, 0)

    def shaped_sums(
        self,
        queries: Points,
        references: Points,
        weights: Array,
        axes: Array,
        form: int,
        sigma: float,
        reach: float,
    ) -> tuple[Array, Array, Array, Array]:
        size = queries.tiles.points.shape[1]
        table = np.zeros((4, len(weights)), np.float32)
        table[0], table.T[:, 1 : 1 + size] = weights, axes
        output = self.output(_job(form, queries, references, table, sigma, reach)).T
        parts = 0, slice(2, 2 + size), 1, 2 + size + _SYMMETRIC[:size, :size]
        sums, offsets, squares, outers = (output[:, part].astype(np.float64, order="C") for part in parts)
        return sums, offsets, squares, outers

    def together(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        return together(function, items, self)

    def output(self, job: Job) -> Array:
        """Return a job's output. Whoever asks first makes the trip for everyone who is waiting."""
        if job.output is None:
            self._waiting[job] = None
            try:
                pause(self)
                started = time.perf_counter()
                with self._one_trip:
                    if job.output is None:
                        self._trip(job)
                discount(time.perf_counter() - started - job.seconds)
            finally:
                self._waiting.pop(job, None)
        assert job.output is not None
        return job.output

    def _trip(self, job: Job) -> None:
        """Run every waiting job or, if they do not fit, only this one, so that none fails for another."""
        started = time.perf_counter()
        for jobs in ([other for other in list(self._waiting) if other.output is None], [job]):
            try:
                self._in_use.append(run(jobs, self.device, self.shape))
            except torch.OutOfMemoryError:
                self._in_use.clear()
                continue
            seconds = (time.perf_counter() - started) / len(jobs)
            for other in jobs:
                other.seconds = seconds
            return
        raise MemoryError(f'{self.device} has too little free memory for these clouds; use device "cpu"')


def _job(
    form: int,
    queries: Points,
    references: Points,
    weights: Any,
    sigma: float,
    reach: float,
    counts: Array | None = None,
    scaling: tuple[float, float, float] = (0.0, 0.0, 0.0),
) -> Job:
    rate, reach2 = (1 / reach, reach**2) if form == TRICUBE else rate_and_reach2(sigma, reach)
    weights = weights.job if isinstance(weights, Deferred) and weights.row else np.asarray(weights)
    return Job(form, queries, references, weights, counts, (rate, min(reach2, _FARTHEST2), *scaling))


@cache
def cuda_backend(device: torch.device, alone: bool) -> CudaBackend:
    """Return the same object every time, since cells remember their loaded points by back end.

    Each card has two. Whatever uses the one that is `alone` takes no turns in the other's `together`.
    """
    if device.type != "cuda":
        return CudaBackend(device, INTERPRETER, alone)
    try:
        triton.runtime.driver.active.get_current_target()  # the first use builds Triton's driver module
    except (RuntimeError, AssertionError, CalledProcessError) as error:
        raise InputError(
            f"Triton cannot start on {device}. It needs a C compiler, Python's headers and libcuda: {error}"
        ) from error
    return CudaBackend(device, CARD, alone)
