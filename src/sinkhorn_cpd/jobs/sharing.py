"""Run tasks in groups that share their launches on a card."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from ..kernels.backend import backend_for, is_cpu
from ..kernels.pool import cores
from .executors import Workers
from .running import Failure, Task, run_tasks

_GROUP = 64  # tasks: by then a trip's fixed cost hardly counts, and a kill still loses little
_CARD_WORKERS = 8  # each process that uses a card takes several hundred MB of its memory


def workers_for(device: Any) -> int:
    """Return the number of local workers to use by default."""
    return cores() if is_cpu(device) else min(cores(), _CARD_WORKERS)


def run_on_device(
    function: Callable[[Task], Any], tasks: Sequence[Task], workers: Workers, device: Any
) -> Iterator[tuple[Task, Any]]:
    """Do what `run_tasks` does, for a `function` that computes on `device`."""
    if is_cpu(device):
        yield from run_tasks(function, tasks, workers)
        return
    size = max(min(math.ceil(len(tasks) / workers.window()), _GROUP), 1)
    groups = (tasks[first : first + size] for first in range(0, len(tasks), size))
    suspects: list[Task] = []
    for group, results in run_tasks(partial(_together, function, device), groups, workers):
        if isinstance(results, Failure):  # the worker died or has no card; alone, each gets its own reason
            suspects += group
        else:
            yield from zip(group, results, strict=True)
    yield from run_tasks(function, suspects, workers)


def _together(function: Callable[[Task], Any], device: Any, group: Sequence[Task]) -> list[Any]:
    def attempt(task: Task) -> Any:
        try:
            return function(task)
        except Exception as error:
            return Failure.of(error)

    return backend_for(device).together(attempt, group)
