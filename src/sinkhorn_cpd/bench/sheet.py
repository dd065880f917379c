"""Take the measurements that a benchmark's CSV lacks, so that a killed run goes on where it stopped."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io import PathLike
from ..jobs import Failure, open_workers, run_on_device
from ..jobs.identity import described, fingerprint, release
from ..jobs.sheets import Sheet
from ..recipes.base import Progress

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Measurement:
    """The `labels` that name a row, and the call that returns its other columns."""

    labels: Row
    take: Callable[[], Row]


def setup_name(settings: Any, files: Iterable[Path] = ()) -> str:
    """Return a short name for this release with these settings, on these files as they are now."""
    return "s" + described([release(), settings, *map(fingerprint, files)], short=True)[:8]


def take_all(
    measurements: Sequence[Measurement],
    columns: dict[str, type],
    path: PathLike | None = None,
    *,
    workers: int | Executor = 1,
    scheduler: str | None = None,
    device: Any = None,
    progress: Progress | None = None,
) -> tuple[list[Row], int]:
    """Return a row for each measurement, in their order, and how many were already in the file `path`.

    Args:
        columns: The measured columns, each `float` or `str`. A measurement that raises an exception has
            them empty and its reason under "error", and is taken again by the next run.
        workers: One is this process, with every core for each measurement.
        device: Where the measurements compute. On a card they share launches.
    """
    sheet = None if path is None else Sheet(Path(path), [*measurements[0].labels, *columns, "error"])
    keys = [Sheet.cells(measurement.labels.values()) for measurement in measurements]
    blank = {name: float("nan") if kind is float else "" for name, kind in columns.items()} | {"error": ""}
    with ExitStack() as stack:
        stored = _finished(sheet, stack.enter_context(sheet.held()), len(keys[0]), columns) if sheet else {}
        found = {key: stored[key] for key in keys if key in stored}
        reused = len(found)
        waiting = [task for task in zip(keys, measurements, strict=True) if task[0] not in found]
        place = open_workers(
            None if scheduler and workers == 1 else workers,
            scheduler,
            local="threads" if workers == 1 else "processes",
        )
        for (key, one), values in run_on_device(_take, waiting, stack.enter_context(place), device):
            values = {"error": " ".join(values.reason.split())} if isinstance(values, Failure) else values
            found[key] = blank | values
            if sheet:
                sheet.add([*one.labels.values(), *(found[key][name] for name in blank)])
            if progress:
                progress(f"{len(found)} of {len(keys)} pairs", len(found) / len(keys))
    return [one.labels | found[key] for key, one in zip(keys, measurements, strict=True)], reused


def _take(task: tuple[Any, Measurement]) -> Row:
    return task[1].take()


def _finished(
    sheet: Sheet, rows: list[tuple[str, ...]], labels: int, columns: dict[str, type]
) -> dict[tuple[str, ...], Row]:
    """Return the rows that have no error, by their labels."""
    try:
        return {
            row[:labels]: {
                name: float(cell or "nan") if kind is float else cell
                for (name, kind), cell in zip(columns.items(), row[labels:-1], strict=True)
            }
            | {"error": ""}
            for row in rows
            if not row[-1]
        }
    except ValueError as error:
        raise InputError(f"{sheet.path}: a row is damaged ({error}); choose another name") from error
