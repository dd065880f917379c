"""The options and the steps that every protocol has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from ...errors import InputError
from ..console import check_outputs, printable, progress_bar, say

if TYPE_CHECKING:
    from ...bench.cases import Case
    from ...bench.sheet import Row
    from ...bench.tables import Table


@Parameter(name="*")
@dataclass(frozen=True)
class Run:
    """How a benchmark runs.

    Attributes:
        method: One or more of register's methods; "paper" and "paper-0.1", the paper's own call with τ_y = 1
            and 0.1; or a baseline with the paper's settings, such as "paper-cpd". "all" is the paper's whole
            comparison, and "every" is each method on its defaults.
        output: The CSV with a row for each pair; by default bench-PROTOCOL.csv. Rows that it already has are
            not measured again.
        seed: For everything that is drawn at random.
        device: Where to compute, such as cuda. On a card the pairs share launches, and each is charged its
            share of the time.
        workers: Processes that share the pairs. With one, each pair is timed on every core.
        scheduler: The address of a Dask scheduler to run on.
    """

    method: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = ("auto",)
    output: Annotated[Path | None, Parameter(alias="-o")] = None
    seed: int = 0
    device: str | None = None
    workers: int = 1
    scheduler: str | None = None

    def sheet(self, protocol: str) -> Path:
        return self.output or Path(f"bench-{protocol}.csv")


DEFAULTS = Run()


def measured(
    protocol: str, cases: Sequence["Case"], run: Run, *settings: Any, plot: Path | None = None
) -> list["Row"]:
    """Run the chosen methods on the cases. `settings` is whatever else changes a case's result."""
    from ...bench.contenders import contenders_for
    from ...bench.scoring import run_cases

    check_outputs([run.sheet(protocol), plot], {file for case in cases for file in case.files})
    contenders = contenders_for(run.method, run.device)
    setup = repr((run.seed, run.device, *settings))
    return recorded(protocol, run, lambda path, **where: run_cases(cases, contenders, path, setup, **where))


def recorded(protocol: str, run: Run, take: Callable[..., tuple[list["Row"], int]]) -> list["Row"]:
    """Call `take(path, workers=, scheduler=, device=, progress=)`, and say what became of the rows."""
    from ...kernels.backend import backend_for

    if run.scheduler is None:
        backend_for(run.device)  # refuses before anything is written
    path = run.sheet(protocol)
    with progress_bar() as progress:
        rows, reused = take(
            path, workers=run.workers, scheduler=run.scheduler, device=run.device, progress=progress
        )
    if errors := [row["error"] for row in rows if row["error"]]:
        if len(errors) == len(rows):
            raise InputError(f"no pair could be measured: {errors[0]}")
        say(f"warning: {len(errors)} pairs raised an error and count as misses; the first: {errors[0]}")
    earlier = f"; {reused} were there already (delete the file to measure them again)" if reused else ""
    say(f"{len(rows)} rows in {path}{earlier}")
    return rows


def show_table(title: str, table: "Table") -> None:
    from ...bench.tables import as_text

    print(printable(f"{title}\n{as_text(table)}\n"))
