"""Independent tasks on a `concurrent.futures.Executor`: the one path of batches, merges and benchmarks."""

from .executors import Workers, open_workers
from .running import Failure, run_tasks
from .sharing import run_on_device, workers_for

__all__ = ["Failure", "Workers", "open_workers", "run_on_device", "run_tasks", "workers_for"]
