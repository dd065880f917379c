"""`register_batch`."""

import inspect
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from ..api import register
from ..errors import InputError, RegistrationWarning
from ..geometry.scan import Scan
from ..inputs import device_of
from ..io import PathLike
from ..io.axes import checked_choice
from ..jobs import Failure, open_workers, run_on_device, workers_for
from ..jobs.identity import is_path
from ..jobs.keeping import forget
from ..kernels.pool import cores
from ..problem import check_progress, lock_names, state_problem
from ..recipes import method_for
from ..recipes.base import Progress
from .folder import Folder
from .pairs import Pair, as_pairs
from .results import PairResult
from .work import COLUMNS, Task, named, perform

_WORTH_PROCESSES = 100  # pairs for each core: fewer are done on threads before processes would have started


def register_batch(
    pairs: PathLike | Iterable[Any],
    output: PathLike | None = None,
    *,
    aligned: bool = False,
    workers: int | Executor | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> list[PairResult]:
    """Register each pair on its own, and return the results in the pairs' order.

    A pair that cannot be read or used gets the verdict "error", and the others go on.

    Args:
        pairs: `(source, target)` or `(source, target, init)` for each; or the path of a CSV with such
            columns. Workers read the files themselves.
        output: A folder that takes each result as it finishes. Pairs that it has already are not run again.
        aligned: Whether to write each source file there too, moved, unless its verdict is "failed".
        workers: How many local workers, by default one for each core; or any `concurrent.futures.Executor`.
        scheduler: The address of a Dask scheduler, instead of local workers.
        progress: Called with a count in words and the fraction of the pairs that is done.
        options: Those of `register`, for every pair: `model`, `method`, `lock` and so on. And for tables,
            `columns` as in `read`, or `source_columns` and `target_columns`.

    Warns:
        RegistrationWarning: Once, if any verdict is not "good".
    """
    options = _checked(options, remote=scheduler is not None)
    check_progress(progress)
    listed = as_pairs(pairs)
    if aligned and (output is None or any(p.source is not None and not is_path(p.source) for p in listed)):
        raise InputError("aligned files need an output folder, and sources that are files")
    # The device is no part of a folder's identity: a batch may go on where there is no card.
    device = device_of(options.pop("device", None), *(cloud for pair in listed for cloud in pair[:2]))
    folder = None if output is None else Folder(output, listed, options)
    if folder and isinstance(pairs, str | os.PathLike):
        folder.protect(pairs)
    with folder.held() if folder else nullcontext():
        results = {i: named(found, listed[i]) for i, found in folder.finished.items()} if folder else {}
        tasks = _tasks(listed, options | {"device": device}, folder, aligned)
        if folder:
            for task in tasks:
                results.pop(task.index, None)
            folder.summarise(sorted(results.items()))
        for task, found in _finished(tasks, workers, scheduler, device, isolated=folder is not None):
            found = PairResult("error", (found.reason,)) if isinstance(found, Failure) else found
            results[task.index] = found = named(found, task.pair)
            if folder:
                folder.add(task.index, found)
            if progress:
                progress(f"{len(results):,} of {len(listed):,} pairs", len(results) / len(listed))
        if folder:
            folder.summarise(sorted(results.items()))
    if bad := Counter(found.verdict for found in results.values() if found.verdict != "good"):
        counts = ", ".join(f"{count} {verdict}" for verdict, count in sorted(bad.items()))
        warnings.warn(f"of {len(listed)} pairs: {counts}", RegistrationWarning, stacklevel=2)
    return [results[index] for index in range(len(listed))]


def _checked(options: dict[str, Any], remote: bool) -> dict[str, Any]:
    """Refuse once what every pair would refuse, and drop the options that are at their default."""
    known = inspect.signature(register).parameters
    if "threads" in options:
        raise InputError("a batch takes workers, not threads: the workers share out the cores")
    options = dict(options)
    chosen = {name: checked_choice(one) for name in COLUMNS if (one := options.pop(name, None)) is not None}
    if unknown := [name for name in options if name not in known or name in ("source", "target")]:
        raise InputError(f"unknown option {unknown[0]!r}: a batch takes those of register")
    if "lock" in options:
        options["lock"] = tuple(sorted(lock_names(options["lock"])))
    if is_path(options.get("init")):
        options["init"] = os.path.abspath(options["init"])  # noqa: PTH100
    if isinstance(options.get("model", ""), str):
        stand_in = Scan(np.vstack([np.eye(3), -np.eye(3)]), None, None, 6, 0, np.zeros(3), 1.0, 1.0)
        general = {"model", "lock", "seed"} | (set() if remote else {"device"})
        kind = state_problem(stand_in, stand_in, **{n: options[n] for n in general & options.keys()}).kind
        if (method := options.get("method", "auto")) != "auto":
            try:
                method_for(method, kind, 3)
            except InputError:
                method_for(method, kind, 2)
    return chosen | {
        name: value
        for name, value in options.items()
        if type(value) is not type(known[name].default) or value != known[name].default
    }


def _tasks(pairs: list[Pair], options: dict[str, Any], folder: Folder | None, aligned: bool) -> list[Task]:
    run = os.urandom(8).hex()  # a cluster's workers outlive the batch, and its files may change
    keys = [
        [f"{run} {role} {part if is_path(part) else id(part)}" for role, part in enumerate(pair[:2])]
        for pair in pairs
    ]
    uses = Counter(key for both in keys for key in both)
    tasks = []
    for index, (pair, (source, target)) in enumerate(zip(pairs, keys, strict=True)):
        shared = source if uses[source] > 1 else None, target if uses[target] > 1 else None
        task = Task(index, pair, options, shared)
        if folder:
            task = replace(task, aligned=folder.aligned(index) if aligned else None)
            if known := folder.finished.get(index):
                if not task.aligned or known.verdict == "failed" or task.aligned.exists():
                    continue
                task = replace(task, known=known)
        tasks.append(task)
    if folder and aligned:
        (folder.path / "aligned").mkdir(exist_ok=True)
    return tasks


def _finished(
    tasks: Sequence[Task], workers: int | Executor | None, scheduler: str | None, device: Any, isolated: bool
) -> Iterator[tuple[Task, PairResult | Failure]]:
    """Run the tasks. If they are `isolated`, even a pair that exhausts the memory spoils no other."""
    if not tasks:
        return
    quick = not isolated and len(tasks) < _WORTH_PROCESSES * cores()
    workers = workers_for(device) if workers is None and scheduler is None else workers
    place = open_workers(workers, scheduler, tasks=len(tasks), local="threads" if quick else "processes")
    try:
        with place as opened:
            yield from run_on_device(perform, tasks, opened, device)
    finally:
        forget()
