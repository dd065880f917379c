"""One trip to the card: one copy there, one launch for each step of all the jobs, and one copy back."""

import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import torch

from ...cloud import Array
from ..bvh import Tiles
from .gauss import JOB, MOMENTS, OPTIONS, SUMS, gauss

MOST_JOBS = 65_535  # in one launch: CUDA's limit on the second axis of a grid
_FLOAT = 4  # bytes


class Shape(NamedTuple):
    """The queries of one program, and the references that it takes at a time: powers of two, 16 to 256."""

    rows: int
    block: int


class Points:
    """Packed points. They go to the card with the first job that needs them, and stay while they are in use.

    Attributes:
        home: Returns the tensor that holds them, or None. The reference is weak, so that a result or a
            prepared cloud that the caller keeps holds no memory on the card.
        address: Of `tiles.coords` in that tensor. `tiles.boxes` follows it.
    """

    __slots__ = ("address", "home", "tiles")

    def __init__(self, tiles: Tiles) -> None:
        self.tiles, self.address = tiles, 0
        self.home: Callable[[], Any] = lambda: None

    def __reduce__(self) -> tuple[Any, ...]:
        return Points, (self.tiles,)  # an address means nothing to another process


class Job:
    """One pass of `gauss.gauss` over a pair of clouds.

    Attributes:
        form: One of `gauss.FORMS`.
        weights: An array, or the job whose scalings they are.
        counts: The queries' counts if scalings are wanted, else None.
        numbers: The real fields of `gauss.JOB`.
        step: How many unfinished jobs came before this one in its chain when it was made.
        output: (rows, size) float32, as the kernel lays it out, once the job has run.
        seconds: Its share of the time that its trip took.
    """

    output: Array | None = None
    seconds = 0.0

    def __init__(
        self,
        form: int,
        queries: Points,
        references: Points,
        weights: Any,
        counts: Array | None,
        numbers: tuple[float, ...],
    ) -> None:
        self.queries, self.references, self.weights = queries, references, weights
        self.form, self.counts, self.numbers = form, counts, numbers
        self.step: int = weights.step + 1 if isinstance(weights, Job) and weights.output is None else 0
        self.size, self.dimension = queries.tiles.points.shape
        rows = 1 + (counts is not None) if form == SUMS else 2 + self.dimension + 6 * (form != MOMENTS)
        self.floats = rows * self.size


def run(wanted: Iterable[Job], device: torch.device, shape: Shape) -> list[Any]:
    """Run jobs and those that they depend on, and return the tensors that hold their points.

    If this fails, the jobs can be run again.
    """
    launches = _launches(wanted)
    jobs = [job for launch in launches for job in launch]
    homes = {cloud: cloud.home() for job in jobs for cloud in (job.queries, job.references)}
    arrivals = [cloud for cloud, home in homes.items() if home is None]

    # One block of memory holds the table of jobs, the new points, the vectors and the outputs.
    inputs = {id(array): array for cloud in arrivals for array in cloud.tiles[1:]}
    inputs.update({id(v): v for job in jobs for v in (job.weights, job.counts) if isinstance(v, np.ndarray)})
    start = end = len(jobs) * JOB.size // _FLOAT
    places = {}
    for key, array in inputs.items():
        places[key], end = end, end + array.size
    middle = end
    for job in jobs:
        places[id(job)], end = end, end + job.floats

    # Triton launches on the current device, whatever its arguments. -1 selects none, for the interpreter.
    with torch.cuda.device(device.index if device.type == "cuda" else -1):
        staged = torch.empty(end, dtype=torch.float32, device="cpu", pin_memory=device.type == "cuda")
        memory = torch.empty(end, dtype=torch.float32, device=device)
        host, base = staged.numpy(), memory.data_ptr()
        np.concatenate([array.ravel() for array in inputs.values()], out=host[start:middle])
        addresses = {key: base + _FLOAT * place for key, place in places.items()}
        for cloud in arrivals:
            cloud.address = addresses[id(cloud.tiles.coords)]
        for row, job in enumerate(jobs):
            JOB.pack_into(host, row * JOB.size, *_fields(job, addresses), *job.numbers)

        memory[:middle].copy_(staged[:middle], non_blocking=True)
        first = 0
        for launch in launches:
            grid = (max([job.size for job in launch]) - 1) // shape.rows + 1, len(launch)
            gauss[grid](memory, first, launch[0].dimension, launch[0].form, *shape, **OPTIONS)
            first += len(launch)
        staged[middle:].copy_(memory[middle:])  # the one wait

    for cloud in arrivals:
        cloud.home = weakref.ref(memory)
    for job in jobs:
        job.output = host[middle : middle + job.floats].reshape(-1, job.size)
        job.weights = None  # or it would keep its whole chain
        middle += job.floats
    return [memory, *homes.values()]


def _launches(wanted: Iterable[Job]) -> list[list[Job]]:
    """Group the unfinished jobs of the chains, so that each comes in a later group than its weights."""
    groups: dict[tuple[int, int, int], dict[Job, None]] = {}
    job: Any
    for job in wanted:
        while isinstance(job, Job) and job.output is None:
            groups.setdefault((job.step, job.dimension, job.form), {})[job] = None
            if isinstance(job.weights, Job) and job.weights.output is not None:
                job.weights = job.weights.output[1]
            job = job.weights
    ordered = (list(groups[key]) for key in sorted(groups))
    return [jobs[first : first + MOST_JOBS] for jobs in ordered for first in range(0, len(jobs), MOST_JOBS)]


def _fields(job: Job, addresses: dict[int, int]) -> tuple[int, ...]:
    """Return the whole-number fields of `gauss.JOB`."""
    references, weights = job.references, job.weights
    return (
        job.queries.address,
        job.size,
        references.address,
        len(references.tiles.points),
        references.address + references.tiles.coords.nbytes,
        addresses[id(weights)] + (_FLOAT * weights.size if isinstance(weights, Job) else 0),
        0 if job.counts is None else addresses[id(job.counts)],
        addresses[id(job)],
    )
