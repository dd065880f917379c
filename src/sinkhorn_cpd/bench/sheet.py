"""A CSV that gains a row as each measurement finishes, so that a killed run goes on where it stopped."""

import csv
import io
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io import PathLike, check_output
from ..jobs import Failure, open_workers, run_on_device
from ..jobs.sheets import cell_text, csv_line
from ..recipes.base import Progress

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Measurement:
    """The `labels` that name a row, and the call that returns its other columns."""

    labels: Row
    take: Callable[[], Row]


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
    names = list(measurements[0].labels)
    header = [*names, *columns, "error"]
    keys = [csv_line(measurement.labels.values()) for measurement in measurements]
    blank = {name: float("nan") if kind is float else "" for name, kind in columns.items()} | {"error": ""}
    with ExitStack() as stack:
        stored = {} if path is None else _resume(Path(path), header, len(names), columns)
        found = {key: stored[cells] for key in keys if (cells := _cells(key)) in stored}
        reused = len(found)
        waiting = [task for task in zip(keys, measurements, strict=True) if task[0] not in found]
        sheet = None if path is None else stack.enter_context(_opened(Path(path), "a"))
        if sheet and not sheet.tell():
            sheet.write(csv_line(header))
        place = open_workers(
            None if scheduler and workers == 1 else workers,
            scheduler,
            local="threads" if workers == 1 else "processes",
        )
        for (key, _), values in run_on_device(_take, waiting, stack.enter_context(place), device):
            values = {"error": " ".join(values.reason.split())} if isinstance(values, Failure) else values
            found[key] = blank | values
            if sheet:
                sheet.write(f"{key[:-1]},{csv_line(found[key][name] for name in blank)}")
                sheet.flush()
            if progress:
                progress(f"{len(found)} of {len(keys)} pairs", len(found) / len(keys))
    return [one.labels | found[key] for key, one in zip(keys, measurements, strict=True)], reused


def _take(task: tuple[str, Measurement]) -> Row:
    return task[1].take()


def _cells(line: str) -> tuple[str, ...]:
    return tuple(next(csv.reader([line])))


def _opened(path: Path, mode: str) -> Any:
    return path.open(mode, encoding="utf-8", errors="surrogateescape", newline="")


def _resume(
    path: Path, header: list[str], labels: int, columns: dict[str, type]
) -> dict[tuple[str, ...], Row]:
    """Return the finished rows by their labels, and cut off a last line that a kill left half written."""
    check_output(path)
    if not path.is_file() or not path.stat().st_size:
        return {}
    with _opened(path, "r") as stream:
        first = stream.readline()
        if first != csv_line(header):
            raise InputError(f"{path}: this file exists and is not of this benchmark; choose another name")
        whole, newline, torn = stream.read().rpartition("\n")
    try:
        rows = {
            tuple(row[:labels]): {
                name: float(cell or "nan") if kind is float else cell_text(cell)
                for (name, kind), cell in zip(columns.items(), row[labels:-1], strict=True)
            }
            | {"error": ""}
            for row in csv.reader(io.StringIO(whole, newline=""))
            if row and not row[-1]
        }
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}: a row is damaged ({error}); choose another name") from error
    if torn:
        with path.open("r+b") as raw:
            raw.truncate(len((first + whole + newline).encode(errors="surrogateescape")))
    return rows
