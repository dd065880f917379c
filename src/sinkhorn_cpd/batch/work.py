"""What a worker does with one pair."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..api import prepare, result_of
from ..errors import InputError
from ..io.formats import choices_for, read
from ..io.rewriting import move_file
from ..jobs.identity import is_path
from ..jobs.keeping import kept
from ..kernels.clock import clock
from ..pipeline.door import solve
from ..problem import set_up
from ..transforms.records import load_with_notes
from .pairs import Pair
from .results import PairResult

COLUMNS = ("columns", "source_columns", "target_columns")  # options of a batch beside those of `register`


@dataclass(frozen=True, eq=False)
class Task:
    """One pair and what to do with it.

    Attributes:
        shared: For the source and for the target: a key if many pairs have it, so that a worker keeps it.
        aligned: Where to write the moved source.
        known: The result of an earlier run that lacks only that file.
    """

    index: int
    pair: Pair
    options: dict[str, Any]
    shared: tuple[str | None, str | None] = (None, None)
    aligned: Path | None = None
    known: PairResult | None = None


def perform(task: Task) -> PairResult:
    result = task.known or _registered(task)
    if task.aligned and result.transform and result.verdict != "failed":
        move_file(task.pair.source, task.aligned, result.transform, columns=_columns(task)[0])
    return result


def _registered(task: Task) -> PairResult:
    started, options = clock(), dict(task.options)
    source, target, init = task.pair
    if source is None or target is None:
        raise InputError(f"the {'source' if source is None else 'target'} is missing")
    method = options.pop("method", "auto")
    if init is not None:
        options["init"] = init
    if is_path(options.get("init")):
        first, second = (Path(part) if is_path(part) else None for part in (source, target))
        options["init"], _ = load_with_notes(options["init"], scans=(first, second))
    for name in COLUMNS:
        options.pop(name, None)

    def given(side: int) -> Any:
        return read(task.pair[side], _columns(task)[side]) if is_path(task.pair[side]) else task.pair[side]

    source = kept(task.shared[0], lambda: given(0)) if task.shared[0] and is_path(source) else given(0)
    reused = options.get("target_weights") is None
    target = kept(task.shared[1], lambda: prepare(given(1))) if task.shared[1] and reused else given(1)
    problem = set_up(source, target, **options)
    found = result_of(problem, solve(problem, method))
    return PairResult(
        found.verdict,
        found.reasons,
        found.transform,
        found.alternatives,
        found.overlap,
        found.rmse,
        found.weak_directions,
        confidence=found.confidence,
        seconds=clock() - started,
    )


def _columns(task: Task) -> list[Any]:
    """Return the columns to read from the source and from the target; None for what is no table."""
    both, *own = map(task.options.get, COLUMNS)
    files = task.pair[:2]
    shared = choices_for(files, both, needed=False)
    return [choices_for([files[side]], own[side], needed=False)[0] or shared[side] for side in (0, 1)]


def named(result: PairResult, pair: Pair) -> PairResult:
    """Return the result with the names of the pair's files."""
    source, target = (str(part) if is_path(part) else "" for part in pair[:2])
    return replace(result, source=source, target=target)
